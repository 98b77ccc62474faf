// TFLite's recurrent layers. Their state is an input. If that is a variable
// tensor, the reader has added an output for its next value.

#include "FixedPoint.h"
#include "Variables.h"
#include "tenon/Dialect/NN/ControlFlow.h"

#include <cmath>

using namespace tenon;
using namespace tenon::tflite_frontend;

/// `x` times the transpose of `weights`.
static TensorExpr project(TensorExpr x, Value weights) {
  return x.apply("matmul", {x.like(weights).transpose({1, 0})});
}

static TensorExpr activateState(Node &node, TensorExpr x) {
  node.ignoreAttribute("asymmetric_quantize_inputs");
  StringRef activation = getActivation(node);
  return activation == "TANH" ? x.apply("tanh") : activate(node, x, activation);
}

/// Gives the next state, whose first tensor is also the output, from one step
/// of each sequence.
using Step = function_ref<SmallVector<Value>(ArrayRef<TensorExpr> inputs,
                                             ArrayRef<TensorExpr> state)>;

/// The output for the next value of input `index`, or -1 if it is no variable.
static int64_t findNextState(Node &node, size_t index) {
  return node.getInt(getNextStateAttr(index), -1);
}

static LogicalResult writeState(Node &node, size_t index, TensorExpr next) {
  int64_t output = findNextState(node, index);
  TensorExpr old = readInput(node, index);
  return output < 0
             ? success()
             : node.setOutput(output, next.to(old.type()).reshape(old.shape()));
}

/// Runs `step` along the first axis of `sequences`, and stacks its outputs.
/// `state` is the node's inputs from `firstState` on.
static TensorExpr scan(Node &node, ArrayRef<TensorExpr> sequences,
                       size_t firstState, ArrayRef<Value> state, Step step) {
  TensorExpr none = sequences[0].like(Value());
  if (llvm::any_of(sequences, std::logical_not()) ||
      llvm::is_contained(state, Value()))
    return none;
  auto body = [&](GraphBuilder &graph, Value time,
                  ArrayRef<Value> carried) -> FailureOr<nn::LoopStep> {
    SmallVector<TensorExpr> inputs, current;
    for (Value sequence : sequences)
      inputs.push_back(TensorExpr(graph, sequence).gather(0, time));
    for (Value value : carried)
      current.emplace_back(graph, value);
    SmallVector<Value> next = step(inputs, current);
    if (llvm::is_contained(next, Value()))
      return failure();
    return nn::LoopStep{{}, next, {next[0]}};
  };
  GraphBuilder &graph = none.getGraph();
  TensorExpr count = TensorExpr::of(graph, sequences[0].shape()[0],
                                    graph.getBuilder().getI64Type());
  auto results = nn::buildLoop(graph, count, {}, state, body);
  for (size_t i = 0; succeeded(results) && i < state.size(); ++i)
    if (failed(writeState(node, firstState + i, none.like((*results)[i]))))
      return none;
  return failed(results) ? none : none.like(results->back());
}

/// Input `index` as `[batch, units]`. The file's batch may be another than that
/// of the run, and the rows of a constant state are all alike.
static TensorExpr readState(Node &node, size_t index, const Extent &batch,
                            const Extent &units) {
  TensorExpr state = readInput(node, index).reshape({-1, units});
  if (!state || (findNextState(node, index) >= 0 &&
                 failed(nn::requireEqual(
                     node.getGraph(), state.shape()[0], batch,
                     "the state has a batch of {0}, but the input has {1}"))))
    return state.like(Value());
  if (nn::getConstant(state) && state.shape()[0] != batch)
    state = state.slice(0, 0, 1);
  return state.broadcast({batch, units});
}

/// One direction of a layer, on `[time, batch, features]`.
using Layer = std::function<TensorExpr(Node &, TensorExpr x, bool isBackward)>;

static Parser overOneStep(Layer layer) {
  return [layer = std::move(layer)](Node &node) {
    TensorExpr x = readRanked(node, 0, 2);
    if (!x)
      return failure();
    x = x.reshape({1, x.shape()[0], x.shape()[1]});
    return node.setOutput(layer(node, x, false).at(0, 0));
  };
}

static Parser overSequence(const Layer &layer, bool isBidirectional = false) {
  return [=](Node &node) {
    bool isTimeMajor = node.getInt("time_major", 0);
    auto reorder = [&](TensorExpr x) {
      return isTimeMajor ? x : x.transpose({1, 0, 2});
    };
    TensorExpr x = reorder(readRanked(node, 0, 3));
    TensorExpr forward = x ? reorder(layer(node, x, false)) : x;
    if (!isBidirectional || !forward)
      return node.setOutput(forward);
    TensorExpr backward =
        reorder(nn::flip(layer(node, nn::flip(x, 0), true), 0));
    if (node.getInt("merge_outputs", 0))
      return node.setOutput(forward.concat(2, {backward}));
    return node.setOutputs(SmallVector<Value>{forward, backward});
  };
}

static TensorExpr runRNN(Node &node, TensorExpr x, bool isBackward) {
  size_t first = isBackward ? 5 : 1;
  TensorExpr recurrent = readRanked(node, first + 1, 2);
  if (!recurrent || !x)
    return x.like(Value());
  return scan(
      node, {project(x, node.getInput(first)) + node.getInput(first + 2)},
      first + 3,
      {readState(node, first + 3, x.shape()[1], recurrent.shape()[0])},
      [&](auto inputs, auto state) -> SmallVector<Value> {
        return {activateState(node, inputs[0] + project(state[0], recurrent))};
      });
}

/// Adds `features` to the history of each filter, and sums up the filters of
/// each unit with its bias.
static TensorExpr filterHistory(Node &node, TensorExpr features) {
  TensorExpr filters = readRanked(node, 2, 2);
  int64_t rank = node.getInt("rank", 0);
  if (rank < 1)
    node.error() << "the rank must be positive";
  if (!features || !filters || rank < 1)
    return features.like(Value());
  Type type = features.type();
  Extent batch = features.shape()[0], count = filters.shape()[0];
  Extent memory = filters.shape()[1];
  TensorExpr history = readState(node, 4, batch, count * memory)
                           .to(type)
                           .reshape({batch, count, memory})
                           .slice(2, 1, memory - 1)
                           .concat(2, {features.appendAxes(1)});
  if (failed(writeState(node, 4, history)))
    return features.like(Value());
  TensorExpr y =
      (history * filters.to(type))
          .reshape({batch, Extent::floorDiv(count, rank), memory * rank})
          .reduce("sum", {2});
  return node.hasInput(3) ? y + readInput(node, 3).to(type) : y;
}

static LogicalResult parseSVDF(Node &node) {
  TensorExpr features = project(readRanked(node, 0, 2), readRanked(node, 1, 2));
  return node.setOutput(activateState(node, filterHistory(node, features)));
}

static LogicalResult parseIntegerSVDF(Node &node) {
  FailureOr<Centered> x = Centered::read(node, 0);
  FailureOr<Centered> weights = Centered::read(node, 1);
  auto filters = Quantization::readUniform(node, "input", 2);
  auto state = Quantization::readUniform(node, "input", 4);
  auto to = Quantization::readUniform(node, "output", 0);
  if (failed(x) || failed(weights) || failed(filters) || failed(state) ||
      failed(to) || !readRanked(node, 0, 2) || !readRanked(node, 1, 2))
    return failure();
  Type stateType = readInput(node, 4).type();
  if (!stateType || !stateType.isInteger(16) || state->zeroPoint() != 0 ||
      filters->zeroPoint() != 0)
    return node.error() << "a quantized SVDF must have a state of 16 bits, and "
                           "no zero point in that or in its filters";
  // TFLite's integer kernel applies no activation, whichever the node names.
  node.ignoreAttribute("fused_activation_function");
  node.ignoreAttribute("asymmetric_quantize_inputs");
  TensorExpr features = rescale(project(x->values, weights->values),
                                x->scale * weights->scale / state->scale());
  return setQuantized(node,
                      rescale(filterHistory(node, word16.saturate(features)),
                              state->scale() * filters->scale() / to->scale()),
                      readInput(node, 0).type(), "NONE");
}

//===----------------------------------------------------------------------===//
// LSTM
//===----------------------------------------------------------------------===//

namespace {
/// The order of the gates in each group of inputs.
enum Gate : uint8_t { Input, Forget, Cell, Output };

/// Where one direction's inputs are. With no input gate, that is 1 less the
/// forget gate.
struct LSTMInputs {
  size_t weights = 1, state = 18;

  size_t recurrent(Gate gate) const { return weights + 4 + gate; }
  size_t peephole(Gate gate) const {
    return weights + 8 + std::min<int>(gate, 2);
  }
  size_t bias(Gate gate) const { return weights + 11 + gate; }
  size_t projection() const { return weights + 15; }
  /// Only a layer of one direction has these.
  static size_t norm(Gate gate) { return 20 + gate; }
  /// From the last, so that the input gate may be left out.
  SmallVector<Gate> getGates(Node &node) const {
    SmallVector<Gate> gates{Output, Cell, Forget};
    if (node.hasInput(weights))
      gates.push_back(Input);
    return gates;
  }
};
} // namespace

static TensorExpr clip(Node &node, TensorExpr x, StringRef option) {
  double bound = node.getFloat(option, 0);
  return bound > 0 ? x.clamp(-bound, bound) : x;
}

static TensorExpr runLSTM(Node &node, TensorExpr x, bool isBackward) {
  bool isBidirectional = node.getOpType().starts_with("BIDIRECTIONAL");
  LSTMInputs at;
  if (isBidirectional)
    at = isBackward ? LSTMInputs{18, 37} : LSTMInputs{1, 35};
  TensorExpr last = readRanked(node, at.recurrent(Output), 2);
  if (!last || !x)
    return x.like(Value());
  SmallVector<TensorExpr> sequences;
  for (Gate gate : at.getGates(node))
    sequences.push_back(project(x, node.getInput(at.weights + gate)));

  auto step = [&](ArrayRef<TensorExpr> inputs,
                  ArrayRef<TensorExpr> state) -> SmallVector<Value> {
    auto sum = [&](Gate gate, TensorExpr cell) {
      TensorExpr y = inputs[Output - gate] +
                     project(state[0], node.getInput(at.recurrent(gate)));
      if (gate != Cell && node.hasInput(at.peephole(gate)))
        y = y + cell * node.getInput(at.peephole(gate));
      if (size_t norm = LSTMInputs::norm(gate);
          !isBidirectional && node.hasInput(norm)) {
        y = y - y.reduce("mean", {1}, /*keepDims=*/true);
        TensorExpr variance = (y * y).reduce("mean", {1}, /*keepDims=*/true);
        y = y / (variance + 1e-8).apply("sqrt") * node.getInput(norm);
      }
      return y + node.getInput(at.bias(gate));
    };
    TensorExpr keep = sum(Forget, state[1]).apply("sigmoid");
    TensorExpr admit =
        inputs.size() == 4 ? sum(Input, state[1]).apply("sigmoid") : 1 - keep;
    TensorExpr cell =
        clip(node,
             keep * state[1] + admit * activateState(node, sum(Cell, state[1])),
             "cell_clip");
    TensorExpr y =
        sum(Output, cell).apply("sigmoid") * activateState(node, cell);
    node.ignoreAttribute("proj_clip");
    if (!node.hasInput(at.projection()))
      return {y, cell};
    y = project(y, node.getInput(at.projection()));
    if (Value bias = node.getOptionalInput(at.projection() + 1))
      y = y + bias;
    return {clip(node, y, "proj_clip"), cell};
  };
  return scan(node, sequences, at.state,
              {readState(node, at.state, x.shape()[1], last.shape()[1]),
               readState(node, at.state + 1, x.shape()[1], last.shape()[0])},
              step);
}

namespace {
/// The weights of one gate of an integer LSTM.
struct IntegerGate {
  static FailureOr<IntegerGate> read(Node &node, Gate gate);

  /// Adds `product` to the gate's sum. `scale` is that of the product.
  TensorExpr accumulate(TensorExpr sum, TensorExpr product,
                        double scale) const {
    auto factor = static_cast<float>(scale / sumScale);
    return word16.saturate(sum + rescale(product, factor));
  }
  TensorExpr normalize(TensorExpr sum) const;

  Centered weights, recurrent;
  TensorExpr bias;
  std::optional<Centered> peephole, norm;
  /// Sums are in Q3.12, unless a normalization brings them there.
  float sumScale = 0x1p-12F;
};
} // namespace

FailureOr<IntegerGate> IntegerGate::read(Node &node, Gate gate) {
  LSTMInputs at;
  FailureOr<Centered> weights = Centered::read(node, at.weights + gate);
  FailureOr<Centered> recurrent = Centered::read(node, at.recurrent(gate));
  if (failed(weights) || failed(recurrent))
    return failure();
  IntegerGate result{*weights, *recurrent,
                     readInput(node, at.bias(gate)).toInt64()};
  if (gate != Cell && node.hasInput(at.peephole(gate))) {
    result.peephole = Centered::read(node, at.peephole(gate));
    if (!result.peephole)
      return failure();
  }
  if (node.hasInput(LSTMInputs::norm(gate))) {
    result.norm = Centered::read(node, LSTMInputs::norm(gate));
    auto sums = Quantization::readUniform(node, "intermediate", gate);
    if (!result.norm || failed(sums))
      return failure();
    result.sumScale = sums->scale();
  }
  return result;
}

TensorExpr IntegerGate::normalize(TensorExpr sum) const {
  if (!norm || !sum)
    return sum;
  auto addUp = [](TensorExpr x) {
    return x.reduce("sum", getRank(x) - 1, /*keepDims=*/true);
  };
  // The mean has 10 fraction bits.
  TensorExpr count = sum.like(sum.shape().back()).max(1);
  TensorExpr mean = addUp(sum) * 1024 / count;
  TensorExpr variance =
      (addUp(sum * sum) * (0x1p20 / count) - mean * mean) >> 20;
  double guard = std::clamp(std::trunc(10000 * norm->scale), 1.0F, 0x1p30F);
  TensorExpr y =
      rescale(sum * 1024 - mean,
              fixedInverseRoot((variance < 1).select(guard, variance)));
  return word16.saturate(
      rescale(shiftRounded(y * norm->values + bias, 10), norm->scale * 4096));
}

/// int8 activations and weights, with gates in Q3.12 and a cell of 16 bits.
static TensorExpr runIntegerLSTM(Node &node, TensorExpr x, bool) {
  LSTMInputs at;
  TensorExpr none = x.like(Value()),
             last = readRanked(node, at.recurrent(Output), 2);
  auto from = Quantization::readUniform(node, "input", 0);
  auto stateScale = Quantization::readUniform(node, "input", at.state);
  auto cellScale = Quantization::readUniform(node, "input", at.state + 1);
  auto hidden = Quantization::readUniform(node, "intermediate", 4);
  if (!last || !x || failed(from) || failed(stateScale) || failed(cellScale) ||
      failed(hidden))
    return none;
  auto cellBits =
      static_cast<int>(std::lround(std::log2(cellScale->scale()))) + 15;
  if (!x.type().isSignlessInteger(8) || getActivation(node) != "TANH" ||
      cellBits < 0 || cellBits > 6 ||
      node.getOptionalAttribute("intermediate5.dtype")) {
    node.error() << "a quantized LSTM must have int8 inputs, 16-bit gates, the "
                    "activation TANH and a cell scale from 2^-15 to 2^-9";
    return none;
  }
  node.ignoreAttribute("asymmetric_quantize_inputs");
  auto clipTo = [&](TensorExpr steps, StringRef option, float scale) {
    double bound =
        std::trunc(static_cast<float>(node.getFloat(option, 0)) / scale);
    return bound > 0 && bound <= INT16_MAX ? steps.clamp(-bound, bound) : steps;
  };
  node.ignoreAttribute("proj_clip");
  std::optional<Centered> projection;
  if (node.hasInput(at.projection())) {
    projection = Centered::read(node, at.projection());
    if (!projection)
      return none;
  }

  SmallVector<TensorExpr> sequences;
  SmallVector<IntegerGate, 4> gates;
  for (Gate name : at.getGates(node)) {
    FailureOr<IntegerGate> gate = IntegerGate::read(node, name);
    if (failed(gate))
      return none;
    TensorExpr sum =
        project(x.toInt64() - from->zeroPoint(), gate->weights.values);
    sequences.push_back(gate->accumulate(sum.like(0),
                                         gate->norm ? sum : sum + gate->bias,
                                         gate->weights.scale * from->scale()));
    gates.push_back(*gate);
  }

  auto step = [&](ArrayRef<TensorExpr> inputs,
                  ArrayRef<TensorExpr> state) -> SmallVector<Value> {
    auto sum = [&](Gate name, TensorExpr cell) {
      const IntegerGate &gate = gates[Output - name];
      TensorExpr y =
          gate.accumulate(inputs[Output - name],
                          project(state[0].toInt64() - stateScale->zeroPoint(),
                                  gate.recurrent.values),
                          gate.recurrent.scale * stateScale->scale());
      if (gate.peephole)
        y = gate.accumulate(y, cell * gate.peephole->values,
                            std::ldexp(gate.peephole->scale, cellBits - 15));
      return gate.normalize(y);
    };
    TensorExpr keep = fixedSigmoid(sum(Forget, state[1]));
    TensorExpr admit = inputs.size() == 4 ? fixedSigmoid(sum(Input, state[1]))
                                          : INT16_MAX - keep;
    TensorExpr cell = word16.saturate(
        shiftRounded(keep * state[1], 15) +
        shiftRounded(admit * fixedTanh(sum(Cell, state[1]), 3), 15 + cellBits));
    cell = clipTo(cell, "cell_clip", cellScale->scale());
    TensorExpr y =
        rescale(fixedSigmoid(sum(Output, cell)) * fixedTanh(cell, cellBits),
                0x1p-30F / hidden->scale());
    double zero = hidden->zeroPoint();
    if (!projection)
      return {saturate(y + zero, x.type()).to(x.type()), cell};
    // On the way to a projection, TFLite negates the zero point.
    y = project(saturate(y - zero, x.type()) + zero, projection->values);
    if (Value bias = node.getOptionalInput(at.projection() + 1))
      y = y + y.like(bias).toInt64();
    y = rescale(y, projection->scale * hidden->scale() / stateScale->scale());
    y = clipTo(y + stateScale->zeroPoint(), "proj_clip", stateScale->scale());
    return {saturate(y, x.type()).to(x.type()), cell};
  };
  return scan(
      node, sequences, at.state,
      {readState(node, at.state, x.shape()[1], last.shape()[1]),
       readState(node, at.state + 1, x.shape()[1], last.shape()[0]).toInt64()},
      step);
}

std::vector<OpEntry> tflite_frontend::getRecurrentOps() {
  // Quantized weights are dequantized, but quantized activations would round in
  // other places than TFLite's do.
  auto onFloats = [](Parser parse) {
    return withHybridKernel(
        [](Node &node) -> LogicalResult {
          return node.error() << "a quantized input is not supported";
        },
        std::move(parse));
  };
  StringRef floats = "The input must be float.";
  StringRef twoWays = "The input must be float. No auxiliary input.";
  StringRef lstm =
      "Only the full kernel. With an int8 input, only 16-bit gates.";
  return {
      {"BIDIRECTIONAL_SEQUENCE_LSTM", 1, onFloats(overSequence(runLSTM, true)),
       twoWays},
      {"BIDIRECTIONAL_SEQUENCE_RNN", 9, onFloats(overSequence(runRNN, true)),
       twoWays},
      {"LSTM", 1,
       withHybridKernel(overOneStep(runIntegerLSTM), overOneStep(runLSTM)),
       lstm},
      {"RNN", 5, onFloats(overOneStep(runRNN)), floats},
      {"SVDF", 3, withHybridKernel(parseIntegerSVDF, parseSVDF),
       "With an int8 input, only a 16-bit state."},
      {"UNIDIRECTIONAL_SEQUENCE_LSTM", 1,
       withHybridKernel(overSequence(runIntegerLSTM), overSequence(runLSTM)),
       lstm},
      {"UNIDIRECTIONAL_SEQUENCE_RNN", 5, onFloats(overSequence(runRNN)),
       floats},
  };
}
