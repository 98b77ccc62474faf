// Elementwise ops, and transposes, slices and broadcasts that keep rows whole.

#include "../Emitters.h"

using namespace tenon;
using namespace tenon::cpu;

/// Whether `anchor` only moves elements, in rows that are whole or repeated.
static bool movesRows(Operation *anchor) {
  if (!isa<nn::TransposeOp, nn::SliceOp, nn::BroadcastOp>(anchor))
    return false;
  plan::View view = plan::getView(anchor->getResult(0));
  return view.offset.isValid() &&
         (view.strides.empty() || (Extent(0).isAtMost(view.strides.back()) &&
                                   view.strides.back().isAtMost(1)));
}

static bool matchMap(const KernelOps &kernel) {
  return (isa<nn::Elementwise>(kernel.anchor) || movesRows(kernel.anchor)) &&
         ElementMap::canVectorize(kernel);
}

static void emitMap(KernelBuilder &b) {
  ElementMap map(b);
  if (!isa<nn::Elementwise>(b.anchor)) {
    plan::View view = plan::getView(b.anchor->getResult(0));
    map.readAnchorFrom(view.source, view.strides, view.offset);
  }
  map.widenRows();

  // Long rows are cut, so that threads can share even a single one.
  constexpr int64_t chunk = 4096;
  const Extent &columns = map.getColumns();
  Extent chunks = Extent::ceilDiv(columns, chunk);
  Extent cycles = Extent::ceilDiv(Extent::min(columns, chunk), b.target.lanes) *
                  (2 * std::ssize(b.epilogue) + 4);
  b.parallel(map.getRows() * chunks, cycles, [&](Expr unit) {
    nn::Indices at = b.delinearize({map.getRows(), chunks}, unit);
    ElementMap::Row row = map.getRow(at[0]);
    Expr first = at[1] * chunk;
    Expr count = (b.extent(columns) - first).min(chunk);
    int64_t wide = static_cast<int64_t>(map.getBatch()) * b.target.lanes;
    if (wide > b.target.lanes && !columns.isAtMost(wide - 1)) {
      Expr whole = count & -wide;
      b.repeat(first, first + whole, wide, [&](Expr column) {
        SmallVector<ElementMap::Piece> pieces;
        for (int64_t at = 0; at < wide; at += b.target.lanes)
          pieces.push_back({row, column + at});
        map.emit(pieces);
      });
      if (getRemainder(columns, wide) == 0)
        return;
      first = first + whole;
      count = count - whole;
    }
    b.forVectors(count, getRemainder(columns, b.target.lanes), {},
                 [&](Expr column, Value mask, auto none) {
                   map.emit(row, first + column, mask);
                   return none;
                 });
  });
}

void cpu::addMapEmitters(Emitters &emitters) {
  // It goes before the emitter that transposes squares.
  emitters.add({.name = "map",
                .takes = mapsElements,
                .match = matchMap,
                .emit = emitMap,
                .benefit = 1});
}
