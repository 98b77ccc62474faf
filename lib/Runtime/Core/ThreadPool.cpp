// A work-stealing pool whose launches take no lock and, while its workers are
// awake, no system call.

#include "tenon/Runtime/Core/ThreadPool.h"

#include "tenon/Runtime.h"
#include "tenon/Runtime/Core/Libc.h"
#include "tenon/Runtime/Core/Processor.h"

using namespace tenon::core;

namespace {

/// An owner claims two thirds of what is left, so its share goes in four calls
/// of the kernel, and threads finish within 1/32 of a share of each other.
constexpr int64_t unitsPerShare = 32;

/// Times are in nanoseconds.
constexpr int64_t microsecond = 1000;

/// How long a thread waits before it takes others' tasks. Moving a task's data
/// to another cache costs about as much, and so does looking at every share.
constexpr int64_t patience = 2 * microsecond;

/// Longer than the serial stretches between a model's kernels, since waking a
/// thread costs tens of microseconds; short enough that an idle pool is idle.
constexpr int64_t defaultSpinTime = 500 * microsecond;

/// After this, a spinning thread offers its CPU to any other that wants it,
/// which may be the very one that it waits for.
constexpr int64_t selfishTime = 30 * microsecond;

/// As much as a main thread usually has, so that any thread can run any task.
constexpr size_t stackBytes = size_t{8} << 20;

/// A worker changes its CPU no more often than this.
constexpr int64_t timeBetweenMoves = 2000 * microsecond;

/// Linux's FUTEX_WAIT_PRIVATE and FUTEX_WAKE_PRIVATE.
constexpr long futexWait = 128, futexWake = 129;

int64_t now() { return readNanoseconds(monotonicClock); }

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

/// Tells whether `done` became true within `time`.
template <typename Predicate>
bool spin(int64_t time, Predicate done) {
  if (done())
    return true;
  int64_t start = now();
  for (int64_t spent = 0; spent < time; spent = now() - start) {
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
  CpuSet allowed;
  if (static_cast<size_t>(cpu) >= 8 * sizeof allowed || !getAffinity(allowed))
    return;
  CpuSet others = allowed;
  others.words[cpu / 64] &= ~(uint64_t{1} << cpu % 64);
  if (syscall(setAffinityCall, 0L, sizeof others, &others) == 0)
    syscall(setAffinityCall, 0L, sizeof allowed, &allowed);
}

/// While it lives, new threads leave the program's signals to its own threads.
/// Their faults still reach the program's handlers.
class BlockedSignals {
public:
  BlockedSignals() {
    // SIGILL, SIGTRAP, SIGBUS, SIGFPE, SIGSEGV and SIGPROF.
    constexpr int own[] = {4, 5, 7, 8, 11, 27};
    SignalSet blocked{};
    sigfillset(&blocked);
    for (int signal : own)
      sigdelset(&blocked, signal);
    pthread_sigmask(block, &blocked, &previous);
  }
  ~BlockedSignals() { pthread_sigmask(setMask, &previous, nullptr); }

private:
  static constexpr int block = 0, setMask = 2;
  SignalSet previous{};
};

/// Where part `index` starts if `total` is cut into `parts` even ones. Rounding
/// up gives spare work to the caller, which starts first.
int64_t boundary(int64_t total, int64_t parts, int64_t index) {
  return total / parts * index + (total % parts * index + parts - 1) / parts;
}

} // namespace

bool tenon::core::checkThreads(int64_t threads, Text &error) {
  if (threads >= 0 && threads <= TENON_MAX_THREADS)
    return true;
  error << "the number of threads must be from 0 to "
        << int64_t{TENON_MAX_THREADS} << ", but is " << threads;
  return false;
}

size_t tenon::core::getDefaultThreads() {
  size_t cpus = availableCpus();
  return cpus < TENON_MAX_THREADS ? cpus : TENON_MAX_THREADS;
}

// A sleeper sets the flag and then tests its condition; a ringer makes the
// condition true and then reads the flag. At least one of them sees the other.
template <typename Predicate>
void ThreadPool::Bell::await(int64_t spinTime, Predicate done) {
  if (spin(spinTime, done))
    return;
  while (!done())
    if (uint32_t flagged = state.fetchOr(1) | 1; !done())
      syscall(futexCall, state.address(), futexWait, long{flagged}, nullptr);
}

// Clearing the flag spares later launches the call while the sleepers wake up.
void ThreadPool::Bell::ring() {
  uint32_t seen = state.load();
  if (seen % 2 == 1 && state.compareExchange(seen, seen + 1))
    syscall(futexCall, state.address(), futexWake, long{INT32_MAX});
}

void ThreadPool::prepare(size_t count, void *memory, AfterFork rule) {
  static_assert(TENON_MAX_THREADS * unitsPerShare < 1 << 16,
                "a Launch must hold the units");
  threads = count;
  members = static_cast<Member *>(memory);
  for (size_t i = 0; i < count; ++i)
    members[i] = {.pool = this};
  afterFork = rule;
  isAlone = count == 1;
  // With more threads than CPUs, a spinning one takes time from a working one.
  spinTime = !isAlone && count <= availableCpus() ? defaultSpinTime : 0;
}

int ThreadPool::start() {
  process = getpid();
  workers = 0;
  ThreadAttributes attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stackBytes);
  auto entry = [](void *argument) -> void * {
    auto *member = static_cast<Member *>(argument);
    member->pool->serve(member - member->pool->members);
    return nullptr;
  };
  BlockedSignals blocked;
  int code = 0;
  while (workers + 1 < threads && code == 0) {
    Member &member = members[workers + 1];
    code = pthread_create(&member.thread, &attributes, entry, &member);
    workers += code == 0;
  }
  pthread_attr_destroy(&attributes);
  return code;
}

void ThreadPool::stop() {
  if (isOrphaned())
    return;
  job.stopping.store(true);
  announce(0);
  for (; workers > 0; --workers)
    pthread_join(members[workers].thread, nullptr);
}

bool ThreadPool::isOrphaned() const {
  return workers > 0 && process != getpid();
}

void ThreadPool::recoverFromFork() {
  workers = 0;
  isAlone = afterFork == AfterFork::WorkAlone;
  if (!isAlone)
    start();
}

ThreadPool::Launch ThreadPool::announce(int64_t units) {
  Launch launch = job.launch.loadRelaxed();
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
  if (tasks == 1 || isAlone)
    return kernel(args, 0, tasks, members[0].scratch);

  auto most = static_cast<int64_t>(threads) * unitsPerShare;
  int64_t units = tasks < most ? tasks : most;
  issued += units;
  job.kernel = kernel;
  job.args = args;
  job.tasks = tasks;
  job.callerCpu.storeRelaxed(sched_getcpu());
  job.status.storeRelaxed(0);
  Launch launch = announce(units);

  auto allFinished = [this] {
    uint64_t sum = 0;
    for (size_t i = 0; i < threads; ++i)
      sum += members[i].finished.load();
    return sum == issued;
  };
  uint64_t ownBefore = members[0].finished.loadRelaxed();
  drain(launch, 0, 0);
  if (!spin(patience, allFinished)) {
    steal(launch, 0);
    progressed.await(spinTime, allFinished);
    // A launch that no worker has helped with is the first sign of a fork.
    if (uint64_t own = members[0].finished.loadRelaxed() - ownBefore;
        own == static_cast<uint64_t>(units) && isOrphaned())
      recoverFromFork();
  }
  return job.status.loadRelaxed();
}

void ThreadPool::serve(size_t self) {
  Launch launch{};
  auto isOver = [&] { return job.launch.load().number != launch.number; };
  int64_t lastMove = 0;
  while (true) {
    launched.await(spinTime, isOver);
    launch = job.launch.load();
    if (job.stopping.load())
      return;
    // Linux may wake a worker on the caller's CPU, and leave the two there for
    // seconds beside an idle one.
    if (int cpu = sched_getcpu();
        spinTime > 0 && cpu >= 0 && cpu == job.callerCpu.loadRelaxed())
      if (int64_t time = now(); time - lastMove > timeBetweenMoves) {
        lastMove = time;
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
  int64_t units = launch.units, index = static_cast<int64_t>(owner),
          shares = static_cast<int64_t>(threads);
  int64_t first = boundary(units, shares, index);
  uint64_t length = boundary(units, shares, index + 1) - first;
  Atomic<Unclaimed> &share = members[owner].share;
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
    if (!share.compareExchange(seen, left))
      continue;
    if (int32_t status = job.kernel(
            job.args, boundary(job.tasks, units, first + claimed.begin),
            boundary(job.tasks, units, first + claimed.end), me.scratch))
      job.status.storeRelaxed(status);
    finished += claimed.end - claimed.begin;
    seen = share.load();
  }
  if (finished) {
    me.finished.fetchAdd(finished);
    progressed.ring();
  }
}
