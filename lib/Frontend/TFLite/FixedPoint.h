// The fixed-point functions of TFLite's reference kernels. Each takes the same
// steps with the same roundings, since a more accurate one gives other results.
//
// Tensors hold int64. Qm.n has m integer bits, n fraction bits and a sign.

#ifndef TENON_FRONTEND_TFLITE_FIXEDPOINT_H
#define TENON_FRONTEND_TFLITE_FIXEDPOINT_H

#include "Quantization.h"

namespace tenon::tflite_frontend {

/// Arithmetic on numbers of `bits` bits and a sign.
struct Word {
  int bits;

  /// The nearest that a number with no integer bits comes to 1.
  int64_t getLargest() const { return (int64_t(1) << bits) - 1; }
  int64_t encode(double x, int integerBits = 0) const;
  int64_t saturate(int64_t x) const;
  TensorExpr saturate(TensorExpr x) const;
  /// The product has the integer bits of both factors.
  int64_t multiply(int64_t a, int64_t b) const;
  TensorExpr multiply(TensorExpr a, TensorExpr b) const;
  /// exp(x) for x <= 0, with no integer bits.
  int64_t exp(int64_t x, int integerBits) const;
};
constexpr Word word16{15}, word32{31};

/// Divides by 2^bits. Ties go away from 0.
int64_t shiftRounded(int64_t x, int64_t bits);
TensorExpr shiftRounded(TensorExpr x, TensorExpr bits);

/// floor(log2(x)) for x > 0.
TensorExpr findTopBit(TensorExpr x);

/// A Multiplier that only a run knows.
struct RunTimeMultiplier {
  TensorExpr mantissa, exponent;
};
TensorExpr rescale(TensorExpr x, const RunTimeMultiplier &factor);

/// 1 / x for an integer x > 0.
RunTimeMultiplier fixedReciprocal(TensorExpr x);
/// 1 / sqrt(x) for an integer x > 0.
RunTimeMultiplier fixedInverseRoot(TensorExpr x);
/// log(x) in Q5.26, for x >= 1 in Q12.19.
TensorExpr fixedLog(TensorExpr x);

// Those of the integer LSTM. Both give Q0.15 from the range of int16.
TensorExpr fixedSigmoid(TensorExpr x);
TensorExpr fixedTanh(TensorExpr x, int integerBits);

/// `entry` of each element of `x`, through a table of `type` for the integers
/// from `low` to `high`.
TensorExpr lookUp(TensorExpr x, int64_t low, int64_t high, Type type,
                  function_ref<int64_t(int64_t)> entry);

} // namespace tenon::tflite_frontend

#endif // TENON_FRONTEND_TFLITE_FIXEDPOINT_H
