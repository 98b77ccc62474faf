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

/// Thread i of n starts on the i-th n-th of the tasks, which keeps its data in
/// its own cache from one kernel to the next. Only a thread that has then
/// waited a while takes from the ends of the others' shares.
///
/// However many threads there are, a launch writes one cache line, and in a
/// balanced kernel no two threads write the same one. The caller waits for
/// tasks and never for threads, so a worker that is asleep or descheduled holds
/// up only the tasks that it has already claimed.
///
/// A pool that is idle during a fork starts new workers in the child.
class ThreadPool {
public:
  /// `threads` counts the caller.
  explicit ThreadPool(size_t threads);
  ~ThreadPool();

  /// Starts the workers. Without them, the caller does all the work.
  Result<> start();

  size_t size() const { return members.size(); }

  /// Gives each thread the next `bytes` of `memory`, to pass to kernels.
  void setScratch(char *memory, size_t bytes) {
    for (size_t i = 0; i < size(); ++i)
      members[i].scratch = memory + i * bytes;
  }

  /// Runs tasks [0, tasks). Returns 0, or a nonzero status of the kernel.
  int32_t run(TenonKernel kernel, const int64_t *args, int64_t tasks);

private:
  /// Two cache lines, since processors fetch them in pairs.
  static constexpr size_t apart = 128;

  /// Names a launch, and says into how many units its tasks are cut. A unit is
  /// the least that a thread claims.
  struct Launch {
    uint64_t number : 48, units : 16;
  };

  /// The units of a share that are left, from its start. While `launch` is an
  /// earlier one, that is all of them, so a launch resets no share.
  struct Unclaimed {
    uint64_t launch : 48, begin : 8, end : 8;
  };

  struct Member {
    alignas(apart) std::atomic<Unclaimed> share;
    ThreadPool *pool = nullptr;
    void *scratch = nullptr;
    /// The units that this thread has ever run. The caller polls it, and so it
    /// has a line of its own.
    alignas(apart) std::atomic<uint64_t> finished = 0;
  };

  /// Where threads sleep until a condition holds.
  struct alignas(apart) Bell {
    /// Twice the number of rings, plus 1 if a thread waits for the next.
    std::atomic<uint32_t> state = 0;

    template <typename Predicate>
    void await(std::chrono::nanoseconds spinTime, Predicate done);
    /// Call after making the condition true.
    void ring();
  };

  /// But for `launch`, it is written only while no unit is unfinished, and read
  /// only by a thread that holds one. So no worker sees a stale job.
  struct alignas(apart) Job {
    std::atomic<Launch> launch;
    TenonKernel kernel = nullptr;
    const int64_t *args = nullptr;
    int64_t tasks = 0;
    std::atomic<int32_t> status = 0;
    std::atomic<bool> stopping = false;
    std::atomic<int> callerCpu = -1;
  };

  /// Whether the workers stayed in a process that has forked this one.
  bool isOrphaned() const;
  Launch announce(int64_t units);
  void serve(size_t self);
  /// Runs units of `owner`'s share until none is left.
  void drain(Launch launch, size_t owner, size_t self);
  void steal(Launch launch, size_t self);

  Job job;
  Bell launched, progressed;
  /// The caller's count of all units so far.
  alignas(apart) uint64_t issued = 0;
  alignas(apart) std::vector<Member> members;
  std::vector<pthread_t> workers;
  /// The process's count of forks when they started.
  uint64_t generation = 0;
  std::chrono::nanoseconds spinTime;
};

} // namespace tenon::runtime

#endif // TENON_LIB_RUNTIME_THREADPOOL_H
