// Checks shapes, turns formulas into extents, and reads how windows slide.

#include "Geometry.h"

#include "tenon/Dialect/NN/Algorithms.h"
#include "tenon/Dialect/NN/NN.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

#include <cmath>

using namespace tenon;
using namespace tenon::onnx_frontend;

FailureOr<size_t> onnx_frontend::getChoice(Node &node, StringRef name,
                                           ArrayRef<StringRef> choices) {
  StringRef value = node.getString(name, choices.front());
  if (const auto *found = llvm::find(choices, value); found != choices.end())
    return found - choices.begin();
  return node.error() << "'" << name << "' must be "
                      << llvm::join(choices.drop_back(), ", ") << " or "
                      << choices.back() << ", but is '" << value << "'";
}

LogicalResult onnx_frontend::requireAtMost(Node &node, const Extent &lhs,
                                           const Extent &rhs,
                                           const Twine &message) {
  if (lhs.isAtMost(rhs))
    return success();
  if ((rhs + 1).isAtMost(lhs))
    return node.error() << message.str();
  GraphBuilder &graph = node.getGraph();
  return graph.require(TensorExpr(graph, graph.extents(lhs)) <= rhs,
                       message.str());
}

bool onnx_frontend::hasElements(Node &node, size_t index) {
  Value input = node.getOptionalInput(index);
  return input && nn::product(getShape(input)) != 0;
}

TensorExpr onnx_frontend::getShapedInput(Node &node, size_t index,
                                         ArrayRef<Extent> wanted) {
  TensorExpr input(node.getGraph(), node.getInput(index));
  if (!input)
    return input;
  Shape shape = input.shape();
  std::string message = "'" + node.getInputName(index).str() + "' must be " +
                        nn::formatShape(wanted) + ", but is " +
                        nn::formatShape(shape);
  if (failed(requireAtMost(node, shape.size() != wanted.size(), 0, message)))
    return input.like(Value());
  for (auto [found, extent] : llvm::zip_equal(shape, wanted)) {
    if (!extent.isValid())
      continue;
    if (failed(nn::requireEqual(node.getGraph(), found, extent, message)))
      return input.like(Value());
    found = extent;
  }
  return input.reshape(shape);
}

FailureOr<size_t> onnx_frontend::getSpatialRank(Node &node) {
  Shape shape = getShape(node.getInput(0));
  if (shape.size() < 3)
    return node.error() << "the input needs a batch, a channel and a spatial "
                           "axis, but is "
                        << nn::formatShape(shape);
  return shape.size() - 2;
}

FailureOr<Shape> onnx_frontend::getSizeList(Node &node, StringRef name,
                                            size_t index, size_t count) {
  FailureOr<Shape> sizes = ListArgument(node, name, index).getSizes();
  if (succeeded(sizes) && sizes->size() != count)
    return node.error() << "'" << name << "' must have " << count
                        << " values, but has " << sizes->size();
  return sizes;
}

/// Element `index` of a scalar or list of static length. `budget` bounds the
/// walk, which meets a value once for each path to it.
static std::optional<double> findElement(Value value, int64_t index,
                                         int &budget) {
  auto type = cast<ShapedType>(value.getType());
  Operation *op = value.getDefiningOp();
  if (!op || --budget < 0 || !type.hasStaticShape() || type.getRank() > 1 ||
      index < 0 || type.getNumElements() == 0)
    return std::nullopt;
  if (type.getNumElements() == 1)
    index = 0;
  if (index >= type.getNumElements())
    return std::nullopt;
  if (auto known = nn::getSymbolicValues(value))
    return (*known)[index].getStatic();
  if (auto dense =
          dyn_cast_or_null<DenseFPElementsAttr>(nn::getConstant(value)))
    return dense.getValues<APFloat>()[index].convertToDouble();

  StringRef name = op->getName().getStringRef();
  Type element = type.getElementType();
  if (!name.consume_front("nn.") || !(element.isF32() || element.isF64()) ||
      op->getNumOperands() == 0)
    return std::nullopt;
  if (name == "concat") {
    for (Value part : op->getOperands()) {
      int64_t length = cast<ShapedType>(part.getType()).getDimSize(0);
      if (index < length)
        return findElement(part, index, budget);
      index -= length;
    }
  }
  if (name == "slice" && type.getRank() == 1) {
    std::optional<int64_t> start =
        cast<nn::SliceOp>(op).getStarts().getValues()[0].getStatic();
    if (!start)
      return std::nullopt;
    index = *start + index * cast<nn::SliceOp>(op).getSteps()[0];
  }
  std::optional<double> a = findElement(op->getOperand(0), index, budget);
  std::optional<double> b = op->getNumOperands() == 2
                                ? findElement(op->getOperand(1), index, budget)
                                : a;
  if (!a || !b || std::isnan(*a) || std::isnan(*b))
    return std::nullopt;
  std::optional<double> result = llvm::StringSwitch<std::optional<double>>(name)
                                     .Cases("cast", "reshape", "slice", a)
                                     .Case("add", *a + *b)
                                     .Case("sub", *a - *b)
                                     .Case("mul", *a * *b)
                                     .Case("div", *a / *b)
                                     .Case("min", std::min(*a, *b))
                                     .Case("max", std::max(*a, *b))
                                     .Case("floor", std::floor(*a))
                                     .Case("ceil", std::ceil(*a))
                                     .Default(std::nullopt);
  if (result && element.isF32())
    return static_cast<float>(*result);
  return result;
}

std::optional<double> onnx_frontend::findNumber(Value scalar) {
  int budget = 1000;
  return scalar ? findElement(scalar, 0, budget) : std::nullopt;
}

FailureOr<Extent> onnx_frontend::toExtent(Node &node,
                                          const TensorExpr &scalar) {
  constexpr StringLiteral problem = "an extent is negative or too large";
  constexpr auto limit = static_cast<double>(hugeOffset);
  if (std::optional<double> number = findNumber(scalar)) {
    if (!(*number >= 0 && *number < limit))
      return node.error() << problem;
    return Extent(static_cast<int64_t>(*number));
  }
  GraphBuilder &graph = scalar.getGraph();
  TensorExpr isPossible = (scalar >= 0) & (scalar < limit);
  if (failed(graph.require(isPossible, problem)))
    return failure();
  FailureOr<Shape> extents =
      graph.toExtents(isPossible.select(scalar, 0).toInt64());
  if (failed(extents))
    return failure();
  return extents->front();
}

TensorExpr onnx_frontend::cropOrPad(const TensorExpr &x, size_t axis,
                                    const Extent &start, const Extent &size) {
  if (!x)
    return x;
  Extent after = start + size - x.shape()[axis];
  if (Extent(0).isAtMost(start) && after.isAtMost(0))
    return x.slice(axis, start, size);
  return x.pad(axis, 0 - start, after);
}

TensorExpr onnx_frontend::moveAxis(const TensorExpr &x, size_t from,
                                   size_t to) {
  if (!x)
    return x;
  auto order = llvm::to_vector(llvm::seq(getRank(x)));
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return x.transpose(order);
}

Shape onnx_frontend::join(ArrayRef<ArrayRef<Extent>> parts) {
  Shape shape;
  for (ArrayRef<Extent> part : parts)
    llvm::append_range(shape, part);
  return shape;
}

FailureOr<SmallVector<int64_t>> onnx_frontend::getWindowList(Node &node,
                                                             StringRef name,
                                                             size_t length,
                                                             int64_t least) {
  SmallVector<int64_t> values =
      node.getInts(name, SmallVector<int64_t>(length, least));
  if (values.size() != length)
    return node.error() << "'" << name << "' must have " << length
                        << " values for this input, but has " << values.size();
  for (int64_t value : values)
    if (value < least || value > INT32_MAX)
      return node.error() << "'" << name << "' must be between " << least
                          << " and " << INT32_MAX << ", but has " << value;
  return values;
}

FailureOr<Shape> onnx_frontend::getKernelShape(Node &node, size_t rank) {
  Shape weights = getShape(node.getInput(1));
  if (weights.size() != rank + 2)
    return node.error() << "the weights must have the input's rank of "
                        << rank + 2 << ", but are " << nn::formatShape(weights);
  Shape kernel(ArrayRef(weights).drop_front(2));
  if (!node.hasAttribute("kernel_shape"))
    return kernel;
  auto stated = llvm::to_vector_of<Extent>(node.getInts("kernel_shape"));
  if (!llvm::all_of_zip(kernel, stated,
                        [](const Extent &found, const Extent &wanted) {
                          return !found.isStatic() || found == wanted;
                        }))
    return node.error() << "'kernel_shape' is " << nn::formatShape(stated)
                        << ", but the weights are " << nn::formatShape(weights);
  return kernel;
}

FailureOr<AutoPad> onnx_frontend::getAutoPad(Node &node) {
  if (node.getString("auto_pad", "").empty())
    return AutoPad::NotSet;
  FailureOr<size_t> choice = getChoice(
      node, "auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
  if (failed(choice))
    return failure();
  return static_cast<AutoPad>(*choice);
}

FailureOr<Sliding> Sliding::read(Node &node, ArrayRef<Extent> kernel) {
  auto strides = getWindowList(node, "strides", kernel.size(), 1);
  auto dilations = getWindowList(node, "dilations", kernel.size(), 1);
  auto pads = getWindowList(node, "pads", 2 * kernel.size(), 0);
  if (failed(strides) || failed(dilations) || failed(pads))
    return failure();
  return Sliding{Shape(kernel), *strides, *dilations,
                 Shape(pads->begin(), pads->end())};
}

TensorExpr Sliding::locateTaps(GraphBuilder &graph, size_t axis,
                               ArrayRef<Extent> windows) const {
  TensorExpr origins =
      TensorExpr::iota(graph, windows[axis]) * strides[axis] - pads[axis];
  TensorExpr offsets = TensorExpr::iota(graph, kernel[axis]) * dilations[axis];
  size_t later = rank() - axis - 1;
  return origins.appendAxes(later + rank()) + offsets.appendAxes(later);
}

SmallVector<NamedAttribute> Sliding::getAttributes(GraphBuilder &graph) const {
  return {graph.intsAttr("strides", strides),
          graph.intsAttr("dilations", dilations),
          graph.extentsAttr("pads", pads)};
}
