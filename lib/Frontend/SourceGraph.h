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
};

struct SourceConstant {
  StringRef name;
  /// Called at most once, and only if the constant is needed.
  std::function<Result<ElementsAttr>()> read;
};

struct SourceNode {
  StringRef name, opType, domain;
  int64_t version = 1;
  /// An empty name stands for one that is left out.
  SmallVector<StringRef> inputs, outputs;
  /// The tensors around the node that its subgraphs read.
  SmallVector<StringRef, 0> captures;
  /// The nodes of its subgraphs, so that unsupported ones can be listed.
  std::vector<SourceNode> nested;
  /// What to say if no parser reads the op, where the format knows better.
  StringRef unsupportedReason;
  /// Validates the node, and fills in its attributes and their defaults. Called
  /// at most once, and only if the node is needed.
  std::function<Result<>(Node::Description &)> readAttributes;
};

/// The reader owns the strings.
struct SourceGraph {
  StringRef format;
  std::vector<DeclaredTensor> inputs;
  std::vector<StringRef> outputs;
  /// Recorded types of computed tensors. Inference overrules them.
  std::vector<DeclaredTensor> hints;
  std::vector<SourceConstant> constants;
  std::vector<SourceNode> nodes;
};

/// Builds the part of `graph` that the request's outputs need, with the
/// context's node parsers. Gives null after an error.
OwningOpRef<ModuleOp> importGraph(MLIRContext &context,
                                  const SourceGraph &graph,
                                  const ImportRequest &request);

} // namespace tenon

#endif // TENON_FRONTEND_SOURCEGRAPH_H
