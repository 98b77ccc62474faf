// A work-stealing pool whose launches take no lock and, while its workers are
// awake, no system call.

#include "ThreadPool.h"

#include "Host.h"

#include <algorithm>
#include <climits>
#include <csignal>
#include <cstring>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

using namespace tenon;
using namespace tenon::runtime;
using namespace std::chrono_literals;

namespace {

/// A claim takes half of what is left, so a share goes in about six claims, and
/// threads finish within 1/32 of a share of each other.
constexpr int64_t unitsPerShare = 32;

/// Longer than the serial stretches between a model's kernels, since waking a
/// thread costs tens of microseconds; short enough that an idle pool is idle.
constexpr std::chrono::microseconds defaultSpinTime = 500us;

/// As much as a main thread usually has, so that any thread can run any task.
constexpr size_t stackBytes = size_t{8} << 20;

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

} // namespace

template <typename Predicate>
uint32_t ThreadPool::Signal::await(std::chrono::microseconds spinTime,
                                   Predicate done) {
  using Clock = std::chrono::steady_clock;
  uint32_t seen = value.load();
  if (done(seen))
    return seen;
  for (auto end = Clock::now() + spinTime; Clock::now() < end;)
    for (int i = 0; i < 64; ++i) {
      if (seen = value.load(); done(seen))
        return seen;
      relax();
    }
  // This counts itself and then reads the value; a waker writes the value and
  // then reads the count. At least one of them sees the other.
  ++sleepers;
  for (seen = value.load(); !done(seen); seen = value.load())
    syscall(SYS_futex, &value, FUTEX_WAIT_PRIVATE, seen, nullptr, nullptr, 0);
  --sleepers;
  return seen;
}

void ThreadPool::Signal::wake() {
  if (sleepers.load() != 0)
    syscall(SYS_futex, &value, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr,
            0);
}

// With more threads than CPUs, a spinning thread takes time from a working one.
ThreadPool::ThreadPool(size_t threads)
    : shares(threads),
      spinTime(threads <= availableCpus() ? defaultSpinTime : 0us) {}

ThreadPool::~ThreadPool() {
  stopping = true;
  ++epoch.value;
  epoch.wake();
  for (pthread_t worker : workers)
    pthread_join(worker, nullptr);
}

Result<> ThreadPool::start() {
  workers.reserve(size() - 1);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stackBytes);
  // Workers inherit this mask, which leaves the program's signals to its own
  // threads and a worker's faults to the program's handlers.
  sigset_t blocked, previous;
  sigfillset(&blocked);
  for (int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGPROF})
    sigdelset(&blocked, fault);
  pthread_sigmask(SIG_BLOCK, &blocked, &previous);

  auto entry = [](void *argument) -> void * {
    auto *share = static_cast<Share *>(argument);
    share->pool->serve(share - share->pool->shares.data());
    return nullptr;
  };
  int code = 0;
  for (size_t i = 1; i < size() && code == 0; ++i) {
    shares[i].pool = this;
    pthread_t worker{};
    code = pthread_create(&worker, &attributes, entry, &shares[i]);
    if (code == 0)
      workers.push_back(worker);
  }
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  pthread_attr_destroy(&attributes);
  if (code != 0)
    return Failure("cannot start ", size(), " threads: ", std::strerror(code));
  return {};
}

int32_t ThreadPool::run(TenonKernel kernel, const int64_t *args,
                        int64_t tasks) {
  if (tasks <= 0)
    return 0;
  auto threads = static_cast<int64_t>(size());
  if (tasks == 1 || threads == 1)
    return kernel(args, 0, tasks, shares[0].scratch);

  int64_t units = std::min(tasks, threads * unitsPerShare);
  job.kernel = kernel;
  job.args = args;
  job.unitTasks = tasks / units;
  job.longUnits = tasks % units;
  job.status.store(0, std::memory_order_relaxed);
  unfinished.value.store(units, std::memory_order_relaxed);
  // Rounding up gives the spare units to the caller, which starts first.
  auto boundary = [&](int64_t thread) {
    return static_cast<uint32_t>((units * thread + threads - 1) / threads);
  };
  for (int64_t i = 0; i < threads; ++i)
    shares[i].unclaimed.store({boundary(i), boundary(i + 1)},
                              std::memory_order_release);
  ++epoch.value;
  epoch.wake();

  work(0);
  unfinished.await(spinTime, [](uint32_t count) { return count == 0; });
  return job.status.load(std::memory_order_relaxed);
}

void ThreadPool::serve(size_t self) {
  for (uint32_t seen = 0;;) {
    seen = epoch.await(spinTime, [seen](uint32_t now) { return now != seen; });
    if (stopping)
      return;
    work(self);
  }
}

void ThreadPool::work(size_t self) {
  for (size_t i = 0; i < size(); ++i) {
    uint32_t finished =
        drain(shares[(self + i) % size()], i == 0, shares[self].scratch);
    if (finished && unfinished.value.fetch_sub(finished) == finished) {
      unfinished.wake();
      return;
    }
  }
}

/// Runs units of the share until it is empty, and returns how many.
uint32_t ThreadPool::drain(Share &share, bool fromFront, void *scratch) {
  uint32_t finished = 0;
  Range left = share.unclaimed.load(std::memory_order_relaxed);
  while (left.begin < left.end) {
    uint32_t count = (left.end - left.begin + 1) / 2;
    uint32_t cut = fromFront ? left.begin + count : left.end - count;
    Range front{left.begin, cut}, back{cut, left.end};
    if (!share.unclaimed.compare_exchange_weak(left, fromFront ? back : front,
                                               std::memory_order_acquire,
                                               std::memory_order_relaxed))
      continue;
    auto firstTask = [this](int64_t unit) {
      return unit * job.unitTasks + std::min(unit, job.longUnits);
    };
    Range claimed = fromFront ? front : back;
    if (int32_t status = job.kernel(job.args, firstTask(claimed.begin),
                                    firstTask(claimed.end), scratch))
      job.status.store(status, std::memory_order_relaxed);
    finished += count;
    left = share.unclaimed.load(std::memory_order_relaxed);
  }
  return finished;
}
