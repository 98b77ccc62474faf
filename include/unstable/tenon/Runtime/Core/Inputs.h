// Checks a run's inputs against the model's signature.

#ifndef TENON_RUNTIME_CORE_INPUTS_H
#define TENON_RUNTIME_CORE_INPUTS_H

#include "tenon/Runtime.h"
#include "tenon/Runtime/Core/Text.h"

namespace tenon::core {

/// Two extents of the inputs that have the same symbol.
struct Equality {
  size_t input, axis, earlierInput, earlierAxis;
};

struct InputSignature {
  const TenonTensorInfo *inputs;
  size_t inputCount;
  const Equality *equalities;
  size_t equalityCount;
};

/// Returns false, and says why, unless the tensors fit.
bool checkInputs(const InputSignature &signature, const TenonTensor *tensors,
                 size_t count, Text &error);

/// Lists the addresses and the extents, as TenonMainFunction takes them.
inline void flattenInputs(const TenonTensor *tensors, size_t count,
                          const void **addresses, int64_t *extents) {
  for (size_t i = 0; i < count; ++i) {
    addresses[i] = tensors[i].data;
    for (int32_t axis = 0; axis < tensors[i].rank; ++axis)
      *extents++ = tensors[i].shape[axis];
  }
}

} // namespace tenon::core

#endif // TENON_RUNTIME_CORE_INPUTS_H
