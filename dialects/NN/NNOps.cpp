// The generated half of the ops, alone in a file because it compiles slowly.

#include "mlir/IR/Builders.h"
#include "tenon/Dialect/NN/NN.h"

using namespace tenon;

#define GET_OP_CLASSES
#include "tenon/Dialect/NN/NNOps.cpp.inc"
