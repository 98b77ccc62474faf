// 8-bit depthwise convolution and max pooling.
//
// A tile is a few neighbouring pixels of the result, which share the loads of
// the input pixels under their windows. Each of those has a pointer, to the
// input or to a pixel of padding, and one loop runs along their channels.

#include "../Emitters.h"
#include "../Quantized.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "tenon/Target/CPU/ElementMap.h"
#include "tenon/Target/CPU/Windows.h"

#include <map>

using namespace tenon;
using namespace tenon::cpu;
using Values = KernelBuilder::Values;

/// The code for a tile has this many taps at most, over all of its pixels.
constexpr int64_t maxTileTaps = 128;

namespace {
class IntegerWindow {
public:
  IntegerWindow(KernelBuilder &b, nn::Window window, int64_t channels);
  void emit();

private:
  /// The input pixels under a tile, by their place from its first tap.
  using Sources = std::map<SmallVector<int64_t>, Value>;

  SmallVector<int64_t> locate(int64_t tap, int64_t pixel) const;
  Sources findSources(Expr firstPixel, Value padding);
  Values reduce(const Sources &sources, const Columns &columns, Value panel);

  KernelBuilder &b;
  nn::Window window;
  Value input;
  Type element;
  ElementMap map;
  /// Absent for a pool.
  std::optional<Centering> centering;
  Interleaving weights;
  /// The result's extent on the last spatial axis, and a tile's.
  Extent width;
  int64_t pixels = 1;
};
} // namespace

IntegerWindow::IntegerWindow(KernelBuilder &b, nn::Window slid,
                             int64_t channels)
    : b(b), window(std::move(slid)), input(b.anchor->getOperand(0)),
      element(getElementTypeOrSelf(input)), map(b),
      weights{.columns = channels,
              .taps = nn::product(window.shape).getConstantTerm(),
              .lanes = b.target.lanes,
              .withSums = true},
      width(nn::getShape(b.anchor->getResult(0)).end()[-2]) {
  if (isa<qnn::ConvOp>(b.anchor))
    weights.flip = centering.emplace(b).weightsFlip;
  // Eight sums leave registers for the weights. Tiles are equal, so that the
  // last repeats few pixels.
  int64_t most = std::min<int64_t>(maxTileTaps / weights.taps, 8);
  int64_t length = width.getStatic().value_or(most);
  pixels = llvm::divideCeilSigned(length, llvm::divideCeilSigned(length, most));
}

SmallVector<int64_t> IntegerWindow::locate(int64_t tap, int64_t pixel) const {
  SmallVector<int64_t> place(window.rank());
  for (size_t axis = window.rank(); axis--;) {
    int64_t size = window.shape[axis].getConstantTerm();
    place[axis] = tap % size * window.dilations[axis];
    tap /= size;
  }
  place.back() += pixel * window.strides.back();
  return place;
}

IntegerWindow::Sources IntegerWindow::findSources(Expr firstPixel,
                                                  Value padding) {
  Shape shape = nn::getShape(input), strides = nn::getStrides(shape);
  WindowOrigin origin = getWindowOrigin(b, window, firstPixel);
  Value start = advanceBytes(b, b.getInput(input), origin.offset);
  Sources sources;
  for (int64_t tap = 0; tap < weights.taps; ++tap)
    for (int64_t pixel = 0; pixel < pixels; ++pixel)
      sources.try_emplace(locate(tap, pixel));
  for (auto &[place, source] : sources) {
    Expr inside = b.constant(b.getI1Type(), 1), offset = b.index(0);
    for (auto [axis, distance] : llvm::enumerate(place)) {
      Expr position = origin.position[axis] + distance;
      inside = inside & position.isBelow(b.extent(shape[axis + 1]));
      offset = offset + b.extent(strides[axis + 1]) * distance;
    }
    source = b.create<arith::SelectOp>(inside, advanceBytes(b, start, offset),
                                       padding);
  }
  return sources;
}

/// The result for each pixel of the tile. Equal loads are merged later.
Values IntegerWindow::reduce(const Sources &sources, const Columns &columns,
                             Value panel) {
  Type i32 = b.getI32Type();
  Values totals(pixels, centering
                            ? centering->getStart(columns, panel, weights.taps)
                            : Expr());
  for (int64_t tap = 0; tap < weights.taps; ++tap) {
    Expr weight;
    if (centering) {
      Value at =
          advanceBytes(b, panel, weights.getSumBytes() + tap * weights.lanes);
      weight = b.loadVector(at, {}, b.getI8Type()).to(i32);
      weight = weight - centering->loadWeightsZero(columns);
    }
    for (auto [pixel, total] : llvm::enumerate(totals)) {
      Value source = sources.at(locate(tap, static_cast<int64_t>(pixel)));
      Expr x = b.loadVector(advanceBytes(b, source, columns.first),
                            columns.mask, element);
      if (centering)
        total = total + extendUnsigned(b, x, i32).apply<arith::XOrIOp>(
                            centering->inputFlip) *
                            weight;
      else
        total = tap ? b.extreme(/*isMax=*/true, element, total, x) : x;
    }
  }
  return totals;
}

void IntegerWindow::emit() {
  int64_t vectors = weights.getPanels();
  Value padding = b.getScratch(vectors * weights.lanes), packed;
  Expr filler = centering
                    ? centering->loadInputZero()
                    : b.constant(b.getI8Type(),
                                 element.isUnsignedInteger() ? 0 : INT8_MIN);
  b.loop(Extent(vectors), [&](ArrayRef<Expr> v) {
    Value at = advanceBytes(b, padding, v[0] * weights.lanes);
    b.storeVector(at, b.splat(filler));
  });
  if (centering)
    packed = b.getPacked(b.anchor->getOperand(1), weights);

  Shape grid{
      nn::product(ArrayRef(nn::getShape(b.anchor->getResult(0))).drop_back(2)),
      Extent::ceilDiv(width, pixels)};
  b.parallel(
      nn::product(grid), vectors * pixels * (weights.taps + 4), [&](Expr unit) {
        nn::Indices at = b.delinearize(grid, unit);
        Expr length = b.extent(width), x = at[1] * pixels;
        if (width.isStatic())
          x = x.min(length - pixels);
        Expr first = at[0] * length + x;
        Sources sources = findSources(first, padding);
        SmallVector<ElementMap::Row> rows;
        for (int64_t pixel = 0; pixel < pixels; ++pixel)
          rows.push_back(map.getRow(first + pixel));

        b.loop(Extent(vectors), [&](ArrayRef<Expr> v) {
          Columns columns(b, weights, v[0]);
          Values totals = reduce(
              sources, columns,
              packed ? advanceBytes(b, packed, v[0] * weights.getPanelBytes())
                     : Value());
          for (int64_t pixel = 0; pixel < pixels; ++pixel) {
            auto store = [&] {
              map.emit(rows[pixel], columns.first, columns.mask, totals[pixel]);
            };
            if (width.isStatic())
              store();
            else
              b.when(x + pixel < length, store);
          }
        });
      });
}

/// That of an 8-bit max pool, or depthwise convolution with constant weights.
static nn::Window findWindow(const KernelOps &kernel) {
  if (auto pool = dyn_cast<nn::MaxPoolOp>(kernel.anchor);
      pool && pool.inferElementType().isInteger(8))
    return pool.getWindow();
  if (auto conv = dyn_cast<qnn::ConvOp>(kernel.anchor);
      conv && kernel.isConstant(conv.getWeights()) &&
      plan::isDepthwise(conv.getWeights(), conv.getGroups()))
    return conv.getWindow();
  return {};
}

static bool matchIntegerWindow(const KernelOps &kernel) {
  nn::Window window = findWindow(kernel);
  return window.channelsLast && nn::getStatic(window.shape) &&
         nn::product(window.shape).isAtMost(maxTileTaps) &&
         nn::getShape(kernel.anchor->getResult(0)).back().isStatic() &&
         ElementMap::canVectorize(kernel);
}

static void emitIntegerWindow(KernelBuilder &b) {
  IntegerWindow(b, findWindow(b),
                nn::getShape(b.anchor->getResult(0)).back().getConstantTerm())
      .emit();
}

void cpu::addIntegerWindowEmitters(Emitters &emitters) {
  emitters.add({.name = "integer-window",
                .takes = mapsElements,
                .match = matchIntegerWindow,
                .emit = emitIntegerWindow,
                .benefit = 1});
}
