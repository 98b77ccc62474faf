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
  map.emitAll();
}

void cpu::addMapEmitters(Emitters &emitters) {
  emitters.add({.name = "map",
                .takes = mapsElements,
                .match = matchMap,
                .emit = emitMap});
}
