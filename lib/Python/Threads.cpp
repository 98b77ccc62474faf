// Polls for signals, and pauses busy threads for a fork or the exit.
//
// The threads agree through atomics alone, since a child could inherit any lock
// in the hands of a thread that it does not have.

#include "Threads.h"

#include <atomic>
#include <ctime>
#include <thread>
#include <unistd.h>

using namespace tenon;
using namespace tenon::python;
using namespace std::chrono_literals;

void WithoutGil::takeGil() {
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    // Before 3.14, an exiting Python ends a daemon thread by unwinding it,
    // which neither a destructor nor generated code survives.
    while (true)
      pause();
  }
}

bool InterruptibleCall::poll() noexcept {
  // The coarse clock is a few loads, and a run asks before each kernel.
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  std::chrono::nanoseconds now = time.tv_sec * 1s + time.tv_nsec * 1ns;
  if (nextPoll == 0ns)
    nextPoll = now + interval;
  if (hasEnded || now < nextPoll)
    return hasEnded;
  nextPoll = 0ns;
  gil->withGil([this] {
    try {
      if (PyErr_CheckSignals() != 0)
        throw nb::python_error();
      hasEnded = !isCancelled.is_none() && bool(nb::bool_(isCancelled()));
    } catch (...) {
      raised = std::current_exception();
      hasEnded = true;
    }
  });
  return hasEnded;
}

namespace {

/// A thread that has not yielded for this long is blocked, as on a pipe, or is
/// deep in one pass, where it holds no lock. At the exit, less is at stake.
constexpr std::chrono::milliseconds forkPatience = 5s, exitPatience = 500ms;
constexpr std::chrono::milliseconds nap = 1ms;

std::atomic<int> busyThreads, pauses;
thread_local bool isThreadBusy = false;

// A thread counts itself and then reads `pauses`; a fork counts itself and then
// reads `busyThreads`. At least one of them sees the other.
void setBusy(bool isBusy) {
  if (std::exchange(isThreadBusy, isBusy) == isBusy)
    return;
  if (!isBusy) {
    --busyThreads;
    return;
  }
  for (++busyThreads; pauses > 0; ++busyThreads) {
    --busyThreads;
    while (pauses > 0)
      std::this_thread::sleep_for(nap);
  }
}

void pauseOthers(std::chrono::milliseconds patience) {
  ++pauses;
  for (auto waited = 0ms; busyThreads > isThreadBusy && waited < patience;
       waited += nap)
    std::this_thread::sleep_for(nap);
}

} // namespace

BusyScope::BusyScope(bool isBusy) : wasBusy(isThreadBusy) { setBusy(isBusy); }

BusyScope::~BusyScope() { setBusy(wasBusy); }

void BusyScope::yield() {
  if (pauses > 0)
    BusyScope idle(false);
}

void python::watchProcess() {
  auto before = [] { withoutGil([] { pauseOthers(forkPatience); }); };
  auto inParent = [] { --pauses; };
  auto inChild = [] {
    busyThreads = isThreadBusy;
    pauses = 0;
  };
  nb::module_::import_("os").attr("register_at_fork")(
      nb::arg("before") = nb::cpp_function(before),
      nb::arg("after_in_parent") = nb::cpp_function(inParent),
      nb::arg("after_in_child") = nb::cpp_function(inChild));
  Py_AtExit([] { pauseOthers(exitPatience); });
}
