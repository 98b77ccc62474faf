// The threads that run one kernel at a time for one caller.

#ifndef TENON_RUNTIME_CORE_THREADPOOL_H
#define TENON_RUNTIME_CORE_THREADPOOL_H

#include "tenon/Runtime/Core/Atomic.h"
#include "tenon/Runtime/Core/Text.h"
#include "tenon/Runtime/HostApi.h"

namespace tenon::core {

/// Returns false, and says why, unless `threads` is a valid option of a
/// session.
bool checkThreads(int64_t threads, Text &error);

/// What the option 0 stands for.
size_t getDefaultThreads();

/// Thread i of n starts on the i-th n-th of the tasks, which keeps its data in
/// its own cache from one kernel to the next. Only a thread that has then
/// waited a while takes from the ends of the others' shares.
///
/// However many threads there are, a launch writes one cache line, and in a
/// balanced kernel no two threads write the same one. The caller waits for
/// tasks and never for threads, so a worker that is asleep or descheduled holds
/// up only the tasks that it has already claimed.
///
/// It allocates nothing itself. A pool that is idle during a fork works in the
/// child too.
class ThreadPool {
public:
  /// Two cache lines, since processors fetch them in pairs.
  static constexpr size_t apart = 128;
  static constexpr size_t bytesPerThread = 2 * apart;

  /// What a pool does in a forked process, which lacks its workers.
  enum class AfterFork : uint8_t { StartWorkers, WorkAlone };

  /// `threads` counts the caller. `memory` has bytesPerThread for each, is
  /// aligned to `apart`, and must last until `stop`.
  void prepare(size_t threads, void *memory, AfterFork rule);

  /// Starts the workers, and returns 0 or an error number. The caller takes the
  /// tasks of any that are missing.
  int start();
  void stop();

  size_t size() const { return threads; }

  /// Gives each thread the next `bytes` of `memory`, to pass to kernels.
  void setScratch(char *memory, size_t bytes) {
    for (size_t i = 0; i < size(); ++i)
      members[i].scratch = memory + i * bytes;
  }

  /// Runs tasks [0, tasks). Returns 0, or a nonzero status of the kernel.
  int32_t run(TenonKernel kernel, const int64_t *args, int64_t tasks);

private:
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
    alignas(apart) Atomic<Unclaimed> share;
    ThreadPool *pool = nullptr;
    void *scratch = nullptr;
    unsigned long thread = 0;
    /// The units that this thread has ever run. The caller polls it, and so it
    /// has a line of its own.
    alignas(apart) Atomic<uint64_t> finished;
  };
  static_assert(sizeof(Member) == bytesPerThread);

  /// Where threads sleep until a condition holds.
  struct alignas(apart) Bell {
    /// Twice the number of rings, plus 1 if a thread waits for the next.
    Atomic<uint32_t> state;

    template <typename Predicate>
    void await(int64_t spinTime, Predicate done);
    /// Call after making the condition true.
    void ring();
  };

  /// But for `launch`, it is written only while no unit is unfinished, and read
  /// only by a thread that holds one. So no worker sees a stale job.
  struct alignas(apart) Job {
    Atomic<Launch> launch;
    TenonKernel kernel = nullptr;
    const int64_t *args = nullptr;
    int64_t tasks = 0;
    Atomic<int32_t> status;
    Atomic<bool> stopping;
    Atomic<int> callerCpu;
  };

  /// Whether the workers stayed in a process that has forked this one.
  bool isOrphaned() const;
  void recoverFromFork();
  Launch announce(int64_t units);
  void serve(size_t self);
  /// Runs units of `owner`'s share until none is left.
  void drain(Launch launch, size_t owner, size_t self);
  void steal(Launch launch, size_t self);

  Job job;
  Bell launched, progressed;
  /// The caller's count of all units so far.
  alignas(apart) uint64_t issued = 0;
  alignas(apart) Member *members = nullptr;
  size_t threads = 0, workers = 0;
  /// In nanoseconds.
  int64_t spinTime = 0;
  /// The one in which the workers started.
  int process = 0;
  AfterFork afterFork = AfterFork::StartWorkers;
  /// Whether the caller runs every task itself.
  bool isAlone = true;
};

} // namespace tenon::core

#endif // TENON_RUNTIME_CORE_THREADPOOL_H
