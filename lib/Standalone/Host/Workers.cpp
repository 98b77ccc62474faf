// Guided self-scheduling over Linux's futex.

#include "Workers.h"

using namespace tenon::standalone;

/// Claims shrink to one unit, so threads end within 1/32 of a share.
constexpr int32_t unitsPerThread = 32;
/// A few tenths of a millisecond, which outlasts the gaps between kernels.
constexpr int usualSpins = 1 << 14;
/// Linux's FUTEX_WAIT_PRIVATE and FUTEX_WAKE_PRIVATE.
constexpr long futexWait = 128, futexWake = 129;

size_t tenon::standalone::countCpus() {
  // Room for 8192 CPUs, the most that Linux can be built for.
  uint64_t mask[128] = {};
  syscall(getAffinityCall, 0L, sizeof mask, mask);
  size_t count = 0;
  for (uint64_t word : mask)
    count += __builtin_popcountll(word);
  return count ? count : 1;
}

int32_t Workers::Counter::awaitChange(int32_t old, int spins) {
  int32_t now = 0;
  auto hasChanged = [&] {
    now = __atomic_load_n(&value, __ATOMIC_SEQ_CST);
    return now != old;
  };
  for (int i = 0; i <= spins; ++i) {
    if (hasChanged())
      return now;
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    asm volatile("isb");
#endif
  }
  // This counts itself and then reads the value; a waker writes the value and
  // then reads the count. At least one of them sees the other.
  __atomic_add_fetch(&sleepers, 1, __ATOMIC_SEQ_CST);
  while (!hasChanged())
    syscall(futexCall, &value, futexWait, long{old}, nullptr);
  __atomic_sub_fetch(&sleepers, 1, __ATOMIC_SEQ_CST);
  return now;
}

void Workers::Counter::wake() {
  if (__atomic_load_n(&sleepers, __ATOMIC_SEQ_CST))
    syscall(futexCall, &value, futexWake, long{INT32_MAX});
}

Workers::Worker *Workers::getWorker(size_t index) const {
  return reinterpret_cast<Worker *>(memory + index * bytesEach);
}

bool Workers::start(size_t count, char *given, size_t bytes) {
  memory = given;
  bytesEach = bytes;
  threads = static_cast<int32_t>(count);
  if (count == 1)
    return true;
  process = getpid();
  // With more threads than CPUs, a spinning one takes time from a working one.
  spins = count <= countCpus() ? usualSpins : 0;

  // Workers inherit a mask that leaves the program's signals to its own
  // threads, apart from SIGILL, SIGTRAP, SIGBUS, SIGFPE, SIGSEGV and SIGPROF.
  constexpr int own[] = {4, 5, 7, 8, 11, 27}, block = 0, setMask = 2;
  SignalSet blocked{}, previous{};
  sigfillset(&blocked);
  for (int signal : own)
    sigdelset(&blocked, signal);
  pthread_sigmask(block, &blocked, &previous);
  auto serve = [](void *argument) -> void * {
    auto *self = static_cast<Worker *>(argument);
    while (self->all->unclaimed.awaitChange(0, self->all->spins) > 0)
      self->all->work(self);
    return nullptr;
  };
  for (; started < count; ++started) {
    Worker *worker = getWorker(started);
    worker->all = this;
    if (pthread_create(&worker->thread, nullptr, serve, worker) != 0)
      break;
  }
  pthread_sigmask(setMask, &previous, nullptr);
  return started == count;
}

void Workers::stop() {
  if (process != getpid())
    return;
  __atomic_store_n(&unclaimed.value, -1, __ATOMIC_SEQ_CST);
  unclaimed.wake();
  for (size_t i = 1; i < started; ++i)
    pthread_join(getWorker(i)->thread, nullptr);
}

void Workers::work(Worker *self) {
  int32_t left = __atomic_load_n(&unclaimed.value, __ATOMIC_RELAXED);
  while (left > 0) {
    int32_t count = (left + 2 * threads - 1) / (2 * threads);
    if (!__atomic_compare_exchange_n(&unclaimed.value, &left, left - count,
                                     /*weak=*/true, __ATOMIC_ACQUIRE,
                                     __ATOMIC_RELAXED))
      continue;
    auto getFirstTask = [this](int64_t unit) {
      return job.tasks / job.units * unit +
             job.tasks % job.units * unit / job.units;
    };
    int32_t first = job.units - left;
    if (int32_t status = job.kernel(
            job.args, getFirstTask(first), getFirstTask(first + count),
            reinterpret_cast<char *>(self) + blockBytes))
      __atomic_store_n(&job.status, status, __ATOMIC_RELAXED);
    if (__atomic_sub_fetch(&unfinished.value, count, __ATOMIC_SEQ_CST) == 0)
      unfinished.wake();
    left = __atomic_load_n(&unclaimed.value, __ATOMIC_RELAXED);
  }
}

int32_t Workers::run(TenonKernel kernel, const int64_t *args, int64_t tasks) {
  if (tasks <= 0)
    return 0;
  if (tasks == 1 || threads == 1)
    return kernel(args, 0, tasks, memory + blockBytes);

  int32_t most = threads * unitsPerThread;
  int32_t units = tasks < most ? static_cast<int32_t>(tasks) : most;
  job = {kernel, args, tasks, units, 0};
  __atomic_store_n(&unfinished.value, units, __ATOMIC_RELAXED);
  __atomic_store_n(&unclaimed.value, units, __ATOMIC_SEQ_CST);
  unclaimed.wake();
  work(getWorker(0));
  while (units != 0)
    units = unfinished.awaitChange(units, spins);
  return __atomic_load_n(&job.status, __ATOMIC_RELAXED);
}
