// Fusions that remove a reshape, a transpose or a pad, or move it out of the
// way of the ops around it.

#include "Weights.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace tenon;

static LogicalResult joinReshapes(nn::ReshapeOp outer,
                                  PatternRewriter &rewriter) {
  auto inner = outer.getInput().getDefiningOp<nn::ReshapeOp>();
  if (!inner || nn::getConstant(inner))
    return failure();
  if (!needsNoCheck(inner))
    return rewriter.notifyMatchFailure(
        outer, "only a run can tell whether the first shape fits");
  // Only the second can fail, so errors must keep naming it.
  nn::GraphBuilder graph(rewriter, outer.getLoc());
  return replaceIfBuilt(rewriter, outer,
                        rebuildOn(graph, outer, inner, inner.getInput()));
}

static LogicalResult shortenTranspose(nn::TransposeOp transpose,
                                      PatternRewriter &rewriter) {
  Value input = transpose.getInput();
  if (!nn::hasKnownShape(input))
    return failure();
  SmallVector<Operation *> ops{transpose};
  if (auto inner = input.getDefiningOp<nn::TransposeOp>())
    ops.insert(ops.begin(), inner);
  else if (!movesOnlyOnes(nn::getShape(input), transpose.getPermutation()))
    return failure();
  nn::GraphBuilder graph(rewriter, fuseLocations(ops));
  return replaceIfBuilt(rewriter, transpose,
                        permute(graph, input, transpose.getPermutation()));
}

/// The input of a batch norm, an activation, or a sum, difference or product
/// with a constant that varies along one axis at most.
static Value matchChannelOp(Operation *op) {
  if (auto norm = dyn_cast_or_null<nn::BatchNormOp>(op))
    return norm.getInput();
  auto [input, constant] =
      matchWithConstant<nn::AddOp, nn::SubOp, nn::MulOp>(op);
  if (!input)
    return matchActivation(op);
  auto varies = [](const nn::Extent &extent) { return extent != 1; };
  return llvm::count_if(nn::getShape(constant), varies) <= 1 ? input : Value();
}

/// Whether an op on `value` could join the kernel of a convolution.
static bool followsConv(Value value) {
  constexpr int longestChain = 8;
  for (int i = 0; i < longestChain && value && value.hasOneUse(); ++i) {
    if (value.getDefiningOp<nn::ConvOp>())
      return true;
    value = matchChannelOp(value.getDefiningOp());
  }
  return false;
}

static LogicalResult sinkTranspose(nn::TransposeOp transpose,
                                   PatternRewriter &rewriter) {
  Value input = transpose.getInput(), result = transpose.getResult();
  auto isChannelOp = [&](Operation *op) {
    return matchChannelOp(op) == result;
  };
  if (!nn::hasKnownShape(input) || !followsConv(input) ||
      llvm::none_of(result.getUsers(), isChannelOp))
    return failure();
  Operation *user = getSoleUser(result);
  if (!user)
    return rewriter.notifyMatchFailure(transpose, "its result has other users");

  rewriter.setInsertionPoint(user);
  nn::GraphBuilder graph(rewriter, user->getLoc());
  ArrayRef<int64_t> order = transpose.getPermutation();
  Value moved;
  if (auto norm = dyn_cast<nn::BatchNormOp>(user)) {
    moved = rebuildOn(graph, norm, result, input, [&](nn::BatchNormOp copy) {
      copy.setAxis(order[norm.getAxis()]);
    });
  } else if (Value list =
                 matchWithConstant<nn::AddOp, nn::SubOp, nn::MulOp>(user)
                     .second) {
    nn::Shape shape = nn::getShape(list);
    shape.insert(shape.begin(), order.size() - shape.size(), 1);
    list =
        graph.reshape(list, applyPermutation(ArrayRef(shape),
                                             invertPermutationVector(order)));
    std::array operands{input, list};
    if (isa<nn::SubOp>(user) && user->getOperand(0) != result)
      std::ranges::reverse(operands);
    moved = llvm::TypeSwitch<Operation *, Value>(user)
                .Case<nn::AddOp, nn::SubOp, nn::MulOp>([&](auto op) {
                  return graph.create<decltype(op)>(operands[0], operands[1]);
                });
  } else {
    moved = rebuildOn(graph, user, result, input);
  }
  nn::GraphBuilder after(rewriter, fuseLocations({transpose, user}));
  return replaceIfBuilt(rewriter, user, after.transpose(moved, order));
}

/// The axis of `to` that holds what `axis` of `from` does after a reshape.
static std::optional<int64_t>
findSameAxis(ArrayRef<nn::Extent> from, size_t axis, ArrayRef<nn::Extent> to) {
  for (auto [i, extent] : llvm::enumerate(to))
    if (extent == from[axis] &&
        nn::product(to.take_front(i)) == nn::product(from.take_front(axis)))
      return i;
  return std::nullopt;
}

/// Goes up from `value` through activations, and adds them to `activations`.
static Value skipActivations(Value value,
                             SmallVectorImpl<Operation *> &activations) {
  constexpr size_t longestChain = 4;
  for (size_t i = 0; i < longestChain; ++i) {
    Value input = matchActivation(value.getDefiningOp());
    if (!input)
      break;
    activations.push_back(value.getDefiningOp());
    value = input;
  }
  return value;
}

static LogicalResult dropSqueeze(nn::ReshapeOp unsqueeze,
                                 PatternRewriter &rewriter) {
  SmallVector<Operation *> ops;
  auto norm = skipActivations(unsqueeze.getInput(), ops)
                  .getDefiningOp<nn::BatchNormOp>();
  auto squeeze =
      norm ? norm.getInput().getDefiningOp<nn::ReshapeOp>() : nullptr;
  if (!squeeze || !needsNoCheck(squeeze) || !needsNoCheck(unsqueeze))
    return failure();
  Value x = squeeze.getInput();
  nn::Shape wide = nn::getShape(x), narrow = nn::getShape(squeeze.getResult());
  if (wide.size() <= narrow.size())
    return failure();
  std::optional<int64_t> axis = findSameAxis(narrow, norm.getAxis(), wide);
  if (!axis || x.getType() != unsqueeze.getType())
    return rewriter.notifyMatchFailure(
        unsqueeze, "it does not put back the axes that were squeezed");
  if (!norm->hasOneUse() || !haveOneUseEach(ops))
    return rewriter.notifyMatchFailure(unsqueeze,
                                       "a squeezed result has other users");

  nn::GraphBuilder graph(rewriter, norm.getLoc());
  Value y = rebuildOn(graph, norm, squeeze, x,
                      [&](nn::BatchNormOp copy) { copy.setAxis(*axis); });
  std::ranges::reverse(ops);
  return replaceIfBuilt(rewriter, unsqueeze,
                        rebuildChain(rewriter, ops, norm, y));
}

static LogicalResult activateAddends(nn::ConcatOp concat,
                                     PatternRewriter &rewriter) {
  Value whole = concat.getResult();
  auto activates = [&](Operation *op) { return matchActivation(op) == whole; };
  if (llvm::none_of(whole.getUsers(), activates))
    return failure();
  // A clamp moves one side at a time.
  SmallVector<Operation *> ops{concat};
  for (Value part : concat->getOperands()) {
    auto sum = skipActivations(part, ops).getDefiningOp<nn::AddOp>();
    if (!sum)
      return failure();
    ops.push_back(sum);
  }
  if (!haveOneUseEach(ops))
    return rewriter.notifyMatchFailure(
        concat, "its result, or one of the sums, has other users");

  Operation *activation = getSoleUser(whole);
  rewriter.setInsertionPoint(activation);
  auto parts = llvm::map_to_vector(concat->getOperands(), [&](Value part) {
    return rebuildChain(rewriter, activation, whole, part);
  });
  nn::GraphBuilder graph(rewriter, fuseLocations({concat, activation}));
  return replaceIfBuilt(rewriter, activation, graph.rebuild(concat, parts));
}

static LogicalResult absorbPad(nn::ConvOp conv, PatternRewriter &rewriter) {
  Value input = conv.getInput();
  auto transpose = input.getDefiningOp<nn::TransposeOp>();
  auto pad =
      (transpose ? transpose.getInput() : input).getDefiningOp<nn::PadOp>();
  if (!pad || !nn::hasKnownShape(conv.getResult()))
    return failure();
  if (nn::getFloatSplat(pad.getValue()) != 0.0 || !needsNoCheck(pad))
    return rewriter.notifyMatchFailure(conv, "its input is not padded with 0");
  if (!pad->hasOneUse() || !input.hasOneUse())
    return rewriter.notifyMatchFailure(conv,
                                       "its padded input has other users");

  nn::Window window = conv.getWindow();
  nn::Shape own(conv.getPads().getValues());
  size_t rank = window.rank() + 2;
  for (size_t side : {0, 1}) {
    nn::Shape amounts(pad.getPads().getValues().slice(side * rank, rank));
    if (transpose)
      amounts = nn::Shape(ArrayRef(
          applyPermutation(ArrayRef(amounts), transpose.getPermutation())));
    if (amounts[0] != 0 || amounts[window.channelAxis()] != 0)
      return rewriter.notifyMatchFailure(
          conv, "its input's batch or channels are padded");
    for (size_t i = 0; i < window.rank(); ++i) {
      const nn::Extent &more = amounts[window.spatialAxis(i)];
      nn::Extent &amount = own[side * window.rank() + i];
      if (!nn::Extent(0).isAtMost(more) || !nn::Extent(0).isAtMost(amount))
        return rewriter.notifyMatchFailure(conv, "a pad may be negative");
      amount = amount + more;
    }
  }
  // A tuned kernel skips the taps in its own padding, and so their NaNs.
  if (isWeight(conv.getWeights()) &&
      !std::isfinite(boundMagnitude(conv.getWeights())))
    return rewriter.notifyMatchFailure(conv, "a weight is not finite");

  Value bare = pad.getInput();
  if (transpose)
    bare = rebuildChain(rewriter, transpose.getOperation(), pad, bare);
  nn::GraphBuilder graph(rewriter, conv.getLoc());
  Value padded = rebuildOn(graph, conv, input, bare, [&](nn::ConvOp copy) {
    copy.setPadsAttr(nn::ExtentsAttr::get(copy.getContext(), own));
  });
  return replaceIfBuilt(rewriter, conv, padded);
}

void tenon::registerMovementFusions(Registry &registry) {
  addFusion(registry, "SqueezeFusion",
            "Drops a squeeze and an unsqueeze around a batch norm and its "
            "activation",
            &dropSqueeze);
  addFusion(registry, "ReshapeReshapeFusion",
            "Makes one reshape of two, squeezes and unsqueezes included",
            &joinReshapes);
  addFusion(registry, "TransposeFusion",
            "Makes one transpose of two, and moves one that follows a "
            "convolution past batch norms, scales, biases and activations",
            &shortenTranspose, &sinkTranspose);
  addFusion(registry, "AddConcatActivationFusion",
            "Moves the activation of `concat(a + b, c + d)` to each sum",
            &activateAddends);
  addFusion(registry, "ConvPadFusion",
            "Adds a pad of zeros to the padding of the convolution after it",
            &absorbPad);
}
