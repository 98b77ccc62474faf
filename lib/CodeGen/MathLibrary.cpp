// The elementary functions, on scalars and vectors of float32 and float64.
//
// A short series after an exact reduction of the argument is good to a few
// units in the last place.

#include "tenon/CodeGen/Math.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>
#include <numbers>

using namespace tenon;
using namespace tenon::codegen;
using std::numbers::ln2;
using std::numbers::pi;

static Expr abs(Expr x) { return x.apply<math::AbsFOp>(); }
static Expr floor(Expr x) { return x.apply<math::FloorOp>(); }
static Expr nearest(Expr x) { return floor(x + 0.5); }
static Expr sqrt(Expr x) { return x.apply<math::SqrtOp>(); }
static Expr withSignOf(Expr sign, Expr x) {
  return x.apply<math::CopySignOp>(sign);
}
static Expr invert(Expr x) { return x.like(1) / x; }

static Expr bitcast(KernelLoops &b, Expr x, Type element) {
  auto vector = dyn_cast<VectorType>(x.getType());
  return b.wrap(b.createOrFold<arith::BitcastOp>(
      vector ? vector.clone(element) : element, x));
}

Expr codegen::toBits(KernelLoops &b, Expr x) {
  return bitcast(
      b, x,
      b.getIntegerType(
          getElementTypeOrSelf(x.getType()).getIntOrFloatBitWidth()));
}

Expr codegen::fromBits(KernelLoops &b, Expr bits) {
  return bitcast(b, bits,
                 getElementTypeOrSelf(bits.getType()).isInteger(32)
                     ? b.getF32Type()
                     : b.getF64Type());
}

namespace {
class Library {
public:
  /// Series get enough terms for `precision` bits.
  Library(KernelLoops &b, int precision) : b(b), precision(precision) {}

  Expr exp(Expr x);
  Expr expm1(Expr x);
  Expr log(Expr x);
  Expr log1p(Expr x);
  Expr sinh(Expr x);
  Expr cosh(Expr x);
  Expr tanh(Expr x);
  Expr asinh(Expr x);
  Expr acosh(Expr x);
  Expr atanh(Expr x);
  Expr atan(Expr x);
  Expr asin(Expr x);
  Expr acos(Expr x);

  // These rely on each argument being a float32 number.
  Expr sin(Expr x) { return turn(x).first; }
  Expr cos(Expr x) { return turn(x).second; }
  Expr tan(Expr x);
  Expr pow(Expr x, Expr y);
  /// Only on float64.
  Expr fmod(Expr x, Expr y);

private:
  /// exp(x) = (1 + excess) * scales[0] * scales[1].
  struct Power {
    Expr excess;
    std::array<Expr, 2> scales;
  };

  Expr series(Expr x, int terms, function_ref<double(int)> coefficient);
  int countTerms(double bitsPerTerm) const {
    return static_cast<int>(std::ceil(precision / bitsPerTerm));
  }
  Power raise(Expr x);
  Expr getAngle(Expr rise, Expr run);
  std::pair<Expr, Expr> countQuarters(Expr x);
  std::pair<Expr, Expr> turn(Expr x);

  KernelLoops &b;
  int precision;
};
} // namespace

static bool isNarrow(Expr x) {
  return getElementTypeOrSelf(x.getType()).isF32();
}
static int getFractionBits(Expr x) { return isNarrow(x) ? 23 : 52; }
static int getBias(Expr x) { return isNarrow(x) ? 127 : 1023; }

static double factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }
static double alternate(int n) { return n % 2 ? -1 : 1; }

/// The sum of `coefficient(n) * x^n` for each n below `terms`.
Expr Library::series(Expr x, int terms, function_ref<double(int)> coefficient) {
  return b.polynomial(
      x, llvm::map_to_vector(llvm::reverse(llvm::seq(terms)), coefficient));
}

//===----------------------------------------------------------------------===//
// Exponentials and logarithms
//===----------------------------------------------------------------------===//

Library::Power Library::raise(Expr x) {
  // Beyond these the result is 0 or infinite.
  int fraction = getFractionBits(x), bias = getBias(x);
  x = atMost(atLeast(x, -(bias + fraction + 2) * ln2), (bias + 2) * ln2);
  // x = n ln 2 + r. Adding the rounder leaves n in the low bits, and n times
  // the high part of ln 2 is exact.
  Expr rounder = x.like(std::ldexp(1.5, fraction));
  auto [high, low] = isNarrow(x)
                         ? std::pair(355.0 / 512, ln2 - 355.0 / 512)
                         : std::pair(0x1.62e42feep-1, 0x1.a39ef35793c76p-33);
  Expr shifted = b.fma(x, std::numbers::log2e, rounder), n = shifted - rounder;
  Expr r = b.fma(n, -low, b.fma(n, -high, x));
  Expr excess =
      r * series(r, countTerms(4), [](int i) { return 1 / factorial(i + 1); });

  // 2^n may not be a normal number, but each of its two halves is.
  Expr exponent = toBits(b, shifted) - toBits(b, rounder);
  Expr half = exponent.apply<arith::ShRSIOp>(1);
  auto power = [&](Expr e) {
    return fromBits(b, (e + bias).apply<arith::ShLIOp>(fraction));
  };
  return {excess, {power(half), power(exponent - half)}};
}

Expr Library::exp(Expr x) {
  Power power = raise(x);
  return (power.excess + 1) * power.scales[0] * power.scales[1];
}

Expr Library::expm1(Expr x) {
  Power power = raise(x);
  // Halved, the power of two is finite wherever the result is.
  Expr half = power.scales[0] * 0.5 * power.scales[1];
  Expr result = b.fma(power.excess, half, half - 0.5) * 2;
  result = (x > (getBias(x) + 1) * ln2).select(x.like(HUGE_VAL), result);
  return (abs(x) < 0x1p-60).select(x, result);
}

Expr Library::log(Expr x) {
  // x = 2^n m, with m between the roots of 1/2 and 2. The factor makes a
  // subnormal number normal.
  int fraction = getFractionBits(x);
  Expr isTiny = x < std::ldexp(1, 1 - getBias(x));
  Expr bits = toBits(b, isTiny.select(x * 0x1p64, x));
  Expr start = bits - toBits(b, x.like(std::numbers::sqrt2 / 2));
  Expr m = fromBits(b, bits - (start & -(int64_t(1) << fraction)));
  // Few processors shift or convert vectors of int64.
  Expr high =
      isNarrow(x) ? start : start.apply<arith::ShRUIOp>(32).to(b.getI32Type());
  Expr n = high.apply<arith::ShRSIOp>(fraction % 32)
               .to(getElementTypeOrSelf(x.getType())) -
           isTiny.select(x.like(64), 0);
  // log m = 2 atanh s, with |s| < 0.172.
  Expr s = m - 1;
  s = s / (m + 1);
  Expr result = b.fma(n, ln2, s * series(s * s, countTerms(5.1), [](int i) {
                                return 2.0 / (2 * i + 1);
                              }));

  result = (x < HUGE_VAL).select(result, x);
  result = (x < 0).select(x.like(std::nan("")), result);
  return x.equals(0).select(x.like(-HUGE_VAL), result);
}

Expr Library::log1p(Expr x) {
  // log(u) / (u - 1) changes so slowly that the rounding of u does not matter.
  Expr u = x + 1, logarithm = log(u);
  Expr result = logarithm * (x / (u - 1));
  Expr isFixed = u.equals(1);
  return (isFixed | u.equals(HUGE_VAL)).select(x, result);
}

Expr Library::pow(Expr x, Expr y) {
  // The product magnifies the logarithm's error up to 2^7 times.
  Library finer(b, isNarrow(x) ? precision + 7 : precision);
  Type wide = b.getF64Type();
  Expr size = abs(x);
  Expr result = exp(y.to(wide) * finer.log(size.to(wide)))
                    .to(getElementTypeOrSelf(x.getType()));
  // These give 1 even where the product above is NaN.
  Expr isOne = y.equals(0);
  result = (isOne | size.equals(1)).select(x.like(1), result);
  Expr isInteger = floor(y).equals(y), half = y * 0.5;
  Expr isOdd = isInteger & !floor(half).equals(half);
  result = isOdd.select(withSignOf(x, result), result);
  Expr isUndefined = (!isInteger) & (x < 0);
  isUndefined = isUndefined & (size < HUGE_VAL);
  return isUndefined.select(x.like(std::nan("")), result);
}

//===----------------------------------------------------------------------===//
// Hyperbolic functions
//===----------------------------------------------------------------------===//

/// From here on e^-x is lost beside e^x.
constexpr double oneSided = 20;

Expr Library::cosh(Expr x) {
  // e^x overflows a little sooner than its half.
  Expr root = exp(abs(x) * 0.5), half = root * 0.5 * root;
  return half + invert(half) * 0.25;
}

Expr Library::sinh(Expr x) {
  Expr size = abs(x), t = expm1(size);
  Expr near = (t + t / (t + 1)) * 0.5, far = cosh(x);
  return withSignOf(x, (size < oneSided).select(near, far));
}

Expr Library::tanh(Expr x) {
  Expr t = expm1(atMost(abs(x), oneSided) * 2);
  return withSignOf(x, t / (t + 2));
}

/// From here on the root of x^2 + 1 or x^2 - 1 is x, and x + 1 too.
constexpr double huge = 0x1p60;

Expr Library::asinh(Expr x) {
  Expr size = abs(x), square = size * size, isHuge = size > huge;
  Expr excess = size + square / (sqrt(square + 1) + 1);
  Expr result = log1p(isHuge.select(size, excess));
  return withSignOf(x, isHuge.select(result + ln2, result));
}

Expr Library::acosh(Expr x) {
  Expr t = x - 1, isHuge = x > huge;
  Expr result = log1p(isHuge.select(x, t + sqrt(t * (t + 2))));
  result = isHuge.select(result + ln2, result);
  return (x < 1).select(x.like(std::nan("")), result);
}

Expr Library::atanh(Expr x) {
  Expr size = abs(x), twice = size * 2;
  return withSignOf(x, log1p(twice / (x.like(1) - size)) * 0.5);
}

//===----------------------------------------------------------------------===//
// Circular functions
//===----------------------------------------------------------------------===//

/// The angle of the point (`run`, `rise`), neither of which is negative.
Expr Library::getAngle(Expr rise, Expr run) {
  Expr isSteep = rise > run;
  Expr t = isSteep.select(run, rise) / isSteep.select(rise, run), angle;
  if (isNarrow(t)) {
    // A minimax fit of atan(t) / t, for t <= 1.
    angle = t * b.polynomial(t * t, {0.0029206886, -0.0163679142, 0.0432118401,
                                     -0.0755221248, 0.106660038, -0.142110556,
                                     0.199937731, -0.333331525, 1});
  } else {
    // Halving the angle twice leaves t below 0.2.
    Expr u = t;
    for (int i = 0; i < 2; ++i)
      u = u / (sqrt(b.fma(u, u, 1)) + 1);
    angle = u * series(u * u, countTerms(4.6),
                       [](int i) { return 4 * alternate(i) / (2 * i + 1); });
    angle = (t < 0x1p-30).select(t, angle);
  }
  return isSteep.select(t.like(pi / 2) - angle, angle);
}

Expr Library::atan(Expr x) {
  return withSignOf(x, getAngle(abs(x), x.like(1)));
}

/// The other side of a right triangle whose hypotenuse is 1.
static Expr getOtherSide(Expr x) { return sqrt((x.like(1) - x) * (x + 1)); }

Expr Library::asin(Expr x) {
  return withSignOf(x, getAngle(abs(x), getOtherSide(x)));
}

Expr Library::acos(Expr x) {
  Expr angle = getAngle(getOtherSide(x), abs(x));
  return (x < 0).select(x.like(pi) - angle, angle);
}

/// Splits x * 2 / pi into an int32 that is right modulo 4, and a rest of about
/// a half at most.
std::pair<Expr, Expr> Library::countQuarters(Expr x) {
  // With 28 bits of 2 / pi at a time each product is exact, and 196 bits leave
  // 68 after the point for the largest float32.
  static constexpr std::array<double, 7> pieces{
      0xA2F9836p-28,  0xE4E4415p-56,  0x29FC275p-84, 0x7D1F534p-112,
      0xDDC0DB6p-140, 0x295993Cp-168, 0x439041Fp-196};
  constexpr double rounder = 0x1.8p52;
  Type element = getElementTypeOrSelf(x.getType());
  Expr wide = x.to(b.getF64Type());
  auto finish = [&](Expr shifted, Expr rest) {
    return KernelLoops::Values{toBits(b, shifted).to(b.getI32Type()),
                               rest.to(element)};
  };
  Expr first = wide * pieces[0], shifted = first + rounder;
  KernelLoops::Values near = finish(
      shifted, b.fma(wide, pieces[1] + pieces[2], first - (shifted - rounder)));

  Expr isFar = abs(x) > 0x1p20;
  auto reduceFully = [&] {
    auto modulo4 = [&](Expr n) { return b.fma(floor(n * 0.25), -4, n); };
    Expr quarters = wide.like(rounder), rest = wide.like(0);
    for (double piece : pieces) {
      Expr term = wide * piece, whole = nearest(term);
      rest = rest + (term - whole);
      Expr carry = nearest(rest);
      rest = rest - carry;
      quarters = quarters + modulo4(whole) + carry;
    }
    KernelLoops::Values far = finish(quarters, rest);
    for (auto [own, other] : llvm::zip(far, near))
      own = isFar.select(own, other);
    return far;
  };
  KernelLoops::Values chosen =
      b.choose(b.isAnySet(isFar), reduceFully, [&] { return near; });
  return {chosen[0], chosen[1]};
}

/// The sine and the cosine.
std::pair<Expr, Expr> Library::turn(Expr x) {
  auto [quarters, rest] = countQuarters(x);
  Expr r = (abs(x) < 0.75).select(x, rest * (pi / 2)), square = r * r;
  Expr sine = r * series(square, isNarrow(x) ? 5 : 7, [](int i) {
                return alternate(i) / factorial(2 * i + 1);
              });
  Expr cosine = series(square, isNarrow(x) ? 6 : 7,
                       [](int i) { return alternate(i) / factorial(2 * i); });
  Expr isEven = (quarters & 1).equals(0), isUpper = (quarters & 2).equals(0);
  Expr y = isEven.select(sine, cosine), z = isEven.select(cosine, -sine);
  return {isUpper.select(y, -y), isUpper.select(z, -z)};
}

Expr Library::tan(Expr x) {
  auto [sine, cosine] = turn(x);
  return sine / cosine;
}

Expr Library::fmod(Expr x, Expr y) {
  // Long division with digits of 28 bits, so that each step is exact. Ten span
  // the range of float32.
  Expr size = abs(x), divisor = abs(y), begin = b.index(0);
  KernelLoops::Values start{size, divisor * 0x1p252};
  Expr rest =
      b.forRange(begin, b.index(10), 1, start, [&](Expr, const auto &old) {
        Expr next = b.fma(-floor(old[0] / old[1]), old[1], old[0]);
        // The quotient may have been rounded up to an integer.
        Expr restored = next + old[1];
        return KernelLoops::Values{(next < 0).select(restored, next),
                                   old[1] * 0x1p-28};
      })[0];
  Expr result = withSignOf(x, rest);
  return (size < divisor).select(x, result);
}

//===----------------------------------------------------------------------===//
// Rewriting
//===----------------------------------------------------------------------===//

Value codegen::computeMath(KernelLoops &b, Operation *op, Type element) {
  Type result = getElementTypeOrSelf(op->getResult(0));
  bool isNarrow = result.isF32();
  auto unary =
      llvm::StringSwitch<Expr (Library::*)(Expr)>(op->getName().getStringRef())
          .Case("math.exp", &Library::exp)
          .Case("math.expm1", &Library::expm1)
          .Case("math.log", &Library::log)
          .Case("math.log1p", &Library::log1p)
          .Case("math.sinh", &Library::sinh)
          .Case("math.cosh", &Library::cosh)
          .Case("math.tanh", &Library::tanh)
          .Case("math.asinh", &Library::asinh)
          .Case("math.acosh", &Library::acosh)
          .Case("math.atanh", &Library::atanh)
          .Case("math.atan", &Library::atan)
          .Case("math.asin", &Library::asin)
          .Case("math.acos", &Library::acos)
          .Case("math.sin", isNarrow ? &Library::sin : nullptr)
          .Case("math.cos", isNarrow ? &Library::cos : nullptr)
          .Case("math.tan", isNarrow ? &Library::tan : nullptr)
          .Default(nullptr);
  bool isPower = isa<math::PowFOp>(op),
       isRemainder = isa<arith::RemFOp>(op) && element.isF64();
  if (!unary && !(isNarrow && (isPower || isRemainder)))
    return {};
  // Two bits more than the type has leave its rounding as the main error.
  Library library(b, element.isF32() ? 25 : 54);
  Expr x = b.wrap(op->getOperand(0)).to(element);
  Expr y = b.wrap(op->getOperands().back()).to(element);
  return (unary     ? (library.*unary)(x)
          : isPower ? library.pow(x, y)
                    : library.fmod(x, y))
      .to(result);
}
