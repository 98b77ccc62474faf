// What the emitters for quantized values share.

#ifndef TENON_LIB_TARGET_CPU_QUANTIZED_H
#define TENON_LIB_TARGET_CPU_QUANTIZED_H

#include "tenon/Dialect/QNN/QNN.h"
#include "tenon/Target/CPU/KernelBuilder.h"

namespace tenon::cpu {

Value advanceBytes(KernelBuilder &b, Value pointer, const Expr::Operand &bytes);
/// Widens the elements of a scalar or vector as unsigned numbers.
Expr extendUnsigned(KernelBuilder &b, Expr x, Type element);

/// The columns that one vector of interleaved weights covers.
struct Columns {
  Columns(KernelBuilder &b, const Interleaving &layout, Expr vector);
  Columns(Expr first, Value mask) : first(first), mask(mask) {}

  Expr first;
  Value mask;
};

/// The zero points and bias of a `qnn.matmul` or `qnn.conv`.
///
/// An instruction takes signed weights, and either unsigned or signed inputs.
/// Inverting the top bit of a value and of its zero point changes their type
/// and keeps their difference, so any operand can be given the type it needs.
class Centering {
public:
  explicit Centering(KernelBuilder &b, bool wantsSignedInput = false);

  /// The bits to invert in an element of the input, and of the weights.
  const uint8_t inputFlip, weightsFlip;

  /// Widens inputs whose bits have been inverted.
  Expr widenInput(Expr x, Type element) const;
  /// The input's zero point, as the input holds it.
  Expr loadInputZero() const;
  bool hasWeightsZero() const;
  /// The zero points of a vector of columns, as int32.
  Expr loadWeightsZero(const Columns &columns) const;
  /// What the sums of `input * (weights - zero)` start from, given the address
  /// of the sums of the columns, which have `depth` elements.
  Expr getStart(const Columns &columns, Value sums, int64_t depth) const;

private:
  Expr load(Value parameter, const Columns &columns) const;

  KernelBuilder &b;
  bool wantsSignedInput;
};

} // namespace tenon::cpu

#endif // TENON_LIB_TARGET_CPU_QUANTIZED_H
