// Takes and replaces parts of tensors.

#include "Rules.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace tenon;
using namespace tenon::raising;

FailureOr<Slice> Slice::of(Translator &t, OffsetSizeAndStrideOpInterface op) {
  FailureOr<Shape> starts = t.getExtents(op.getMixedOffsets()),
                   sizes = t.getExtents(op.getMixedSizes()),
                   strides = t.getExtents(op.getMixedStrides());
  if (failed(starts) || failed(sizes) || failed(strides))
    return failure();
  auto steps = nn::getStatic(*strides);
  if (!steps) {
    t.fail("the strides of a slice must be constants");
    return failure();
  }
  Slice slice(*starts, *sizes);
  slice.steps = *steps;
  return slice;
}

Value Slice::extract(Translator &t, Value tensor) const {
  return t.getGraph().create<nn::SliceOp>(tensor, starts, sizes, steps);
}

Value Slice::pad(Translator &t, Value part, Value scalar,
                 ArrayRef<Extent> whole) const {
  Shape pads = starts;
  for (auto [start, size, extent] : llvm::zip(starts, sizes, whole))
    pads.push_back(extent - start - size);
  return t.getGraph().create<nn::PadOp>(part, scalar, pads);
}

/// `part` has the slice's sizes from `axis` on, and those of `whole` before.
static Value insertFrom(Translator &t, const Slice &slice, size_t axis,
                        Value part, const TensorExpr &whole) {
  if (!whole || axis == slice.sizes.size())
    return whole ? part : Value();
  const Extent &start = slice.starts[axis], &size = slice.sizes[axis];
  int64_t step = slice.steps[axis];
  Value rows = insertFrom(t, slice, axis + 1, part,
                          whole.slice(axis, start, size, step));
  nn::GraphBuilder &graph = t.getGraph();
  if (step != 1) {
    auto order = llvm::to_vector(llvm::seq<int64_t>(slice.sizes.size()));
    std::swap(order[0], order[axis]);
    TensorExpr places = TensorExpr::iota(graph, size) * Extent(step) + start;
    return t.transpose(graph.create<nn::ScatterOp>(
                           t.transpose(whole, order), places,
                           t.transpose(rows, order), nn::Combiner::Replace),
                       order);
  }
  // An empty slice may start past the end.
  Extent extent = whole.shape()[axis];
  Extent before = start.isAtMost(extent) ? start : Extent::min(start, extent);
  SmallVector<Value> pieces{rows};
  if (before != 0)
    pieces.insert(pieces.begin(), whole.slice(axis, 0, before));
  if (Extent after = extent - before - size; after != 0)
    pieces.push_back(whole.slice(axis, before + size, after));
  return t.concat(pieces, axis);
}

Value Slice::insert(Translator &t, Value part, Value destination) const {
  part = t.reshape(part, sizes);
  if (!part || !destination)
    return {};
  Shape whole = nn::getShape(destination);
  bool isInside = llvm::all_of(llvm::seq(whole.size()), [&](size_t axis) {
    return steps[axis] == 1 && Extent(0).isAtMost(starts[axis]) &&
           (starts[axis] + sizes[axis]).isAtMost(whole[axis]);
  });
  if (Value scalar = getFillValue(destination); scalar && isInside)
    return pad(t, part, scalar, whole);
  return insertFrom(t, *this, 0, part, t.wrap(destination));
}
