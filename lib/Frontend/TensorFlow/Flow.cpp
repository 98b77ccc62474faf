// Finds the checks that a part of a graph runs.

#include "Flow.h"

#include "llvm/ADT/SetVector.h"

using namespace tenon;
using namespace tenon::tf_frontend;

std::vector<StringRef>
FlowFacts::findChecks(ArrayRef<StringRef> tensors,
                      function_ref<bool(StringRef)> enters) const {
  std::vector<StringRef> found;
  llvm::SetVector<StringRef> reached(tensors.begin(), tensors.end());
  llvm::StringSet<> nodes;
  for (size_t i = 0; i < reached.size(); ++i) {
    StringRef tensor = reached[i], node = tensor.split(':').first;
    if (fed.contains(tensor) || (enters && !enters(tensor)) ||
        !nodes.insert(node).second)
      continue;
    if (checks.contains(node))
      found.push_back(node);
    reached.insert_range(dataInputs.lookup(node));
    reached.insert_range(controlInputs.lookup(node));
  }
  return found;
}
