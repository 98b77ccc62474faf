// Runs a library's model, one run at a time.

#ifndef TENON_LIB_STANDALONE_HOST_SESSION_H
#define TENON_LIB_STANDALONE_HOST_SESSION_H

#include "CustomOps.h"
#include "Memory.h"
#include "tenon/Runtime/Core/Cancellation.h"
#include "tenon/Runtime/Core/Random.h"

namespace tenon::standalone {

struct Session {
  /// The table through which generated code reaches its session.
  // NOLINTNEXTLINE(bugprone-dynamic-static-initializers): it is constinit.
  static const TenonHostApi api;

  TenonStatus run(const TenonTensor *inputs, size_t count,
                  core::Cancellation given);

  core::ThreadPool pool;
  CustomOps customOps;
  Memory memory;
  core::States states;
  const Variant *code = nullptr;
  /// What came from malloc, or null in the caller's memory.
  void *allocation = nullptr;
  /// What the session, its threads and its custom ops take.
  size_t fixedBytes = 0;
  /// Null unless a run is under way or has succeeded.
  TenonTensor *outputs = nullptr;

private:
  TenonStatus checkInputs(const TenonTensor *inputs, size_t count) const;
  /// Records an error if the size is negative or `address` comes out null.
  void *obtain(int64_t bytes, auto take);
  void *take(int64_t bytes);
  void *setOutput(int64_t index, const int64_t *shape);
  void *setState(int64_t index, const int64_t *shape, int64_t kept);
  void fail(const char *pattern, int64_t first, int64_t second);

  TenonStatus status = TENON_OK;
  core::Cancellation cancellation;
  core::Random random;
};

static_assert(sizeof(Session) <= sessionBytes - alignof(Session));

} // namespace tenon::standalone

#endif // TENON_LIB_STANDALONE_HOST_SESSION_H
