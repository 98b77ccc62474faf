// Sums launches by kernel, and prints them as a table, as JSON or as a trace.

#include "Profile.h"

#include "Peak.h"
#include "tenon/Runtime/Core/Processor.h"

#include <algorithm>
#include <cstdio>
#include <map>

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
  for (size_t i = 0; i < tenon_model_kernel_count(runner.model.get()); ++i) {
    const TenonKernelInfo *info = tenon_model_kernel(runner.model.get(), i);
    kernels.push_back({.info = info, .name = info->name});
  }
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

std::vector<Profile::Row>
Profile::addUp(const char *TenonKernelInfo::*field) const {
  std::map<std::string_view, Row> sums;
  for (const Row &kernel : kernels) {
    const char *key = kernel.info->*field;
    Row &sum = sums[key];
    sum.name = *key ? key : "(none)";
    for (double Row::*count :
         {&Row::ms, &Row::launches, &Row::operations, &Row::bytes})
      sum.*count += kernel.*count;
  }
  std::vector<Row> rows;
  rows.reserve(sums.size());
  for (auto &[key, sum] : sums)
    rows.push_back(std::move(sum));
  std::ranges::stable_sort(rows, std::greater(), &Row::ms);
  return rows;
}

void Profile::printRow(const Row &row) const {
  std::printf("%10.4f  %5.1f%%  ", row.ms, 100 * row.ms / total.ms);
  if (row.operations > 0)
    std::printf("%7.1f  %6.1f%%", perSecond(row.operations, row.ms) / 1e9,
                100 * shareOfPeak(row));
  else
    std::printf("%7s  %7s", "-", "-");
  std::printf("  %6.1f  ", perSecond(row.bytes, row.ms) / 1e9);
}

void Profile::printTable(const char *title,
                         const std::vector<Row> &rows) const {
  std::printf("\n   mean ms   share  GFLOP/s  of peak    GB/s  %s\n", title);
  for (const Row &row : rows) {
    printRow(row);
    std::printf("%s", row.name.c_str());
    if (row.info && *row.info->ops)
      std::printf("  %s(%s)", row.info->emitter, row.info->ops);
    if (row.info)
      std::printf("  %s",
                  commaSeparated(nodesOf(*row.info), std::identity()).c_str());
    std::printf("\n");
  }
}

void Profile::printText() const {
  std::printf("peak %.1f GFLOP/s, memory %.1f GB/s\n", peakOperations / 1e9,
              peakBytes / 1e9);
  printTable("kernel  emitter(ops)  nodes", kernels);
  // Most nodes are one kernel, which the table above shows.
  std::vector<Row> nodes = addUp(&TenonKernelInfo::mainNode);
  if (nodes.size() < kernels.size())
    printTable("node", nodes);
  printTable("op type", addUp(&TenonKernelInfo::opType));
  printRow(total);
  std::printf("(the whole run)\n");
}

void Profile::printCounts(const Row &row) const {
  std::printf(R"(, "launches": %.0f, "operations": %.0f, "bytes": %.0f, )"
              R"("share_of_peak": %.6f)",
              row.launches, row.operations, row.bytes, shareOfPeak(row));
}

void Profile::printList(const char *key, const std::vector<Row> &rows) const {
  std::printf(R"(, "%s": [)", key);
  for (const char *separator = ""; const Row &row : rows) {
    std::printf(R"(%s{"name": %s, "mean_ms": %.6f)",
                std::exchange(separator, ", "), quoteJson(row.name).c_str(),
                row.ms);
    printCounts(row);
    if (const TenonKernelInfo *kernel = row.info)
      std::printf(R"(, "emitter": %s, "ops": %s, "nodes": [%s])",
                  quoteJson(kernel->emitter).c_str(),
                  quoteJson(kernel->ops).c_str(),
                  commaSeparated(nodesOf(*kernel), quoteJson).c_str());
    std::printf("}");
  }
  std::printf("]");
}

void Profile::printJson() const {
  std::printf(R"(, "peak_gflop_per_s": %.3f, "memory_gb_per_s": %.3f)",
              peakOperations / 1e9, peakBytes / 1e9);
  printCounts(total);
  printList("kernels", kernels);
  printList("nodes", addUp(&TenonKernelInfo::mainNode));
  printList("op_types", addUp(&TenonKernelInfo::opType));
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
