// Clean-ups that change no result, NaN and infinity included.

#include "Rewriting.h"
#include "tenon/Dialect/NN/ControlFlow.h"
#include "tenon/Dialect/NN/Substitution.h"
#include "tenon/Transforms/Passes.h"

namespace tenon {
#define GEN_PASS_DEF_SIMPLIFYPASS
#include "tenon/Transforms/Passes.h.inc"
} // namespace tenon

using namespace tenon;

static LogicalResult expandSquare(nn::PowOp pow, PatternRewriter &rewriter) {
  Value base = pow.getLhs();
  if (getScalarFor(pow.getRhs(), base) != 2.0)
    return rewriter.notifyMatchFailure(pow, "the exponent is not a plain 2");
  nn::GraphBuilder graph(rewriter, pow.getLoc());
  return replaceIfBuilt(rewriter, pow, graph.create<nn::MulOp>(base, base));
}

static bool isOneFor(Value constant, Value target) {
  if (auto integers =
          dyn_cast_or_null<DenseIntElementsAttr>(nn::getConstant(constant)))
    return integers.isSplat() && integers.getSplatValue<APInt>().isOne() &&
           broadcastsInto(constant, target);
  return getScalarFor(constant, target) == 1.0;
}

static LogicalResult dropFactorOfOne(nn::MulOp mul, PatternRewriter &rewriter) {
  for (auto [value, factor] : bothOrders(mul))
    if (isOneFor(factor, value))
      return replaceIfBuilt(rewriter, mul, value);
  return rewriter.notifyMatchFailure(mul, "neither factor is a plain 1");
}

static LogicalResult dropDivisorOfOne(nn::DivOp div,
                                      PatternRewriter &rewriter) {
  if (!isOneFor(div.getRhs(), div.getLhs()))
    return rewriter.notifyMatchFailure(div, "the divisor is not a plain 1");
  return replaceIfBuilt(rewriter, div, div.getLhs());
}

/// Whether `user` would give the same result for the input of `broadcast`.
static bool broadcastsAnyway(Operation *user, nn::BroadcastOp broadcast) {
  if (!isa<nn::Elementwise>(user) || !nn::hasKnownShape(user->getResult(0)) ||
      !alwaysHolds(nn::runShapeRule(user)))
    return false;
  nn::ShapeContext shapes;
  nn::Shape shape;
  for (Value operand : user->getOperands()) {
    if (operand == broadcast.getResult())
      operand = broadcast.getInput();
    shape = shapes.broadcast(shape, nn::getShape(operand));
  }
  return alwaysHolds(shapes) && shape == nn::getShape(user->getResult(0));
}

static LogicalResult dropBroadcast(nn::BroadcastOp broadcast,
                                   PatternRewriter &rewriter) {
  if (!nn::hasKnownShape(broadcast.getInput()) ||
      !alwaysHolds(nn::runShapeRule(broadcast)))
    return rewriter.notifyMatchFailure(broadcast,
                                       "only a run can tell if it is valid");
  if (!llvm::all_of(broadcast->getUsers(), [&](Operation *user) {
        return broadcastsAnyway(user, broadcast);
      }))
    return rewriter.notifyMatchFailure(broadcast, "a user needs its shape");
  return replaceIfBuilt(rewriter, broadcast, broadcast.getInput());
}

/// A kernel has a loop for each input, and LLVM's time grows with the square of
/// their number. Groups cost one more copy, so only very wide ops are split.
static LogicalResult splitWideConcat(nn::ConcatOp concat,
                                     PatternRewriter &rewriter) {
  constexpr size_t mostInputs = 64, groupSize = 16;
  if (concat->getNumOperands() <= mostInputs)
    return rewriter.notifyMatchFailure(concat, "it has few inputs");
  nn::GraphBuilder graph(rewriter, concat.getLoc());
  auto join = [&](ValueRange parts) -> Value {
    return graph.create<nn::ConcatOp>(parts.front(), parts.drop_front(),
                                      concat.getAxis());
  };
  SmallVector<Value> groups;
  for (ValueRange rest = concat->getOperands(); !rest.empty();) {
    ValueRange group = rest.take_front(groupSize);
    groups.push_back(join(group));
    rest = rest.drop_front(group.size());
  }
  return replaceIfBuilt(rewriter, concat, join(groups));
}

/// Layers that read a size from one tensor then share what they compute of it.
static void mergeBinds(ModuleOp module) {
  DenseMap<Value, nn::BindOp> firsts;
  nn::Substitution substitution;
  bool isChanged = false;
  module.walk([&](nn::BindOp bind) {
    auto [first, isNew] = firsts.try_emplace(bind.getInput(), bind);
    if (isNew)
      return;
    for (auto [own, earlier] : llvm::zip(nn::getBoundSymbols(bind),
                                         nn::getBoundSymbols(first->second)))
      substitution.add(nn::Extent::symbol(own), nn::Extent::symbol(earlier));
    bind.erase();
    isChanged = true;
  });
  if (isChanged)
    for (Operation &graph : module.getOps())
      substitution.apply(&graph);
}

namespace {
struct SimplifyPass : tenon::impl::SimplifyPassBase<SimplifyPass> {
  void runOnOperation() override {
    mergeBinds(getOperation());
    RewritePatternSet patterns(&getContext());
    patterns.add(&expandSquare);
    patterns.add(&dropFactorOfOne);
    patterns.add(&dropDivisorOfOne);
    patterns.add(&dropBroadcast);
    patterns.add(&splitWideConcat);
    applyPatterns(getOperation(), std::move(patterns));
  }
};
} // namespace
