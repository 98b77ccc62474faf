// Gathers, padding and concatenation, as copies of rows.

#include "../Emitters.h"
#include "tenon/Dialect/NN/Indexing.h"
#include "tenon/Registry/FindEmitter.h"

using namespace tenon;
using namespace tenon::cpu;

/// The vectors of `element` that fill a register.
static int64_t getBatch(Type element) {
  return std::max<int64_t>(4 / nn::getElementBytes(element), 1);
}

static void copyRow(KernelBuilder &b, Value from, Value to,
                    const Extent &length, Type element) {
  b.coverRow(b.index(0), b.extent(length), length, getBatch(element),
             [&](const Span &span) {
               b.storeSpan(to, span, b.loadSpan(from, span, element));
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

namespace {
/// Writes an `nn.pad` or an `nn.extend`. A row is the axes after the last that
/// is padded, and that one too if they would not fill a vector.
class PadEmitter {
public:
  explicit PadEmitter(KernelBuilder &b);
  void emit();

private:
  void fill(Value to, const Extent &length);
  void emitPaddedRow(Value from, Value to);

  KernelBuilder &b;
  nn::ExtendOp extend;
  Type element;
  Shape input, result;
  ArrayRef<Extent> pads;
  /// The last axis that is padded, and the elements in a slice of it.
  size_t axis;
  Extent slice;
};
} // namespace

PadEmitter::PadEmitter(KernelBuilder &b)
    : b(b), extend(dyn_cast<nn::ExtendOp>(b.anchor)),
      element(getElementTypeOrSelf(b.anchor->getResult(0))),
      input(nn::getShape(b.anchor->getOperand(0))),
      result(nn::getShape(b.anchor->getResult(0))),
      pads((extend ? extend.getPads() : cast<nn::PadOp>(b.anchor).getPads())
               .getValues()),
      axis(input.size() - 1) {
  while (axis > 0 && pads[axis] == 0 && pads[input.size() + axis] == 0)
    --axis;
  slice = nn::product(ArrayRef(input).drop_front(axis + 1));
}

void PadEmitter::fill(Value to, const Extent &length) {
  Expr value = b.loadScalar(b.getInput(b.anchor->getOperand(1)), element);
  if (length.isAtMost(b.target.lanes - 1))
    return b.loop(length, [&](ArrayRef<Expr> i) {
      b.storeScalar(b.advance(to, i[0], element), value);
    });
  b.coverRow(b.index(0), b.extent(length), length, getBatch(element),
             [&](const Span &span) {
               b.storeSpan(to, span, b.splat(value, span.vectors));
             });
}

void PadEmitter::emitPaddedRow(Value from, Value to) {
  auto move = [&](Value row, const Extent &slices) {
    return b.advance(row, b.extent(slices * slice), element);
  };
  // A negative pad removes slices, perhaps more than there are.
  auto clamp = [&](const Extent &position) {
    return Extent::min(Extent::max(position, 0), result[axis]);
  };
  Extent begin = clamp(pads[axis]), end = clamp(pads[axis] + input[axis]);
  copyRow(b, move(from, begin - pads[axis]), move(to, begin),
          (end - begin) * slice, element);
  for (const auto &[first, count] :
       {std::pair(Extent(0), begin), std::pair(end, result[axis] - end)}) {
    if (!extend) {
      fill(move(to, first), count * slice);
      continue;
    }
    b.loop({count, slice}, [&](ArrayRef<Expr> at) {
      Expr position = at[0] + b.extent(first);
      auto locate = [&](Value row, Expr index) {
        return b.advance(row, index * b.extent(slice) + at[1], element);
      };
      b.storeScalar(locate(to, position),
                    b.loadScalar(locate(from, extend.locate(b, axis, position)),
                                 element));
    });
  }
}

void PadEmitter::emit() {
  bool padsRows = slice.isAtMost(b.target.lanes - 1);
  size_t rank = padsRows ? axis : axis + 1;
  ArrayRef<Extent> outer = ArrayRef(result).take_front(rank);
  Extent length = nn::product(ArrayRef(result).drop_front(rank));
  b.parallel(nn::product(outer), Extent::ceilDiv(length, 4), [&](Expr row) {
    Expr inside = b.constant(b.getI1Type(), 1), offset = b.index(0);
    for (auto [i, position] : llvm::enumerate(b.delinearize(outer, row))) {
      Expr index =
          extend ? extend.locate(b, i, position) : position - b.extent(pads[i]);
      if (input[i] != result[i] || pads[i] != 0)
        inside = inside & index.isBelow(b.extent(input[i]));
      offset = offset + index * b.extent(nn::getStrides(input)[i]);
    }
    Value from =
              b.advance(b.getInput(b.anchor->getOperand(0)), offset, element),
          to = b.advance(b.getOutput(), row * b.extent(length), element);
    auto copy = [&] {
      padsRows ? emitPaddedRow(from, to)
               : copyRow(b, from, to, length, element);
    };
    extend ? copy() : b.when(inside, copy, [&] { fill(to, length); });
  });
}

static bool matchPad(const KernelOps &kernel) {
  return isa<nn::PadOp, nn::ExtendOp>(kernel.anchor) &&
         !nn::getShape(kernel.anchor->getResult(0)).empty();
}

static void emitConcat(KernelBuilder &b, nn::ConcatOp op) {
  Shape strides = nn::getStrides(nn::getShape(op.getResult()));
  Extent offset;
  for (Value part : op->getOperands()) {
    ElementMap map = ElementMap::forOperand(b, part);
    map.storeAt(strides, offset * strides[op.getAxis()]);
    map.emitAll();
    offset = offset + nn::getShape(part)[op.getAxis()];
  }
}

static bool matchConcat(const KernelOps &kernel) {
  return isa<nn::ConcatOp>(kernel.anchor) && hasMapPrologue(kernel) &&
         llvm::all_of(kernel.anchor->getOperands(), [](Value part) {
           return plan::getView(part).hasWholeRows();
         });
}

static bool joinsVectors(const KernelOps &kernel, const Target &target) {
  auto op = cast<nn::ConcatOp>(kernel.anchor);
  return !hasPlainForm(kernel) ||
         !nn::product(
              ArrayRef(nn::getShape(op.getResult())).drop_front(op.getAxis()))
              .isAtMost(target.lanes);
}

static bool matchGather(const KernelOps &kernel) {
  return isa<nn::GatherOp>(kernel.anchor);
}

static bool gathersVectors(const KernelOps &kernel, const Target &target) {
  return !getRowLength(cast<nn::GatherOp>(kernel.anchor))
              .isAtMost(target.lanes / 2);
}

void cpu::addMovementEmitters(Emitters &emitters) {
  emitters.add({.name = "concat",
                .takes = {.views = true, .chains = true},
                .match = matchConcat,
                .emit = withAnchor(emitConcat),
                .suits = joinsVectors});
  emitters.add({.name = "gather",
                .match = matchGather,
                .emit = withAnchor(emitGather),
                .suits = gathersVectors});
  emitters.add({.name = "pad", .match = matchPad, .emit = [](KernelBuilder &b) {
                  PadEmitter(b).emit();
                }});
}
