// Reads the inputs of nodes as formulas, and the axes that only a run knows.

#include "Arguments.h"

#include "Casts.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

FailureOr<int64_t> onnx_frontend::readAxis(Node &node) {
  return normalizeAxis(node, node.getInt("axis"), getRank(node.getInput(0)));
}

Type onnx_frontend::readElementType(Node &node, StringRef name, Type fallback) {
  if (fallback && !node.hasAttribute(name))
    return fallback;
  return getSupportedType(node, node.getInt(name));
}

std::function<LogicalResult(Node &)>
onnx_frontend::requireFloats(std::function<LogicalResult(Node &)> parse) {
  return [parse = std::move(parse)](Node &node) -> LogicalResult {
    Type element = readInput(node, 0).type();
    if (!element)
      return failure();
    if (!isa<FloatType>(element))
      return node.error() << "the input must hold floats, but is "
                          << nn::getDTypeName(element);
    return parse(node);
  };
}

FailureOr<Shape> onnx_frontend::toOffsets(TensorExpr list) {
  // A symbol is never negative, so each value is the difference of two.
  GraphBuilder &graph = list.getGraph();
  FailureOr<Shape> offsets = graph.toExtents(list.clamp(0, Extent(hugeOffset)));
  if (failed(offsets))
    return failure();
  FailureOr<Shape> negated =
      graph.toExtents(-list.clamp(Extent(-hugeOffset), 0));
  if (failed(negated))
    return failure();
  for (auto [offset, below] : llvm::zip_equal(*offsets, *negated))
    offset = offset - below;
  return offsets;
}

FailureOr<RunTimeAxes> RunTimeAxes::get(TensorExpr axes, int64_t rank) {
  GraphBuilder &graph = axes.getGraph();
  Extent limit = rank;
  axes = (axes < 0).select(axes + limit, axes);
  if (failed(graph.require((axes >= 0) & (axes < limit),
                           "an axis is out of range for rank " +
                               std::to_string(rank))))
    return failure();
  TensorExpr mentions = TensorExpr::iota(graph, rank)
                            .appendAxes(1)
                            .equals(axes)
                            .toInt64()
                            .reduce("sum", 1);
  if (failed(graph.require(mentions <= 1, "an axis is given twice")))
    return failure();
  return RunTimeAxes(axes, mentions > 0);
}

TensorExpr RunTimeAxes::getUnlisted(int64_t count) const {
  return argsort(mask, 0).slice(0, 0, count);
}

TensorExpr RunTimeAxes::spread(TensorExpr values,
                               const Extent &fallback) const {
  return scatter(values.like(fallback).broadcast(mask.shape()), axes, values);
}
