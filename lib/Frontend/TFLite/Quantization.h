// TFLite's quantized arithmetic. Integers are widened to int64, in which no
// step of it overflows.

#ifndef TENON_FRONTEND_TFLITE_QUANTIZATION_H
#define TENON_FRONTEND_TFLITE_QUANTIZATION_H

#include "Ops.h"

namespace tenon::tflite_frontend {

inline TensorExpr operator<<(TensorExpr x, const TensorExpr::Operand &bits) {
  return x.apply("shift_left", bits);
}
inline TensorExpr operator>>(TensorExpr x, const TensorExpr::Operand &bits) {
  return x.apply("shift_right", bits);
}

/// An integer `q` of a tensor stands for `scale * (q - zeroPoint)`.
struct Quantization {
  /// One of each, or one for each position on `axis`.
  SmallVector<double> scales;
  SmallVector<int64_t> zeroPoints;
  int64_t axis = 0;

  /// Empty if the tensor has no scales. `role` is "input", "output" or
  /// "intermediate".
  static Quantization read(Node &node, StringRef role, size_t index);
  /// For a tensor that must have exactly one scale.
  static FailureOr<Quantization> readUniform(Node &node, StringRef role,
                                             size_t index);

  /// The file's own type, in which TFLite does some of its arithmetic on
  /// scales.
  float scale() const { return static_cast<float>(scales.front()); }
  double zeroPoint() const { return static_cast<double>(zeroPoints.front()); }
  /// `x - zeroPoint`, as `type`.
  TensorExpr center(Node &node, TensorExpr x, Type type) const;
  /// The zero points with the type of `x`, shaped to broadcast against it, if
  /// that type holds them and `qnn` takes it.
  std::optional<TensorExpr> getZeroCodes(Node &node, TensorExpr x) const;
};

bool isNarrowInteger(Type type);
/// Whether input `index` has scales and integers of 8 or 16 bits.
bool isQuantized(Node &node, size_t index);

/// A quantized input with one scale, less its zero point.
struct Centered {
  static FailureOr<Centered> read(Node &node, size_t index);

  TensorExpr values;
  float scale;
};

/// A real factor as `mantissa * 2^(exponent - 31)`.
struct Multiplier {
  explicit Multiplier(double factor);

  /// The mantissa, rounded to Q0.15.
  int64_t getShortMantissa() const {
    return std::min<int64_t>((mantissa + (1 << 15)) >> 16, INT16_MAX);
  }

  int64_t mantissa = 0, exponent = 0;
};

/// How a kernel rounds a product with a Multiplier.
enum class Rounding : uint8_t {
  /// To the high word of the product, and again after the shift.
  Twice,
  /// Once, with a mantissa of 16 bits. This is for sums of 64 bits.
  Short
};

/// Multiplies by one factor, or by one for each position on the last axis.
TensorExpr rescale(TensorExpr x, ArrayRef<Multiplier> factors,
                   Rounding rounding = Rounding::Twice);
inline TensorExpr rescale(TensorExpr x, double factor) {
  return rescale(x, Multiplier(factor));
}
/// Divides by 2^bits. Ties go away from 0, as they do in `roundAway`.
TensorExpr shiftRounded(TensorExpr x, int64_t bits);
TensorExpr roundAway(TensorExpr x);
/// The lowest and highest value of an integer type.
std::pair<double, double> getRange(Type type);
/// Clamps to the range of the integer type `type`, and keeps its own type.
TensorExpr saturate(TensorExpr x, Type type);

/// Sets the output to `steps` plus its zero point, as `type`, within the bounds
/// of that type and of `activation`.
LogicalResult setQuantized(Node &node, TensorExpr steps, Type type,
                           StringRef activation);

TensorExpr dequantize(Node &node, TensorExpr x, const Quantization &from);
TensorExpr quantize(Node &node, TensorExpr x, const Quantization &to,
                    Type type);

/// Runs `parse` with quantized and 16-bit float inputs as float32, and gives
/// the outputs their own types.
Parser inFloat(Parser parse);
/// Runs `quantized` if input `index` is, and else `inFloat(real)`.
Parser byInputType(Parser quantized, Parser real, size_t index = 0);

/// The quantized values and scales of input `index`, as the weights of a hybrid
/// kernel, which is one that has float activations.
std::pair<TensorExpr, Quantization> asHybridWeights(Node &node, size_t index,
                                                    TensorExpr codes);
/// As `byInputType`, for an op that has a hybrid kernel.
Parser withHybridKernel(Parser quantized, Parser real, size_t index = 0);

} // namespace tenon::tflite_frontend

#endif // TENON_FRONTEND_TFLITE_QUANTIZATION_H
