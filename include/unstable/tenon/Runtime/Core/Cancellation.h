// How a caller ends a run early.

#ifndef TENON_RUNTIME_CORE_CANCELLATION_H
#define TENON_RUNTIME_CORE_CANCELLATION_H

#include "tenon/Runtime/Core/ThreadPool.h"

namespace tenon::core {

/// The caller's function for one run, and whether it has cancelled that.
class Cancellation {
public:
  static constexpr const char *message() { return "the run was cancelled"; }

  Cancellation() = default;
  Cancellation(int (*ask)(void *), void *data) : ask(ask), data(data) {}

  /// Asks the caller, unless it has already cancelled the run.
  bool poll() { return ask && (cancelled = cancelled || ask(data)); }
  bool isPossible() const { return ask; }
  bool hasHappened() const { return cancelled; }

  /// Runs a kernel on `pool`, a long one in slices, until the run is cancelled.
  /// The arguments and the result are those of TenonHostApi::launchWork.
  int32_t launch(ThreadPool &pool, TenonKernel kernel, const int64_t *args,
                 int64_t tasks, int64_t operations, int64_t bytes) {
    if (!ask)
      return pool.run(kernel, args, tasks);
    auto threads = static_cast<int64_t>(pool.size());
    int64_t slices = (operations / sliceOperations + bytes / sliceBytes +
                      tasks / sliceTasks) /
                     threads;
    if (slices <= 1)
      return poll() ? 0 : pool.run(kernel, args, tasks);

    // A slice gives each thread the same number of tasks.
    int64_t step = (tasks / slices / threads + 1) * threads;
    for (Slice slice{kernel, args, 0}; slice.first < tasks && !poll();
         slice.first += step) {
      int64_t left = tasks - slice.first;
      if (int32_t status =
              pool.run(Slice::run, reinterpret_cast<const int64_t *>(&slice),
                       left < step ? left : step))
        return status;
    }
    return 0;
  }

private:
  /// One thread's work in a slice. Each takes a tuned kernel 5 to 10 ms, which
  /// hides the wait for all threads at its end. Only products and convolutions
  /// count their operations, but a task is sized for 16,384 cycles or more.
  static constexpr int64_t sliceOperations = int64_t{1} << 31,
                           sliceBytes = int64_t{1} << 27,
                           sliceTasks = int64_t{1} << 10;

  struct Slice {
    TenonKernel kernel;
    const int64_t *args;
    int64_t first;

    static int32_t run(const int64_t *self, int64_t begin, int64_t end,
                       void *scratch) {
      const auto &slice = *reinterpret_cast<const Slice *>(self);
      return slice.kernel(slice.args, slice.first + begin, slice.first + end,
                          scratch);
    }
  };

  int (*ask)(void *) = nullptr;
  void *data = nullptr;
  bool cancelled = false;
};

} // namespace tenon::core

#endif // TENON_RUNTIME_CORE_CANCELLATION_H
