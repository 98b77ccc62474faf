// Pooling and depthwise convolution. A thread computes one element, or four
// channels of a pixel where those lie side by side.

#include "../Emitters.h"
#include "../Sums.h"
#include "tenon/Dialect/NN/Tap.h"
#include "tenon/Dialect/Plan/Prologue.h"

#include <cmath>

using namespace tenon;
using namespace tenon::accel;

static bool isPoolOrDepthwise(const KernelOps &kernel) {
  auto conv = dyn_cast<nn::ConvOp>(kernel.anchor);
  return !conv ||
         (kernel.isConstant(conv.getWeights()) && plan::isDepthwise(conv));
}

static Expr countTaps(DeviceBuilder &b, nn::AveragePoolOp op,
                      ArrayRef<Expr> at) {
  nn::Window window = op.getWindow();
  return b
      .accumulate(window.shape, b.index(0),
                  [&](ArrayRef<Expr> offsets, Expr count) {
                    nn::Tap tap(b, window, op.getInput(), at, offsets);
                    return (op.getCountPadding() ? tap.inPadded : tap.inInput)
                        .select(count + 1, count);
                  })
      .to(b.getF32Type());
}

/// Adds up a window, where `add` adds one tap to a partial sum.
static Expr sumTaps(DeviceBuilder &b, ArrayRef<Extent> shape, Expr zero,
                    function_ref<Expr(ArrayRef<Expr>, Expr)> add) {
  Extent taps = nn::product(shape);
  // Nested loops need no division to find a tap.
  if (taps.isAtMost(longestChain))
    return b.accumulate(shape, zero, add);
  return forSums(b, taps, 1, 1, zero, 1,
                 [&](Expr tap, DeviceBuilder::Values sum) {
                   sum[0] = add(b.delinearize(shape, tap), sum[0]);
                   return sum;
                 })[0];
}

static void emitWindow(DeviceBuilder &b) {
  auto conv = dyn_cast<nn::ConvOp>(b.anchor);
  auto maximum = dyn_cast<nn::MaxPoolOp>(b.anchor);
  auto average = dyn_cast<nn::AveragePoolOp>(b.anchor);
  nn::Window window = conv      ? conv.getWindow()
                      : maximum ? maximum.getWindow()
                                : average.getWindow();
  Value input = b.anchor->getOperand(0), weights;
  Shape shape = nn::getShape(b.anchor->getResult(0)), threads = shape;
  Extent channels = shape[window.channelAxis()];
  bool isQuad = window.channelsLast && fillsQuads(channels);
  int64_t lanes = isQuad ? quadLanes : 1;
  threads.back() = Extent::floorDiv(shape.back(), lanes);
  if (conv)
    weights = b.getPacked(
        conv.getWeights(),
        exec::Panels{.taps = nn::product(window.shape).getConstantTerm(),
                     .columns = channels.getConstantTerm(),
                     .panelWidth = channels.getConstantTerm(),
                     .isFilter = true});

  b.forEach(threads, [&](ArrayRef<Expr> thread) {
    Indices at(thread);
    at.back() = at.back() * lanes;
    Expr channel = at[window.channelAxis()];
    Type type = isQuad ? Type(b.getQuadType()) : b.getF32Type();
    Expr padding = b.constant(type, maximum ? -HUGE_VAL : 0);
    auto addTap = [&](ArrayRef<Expr> offsets, Expr partial) {
      nn::Tap tap(b, window, input, at, offsets);
      auto load = [&] {
        Expr position = b.linearize(nn::getShape(input), tap.indices);
        return b.loadAt(b.getInput(input), position, isQuad);
      };
      Expr x = b.branch(tap.inInput, type, load, [&] { return padding; });
      if (!conv)
        return maximum ? partial.max(x) : partial + x;
      Expr number = b.linearize(window.shape, offsets);
      Expr position = number * b.extent(channels) + channel;
      return b.fma(x, b.loadAt(weights, position, isQuad), partial);
    };
    Expr total = maximum ? b.accumulate(window.shape, padding, addTap)
                         : sumTaps(b, window.shape, padding, addTap);
    if (conv && conv.getBias())
      total = total + b.loadAt(b.getInput(conv.getBias()), channel, isQuad);
    if (average) {
      Expr count = countTaps(b, average, at);
      total = total / (isQuad ? b.splat(count) : count);
    }
    Expr first = b.linearize(shape, at);
    for (int64_t lane = 0; lane < lanes; ++lane) {
      Expr value = isQuad ? b.getLane(total, lane) : total;
      b.storeAt(first + lane, value);
    }
  });
}

void accel::addWindowEmitters(Emitters &emitters) {
  GPUEmitter window = forFloats<nn::ConvOp, nn::MaxPoolOp, nn::AveragePoolOp>(
      "window", emitWindow, isPoolOrDepthwise);
  window.benefit = 2;
  emitters.add(std::move(window));
}
