// The inputs and outputs of a model, apart from its code.

#ifndef TENON_FORMAT_MODELSIGNATURE_H
#define TENON_FORMAT_MODELSIGNATURE_H

#include "tenon/Format/CompiledModel.h"

namespace tenon {
class ModelFile;

/// Fills in only `inputs`, `outputs`, `overridable`, `states` and `metadata`.
CompiledModel readSignature(const ModelFile &file);

/// The number of inputs that have no default.
size_t countRequired(std::span<const TensorSignature> inputs);

/// Whether some input has no rank yet.
bool lacksRanks(const CompiledModel &model);

/// The overridable initializers that are no inputs.
std::vector<TensorSignature> getFolded(const CompiledModel &model);

/// Whether a tensor of this shape has the rank and the static extents of
/// `port`.
bool fitsShape(const TensorSignature &port, std::span<const int64_t> shape);

} // namespace tenon

#endif // TENON_FORMAT_MODELSIGNATURE_H
