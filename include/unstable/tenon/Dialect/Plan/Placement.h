// Where ops run and where tensors live.

#ifndef TENON_DIALECT_PLAN_PLACEMENT_H
#define TENON_DIALECT_PLAN_PLACEMENT_H

#include "mlir/IR/BuiltinOps.h"
#include "tenon/Dialect/Plan/Plan.h"

namespace tenon::plan {

constexpr StringLiteral cpuDevice = "cpu";

StringRef getDevice(Operation *op);
/// The device whose memory holds `tensor`. A constant is on every device.
bool livesOn(Value tensor, StringRef device);
/// The device in whose memory an operand must be, unless it is a capture. A
/// graph's result, and so what a loop carries, may stay on an accelerator.
StringRef getNeededDevice(OpOperand &use);
void setDevice(Operation *op, StringRef device);

/// The device other than the CPU that has kernels in `module`, or "".
StringRef findAccelerator(ModuleOp module);

/// The tensor whose memory `tensor` shares through reshapes.
Value skipReshapes(Value tensor);

/// The operands of `op` that it passes to a body as they are.
MutableArrayRef<OpOperand> getCaptureOperands(Operation *op);
/// The arguments that stand for such an operand, one in each body.
SmallVector<BlockArgument, 2> getCaptureArguments(OpOperand &capture);

/// Asks for all ops that come of these source nodes to run on `device`. Unlike
/// an attribute of an op, the request outlives every rewrite.
void pin(ModuleOp module, ArrayRef<StringRef> nodes, StringRef device);
/// As above, for the nodes of `op`, or for the op itself if it has none.
void pin(Operation *op, StringRef device);

} // namespace tenon::plan

#endif // TENON_DIALECT_PLAN_PLACEMENT_H
