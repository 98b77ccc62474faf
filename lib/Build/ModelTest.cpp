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

/// Runs a model, and gives the file of each output by its name. Prints its own
/// errors.
static std::optional<Facts> runModel(const Tools &tools, const Target &test,
                                     const Target &model,
                                     const std::string &folder) {
  Result<MappedBytes> file = MappedBytes::open(model.output);
  Result<CompiledModel> read =
      file ? readCompiledModel(file->view()) : file.failure();
  if (!read) {
    cli::reportError(model.output, read.message());
    return std::nullopt;
  }
  // Only .pb files can hold every element type.
  std::string place = folder + "/" + model.name;
  std::vector<std::string> arguments{model.output, "--output-dir=" + place,
                                     "--output-format=pb"};
  llvm::append_range(arguments, test.arguments);
  llvm::append_range(arguments, getPluginFlags(model));
  if (tools.run(arguments))
    return std::nullopt;
  Facts files;
  for (auto [index, output] : llvm::enumerate(read->outputs))
    files[output.name] = joinText(place, "/output_", index, ".pb");
  return files;
}

int build::runTest(const Tools &tools, const Target &test,
                   const std::string &folder) {
  const Target *subject = test.dependencies.front();
  std::vector models{subject};
  for (const Target::Expectation &expected : test.expected)
    models.push_back(expected.model);
  std::map<const Target *, Facts> outputs;
  for (const Target *model : models)
    if (model && !outputs.contains(model)) {
      std::optional<Facts> files = runModel(tools, test, *model, folder);
      if (!files)
        return cli::exitFailure;
      outputs[model] = std::move(*files);
    }

  int status = cli::exitSuccess;
  auto has = [&](const Target *model, const std::string &name) {
    if (model && !outputs[model].contains(name))
      status = cli::reportError(
          model->output,
          joinText("there is no output '", name, "'; the outputs are ",
                   llvm::join(starlark::keysOf(outputs[model]), ", ")));
    return !model || outputs[model].contains(name);
  };
  for (const auto &[output, source, model] : test.expected)
    for (const std::string &name : output.empty()
                                       ? starlark::keysOf(outputs[model])
                                       : std::vector{output}) {
      if (!has(subject, name) || !has(model, name))
        continue;
      if (Result<> same =
              checkOutput(name, model ? outputs[model][name] : source.name,
                          outputs[subject][name], test);
          !same)
        status = cli::reportError(
            source.name, joinText("output '", name, "': ", same.message()));
    }
  return status;
}
