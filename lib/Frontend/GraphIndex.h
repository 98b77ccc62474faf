// Resolves the names of a source graph, and orders the nodes that are needed.

#ifndef TENON_FRONTEND_GRAPHINDEX_H
#define TENON_FRONTEND_GRAPHINDEX_H

#include "SourceGraph.h"

#include "llvm/ADT/StringMap.h"

namespace tenon {

class GraphIndex {
public:
  struct Tensor {
    /// One of these three defines the tensor, unless it is captured.
    const DeclaredTensor *input = nullptr;
    const SourceConstant *constant = nullptr;
    const SourceNode *node = nullptr;
    /// Whether it is an output, or a scheduled node reads it.
    bool isUsed = false;
    bool isOutput = false;
    /// How often nodes that are not yet imported read it.
    size_t readsLeft = 0;
    /// Null until the tensor is imported.
    Value value;

    bool isLive() const { return isOutput || readsLeft; }
  };

  /// How errors name the nodes of a graph.
  struct Naming {
    /// In a local function, the calls that lead there, as in "outer/inner/".
    std::string prefix;
    /// In a format's own definition of an op, the user's node.
    std::optional<Location> standsFor;
  };

  GraphIndex(MLIRContext &context, const SourceGraph &graph, Naming naming)
      : context(context), graph(graph), naming(std::move(naming)) {}

  /// Fails if a name is defined twice.
  LogicalResult defineTensors();

  /// Makes a value of an outer graph visible, unless its name is taken.
  void capture(StringRef name, Value value) {
    tensors.try_emplace(name, Tensor{.value = value});
  }

  /// Returns the nodes that the graph's checks and then `outputs` need, each
  /// after those that it reads. Otherwise a graph that is in order stays so.
  FailureOr<std::vector<const SourceNode *>>
  schedule(ArrayRef<StringRef> outputs,
           function_ref<bool(const SourceNode &)> mustRun);

  /// Null if nothing defines the name.
  Tensor *find(StringRef name);
  const Naming &getNaming() const { return naming; }
  Location getLoc(const SourceNode &node) const {
    return getLoc(context, node, naming.prefix, naming.standsFor);
  }
  static Location getLoc(MLIRContext &context, const SourceNode &node,
                         StringRef prefix,
                         std::optional<Location> standsFor = {});

private:
  enum class State : uint8_t { Unseen, Open, Done };

  LogicalResult define(StringRef name, const Tensor &tensor);
  /// Appends to `order` the unseen nodes that `root` needs, and then `root`.
  LogicalResult visit(const SourceNode &root,
                      std::vector<const SourceNode *> &order);
  std::string describeSource(const Tensor &tensor) const;

  MLIRContext &context;
  const SourceGraph &graph;
  Naming naming;
  llvm::StringMap<Tensor> tensors;
  DenseMap<const SourceNode *, State> states;
};

} // namespace tenon

#endif // TENON_FRONTEND_GRAPHINDEX_H
