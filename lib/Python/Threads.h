// How long native calls live with Python's signals, forks and exit.

#ifndef TENON_LIB_PYTHON_THREADS_H
#define TENON_LIB_PYTHON_THREADS_H

#include "Native.h"

#include <chrono>
#include <exception>

namespace tenon::python {

/// Releases the GIL while it lives.
class WithoutGil {
public:
  WithoutGil() : state(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil &) = delete;
  ~WithoutGil() { takeGil(); }

  template <typename Body>
  void withGil(Body body) noexcept {
    takeGil();
    body();
    state = PyEval_SaveThread();
  }

private:
  void takeGil();

  PyThreadState *state;
};

template <typename Body>
auto withoutGil(const Body &body) {
  WithoutGil released;
  return body();
}

/// A call without the GIL that Ctrl-C can end.
class InterruptibleCall {
public:
  /// How often `poll` takes the GIL. Another thread may hold that for 5 ms, so
  /// a long call loses at most 5%.
  static constexpr std::chrono::milliseconds interval{100};

  /// Unless `isCancelled` is None, the call also ends once that returns true.
  explicit InterruptibleCall(nb::handle isCancelled = nb::none())
      : isCancelled(isCancelled) {}

  /// Raises what a signal handler or `isCancelled` raised meanwhile.
  template <typename Body>
  auto run(Body body) {
    auto result = [&] {
      WithoutGil released;
      gil = &released;
      return body();
    }();
    if (raised)
      std::rethrow_exception(raised);
    return result;
  }

  /// For the body to call often, on its own thread. Whether it should end.
  bool poll() noexcept;

private:
  nb::handle isCancelled;
  WithoutGil *gil = nullptr;
  std::chrono::nanoseconds nextPoll{};
  std::exception_ptr raised;
  bool hasEnded = false;
};

/// Tells, while it lives, whether this thread may hold locks of LLVM's or of
/// the dynamic linker's, or be initializing a static. A child would wait for
/// those forever, so `os.fork` waits for busy threads. So does the process's
/// exit, which destroys the statics. Make and end one without the GIL.
class BusyScope {
public:
  explicit BusyScope(bool isBusy = true);
  BusyScope(const BusyScope &) = delete;
  ~BusyScope();

  /// Lets a fork or an exit that is waiting go first.
  static void yield();

private:
  bool wasBusy;
};

/// Registers with Python for forks and for its exit.
void watchProcess();

} // namespace tenon::python

#endif // TENON_LIB_PYTHON_THREADS_H
