// Copies a signature out of a file, and answers questions about one.

#include "tenon/Format/ModelSignature.h"

#include "tenon/Format/CustomCall.h"
#include "tenon/Format/ModelFile.h"

#include <algorithm>
#include <set>

using namespace tenon;

/// Inputs or states, with their defaults.
static std::vector<TensorSignature> readInputs(
    const ModelFile &file,
    const flatbuffers::Vector<flatbuffers::Offset<schema::Tensor>> &list) {
  std::vector<TensorSignature> tensors = readTensors(list);
  for (uint32_t i = 0; i < list.size(); ++i) {
    const schema::Tensor &input = *list.Get(i);
    tensors[i].lengthAxis = input.length_axis();
    if (input.default_value())
      tensors[i].defaultValue = {
          {input.default_shape()->begin(), input.default_shape()->end()},
          file.contents(*input.default_value())};
  }
  return tensors;
}

static std::map<std::string, std::string> readProperties(
    const flatbuffers::Vector<flatbuffers::Offset<schema::Property>> *list) {
  std::map<std::string, std::string> properties;
  if (list)
    for (const schema::Property *property : *list)
      properties[property->key()->str()] = property->value()->str();
  return properties;
}

CompiledModel tenon::readSignature(const ModelFile &file) {
  const schema::Model &root = file.root();
  CompiledModel model{.inputs = readInputs(file, *root.inputs()),
                      .outputs = readTensors(*root.outputs())};
  if (root.states())
    model.states = readInputs(file, *root.states());
  if (root.overridable())
    model.overridable = readTensors(*root.overridable());
  model.metadata = {readProperties(root.standard_metadata()),
                    readProperties(root.custom_metadata())};
  return model;
}

size_t tenon::countRequired(std::span<const TensorSignature> inputs) {
  return std::ranges::count_if(
      inputs, [](const TensorSignature &input) { return !input.defaultValue; });
}

bool tenon::lacksRanks(const CompiledModel &model) {
  return !std::ranges::all_of(model.inputs, &TensorSignature::hasRank);
}

std::vector<TensorSignature> tenon::getFolded(const CompiledModel &model) {
  std::set<std::string_view> inputs;
  for (const TensorSignature &input : model.inputs)
    inputs.insert(input.name);
  std::vector<TensorSignature> folded = model.overridable;
  std::erase_if(folded, [&](const TensorSignature &initializer) {
    return inputs.contains(initializer.name);
  });
  return folded;
}

bool tenon::fitsShape(const TensorSignature &port,
                      std::span<const int64_t> shape) {
  auto fits = [](const SignatureDimension &stated, int64_t size) {
    return size >= 0 && (stated.size < 0 || stated.size == size);
  };
  return !port.hasRank || std::ranges::equal(port.shape, shape, fits);
}
