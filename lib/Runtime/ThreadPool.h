// The threads that run one kernel at a time for one caller.

#ifndef TENON_LIB_RUNTIME_THREADPOOL_H
#define TENON_LIB_RUNTIME_THREADPOOL_H

#include "tenon/Runtime/HostApi.h"
#include "tenon/Support/Result.h"

#include <atomic>
#include <chrono>
#include <pthread.h>
#include <vector>

namespace tenon::runtime {

/// Each thread starts on its own contiguous share of the tasks, which keeps its
/// data in its own cache from one kernel to the next, and then takes from the
/// ends of the others' shares. The caller waits for tasks and never for
/// threads, so a worker that is asleep or descheduled holds up only the tasks
/// that it has already claimed.
class ThreadPool {
public:
  /// `threads` counts the caller.
  explicit ThreadPool(size_t threads);
  ~ThreadPool();

  /// Starts the workers. Without them, the caller does all the work.
  Result<> start();

  size_t size() const { return shares.size(); }

  /// Gives each thread the next `bytes` of `memory`, to pass to kernels.
  void setScratch(char *memory, size_t bytes) {
    for (size_t i = 0; i < size(); ++i)
      shares[i].scratch = memory + i * bytes;
  }

  /// Runs tasks [0, tasks). Returns 0, or a nonzero status of the kernel.
  int32_t run(TenonKernel kernel, const int64_t *args, int64_t tasks);

private:
  /// Two cache lines, since processors fetch them in pairs.
  static constexpr size_t apart = 128;

  /// A range of units. A unit is the least that a thread claims: one task, or a
  /// run of them if there are very many.
  struct alignas(8) Range {
    uint32_t begin, end;
  };

  struct alignas(apart) Share {
    std::atomic<Range> unclaimed;
    ThreadPool *pool = nullptr;
    void *scratch = nullptr;
  };

  /// A word that threads wait on: first spinning, then asleep.
  struct alignas(apart) Signal {
    std::atomic<uint32_t> value = 0;
    std::atomic<uint32_t> sleepers = 0;

    template <typename Predicate>
    uint32_t await(std::chrono::microseconds spinTime, Predicate done);
    void wake();
  };

  /// Written only while no unit is unfinished, and read only by a thread that
  /// holds one. So a late worker can never see a stale job.
  struct alignas(apart) Job {
    TenonKernel kernel = nullptr;
    const int64_t *args = nullptr;
    /// The first `longUnits` units have one task more than `unitTasks`.
    int64_t unitTasks = 0, longUnits = 0;
    std::atomic<int32_t> status = 0;
  };

  void serve(size_t self);
  void work(size_t self);
  uint32_t drain(Share &share, bool fromFront, void *scratch);

  Job job;
  /// Counts the launches.
  Signal epoch;
  /// Counts the units of the job that are not finished.
  Signal unfinished;
  std::vector<Share> shares;
  std::vector<pthread_t> workers;
  std::chrono::microseconds spinTime;
  std::atomic<bool> stopping = false;
};

} // namespace tenon::runtime

#endif // TENON_LIB_RUNTIME_THREADPOOL_H
