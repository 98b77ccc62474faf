// The `run` and `bench` commands, for both `tenon` and `tenon-run`.
//
// A tool gets a Command, appends any flags of its own, calls parseArguments,
// and passes the one operand on as the ModelSource's path.

#ifndef TENON_RUNNER_RUNCOMMANDS_H
#define TENON_RUNNER_RUNCOMMANDS_H

#include "tenon/Support/Flags.h"
#include "tenon/TensorIO/TensorIO.h"

#include <map>

namespace tenon {
struct CompiledModel;
} // namespace tenon

namespace tenon::cli {

struct GivenInput {
  /// The file that gave the tensor.
  std::string path;
  HostTensor tensor;
};
/// By the names of the signature.
using GivenInputs = std::map<std::string, GivenInput>;

struct ModelSource {
  /// The model as the user named it.
  std::string path;
  /// If set, the .tenon file to use in place of the one at `path`.
  std::optional<std::string_view> bytes;
  /// The libraries with the kernels of its custom ops.
  std::vector<std::string> plugins;
  /// As in TenonLoadOptions.
  bool mapFile = false;
  std::string device;
  /// If set, --input has been read already, and the command takes these.
  GivenInputs *inputs = nullptr;
};

struct RunOptions {
  /// Each is [NAME=]FILE.
  std::vector<std::string> inputs;
  /// 0 for the runtime's default.
  int64_t threads = 0;
  std::string outputDir;
  TensorFormat outputFormat = TensorFormat::Npy;
};

struct BenchOptions {
  std::vector<std::string> inputs;
  int64_t threads = 0;
  /// 0 for as many as fit in about a second.
  int64_t runs = 0;
  bool profile = false;
  bool json = false;
  /// With `profile`, where to write a trace, if anywhere.
  std::string tracePath;
};

/// `--plugin`, which every command that reads a model takes.
Flag pluginFlag(std::vector<std::string> &plugins);
/// `--map-file`, for the commands that run a model.
Flag mapFileFlag(bool &mapFile);
/// `--device`, which every command that runs a model takes.
Flag deviceFlag(std::string &device);

/// `name` is what the user types, such as "tenon run". The flags fill in
/// `options`.
Command runCommand(const std::string &name, RunOptions &options);
Command benchCommand(const std::string &name, BenchOptions &options);

/// These print their own errors, and return the exit status.
int runModel(const ModelSource &source, const RunOptions &options);
int benchModel(const ModelSource &source, const BenchOptions &options);

/// Reads the values of --input for a model that is not compiled yet, and which
/// may override any of its initializers. Gives nothing after printing an error.
std::optional<GivenInputs>
readDeclaredInputs(const std::string &path, const CompiledModel &declared,
                   std::span<const std::string> arguments);

/// Reads the values of --input as a run would, but an input may come again: its
/// Nth tensor is in the Nth sample, and its only one in all. A sample has no
/// tensor for an input that never came and has no default. Gives nothing after
/// printing an error.
std::optional<std::vector<std::vector<std::optional<HostTensor>>>>
readInputSamples(const ModelSource &source,
                 std::span<const std::string> arguments);

/// Each kernel's least time in seconds, on one thread and generated inputs.
/// Gives nothing after printing an error.
std::optional<std::vector<double>> timeKernels(const ModelSource &source);

} // namespace tenon::cli

#endif // TENON_RUNNER_RUNCOMMANDS_H
