// Ops in which each step depends on the steps before it.

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "tenon/Dialect/NN/Indexing.h"
#include "tenon/Dialect/NN/LongSum.h"
#include "tenon/Dialect/NN/NN.h"

using namespace tenon;
using namespace tenon::nn;

/// Calls `body` for each line along `axis`, with a function that gives the
/// indices of a position on that line.
static void forEachLine(LoopBuilder &b, Shape shape, size_t axis,
                        function_ref<void(function_ref<Indices(Expr)>)> body) {
  shape.erase(shape.begin() + axis);
  b.forEach(shape, [&](ArrayRef<Expr> line) {
    body([&](Expr position) {
      Indices at(line);
      at.insert(at.begin() + axis, position);
      return at;
    });
  });
}

/// The rule of an op on numbers that has an axis and keeps its input's shape.
template <typename Op>
static LogicalResult inferAlongAxis(Op op, ShapeContext &context) {
  Shape shape = getShape(op.getInput());
  (void)context.requireAxis(op.getAxisAttr().getInt(), shape.size());
  (void)context.requireElements(op.getInput(), ElementClass::Number);
  return context.addResult(shape, op.inferElementType());
}

// nn.cumulate

LogicalResult CumulateOp::inferShapes(ShapeContext &context) {
  return inferAlongAxis(*this, context);
}

void CumulateOp::lower(LoopBuilder &b) {
  Shape shape = getShape(getInput());
  Type type = getSignlessType(inferElementType());
  Type wide = isa<FloatType>(type) ? b.getF64Type() : type;
  bool isSum = getKind() == Combiner::Sum;
  forEachLine(b, shape, getAxis(), [&](function_ref<Indices(Expr)> at) {
    b.accumulate(shape[getAxis()], b.constant(wide, isSum ? 0 : 1),
                 [&](ArrayRef<Expr> i, Expr total) {
                   Expr x = b.load(getInput(), at(i[0])).to(wide);
                   total = isSum ? total + x : total * x;
                   b.store(getResult(), at(i[0]), total.to(type));
                   return total;
                 });
  });
}

// nn.argsort

Type ArgsortOp::inferElementType() {
  return IntegerType::get(getContext(), 64);
}

LogicalResult ArgsortOp::inferShapes(ShapeContext &context) {
  if (!getCountAttr())
    return inferAlongAxis(*this, context);
  Shape shape = getShape(getInput());
  ArrayRef<Extent> count = getCountAttr().getValues();
  if (count.size() != 1)
    return context.fail("'count' must be one extent");
  if (failed(context.requireAxis(getAxisAttr().getInt(), shape.size())))
    return failure();
  (void)context.requireElements(getInput(), ElementClass::Number);
  (void)context.requireAtMost(0, count[0],
                              "the count is {1}, but may not be negative");
  (void)context.requireAtMost(
      count[0], shape[getAxis()],
      "the count is {0}, but the axis has only {1} elements");
  shape[getAxis()] = count[0];
  return context.addResult(shape, inferElementType());
}

namespace {
/// A heap sort of one line's indices, in the result, so that it needs no other
/// memory. Breaking ties by index makes it stable. For the first few indices,
/// the heap holds the best so far, and its root is the one to beat.
struct HeapSort {
  Expr get(Expr position) const { return b.load(op.getResult(), at(position)); }
  void set(Expr position, Expr index) const {
    b.store(op.getResult(), at(position), index);
  }

  Expr isGreater(Expr x, Expr y) const {
    Type type = getElementTypeOrSelf(op.getInput());
    if (!isa<FloatType>(type))
      return type.isUnsignedInteger() ? y.isBelow(x) : x > y;
    Expr isNumber = y.equals(y);
    return isNumber & !(x <= y);
  }

  Expr read(Expr index) const {
    return b.load(op.getInput(), at(index.to(b.getIndexType())));
  }

  /// Whether the element at input index `first` belongs after that at `second`.
  Expr comesAfter(Expr first, Expr second) const {
    Expr x = read(first), y = read(second);
    if (op.getDescending())
      std::swap(x, y);
    Expr isLater = first > second;
    isLater = isLater & !isGreater(y, x);
    return isLater | isGreater(x, y);
  }

  void siftDown(Expr root, Expr end) const {
    auto loop = b.create<scf::WhileOp>(root.getType(), ValueRange{Value(root)},
                                       nullptr, nullptr);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(loop.getBeforeBody());
    Expr parent = b.wrap(loop.getBeforeArguments()[0]);
    b.create<scf::ConditionOp>(parent * 2 + 1 < end, ValueRange{Value(parent)});

    b.setInsertionPointToStart(loop.getAfterBody());
    parent = b.wrap(loop.getAfterArguments()[0]);
    Expr left = parent * 2 + 1, right = (left + 1).min(end - 1);
    Expr onLeft = get(left), onRight = get(right);
    Expr child = comesAfter(onRight, onLeft).select(right, left);
    Expr below = get(child), above = get(parent),
         swaps = comesAfter(below, above);
    set(parent, swaps.select(below, above));
    set(child, swaps.select(above, below));
    b.create<scf::YieldOp>(Value(swaps.select(child, end)));
  }

  /// Offers the heap of the first `count` elements each of the others.
  void admitRest(const Extent &count, const Extent &length) const {
    // Most blocks have no candidate, and that test vectorizes.
    constexpr int64_t block = 32;
    Expr root = b.index(0), size = b.extent(count);
    auto beats = [&](Expr index, Expr worst) {
      Expr x = read(index);
      return op.getDescending() ? isGreater(x, worst) : isGreater(worst, x);
    };
    auto admit = [&](Expr start, const Extent &some, Expr initial) {
      return b.accumulate(some, initial, [&](ArrayRef<Expr> i, Expr worst) {
        Expr index = start + i[0];
        auto replace = [&] {
          set(root, index.to(b.getI64Type()));
          siftDown(root, size);
          return read(get(root));
        };
        return b.branch(beats(index, worst), worst.getType(), replace,
                        [&] { return worst; });
      });
    };
    Extent blocks = Extent::floorDiv(length - count, block);
    Expr last = b.accumulate(
        blocks, read(get(root)), [&](ArrayRef<Expr> i, Expr worst) {
          Expr start = size + i[0] * block;
          Expr any = b.accumulate(Extent(block), b.constant(b.getI1Type(), 0),
                                  [&](ArrayRef<Expr> j, Expr sofar) {
                                    return sofar | beats(start + j[0], worst);
                                  });
          return b.branch(
              any, worst.getType(), [&] { return admit(start, block, worst); },
              [&] { return worst; });
        });
    admit(b.extent(count + blocks * block), length - count - blocks * block,
          last);
  }

  void run(const Extent &count, const Extent &length) const {
    b.loop(count,
           [&](ArrayRef<Expr> i) { set(i[0], i[0].to(b.getI64Type())); });
    Expr size = b.extent(count), first = b.index(0);
    Extent parents = Extent::floorDiv(count, 2);
    b.loop(parents, [&](ArrayRef<Expr> i) {
      siftDown(b.extent(parents - 1) - i[0], size);
    });
    // An empty heap has no root.
    if (count != length)
      b.loop(Extent::min(count, 1),
             [&](ArrayRef<Expr>) { admitRest(count, length); });
    b.loop(count, [&](ArrayRef<Expr> i) {
      Expr last = size - 1 - i[0], largest = get(first);
      set(first, get(last));
      set(last, largest);
      siftDown(first, last);
    });
  }

  LoopBuilder &b;
  mutable ArgsortOp op;
  function_ref<Indices(Expr)> at;
};
} // namespace

void ArgsortOp::lower(LoopBuilder &b) {
  Shape shape = getShape(getInput());
  forEachLine(b, shape, getAxis(), [&](function_ref<Indices(Expr)> at) {
    HeapSort{b, *this, at}.run(getShape(getResult())[getAxis()],
                               shape[getAxis()]);
  });
}

// nn.non_zero

Type NonZeroOp::inferElementType() {
  return IntegerType::get(getContext(), 64);
}

LogicalResult NonZeroOp::inferShapes(ShapeContext &context) {
  ArrayRef<Extent> count = getCount().getValues();
  if (count.size() != 1 || getShape(getInput()).size() != 1)
    return context.fail("the input must be a list, and 'count' one extent");
  (void)context.requireElements(getInput(), ElementClass::Bool);
  return context.addResult(count, inferElementType());
}

void NonZeroOp::lower(LoopBuilder &b) {
  Extent count = getShape(getResult())[0];
  Type i64 = b.getI64Type();
  b.forEach({}, [&](ArrayRef<Expr>) {
    // Each position is stored, and overwritten unless it counts, so that no
    // branch depends on the data.
    Expr size = b.extent(count);
    Expr found = b.accumulate(
        getShape(getInput()), b.index(0), [&](ArrayRef<Expr> at, Expr next) {
          return b.branch(
              next < size, next.getType(),
              [&] {
                b.store(getResult(), next, at[0].to(i64));
                return next + b.load(getInput(), at).select(b.index(1), 0);
              },
              [&] { return next; });
        });
    carry(b, found, size, 1, {}, [&](Expr at, Sums none) {
      b.store(getResult(), at, b.constant(i64, 0));
      return none;
    });
  });
}

// nn.suppress

LogicalResult SuppressOp::inferShapes(ShapeContext &context) {
  Shape shape = getShape(getCandidates()), boxes = getShape(getBoxes());
  if (shape.size() != 2 || boxes.size() != 3 ||
      !getShape(getThreshold()).empty() || !getShape(getLimit()).empty())
    return context.fail("the operands must have the ranks 2, 3, 0 and 0");
  if (!getElementTypeOrSelf(getLimit()).isSignlessInteger(64))
    return context.fail("the limit must be int64");
  (void)context.requireElements(getCandidates(), ElementClass::Bool);
  (void)context.requireElements({getBoxes(), getThreshold()},
                                ElementClass::Float);
  for (auto [found, wanted] : llvm::zip(boxes, Shape{4, shape[0], shape[1]}))
    (void)context.requireEqual(found, wanted,
                               "the boxes have an extent of {0}, but need {1}");
  return context.addResult(shape, inferElementType());
}

using Box = std::array<Expr, 4>;

/// The intersection over union. A coordinate that is NaN makes an area NaN.
static Expr getOverlap(const Box &a, const Box &b) {
  auto larger = [](Expr x, Expr y) { return (x > y).select(x, y); };
  auto getArea = [](const Box &box) {
    return (box[2] - box[0]) * (box[3] - box[1]);
  };
  auto getShared = [&](size_t axis) {
    Expr end = (a[axis + 2] < b[axis + 2]).select(a[axis + 2], b[axis + 2]);
    return larger(end - larger(a[axis], b[axis]), end.like(0));
  };
  Expr shared = getShared(0) * getShared(1);
  return shared / (getArea(a) + getArea(b) - shared);
}

namespace {
/// Suppression in one row. The result holds the flags of the boxes that are
/// left.
struct Suppression {
  Expr isLeft(Expr at) const { return b.load(op.getResult(), {row, at}); }
  void flag(Expr at, Expr x) const { b.store(op.getResult(), {row, at}, x); }

  Box getBox(Expr at) const {
    Box box;
    for (auto [side, coordinate] : llvm::enumerate(box))
      coordinate = b.load(op.getBoxes(), {b.index(side), row, at});
    return box;
  }

  void forRange(Expr begin, Expr end, int64_t step,
                function_ref<void(Expr)> body) const {
    carry(b, begin, end, step, {}, [&](Expr at, Sums none) {
      body(at);
      return none;
    });
  }

  /// Strikes out the boxes in [begin, end) that overlap `best`. Most groups of
  /// them are clear of it on the first axis, which is a cheaper test.
  void strike(const Box &best, Expr begin, Expr end) const {
    constexpr int64_t group = 32;
    forRange(begin, end, group, [&](Expr first) {
      auto addBox = [&](ArrayRef<Expr> i, Expr any) {
        Box box = getBox(first + i[0]);
        return any | ((box[0] < best[2]) & (best[0] < box[2]));
      };
      Expr last = first + group, isShort = last > end;
      Expr mayMeet = b.branch(
          isShort, isShort.getType(), [&] { return isShort; },
          [&] { return b.accumulate(Extent(group), isShort.like(0), addBox); });
      forRange(first, mayMeet.select(last.min(end), first), 1, [&](Expr at) {
        flag(at, isLeft(at) & !(getOverlap(getBox(at), best) > threshold));
      });
    });
  }

  /// Settles the flags in [begin, end), and gives the number selected so far.
  Expr runBlock(Expr begin, Expr end, Expr selected) const {
    Expr isOpen = (selected < limit) & (begin < end), zero = b.index(0);
    forRange(begin, end, 1, [&](Expr at) {
      flag(at, b.load(op.getCandidates(), {row, at}) & isOpen);
    });
    auto visit = [&](Expr at, const Sums &sofar) {
      Expr count = sofar[0], wins = isLeft(at) & (count < limit);
      flag(at, wins);
      auto select = [&] {
        strike(getBox(at), begin.max(at + 1), end);
        return count + 1;
      };
      return Sums{
          b.branch(wins, count.getType(), select, [&] { return count; })};
    };
    return carry(b, zero, isOpen.select(end, 0), 1, zero, visit)[0].max(
        selected);
  }

  LoopBuilder &b;
  mutable SuppressOp op;
  Expr row, limit, threshold;
};
} // namespace

/// Each selected box strikes out later ones, a block at a time, so that those
/// beyond the limit cost nothing. Blocks double, so that scanning the flags
/// before each takes linear time in all.
void SuppressOp::lower(LoopBuilder &b) {
  constexpr int64_t firstBlock = 64, mostBlocks = 48;
  Shape shape = getShape(getResult());
  b.forEach(shape[0], [&](ArrayRef<Expr> row) {
    Suppression suppression{b, *this, row[0],
                            b.load(getLimit(), {}).to(b.getIndexType()),
                            b.load(getThreshold(), {}).max(0)};
    Expr zero = b.index(0);
    carry(b, zero, b.index(mostBlocks), 1, {zero, zero}, [&](Expr, Sums state) {
      Expr end = (state[0] * 2 + firstBlock).min(b.extent(shape[1]));
      return Sums{end, suppression.runBlock(state[0], end, state[1])};
    });
  });
}

// nn.scatter

LogicalResult ScatterOp::inferShapes(ShapeContext &context) {
  Shape shape = getShape(getInput()), updates = getShape(getUpdates());
  if (shape.empty() || updates.size() != shape.size())
    return context.fail("the input and the updates must have one rank above 0, "
                        "but have ranks " +
                        Twine(shape.size()) + " and " + Twine(updates.size()));
  (void)context.requireElements({getInput(), getUpdates()},
                                getCombine() == Combiner::Replace
                                    ? ElementClass::Any
                                    : ElementClass::Number);
  (void)context.requireElements(getIndices(), ElementClass::Integer);
  (void)context.requireList(getIndices(), updates[0], "list of indices");
  for (size_t axis = 1; axis < shape.size(); ++axis)
    (void)context.requireEqual(
        shape[axis], updates[axis],
        "the input has an extent of {0} where the updates have {1}");
  return context.addResult(shape, inferElementType());
}

void ScatterOp::lower(LoopBuilder &b) {
  Shape shape = getShape(getInput());
  Combiner kind = getCombine();
  auto update = [&](ArrayRef<Expr> to, Expr value) {
    if (kind == Combiner::Replace)
      return value;
    Expr old = b.load(getResult(), to);
    return kind == Combiner::Sum ? old + value
           : kind == Combiner::Product
               ? old * value
               : b.extreme(kind == Combiner::Max, inferElementType(), old,
                           value);
  };
  // Any two updates may meet, so there is one task.
  b.forEach({}, [&](ArrayRef<Expr>) {
    b.loop(shape, [&](ArrayRef<Expr> at) {
      b.store(getResult(), at, b.load(getInput(), at));
    });
    b.loop(getShape(getUpdates()).front(), [&](ArrayRef<Expr> i) {
      Indices from{i[0]}, to{loadIndex(b, getIndices(), i, shape[0], 0)};
      b.loop(ArrayRef(shape).drop_front(), [&](ArrayRef<Expr> rest) {
        llvm::append_range(from, rest);
        llvm::append_range(to, rest);
        b.store(getResult(), to, update(to, b.load(getUpdates(), from)));
      });
    });
  });
}
