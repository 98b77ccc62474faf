// The core's thread pool, with memory of its own.

#ifndef TENON_LIB_RUNTIME_THREADPOOL_H
#define TENON_LIB_RUNTIME_THREADPOOL_H

#include "tenon/Runtime/Core/ThreadPool.h"
#include "tenon/Support/Result.h"

#include <cstring>
#include <vector>

namespace tenon::runtime {

class ThreadPool : public core::ThreadPool {
public:
  /// `threads` counts the caller.
  explicit ThreadPool(size_t threads) : memory(threads) {
    prepare(threads, memory.data(), AfterFork::StartWorkers);
  }
  ThreadPool(const ThreadPool &) = delete;
  ~ThreadPool() { stop(); }

  Result<> start() {
    if (int code = core::ThreadPool::start())
      return Failure("cannot start ", size(),
                     " threads: ", std::strerror(code));
    return {};
  }

private:
  struct alignas(apart) Bytes {
    char bytes[bytesPerThread];
  };

  std::vector<Bytes> memory;
};

} // namespace tenon::runtime

#endif // TENON_LIB_RUNTIME_THREADPOOL_H
