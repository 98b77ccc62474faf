// Reads images between their pixels. A coordinate counts pixels, and pixel `i`
// has its centre at `i`.

#ifndef TENON_FRONTEND_ONNX_SAMPLING_H
#define TENON_FRONTEND_ONNX_SAMPLING_H

#include "Geometry.h"

namespace tenon::onnx_frontend {

/// The weight of a pixel at `distance`, which is 0 from 1 on.
TensorExpr weighLinear(const TensorExpr &distance);
/// The same for Keys' cubic with the slope `a` at 1, which is 0 from 2 on.
TensorExpr weighCubic(const TensorExpr &distance, double a);

/// The `2 * radius` pixels around each coordinate, along a new last axis.
TensorExpr findNeighbours(const TensorExpr &coordinates, const Extent &radius);
/// Whether each position is one of `size` pixels.
TensorExpr isInside(const TensorExpr &positions, const Extent &size);
/// The index of the pixel that is nearest to each whole position, and 0 for
/// NaN.
TensorExpr toIndex(const TensorExpr &positions, const Extent &size);

/// The pixels that each of some points reads. The three tensors have the axes
/// of the points, and then one that goes over the pixels.
struct Taps {
  /// Pixels at whole `positions` on one axis, which may lie outside it.
  static Taps along(const TensorExpr &positions, const TensorExpr &weights,
                    const Extent &size);
  /// The two pixels around each coordinate.
  static Taps linear(const TensorExpr &coordinates, const Extent &size);
  /// Each pair of a pixel of these axes and one of the next. The points
  /// broadcast.
  Taps cross(const Taps &next) const;
  Taps reshape(ArrayRef<Extent> shape) const {
    return {indices.reshape(shape), weights.reshape(shape),
            inside.reshape(shape), size};
  }

  TensorExpr indices, weights, inside;
  /// The number of pixels on the axes so far.
  Extent size;
};

/// A batch of images, laid out so that a pixel's channels are read at once.
class PixelTable {
public:
  /// `images` is `[batch, channels, spatial...]`. Outside them lies `fill`.
  explicit PixelTable(const TensorExpr &images, double fill = 0);

  /// `[points..., pixels, channels]`. `image` is the position in the batch, and
  /// broadcasts to the taps.
  TensorExpr read(const TensorExpr &image, const Taps &taps) const;
  /// The weighted sums of those pixels: `[points..., channels]`.
  TensorExpr interpolate(const TensorExpr &image, const Taps &taps) const;

private:
  /// A row for each pixel, and a last one for all that lies outside.
  TensorExpr rows;
};

} // namespace tenon::onnx_frontend

#endif // TENON_FRONTEND_ONNX_SAMPLING_H
