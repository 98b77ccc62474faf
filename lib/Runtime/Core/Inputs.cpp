// The checks of each input, and then those between inputs.

#include "tenon/Runtime/Core/Inputs.h"

#include "tenon/Support/DataTypeTable.h"

using namespace tenon;
using namespace tenon::core;

static Text &printShape(Text &text, const int64_t *shape, int32_t rank,
                        const char *const *symbols = nullptr) {
  printExtents(shape, rank, symbols, [&](auto part) { text << part; });
  return text;
}

static Text &nameTensor(Text &text, const TenonTensorInfo &info,
                        const char *role) {
  return text << role << " '" << info.name << "' ";
}

static Text &describeShape(Text &text, const TenonTensor &tensor,
                           const TenonTensorInfo &info, const char *role) {
  return printShape(nameTensor(text, info, role) << "has shape ", tensor.shape,
                    tensor.rank);
}

static bool hasShape(const TenonTensor &tensor, const TenonTensorInfo &info) {
  if (tensor.rank != info.rank)
    return false;
  for (int32_t i = 0; i < tensor.rank; ++i)
    if (tensor.shape[i] < 0 ||
        (info.shape[i] >= 0 && tensor.shape[i] != info.shape[i]))
      return false;
  return true;
}

Text &core::describeExtent(Text &text, const TenonTensor &tensor,
                           const TenonTensorInfo &info, const char *role,
                           size_t axis) {
  return describeShape(text, tensor, info, role)
         << " (" << info.symbols[axis] << " = " << tensor.shape[axis] << ")";
}

bool core::checkTensor(const TenonTensor &tensor, const TenonTensorInfo &info,
                       const char *role, Text &error) {
  const DataTypeInfo &type = *findDataType(info.dtype);
  if (tensor.dtype != info.dtype) {
    nameTensor(error, info, role) << "has type ";
    if (const DataTypeInfo *found = findDataType(tensor.dtype))
      error << found->name;
    else
      error << "number " << int64_t{tensor.dtype};
    error << ", but the model expects " << type.name;
    return false;
  }
  if (tensor.rank < 0 || (tensor.rank > 0 && !tensor.shape)) {
    nameTensor(error, info, role) << "has a negative rank or a null shape";
    return false;
  }
  if (!hasShape(tensor, info)) {
    describeShape(error, tensor, info, role) << ", but the model expects ";
    printShape(error, info.shape, info.rank, info.symbols);
    return false;
  }

  int64_t bytes = countTensorBytes(tensor.shape, tensor.rank, type.bytes);
  if (bytes < 0)
    describeShape(error, tensor, info, role) << ", which is too large";
  else if (bytes && !tensor.data)
    nameTensor(error, info, role) << "has a null pointer for its data";
  else if (bytes && reinterpret_cast<uintptr_t>(tensor.data) % type.bytes)
    nameTensor(error, info, role)
        << "is not aligned to " << type.bytes << " bytes";
  else
    return true;
  return false;
}

bool core::checkInputs(const InputSignature &signature,
                       const TenonTensor *tensors, size_t count, Text &error) {
  if (size_t least = signature.requiredCount, most = signature.inputCount;
      count < least || count > most) {
    error << "the model takes " << least << (least == 1 ? " input" : " inputs");
    if (most > least)
      error << " and " << most - least << " overridable";
    error << ", but got " << count;
    return false;
  }
  auto get = [&](size_t input) -> const TenonTensor & {
    return signature.pick(input, tensors, count);
  };
  for (size_t i = 0; i < signature.inputCount; ++i)
    if (!checkTensor(get(i), signature.inputs[i], "input", error))
      return false;

  auto describe = [&](size_t input, size_t axis) -> Text & {
    return describeExtent(error, get(input), signature.inputs[input], "input",
                          axis);
  };
  for (size_t i = 0; i < signature.equalityCount; ++i) {
    auto [input, axis, earlierInput, earlierAxis] = signature.equalities[i];
    if (get(input).shape[axis] != get(earlierInput).shape[earlierAxis]) {
      describe(input, axis) << ", but ";
      describe(earlierInput, earlierAxis);
      return false;
    }
  }
  return true;
}
