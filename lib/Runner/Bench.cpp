// The `bench` command.

#include "Profile.h"

#include "tenon/Support/DataTypes.h"
#include "tenon/Support/Files.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <map>
#include <numeric>

using namespace tenon;
using namespace tenon::cli;

namespace {

/// The first runs fault in the arena and the weights, and wake the processor.
constexpr double warmUpMs = 100;
constexpr double defaultBudgetMs = 1000;
constexpr size_t leastDefaultRuns = 5;
constexpr int64_t mostRuns = 10'000'000;

/// The bits of an element that any op accepts: a float in (0, 1], or an integer
/// 0 or 1, which also serves as an index or a mask.
uint64_t sampleElement(TenonDataType type, uint64_t &state) {
  // Knuth's 64-bit linear congruential generator, whose high bits are its best.
  state = state * 6364136223846793005U + 1442695040888963407U;
  // Multiples of 1/256 are exact in each float type.
  float value = static_cast<float>((state >> 56) + 1) / 256;
  auto bits = std::bit_cast<uint32_t>(value);
  switch (type) {
  case TENON_FLOAT64:
    return std::bit_cast<uint64_t>(static_cast<double>(value));
  case TENON_FLOAT32:
    return bits;
  case TENON_BFLOAT16:
    return bits >> 16;
  case TENON_FLOAT16:
    return (bits >> 13) - ((127 - 15) << 10);
  default:
    return state >> 63;
  }
}

/// A dynamic extent takes its size from an input that was given, or else is 1.
Result<> sampleMissingInputs(std::span<Runner::Input> inputs) {
  std::map<std::string_view, int64_t> sizes;
  for (const auto &[info, path, tensor, isOverridable] : inputs)
    for (size_t i = 0; i < std::min<size_t>(tensor.shape.size(), info->rank);
         ++i)
      if (info->shape[i] < 0 && *info->symbols[i])
        sizes.emplace(info->symbols[i], tensor.shape[i]);

  uint64_t state = 0;
  for (auto &[info, path, tensor, isOverridable] : inputs) {
    if (!path.empty() || isOverridable)
      continue;
    const DataTypeInfo &type = *findDataType(info->dtype);
    tensor.dtype = type.type;
    for (int32_t i = 0; i < info->rank; ++i)
      tensor.shape.push_back(
          info->shape[i] >= 0
              ? info->shape[i]
              : sizes.emplace(info->symbols[i], 1).first->second);
    std::optional<size_t> size = tensorByteSize(tensor.shape, type.bytes);
    if (!size)
      return Failure("input '", info->name, "' has shape ",
                     formatExtents(tensor.shape), ", which is too large");
    tensor.data.resize(*size);
    for (size_t at = 0; at < *size; at += type.bytes) {
      uint64_t bits = sampleElement(type.type, state);
      std::memcpy(&tensor.data[at], &bits, type.bytes);
    }
  }
  return {};
}

struct Timings {
  /// In rising order.
  std::vector<double> runMs;
  std::optional<Profile> profile;

  double meanMs() const {
    return std::reduce(runMs.begin(), runMs.end()) /
           static_cast<double>(runMs.size());
  }
  double medianMs() const {
    return (runMs[(runMs.size() - 1) / 2] + runMs[runMs.size() / 2]) / 2;
  }
};

using Clock = std::chrono::steady_clock;

double millisecondsSince(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start)
      .count();
}

std::optional<Timings> measure(Runner &runner, const BenchOptions &options) {
  Clock::time_point start = Clock::now();
  do {
    if (!runner.run())
      return std::nullopt;
  } while (millisecondsSince(start) < warmUpMs);

  Timings timings;
  auto &[runMs, profile] = timings;
  if (options.profile)
    profile.emplace(runner);
  start = Clock::now();
  while (options.runs ? std::cmp_less(runMs.size(), options.runs)
                      : runMs.size() < leastDefaultRuns ||
                            millisecondsSince(start) < defaultBudgetMs) {
    Clock::time_point runStart = Clock::now();
    if (!runner.run())
      return std::nullopt;
    runMs.push_back(millisecondsSince(runStart));
    if (profile)
      profile->addRun(runMs.back());
  }
  std::ranges::sort(runMs);
  return timings;
}

/// Those that were given or generated.
std::vector<const Runner::Input *> getFed(const Runner &runner) {
  std::vector<const Runner::Input *> fed;
  for (const Runner::Input &input : runner.inputs)
    if (!input.keepsDefault())
      fed.push_back(&input);
  return fed;
}

void printJson(const Runner &runner, const Timings &timings) {
  std::string inputs = commaSeparated(getFed(runner), [](const auto *input) {
    return joinText("{\"name\": ", quoteJson(input->info->name),
                    ", \"shape\": [",
                    commaSeparated(input->tensor.shape, std::identity()), "]}");
  });
  std::printf("{\"median_ms\": %.6f, \"min_ms\": %.6f, \"mean_ms\": %.6f, "
              "\"max_ms\": %.6f, \"runs\": %zu, \"threads\": %zu, "
              "\"target\": %s, \"inputs\": [%s]",
              timings.medianMs(), timings.runMs.front(), timings.meanMs(),
              timings.runMs.back(), timings.runMs.size(),
              tenon_session_threads(runner.session.get()),
              quoteJson(tenon_model_target(runner.model.get())).c_str(),
              inputs.c_str());
  if (timings.profile)
    timings.profile->printJson();
  std::printf("}\n");
}

void printText(const Runner &runner, const Timings &timings) {
  for (const Runner::Input *input : getFed(runner))
    std::printf("input '%s': %s, %s\n", input->info->name,
                formatExtents(input->tensor.shape).c_str(),
                input->path.empty() ? "generated" : input->path.c_str());
  std::printf(
      "median %.4f ms, min %.4f ms, max %.4f ms (%s, %s, target %s)\n",
      timings.medianMs(), timings.runMs.front(), timings.runMs.back(),
      countOf(timings.runMs.size(), "run").c_str(),
      countOf(tenon_session_threads(runner.session.get()), "thread").c_str(),
      tenon_model_target(runner.model.get()));
  if (timings.profile)
    timings.profile->printText();
}

} // namespace

Command cli::benchCommand(const std::string &name, BenchOptions &options) {
  return {
      .name = name,
      .operands = {"MODEL"},
      .description =
          "Times a model, after warming it up. An input that is not given is "
          "generated from a fixed seed: floats in (0, 1], and integers 0 or 1. "
          "Its dynamic extents follow the inputs that are given, or else are "
          "1.",
      .flags = {inputFlag(options.inputs),
                threadsFlag(options.threads),
                {"--runs", "N",
                 "The number of timed runs. The default is as many as fit in a "
                 "second, and at least 5.",
                 setInteger(options.runs, 1, mostRuns)},
                {"--profile", "",
                 "Also give each kernel's time, its share of the machine's "
                 "peak and its source nodes.",
                 setTrue(options.profile)},
                {"--trace", "FILE",
                 "Profile, and write the fastest run as a trace for Perfetto "
                 "or chrome://tracing.",
                 setString(options.tracePath, Kind::OutputPath)
                     .then([&options] { options.profile = true; })},
                {"--json", "", "Print one JSON object.",
                 setTrue(options.json)}},
      .examples = {name + " model.tenon --threads 1",
                   name + " model.tenon --input image.npy --profile"}};
}

std::optional<std::vector<double>> cli::timeKernels(const ModelSource &source) {
  Runner runner;
  if (!runner.load(source, /*threads=*/1, /*profile=*/true))
    return std::nullopt;
  if (Result<> sampled = sampleMissingInputs(runner.inputs); !sampled) {
    reportError(source.path, sampled.message());
    return std::nullopt;
  }
  std::vector<double> seconds(tenon_model_kernel_count(runner.model.get()),
                              HUGE_VAL);
  // A small model needs few runs to show its best.
  constexpr size_t enoughRuns = 200;
  Clock::time_point start = Clock::now();
  for (size_t runs = 0;
       runs < leastDefaultRuns ||
       (runs < enoughRuns && millisecondsSince(start) < defaultBudgetMs);
       ++runs) {
    if (!runner.run())
      return std::nullopt;
    for (size_t i = 0; i < seconds.size(); ++i)
      seconds[i] = std::min(
          seconds[i], tenon_session_kernel_seconds(runner.session.get(), i));
  }
  return seconds;
}

int cli::benchModel(const ModelSource &source, const BenchOptions &options) {
  Runner runner;
  if (!runner.load(source, options.threads, options.profile) ||
      !runner.readInputs(options.inputs))
    return exitFailure;
  if (Result<> sampled = sampleMissingInputs(runner.inputs); !sampled)
    return reportError(source.path, sampled.message());
  std::optional<Timings> timings = measure(runner, options);
  if (!timings) {
    if (std::ranges::any_of(getFed(runner), std::ranges::empty,
                            &Runner::Input::path))
      std::fputs("  note: the run used generated inputs; give real ones with "
                 "--input\n",
                 stderr);
    return exitFailure;
  }
  if (std::optional<Profile> &profile = timings->profile) {
    profile->finish();
    if (!options.tracePath.empty())
      if (Result<> written = writeFile(options.tracePath, profile->makeTrace());
          !written)
        return reportError(options.tracePath, written.message());
  }
  if (options.json)
    printJson(runner, *timings);
  else
    printText(runner, *timings);
  return exitSuccess;
}
