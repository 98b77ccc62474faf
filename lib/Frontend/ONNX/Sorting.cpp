// Sorts rows by each column in turn, from the last.

#include "Sorting.h"

#include "tenon/Dialect/NN/ControlFlow.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

TensorExpr onnx_frontend::sortRows(TensorExpr rows) {
  GraphBuilder &graph = rows.getGraph();
  Shape shape = rows.shape();
  if (shape[1] == 1)
    return argsort(flatten(rows), 0);
  auto sortByColumn = [&](GraphBuilder &body, Value iteration,
                          ArrayRef<Value> carried) -> FailureOr<nn::LoopStep> {
    TensorExpr order(body, carried.front());
    TensorExpr column = order.like(rows).gather(1, -1 - order.like(iteration));
    Value next = order.gather(0, argsort(column.gather(0, order), 0));
    if (!next)
      return failure();
    return nn::LoopStep{Value(), {next}, {}};
  };
  TensorExpr unsorted = TensorExpr::iota(graph, shape[0]);
  FailureOr<SmallVector<Value>> results = nn::buildLoop(
      graph, unsorted.like(shape[1]), Value(), Value(unsorted), sortByColumn);
  return {graph, failed(results) ? Value() : results->front()};
}
