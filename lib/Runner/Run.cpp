// The `run` command.

#include "Runner.h"

#include "tenon/Support/Files.h"
#include "tenon/TensorIO/Bundles.h"

#include <algorithm>
#include <filesystem>

using namespace tenon;
using namespace tenon::cli;

namespace {

/// In the order of TensorFormat.
constexpr std::string_view formatNames[] = {"npy", "pb", "bin"};

/// One output of the source model.
struct Output {
  std::vector<const TenonTensorInfo *> parts;
  std::vector<TenonTensor> tensors;

  bool isBundle() const { return parts[0]->part != TENON_PART_TENSOR; }
};

/// Drops the axes that pad the output whose rank is `rank`.
void applyRank(std::vector<Output> &outputs, std::string_view name,
               const TenonTensor &rank) {
  if (rank.dtype != TENON_INT64 || rank.rank != 0)
    return;
  for (Output &output : outputs)
    if (name == joinText(output.parts.back()->name, ":rank")) {
      int32_t &found = output.tensors.back().rank;
      found = static_cast<int32_t>(std::clamp<int64_t>(
          *static_cast<const int64_t *>(rank.data), 0, found));
    }
}

std::vector<Output> collectOutputs(const Runner &runner) {
  std::vector<Output> outputs;
  for (size_t i = 0; i < tenon_model_output_count(runner.model.get()); ++i) {
    const TenonTensorInfo *info = tenon_model_output(runner.model.get(), i);
    const TenonTensor &tensor = *tenon_session_output(runner.session.get(), i);
    if (info->part == TENON_PART_RANK) {
      applyRank(outputs, info->name, tensor);
      continue;
    }
    if (outputs.empty() || !leadsOn(*outputs.back().parts.back()))
      outputs.emplace_back();
    outputs.back().parts.push_back(info);
    outputs.back().tensors.push_back(tensor);
  }
  return outputs;
}

Result<EncodedTensor> encode(const Output &output, TensorFormat format) {
  if (!output.isBundle())
    return encodeTensor(output.tensors[0], output.parts[0]->name, format);
  Result<std::string> bytes = encodeBundle(output.tensors, output.parts);
  if (!bytes)
    return bytes.failure();
  return EncodedTensor{std::move(*bytes)};
}

Result<OutputFile> prepareOutput(const Output &output, TensorFormat format,
                                 const std::string &path) {
  const char *name = output.parts.back()->name;
  Result<EncodedTensor> encoded = encode(output, format);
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

  std::vector<Output> outputs = collectOutputs(runner);
  auto pathOf = [&](size_t index) {
    // No other format holds sequences, optionals, maps or strings.
    TensorFormat format =
        outputs[index].isBundle() ? TensorFormat::Pb : options.outputFormat;
    return joinText(options.outputDir,
                    options.outputDir.ends_with('/') ? "" : "/", "output_",
                    index, ".", formatNames[static_cast<size_t>(format)]);
  };
  std::vector<OutputFile> files;
  for (size_t i = 0; i < outputs.size(); ++i) {
    auto file = prepareOutput(outputs[i], options.outputFormat, pathOf(i));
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
  FlagAction setFormat = chooseAmong(
      {std::begin(formatNames), std::end(formatNames)}, [&options](size_t i) {
        options.outputFormat = static_cast<TensorFormat>(i);
      });
  return {.name = name,
          .operands = {"MODEL"},
          .description =
              "Runs a model once, and writes its outputs in the model's "
              "order as output_0.npy, output_1.npy and so on.",
          .flags = {inputFlag(options.inputs),
                    {"--output-dir", "DIR",
                     "The folder for the outputs, which is created if need be.",
                     setString(options.outputDir, Kind::OutputPath),
                     Occurs::Required},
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
    if (input.path.empty() && !input.isOverridable && !leadsOn(*input.info)) {
      runner.refuseInputs(joinText("input '", input.info->name,
                                   "' is missing; give it with --input"));
      return exitFailure;
    }
  return runner.run() ? writeOutputs(runner, options) : exitFailure;
}
