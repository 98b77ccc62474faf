// The ops that select boxes, or crop images to them.

#include "Ops.h"

using namespace tenon;
using namespace tenon::tf_frontend;

static LogicalResult parseSuppression(Node &node) {
  GraphBuilder &graph = node.getGraph();
  bool givesScores = node.getOpType().ends_with("V5");
  if (givesScores && nn::getFloatSplat(node.getInput(5)) != 0)
    return node.error() << "soft suppression is not supported, so the sigma "
                           "must be a constant 0";
  std::optional<Value> threshold;
  if (!node.getOpType().ends_with("V2"))
    threshold = readScalar(node, 4);
  TensorExpr scores = readRanked(node, 1, 1);
  TensorExpr picks =
      OnnxOp(node, "NonMaxSuppression")
          .apply({insertAxis(readRanked(node, 0, 2), 0),
                  insertAxis(insertAxis(scores, 0), 0), readIntegers(node, 2),
                  readScalar(node, 3), threshold})
          .at(1, 2);
  if (!picks)
    return failure();
  Extent count = picks.shape()[0];
  FailureOr<Extent> length = node.getInt("pad_to_max_output_size", 0)
                                 ? readSize(node, 2, "max_output_size")
                                 : count;
  if (failed(length))
    return failure();
  Type int32 = graph.getBuilder().getI32Type();
  SmallVector<Value> outputs{picks.to(int32).pad(0, 0, *length - count)};
  if (givesScores)
    outputs.push_back(scores.gather(0, picks).pad(0, 0, *length - count));
  outputs.push_back(TensorExpr::of(graph, count, int32));
  return node.setOutputs(outputs);
}

static TensorExpr parseCropAndResize(Node &node) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr images = readRanked(node, 0, 4), boxes = readRanked(node, 1, 2);
  TensorExpr owners = readIndices(node, 2);
  FailureOr<Shape> sizes = readList(node, 3, "crop_size").getSizes();
  StringRef method = node.getString("method", "bilinear");
  if (!images || !boxes || failed(sizes) ||
      failed(requireShape(owners, boxes.shape()[0], "'box_ind'")))
    return nothing(node);
  if (sizes->size() != 2 || (method != "bilinear" && method != "nearest"))
    return refuse(node,
                  "'crop_size' must have two values, and 'method' must be "
                  "bilinear or nearest");

  // Positions broadcast to [boxes, rows, columns].
  Shape shape = images.shape();
  auto locate = [&](int64_t axis) {
    Extent last = shape[axis + 1] - 1, count = (*sizes)[axis];
    TensorExpr low = boxes.at(1, axis).appendAxes(2),
               high = boxes.at(1, axis + 2).appendAxes(2);
    TensorExpr steps =
        TensorExpr::iota(graph, count).to(boxes.type()).appendAxes(1 - axis);
    return (low.like(count) > 1)
        .select(low * last + steps * ((high - low) * last / (count - 1)),
                0.5 * (low + high) * last + steps);
  };
  TensorExpr y = locate(0), x = locate(1);
  TensorExpr pixels =
      images.reshape({shape[0] * shape[1] * shape[2], shape[3]});
  auto pick = [&](TensorExpr row, TensorExpr column) {
    row = row.toInt64().clamp(0, shape[1] - 1);
    column = column.toInt64().clamp(0, shape[2] - 1);
    return pixels
        .gather(0, (owners.appendAxes(2) * shape[1] + row) * shape[2] + column)
        .to(boxes.type());
  };
  auto blend = [](TensorExpr at, auto sample) {
    TensorExpr floor = at.apply("floor"), low = sample(floor);
    return low + (sample(at.apply("ceil")) - low) * (at - floor).appendAxes(1);
  };
  TensorExpr crops =
      method == "nearest"
          ? pick((y + 0.5).apply("floor"), (x + 0.5).apply("floor"))
          : blend(y, [&](TensorExpr row) {
              return blend(
                  x, [&](TensorExpr column) { return pick(row, column); });
            });
  return ((y >= 0) & (y <= shape[1] - 1) & (x >= 0) & (x <= shape[2] - 1))
      .appendAxes(1)
      .select(crops, node.getFloat("extrapolation_value", 0));
}

std::vector<OpEntry> tf_frontend::getBoxOps() {
  return {{"CropAndResize", 4, parseCropAndResize},
          {"NonMaxSuppressionV2", 4, parseSuppression},
          {"NonMaxSuppressionV3", 5, parseSuppression},
          {"NonMaxSuppressionV4", 5, parseSuppression},
          {"NonMaxSuppressionV5", 6, parseSuppression, "No soft suppression."}};
}
