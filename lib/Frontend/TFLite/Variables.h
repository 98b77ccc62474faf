// TFLite's variable tensors and resource variables, as a session's state.

#ifndef TENON_FRONTEND_TFLITE_VARIABLES_H
#define TENON_FRONTEND_TFLITE_VARIABLES_H

#include "SourceGraph.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringSet.h"

namespace tenon::tflite_frontend {

/// The attribute that gives the output in which a recurrent layer leaves the
/// next value of the variable tensor that is its input `index`.
inline std::string getNextStateAttr(size_t index) {
  return joinText("input", index, ".next");
}

/// Rewrites the ops on resource variables in a model's own graph, whose nodes
/// are in the order in which they run.
class ResourceVariables {
public:
  ResourceVariables(MLIRContext &context, SourceGraph &graph);

  /// Takes the first values from the graph that a CALL_ONCE runs. `handles`
  /// gives the variable's name for the output of each VAR_HANDLE.
  Result<> initialize(const SourceGraph &initializer,
                      const llvm::StringMap<std::string> &handles);
  /// Leaves only copies in place of the ops. A variable that the graph assigns
  /// becomes a state, and any other a constant. `declare` gives a tensor's
  /// type.
  Result<> rewrite(const llvm::StringMap<std::string> &handles,
                   function_ref<DeclaredTensor(StringRef)> declare);

private:
  struct Variable {
    /// The tensors with its value at the start of a run, and by now.
    StringRef first, current;
    DeclaredTensor type;
    std::function<Result<ElementsAttr>()> readInitial;
  };

  StringRef claim(StringRef wanted);

  MLIRContext &context;
  SourceGraph &graph;
  llvm::StringSet<> taken;
  llvm::MapVector<StringRef, Variable> variables;
};

} // namespace tenon::tflite_frontend

#endif // TENON_FRONTEND_TFLITE_VARIABLES_H
