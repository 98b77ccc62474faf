// The functions that activations use, on f32 and vectors of it, accurate over
// the whole range.
//
// Each polynomial or ratio is a minimax fit on the interval that its comment
// gives, with an error of about a unit in the last place, highest power first.

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "tenon/CodeGen/Math.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>
#include <numbers>

using namespace tenon;
using namespace tenon::codegen;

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
  std::array coefficients{0.00829030827, 0.0418979649, 0.166676365,
                          0.499991493,   0.999999707,  1.0};
  for (double &coefficient : coefficients)
    coefficient *= scale;
  return {b.polynomial(r, coefficients), toBits(b, shifted)};
}

/// `x` times the power of two whose exponent field is the low bits of `field`.
static Expr scaleBy(KernelLoops &b, Expr x, Expr field) {
  return x * fromBits(b, field.apply<arith::ShLIOp>(23));
}

Expr codegen::expOfNegative(KernelLoops &b, Expr x, bool flush) {
  // 2^(n + 64) is a normal number for every result above 0. At the floor the
  // exponent field is 0, so masked attention meets no subnormal number, which
  // some CPUs handle slowly.
  int shift = flush ? -2 : 64;
  double floor = -(127 + shift) * std::numbers::ln2;
  auto [power, field] =
      reduceExp(b, atLeast(x, floor), 127 + shift, std::ldexp(1.0, -shift));
  return scaleBy(b, power, field);
}

static Expr emitExp(KernelLoops &b, Expr x) {
  if (auto negation = Value(x).getDefiningOp<arith::NegFOp>();
      negation && negation.getOperand().getDefiningOp<math::AbsFOp>())
    return expOfNegative(b, x);
  // Below -104 the result is 0, and at 89 it is already infinite.
  Expr vanishes = x < -104;
  auto [power, bits] =
      reduceExp(b, vanishes.select(x.like(0), atMost(x, 89)), 2 * 127, 1);
  // 2^n may not be a normal number, but each of its two halves is. The shift
  // that makes a field of each drops the rounder's bits.
  Expr half = bits.apply<arith::ShRUIOp>(1);
  power = scaleBy(b, scaleBy(b, power, half), bits - half);
  return vanishes.select(x.like(0), power);
}

Expr codegen::computeSigmoid(KernelLoops &b, Expr x) {
  // 1 / (1 + exp(-x)), scaled so that a subnormal result has a finite divisor.
  constexpr int shift = 32;
  Expr one = x.like(std::ldexp(1.0, -shift));
  auto [power, field] =
      reduceExp(b, -atMost(atLeast(x, -105), 20), 127 - shift, 1);
  return one / b.fma(power, fromBits(b, field.apply<arith::ShLIOp>(23)), one);
}

Expr codegen::computeGelu(KernelLoops &b, Expr x) {
  // relu(x) - |x| Q(|x|), where Q is the tail of the normal distribution. At
  // the limit the exponent field is 0, as in `expOfNegative`.
  constexpr double limit = 16.27, shift = 64, base = rounder + 127 + shift;
  Expr size = atMost(x, limit).apply<math::AbsFOp>(), z = atMost(size, limit);
  Expr square = z * z, factor = z.like(-std::numbers::log2e / 2);
  Expr field = b.fma(square, factor, base);
  // 2^r for |r| <= 1/2.
  std::array coefficients{0.00132647273, 0.00967151276, 0.0555073374,
                          0.240222421,   0.693146978,   1.0};
  for (double &coefficient : coefficients)
    coefficient *= std::exp2(-shift);
  Expr power =
      b.polynomial(b.fma(square, factor, z.like(base) - field), coefficients);
  // Q(z) exp(z^2 / 2) for z <= 14.5.
  Expr ratio =
      b.polynomial(z, {0.0151748044, 0.111645137, 0.348275103, 0.5}) /
      b.polynomial(z, {0.0380466117, 0.279532908, 0.915727204, 1.4944298, 1});
  return b.fma(-size, scaleBy(b, ratio * power, toBits(b, field)),
               atLeast(x, -0.0));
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

/// An odd function that levels off at 1, as x P(x^2) / Q(x^2). Past its fit the
/// ratio rises above 1, which at `limit` it has done by a wide margin.
static Expr saturate(KernelLoops &b, Expr x, double limit,
                     ArrayRef<double> above, ArrayRef<double> below) {
  x = atMost(atLeast(x, -limit), limit);
  Expr square = x * x;
  Expr ratio = x * b.polynomial(square, above) / b.polynomial(square, below);
  return atMost(atLeast(ratio, -1), 1);
}

static Expr emitErf(KernelLoops &b, Expr x) {
  // For |x| <= 4.
  return saturate(
      b, x, 6,
      {1.98987959e-06, 0.000283824163, 0.00385641865, 0.0530194826, 0.192935348,
       1.12837923},
      {3.74130468e-05, 0.0011787595, 0.015153937, 0.115096271, 0.504317343, 1});
}

static Expr emitTanh(KernelLoops &b, Expr x) {
  // For |x| <= 9.25.
  return saturate(
      b, x, 16, {1.29811406e-08, 2.0343814e-05, 0.00347968657, 0.133677214, 1},
      {7.62489719e-07, 0.000325946923, 0.0258167405, 0.467010409, 1});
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
    bool isVector = isa<VectorType>(type);
    if (op->getNumResults() != 1 ||
        !getElementTypeOrSelf(op->getResult(0)).isF32() ||
        isa<VectorType>(op->getResult(0).getType()) != isVector)
      return;
    b.setInsertionPoint(op);
    Value result = emit       ? Value(emit(b, b.wrap(op->getOperand(0))))
                   : isVector ? computeMath(b, op, b.getF32Type())
                              : Value();
    if (result) {
      op->getResult(0).replaceAllUsesWith(result);
      op->erase();
    }
  });
}
