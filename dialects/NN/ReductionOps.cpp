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

// nn.attention

LogicalResult AttentionOp::inferShapes(ShapeContext &context) {
  std::array<Shape, 3> shapes;
  for (auto [index, shape] : llvm::enumerate(shapes)) {
    shape = getShape(getOperand(index));
    if (shape.size() != 4)
      return context.fail(
          "the query, key and value need rank 4, but one has rank " +
          Twine(shape.size()));
    shape = swapLayout(index, shape);
  }
  auto &[query, key, value] = shapes;
  (void)context.requireElements(getOperands(), ElementClass::Float);
  for (const Shape &other : {key, value}) {
    (void)context.requireEqual(
        query[0], other[0],
        "the query has a batch of {0}, but the key or value has {1}");
    (void)context.requireEqual(
        query[1], other[1],
        "the query has {0} heads, but the key or value has {1}");
  }
  (void)context.requireEqual(query[3], key[3],
                             "the query has {0} features, but the key has {1}");
  (void)context.requireEqual(
      key[2], value[2], "the key has {0} positions, but the value has {1}");
  if (getMask()) {
    Shape scores = {query[0], query[1], query[2], key[2]};
    Shape joint = context.broadcast(scores, getShape(getMask()));
    if (joint.size() != 4)
      return context.fail("the mask must not have a rank above 4");
    for (auto [score, grown] : llvm::zip(scores, joint))
      (void)context.requireEqual(
          score, grown,
          "the scores have an extent of {0} where the mask has {1}");
  }
  return context.addResult(
      swapLayout(3, Shape{query[0], query[1], query[2], value[3]}),
      inferElementType());
}

void AttentionOp::lower(LoopBuilder &b) {
  Shape query = swapLayout(0, getShape(getQuery()));
  Shape value = swapLayout(2, getShape(getValue()));
  Shape scores = {query[0], query[1], query[2], value[2]};
  Type type = inferElementType(), wide = b.getF64Type();
  b.forEach(ArrayRef(query).drop_back(), [&](ArrayRef<Expr> at) {
    auto place = [&](unsigned index, Expr position, Expr feature) {
      return swapLayout(index, Indices{at[0], at[1], position, feature});
    };
    auto load = [&](unsigned index, Expr position, Expr feature) {
      return b.load(getOperand(index), place(index, position, feature))
          .to(wide);
    };
    // A score is rounded as a tensor of scores would be, since a large mask
    // is meant to swallow it.
    auto score = [&](Expr position) {
      Expr dot = b.accumulate(
          query[3], b.constant(wide, 0), [&](auto feature, Expr sum) {
            Expr left = load(0, at[2], feature[0]);
            return sum + left * load(1, position, feature[0]);
          });
      Expr scaled = (dot * getScale().convertToDouble()).to(type);
      if (getMask())
        scaled = scaled + b.loadBroadcast(getMask(), scores,
                                          {at[0], at[1], at[2], position});
      return scaled.to(wide);
    };
    Expr largest = b.accumulate(
        value[2], b.constant(wide, -HUGE_VAL),
        [&](auto position, Expr most) { return most.max(score(position[0])); });
    auto weight = [&](Expr position) {
      return (score(position) - largest).apply<math::ExpOp>();
    };
    Expr total = b.accumulate(
        value[2], b.constant(wide, 0),
        [&](auto position, Expr sum) { return sum + weight(position[0]); });

    // Several features share the computation of each weight. Those past the
    // end repeat the last.
    constexpr int64_t mostFeatures = 32;
    int64_t group = std::clamp<int64_t>(
        value[3].getStatic().value_or(mostFeatures), 1, mostFeatures);
    b.loop(Extent::ceilDiv(value[3], group), [&](ArrayRef<Expr> i) {
      Indices features;
      for (int64_t j = 0; j < group; ++j)
        features.push_back((i[0] * group + j).min(b.extent(value[3] - 1)));
      Sums sums = carry(
          b, b.index(0), b.extent(value[2]), 1,
          Sums(group, b.constant(wide, 0)), [&](Expr position, Sums sofar) {
            Expr share = weight(position) / total;
            if (getNanToZero())
              share = share.equals(share).select(share, 0);
            for (auto [sum, feature] : llvm::zip_equal(sofar, features))
              sum = sum + share * load(2, position, feature);
            return sofar;
          });
      for (auto [sum, feature] : llvm::zip_equal(sums, features))
        b.store(getResult(), place(3, at[2], feature), sum.to(type));
    });
  });
}
