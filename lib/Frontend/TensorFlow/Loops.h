// The loops and branches of TensorFlow and TFLite, which may carry lists.

#ifndef TENON_FRONTEND_TENSORFLOW_LOOPS_H
#define TENON_FRONTEND_TENSORFLOW_LOOPS_H

#include "Ops.h"
#include "SourceGraph.h"
#include "tenon/Dialect/NN/ControlFlow.h"

namespace tenon::tf_frontend {

/// Notes, for `buildWhile`, the inputs of `loop` that its body gives back
/// unchanged. Those are not carried, so weights stay constants.
void markInvariants(MLIRContext &context, SourceNode &loop);

/// Runs the node's subgraph `body` on its inputs for as long as `toCondition`
/// makes true of the result of `cond`.
FailureOr<SmallVector<Value>>
buildWhile(Node &node, function_ref<TensorExpr(TensorExpr)> toCondition);

/// As `buildBundleIf`, but results may be lists.
FailureOr<SmallVector<Value>> buildListIf(GraphBuilder &graph, Value condition,
                                          nn::BranchBody thenBody,
                                          nn::BranchBody elseBody);

} // namespace tenon::tf_frontend

#endif // TENON_FRONTEND_TENSORFLOW_LOOPS_H
