// Kernels that only move elements: transposes that break up rows, and gathers,
// padding and concatenation of whole rows.

#include "../Emitters.h"
#include "tenon/Dialect/NN/Indexing.h"
#include "tenon/Target/CPU/ElementMap.h"

using namespace tenon;
using namespace tenon::cpu;
using Values = KernelBuilder::Values;

static void copyRow(KernelBuilder &b, Value from, Value to, Expr count,
                    std::optional<int64_t> remainder, Type element) {
  b.forVectors(count, remainder, {}, [&](Expr at, Value mask, Values none) {
    b.storeVector(b.advance(to, at, element),
                  b.loadVector(b.advance(from, at, element), mask, element),
                  mask);
    return none;
  });
}

static void copyRow(KernelBuilder &b, Value from, Value to, const Extent &count,
                    Type element) {
  copyRow(b, from, to, b.extent(count), getRemainder(count, b.target.lanes),
          element);
}

/// Moves squares of one vector's side, between the result's last axis and the
/// one on which the input is dense.
/// The axis of the result along which the input is contiguous, if that is not
/// the last.
static std::optional<size_t> findDenseAxis(nn::TransposeOp op) {
  plan::View view = plan::getView(op.getResult());
  Shape shape = nn::getShape(op.getResult());
  for (size_t axis = 0; view.offset.isValid() && axis + 1 < shape.size();
       ++axis)
    if (view.strides[axis] == 1 && shape[axis] != 1)
      return axis;
  return std::nullopt;
}

static bool matchTranspose(const KernelOps &kernel) {
  auto op = dyn_cast<nn::TransposeOp>(kernel.anchor);
  return op && findDenseAxis(op);
}

/// A square that is mostly empty is slower than scalar loops.
static bool fillsSquares(const KernelOps &kernel, const Target &target) {
  auto op = cast<nn::TransposeOp>(kernel.anchor);
  Shape shape = nn::getShape(op.getResult());
  return !shape[findDenseAxis(op).value_or(0)].isAtMost(target.lanes / 4) &&
         !shape.back().isAtMost(target.lanes / 4);
}

static void emitTranspose(KernelBuilder &b, nn::TransposeOp op) {
  plan::View view = plan::getView(op.getResult());
  Shape shape = nn::getShape(op.getResult());
  int64_t lanes = b.target.lanes;
  size_t dense = findDenseAxis(op).value_or(0), last = shape.size() - 1;
  Type element = getElementTypeOrSelf(op.getResult());
  Shape grid = shape, strides = nn::getStrides(shape);
  for (size_t axis : {dense, last})
    grid[axis] = Extent::ceilDiv(shape[axis], lanes);
  b.parallel(nn::product(grid), 8 * lanes, [&](Expr unit) {
    nn::Indices at = b.delinearize(grid, unit);
    Expr from = b.index(0), to = from;
    for (auto [axis, position] : llvm::enumerate(at)) {
      if (axis == dense || axis == last)
        position = position * lanes;
      from = from + position * b.extent(view.strides[axis]);
      to = to + position * b.extent(strides[axis]);
    }
    auto getMask = [&](size_t axis) {
      return getRemainder(shape[axis], lanes) == 0
                 ? Value()
                 : b.getMask(b.extent(shape[axis]) - at[axis]);
    };
    auto getStep = [&](size_t axis, int64_t i) {
      return getRemainder(shape[axis], lanes) == 0
                 ? b.index(i)
                 : (b.extent(shape[axis] - 1) - at[axis]).min(i);
    };
    Value readMask = getMask(dense), writeMask = getMask(last);
    Values rows;
    for (int64_t i = 0; i < lanes; ++i)
      rows.push_back(b.loadVector(
          b.advance(b.getInput(op.getInput()),
                    from + getStep(last, i) * b.extent(view.strides[last]),
                    element),
          readMask, element));
    rows = b.transpose(rows);
    // Backwards, so that the last row overwrites those past the end.
    for (int64_t i = lanes; i-- > 0;)
      b.storeVector(b.advance(b.getOutput(),
                              to + getStep(dense, i) * b.extent(strides[dense]),
                              element),
                    rows[i], writeMask);
  });
}

static Extent getRowLength(nn::GatherOp op) {
  return nn::product(
      ArrayRef(nn::getShape(op.getInput())).drop_front(op.getAxis() + 1));
}

static void emitGather(KernelBuilder &b, nn::GatherOp op) {
  Shape input = nn::getShape(op.getInput()),
        indices = nn::getShape(op.getIndices());
  size_t axis = op.getAxis();
  Extent length = getRowLength(op);
  Type element = getElementTypeOrSelf(op.getResult());
  Shape grid{nn::product(ArrayRef(input).take_front(axis)),
             nn::product(indices)};
  b.parallel(nn::product(grid), Extent::ceilDiv(length, 4), [&](Expr row) {
    nn::Indices at = b.delinearize(grid, row);
    Expr index = nn::loadIndex(
        b, op.getIndices(), b.delinearize(indices, at[1]), input[axis], axis);
    Expr source = at[0] * b.extent(input[axis]) + index;
    copyRow(b,
            b.advance(b.getInput(op.getInput()), source * b.extent(length),
                      element),
            b.advance(b.getOutput(), row * b.extent(length), element), length,
            element);
  });
}

/// For padding that leaves the last axes alone, as with channels last.
/// The number of axes up to the last that is padded.
static size_t countOuterAxes(nn::PadOp op) {
  ArrayRef<Extent> pads = op.getPads().getValues();
  size_t rank = pads.size() / 2, outer = rank;
  while (outer > 0 && pads[outer - 1] == 0 && pads[rank + outer - 1] == 0)
    --outer;
  return outer;
}

static Extent getRowLength(nn::PadOp op) {
  return nn::product(
      ArrayRef(nn::getShape(op.getResult())).drop_front(countOuterAxes(op)));
}

static void emitPad(KernelBuilder &b, nn::PadOp op) {
  Shape input = nn::getShape(op.getInput()),
        shape = nn::getShape(op.getResult());
  input.truncate(countOuterAxes(op));
  shape.truncate(input.size());
  ArrayRef<Extent> pads = op.getPads().getValues();
  Extent length = getRowLength(op);
  Type element = getElementTypeOrSelf(op.getResult());
  b.parallel(nn::product(shape), Extent::ceilDiv(length, 4), [&](Expr row) {
    nn::Indices at = b.delinearize(shape, row);
    Expr inside = b.constant(b.getI1Type(), 1);
    for (auto [index, before, size] : llvm::zip(at, pads, input)) {
      index = index - b.extent(before);
      inside = inside & index.isBelow(b.extent(size));
    }
    Value to = b.advance(b.getOutput(), row * b.extent(length), element);
    b.when(
        inside,
        [&] {
          copyRow(b,
                  b.advance(b.getInput(op.getInput()),
                            b.linearize(input, at) * b.extent(length), element),
                  to, length, element);
        },
        [&] {
          Expr value =
              b.splat(b.loadScalar(b.getInput(op.getValue()), element));
          b.forVectors(length, {}, [&](Expr column, Value mask, Values none) {
            b.storeVector(b.advance(to, column, element), value, mask);
            return none;
          });
        });
  });
}

/// Copies each operand in runs that are dense on both sides.
static void emitConcat(KernelBuilder &b, nn::ConcatOp op) {
  // Long runs are cut, so that threads can share even a single one.
  constexpr int64_t chunk = 4096;
  Shape shape = nn::getShape(op.getResult()), strides = nn::getStrides(shape);
  size_t axis = op.getAxis();
  Type element = getElementTypeOrSelf(op.getResult());
  Extent offset;
  for (Value part : op->getOperands()) {
    Shape own = nn::getShape(part), steps = plan::getView(part).strides;
    Extent size = own[axis], length = 1;
    while (own.size() > axis &&
           (steps[own.size() - 1] == length || own.back() == 1))
      length = length * own.pop_back_val();
    Shape grid{nn::product(own), Extent::ceilDiv(length, chunk)};
    b.parallel(nn::product(grid),
               Extent::ceilDiv(Extent::min(length, chunk), 4), [&](Expr unit) {
                 nn::Indices at = b.delinearize(grid, unit);
                 Expr first = at[1] * chunk;
                 auto locate = [&](Value base, ArrayRef<Extent> all,
                                   const Extent &shift) {
                   return b.advance(
                       base,
                       getOffset(b, own, all.take_front(own.size()), at[0]) +
                           b.extent(shift) + first,
                       element);
                 };
                 Value from = locate(b.getInput(part), steps, 0),
                       to = locate(b.getOutput(), strides,
                                   offset * strides[axis]);
                 copyRow(b, from, to, (b.extent(length) - first).min(chunk),
                         getRemainder(length, b.target.lanes), element);
               });
    offset = offset + size;
  }
}

static bool matchConcat(const KernelOps &kernel) {
  return isa<nn::ConcatOp>(kernel.anchor) &&
         llvm::all_of(kernel.anchor->getOperands(), [](Value part) {
           return plan::getView(part).hasWholeRows();
         });
}

static bool joinsVectors(const KernelOps &kernel, const Target &target) {
  auto op = cast<nn::ConcatOp>(kernel.anchor);
  return !nn::product(
              ArrayRef(nn::getShape(op.getResult())).drop_front(op.getAxis()))
              .isAtMost(target.lanes);
}

/// For an op that copies whole rows, if they fill more than half a vector.
template <typename Op>
static CPUEmitter copyRows(StringRef name, void (*emit)(KernelBuilder &, Op)) {
  return {
      .name = name.str(),
      .match = [](const KernelOps &kernel) { return isa<Op>(kernel.anchor); },
      .emit = withAnchor(emit),
      .suits =
          [](const KernelOps &kernel, const Target &target) {
            return !getRowLength(cast<Op>(kernel.anchor))
                        .isAtMost(target.lanes / 2);
          }};
}

void cpu::addMovementEmitters(Emitters &emitters) {
  emitters.add({.name = "transpose",
                .match = matchTranspose,
                .emit = withAnchor(emitTranspose),
                .suits = fillsSquares});
  emitters.add({.name = "concat",
                .takes = {.views = true},
                .match = matchConcat,
                .emit = withAnchor(emitConcat),
                .suits = joinsVectors});
  emitters.add(copyRows("gather", emitGather));
  emitters.add(copyRows("pad", emitPad));
}
