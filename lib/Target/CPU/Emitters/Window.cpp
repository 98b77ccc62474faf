// Pooling and depthwise convolution, with a vector of channels at a time.

#include "../Emitters.h"
#include "tenon/Dialect/NN/LongSum.h"
#include "tenon/Target/CPU/ElementMap.h"
#include "tenon/Target/CPU/Windows.h"

using namespace tenon;
using namespace tenon::cpu;

/// Folds `step` over all taps in `ranges`. `sizes` has the window's extents for
/// a sum, and is empty for a maximum.
static Expr overTaps(KernelBuilder &b, ArrayRef<TapRange> ranges,
                     ArrayRef<Extent> sizes, nn::Indices tap, Expr initial,
                     function_ref<Expr(ArrayRef<Expr>, Expr)> step) {
  size_t axis = tap.size();
  if (axis == ranges.size())
    return step(tap, initial);
  auto body = [&](Expr i, const nn::Sums &carried) {
    tap.push_back(i);
    return nn::Sums{overTaps(b, ranges, sizes, tap, carried[0], step)};
  };
  auto [begin, end] = ranges[axis];
  if (sizes.empty())
    return b.forRange(begin, end, 1, initial, body)[0];
  return nn::sumSteps(
      b, {begin, end, sizes[axis], nn::product(sizes.drop_front(axis + 1))},
      initial, body)[0];
}

/// That of a pool, or of a depthwise convolution with constant weights.
static nn::Window findWindow(const KernelOps &kernel) {
  if (auto pool = dyn_cast<nn::MaxPoolOp>(kernel.anchor))
    return pool.getWindow();
  if (auto pool = dyn_cast<nn::AveragePoolOp>(kernel.anchor))
    return pool.getWindow();
  if (auto conv = dyn_cast<nn::ConvOp>(kernel.anchor);
      conv && kernel.isConstant(conv.getWeights()) && plan::isDepthwise(conv))
    return conv.getWindow();
  return {};
}

static bool matchWindow(const KernelOps &kernel) {
  return findWindow(kernel).channelsLast && computesFloats(kernel);
}

static void emitWindow(KernelBuilder &b) {
  nn::Window window = findWindow(b);
  auto conv = dyn_cast<nn::ConvOp>(b.anchor);
  auto average = dyn_cast<nn::AveragePoolOp>(b.anchor);
  bool isSum = conv || average;
  Value input = b.anchor->getOperand(0);
  Shape shape = nn::getShape(input), strides = plan::getView(input).strides;
  ElementMap map(b);
  const Extent &channels = map.getColumns();
  Extent taps = nn::product(window.shape),
         vectors = Extent::ceilDiv(channels, b.target.lanes);

  Value weights = conv ? packDepthwise(b, conv) : Value();
  int64_t tapStride = vectors.getConstantTerm() * b.target.lanes;

  b.parallel(map.getRows(), taps * vectors * 2, [&](Expr pixel) {
    WindowOrigin origin = getWindowOrigin(b, window, pixel);
    SmallVector<TapRange> ranges;
    for (size_t i = 0; i < window.rank(); ++i)
      ranges.push_back(
          getTapRange(b, window, i, origin.position[i], shape[i + 1]));
    Expr count = average ? getDivisor(b, average, origin.position) : Expr();
    ElementMap::Row row = map.getRow(pixel);

    b.forVectors(channels, {}, [&](Expr channel, Value mask, auto none) {
      Expr total = overTaps(
          b, ranges, isSum ? window.shape : Shape(), {},
          b.constant(b.getVectorType(), isSum ? 0 : -HUGE_VAL),
          [&](ArrayRef<Expr> tap, Expr sofar) {
            Expr offset = origin.offset + channel;
            for (auto [i, position] : llvm::enumerate(tap))
              offset = offset + position * b.extent(strides[i + 1] *
                                                    window.dilations[i]);
            Expr x = b.loadVector(b.advance(b.getInput(input), offset), mask);
            if (!conv)
              return average ? sofar + x : sofar.max(x);
            Expr at = b.linearize(window.shape, tap) * tapStride + channel;
            return b.fma(x, b.loadVector(b.advance(weights, at)), sofar);
          });
      if (conv && conv.getBias())
        total =
            total +
            b.loadVector(b.advance(b.getInput(conv.getBias()), channel), mask);
      map.emit(row, channel, mask, average ? total / count : total);
      return none;
    });
  });
}

void cpu::addWindowEmitters(Emitters &emitters) {
  emitters.add({.name = "window",
                .takes = mapsElements,
                .match = matchWindow,
                .emit = emitWindow,
                .benefit = 2});
}
