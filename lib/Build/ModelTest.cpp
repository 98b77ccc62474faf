// Runs a model_test: `tenon run`, then a comparison of the outputs.

#include "Actions.h"

#include "tenon/Dialect/NN/Types.h"
#include "tenon/Emit/ModelReader.h"
#include "tenon/Pipeline/Config.h"
#include "tenon/Support/DataTypes.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace tenon;
using namespace tenon::build;

static std::string describe(const HostTensor &tensor) {
  return joinText(findDataType(tensor.dtype)->name, " ",
                  formatExtents(tensor.shape));
}

static APInt getBits(const HostTensor &tensor, Type type, size_t index) {
  uint64_t bits = 0;
  size_t size = nn::getElementBytes(type);
  std::memcpy(&bits, tensor.data.data() + index * size, size);
  return {type.getIntOrFloatBitWidth(), bits, /*isSigned=*/false,
          /*implicitTrunc=*/true};
}

static double getFloat(const HostTensor &tensor, FloatType type, size_t index) {
  return APFloat(type.getFloatSemantics(), getBits(tensor, type, index))
      .convertToDouble();
}

static std::string printElement(const HostTensor &tensor, Type type,
                                size_t index) {
  if (auto real = dyn_cast<FloatType>(type))
    return llvm::formatv("{0}",
                         llvm::format("%.9g", getFloat(tensor, real, index)));
  return llvm::toString(getBits(tensor, type, index), 10,
                        type.isSignlessInteger() && !type.isInteger(1));
}

/// As NumPy's assert_allclose, but integers must be equal.
static Result<> compare(const HostTensor &found, const HostTensor &expected,
                        const Target &test) {
  if (found.dtype != expected.dtype || found.shape != expected.shape)
    return Failure("it is ", describe(found), ", but ", describe(expected),
                   " is expected");
  MLIRContext context(MLIRContext::Threading::DISABLED);
  Type type = nn::getElementType(&context, findDataType(found.dtype)->name);
  auto matches = [&](size_t i) {
    auto real = dyn_cast<FloatType>(type);
    if (!real)
      return getBits(found, type, i) == getBits(expected, type, i);
    double value = getFloat(found, real, i), goal = getFloat(expected, real, i);
    if (!std::isfinite(value) || !std::isfinite(goal))
      return value == goal || (std::isnan(value) && std::isnan(goal));
    return std::abs(value - goal) <= test.atol + test.rtol * std::abs(goal);
  };
  size_t count = found.data.size() / nn::getElementBytes(type);
  size_t wrong = 0, first = 0;
  for (size_t i = 0; i < count; ++i)
    if (!matches(i) && wrong++ == 0)
      first = i;
  if (wrong == 0)
    return {};
  return Failure("it differs in ", wrong, " of ", countOf(count, "element"),
                 "; element ", first, " is ", printElement(found, type, first),
                 ", but ", printElement(expected, type, first), " is expected");
}

static Result<> checkOutput(const std::string &name, const std::string &path,
                            const std::string &foundPath, const Target &test) {
  Result<HostTensor> found = readTensor(foundPath, {name.c_str()});
  if (!found)
    return found.failure();
  Result<HostTensor> expected = readTensor(
      path, {name.c_str(), found->dtype,
             static_cast<int32_t>(found->shape.size()), found->shape.data()});
  return expected ? compare(*found, *expected, test) : expected.failure();
}

/// The flags that load a model's plugins, which may hold its kernels.
static std::vector<std::string> getPluginFlags(const Target &model) {
  std::vector<std::string> flags;
  if (std::optional<std::string_view> path = model.findArgument("--config"))
    if (Result<ConverterConfig> config =
            ConverterConfig::read(std::string(*path)))
      for (const std::string &plugin : config->plugins)
        flags.push_back("--plugin=" + plugin);
  for (const std::string &argument : model.arguments)
    if (argument.starts_with("--plugin="))
      flags.push_back(argument);
  return flags;
}

int build::runTest(const Tools &tools, const Target &test,
                   const std::string &folder) {
  const std::string &path = test.dependencies.front()->output;
  Result<MappedBytes> file = MappedBytes::open(path);
  Result<CompiledModel> model =
      file ? readCompiledModel(file->view()) : file.failure();
  if (!model)
    return cli::reportError(path, model.message());
  std::vector<std::string> names;
  for (const TensorSignature &output : model->outputs)
    names.push_back(output.name);
  for (const auto &[name, expectedPath] : test.expected)
    if (!llvm::is_contained(names, name))
      return cli::reportError(path, joinText("there is no output '", name,
                                             "'; the outputs are ",
                                             llvm::join(names, ", ")));

  // Only .pb files can hold every element type.
  std::vector<std::string> arguments{path, "--output-dir=" + folder,
                                     "--output-format=pb"};
  llvm::append_range(arguments, test.arguments);
  llvm::append_range(arguments, getPluginFlags(*test.dependencies.front()));
  if (int status = tools.run(arguments))
    return status;
  int status = cli::exitSuccess;
  for (const auto &[name, expectedPath] : test.expected) {
    std::string foundPath = joinText(
        folder, "/output_", llvm::find(names, name) - names.begin(), ".pb");
    if (Result<> same = checkOutput(name, expectedPath, foundPath, test); !same)
      status = cli::reportError(
          expectedPath, joinText("output '", name, "': ", same.message()));
  }
  return status;
}
