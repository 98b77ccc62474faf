// What a source graph does not say of TensorFlow's flow of control.

#ifndef TENON_FRONTEND_TENSORFLOW_FLOW_H
#define TENON_FRONTEND_TENSORFLOW_FLOW_H

#include "tenon/Support/LLVM.h"
#include "llvm/ADT/StringSet.h"

#include <vector>

namespace tenon::tf_frontend {

struct FlowFacts {
  /// The checks that TensorFlow would run to compute `tensors`, along data and
  /// control edges. The search goes on only from tensors that `enters` accepts.
  std::vector<StringRef>
  findChecks(ArrayRef<StringRef> tensors,
             function_ref<bool(StringRef)> enters = nullptr) const;

  /// For each node, by name, the tensors that it reads, and the other nodes
  /// that must run before it.
  llvm::StringMap<SmallVector<StringRef>> dataInputs, controlInputs;
  /// The nodes that exist to end a bad run, and those that call such a node.
  llvm::StringSet<> checks;
  /// For each Enter, the loop that it leads into.
  llvm::StringMap<StringRef> frameNames;
  /// The bool constants of one element.
  llvm::StringMap<bool> flags;
  /// The tensors that the user feeds, whatever computes them.
  llvm::StringSet<> fed;
};

} // namespace tenon::tf_frontend

#endif // TENON_FRONTEND_TENSORFLOW_FLOW_H
