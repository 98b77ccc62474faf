// What `bench --profile` gathers from a session's launches, and its reports.

#ifndef TENON_LIB_RUNNER_PROFILE_H
#define TENON_LIB_RUNNER_PROFILE_H

#include "Runner.h"

namespace tenon::cli {

template <typename Range, typename Format>
std::string commaSeparated(const Range &items, Format format) {
  std::string text;
  for (const char *separator = ""; const auto &item : items)
    text += joinText(std::exchange(separator, ", "), format(item));
  return text;
}

class Profile {
public:
  explicit Profile(const Runner &runner);

  /// Adds the session's latest run.
  void addRun(double ms);
  /// Ends the gathering, and measures the machine.
  void finish();

  void printText() const;
  /// Further members of an object, each after a comma.
  void printJson() const;
  /// The fastest run, in Chrome's trace event format.
  std::string makeTrace() const;

private:
  /// Sums over all runs, until `finish` makes them means.
  struct Row {
    const TenonKernelInfo *info = nullptr;
    double ms = 0, launches = 0, operations = 0, bytes = 0;
    /// Of the kernel, or of what a total is for.
    std::string name;
  };

  /// Sums the kernels that have the same text in `field`, slowest first.
  std::vector<Row> addUp(const char *TenonKernelInfo::*field) const;
  void printTable(const char *title, const std::vector<Row> &rows) const;
  void printList(const char *key, const std::vector<Row> &rows) const;

  double shareOfPeak(const Row &row) const;
  void printRow(const Row &row) const;
  void printCounts(const Row &row) const;

  const Runner &runner;
  /// Slowest first, after `finish`.
  std::vector<Row> kernels;
  Row total;
  double runs = 0, fastestMs = 0;
  std::vector<TenonLaunchInfo> fastest;
  /// For all the session's threads, in a second.
  double peakOperations = 0, peakBytes = 0;
};

} // namespace tenon::cli

#endif // TENON_LIB_RUNNER_PROFILE_H
