// Imports the nodes of one graph: the model's, a subgraph or a function's body.

#ifndef TENON_FRONTEND_GRAPHSCOPE_H
#define TENON_FRONTEND_GRAPHSCOPE_H

#include "GraphIndex.h"

namespace tenon {

class GraphScope {
public:
  /// Ops are built at `builder`'s insertion point.
  GraphScope(OpBuilder &builder, const SourceGraph &graph,
             const ImportRequest &request, GraphIndex::Naming naming = {},
             int depth = 0)
      : builder(builder), graph(graph), request(request),
        index(*builder.getContext(), graph, std::move(naming)), depth(depth) {}

  GraphIndex &getIndex() { return index; }

  /// Reports every op that cannot be read among `nodes`, their subgraphs and
  /// the local functions that they call.
  LogicalResult checkSupport(ArrayRef<const SourceNode *> nodes);
  /// The graph's inputs must have their values.
  LogicalResult importNodes(ArrayRef<const SourceNode *> nodes);
  /// The value of a tensor that is imported, or of a constant. Null after an
  /// error.
  Value getValue(StringRef name, const SourceNode *reader = nullptr);

private:
  using Capture = std::pair<StringRef, Value>;

  const NodeParser *findParser(const SourceNode &node,
                               bool hasBundles = false) const;
  std::string explainUnsupported(const SourceNode &node) const;
  void reportUnsupported(Location loc, UnsupportedOp op);

  LogicalResult importNode(const SourceNode &source);
  LogicalResult refuseBundle(const SourceNode &source, ArrayRef<Value> inputs);
  LogicalResult parseNode(const SourceNode &source, const NodeParser &parser,
                          ArrayRef<Value> inputs, ArrayRef<Capture> captures);
  LogicalResult inlineBody(const SourceNode &source, ArrayRef<Value> inputs);
  /// Imports the whole of an inner graph, and returns the values of `outputs`.
  FailureOr<SmallVector<Value>> importInner(ArrayRef<Value> inputs,
                                            ArrayRef<Capture> captures,
                                            ArrayRef<StringRef> outputs);

  OpBuilder &builder;
  const SourceGraph &graph;
  const ImportRequest &request;
  GraphIndex index;
  /// The number of graphs around this one.
  int depth;
};

} // namespace tenon

#endif // TENON_FRONTEND_GRAPHSCOPE_H
