// The loops of a kernel that only maps elements.
//
// A row too short for a vector, such as a box's four coordinates, is a pixel.
// The map then goes along the axis before it, a vector's worth of pixels at a
// time, and each tensor is shuffled into the result's order.

#include "tenon/Target/CPU/ElementMap.h"

using namespace tenon;
using namespace tenon::cpu;

/// The most elements in a pixel, and from one pixel to the next.
constexpr int64_t largestPixel = 16;

/// Makes pixels of the last axes, if they are short and all tensors allow it.
bool ElementMap::groupPixels() {
  size_t rank = shape.size();
  while (
      rank > 1 && shape[rank - 1].isStatic() &&
      nn::product(ArrayRef(shape).drop_front(rank - 1)).isAtMost(largestPixel))
    --rank;
  ArrayRef<Extent> inner = ArrayRef(shape).drop_front(rank);
  if (inner.empty() || !getColumns().isAtMost(b.target.lanes - 1) ||
      shape[rank - 1].isAtMost(b.target.lanes - 1) ||
      ArrayRef(result.strides).drop_front(rank - 1) !=
          ArrayRef(nn::getStrides(ArrayRef(shape).drop_front(rank - 1))))
    return false;
  for (Stream &stream : streams) {
    auto strides = nn::getStatic(ArrayRef(stream.strides).drop_front(rank - 1));
    if (!strides || strides->front() < 0 ||
        llvm::any_of(*strides,
                     [](int64_t s) { return std::abs(s) > largestPixel; }))
      return false;
    stream.pixel = {0};
    for (auto [size, stride] : llvm::zip(inner, llvm::drop_begin(*strides)))
      for (int64_t start : std::exchange(stream.pixel, {}))
        for (int64_t i = 0; i < size.getConstantTerm(); ++i)
          stream.pixel.push_back(start + i * stride);
    stream.strides.truncate(rank);
  }
  result.strides.truncate(rank);
  shape.truncate(rank);
  return true;
}

Expr ElementMap::readPixels(const Stream &stream, Value row, Expr first) {
  Type element = getElementTypeOrSelf(stream.value);
  int64_t step = stream.strides.back().getConstantTerm(),
          size = std::ssize(stream.pixel);
  auto [least, most] = std::ranges::minmax(stream.pixel);
  Expr all =
      b.loadElements(b.advance(row, first * step + least, element),
                     (b.target.lanes - 1) * step + most - least + 1, element);
  return b.shuffle(all, all, b.target.lanes * size, [&](int64_t i) {
    return i / size * step + stream.pixel[i % size] - least;
  });
}

void ElementMap::emitPixels() {
  int64_t size = result.strides.back().getConstantTerm();
  b.parallelRows(getRows(), getColumns(), size * (2 * std::ssize(ops) + 4),
                 [&](Expr index, Expr begin, Expr end) {
                   Row row = getRow(index);
                   b.repeat(begin, end, b.target.lanes, [&](Expr first) {
                     first = first.min(b.extent(getColumns() - b.target.lanes));
                     b.storeSpan(row.back(), {first * size},
                                 computeSpan(row, {first, size}));
                   });
                 });
}

void ElementMap::emitAll() {
  widenRows();
  auto emitRows = [&] {
    int64_t batch = getWidestBatch();
    b.parallelRows(getRows(), getColumns(),
                   2 * std::ssize(ops) + 4 * getBatch(),
                   [&](Expr index, Expr begin, Expr end) {
                     Row row = getRow(index);
                     b.coverRow(begin, end, getColumns(), batch,
                                [&](const Span &span) { emit(row, span); });
                   });
  };
  ElementMap pixels = *this;
  if (!pixels.groupPixels())
    return emitRows();
  if (pixels.getColumns().isStatic())
    return pixels.emitPixels();
  b.when(b.extent(pixels.getColumns()) < b.target.lanes, emitRows,
         [&] { pixels.emitPixels(); });
}
