// ONNX ops on the boxes of object detectors. Pooling is a loop, so that its
// memory is that of one box's work.

#include "Sampling.h"
#include "tenon/Dialect/NN/Algorithms.h"
#include "tenon/Dialect/NN/ControlFlow.h"

#include <cmath>

using namespace tenon;
using namespace tenon::onnx_frontend;

/// `[..., 4]` as the lowest and then the highest coordinate on each axis.
static TensorExpr toCorners(const TensorExpr &boxes, bool hasCentres) {
  TensorExpr a = boxes.slice(2, 0, 2), b = boxes.slice(2, 2, 2);
  return hasCentres ? (a - b / 2).concat(2, {a + b / 2})
                    : a.min(b).concat(2, {a.max(b)});
}

/// Each class of each image is a row of candidates, sorted by score.
static LogicalResult parseNonMaxSuppression(Node &node) {
  GraphBuilder &outer = node.getGraph();
  Extent any = Extent::invalid();
  TensorExpr boxes = getShapedInput(node, 0, {any, any, 4});
  if (!boxes)
    return failure();
  Extent images = boxes.shape()[0], count = boxes.shape()[1];
  TensorExpr scores = getShapedInput(node, 1, {images, any, count});
  if (!scores)
    return failure();
  Extent classes = scores.shape()[1], rows = images * classes;
  scores = scores.reshape({rows, count});
  Type int64 = outer.getBuilder().getI64Type();
  auto getScalar = [&](size_t index, Type type) {
    return hasElements(node, index)
               ? TensorExpr::of(outer, getScalarInput(node, index), type)
               : TensorExpr::of(outer, 0, type);
  };
  TensorExpr limit = getScalar(2, int64), bound = getScalar(3, boxes.type());

  TensorExpr candidates = limit.like(count).broadcast({rows, 1});
  FailureOr<Extent> width = count;
  if (hasElements(node, 4)) {
    TensorExpr passes = scores > getScalar(4, scores.type());
    scores = passes.select(scores, -HUGE_VAL);
    candidates = passes.toInt64().reduce("sum", {1}, /*keepDims=*/true);
    width = toExtent(node, candidates.reduce("max", {0, 1}).max(0));
    if (failed(width))
      return failure();
  }
  TensorExpr order = nn::argsort(scores, 1, /*descending=*/true, width);
  TensorExpr row = TensorExpr::iota(outer, rows).appendAxes(1);
  if (!order || !limit || !bound)
    return failure();
  TensorExpr sides = toCorners(boxes, node.getInt("center_point_box"))
                         .reshape({images * count, 4})
                         .transpose({1, 0})
                         .gather(1, row / classes * count + order);
  TensorExpr isCandidate = TensorExpr::iota(outer, *width) < candidates;
  TensorExpr selected =
      nn::findNonZero(isCandidate.apply("suppress", {sides, bound, limit}))
          .appendAxes(1);
  row = selected / *width;
  return node.setOutput(
      (row / classes)
          .concat(1, {row.apply("rem", {classes}),
                      order.reshape({rows * *width}).gather(0, selected)}));
}

/// Gives `[height, width, channels]` for one region of `image`.
using RegionPooler = function_ref<TensorExpr(
    const PixelTable &, const TensorExpr &image, const TensorExpr &box)>;

/// `boxes` has x and y of a first corner and then of a last.
static LogicalResult poolRegions(Node &node, const TensorExpr &x, double fill,
                                 const TensorExpr &images,
                                 const TensorExpr &boxes, RegionPooler pool) {
  GraphBuilder &outer = node.getGraph();
  if (!x || !boxes ||
      failed(outer.require(isInside(images, x.shape()[0]),
                           "a batch index is out of range")))
    return failure();
  PixelTable table(x, fill);
  TensorExpr indices = toIndex(images, x.shape()[0]);
  FailureOr<SmallVector<Value>> results = nn::buildLoop(
      outer, indices.like(boxes.shape()[0]), {}, {},
      [&](GraphBuilder &graph, Value index,
          ArrayRef<Value>) -> FailureOr<nn::LoopStep> {
        Value bins = pool(table, TensorExpr(graph, indices).gather(0, index),
                          TensorExpr(graph, boxes).gather(0, index));
        if (!bins)
          return failure();
        return nn::LoopStep{{}, {}, {bins}};
      });
  if (failed(results))
    return failure();
  return node.setOutput(moveAxis(x.like(results->front()), 3, 1));
}

/// The taps of each bin, from those of the rows of bins and of the columns.
static Taps crossBins(ArrayRef<Taps> axes, ArrayRef<int64_t> bins,
                      ArrayRef<Extent> taps) {
  return axes[0]
      .reshape({bins[0], 1, taps[0]})
      .cross(axes[1].reshape({bins[1], taps[1]}));
}

static LogicalResult parseRoiAlign(Node &node) {
  FailureOr<size_t> isMax = getChoice(node, "mode", {"avg", "max"});
  // The first choice is what the opsets without the attribute do.
  FailureOr<size_t> isShifted =
      getChoice(node, "coordinate_transformation_mode",
                {"output_half_pixel", "half_pixel"});
  std::array bins{node.getInt("output_height"), node.getInt("output_width")};
  int64_t ratio = node.getInt("sampling_ratio");
  double scale = node.getFloat("spatial_scale");
  if (failed(isMax) || failed(isShifted))
    return failure();
  if (bins[0] < 1 || bins[1] < 1 || ratio < 0)
    return node.error() << "'output_height' and 'output_width' must be "
                           "positive, and 'sampling_ratio' not negative";
  Extent any = Extent::invalid();
  TensorExpr x = getShapedInput(node, 0, {any, any, any, any});
  TensorExpr boxes = getShapedInput(node, 1, {any, 4});
  if (!boxes)
    return failure();

  auto pool = [&](const PixelTable &table, const TensorExpr &image,
                  const TensorExpr &box) {
    GraphBuilder &graph = box.getGraph();
    SmallVector<Taps, 2> axes;
    Shape samples;
    for (int64_t axis : {0, 1}) {
      Extent size = x.shape()[2 + axis];
      TensorExpr start = box.at(0, 1 - axis),
                 span = box.at(0, 3 - axis) - start;
      TensorExpr bin = (*isShifted ? span : span.max(1)) / bins[axis];
      FailureOr<Extent> count =
          ratio ? Extent(ratio) : toExtent(node, bin.apply("ceil").max(0));
      if (failed(count))
        return box.like(Value());
      samples.push_back(*count);
      TensorExpr at =
          start +
          TensorExpr::iota(graph, bins[axis]).to(box.type()).appendAxes(1) *
              bin +
          (TensorExpr::iota(graph, *count).to(box.type()) + 0.5) * bin / *count;
      // A sample within one pixel of the image moves onto its edge.
      TensorExpr isNear = (at >= -1) & (at <= size);
      axes.push_back(
          Taps::linear(isNear.select(at.clamp(0, size - 1), -2), size));
    }
    Taps taps = crossBins(axes, bins, {2 * samples[0], 2 * samples[1]});
    Extent total = nn::product(samples);
    if (!*isMax)
      return table.interpolate(image, taps) / Extent::max(total, 1);
    // The standard takes the largest weighted pixel, not the largest sample.
    TensorExpr largest = (table.read(image, taps) * taps.weights.appendAxes(1))
                             .reduce("max", {2});
    return (box.like(total) > 0).select(largest, 0);
  };
  return poolRegions(node, x, 0, getShapedInput(node, 2, boxes.shape()[0]),
                     boxes * scale - (*isShifted ? 0.5 : 0), pool);
}

static LogicalResult parseMaxRoiPool(Node &node) {
  auto bins = getWindowList(node, "pooled_shape", 2, 1);
  Extent any = Extent::invalid();
  TensorExpr x = getShapedInput(node, 0, {any, any, any, any});
  TensorExpr regions = getShapedInput(node, 1, {any, 5});
  if (failed(bins))
    return failure();
  // Corners are rounded to pixels, with ties away from 0.
  TensorExpr boxes = regions.slice(1, 1, 4) * node.getFloat("spatial_scale");
  TensorExpr distances =
      (boxes.apply("abs").toFloat64() + 0.5).apply("floor").to(boxes.type());

  auto pool = [&](const PixelTable &table, const TensorExpr &image,
                  const TensorExpr &box) {
    GraphBuilder &graph = box.getGraph();
    SmallVector<Taps, 2> axes;
    Shape lengths;
    for (int64_t axis : {0, 1}) {
      Extent size = x.shape()[2 + axis];
      TensorExpr start = box.at(0, 1 - axis);
      TensorExpr bin = (box.at(0, 3 - axis) - start + 1).max(1) / (*bins)[axis];
      TensorExpr index =
          TensorExpr::iota(graph, (*bins)[axis]).to(box.type()).appendAxes(1);
      TensorExpr begin = ((index * bin).apply("floor") + start).clamp(0, size);
      TensorExpr end =
          (((index + 1) * bin).apply("ceil") + start).clamp(0, size);
      FailureOr<Extent> length =
          toExtent(node, (end - begin).reduce("max", {0, 1}));
      if (failed(length))
        return box.like(Value());
      lengths.push_back(*length);
      TensorExpr at = begin + TensorExpr::iota(graph, *length).to(box.type());
      axes.push_back(Taps::along((at < end).select(at, -1), at.like(1), size));
    }
    Taps taps = crossBins(axes, *bins, lengths);
    TensorExpr pixels = taps.weights.reduce("sum", {2}, /*keepDims=*/true);
    return (pixels > 0).select(table.read(image, taps).reduce("max", {2}), 0);
  };
  return poolRegions(node, x, -HUGE_VAL, regions.at(1, 0),
                     (boxes < 0).select(-distances, distances), pool);
}

std::vector<OpEntry> onnx_frontend::getDetectionOps() {
  return {
      {"MaxRoiPool", 1, parseMaxRoiPool},
      {"NonMaxSuppression", 10, parseNonMaxSuppression},
      {"RoiAlign", 10, parseRoiAlign},
  };
}
