// What a model parser is asked to read.

#ifndef TENON_REGISTRY_IMPORT_H
#define TENON_REGISTRY_IMPORT_H

#include "tenon/TensorIO/TensorIO.h"

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tenon {
struct CompiledModel;
struct ModelMetadata;
struct SourceGraph;

/// One extent of an input, as a model or a user states it.
struct Dimension {
  /// Absent if the extent is dynamic.
  std::optional<int64_t> size;
  /// Dynamic extents of one name are equal. One with no name is like no other.
  std::string name;
};

/// Replaces the shape that the model declares for an input.
struct InputShape {
  std::string name;
  std::vector<Dimension> dimensions;
};

/// Turns an input into a constant.
struct FrozenInput {
  std::string name;
  /// The tensor file, which is read unless `tensor` is set.
  std::string path;
  std::optional<HostTensor> tensor;
};

/// Makes `output` the next run's `input`.
struct StatePair {
  std::string input, output;
};

/// A kind of node that no registered parser reads.
struct UnsupportedOp {
  /// The domain is empty for a format's standard ops.
  std::string domain, opType;
  int64_t count = 0;
  std::string firstNode;
  /// A phrase such as "this op is not supported".
  std::string reason;

  /// "Resize" or "com.example.CustomRelu".
  std::string qualifiedName() const {
    return domain.empty() ? opType : domain + "." + opType;
  }
};

struct ImportRequest {
  /// The model as the user named it. Files that it refers to lie beside it.
  std::string path;
  /// The model's bytes. If unset, `importModel` reads them from `path`; a model
  /// parser always finds them set. They need not outlive the import.
  std::optional<std::string_view> content;
  /// The name of a model parser. If empty, the content decides.
  std::string format;
  /// For formats that keep their weights in a second file.
  std::string weightsPath;
  /// Which of a TFLite model's entry points to read.
  std::string signature;

  std::vector<InputShape> inputShapes;
  std::vector<FrozenInput> frozenInputs;
  /// Tensors to compute in place of the model's own outputs. If any is an inner
  /// one, the inputs that they do not need leave the signature.
  std::vector<std::string> outputs;

  /// What a session keeps between runs, besides the format's own state.
  std::vector<StatePair> states;
  /// Whether inputs and outputs with the usual names are such pairs too.
  bool findsStates = false;
  /// Whether the format's own state starts anew in every run.
  bool dropsStates = false;
  /// Whether the logits are computed only for the last token.
  bool keepsLastToken = false;

  /// If set, the ops that no parser reads are listed here and not reported as
  /// errors. The import fails all the same.
  std::vector<UnsupportedOp> *unsupportedOps = nullptr;
  /// If set, it gains the files that the model refers to, as they are read.
  std::vector<std::string> *dataFiles = nullptr;
  /// If set, it gets the model's metadata, which is no part of the IR.
  ModelMetadata *metadata = nullptr;
  /// If set, it may change the nodes that were read, before any is imported. To
  /// give false ends the import with no error.
  std::function<bool(SourceGraph &)> editGraph;

  /// Overridable initializers to compile as inputs that have a default.
  std::vector<std::string> overridable;
  /// Whether all others are constants, even if they are few and small.
  bool foldsInitializers = false;
  /// If set, it is called for a model that has overridable initializers or
  /// inputs with no rank, once its ops are known to be supported. It sees the
  /// signature as declared, and may add to the request. To give false ends the
  /// import with no error.
  std::function<bool(const CompiledModel &declared, ImportRequest &request)>
      completeSignature;
};

} // namespace tenon

#endif // TENON_REGISTRY_IMPORT_H
