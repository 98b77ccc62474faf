// Depthwise convolution and pooling a row of the image at a time, alone or
// between pointwise convolutions.
//
// In such a chain, the wide tensors in the middle never exist whole. The first
// convolution fills a ring of as many rows as the window is high, and the last
// reads each row that the window gives while it is still in the cache.

#include "../Emitters.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "tenon/Target/CPU/ElementMap.h"
#include "tenon/Target/CPU/RegisterTile.h"
#include "tenon/Target/CPU/Windows.h"

using namespace tenon;
using namespace tenon::cpu;
using Values = KernelBuilder::Values;

namespace {
/// A convolution or pool with its epilogue, which makes rows of pixels.
struct Stage {
  Stage(KernelBuilder &b, ArrayRef<Operation *> ops)
      : op(ops.front()), map(b, op, ops.drop_front()),
        shape(nn::getShape(op->getResult(0))),
        channels(shape[3].getConstantTerm()),
        pitch(llvm::divideCeilSigned(channels, b.target.lanes) *
              b.target.lanes) {}

  /// Runs the bias and the epilogue on a tile, for the pixels `xs` of row `row`
  /// of the batch. It goes to the row at `to`, or to the kernel's result if
  /// that is null.
  void finish(KernelBuilder &b, Value to, Expr row, ArrayRef<Expr> xs,
              const TileColumns &columns, Values sums) {
    if (auto conv = dyn_cast<nn::ConvOp>(op); conv && conv.getBias())
      sums = columns.addBias(b, b.getInput(conv.getBias()), sums);
    size_t vectors = columns.starts.size();
    SmallVector<ElementMap::Piece> pieces;
    for (auto [i, sum] : llvm::enumerate(sums))
      pieces.push_back({map.getRow(row * b.extent(shape[2]) + xs[i / vectors]),
                        columns.starts[i % vectors], columns.masks[i % vectors],
                        sum});
    if (!to)
      return map.emit(pieces);
    map.emit(pieces, [&](size_t i, Expr value) {
      b.storeVector(b.advance(to, xs[i / vectors] * pitch + pieces[i].column),
                    value);
    });
  }

  Operation *op;
  ElementMap map;
  Shape shape;
  /// `pitch` is the floats of one pixel in the scratch.
  int64_t channels, pitch;
  /// Those of a row. They are static in a chain.
  int64_t pixels = shape[2].getConstantTerm();
};
} // namespace

/// The pixels at `from` are `pitch` floats apart, and their channels `step`.
static void emitPointwiseRow(KernelBuilder &b, Stage &stage, Expr row,
                             Value from, const Extent &pitch,
                             const Extent &step, Value to) {
  auto conv = cast<nn::ConvOp>(stage.op);
  Tile tile = rankTiles(b.target, stage.pixels, stage.channels).front();
  int64_t depth = conv.getWeights().getType().getDimSize(1),
          width = tile.vectors * b.target.lanes;
  Value weights =
      b.getPacked(conv.getWeights(), exec::Panels{.depth = depth,
                                                  .columns = stage.channels,
                                                  .panelWidth = width,
                                                  .isFilter = true});
  b.repeat(b.index(0), b.index(stage.pixels), tile.rows, [&](Expr first) {
    // The last tile overlaps the one before, and stores the same values.
    first = first.min(stage.pixels - tile.rows);
    b.repeat(b.index(0), b.index(stage.channels), width, [&](Expr column) {
      withPanel(
          b, column, tile.vectors, stage.channels,
          [&](const TileColumns &columns) {
            size_t vectors = columns.starts.size();
            TileOperands operands{.panel = b.advance(weights, column * depth),
                                  .panelStride = width,
                                  .masks = SmallVector<Value>(vectors),
                                  .step = step};
            Values sums(tile.rows * vectors, b.constant(b.getVectorType(), 0));
            Values xs;
            for (int64_t i = 0; i < tile.rows; ++i)
              operands.rows.push_back(b.advance(
                  from, xs.emplace_back(first + i) * b.extent(pitch)));
            stage.finish(b, to, row, xs, columns,
                         multiply(b, operands, depth, sums));
          });
    });
  });
}

/// NaN if either is, in two instructions. Of two zeros it gives either.
static Expr keepLarger(Expr sofar, Expr value) {
  return sofar.equals(sofar).select((sofar > value).select(sofar, value),
                                    sofar);
}

namespace {
/// Makes one row of a window's result, in runs of neighbouring pixels, which
/// share their loads.
struct WindowRow {
  void emit();
  /// `start` is a position with the same padding as `first`. If it is absent,
  /// each load is guarded, and the run may reach past the last pixel.
  void emitRun(Expr first, std::optional<int64_t> start, int64_t count);
  Values addTapRow(Expr first, std::optional<int64_t> start, Expr tapRow,
                   const Span &span, Values sums);

  KernelBuilder &b;
  Stage &stage;
  const nn::Window &window;
  /// The row's number in the batch, and the input row of its first tap.
  Expr row, top;
  /// Gives a row of this image's input, with pixels `pitch` apart.
  function_ref<Value(Expr)> getRow;
  Extent pitch;
  Value to;

  nn::ConvOp conv = dyn_cast<nn::ConvOp>(stage.op);
  nn::AveragePoolOp average = dyn_cast<nn::AveragePoolOp>(stage.op);
  double identity = conv || average ? 0 : -HUGE_VAL;
  Shape input = nn::getShape(stage.op->getOperand(0));
  int64_t taps = window.shape[1].getConstantTerm(), stride = window.strides[1],
          dilation = window.dilations[1];
  Extent before = window.padsBefore[1];
};
} // namespace

Values WindowRow::addTapRow(Expr first, std::optional<int64_t> start,
                            Expr tapRow, const Span &span, Values sums) {
  Value from = getRow(top + tapRow * window.dilations[0]);
  Values factors;
  for (int64_t j = 0; conv && j < taps; ++j)
    factors.push_back(b.loadSpan(
        b.advance(packDepthwise(b, conv), (tapRow * taps + j) * stage.pitch),
        {span.first}));
  int64_t count = std::ssize(sums);
  Expr left = first * stride - b.extent(before);
  for (int64_t x = 0; x <= (count - 1) * stride + (taps - 1) * dilation; ++x) {
    Expr value;
    if (!start) {
      Expr inside = (left + x).isBelow(b.extent(input[2]));
      Value pixel = b.advance(from, (left + x) * b.extent(pitch));
      value =
          b.loadSpan(b.create<arith::SelectOp>(
                         inside, pixel, b.getRepeated(stage.pitch, identity)),
                     span);
    } else if (Extent at = *start * stride - before + x;
               Extent(0).isAtMost(at) && (at + 1).isAtMost(input[2])) {
      Value pixels = b.advance(from, left * b.extent(pitch));
      value = b.loadSpan(b.advance(pixels, b.extent(pitch * x)), span);
    } else {
      continue;
    }
    for (int64_t j = 0; j < taps; ++j)
      if (int64_t own = x - j * dilation;
          own >= 0 && own % stride == 0 && own / stride < count) {
        Expr &sum = sums[own / stride];
        sum = conv      ? b.fma(value, factors[j], sum)
              : average ? sum + value
                        : keepLarger(sum, value);
      }
  }
  return sums;
}

void WindowRow::emitRun(Expr first, std::optional<int64_t> start,
                        int64_t count) {
  TapRange rows = getTapRange(b, window, 0, top, input[1]);
  Values xs, divisors;
  for (int64_t i = 0; i < count; ++i) {
    xs.push_back(start ? first + i
                       : (first + i).min(b.extent(stage.shape[2] - 1)));
    Expr x = start ? b.index(*start + i) : xs.back();
    if (average)
      divisors.push_back(
          getDivisor(b, average, {top, x * stride - b.extent(before)}));
  }
  b.forVectors(stage.channels, {}, [&](Expr channel, Value mask, Values none) {
    Values sums =
        b.forRange(rows.begin, rows.end, 1,
                   Values(count, b.constant(b.getVectorType(), identity)),
                   [&](Expr i, Values sofar) {
                     return addTapRow(first, start, i, {channel, 1, mask},
                                      std::move(sofar));
                   });
    for (auto [sum, divisor] : llvm::zip(sums, divisors))
      sum = sum / divisor;
    // Backwards, so that the last pixel overwrites those past the end.
    if (!start) {
      std::ranges::reverse(sums);
      stage.finish(b, to, row, llvm::to_vector(llvm::reverse(xs)),
                   {{channel}, {mask}}, sums);
    } else {
      stage.finish(b, to, row, xs, {{channel}, {mask}}, sums);
    }
    return none;
  });
}

void WindowRow::emit() {
  // Eight sums and seven weights fit in 16 registers. With a static width and
  // short pads, the pixels near an edge each get code of their own.
  constexpr int64_t longestRun = 8, guardedRun = 6;
  if (!nn::getStatic({input[2], before, window.padsAfter[1]}) ||
      !Extent::max(before, window.padsAfter[1]).isAtMost(longestRun) ||
      !Extent(0).isAtMost(Extent::min(before, window.padsAfter[1])))
    return b.repeat(
        b.index(0), b.extent(stage.shape[2]), guardedRun,
        [&](Expr first) { emitRun(first, std::nullopt, guardedRun); });

  int64_t pixels = stage.pixels, left = before.getConstantTerm();
  int64_t run = llvm::divideCeilSigned(
      pixels, llvm::divideCeilSigned(pixels, longestRun));
  // The first position at which a run would reach into the padding on the
  // right.
  int64_t limit = std::min(
      pixels - run + 1,
      llvm::divideCeilSigned(
          input[2].getConstantTerm() + left - (taps - 1) * dilation, stride) -
          run + 1);
  for (int64_t start = 0, end = 0; start < pixels; start = end) {
    end = std::min(start + run, pixels);
    int64_t count = end - start;
    if (start * stride >= left && start < limit)
      end = start + llvm::divideCeilSigned(limit - start, run) * run;
    b.repeat(b.index(start), b.index(end), run,
             [&](Expr first) { emitRun(first, start, count); });
  }
}

/// The kernel's ops without its views, cut before each convolution.
static SmallVector<SmallVector<Operation *>>
splitStages(const KernelOps &kernel) {
  SmallVector<SmallVector<Operation *>> stages;
  for (Operation *op : kernel.prologue) {
    if (isa<nn::ConvOp>(op))
      stages.emplace_back();
    if (isa<nn::ConvOp, nn::Elementwise>(op))
      stages.back().push_back(op);
  }
  stages.push_back({kernel.anchor});
  stages.back().append(kernel.epilogue);
  return stages;
}

static bool matchSeparable(const KernelOps &kernel) {
  if (llvm::all_of(kernel.prologue, plan::isViewOp)) {
    auto conv = dyn_cast<nn::ConvOp>(kernel.anchor);
    return (!conv || kernel.isConstant(conv.getWeights())) &&
           plan::getRowWindow(kernel.anchor) && computesFloats(kernel);
  }
  if (!plan::isChain(kernel.prologue) || !hasOnlyFloats(kernel) ||
      !computesFloats(kernel))
    return false;
  // A kernel's verifier holds its stages to their order.
  return llvm::all_of(splitStages(kernel), [&](ArrayRef<Operation *> ops) {
    auto conv = dyn_cast<nn::ConvOp>(ops.front());
    return conv && conv.getChannelsLast() &&
           nn::getShape(conv.getResult())[2].isStatic() &&
           kernel.isConstant(conv.getWeights()) &&
           (plan::getRowWindow(conv) || plan::isPointwise(conv));
  });
}

static void emitSeparable(KernelBuilder &b) {
  std::optional<Stage> expand, middle, project;
  for (ArrayRef<Operation *> ops : splitStages(b))
    (plan::getRowWindow(ops.front()) ? middle
     : middle                        ? project
                                     : expand)
        .emplace(b, ops);
  std::optional<nn::Window> window =
      middle ? plan::getRowWindow(middle->op) : std::nullopt;
  if (!middle || !window)
    llvm_unreachable("a kernel that matches has a depthwise stage");

  Value input = (expand ? expand->op : middle->op)->getOperand(0);
  Shape shape = nn::getShape(input), strides = plan::getView(input).strides;
  int64_t reach =
      (window->shape[0].getConstantTerm() - 1) * window->dilations[0] + 1;
  int64_t ringRow = expand ? expand->pixels * expand->pitch : 0;
  Value ring = expand ? b.getScratch(reach * ringRow * floatBytes) : Value();
  Value line = project
                   ? b.getScratch(middle->pixels * middle->pitch * floatBytes)
                   : Value();

  const Extent &height = middle->shape[1];
  // A thread that starts in the middle of an image has to fill the ring first,
  // so it is given a few rows at least.
  Extent work = expand ? Extent(KernelBuilder::taskCycles / reach)
                       : nn::product(window->shape) * middle->shape[2] *
                             (middle->pitch / b.target.lanes);
  b.parallelRuns(
      shape[0] * height, height, work, [&](Expr image, Expr begin, Expr end) {
        auto getInputRow = [&](Expr y) {
          return b.advance(b.getInput(input), image * b.extent(strides[0]) +
                                                  y * b.extent(strides[1]));
        };
        auto getRow = [&](Expr y) {
          return expand ? b.advance(ring, y % reach * ringRow) : getInputRow(y);
        };
        b.forRange(begin, end, 1, b.index(0), [&](Expr y, Values filled) {
          Expr row = image * b.extent(height) + y;
          Expr top = y * window->strides[0] - b.extent(window->padsBefore[0]);
          Expr bottom = (top + reach).min(b.extent(shape[1])).max(0);
          if (expand)
            b.repeat(top.max(filled[0]), bottom, 1, [&](Expr next) {
              emitPointwiseRow(b, *expand, image * b.extent(shape[1]) + next,
                               getInputRow(next), strides[2], strides[3],
                               getRow(next));
            });
          WindowRow{b,
                    *middle,
                    *window,
                    row,
                    top,
                    getRow,
                    expand ? Extent(expand->pitch) : strides[2],
                    line}
              .emit();
          if (project)
            emitPointwiseRow(b, *project, row, line, middle->pitch, 1, {});
          return Values{bottom};
        });
      });
}

void cpu::addSeparableEmitters(Emitters &emitters) {
  emitters.add({.name = "separable",
                .takes = {.epilogue = true, .views = true, .chains = true},
                .match = matchSeparable,
                .emit = emitSeparable,
                .benefit = 3});
}
