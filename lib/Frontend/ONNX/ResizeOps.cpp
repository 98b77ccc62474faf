// ONNX's Resize and Upsample. They go one axis at a time: a small table, in
// float64, says which elements each new one reads and with which weights.

#include "Sampling.h"

#include <cmath>

using namespace tenon;
using namespace tenon::onnx_frontend;

namespace {
enum class Mode { Nearest, Linear, Cubic };
enum class Transformation {
  HalfPixel,
  HalfPixelSymmetric,
  PyTorchHalfPixel,
  AlignCorners,
  Asymmetric,
  HalfPixelForNearest,
  CropAndResize
};
/// The last is that of the opsets before 11: up for a scale below 1, else down.
enum class Rounding { HalfDown, HalfUp, Down, Up, ByScale };

/// What the model gives for an axis.
enum class Source { Scale, Size, AspectRatio };

/// What happens to one axis.
struct Axis {
  TensorExpr getScale() const { return numerator / denominator; }

  size_t index;
  Extent from, to;
  /// The scale. As a fraction of sizes it puts a tie exactly between pixels.
  TensorExpr numerator, denominator;
  Source source;
};

class Resizer {
public:
  explicit Resizer(Node &node) : node(node), graph(node.getGraph()) {}

  LogicalResult run();

private:
  LogicalResult readAttributes();
  TensorExpr getScales(size_t count);
  LogicalResult addScaledAxis(size_t index, const TensorExpr &scale);
  LogicalResult addSizedAxes(ArrayRef<int64_t> indices);
  LogicalResult readAxes();
  TensorExpr locate(const Axis &axis, size_t position);
  TensorExpr pickNearest(const TensorExpr &x, const Axis &axis,
                         const TensorExpr &coordinates);
  TensorExpr interpolate(const TensorExpr &x, const Axis &axis,
                         const TensorExpr &coordinates);

  Node &node;
  GraphBuilder &graph;
  Shape shape = getShape(node.getInput(0));
  Mode mode = Mode::Nearest;
  Transformation transformation = Transformation::Asymmetric;
  Rounding rounding = Rounding::ByScale;
  bool antialias = node.getInt("antialias", 0);
  bool excludeOutside = node.getInt("exclude_outside", 0);
  double cubicSlope = node.getFloat("cubic_coeff_a", 0);
  double outsideValue = node.getFloat("extrapolation_value", 0);
  /// In the order of the model's lists.
  std::vector<Axis> axes;
  Value region;
};
} // namespace

/// A float32 scale such as 0.7 is a little off. Rounding what it gives to
/// float32 undoes that, so that 10 elements become 7. A whole scale is exact.
static TensorExpr undoScaleError(const TensorExpr &result,
                                 const TensorExpr &scale) {
  TensorExpr rounded =
      result.to(result.getGraph().getBuilder().getF32Type()).toFloat64();
  if (std::optional<double> number = findNumber(scale))
    return *number == std::floor(*number) ? result : rounded;
  return scale.equals(scale.apply("floor")).select(result, rounded);
}

LogicalResult Resizer::readAttributes() {
  FailureOr<size_t> choice =
      node.getVersion() >= 11
          ? getChoice(node, "mode", {"nearest", "linear", "cubic"})
          : getChoice(node, "mode", {"nearest", "linear", "bilinear"});
  if (failed(choice))
    return failure();
  if (node.getVersion() < 11) {
    mode = *choice ? Mode::Linear : Mode::Nearest;
    return success();
  }
  mode = static_cast<Mode>(*choice);
  choice = getChoice(node, "coordinate_transformation_mode",
                     {"half_pixel", "half_pixel_symmetric",
                      "pytorch_half_pixel", "align_corners", "asymmetric",
                      "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  if (failed(choice))
    return failure();
  transformation = static_cast<Transformation>(*choice);
  choice =
      getChoice(node, "nearest_mode",
                {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  if (failed(choice))
    return failure();
  rounding = static_cast<Rounding>(*choice);
  return success();
}

/// A float64 list, from wherever the opset has the scales.
TensorExpr Resizer::getScales(size_t count) {
  if (node.getVersion() >= 9)
    return getShapedInput(node, node.getVersion() >= 11 ? 2 : 1, {count})
        .toFloat64();
  SmallVector<double> scales =
      node.getVersion() >= 7
          ? node.getFloats("scales")
          : SmallVector<double>{1, 1, node.getFloat("height_scale"),
                                node.getFloat("width_scale")};
  if (scales.size() != count) {
    node.error() << "there are " << scales.size()
                 << " scales, but the input has rank " << count;
    return {graph, Value()};
  }
  auto type = RankedTensorType::get({std::ssize(scales)},
                                    graph.getBuilder().getF64Type());
  return {graph,
          graph.constant(DenseElementsAttr::get(type, ArrayRef(scales)))};
}

LogicalResult Resizer::addScaledAxis(size_t index, const TensorExpr &scale) {
  constexpr StringLiteral problem = "a scale must be positive";
  std::optional<double> number = findNumber(scale);
  if (number && !(*number > 0))
    return node.error() << problem << ", but one is " << *number;
  if (!number && failed(graph.require(scale > 0, problem)))
    return failure();
  // A scale such as 2 or 0.25 keeps a dynamic extent symbolic.
  constexpr int64_t unit = 1024;
  double units = number.value_or(0) * unit;
  FailureOr<Extent> to =
      number && units == std::floor(units) && units < INT32_MAX
          ? Extent::floorDiv(shape[index] * static_cast<int64_t>(units), unit)
          : toExtent(node, undoScaleError(scale * shape[index], scale));
  if (failed(to))
    return failure();
  axes.push_back(
      {index, shape[index], *to, scale, scale.like(1), Source::Scale});
  return success();
}

LogicalResult Resizer::addSizedAxes(ArrayRef<int64_t> indices) {
  FailureOr<size_t> policy =
      getChoice(node, "keep_aspect_ratio_policy",
                {"stretch", "not_larger", "not_smaller"});
  FailureOr<Shape> sizes = getSizeList(node, "sizes", 3, indices.size());
  if (failed(policy) || failed(sizes))
    return failure();
  for (auto [index, size] : llvm::zip_equal(indices, *sizes))
    axes.push_back({static_cast<size_t>(index), shape[index], size,
                    asFloat64(graph, size), asFloat64(graph, shape[index]),
                    Source::Size});
  if (*policy == 0 || axes.empty())
    return success();

  TensorExpr scale = axes.front().getScale();
  for (const Axis &axis : llvm::drop_begin(axes))
    scale = scale.apply(*policy == 1 ? "min" : "max", {axis.getScale()});
  for (Axis &axis : axes) {
    FailureOr<Extent> to = toExtent(node, scale * axis.from + 0.5);
    if (failed(to))
      return failure();
    axis = {axis.index, axis.from,     *to,
            scale,      scale.like(1), Source::AspectRatio};
  }
  return success();
}

LogicalResult Resizer::readAxes() {
  auto all = llvm::to_vector(llvm::seq(std::ssize(shape)));
  auto indices =
      normalizeAxes(node, node.getInts("axes", ArrayRef(all)), all.size());
  if (failed(indices))
    return failure();
  if (node.getVersion() >= 11) {
    if (hasElements(node, 1) &&
        transformation == Transformation::CropAndResize) {
      region = getShapedInput(node, 1, {2 * indices->size()}).toFloat64();
      if (!region)
        return failure();
    }
    if (hasElements(node, 2) == hasElements(node, 3))
      return node.error()
             << "exactly one of 'scales' and 'sizes' must be given";
    if (hasElements(node, 3))
      return addSizedAxes(*indices);
  }
  node.ignoreAttribute("keep_aspect_ratio_policy");
  TensorExpr scales = getScales(indices->size());
  for (auto [position, index] : llvm::enumerate(*indices))
    if (failed(addScaledAxis(index, scales.at(0, position))))
      return failure();
  return success(static_cast<bool>(scales));
}

/// The coordinate in the input of each new element of `axes[position]`.
TensorExpr Resizer::locate(const Axis &axis, size_t position) {
  TensorExpr y = TensorExpr::iota(graph, axis.to).toFloat64();
  TensorExpr from = y.like(axis.from), to = y.like(axis.to);
  bool isScaleGiven = axis.source == Source::Scale;
  auto unscale = [&](const TensorExpr &x) {
    if (isScaleGiven && mode == Mode::Nearest)
      return undoScaleError(x / axis.numerator, axis.numerator);
    return x * axis.denominator / axis.numerator;
  };
  // The new extent before it is rounded.
  auto getLength = [&] {
    TensorExpr length = from * axis.numerator / axis.denominator;
    return isScaleGiven ? undoScaleError(length, axis.numerator) : length;
  };
  switch (transformation) {
  case Transformation::HalfPixel:
    return unscale(y + 0.5) - 0.5;
  case Transformation::HalfPixelSymmetric:
    return from / 2 * (1 - to / getLength()) + unscale(y + 0.5) - 0.5;
  case Transformation::PyTorchHalfPixel:
    return (to > 1).select(unscale(y + 0.5) - 0.5, 0);
  case Transformation::AlignCorners:
    return y * (from - 1) / (to - 1).max(1);
  case Transformation::Asymmetric:
    return unscale(y);
  case Transformation::HalfPixelForNearest:
    return axis.getScale().equals(1).select(y, unscale(y + 0.5));
  case Transformation::CropAndResize:
    break;
  }
  TensorExpr bounds(graph, region);
  TensorExpr start = region ? bounds.at(0, position) : y.like(0);
  TensorExpr end = region ? bounds.at(0, axes.size() + position) : y.like(1);
  return (to > 1).select(start * (from - 1) +
                             y * (end - start) * (from - 1) / (to - 1),
                         0.5 * (start + end) * (from - 1));
}

TensorExpr Resizer::pickNearest(const TensorExpr &x, const Axis &axis,
                                const TensorExpr &coordinates) {
  auto round = [&] {
    if (rounding == Rounding::HalfDown)
      return (coordinates - 0.5).apply("ceil");
    if (rounding == Rounding::HalfUp)
      return (coordinates + 0.5).apply("floor");
    if (rounding != Rounding::ByScale)
      return coordinates.apply(rounding == Rounding::Up ? "ceil" : "floor");
    return (axis.getScale() < 1)
        .select(coordinates.apply("ceil"), coordinates.apply("floor"));
  };
  return x.gather(axis.index, toIndex(round(), axis.from));
}

TensorExpr Resizer::interpolate(const TensorExpr &x, const Axis &axis,
                                const TensorExpr &coordinates) {
  int64_t reach = mode == Mode::Cubic ? 2 : 1;
  FailureOr<Extent> radius = Extent(reach);
  TensorExpr squeeze = coordinates.like(1);
  if (antialias) {
    // The bounds matter only if an axis is empty.
    squeeze = (axis.numerator.max(1e-30) / axis.denominator).min(1);
    radius = toExtent(node, (reach / squeeze)
                                .min(2 * reach * Extent::max(axis.from, 1))
                                .apply("ceil"));
    if (failed(radius))
      return x.like(Value());
  }
  TensorExpr positions = findNeighbours(coordinates, *radius);
  TensorExpr distances = (positions - coordinates.appendAxes(1)) * squeeze;
  TensorExpr weights = mode == Mode::Cubic ? weighCubic(distances, cubicSlope)
                                           : weighLinear(distances);
  if (excludeOutside)
    weights = isInside(positions, axis.from).select(weights, 0);
  if (excludeOutside || antialias)
    weights = weights / weights.reduce("sum", {1}, /*keepDims=*/true);
  // What has no weight must not count, even if it is NaN: the neighbour may be
  // in another image of the batch, along an axis whose scale turns out to be 1.
  return x.apply("resample",
                 {toIndex(positions, axis.from), weights.to(x.type())},
                 graph.intAttr("axis", static_cast<int64_t>(axis.index)));
}

/// Rounds to the nearest value of an integer type.
static TensorExpr roundInto(const TensorExpr &x, IntegerType type) {
  int bits = static_cast<int>(type.getWidth()) - !type.isUnsigned();
  double end = std::ldexp(1, bits);
  return x.apply("round")
      .clamp(type.isUnsigned() ? 0 : -end, std::floor(std::nextafter(end, 0)))
      .to(type);
}

LogicalResult Resizer::run() {
  if (failed(readAttributes()) || failed(readAxes()))
    return failure();
  TensorExpr x(graph, node.getInput(0));
  Type type = x.type();
  bool isRounded = mode != Mode::Nearest && !isa<FloatType>(type);
  if (isRounded && (!isa<IntegerType>(type) || type.isInteger(1)))
    return node.error() << "only the mode 'nearest' can resize "
                        << nn::getDTypeName(type);
  if (isRounded)
    x = x.toFloat64();

  // The last axis is the dearest to read. So it goes after the axes that may
  // shrink, and before those that grow.
  auto getTurn = [&](size_t position) {
    const Axis &axis = axes[position];
    auto index = static_cast<int64_t>(axis.index);
    bool grows = axis.from.isAtMost(axis.to);
    return std::pair(grows, grows ? -index : index);
  };
  auto order = llvm::to_vector(llvm::seq(axes.size()));
  std::ranges::sort(order, {}, getTurn);
  Value inside;
  for (size_t position : order) {
    const Axis &axis = axes[position];
    TensorExpr bounds(graph, region);
    bool isWhole =
        !region || (findNumber(bounds.at(0, position)) == 0 &&
                    findNumber(bounds.at(0, axes.size() + position)) == 1);
    if (isWhole && axis.from == axis.to &&
        (axis.source == Source::Size || findNumber(axis.numerator) == 1))
      continue;
    TensorExpr coordinates = locate(axis, position);
    x = mode == Mode::Nearest ? pickNearest(x, axis, coordinates)
                              : interpolate(x, axis, coordinates);
    if (isWhole)
      continue;
    TensorExpr here = ((coordinates >= 0) & (coordinates <= axis.from - 1))
                          .appendAxes(shape.size() - axis.index - 1);
    inside = inside ? here & inside : here;
  }
  if (inside)
    x = TensorExpr(graph, inside).select(x, outsideValue);
  return node.setOutput(isRounded ? roundInto(x, cast<IntegerType>(type)) : x);
}

static LogicalResult parseResize(Node &node) { return Resizer(node).run(); }

std::vector<OpEntry> onnx_frontend::getResizeOps() {
  return {{"Resize", 10, parseResize}, {"Upsample", 1, parseResize}};
}
