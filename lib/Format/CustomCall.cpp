// Copies a custom op out of a file's header.

#include "tenon/Format/CustomCall.h"

#include <algorithm>

using namespace tenon;

std::vector<TensorSignature> tenon::readTensors(
    const flatbuffers::Vector<flatbuffers::Offset<schema::Tensor>> &list) {
  std::vector<TensorSignature> tensors;
  for (const schema::Tensor *tensor : list) {
    tensors.push_back({tensor->name()->str(), tensor->dtype()->str()});
    tensors.back().part = flatbuffers::GetString(tensor->part());
    tensors.back().hasRank = tensor->has_rank();
    for (uint32_t i = 0; i < tensor->shape()->size(); ++i)
      tensors.back().shape.push_back(
          {tensor->shape()->Get(i), tensor->symbols()->Get(i)->str(),
           tensor->groups() ? tensor->groups()->Get(i) : 0});
  }
  return tensors;
}

/// Copies bytes, since the verifier does not check the elements' alignment.
template <typename T>
static std::vector<T> readNumbers(const flatbuffers::Vector<T> &stored) {
  std::vector<T> numbers(stored.size());
  std::copy_n(stored.Data(), numbers.size() * sizeof(T),
              reinterpret_cast<uint8_t *>(numbers.data()));
  return numbers;
}

CustomCall tenon::readCustomCall(const schema::CustomCall &stored) {
  CustomCall call{.domain = stored.domain()->str(),
                  .opType = stored.op_type()->str(),
                  .node = stored.node()->str(),
                  .inputs = readTensors(*stored.inputs()),
                  .outputs = readTensors(*stored.outputs())};
  if (stored.weight_offsets())
    call.weightOffsets = readNumbers(*stored.weight_offsets());
  for (const schema::Attribute *attribute : *stored.attributes()) {
    call.attributes.push_back({attribute->name()->str(), attribute->kind(),
                               readNumbers(*attribute->ints()),
                               readNumbers(*attribute->floats())});
    for (const flatbuffers::String *text : *attribute->strings())
      call.attributes.back().strings.push_back(text->str());
  }
  return call;
}
