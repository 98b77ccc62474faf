// The compiler can stop only between steps, and one step may take many seconds.
// So it runs on a thread of its own, which an interrupted caller leaves to end
// by itself. With Python's plugins it runs on the caller's thread, where their
// functions expect to be called and where Ctrl-C reaches them.

#include "Compilation.h"

#include "Threads.h"
#include "tenon/Support/Interruption.h"

#include <atomic>
#include <cstring>
#include <future>
#include <mutex>
#include <pthread.h>

using namespace tenon;
using namespace tenon::python;
using driver::EmbeddedRequest;
using driver::EmbeddedResult;

namespace {

/// As much as a main thread usually has.
constexpr size_t leastStackBytes = size_t{8} << 20;

/// A child gets a new one, as it lacks the thread that may hold this.
auto *turn = new std::timed_mutex;
[[maybe_unused]] const int forkHandler =
    pthread_atfork(nullptr, nullptr, [] { turn = new std::timed_mutex; });
/// A plugin's function may compile too, within its caller's turn.
thread_local bool hasTurn = false;

EmbeddedResult compileInTurn(const EmbeddedRequest &request,
                             const std::function<bool()> &isInterrupted) {
  std::unique_lock lock(*turn, std::defer_lock);
  while (!hasTurn && !lock.try_lock_for(InterruptibleCall::interval))
    if (isInterrupted())
      return {};
  struct Holder {
    bool hadTurn = std::exchange(hasTurn, true);
    ~Holder() { hasTurn = hadTurn; }
  } holder;
  BusyScope busy;
  InterruptionScope scope([&] {
    BusyScope::yield();
    return isInterrupted();
  });
  return driver::compileEmbedded(request);
}

struct Job {
  EmbeddedRequest request;
  std::promise<EmbeddedResult> result;
  std::atomic<bool> isAbandoned = false;
};

/// Takes a `std::shared_ptr<Job>` that came from `new`.
void *work(void *argument) {
  std::unique_ptr<std::shared_ptr<Job>> owner(
      static_cast<std::shared_ptr<Job> *>(argument));
  Job &job = **owner;
  try {
    job.result.set_value(
        compileInTurn(job.request, [&] { return job.isAbandoned.load(); }));
  } catch (...) {
    job.result.set_exception(std::current_exception());
  }
  return nullptr;
}

pthread_t startThread(const std::shared_ptr<Job> &job) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  size_t stackBytes = 0;
  pthread_attr_getstacksize(&attributes, &stackBytes);
  pthread_attr_setstacksize(&attributes, std::max(stackBytes, leastStackBytes));
  auto *argument = new std::shared_ptr(job);
  pthread_t thread{};
  int code = pthread_create(&thread, &attributes, work, argument);
  pthread_attr_destroy(&attributes);
  if (code != 0) {
    delete argument;
    raiseError(joinText(job->request.path, ": error: cannot start a thread: ",
                        std::strerror(code)));
  }
  return thread;
}

/// Keeps `content` while `job` lives, and lets go of that of ended jobs. The
/// GIL guards the list, which must not be destroyed after Python.
void keepContent(const std::shared_ptr<Job> &job, nb::handle content) {
  static auto &kept =
      *new std::vector<std::pair<std::weak_ptr<Job>, nb::object>>;
  std::erase_if(kept, [](const auto &entry) { return entry.first.expired(); });
  if (job->isAbandoned)
    kept.emplace_back(job, nb::borrow(content));
}

} // namespace

EmbeddedResult python::runCompilation(EmbeddedRequest request,
                                      nb::handle content) {
  InterruptibleCall call;
  if (hasTurn || !request.plugins.empty())
    return call.run(
        [&] { return compileInTurn(request, [&] { return call.poll(); }); });

  auto job = std::make_shared<Job>(std::move(request));
  std::future<EmbeddedResult> result = job->result.get_future();
  pthread_t thread = startThread(job);
  struct Keeper {
    const std::shared_ptr<Job> &job;
    nb::handle content;
    ~Keeper() { keepContent(job, content); }
  } keeper{job, content};
  return call.run([&] {
    while (!call.poll())
      if (result.wait_for(InterruptibleCall::interval / 4) ==
          std::future_status::ready) {
        pthread_join(thread, nullptr);
        return result.get();
      }
    job->isAbandoned = true;
    pthread_detach(thread);
    return EmbeddedResult();
  });
}
