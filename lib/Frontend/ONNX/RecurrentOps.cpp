// RNN, GRU, LSTM and DynamicQuantizeLSTM. The inputs of all steps are projected
// in one product, so the loop multiplies only by the recurrent weights.

#include "Flow.h"
#include "Microsoft.h"
#include "tenon/Dialect/QNN/QNN.h"

using namespace tenon;
using namespace tenon::onnx_frontend;
using nn::TensorExpr;

using Values = SmallVector<Value>;
using Activation = std::function<TensorExpr(TensorExpr)>;
/// Multiplies a matrix by one direction's weights.
using Projection = std::function<TensorExpr(TensorExpr)>;

//===----------------------------------------------------------------------===//
// Activations
//===----------------------------------------------------------------------===//

/// Takes the function's parameters from the front of `alphas` and `betas`. Null
/// if the name is not known.
static Activation makeActivation(StringRef given, ArrayRef<double> &alphas,
                                 ArrayRef<double> &betas) {
  auto next = [](ArrayRef<double> &list, double fallback) {
    return list.empty() ? fallback : list.consume_front();
  };
  std::string name = given.lower();
  if (name == "relu" || name == "tanh" || name == "sigmoid")
    return [name](TensorExpr x) { return x.apply(name); };
  if (name == "affine")
    return [a = next(alphas, 1), b = next(betas, 0)](TensorExpr x) {
      return a * x + b;
    };
  if (name == "leakyrelu")
    return [a = next(alphas, 0.01)](TensorExpr x) {
      return (x < 0).select(a * x, x);
    };
  if (name == "thresholdedrelu")
    return [a = next(alphas, 1)](TensorExpr x) { return (x < a).select(0, x); };
  if (name == "scaledtanh")
    return [a = next(alphas, 1), b = next(betas, 1)](TensorExpr x) {
      return a * (b * x).apply("tanh");
    };
  if (name == "hardsigmoid")
    return [a = next(alphas, 0.2), b = next(betas, 0.5)](TensorExpr x) {
      return (a * x + b).clamp(0, 1);
    };
  if (name == "elu")
    return [a = next(alphas, 1)](TensorExpr x) {
      return (x < 0).select(a * x.apply("expm1"), x);
    };
  if (name == "softsign")
    return [](TensorExpr x) { return x / (1 + x.apply("abs")); };
  if (name == "softplus")
    return [](TensorExpr x) {
      return x.max(0) + (-x.apply("abs")).apply("exp").apply("log1p");
    };
  return {};
}

/// The functions of the first direction, then those of the second.
static FailureOr<std::vector<Activation>>
readActivations(Node &node, ArrayRef<StringRef> standard, size_t directions) {
  SmallVector<StringRef> names(standard);
  names.append(standard.begin(), standard.end());
  if (node.hasAttribute("activations"))
    names = node.getStrings("activations");
  size_t count = directions * standard.size();
  // The standard's own default for RNN names two, whatever the direction.
  if (names.size() != count && names.size() != 2 * standard.size())
    return node.error() << "'activations' must have " << count
                        << " entries, but has " << names.size();
  SmallVector<double> alphas =
      node.getFloats("activation_alpha", ArrayRef<double>());
  SmallVector<double> betas =
      node.getFloats("activation_beta", ArrayRef<double>());
  ArrayRef<double> alphasLeft = alphas, betasLeft = betas;
  std::vector<Activation> functions;
  for (StringRef name : names)
    if (!functions.emplace_back(makeActivation(name, alphasLeft, betasLeft)))
      return node.error() << "the activation '" << name << "' is not known";
  return functions;
}

//===----------------------------------------------------------------------===//
// Cells
//===----------------------------------------------------------------------===//

namespace {
/// One direction of a layer.
struct Direction {
  /// Columns [first, first + count) of the gates that lie along the last axis.
  TensorExpr gates(const TensorExpr &all, int64_t first,
                   int64_t count = 1) const {
    return all ? all.slice(all.shape().size() - 1, first * hidden,
                           count * hidden)
               : all;
  }
  /// Applies function `which` to a gate.
  TensorExpr activate(size_t which, const TensorExpr &x) const {
    return functions[which](clip ? x.clamp(-*clip, *clip) : x);
  }

  Extent hidden;
  std::optional<double> clip;
  ArrayRef<Activation> functions;
  /// A hidden x gates matrix, which is null if quantized, and two lists.
  TensorExpr recurrence, inputBias, recurrentBias;
  /// Null if there are none.
  TensorExpr peepholes;
  /// The product with all of `recurrence`.
  Projection recall;
};

struct Cell {
  /// What is added to the projected inputs.
  Value bias;
  /// Gives the next states, of which the first is the step's output.
  std::function<Values(TensorExpr projected, ArrayRef<TensorExpr> states)> step;
};

struct LayerKind {
  int64_t numGates;
  size_t numStates;
  SmallVector<StringRef> activations;
  Cell (*makeCell)(Node &, const Direction &);
  /// Whether the weights are 8-bit integers, with the gates on their last axis.
  bool isQuantized = false;
};
} // namespace

static Cell makeSimpleCell(Node &, const Direction &d) {
  return {d.inputBias + d.recurrentBias,
          [&d](TensorExpr x, ArrayRef<TensorExpr> states) -> Values {
            return {d.activate(0, d.recall(states[0]) + x)};
          }};
}

// The gates are in the order update, reset, hidden.
static Cell makeGruCell(Node &node, const Direction &d) {
  bool resetsAfter = node.getInt("linear_before_reset", 0);
  TensorExpr outer = d.gates(d.recurrence, 0, 2);
  TensorExpr inner = d.gates(d.recurrence, 2);
  TensorExpr innerBias = d.gates(d.recurrentBias, 2);
  TensorExpr hoisted = resetsAfter
                           ? d.gates(d.recurrentBias, 0, 2).pad(0, 0, d.hidden)
                           : d.recurrentBias;
  return {d.inputBias + hoisted,
          [=, &d](TensorExpr x, ArrayRef<TensorExpr> states) -> Values {
            TensorExpr h = states[0];
            TensorExpr both =
                d.activate(0, h.apply("matmul", {outer}) + d.gates(x, 0, 2));
            TensorExpr update = d.gates(both, 0), reset = d.gates(both, 1);
            TensorExpr recalled =
                resetsAfter ? reset * h.apply("matmul", {inner, innerBias})
                            : (reset * h).apply("matmul", {inner});
            TensorExpr fresh = d.activate(1, recalled + d.gates(x, 2));
            return {(1 - update) * fresh + update * h};
          }};
}

// The gates are in the order input, output, forget, cell.
static Cell makeLstmCell(Node &node, const Direction &d) {
  bool isCoupled = node.getInt("input_forget", 0);
  return {d.inputBias + d.recurrentBias,
          [=, &d](TensorExpr x, ArrayRef<TensorExpr> states) -> Values {
            TensorExpr all = d.recall(states[0]) + x;
            auto gate = [&](int64_t which, const TensorExpr &cell) {
              TensorExpr sum = d.gates(all, which);
              return d.activate(
                  0,
                  d.peepholes ? sum + d.gates(d.peepholes, which) * cell : sum);
            };
            TensorExpr input = gate(0, states[1]);
            TensorExpr forget = isCoupled ? 1 - input : gate(2, states[1]);
            TensorExpr cell =
                forget * states[1] + input * d.activate(1, d.gates(all, 3));
            return {gate(1, cell) * d.functions[2](cell), cell};
          }};
}

//===----------------------------------------------------------------------===//
// Layers
//===----------------------------------------------------------------------===//

/// Runs one direction over `projected`, which is steps x batch x gates. Gives
/// the last states and then, if `keepsSteps`, the outputs of all steps.
static FailureOr<Values> runSteps(const Cell &cell, const TensorExpr &projected,
                                  ArrayRef<Value> initial,
                                  const TensorExpr &lengths, bool isReversed,
                                  bool keepsSteps) {
  if (!projected || llvm::is_contained(initial, Value()))
    return failure();
  Extent steps = projected.shape()[0];
  auto step = [&](GraphBuilder &graph, Value iteration,
                  ArrayRef<Value> carried) -> FailureOr<nn::LoopStep> {
    TensorExpr time(graph, iteration);
    if (isReversed)
      time = Extent(steps - 1) - time;
    SmallVector<TensorExpr> states;
    for (Value state : carried)
      states.emplace_back(graph, state);
    Values next = cell.step(
        steps == 1 ? projected.at(0, 0) : projected.gather(0, time), states);
    Value output = next[0];
    if (lengths) {
      TensorExpr isLive = time < lengths;
      output = isLive.select(output, 0);
      for (auto [state, before] : llvm::zip_equal(next, carried))
        state = isLive.select(state, before);
    }
    return nn::LoopStep{{}, next, Values(keepsSteps, output)};
  };

  GraphBuilder &graph = projected.getGraph();
  if (steps != 1)
    return nn::buildLoop(graph, graph.extents(steps), {}, initial, step);
  // Streaming models take one step in each run.
  nn::LoopStep only =
      *step(graph, graph.scalar(0, graph.getBuilder().getI64Type()), initial);
  for (Value output : only.stacked) {
    Shape shape = getShape(initial[0]);
    shape.insert(shape.begin(), 1);
    only.carried.push_back(graph.reshape(output, shape));
  }
  return only.carried;
}

/// The product with direction `d` of 8-bit weights, whose scales are input
/// `index` and whose zero points follow. The other side is quantized on the
/// way.
static Projection projectQuantized(Node &node, TensorExpr weights, size_t index,
                                   int64_t d) {
  Shape shape = weights.shape();
  auto read = [&](size_t which) {
    bool isPerGate = node.hasInput(which) && getRank(node.getInput(which)) == 2;
    return takeWeights(
        getShapedInput(node, which,
                       isPerGate ? Shape{shape[0], shape[2]} : Shape{shape[0]}),
        d);
  };
  return [&node, codes = takeWeights(weights, d), scale = read(index),
          zeroPoint = read(index + 1)](TensorExpr x) {
    DynamicallyQuantized input(node, x);
    TensorExpr sums = x.like(
        qnn::IntegerProduct{input.values, codes, input.zeroPoint, zeroPoint}
            .buildMatMul(x.getGraph()));
    return toFloat32(sums) * (input.scale * scale);
  };
}

static LogicalResult parseLayer(Node &node, const LayerKind &kind) {
  GraphBuilder &graph = node.getGraph();
  node.ignoreAttribute("output_sequence");
  StringRef way = node.getString("direction", "forward");
  if (way != "forward" && way != "reverse" && way != "bidirectional")
    return node.error() << "the direction '" << way << "' is not known";
  int64_t directions = way == "bidirectional" ? 2 : 1;
  int64_t layout = node.getInt("layout", 0);
  if (layout != 0 && layout != 1)
    return node.error() << "'layout' must be 0 or 1, but is " << layout;
  std::optional<double> clip;
  if (node.hasAttribute("clip"))
    clip = node.getFloat("clip");
  FailureOr<std::vector<Activation>> functions =
      readActivations(node, kind.activations, directions);
  if (failed(functions) || !node.getInput(0) || !node.getInput(1) ||
      !node.getInput(2))
    return failure();
  for (size_t index : {0, 2})
    if (getRank(node.getInput(index)) != 3)
      return node.error() << "'" << node.getInputName(index)
                          << "' must have 3 axes, but is "
                          << nn::describeType(node.getInput(index).getType());

  auto swapLayout = [&](const TensorExpr &tensor) {
    return layout ? tensor.transpose({1, 0, 2}) : tensor;
  };
  TensorExpr x = swapLayout({graph, node.getInput(0)});
  Extent steps = x.shape()[0], batch = x.shape()[1], width = x.shape()[2];
  Extent hidden = node.hasAttribute("hidden_size")
                      ? Extent(node.getInt("hidden_size"))
                      : getShape(node.getInput(2))[kind.isQuantized ? 1 : 2];
  Extent gates = kind.numGates * hidden;
  bool isValid = true;
  // An input that is left out is all zeros.
  auto read = [&](size_t index, ArrayRef<Extent> shape) -> TensorExpr {
    TensorExpr input(graph, node.getOptionalInput(index));
    isValid =
        isValid &&
        (!input || succeeded(requireSameExtents(node, input.shape(), shape,
                                                "'" + node.getInputName(index) +
                                                    "' has the wrong shape")));
    if (!isValid)
      return {graph, Value()};
    return input ? input.reshape(shape) : x.like(0).broadcast(shape);
  };
  auto readWeights = [&](size_t index, const Extent &depth) {
    return kind.isQuantized ? read(index, {directions, depth, gates})
                            : read(index, {directions, gates, depth});
  };
  TensorExpr weights = readWeights(1, width),
             recurrence = readWeights(2, hidden);
  TensorExpr biases = read(3, {directions, 2 * gates});
  TensorExpr lengths(graph, Value()), peepholes(graph, Value());
  if (node.hasInput(4))
    lengths = read(4, {batch}).toInt64().appendAxes(1);
  SmallVector<TensorExpr> initial;
  for (size_t state = 0; state < kind.numStates; ++state)
    initial.push_back(
        swapLayout(read(5 + state, {layout ? batch : directions,
                                    layout ? directions : batch, hidden})));
  if (node.hasInput(7))
    peepholes = read(7, {directions, 3 * hidden});
  if (!isValid ||
      (lengths && failed(graph.require((lengths >= 0) & (lengths <= steps),
                                       "a sequence length is out of range"))))
    return failure();

  // For the steps and for each state, a part from each direction.
  SmallVector<Values> outputs(1 + kind.numStates);
  for (int64_t d = 0; d < directions; ++d) {
    Direction direction{
        hidden,
        clip,
        ArrayRef(*functions).drop_front(d * kind.activations.size()),
        kind.isQuantized ? x.like(Value())
                         : recurrence.at(0, d).transpose({1, 0}),
        biases.at(0, d).slice(0, 0, gates),
        biases.at(0, d).slice(0, gates, gates),
        peepholes.at(0, d)};
    direction.recall = [&](TensorExpr state) {
      return state.apply("matmul", {direction.recurrence});
    };
    if (kind.isQuantized)
      direction.recall = projectQuantized(node, recurrence, 10, d);
    Cell cell = kind.makeCell(node, direction);
    TensorExpr rows = x.reshape({steps * batch, width});
    TensorExpr projected =
        kind.isQuantized
            ? projectQuantized(node, weights, 8, d)(rows) + cell.bias
            : rows.apply("matmul",
                         {weights.at(0, d).transpose({1, 0}), cell.bias});
    projected = projected.reshape({steps, batch, gates});
    Values start;
    for (const TensorExpr &state : initial)
      start.push_back(state.at(0, d));
    FailureOr<Values> results =
        runSteps(cell, projected, start, lengths, d == 1 || way == "reverse",
                 node.isOutputUsed(0));
    if (failed(results))
      return failure();
    for (size_t state = 0; state < kind.numStates; ++state) {
      TensorExpr last(graph, (*results)[state]);
      // The specification leaves an empty sequence open; runtimes give zeros.
      if (lengths)
        last = (lengths > 0).select(last, 0);
      outputs[1 + state].push_back(last.reshape({1, batch, hidden}));
    }
    if (!node.isOutputUsed(0))
      continue;
    TensorExpr all(graph, results->back());
    if (d == 1 || way == "reverse")
      all = all.slice(0, steps - 1, steps, -1);
    outputs[0].push_back(all.reshape({steps, 1, batch, hidden}));
  }

  for (auto [index, parts] : llvm::enumerate(outputs)) {
    if (!node.isOutputUsed(index))
      continue;
    TensorExpr joined(graph, graph.create("concat", parts,
                                          graph.intAttr("axis", index == 0)));
    if (index > 0)
      joined = swapLayout(joined);
    else if (layout)
      joined = joined.transpose({2, 0, 1, 3});
    if (failed(node.setOutput(index, joined)))
      return failure();
  }
  return success();
}

std::vector<OpEntry> onnx_frontend::getRecurrentOps() {
  auto layer = [](const LayerKind &kind) {
    return [kind](Node &node) { return parseLayer(node, kind); };
  };
  LayerKind lstm{4, 2, {"Sigmoid", "Tanh", "Tanh"}, makeLstmCell},
      quantized = lstm;
  quantized.isQuantized = true;
  return {
      {"DynamicQuantizeLSTM", 1, layer(quantized), "", microsoftDomain},
      {"GRU", 1, layer({3, 1, {"Sigmoid", "Tanh"}, makeGruCell})},
      {"LSTM", 1, layer(lstm)},
      {"RNN", 1, layer({1, 1, {"Tanh"}, makeSimpleCell})},
  };
}
