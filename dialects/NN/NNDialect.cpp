// The dialect's registration and hooks.

#include "mlir/IR/Builders.h"
#include "tenon/Dialect/NN/NN.h"

using namespace tenon;
using namespace tenon::nn;

#include "tenon/Dialect/NN/NNDialect.cpp.inc"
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

bool nn::canFail(Operation *op) {
  // A region may hold any code.
  return isa<GatherOp, ScatterOp>(op) || op->getNumRegions() != 0 ||
         (isa<DivOp, RemOp>(op) &&
          isa<IntegerType>(getElementTypeOrSelf(op->getResult(0))));
}
