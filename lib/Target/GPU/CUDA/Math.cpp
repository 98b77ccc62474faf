// The math functions for PTX, where there is no library to call.
//
// exp, erf, erfc and tanh of float32 are those of the CPU. The rest compute in
// float64, where a short Taylor series after an exact reduction of the argument
// is good to a few units in the last place, and so rounds well to float32.

#include "mlir/Dialect/Math/IR/Math.h"
#include "CUDA.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

#include <cmath>
#include <numbers>

using namespace tenon;
using namespace tenon::accel;
using std::numbers::ln2;
using std::numbers::pi;

static Expr abs(Expr x) { return x.apply<math::AbsFOp>(); }
static Expr floor(Expr x) { return x.apply<math::FloorOp>(); }
static Expr nearest(Expr x) { return x.apply<math::RoundEvenOp>(); }
static Expr sqrt(Expr x) { return x.apply<math::SqrtOp>(); }
static Expr withSignOf(Expr sign, Expr x) {
  return x.apply<math::CopySignOp>(sign);
}
static Expr invert(Expr x) { return x.like(1) / x; }

namespace {
/// Functions of float64 values.
class Library {
public:
  explicit Library(DeviceBuilder &b) : b(b) {}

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
  Expr sin(Expr x) { return x.equals(0).select(x, turn(x).first); }
  Expr cos(Expr x) { return turn(x).second; }
  Expr tan(Expr x);
  Expr pow(Expr x, Expr y);
  Expr fmod(Expr x, Expr y);

private:
  /// exp(x) = (1 + excess) * scales[0] * scales[1].
  struct Power {
    Expr excess;
    std::array<Expr, 2> scales;
  };

  Expr series(Expr x, int terms, function_ref<double(int)> coefficient);
  Expr bitcast(Expr x);
  Power raise(Expr x);
  std::pair<Expr, Expr> turn(Expr x);

  DeviceBuilder &b;
};
} // namespace

static double factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }
static double alternate(int n) { return n % 2 ? -1 : 1; }

/// The sum of `coefficient(n) * x^n` for each n below `terms`.
Expr Library::series(Expr x, int terms, function_ref<double(int)> coefficient) {
  return b.polynomial(
      x, llvm::map_to_vector(llvm::reverse(llvm::seq(terms)), coefficient));
}

/// From float64 to int64, or back.
Expr Library::bitcast(Expr x) {
  Type other = x.getType().isF64() ? Type(b.getI64Type()) : b.getF64Type();
  return b.wrap(b.create<arith::BitcastOp>(other, x));
}

//===----------------------------------------------------------------------===//
// Exponentials and logarithms
//===----------------------------------------------------------------------===//

Library::Power Library::raise(Expr x) {
  // Beyond these the result is 0 or infinite.
  x = x.max(-746).min(710);
  // x = n ln 2 + r. Adding the rounder leaves n in the low bits. `ln2Rest` is
  // what ln 2 loses as a float64.
  constexpr double rounder = 0x1.8p52, ln2Rest = 0x1.abc9e3b39803fp-56;
  Expr shifted = b.fma(x, std::numbers::log2e, rounder), n = shifted - rounder;
  Expr r = b.fma(n, -ln2Rest, b.fma(n, -ln2, x));
  Expr excess = r * series(r, 13, [](int i) { return 1 / factorial(i + 1); });

  // 2^n may not be a normal number, but each of its two halves is.
  Expr exponent = bitcast(shifted) - std::bit_cast<int64_t>(rounder);
  Expr half = exponent.apply<arith::ShRSIOp>(1);
  auto power = [&](Expr e) {
    return bitcast((e + 1023).apply<arith::ShLIOp>(52));
  };
  return {excess, {power(half), power(exponent - half)}};
}

Expr Library::exp(Expr x) {
  Power power = raise(x);
  return (power.excess + 1) * power.scales[0] * power.scales[1];
}

Expr Library::expm1(Expr x) {
  Power power = raise(x);
  Expr scale = power.scales[0] * power.scales[1];
  Expr result = b.fma(power.excess, scale, scale - 1);
  result = (x > 700).select(exp(x), result);
  return x.equals(0).select(x, result);
}

Expr Library::log(Expr x) {
  // x = 2^n m, with m between the roots of 1/2 and 2. The factor makes a
  // subnormal number normal.
  Expr isTiny = x < 0x1p-1000, bits = bitcast(isTiny.select(x * 0x1p100, x));
  Expr exponent = (bits - std::bit_cast<int64_t>(std::numbers::sqrt2 / 2))
                      .apply<arith::ShRSIOp>(52);
  Expr m = bitcast(bits - exponent.apply<arith::ShLIOp>(52));
  Expr n = isTiny.select(exponent - 100, exponent).to(x.getType());
  // log m = 2 atanh s, with |s| < 0.172.
  Expr s = m - 1;
  s = s / (m + 1);
  Expr result = b.fma(
      n, ln2, s * series(s * s, 11, [](int i) { return 2.0 / (2 * i + 1); }));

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
  Expr size = abs(x), result = exp(y * log(size));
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
constexpr double oneSided = 40;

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
  Expr t = expm1(abs(x).min(oneSided) * 2);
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

Expr Library::atan(Expr x) {
  Expr size = abs(x), isSteep = size > 1;
  Expr t = isSteep.select(invert(size), size);
  // Halving the angle twice leaves t below 0.2.
  for (int i = 0; i < 2; ++i)
    t = t / (sqrt(b.fma(t, t, 1)) + 1);
  Expr angle = t * series(t * t, 12,
                          [](int i) { return 4 * alternate(i) / (2 * i + 1); });
  angle = isSteep.select(x.like(pi / 2) - angle, angle);
  return (size < 0x1p-30).select(x, withSignOf(x, angle));
}

Expr Library::asin(Expr x) { return atan(x / sqrt(b.fma(-x, x, 1))); }

Expr Library::acos(Expr x) {
  Expr below = x.like(1) - x;
  return atan(sqrt(below / (x + 1))) * 2;
}

/// The sine and the cosine.
std::pair<Expr, Expr> Library::turn(Expr x) {
  // x * 2 / pi = quarters + rest. With 28 bits of 2 / pi at a time each product
  // is exact, and 196 bits leave 68 after the point for the largest float32.
  constexpr int64_t pieces[] = {0xA2F9836, 0xE4E4415, 0x29FC275, 0x7D1F534,
                                0xDDC0DB6, 0x295993C, 0x439041F};
  auto modulo4 = [&](Expr n) { return b.fma(floor(n * 0.25), -4, n); };
  Expr quarters = x.like(0), rest = quarters;
  double unit = 1;
  for (int64_t piece : pieces) {
    unit *= 0x1p-28;
    Expr term = x * (static_cast<double>(piece) * unit), whole = nearest(term);
    rest = rest + (term - whole);
    Expr carry = nearest(rest);
    rest = rest - carry;
    quarters = quarters + modulo4(whole) + carry;
  }
  quarters = modulo4(quarters);

  Expr r = rest * (pi / 2), square = r * r;
  Expr sine = r * series(square, 7, [](int i) {
                return alternate(i) / factorial(2 * i + 1);
              });
  Expr cosine =
      series(square, 7, [](int i) { return alternate(i) / factorial(2 * i); });
  Expr isOdd = abs(quarters - 2).equals(1), isOpposite = quarters >= 2;
  Expr y = isOdd.select(cosine, sine), z = isOdd.select(-sine, cosine);
  return {isOpposite.select(-y, y), isOpposite.select(-z, z)};
}

Expr Library::tan(Expr x) {
  auto [sine, cosine] = turn(x);
  return x.equals(0).select(x, sine / cosine);
}

Expr Library::fmod(Expr x, Expr y) {
  // Long division with digits of 28 bits, so that each step is exact. Ten span
  // the range of float32.
  Expr size = abs(x), divisor = abs(y), begin = b.index(0);
  DeviceBuilder::Values start{size, divisor * 0x1p252};
  Expr rest =
      b.forRange(begin, b.index(10), 1, start, [&](Expr, const auto &old) {
        Expr next = b.fma(-floor(old[0] / old[1]), old[1], old[0]);
        // The quotient may have been rounded up to an integer.
        Expr restored = next + old[1];
        return DeviceBuilder::Values{(next < 0).select(restored, next),
                                     old[1] * 0x1p-28};
      })[0];
  Expr result = withSignOf(x, rest);
  return (size < divisor).select(x, result);
}

//===----------------------------------------------------------------------===//
// Rewriting
//===----------------------------------------------------------------------===//

bool accel::isLibraryCall(Operation *op) {
  return isa<arith::RemFOp>(op) ||
         (isa<math::MathDialect>(op->getDialect()) &&
          !isa<math::AbsFOp, math::AbsIOp, math::CeilOp, math::CopySignOp,
               math::FloorOp, math::FmaOp, math::RoundEvenOp, math::RoundOp,
               math::RsqrtOp, math::SqrtOp, math::TruncOp>(op));
}

void accel::expandMath(DeviceBuilder &b, gpu::GPUFuncOp function) {
  expandFloatMath(b, function, b.getF32Type());
  Library library(b);
  function.walk([&](Operation *op) {
    if (!isLibraryCall(op))
      return;
    Type type = op->getResult(0).getType();
    bool isNarrow = type.isF32();
    auto unary = llvm::StringSwitch<Expr (Library::*)(Expr)>(
                     op->getName().stripDialect())
                     .Case("exp", &Library::exp)
                     .Case("expm1", &Library::expm1)
                     .Case("log", &Library::log)
                     .Case("log1p", &Library::log1p)
                     .Case("sinh", &Library::sinh)
                     .Case("cosh", &Library::cosh)
                     .Case("tanh", &Library::tanh)
                     .Case("asinh", &Library::asinh)
                     .Case("acosh", &Library::acosh)
                     .Case("atanh", &Library::atanh)
                     .Case("atan", &Library::atan)
                     .Case("asin", &Library::asin)
                     .Case("acos", &Library::acos)
                     .Case("sin", isNarrow ? &Library::sin : nullptr)
                     .Case("cos", isNarrow ? &Library::cos : nullptr)
                     .Case("tan", isNarrow ? &Library::tan : nullptr)
                     .Default(nullptr);
    if (!unary && !(isNarrow && isa<math::PowFOp, arith::RemFOp>(op)))
      return;
    b.setInsertionPoint(op);
    Expr x = b.wrap(op->getOperand(0)).to(b.getF64Type());
    Expr y = b.wrap(op->getOperands().back()).to(b.getF64Type());
    Expr result = unary                   ? (library.*unary)(x)
                  : isa<math::PowFOp>(op) ? library.pow(x, y)
                                          : library.fmod(x, y);
    op->getResult(0).replaceAllUsesWith(result.to(type));
    op->erase();
  });
}
