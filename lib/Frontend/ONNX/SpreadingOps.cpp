// ONNX ops that undo a sliding window: each input element is spread over one.

#include "Geometry.h"

#include <numeric>

using namespace tenon;
using namespace tenon::onnx_frontend;

/// `length` rows of `fill`, to which the rows of `updates` go by `indices`.
static TensorExpr scatterRows(const Extent &length, double fill,
                              const TensorExpr &indices,
                              const TensorExpr &updates, StringRef combine) {
  if (!updates)
    return updates;
  Shape shape = updates.shape();
  shape.front() = length;
  return updates.like(fill).broadcast(shape).apply(
      "scatter", {indices, updates},
      updates.getGraph().stringAttr("combine", combine));
}

// ConvTranspose sends tap k of input i to i * stride + k * dilation. Taps that
// are a `period` apart land on the same remainder of the stride, and form a
// phase. Each phase is a plain convolution of the input, so all are computed as
// more output channels and then interleaved. No product has an inserted zero.

namespace {
/// The phases of one spatial axis.
struct Phases {
  Phases(int64_t kernel, int64_t stride, int64_t dilation, const Extent &input)
      : kernel(kernel), stride(stride), dilation(dilation),
        period(stride / std::gcd(stride, dilation)),
        step(dilation / std::gcd(stride, dilation)),
        count(std::min(period, kernel)), length(input + getReach(0)) {}

  /// The first phases may have one tap more than the others.
  int64_t countTaps(int64_t phase) const {
    return llvm::divideCeilSigned(kernel - phase, period);
  }
  int64_t getReach(int64_t phase) const {
    return (countTaps(phase) - 1) * step;
  }
  /// Puts `axis`, which goes over [length, count], in the output's order.
  TensorExpr interleave(const TensorExpr &x, size_t axis, const Extent &start,
                        const Extent &size) const;
  /// Whether [length, stride] is already that order.
  bool isInOrder() const { return dilation == 1 || period == 1; }

  int64_t kernel, stride, dilation, period;
  /// The dilation of a phase's convolution.
  int64_t step;
  int64_t count;
  /// The extent of its result.
  Extent length;
};

/// Phases `first` to `end` of an axis, which have as many taps each.
struct PhaseRun {
  int64_t first, end;
};

struct TransposedConv {
  /// All phases of the axes after `runs`, and those runs of the axes before:
  /// `[batch, lengths..., groups, phases..., outputs]`.
  TensorExpr convolve(SmallVector<PhaseRun> runs = {}) const;
  TensorExpr convolveRuns(ArrayRef<PhaseRun> runs) const;

  TensorExpr input;
  /// `[groups, inputs, outputs, kernel...]`.
  TensorExpr weights;
  SmallVector<Phases> axes;
};
} // namespace

TensorExpr Phases::interleave(const TensorExpr &x, size_t axis,
                              const Extent &start, const Extent &size) const {
  if (isInOrder())
    return cropOrPad(x, axis, start, size);
  GraphBuilder &graph = x.getGraph();
  TensorExpr targets = TensorExpr::iota(graph, length).appendAxes(1) * stride +
                       TensorExpr::iota(graph, count) * dilation;
  // Source 0 is a row of zeros, for the positions that no tap reaches.
  TensorExpr sources =
      scatterRows(length * stride + Extent(count) * dilation, 0,
                  targets.reshape({length * count}),
                  TensorExpr::iota(graph, length * count) + 1, "replace");
  return x.pad(axis, 1, 0).gather(axis, cropOrPad(sources, 0, start, size));
}

TensorExpr TransposedConv::convolveRuns(ArrayRef<PhaseRun> runs) const {
  GraphBuilder &graph = input.getGraph();
  int64_t rank = std::ssize(axes);
  Shape shape = weights.shape(), counts, lengths;
  Sliding window{{}, SmallVector<int64_t>(rank, 1), {}, Shape(2 * rank)};
  TensorExpr picked = weights;
  SmallVector<int64_t> phaseAxes{0}, tapAxes{2, 1};
  for (auto [i, axis, run] : llvm::enumerate(axes, runs)) {
    int64_t taps = axis.countTaps(run.first);
    counts.push_back(run.end - run.first);
    lengths.push_back(axis.length);
    window.kernel.push_back(taps);
    window.dilations.push_back(axis.step);
    window.pads[i] = axis.getReach(run.first);
    window.pads[rank + i] = axis.getReach(0);
    // A convolution meets the taps in the opposite order.
    TensorExpr phase = TensorExpr::iota(graph, counts.back()) + run.first;
    TensorExpr tap = taps - 1 - TensorExpr::iota(graph, taps);
    picked = picked.gather(3 + 2 * i, phase.appendAxes(1) + tap * axis.period);
    phaseAxes.push_back(3 + 2 * i);
    tapAxes.push_back(4 + 2 * i);
  }
  llvm::append_range(phaseAxes, tapAxes);
  Shape channels = join({shape[0], counts, shape[2]});
  picked = picked.transpose(phaseAxes).reshape(
      join({nn::product(channels), shape[1], window.kernel}));
  SmallVector<NamedAttribute> attributes = window.getAttributes(graph);
  attributes.push_back(graph.intAttr("groups", *shape[0].getStatic()));
  return moveAxis(input.apply("conv", {picked}, attributes), 1, rank + 1)
      .reshape(join({input.shape()[0], lengths, channels}));
}

TensorExpr TransposedConv::convolve(SmallVector<PhaseRun> runs) const {
  size_t index = runs.size();
  if (index == axes.size())
    return convolveRuns(runs);
  const Phases &axis = axes[index];
  int64_t longer = (axis.kernel - 1) % axis.period + 1;
  size_t phaseAxis = axes.size() + 2 + index;
  runs.push_back({0, longer});
  TensorExpr result = convolve(runs);
  if (longer == axis.count || !result)
    return result;
  runs.back() = {longer, axis.count};
  return result.concat(phaseAxis, {convolve(runs)});
}

/// The spatial extents of ConvTranspose's output. Sets the pads to match.
static FailureOr<Shape> getOutputShape(Node &node, Sliding &window) {
  size_t rank = window.rank();
  FailureOr<AutoPad> mode = getAutoPad(node);
  auto extra = getWindowList(node, "output_padding", rank, 0);
  // Some exporters also state the batch and the channels.
  size_t stated = node.getInts("output_shape", ArrayRef<int64_t>()).size();
  auto given = getWindowList(node, "output_shape",
                             stated == rank + 2 ? stated : rank, 0);
  if (failed(mode) || failed(extra) || failed(given))
    return failure();
  Shape input = getShape(node.getInput(0)), sizes;
  bool isSame = *mode == AutoPad::SameUpper || *mode == AutoPad::SameLower;
  for (size_t i = 0; i < rank; ++i) {
    Extent whole = (input[i + 2] - 1) * window.strides[i] + window.getSpan(i) +
                   (*extra)[i];
    if (!stated && !isSame) {
      if (*mode == AutoPad::Valid && window.getPadding(i) != 0)
        return node.error() << "'pads' contradicts 'auto_pad', which is VALID";
      sizes.push_back(whole - window.getPadding(i));
      if (failed(requireAtMost(node, 0, sizes.back(),
                               "the pads are larger than the output")))
        return failure();
      continue;
    }
    sizes.push_back(stated ? ArrayRef(*given).take_back(rank)[i]
                           : input[i + 2] * window.strides[i]);
    Extent total = Extent::max(whole - sizes.back(), 0);
    window.pads[i] = *mode == AutoPad::SameUpper ? Extent::floorDiv(total, 2)
                                                 : Extent::ceilDiv(total, 2);
  }
  return sizes;
}

static LogicalResult parseConvTranspose(Node &node) {
  FailureOr<size_t> rank = getSpatialRank(node);
  if (failed(rank))
    return failure();
  // The number of convolutions can double with each axis.
  if (constexpr size_t maxRank = 6; *rank > maxRank)
    return node.error() << "at most " << maxRank
                        << " spatial axes are supported";
  FailureOr<Shape> kernel = getKernelShape(node, *rank);
  if (failed(kernel))
    return failure();
  std::optional<SmallVector<int64_t>> taps = nn::getStatic(*kernel);
  if (!taps || llvm::is_contained(*taps, 0))
    return node.error() << "the kernel must be static and not empty, but is "
                        << nn::formatShape(*kernel);
  FailureOr<Sliding> window = Sliding::read(node, *kernel);
  if (failed(window))
    return failure();
  FailureOr<Shape> sizes = getOutputShape(node, *window);
  if (failed(sizes))
    return failure();

  GraphBuilder &graph = node.getGraph();
  TensorExpr input(graph, node.getInput(0)), weights(graph, node.getInput(1));
  Shape shape = input.shape(), stored = weights.shape();
  int64_t groups = node.getInt("group");
  if (groups < 1 || stored[0].getStatic().value_or(0) % groups)
    return node.error() << "the weights are " << nn::formatShape(stored)
                        << ", which do not divide into " << groups << " groups";
  TransposedConv conv{input,
                      weights.reshape(join({{groups},
                                            Extent::floorDiv(stored[0], groups),
                                            stored[1],
                                            *kernel}))};
  if (!conv.weights)
    return failure();
  for (size_t i = 0; i < *rank; ++i)
    conv.axes.emplace_back((*taps)[i], window->strides[i], window->dilations[i],
                           shape[i + 2]);

  // All of this keeps the channels last, as the convolutions around it will.
  TensorExpr result = conv.convolve();
  SmallVector<int64_t> order{0};
  Shape merged{shape[0]};
  for (auto [i, axis] : llvm::enumerate(conv.axes)) {
    int64_t count = axis.isInOrder() ? axis.stride : axis.count;
    result = result.pad(*rank + 2 + i, 0, count - axis.count);
    llvm::append_values(order, 1 + i, *rank + 2 + i);
    merged.push_back(axis.length * count);
  }
  llvm::append_values(order, *rank + 1, 2 * *rank + 2);
  merged.push_back(stored[1] * groups);
  result = result.transpose(order).reshape(merged);
  for (auto [i, axis] : llvm::enumerate(conv.axes))
    result = axis.interleave(result, 1 + i, window->pads[i], (*sizes)[i]);
  if (result && node.hasInput(2))
    result = result + getShapedInput(node, 2, merged.back());
  return node.setOutput(moveAxis(result, *rank + 1, 1));
}

static LogicalResult parseCol2Im(Node &node) {
  GraphBuilder &graph = node.getGraph();
  FailureOr<Shape> image = ListArgument(node, "image_shape", 1).getSizes();
  if (failed(image))
    return failure();
  size_t rank = image->size();
  FailureOr<Shape> block = getSizeList(node, "block_shape", 2, rank);
  if (failed(block))
    return failure();
  FailureOr<Sliding> window = Sliding::read(node, *block);
  Extent taps = nn::product(*block);
  if (failed(window) ||
      failed(requireAtMost(node, 1, taps, "a block may not be empty")))
    return failure();
  Shape blocks, padded;
  for (auto [i, size] : llvm::enumerate(*image)) {
    padded.push_back(size + window->getPadding(i));
    blocks.push_back(window->countWindows(i, size));
    if (failed(requireAtMost(node, window->getSpan(i), padded.back(),
                             "a block is larger than the padded image")))
      return failure();
  }
  Extent any = Extent::invalid(), count = nn::product(blocks);
  TensorExpr columns = getShapedInput(node, 0, {any, any, count});
  if (!columns)
    return failure();
  Shape shape = columns.shape();
  Shape planes{shape[0], Extent::floorDiv(shape[1], Extent::max(taps, 1))};

  TensorExpr targets =
      TensorExpr::of(graph, 0, graph.getBuilder().getI64Type());
  for (size_t i = 0; i < rank; ++i)
    targets = targets * padded[i] + window->locateTaps(graph, i, blocks) +
              window->pads[i];
  TensorExpr rows = columns.reshape({nn::product(planes), taps, count})
                        .transpose({2, 1, 0})
                        .reshape({count * taps, nn::product(planes)});
  TensorExpr sums = scatterRows(nn::product(padded), 0,
                                targets.reshape({count * taps}), rows, "sum")
                        .transpose({1, 0})
                        .reshape(join({planes, padded}));
  for (size_t i = 0; i < rank; ++i)
    sums = sums.slice(i + 2, window->pads[i], (*image)[i]);
  return node.setOutput(sums);
}

static LogicalResult parseMaxUnpool(Node &node) {
  FailureOr<size_t> rank = getSpatialRank(node);
  if (failed(rank))
    return failure();
  auto kernel = getWindowList(node, "kernel_shape", *rank, 1);
  if (failed(kernel))
    return failure();
  FailureOr<Sliding> window =
      Sliding::read(node, llvm::to_vector_of<Extent>(*kernel));
  if (failed(window))
    return failure();
  TensorExpr x(node.getGraph(), node.getInput(0));
  Shape shape = x.shape();
  Extent count = nn::product(shape);
  TensorExpr indices = getShapedInput(node, 1, shape).reshape({count});
  for (size_t i = 0; i < *rank; ++i)
    shape[i + 2] = (shape[i + 2] - 1) * window->strides[i] +
                   window->getSpan(i) - window->getPadding(i);
  if (node.hasInput(2)) {
    FailureOr<Shape> sizes = getSizeList(node, "output_shape", 2, shape.size());
    if (failed(sizes))
      return failure();
    shape = *sizes;
  }
  if (failed(node.getGraph().require(indices >= 0, "an index is negative")))
    return failure();
  return node.setOutput(
      scatterRows(nn::product(shape), 0, indices, x.reshape({count}), "replace")
          .reshape(shape));
}

std::vector<OpEntry> onnx_frontend::getSpreadingOps() {
  return {
      {"Col2Im", 18, parseCol2Im},
      {"ConvTranspose", 1, parseConvTranspose,
       "A static kernel shape, of at most 6 axes"},
      {"MaxUnpool", 9, parseMaxUnpool},
  };
}
