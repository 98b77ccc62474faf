// Depthwise convolution and pooling a row of the image at a time, alone or
// between pointwise convolutions.
//
// In such a chain, the wide tensors in the middle never exist whole. The first
// convolution fills a ring of as many rows as the window is high, and the last
// reads each row that the window gives while it is still in the cache.

#include "../Emitters.h"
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
        pixels(shape[2].getConstantTerm()),
        channels(shape[3].getConstantTerm()),
        pitch(llvm::divideCeilSigned(channels, b.target.lanes) *
              b.target.lanes) {}

  /// Runs the bias and the epilogue on a tile, which starts at pixel `x` of row
  /// `row` of the batch. It goes to the row at `to`, or to the kernel's result
  /// if that is null.
  void finish(KernelBuilder &b, Value to, Expr row, Expr x,
              const TileColumns &columns, Values sums) {
    if (auto conv = dyn_cast<nn::ConvOp>(op); conv && conv.getBias())
      sums = columns.addBias(b, b.getInput(conv.getBias()), sums);
    size_t vectors = columns.starts.size();
    SmallVector<ElementMap::Piece> pieces;
    for (auto [i, sum] : llvm::enumerate(sums))
      pieces.push_back({map.getRow(row * pixels + x + i / vectors),
                        columns.starts[i % vectors], columns.masks[i % vectors],
                        sum});
    if (!to)
      return map.emit(pieces);
    map.emit(pieces, [&](size_t i, Expr value) {
      b.storeVector(b.advance(to, (x + i / vectors) * pitch + pieces[i].column),
                    value);
    });
  }

  Operation *op;
  ElementMap map;
  Shape shape;
  /// `pitch` is the floats of one pixel in the scratch.
  int64_t pixels, channels, pitch;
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
            for (int64_t i = 0; i < tile.rows; ++i)
              operands.rows.push_back(
                  b.advance(from, (first + i) * b.extent(pitch)));
            stage.finish(b, to, row, first, columns,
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

/// `getRow` gives a row of this image's input, with pixels `pitch` apart.
static void emitWindowRow(KernelBuilder &b, Stage &stage,
                          const nn::Window &window, Expr row, Expr top,
                          function_ref<Value(Expr)> getRow, const Extent &pitch,
                          Value to) {
  auto conv = dyn_cast<nn::ConvOp>(stage.op);
  auto average = dyn_cast<nn::AveragePoolOp>(stage.op);
  Shape input = nn::getShape(stage.op->getOperand(0));
  int64_t taps = window.shape[1].getConstantTerm(), stride = window.strides[1],
          dilation = window.dilations[1],
          before = window.padsBefore[1].getConstantTerm(),
          limit = input[2].getConstantTerm();
  Value weights = conv ? packDepthwise(b, conv) : Value();
  TapRange rows = getTapRange(b, window, 0, top, input[1]);

  // Neighbours share their loads. `start` has the same padding as `first`.
  auto emitRun = [&](Expr first, int64_t start, int64_t count) {
    b.forVectors(
        stage.channels, {}, [&](Expr channel, Value mask, Values none) {
          Values sums(count,
                      b.constant(b.getVectorType(), conv || average ? 0 : -HUGE_VAL));
          sums = b.forRange(
              rows.begin, rows.end, 1, sums, [&](Expr i, Values sofar) {
                Value from = b.advance(
                    getRow(top + i * window.dilations[0]),
                    (first * stride - before) * b.extent(pitch) + channel);
                Values factors;
                for (int64_t j = 0; conv && j < taps; ++j)
                  factors.push_back(b.loadVector(b.advance(
                      weights, (i * taps + j) * stage.pitch + channel)));
                for (int64_t x = 0;
                     x <= (count - 1) * stride + (taps - 1) * dilation; ++x) {
                  if (int64_t at = start * stride - before + x;
                      at < 0 || at >= limit)
                    continue;
                  Expr value =
                      b.loadVector(b.advance(from, b.extent(pitch * x)), mask);
                  for (int64_t j = 0; j < taps; ++j)
                    if (int64_t own = x - j * dilation;
                        own >= 0 && own % stride == 0 && own / stride < count) {
                      Expr &sum = sofar[own / stride];
                      sum = conv ? b.fma(value, factors[j], sum)
                            : average ? sum + value : keepLarger(sum, value);
                    }
                }
                return sofar;
              });
          for (int64_t i = 0; average && i < count; ++i)
            sums[i] = sums[i] / getDivisor(b, average, {top, b.index((start + i) * stride - before)});
          stage.finish(b, to, row, first, {{channel}, {mask}}, sums);
          return none;
        });
  };

  // Eight sums and seven weights fit in 16 registers.
  int64_t run = llvm::divideCeilSigned(stage.pixels,
                                       llvm::divideCeilSigned(stage.pixels, 8));
  auto isInside = [&](int64_t start) {
    return start + run <= stage.pixels && start * stride >= before &&
           (start + run - 1) * stride + (taps - 1) * dilation - before < limit;
  };
  for (int64_t start = 0, end = 0; start < stage.pixels; start = end) {
    end = std::min(start + run, stage.pixels);
    int64_t count = end - start;
    while (isInside(start) && isInside(end))
      end += run;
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
                       : nn::product(window->shape) * middle->pixels *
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
          emitWindowRow(b, *middle, *window, row, top, getRow,
                        expand ? Extent(expand->pitch) : strides[2], line);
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
