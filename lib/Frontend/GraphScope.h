// Imports the nodes of one graph: the model's, a subgraph or a function's body.

#ifndef TENON_FRONTEND_GRAPHSCOPE_H
#define TENON_FRONTEND_GRAPHSCOPE_H

#include "GraphIndex.h"
#include "tenon/Support/Limits.h"

namespace tenon {
class Variants;

/// Fails, with words that follow a tensor's name, if a tensor of this shape
/// would pass the limit on rank or on size.
Result<> checkLimits(ArrayRef<nn::Extent> shape);

class GraphScope {
public:
  /// Ops are built at `builder`'s insertion point.
  GraphScope(OpBuilder &builder, const SourceGraph &graph,
             const ImportRequest &request, GraphIndex::Naming naming = {},
             GraphScope *outer = nullptr)
      : builder(builder), graph(graph), request(request),
        index(*builder.getContext(), graph, std::move(naming)), outer(outer),
        root(outer ? outer->root : *this), depth(outer ? outer->depth + 1 : 0) {
  }

  GraphIndex &getIndex() { return index; }

  /// The nodes that `outputs` need. Unless the user has cut the graph, also
  /// those that may hold a custom op, whose kernel may have effects.
  FailureOr<std::vector<const SourceNode *>>
  schedule(ArrayRef<StringRef> outputs, bool isCut = false);
  /// Reports every op that cannot be read among `nodes`, their subgraphs, the
  /// local functions that they call, and the nodes with no outputs. If the
  /// request asks for a list of them, it is `importNodes` that fails.
  LogicalResult checkSupport(ArrayRef<const SourceNode *> nodes);
  /// The graph's inputs must have their values, unless the request asks for a
  /// list of what is not supported. It then goes on past each node that fails.
  LogicalResult importNodes(ArrayRef<const SourceNode *> nodes);
  /// The value of a tensor that is imported, or of a constant. Null after an
  /// error.
  Value getValue(StringRef name, const SourceNode *reader = nullptr);

private:
  using Capture = std::pair<StringRef, Value>;

  const NodeParser *findParser(const SourceNode &node,
                               bool hasBundles = false) const;
  bool mayHoldCustomOp(const SourceNode &node) const;
  std::string explainUnsupported(const SourceNode &node) const;
  LogicalResult surveyNodes(ArrayRef<const SourceNode *> nodes);

  /// Checks a tensor that `node` reads or gives.
  LogicalResult requireLimits(const SourceNode &node, StringRef name,
                              Value value);
  LogicalResult importNode(const SourceNode &source);
  /// These give a value for each output that is used, and null for the others.
  FailureOr<SmallVector<Value>> buildNode(const SourceNode &source,
                                          ArrayRef<Value> operands);
  FailureOr<SmallVector<Value>> parseNode(const SourceNode &source,
                                          const NodeParser &parser,
                                          ArrayRef<Value> inputs,
                                          ArrayRef<Capture> captures);
  FailureOr<SmallVector<Value>> inlineBody(const SourceNode &source,
                                           ArrayRef<Value> inputs);
  LogicalResult refuseBundle(const SourceNode &source, ArrayRef<Value> inputs);
  /// Imports the whole of an inner graph, and returns the values of `outputs`.
  FailureOr<SmallVector<Value>> importInner(ArrayRef<Value> inputs,
                                            ArrayRef<Capture> captures,
                                            ArrayRef<StringRef> outputs);

  OpBuilder &builder;
  const SourceGraph &graph;
  const ImportRequest &request;
  GraphIndex index;
  /// What `schedule` was told.
  SmallVector<StringRef> scheduledOutputs;
  bool isWhole = true;
  /// Set while nodes are imported.
  Variants *variants = nullptr;
  GraphScope *outer;
  /// That of the model's own graph.
  GraphScope &root;
  /// The number of graphs around this one.
  int depth;
  /// In the root, the inner nodes so far. A loop imports its body again until
  /// its shapes settle, so nested loops multiply them.
  limits::Expansion expansion;
  /// In the root, the nodes that a survey has seen fail.
  DenseMap<Location, const SourceNode *> failedNodes;
};

} // namespace tenon

#endif // TENON_FRONTEND_GRAPHSCOPE_H
