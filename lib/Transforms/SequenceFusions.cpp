// Fusions for the layers of speech and language models that their frameworks
// export as many slices: recurrent cells, splices and relative positions.

#include "Weights.h"

using namespace tenon;
using nn::TensorExpr;

//===----------------------------------------------------------------------===//
// Recurrent cells
//===----------------------------------------------------------------------===//

/// Whether `product` multiplies a cell's input and state, side by side.
static bool isCellProduct(nn::MatMulOp product) {
  return product.getLhs().getDefiningOp<nn::ConcatOp>() &&
         hasWeightMatrix(product);
}

static bool hasSlices(Value whole, int64_t count) {
  return llvm::count_if(whole.getUsers(), llvm::IsaPred<nn::SliceOp>) == count;
}

/// Gives each slice of `gates`, which is `product` or an activation of it, a
/// product of its own. That product's kernel can then do the gate's
/// arithmetic in registers.
static LogicalResult splitGates(nn::MatMulOp product, Value gates,
                                int64_t count, PatternRewriter &rewriter) {
  nn::Shape shape = nn::getShape(gates);
  nn::Extent width = nn::Extent::floorDiv(shape.back(), count);
  auto slices = llvm::to_vector(gates.getUsers());
  if (std::ssize(slices) != count)
    return rewriter.notifyMatchFailure(product, "the gates have other users");
  if (!llvm::all_of(slices, [&](Operation *op) {
        auto slice = cast<nn::SliceOp>(op);
        nn::Extent start = slice.getStarts().getValues().back();
        return start.isStatic() &&
               isSliceAlong(slice, shape.size() - 1, start, width);
      }))
    return rewriter.notifyMatchFailure(
        product, "the gates are not equal runs of its columns");
  if (!needsNoCheck(product))
    return rewriter.notifyMatchFailure(product, uncheckedReason);

  for (Operation *slice : slices) {
    rewriter.setInsertionPoint(slice);
    nn::GraphBuilder graph(rewriter, fuseLocations({product, slice}));
    nn::Extent start = cast<nn::SliceOp>(slice).getStarts().getValues().back();
    SmallVector<Value> operands(product->getOperands());
    for (Value &operand : llvm::drop_begin(operands))
      operand = TensorExpr(graph, operand)
                    .slice(nn::getShape(operand).size() - 1, start, width);
    Value gate = graph.create<nn::MatMulOp>(operands);
    if (gates != product.getResult())
      gate = rebuildChain(rewriter, gates.getDefiningOp(), product, gate);
    if (failed(replaceIfBuilt(rewriter, slice, gate)))
      return failure();
  }
  return success();
}

static LogicalResult splitLstmGates(nn::MatMulOp product,
                                    PatternRewriter &rewriter) {
  constexpr int64_t gates = 4;
  auto isTanhGate = [](Operation *slice) {
    return isa<nn::SliceOp>(slice) &&
           getSoleUser<nn::TanhOp>(slice->getResult(0));
  };
  if (!hasSlices(product, gates) || !isCellProduct(product) ||
      llvm::none_of(product->getUsers(), isTanhGate))
    return failure();
  return splitGates(product, product, gates, rewriter);
}

static LogicalResult splitGruGates(nn::MatMulOp product,
                                   PatternRewriter &rewriter) {
  // The reset gate scales the state, for the product that gives the candidate.
  auto isResetGate = [](Operation *slice) {
    auto reset = isa<nn::SliceOp>(slice)
                     ? getSoleUser<nn::MulOp>(slice->getResult(0))
                     : nullptr;
    return reset && getSoleUser<nn::ConcatOp>(reset);
  };
  auto gates = getSoleUser<nn::SigmoidOp>(product);
  if (!gates || !hasSlices(gates, 2) || !isCellProduct(product) ||
      llvm::none_of(gates->getUsers(), isResetGate))
    return failure();
  return splitGates(product, gates, 2, rewriter);
}

//===----------------------------------------------------------------------===//
// Splices
//===----------------------------------------------------------------------===//

/// A splice puts each frame beside its neighbours in time, so its product with
/// a matrix is a convolution.
static LogicalResult convolveSplice(nn::MatMulOp product,
                                    PatternRewriter &rewriter) {
  auto splice = product.getLhs().getDefiningOp<nn::ConcatOp>();
  if (!splice || splice.getRest().empty() || !hasWeightMatrix(product))
    return failure();
  auto frames = llvm::map_to_vector(splice->getOperands(), [](Value part) {
    return part.getDefiningOp<nn::SliceOp>();
  });
  nn::Shape result = nn::getShape(product.getResult());
  size_t time = result.size() - 2;
  auto getStart = [&](size_t i) {
    return frames[i].getStarts().getValues()[time];
  };
  if (time > 1 || splice.getAxis() != time + 1)
    return failure();
  for (auto [i, frame] : llvm::enumerate(frames))
    if (!frame || frame.getInput() != frames[0].getInput() ||
        !isSliceAlong(frame, time, getStart(i), result[time]))
      return failure();

  int64_t spacing = (getStart(1) - getStart(0)).getStatic().value_or(0);
  for (size_t i = 1; i < frames.size(); ++i)
    if (spacing < 1 || getStart(i) != getStart(i - 1) + spacing)
      return rewriter.notifyMatchFailure(
          product, "the frames do not rise in equal steps");
  if (!splice->hasOneUse())
    return rewriter.notifyMatchFailure(product, "the splice has other users");
  // A convolution needs its window to fit at least once.
  if (!nn::Extent(1).isAtMost(result[time]) || !needsNoCheck(product))
    return rewriter.notifyMatchFailure(product, uncheckedReason);

  // A matrix needs a batch axis. Dropping that again must wait for the ops that
  // the convolution's kernel can take in.
  SmallVector<Operation *> tail;
  Value last = product;
  while (Operation *user = time == 0 ? getSoleUser(last) : nullptr) {
    if (!matchActivation(user) &&
        !matchWithConstant<nn::AddOp, nn::MulOp>(user).first)
      break;
    tail.push_back(user);
    last = user->getResult(0);
  }

  rewriter.setInsertionPointAfterValue(last);
  nn::GraphBuilder graph(rewriter, product.getLoc());
  int64_t taps = std::ssize(frames);
  nn::Extent length = result[time] + spacing * (taps - 1);
  TensorExpr x(graph, frames[0].getInput());
  nn::Extent features = x.shape().back();
  Value input = x.slice(time, getStart(0), length)
                    .reshape({time ? result[0] : 1, length, features});
  Value weights = x.like(product.getRhs())
                      .reshape({taps, features, result.back()})
                      .transpose({2, 1, 0});
  auto conv = graph.createOp<nn::ConvOp>(
      input, weights, nn::ifPresent(product.getBias()), /*groups=*/1,
      /*strides=*/1, /*dilations=*/spacing, /*pads=*/nn::Shape{0, 0},
      /*channels_last=*/true);
  if (!conv)
    return failure();
  AffineMark(conv.getContext()).setAttr(conv, rewriter.getUnitAttr());
  Value y = graph.reshape(rebuildChain(rewriter, tail, product, conv), result);
  tail.insert(tail.begin(), product);
  if (failed(replaceIfBuilt(rewriter, tail.pop_back_val(), y)))
    return failure();
  // Left in place, the product would match again.
  while (!tail.empty())
    rewriter.eraseOp(tail.pop_back_val());
  return success();
}

//===----------------------------------------------------------------------===//
// Relative positions
//===----------------------------------------------------------------------===//

/// Attention with relative positions adds two products, and first shifts each
/// row of one by its own amount: it pads the rows in front, reads them in
/// another length, drops the first, and reads the rest in the old length.
static LogicalResult gatherShift(nn::AddOp sum, Value shifted,
                                 PatternRewriter &rewriter) {
  SmallVector<Operation *> ops;
  Value source = shifted;
  auto take = [&]<typename Op>(Op &op) {
    op = source.getDefiningOp<Op>();
    if (op) {
      ops.insert(ops.begin(), op);
      source = op.getInput();
    }
    return op != nullptr;
  };
  nn::SliceOp crop, drop;
  nn::ReshapeOp restore, skew;
  nn::PadOp pad;
  // A reshape that changes nothing is gone, and so is a crop.
  take(crop);
  take(restore);
  if (take(drop))
    take(skew);
  else
    std::swap(crop, drop);
  if (!drop || !take(pad) || !source.getDefiningOp<nn::MatMulOp>() ||
      !nn::hasKnownShape(shifted))
    return failure();

  nn::Shape shape = nn::getShape(source), flat(ArrayRef(shape).drop_back(2));
  size_t axis = flat.size();
  nn::Extent rows = shape[axis], length = shape.back();
  nn::Shape skewed = flat, pads(2 * shape.size(), 0);
  skewed.append({length + 1, rows});
  pads[axis + 1] = 1;
  if (!llvm::equal(pad.getPads().getValues(), pads) ||
      nn::getShape(drop.getInput()) != skewed ||
      nn::getShape(crop ? crop.getInput() : shifted) != shape ||
      !isSliceAlong(drop, axis, 1, length) ||
      (crop && !isSliceAlong(crop, axis + 1, 0, nn::getShape(shifted).back())))
    return rewriter.notifyMatchFailure(
        sum, "the pad and the slices are not a relative shift");
  if (!haveOneUseEach(ops))
    return rewriter.notifyMatchFailure(sum,
                                       "a step of the shift has other users");
  if (!llvm::all_of(ops, needsNoCheck))
    return rewriter.notifyMatchFailure(sum, uncheckedReason);

  nn::GraphBuilder graph(rewriter, fuseLocations(ops));
  nn::Extent columns = nn::getShape(shifted).back();
  // Where each element lies in the padded matrix.
  TensorExpr place =
      TensorExpr::iota(graph, rows).appendAxes(1) * length + rows;
  place = place + TensorExpr::iota(graph, columns);
  flat.push_back(rows * length);
  TensorExpr y = TensorExpr(graph, source).reshape(flat);
  y = y.gather(axis, place - place / nn::Extent(length + 1) - 1);
  if (!(rows + columns - 1).isAtMost(length)) {
    TensorExpr isPad =
        place.apply<nn::RemOp>(place.like(nn::Extent(length + 1))).equals(0);
    y = isPad.select(y.like(pad.getValue()).reshape({}), y);
  }
  return replaceIfBuilt(rewriter, ops.back(), y);
}

static LogicalResult fuseRelativeScores(nn::AddOp sum,
                                        PatternRewriter &rewriter) {
  for (auto [content, shifted] : bothOrders(sum))
    if (content.getDefiningOp<nn::MatMulOp>())
      return gatherShift(sum, shifted, rewriter);
  return failure();
}

void tenon::registerSequenceFusions(Registry &registry) {
  addFusion(registry, "TfLstmCellFusion",
            "Drops the split of an LSTM cell's `concat(x, h) * w + b` into "
            "four gates, for a product that computes each gate in its kernel",
            &splitLstmGates);
  addFusion(registry, "TfBidirectionGruFusion",
            "In each direction of a GRU, drops the split of "
            "`sigmoid(concat(x, h) * w + b)` into two gates, for a product "
            "that computes each gate in its kernel",
            &splitGruGates);
  addFusion(registry, "AffineFusion",
            "Makes a dilated convolution of a product with constant weights "
            "whose rows are spliced from neighbouring frames",
            &convolveSplice);
  addFusion(registry, "TfliteRelPosMultiHeadAttentionFusion",
            "Makes one gather of the pad, reshapes and slices that shift "
            "attention's scores for relative positions",
            &fuseRelativeScores);
}
