// Caffe layers that have weights, apart from convolutions.

#include "Layer.h"

#include "tenon/Dialect/NN/ControlFlow.h"

using namespace tenon;
using namespace tenon::caffe_frontend;

/// `x` times `weights`, over its axes from `axis` on.
static TensorExpr project(const TensorExpr &x, size_t axis,
                          const TensorExpr &weights,
                          ArrayRef<TensorExpr::Operand> bias = {}) {
  if (!x || !weights)
    return x.like(Value());
  Shape shape = x.shape(), result(ArrayRef(shape).take_front(axis));
  SmallVector<TensorExpr::Operand> operands{weights};
  llvm::append_range(operands, bias);
  TensorExpr rows = x.reshape(
      {nn::product(result), nn::product(ArrayRef(shape).drop_front(axis))});
  result.push_back(weights.shape()[1]);
  return rows.apply("matmul", operands).reshape(result);
}

/// The next blob, `[outputs, inputs]`, as the right operand of a product.
static TensorExpr takeMatrix(Layer &layer, int64_t outputs,
                             const Extent &inputs) {
  return layer.takeBlob({outputs, inputs}).transpose({1, 0});
}

static Extent countFrom(size_t axis, const TensorExpr &x) {
  Shape shape = x.shape();
  return nn::product(ArrayRef(shape).drop_front(axis));
}

static Value buildInnerProduct(Layer &layer) {
  TensorExpr x = layer.getBottom();
  size_t axis = layer.getAxis(1);
  int64_t outputs = layer.getInt("num_output", 1);
  Extent inputs = countFrom(axis, x);
  TensorExpr weights = layer.getFlag("transpose", false)
                           ? layer.takeBlob({inputs, outputs})
                           : takeMatrix(layer, outputs, inputs);
  if (!layer.getFlag("bias_term", true))
    return project(x, axis, weights);
  return project(x, axis, weights, {layer.takeBlob({outputs})});
}

static Value buildEmbed(Layer &layer) {
  int64_t outputs = layer.getInt("num_output", 1);
  TensorExpr indices = layer.getBottom().toInt64();
  if (failed(layer.graph.require(indices >= 0, "an index is negative")))
    return {};
  TensorExpr rows = layer.takeBlob({layer.getInt("input_dim", 1), outputs})
                        .gather(0, indices);
  return layer.getFlag("bias_term", true) ? rows + layer.takeBlob({outputs})
                                          : rows;
}

static Value buildParameter(Layer &layer) {
  return layer.takeBlob(
      llvm::to_vector_of<Extent>(layer.getInts("shape.dim", 0)));
}

/// Scale and Bias, whose operand is a second bottom or a blob.
static Value buildAffine(Layer &layer) {
  TensorExpr x = layer.getBottom();
  Shape shape = x.shape();
  bool isLearned = layer.getNumBottoms() == 1;
  int64_t count = layer.getInt("num_axes", -1, 1);
  if (!isLearned)
    count = std::ssize(layer.getBottom(1).shape());
  layer.ignore("axis");
  size_t axis = count == 0 ? 0 : layer.getAxis(1);
  size_t rest = shape.size() - axis, covered = count < 0 ? rest : count;
  if (covered > rest)
    return layer.fail("the operand's " + Twine(covered) +
                      " axes reach past the bottom's last");
  ArrayRef<Extent> part = ArrayRef(shape).slice(axis, covered);
  TensorExpr operand = isLearned ? layer.takeBlob(part) : layer.getBottom(1);
  if (!operand || failed(nn::requireShape(operand, part, "the operand")))
    return {};
  operand = operand.appendAxes(rest - covered);
  if (layer.node.getOpType() == "Bias")
    return x + operand;
  x = x * operand;
  if (layer.getFlag("bias_term", false))
    x = x + layer.takeBlob(part).appendAxes(rest - covered);
  return x;
}

/// The next blob: one value, or one for each channel of `x`.
static TensorExpr takePerChannel(Layer &layer, const TensorExpr &x,
                                 bool isShared) {
  Shape shape = x.shape();
  return isShared ? layer.takeBlob({})
                  : layer.takeBlob({shape[1]}).appendAxes(shape.size() - 2);
}

static Value buildPReLU(Layer &layer) {
  TensorExpr x = layer.getBottom();
  return OnnxOp(layer.node, "PRelu")
      .apply({x, takePerChannel(layer, x,
                                layer.getFlag("channel_shared", false))});
}

static Value buildNormalize(Layer &layer) {
  TensorExpr x = layer.getBottom();
  SmallVector<int64_t> axes = getAxesFrom(1, x);
  if (!layer.getFlag("across_spatial", true))
    axes = {1};
  TensorExpr squares = (x * x).reduce("sum", axes, /*keepDims=*/true);
  return x / (squares + layer.getFloat("eps", 1e-10F)).apply("sqrt") *
         takePerChannel(layer, x, layer.getFlag("channel_shared", true));
}

static std::vector<float> readFloats(Value constant) {
  ArrayRef<char> bytes = nn::getBytes(nn::getConstant(constant));
  std::vector<float> values(bytes.size() / sizeof(float));
  llvm::copy(bytes, reinterpret_cast<char *>(values.data()));
  return values;
}

static Value buildBatchNorm(Layer &layer) {
  layer.ignore("moving_average_fraction");
  TensorExpr x = layer.getBottom();
  Shape shape = x.shape();
  if (shape.size() == 1)
    x = x.appendAxes(1);
  Extent channels = shape.size() == 1 ? 1 : shape[1];
  float epsilon = layer.getFloat("eps", 1e-5F);
  TensorExpr means = layer.takeBlob({channels}),
             variances = layer.takeBlob({channels}),
             weight = layer.takeBlob({1});
  if (!means || !variances || !weight)
    return {};
  if (!layer.getFlag("use_global_stats", true)) {
    SmallVector<int64_t> axes = getAxesFrom(1, x);
    axes[0] = 0;
    x = x - x.reduce("mean", axes, /*keepDims=*/true);
    TensorExpr variance = (x * x).reduce("mean", axes, /*keepDims=*/true);
    return (x / (variance + epsilon).apply("sqrt")).reshape(shape);
  }

  // The statistics are running sums, and the third blob is their total weight.
  float total = readFloats(weight).front(), factor = total == 0 ? 0 : 1 / total;
  auto rescale = [&](Value blob, float scale, float ifZero) {
    std::vector<float> values = readFloats(blob);
    for (float &value : values)
      value = scale == 0 ? ifZero : value * scale;
    return layer.makeList(values);
  };
  return x
      .apply("batch_norm",
             {rescale(means, 0, 1), rescale(means, 0, 0),
              rescale(means, factor, 0), rescale(variances, factor, 0)},
             {layer.graph.intAttr("axis", 1),
              layer.graph.floatAttr("epsilon", epsilon)})
      .reshape(shape);
}

/// LSTM and RNN. The bottoms are the sequence, a flag for each step that is 0
/// where a sequence starts, perhaps a static input, and perhaps the states.
static Value buildRecurrent(Layer &layer) {
  layer.ignore("debug_info");
  bool isLSTM = layer.node.getOpType() == "LSTM",
       isExposed = layer.getFlag("expose_hidden", false);
  size_t numStates = isLSTM ? 2 : 1, numExposed = isExposed ? numStates : 0;
  if (layer.getNumBottoms() < 2 + numExposed)
    return layer.fail("'expose_hidden' needs a bottom for each state");
  bool hasStatic = layer.getNumBottoms() > 2 + numExposed;
  int64_t size = layer.getInt("num_output", 1),
          width = isLSTM ? 4 * size : size;
  TensorExpr x = layer.getBottom(), goesOn = layer.getBottom(1);
  Extent steps = x.shape()[0], batch = x.shape()[1];
  if (failed(nn::requireShape(goesOn, {steps, batch}, "bottom 1")))
    return {};

  TensorExpr inputWeights = takeMatrix(layer, width, countFrom(2, x));
  TensorExpr drive = project(x, 2, inputWeights, {layer.takeBlob({width})});
  if (hasStatic) {
    TensorExpr fixed = layer.getBottom(2);
    if (fixed.shape().empty())
      return layer.fail("the static input is a scalar");
    drive =
        drive + project(fixed, 1, takeMatrix(layer, width, countFrom(1, fixed)))
                    .reshape({batch, width});
  }
  TensorExpr stateWeights = takeMatrix(layer, width, size);
  SmallVector<Value> states(numStates, x.like(0).broadcast({batch, size}));
  for (size_t i = 0; i < numExposed; ++i) {
    TensorExpr state = layer.getBottom(2 + hasStatic + i);
    if (failed(nn::requireShape(state, {1, batch, size}, "a state")))
      return {};
    states[i] = state.at(0, 0);
  }
  if (!drive || !stateWeights || llvm::is_contained(states, Value()))
    return {};

  auto step = [&](GraphBuilder &graph, Value time,
                  ArrayRef<Value> carried) -> FailureOr<nn::LoopStep> {
    TensorExpr keep = TensorExpr(graph, goesOn).gather(0, time).appendAxes(1);
    TensorExpr sums = project(keep * carried[0], 1, stateWeights) +
                      TensorExpr(graph, drive).gather(0, time);
    auto gate = [&](int64_t index, StringRef activation) {
      return sums.slice(1, index * size, size).apply(activation);
    };
    SmallVector<Value> next;
    if (isLSTM) {
      TensorExpr cell = keep * gate(1, "sigmoid") * carried[1] +
                        gate(0, "sigmoid") * gate(3, "tanh");
      next = {gate(2, "sigmoid") * cell.apply("tanh"), cell};
    } else {
      next = {gate(0, "tanh")};
    }
    if (!next[0])
      return failure();
    return nn::LoopStep{Value(), next, {next[0]}};
  };
  Value count =
      TensorExpr::of(layer.graph, steps, layer.graph.getBuilder().getI64Type());
  auto results = nn::buildLoop(layer.graph, count, Value(), states, step);
  if (failed(results))
    return {};
  for (size_t i = 0; i < numExposed; ++i)
    layer.setTop(1 + i, x.like((*results)[i]).reshape({1, batch, size}));
  TensorExpr hidden = x.like(results->back()).reshape({steps, batch, size});
  if (isLSTM)
    return hidden;
  TensorExpr outputWeights = takeMatrix(layer, size, size);
  return project(hidden, 2, outputWeights, {layer.takeBlob({size})})
      .apply("tanh");
}

std::vector<LayerEntry> caffe_frontend::getLearnedLayers() {
  return {
      {"BatchNorm", "batch_norm", buildBatchNorm, 1},
      {"Bias", "bias", buildAffine},
      {"Embed", "embed", buildEmbed},
      {"InnerProduct", "inner_product", buildInnerProduct, 1},
      {"LSTM", "recurrent", buildRecurrent, 2, 2},
      {"Normalize", "norm", buildNormalize, 2},
      {"PReLU", "prelu", buildPReLU, 2},
      {"Parameter", "parameter", buildParameter, 0, 0},
      {"RNN", "recurrent", buildRecurrent, 2, 2},
      {"Scale", "scale", buildAffine},
  };
}
