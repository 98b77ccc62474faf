// nn.cast. The narrow floats are converted with integer arithmetic, which is
// exact, has no branches, and needs nothing of the machine or of a library.

#include "Folding.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "tenon/Dialect/NN/LoopBuilder.h"
#include "tenon/Dialect/NN/NarrowFloats.h"

#include <cmath>

using namespace tenon;
using namespace tenon::nn;

namespace {
/// The layout of a float type with a sign. Codes are bit patterns.
struct Format {
  explicit Format(Type type)
      : Format(cast<FloatType>(type).getFloatSemantics()) {}
  explicit Format(const llvm::fltSemantics &semantics)
      : width(static_cast<int>(APFloat::semanticsSizeInBits(semantics))),
        fractionBits(static_cast<int>(APFloat::semanticsPrecision(semantics)) -
                     1),
        minExponent(APFloat::semanticsMinExponent(semantics)),
        hasInfinity(APFloat::semanticsHasInf(semantics)),
        hasNaN(APFloat::semanticsHasNaN(semantics)),
        sign(uint64_t(1) << (width - 1)),
        largest(getCode(APFloat::getLargest(semantics))),
        nan(hasNaN ? getCode(APFloat::getQNaN(semantics)) : sign) {}

  static uint64_t getCode(const APFloat &number) {
    return number.bitcastToAPInt().getZExtValue();
  }
  /// Whether NaN has the code that -0 would have.
  bool lacksNegativeZero() const { return hasNaN && nan == sign; }
  /// What a magnitude that rounds to more than the largest becomes.
  uint64_t overflow() const {
    return hasInfinity ? largest + 1 : hasNaN ? nan : largest;
  }

  int width, fractionBits, minExponent;
  bool hasInfinity, hasNaN;
  uint64_t sign, largest, nan;
};

/// Converts scalars, or vectors of them.
class Converter {
public:
  explicit Converter(ScalarBuilder &b) : b(b) {}

  /// `from` and `to` are element types of tensors.
  Expr convert(Expr x, Type from, Type to);

private:
  template <typename Op>
  Expr create(Expr x, Type element) {
    auto vector = dyn_cast<VectorType>(x.getType());
    return b.wrap(b.create<Op>(vector ? vector.clone(element) : element, x));
  }
  Expr bitcast(Expr x, Type to) { return create<arith::BitcastOp>(x, to); }

  Expr widen(Expr bits, Type from);
  Expr narrow(Expr x, Type to);
  Expr narrowToPowerOfTwo(Expr x);
  Expr toFloatForNarrowing(Expr x, Type from);
  Expr toInteger(Expr x, Type to);

  ScalarBuilder &b;
};
} // namespace

static Expr shiftLeft(Expr x, int count) {
  return x.apply<arith::ShLIOp>(count);
}

static Expr shiftRight(Expr x, int count) {
  return x.apply<arith::ShRUIOp>(count);
}

/// The float32 that the bits of a narrow float stand for.
Expr Converter::widen(Expr bits, Type from) {
  Type f32 = b.getF32Type();
  Format wide(f32);
  bits = create<arith::ExtUIOp>(bits, b.getI32Type());
  if (from.isBF16())
    return bitcast(shiftLeft(bits, 16), f32);
  if (isa<Float8E8M0FNUType>(from)) {
    // This is float32's exponent field, but code 0 is a subnormal number there.
    Expr power = shiftLeft(bits, wide.fractionBits).max(1 << 22);
    return bitcast(bits.equals(0xFF).select(bits.like(wide.nan), power), f32);
  }

  Format format(from);
  Expr code = bits & (format.sign - 1);
  Expr normal = shiftLeft(code, wide.fractionBits - format.fractionBits) +
                ((format.minExponent - wide.minExponent) << wide.fractionBits);
  Expr subnormal =
      code.to(f32) * std::ldexp(1, format.minExponent - format.fractionBits);
  Expr result = (code < 1 << format.fractionBits)
                    .select(bitcast(subnormal, b.getI32Type()), normal);
  Expr isNaN = format.lacksNegativeZero() ? bits.equals(format.nan)
                                          : code > format.largest;
  result = isNaN.select(bits.like(wide.nan), result);
  if (format.hasInfinity)
    result = code.equals(format.overflow())
                 .select(bits.like(wide.overflow()), result);
  Expr sign = shiftLeft(bits & format.sign, wide.width - format.width);
  return bitcast(result | sign, f32);
}

/// The bits of the narrow float nearest to a float32 or float64, ties to even.
Expr Converter::narrow(Expr x, Type to) {
  Type real = getElementTypeOrSelf(x.getType());
  Format wide(real), format(to);
  Type integer = b.getIntegerType(wide.width);
  Expr bits = bitcast(x, integer), magnitude = bits & (wide.sign - 1);
  Expr absolute = bitcast(magnitude, real);

  // A carry out of the fraction raises the exponent, as it should.
  int dropped = wide.fractionBits - format.fractionBits;
  Expr isOdd = shiftRight(magnitude, dropped) & 1;
  Expr normal =
      shiftRight(magnitude + isOdd + ((int64_t(1) << (dropped - 1)) - 1),
                 dropped) -
      ((format.minExponent - wide.minExponent) << format.fractionBits);
  // The last place of `pivot` is that of the narrow subnormal numbers, so the
  // sum is rounded to a count of them.
  Expr pivot = x.like(std::ldexp(1, format.minExponent + dropped));
  Expr subnormal = bitcast(absolute + pivot, integer) - bitcast(pivot, integer);
  Expr code =
      (absolute < std::ldexp(1, format.minExponent)).select(subnormal, normal);
  code = (code <= format.largest).select(code, format.overflow());
  code = x.equals(x).select(code, format.nan);

  Expr sign = shiftRight(bits, wide.width - format.width) & format.sign;
  if (format.lacksNegativeZero())
    sign = code.equals(0).select(code, sign);
  return (code | sign).to(getSignlessType(to));
}

/// The bits of the float8e8m0 nearest to a float32 or float64, ties up.
Expr Converter::narrowToPowerOfTwo(Expr x) {
  // float64 has the whole range among its normal numbers.
  Format wide(b.getF64Type());
  x = x.to(b.getF64Type());
  Expr rounded =
      bitcast(x, b.getI64Type()) + (int64_t(1) << (wide.fractionBits - 1));
  Expr code = shiftRight(rounded, wide.fractionBits) - (1023 - 127);
  return ((x >= 0x1p-127) & (x <= 0x1p127))
      .select(code, 0xFF)
      .to(b.getI8Type());
}

/// A float that narrows to what the integer `x` would with one rounding.
Expr Converter::toFloatForNarrowing(Expr x, Type from) {
  unsigned width = from.getIntOrFloatBitWidth();
  Expr real = convert(x, from, width <= 16 ? b.getF32Type() : b.getF64Type());
  if (width < 64)
    return real;
  // Round to an odd multiple of 2^11, which float64 holds, and which lies on
  // the same side of each tie.
  constexpr int64_t lowBits = (1 << 11) - 1;
  Expr odd = (x | ((x & lowBits) + lowBits)) & ~lowBits;
  return ((real > -0x1p53) & (real < 0x1p53))
      .select(real, convert(odd, from, b.getF64Type()));
}

Expr Converter::toInteger(Expr x, Type to) {
  // LLVM makes a conversion that does not fit poison, which could defeat a
  // later bounds check. Such values and NaN give the lowest int64 here.
  Type wide = b.getI64Type();
  Expr fits = (x >= -0x1p63) & (x < 0x1p63);
  Expr result = fits.select(create<arith::FPToSIOp>(x, wide), INT64_MIN);
  if (to.isUnsignedInteger(64)) {
    Expr isHigh = (x >= 0x1p63) & (x < 0x1p64);
    result = isHigh.select(create<arith::FPToUIOp>(x, wide), result);
  }
  return result.to(getSignlessType(to));
}

Expr Converter::convert(Expr x, Type from, Type to) {
  if (from == to)
    return x;
  if (isNarrowFloat(from))
    return convert(widen(x, from), b.getF32Type(), to);
  if (isNarrowFloat(to)) {
    if (!isa<FloatType>(from))
      x = toFloatForNarrowing(x, from);
    return isa<Float8E8M0FNUType>(to) ? narrowToPowerOfTwo(x) : narrow(x, to);
  }
  if (to.isInteger(1))
    return !x.equals(0);
  if (isa<FloatType>(from) && !isa<FloatType>(to))
    return toInteger(x, to);
  if (from.isUnsignedInteger() || from.isInteger(1)) {
    if (isa<FloatType>(to))
      return create<arith::UIToFPOp>(x, to);
    if (from.getIntOrFloatBitWidth() < to.getIntOrFloatBitWidth())
      return create<arith::ExtUIOp>(x, getSignlessType(to));
  }
  return x.to(getSignlessType(to));
}

Type CastOp::inferElementType() { return getTo(); }

Value CastOp::compute(ScalarBuilder &b, ValueRange values) {
  return Converter(b).convert(b.wrap(values[0]),
                              getElementTypeOrSelf(getInput()), getTo());
}

OpFoldResult nn::foldHalfCast(CastOp op) {
  auto from = dyn_cast_or_null<DenseFPElementsAttr>(getConstant(op.getInput()));
  Type to = op.getTo();
  if (!from || from.empty() || !isSettled(op))
    return {};
  Type element = from.getElementType();
  if (!(isHalf(element) && to.isF32()) && !(element.isF32() && isHalf(to)))
    return {};
  bool isInRange = true;
  auto result = from.mapValues(to, [&](APFloat number) {
    bool isInexact = false;
    APFloat::opStatus status =
        number.convert(cast<FloatType>(to).getFloatSemantics(),
                       APFloat::rmNearestTiesToEven, &isInexact);
    isInRange &= !(status & (APFloat::opOverflow | APFloat::opUnderflow));
    return number.bitcastToAPInt();
  });
  // The frontends may yet remove the cast, to keep float32's range.
  if (!isInRange)
    return {};
  return result.reshape(op.getType());
}
