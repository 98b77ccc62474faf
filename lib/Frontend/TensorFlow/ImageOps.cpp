// Convolution, pooling, resizing, and the other ops with spatial axes.

#include "Ops.h"

using namespace tenon;
using namespace tenon::tf_frontend;

using Numbers = SmallVector<int64_t>;

namespace {
/// A sliding window. Each list has a value for each spatial axis.
struct Window {
  /// `strides` and the like come from attributes with a value for every axis.
  FailureOr<Numbers> keepSpatial(Node &node, StringRef name,
                                 ArrayRef<int64_t> values) const;
  FailureOr<Numbers> readSpatial(Node &node, StringRef name) const {
    return keepSpatial(node, name, node.getInts(name));
  }
  /// Reads the rest for an input of `shape`, once `strides` are set.
  LogicalResult place(Node &node, ArrayRef<Extent> shape,
                      ArrayRef<Extent> kernel, StringRef dilationsName);
  LogicalResult read(Node &node, ArrayRef<Extent> shape,
                     ArrayRef<Extent> kernel, StringRef dilationsName) {
    FailureOr<Numbers> given = readSpatial(node, "strides");
    if (failed(given))
      return failure();
    strides = *given;
    return place(node, shape, kernel, dilationsName);
  }
  size_t getAxis(size_t i) const { return i + (channelsLast ? 1 : 2); }
  size_t getChannelAxis() const { return channelsLast ? rank - 1 : 1; }
  SmallVector<NamedAttribute> getAttributes(GraphBuilder &graph) const {
    Shape pads = before;
    pads.append(after);
    return {graph.intsAttr("strides", strides),
            graph.intsAttr("dilations", dilations),
            graph.extentsAttr("pads", pads),
            graph.flagAttr("channels_last", channelsLast)};
  }

  /// Of the input.
  int64_t rank;
  bool channelsLast;
  Numbers strides, dilations;
  Shape before, after, outputs;
};
} // namespace

FailureOr<Numbers> Window::keepSpatial(Node &node, StringRef name,
                                       ArrayRef<int64_t> values) const {
  if (std::ssize(values) != rank || *llvm::min_element(values) < 1)
    return node.error() << "'" << name << "' must have " << rank
                        << " positive values";
  if (values[0] != 1 || values[getChannelAxis()] != 1)
    return node.error() << "'" << name
                        << "' must be 1 for the batch and the channels";
  return Numbers(values.slice(getAxis(0), rank - 2));
}

LogicalResult Window::place(Node &node, ArrayRef<Extent> shape,
                            ArrayRef<Extent> kernel, StringRef dilationsName) {
  FailureOr<Numbers> rates = node.hasAttribute(dilationsName)
                                 ? readSpatial(node, dilationsName)
                                 : Numbers(rank - 2, 1);
  if (failed(rates))
    return failure();
  dilations = *rates;
  StringRef padding = node.getString("padding");
  Numbers pads = node.getInts("explicit_paddings", ArrayRef<int64_t>());
  if (padding != "SAME" && padding != "VALID" && padding != "EXPLICIT")
    return node.error() << "the padding '" << padding << "' is not supported";
  if (padding != "EXPLICIT")
    pads.assign(2 * rank, 0);
  size_t channels = 2 * getChannelAxis();
  if (std::ssize(pads) != 2 * rank || *llvm::min_element(pads) < 0 || pads[0] ||
      pads[1] || pads[channels] || pads[channels + 1])
    return node.error() << "'explicit_paddings' must have a pair of sizes for "
                           "each axis, and pad only the spatial ones";
  for (auto [i, stride] : llvm::enumerate(strides)) {
    const Extent &length = shape[getAxis(i)];
    Extent span = (kernel[i] - 1) * dilations[i] + 1;
    Extent low = pads[2 * getAxis(i)], high = pads[2 * getAxis(i) + 1];
    if (padding == "SAME") {
      Extent total = Extent::max(
          (Extent::ceilDiv(length, stride) - 1) * stride + span - length, 0);
      low = Extent::floorDiv(total, 2);
      high = total - low;
    }
    before.push_back(low);
    after.push_back(high);
    outputs.push_back(Extent::floorDiv(length + low + high - span, stride) + 1);
  }
  return success();
}

static Window startWindow(Node &node) {
  int64_t rank = node.getOpType().contains("3D") ? 5 : 4;
  return {rank, readChannelsLast(node, rank)};
}

/// The filter, as [outputs, channels / groups, spatial...].
static TensorExpr readFilter(Node &node, int64_t rank) {
  TensorExpr filter = readRanked(node, 1, rank);
  if (Shape shape = filter.shape();
      filter && node.getOpType().starts_with("Depthwise"))
    filter = filter.reshape({shape[0], shape[1], 1, shape[2] * shape[3]});
  Numbers order{rank - 1, rank - 2};
  llvm::append_range(order, llvm::seq(rank - 2));
  return filter.transpose(order);
}

static int64_t countGroups(const Extent &channels, TensorExpr filter) {
  int64_t each = filter.shape()[1].getStatic().value_or(0);
  return each ? std::max<int64_t>(channels.getStatic().value_or(0) / each, 1)
              : 1;
}

static TensorExpr parseConv(Node &node) {
  Window window = startWindow(node);
  TensorExpr x = readRanked(node, 0, window.rank);
  TensorExpr filter = readFilter(node, window.rank);
  if (!x || !filter ||
      failed(window.read(node, x.shape(),
                         ArrayRef<Extent>(filter.shape()).drop_front(2),
                         "dilations")))
    return nothing(node);
  Extent channels = node.getOpType().starts_with("Depthwise")
                        ? readInput(node, 1).shape()[2]
                        : x.shape()[window.getChannelAxis()];
  auto attributes = window.getAttributes(node.getGraph());
  attributes.push_back(
      node.getGraph().intAttr("groups", countGroups(channels, filter)));
  return x.apply("conv", {filter}, attributes);
}

static TensorExpr parseTransposedConv(Node &node) {
  Window window = startWindow(node);
  FailureOr<Shape> shape = readList(node, 0, "input_sizes").getSizes();
  TensorExpr filter = readFilter(node, window.rank);
  TensorExpr x = readRanked(node, 2, window.rank);
  if (failed(shape) || !x || !filter)
    return nothing(node);
  if (std::ssize(*shape) != window.rank)
    return refuse(node, "'input_sizes' must have a value for each axis");
  if (failed(window.read(node, *shape,
                         ArrayRef<Extent>(filter.shape()).drop_front(2),
                         "dilations")))
    return nothing(node);
  Shape expected = *shape;
  expected[window.getChannelAxis()] = filter.shape()[0];
  llvm::copy(window.outputs, expected.begin() + window.getAxis(0));
  if (failed(requireShape(x, expected, "'out_backprop'")))
    return nothing(node);

  x = OnnxOp(node, "ConvTranspose")
          .setInts("strides", window.strides)
          .setInts("dilations", window.dilations)
          .setInt("group",
                  countGroups((*shape)[window.getChannelAxis()], filter))
          .apply({window.channelsLast ? toChannelsFirst(x) : x, filter});
  if (window.channelsLast)
    x = toChannelsLast(x);
  for (auto [i, before] : llvm::enumerate(window.before))
    if (size_t axis = window.getAxis(i); x)
      x = x.pad(axis, 0 - before, (*shape)[axis] + before - x.shape()[axis]);
  return !x || failed(requireShape(x, *shape, "the result")) ? nothing(node)
                                                             : x;
}

static TensorExpr parsePool(Node &node) {
  Window window = startWindow(node);
  TensorExpr x = readRanked(node, 0, window.rank);
  auto read = [&](size_t index, StringRef name) -> FailureOr<Numbers> {
    if (node.getOpType() != "MaxPoolV2")
      return window.readSpatial(node, name);
    FailureOr<Numbers> values = readList(node, index, name).getConstants();
    return failed(values) ? values : window.keepSpatial(node, name, *values);
  };
  FailureOr<Numbers> kernel = read(1, "ksize"), strides = read(2, "strides");
  if (!x || failed(kernel) || failed(strides))
    return nothing(node);
  window.strides = *strides;
  if (failed(window.place(node, x.shape(), llvm::to_vector_of<Extent>(*kernel),
                          "dilations")))
    return nothing(node);
  auto attributes = window.getAttributes(node.getGraph());
  attributes.push_back(node.getGraph().intsAttr("window_shape", *kernel));
  return x.apply(node.getOpType().starts_with("Max") ? "max_pool"
                                                     : "average_pool",
                 {}, attributes);
}

/// Gives [batch, rows, columns, kernel rows, kernel columns, channels].
static TensorExpr gatherPatches(Node &node, ArrayRef<Extent> kernel,
                                double fill) {
  GraphBuilder &graph = node.getGraph();
  Window window{4, true};
  TensorExpr x = readRanked(node, 0, 4);
  if (!x || failed(window.read(node, x.shape(), kernel, "rates")))
    return nothing(node);
  for (size_t i : {1, 0})
    x = x.pad(i + 1, window.before[i], window.after[i], fill)
            .gather(i + 1,
                    TensorExpr::iota(graph, window.outputs[i]).appendAxes(1) *
                            Extent(window.strides[i]) +
                        TensorExpr::iota(graph, kernel[i]) *
                            Extent(window.dilations[i]));
  return x.transpose({0, 1, 3, 2, 4, 5});
}

static TensorExpr parsePatches(Node &node) {
  FailureOr<Numbers> kernel = Window{4, true}.readSpatial(node, "ksizes");
  if (failed(kernel))
    return nothing(node);
  TensorExpr x = gatherPatches(node, llvm::to_vector_of<Extent>(*kernel), 0);
  Shape s = x.shape();
  return x ? x.reshape({s[0], s[1], s[2], s[3] * s[4] * s[5]}) : x;
}

static TensorExpr parseDilation(Node &node) {
  TensorExpr filter = readRanked(node, 1, 3);
  if (!filter)
    return filter;
  if (!isa<FloatType>(readInput(node, 0).type()))
    return refuse(node, "the input must hold floats");
  return (gatherPatches(node, filter.shape(), -HUGE_VAL) + filter)
      .reduce("max", {3, 4});
}

static TensorExpr parseDepthAndSpace(Node &node) {
  bool isLast = readChannelsLast(node, 4);
  TensorExpr x = readRanked(node, 0, 4);
  int64_t block = node.getInt("block_size");
  if (block < 1)
    return refuse(node, "'block_size' must be positive");
  if (!isLast)
    x = toChannelsLast(x);
  if (!x)
    return x;
  Shape s = x.shape();
  auto divide = [&](const Extent &size) {
    return Extent::floorDiv(size, block);
  };
  if (node.getOpType() == "DepthToSpace")
    x = x.reshape({s[0], s[1], s[2], block, block, divide(divide(s[3]))})
            .transpose({0, 1, 3, 2, 4, 5})
            .reshape({s[0], s[1] * block, s[2] * block, divide(divide(s[3]))});
  else
    x = x.reshape({s[0], divide(s[1]), block, divide(s[2]), block, s[3]})
            .transpose({0, 1, 3, 2, 4, 5})
            .reshape({s[0], divide(s[1]), divide(s[2]), s[3] * block * block});
  return isLast ? x : toChannelsFirst(x);
}

static TensorExpr parseBatchAndSpace(Node &node) {
  TensorExpr x = readInput(node, 0);
  bool isND = node.getOpType().ends_with("ND");
  bool toBatch = node.getOpType().starts_with("Space");
  FailureOr<Numbers> blocks =
      isND ? readList(node, 1, "block_shape").getConstants()
           : Numbers(2, node.getInt("block_size"));
  FailureOr<Shape> pads =
      readList(node, isND ? 2 : 1, toBatch ? "paddings" : "crops").getSizes();
  if (failed(blocks) || failed(pads))
    return nothing(node);
  int64_t count = std::ssize(*blocks), rank = getRank(x);
  if (count == 0 || count >= rank || std::ssize(*pads) != 2 * count ||
      *llvm::min_element(*blocks) < 1)
    return refuse(node, "each spatial axis needs a positive block size and a "
                        "pair of amounts");

  // The tensor is [batch, (outer, block)..., rest] in space, and [block...,
  // batch, outer..., rest] in the batch.
  Shape shape = x.shape(), inSpace{shape[0]};
  Numbers order(2 * count + 1);
  order[count] = 0;
  for (auto [i, block] : llvm::enumerate(*blocks)) {
    Extent &length = shape[i + 1];
    if (toBatch) {
      x = x.pad(i + 1, (*pads)[2 * i], (*pads)[2 * i + 1]);
      length =
          Extent::floorDiv(length + (*pads)[2 * i] + (*pads)[2 * i + 1], block);
      inSpace.append({length, block});
      shape[0] = shape[0] * block;
    } else {
      inSpace.append({length, block});
      length = length * block;
      inSpace[0] = shape[0] = Extent::floorDiv(shape[0], block);
    }
    order[i] = static_cast<int64_t>(2 * i + 2);
    order[count + 1 + i] = order[i] - 1;
  }
  inSpace.append(shape.begin() + count + 1, shape.end());
  llvm::append_range(order, llvm::seq(2 * count + 1, rank + count));
  if (toBatch)
    return x.reshape(inSpace).transpose(order).reshape(shape);

  Shape inBatch;
  Numbers inverse(order.size());
  for (auto [position, axis] : llvm::enumerate(order)) {
    inBatch.push_back(inSpace[axis]);
    inverse[axis] = static_cast<int64_t>(position);
  }
  x = x.reshape(inBatch).transpose(inverse).reshape(shape);
  for (int64_t i = 0; i < count; ++i)
    x = x.slice(i + 1, (*pads)[2 * i],
                shape[i + 1] - (*pads)[2 * i] - (*pads)[2 * i + 1]);
  return x;
}

/// Keys's cubic convolution of the four pixels around each `position`.
static TensorExpr interpolateCubic(TensorExpr x, size_t axis,
                                   TensorExpr position, bool isCentered) {
  if (!x)
    return x;
  // TensorFlow takes its weights from a table of this many fractions.
  constexpr double tableSize = 1024;
  double a = isCentered ? -0.5 : -0.75;
  Extent length = x.shape()[axis];
  TensorExpr floor = position.apply("floor");
  TensorExpr fraction =
      ((position - floor) * tableSize).apply("round") / tableSize;
  TensorExpr sum = x.like(0), total = sum;
  for (int tap = -1; tap <= 2; ++tap) {
    TensorExpr d = (fraction - tap).apply("abs"), index = floor.toInt64() + tap;
    TensorExpr weight = tap == 0 || tap == 1
                            ? ((a + 2) * d - (a + 3)) * d * d + 1
                            : ((a * d - 5 * a) * d + 8 * a) * d - 4 * a;
    // Beyond the edge, a pixel is left out, or else repeats the last one.
    if (isCentered)
      weight = ((index >= 0) & (index < length)).select(weight, 0);
    weight = weight.appendAxes(3 - axis);
    sum = sum + x.gather(axis, index.clamp(0, length - 1)) * weight;
    total = total + weight;
  }
  return sum / total;
}

/// Positions are computed in float32, which decides the nearest pixel at ties.
static TensorExpr parseResize(Node &node) {
  GraphBuilder &graph = node.getGraph();
  Type single = graph.getBuilder().getF32Type();
  TensorExpr x = readRanked(node, 0, 4);
  FailureOr<Shape> sizes = readList(node, 1, "size").getSizes();
  bool aligns = node.getInt("align_corners", 0);
  bool isCentered = node.getInt("half_pixel_centers", 0);
  if (!x || failed(sizes))
    return nothing(node);
  if (sizes->size() != 2 || (aligns && isCentered))
    return refuse(node, "'size' must have two values, and 'align_corners' "
                        "excludes 'half_pixel_centers'");
  Shape shape = x.shape();
  for (size_t axis : {2, 1}) {
    Extent from = shape[axis], to = (*sizes)[axis - 1];
    TensorExpr scale = TensorExpr::of(graph, from - aligns, single) /
                       Extent::max(to - aligns, 1);
    TensorExpr position = TensorExpr::iota(graph, to).to(single);
    position = (isCentered ? position + 0.5 : position) * scale;
    auto pick = [&](TensorExpr index) {
      return x.gather(axis, index.toInt64().clamp(0, from - 1));
    };
    if (node.getOpType() == "ResizeNearestNeighbor") {
      x = pick((aligns ? position + 0.5 : position).apply("floor"));
      continue;
    }
    if (isCentered)
      position = position - 0.5;
    if (node.getOpType() == "ResizeBicubic") {
      x = interpolateCubic(x.to(single), axis, position, isCentered);
      continue;
    }
    TensorExpr floor = position.apply("floor"), low = pick(floor).to(single);
    x = low + (pick(position.apply("ceil")).to(single) - low) *
                  (position - floor).appendAxes(3 - axis);
  }
  return x;
}

std::vector<OpEntry> tf_frontend::getImageOps() {
  constexpr StringLiteral spatial = "The window covers only spatial axes.";
  constexpr StringLiteral sized = "`input_sizes` has a value for each axis.";
  constexpr StringLiteral blocked = "`block_shape` is a constant.";
  return {{"AvgPool", 1, parsePool, spatial},
          {"AvgPool3D", 1, parsePool, spatial},
          {"BatchToSpace", 2, parseBatchAndSpace},
          {"BatchToSpaceND", 3, parseBatchAndSpace, blocked},
          {"Conv2D", 2, parseConv},
          {"Conv2DBackpropInput", 3, parseTransposedConv, sized},
          {"Conv3D", 2, parseConv},
          {"Conv3DBackpropInputV2", 3, parseTransposedConv},
          {"DepthToSpace", 1, parseDepthAndSpace},
          {"DepthwiseConv2dNative", 2, parseConv},
          {"Dilation2D", 2, parseDilation, "Floats only."},
          {"ExtractImagePatches", 1, parsePatches},
          {"MaxPool", 1, parsePool, spatial},
          {"MaxPool3D", 1, parsePool, spatial},
          {"MaxPoolV2", 3, parsePool, spatial},
          {"ResizeBicubic", 2, parseResize},
          {"ResizeBilinear", 2, parseResize},
          {"ResizeNearestNeighbor", 2, parseResize},
          {"SpaceToBatch", 2, parseBatchAndSpace},
          {"SpaceToBatchND", 3, parseBatchAndSpace, blocked},
          {"SpaceToDepth", 1, parseDepthAndSpace}};
}
