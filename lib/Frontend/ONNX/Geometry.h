// What the parsers of image and signal ops share: checks of shapes, extents
// that come from formulas, and the attributes of windows.

#ifndef TENON_FRONTEND_ONNX_GEOMETRY_H
#define TENON_FRONTEND_ONNX_GEOMETRY_H

#include "Ops.h"
#include "tenon/Dialect/NN/TensorExpr.h"

namespace tenon::onnx_frontend {

using nn::TensorExpr;

/// A float64 scalar.
inline TensorExpr asFloat64(GraphBuilder &graph,
                            const TensorExpr::Operand &number) {
  return TensorExpr::of(graph, number, graph.getBuilder().getF64Type());
}

/// The position in `choices` of the value of a string attribute.
FailureOr<size_t> getChoice(Node &node, StringRef name,
                            ArrayRef<StringRef> choices);

/// Whether an optional input is given. Some exporters write an empty tensor for
/// one that is not.
bool hasElements(Node &node, size_t index);
/// Input `index`, which must have the shape `wanted`. An invalid extent stands
/// for any. What only a run can tell is checked then. Null after an error.
TensorExpr getShapedInput(Node &node, size_t index, ArrayRef<Extent> wanted);
/// The number of axes of input 0 after its batch and channels, at least one.
FailureOr<size_t> getSpatialRank(Node &node);
/// A list of `count` sizes.
FailureOr<Shape> getSizeList(Node &node, StringRef name, size_t index,
                             size_t count);

/// Fails now if `lhs <= rhs` never holds, and else in each run that breaks it.
LogicalResult requireAtMost(Node &node, const Extent &lhs, const Extent &rhs,
                            const Twine &message);

/// The value of a scalar that simple arithmetic makes from constants. Floats
/// do not fold before shapes are needed, and scales decide shapes.
std::optional<double> findNumber(Value scalar);
/// A scalar, rounded down, as an extent. It must be a possible one.
FailureOr<Extent> toExtent(Node &node, const TensorExpr &scalar);

/// `size` elements of `axis` from `start` on, with zeros where there are none.
TensorExpr cropOrPad(const TensorExpr &x, size_t axis, const Extent &start,
                     const Extent &size);
TensorExpr moveAxis(const TensorExpr &x, size_t from, size_t to);

/// A list of `length` values, each at least `least`, which is also the default.
FailureOr<SmallVector<int64_t>> getWindowList(Node &node, StringRef name,
                                              size_t length, int64_t least);
/// The spatial extents of the weights, input 1, checked against `kernel_shape`.
FailureOr<Shape> getKernelShape(Node &node, size_t rank);

enum class AutoPad { NotSet, SameUpper, SameLower, Valid };
FailureOr<AutoPad> getAutoPad(Node &node);

/// How a window moves over the spatial axes.
struct Sliding {
  /// Reads `strides`, `dilations` and `pads`.
  static FailureOr<Sliding> read(Node &node, ArrayRef<Extent> kernel);

  size_t rank() const { return kernel.size(); }
  /// The distance from the first tap to just past the last.
  Extent getSpan(size_t axis) const {
    return (kernel[axis] - 1) * dilations[axis] + 1;
  }
  Extent getPadding(size_t axis) const {
    return pads[axis] + pads[rank() + axis];
  }
  /// The number of windows that fit into the padded `extent`.
  Extent countWindows(size_t axis, const Extent &extent) const {
    return Extent::floorDiv(extent + getPadding(axis) - getSpan(axis),
                            strides[axis]) +
           1;
  }
  /// Where each tap of each window lies on `axis` of the input, as an int64
  /// tensor that broadcasts to `[windows..., kernel...]`.
  TensorExpr locateTaps(GraphBuilder &graph, size_t axis,
                        ArrayRef<Extent> windows) const;
  /// The attributes of an nn op that slides in this way.
  SmallVector<NamedAttribute> getAttributes(GraphBuilder &graph) const;

  Shape kernel;
  SmallVector<int64_t> strides, dilations;
  /// The amounts before each axis and then those after each.
  Shape pads;
};

/// The extents of all `parts`, one after another.
Shape join(ArrayRef<ArrayRef<Extent>> parts);

} // namespace tenon::onnx_frontend

#endif // TENON_FRONTEND_ONNX_GEOMETRY_H
