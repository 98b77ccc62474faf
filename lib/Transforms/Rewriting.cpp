// What the graph passes and their patterns share.

#include "Rewriting.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace tenon;

void tenon::applyPatterns(ModuleOp module, RewritePatternSet patterns,
                          RewriterBase::Listener *listener) {
  GreedyRewriteConfig config;
  config.setListener(listener);
  config.setUseTopDownTraversal();
  config.setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled);
  // Merging and hoisting constants would erase the names of weights.
  config.enableConstantCSE(false);
  // The graph is just as right if the driver stops before a fixed point.
  (void)applyPatternsGreedily(module, std::move(patterns), config);
}

void tenon::hoistWeights(Region &body) {
  auto weights = llvm::filter_to_vector(
      body.getOps<nn::ConstantOp>(),
      [](nn::ConstantOp constant) { return isa<NameLoc>(constant.getLoc()); });
  for (nn::ConstantOp weight : llvm::reverse(weights))
    if (Operation *first = &body.front().front(); first != weight)
      weight->moveBefore(first);
}

Location tenon::fuseLocations(ArrayRef<Operation *> ops) {
  MLIRContext *context = ops.front()->getContext();
  SmallVector<Location> parts;
  for (Operation *op : ops) {
    auto fused = dyn_cast<FusedLoc>(op->getLoc());
    if (fused && !fused.getMetadata())
      llvm::append_range(parts, fused.getLocations());
    else
      parts.push_back(op->getLoc());
  }
  // With no limit, absorbing a long chain op by op would take quadratic space.
  constexpr size_t maxParts = 32;
  if (parts.size() > maxParts)
    parts.erase(parts.begin() + maxParts - 1, parts.end() - 1);
  return FusedLoc::get(context, parts);
}

LogicalResult tenon::replaceIfBuilt(PatternRewriter &rewriter, Operation *op,
                                    Value replacement) {
  if (!replacement)
    return rewriter.notifyMatchFailure(op, "the replacement is not valid");
  rewriter.replaceOp(op, replacement);
  return success();
}

SmallVector<Value> tenon::getOperandsWith(Operation *op, Value from, Value to) {
  SmallVector<Value> operands(op->getOperands());
  *llvm::find(operands, from) = to;
  return operands;
}

Value tenon::rebuildChain(OpBuilder &builder, ArrayRef<Operation *> ops,
                          Value from, Value to) {
  for (Operation *op : ops) {
    nn::GraphBuilder graph(builder, op->getLoc());
    to = rebuildOn(graph, op, from, to);
    from = op->getResult(0);
  }
  return to;
}

bool tenon::haveOneUseEach(ArrayRef<Operation *> ops) {
  return llvm::all_of(ops, std::mem_fn(&Operation::hasOneUse));
}

bool tenon::alwaysHolds(const nn::ShapeContext &shapes) {
  return shapes.getStatus() && shapes.getConditions().empty();
}

bool tenon::needsNoCheck(Operation *op) {
  auto isKnown = [](Type type) { return nn::hasKnownShape(type); };
  return llvm::all_of(op->getOperandTypes(), isKnown) &&
         llvm::all_of(op->getResultTypes(), isKnown) &&
         alwaysHolds(nn::runShapeRule(op));
}

bool tenon::isSliceAlong(nn::SliceOp slice, size_t axis,
                         const nn::Extent &start, const nn::Extent &size) {
  if (!needsNoCheck(slice))
    return false;
  nn::Shape sizes = nn::getShape(slice.getInput()), starts(sizes.size(), 0);
  starts[axis] = start;
  sizes[axis] = size;
  return llvm::equal(slice.getStarts().getValues(), starts) &&
         llvm::equal(slice.getSizes().getValues(), sizes) &&
         llvm::all_of(slice.getSteps(), [](int64_t step) { return step == 1; });
}

bool tenon::broadcastsInto(Value value, Value target) {
  if (!nn::hasKnownShape(value) || !nn::hasKnownShape(target))
    return false;
  nn::Shape from = nn::getShape(value), to = nn::getShape(target);
  return from.size() <= to.size() &&
         llvm::all_of(llvm::zip(llvm::reverse(from), llvm::reverse(to)),
                      [](const auto &pair) {
                        const auto &[extent, wanted] = pair;
                        return extent == 1 || extent == wanted;
                      });
}

std::optional<double> tenon::getScalarFor(Value constant, Value target) {
  std::optional<double> value = nn::getFloatSplat(constant);
  return value && broadcastsInto(constant, target) ? value : std::nullopt;
}

bool tenon::movesOnlyOnes(ArrayRef<nn::Extent> shape,
                          ArrayRef<int64_t> permutation) {
  return llvm::is_sorted(llvm::filter_to_vector(
      permutation, [&](int64_t axis) { return shape[axis] != 1; }));
}

Value tenon::permute(nn::GraphBuilder &graph, Value input,
                     ArrayRef<int64_t> permutation) {
  if (!input)
    return {};
  SmallVector<int64_t> order(permutation);
  if (auto inner = input.getDefiningOp<nn::TransposeOp>()) {
    order = applyPermutation(inner.getPermutation(), permutation);
    input = inner.getInput();
  }
  if (isIdentityPermutation(order))
    return input;
  nn::Shape shape = nn::getShape(input);
  if (movesOnlyOnes(shape, order))
    return graph.reshape(input, applyPermutation(ArrayRef(shape), order));
  return graph.transpose(input, order);
}
