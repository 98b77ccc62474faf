// The random numbers of a session.

#ifndef TENON_RUNTIME_CORE_RANDOM_H
#define TENON_RUNTIME_CORE_RANDOM_H

#include <stdint.h>

namespace tenon::core {

/// SplitMix64, seeded on the first draw from the time and its own address.
class Random {
public:
  /// As TenonHostApi::draw.
  int64_t draw();

private:
  uint64_t state = 0;
};

} // namespace tenon::core

#endif // TENON_RUNTIME_CORE_RANDOM_H
