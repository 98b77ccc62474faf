// Runs a library's model, one run at a time.

#ifndef TENON_LIB_STANDALONE_HOST_SESSION_H
#define TENON_LIB_STANDALONE_HOST_SESSION_H

#include "../../Runtime/Cancellation.h"
#include "Memory.h"
#include "Workers.h"

/// The writer of the library defines it.
// NOLINTNEXTLINE(bugprone-dynamic-static-initializers): it is only data.
extern "C" const tenon::standalone::Description tenon_description;

namespace tenon::standalone {

struct Session {
  /// The table through which generated code reaches its session.
  // NOLINTNEXTLINE(bugprone-dynamic-static-initializers): it is constinit.
  static const TenonHostApi api;

  TenonStatus run(const TenonTensor *inputs, size_t count,
                  runtime::Cancellation given);

  Workers workers;
  Memory memory;
  const Variant *code = nullptr;
  /// What came from malloc, or null in the caller's memory.
  void *allocation = nullptr;
  /// What the session and its threads take.
  size_t fixedBytes = 0;
  /// Null unless a run is under way or has succeeded.
  TenonTensor *outputs = nullptr;

private:
  TenonStatus checkInput(const TenonTensor *inputs, size_t index) const;
  /// Records an error if the size is negative or `address` comes out null.
  void *obtain(int64_t bytes, auto take);
  void *take(int64_t bytes);
  void *setOutput(int64_t index, const int64_t *shape);
  void fail(const char *pattern, int64_t first, int64_t second);
  int64_t draw();

  TenonStatus status = TENON_OK;
  runtime::Cancellation cancellation;
  /// 0 until the first draw.
  uint64_t seed = 0;
};

static_assert(sizeof(Session) <= sessionBytes - blockBytes);

} // namespace tenon::standalone

#endif // TENON_LIB_STANDALONE_HOST_SESSION_H
