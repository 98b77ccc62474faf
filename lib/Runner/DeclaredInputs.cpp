// Reads the inputs of a model before it is compiled. A file is read only once,
// as it may be a pipe.

#include "Runner.h"

#include "tenon/Runtime/Signature.h"
#include "tenon/Support/DataTypes.h"

#include <deque>

using namespace tenon;
using namespace tenon::cli;

namespace {
/// What the runtime would make of a port.
struct Info : TenonTensorInfo {
  explicit Info(const TensorSignature &port) : TenonTensorInfo(), port(port) {
    for (const SignatureDimension &extent : port.shape) {
      sizes.push_back(extent.size);
      names.push_back(extent.name.c_str());
    }
    name = port.name.c_str();
    dtype = findDataType(port.dtype)->type;
    rank = port.hasRank ? static_cast<int32_t>(sizes.size()) : -1;
    shape = sizes.data();
    symbols = names.data();
    part = runtime::findPart(port.part).value_or(TENON_PART_TENSOR);
  }

  const TensorSignature &port;
  std::vector<int64_t> sizes;
  std::vector<const char *> names;
};
} // namespace

std::optional<GivenInputs>
cli::readDeclaredInputs(const std::string &path, const CompiledModel &declared,
                        std::span<const std::string> arguments) {
  Runner runner;
  runner.modelPath = path;
  std::deque<Info> infos;
  auto expect = [&](const TensorSignature &port, bool isOverridable) {
    runner.inputs.push_back(
        {.info = &infos.emplace_back(port), .isOverridable = isOverridable});
  };
  for (const TensorSignature &input : declared.inputs)
    expect(input, input.defaultValue.has_value());
  std::vector<TensorSignature> folded = getFolded(declared);
  for (const TensorSignature &initializer : folded)
    if (findDataType(initializer.dtype))
      expect(initializer, /*isOverridable=*/true);
  if (!runner.readInputs(arguments))
    return std::nullopt;

  GivenInputs given;
  for (size_t i = 0; i < infos.size(); ++i) {
    Runner::Input &input = runner.inputs[i];
    if (input.path.empty())
      continue;
    // The runtime checks the other inputs, but these may become constants.
    if (i >= declared.inputs.size() &&
        (input.tensor.dtype != infos[i].dtype ||
         !fitsShape(infos[i].port, input.tensor.shape))) {
      runner.refuseInputs(joinText("input '", infos[i].name, "' is ",
                                   findDataType(input.tensor.dtype)->name,
                                   " of shape ",
                                   formatExtents(input.tensor.shape)));
      return std::nullopt;
    }
    given[infos[i].name] = {input.path, std::move(input.tensor)};
  }
  return given;
}
