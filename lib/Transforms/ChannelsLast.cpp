// Moves images to channels-last layout. A forward walk gives each op that can
// work in that layout a twin beside it. A backward walk then erases the
// originals, and transposes a twin back where the original still has a user.

#include "Weights.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "tenon/Transforms/Passes.h"

#include <cmath>
#include <cstring>

namespace tenon {
#define GEN_PASS_DEF_CHANNELSLASTPASS
#include "tenon/Transforms/Passes.h.inc"
} // namespace tenon

using namespace tenon;

static size_t getRank(Value value) {
  return cast<RankedTensorType>(value.getType()).getRank();
}

/// The permutation that moves axis 1 to the end.
static SmallVector<int64_t> toChannelsLast(size_t rank) {
  auto order = llvm::to_vector(llvm::seq<int64_t>(rank));
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

/// Its inverse, which also tells where each axis goes.
static SmallVector<int64_t> toChannelsFirst(size_t rank) {
  return invertPermutationVector(toChannelsLast(rank));
}

static bool hasKnownShapes(Operation *op) {
  auto isKnown = [](Type type) { return nn::hasKnownShape(type); };
  return llvm::all_of(op->getOperandTypes(), isKnown) &&
         llvm::all_of(op->getResultTypes(), isKnown);
}

/// Whether `op` is one of those that the layout is changed for.
static bool wantsChannelsLast(Operation *op) {
  auto imageOp = dyn_cast<nn::WantsChannelsLast>(op);
  if (!imageOp || imageOp.getChannelsLast() || !hasKnownShapes(op))
    return false;
  // Tuned kernels skip taps in the padding, where such a weight makes NaN.
  if (auto conv = dyn_cast<nn::ConvOp>(op);
      conv && isWeight(conv.getWeights()) &&
      llvm::any_of(conv.getPads().getValues(),
                   [](const nn::Extent &pad) { return pad != 0; }) &&
      !std::isfinite(boundMagnitude(conv.getWeights())))
    return false;
  Type element = getElementTypeOrSelf(op->getOperand(0));
  return element.isF32() || element.isInteger(8);
}

/// If `op` works in either layout, the operands whose layout it would share.
static SmallVector<Value> getImageOperands(Operation *op) {
  bool all = isa<nn::Elementwise, nn::ConcatOp>(op);
  // A gather by a list keeps the rank, and is how an image is resized.
  auto gather = dyn_cast<nn::GatherOp>(op);
  bool resizes = gather && hasKnownShapes(op) && gather.getAxis() >= 2 &&
                 getRank(gather.getIndices()) == 1;
  if (!(all || resizes ||
        isa<nn::PadOp, nn::ExtendOp, nn::ResampleOp, nn::SliceOp,
            nn::BatchNormOp, nn::ReduceOp>(op)) ||
      !hasKnownShapes(op))
    return {};
  size_t rank = getRank(all ? op->getResult(0) : op->getOperand(0));
  return llvm::filter_to_vector(
      all ? op->getOperands() : op->getOperands().take_front(),
      [&](Value operand) { return rank >= 3 && getRank(operand) == rank; });
}

/// The ops that work in either layout and are joined, through others like them,
/// to one that wants channels last.
static DenseSet<Operation *> findImageOps(Block &block) {
  DenseSet<Operation *> ops, seen;
  SetVector<Value> images;
  for (Operation &op : block) {
    if (wantsChannelsLast(&op)) {
      images.insert(op.getOperand(0));
      images.insert(op.getResult(0));
    }
  }
  auto visit = [&](Operation *op) {
    if (!op || !seen.insert(op).second)
      return;
    for (Value operand : getImageOperands(op)) {
      ops.insert(op);
      images.insert(op->getResult(0));
      if (!nn::getConstant(operand))
        images.insert(operand);
    }
  };
  // The list grows on the way, which rules out iterators.
  for (size_t next = 0; next < images.size();) {
    Value image = images[next++];
    visit(image.getDefiningOp());
    llvm::for_each(image.getUsers(), visit);
  }
  return ops;
}

/// Moves the channels of a constant of `shape` to the end. No constant folding
/// follows this pass, so a transpose op would be paid for in every run.
static ElementsAttr moveChannels(ElementsAttr elements,
                                 ArrayRef<nn::Extent> shape) {
  Type element = elements.getElementType();
  RankedTensorType type = nn::getTensorType(
      applyPermutation(shape, toChannelsLast(shape.size())), element);
  int64_t channels = type.getShape().back();
  int64_t pixels = computeProduct(type.getShape().drop_front().drop_back());
  int64_t width = nn::getElementBytes(element);
  ArrayRef<char> from = nn::getBytes(elements);
  std::vector<char> to(from.size());
  for (int64_t i = 0, end = type.getNumElements(); i < end; ++i) {
    int64_t channel = i % channels, pixel = i / channels % pixels,
            image = i / channels / pixels;
    int64_t source = (image * channels + channel) * pixels + pixel;
    std::memcpy(&to[i * width], &from[source * width], width);
  }
  return nn::makeElements(type, to);
}

namespace {
class LayoutChanger {
public:
  explicit LayoutChanger(Block &block)
      : block(block), builder(block.getParentOp()),
        imageOps(findImageOps(block)) {}

  LogicalResult run();

private:
  bool shouldConvert(Operation *op) const;
  Value getTwin(nn::GraphBuilder &graph, Value value, size_t rank);
  Value buildTwin(nn::GraphBuilder &graph, Operation *op);
  LogicalResult visit(Operation *op);

  Block &block;
  OpBuilder builder;
  DenseSet<Operation *> imageOps;
  /// The results of converted ops, and the results that take their place.
  DenseMap<Value, Value> twins;
  /// Channels-last copies of other values, by the rank they were extended to.
  DenseMap<std::pair<Value, size_t>, Value> copies;
};
} // namespace

/// An op follows an operand that is computed with channels last. That may be so
/// in the source graph too, but far from any image a transpose that looks like
/// a change of layout is best left where it is.
bool LayoutChanger::shouldConvert(Operation *op) const {
  return wantsChannelsLast(op) ||
         llvm::any_of(getImageOperands(op), [&](Value operand) {
           auto transpose = operand.getDefiningOp<nn::TransposeOp>();
           return twins.contains(operand) ||
                  (transpose && imageOps.contains(op) &&
                   llvm::equal(transpose.getPermutation(),
                               toChannelsFirst(getRank(operand))));
         });
}

/// `value`, extended to `rank` as broadcasting would, with its channels last.
Value LayoutChanger::getTwin(nn::GraphBuilder &graph, Value value,
                             size_t rank) {
  nn::Shape shape = nn::getShape(value);
  if (Value twin = twins.lookup(value); twin && shape.size() == rank)
    return twin;
  if (llvm::all_of(shape, [](const nn::Extent &e) { return e == 1; }))
    return value;
  Value &copy = copies[{value, rank}];
  if (copy)
    return copy;

  SmallVector<int64_t> order = toChannelsLast(rank);
  bool isExtended = shape.size() < rank;
  shape.insert(shape.begin(), rank - shape.size(), 1);
  if (movesOnlyOnes(shape, order))
    copy = graph.reshape(value, applyPermutation(ArrayRef(shape), order));
  else if (ElementsAttr elements = nn::getConstant(value))
    copy = nn::GraphBuilder(builder, value.getLoc())
               .constant(moveChannels(elements, shape));
  else
    copy =
        permute(graph, isExtended ? graph.reshape(value, shape) : value, order);
  return copy;
}

/// Builds `op` again on channels-last operands.
Value LayoutChanger::buildTwin(nn::GraphBuilder &graph, Operation *op) {
  bool all = isa<nn::Elementwise, nn::ConcatOp>(op);
  size_t rank = getRank(all ? op->getResult(0) : op->getOperand(0));
  SmallVector<Value> operands(op->getOperands());
  for (Value &operand :
       MutableArrayRef(operands).take_front(all ? operands.size() : 1))
    operand = getTwin(graph, operand, rank);

  SmallVector<int64_t> order = toChannelsLast(rank);
  SmallVector<int64_t> newAxis = toChannelsFirst(rank);
  // Each run of `rank` extents has one for each axis.
  auto reorder = [&](nn::ExtentsAttr extents) {
    nn::Shape values;
    for (auto rest = extents.getValues(); !rest.empty();
         rest = rest.drop_front(rank))
      llvm::append_range(values,
                         applyPermutation(rest.take_front(rank), order));
    return nn::ExtentsAttr::get(op->getContext(), values);
  };
  return graph.rebuild(op, operands, [&](Operation *twin) {
    llvm::TypeSwitch<Operation *>(twin)
        .Case([&](nn::WantsChannelsLast image) { image.setChannelsLast(true); })
        .Case<nn::ConcatOp, nn::GatherOp, nn::ResampleOp, nn::BatchNormOp>(
            [&](auto along) { along.setAxis(newAxis[along.getAxis()]); })
        .Case<nn::PadOp, nn::ExtendOp>(
            [&](auto pad) { pad.setPadsAttr(reorder(pad.getPads())); })
        .Case([&](nn::SliceOp slice) {
          slice.setStartsAttr(reorder(slice.getStarts()));
          slice.setSizesAttr(reorder(slice.getSizes()));
          slice.setSteps(applyPermutation(slice.getSteps(), order));
        })
        .Case([&](nn::ReduceOp reduce) {
          auto axes = llvm::map_to_vector(
              reduce.getAxes(), [&](int64_t axis) { return newAxis[axis]; });
          llvm::sort(axes);
          reduce.setAxes(axes);
        });
  });
}

/// The permutation that puts the axes that the twin of `reduce` leaves back in
/// their first order.
static SmallVector<int64_t> restoreRemainingAxes(nn::ReduceOp reduce) {
  SmallVector<int64_t> remaining = toChannelsLast(getRank(reduce.getInput()));
  llvm::erase_if(remaining, [&](int64_t axis) {
    return llvm::is_contained(reduce.getAxes(), axis);
  });
  auto order = llvm::to_vector(llvm::seq<int64_t>(std::ssize(remaining)));
  llvm::sort(order,
             [&](int64_t a, int64_t b) { return remaining[a] < remaining[b]; });
  return order;
}

static LogicalResult replaceUses(Operation *op, Value replacement) {
  if (replacement)
    op->getResult(0).replaceAllUsesWith(replacement);
  return success(replacement != nullptr);
}

LogicalResult LayoutChanger::visit(Operation *op) {
  builder.setInsertionPoint(op);
  nn::GraphBuilder graph(builder, op->getLoc());
  if (auto transpose = dyn_cast<nn::TransposeOp>(op)) {
    Value twin = twins.lookup(transpose.getInput());
    if (!twin)
      return success();
    auto order = applyPermutation(toChannelsFirst(getRank(twin)),
                                  transpose.getPermutation());
    return replaceUses(op, permute(graph, twin, order));
  }
  if (!shouldConvert(op))
    return success();
  Value twin = buildTwin(graph, op);
  if (auto reduce = dyn_cast<nn::ReduceOp>(op); reduce && !reduce.getKeepDims())
    return replaceUses(op, permute(graph, twin, restoreRemainingAxes(reduce)));
  twins[op->getResult(0)] = twin;
  return success(twin != nullptr);
}

LogicalResult LayoutChanger::run() {
  for (Operation &op : block)
    if (failed(visit(&op)))
      return failure();

  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    Value twin = op.use_empty() ? Value() : twins.lookup(op.getResult(0));
    if (twin) {
      builder.setInsertionPoint(&op);
      nn::GraphBuilder graph(builder, op.getLoc());
      if (failed(replaceUses(
              &op, permute(graph, twin, toChannelsFirst(getRank(twin))))))
        return failure();
      twins.erase(op.getResult(0));
    }
    if (isOpTriviallyDead(&op))
      op.erase();
  }
  return success();
}

namespace {
struct ChannelsLastPass : tenon::impl::ChannelsLastPassBase<ChannelsLastPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      for (Block &block : function)
        if (failed(LayoutChanger(block).run()) || failed(joinTransposes(block)))
          return signalPassFailure();
  }
};
} // namespace
