// The ml dialect's registration, and the generated half of its ops.

#include "tenon/Dialect/ML/ML.h"

#include "mlir/IR/Builders.h"

using namespace tenon;
using namespace tenon::ml;

#include "tenon/Dialect/ML/MLDialect.cpp.inc"

#define GET_OP_CLASSES
#include "tenon/Dialect/ML/MLOps.cpp.inc"

void MLDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "tenon/Dialect/ML/MLOps.cpp.inc"
      >();
}
