// exp, erf, erfc and tanh on f32 and vectors of it, accurate over the whole
// range.
//
// Each polynomial is a minimax fit on the interval that its comment gives, with
// an error below half a unit in the last place, highest power first.

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "tenon/CodeGen/KernelLoops.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>
#include <numbers>

using namespace tenon;
using namespace tenon::codegen;

/// Caps `x` and keeps NaN, in one instruction.
static Expr atMost(Expr x, double limit) {
  return (x > limit).select(x.like(limit), x);
}

/// Adding this rounds to an integer, and leaves that in the low bits.
constexpr double rounder = 0x1.8p23;

/// Splits x into n ln 2 + r. Gives `scale` exp(r), and the bits of the float
/// `rounder + bias + n`.
static std::pair<Expr, Expr> reduceExp(KernelLoops &b, Expr x, double bias,
                                       double scale) {
  // ln 2 is split so that n times its high part is exact.
  constexpr double ln2High = 355.0 / 512;
  Expr shifted = b.fma(x, std::numbers::log2e, rounder + bias);
  Expr n = shifted - (rounder + bias);
  Expr r = b.fma(n, ln2High - std::numbers::ln2, b.fma(n, -ln2High, x));
  // exp(r) for |r| <= ln(2) / 2.
  std::array coefficients{
      0.00138168619, 0.00836864486, 0.0416683406, 0.166665211,
      0.49999994,    1.0,           1.0};
  for (double &coefficient : coefficients)
    coefficient *= scale;
  Type integers = b.getI32Type();
  if (auto vector = dyn_cast<VectorType>(x.getType()))
    integers = vector.clone(integers);
  return {b.polynomial(r, coefficients),
          b.wrap(b.create<arith::BitcastOp>(integers, shifted))};
}

/// `x` times the power of two whose exponent field is the low bits of `field`.
static Expr scaleBy(KernelLoops &b, Expr x, Expr field) {
  return x *
         b.create<arith::BitcastOp>(x.getType(), field.apply<arith::ShLIOp>(23))
             .getResult();
}

Expr codegen::expOfNegative(KernelLoops &b, Expr x, bool flush) {
  // 2^(n + 64) is a normal number for every result above 0. At the floor the
  // exponent field is 0, so masked attention meets no subnormal number, which
  // some CPUs handle slowly.
  int shift = flush ? -2 : 64;
  double floor = -(127 + shift) * std::numbers::ln2;
  auto [power, field] = reduceExp(b, (x < floor).select(x.like(floor), x),
                                  127 + shift, std::ldexp(1.0, -shift));
  return scaleBy(b, power, field);
}

static Expr emitExp(KernelLoops &b, Expr x) {
  if (auto negation = Value(x).getDefiningOp<arith::NegFOp>();
      negation && negation.getOperand().getDefiningOp<math::AbsFOp>())
    return expOfNegative(b, x);
  // Below -104 the result is 0, and at 89 it is already infinite.
  Expr vanishes = x < -104;
  auto [power, bits] =
      reduceExp(b, vanishes.select(x.like(0), atMost(x, 89)), 0, 1);
  // 2^n may not be a normal number, but each of its two halves is.
  Expr exponent = bits - std::bit_cast<int32_t>(static_cast<float>(rounder));
  Expr half = exponent.apply<arith::ShRSIOp>(1);
  for (Expr part : {half, exponent - half})
    power = scaleBy(b, power, part + 127);
  return vanishes.select(x.like(0), power);
}

/// erfc(|x|), to a small relative error.
static Expr emitErfcOfAbs(KernelLoops &b, Expr x) {
  // From 10.1 on the result is 0.
  Expr z = atMost(x.apply<math::AbsFOp>(), 10.5);
  Expr denominator = b.fma(z, 0.5, 1);
  Expr t = z.like(1) / denominator;
  // erfc(z) exp(z^2) / t for 0 <= z <= 10.1.
  Expr scaled = t * b.polynomial(t, {-0.0590976737, 0.284715414, -0.487491518,
                                     0.278401822, -0.0268569905, 0.202785119,
                                     0.243078828, 0.282378763, 0.282086223});
  // exp magnifies the rounding error of z^2, so take that error back out.
  Expr square = z * z;
  Expr excess = b.fma(-z, z, square);
  scaled = b.fma(scaled, excess, scaled);
  return scaled * expOfNegative(b, -square);
}

static Expr emitErfc(KernelLoops &b, Expr x) {
  Expr tail = emitErfcOfAbs(b, x);
  Expr mirrored = x.like(2) - tail;
  return (x < 0).select(mirrored, tail);
}

static Expr emitErf(KernelLoops &b, Expr x) {
  // erf(x) / x as a function of x^2, for |x| <= 0.75.
  Expr small =
      x * b.polynomial(x * x, {-0.000676109688, 0.00511598168, -0.0268354341,
                               0.112833932, -0.3761262, 1.12837911});
  Expr tail = emitErfcOfAbs(b, x);
  Expr large = (x.like(1) - tail).apply<math::CopySignOp>(x);
  return (x.apply<math::AbsFOp>() < 0.75).select(small, large);
}

static Expr emitTanh(KernelLoops &b, Expr x) {
  // tanh(x) / x as a function of x^2, for |x| <= 0.625.
  Expr small =
      x * b.polynomial(x * x, {-0.00572163751, 0.020655226, -0.0537451468,
                               0.133315146, -0.333332837, 1});
  Expr z = x.apply<math::AbsFOp>();
  Expr decayed = expOfNegative(b, z * -2);
  Expr large =
      ((x.like(1) - decayed) / (decayed + 1)).apply<math::CopySignOp>(x);
  return (z < 0.625).select(small, large);
}

void codegen::expandFloatMath(KernelLoops &b, Operation *function, Type type) {
  OpBuilder::InsertionGuard guard(b);
  function->walk([&](Operation *op) {
    auto *emit =
        llvm::TypeSwitch<Operation *, Expr (*)(KernelLoops &, Expr)>(op)
            .Case([](math::ExpOp) { return emitExp; })
            .Case([](math::ErfOp) { return emitErf; })
            .Case([](math::ErfcOp) { return emitErfc; })
            .Case([](math::TanhOp) { return emitTanh; })
            .Default([](Operation *) { return nullptr; });
    if (!emit || !getElementTypeOrSelf(op->getResult(0)).isF32() ||
        isa<VectorType>(op->getResult(0).getType()) != isa<VectorType>(type))
      return;
    b.setInsertionPoint(op);
    op->getResult(0).replaceAllUsesWith(emit(b, b.wrap(op->getOperand(0))));
    op->erase();
  });
}
