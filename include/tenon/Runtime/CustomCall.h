// Reads a custom op from a .tenon file. Library TenonFormat.

#ifndef TENON_RUNTIME_CUSTOMCALL_H
#define TENON_RUNTIME_CUSTOMCALL_H

#include "tenon/Emit/CompiledModel.h"
#include "tenon/Runtime/Model_generated.h"

namespace tenon {

/// The tensors must have passed `ModelFile::verify`.
std::vector<TensorSignature> readTensors(
    const flatbuffers::Vector<flatbuffers::Offset<schema::Tensor>> &list);

CustomCall readCustomCall(const schema::CustomCall &stored);

} // namespace tenon

#endif // TENON_RUNTIME_CUSTOMCALL_H
