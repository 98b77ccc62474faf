// The optimisers of the domain ai.onnx.preview.training. Each takes a learning
// rate, a step count, and then its tensors, their gradients and their states.

#include "Ops.h"
#include "tenon/Dialect/NN/TensorExpr.h"

using namespace tenon;
using namespace tenon::onnx_frontend;
using nn::TensorExpr;

/// Gives what to subtract from one tensor, and updates that tensor's states.
/// The rate and the count are float64.
using Step = TensorExpr(Node &node, TensorExpr rate, TensorExpr count,
                        TensorExpr gradient,
                        MutableArrayRef<TensorExpr> states);

static TensorExpr stepAdagrad(Node &node, TensorExpr rate, TensorExpr count,
                              TensorExpr gradient,
                              MutableArrayRef<TensorExpr> states) {
  TensorExpr &squares = states[0];
  squares = squares + gradient * gradient;
  rate = rate / (1 + count * node.getFloat("decay_factor"));
  return rate.to(gradient.type()) * gradient /
         (squares.apply("sqrt") + node.getFloat("epsilon"));
}

static TensorExpr stepAdam(Node &node, TensorExpr rate, TensorExpr count,
                           TensorExpr gradient,
                           MutableArrayRef<TensorExpr> states) {
  double alpha = node.getFloat("alpha"), beta = node.getFloat("beta");
  TensorExpr &mean = states[0], &squares = states[1];
  mean = alpha * mean + (1 - alpha) * gradient;
  squares = beta * squares + (1 - beta) * gradient * gradient;
  auto getBias = [&](double decay) {
    return 1 - count.like(decay).apply("pow", {count});
  };
  TensorExpr corrected = rate * getBias(beta).apply("sqrt") / getBias(alpha);
  return (count > 0).select(corrected, rate).to(gradient.type()) * mean /
         (squares.apply("sqrt") + node.getFloat("epsilon"));
}

static TensorExpr stepMomentum(Node &node, TensorExpr rate, TensorExpr count,
                               TensorExpr gradient,
                               MutableArrayRef<TensorExpr> states) {
  StringRef mode = node.getString("mode");
  if (mode != "standard" && mode != "nesterov")
    node.error() << "'mode' must be 'standard' or 'nesterov', but is '" << mode
                 << "'";
  double alpha = node.getFloat("alpha"), beta = node.getFloat("beta");
  TensorExpr &velocity = states[0];
  velocity = alpha * velocity + (count > 0).select(beta * gradient, gradient);
  return rate.to(gradient.type()) *
         (mode == "nesterov" ? gradient + alpha * velocity : velocity);
}

static auto optimizer(Step *step, size_t numStates) {
  return [=](Node &node) -> LogicalResult {
    GraphBuilder &graph = node.getGraph();
    size_t count = node.getNumOutputs() / (1 + numStates);
    if (node.getNumOutputs() != count * (1 + numStates) ||
        node.getNumInputs() != 2 + count * (2 + numStates))
      return node.error() << "each tensor needs " << 2 + numStates
                          << " inputs and " << 1 + numStates << " outputs";
    TensorExpr rate = TensorExpr(graph, getScalarInput(node, 0)).toFloat64();
    TensorExpr steps = TensorExpr(graph, getScalarInput(node, 1)).toFloat64();
    for (size_t index : llvm::seq(count)) {
      auto getPart = [&](size_t part) {
        return TensorExpr(graph, node.getInput(2 + part * count + index));
      };
      TensorExpr x = getPart(0);
      TensorExpr gradient = getPart(1) + node.getFloat("norm_coefficient") * x;
      SmallVector<TensorExpr, 2> states;
      for (size_t state : llvm::seq(numStates))
        states.push_back(getPart(2 + state));
      x = x - step(node, rate, steps, gradient, states);
      x = x * (1 - node.getFloat("norm_coefficient_post", 0));
      states.insert(states.begin(), x);
      for (auto [part, value] : llvm::enumerate(states))
        if (failed(node.setOutput(part * count + index, value)))
          return failure();
    }
    return success();
  };
}

std::vector<OpEntry> onnx_frontend::getOptimizerOps() {
  return inDomain("ai.onnx.preview.training",
                  {
                      {"Adagrad", 1, optimizer(stepAdagrad, 1)},
                      {"Adam", 1, optimizer(stepAdam, 2)},
                      {"Momentum", 1, optimizer(stepMomentum, 1)},
                  });
}
