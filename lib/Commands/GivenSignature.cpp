// Turns the tensors of --input into shapes and constants for the importer.

#include "GivenSignature.h"

#include "tenon/Format/ModelSignature.h"

using namespace tenon;
using namespace tenon::driver;

static InputShape getShape(const TensorSignature &port,
                           const HostTensor &tensor) {
  InputShape shape{port.name};
  for (int64_t size : tensor.shape)
    shape.dimensions.push_back({size});
  if (port.part == "strings" && !shape.dimensions.empty())
    shape.dimensions.pop_back();
  return shape;
}

bool GivenSignature::complete(const CompiledModel &declared,
                              ImportRequest &request) {
  // Each target imports the model again.
  if (!given)
    given = cli::readDeclaredInputs(request.path, declared, arguments);
  if (!given)
    return false;
  for (const TensorSignature &input : declared.inputs)
    if (auto found = given->find(input.name);
        found != given->end() && !input.hasRank)
      request.inputShapes.push_back(getShape(input, found->second.tensor));

  for (const TensorSignature &initializer : getFolded(declared)) {
    auto found = given->find(initializer.name);
    if (found == given->end())
      continue;
    const auto &[path, tensor] = found->second;
    if (keepsInputs || !initializer.part.empty()) {
      request.inputShapes.push_back(getShape(initializer, tensor));
    } else {
      request.frozenInputs.push_back({initializer.name, path, tensor});
      replaced.push_back(initializer.name);
    }
  }
  return true;
}

cli::GivenInputs *GivenSignature::getInputs() {
  if (!given)
    return nullptr;
  for (const std::string &name : replaced)
    given->erase(name);
  return &*given;
}
