// A work-stealing pool whose launches take no lock and, while its workers are
// awake, no system call.

#include "ThreadPool.h"

#include "Host.h"
#include "tenon/Runtime.h"

#include <algorithm>
#include <climits>
#include <csignal>
#include <cstring>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

using namespace tenon;
using namespace tenon::runtime;
using namespace std::chrono_literals;

namespace {

/// An owner claims two thirds of what is left, so its share goes in four calls
/// of the kernel, and threads finish within 1/32 of a share of each other.
constexpr int64_t unitsPerShare = 32;

/// How long a thread waits before it takes others' tasks. Moving a task's data
/// to another cache costs about as much, and so does looking at every share.
constexpr std::chrono::nanoseconds patience = 2us;

/// Longer than the serial stretches between a model's kernels, since waking a
/// thread costs tens of microseconds; short enough that an idle pool is idle.
constexpr std::chrono::nanoseconds defaultSpinTime = 500us;

/// After this, a spinning thread offers its CPU to any other that wants it,
/// which may be the very one that it waits for.
constexpr std::chrono::nanoseconds selfishTime = 30us;

/// As much as a main thread usually has, so that any thread can run any task.
constexpr size_t stackBytes = size_t{8} << 20;

/// The forks between the program's start and this process. Only a child that
/// still has one thread writes it.
uint64_t forks = 0;
[[maybe_unused]] const int forkHandler =
    pthread_atfork(nullptr, nullptr, [] { ++forks; });

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

/// Tells whether `done` became true within `time`.
template <typename Predicate>
bool spin(std::chrono::nanoseconds time, Predicate done) {
  using Clock = std::chrono::steady_clock;
  if (done())
    return true;
  Clock::time_point start = Clock::now();
  for (auto spent = 0ns; spent < time; spent = Clock::now() - start) {
    if (spent > selfishTime)
      sched_yield();
    for (int i = 0; i < 16; ++i) {
      relax();
      if (done())
        return true;
    }
  }
  return false;
}

/// Moves this thread to another of its CPUs, and leaves its affinity as it was.
void leave(int cpu) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
    return;
  cpu_set_t others = allowed;
  CPU_CLR(cpu, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0)
    sched_setaffinity(0, sizeof allowed, &allowed);
}

/// Where part `index` starts if `total` is cut into `parts` even ones. Rounding
/// up gives spare work to the caller, which starts first.
int64_t boundary(int64_t total, int64_t parts, int64_t index) {
  return total / parts * index + (total % parts * index + parts - 1) / parts;
}

} // namespace

// A sleeper sets the flag and then tests its condition; a ringer makes the
// condition true and then reads the flag. At least one of them sees the other.
template <typename Predicate>
void ThreadPool::Bell::await(std::chrono::nanoseconds spinTime,
                             Predicate done) {
  if (spin(spinTime, done))
    return;
  while (!done())
    if (uint32_t flagged = state.fetch_or(1) | 1; !done())
      syscall(SYS_futex, &state, FUTEX_WAIT_PRIVATE, flagged, nullptr, nullptr,
              0);
}

// Clearing the flag spares later launches the call while the sleepers wake up.
void ThreadPool::Bell::ring() {
  uint32_t seen = state.load();
  if (seen % 2 == 1 && state.compare_exchange_strong(seen, seen + 1))
    syscall(SYS_futex, &state, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr,
            0);
}

// With more threads than CPUs, a spinning thread takes time from a working one.
ThreadPool::ThreadPool(size_t threads)
    : members(threads),
      spinTime(threads > 1 && threads <= availableCpus() ? defaultSpinTime
                                                         : 0ns) {
  static_assert(TENON_MAX_THREADS * unitsPerShare < 1 << 16,
                "a Launch must hold the units");
}

bool ThreadPool::isOrphaned() const {
  return generation != forks && !workers.empty();
}

ThreadPool::~ThreadPool() {
  if (isOrphaned())
    return;
  job.stopping = true;
  announce(0);
  for (pthread_t worker : workers)
    pthread_join(worker, nullptr);
}

Result<> ThreadPool::start() {
  generation = forks;
  workers.clear();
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
    auto *member = static_cast<Member *>(argument);
    member->pool->serve(member - member->pool->members.data());
    return nullptr;
  };
  int code = 0;
  for (size_t i = 1; i < size() && code == 0; ++i) {
    members[i].pool = this;
    pthread_t worker{};
    code = pthread_create(&worker, &attributes, entry, &members[i]);
    if (code == 0)
      workers.push_back(worker);
  }
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  pthread_attr_destroy(&attributes);
  if (code != 0)
    return Failure("cannot start ", size(), " threads: ", std::strerror(code));
  return {};
}

ThreadPool::Launch ThreadPool::announce(int64_t units) {
  Launch launch = job.launch.load(std::memory_order_relaxed);
  ++launch.number;
  launch.units = units;
  job.launch.store(launch);
  launched.ring();
  return launch;
}

int32_t ThreadPool::run(TenonKernel kernel, const int64_t *args,
                        int64_t tasks) {
  if (tasks <= 0)
    return 0;
  if (tasks == 1 || size() == 1)
    return kernel(args, 0, tasks, members[0].scratch);
  // The caller takes the tasks of any worker that fails to start.
  if (isOrphaned())
    (void)start();

  int64_t units = std::min(tasks, std::ssize(members) * unitsPerShare);
  issued += units;
  job.kernel = kernel;
  job.args = args;
  job.tasks = tasks;
  job.callerCpu.store(sched_getcpu(), std::memory_order_relaxed);
  job.status.store(0, std::memory_order_relaxed);
  Launch launch = announce(units);

  auto allFinished = [this] {
    uint64_t sum = 0;
    for (const Member &member : members)
      sum += member.finished.load();
    return sum == issued;
  };
  drain(launch, 0, 0);
  if (!spin(patience, allFinished)) {
    steal(launch, 0);
    progressed.await(spinTime, allFinished);
  }
  return job.status.load(std::memory_order_relaxed);
}

void ThreadPool::serve(size_t self) {
  Launch launch{};
  auto isOver = [&] { return job.launch.load().number != launch.number; };
  std::chrono::steady_clock::time_point lastMove;
  while (true) {
    launched.await(spinTime, isOver);
    launch = job.launch.load();
    if (job.stopping)
      return;
    // Linux may wake a worker on the caller's CPU, and leave the two there for
    // seconds beside an idle one.
    if (int cpu = sched_getcpu();
        spinTime > 0ns && cpu >= 0 &&
        cpu == job.callerCpu.load(std::memory_order_relaxed))
      if (auto now = std::chrono::steady_clock::now(); now - lastMove > 2ms) {
        lastMove = now;
        leave(cpu);
      }
    drain(launch, self, self);
    if (!spin(patience, isOver))
      steal(launch, self);
  }
}

void ThreadPool::steal(Launch launch, size_t self) {
  // Each thread starts with its neighbour, so thieves seldom meet.
  for (size_t i = 1; i < size() && job.launch.load().number == launch.number;
       ++i)
    drain(launch, (self + i) % size(), self);
}

// When a launch is over, each share that had units bears its number or a later
// one. So a thread that comes too late can claim nothing.
void ThreadPool::drain(Launch launch, size_t owner, size_t self) {
  int64_t units = launch.units, index = static_cast<int64_t>(owner);
  int64_t first = boundary(units, std::ssize(members), index);
  uint64_t length = boundary(units, std::ssize(members), index + 1) - first;
  std::atomic<Unclaimed> &share = members[owner].share;
  Member &me = members[self];
  uint64_t finished = 0;
  for (Unclaimed seen = share.load(); seen.launch <= launch.number;) {
    Unclaimed left = seen.launch == launch.number
                         ? seen
                         : Unclaimed{launch.number, 0, length};
    int count = left.end - left.begin;
    if (count == 0)
      break;
    Unclaimed claimed = left;
    if (owner == self)
      claimed.end = left.begin += count - count / 3;
    else
      claimed.begin = left.end -= count - count / 2;
    if (!share.compare_exchange_weak(seen, left))
      continue;
    if (int32_t status = job.kernel(
            job.args, boundary(job.tasks, units, first + claimed.begin),
            boundary(job.tasks, units, first + claimed.end), me.scratch))
      job.status.store(status, std::memory_order_relaxed);
    finished += claimed.end - claimed.begin;
    seen = share.load();
  }
  if (finished) {
    me.finished += finished;
    progressed.ring();
  }
}
