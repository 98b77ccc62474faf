// ONNX ops that rearrange an image, or read it at coordinates of their own.

#include "Arguments.h"
#include "Sampling.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

/// DepthToSpace, or else SpaceToDepth.
static LogicalResult parseBlocks(Node &node, bool isToSpace) {
  Extent any = Extent::invalid();
  TensorExpr x = getShapedInput(node, 0, {any, any, any, any});
  FailureOr<size_t> isDepthFirst = getChoice(node, "mode", {"DCR", "CRD"});
  int64_t size = node.getInt("blocksize");
  if (!x || failed(isDepthFirst))
    return failure();
  if (size < 1 || size > INT32_MAX)
    return node.error() << "'blocksize' must be between 1 and " << INT32_MAX
                        << ", but is " << size;
  Shape shape = x.shape();
  Extent batch = shape[0], channels = shape[1], height = shape[2],
         width = shape[3];
  if (isToSpace) {
    channels = Extent::floorDiv(channels, size * size);
  } else {
    height = Extent::floorDiv(height, size);
    width = Extent::floorDiv(width, size);
  }
  Shape deep{batch, channels * size * size, height, width};
  Shape wide{batch, channels, height * size, width * size};
  for (auto [found, whole] : llvm::zip(shape, isToSpace ? deep : wide))
    if (failed(requireAtMost(node, found, whole,
                             "the input is " + nn::formatShape(shape) +
                                 ", which does not divide into blocks of " +
                                 Twine(size))))
      return failure();

  // With the channels last, as convolutions have them, whole pixels move.
  x = moveAxis(x, 1, 3);
  if (isToSpace) {
    x = *isDepthFirst ? x.reshape({batch, height, width, channels, size, size})
                            .transpose({0, 1, 4, 2, 5, 3})
                      : x.reshape({batch, height, width, size, size, channels})
                            .transpose({0, 1, 3, 2, 4, 5});
  } else {
    x = x.reshape({batch, height, size, width, size, channels});
    x = *isDepthFirst ? x.transpose({0, 1, 3, 5, 2, 4})
                      : x.transpose({0, 1, 3, 2, 4, 5});
  }
  const Shape &result = isToSpace ? wide : deep;
  return node.setOutput(
      moveAxis(x.reshape({batch, result[2], result[3], result[1]}), 3, 1));
}

static LogicalResult parseCenterCropPad(Node &node) {
  TensorExpr x(node.getGraph(), node.getInput(0));
  Shape shape = x.shape();
  auto all = llvm::to_vector(llvm::seq(std::ssize(shape)));
  auto axes =
      normalizeAxes(node, node.getInts("axes", ArrayRef(all)), all.size());
  if (failed(axes))
    return failure();
  FailureOr<Shape> sizes = getSizeList(node, "shape", 1, axes->size());
  if (failed(sizes))
    return failure();
  auto getHalf = [](const Extent &excess) {
    return Extent::floorDiv(Extent::max(excess, 0), 2);
  };
  for (auto [axis, size] : llvm::zip_equal(*axes, *sizes))
    x = cropOrPad(x, axis,
                  getHalf(shape[axis] - size) - getHalf(size - shape[axis]),
                  size);
  return node.setOutput(x);
}

static LogicalResult parseAffineGrid(Node &node) {
  GraphBuilder &graph = node.getGraph();
  FailureOr<Shape> shape = ListArgument(node, "size", 1).getSizes();
  if (failed(shape))
    return failure();
  if (shape->size() != 4 && shape->size() != 5)
    return node.error() << "'size' must have 4 or 5 values, but has "
                        << shape->size();
  int64_t rank = std::ssize(*shape) - 2;
  TensorExpr theta = getShapedInput(node, 0, {shape->front(), rank, rank + 1});
  auto getColumn = [&](int64_t index) {
    return theta.at(2, index).reshape(
        join({shape->front(), Shape(rank, Extent(1)), {rank}}));
  };
  int64_t isAligned = node.getInt("align_corners") != 0;
  TensorExpr grid = getColumn(rank);
  for (auto [axis, size] : llvm::enumerate(ArrayRef(*shape).drop_front(2))) {
    TensorExpr steps = 2 * TensorExpr::iota(graph, size) - (size - 1);
    TensorExpr base = steps.to(theta.type()) / Extent::max(size - isAligned, 1);
    grid = grid + base.appendAxes(rank - axis) * getColumn(rank - 1 - axis);
  }
  return node.setOutput(grid);
}

/// Folds whole `positions` into `size` pixels, as mirrors at both ends would.
/// They stand on the outer pixels if `isAligned`, and else beyond them.
static TensorExpr reflect(const TensorExpr &positions, const Extent &size,
                          bool isAligned) {
  Extent period = Extent::max(2 * (size - isAligned), 1);
  TensorExpr phase = positions.apply("rem", {period});
  phase = (phase < 0).select(phase + period, phase);
  return phase.min(period - !isAligned - phase);
}

static LogicalResult parseGridSample(Node &node) {
  enum Mode : size_t { Linear, Nearest, Cubic };
  enum Padding : size_t { Zeros, Border, Reflection };
  FailureOr<size_t> rank = getSpatialRank(node);
  // Opset 20 renamed two of the modes.
  FailureOr<size_t> choice = getChoice(
      node, "mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  FailureOr<size_t> padding =
      getChoice(node, "padding_mode", {"zeros", "border", "reflection"});
  if (failed(rank) || failed(choice) || failed(padding))
    return failure();
  Mode mode = std::array{Linear, Nearest, Cubic, Linear, Cubic}[*choice];
  bool isAligned = node.getInt("align_corners");

  GraphBuilder &graph = node.getGraph();
  TensorExpr x(graph, node.getInput(0));
  Shape shape = x.shape();
  TensorExpr grid = getShapedInput(
      node, 1, join({shape[0], Shape(*rank, Extent::invalid()), {*rank}}));
  std::optional<Taps> taps;
  for (auto [axis, size] : llvm::enumerate(ArrayRef(shape).drop_front(2))) {
    // The grid has the last axis first.
    TensorExpr shifted = grid.at(*rank + 1, *rank - 1 - axis) + 1;
    TensorExpr at =
        isAligned ? shifted / 2 * (size - 1) : (shifted * size - 1) / 2;
    if (*padding == Border) {
      double margin = isAligned ? 0 : 0.5;
      at = ((at < -margin) | (at - margin > size - 1))
               .select(at.clamp(0, size - 1), at);
    }
    TensorExpr positions = mode == Nearest
                               ? at.apply("round").appendAxes(1)
                               : findNeighbours(at, mode == Cubic ? 2 : 1);
    TensorExpr distances = positions - at.appendAxes(1);
    if (*padding == Border)
      positions = positions.clamp(0, size - 1);
    if (*padding == Reflection)
      positions = reflect(positions, size, isAligned);
    Taps next = Taps::along(positions,
                            mode == Cubic ? weighCubic(distances, -0.75)
                                          : weighLinear(distances),
                            size);
    taps = taps ? taps->cross(next) : next;
  }

  TensorExpr image = TensorExpr::iota(graph, shape[0]).appendAxes(*rank + 1);
  TensorExpr pixels =
      mode == Nearest ? PixelTable(x).read(image, *taps).at(*rank + 1, 0)
                      : PixelTable(isa<FloatType>(x.type()) ? x : x.toFloat64())
                            .interpolate(image, *taps)
                            .to(x.type());
  return node.setOutput(moveAxis(pixels, *rank + 1, 1));
}

/// Samples each tap of each window, which leaves a pointwise convolution.
static LogicalResult parseDeformConv(Node &node) {
  FailureOr<size_t> rank = getSpatialRank(node);
  if (failed(rank))
    return failure();
  FailureOr<Shape> kernel = getKernelShape(node, *rank);
  if (failed(kernel))
    return failure();
  FailureOr<Sliding> window = Sliding::read(node, *kernel);
  if (failed(window))
    return failure();
  GraphBuilder &graph = node.getGraph();
  TensorExpr x(graph, node.getInput(0)), weights(graph, node.getInput(1));
  Shape shape = x.shape(), stored = weights.shape(), windows;
  ArrayRef<Extent> spatial = ArrayRef(shape).drop_front(2);
  int64_t groups = node.getInt("offset_group");
  if (groups < 1 || shape[1].getStatic().value_or(0) % groups)
    return node.error() << shape[1].str() << " channels do not divide into "
                        << groups << " offset groups";
  for (auto [axis, size] : llvm::enumerate(spatial))
    windows.push_back(window->countWindows(axis, size));
  Extent count = nn::product(windows), tapCount = nn::product(*kernel);
  // Each offset group of each image is an image of its own.
  Extent images = shape[0] * groups;
  TensorExpr offsets =
      getShapedInput(node, 2,
                     join({shape[0], tapCount * groups * *rank, windows}))
          .reshape({images, tapCount, *rank, count});

  std::optional<Taps> taps;
  for (auto [axis, size] : llvm::enumerate(spatial)) {
    TensorExpr regular = window->locateTaps(graph, axis, windows)
                             .broadcast(join({windows, *kernel}))
                             .reshape({count, tapCount})
                             .transpose({1, 0});
    Taps next = Taps::linear(offsets.at(2, axis) + regular.to(x.type()), size);
    taps = taps ? taps->cross(next) : next;
  }
  if (node.hasInput(4))
    taps->weights =
        taps->weights *
        getShapedInput(node, 4, join({shape[0], tapCount * groups, windows}))
            .reshape({images, tapCount, count, 1});
  Extent channels = Extent::floorDiv(shape[1], groups);
  TensorExpr columns =
      PixelTable(x.reshape(join({images, channels, spatial})))
          .interpolate(TensorExpr::iota(graph, images).appendAxes(3), *taps)
          .reshape({shape[0], groups, tapCount, count, channels})
          .transpose({0, 3, 1, 4, 2})
          .reshape({shape[0], count, shape[1] * tapCount});

  SmallVector<Value> operands{
      moveAxis(columns, 2, 1),
      weights.reshape({stored[0], stored[1] * tapCount, 1})};
  if (node.hasInput(3))
    operands.push_back(node.getInput(3));
  auto attributes = Sliding{{1}, {1}, {1}, {0, 0}}.getAttributes(graph);
  attributes.push_back(graph.intAttr("groups", node.getInt("group")));
  return node.setOutput(
      graph.reshape(graph.create("conv", operands, attributes),
                    join({shape[0], stored[0], windows})));
}

static TensorExpr readImage(Node &node, const Extent &channels) {
  Extent any = Extent::invalid();
  return getShapedInput(node, 0, {any, channels, any, any});
}

static LogicalResult parseImageScaler(Node &node) {
  auto bias = llvm::to_vector(node.getFloats("bias", ArrayRef<double>()));
  TensorExpr x =
      readImage(node, bias.empty() ? Extent::invalid() : std::ssize(bias)) *
      node.getFloat("scale");
  if (!x || bias.empty())
    return node.setOutput(x);
  GraphBuilder &graph = node.getGraph();
  auto type = RankedTensorType::get({std::ssize(bias), 1, 1},
                                    graph.getBuilder().getF64Type());
  Value offsets = graph.constant(DenseElementsAttr::get(type, ArrayRef(bias)));
  return node.setOutput(x + graph.cast(offsets, x.type()));
}

/// `border` is left, top, right and bottom. `scale`, a height and a width,
/// takes the place of the last two.
static LogicalResult parseCrop(Node &node) {
  TensorExpr x = readImage(node, Extent::invalid());
  FailureOr<SmallVector<int64_t>> border = getWindowList(node, "border", 4, 0);
  if (!x || failed(border))
    return failure();
  bool hasSizes = !node.getInts("scale", ArrayRef<int64_t>()).empty();
  FailureOr<SmallVector<int64_t>> sizes =
      getWindowList(node, "scale", hasSizes ? 2 : 0, 0);
  if (failed(sizes))
    return failure();
  for (size_t axis : {2, 3}) {
    Extent extent = x.shape()[axis];
    int64_t before = (*border)[3 - axis];
    int64_t more = hasSizes ? (*sizes)[axis - 2] : (*border)[5 - axis];
    if (failed(nn::requireAtMost(node.getGraph(), before + more, extent,
                                 "the crop needs {0} elements on axis " +
                                     Twine(axis) + ", but the input has {1}")))
      return failure();
    x = x.slice(axis, before, hasSizes ? more : extent - before - more);
  }
  return node.setOutput(x);
}

std::vector<OpEntry> onnx_frontend::getImageOps() {
  return {
      {"AffineGrid", 20, parseAffineGrid},
      {"CenterCropPad", 18, parseCenterCropPad},
      {"Crop", 1, parseCrop},
      {"DeformConv", 19, parseDeformConv},
      {"DepthToSpace", 1, [](Node &node) { return parseBlocks(node, true); }},
      {"GridSample", 16, parseGridSample},
      {"ImageScaler", 1, requireFloats(parseImageScaler)},
      {"SpaceToDepth", 1, [](Node &node) { return parseBlocks(node, false); }},
  };
}
