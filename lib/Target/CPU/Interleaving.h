// Reorders quantized weights, so that each lane of a vector has one column.

#ifndef TENON_LIB_TARGET_CPU_INTERLEAVING_H
#define TENON_LIB_TARGET_CPU_INTERLEAVING_H

#include "mlir/IR/BuiltinAttributeInterfaces.h"
#include "tenon/Support/LLVM.h"

#include <compare>

namespace tenon::cpu {

/// The result is `[groups][panels][steps][vectors][lanes][run]`. The steps
/// cover `taps * depth` elements of each column, and the last is filled up with
/// zeros.
///
/// A vector that would reach past the last column ends there, and repeats some
/// columns. So a kernel needs no mask unless all columns do not fill one
/// vector.
struct Interleaving {
  int64_t groups = 1, columns = 1, taps = 1, depth = 1;
  /// Whether the source is `[groups][columns][depth][taps]`, and not
  /// `[depth][columns]`.
  bool isFilter = true;
  int64_t lanes = 1, vectors = 1, run = 1, elementBytes = 1;
  /// For bytes: the bits to invert in each.
  uint8_t flip = 0;
  /// For bytes: whether each panel starts with the int32 sums of its columns,
  /// whose flipped elements count as signed.
  bool withSums = false;

  int64_t getWidth() const { return vectors * lanes; }
  int64_t getPanels() const { return (columns + getWidth() - 1) / getWidth(); }
  int64_t getSteps() const { return (taps * depth + run - 1) / run; }
  int64_t getStepBytes() const { return getWidth() * run * elementBytes; }
  int64_t getSumBytes() const { return withSums ? getWidth() * 4 : 0; }
  int64_t getPanelBytes() const {
    return getSumBytes() + getSteps() * getStepBytes();
  }
  /// The highest column at which a vector starts.
  int64_t getLastStart() const { return std::max<int64_t>(columns - lanes, 0); }

  auto operator<=>(const Interleaving &) const = default;
};

ElementsAttr interleave(ElementsAttr weights, const Interleaving &layout);

} // namespace tenon::cpu

#endif // TENON_LIB_TARGET_CPU_INTERLEAVING_H
