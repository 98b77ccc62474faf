// The associative ops that reductions are made of.

#include "Rules.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"

#include <cmath>

using namespace tenon;
using namespace tenon::raising;
using enum CombiningKind;

std::optional<CombiningKind> raising::getCombiningKind(Operation *op) {
  return linalg::getCombinerOpKind(op);
}

TensorExpr raising::asUnsigned(const TensorExpr &x) {
  if (!x)
    return x;
  unsigned width = x.type().getIntOrFloatBitWidth();
  return x.to(x.getGraph().getBuilder().getIntegerType(width == 1 ? 8 : width,
                                                       /*isSigned=*/false));
}

/// On one bit, each kind is a logical op. A signed true is -1.
static CombiningKind simplify(CombiningKind kind, Type element) {
  if (!element || !element.isInteger(1))
    return kind;
  if (kind == ADD || kind == XOR)
    return XOR;
  return kind == OR || kind == MAXUI || kind == MINSI ? OR : AND;
}

static bool isMax(CombiningKind kind) {
  return llvm::is_contained({MAXUI, MAXSI, MAXNUMF, MAXIMUMF, OR}, kind);
}

TensorExpr raising::combine(Translator &t, CombiningKind kind, Value lhs,
                            Value rhs) {
  TensorExpr x = t.widen(lhs), y = t.widen(rhs);
  auto extreme = [&](const TensorExpr &lhs, const TensorExpr &rhs) {
    return isMax(kind) ? lhs.apply<nn::MaxOp>(rhs) : lhs.apply<nn::MinOp>(rhs);
  };
  auto compute = [&] {
    switch (simplify(kind, x.type())) {
    case ADD:
      return x + y;
    case MUL:
      return x * y;
    case AND:
      return x & y;
    case OR:
      return x | y;
    case XOR:
      return x.apply<nn::XorOp>(y);
    case MINUI:
    case MAXUI:
      return extreme(asUnsigned(x), asUnsigned(y)).to(x.type());
    case MINNUMF:
    case MAXNUMF:
      return extreme(x.equals(x).select(x, y), y.equals(y).select(y, x));
    default:
      return extreme(x, y);
    }
  };
  return x && y ? t.narrow(compute(), getElementTypeOrSelf(lhs)) : t.wrap({});
}

Value raising::getIdentity(Translator &t, CombiningKind kind, Type element) {
  nn::GraphBuilder &graph = t.getGraph();
  unsigned width = element.getIntOrFloatBitWidth();
  switch (simplify(kind, element)) {
  case MUL:
    return graph.scalar(1, element);
  case AND:
  case MINUI:
    return graph.scalar(-1, element);
  case MINSI:
  case MAXSI:
    return makeConstant(
        t, IntegerAttr::get(element, isMax(kind)
                                         ? APInt::getSignedMinValue(width)
                                         : APInt::getSignedMaxValue(width)));
  case MINIMUMF:
  case MAXIMUMF:
    return graph.scalar(isMax(kind) ? -HUGE_VAL : HUGE_VAL, element);
  case MINNUMF:
  case MAXNUMF:
    return graph.scalar(NAN, element);
  default:
    return graph.scalar(0, element);
  }
}

Value raising::reduceAxes(Translator &t, CombiningKind kind, Value tensor,
                          ArrayRef<int64_t> axes, bool keepDims) {
  if (!tensor)
    return {};
  Type element = getElementTypeOrSelf(tensor);
  kind = simplify(kind, element);
  TensorExpr x = t.widen(tensor);
  nn::Combiner extreme = isMax(kind) ? nn::Combiner::Max : nn::Combiner::Min;
  auto reduce = [&](const TensorExpr &input, nn::Combiner how) {
    return input.reduce(how, axes, keepDims);
  };
  switch (kind) {
  case ADD:
    return t.narrow(reduce(x, nn::Combiner::Sum), element);
  case MUL:
    return t.narrow(reduce(x, nn::Combiner::Product), element);
  case AND:
  case OR:
  case XOR:
    if (!element.isInteger(1))
      return t.fail("a bitwise reduction of integers is not supported");
    x = asUnsigned(x);
    return (kind == XOR ? reduce(x, nn::Combiner::Sum) & 1 : reduce(x, extreme))
        .to(element);
  case MINUI:
  case MAXUI:
    return reduce(asUnsigned(x), extreme).to(element);
  case MINNUMF:
  case MAXNUMF: {
    TensorExpr isNumber = x.equals(x);
    TensorExpr best =
        reduce(isNumber.select(x, isMax(kind) ? -HUGE_VAL : HUGE_VAL), extreme);
    TensorExpr count = reduce(isNumber.to(x.type()), nn::Combiner::Max);
    return t.narrow((count > 0).select(best, NAN), element);
  }
  default:
    return t.narrow(reduce(x, extreme), element);
  }
}
