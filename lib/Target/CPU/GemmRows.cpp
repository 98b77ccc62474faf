// Rows are read in place through strides, or staged.
//
// In place, a convolution is an indirect GEMM: it repeats the inner loop for
// each tap of the window, with every row pointing at that tap's input pixel, or
// at zeros where the tap is in the padding.
//
// Staging is im2col for one block of rows, into the thread's scratch memory. A
// byte takes a 64th of a cycle to copy, and is then used for every column.

#include "GemmRows.h"

#include "Quantized.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "tenon/Target/CPU/ElementMap.h"

using namespace tenon;
using namespace tenon::cpu;
using Values = KernelBuilder::Values;

Expr cpu::getBatchOffset(KernelBuilder &b, const GemmProblem &problem,
                         Value matrix, Expr group) {
  if (problem.groups == 1)
    return b.index(0);
  Shape own = nn::getShape(matrix),
        result = nn::getShape(b.anchor->getResult(0));
  ArrayRef<Extent> batch = ArrayRef(result).drop_back(2);
  Shape strides = plan::broadcastStrides(
      ArrayRef(own).drop_back(2),
      ArrayRef(plan::getView(matrix).strides).drop_back(2), batch);
  return getOffset(b, batch, strides, group);
}

GemmRows::GemmRows(Microkernel &kernel, int64_t slab, int64_t blockRows)
    : b(kernel.b), kernel(kernel), p(kernel.problem),
      element(nn::getSignlessType(getElementTypeOrSelf(p.lhs))), slab(slab) {
  if (kernel.staging) {
    staged = b.getScratch(blockRows * kernel.staging->rowBytes);
    if (kernel.staging->noteBytes)
      notes = b.getScratch(blockRows * kernel.staging->noteBytes);
  } else if (p.window) {
    zeros = b.getZeros(p.depth.getConstantTerm());
  }
}

/// The positions of K that a part of a left side with no window holds.
Extent GemmRows::getDepth(Value part) const {
  return part == p.lhs ? p.depth : nn::getShape(part).back();
}

Expr GemmRows::getGroupOffset(Value part, Expr group) {
  if (!p.isConv || (p.groups == 1 && !p.window))
    return getBatchOffset(b, p, part, group);
  return group * b.extent(p.depth * plan::getView(part).strides.back());
}

/// The offset of a row in its group, if there is no window.
Expr GemmRows::getRowOffset(Value part, Expr row) {
  Shape shape = nn::getShape(part), strides = plan::getView(part).strides;
  size_t batch = p.isConv || p.groups == 1 ? 0 : shape.size() - 2;
  return getOffset(b, ArrayRef(shape).drop_back().drop_front(batch),
                   ArrayRef(strides).drop_back().drop_front(batch), row);
}

//===----------------------------------------------------------------------===//
// Multiplying
//===----------------------------------------------------------------------===//

/// `operands`, with the panel and the prefetches further on in K.
TileOperands GemmRows::moveDown(TileOperands operands, Expr positions) {
  if (operands.panel)
    operands.panel =
        b.advance(operands.panel, positions * b.extent(operands.panelStride),
                  kernel.weights.element);
  if (operands.upcoming && !slab)
    operands.upcoming = advanceBytes(b, operands.upcoming,
                                     positions / kernel.weights.run *
                                         b.extent(operands.upcomingBytes));
  return operands;
}

GemmRange GemmRows::getRange(const Extent &length, Expr slabStart) {
  if (!slab)
    return {b.extent(length), length};
  return {(b.extent(length) - slabStart).min(slab),
          (length.getConstantTerm() - 1) % slab + 1};
}

Values GemmRows::multiply(const GemmTile &tile, const TileOperands &operands,
                          Expr slabStart, Values sums) {
  if (staged) {
    TileOperands moved = moveDown(operands, slabStart);
    Value start = b.advance(staged, slabStart, kernel.staging->element);
    for (Expr row : tile.rows)
      moved.rows.push_back(advanceBytes(
          b, start, (row - firstStaged) * kernel.staging->rowBytes));
    return kernel.multiply(tile, moved, getRange(p.depth * p.taps, slabStart),
                           std::move(sums));
  }
  if (p.window)
    return multiplyWindow(tile, operands, sums);

  Expr done = slabStart;
  for (Value part : p.getParts()) {
    TileOperands moved = moveDown(operands, done);
    moved.step = plan::getView(part).strides.back();
    Value matrix = b.advance(b.getInput(part),
                             getGroupOffset(part, tile.group) +
                                 slabStart * b.extent(moved.step),
                             element);
    for (Expr row : tile.rows)
      moved.rows.push_back(b.advance(matrix, getRowOffset(part, row), element));
    sums =
        kernel.multiply(tile, moved, getRange(getDepth(part), slabStart), sums);
    done = done + b.extent(getDepth(part));
  }
  return sums;
}

Values GemmRows::multiplyWindow(const GemmTile &tile,
                                const TileOperands &operands,
                                const Values &sums) {
  const nn::Window &window = *p.window;
  SmallVector<WindowOrigin> origins;
  for (Expr row : tile.rows)
    origins.push_back(getWindowOrigin(b, window, row));
  if (!(p.depth * kernel.tile.vectors).isAtMost(128) || p.taps == 1)
    return multiplyTaps(tile, operands, origins, /*isInside=*/false, sums);

  // With few channels, picking pointers for each tap would take as long as its
  // products, and most tiles need none picked.
  Expr isInside = b.constant(b.getI1Type(), 1);
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    Extent reach = (window.shape[axis] - 1) * window.dilations[axis];
    Expr limit =
        b.extent(Extent::max(nn::getShape(p.lhs)[axis + 1] - reach, 0));
    for (const WindowOrigin &origin : origins)
      isInside = isInside & origin.position[axis].isBelow(limit);
  }
  return b.choose(
      isInside,
      [&] { return multiplyTaps(tile, operands, origins, true, sums); },
      [&] { return multiplyTaps(tile, operands, origins, false, sums); });
}

/// With `isInside`, no window of the tile reaches into the padding.
Values GemmRows::multiplyTaps(const GemmTile &tile, const TileOperands &start,
                              ArrayRef<WindowOrigin> origins, bool isInside,
                              const Values &sums) {
  const nn::Window &window = *p.window;
  Shape shape = nn::getShape(p.lhs), strides = plan::getView(p.lhs).strides;
  Value input =
      b.advance(b.getInput(p.lhs), getGroupOffset(p.lhs, tile.group), element);
  auto isPadded = [&](size_t axis) {
    return !isInside &&
           (window.padsBefore[axis] != 0 || window.padsAfter[axis] != 0);
  };

  nn::Indices tap;
  auto getOperands = [&](Expr channel) {
    Expr offset = channel * b.extent(strides.back());
    for (auto [axis, position] : llvm::enumerate(tap))
      offset = offset +
               position * b.extent(strides[axis + 1] * window.dilations[axis]);
    TileOperands operands = moveDown(
        start, b.linearize(window.shape, tap) * b.extent(p.depth) + channel);
    operands.step = strides.back();
    for (const WindowOrigin &origin : origins) {
      Expr inside = b.constant(b.getI1Type(), 1);
      for (size_t axis :
           llvm::make_filter_range(llvm::seq(window.rank()), isPadded)) {
        Expr position =
            tap[axis] * window.dilations[axis] + origin.position[axis];
        inside = inside & position.isBelow(b.extent(shape[axis + 1]));
      }
      operands.rows.push_back(b.createOrFold<arith::SelectOp>(
          inside, b.advance(input, origin.offset + offset, element), zeros));
    }
    return operands;
  };
  auto emitTap = [&](const Values &sofar) {
    bool isUnrolled = p.depth.isAtMost(nn::shallowDepth);
    if (isInside || strides.back() == 1)
      return kernel.multiply(tile, getOperands(b.index(0)),
                             {b.extent(p.depth), p.depth, isUnrolled}, sofar);
    // The zeros are not as far apart as these few channels.
    Values totals = sofar;
    for (int64_t channel = 0; channel < p.depth.getConstantTerm(); ++channel)
      totals = kernel.multiply(tile, getOperands(b.index(channel)),
                               {b.index(1), 1, true}, std::move(totals));
    return totals;
  };

  std::function<Values(const Values &)> emitAxis = [&](const Values &sofar) {
    size_t axis = tap.size();
    if (axis == window.rank())
      return emitTap(sofar);
    TapRange range{b.index(0), b.extent(window.shape[axis])};
    // At the top and bottom of an image, whole rows of taps see only padding.
    // Weights that are no constant may be infinite, and make NaN of it.
    if (axis == 0 && isPadded(0) && p.canPack) {
      Expr low = origins[0].position[0], high = low;
      for (const WindowOrigin &origin : llvm::drop_begin(origins)) {
        low = low.min(origin.position[0]);
        high = high.max(origin.position[0]);
      }
      range = {getTapRange(b, window, 0, high, shape[1]).begin,
               getTapRange(b, window, 0, low, shape[1]).end};
    }
    Extent terms =
        nn::product(ArrayRef(window.shape).drop_front(axis + 1)) * p.depth;
    return nn::sumSteps(b, {range.begin, range.end, window.shape[axis], terms},
                        sofar, [&](Expr position, const Values &carried) {
                          tap.push_back(position);
                          return emitAxis(carried);
                        });
  };
  return emitAxis(sums);
}

//===----------------------------------------------------------------------===//
// Staging
//===----------------------------------------------------------------------===//

/// Copies `count` elements of the input, or of padding if `from` is null.
void GemmRows::copy(Value to, int64_t count, Value from,
                    const Conversion &conversion) {
  auto copyPiece = [&](Expr at, int64_t length) {
    Expr x = from
                 ? b.loadElements(b.advance(from, at, element), length, element)
                 : b.wrap(b.create<vector::BroadcastOp>(
                       VectorType::get(length, element), kernel.getPadding()));
    x = conversion.convert(x);
    b.storeElements(b.advance(to, at, conversion.element), x);
  };
  // A piece fills a register, and the last may overlap the one before it.
  int64_t piece = std::min<int64_t>(b.target.lanes * floatBytes /
                                        nn::getElementBytes(conversion.element),
                                    llvm::bit_floor<uint64_t>(count));
  b.loop(Extent(count / piece),
         [&](ArrayRef<Expr> i) { copyPiece(i[0] * piece, piece); });
  if (count % piece)
    copyPiece(b.index(count - piece), piece);
}

void GemmRows::copyPatch(Value to, Expr group, Expr pixel,
                         const Conversion &conversion) {
  const nn::Window &window = *p.window;
  Shape shape = nn::getShape(p.lhs), strides = plan::getView(p.lhs).strides;
  Value image =
      b.advance(b.getInput(p.lhs), getGroupOffset(p.lhs, group), element);
  WindowOrigin origin = getWindowOrigin(b, window, pixel);
  auto isInside = [&](ArrayRef<Expr> tap) {
    Expr inside = b.constant(b.getI1Type(), 1);
    for (auto [axis, offset] : llvm::enumerate(tap)) {
      Expr position = offset * window.dilations[axis] + origin.position[axis];
      inside = inside & position.isBelow(b.extent(shape[axis + 1]));
    }
    return inside;
  };
  // Copies `run` taps at a time, which lie side by side on the last axis.
  auto copyTaps = [&](int64_t run, bool mayPad) {
    Shape taps = window.shape;
    taps.back() = Extent::floorDiv(taps.back(), run);
    int64_t count = run * p.depth.getConstantTerm();
    b.loop(taps, [&](ArrayRef<Expr> tap) {
      Expr offset = origin.offset;
      for (auto [axis, position] : llvm::enumerate(tap))
        offset = offset + position * b.extent(strides[axis + 1] *
                                              window.dilations[axis]);
      Value target =
          b.advance(to, b.linearize(taps, tap) * count, conversion.element);
      auto read = [&] {
        copy(target, count, b.advance(image, offset, element), conversion);
      };
      if (mayPad)
        b.when(isInside(tap), read,
               [&] { copy(target, count, {}, conversion); });
      else
        read();
    });
  };

  nn::Indices first(window.rank(), b.index(0)), last;
  for (const Extent &size : window.shape)
    last.push_back(b.extent(size - 1));
  bool areAdjacent =
      strides[window.rank()] * window.dilations.back() == p.depth;
  Expr startsInside = isInside(first);
  b.when(
      startsInside & isInside(last),
      [&] {
        copyTaps(areAdjacent ? window.shape.back().getConstantTerm() : 1,
                 /*mayPad=*/false);
      },
      [&] { copyTaps(1, /*mayPad=*/true); });
}

void GemmRows::copyRow(Value to, Expr group, Expr row,
                       const Conversion &conversion) {
  if (p.window)
    return copyPatch(to, group, row, conversion);
  int64_t done = 0;
  for (Value part : p.getParts()) {
    int64_t count = getDepth(part).getConstantTerm();
    Value matrix =
        b.advance(b.getInput(part), getGroupOffset(part, group), element);
    Value from = b.advance(matrix, getRowOffset(part, row), element);
    copy(b.advance(to, done, conversion.element), count, from, conversion);
    done += count;
  }
}

void GemmRows::stage(Expr group, Expr firstRow, Expr count) {
  firstStaged = firstRow;
  b.repeat(b.index(0), count, 1, [&](Expr i) {
    Value to = advanceBytes(b, staged, i * kernel.staging->rowBytes);
    Expr row = firstRow + i;
    kernel.stageRow(to, notes ? getNote(row) : Value(),
                    [&](Value at, Type type, function_ref<Expr(Expr)> convert) {
                      copyRow(at, group, row, {type, convert});
                    });
  });
}

Value GemmRows::getNote(Expr row) {
  return advanceBytes(b, notes,
                      (row - firstStaged) * kernel.staging->noteBytes);
}
