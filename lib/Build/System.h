// What a build needs to know of this program and this machine, and its child
// processes.

#ifndef TENON_LIB_BUILD_SYSTEM_H
#define TENON_LIB_BUILD_SYSTEM_H

#include "tenon/Support/Result.h"

#include <cstdint>
#include <functional>

namespace tenon::build {

/// Differs between any two builds of Tenon.
const std::string &getToolIdentity();
std::string getProgramPath();
/// The model, the features and the caches of this processor, which are what
/// -march=native stands for.
const std::string &describeProcessor();
/// The bytes that are free for new processes, within any limit of the cgroup.
int64_t getFreeMemory();
/// `fallback` if the variable is unset or empty.
std::string getVariable(const char *name, std::string fallback = "");

/// Has this process killed when its parent ends.
void dieWithParent();

/// A copy of this process that runs one function. It spares the child the time
/// that `tenon` takes to start, and needs the parent to have a single thread.
class Process {
public:
  /// `body` gives the exit status. With `talks`, its input comes from `send`
  /// and its errors are not captured.
  static Result<Process> start(const std::function<int()> &body,
                               bool talks = false);
  Process(Process &&other) noexcept;
  /// Kills the child if it still runs.
  ~Process();

  int getId() const { return id; }
  /// Ready when `read` will not block.
  int getDescriptor() const { return outputPipe; }
  /// Appends to `output`. Returns false at its end.
  bool read();
  void send(std::string_view text) const;
  /// Closes the child's input, and gives its exit status or minus its signal.
  int wait();

  std::string output;

private:
  Process() = default;

  int id = -1, outputPipe = -1, inputPipe = -1;
};

} // namespace tenon::build

#endif // TENON_LIB_BUILD_SYSTEM_H
