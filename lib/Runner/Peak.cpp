// Loops that are limited only by the arithmetic units, or only by memory.

#include "Peak.h"

#include "../Runtime/ThreadPool.h"
#include "tenon/Runtime/Core/Processor.h"
#include "tenon/Support/Files.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <unistd.h>

using namespace tenon;

namespace {

template <typename Body>
double findLeastSeconds(int trials, Body body) {
  using Clock = std::chrono::steady_clock;
  std::chrono::duration<double> least(INFINITY);
  for (int trial = 0; trial < trials; ++trial) {
    Clock::time_point start = Clock::now();
    body();
    least = std::min<decltype(least)>(least, Clock::now() - start);
  }
  return least.count();
}

/// Enough independent sums to keep every unit busy, and few enough for the
/// registers: two units with a latency of five on x86-64, four of four on Arm.
#ifdef __x86_64__
constexpr int chains = 12;
#define TENON_IN_REGISTER "+v"
#else
constexpr int chains = 24;
#define TENON_IN_REGISTER "+w"
#endif
constexpr int steps = 100'000;

// A macro, as each width must be compiled for its own instruction set. The
// empty assembly keeps the compiler from computing or dropping the sums.
#define TENON_MULTIPLY_ADDS(LANES)                                             \
  using Vector __attribute__((vector_size(4 * (LANES)))) = float;              \
  Vector sums[chains] = {}, half = Vector{} + 0.5F;                            \
  for (int step = 0; step < steps; ++step) {                                   \
    _Pragma("GCC unroll 24") for (Vector &sum : sums) {                        \
      sum = sum * half + half;                                                 \
      asm volatile("" : TENON_IN_REGISTER(sum));                               \
    }                                                                          \
  }

void run4() { TENON_MULTIPLY_ADDS(4) }
#ifdef __x86_64__
__attribute__((target("avx2,fma"))) void run8() { TENON_MULTIPLY_ADDS(8) }
__attribute__((target("avx512f"))) void run16() { TENON_MULTIPLY_ADDS(16) }
#endif

constexpr int64_t lineBytes = 64, blockBytes = 4 << 20;

/// Loads a word of each cache line of some blocks, in `args[1]` streams at
/// once.
int32_t readBlocks(const int64_t *args, int64_t begin, int64_t end, void *) {
  const volatile char *bytes = nullptr;
  std::memcpy(&bytes, args, sizeof bytes);
  // The odd line keeps the streams out of each other's cache sets.
  int64_t length = blockBytes / args[1], stride = length + lineBytes;
  for (int64_t block = begin; block < end; ++block)
    for (int64_t at = 0; at < length; at += lineBytes)
      for (int64_t stream = 0; stream < args[1]; ++stream)
        static_cast<void>(
            char(bytes[block * blockBytes + stream * stride + at]));
  return 0;
}

} // namespace

double cli::measureArithmeticPeak() {
  auto measure = [](int lanes, void (*run)()) {
    return 2.0 * lanes * chains * steps / findLeastSeconds(40, run);
  };
#ifdef __x86_64__
  if (core::hostHasFeature("avx512f"))
    return measure(16, run16);
  if (core::hostHasFeature("avx2") && core::hostHasFeature("fma"))
    return measure(8, run8);
#endif
  return measure(4, run4);
}

double cli::measureBandwidth(size_t threads) {
  // Large enough that the last cache serves little of it.
  int64_t blocks = std::clamp<int64_t>(
      8 * sysconf(_SC_LEVEL3_CACHE_SIZE) / blockBytes, 64, 256);
  Result<MappedBytes> memory = MappedBytes::allocate((blocks + 1) * blockBytes);
  runtime::ThreadPool pool(threads);
  if (!memory || !pool.start())
    return 0;
  // Pages that were never written would all be the same page.
  for (size_t at = 0; at < memory->size(); at += 4096)
    memory->data()[at] = 1;
  // Prefetchers differ in how many streams they need to fill the bus.
  double least = INFINITY;
  for (int64_t streams : {1, 2, 4, 8}) {
    int64_t args[] = {reinterpret_cast<int64_t>(memory->data()), streams};
    least = std::min(least, findLeastSeconds(3, [&] {
                       pool.run(readBlocks, args, blocks);
                     }));
  }
  return static_cast<double>(blocks * blockBytes) / least;
}
