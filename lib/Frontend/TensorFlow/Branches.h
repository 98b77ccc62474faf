// Finds the conditionals that Switch and Merge nodes spell out.

#ifndef TENON_FRONTEND_TENSORFLOW_BRANCHES_H
#define TENON_FRONTEND_TENSORFLOW_BRANCHES_H

#include "SourceGraph.h"
#include "llvm/ADT/StringSet.h"

namespace tenon::tf_frontend {

/// What a source graph does not say of the flow of control.
struct FlowFacts {
  /// For each node, by name, the nodes that must run before it.
  llvm::StringMap<SmallVector<StringRef, 1>> controlInputs;
  /// The bool constants of one element.
  llvm::StringMap<bool> flags;
  /// The tensors that the user feeds, whatever computes them.
  llvm::StringSet<> fed;
};

/// Gives each Merge that ends a conditional the inputs and subgraphs of an If.
/// If the condition is a constant, it becomes an Identity of the live input.
void recoverBranches(SourceGraph &graph, const FlowFacts &facts);

} // namespace tenon::tf_frontend

#endif // TENON_FRONTEND_TENSORFLOW_BRANCHES_H
