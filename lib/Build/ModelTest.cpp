// Runs a model_test: `tenon run`, then a comparison of the outputs.

#include "Actions.h"

#include "tenon/Dialect/NN/Comparison.h"
#include "tenon/Format/ModelReader.h"
#include "tenon/Pipeline/Config.h"
#include "tenon/Support/DataTypes.h"

using namespace tenon;
using namespace tenon::build;

static std::string describe(const HostTensor &tensor) {
  return joinText(findDataType(tensor.dtype)->name, " ",
                  formatExtents(tensor.shape));
}

static Result<> compare(const HostTensor &found, const HostTensor &expected,
                        const Target &test) {
  if (found.dtype != expected.dtype || found.shape != expected.shape)
    return Failure("it is ", describe(found), ", but ", describe(expected),
                   " is expected");
  MLIRContext context(MLIRContext::Threading::DISABLED);
  Type type = nn::getElementType(&context, findDataType(found.dtype)->name);
  auto read = [&](const HostTensor &tensor) {
    return nn::ElementReader{
        type,
        {reinterpret_cast<const char *>(tensor.data.data()),
         tensor.data.size()}};
  };
  if (auto mismatch =
          nn::findMismatch(read(found), read(expected), test.rtol, test.atol))
    return Failure(mismatch->description, ", but ", mismatch->expected,
                   " is expected");
  return {};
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
