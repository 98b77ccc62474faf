// Softmax, its logarithm, and layer normalization. Each passes over a row a few
// times while it is in the cache.

#include "../Emitters.h"
#include "../Reducer.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "tenon/CodeGen/Math.h"
#include "tenon/Target/CPU/RegisterTile.h"

#include <cfloat>

using namespace tenon;
using namespace tenon::cpu;
using nn::Combiner;
using Values = KernelBuilder::Values;

/// Adds the vectors of a span, of terms too small to overflow.
static Expr addParts(KernelBuilder &b, Expr joined) {
  Values parts = b.split(joined);
  for (size_t half = parts.size() / 2; half; half /= 2)
    for (size_t i = 0; i < half; ++i)
      parts[i] = parts[i] + parts[i + half];
  return parts[0];
}

//===----------------------------------------------------------------------===//
// Softmax
//===----------------------------------------------------------------------===//

namespace {
/// The line that one softmax covers. Where that is a row, a span lies along it.
/// Where it is a column, each lane has a line of its own.
class SoftmaxLine {
public:
  SoftmaxLine(KernelBuilder &b, const Extent &length, const Extent &inner,
              Expr start, Value mask)
      : b(b), length(length), inner(inner),
        input(b.advance(b.getInput(b.anchor->getOperand(0)), start)),
        output(b.advance(b.getOutput(), start)), mask(mask) {}

  void emitSoftmax();
  void emitLogSoftmax();

private:
  /// Combines the line into `count` vectors, whose lanes have their line's
  /// total. `getTerms` gives a vector for each.
  Values reduce(Combiner kind, size_t count,
                function_ref<Values(const Span &)> getTerms);
  void store(function_ref<Expr(const Span &)> compute);
  Expr findLargest();
  void fetchNextRow(const Span &span);
  Expr widen(Expr x, const Span &span) {
    return b.join(Values(span.vectors, x));
  }

  KernelBuilder &b;
  const Extent &length, &inner;
  Value input, output, mask;
};
} // namespace

Values SoftmaxLine::reduce(Combiner kind, size_t count,
                           function_ref<Values(const Span &)> getTerms) {
  Reducer reducer(b, kind);
  Values totals(count, reducer.getIdentity());
  if (inner == 1)
    return llvm::map_to_vector(
        reducer.addRow(length, Reducer::batch, totals, getTerms),
        [&](Expr total) { return b.splat(reducer.finish(total)); });
  return b.forRange(
      b.index(0), b.extent(length), 1, totals, [&](Expr row, Values sofar) {
        for (auto [total, term] :
             llvm::zip(sofar, getTerms({row * b.extent(inner), 1, mask})))
          total = reducer.combine(total, term);
        return sofar;
      });
}

void SoftmaxLine::store(function_ref<Expr(const Span &)> compute) {
  auto step = [&](const Span &span) {
    b.storeSpan(output, span, compute(span));
  };
  if (inner != 1)
    return b.loop(length, [&](ArrayRef<Expr> row) {
      step({row[0] * b.extent(inner), 1, mask});
    });
  b.forSpans(length, Reducer::batch, {}, [&](const Span &span, Values none) {
    step(span);
    return none;
  });
}

Expr SoftmaxLine::findLargest() {
  return reduce(Combiner::Max, 1, [&](const Span &span) {
    // This may skip a NaN, which reaches every result through the sum.
    Values parts = b.split(b.loadSpan(input, span));
    for (Expr part : ArrayRef(parts).drop_front())
      parts[0] = (part > parts[0]).select(part, parts[0]);
    return Values{parts[0]};
  })[0];
}

/// The exponentials leave the memory idle.
void SoftmaxLine::fetchNextRow(const Span &span) {
  for (int64_t at = 0;
       inner == 1 && at + b.target.lanes < span.vectors * b.target.lanes;
       at += lineBytes / floatBytes)
    for (Value row : {input, output})
      b.prefetch(b.advance(row, span.first + b.extent(length) + at),
                 /*soon=*/false);
}

void SoftmaxLine::emitSoftmax() {
  Expr largest = findLargest();
  Expr total = reduce(Combiner::Sum, 1, [&](const Span &span) {
    Expr weights = codegen::expOfNegative(b, b.loadSpan(input, span) -
                                                 widen(largest, span));
    b.storeSpan(output, span, weights);
    fetchNextRow(span);
    return Values{addParts(b, weights)};
  })[0];
  Expr scale = (total.like(1) / total).to(b.getF32Type());
  store([&](const Span &span) {
    return b.loadSpan(output, span) * widen(scale, span);
  });
}

void SoftmaxLine::emitLogSoftmax() {
  // The sum leaves out one largest term, as in the plain lowering.
  Expr largest = findLargest();
  Values sums = reduce(Combiner::Sum, 2, [&](const Span &span) {
    Expr x = b.loadSpan(input, span) - widen(largest, span);
    Expr isLargest = x.equals(0);
    fetchNextRow(span);
    return Values{
        addParts(b, isLargest.select(x.like(0), codegen::expOfNegative(b, x))),
        addParts(b, isLargest.select(x.like(1), 0))};
  });
  Expr logarithm =
      (sums[0] + (sums[1] - 1)).to(b.getF32Type()).apply<math::Log1pOp>();
  store([&](const Span &span) {
    return b.loadSpan(input, span) - widen(largest, span) -
           widen(logarithm, span);
  });
}

template <typename Op>
static CPUEmitter describeSoftmax(StringRef name, void (SoftmaxLine::*emit)()) {
  auto match = [](const KernelOps &kernel) {
    return isa<Op>(kernel.anchor) && computesFloats(kernel);
  };
  auto emitLines = [emit](KernelBuilder &b) {
    auto op = cast<Op>(b.anchor);
    Shape shape = nn::getShape(op.getInput());
    const Extent &length = shape[op.getAxis()];
    Extent inner = nn::product(ArrayRef(shape).drop_front(op.getAxis() + 1));
    Shape grid{nn::product(ArrayRef(shape).take_front(op.getAxis())),
               Extent::ceilDiv(inner, b.target.lanes)};
    b.parallel(
        nn::product(grid), length * (inner == 1 ? 2 : 16), [&](Expr unit) {
          nn::Indices at = b.delinearize(grid, unit);
          Expr column = at[1] * b.target.lanes;
          bool isWhole = inner == 1 || getRemainder(inner, b.target.lanes) == 0;
          SoftmaxLine line(
              b, length, inner, at[0] * b.extent(length * inner) + column,
              isWhole ? Value() : b.getMask(b.extent(inner) - column));
          (line.*emit)();
        });
  };
  return {.name = name.str(), .match = match, .emit = emitLines};
}

//===----------------------------------------------------------------------===//
// Layer normalization
//===----------------------------------------------------------------------===//

static bool isScalar(Value value) {
  return nn::product(nn::getShape(value)) == 1;
}

static bool matchLayerNorm(const KernelOps &kernel) {
  auto op = dyn_cast<nn::LayerNormOp>(kernel.anchor);
  if (!op || !computesFloats(kernel))
    return false;
  Shape shape = nn::getShape(op.getInput());
  ArrayRef<Extent> inner = ArrayRef(shape).drop_front(op.getAxis());
  Extent length = nn::product(inner);
  auto isRowOrScalar = [&](Value parameter) {
    Shape own = nn::getShape(parameter);
    return isScalar(parameter) ||
           (nn::product(own) == length &&
            nn::product(ArrayRef(own).take_back(inner.size())) == length);
  };
  return isRowOrScalar(op.getScale()) && isRowOrScalar(op.getBias());
}

/// The mean and the variance of a row, in float64 and in one pass. Counted from
/// the first element, the squares sum to at most `length` times as much as
/// those from the mean do, so the difference keeps enough digits.
static std::pair<Expr, Expr> findMoments(KernelBuilder &b, Value row,
                                         const Extent &length) {
  Reducer sum(b, Combiner::Sum);
  Type wide = sum.getType();
  Expr origin = b.branch(
      b.extent(length) > 0, wide, [&] { return b.loadScalar(row).to(wide); },
      [&] { return b.constant(wide, 0); });
  constexpr int64_t batch = 2;
  Values totals = b.forSpans(
      length, batch, Values(2 * batch, sum.getIdentity()),
      [&](const Span &span, Values sofar) {
        for (auto [i, part] : llvm::enumerate(b.split(b.loadSpan(row, span)))) {
          Expr x = part.to(wide) - b.splat(origin);
          if (span.mask)
            x = b.wrap(span.mask).select(x, 0);
          sofar[i] = sofar[i] + x;
          sofar[batch + i] = b.fma(x, x, sofar[batch + i]);
        }
        return sofar;
      });
  Expr count = b.extent(length).to(wide);
  Expr mean = sum.finish(ArrayRef(totals).take_front(batch)) / count,
       squares = sum.finish(ArrayRef(totals).drop_front(batch)) / count;
  return {origin + mean, codegen::atLeast(squares - mean * mean, 0)};
}

static void emitLayerNorm(KernelBuilder &b, nn::LayerNormOp op) {
  Shape shape = nn::getShape(op.getInput());
  Extent length = nn::product(ArrayRef(shape).drop_front(op.getAxis()));
  // The epilogue may see a row as several parts, such as a group's channels.
  ElementMap map(b);
  map.widenRows(op.getAxis());
  const Extent &columns = map.getColumns();
  Extent parts =
      nn::product(map.getShape().drop_front(op.getAxis()).drop_back());
  Type narrow = b.getF32Type();

  auto emitRow = [&](Expr index) {
    Value row = b.advance(b.getInput(op.getInput()), index * b.extent(length));
    auto [mean, variance] = findMoments(b, row, length);
    Expr deviation =
        (variance + op.getEpsilon().convertToDouble()).apply<math::SqrtOp>();
    // A power of two brings an extreme row well within float32's range. Two
    // floats hold the mean, so that a large one costs no digits.
    Expr unit = ((deviation < 0x1p-64) & (variance > 0))
                    .select(mean.like(0x1p64),
                            (deviation > 0x1p64).select(mean.like(0x1p-32), 1));
    Expr high = (mean * unit).to(narrow),
         low = (mean * unit - high.to(mean.getType())).to(narrow);
    Expr factor = mean.like(1) / (deviation * unit);
    factor = (deviation > 0).select(codegen::atMost(factor, FLT_MAX), factor);

    b.loop(parts, [&](ArrayRef<Expr> part) {
      ElementMap::Row addresses = map.getRow(index * b.extent(parts) + part[0]);
      Expr start = part[0] * b.extent(columns);
      auto emitSpan = [&](const Span &span) {
        auto spread = [&](Expr x) {
          return b.splat(x.to(narrow), span.vectors);
        };
        auto read = [&](Value parameter) {
          Value base = b.getInput(parameter);
          return isScalar(parameter) ? spread(b.loadScalar(base))
                                     : b.loadSpan(b.advance(base, start), span);
        };
        Expr x = b.loadSpan(b.advance(row, start), span);
        x = (b.fma(x, spread(unit), spread(-high)) - spread(low)) *
            spread(factor);
        Expr scale = read(op.getScale());
        map.emit(addresses, span, b.fma(x, scale, read(op.getBias())));
      };
      b.coverRow(b.index(0), b.extent(columns), columns,
                 static_cast<int64_t>(map.getBatch()), emitSpan);
    });
  };
  b.parallel(nn::product(ArrayRef(shape).take_front(op.getAxis())), length,
             emitRow);
}

void cpu::addNormsEmitters(Emitters &emitters) {
  emitters.add(
      describeSoftmax<nn::SoftmaxOp>("softmax", &SoftmaxLine::emitSoftmax));
  emitters.add(describeSoftmax<nn::LogSoftmaxOp>("log-softmax",
                                                 &SoftmaxLine::emitLogSoftmax));
  emitters.add({.name = "layer-norm",
                .takes = mapsElements,
                .match = matchLayerNorm,
                .emit = withAnchor(emitLayerNorm)});
}
