// Turns inputs and outputs of a source graph into a session's state.

#ifndef TENON_FRONTEND_STATEPAIRS_H
#define TENON_FRONTEND_STATEPAIRS_H

#include "SourceGraph.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {

inline bool asksForStates(const ImportRequest &request) {
  return request.findsStates || !request.states.empty();
}

/// Adds the request's pairs to `graph.states`, and drops those that a cut graph
/// does not need. The next values become the last outputs of both arguments.
LogicalResult pairStates(MLIRContext &context, SourceGraph &graph,
                         ImportRequest &request, bool isCut);

/// Imports the graph as a function of its states too.
using PlainImport = function_ref<OwningOpRef<ModuleOp>(const ImportRequest &)>;

/// Imports a graph that has been through `pairStates`. It works out the shape
/// that each state starts with, and the axis along which it grows.
OwningOpRef<ModuleOp> importStates(const SourceGraph &graph,
                                   const ImportRequest &request,
                                   PlainImport import);

/// Puts the arguments and results that have `nn.state` after the others.
void moveStatesLast(func::FuncOp main);

} // namespace tenon

#endif // TENON_FRONTEND_STATEPAIRS_H
