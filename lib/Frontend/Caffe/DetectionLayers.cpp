// The layers with which SSD lays out boxes and picks among them.

#include "Layer.h"

#include <cfloat>
#include <cmath>

using namespace tenon;
using namespace tenon::caffe_frontend;

/// The corners of each of a cell's boxes, in pixels from its centre.
static SmallVector<float> getCornerOffsets(Layer &layer) {
  auto isNear = [](float a, float b) { return std::abs(a - b) < 1e-6; };
  SmallVector<float> ratios{1}, offsets;
  bool flips = layer.getFlag("flip", true);
  for (float ratio : layer.getFloats("aspect_ratio")) {
    if (!(ratio > 0))
      layer.fail("'aspect_ratio' must be positive");
    if (llvm::any_of(ratios, [&](float seen) { return isNear(seen, ratio); }))
      continue;
    ratios.push_back(ratio);
    if (flips)
      ratios.push_back(1 / ratio);
  }
  SmallVector<float> least = layer.getFloats("min_size"),
                     most = layer.getFloats("max_size");
  if (least.empty() || (!most.empty() && most.size() != least.size())) {
    layer.fail("there must be a 'min_size', and a 'max_size' for each or none");
    return {};
  }
  auto add = [&](float width, float height) {
    offsets.append({-width / 2, -height / 2, width / 2, height / 2});
  };
  for (size_t i = 0; i < least.size(); ++i) {
    if (!(least[i] > 0) || (!most.empty() && !(most[i] > least[i])))
      layer.fail("'min_size' must be positive, and less than 'max_size'");
    // SSD drops the fraction of a size.
    float size = std::trunc(least[i]);
    add(size, size);
    if (!most.empty()) {
      float between = std::sqrt(size * std::trunc(most[i]));
      add(between, between);
    }
    for (float ratio : llvm::drop_begin(ratios))
      add(size * std::sqrt(ratio), size / std::sqrt(ratio));
  }
  return offsets;
}

static Value buildPriorBox(Layer &layer) {
  SmallVector<float> offsets = getCornerOffsets(layer),
                     variances = layer.getFloats("variance");
  if (variances.size() <= 1)
    variances.assign(4, variances.empty() ? 0.1F : variances.front());
  if (variances.size() != 4)
    return layer.fail("'variance' needs one value or four");
  TensorExpr features = layer.getBottom();
  Shape grid = features.shape(), image = layer.getBottom(1).shape();
  if (grid.size() != 4 || image.size() != 4)
    return layer.fail("both bottoms must have rank 4");
  if (layer.hasFailed())
    return {};

  // Each corner is x, y, x, y, so the axes alternate along the last one.
  auto boxes = static_cast<int64_t>(offsets.size() / 4);
  TensorExpr corners = layer.makeList(offsets).reshape({boxes, 2, 2});
  Shape all{grid[2], grid[3], boxes, 2, 1};
  auto locate = [&](size_t axis, StringRef suffix) {
    bool hasSizes = layer.has("img_h") || layer.has("img_w"),
         hasSteps = layer.has("step_h") || layer.has("step_w");
    std::string sizeName = hasSizes ? ("img" + suffix).str() : "img_size",
                stepName = hasSteps ? ("step" + suffix).str() : "step";
    TensorExpr size = features.like(hasSizes || layer.has(sizeName)
                                        ? Extent(layer.getInt(sizeName, 1))
                                        : image[axis]);
    TensorExpr step = size / grid[axis];
    if (hasSteps || layer.has(stepName)) {
      float stated = layer.getFloat(stepName);
      if (!(stated > 0))
        layer.fail("'" + stepName + "' must be positive");
      step = features.like(stated);
    }
    TensorExpr cells =
        TensorExpr::iota(layer.graph, grid[axis]).to(features.type());
    TensorExpr centres = (cells + layer.getFloat("offset", 0.5)) * step;
    return ((centres.appendAxes(6 - axis) +
             corners.slice(2, axis == 2 ? 1 : 0, 1)) /
            size)
        .broadcast(all);
  };
  TensorExpr priors = locate(3, "_w").concat(4, {locate(2, "_h")});
  if (layer.getFlag("clip", false))
    priors = priors.clamp(0, 1);
  Extent count = grid[2] * grid[3] * boxes;
  return priors.reshape({count, 4})
      .concat(0, {layer.makeList(variances).broadcast({count, 4})})
      .reshape({1, 2, count * 4});
}

/// The corners `[images, priors, classes or 1, 4]` that `codes` of that shape
/// stand for. `priors` is `[2, priors, 1, 4]`: corners, then variances.
static TensorExpr decodeBoxes(Layer &layer, TensorExpr codes,
                              const TensorExpr &priors) {
  StringRef coding =
      layer.getChoice("code_type", {"CORNER", "CENTER_SIZE", "CORNER_SIZE"},
                      "CORNER", /*first=*/1);
  if (!layer.getFlag("variance_encoded_in_target", false))
    codes = codes * priors.at(0, 1);
  TensorExpr corners = priors.at(0, 0), low = corners.slice(2, 0, 2),
             high = corners.slice(2, 2, 2), size = high - low;
  if (coding == "CORNER")
    return corners + codes;
  if (coding == "CORNER_SIZE")
    return corners + codes * size.concat(2, {size});
  TensorExpr centre = codes.slice(3, 0, 2) * size + (low + high) / 2,
             half = codes.slice(3, 2, 2).apply("exp") * size / 2;
  return (centre - half).concat(3, {centre + half});
}

/// Flags those of `[rows, candidates]` that pass the threshold and overlap no
/// better one of their row that does.
static TensorExpr suppress(Layer &layer, const TensorExpr &boxes,
                           const TensorExpr &scores) {
  if (layer.getFloat("nms_param.eta", 1) != 1)
    layer.fail("an 'eta' other than 1 is not supported");
  float overlap = layer.getFloat("nms_param.nms_threshold", 0.3F),
        least = layer.getFloat("confidence_threshold", -FLT_MAX);
  if (!(overlap >= 0))
    layer.fail("'nms_threshold' must not be negative");
  if (!boxes || !scores || layer.hasFailed())
    return scores.like(Value());
  Extent rows = scores.shape()[0], width = scores.shape()[1];
  // ONNX would put crossed corners in order. To SSD such a box is empty.
  TensorExpr low = boxes.slice(2, 0, 2);
  TensorExpr picks =
      OnnxOp(layer.node, "NonMaxSuppression")
          .apply({low.concat(2, {boxes.slice(2, 2, 2).max(low)}),
                  scores.reshape({rows, 1, width}), layer.graph.extents(width),
                  scores.like(overlap), scores.like(least)});
  TensorExpr places = picks.at(1, 0) * width + picks.at(1, 2);
  return nn::scatter(places.like(0).broadcast({rows * width}), places,
                     places.like(1).broadcast(places.shape())) > 0;
}

static Value buildDetectionOutput(Layer &layer) {
  for (StringRef name :
       {"visualize", "visualize_threshold", "save_file",
        "save_output_param.output_directory",
        "save_output_param.output_name_prefix",
        "save_output_param.output_format", "save_output_param.label_map_file",
        "save_output_param.name_size_file", "save_output_param.num_test_image"})
    layer.ignore(name);
  GraphBuilder &graph = layer.graph;
  int64_t classes = layer.getInt("num_classes", 1),
          kinds = layer.getFlag("share_location", true) ? 1 : classes,
          background = layer.getInt("background_label_id", INT32_MIN, 0),
          perClass = layer.getInt("nms_param.top_k", INT32_MIN, -1),
          perImage = layer.getInt("keep_top_k", INT32_MIN, -1);
  TensorExpr codes = layer.getBottom(), priors = layer.getBottom(2);
  if (priors.shape().size() < 3)
    return layer.fail("the priors must have rank 3");
  Extent images = codes.shape()[0], rows = images * classes,
         count = Extent::floorDiv(priors.shape()[2], 4),
         width = perClass < 0 ? count : Extent::min(count, perClass),
         total = rows * width;
  TensorExpr boxes =
      decodeBoxes(layer, codes.reshape({images, count, kinds, 4}),
                  priors.at(0, 0).reshape({2, count, 1, 4}));
  // As in OpenCV, overlaps are those of the clipped boxes.
  if (layer.getFlag("clip", false))
    boxes = boxes.clamp(0, 1);
  TensorExpr scores = layer.getBottom(1)
                          .reshape({images, count, classes})
                          .transpose({0, 2, 1})
                          .reshape({rows, count});
  if (!boxes || !scores)
    return {};

  // Each row holds the best candidates of one class in one image.
  TensorExpr order = nn::argsort(scores, 1, /*descending=*/true, width);
  TensorExpr row = TensorExpr::iota(graph, rows).appendAxes(1),
             image = row / Extent(classes),
             label = row - image * Extent(classes);
  scores = label.equals(Extent(background))
               .select(-HUGE_VAL, nn::gatherElements(scores, order, 1));
  boxes = boxes.reshape({images * count * kinds, 4})
              .gather(0, (image * count + order) * Extent(kinds) +
                             label.min(Extent(kinds - 1)));
  TensorExpr isKept = suppress(layer, boxes, scores);
  if (perImage >= 0) {
    TensorExpr rivals = isKept.select(scores.reshape({total}), -HUGE_VAL)
                            .reshape({images, width * classes});
    TensorExpr rank =
        nn::argsort(nn::argsort(rivals, 1, /*descending=*/true), 1);
    isKept = isKept & (rank.reshape({total}) < Extent(perImage));
  }

  auto toColumn = [&](const TensorExpr &x) {
    return x.to(codes.type()).broadcast({rows, width}).reshape({total, 1});
  };
  TensorExpr table = toColumn(image).concat(
      1, {toColumn(label), toColumn(scores), boxes.reshape({total, 4})});
  // If nothing at all is found, each image gets a row of its number and -1s.
  TensorExpr blanks = TensorExpr::iota(graph, images)
                          .to(codes.type())
                          .appendAxes(1)
                          .pad(1, 0, 6, -1);
  TensorExpr isEmpty = isKept.toInt64().reduce("sum", {0}).equals(0);
  TensorExpr found = table.concat(0, {blanks})
                         .gather(0, nn::findNonZero(isKept.concat(
                                        0, {isEmpty.broadcast({images})})));
  return found ? Value(found.reshape({1, 1, found.shape()[0], 7})) : Value();
}

std::vector<LayerEntry> caffe_frontend::getDetectionLayers() {
  return {
      {"DetectionOutput", "detection_output", buildDetectionOutput, 1, 3,
       "`eta` must be 1. It saves no files and shows no images."},
      {"PriorBox", "prior_box", buildPriorBox, 4, 2},
  };
}
