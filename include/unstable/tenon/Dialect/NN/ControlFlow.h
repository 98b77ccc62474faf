// Branches and loops, and the other ops that the host code runs itself.

#ifndef TENON_DIALECT_NN_CONTROLFLOW_H
#define TENON_DIALECT_NN_CONTROLFLOW_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tenon/Dialect/NN/GraphBuilder.h"

namespace tenon::nn {

using BranchBody = function_ref<FailureOr<SmallVector<Value>>(GraphBuilder &)>;

/// Builds an `nn.if` on a bool tensor of one element. The bodies may use any
/// value from around it. Their results must agree in type and rank; an extent
/// in which they differ becomes a new symbol.
FailureOr<SmallVector<Value>> buildIf(GraphBuilder &graph, Value condition,
                                      BranchBody thenBody, BranchBody elseBody);

/// What one iteration gives.
struct LoopStep {
  /// Whether to go on, as a bool tensor of one element. Null means yes.
  Value condition;
  SmallVector<Value> carried;
  /// Values to collect along a new first axis.
  SmallVector<Value> stacked;
};

/// `iteration` is an int64 scalar that counts from 0.
using LoopBody = function_ref<FailureOr<LoopStep>(
    GraphBuilder &, Value iteration, ArrayRef<Value> carried)>;

/// Builds an `nn.loop`, and gives the last carried values, then the stacked
/// ones. A null `tripCount` means no limit, and a null `condition` means true.
///
/// A carried value keeps its type and rank. If one of its extents changes, that
/// becomes a new symbol and `body` is called again; all that the earlier call
/// built inside the loop is erased.
FailureOr<SmallVector<Value>> buildLoop(GraphBuilder &graph, Value tripCount,
                                        Value condition,
                                        ArrayRef<Value> initial, LoopBody body);

/// Whether `op` is run by the host code, and so needs no kernel.
bool isHostOp(Operation *op);

/// The symbols to which `op` gives a value.
SmallVector<StringRef> getBoundSymbols(Operation *op);

/// The functions that `op` runs. One that does not exist is null.
SmallVector<func::FuncOp, 2> getBodies(Operation *op);

/// The operands that `op` passes on unchanged, as each body's last arguments.
OperandRange getCaptures(Operation *op);

/// Copies the captures that are constants into the bodies, where weights can be
/// folded and packed.
void sinkConstants(Operation *op);

} // namespace tenon::nn

#endif // TENON_DIALECT_NN_CONTROLFLOW_H
