// Copies the body of a structured op into a loops.nest.

#include "Structured.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Transforms/RegionUtils.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "tenon/Dialect/Loops/Loops.h"
#include "tenon/Dialect/NN/NarrowFloats.h"

using namespace tenon;
using namespace tenon::raising;

namespace {
class NestBuilder {
public:
  NestBuilder(Translator &t, const Structured &op)
      : t(t), op(op), loc(t.getGraph().getLoc()), body(&region.emplaceBlock()),
        b(loc.getContext()) {
    b.setInsertionPointToEnd(body);
  }

  Results build();

private:
  Value addInput(Value tensor, bool isMapped);
  Value addExtent(const Extent &extent);
  Value convert(Value scalar, Type type);
  void addOperand(const Structured::Operand &operand);
  void bringInside(Value value);
  void copyBody(ArrayRef<Value> indices);
  void widenHalves();

  Translator &t;
  const Structured &op;
  Location loc;
  Region region;
  Block *body;
  OpBuilder b;
  SmallVector<Value> inputs;
  SmallVector<AffineMap> inputMaps;
  Shape extents;
  /// What stands in the new body for each value of the source.
  IRMapping inside;
};
} // namespace

Value NestBuilder::addInput(Value tensor, bool isMapped) {
  Type type = tensor.getType();
  if (nn::isHalf(getElementTypeOrSelf(type)))
    tensor = t.widen(tensor);
  inputs.push_back(tensor);
  return body->insertArgument(
      inputs.size() - 1,
      isMapped ? getElementTypeOrSelf(type) : tensor.getType(), loc);
}

Value NestBuilder::addExtent(const Extent &extent) {
  extents.push_back(extent);
  return body->addArgument(b.getIndexType(), loc);
}

/// Between `index`, which no tensor holds, and an integer.
Value NestBuilder::convert(Value scalar, Type type) {
  if (scalar.getType().isIndex() == type.isIndex())
    return scalar;
  return b.create<arith::IndexCastOp>(loc, type, scalar);
}

void NestBuilder::addOperand(const Structured::Operand &operand) {
  Value tensor = operand.tensor;
  AffineMap map = operand.map;
  if (Value scalar = getFillValue(tensor)) {
    tensor = scalar;
    map = AffineMap::get(map.getNumDims(), 0, loc.getContext());
  }
  inputMaps.push_back(map);
  Value element = addInput(tensor, /*isMapped=*/true);
  if (operand.argument)
    inside.map(operand.argument, convert(element, operand.argument.getType()));
}

void NestBuilder::bringInside(Value value) {
  Type type = value.getType();
  if (auto constant = value.getDefiningOp<arith::ConstantOp>();
      constant && !isa<ShapedType>(type)) {
    b.clone(*constant, inside);
    return;
  }
  Value tensor = t.get(value);
  if (isa<ShapedType>(type))
    return inside.map(value, addInput(tensor, /*isMapped=*/false));
  if (std::optional<Extent> extent = getSymbolic(tensor))
    return inside.map(value, convert(addExtent(*extent), type));
  Value scalar = b.create<tensor::ExtractOp>(
      loc, getElementTypeOrSelf(tensor), addInput(tensor, false), ValueRange());
  inside.map(value, convert(scalar, type));
}

void NestBuilder::copyBody(ArrayRef<Value> indices) {
  for (Operation &source : op.body.without_terminator())
    b.clone(source, inside);
  SmallVector<Value> results;
  for (auto [value, initial] :
       llvm::zip(op.body.back().getOperands(), op.initial))
    results.push_back(
        convert(inside.lookup(value), getElementTypeOrSelf(initial.tensor)));
  b.create<loops::YieldOp>(loc, results);

  body->walk([&](Operation *copy) {
    Value replacement;
    b.setInsertionPoint(copy);
    if (auto index = dyn_cast<linalg::IndexOp>(copy)) {
      replacement = indices[index.getDim()];
    } else if (auto dim = dyn_cast<tensor::DimOp>(copy)) {
      std::optional<int64_t> axis = dim.getConstantIndex();
      if (axis && nn::hasKnownShape(dim.getSource()) &&
          size_t(*axis) < nn::getShape(dim.getSource()).size())
        replacement = addExtent(nn::getShape(dim.getSource())[*axis]);
    } else if (auto read = dyn_cast<tensor::ExtractOp>(copy);
               read && read.getType().isIndex()) {
      replacement = convert(
          b.create<tensor::ExtractOp>(loc, read.getTensor(), read.getIndices()),
          read.getType());
    }
    if (replacement) {
      copy->getResult(0).replaceAllUsesWith(replacement);
      copy->erase();
    }
  });
}

/// Makes the body compute in float32 what it stores as 16-bit floats. What
/// depends on their bits or their rounding is left for the verifier to refuse.
void NestBuilder::widenHalves() {
  Type f32 = b.getF32Type();
  auto widen = [&](Value value) {
    if (nn::isHalf(value.getType()))
      value.setType(f32);
  };
  WalkResult search = body->walk([](Operation *copy) {
    bool isExact = isa<arith::BitcastOp>(copy) ||
                   (isa<arith::ExtFOp>(copy) &&
                    copy->getOperand(0).getDefiningOp<arith::TruncFOp>());
    return WalkResult(success(
        !isExact || (llvm::none_of(copy->getOperandTypes(), nn::isHalf) &&
                     llvm::none_of(copy->getResultTypes(), nn::isHalf))));
  });
  if (search.wasInterrupted())
    return;
  region.walk(
      [&](Block *block) { llvm::for_each(block->getArguments(), widen); });
  body->walk([&](Operation *copy) {
    if (auto constant = dyn_cast<arith::ConstantOp>(copy);
        constant && nn::isHalf(constant.getType()))
      constant.setValueAttr(b.getFloatAttr(
          f32, cast<FloatAttr>(constant.getValue()).getValueAsDouble()));
    llvm::for_each(copy->getResults(), widen);
    if (isa<arith::ExtFOp, arith::TruncFOp>(copy) &&
        copy->getOperand(0).getType() == copy->getResult(0).getType()) {
      copy->replaceAllUsesWith(copy->getOperands());
      copy->erase();
    }
  });
}

Results NestBuilder::build() {
  MLIRContext *context = loc.getContext();
  context->loadDialect<arith::ArithDialect, loops::LoopsDialect,
                       tensor::TensorDialect>();
  SmallVector<AffineMap> resultMaps;
  for (const Structured::Operand &initial : op.initial) {
    resultMaps.push_back(initial.map);
    addOperand(initial);
  }
  SmallVector<Type> types(ValueRange(inputs).getTypes());
  for (const Structured::Operand &input : op.inputs)
    addOperand(input);
  SmallVector<Value> indices;
  for (size_t i = 0; i < op.sizes.size(); ++i)
    indices.push_back(body->addArgument(b.getIndexType(), loc));
  inside.map(op.indices, indices);
  SetVector<Value> outer;
  getUsedValuesDefinedAbove(*op.body.getParent(), outer);
  for (Value value : outer)
    bringInside(value);
  copyBody(indices);
  widenHalves();

  auto nest = t.getGraph().getBuilder().create<loops::NestOp>(
      loc, types, inputs, nn::ExtentsAttr::get(context, op.sizes),
      nn::ExtentsAttr::get(context, extents),
      b.getAffineMapArrayAttr(inputMaps), b.getAffineMapArrayAttr(resultMaps));
  nest.getRegion().takeBody(region);
  // LLVM has no instructions for these.
  for (auto *populate : {populateAffineToStdConversionPatterns,
                         arith::populateCeilFloorDivExpandOpsPatterns}) {
    RewritePatternSet patterns(context);
    populate(patterns);
    walkAndApplyPatterns(nest, std::move(patterns));
  }
  if (failed(verify(nest)) || failed(nn::inferResultTypes(nest)))
    return failure();
  SmallVector<Value> results;
  for (auto [result, initial] : llvm::zip(nest.getResults(), op.initial)) {
    if (nn::getShape(result) != nn::getShape(initial.tensor))
      return toResults(t.fail("it writes only a part of its destination"));
    results.push_back(t.narrow(result, getElementTypeOrSelf(initial.tensor)));
  }
  return results;
}

Results raising::buildNest(Translator &t, const Structured &op) {
  return NestBuilder(t, op).build();
}
