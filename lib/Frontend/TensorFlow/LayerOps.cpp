// Biases, normalizations, losses, fake quantization and recurrent cells.

#include "Ops.h"
#include "tenon/Dialect/NN/ControlFlow.h"

using namespace tenon;
using namespace tenon::tf_frontend;

static TensorExpr parseBiasAdd(Node &node) {
  TensorExpr x = readInput(node, 0), bias = readRanked(node, 1, 1);
  if (readChannelsLast(node, 4) || getRank(x) <= 2)
    return x + bias;
  return x + bias.appendAxes(getRank(x) - 2);
}

static LogicalResult parseBatchNorm(Node &node) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr x = readInput(node, 0);
  TensorExpr mean = readInput(node, 3), variance = readInput(node, 4);
  int64_t rank = getRank(x);
  if (rank != 4 && rank != 5)
    return node.error() << "the input must have rank 4 or 5";
  int64_t axis = readChannelsLast(node, rank) ? rank - 1 : 1;
  double factor = node.getFloat("exponential_avg_factor", 1);
  SmallVector<Value> results{Value(), mean, variance};
  if (node.getInt("is_training", 1)) {
    auto others = llvm::to_vector(llvm::seq(rank));
    others.erase(others.begin() + axis);
    auto update = [&](TensorExpr running, TensorExpr batch) {
      return factor == 1 ? batch : running * (1 - factor) + batch * factor;
    };
    TensorExpr batchMean = x.reduce("mean", others);
    TensorExpr centered = x - batchMean.appendAxes(rank - 1 - axis);
    TensorExpr batchVariance = (centered * centered).reduce("mean", others);
    // The variance that is given out is the unbiased one.
    Extent count = 1;
    for (int64_t other : others)
      count = count * x.shape()[other];
    results[1] = update(mean, batchMean);
    results[2] =
        update(variance, batchVariance * count / Extent::max(count - 1, 1));
    mean = batchMean;
    variance = batchVariance;
  }
  results[0] = x.apply(
      "batch_norm", {readInput(node, 1), readInput(node, 2), mean, variance},
      {graph.intAttr("axis", axis),
       graph.floatAttr("epsilon", node.getFloat("epsilon", 1e-4))});
  return node.setOutputs(results);
}

static TensorExpr parseLocalResponse(Node &node) {
  int64_t radius = node.getInt("depth_radius", 5);
  if (radius < 0 || radius > INT_MAX)
    return refuse(node, "'depth_radius' is out of range");
  int64_t size = 2 * radius + 1;
  return toChannelsLast(OnnxOp(node, "LRN")
                            .setInt("size", size)
                            .setFloat("alpha", node.getFloat("alpha", 1) *
                                                   static_cast<double>(size))
                            .setFloat("beta", node.getFloat("beta", 0.5))
                            .setFloat("bias", node.getFloat("bias", 1))
                            .apply({toChannelsFirst(readRanked(node, 0, 4))}));
}

static TensorExpr parseSoftmax(Node &node) {
  return OnnxOp(node, node.getOpType()).apply({node.getInput(0)});
}

static LogicalResult parseCrossEntropy(Node &node) {
  TensorExpr logits = readRanked(node, 0, 2);
  bool isSparse = node.getOpType().starts_with("Sparse");
  TensorExpr labels = readRanked(node, 1, isSparse ? 1 : 2);
  if (!logits || !labels)
    return failure();
  TensorExpr logs = logSoftmax(logits, 1), loss = logs;
  if (isSparse) {
    labels = labels.toInt64().appendAxes(1);
    if (failed(node.getGraph().require(labels >= 0, "a label is negative")))
      return failure();
    loss = gatherElements(logs, labels, 1);
    labels = labels.equals(TensorExpr::iota(node.getGraph(), logits.shape()[1]))
                 .to(logits.type());
  } else {
    loss = labels * logs;
  }
  return node.setOutputs(
      SmallVector<Value>{-loss.reduce("sum", 1), logs.apply("exp") - labels});
}

static TensorExpr parseFakeQuant(Node &node) {
  TensorExpr x = readInput(node, 0);
  bool isFixed = node.getOpType().ends_with("Args");
  TensorExpr low =
      isFixed ? x.like(node.getFloat("min", -6)) : readInput(node, 1);
  TensorExpr high =
      isFixed ? x.like(node.getFloat("max", 6)) : readInput(node, 2);
  int64_t bits = node.getInt("num_bits", 8);
  if (bits < 2 || bits > 16)
    return refuse(node, "'num_bits' must be from 2 to 16");
  double first = node.getInt("narrow_range", 0) ? 1 : 0, last = (1 << bits) - 1;
  auto round = [](TensorExpr value) { return (value + 0.5).apply("floor"); };
  // The range moves so that 0 is one of its steps.
  TensorExpr scale = (high - low) / (last - first);
  TensorExpr zero = round((first - low / scale).clamp(first, last));
  TensorExpr start = (first - zero) * scale, end = (last - zero) * scale;
  TensorExpr steps =
      round((x.clamp(start, end) - start) * ((last - first) / (high - low)));
  return (low.equals(0) & high.equals(0)).select(0, steps * scale + start);
}

/// One step, from the weights at inputs `first` and on. Gives the op's outputs.
static SmallVector<Value> buildLstmCell(Node &node, size_t first, TensorExpr x,
                                        TensorExpr state, TensorExpr hidden) {
  auto read = [&](size_t i) { return x.like(node.getInput(first + i)); };
  bool isV2 = node.getOpType().ends_with("V2");
  Extent size = state.shape()[1];
  TensorExpr gates = x.concat(1, {hidden}).apply("matmul", {read(0), read(4)});
  if (gates && failed(requireEqual(x.getGraph(), gates.shape().back(), size * 4,
                                   "the weights have {0} columns, not {1}")))
    return {Value()};
  bool peeps = node.getInt("use_peephole", 0);
  auto gate = [&](int64_t position) {
    return gates.slice(1, size * position, size);
  };
  auto open = [&](TensorExpr sum, TensorExpr cell, TensorExpr peephole) {
    return (peeps ? sum + cell * peephole : sum).apply("sigmoid");
  };
  TensorExpr input = open(gate(0), state, read(1));
  TensorExpr forget =
      open(isV2 ? gate(1) : gate(2) + node.getFloat("forget_bias", 1), state,
           read(2));
  TensorExpr candidate = gate(isV2 ? 2 : 1).apply("tanh");
  state = candidate * input + state * forget;
  if (double clip = node.getFloat("cell_clip", isV2 ? 0 : 3); clip > 0)
    state = state.clamp(-clip, clip);
  TensorExpr output = open(gate(3), state, read(3));
  TensorExpr squashed = state.apply("tanh");
  return {input, state, forget, output, candidate, squashed, squashed * output};
}

static LogicalResult parseLstmCell(Node &node) {
  TensorExpr x = readRanked(node, 0, 2), state = readRanked(node, 1, 2);
  TensorExpr hidden = readRanked(node, 2, 2);
  if (!x || !state || !hidden || !readRanked(node, 3, 2))
    return failure();
  return node.setOutputs(buildLstmCell(node, 3, x, state, hidden));
}

static LogicalResult parseBlockLstm(Node &node) {
  GraphBuilder &graph = node.getGraph();
  FailureOr<Extent> count = readSize(node, 0, "seq_len_max");
  TensorExpr x = readRanked(node, 1, 3), state = readRanked(node, 2, 2);
  TensorExpr hidden = readRanked(node, 3, 2);
  if (failed(count) || !x || !state || !hidden || !readRanked(node, 4, 2))
    return failure();
  auto step = [&](GraphBuilder &inner, Value time,
                  ArrayRef<Value> carried) -> FailureOr<nn::LoopStep> {
    SmallVector<Value> cell =
        buildLstmCell(node, 4, TensorExpr(inner, x).gather(0, time),
                      {inner, carried[0]}, {inner, carried[1]});
    if (llvm::is_contained(cell, Value()))
      return failure();
    return nn::LoopStep{Value(), {cell[1], cell.back()}, cell};
  };
  FailureOr<SmallVector<Value>> results = nn::buildLoop(
      graph, TensorExpr::of(graph, *count, graph.getBuilder().getI64Type()),
      Value(), {state, hidden}, step);
  if (failed(results))
    return failure();
  SmallVector<Value> outputs;
  for (Value stack : llvm::drop_begin(*results, 2))
    outputs.push_back(x.like(stack)
                          .reshape({*count, state.shape()[0], state.shape()[1]})
                          .pad(0, 0, x.shape()[0] - *count));
  return node.setOutputs(outputs);
}

static LogicalResult parseGruCell(Node &node) {
  TensorExpr x = readRanked(node, 0, 2), hidden = readRanked(node, 1, 2);
  auto project = [&](TensorExpr state, size_t weights) {
    return x.concat(1, {state})
        .apply("matmul",
               {readRanked(node, weights, 2), readInput(node, weights + 2)});
  };
  TensorExpr gates = project(hidden, 2).apply("sigmoid");
  if (!gates)
    return failure();
  Extent size = hidden.shape()[1];
  if (failed(requireEqual(node.getGraph(), gates.shape()[1], size * 2,
                          "the weights have {0} columns, not {1}")))
    return failure();
  TensorExpr reset = gates.slice(1, 0, size),
             update = gates.slice(1, size, size);
  TensorExpr candidate = project(hidden * reset, 3).apply("tanh");
  return node.setOutputs(SmallVector<Value>{
      reset, update, candidate, update * (hidden - candidate) + candidate});
}

std::vector<OpEntry> tf_frontend::getLayerOps() {
  constexpr StringLiteral noReserve = "No `reserve_space` outputs.";
  return {{"BiasAdd", 2, parseBiasAdd},
          {"BiasAddV1", 2, parseBiasAdd},
          {"BlockLSTM", 9, parseBlockLstm},
          {"BlockLSTMV2", 9, parseBlockLstm},
          {"FakeQuantWithMinMaxArgs", 1, parseFakeQuant},
          {"FakeQuantWithMinMaxVars", 3, parseFakeQuant},
          {"FakeQuantWithMinMaxVarsPerChannel", 3, parseFakeQuant},
          {"FusedBatchNorm", 5, parseBatchNorm, noReserve},
          {"FusedBatchNormV2", 5, parseBatchNorm, noReserve},
          {"FusedBatchNormV3", 5, parseBatchNorm, noReserve},
          {"GRUBlockCell", 6, parseGruCell},
          {"LRN", 1, parseLocalResponse},
          {"LSTMBlockCell", 8, parseLstmCell},
          {"LogSoftmax", 1, parseSoftmax},
          {"Softmax", 1, parseSoftmax},
          {"SoftmaxCrossEntropyWithLogits", 2, parseCrossEntropy},
          {"SparseSoftmaxCrossEntropyWithLogits", 2, parseCrossEntropy}};
}
