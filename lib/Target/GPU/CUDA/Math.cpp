// The math functions for PTX, where there is no library to call.
//
// exp, erf, erfc and tanh of float32 are those of the CPU. The rest compute in
// float64, and so round well to float32.

#include "tenon/CodeGen/Math.h"
#include "CUDA.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace tenon;
using namespace tenon::accel;

bool accel::isLibraryCall(Operation *op) {
  return isa<arith::RemFOp>(op) ||
         (isa<math::MathDialect>(op->getDialect()) &&
          !isa<math::AbsFOp, math::AbsIOp, math::CeilOp, math::CopySignOp,
               math::FloorOp, math::FmaOp, math::RoundEvenOp, math::RoundOp,
               math::RsqrtOp, math::SqrtOp, math::TruncOp>(op));
}

void accel::expandMath(DeviceBuilder &b, gpu::GPUFuncOp function) {
  expandFloatMath(b, function, b.getF32Type());
  function.walk([&](Operation *op) {
    if (!isLibraryCall(op))
      return;
    b.setInsertionPoint(op);
    if (Value result = codegen::computeMath(b, op, b.getF64Type())) {
      op->getResult(0).replaceAllUsesWith(result);
      op->erase();
    }
  });
}
