// Ops that make values from attributes and extents, and nn.bind and nn.custom.

#include "Folding.h"
#include "mlir/IR/Builders.h"
#include "tenon/Dialect/NN/LoopBuilder.h"

using namespace tenon;
using namespace tenon::nn;

static Type getInt64(Operation *op) { return Builder(op).getI64Type(); }

/// Stores `values` as the elements of the static tensor `result`.
static void storeExtents(LoopBuilder &b, Value result,
                         ArrayRef<Extent> values) {
  Shape shape = getShape(result);
  b.forEach(shape, [&](ArrayRef<Expr> at) {
    Expr position = b.linearize(shape, at), picked = b.index(0);
    for (auto [i, value] : llvm::enumerate(values))
      picked = position.equals(i).select(b.extent(value), picked);
    b.store(result, at, picked.to(b.getI64Type()));
  });
}

// nn.constant

LogicalResult ConstantOp::verify() {
  if (!getType().hasStaticShape() || !getByteSize(getType()).isValid())
    return emitOpError(
        "must have a static shape of a size that fits in memory");
  if (isa<DenseElementsAttr>(getValue()))
    return success();
  auto resource = dyn_cast<DenseResourceElementsAttr>(getValue());
  if (!resource)
    return emitOpError("must hold a dense value or a dense resource");
  auto size = static_cast<int64_t>(resource.getData().size());
  if (getByteSize(getType()) != size)
    return emitOpError() << "needs " << getByteSize(getType()).str()
                         << " bytes, but its resource holds " << size;
  return success();
}

Type ConstantOp::inferElementType() { return getValue().getElementType(); }

LogicalResult ConstantOp::inferShapes(ShapeContext &context) {
  return context.addResult(getShape(getValue().getType()), inferElementType());
}

OpFoldResult ConstantOp::fold(FoldAdaptor) { return getValue(); }

// nn.extents

LogicalResult ExtentsOp::verify() {
  size_t count = getValues().getValues().size();
  if (!getType().hasStaticShape() ||
      getType().getElementType() != getInt64(*this) ||
      static_cast<size_t>(getType().getNumElements()) != count)
    return emitOpError() << "must give a static tensor of " << count
                         << " i64 values, but gives " << getType();
  return success();
}

Type ExtentsOp::inferElementType() { return getInt64(*this); }

LogicalResult ExtentsOp::inferShapes(ShapeContext &context) {
  return context.addResult(getShape(getType()), inferElementType());
}

OpFoldResult ExtentsOp::fold(FoldAdaptor) { return getValues(); }

void ExtentsOp::lower(LoopBuilder &b) {
  storeExtents(b, getResult(), getValues().getValues());
}

// nn.shape

Type ShapeOp::inferElementType() { return getInt64(*this); }

LogicalResult ShapeOp::inferShapes(ShapeContext &context) {
  return context.addResult({getInput().getType().getRank()},
                           inferElementType());
}

OpFoldResult ShapeOp::fold(FoldAdaptor) {
  if (!isSettled(*this))
    return {};
  return foldToSymbolicValues(getType(), getShape(getInput()));
}

void ShapeOp::lower(LoopBuilder &b) {
  storeExtents(b, getResult(), getShape(getInput()));
}

// nn.iota

LogicalResult IotaOp::verify() {
  if (size_t rank = getShape().getValues().size(); rank != 1)
    return emitOpError() << "needs one extent, but has " << rank;
  return success();
}

Type IotaOp::inferElementType() { return getInt64(*this); }

LogicalResult IotaOp::inferShapes(ShapeContext &context) {
  return context.addResult(getShape().getValues(), inferElementType());
}

void IotaOp::lower(LoopBuilder &b) {
  b.forEach(getShape().getValues(), [&](ArrayRef<Expr> at) {
    b.store(getResult(), at, at[0].to(b.getI64Type()));
  });
}

// nn.bind

LogicalResult BindOp::inferShapes(ShapeContext &context) {
  TensorType type = getInput().getType();
  if (!type.hasStaticShape() || type.getElementType() != getInt64(*this) ||
      static_cast<size_t>(type.getNumElements()) != getSymbols().size())
    return context.fail("expected " + Twine(getSymbols().size()) +
                        " int64 values, but found " + describeType(type));
  return success();
}

// nn.custom

Type CustomOp::inferElementType() {
  return getElementTypeOrSelf(getOutputs().front());
}

LogicalResult CustomOp::inferShapes(ShapeContext &context) {
  auto &infer = cast<NNDialect>((*this)->getDialect())->inferCustomShapes;
  if (!infer)
    return context.fail("no shape rule is registered for the custom op '" +
                        getDomain() + "::" + getOpType() + "'");
  return infer(*this, context);
}
