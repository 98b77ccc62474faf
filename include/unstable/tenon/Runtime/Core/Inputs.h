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
  /// The inputs from this one on are overridable, and each has a default.
  size_t requiredCount;
  const TenonTensor *defaults;

  /// The tensor of an input in a run that is given `count` of them.
  const TenonTensor &pick(size_t index, const TenonTensor *tensors,
                          size_t count) const {
    return index < requiredCount || (index < count && tensors[index].dtype)
               ? tensors[index]
               : defaults[index - requiredCount];
  }
  // These give null for an index that is out of range.
  const TenonTensorInfo *getRequired(size_t index) const {
    return index < requiredCount ? &inputs[index] : nullptr;
  }
  const TenonTensorInfo *getOverridable(size_t index) const {
    return index < inputCount - requiredCount ? &inputs[requiredCount + index]
                                              : nullptr;
  }
};

/// Returns false, and says why, unless the tensor fits. `role` is "input" or
/// "state".
bool checkTensor(const TenonTensor &tensor, const TenonTensorInfo &info,
                 const char *role, Text &error);
/// As in "input 'x' has shape 2x3 (batch = 2)".
Text &describeExtent(Text &text, const TenonTensor &tensor,
                     const TenonTensorInfo &info, const char *role,
                     size_t axis);

/// Returns false, and says why, unless the tensors fit.
bool checkInputs(const InputSignature &signature, const TenonTensor *tensors,
                 size_t count, Text &error);

/// Lists the addresses and the extents, as TenonMainFunction takes them.
inline void flattenInputs(const InputSignature &signature,
                          const TenonTensor *tensors, size_t count,
                          const void **addresses, int64_t *extents) {
  for (size_t i = 0; i < signature.inputCount; ++i) {
    const TenonTensor &tensor = signature.pick(i, tensors, count);
    addresses[i] = tensor.data;
    for (int32_t axis = 0; axis < tensor.rank; ++axis)
      *extents++ = tensor.shape[axis];
  }
}

} // namespace tenon::core

#endif // TENON_RUNTIME_CORE_INPUTS_H
