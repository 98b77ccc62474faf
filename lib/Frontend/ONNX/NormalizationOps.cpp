// ONNX ops that scale elements by statistics of their neighbours.

#include "Arguments.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

/// An op of the Softmax family.
static auto distribution(TensorExpr (*compute)(TensorExpr x, size_t axis)) {
  return requireFloats([compute](Node &node) {
    FailureOr<int64_t> axis = readAxis(node);
    if (failed(axis))
      return failure();
    TensorExpr x = readInput(node, 0);
    Shape shape = x.shape();
    if (node.getVersion() < 13) {
      // All the axes from `axis` on count as one.
      Shape joined(ArrayRef(shape).take_front(*axis));
      joined.push_back(nn::product(ArrayRef(shape).drop_front(*axis)));
      x = x.reshape(joined);
    }
    return node.setOutput(compute(x, *axis).reshape(shape));
  });
}

static TensorExpr softmax(TensorExpr x, size_t axis) {
  return x.apply("softmax", {},
                 x.getGraph().intAttr("axis", static_cast<int64_t>(axis)));
}

static TensorExpr hardmax(TensorExpr x, size_t axis) {
  // One more element, which never wins, gives an empty axis a maximum.
  TensorExpr best = findExtreme(x.pad(axis, 0, 1, -HUGE_VAL), "max", axis);
  if (!best)
    return best;
  return best.equals(getPositions(x.getGraph(), x.shape(), axis)).to(x.type());
}

static LogicalResult parseLpNormalization(Node &node) {
  FailureOr<int64_t> axis = readAxis(node);
  if (failed(axis))
    return failure();
  int64_t p = node.getInt("p");
  if (p != 1 && p != 2)
    return node.error() << "'p' must be 1 or 2, but is " << p;
  TensorExpr x = readInput(node, 0);
  x = x / findScale(x, *axis);
  TensorExpr norm = p == 1 ? x.apply("abs").reduce("sum", *axis, true)
                           : (x * x).reduce("sum", *axis, true).apply("sqrt");
  return node.setOutput(x / norm.equals(0).select(1, norm));
}

namespace {
/// The statistics of `x` over rising `axes`, whose extents become 1.
struct Moments {
  Moments(TensorExpr x, ArrayRef<int64_t> axes)
      : mean(x.reduce("mean", axes, /*keepDims=*/true)), centered(x - mean),
        variance((centered * centered).reduce("mean", axes, true)) {}

  TensorExpr mean, centered, variance;
};
} // namespace

static LogicalResult parseMeanVarianceNormalization(Node &node) {
  TensorExpr x = readInput(node, 0);
  // Before opset 9, the op is ONNX Runtime's, which pools the batch too.
  SmallVector<int64_t> pooled{0, 2, 3};
  if (node.getInt("across_channels", 0))
    pooled.push_back(1);
  FailureOr<SmallVector<int64_t>> axes =
      normalizeAxes(node, node.getInts("axes", pooled), getRank(x));
  if (failed(axes))
    return failure();
  if (axes->empty())
    axes = llvm::to_vector(llvm::seq(getRank(x)));
  llvm::sort(*axes);
  Moments moments(x.toFloat64(), *axes);
  if (!node.getInt("normalize_variance", 1))
    return node.setOutput(moments.centered.to(x.type()));
  // Before opset 29, the standard's definition of the op has this value.
  double epsilon = node.getFloat("epsilon", 1e-9);
  return node.setOutput(
      (moments.centered / (moments.variance.apply("sqrt") + epsilon))
          .to(x.type()));
}

static LogicalResult parseBatchNormalization(Node &node) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr x = readInput(node, 0);
  Shape shape = x.shape();
  if (shape.empty())
    return node.error() << "the input needs a batch axis, but is a scalar";
  // A list has one channel. Without `spatial`, each element of a sample is one.
  bool isSpatial = node.getInt("spatial", 1);
  if (shape.size() == 1 || !isSpatial)
    x = x.reshape({shape[0], nn::product(ArrayRef(shape).drop_front())});
  auto read = [&](size_t index) {
    TensorExpr parameter = readInput(node, index).to(x.type());
    return isSpatial ? parameter : flatten(parameter);
  };
  std::array<TensorExpr, 2> statistics{read(3), read(4)};

  // Opsets 7 to 13 ask for training by naming more outputs.
  bool namesMore =
      llvm::any_of(node.getOutputs().drop_front(),
                   [](const Node::Output &out) { return !out.name.empty(); });
  bool isTraining = node.getVersion() < 7    ? !node.getInt("is_test")
                    : node.getVersion() < 14 ? namesMore
                                             : node.getInt("training_mode");
  double momentum = node.getFloat("momentum");
  if (isTraining && x) {
    auto axes = llvm::to_vector(llvm::seq(getRank(x)));
    axes.erase(axes.begin() + 1);
    Moments moments(x, axes);
    statistics = {flatten(moments.mean), flatten(moments.variance)};
    for (auto [index, current] : llvm::enumerate(statistics)) {
      TensorExpr old = readInput(node, 3 + index);
      TensorExpr saved = current.to(old.type()).reshape(old.shape());
      if (failed(node.setOutput(1 + index,
                                old * momentum + saved * (1 - momentum))) ||
          failed(node.setOutput(3 + index, saved)))
        return failure();
    }
  }
  return node.setOutput(
      x.apply("batch_norm", {read(1), read(2), statistics[0], statistics[1]},
              {graph.intAttr("axis", 1),
               graph.floatAttr("epsilon", node.getFloat("epsilon"))})
          .reshape(shape));
}

/// The first input in the type to compute in: float64 if it or the stash type
/// is that. Null after an error.
static TensorExpr readStashed(Node &node) {
  TensorExpr x = readInput(node, 0);
  std::string stash = getDataTypeName(node.getInt("stash_type", 1));
  if (stash == "float32")
    return x;
  if (stash == "float64")
    return x.toFloat64();
  node.error() << "the stash type " << stash << " is not supported";
  return x.like(Value());
}

static TensorExpr layerNorm(Node &node, TensorExpr x, int64_t axis,
                            const TensorExpr::Operand &scale = 1,
                            const TensorExpr::Operand &bias = 0) {
  GraphBuilder &graph = node.getGraph();
  return x.apply("layer_norm", {scale, bias},
                 {graph.intAttr("axis", axis),
                  graph.floatAttr("epsilon", node.getFloat("epsilon"))});
}

static LogicalResult parseLayerNormalization(Node &node) {
  FailureOr<int64_t> axis = readAxis(node);
  TensorExpr x = readStashed(node), scale = readInput(node, 1);
  if (failed(axis) || !x)
    return failure();
  TensorExpr bias = node.hasInput(2) ? readInput(node, 2) : x.like(0);
  // ONNX Runtime's form of the op lets the scale choose the result's type.
  if (failed(node.setOutput(
          layerNorm(node, x, *axis, scale.to(x.type()), bias.to(x.type()))
              .to(scale.type()))))
    return failure();
  if (!node.isOutputUsed(1) && !node.isOutputUsed(2))
    return success();

  Moments moments(x, llvm::to_vector(llvm::seq(*axis, getRank(x))));
  TensorExpr inverse =
      1 / (moments.variance + node.getFloat("epsilon")).apply("sqrt");
  Type stash = readElementType(node, "stash_type");
  if (failed(node.setOutput(1, moments.mean.to(stash))))
    return failure();
  return node.setOutput(2, inverse.to(stash));
}

/// The first input's shape as batch, channels and all the rest.
static FailureOr<Shape> readChannelShape(Node &node) {
  Shape shape = getShape(node.getInput(0));
  if (shape.size() < 2)
    return node.error() << "the input needs a batch and a channel axis, but is "
                        << nn::formatShape(shape);
  return Shape{shape[0], shape[1], nn::product(ArrayRef(shape).drop_front(2))};
}

/// Normalizes `x`, which is `[batch, groups, members, rest]`, on its last two
/// axes. The scale and the bias have `members` values for each group.
static LogicalResult normalizeGroups(Node &node, TensorExpr x) {
  if (!x)
    return failure();
  Shape shape = x.shape(), view{shape[1], shape[2], 1};
  TensorExpr scale = readInput(node, 1), bias = readInput(node, 2);
  if (failed(requireShape(scale, nn::product(view), "the scale")) ||
      failed(requireShape(bias, nn::product(view), "the bias")))
    return failure();
  TensorExpr y =
      layerNorm(node, x, 2).to(readInput(node, 0).type()) * scale.reshape(view);
  return node.setOutput(
      (y + bias.reshape(view)).reshape(getShape(node.getInput(0))));
}

static LogicalResult parseInstanceNormalization(Node &node) {
  FailureOr<Shape> shape = readChannelShape(node);
  if (failed(shape))
    return failure();
  shape->insert(shape->begin() + 2, 1);
  return normalizeGroups(node, readInput(node, 0).reshape(*shape));
}

static LogicalResult parseGroupNormalization(Node &node) {
  FailureOr<Shape> shape = readChannelShape(node);
  TensorExpr x = readStashed(node);
  if (failed(shape) || !x)
    return failure();
  int64_t groups = node.getInt("num_groups");
  if (groups < 1)
    return node.error() << "'num_groups' must be positive, but is " << groups;
  Extent members = Extent::floorDiv((*shape)[1], groups);
  if (failed(requireEqual(node.getGraph(), (*shape)[1], members * groups,
                          "{0} channels do not divide into " + Twine(groups) +
                              " groups")))
    return failure();
  // Before opset 21, the channels of a group share their scale and bias.
  Extent shared = node.getVersion() < 21 ? members : 1,
         own = node.getVersion() < 21 ? 1 : members;
  return normalizeGroups(
      node, x.reshape({(*shape)[0], groups, own, shared * (*shape)[2]}));
}

static LogicalResult parseLRN(Node &node) {
  GraphBuilder &graph = node.getGraph();
  FailureOr<Shape> shape = readChannelShape(node);
  if (failed(shape))
    return failure();
  int64_t size = node.getInt("size");
  if (size < 1 || size > INT32_MAX)
    return node.error() << "'size' must be between 1 and " << INT32_MAX
                        << ", but is " << size;
  // To the pool, the channels are the one spatial axis.
  TensorExpr input = readInput(node, 0), x = input.reshape(*shape);
  TensorExpr mean = (x * x).apply(
      "average_pool", {},
      {graph.intsAttr("window_shape", size), graph.intsAttr("strides", 1),
       graph.intsAttr("dilations", 1),
       graph.extentsAttr("pads", {(size - 1) / 2, size / 2}),
       graph.flagAttr("count_padding", true),
       graph.flagAttr("channels_last", true)});
  TensorExpr base = mean * node.getFloat("alpha") + node.getFloat("bias");
  return node.setOutput(
      (x / base.apply("pow", {node.getFloat("beta")})).reshape(input.shape()));
}

std::vector<OpEntry> onnx_frontend::getNormalizationOps() {
  constexpr StringLiteral stash =
      "`stash_type` is float32 or float64. float64 is computed in float64.";
  return {
      {"BatchNormalization", 1, parseBatchNormalization},
      {"GroupNormalization", 18, parseGroupNormalization, stash},
      {"Hardmax", 1, distribution(hardmax)},
      {"InstanceNormalization", 1, parseInstanceNormalization},
      {"LRN", 1, requireFloats(parseLRN)},
      {"LayerNormalization", 1, parseLayerNormalization, stash},
      {"LogSoftmax", 1, distribution(nn::logSoftmax)},
      {"LpNormalization", 1, requireFloats(parseLpNormalization)},
      {"MeanVarianceNormalization", 1,
       requireFloats(parseMeanVarianceNormalization)},
      {"Softmax", 1, distribution(softmax)},
  };
}
