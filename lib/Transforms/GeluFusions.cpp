// Recognizes GELU, which is x * (1 + f(p(x))) / 2 for a function f and a
// polynomial p. Exporters group p in many ways, so its coefficients are
// compared and not its ops.

#include "Rewriting.h"

#include <cmath>
#include <numbers>

using namespace tenon;

namespace {
/// The coefficients of 1, x, x^2 and x^3.
using Cubic = std::array<double, 4>;

/// GELU as x * (1 + Function(polynomial(x))) / 2, which is the op `Fused`.
struct ErfForm {
  using Function = nn::ErfOp;
  using Fused = nn::GeluOp;
  static constexpr Cubic polynomial{0, std::numbers::sqrt2 / 2, 0, 0};
};

struct TanhForm {
  using Function = nn::TanhOp;
  using Fused = nn::GeluTanhOp;
  static constexpr double rootOfTwoOverPi =
      std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  static constexpr Cubic polynomial{0, rootOfTwoOverPi, 0,
                                    rootOfTwoOverPi * 0.044715};
};
} // namespace

static std::optional<Cubic> multiply(const Cubic &lhs, const Cubic &rhs) {
  Cubic product{};
  for (auto [i, left] : llvm::enumerate(lhs)) {
    for (auto [j, right] : llvm::enumerate(rhs)) {
      if (i + j < product.size())
        product[i + j] += left * right;
      else if (left * right != 0)
        return std::nullopt;
    }
  }
  return product;
}

/// Reads `value` as a polynomial in `x`, and appends its ops to `ops`. Only
/// moderate positive constants are taken, so that no step cancels or overflows
/// where the whole would not.
static std::optional<Cubic> readCubic(Value value, Value x,
                                      SmallVectorImpl<Operation *> &ops,
                                      int depth = 6) {
  if (value == x)
    return Cubic{0, 1};
  if (std::optional<double> constant = getScalarFor(value, x))
    return *constant >= 0.01 && *constant <= 4 ? std::optional(Cubic{*constant})
                                               : std::nullopt;
  Operation *op = value.getDefiningOp();
  if (depth == 0 ||
      !isa_and_present<nn::AddOp, nn::MulOp, nn::DivOp, nn::PowOp>(op))
    return std::nullopt;
  std::optional<Cubic> lhs = readCubic(op->getOperand(0), x, ops, depth - 1);
  std::optional<Cubic> rhs = readCubic(op->getOperand(1), x, ops, depth - 1);
  if (!lhs || !rhs)
    return std::nullopt;
  ops.push_back(op);

  if (isa<nn::AddOp>(op)) {
    for (auto [sum, term] : llvm::zip_equal(*lhs, *rhs))
      sum += term;
    return lhs;
  }
  if (isa<nn::MulOp>(op))
    return multiply(*lhs, *rhs);
  double constant = rhs->front();
  if (*rhs != Cubic{constant})
    return std::nullopt;
  if (isa<nn::DivOp>(op))
    return multiply(*lhs, {1 / constant});
  std::optional<Cubic> square = multiply(*lhs, *lhs);
  if (square && constant == 3)
    return multiply(*square, *lhs);
  return constant == 2 ? square : std::nullopt;
}

/// If `value` is 1 + Function(...), that op.
template <typename Function>
static Operation *matchGate(Value value) {
  if (auto sum = value.getDefiningOp<nn::AddOp>())
    for (auto [term, one] : bothOrders(sum))
      if (auto function = term.template getDefiningOp<Function>();
          function && getScalarFor(one, term) == 1.0)
        return function;
  return nullptr;
}

/// Whether `value` is `polynomial` in `x`, and if so appends its ops.
static bool matchPolynomial(Value value, Value x, const Cubic &polynomial,
                            SmallVectorImpl<Operation *> &ops) {
  // A coefficient is the product of at most two rounded constants.
  double tolerance = 2 * (getElementTypeOrSelf(x).isF64()
                              ? std::numeric_limits<double>::epsilon()
                              : std::numeric_limits<float>::epsilon());
  auto isClose = [&](double found, double wanted) {
    return std::abs(found - wanted) <= tolerance * wanted;
  };
  std::optional<Cubic> found = readCubic(value, x, ops);
  return found && llvm::equal(*found, polynomial, isClose);
}

/// If `value` is half of another value, that one.
static Value matchHalf(Value value) {
  if (auto div = value.getDefiningOp<nn::DivOp>())
    if (getScalarFor(div.getRhs(), div.getLhs()) == 2.0)
      return div.getLhs();
  if (auto mul = value.getDefiningOp<nn::MulOp>())
    for (auto [whole, half] : bothOrders(mul))
      if (getScalarFor(half, whole) == 0.5)
        return whole;
  return {};
}

template <typename Root, typename Form>
static LogicalResult fuseGelu(Root root, PatternRewriter &rewriter) {
  const char *obstacle = nullptr;
  // `inner` is the first of the two steps that give lhs * rhs / 2.
  auto tryFactors = [&](Value lhs, Value rhs, Value inner) {
    for (auto [x, gate] : {std::pair(lhs, rhs), std::pair(rhs, lhs)}) {
      Operation *function = matchGate<typename Form::Function>(gate);
      if (!function)
        continue;
      SmallVector<Operation *> ops{function};
      obstacle = "the gate's argument is not GELU's polynomial in the input";
      if (!matchPolynomial(function->getOperand(0), x, Form::polynomial, ops))
        continue;
      obstacle = "a step of it has other users";
      if (!function->hasOneUse() || !gate.hasOneUse() || !inner.hasOneUse())
        continue;
      ops.append({gate.getDefiningOp(), inner.getDefiningOp(), root});
      nn::GraphBuilder graph(rewriter, fuseLocations(ops));
      return succeeded(replaceIfBuilt(rewriter, root,
                                      graph.create<typename Form::Fused>(x)));
    }
    return false;
  };

  if (Value whole = matchHalf(root.getResult()))
    if (auto product = whole.getDefiningOp<nn::MulOp>())
      if (tryFactors(product.getLhs(), product.getRhs(), whole))
        return success();
  if constexpr (std::is_same_v<Root, nn::MulOp>)
    for (auto [half, other] : bothOrders(root))
      if (Value whole = matchHalf(half);
          whole && tryFactors(whole, other, half))
        return success();
  return obstacle ? rewriter.notifyMatchFailure(root, obstacle) : failure();
}

void tenon::registerGeluFusions(Registry &registry) {
  addFusion(registry, "OnnxGeLUFusion", "Makes one op of GELU written with erf",
            &fuseGelu<nn::MulOp, ErfForm>, &fuseGelu<nn::DivOp, ErfForm>);
  addFusion(registry, "TfGeLUFusion", "Makes one op of GELU written with tanh",
            &fuseGelu<nn::MulOp, TanhForm>, &fuseGelu<nn::DivOp, TanhForm>);
}
