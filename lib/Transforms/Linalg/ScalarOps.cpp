// Raises arith, math and affine to elementwise ops. Integers in nn are signed
// unless their type says otherwise, so an unsigned op converts its operands.

#include "Rules.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "tenon/Dialect/Loops/Loops.h"

#include <cmath>

using namespace tenon;
using namespace tenon::raising;

//===----------------------------------------------------------------------===//
// Integers
//===----------------------------------------------------------------------===//

static bool isBool(const TensorExpr &x) { return x && x.type().isInteger(1); }

static bool isAtLeast(const TensorExpr &x, int64_t least) {
  std::optional<Extent> known = getSymbolic(x);
  return known && Extent(least).isAtMost(*known);
}

/// A signed true is -1.
static TensorExpr asSigned(const TensorExpr &x) {
  return isBool(x) ? -x.to(x.getGraph().getBuilder().getI8Type()) : x;
}

/// Keeps the low bits of an integer.
static TensorExpr truncate(const TensorExpr &x, Type element) {
  return (element.isInteger(1) && !isBool(x) ? x & 1 : x).to(element);
}

TensorExpr raising::convertSigned(const TensorExpr &x, Type element) {
  if (!x || x.type() == element)
    return x;
  // Each constant that is left to convert at run time would cost a kernel.
  if (std::optional<double> number = getNumber(x);
      number && x.shape().empty() && isa<FloatType>(element) && !isBool(x) &&
      (isa<FloatType>(x.type()) || std::abs(*number) < 0x1p53))
    return TensorExpr::of(x.getGraph(), *number, element);
  return isa<FloatType>(x.type()) ? x.to(element)
                                  : truncate(asSigned(x), element);
}

/// Rounds a signed quotient up or down.
static TensorExpr divideRounding(Translator &t, const TensorExpr &x,
                                 const TensorExpr &y, bool up) {
  std::optional<Extent> dividend = getSymbolic(x);
  if (dividend && isAtLeast(y, 1) && x.shape().empty()) {
    auto *divide = up ? Extent::ceilDiv : Extent::floorDiv;
    return t.getIndex(divide(*dividend, *getSymbolic(y))).to(x.type());
  }
  TensorExpr quotient = x / y, rest = x - quotient * y;
  TensorExpr isPositive = (rest < 0).equals(y < 0), isInexact = ~rest.equals(0);
  return up ? quotient + (isInexact & isPositive).to(x.type())
            : quotient - (isInexact & ~isPositive).to(x.type());
}

TensorExpr raising::ceilDivide(Translator &t, const TensorExpr &lhs,
                               const TensorExpr &rhs) {
  return divideRounding(t, lhs, rhs, /*up=*/true);
}

static TensorExpr compare(arith::CmpIPredicate predicate, const TensorExpr &x,
                          const TensorExpr &y) {
  using enum arith::CmpIPredicate;
  switch (predicate) {
  case eq:
    return x.equals(y);
  case ne:
    return ~x.equals(y);
  case slt:
  case ult:
    return x < y;
  case sle:
  case ule:
    return x <= y;
  case sgt:
  case ugt:
    return x > y;
  default:
    return x >= y;
  }
}

static bool readsUnsigned(Operation *op) {
  if (auto comparison = dyn_cast<arith::CmpIOp>(op))
    return comparison.getPredicate() >= arith::CmpIPredicate::ult;
  return isa<arith::DivUIOp, arith::CeilDivUIOp, arith::RemUIOp, arith::ShRUIOp,
             arith::ExtUIOp, arith::IndexCastUIOp, arith::UIToFPOp>(op);
}

//===----------------------------------------------------------------------===//
// Floats
//===----------------------------------------------------------------------===//

static TensorExpr compare(arith::CmpFPredicate predicate, const TensorExpr &x,
                          const TensorExpr &y) {
  using enum arith::CmpFPredicate;
  switch (predicate) {
  case OEQ:
    return x.equals(y);
  case OLT:
    return x < y;
  case OLE:
    return x <= y;
  case OGT:
    return x > y;
  case OGE:
    return x >= y;
  case ONE:
    return (x < y) | (x > y);
  case ORD:
    return x.equals(x) & y.equals(y);
  case AlwaysFalse:
    return (x < y) & (x > y);
  case UNE:
    return ~compare(OEQ, x, y);
  case UGE:
    return ~compare(OLT, x, y);
  case UGT:
    return ~compare(OLE, x, y);
  case ULE:
    return ~compare(OGT, x, y);
  case ULT:
    return ~compare(OGE, x, y);
  case UEQ:
    return ~compare(ONE, x, y);
  case UNO:
    return ~compare(ORD, x, y);
  default:
    return ~compare(AlwaysFalse, x, y);
  }
}

/// torch-mlir widens a tensor to compare it with a number, and float64 has no
/// vector code.
static TensorExpr compareNarrowly(arith::CmpFPredicate predicate,
                                  const TensorExpr &x, const TensorExpr &y) {
  auto cast = Value(x).getDefiningOp<nn::CastOp>();
  std::optional<double> number = getNumber(y);
  if (!cast || !x.type().isF64() ||
      !getElementTypeOrSelf(cast.getInput()).isF32() || !number ||
      !y.shape().empty() || static_cast<float>(*number) != *number)
    return compare(predicate, x, y);
  TensorExpr narrow = x.like(cast.getInput());
  return compare(predicate, narrow, narrow.like(*number));
}

static TensorExpr raiseToInteger(const TensorExpr &x, const TensorExpr &power) {
  std::optional<double> known = getNumber(power);
  if (known == 2.0)
    return x * x;
  if (known == 3.0)
    return x * x * x;
  // float32 would round a large odd exponent to an even one.
  return x.toFloat64()
      .apply<nn::PowOp>(asSigned(power).toFloat64())
      .to(x.type());
}

//===----------------------------------------------------------------------===//
// Affine maps
//===----------------------------------------------------------------------===//

static TensorExpr evaluate(Translator &t, AffineExpr expr, unsigned numDims,
                           ArrayRef<Value> operands) {
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return t.wrap(operands[dim.getPosition()]);
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return t.wrap(operands[numDims + symbol.getPosition()]);
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return t.getIndex(constant.getValue());
  auto binary = cast<AffineBinaryOpExpr>(expr);
  TensorExpr x = evaluate(t, binary.getLHS(), numDims, operands),
             y = evaluate(t, binary.getRHS(), numDims, operands);
  switch (expr.getKind()) {
  case AffineExprKind::Add:
    return x + y;
  case AffineExprKind::Mul:
    return x * y;
  case AffineExprKind::Mod:
    return x - divideRounding(t, x, y, /*up=*/false) * y;
  default:
    return divideRounding(t, x, y, expr.getKind() == AffineExprKind::CeilDiv);
  }
}

template <typename Extreme>
static Value evaluate(Translator &t, AffineMap map, ArrayRef<Value> operands) {
  if (map.getNumResults() == 0)
    return t.fail("its map has no result");
  TensorExpr best = evaluate(t, map.getResult(0), map.getNumDims(), operands);
  for (AffineExpr expr : map.getResults().drop_front())
    best = best.apply<Extreme>(evaluate(t, expr, map.getNumDims(), operands));
  return best;
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

/// The nn op that means the same as `op`, or "".
static StringRef getTwin(Operation *op) {
  StringRef name = op->getName().stripDialect();
  if (isa<math::FloorOp, math::CeilOp, math::SqrtOp, math::ExpOp, math::LogOp,
          math::SinOp, math::CosOp, math::TanOp, math::AsinOp, math::AcosOp,
          math::AtanOp, math::SinhOp, math::CoshOp, math::AsinhOp,
          math::AcoshOp, math::AtanhOp, math::Log1pOp, math::ExpM1Op,
          math::TanhOp, math::ErfOp, math::ErfcOp>(op))
    return name;
  return llvm::TypeSwitch<Operation *, StringRef>(op)
      .Case<arith::SubFOp, arith::SubIOp>([](auto) { return "sub"; })
      .Case<arith::DivFOp, arith::DivSIOp, arith::DivUIOp>(
          [](auto) { return "div"; })
      .Case<arith::RemFOp, arith::RemSIOp, arith::RemUIOp>(
          [](auto) { return "rem"; })
      .Case<math::AbsFOp, math::AbsIOp>([](auto) { return "abs"; })
      .Case<math::PowFOp, math::IPowIOp>([](auto) { return "pow"; })
      .Case<arith::ShRSIOp, arith::ShRUIOp>([](auto) { return "shift_right"; })
      .Case([](arith::ShLIOp) { return "shift_left"; })
      .Case([](arith::NegFOp) { return "neg"; })
      .Case([](math::RoundEvenOp) { return "round"; })
      .Default(StringRef());
}

static bool isConversion(Operation *op) {
  if (auto rounding = dyn_cast<arith::TruncFOp>(op))
    return rounding.getRoundingmode().value_or(
               arith::RoundingMode::to_nearest_even) ==
           arith::RoundingMode::to_nearest_even;
  if (isa<UnrealizedConversionCastOp>(op)) {
    // TOSA's lowering changes only the signedness this way.
    if (op->getNumOperands() != 1 || op->getNumResults() != 1)
      return false;
    Type from = getElementTypeOrSelf(op->getOperand(0));
    return from.isInteger() && getElementTypeOrSelf(op->getResult(0))
                                   .isInteger(from.getIntOrFloatBitWidth());
  }
  return isa<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp,
             arith::IndexCastOp, arith::IndexCastUIOp, arith::SIToFPOp,
             arith::UIToFPOp, arith::FPToSIOp, arith::FPToUIOp>(op);
}

bool raising::isScalarOp(Operation *op) {
  return getCombiningKind(op) || !getTwin(op).empty() || isConversion(op) ||
         loops::ApplyOp::getArity(op->getName().getStringRef()) != 0 ||
         isa<arith::BitcastOp, arith::CmpFOp, arith::CmpIOp, arith::SelectOp,
             arith::CeilDivSIOp, arith::CeilDivUIOp, arith::FloorDivSIOp,
             math::RsqrtOp, math::TruncOp, math::FPowIOp, math::IsNaNOp,
             math::IsInfOp, math::IsFiniteOp, affine::AffineApplyOp,
             affine::AffineMinOp, affine::AffineMaxOp>(op);
}

/// For operands that nn can compute on, in the signedness that `op` reads.
static Value compute(Translator &t, Operation *op, ArrayRef<Value> operands) {
  nn::GraphBuilder &graph = t.getGraph();
  if (StringRef twin = getTwin(op); !twin.empty())
    return graph.create(twin, operands);
  TensorExpr x = t.wrap(operands.front()), y = t.wrap(operands.back());
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](arith::CmpFOp known) {
        return compareNarrowly(known.getPredicate(), x, y);
      })
      .Case([&](arith::CmpIOp known) {
        return compare(known.getPredicate(), x, y);
      })
      .Case<arith::CeilDivSIOp, arith::CeilDivUIOp>(
          [&](auto) { return ceilDivide(t, x, y); })
      .Case([&](arith::FloorDivSIOp) {
        return divideRounding(t, x, y, /*up=*/false);
      })
      .Case([&](math::RsqrtOp) { return 1 / x.apply<nn::SqrtOp>(); })
      .Case([&](math::TruncOp) {
        return (x < 0).select(x.apply<nn::CeilOp>(), x.apply<nn::FloorOp>());
      })
      .Case([&](math::FPowIOp) { return raiseToInteger(x, y); })
      .Case([&](math::IsNaNOp) { return ~x.equals(x); })
      .Case(
          [&](math::IsInfOp) { return x.apply<nn::AbsOp>().equals(HUGE_VAL); })
      .Case([&](math::IsFiniteOp) { return x.apply<nn::AbsOp>() < HUGE_VAL; })
      .Default([&](Operation *) {
        graph.getLoc().getContext()->loadDialect<loops::LoopsDialect>();
        return graph.create(
            loops::ApplyOp::getOperationName(), operands,
            {graph.stringAttr("function", op->getName().getStringRef())});
      });
}

static Value select(Translator &t, Value condition, Value onTrue,
                    Value onFalse) {
  if (std::optional<Extent> known = getSymbolic(condition);
      known && known->isStatic() &&
      nn::getShape(onTrue) == nn::getShape(onFalse) &&
      nn::getShape(condition).empty())
    return *known == 0 ? onFalse : onTrue;
  if (auto negation = condition.getDefiningOp<nn::NotOp>())
    return select(t, negation.getInput(), onFalse, onTrue);
  return t.wrap(condition).select(onTrue, onFalse);
}

Value raising::raiseScalarOp(Translator &t, Operation *op,
                             ArrayRef<Value> operands) {
  Type stated = getElementTypeOrSelf(op->getResult(0));
  Type element = getGraphElementType(stated);
  if (!element)
    return t.fail("the type " + nn::getDTypeName(stated) + " is not supported");
  if (llvm::is_contained(operands, Value()))
    return {};
  // Sizes stay signed, so that they still fold.
  bool areSizes = llvm::all_of(operands, [&](Value operand) {
    return !isBool(t.wrap(operand)) && isAtLeast(t.wrap(operand), 0);
  });
  if (areSizes && isa<arith::MaxUIOp, arith::MinUIOp>(op))
    return isa<arith::MaxUIOp>(op)
               ? t.getGraph().create<nn::MaxOp>(operands[0], operands[1])
               : t.getGraph().create<nn::MinOp>(operands[0], operands[1]);
  if (std::optional<CombiningKind> kind = getCombiningKind(op))
    return raiseIdiom(t, combine(t, *kind, operands[0], operands[1]));
  if (auto apply = dyn_cast<affine::AffineApplyOp>(op))
    return evaluate(t, apply.getMap().getResult(0), apply.getMap().getNumDims(),
                    operands);
  if (auto least = dyn_cast<affine::AffineMinOp>(op))
    return evaluate<nn::MinOp>(t, least.getMap(), operands);
  if (auto most = dyn_cast<affine::AffineMaxOp>(op))
    return evaluate<nn::MaxOp>(t, most.getMap(), operands);
  if (isa<arith::SelectOp>(op))
    return select(t, operands[0], operands[1], operands[2]);

  TensorExpr first = t.wrap(operands.front());
  if (isa<arith::BitcastOp>(op))
    return first.apply<nn::BitcastOp>(element);

  bool isUnsigned = readsUnsigned(op) && !areSizes;
  if (isUnsigned && isConversion(op))
    return isBool(first) ? first.to(element)
                         : truncate(asUnsigned(first), element);
  if (isa<arith::FPToUIOp>(op) && element.isInteger(64))
    return first.to(t.getGraph().getBuilder().getIntegerType(64, false))
        .to(element);
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op) && element.isInteger(1))
    return truncate(first.toInt64(), element);
  if (isConversion(op))
    return convertSigned(first, element);

  if (isBool(first) &&
      loops::ApplyOp::getArity(op->getName().getStringRef()) != 0)
    return t.fail("the bits of a bool cannot be counted");
  SmallVector<Value> inputs;
  for (Value operand : operands)
    inputs.push_back(isUnsigned ? asUnsigned(t.wrap(operand))
                                : asSigned(t.widen(operand)));
  if (llvm::is_contained(inputs, Value()))
    return {};
  TensorExpr result = t.wrap(compute(t, op, inputs));
  return isa<FloatType>(element) ? t.narrow(raiseIdiom(t, result), element)
                                 : truncate(result, element);
}

Rule raising::findScalarRule(Operation *op) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op);
      constant && (isa<ShapedType>(constant.getType()) ||
                   getGraphElementType(constant.getType())))
    return [=](Translator &t) mutable {
      return toResults(makeConstant(t, constant.getValue()));
    };
  if (!isScalarOp(op))
    return {};
  return [=](Translator &t) {
    return toResults(raiseScalarOp(t, op, t.get(op->getOperands())));
  };
}
