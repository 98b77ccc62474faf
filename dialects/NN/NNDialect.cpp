// The dialect's registration and hooks.

#include "mlir/IR/Builders.h"
#include "tenon/Dialect/NN/Parts.h"
#include "tenon/Dialect/NN/Precision.h"
#include "tenon/Dialect/NN/State.h"

using namespace tenon;
using namespace tenon::nn;

#include "tenon/Dialect/NN/NNDialect.cpp.inc"
#include "tenon/Dialect/NN/NNEnums.cpp.inc"
#include "tenon/Dialect/NN/NNInterfaces.cpp.inc"

void NNDialect::initialize() {
  registerAttributes();
  addOperations<
#define GET_OP_LIST
#include "tenon/Dialect/NN/NNOps.cpp.inc"
      >();
}

Operation *NNDialect::materializeConstant(OpBuilder &builder, Attribute value,
                                          Type type, Location loc) {
  if (auto extents = dyn_cast<ExtentsAttr>(value))
    return builder.create<ExtentsOp>(loc, type, extents);
  if (auto elements = dyn_cast<ElementsAttr>(value))
    return builder.create<ConstantOp>(loc, type, elements);
  return nullptr;
}

LogicalResult NNDialect::verifyOperationAttribute(Operation *op,
                                                  NamedAttribute attribute) {
  StringRef name = attribute.getName();
  if (name == nn::precisionAttrName &&
      (!isa<ConvOp, MatMulOp>(op) ||
       !llvm::is_contained({Precision::Int16, Precision::BFloat16},
                           getPrecision(op))))
    return op->emitOpError("needs to be a convolution or a matmul, with "
                           "\"int16\" or \"bfloat16\" in ")
           << name;
  if (name != NextNameAttrHelper::getNameStr())
    return success();
  auto next = dyn_cast<IntegerAttr>(attribute.getValue());
  if (!next || !next.getType().isSignlessInteger(64) || next.getInt() < 0)
    return emitError(op->getLoc())
           << "'" << name << "' must be an i64 that is not negative";
  return success();
}

static LogicalResult verifyPortAttribute(Operation *function,
                                         NamedAttribute attribute) {
  StringRef name = attribute.getName();
  if (name == stateAttrName || name == initialAttrName)
    return verifyStateAttribute(function, attribute);
  if (name != nameAttrName && name != partAttrName)
    return emitError(function->getLoc())
           << "'" << name << "' is not an attribute of an argument or a result";
  if (!isa<StringAttr>(attribute.getValue()))
    return emitError(function->getLoc())
           << "'" << name << "' must be a string, but is "
           << attribute.getValue();
  return success();
}

LogicalResult NNDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                  unsigned,
                                                  NamedAttribute attribute) {
  return verifyPortAttribute(op, attribute);
}

LogicalResult NNDialect::verifyRegionResultAttribute(Operation *op, unsigned,
                                                     unsigned,
                                                     NamedAttribute attribute) {
  return verifyPortAttribute(op, attribute);
}

bool nn::canFail(Operation *op) {
  // A region may hold any code.
  return isa<FFTOp, GatherElementsOp, GatherOp, ScatterOp>(op) ||
         op->getNumRegions() != 0 ||
         (isa<DivOp, RemOp>(op) &&
          isa<IntegerType>(getElementTypeOrSelf(op->getResult(0))));
}
