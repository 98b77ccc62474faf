// Cuts one node out of a model of any format. Library TenonFrontend.

#ifndef TENON_FRONTEND_SINGLENODE_H
#define TENON_FRONTEND_SINGLENODE_H

#include "tenon/Frontend/Frontend.h"

namespace tenon {

/// The tensors at the edges of a node.
struct NodePorts {
  struct Input {
    std::string name;
    /// 0 if the model does not tell the type and the rank.
    int32_t dtype = 0;
    /// A dynamic extent is -1.
    std::vector<int64_t> shape;
    /// Whether the nodes that compute it always give the same `value`.
    bool isConstant = false;
    HostTensor value;
  };

  /// Each once, without the model's stored constants.
  std::vector<Input> inputs;
  std::vector<std::string> outputs;
  /// The first output of each step: a stored graph may have several for a node.
  std::vector<std::string> steps;
  /// The made-up outputs by which a stored graph keeps its steps with effects.
  std::vector<std::string> effects;
};

/// Finds the node of that name. The nodes before it need not be supported, but
/// then only what the model records tells the types of its inputs.
FailureOr<NodePorts> findNodePorts(MLIRContext &context,
                                   const ImportRequest &request,
                                   StringRef nodeName);

/// Makes `request` import that node alone. Each input needs its `value` by now.
/// Those that are not constant become the model's inputs, in order, with the
/// types and shapes of their values. `ports` must outlive the request.
void isolateNode(ImportRequest &request, const NodePorts &ports);

} // namespace tenon

#endif // TENON_FRONTEND_SINGLENODE_H
