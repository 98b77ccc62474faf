// Interpolation as a gather of pixels and a sum with weights.

#include "Sampling.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

TensorExpr onnx_frontend::weighLinear(const TensorExpr &distance) {
  return (1 - distance.apply("abs")).max(0);
}

TensorExpr onnx_frontend::weighCubic(const TensorExpr &distance, double a) {
  // In factors, so that the weight is exactly 0 at 1 and at 2.
  TensorExpr x = distance.apply("abs").min(2);
  TensorExpr near = ((a + 2) * x - 1) * x - 1, far = a * (x - 2) * (x - 2);
  return (x - 1) * (x < 1).select(near, far);
}

TensorExpr onnx_frontend::findNeighbours(const TensorExpr &coordinates,
                                         const Extent &radius) {
  TensorExpr offsets =
      TensorExpr::iota(coordinates.getGraph(), 2 * radius) - (radius - 1);
  return coordinates.apply("floor").appendAxes(1) +
         offsets.to(coordinates.type());
}

TensorExpr onnx_frontend::isInside(const TensorExpr &positions,
                                   const Extent &size) {
  return (positions >= 0) & (positions < size);
}

TensorExpr onnx_frontend::toIndex(const TensorExpr &positions,
                                  const Extent &size) {
  // The last bound is on integers, since a float may not hold `size - 1`.
  return (positions > 0).select(positions.min(size), 0).toInt64().min(size - 1);
}

Taps Taps::along(const TensorExpr &positions, const TensorExpr &weights,
                 const Extent &size) {
  TensorExpr inside = isInside(positions, size);
  return {toIndex(positions, size), inside.select(weights, 0), inside, size};
}

Taps Taps::linear(const TensorExpr &coordinates, const Extent &size) {
  TensorExpr positions = findNeighbours(coordinates, 1);
  return along(positions, weighLinear(positions - coordinates.appendAxes(1)),
               size);
}

/// Makes the last axis the one of a matrix with a single row.
static TensorExpr asRow(const TensorExpr &x) {
  if (!x)
    return x;
  Shape shape = x.shape();
  shape.insert(shape.end() - 1, 1);
  return x.reshape(shape);
}

/// Makes one axis of the last two.
static TensorExpr mergeLastAxes(const TensorExpr &x) {
  if (!x)
    return x;
  Shape shape = x.shape();
  Extent last = shape.pop_back_val();
  shape.back() = shape.back() * last;
  return x.reshape(shape);
}

Taps Taps::cross(const Taps &next) const {
  return {
      mergeLastAxes(indices.appendAxes(1) * next.size + asRow(next.indices)),
      mergeLastAxes(weights.appendAxes(1) * asRow(next.weights)),
      mergeLastAxes(inside.appendAxes(1) & asRow(next.inside)),
      size * next.size};
}

PixelTable::PixelTable(const TensorExpr &images, double fill) : rows(images) {
  if (!images)
    return;
  Shape shape = images.shape();
  Extent pixels = nn::product(ArrayRef(shape).drop_front(2));
  rows = moveAxis(images, 1, shape.size() - 1)
             .reshape({shape[0] * pixels, shape[1]})
             .pad(0, 0, 1, fill);
}

TensorExpr PixelTable::read(const TensorExpr &image, const Taps &taps) const {
  // The taps may be in a loop, and the table outside it.
  return taps.indices.like(rows).gather(
      0, taps.inside.select(image * taps.size + taps.indices, -1));
}

TensorExpr PixelTable::interpolate(const TensorExpr &image,
                                   const Taps &taps) const {
  return mergeLastAxes(
      asRow(taps.weights.to(rows.type())).apply("matmul", {read(image, taps)}));
}
