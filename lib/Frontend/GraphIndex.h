// Resolves the names of a source graph, and orders the nodes that are needed.

#ifndef TENON_FRONTEND_GRAPHINDEX_H
#define TENON_FRONTEND_GRAPHINDEX_H

#include "SourceGraph.h"

#include "llvm/ADT/StringMap.h"

namespace tenon {

class GraphIndex {
public:
  struct Tensor {
    /// Exactly one of these three defines the tensor.
    const DeclaredTensor *input = nullptr;
    const SourceConstant *constant = nullptr;
    const SourceNode *node = nullptr;
    /// Whether it is an output, or a scheduled node reads it.
    bool isUsed = false;
    /// Null until the tensor is imported.
    Value value;
  };

  GraphIndex(MLIRContext &context, const SourceGraph &graph)
      : context(context), graph(graph) {}

  /// Fails if a name is defined twice.
  LogicalResult defineTensors();

  /// Returns the nodes that `outputs` need, each after those that it reads. A
  /// graph that is in order keeps its order.
  FailureOr<std::vector<const SourceNode *>>
  schedule(ArrayRef<StringRef> outputs);

  /// Null if nothing defines the name.
  Tensor *find(StringRef name);
  Location getLoc(const SourceNode &node) const;

private:
  enum class State : uint8_t { Unseen, Open, Done };

  LogicalResult define(StringRef name, const Tensor &tensor);
  /// Appends to `order` the unseen nodes that `root` needs, and then `root`.
  LogicalResult visit(const SourceNode &root,
                      std::vector<const SourceNode *> &order);
  std::string describeSource(const Tensor &tensor) const;

  MLIRContext &context;
  const SourceGraph &graph;
  llvm::StringMap<Tensor> tensors;
  DenseMap<const SourceNode *, State> states;
};

} // namespace tenon

#endif // TENON_FRONTEND_GRAPHINDEX_H
