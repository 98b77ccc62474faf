// Caffe layers that slide a window over an image.

#include "Layer.h"

#include <cfloat>

using namespace tenon;
using namespace tenon::caffe_frontend;

using Ints = SmallVector<int64_t>;

/// A value for each of `rank` axes: from the list `name`, in which one value
/// stands for all, or from `stem`_h and `stem`_w.
static Ints getPerAxis(Layer &layer, StringRef name, StringRef stem,
                       size_t rank, int64_t least,
                       std::optional<int64_t> fallback = {}) {
  Ints values = layer.getInts(name, least);
  if (layer.has(stem + "_h") || layer.has(stem + "_w")) {
    if (!values.empty() || rank != 2)
      layer.fail("'" + stem + "_h' and '" + stem +
                 "_w' need two spatial axes, and no '" + name + "'");
    // Of these, only the pads have a default.
    std::optional<int64_t> each = least ? std::nullopt : fallback;
    values = {layer.getInt(stem + "_h", least, each),
              layer.getInt(stem + "_w", least, each)};
  }
  if (values.size() <= 1)
    return Ints(rank, layer.getInt(name, least, fallback));
  if (values.size() != rank)
    layer.fail("'" + name + "' needs one value, or one for each of the " +
               Twine(rank) + " spatial axes");
  values.resize(rank, least);
  return values;
}

namespace {
struct Geometry {
  static Geometry read(Layer &layer, size_t rank) {
    return {getPerAxis(layer, "kernel_size", "kernel", rank, 1),
            getPerAxis(layer, "stride", "stride", rank, 1, 1),
            getPerAxis(layer, "pad", "pad", rank, 0, 0)};
  }

  OnnxOp makeOp(Layer &layer, StringRef opType) const {
    Ints bothSides = pads;
    bothSides.append(pads);
    return OnnxOp(layer.node, opType)
        .setInts("kernel_shape", kernel)
        .setInts("strides", strides)
        .setInts("pads", bothSides);
  }

  Ints kernel, strides, pads;
};

/// The options that convolutions share with Im2col. Every axis before that of
/// the channels is one of the batch.
struct Convolution {
  explicit Convolution(Layer &layer)
      : shape(layer.getBottom().shape()), axis(layer.getAxis(1)),
        rank(shape.size() - axis - 1), window(Geometry::read(layer, rank)),
        dilations(getPerAxis(layer, "dilation", "dilation", rank, 1, 1)) {
    layer.ignore("force_nd_im2col");
    if (rank == 0)
      layer.fail("no spatial axis follows 'axis'");
  }

  TensorExpr joinBatch(const TensorExpr &x) const {
    Shape joined{nn::product(ArrayRef(shape).take_front(axis))};
    llvm::append_range(joined, ArrayRef(shape).drop_front(axis));
    return x.reshape(joined);
  }
  TensorExpr splitBatch(const TensorExpr &x) const {
    Shape split(ArrayRef(shape).take_front(axis)), found = x.shape();
    if (x)
      llvm::append_range(split, ArrayRef(found).drop_front());
    return x.reshape(split);
  }

  Shape shape;
  size_t axis, rank;
  Geometry window;
  Ints dilations;
};
} // namespace

static Value buildConvolution(Layer &layer) {
  bool isTransposed = layer.node.getOpType() == "Deconvolution";
  Convolution conv(layer);
  int64_t outputs = layer.getInt("num_output", 1),
          groups = layer.getInt("group", 1, 1);
  Extent channels = conv.shape[conv.axis];
  if (outputs % groups || channels.getStatic().value_or(0) % groups)
    return layer.fail("'group' must divide the channels and 'num_output'");
  if (layer.getNumBottoms() != layer.node.getNumOutputs())
    return layer.fail("there must be as many tops as bottoms");
  Shape filter = isTransposed
                     ? Shape{channels, outputs / groups}
                     : Shape{outputs, Extent::floorDiv(channels, groups)};
  llvm::append_range(filter, conv.window.kernel);
  Value weights = layer.takeBlob(filter), top;
  std::optional<Value> bias;
  if (layer.getFlag("bias_term", true))
    bias = layer.takeBlob({outputs});

  for (size_t i : llvm::reverse(llvm::seq(layer.getNumBottoms()))) {
    TensorExpr x = layer.getBottom(i);
    if (layer.hasFailed() ||
        failed(nn::requireShape(x, conv.shape, "bottom " + Twine(i))))
      return {};
    x = conv.window.makeOp(layer, isTransposed ? "ConvTranspose" : "Conv")
            .setInts("dilations", conv.dilations)
            .setInt("group", groups)
            .apply({conv.joinBatch(x), weights, bias});
    top = layer.setTop(i, conv.splitBatch(x));
  }
  return top;
}

static Value buildIm2col(Layer &layer) {
  Convolution conv(layer);
  if (layer.hasFailed())
    return {};
  const auto &[kernel, strides, pads] = conv.window;
  TensorExpr x = conv.joinBatch(layer.getBottom());
  Shape result = x.shape();
  Ints order{0, 1}, places;
  // Each spatial axis becomes two: the tap, and the place of the window.
  for (size_t i = 0; i < conv.rank && x; ++i) {
    int64_t axis = 2 + 2 * static_cast<int64_t>(i);
    Extent span = (kernel[i] - 1) * conv.dilations[i] + 1,
           padded = result[2 + i] + 2 * pads[i];
    if (failed(nn::requireAtMost(
            layer.graph, span, padded,
            "the window spans {0} elements, but the padded input has {1}")))
      return {};
    result[1] = result[1] * kernel[i];
    result[2 + i] = Extent::floorDiv(padded - span, strides[i]) + 1;
    TensorExpr taps = TensorExpr::iota(layer.graph, kernel[i]).appendAxes(1) *
                      Extent(conv.dilations[i]);
    TensorExpr starts =
        TensorExpr::iota(layer.graph, result[2 + i]) * Extent(strides[i]);
    x = x.pad(axis, pads[i], pads[i]).gather(axis, taps + starts);
    order.push_back(axis);
    places.push_back(axis + 1);
  }
  order.append(places);
  return conv.splitBatch(x.transpose(order).reshape(result));
}

/// Whether to take the largest element, and not the mean.
static bool readPoolKind(Layer &layer) {
  StringRef kind = layer.getChoice("pool", {"MAX", "AVE", "STOCHASTIC"}, "MAX");
  if (kind == "STOCHASTIC")
    layer.fail("STOCHASTIC pooling is not supported");
  return kind == "MAX";
}

static TensorExpr pool(Layer &layer, TensorExpr x, const Geometry &window,
                       bool isMax, bool roundsUp) {
  Shape shape = x.shape();
  if (shape.size() != 4)
    layer.fail("the bottom must have rank 4, but is " + nn::formatShape(shape));
  if (window.pads[0] >= window.kernel[0] || window.pads[1] >= window.kernel[1])
    layer.fail("the padding must be smaller than the kernel");
  if (layer.hasFailed())
    return {layer.graph, Value()};
  OnnxOp op = window.makeOp(layer, isMax ? "MaxPool" : "AveragePool");
  if (!isMax)
    op.setInt("count_include_pad", 1);
  x = op.setInt("ceil_mode", roundsUp).apply({x});

  // With no padding, Caffe keeps a last window that starts past the input.
  if (!roundsUp || window.pads[0] || window.pads[1])
    return x;
  for (size_t i = 0; i < 2 && x; ++i) {
    if (window.strides[i] <= window.kernel[i])
      continue;
    Extent filled = x.shape()[2 + i],
           all = Extent::ceilDiv(shape[2 + i] - window.kernel[i],
                                 window.strides[i]) +
                 1;
    if (isMax)
      x = x.pad(2 + i, 0, all - filled, -FLT_MAX);
    else if (failed(nn::requireEqual(
                 layer.graph, all, filled,
                 "the last of {0} windows is empty, and so has no mean")))
      return {layer.graph, Value()};
  }
  return x;
}

static Value buildPooling(Layer &layer) {
  TensorExpr x = layer.getBottom();
  bool isMax = readPoolKind(layer),
       roundsUp =
           layer.getChoice("round_mode", {"CEIL", "FLOOR"}, "CEIL") == "CEIL";
  if (!layer.getFlag("global_pooling", false))
    return pool(layer, x, Geometry::read(layer, 2), isMax, roundsUp);
  if (getPerAxis(layer, "pad", "pad", 2, 0, 0) != Ints{0, 0} ||
      getPerAxis(layer, "stride", "stride", 2, 1, 1) != Ints{1, 1})
    return layer.fail("global pooling needs a pad of 0 and a stride of 1");
  return x.reduce(isMax ? "max" : "mean", getAxesFrom(2, x), /*keepDims=*/true);
}

static Value buildSPP(Layer &layer) {
  TensorExpr x = layer.getBottom();
  Shape shape = x.shape();
  auto sizes = nn::getStatic(ArrayRef(shape).take_back(2));
  if (!sizes)
    return layer.fail("the height and the width must be static");
  int64_t height = layer.getInt("pyramid_height", 1);
  bool isMax = readPoolKind(layer);
  SmallVector<TensorExpr::Operand> levels;
  // `pool` refuses a level with many more bins than elements, which ends this.
  for (int64_t level = 0; level < height; ++level) {
    int64_t bins = int64_t(1) << level;
    Geometry window;
    for (int64_t size : *sizes) {
      int64_t kernel = llvm::divideCeilSigned(size, bins);
      window.kernel.push_back(kernel);
      window.pads.push_back((kernel * bins - size + 1) / 2);
    }
    window.strides = window.kernel;
    TensorExpr pooled = pool(layer, x, window, isMax, /*roundsUp=*/true);
    if (!pooled || height == 1)
      return pooled;
    Shape found = pooled.shape();
    levels.emplace_back(
        pooled.reshape({found[0], found[1] * found[2] * found[3]}));
  }
  return x.like(levels.front()).concat(1, ArrayRef(levels).drop_front());
}

static Value buildLRN(Layer &layer) {
  TensorExpr x = layer.getBottom();
  int64_t size = layer.getInt("local_size", 1, 5);
  float alpha = layer.getFloat("alpha", 1), beta = layer.getFloat("beta", 0.75),
        bias = layer.getFloat("k", 1);
  if (size % 2 == 0)
    return layer.fail("'local_size' must be odd, but is " + Twine(size));
  if (layer.getChoice("norm_region", {"ACROSS_CHANNELS", "WITHIN_CHANNEL"},
                      "ACROSS_CHANNELS") == "ACROSS_CHANNELS")
    return OnnxOp(layer.node, "LRN")
        .setInt("size", size)
        .setFloat("alpha", alpha)
        .setFloat("beta", beta)
        .setFloat("bias", bias)
        .apply({x});
  // Within a channel, Caffe adds 1 whatever `k` is.
  TensorExpr mean =
      pool(layer, x * x, {{size, size}, {1, 1}, {size / 2, size / 2}},
           /*isMax=*/false, /*roundsUp=*/false);
  return x * (mean * alpha + 1).apply("pow", {-beta});
}

std::vector<LayerEntry> caffe_frontend::getWindowLayers() {
  return {
      {"Convolution", "convolution", buildConvolution, 2},
      {"Deconvolution", "convolution", buildConvolution, 2},
      {"Im2col", "convolution", buildIm2col, 2},
      {"LRN", "lrn", buildLRN, 4},
      {"Pooling", "pooling", buildPooling, 4, 1,
       "No `STOCHASTIC`, no second top, and no mean of an empty window."},
      {"SPP", "spp", buildSPP, 4, 1,
       "No `STOCHASTIC`. The height and the width must be static."},
  };
}
