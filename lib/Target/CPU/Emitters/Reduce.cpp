// Reductions over any axes, with the elementwise ops that make their terms, and
// running totals across rows.

#include "../Emitters.h"
#include "../Reducer.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace tenon;
using namespace tenon::cpu;
using Values = KernelBuilder::Values;

namespace {
/// A run of columns, with a total for each in scratch memory. Going along the
/// rows keeps the reads in order, which the hardware prefetches.
class ColumnTotals {
public:
  /// Gives `body` the number of a matrix, and each run of its columns. Threads
  /// share those in groups of `group`.
  static void forEach(KernelBuilder &b, const Reducer &reducer,
                      const Extent &matrices, const Extent &rows,
                      const Extent &columns, int64_t group,
                      function_ref<void(Expr, const ColumnTotals &)> body);

  /// Replaces each vector of totals by what `step` gives for it.
  void update(function_ref<Expr(const Span &, Expr)> step) const;
  /// Covers `rows` in order. `body` takes the first of some rows, and their
  /// number: up to `together`, which share the load and the store of a total.
  void forRows(const Extent &rows, int64_t together,
               function_ref<void(Expr, int64_t)> body) const;

  KernelBuilder &b;
  const Extent &columns;
  Type type;
  Value totals;
  Expr first, count;
};
} // namespace

void ColumnTotals::forEach(
    KernelBuilder &b, const Reducer &reducer, const Extent &matrices,
    const Extent &rows, const Extent &columns, int64_t group,
    function_ref<void(Expr, const ColumnTotals &)> body) {
  // A run's totals fill half of L1.
  constexpr int64_t longest = 2048;
  Type type = reducer.getType();
  int64_t most =
      std::min(longest, columns.getStatic().value_or(longest) + b.target.lanes);
  Value scratch = b.getScratch(most * nn::getElementBytes(type));
  Extent groups = Extent::ceilDiv(columns, group);
  Extent cycles = rows * Extent::ceilDiv(Extent::min(columns, group), 4);
  auto emitShare = [&](Expr matrix, Expr firstGroup, Expr endGroup) {
    Expr end = (endGroup * group).min(b.extent(columns));
    b.repeat(firstGroup * group, end, longest, [&](Expr first) {
      Expr count = (end - first).min(longest);
      b.repeat(b.index(0), count, b.target.lanes, [&](Expr column) {
        b.storeSpan(scratch, {column}, reducer.getIdentity());
      });
      body(matrix, {b, columns, type, scratch, first, count});
    });
  };
  b.parallelRuns(matrices * groups, groups, cycles, emitShare);
}

void ColumnTotals::forRows(const Extent &rows, int64_t together,
                           function_ref<void(Expr, int64_t)> body) const {
  Expr whole = b.extent(rows) & -together;
  if (!rows.isAtMost(together - 1))
    b.repeat(b.index(0), whole, together,
             [&](Expr row) { body(row, together); });
  if (getRemainder(rows, together) != 0)
    b.repeat(whole, b.extent(rows), 1, [&](Expr row) { body(row, 1); });
}

void ColumnTotals::update(function_ref<Expr(const Span &, Expr)> step) const {
  b.forVectors(count, getRemainder(columns, b.target.lanes), {},
               [&](Expr column, Value mask, Values none) {
                 Expr total = b.loadSpan(totals, {column}, type);
                 b.storeSpan(totals, {column},
                             step({first + column, 1, mask}, total));
                 return none;
               });
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

namespace {
/// Sees the terms as `[outer, steps, columns]`. The steps are reduced. So are
/// the columns, or else they are the result's last axes.
class ReduceEmitter {
public:
  ReduceEmitter(KernelBuilder &b, nn::ReduceOp op);
  void emit() { reducesColumns ? emitAlongRows() : emitAcrossRows(); }

private:
  Expr finish(Expr total);
  void emitAlongRows();
  void emitAcrossRows();

  KernelBuilder &b;
  nn::ReduceOp op;
  Type element;
  Reducer reducer;
  ElementMap terms;
  bool reducesColumns;
  /// `middle` counts the kept rows that lie after the steps.
  Extent outer = 1, steps = 1, middle = 1, count = 1;
};
} // namespace

ReduceEmitter::ReduceEmitter(KernelBuilder &b, nn::ReduceOp op)
    : b(b), op(op), element(getElementTypeOrSelf(op.getResult())),
      reducer(b, op.getKind(), element),
      terms(ElementMap::forOperand(b, op.getInput())) {
  Shape shape = nn::getShape(op.getInput());
  auto isReduced = [&](int64_t axis) {
    return llvm::is_contained(op.getAxes(), axis);
  };
  // The last axes that are all reduced or all kept may become the columns. An
  // axis of extent 1 goes with either.
  int64_t rank = std::ssize(shape), tail = rank;
  while (tail > 1 && shape[tail - 1] == 1)
    --tail;
  reducesColumns = isReduced(tail - 1);
  while (tail > 0 &&
         (shape[tail - 1] == 1 || isReduced(tail - 1) == reducesColumns))
    --tail;

  auto order = llvm::to_vector(llvm::seq(rank));
  std::stable_partition(order.begin(), order.begin() + tail,
                        [&](int64_t axis) { return !isReduced(axis); });
  terms.pickAxes(order);
  terms.widenRows(tail);
  for (int64_t axis : llvm::seq(rank)) {
    if (isReduced(axis))
      count = count * shape[axis];
    if (axis < tail)
      (isReduced(axis) ? steps : outer) =
          (isReduced(axis) ? steps : outer) * shape[axis];
  }
  Extent rest = nn::product(terms.getShape().drop_front(tail).drop_back());
  (reducesColumns ? steps : middle) = (reducesColumns ? steps : middle) * rest;
}

Expr ReduceEmitter::finish(Expr total) {
  if (op.getKind() == nn::Combiner::Mean) {
    Expr divisor = b.extent(count).to(reducer.getType());
    if (!reducesColumns)
      divisor = b.splat(divisor);
    total = total / divisor;
  }
  return total.to(nn::getSignlessType(element));
}

void ReduceEmitter::emitAlongRows() {
  const Extent &length = terms.getColumns();
  int64_t batch =
      length.isAtMost(Reducer::batch * b.target.lanes - 1) ? 1 : Reducer::batch;
  b.parallel(outer, steps * Extent::ceilDiv(length, 4), [&](Expr index) {
    Values totals = b.forRange(
        b.index(0), b.extent(steps), 1, Values(batch, reducer.getIdentity()),
        [&](Expr step, const Values &sofar) {
          ElementMap::Row row = terms.getRow(index * b.extent(steps) + step);
          return reducer.addRow(length, batch, sofar, [&](const Span &span) {
            return b.split(terms.computeSpan(row, span));
          });
        });
    b.storeScalar(b.advance(b.getOutput(), index, element),
                  finish(reducer.finish(totals)));
  });
}

void ReduceEmitter::emitAcrossRows() {
  const Extent &columns = terms.getColumns();
  auto emitRun = [&](Expr matrix, const ColumnTotals &totals) {
    nn::Indices at = b.delinearize({outer, middle}, matrix);
    totals.forRows(
        steps, terms.getBatch() == 1 ? 4 : 1, [&](Expr step, int64_t some) {
          SmallVector<ElementMap::Row> rows;
          for (int64_t i = 0; i < some; ++i)
            rows.push_back(terms.getRow(
                b.linearize({outer, steps, middle}, {at[0], step + i, at[1]})));
          totals.update([&](const Span &span, Expr total) {
            for (const ElementMap::Row &row : rows)
              total = reducer.combine(total, terms.computeSpan(row, span));
            return total;
          });
        });
    Value result =
        b.advance(b.getOutput(), matrix * b.extent(columns), element);
    totals.update([&](const Span &span, Expr total) {
      b.storeSpan(result, span, finish(total));
      return total;
    });
  };
  ColumnTotals::forEach(b, reducer, outer * middle, steps, columns,
                        /*group=*/64, emitRun);
}

static bool matchReduce(const KernelOps &kernel) {
  auto op = dyn_cast<nn::ReduceOp>(kernel.anchor);
  return op && !op.getAxes().empty() &&
         (op.getKind() != nn::Combiner::Mean ||
          isa<FloatType>(getElementTypeOrSelf(op.getResult()))) &&
         hasMapPrologue(kernel);
}

//===----------------------------------------------------------------------===//
// Running totals
//===----------------------------------------------------------------------===//

static Extent countColumns(nn::CumulateOp op) {
  return nn::product(
      ArrayRef(nn::getShape(op.getInput())).drop_front(op.getAxis() + 1));
}

static bool matchCumulate(const KernelOps &kernel) {
  auto op = dyn_cast<nn::CumulateOp>(kernel.anchor);
  return op && !countColumns(op).isAtMost(3);
}

static void emitCumulate(KernelBuilder &b, nn::CumulateOp op) {
  Shape shape = nn::getShape(op.getInput());
  Type element = getElementTypeOrSelf(op.getResult());
  Reducer reducer(b, op.getKind(), element);
  Extent rows = shape[op.getAxis()], columns = countColumns(op);
  auto emitRun = [&](Expr matrix, const ColumnTotals &totals) {
    totals.forRows(rows, /*together=*/2, [&](Expr first, int64_t some) {
      totals.update([&](const Span &span, Expr total) {
        for (int64_t i = 0; i < some; ++i) {
          Expr offset =
              (matrix * b.extent(rows) + first + i) * b.extent(columns);
          Value from = b.advance(b.getInput(op.getInput()), offset, element);
          total = reducer.combine(total, b.loadSpan(from, span, element));
          b.storeSpan(b.advance(b.getOutput(), offset, element), span,
                      total.to(nn::getSignlessType(element)));
        }
        return total;
      });
    });
  };
  // Threads that wrote narrow strips of the same rows would fight over lines.
  ColumnTotals::forEach(b, reducer,
                        nn::product(ArrayRef(shape).take_front(op.getAxis())),
                        rows, columns, /*group=*/1024, emitRun);
}

void cpu::addReduceEmitters(Emitters &emitters) {
  emitters.add({.name = "reduce",
                .takes = {.views = true, .chains = true},
                .match = matchReduce,
                .emit = [](KernelBuilder &b) {
                  ReduceEmitter(b, cast<nn::ReduceOp>(b.anchor)).emit();
                }});
  emitters.add({.name = "running-sum",
                .match = matchCumulate,
                .emit = withAnchor(emitCumulate)});
}
