// Raises the tensor dialect, and linalg's ops that have no body.

#include "Rules.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace tenon;
using namespace tenon::raising;

static Value makeZeros(Translator &t, ArrayRef<Extent> shape, Type type) {
  Type element = getGraphElementType(getElementTypeOrSelf(type));
  if (!element)
    return t.fail("its type is not supported");
  return t.broadcast(t.getGraph().scalar(0, element), shape);
}

/// The shape of a result whose `?` have these sizes.
static FailureOr<Shape> getResultShape(Translator &t, RankedTensorType type,
                                       ValueRange sizes) {
  return t.getExtents(
      getMixedValues(type.getShape(), sizes, type.getContext()));
}

//===----------------------------------------------------------------------===//
// Sources and sizes
//===----------------------------------------------------------------------===//

static Value raise(Translator &t, tensor::EmptyOp op) {
  FailureOr<Shape> shape = t.getExtents(op.getMixedSizes());
  return failed(shape) ? Value() : makeZeros(t, *shape, op.getType());
}

static Value raise(Translator &t, ub::PoisonOp op) {
  auto type = dyn_cast<ShapedType>(op.getType());
  if (type && !type.hasStaticShape())
    return t.fail("its shape must be static");
  return makeZeros(t, type ? Shape(type.getShape()) : Shape(), op.getType());
}

static Value raise(Translator &t, tensor::SplatOp op) {
  FailureOr<Shape> shape =
      getResultShape(t, op.getType(), op.getDynamicSizes());
  return failed(shape) ? Value() : t.broadcast(t.get(op.getInput()), *shape);
}

static Value raise(Translator &t, tensor::GenerateOp op) {
  FailureOr<Shape> shape =
      getResultShape(t, op.getType(), op.getDynamicExtents());
  return failed(shape) ? Value()
                       : generate(t, op.getBody().front(), *shape,
                                  op.getType().getElementType());
}

Value raising::makeList(Translator &t, ValueRange scalars, ShapedType type) {
  Shape shape(type.getShape());
  if (scalars.empty())
    return makeZeros(t, shape, type);
  SmallVector<Value> parts;
  for (Value scalar : scalars)
    parts.push_back(t.get(scalar).reshape({1}));
  return t.reshape(t.concat(parts, 0), shape);
}

static Value raise(Translator &t, tensor::FromElementsOp op) {
  return makeList(t, op.getElements(), op.getType());
}

static Value raise(Translator &t, tensor::DimOp op) {
  Shape shape = t.get(op.getSource()).shape();
  std::optional<double> axis = getNumber(t.get(op.getIndex()));
  if (!axis)
    return t.wrap(t.getGraph().extents(shape)).gather(0, t.get(op.getIndex()));
  if (*axis < 0 || *axis >= static_cast<double>(shape.size()))
    return t.fail("the axis is out of range");
  return t.getIndex(shape[static_cast<size_t>(*axis)]);
}

static Value raise(Translator &t, tensor::RankOp op) {
  return t.getIndex(std::ssize(t.get(op.getTensor()).shape()));
}

//===----------------------------------------------------------------------===//
// Reshapes
//===----------------------------------------------------------------------===//

static Value raise(Translator &t, tensor::CastOp op) {
  TensorExpr source = t.get(op.getSource());
  if (!nn::hasKnownShape(op.getType()) ||
      op.getType().getRank() != std::ssize(source.shape()))
    return source;
  Shape stated = nn::getShape(op.getType());
  for (auto [found, wanted] : llvm::zip(source.shape(), stated))
    if (failed(t.requireEqual(found, wanted,
                              "an axis has {0} elements, but is cast to {1}")))
      return {};
  return t.reshape(source, stated);
}

static Value raise(Translator &t, tensor::CollapseShapeOp op) {
  TensorExpr source = t.get(op.getSrc());
  Shape from = source.shape(), shape;
  for (const ReassociationIndices &axes : op.getReassociationIndices())
    shape.push_back(nn::product(ArrayRef(from).slice(axes[0], axes.size())));
  return t.reshape(source, shape);
}

static Value raise(Translator &t, tensor::ExpandShapeOp op) {
  FailureOr<Shape> shape = t.getExtents(op.getMixedOutputShape());
  return failed(shape) ? Value() : t.reshape(t.get(op.getSrc()), *shape);
}

static Value raise(Translator &t, tensor::ReshapeOp op) {
  FailureOr<Shape> shape = t.getGraph().toExtents(t.get(op.getShape()));
  return failed(shape) ? Value() : t.reshape(t.get(op.getSource()), *shape);
}

//===----------------------------------------------------------------------===//
// Parts
//===----------------------------------------------------------------------===//

static Value raise(Translator &t, tensor::ExtractSliceOp op) {
  FailureOr<Slice> slice = Slice::of(t, op);
  if (failed(slice))
    return {};
  Shape kept;
  llvm::SmallBitVector dropped = op.getDroppedDims();
  for (auto [axis, size] : llvm::enumerate(slice->sizes))
    if (!dropped[axis])
      kept.push_back(size);
  return t.reshape(slice->extract(t, t.get(op.getSource())), kept);
}

static Value raise(Translator &t, tensor::InsertSliceOp op) {
  FailureOr<Slice> slice = Slice::of(t, op);
  return failed(slice)
             ? Value()
             : slice->insert(t, t.get(op.getSource()), t.get(op.getDest()));
}

static FailureOr<Slice> getElement(Translator &t, ValueRange indices) {
  FailureOr<Shape> starts = t.getExtents(getAsOpFoldResult(indices));
  if (failed(starts))
    return failure();
  return Slice(*starts, Shape(starts->size(), Extent(1)));
}

static Value raise(Translator &t, tensor::ExtractOp op) {
  FailureOr<Slice> slice = getElement(t, op.getIndices());
  return failed(slice)
             ? Value()
             : t.reshape(slice->extract(t, t.get(op.getTensor())), {});
}

static Value raise(Translator &t, tensor::InsertOp op) {
  FailureOr<Slice> slice = getElement(t, op.getIndices());
  return failed(slice)
             ? Value()
             : slice->insert(t, t.get(op.getScalar()), t.get(op.getDest()));
}

static Value raise(Translator &t, tensor::ConcatOp op) {
  return t.concat(t.get(op.getInputs()), op.getDim());
}

static Value raise(Translator &t, tensor::PadOp op) {
  FailureOr<Shape> low = t.getExtents(op.getMixedLowPad()),
                   high = t.getExtents(op.getMixedHighPad());
  if (failed(low) || failed(high))
    return {};
  TensorExpr source = t.get(op.getSource());
  Slice slice(*low, source.shape());
  Shape whole;
  for (auto [before, size, after] : llvm::zip(*low, slice.sizes, *high))
    whole.push_back(before + size + after);
  Value padding =
      generate(t, op.getRegion().front(), whole, op.getType().getElementType());
  if (Value scalar = padding ? getFillValue(padding) : Value())
    return slice.pad(t, source, scalar, whole);
  return slice.insert(t, source, padding);
}

//===----------------------------------------------------------------------===//
// Packing
//===----------------------------------------------------------------------===//

namespace {
/// How a tensor of `shape` is cut into tiles.
struct Tiling {
  template <typename Op>
  Tiling(Op op, const Shape &shape, const Shape &tiles) {
    SmallVector<int64_t> outer, inner(tiles.size());
    for (auto [axis, extent] : llvm::enumerate(shape)) {
      outer.push_back(std::ssize(split));
      const int64_t *tiled = llvm::find(op.getInnerDimsPos(), int64_t(axis));
      if (tiled == op.getInnerDimsPos().end()) {
        split.push_back(extent);
        padded.push_back(extent);
        continue;
      }
      size_t index = tiled - op.getInnerDimsPos().begin();
      Extent count = Extent::ceilDiv(extent, Extent::max(tiles[index], 1));
      inner[index] = std::ssize(split) + 1;
      split.append({count, tiles[index]});
      padded.push_back(count * tiles[index]);
    }
    order = op.getOuterDimsPerm().empty()
                ? outer
                : applyPermutation(outer, op.getOuterDimsPerm());
    order.append(inner);
  }

  /// The shape in whole tiles, and with each tiled axis split in two.
  Shape padded, split;
  /// The axis of `split` for each packed axis.
  SmallVector<int64_t> order;
};
} // namespace

static Value raise(Translator &t, linalg::PackOp op) {
  FailureOr<Shape> tiles = t.getExtents(op.getMixedTiles());
  if (failed(tiles))
    return {};
  TensorExpr source = t.get(op.getSource());
  Shape shape = source.shape();
  Tiling tiling(op, shape, *tiles);
  Value whole = source;
  if (op.getPaddingValue())
    whole = Slice(Shape(shape.size()), shape)
                .pad(t, source, t.get(op.getPaddingValue()), tiling.padded);
  return t.transpose(t.reshape(whole, tiling.split), tiling.order);
}

static Value raise(Translator &t, linalg::UnPackOp op) {
  FailureOr<Shape> tiles = t.getExtents(op.getMixedTiles());
  if (failed(tiles))
    return {};
  Shape shape = t.get(op.getDest()).shape();
  Tiling tiling(op, shape, *tiles);
  TensorExpr split = t.wrap(t.transpose(t.get(op.getSource()),
                                        invertPermutationVector(tiling.order)));
  // The source may have more tiles than the result needs.
  Shape found = split.shape(), whole;
  for (size_t axis = 0, next = 0; split && axis < shape.size(); ++axis) {
    whole.push_back(found[next++]);
    if (llvm::is_contained(op.getInnerDimsPos(), int64_t(axis)))
      whole.back() = whole.back() * found[next++];
  }
  return Slice(Shape(shape.size()), shape).extract(t, t.reshape(split, whole));
}

static Value raise(Translator &t, linalg::SoftmaxOp op) {
  TensorExpr x = t.get(op.getInput());
  return t.narrow(t.widen(x).apply<nn::SoftmaxOp>(op.getDimension()), x.type());
}

Rule raising::findTensorRule(Operation *op) {
  return makeRule<tensor::CastOp, tensor::CollapseShapeOp, tensor::ConcatOp,
                  tensor::DimOp, tensor::EmptyOp, tensor::ExpandShapeOp,
                  tensor::ExtractOp, tensor::ExtractSliceOp,
                  tensor::FromElementsOp, tensor::GenerateOp, tensor::InsertOp,
                  tensor::InsertSliceOp, tensor::PadOp, tensor::RankOp,
                  tensor::ReshapeOp, tensor::SplatOp, linalg::PackOp,
                  linalg::SoftmaxOp, linalg::UnPackOp, ub::PoisonOp>(
      op, [](Translator &t, auto known) { return raise(t, known); });
}
