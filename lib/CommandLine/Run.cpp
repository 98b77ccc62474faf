// The `run` command.

#include "Runner.h"

#include "tenon/Support/Files.h"

#include <filesystem>

using namespace tenon;
using namespace tenon::cli;

namespace {

/// In the order of TensorFormat.
constexpr std::string_view formatNames[] = {"npy", "pb", "bin"};

Result<OutputFile> prepareOutput(const Runner &runner, size_t index,
                                 TensorFormat format, const std::string &path) {
  const char *name = tenon_model_output(runner.model.get(), index)->name;
  Result<EncodedTensor> encoded = encodeTensor(
      *tenon_session_output(runner.session.get(), index), name, format);
  if (!encoded)
    return Failure("output '", name, "': ", encoded.message());
  Result<OutputFile> file = OutputFile::create(path);
  if (!file)
    return file;
  file->write(encoded->header);
  file->write(encoded->elements);
  if (Result<> closed = file->close(); !closed)
    return closed.failure();
  return file;
}

/// Replaces no output until all of them are written.
int writeOutputs(const Runner &runner, const RunOptions &options) {
  std::error_code error;
  std::filesystem::create_directories(options.outputDir, error);
  if (error)
    return reportError(options.outputDir,
                       "cannot create the folder: " + error.message());

  auto pathOf = [&options](size_t index) {
    return joinText(options.outputDir,
                    options.outputDir.ends_with('/') ? "" : "/", "output_",
                    index, ".",
                    formatNames[static_cast<size_t>(options.outputFormat)]);
  };
  std::vector<OutputFile> files;
  for (size_t i = 0; i < tenon_model_output_count(runner.model.get()); ++i) {
    auto file = prepareOutput(runner, i, options.outputFormat, pathOf(i));
    if (!file)
      return reportError(pathOf(i), file.message());
    files.push_back(std::move(*file));
  }
  for (size_t i = 0; i < files.size(); ++i)
    if (Result<> committed = files[i].commit(); !committed)
      return reportError(pathOf(i), committed.message());
  return exitSuccess;
}

} // namespace

Command cli::runCommand(const std::string &name, RunOptions &options) {
  auto setFormat = [&options](std::string_view value) -> Result<> {
    for (size_t i = 0; i < std::size(formatNames); ++i)
      if (formatNames[i] == value) {
        options.outputFormat = static_cast<TensorFormat>(i);
        return {};
      }
    return Failure("expected npy, pb or bin, but got '", value, "'");
  };
  return {.name = name,
          .operands = {"MODEL"},
          .description =
              "Runs a model once, and writes its outputs in the model's "
              "order as output_0.npy, output_1.npy and so on.",
          .flags = {inputFlag(options.inputs),
                    {"--output-dir", "DIR",
                     "The folder for the outputs, which is created if need be.",
                     setString(options.outputDir), Occurs::Required},
                    {"--output-format", "npy|pb|bin",
                     "NumPy files (the default), ONNX tensors or raw elements.",
                     setFormat},
                    threadsFlag(options.threads)},
          .examples = {name + " model.tenon --input image.npy --output-dir out",
                       name + " model.tenon --input ids=ids.npy --input "
                              "mask=mask.npy --output-dir out"}};
}

int cli::runModel(const ModelSource &source, const RunOptions &options) {
  Runner runner;
  if (!runner.load(source, options.threads, /*profile=*/false) ||
      !runner.readInputs(options.inputs))
    return exitFailure;
  for (const Runner::Input &input : runner.inputs)
    if (input.path.empty()) {
      runner.refuseInputs(joinText("input '", input.info->name,
                                   "' is missing; give it with --input"));
      return exitFailure;
    }
  return runner.run() ? writeOutputs(runner, options) : exitFailure;
}
