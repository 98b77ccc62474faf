// ONNX ops that slide a window over an image: convolution and pooling.

#include "Sampling.h"

#include <cmath>

using namespace tenon;
using namespace tenon::onnx_frontend;

/// How a window of the shape `kernel` slides over input 0, with `auto_pad`
/// turned into pads.
static FailureOr<Sliding> getWindow(Node &node, ArrayRef<Extent> kernel) {
  FailureOr<Sliding> window = Sliding::read(node, kernel);
  FailureOr<AutoPad> mode = getAutoPad(node);
  if (failed(window) || failed(mode))
    return failure();
  if (*mode == AutoPad::NotSet)
    return window;
  Shape input = getShape(node.getInput(0)), given = window->pads;
  size_t rank = kernel.size();
  for (size_t i = 0; i < rank; ++i) {
    const Extent &extent = input[i + 2];
    int64_t stride = window->strides[i];
    Extent reach =
        (Extent::ceilDiv(extent, stride) - 1) * stride + window->getSpan(i);
    Extent total = *mode == AutoPad::Valid ? 0 : Extent::max(reach - extent, 0);
    Extent half = Extent::floorDiv(total, 2);
    window->pads[i] = *mode == AutoPad::SameUpper ? half : total - half;
    window->pads[rank + i] = total - window->pads[i];
  }
  // Some exporters write zeros, or the same amounts, beside `auto_pad`.
  if (given != Shape(2 * rank, Extent(0)) && given != window->pads)
    return node.error() << "'pads' contradicts 'auto_pad', which is "
                        << node.getString("auto_pad");
  return window;
}

static LogicalResult parseConv(Node &node) {
  FailureOr<size_t> rank = getSpatialRank(node);
  if (failed(rank))
    return failure();
  FailureOr<Shape> kernel = getKernelShape(node, *rank);
  if (failed(kernel))
    return failure();
  FailureOr<Sliding> window = getWindow(node, *kernel);
  if (failed(window))
    return failure();
  SmallVector<Value> operands{node.getInput(0), node.getInput(1)};
  if (node.hasInput(2))
    operands.push_back(node.getInput(2));
  GraphBuilder &graph = node.getGraph();
  SmallVector<NamedAttribute> attributes = window->getAttributes(graph);
  attributes.push_back(graph.intAttr("groups", node.getInt("group")));
  return node.setOutput(graph.create("conv", operands, attributes));
}

namespace {
/// The windows of a pooling node.
struct Pool {
  static FailureOr<Pool> read(Node &node);

  TensorExpr apply(StringRef op, const TensorExpr &x,
                   ArrayRef<NamedAttribute> more = {}) const;
  /// Lays out the windows of `x`, of which `pooled` has one element each.
  void unfold(const TensorExpr &x, const TensorExpr &pooled);

  Sliding window;
  bool ceilMode = false;
  /// The elements of each window, `[batch, channels, windows..., kernel...]`,
  /// where each lies in its channel, and whether it is an element or padding.
  Value elements, indices, inside;
  /// The axes of the kernel in those.
  SmallVector<int64_t> kernelAxes;
};
} // namespace

FailureOr<Pool> Pool::read(Node &node) {
  FailureOr<size_t> rank = getSpatialRank(node);
  if (failed(rank))
    return failure();
  if (!node.hasAttribute("kernel_shape"))
    return node.error() << "the attribute 'kernel_shape' is missing";
  auto kernel = getWindowList(node, "kernel_shape", *rank, 1);
  if (failed(kernel))
    return failure();
  FailureOr<Sliding> window =
      getWindow(node, llvm::to_vector_of<Extent>(*kernel));
  if (failed(window))
    return failure();
  // With `auto_pad`, the specification's two formulas give the same extent.
  return Pool{*window, node.getInt("ceil_mode", 0) &&
                           *getAutoPad(node) == AutoPad::NotSet};
}

TensorExpr Pool::apply(StringRef op, const TensorExpr &x,
                       ArrayRef<NamedAttribute> more) const {
  GraphBuilder &graph = x.getGraph();
  SmallVector<NamedAttribute> attributes = window.getAttributes(graph);
  attributes.append(
      {graph.intsAttr("window_shape", *nn::getStatic(window.kernel)),
       graph.flagAttr("ceil_mode", ceilMode)});
  llvm::append_range(attributes, more);
  return x.apply(op, {}, attributes);
}

void Pool::unfold(const TensorExpr &x, const TensorExpr &pooled) {
  GraphBuilder &graph = x.getGraph();
  Shape shape = x.shape(), result = pooled.shape();
  TensorExpr index = TensorExpr::of(graph, 0, graph.getBuilder().getI64Type()),
             isElement = index >= 0;
  for (size_t i = 0; i < window.rank(); ++i) {
    const Extent &size = shape[i + 2];
    TensorExpr taps =
        window.locateTaps(graph, i, ArrayRef(result).drop_front(2));
    index = index * size + taps.clamp(0, size - 1);
    isElement = isElement & isInside(taps, size);
    kernelAxes.push_back(shape.size() + i);
  }
  Extent pixels = nn::product(ArrayRef(shape).drop_front(2));
  elements = x.reshape({shape[0], shape[1], pixels}).gather(2, index);
  indices = index;
  inside = isElement;
}

/// Where in all of `x` the first of the largest elements of each window lies.
static TensorExpr findLargest(Pool &pool, const TensorExpr &x,
                              const TensorExpr &largest, bool isColumnMajor) {
  GraphBuilder &graph = x.getGraph();
  pool.unfold(x, largest);
  Shape shape = x.shape();
  ArrayRef<Extent> spatial = ArrayRef(shape).drop_front(2);
  Extent pixels = nn::product(spatial);
  TensorExpr elements(graph, pool.elements);
  TensorExpr wins = (elements.equals(largest.appendAxes(spatial.size())) |
                     ~elements.equals(elements)) &
                    pool.inside;
  TensorExpr index =
      wins.select(pool.indices, pixels).reduce("min", pool.kernelAxes);
  TensorExpr isFound = index < pixels;
  if (isColumnMajor) {
    TensorExpr rest = index;
    index = index.like(0);
    for (const Extent &size : llvm::reverse(spatial)) {
      index = index * size + rest.apply("rem", {size});
      rest = rest / size;
    }
  }
  TensorExpr channel = TensorExpr::iota(graph, shape[0] * shape[1])
                           .reshape({shape[0], shape[1]})
                           .appendAxes(spatial.size());
  return isFound.select(channel * pixels + index, -1);
}

static LogicalResult parseMaxPool(Node &node) {
  FailureOr<Pool> pool = Pool::read(node);
  if (failed(pool))
    return failure();
  GraphBuilder &graph = node.getGraph();
  TensorExpr x(graph, node.getInput(0));
  TensorExpr largest = pool->apply("max_pool", x);
  bool isColumnMajor = node.getInt("storage_order", 0);
  if (failed(node.setOutput(largest)))
    return failure();
  if (!node.isOutputUsed(1))
    return success();
  return node.setOutput(1, findLargest(*pool, x, largest, isColumnMajor));
}

static LogicalResult parseAveragePool(Node &node) {
  FailureOr<Pool> pool = Pool::read(node);
  if (failed(pool))
    return failure();
  GraphBuilder &graph = node.getGraph();
  return node.setOutput(pool->apply(
      "average_pool", {graph, node.getInput(0)},
      graph.flagAttr("count_padding", node.getInt("count_include_pad", 0))));
}

/// The norm over the last axes of `sizes`, which are not negative. Dividing by
/// the `largest` keeps their powers in range.
static LogicalResult setNorm(Node &node, const TensorExpr &sizes,
                             const TensorExpr &largest, ArrayRef<int64_t> axes,
                             size_t keptAxes) {
  double p = node.getVersion() < 2 ? node.getFloat("p")
                                   : static_cast<double>(node.getInt("p"));
  if (!(p > 0))
    return node.error() << "'p' must be positive, but is " << p;
  TensorExpr unit = ((largest > 0) & (largest < HUGE_VAL)).select(largest, 1);
  TensorExpr ratios = sizes / unit.appendAxes(axes.size());
  TensorExpr sum =
      (p == 2 ? ratios * ratios : ratios.apply("pow", {p})).reduce("sum", axes);
  return node.setOutput(
      (unit * sum.apply("pow", {1 / p})).appendAxes(keptAxes));
}

static LogicalResult parseLpPool(Node &node) {
  FailureOr<Pool> pool = Pool::read(node);
  if (failed(pool))
    return failure();
  GraphBuilder &graph = node.getGraph();
  TensorExpr sizes = TensorExpr(graph, node.getInput(0)).apply("abs");
  TensorExpr largest = pool->apply("max_pool", sizes);
  if (!largest)
    return failure();
  pool->unfold(sizes, largest);
  return setNorm(node,
                 TensorExpr(graph, pool->inside).select(pool->elements, 0),
                 largest, pool->kernelAxes, 0);
}

static LogicalResult parseGlobalLpPool(Node &node) {
  FailureOr<size_t> rank = getSpatialRank(node);
  if (failed(rank))
    return failure();
  TensorExpr sizes = TensorExpr(node.getGraph(), node.getInput(0)).apply("abs");
  auto axes = llvm::to_vector(llvm::seq<int64_t>(2, *rank + 2));
  return setNorm(node, sizes, sizes.reduce("max", axes), axes, *rank);
}

std::vector<OpEntry> onnx_frontend::getWindowOps() {
  return {
      {"AveragePool", 1, parseAveragePool},   {"Conv", 1, parseConv},
      {"GlobalLpPool", 1, parseGlobalLpPool}, {"LpPool", 1, parseLpPool},
      {"MaxPool", 1, parseMaxPool},
  };
}
