// Reads a custom op from a .tenon file. Library TenonFormat.

#ifndef TENON_FORMAT_CUSTOMCALL_H
#define TENON_FORMAT_CUSTOMCALL_H

#include "tenon/Format/CompiledModel.h"
#include "tenon/Format/Model_generated.h"

namespace tenon {

/// The tensors must have passed `ModelFile::verify`.
std::vector<TensorSignature> readTensors(
    const flatbuffers::Vector<flatbuffers::Offset<schema::Tensor>> &list);

CustomCall readCustomCall(const schema::CustomCall &stored);

} // namespace tenon

#endif // TENON_FORMAT_CUSTOMCALL_H
