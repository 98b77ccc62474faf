// Sums launches by kernel, and prints them as a table, as JSON or as a trace.

#include "Profile.h"

#include "Peak.h"
#include "tenon/Runtime/Core/Processor.h"

#include <algorithm>
#include <cstdio>
#include <cstring>

using namespace tenon;
using namespace tenon::cli;

namespace {

std::span<const char *const> nodesOf(const TenonKernelInfo &kernel) {
  return {kernel.nodes, kernel.nodeCount};
}

double perSecond(double count, double ms) {
  return ms > 0 ? 1000 * count / ms : 0;
}

} // namespace

Profile::Profile(const Runner &runner) : runner(runner) {
  for (size_t i = 0; i < tenon_model_kernel_count(runner.model.get()); ++i)
    kernels.push_back({tenon_model_kernel(runner.model.get(), i)});
}

void Profile::addRun(double ms) {
  bool isFastest = runs++ == 0 || ms < fastestMs;
  if (isFastest) {
    fastestMs = ms;
    fastest.clear();
  }
  total.ms += ms;
  for (size_t i = 0; const TenonLaunchInfo *launch =
                         tenon_session_launch(runner.session.get(), i);
       ++i) {
    kernels[launch->kernel].ms += 1000 * launch->seconds;
    for (Row *row : {&kernels[launch->kernel], &total}) {
      ++row->launches;
      row->operations += static_cast<double>(launch->operations);
      row->bytes += static_cast<double>(launch->bytes);
    }
    if (isFastest)
      fastest.push_back(*launch);
  }
}

void Profile::finish() {
  auto average = [this](Row &row) {
    for (double *sum : {&row.ms, &row.launches, &row.operations, &row.bytes})
      *sum /= runs;
  };
  std::ranges::for_each(kernels, average);
  average(total);
  std::ranges::stable_sort(kernels, std::greater(), &Row::ms);
  size_t cores = std::min(tenon_session_threads(runner.session.get()),
                          core::availableCpus());
  peakOperations = measureArithmeticPeak() * static_cast<double>(cores);
  peakBytes = measureBandwidth(cores);
}

double Profile::shareOfPeak(const Row &row) const {
  return perSecond(row.operations, row.ms) / peakOperations;
}

void Profile::printRow(const Row &row, int width, const char *name) const {
  std::printf("%10.4f  %5.1f%%  ", row.ms, 100 * row.ms / total.ms);
  if (row.operations > 0)
    std::printf("%7.1f  %6.1f%%", perSecond(row.operations, row.ms) / 1e9,
                100 * shareOfPeak(row));
  else
    std::printf("%7s  %7s", "-", "-");
  std::printf("  %6.1f  %-*s", perSecond(row.bytes, row.ms) / 1e9, width, name);
}

void Profile::printText() const {
  std::printf("peak %.1f GFLOP/s, memory %.1f GB/s\n", peakOperations / 1e9,
              peakBytes / 1e9);
  int width = std::strlen("kernel");
  for (const Row &row : kernels)
    width = std::max(width, static_cast<int>(std::strlen(row.info->name)));
  std::printf("\n   mean ms   share  GFLOP/s  of peak    GB/s  %-*s  nodes\n",
              width, "kernel");
  for (const Row &row : kernels) {
    printRow(row, width, row.info->name);
    std::printf("  %s\n",
                commaSeparated(nodesOf(*row.info), std::identity()).c_str());
  }
  printRow(total, 0, "(the whole run)\n");
}

void Profile::printCounts(const Row &row) const {
  std::printf(R"(, "launches": %.0f, "operations": %.0f, "bytes": %.0f, )"
              R"("share_of_peak": %.6f)",
              row.launches, row.operations, row.bytes, shareOfPeak(row));
}

void Profile::printJson() const {
  std::printf(R"(, "peak_gflop_per_s": %.3f, "memory_gb_per_s": %.3f)",
              peakOperations / 1e9, peakBytes / 1e9);
  printCounts(total);
  std::printf(R"(, "kernels": [)");
  for (const char *separator = ""; const Row &row : kernels) {
    std::printf(R"(%s{"name": %s, "mean_ms": %.6f)",
                std::exchange(separator, ", "),
                quoteJson(row.info->name).c_str(), row.ms);
    printCounts(row);
    std::printf(R"(, "nodes": [%s]})",
                commaSeparated(nodesOf(*row.info), quoteJson).c_str());
  }
  std::printf("]");
}

std::string Profile::makeTrace() const {
  std::string events = commaSeparated(fastest, [&](const auto &launch) {
    const TenonKernelInfo &info =
        *tenon_model_kernel(runner.model.get(), launch.kernel);
    return joinText("\n", R"({"ph": "X", "pid": 0, "tid": 0, "name": )",
                    quoteJson(info.name), R"(, "ts": )",
                    std::to_string(1e6 * launch.start), R"(, "dur": )",
                    std::to_string(1e6 * launch.seconds),
                    R"(, "args": {"operations": )", launch.operations,
                    R"(, "bytes": )", launch.bytes, R"(, "nodes": [)",
                    commaSeparated(nodesOf(info), quoteJson), "]}}");
  });
  return joinText(R"({"traceEvents": [)", events, "]}\n");
}
