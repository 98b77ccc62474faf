// Softmax, layer normalization and reductions.
//
// Sums are kept in f64. These kernels wait for memory anyway, and a long sum
// then loses nothing and a sum of squares cannot overflow.

#include "../Emitters.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace tenon;
using namespace tenon::cpu;
using vector::CombiningKind;
using Values = KernelBuilder::Values;

static Expr getIdentity(KernelBuilder &b, CombiningKind kind) {
  if (kind == CombiningKind::ADD)
    return b.constant(b.getVectorType(b.getF64Type()), 0);
  return b.constant(b.getVectorType(),
                    kind == CombiningKind::MINIMUMF ? HUGE_VAL : -HUGE_VAL);
}

static Expr combine(KernelBuilder &b, CombiningKind kind, Expr total, Expr x) {
  switch (kind) {
  case CombiningKind::ADD:
    return total + x.to(b.getF64Type());
  case CombiningKind::MAXNUMF:
    return (x > total).select(x, total);
  case CombiningKind::MAXIMUMF:
    return total.max(x);
  default:
    return total.min(x);
  }
}

/// Combines `term(column, mask)` over a row into one scalar.
static Expr reduceRow(KernelBuilder &b, CombiningKind kind,
                      const Extent &length,
                      function_ref<Expr(Expr, Value)> term) {
  Values total = b.forVectors(
      length, getIdentity(b, kind), [&](Expr column, Value mask, Values sofar) {
        Expr next = combine(b, kind, sofar[0], term(column, mask));
        return Values{mask ? b.wrap(mask).select(next, sofar[0]) : next};
      });
  return b.wrap(b.create<vector::ReductionOp>(kind, total[0],
                                              arith::FastMathFlags::reassoc));
}

namespace {
/// One row of the anchor's first input, and the same row of the result.
struct RowAccess {
  RowAccess(KernelBuilder &b, Expr row, const Extent &length)
      : b(b), length(length), start(row * b.extent(length)) {}

  Expr load(Expr column, Value mask) const {
    return loadFrom(b.getInput(b.anchor->getOperand(0)), column, mask);
  }
  Expr loadFrom(Value base, Expr column, Value mask) const {
    return b.loadVector(b.advance(base, start + column), mask);
  }
  void store(Expr column, Value mask, Expr value) const {
    Value base = b.getOutput();
    b.storeVector(b.advance(base, start + column), value, mask);
  }
  void fill(function_ref<Expr(Expr, Value)> element) const {
    b.forVectors(length, {}, [&](Expr column, Value mask, Values none) {
      store(column, mask, element(column, mask));
      return none;
    });
  }
  Expr reduce(CombiningKind kind) const {
    return reduceRow(b, kind, length, [&](Expr column, Value mask) {
      return load(column, mask);
    });
  }

  KernelBuilder &b;
  const Extent &length;
  Expr start;
};
} // namespace

/// Gives `body` each vector of columns of each of `outer` matrices.
static void forColumns(KernelBuilder &b, const Extent &outer,
                       const Extent &columns, const Extent &work,
                       function_ref<void(Expr, Expr, Value)> body) {
  Extent vectors = Extent::ceilDiv(columns, b.target.lanes);
  b.parallel(outer * vectors, work, [&](Expr unit) {
    nn::Indices at = b.delinearize({outer, vectors}, unit);
    Expr column = at[1] * b.target.lanes;
    body(at[0], column,
         getRemainder(columns, b.target.lanes) == 0
             ? Value()
             : b.getMask(b.extent(columns) - column));
  });
}

/// Each lane has a softmax of its own.
static void emitColumnSoftmax(KernelBuilder &b, const Extent &outer,
                              const Extent &length, const Extent &inner) {
  forColumns(
      b, outer, inner, length * 16, [&](Expr matrix, Expr column, Value mask) {
        auto getRow = [&](ArrayRef<Expr> i) {
          return RowAccess(b, matrix * b.extent(length) + i[0], inner);
        };
        Expr largest =
            b.accumulate(length, getIdentity(b, CombiningKind::MAXNUMF),
                         [&](auto i, Expr sofar) {
                           return combine(b, CombiningKind::MAXNUMF, sofar,
                                          getRow(i).load(column, mask));
                         });
        Expr total =
            b.accumulate(length, getIdentity(b, CombiningKind::ADD),
                         [&](auto i, Expr sofar) {
                           Expr weight = codegen::expOfNegative(
                               b, getRow(i).load(column, mask) - largest);
                           getRow(i).store(column, mask, weight);
                           return combine(b, CombiningKind::ADD, sofar, weight);
                         });
        Expr scale = (total.like(1) / total).to(b.getF32Type());
        b.loop(length, [&](ArrayRef<Expr> i) {
          getRow(i).store(column, mask,
                          getRow(i).loadFrom(b.getOutput(), column, mask) *
                              scale);
        });
      });
}

static void emitSoftmax(KernelBuilder &b, nn::SoftmaxOp op) {
  Shape shape = nn::getShape(op.getInput());
  const Extent &length = shape[op.getAxis()];
  if (Extent inner = nn::product(ArrayRef(shape).drop_front(op.getAxis() + 1));
      inner != 1) {
    emitColumnSoftmax(b, nn::product(ArrayRef(shape).take_front(op.getAxis())),
                      length, inner);
    return;
  }
  b.parallel(nn::product(ArrayRef(shape).take_front(op.getAxis())), length * 2,
             [&](Expr index) {
               RowAccess row(b, index, length);
               // The maximum may skip a NaN, which reaches every result through
               // the sum.
               Expr largest = b.splat(row.reduce(CombiningKind::MAXNUMF));
               Expr total = reduceRow(
                   b, CombiningKind::ADD, length, [&](Expr column, Value mask) {
                     Expr weight = codegen::expOfNegative(
                         b, row.load(column, mask) - largest);
                     row.store(column, mask, weight);
                     return weight;
                   });
               Expr scale = b.splat((total.like(1) / total).to(b.getF32Type()));
               row.fill([&](Expr column, Value mask) {
                 return row.loadFrom(b.getOutput(), column, mask) * scale;
               });
             });
}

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

static void emitLayerNorm(KernelBuilder &b, nn::LayerNormOp op) {
  Shape shape = nn::getShape(op.getInput());
  Extent length = nn::product(ArrayRef(shape).drop_front(op.getAxis()));
  b.parallel(nn::product(ArrayRef(shape).take_front(op.getAxis())), length,
             [&](Expr index) {
               RowAccess row(b, index, length);
               Type wide = b.getF64Type();
               Expr count = b.extent(length).to(wide);
               Expr mean = b.splat(row.reduce(CombiningKind::ADD) / count);
               auto centered = [&](Expr column, Value mask) {
                 return row.load(column, mask).to(wide) - mean;
               };
               Expr squares = reduceRow(b, CombiningKind::ADD, length,
                                        [&](Expr column, Value mask) {
                                          Expr x = centered(column, mask);
                                          return x * x;
                                        });
               Expr deviation =
                   (squares / count + op.getEpsilon().convertToDouble())
                       .apply<math::SqrtOp>();
               Expr inverse = b.splat(deviation.like(1) / deviation);
               row.fill([&](Expr column, Value mask) {
                 auto read = [&](Value parameter) {
                   Value base = b.getInput(parameter);
                   return isScalar(parameter)
                              ? b.splat(b.loadScalar(base))
                              : b.loadVector(b.advance(base, column), mask);
                 };
                 Expr y = (centered(column, mask) * inverse).to(b.getF32Type());
                 Expr scale = read(op.getScale());
                 return b.fma(y, scale, read(op.getBias()));
               });
             });
}

static bool matchReduce(const KernelOps &kernel) {
  auto op = dyn_cast<nn::ReduceOp>(kernel.anchor);
  if (!op || op.getKind() == nn::Combiner::Product || !computesFloats(kernel))
    return false;
  ArrayRef<int64_t> axes = op.getAxes();
  return !axes.empty() && axes.back() - axes.front() + 1 == std::ssize(axes);
}

static void emitReduce(KernelBuilder &b, nn::ReduceOp op) {
  ArrayRef<int64_t> axes = op.getAxes();
  Shape shape = nn::getShape(op.getInput());
  Extent outer = nn::product(ArrayRef(shape).take_front(axes.front()));
  Extent length = nn::product(ArrayRef(shape).slice(axes.front(), axes.size()));
  Extent inner = nn::product(ArrayRef(shape).drop_front(axes.back() + 1));
  CombiningKind kind =
      op.getKind() == nn::Combiner::Max   ? CombiningKind::MAXIMUMF
      : op.getKind() == nn::Combiner::Min ? CombiningKind::MINIMUMF
                                          : CombiningKind::ADD;
  auto finish = [&](Expr total) {
    if (op.getKind() == nn::Combiner::Mean) {
      Expr count = b.extent(length).to(b.getF64Type());
      total = total / (inner == 1 ? count : b.splat(count));
    }
    return total.to(b.getF32Type());
  };

  if (inner == 1) {
    b.parallel(outer, Extent::ceilDiv(length, 4), [&](Expr index) {
      Expr total = finish(RowAccess(b, index, length).reduce(kind));
      b.storeScalar(b.advance(b.getOutput(), index), total);
    });
    return;
  }

  forColumns(
      b, outer, inner, length * 4, [&](Expr matrix, Expr column, Value mask) {
        Expr total = b.accumulate(
            length, getIdentity(b, kind), [&](ArrayRef<Expr> i, Expr sofar) {
              RowAccess row(b, matrix * b.extent(length) + i[0], inner);
              return combine(b, kind, sofar, row.load(column, mask));
            });
        RowAccess(b, matrix, inner).store(column, mask, finish(total));
      });
}

static bool matchSoftmax(const KernelOps &kernel) {
  return isa<nn::SoftmaxOp>(kernel.anchor) && computesFloats(kernel);
}

void cpu::addRowsEmitters(Emitters &emitters) {
  emitters.add({.name = "softmax",
                .match = matchSoftmax,
                .emit = withAnchor(emitSoftmax)});
  emitters.add({.name = "layer-norm",
                .match = matchLayerNorm,
                .emit = withAnchor(emitLayerNorm)});
  emitters.add(
      {.name = "reduce", .match = matchReduce, .emit = withAnchor(emitReduce)});
}
