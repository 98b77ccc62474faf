// MediaPipe's custom ops, which LiteRT runs too. Their options are the bytes of
// a C struct of 32-bit integers.

#include "Quantization.h"
#include "Sliding.h"

#include "llvm/Support/Endian.h"

using namespace tenon;
using namespace tenon::tflite_frontend;

/// The options start with the padding and the strides. A pool's go on with its
/// window and its activation. Each pair has the width first.
static FailureOr<Sliding> readSliding(Node &node, const Shape &window = {}) {
  StringRef bytes = node.getString("custom_options");
  bool isPool = window.empty();
  if (bytes.size() < sizeof(int32_t) * (isPool ? 6 : 3))
    return node.error() << "its options are too short";
  auto get = [&](size_t field) -> int64_t {
    return static_cast<int32_t>(llvm::support::endian::read32le(
        bytes.data() + sizeof(int32_t) * field));
  };
  constexpr int64_t same = 1, valid = 2;
  if (get(0) != same && get(0) != valid)
    return node.error() << "the padding must be SAME or VALID";
  if (get(1) < 1 || get(2) < 1)
    return node.error() << "strides must be positive";
  if (isPool && (get(3) != get(1) || get(4) != get(2) || get(5) != 0))
    return node.error() << "the window must equal the strides, and there may "
                           "be no activation";
  return Sliding{isPool ? Shape{get(4), get(3)} : window,
                 {get(2), get(1)},
                 {1, 1},
                 get(0) == same};
}

static LogicalResult parseTransposeBias(Node &node) {
  TensorExpr x = readRanked(node, 0, 4), weights = readRanked(node, 1, 4);
  TensorExpr bias = readRanked(node, 2, 1);
  if (!x || !weights || !bias)
    return failure();
  Shape filter = weights.shape(), sizes = x.shape();
  FailureOr<Sliding> sliding = readSliding(node, {filter[1], filter[2]});
  if (failed(sliding) || failed(nn::requireShape(bias, filter[0], "the bias")))
    return failure();

  // With a stride, several sizes of output fit an input. Only the shapes that
  // the file records tell which is meant.
  SmallVector<int64_t> from = node.getInts("input0.recorded_shape"),
                       to = node.getInts("output0.recorded_shape");
  for (size_t axis : {1, 2}) {
    int64_t stride = sliding->strides[axis - 1];
    auto getLeast = [&](const Extent &size) {
      return (size - 1) * stride + (sliding->isSame ? 1 : filter[axis]);
    };
    Extent extra = sliding->isSame ? stride - 1 : 0;
    if (from.size() == 4 && to.size() == 4)
      if (Extent recorded = to[axis] - getLeast(from[axis]);
          Extent(0).isAtMost(recorded) && recorded.isAtMost(stride - 1))
        extra = recorded;
    sizes[axis] = getLeast(sizes[axis]) + extra;
  }
  return node.setOutput(
      sliding->spread(node, x, weights.transpose({3, 0, 1, 2}), sizes) + bias);
}

/// An index is a float: the position within its window, in row-major order.
static LogicalResult parsePoolWithArgmax(Node &node) {
  TensorExpr x = readRanked(node, 0, 4);
  FailureOr<Sliding> sliding = readSliding(node);
  if (!x || failed(sliding))
    return failure();
  Shape shape = x.shape(), pads = sliding->getPads(shape),
        window = sliding->window;
  for (size_t i : {0, 1}) {
    Extent size = shape[i + 1];
    shape[i + 1] = Extent::floorDiv(size + pads[i] + pads[i + 2], window[i]);
    x = x.pad(i + 1, pads[i], shape[i + 1] * window[i] - size - pads[i],
              -HUGE_VAL);
  }
  x = x.reshape({shape[0], shape[1], window[0], shape[2], window[1], shape[3]})
          .transpose({0, 1, 3, 2, 4, 5})
          .reshape(
              {shape[0], shape[1], shape[2], nn::product(window), shape[3]});
  // MediaPipe adds this, so that truncation is safe in any precision.
  constexpr double margin = 0.1;
  TensorExpr indices = nn::findExtreme(x, "max", 3).reshape(shape);
  return setOutputs(node, SmallVector<Value>{x.reduce("max", {3}),
                                             indices.to(x.type()) + margin});
}

static LogicalResult parseUnpool(Node &node) {
  TensorExpr x = readRanked(node, 0, 4), indices = readInput(node, 1);
  FailureOr<Sliding> sliding = readSliding(node);
  if (!x || failed(sliding) ||
      failed(nn::requireShape(indices, x.shape(), "the indices")))
    return failure();
  Shape shape = x.shape(), window = sliding->window;
  Shape apart{shape[0], shape[1], 1, shape[2], 1, shape[3]};
  TensorExpr positions = TensorExpr::iota(node.getGraph(), nn::product(window))
                             .reshape({window[0], 1, window[1], 1});
  return node.setOutput(indices.toInt64()
                            .reshape(apart)
                            .equals(positions)
                            .select(x.reshape(apart), 0)
                            .reshape({shape[0], shape[1] * window[0],
                                      shape[2] * window[1], shape[3]}));
}

std::vector<OpEntry> tflite_frontend::getMediaPipeOps() {
  StringRef pools = "The window equals the strides. No activation.";
  return {
      {"Convolution2DTransposeBias", 3, inFloat(parseTransposeBias), "",
       customDomain},
      {"MaxPoolingWithArgmax2D", 1, inFloat(parsePoolWithArgmax), pools,
       customDomain},
      {"MaxUnpooling2D", 2, inFloat(parseUnpool), pools, customDomain},
  };
}
