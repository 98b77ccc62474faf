// The rules of the translator, with one file for each family of ops.

#ifndef TENON_LIB_TRANSFORMS_LINALG_RULES_H
#define TENON_LIB_TRANSFORMS_LINALG_RULES_H

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "tenon/Dialect/NN/NN.h"
#include "tenon/Transforms/Linalg/Translator.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tenon::raising {
using nn::Extent;
using nn::Shape;
using nn::TensorExpr;
using vector::CombiningKind;

/// The tensors for an op's results. A null one counts as a failure.
using Results = FailureOr<SmallVector<Value>>;
/// Empty for an op that has none.
using Rule = std::function<Results(Translator &)>;

inline Results toResults(Results results) { return results; }
inline Results toResults(Value tensor) { return SmallVector<Value>{tensor}; }

/// Gives a rule that calls `raise(translator, op)`, if `op` is one of `Ops`.
template <typename... Ops, typename Function>
Rule makeRule(Operation *op, Function raise) {
  return llvm::TypeSwitch<Operation *, Rule>(op)
      .template Case<Ops...>([&](auto known) -> Rule {
        return [=](Translator &t) { return toResults(raise(t, known)); };
      })
      .Default(Rule());
}

Rule findControlRule(Operation *op);
Rule findScalarRule(Operation *op);
Rule findStructuredRule(Operation *op);
Rule findTensorRule(Operation *op);
Rule findTosaRule(Operation *op);
Rule findVectorRule(Operation *op);

// Constants.cpp

/// The tensor for a number or for an attribute of elements.
Value makeConstant(Translator &t, Attribute value);
Value transposeConstant(nn::GraphBuilder &graph, Value tensor,
                        ArrayRef<int64_t> permutation);
/// The tensor of rank 0 that `tensor` is known to be filled with, or null.
Value getFillValue(Value tensor);
/// The value of a symbolic integer tensor of one element.
std::optional<Extent> getSymbolic(Value tensor);
/// The one number in a small constant.
std::optional<double> getNumber(Value tensor);

// ScalarOps.cpp

/// Whether `op` is an `arith`, `math` or `affine` op that `raiseScalarOp`
/// takes.
bool isScalarOp(Operation *op);
/// Applies `op` to each element of tensors that broadcast against each other.
Value raiseScalarOp(Translator &t, Operation *op, ArrayRef<Value> operands);
TensorExpr ceilDivide(Translator &t, const TensorExpr &lhs,
                      const TensorExpr &rhs);
/// Converts a float, or a signed integer.
TensorExpr convertSigned(const TensorExpr &x, Type element);

// Combiners.cpp

std::optional<CombiningKind> getCombiningKind(Operation *op);
TensorExpr combine(Translator &t, CombiningKind kind, Value lhs, Value rhs);
/// The scalar that leaves any other as it is.
Value getIdentity(Translator &t, CombiningKind kind, Type element);
/// `axes` must rise.
Value reduceAxes(Translator &t, CombiningKind kind, Value tensor,
                 ArrayRef<int64_t> axes, bool keepDims);
/// The same bits as an unsigned integer. A bool takes 8 bits.
TensorExpr asUnsigned(const TensorExpr &x);

// Idioms.cpp

/// Gives the composite op that `value` is the last step of, or else `value`.
Value raiseIdiom(Translator &t, Value value);

// Slices.cpp

/// Evenly spaced elements of a tensor.
struct Slice {
  Shape starts, sizes;
  SmallVector<int64_t> steps;

  Slice(Shape starts, Shape sizes)
      : starts(std::move(starts)), sizes(std::move(sizes)),
        steps(this->sizes.size(), 1) {}
  static FailureOr<Slice> of(Translator &t, OffsetSizeAndStrideOpInterface op);

  Value extract(Translator &t, Value tensor) const;
  /// `part` may leave out axes of extent 1.
  Value insert(Translator &t, Value part, Value destination) const;
  /// Surrounds `part` with a scalar, up to `whole`.
  Value pad(Translator &t, Value part, Value scalar,
            ArrayRef<Extent> whole) const;
};

// TensorOps.cpp

/// A tensor of the static shape of `type`, with the source's `scalars` in
/// row-major order.
Value makeList(Translator &t, ValueRange scalars, ShapedType type);

// StructuredOps.cpp

/// Runs `body` at each index of `shape`, as `tensor.generate` does.
Value generate(Translator &t, Block &body, const Shape &shape, Type element);

} // namespace tenon::raising

#endif // TENON_LIB_TRANSFORMS_LINALG_RULES_H
