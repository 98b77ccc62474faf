// TFLite ops that select boxes. Their outputs have fixed sizes, and end in
// zeros.

#include "Quantization.h"

#include <cmath>

using namespace tenon;
using namespace tenon::tflite_frontend;

/// Rows of `[image, class, box]`, for `boxes` of `[count, 4]` and `scores` of
/// `[classes, count]`. Both thresholds must be exceeded.
static TensorExpr suppress(Node &node, TensorExpr boxes, TensorExpr scores,
                           TensorExpr limit, TensorExpr overlap,
                           TensorExpr threshold) {
  return OnnxOp(node, "NonMaxSuppression")
      .apply({insertAxis(boxes, 0), insertAxis(scores, 0), limit.toInt64(),
              overlap, threshold});
}

static TensorExpr padRows(TensorExpr x, const Extent &count) {
  return x ? x.pad(0, 0, count - x.shape()[0]) : x;
}

static LogicalResult parseNonMaxSuppression(Node &node) {
  GraphBuilder &graph = node.getGraph();
  bool givesScores = node.getOpType().ends_with("V5");
  if (givesScores && nn::getFloatSplat(node.getInput(5)) != 0)
    return node.error() << "soft suppression is not supported, so the sigma "
                           "must be a constant 0";
  TensorExpr scores = readRanked(node, 1, 1), overlap = readScalar(node, 3);
  FailureOr<Shape> limit = readSizes(node, 2, 1);
  if (failed(limit) ||
      failed(
          graph.require(overlap > 0, "the overlap threshold must be positive")))
    return failure();
  // An overlap that equals the threshold suppresses too.
  TensorExpr picks = suppress(node, readRanked(node, 0, 2),
                              scores.reshape({1, -1}), readScalar(node, 2),
                              overlap * (1 - 0x1p-24), readScalar(node, 4))
                         .at(1, 2);
  if (!picks)
    return failure();
  Type int32 = graph.getBuilder().getI32Type();
  SmallVector<Value> outputs{padRows(picks.to(int32), limit->front())};
  if (givesScores)
    outputs.push_back(padRows(scores.gather(0, picks), limit->front()));
  outputs.push_back(TensorExpr::of(graph, picks.shape()[0], int32));
  return setOutputs(node, outputs);
}

/// Converters write a whole number as an integer.
static double getNumber(Node &node, StringRef name) {
  if (auto integer =
          dyn_cast_or_null<IntegerAttr>(node.getOptionalAttribute(name)))
    return static_cast<double>(integer.getInt());
  return node.getFloat(name);
}

/// Corners, from offsets against anchors that are `[y, x, height, width]`.
static TensorExpr decodeBoxes(Node &node, TensorExpr offsets,
                              TensorExpr anchors) {
  auto unscale = [&](int64_t first, StringRef a, StringRef b) {
    return (offsets.slice(1, first, 1) / getNumber(node, a))
        .concat(1, {offsets.slice(1, first + 1, 1) / getNumber(node, b)});
  };
  TensorExpr sizes = anchors.slice(1, 2, 2);
  TensorExpr centres =
      unscale(0, "y_scale", "x_scale") * sizes + anchors.slice(1, 0, 2);
  TensorExpr halves = unscale(2, "h_scale", "w_scale").apply("exp") * sizes / 2;
  return (centres - halves).concat(1, {centres + halves});
}

static LogicalResult parseDetectionPostProcess(Node &node) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr offsets = readRanked(node, 0, 3), scores = readRanked(node, 1, 3);
  TensorExpr anchors = readRanked(node, 2, 2);
  if (!offsets || !scores || !anchors ||
      failed(nn::requireEqual(graph, offsets.shape()[0], 1,
                              "the batch must be 1, but is {0}")))
    return failure();
  for (StringRef note : {"_output_quantized", "_output_types", "_output_shapes",
                         "_support_output_type_float_in_quantized_op"})
    node.ignoreAttribute(note);
  int64_t classes = node.getInt("num_classes");
  int64_t limit = node.getInt("max_detections");
  int64_t perBox = node.getInt("max_classes_per_detection");
  int64_t perClass = node.getInt("detections_per_class", 100);
  bool isRegular = node.getInt("use_regular_nms", 0);
  if (classes < 1 || limit < 0 || perBox < 1 || perClass < 1)
    return node.error()
           << "the numbers of classes and detections must be positive";

  // The first class may be the background.
  Extent count = anchors.shape()[0];
  scores = scores.at(0, 0).slice(1, scores.shape()[2] - classes, classes);
  TensorExpr boxes = decodeBoxes(node, offsets.at(0, 0), anchors);
  // A score that equals the threshold passes too.
  float threshold = std::nextafter(
      static_cast<float>(getNumber(node, "nms_score_threshold")), -HUGE_VALF);
  TensorExpr rows = suppress(
      node, boxes,
      (isRegular ? scores : scores.reduce("max", {1}, true)).transpose({1, 0}),
      TensorExpr::of(graph, Extent(isRegular ? perClass : limit),
                     graph.getBuilder().getI64Type()),
      scores.like(getNumber(node, "nms_iou_threshold")),
      scores.like(threshold));
  if (!rows)
    return failure();

  // Each detection is a row of `width` classes for one box.
  TensorExpr picks = rows.at(1, 2), labels = rows.at(1, 1);
  TensorExpr all = scores.reshape({count * classes});
  Extent found = rows.shape()[0], width = 1, stride = 1;
  if (isRegular) {
    found = Extent::min(found, limit);
    TensorExpr best = nn::argsort(
        all.gather(0, picks * Extent(classes) + labels), 0, true, found);
    picks = picks.gather(0, best);
    labels = labels.gather(0, best).appendAxes(1);
  } else {
    width = std::min(perBox, classes);
    stride = perBox;
    labels = nn::argsort(scores.gather(0, picks), 1, true, width);
  }
  picks = picks.appendAxes(1).broadcast({found, width});
  Extent total = Extent(limit) * perBox;
  auto finish = [&](TensorExpr x, Shape tail) {
    tail.insert(tail.begin(), found * stride);
    x = padRows(x.pad(1, 0, stride - width).reshape(tail), total);
    tail[0] = total;
    tail.insert(tail.begin(), 1);
    return x.reshape(tail);
  };
  return setOutputs(
      node, SmallVector<Value>{
                finish(boxes.gather(0, picks), {4}),
                finish(labels.to(scores.type()), {}),
                finish(all.gather(0, picks * Extent(classes) + labels), {}),
                scores.like(found).reshape({1})});
}

std::vector<OpEntry> tflite_frontend::getDetectionOps() {
  return {
      {"NON_MAX_SUPPRESSION_V4", 5, parseNonMaxSuppression},
      {"NON_MAX_SUPPRESSION_V5", 6, parseNonMaxSuppression,
       "No soft suppression."},
      {"TFLite_Detection_PostProcess", 3, inFloat(parseDetectionPostProcess),
       "", customDomain},
  };
}
