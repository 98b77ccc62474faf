// Tuning files, and the trials of `tenon compile --tune` that fill them.
//
// Each trial compiles the whole model with another schedule for every GEMM,
// so that each kernel is timed with the caches as its neighbours leave them.

#include "CompileCommands.h"
#include "tenon/CodeGen/ReadModel.h"
#include "tenon/Frontend/Frontend.h"
#include "tenon/Runner/RunCommands.h"
#include "tenon/Support/Lines.h"
#include "tenon/Target/CPU/Target.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Regex.h"

using namespace tenon;
using namespace tenon::driver;

/// Schedules by GEMM.
using Schedules = std::map<std::string, std::string>;

/// Three sizes of block, and three more tiles.
constexpr int64_t trials = 6;
/// A smaller gain over the cost model's choice is likely to be noise.
constexpr double leastGain = 1.02;

static Result<Schedules> readSchedules(const std::string &path) {
  Result<MappedBytes> file = MappedBytes::open(path);
  if (!file)
    return file.failure();
  static const llvm::Regex form("^([a-z0-9.-]+)[ \t]+([0-9]+x[0-9]+b[0-9]+)$");
  Schedules schedules;
  StringRef text = file->view();
  text.consume_front("\xEF\xBB\xBF");
  for (int64_t number = 1; !text.empty(); ++number) {
    StringRef line = takeLine(text).split('#').first.trim();
    SmallVector<StringRef> parts;
    if (form.match(line, &parts))
      schedules[parts[1].str()] = parts[2];
    else if (!line.empty())
      return Failure("line ", number,
                     " is not a GEMM and a schedule, as `tenon compile "
                     "--tune` writes them");
  }
  return schedules;
}

int driver::readTuning(CommandOptions &options) {
  if (options.tuningPath.empty())
    return cli::exitSuccess;
  Result<Schedules> schedules = readSchedules(options.tuningPath);
  if (!schedules)
    return cli::reportError(options.tuningPath, schedules.message());
  for (const auto &[gemm, schedule] : *schedules)
    options.schedules.push_back(joinText(gemm, ":", schedule));
  return cli::exitSuccess;
}

namespace {
struct Timing {
  std::string schedule;
  double seconds = 0;
};
using Timings = std::map<std::string, Timing>;
} // namespace

/// Adds up the time of the kernels in which each GEMM stands.
static int runTrial(const cli::Command &command, CommandOptions options,
                    Timings &timings) {
  std::unique_ptr<MLIRContext> context = createContext();
  std::vector<std::pair<std::string, std::string>> kernels;
  auto runPipeline = [&](OwningOpRef<ModuleOp> &module, StringRef pipeline,
                         PassRunner run) {
    LogicalResult result = run(*module, pipeline);
    kernels = codegen::readSchedules(*module);
    return result;
  };
  Result<MappedBytes> file = openModel(options.source.path);
  if (!file)
    return cli::reportError(options.source.path, file.message());
  if (int status =
          compileInMemory(*context, command, options, *file, runPipeline))
    return status;
  std::optional<std::vector<double>> seconds =
      cli::timeKernels({options.source.path, file->view(), options.plugins});
  if (!seconds)
    return cli::exitFailure;
  for (auto [kernel, time] : llvm::zip(kernels, *seconds))
    if (const auto &[gemm, schedule] = kernel; !gemm.empty()) {
      Timing &timing = timings[gemm];
      timing.schedule = schedule;
      timing.seconds += time;
    }
  return cli::exitSuccess;
}

int driver::tune(const cli::Command &command, CommandOptions options,
                 const std::string &path) {
  if (!options.tuned || !options.tuningPath.empty() ||
      options.targets.size() != 1 || !cpu::findTarget(options.targets[0]))
    return cli::reportUsageError(
        command.name,
        "--tune needs one CPU target, and neither -O0 nor --tuning");
  Result<Schedules> schedules =
      llvm::sys::fs::exists(path) ? readSchedules(path) : Schedules();
  if (!schedules)
    return cli::reportError(path, schedules.message());

  options.emit = EmitKind::Model;
  options.reportFusions = false;
  options.dumpFolder.clear();
  options.verify = false;
  options.verifyInputs.clear();
  options.verifyFolder.clear();
  Timings best;
  for (options.trial = 0; options.trial < trials; ++options.trial) {
    Timings timings;
    if (int status = runTrial(command, options, timings))
      return status;
    for (auto &[gemm, timing] : timings) {
      if (options.trial == 0)
        timing.seconds /= leastGain;
      if (options.trial == 0 || timing.seconds < best[gemm].seconds)
        best[gemm] = timing;
    }
    if (best.empty())
      break;
  }

  for (const auto &[gemm, timing] : best)
    (*schedules)[gemm] = timing.schedule;
  std::string text = "# From `tenon compile --tune`, for `--tuning`.\n"
                     "# TARGET.KIND.ROWSxCOLUMNSxDEPTH  ROWSxVECTORSbEIGHTHS\n";
  for (const auto &[gemm, schedule] : *schedules)
    text += joinText(gemm, " ", schedule, "\n");
  Result<> written = writeFile(path, text);
  return written ? cli::exitSuccess : cli::reportError(path, written.message());
}
