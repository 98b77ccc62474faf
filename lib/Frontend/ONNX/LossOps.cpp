// ONNX's loss functions.

#include "Arguments.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

/// Sets the first output to the loss of `logits`, which are logarithms of
/// probabilities with the classes on axis 1.
static LogicalResult setLoss(Node &node, TensorExpr logits) {
  GraphBuilder &graph = node.getGraph();
  StringRef reduction = node.getString("reduction");
  if (reduction != "none" && reduction != "sum" && reduction != "mean")
    return node.error() << "'reduction' must be none, sum or mean, but is '"
                        << reduction << "'";
  Shape shape = logits.shape();
  Extent classes = std::exchange(shape[1], 1);
  Shape samples = shape;
  samples.erase(samples.begin() + 1);
  TensorExpr labels = readInput(node, 1).toInt64();
  if (failed(requireShape(labels, samples, "the target")))
    return failure();

  TensorExpr isIgnored =
      node.hasAttribute("ignore_index")
          ? labels.equals(Extent(node.getInt("ignore_index")))
          : TensorExpr::of(graph, 0, graph.getBuilder().getI1Type());
  labels = isIgnored.select(0, labels);
  if (failed(graph.require(labels >= 0, "a label is negative")))
    return failure();
  TensorExpr weights = logits.like(1).broadcast(samples);
  if (node.hasInput(2)) {
    TensorExpr byClass = readInput(node, 2);
    if (failed(requireShape(byClass, classes, "the weights")))
      return failure();
    weights = byClass.gather(0, labels);
  }

  TensorExpr picked =
      gatherElements(logits, labels.reshape(shape), 1).reshape(samples);
  TensorExpr loss = isIgnored.select(0, -picked * weights);
  if (reduction == "none")
    return node.setOutput(loss);
  // In float64, the sum does not overflow where the mean does not.
  if (reduction == "mean") {
    TensorExpr total = flatten(isIgnored.select(0, weights)).reduce("sum", 0);
    return node.setOutput(flatten(loss.toFloat64())
                              .reduce("sum", 0)
                              .apply("div", {total.toFloat64()})
                              .to(logits.type()));
  }
  return node.setOutput(flatten(loss).reduce("sum", 0));
}

static auto loss(bool takesScores) {
  return requireFloats([takesScores](Node &node) -> LogicalResult {
    TensorExpr x = readInput(node, 0);
    if (getRank(x) < 2)
      return node.error() << "the input needs a batch and a class axis, but is "
                          << nn::formatShape(x.shape());
    if (takesScores) {
      x = logSoftmax(x, 1);
      if (failed(node.setOutput(1, x)))
        return failure();
    }
    return setLoss(node, x);
  });
}

std::vector<OpEntry> onnx_frontend::getLossOps() {
  return {
      {"NegativeLogLikelihoodLoss", 12, loss(/*takesScores=*/false)},
      {"SoftmaxCrossEntropyLoss", 12, loss(/*takesScores=*/true)},
  };
}
