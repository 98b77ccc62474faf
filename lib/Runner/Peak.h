// Measures the two limits of this machine that a profile is held against.

#ifndef TENON_LIB_RUNNER_PEAK_H
#define TENON_LIB_RUNNER_PEAK_H

#include <cstddef>

namespace tenon::cli {

/// The float32 operations in a second of one core, with its widest vectors. A
/// multiply-add counts as two.
double measureArithmeticPeak();

/// The bytes in a second that `threads` read from main memory together, or 0 if
/// there is not enough memory to find out.
double measureBandwidth(size_t threads);

} // namespace tenon::cli

#endif // TENON_LIB_RUNNER_PEAK_H
