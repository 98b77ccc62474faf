// Finds the conditionals that Switch and Merge nodes spell out.

#ifndef TENON_FRONTEND_TENSORFLOW_BRANCHES_H
#define TENON_FRONTEND_TENSORFLOW_BRANCHES_H

#include "Flow.h"
#include "SourceGraph.h"

namespace tenon::tf_frontend {

/// Gives each Merge that ends a conditional the inputs and subgraphs of an If.
/// If the condition is a constant, it becomes an Identity of the live input.
/// Afterwards no edge in `facts` leads from such a Merge into a branch.
void recoverBranches(SourceGraph &graph, FlowFacts &facts);

/// Each Merge has its own copy of the nodes before it. Gives an error if that
/// makes a custom or random op of the imported `module` run twice.
LogicalResult checkCopies(ModuleOp module);

} // namespace tenon::tf_frontend

#endif // TENON_FRONTEND_TENSORFLOW_BRANCHES_H
