// The numbers of the packings, with their names, for emitters to fill in.

#ifndef TENON_DIALECT_EXEC_PACKING_H
#define TENON_DIALECT_EXEC_PACKING_H

#include "tenon/Dialect/Exec/Exec.h"
#include "tenon/Dialect/NN/Precision.h"

namespace tenon::exec {

/// The product of `factors`, or -1 if one is not positive or it overflows.
int64_t countBytes(ArrayRef<int64_t> factors);

/// See `#exec.panels`.
struct Panels {
  Packing get(MLIRContext *context) const;

  int64_t groups = 1, taps = 1, depth = 1, columns = 1, panelWidth = 1;
  bool isFilter = false;
  /// Null for float32.
  Type storage;
};

/// F(4, 3) interpolates at 0, +-near, +-far and infinity. These give a fraction
/// of the error of the usual 1 and 2, and their powers are exact in float32.
constexpr double winogradNear = 0.625, winogradFar = 1.5;

/// In int16, each run of this many weights of a column has a Euclidean length
/// of at most 2^16. So its sum of products with a row whose length is under
/// 2^15 fits int32.
constexpr int64_t int16Block = 256;

/// Quantized weights, with one column in each lane of a vector.
///
/// The result is `[groups][panels][steps][vectors][lanes][run]`. The steps
/// cover `taps * depth` elements of each column, and the last is filled up with
/// zeros.
///
/// A vector that would reach past the last column ends there, and repeats some
/// columns. So a kernel needs no mask unless all columns do not fill one
/// vector.
struct Interleaving {
  Packing get(MLIRContext *context) const;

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
  /// With `Int16` or `BFloat16` the source is float32. For the first, a
  /// column's scale takes the place of its sum.
  nn::Precision rounding = nn::Precision::Float32;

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
};

} // namespace tenon::exec

#endif // TENON_DIALECT_EXEC_PACKING_H
