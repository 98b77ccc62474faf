// Slices and stacks strings by way of their bytes.

#include "TextLoops.h"

#include "Text.h"
#include "tenon/Dialect/NN/Algorithms.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

LogicalResult onnx_frontend::requireTensorsOrText(Node &node,
                                                  ArrayRef<Value> values,
                                                  const Twine &what) {
  return success(llvm::all_of(values, [&](Value value) {
    return isText(value) || succeeded(requireTensors(node, value, what));
  }));
}

Shape onnx_frontend::getShapeOfAny(Value tensor) {
  Shape shape = getShape(Bundle::of(tensor).tensors.front());
  shape.pop_back_n(isText(tensor));
  return shape;
}

Value onnx_frontend::moveElements(
    GraphBuilder &graph, Value tensor,
    function_ref<Value(TensorExpr, int64_t)> move) {
  if (!isText(tensor))
    return forEachRank(graph, tensor, [&](Value plain) {
      return move({graph, plain}, getRank(plain));
    });
  TensorExpr bytes = getBytes(graph, tensor);
  return toText(bytes.like(move(bytes, getRank(bytes) - 1)));
}

FailureOr<SmallVector<Value>>
onnx_frontend::buildTextLoop(GraphBuilder &graph, Value tripCount,
                             Value condition, ArrayRef<Value> initial,
                             nn::LoopBody body) {
  // The positions of the strings among the stacked values, with their widths.
  std::map<size_t, Extent> widths;
  auto build = [&](function_ref<Value(const TensorExpr &, size_t)> replace) {
    auto step = [&](GraphBuilder &within, Value iteration,
                    ArrayRef<Value> carried) -> FailureOr<nn::LoopStep> {
      FailureOr<nn::LoopStep> next = body(within, iteration, carried);
      if (failed(next))
        return failure();
      for (auto [index, value] : llvm::enumerate(next->stacked))
        if (isText(value))
          value = replace(getBytes(within, value), index);
      if (llvm::is_contained(next->stacked, Value()))
        return failure();
      return next;
    };
    return buildBundleLoop(graph, tripCount, condition, initial, step);
  };
  FailureOr<SmallVector<Value>> results =
      build([&](const TensorExpr &bytes, size_t index) {
        widths.try_emplace(index);
        return bytes.getGraph().extents(getWidth(bytes));
      });
  if (failed(results) || widths.empty())
    return results;

  for (auto &[index, width] : widths) {
    TensorExpr all(graph, (*results)[initial.size() + index]);
    FailureOr<Shape> most = graph.toExtents(all.reduce("max", {0}).max(0));
    if (failed(most))
      return failure();
    width = most->front();
  }
  results = build([&](const TensorExpr &bytes, size_t index) -> Value {
    if (failed(nn::requireAtMost(bytes.getGraph(), getWidth(bytes),
                                 widths[index],
                                 "a scan output of strings whose length is "
                                 "random is not supported")))
      return {};
    return widen(bytes, widths[index]);
  });
  if (succeeded(results))
    for (size_t index : llvm::make_first_range(widths)) {
      Value &stack = (*results)[initial.size() + index];
      stack = toText({graph, stack});
    }
  return results;
}
