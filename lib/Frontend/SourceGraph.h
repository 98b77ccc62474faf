// A model as a format's reader describes it: names, in any order. Everything
// from there to `@main` is the same for all formats.

#ifndef TENON_FRONTEND_SOURCEGRAPH_H
#define TENON_FRONTEND_SOURCEGRAPH_H

#include "tenon/Registry/Import.h"
#include "tenon/Registry/Node.h"
#include "tenon/Registry/Registry.h"
#include "tenon/Support/Result.h"

namespace tenon {

/// What a model says of a tensor's type.
struct DeclaredTensor {
  StringRef name;
  /// NumPy's name for the element type, or a phrase for any other type. Empty
  /// if the model does not say.
  std::string dtype;
  /// Absent if not even the rank is stated.
  std::optional<std::vector<Dimension>> shape;
  /// The above may describe what an optional holds, or a sequence's members.
  bool isOptional = false, isSequence = false;
  /// For a map, "int64" or "string". It is then a list of values of `dtype`.
  std::string keyType;

  bool isPlain() const {
    return !isOptional && !isSequence && dtype != "string" && keyType.empty();
  }
  /// A sequence is stored in the same form whatever its members' rank.
  bool lacksRank() const { return !shape && !isSequence; }
};

struct SourceConstant {
  StringRef name;
  /// Called only if the constant is needed, and perhaps several times. Strings
  /// are a DenseStringElementsAttr.
  std::function<Result<ElementsAttr>()> read;
};

/// An input that a session keeps between runs, and the tensor that replaces it.
struct SourceState {
  StringRef input, output;
  /// If set, gives the first value, or one element that fills it. The default
  /// is zeros.
  std::function<Result<ElementsAttr>()> readInitial;
};

struct SourceGraph;

struct SourceNode {
  StringRef name, opType, domain;
  int64_t version = 1;
  /// An empty name stands for one that is left out.
  SmallVector<StringRef> inputs, outputs;
  /// The tensors around the node that its subgraphs read.
  SmallVector<StringRef, 0> captures;
  std::vector<SourceGraph> subgraphs;
  /// Validates the node, and fills in its attributes and their defaults. Called
  /// only if the node is needed, and perhaps several times.
  std::function<Result<>(Node::Description &)> readAttributes;
  /// If set, gives the graph that defines the op, for when no parser reads it.
  /// Its inputs are those that the node does not leave out. `types` are those
  /// of the node's inputs, and null for one that is left out.
  std::function<Result<const SourceGraph *>(ArrayRef<Type> types)> readBody;
  /// Whether the body is the model's own and not the format's. It then needs no
  /// types, and errors name its nodes.
  bool isLocalFunction = false;
};

/// The reader owns the strings.
struct SourceGraph {
  StringRef format;
  /// For a subgraph, the name of its attribute.
  StringRef name;
  std::vector<DeclaredTensor> inputs;
  std::vector<StringRef> outputs;
  /// Recorded types of computed tensors. Inference overrules them.
  std::vector<DeclaredTensor> hints;
  /// Whether the nodes of its branches are also among `nodes`, so that one
  /// which no output needs must not run.
  bool listsBranches = false;
  std::vector<SourceConstant> constants;
  std::vector<SourceNode> nodes;
  /// An output of each node that must run even if nothing reads it, such as an
  /// assertion. One that no node computes any more is skipped.
  std::vector<StringRef> checks;
  /// The constants that are only defaults: a run may give other values. It
  /// counts only in the model's own graph.
  std::vector<DeclaredTensor> overridable;
  /// Those that the format defines, whose inputs are among `inputs`. They too
  /// count only in the model's own graph.
  std::vector<SourceState> states;
};

/// Builds the part of `graph` that the request's outputs need, with the
/// context's node parsers. Gives null after an error.
OwningOpRef<ModuleOp> importGraph(MLIRContext &context,
                                  const SourceGraph &graph,
                                  const ImportRequest &request);

} // namespace tenon

#endif // TENON_FRONTEND_SOURCEGRAPH_H
