// Reductions, normalizations and the matrix product.
//
// The plain lowerings of all but the product keep their sums in f64, as they
// are the reference for tuned code. The product sums in blocks.

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "tenon/Dialect/NN/LongSum.h"
#include "tenon/Dialect/NN/NN.h"

using namespace tenon;
using namespace tenon::nn;

namespace {
/// A shape whose axes are divided into reduced and kept ones.
struct SplitShape {
  SplitShape(Value tensor, ArrayRef<int64_t> axes) : axes(axes) {
    Shape shape = getShape(tensor);
    for (auto [axis, extent] : llvm::enumerate(shape))
      (isReduced(axis) ? reduced : kept).push_back(extent);
  }

  bool isReduced(size_t axis) const {
    return llvm::is_contained(axes, static_cast<int64_t>(axis));
  }

  /// Interleaves a position in `kept` with one in `reduced`.
  template <typename T>
  SmallVector<T, 4> join(ArrayRef<T> outer, ArrayRef<T> inner) const {
    SmallVector<T, 4> all;
    while (all.size() < kept.size() + reduced.size())
      all.push_back((isReduced(all.size()) ? inner : outer).consume_front());
    return all;
  }

  SmallVector<int64_t> axes;
  Shape kept, reduced;
};
} // namespace

// nn.reduce

LogicalResult ReduceOp::verify() {
  ArrayRef<int64_t> axes = getAxes();
  if (std::ranges::adjacent_find(axes, std::greater_equal<>()) != axes.end())
    return emitOpError() << "the axes must rise, but are [" << getAxes() << "]";
  return success();
}

LogicalResult ReduceOp::inferShapes(ShapeContext &context) {
  for (int64_t axis : getAxes())
    if (failed(context.requireAxis(axis, getInput().getType().getRank())))
      return failure();
  (void)context.requireElements(getInput(), ElementClass::Number);
  SplitShape split(getInput(), getAxes());
  return context.addResult(
      getKeepDims()
          ? split.join<Extent>(split.kept, Shape(getAxes().size(), Extent(1)))
          : split.kept,
      inferElementType());
}

Expr nn::getLoser(ScalarBuilder &b, bool isMax, Type type) {
  if (isa<FloatType>(type))
    return b.constant(type, isMax ? -HUGE_VAL : HUGE_VAL);
  unsigned width = type.getIntOrFloatBitWidth();
  if (type.isUnsignedInteger())
    return b.constant(getSignlessType(type), isMax ? 0 : -1);
  return b.constant(type, isMax ? llvm::minIntN(width) : llvm::maxIntN(width));
}

void ReduceOp::lower(LoopBuilder &b) {
  SplitShape split(getInput(), getAxes());
  Combiner kind = getKind();
  Type type = inferElementType();
  Type wide = isa<FloatType>(type) ? Type(b.getF64Type()) : b.getI64Type();
  auto widen = [&](Expr x) {
    if (type.isUnsignedInteger() && !type.isInteger(64))
      return b.wrap(b.create<arith::ExtUIOp>(wide, x));
    return x.to(wide);
  };

  b.forEach(split.kept, [&](ArrayRef<Expr> outer) {
    bool isExtreme = kind == Combiner::Max || kind == Combiner::Min;
    Expr initial = isExtreme
                       ? getLoser(b, kind == Combiner::Max, type)
                       : b.constant(wide, kind == Combiner::Product ? 1 : 0);
    Expr total =
        b.accumulate(split.reduced, initial, [&](auto inner, Expr sum) {
          Expr x = b.load(getInput(), split.join(outer, inner));
          if (isExtreme)
            return b.extreme(kind == Combiner::Max, type, sum, x);
          return kind == Combiner::Product ? sum * widen(x) : sum + widen(x);
        });
    if (kind == Combiner::Mean) {
      Expr count = b.extent(product(split.reduced)).to(wide);
      total = isa<FloatType>(type) ? total / count
              : type.isUnsignedInteger()
                  ? total.apply<arith::DivUIOp>(count.max(1))
                  : total / count.max(1);
    }
    Indices zeros(getAxes().size(), b.index(0));
    b.store(getResult(),
            getKeepDims() ? split.join<Expr>(outer, zeros) : Indices(outer),
            total.to(getSignlessType(type)));
  });
}

/// The rule of an op on floats that has an axis and keeps its input's type.
static LogicalResult inferNormalization(Operation *op, IntegerAttr axis,
                                        ShapeContext &context) {
  Value input = op->getOperand(0);
  if (failed(context.requireAxis(axis.getInt(), getShape(input).size())))
    return failure();
  (void)context.requireElements(op->getOperands(), ElementClass::Float);
  return context.addResult(getShape(input), getElementTypeOrSelf(input));
}

// nn.softmax

LogicalResult SoftmaxOp::inferShapes(ShapeContext &context) {
  return inferNormalization(*this, getAxisAttr(), context);
}

/// Gives `body` the function that reads a line's element less the line's
/// largest, in f64, and the function that stores one.
template <typename Op>
static void forShiftedLines(LoopBuilder &b, Op op, auto body) {
  SplitShape split(op.getInput(), op.getAxisAttr().getInt());
  Type wide = b.getF64Type();
  b.forEach(split.kept, [&](ArrayRef<Expr> outer) {
    auto load = [&](ArrayRef<Expr> inner) {
      return b.load(op.getInput(), split.join(outer, inner)).to(wide);
    };
    Expr largest = b.accumulate(
        split.reduced, b.constant(wide, -HUGE_VAL),
        [&](auto inner, Expr most) { return most.max(load(inner)); });
    body(
        split.reduced,
        [&](ArrayRef<Expr> inner) -> Expr { return load(inner) - largest; },
        [&](ArrayRef<Expr> inner, Expr value) {
          b.store(op.getResult(), split.join(outer, inner),
                  value.to(op.inferElementType()));
        });
  });
}

static Expr exp(Expr x) { return x.apply<math::ExpOp>(); }

void SoftmaxOp::lower(LoopBuilder &b) {
  forShiftedLines(b, *this, [&](const Shape &line, auto load, auto store) {
    Expr total =
        b.accumulate(line, b.constant(b.getF64Type(), 0),
                     [&](auto at, Expr sum) { return sum + exp(load(at)); });
    b.loop(line, [&](ArrayRef<Expr> at) { store(at, exp(load(at)) / total); });
  });
}

// nn.log_softmax

LogicalResult LogSoftmaxOp::inferShapes(ShapeContext &context) {
  return inferNormalization(*this, getAxisAttr(), context);
}

void LogSoftmaxOp::lower(LoopBuilder &b) {
  forShiftedLines(b, *this, [&](const Shape &line, auto load, auto store) {
    // The sum leaves out one largest term, which is 1, so that log1p keeps the
    // others however small they are.
    Expr zero = b.constant(b.getF64Type(), 0);
    Sums sums = carry(b, b.index(0), b.extent(line[0]), 1, {zero, zero - 1},
                      [&](Expr at, Sums sofar) {
                        Expr x = load(at), isLargest = x.equals(0);
                        return Sums{sofar[0] + isLargest.select(zero, exp(x)),
                                    sofar[1] + isLargest.select(zero + 1, 0)};
                      });
    Expr logarithm = (sums[0] + sums[1]).apply<math::Log1pOp>();
    b.loop(line, [&](ArrayRef<Expr> at) { store(at, load(at) - logarithm); });
  });
}

// nn.layer_norm

LogicalResult LayerNormOp::inferShapes(ShapeContext &context) {
  Shape shape = getShape(getInput());
  for (Value parameter : {getScale(), getBias()}) {
    Shape joint = context.broadcast(shape, getShape(parameter));
    if (joint.size() != shape.size())
      return context.fail(
          "the scale and bias must not have a higher rank than the input");
    for (auto [input, grown] : llvm::zip(shape, joint))
      (void)context.requireEqual(
          input, grown,
          "the input has an extent of {0} where the scale or bias has {1}");
  }
  return inferNormalization(*this, getAxisAttr(), context);
}

void LayerNormOp::lower(LoopBuilder &b) {
  Shape shape = getShape(getInput());
  SplitShape split(getInput(), llvm::to_vector(llvm::seq<int64_t>(
                                   getAxisAttr().getInt(), std::ssize(shape))));
  Type type = inferElementType(), wide = b.getF64Type();
  b.forEach(split.kept, [&](ArrayRef<Expr> outer) {
    auto load = [&](Value tensor, ArrayRef<Expr> inner) {
      return b.loadBroadcast(tensor, shape, split.join(outer, inner)).to(wide);
    };
    auto average = [&](auto term) {
      Expr total = b.accumulate(split.reduced, b.constant(wide, 0),
                                [&](auto inner, Expr sum) {
                                  return sum + term(load(getInput(), inner));
                                });
      return total / b.extent(product(split.reduced)).to(wide);
    };
    Expr mean = average([](Expr x) { return x; });
    Expr variance = average([&](Expr x) { return (x - mean) * (x - mean); });
    Expr deviation =
        (variance + getEpsilon().convertToDouble()).apply<math::SqrtOp>();
    b.loop(split.reduced, [&](ArrayRef<Expr> inner) {
      Expr y = (load(getInput(), inner) - mean) / deviation;
      y = y * load(getScale(), inner);
      b.store(getResult(), split.join(outer, inner),
              (y + load(getBias(), inner)).to(type));
    });
  });
}

// nn.batch_norm

LogicalResult BatchNormOp::inferShapes(ShapeContext &context) {
  if (failed(inferNormalization(*this, getAxisAttr(), context)))
    return failure();
  Extent channels = getShape(getInput())[getAxis()];
  (void)context.requireList(getScale(), channels, "scale");
  (void)context.requireList(getBias(), channels, "bias");
  (void)context.requireList(getMean(), channels, "mean");
  return context.requireList(getVariance(), channels, "variance");
}

void BatchNormOp::lower(LoopBuilder &b) {
  b.forEach(getShape(getInput()), [&](ArrayRef<Expr> at) {
    auto load = [&](Value parameter) {
      return b.load(parameter, at[getAxis()]);
    };
    Expr deviation = (load(getVariance()) + getEpsilon().convertToDouble())
                         .apply<math::SqrtOp>();
    Expr y = b.load(getInput(), at);
    y = (y - load(getMean())) / deviation;
    y = y * load(getScale());
    b.store(getResult(), at, y + load(getBias()));
  });
}

// nn.matmul

LogicalResult MatMulOp::inferShapes(ShapeContext &context) {
  Shape lhs = getShape(getLhs()), rhs = getShape(getRhs());
  if (lhs.size() < 2 || rhs.size() < 2)
    return context.fail("both sides need at least rank 2, but have ranks " +
                        Twine(lhs.size()) + " and " + Twine(rhs.size()));
  (void)context.requireElements(getOperands(), ElementClass::Number);
  Extent columns = rhs.pop_back_val();
  (void)context.requireEqual(
      lhs.pop_back_val(), rhs.pop_back_val(),
      "the left side has {0} columns, but the right side has {1} rows");
  Extent rows = lhs.pop_back_val();
  if (getBias())
    (void)context.requireList(getBias(), columns, "bias");
  Shape shape = context.broadcast(lhs, rhs);
  shape.append({rows, columns});
  return context.addResult(shape, inferElementType());
}

void MatMulOp::lower(LoopBuilder &b) {
  Shape shape = getShape(getResult());
  b.forEach(shape, [&](ArrayRef<Expr> at) {
    auto load = [&](Value matrix, Expr row, Expr column) {
      Indices indices =
          b.broadcastIndices(ArrayRef(getShape(matrix)).drop_back(2),
                             ArrayRef(shape).drop_back(2), at.drop_back(2));
      indices.append({row, column});
      return b.load(matrix, indices);
    };
    Expr row = at[at.size() - 2], column = at.back();
    Expr total = sumOver(b, getShape(getLhs()).back(),
                         b.constant(getSignlessType(inferElementType()), 0),
                         [&](ArrayRef<Expr> k, Expr sum) {
                           Expr left = load(getLhs(), row, k[0]);
                           return sum + left * load(getRhs(), k[0], column);
                         });
    b.store(getResult(), at,
            getBias() ? total + b.load(getBias(), column) : total);
  });
}
