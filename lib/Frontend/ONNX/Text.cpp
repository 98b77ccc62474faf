// Converts between strings and their bytes, and computes on those.

#include "Text.h"

#include "tenon/Dialect/NN/Algorithms.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

TensorExpr onnx_frontend::getText(Node &node, size_t index) {
  Value input = node.getInput(index);
  if (!input)
    return {node.getGraph(), Value()};
  Bundle bundle = Bundle::of(input);
  if (bundle.kind.isText && !bundle.kind.isOptional &&
      bundle.tensors.size() == 1)
    return {node.getGraph(), bundle.tensors.front()};
  node.error() << "'" << node.getInputName(index)
               << "' must be a tensor of strings, but is "
               << bundle.kind.describe();
  return {node.getGraph(), Value()};
}

Value onnx_frontend::toText(const TensorExpr &bytes) {
  return Bundle::ofText(bytes).toValue(bytes.getGraph());
}

TensorExpr onnx_frontend::makeTextList(GraphBuilder &graph,
                                       ArrayRef<StringRef> strings) {
  return {graph, makeTextBytes(graph, std::ssize(strings), strings)};
}

Value onnx_frontend::pickStrings(ArrayRef<StringRef> strings,
                                 const TensorExpr &positions) {
  return toText(
      makeTextList(positions.getGraph(), strings).gather(0, positions));
}

static int64_t getLastAxis(const TensorExpr &x) {
  return std::ssize(x.shape()) - 1;
}

Shape onnx_frontend::getOuterShape(const TensorExpr &bytes,
                                   ArrayRef<Extent> more) {
  Shape shape = bytes.shape();
  if (bytes)
    shape.pop_back();
  llvm::append_range(shape, more);
  return shape;
}

TensorExpr onnx_frontend::toRows(const TensorExpr &bytes) {
  return bytes.reshape({nn::product(getOuterShape(bytes)), getWidth(bytes)});
}

TensorExpr onnx_frontend::widen(const TensorExpr &bytes, const Extent &width) {
  return bytes.pad(getLastAxis(bytes), 0, width - getWidth(bytes));
}

TensorExpr onnx_frontend::countAlong(const TensorExpr &flags) {
  return nn::cumulate(flags.toInt64(), getLastAxis(flags));
}

TensorExpr onnx_frontend::countAll(const TensorExpr &flags) {
  return flags.toInt64().reduce("sum", {getLastAxis(flags)});
}

TensorExpr onnx_frontend::scatterInto(const Extent &size,
                                      const TensorExpr::Operand &fill,
                                      const TensorExpr &places,
                                      const TensorExpr &values,
                                      StringRef combine) {
  return nn::scatter(values.like(fill).broadcast(size), nn::flatten(places),
                     nn::flatten(values.broadcast(places.shape())), combine);
}

TensorExpr onnx_frontend::dropZeros(const TensorExpr &rows) {
  if (!rows)
    return rows;
  Shape shape = rows.shape();
  // A zero lands on the byte before it, and loses against that.
  TensorExpr places = (countAlong(rows > 0) - 1).max(0) +
                      nn::getPositions(rows.getGraph(), shape, 0) * shape[1];
  return scatterInto(nn::product(shape), 0, places, rows, "max").reshape(shape);
}

TensorExpr onnx_frontend::isSpace(const TensorExpr &bytes) {
  return bytes.equals(' ') | ((bytes >= '\t') & (bytes <= '\r'));
}

TensorExpr onnx_frontend::makeRangeTable(GraphBuilder &graph, RangeMap ranges) {
  for (int point = 1; point < 0x80; ++point)
    ranges.try_emplace(point, ranges[point - 1]);
  SmallVector<int64_t> pairs;
  for (auto [first, value] : ranges)
    pairs.append({first, value});
  return makeTable(graph, pairs).reshape({std::ssize(ranges), 2});
}

FailureOr<Automaton> onnx_frontend::compilePattern(Node &node,
                                                   StringRef pattern,
                                                   bool matchesInFull) {
  Result<Automaton> automaton = compileRegex(pattern, matchesInFull);
  if (!automaton)
    return node.error() << "the pattern cannot be used: "
                        << automaton.message();
  return std::move(*automaton);
}

TensorExpr onnx_frontend::markMatches(const TensorExpr &rows,
                                      const Automaton &automaton,
                                      int64_t minCharacters) {
  GraphBuilder &graph = rows.getGraph();
  return rows.apply("ml.match",
                    {makeRangeTable(graph, automaton.classes),
                     makeTable(graph, automaton.transitions)
                         .reshape({-1, automaton.numClasses})},
                    graph.intAttr("min_characters", minCharacters));
}
