// ONNX ops that slide a window over an image: convolution and pooling.

#include "Ops.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

using Attributes = SmallVector<NamedAttribute>;

/// A list of `length` values, each at least `least`, which is also the default.
static FailureOr<SmallVector<int64_t>>
getWindowList(Node &node, StringRef name, size_t length, int64_t least) {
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

static FailureOr<size_t> getSpatialRank(Node &node) {
  Shape shape = getShape(node.getInput(0));
  if (shape.size() < 3)
    return node.error() << "the input needs a batch, a channel and a spatial "
                           "axis, but is "
                        << nn::formatShape(shape);
  return shape.size() - 2;
}

static bool hasAutoPad(Node &node) {
  StringRef mode = node.getString("auto_pad");
  return mode != "NOTSET" && !mode.empty();
}

/// The strides, dilations and pads of a window of the shape `kernel`.
static FailureOr<Attributes> getWindow(Node &node, ArrayRef<Extent> kernel) {
  size_t rank = kernel.size();
  auto strides = getWindowList(node, "strides", rank, 1);
  auto dilations = getWindowList(node, "dilations", rank, 1);
  auto given = getWindowList(node, "pads", 2 * rank, 0);
  if (failed(strides) || failed(dilations) || failed(given))
    return failure();
  auto pads = llvm::to_vector_of<Extent>(*given);

  StringRef mode = node.getString("auto_pad");
  if (mode == "SAME_UPPER" || mode == "SAME_LOWER") {
    Shape input = getShape(node.getInput(0));
    for (size_t i = 0; i < rank; ++i) {
      const Extent &extent = input[i + 2];
      int64_t stride = (*strides)[i];
      Extent reach = (Extent::ceilDiv(extent, stride) - 1) * stride +
                     (kernel[i] - 1) * (*dilations)[i] + 1;
      Extent total = Extent::max(reach - extent, 0);
      Extent half = Extent::floorDiv(total, 2);
      pads[i] = mode == "SAME_UPPER" ? half : total - half;
      pads[rank + i] = total - pads[i];
    }
  } else if (hasAutoPad(node) && mode != "VALID") {
    return node.error() << "'auto_pad' must be NOTSET, SAME_UPPER, SAME_LOWER "
                           "or VALID, but is '"
                        << mode << "'";
  }
  // Some exporters write zeros, or the same amounts, beside `auto_pad`.
  if (hasAutoPad(node) && llvm::any_of(*given, std::identity()) &&
      !(mode != "VALID" && llvm::equal(pads, *given)))
    return node.error() << "'pads' contradicts 'auto_pad', which is " << mode;

  GraphBuilder &graph = node.getGraph();
  return Attributes{graph.intsAttr("strides", *strides),
                    graph.intsAttr("dilations", *dilations),
                    graph.extentsAttr("pads", pads)};
}

static LogicalResult parseConv(Node &node) {
  FailureOr<size_t> rank = getSpatialRank(node);
  if (failed(rank))
    return failure();
  SmallVector<Value> operands{node.getInput(0), node.getInput(1)};
  if (node.hasInput(2))
    operands.push_back(node.getInput(2));
  Shape weights = getShape(operands[1]);
  if (weights.size() != *rank + 2)
    return node.error() << "the weights must have the input's rank of "
                        << *rank + 2 << ", but are "
                        << nn::formatShape(weights);

  ArrayRef<Extent> kernel = ArrayRef(weights).drop_front(2);
  if (node.hasAttribute("kernel_shape")) {
    auto stated = llvm::to_vector_of<Extent>(node.getInts("kernel_shape"));
    if (!llvm::all_of_zip(kernel, stated,
                          [](const Extent &found, const Extent &wanted) {
                            return !found.isStatic() || found == wanted;
                          }))
      return node.error() << "'kernel_shape' is " << nn::formatShape(stated)
                          << ", but the weights are "
                          << nn::formatShape(weights);
  }
  FailureOr<Attributes> attributes = getWindow(node, kernel);
  if (failed(attributes))
    return failure();
  GraphBuilder &graph = node.getGraph();
  attributes->push_back(graph.intAttr("groups", node.getInt("group")));
  return node.setOutput(graph.create("conv", operands, *attributes));
}

static LogicalResult parsePool(Node &node, StringRef op) {
  FailureOr<size_t> rank = getSpatialRank(node);
  if (failed(rank))
    return failure();
  auto kernel = getWindowList(node, "kernel_shape", *rank, 1);
  if (failed(kernel))
    return failure();
  FailureOr<Attributes> attributes =
      getWindow(node, llvm::to_vector_of<Extent>(*kernel));
  if (failed(attributes))
    return failure();
  // With `auto_pad`, the specification's two formulas give the same extent.
  bool ceilMode = node.getInt("ceil_mode", 0) && !hasAutoPad(node);
  GraphBuilder &graph = node.getGraph();
  attributes->append({graph.intsAttr("window_shape", *kernel),
                      graph.flagAttr("ceil_mode", ceilMode)});
  if (node.getInt("count_include_pad", 0))
    attributes->push_back(graph.flagAttr("count_padding", true));
  // nn pools floats, which hold MaxPool's 8-bit integers exactly.
  Value input = node.getInput(0);
  Type element = getElementTypeOrSelf(input);
  if (op == "max_pool" && element.isInteger(8))
    input = graph.cast(input, graph.getBuilder().getF32Type());
  return node.setOutput(
      graph.cast(graph.create(op, {input}, *attributes), element));
}

static LogicalResult parseMaxPool(Node &node) {
  if (node.isOutputUsed(1))
    return node.error() << "the output of indices is not supported";
  // It only says how to number the indices.
  node.ignoreAttribute("storage_order");
  return parsePool(node, "max_pool");
}

static LogicalResult parseAveragePool(Node &node) {
  return parsePool(node, "average_pool");
}

std::vector<OpEntry> onnx_frontend::getWindowOps() {
  return {
      {"AveragePool", 1, parseAveragePool},
      {"Conv", 1, parseConv},
      {"MaxPool", 1, parseMaxPool},
  };
}
