// Tensors whose axes run along the loops of an iteration space. They keep their
// own layout until an op needs another.

#ifndef TENON_LIB_TRANSFORMS_LINALG_SPACE_H
#define TENON_LIB_TRANSFORMS_LINALG_SPACE_H

#include "Rules.h"

namespace tenon::raising {

/// The loop along which each axis of a tensor runs.
using Loops = SmallVector<int>;
/// In place of a loop, for an axis of extent 1.
constexpr int noLoop = -1;

/// A value at each point of a space. It is the same along the loops that it
/// does not have.
struct Indexed {
  Value tensor;
  Loops loops;

  explicit operator bool() const { return static_cast<bool>(tensor); }
  bool has(int loop) const { return llvm::is_contained(loops, loop); }
};

/// An image's axis that is read at `stride * position + dilation * tap`.
struct Slide {
  /// A loop of its own, over the whole axis.
  int axis;
  int position, tap;
  int64_t stride, dilation;
};

/// A null result means an error, or that the operands do not fit.
class Space {
public:
  Space(Translator &t, Shape sizes) : t(t), sizes(std::move(sizes)) {}

  Loops getAllLoops() const {
    return llvm::to_vector(llvm::seq<int>(sizes.size()));
  }
  Shape getShape(ArrayRef<int> loops) const;

  /// Looks through a broadcast, and makes a scalar of a splat.
  Indexed index(Value tensor, Loops loops) const;
  /// `x` as it broadcasts against a tensor in `layout`.
  Indexed align(const Indexed &x, ArrayRef<int> layout) const;
  /// `x` as a whole tensor in `layout`.
  Value expand(const Indexed &x, ArrayRef<int> layout) const;
  /// `x` with one axis for each group of loops. That has extent 1 if neither
  /// `x` nor `forced` has any of them.
  Value arrange(const Indexed &x, ArrayRef<Loops> groups,
                ArrayRef<int> forced = {}) const;
  /// Undoes `arrange`, for a tensor in which every group is whole.
  Indexed split(Value tensor, ArrayRef<Loops> groups) const;

  /// Applies an elementwise function, in `layout` if the operands' own differ.
  Indexed apply(ArrayRef<Indexed> operands, ArrayRef<int> layout,
                function_ref<Value(ArrayRef<Value>)> function) const;

  Translator &t;
  Shape sizes;
};

/// Combines values into `initial` along all loops that `layout` lacks, and
/// gives the result in that layout.
struct Reduction {
  const Space &space;
  CombiningKind kind;
  Indexed initial;
  Loops layout;
  /// The loops that are reduced.
  Loops carried;

  Value reduce(const Indexed &x) const;
  /// The sum of `lhs * rhs`, as a matrix product.
  Value contract(Indexed lhs, Indexed rhs) const;
  /// The sum of `image * filter`.
  Value convolve(const Indexed &image, const Indexed &filter,
                 ArrayRef<Slide> slides) const;
  Value pool(const Indexed &image, ArrayRef<Slide> slides) const;

  /// Combines a partial result with the initial value.
  Value finish(const Indexed &partial) const;
  /// Adds the initial value to what `build` gives, whose axes are `groups`. It
  /// is passed on as the bias if it varies only along the axis `channels`.
  Value finishSum(ArrayRef<Loops> groups, size_t channels,
                  function_ref<Value(Value bias)> build) const;
};

} // namespace tenon::raising

#endif // TENON_LIB_TRANSFORMS_LINALG_SPACE_H
