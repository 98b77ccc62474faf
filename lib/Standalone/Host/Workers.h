// The threads of a session. Unlike the runtime's pool, they need no C++ library
// and no memory but what they are given.

#ifndef TENON_LIB_STANDALONE_HOST_WORKERS_H
#define TENON_LIB_STANDALONE_HOST_WORKERS_H

#include "Description.h"
#include "Libc.h"

namespace tenon::standalone {

/// The number of CPUs that the calling thread may run on.
size_t countCpus();

/// All threads claim from one counter. The caller waits for tasks and never for
/// threads, so a worker that is asleep holds nothing up.
class Workers {
public:
  /// `count` includes the caller, and each has `bytesEach` of `memory`: a block
  /// and then its scratch memory. Call `stop` even if this fails.
  bool start(size_t count, char *memory, size_t bytesEach);
  void stop();
  size_t size() const { return threads; }

  /// Runs tasks [0, tasks). Returns 0, or a nonzero status of the kernel.
  int32_t run(TenonKernel kernel, const int64_t *args, int64_t tasks);

private:
  struct Worker {
    Workers *all;
    Thread thread;
  };

  /// A word that threads wait on: first spinning, then asleep.
  struct alignas(blockBytes) Counter {
    int32_t value = 0, sleepers = 0;

    /// Returns the value, once it is not `old`.
    int32_t awaitChange(int32_t old, int spins);
    void wake();
  };

  Worker *getWorker(size_t index) const;
  void work(Worker *self);

  /// Units of the job. `unclaimed` is negative when the workers are to end.
  Counter unclaimed, unfinished;
  /// Written only while no unit is unfinished, and read only by a thread that
  /// holds one.
  struct {
    TenonKernel kernel;
    const int64_t *args;
    int64_t tasks;
    int32_t units, status;
  } job = {};
  char *memory = nullptr;
  size_t bytesEach = 0, started = 1;
  int32_t threads = 1;
  int spins = 0;
  /// The one that has the threads. In its child the caller runs every task.
  int process = 0;
};

} // namespace tenon::standalone

#endif // TENON_LIB_STANDALONE_HOST_WORKERS_H
