// Finds out, with ptrace, which files a process and its descendants use.

#ifndef TENON_LIB_BUILD_TRACER_H
#define TENON_LIB_BUILD_TRACER_H

#include "llvm/ADT/STLFunctionalExtras.h"

#include <cstdint>
#include <string>

namespace tenon::build {

enum class Access : uint8_t {
  /// Opens the path, or asks about it. It need not exist.
  Read,
  ReadLink,
  List,
  /// Creates, empties, replaces or removes it.
  Write,
  /// Has just become the program at this path.
  Execute,
  /// Gets data in a way that no path stands for. The text says how.
  Opaque
};

/// Starts to trace the main thread of `process`, with the threads and processes
/// that it starts from now on. False if the system forbids that.
bool attachTracer(int process);

/// Calls `visit` before each access, while the thread that makes it waits,
/// until `process` ends. A relative path starts at this process's working
/// directory.
void runTracer(int process,
               llvm::function_ref<void(Access, const std::string &)> visit);

} // namespace tenon::build

#endif // TENON_LIB_BUILD_TRACER_H
