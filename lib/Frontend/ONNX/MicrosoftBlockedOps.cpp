// The ops of com.microsoft.nchwc, which ONNX Runtime's default optimization
// level writes. Their images have the shape [N, C, H, W], but lie in memory as
// [N, C / block, H, W, block]. The standard ops between them see that order
// too, so each op here keeps it, and the next one takes the reordering off
// again.

#include "Microsoft.h"

#include "tenon/Dialect/NN/NN.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

/// The model does not record the block. ONNX Runtime takes it from the
/// processor, both when it saves a model and when it runs one.
static int64_t getBlock() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx512f") ? 16 : 8;
#else
  return 16;
#endif
}

constexpr StringLiteral remedy =
    "to be independent of the processor, save the model at the level "
    "ORT_ENABLE_EXTENDED";

static LogicalResult refuseChannels(Node &node, const Extent &channels) {
  InFlightDiagnostic error = node.error();
  error << channels.str() << " channels do not fit the blocks of " << getBlock()
        << " that ONNX Runtime uses on this processor";
  error.attachNote() << remedy;
  return error;
}

static bool fillsBlocks(const Extent &channels) {
  return Extent::floorDiv(channels, getBlock()) * getBlock() == channels;
}

//===----------------------------------------------------------------------===//
// Layouts
//===----------------------------------------------------------------------===//

constexpr std::array<int64_t, 5> toBlocked{0, 1, 3, 4, 2},
    toPlain{0, 1, 4, 2, 3};

static bool isBlocking(Operation *op) {
  auto transpose = dyn_cast_or_null<nn::TransposeOp>(op);
  return transpose && llvm::equal(transpose.getPermutation(), toBlocked);
}

/// The first of a graph warns that the block is an assumption.
static TensorExpr block(TensorExpr x) {
  if (!x)
    return x;
  OpBuilder &builder = x.getGraph().getBuilder();
  auto earlier = llvm::make_range(builder.getInsertionBlock()->begin(),
                                  builder.getInsertionPoint());
  if (llvm::none_of(llvm::reverse(earlier),
                    [](Operation &op) { return isBlocking(&op); })) {
    InFlightDiagnostic warning = emitWarning(x.getGraph().getLoc());
    warning
        << "the results are right only if the model was saved with blocks of "
        << getBlock() << " channels, as ONNX Runtime does on this processor";
    warning.attachNote() << remedy;
  }
  Shape s = x.shape();
  return x
      .reshape(
          {s[0], Extent::floorDiv(s[1], getBlock()), getBlock(), s[2], s[3]})
      .transpose(toBlocked)
      .reshape(s);
}

/// The shape of the image in a blocked tensor, which may have been reshaped to
/// its five true axes. Empty if it cannot hold one.
static Shape getImageShape(Value blocked) {
  Shape s = getShape(blocked);
  if (s.size() == 5 && s[4] == getBlock())
    s = {s[0], s[1] * s[4], s[2], s[3]};
  return s.size() == 4 && fillsBlocks(s[1]) ? s : Shape();
}

/// Whether `op` gives the same image when its operands are not blocked.
static bool ignoresBlocks(Operation *op) {
  Shape result = getShape(op->getResult(0));
  if (auto concat = dyn_cast<nn::ConcatOp>(op))
    return concat.getAxis() == 1 &&
           llvm::all_of(op->getOperands(), [](Value part) {
             return !getImageShape(part).empty();
           });
  // Only the true axes broadcast as those of the image do.
  return isa<nn::Elementwise>(op) &&
         llvm::all_of(op->getOperands(), [&](Value operand) {
           Shape s = getShape(operand);
           return nn::product(s) == 1 || s == result ||
                  (s.size() == 5 && result.size() == 5 && s[1] == result[1] &&
                   s[4] == result[4]);
         });
}

namespace {
/// Finds the images in blocked tensors. Where it can, it builds the ops since
/// the last `block` again without it, which leaves no transpose to run.
class Unblocker {
public:
  explicit Unblocker(GraphBuilder &graph) : graph(graph) {}

  /// `depth` counts the ops that have been looked through.
  Value unblock(Value blocked, int depth = 0) {
    if (Value known = images.lookup(blocked))
      return known;
    Value image = findImage(blocked, depth);
    return images[blocked] = image;
  }

private:
  /// Bounds the recursion, and the ops that one node may rebuild.
  static constexpr int maxDepth = 256;

  Value findImage(Value blocked, int depth);

  GraphBuilder &graph;
  DenseMap<Value, Value> images;
};
} // namespace

Value Unblocker::findImage(Value blocked, int depth) {
  Shape s = getImageShape(blocked);
  Operation *op = depth < maxDepth ? blocked.getDefiningOp() : nullptr;
  if (isBlocking(op)) {
    auto split = op->getOperand(0).getDefiningOp<nn::ReshapeOp>();
    if (split && getShape(split.getInput()) == s)
      return split.getInput();
  }
  if (isa_and_present<nn::ReshapeOp>(op) &&
      getImageShape(op->getOperand(0)) == s)
    return unblock(op->getOperand(0), depth + 1);
  if (op && op->getNumResults() == 1 && ignoresBlocks(op)) {
    SmallVector<Value> operands;
    for (Value operand : op->getOperands())
      operands.push_back(nn::product(getShape(operand)) == 1
                             ? graph.reshape(operand, {})
                             : unblock(operand, depth + 1));
    return GraphBuilder(graph.getBuilder(), op->getLoc()).rebuild(op, operands);
  }
  return TensorExpr(graph, blocked)
      .reshape(
          {s[0], Extent::floorDiv(s[1], getBlock()), s[2], s[3], getBlock()})
      .transpose(toPlain)
      .reshape(s);
}

static TensorExpr readImage(Node &node, size_t index) {
  return getShapedInput(node, index, Shape(4, anyExtent));
}

static TensorExpr readBlockedImage(Node &node, size_t index) {
  TensorExpr x = readImage(node, index);
  if (!x || (!fillsBlocks(x.shape()[1]) &&
             failed(refuseChannels(node, x.shape()[1]))))
    return x.like(Value());
  return x.like(Unblocker(node.getGraph()).unblock(x));
}

static LogicalResult parseReorderInput(Node &node) {
  TensorExpr x =
      fromChannelsLast(readImage(node, 0), node.getInt("channels_last", 0));
  if (!x)
    return failure();
  Extent channels = x.shape()[1];
  return node.setOutput(block(x.pad(
      1, 0, Extent::ceilDiv(channels, getBlock()) * getBlock() - channels)));
}

static LogicalResult parseReorderOutput(Node &node) {
  TensorExpr x = readBlockedImage(node, 0);
  int64_t channels = node.getInt("channels");
  if (!x)
    return failure();
  std::optional<int64_t> stored = x.shape()[1].getStatic();
  if (channels < 1 || channels > INT32_MAX)
    return node.error() << "'channels' is out of range: " << channels;
  if (stored && (channels > *stored || channels <= *stored - getBlock()))
    return refuseChannels(node, channels);
  return node.setOutput(
      toChannelsLast(x.slice(1, 0, channels), node.getInt("channels_last", 0)));
}

//===----------------------------------------------------------------------===//
// Ops on blocked images
//===----------------------------------------------------------------------===//

static LogicalResult parseConv(Node &node) {
  TensorExpr weights = readImage(node, 1);
  if (!weights)
    return failure();
  Shape s = weights.shape();
  if (!nn::getStatic(s))
    return node.error() << "the weights must have a fixed shape";
  // A layer with fewer input channels than a block reads a plain image, unless
  // it is depthwise. Either way only its output channels come in blocks.
  bool isNarrow = s[1].isAtMost(getBlock() - 1);
  for (const Extent &channels : ArrayRef(s).take_front(isNarrow ? 1 : 2))
    if (!fillsBlocks(channels))
      return refuseChannels(node, channels);
  int64_t inner = isNarrow ? 1 : getBlock();
  weights = weights
                .reshape({Extent::floorDiv(s[0], getBlock()),
                          Extent::floorDiv(s[1], inner), s[2] * s[3], inner,
                          getBlock()})
                .transpose({0, 4, 1, 3, 2})
                .reshape(s);
  bool isPlain = isNarrow && node.getInt("group", 1) == 1;
  TensorExpr y = convolveFused(
      node, isPlain ? readImage(node, 0) : readBlockedImage(node, 0), weights);
  std::optional<Value> sum;
  if (node.hasInput(3))
    sum = readBlockedImage(node, 3);
  return node.setOutput(block(finishFused(node, y, sum)));
}

static LogicalResult parsePool(Node &node) {
  return node.setOutput(
      block(countOverhang(asStandardOp(node, node.getOpType(), 19)
                              .apply({readBlockedImage(node, 0)}))));
}

static LogicalResult parseUpsample(Node &node) {
  GraphBuilder &graph = node.getGraph();
  FailureOr<SmallVector<int64_t>> scales = getWindowList(node, "scales", 4, 1);
  if (failed(scales))
    return failure();
  if ((*scales)[0] != 1 || (*scales)[1] != 1)
    return node.error() << "it can scale only the height and the width";
  TensorExpr x = readBlockedImage(node, 0);
  Value factors = graph.constant(DenseElementsAttr::get(
      RankedTensorType::get({4}, graph.getBuilder().getF32Type()),
      ArrayRef<float>(llvm::to_vector_of<float>(*scales))));
  constexpr StringLiteral mapping = "coordinate_transformation_mode";
  TensorExpr y = OnnxOp(node, "Resize", 13)
                     .setString("mode", node.getString("mode", "nearest"))
                     .setString("nearest_mode", "floor")
                     .setString(mapping, node.getString(mapping, "asymmetric"))
                     .apply({x, std::nullopt, factors});
  return node.setOutput(block(y));
}

std::vector<OpEntry> onnx_frontend::getMicrosoftBlockedOps() {
  return inDomain("com.microsoft.nchwc",
                  {
                      {"AveragePool", 1, parsePool},
                      {"Conv", 1, parseConv},
                      {"GlobalAveragePool", 1, parsePool},
                      {"GlobalMaxPool", 1, parsePool},
                      {"MaxPool", 1, parsePool},
                      {"ReorderInput", 1, parseReorderInput},
                      {"ReorderOutput", 1, parseReorderOutput},
                      {"Upsample", 1, parseUpsample},
                  });
}
