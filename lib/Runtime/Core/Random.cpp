// SplitMix64.

#include "tenon/Runtime/Core/Random.h"

#include "tenon/Runtime/Core/Libc.h"

int64_t tenon::core::Random::draw() {
  if (!state)
    state = readNanoseconds(realTimeClock) ^ reinterpret_cast<uintptr_t>(this);
  uint64_t bits = state += 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return static_cast<int64_t>((bits ^ bits >> 31) >> 2);
}
