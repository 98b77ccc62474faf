// Sums the squares of a filter by channel and by tap.

#include "tenon/Dialect/Plan/FilterProfile.h"

#include "tenon/Dialect/NN/Constants.h"

#include <cmath>
#include <cstring>
#include <numeric>

using namespace tenon;

constexpr int64_t taps = 9;
/// An output still reads a channel or a tap whose weights are 64 times smaller
/// than usual. ResNet's live channels go down to 1/100, and its taps to 1/8.
constexpr double weakest = 1.0 / (64 * 64);
/// With pixels whose squares are finite, no transform then overflows, and the
/// transformed weights are no subnormal numbers.
constexpr double largestSquares = 0x1p80, smallestSquares = 0x1p-200;
/// Keeps the ceiling of a dead channel a normal float32.
constexpr float leastCeiling = 0x1p-60F;

plan::FilterProfile::FilterProfile(ElementsAttr filter, int64_t channels) {
  int64_t outputs = filter.getNumElements() / (channels * taps);
  const char *source = nn::getBytes(filter).data();
  ceiling.assign(channels, leastCeiling);
  floor.assign(channels, HUGE_VALF);
  SmallVector<double> byChannel(channels);
  for (int64_t output = 0; output < outputs; ++output) {
    std::array<double, taps> byTap{};
    for (double &squares : byChannel) {
      std::array<float, taps> weights;
      std::memcpy(&weights, source, sizeof weights);
      source += sizeof weights;
      squares = 0;
      for (int64_t tap = 0; tap < taps; ++tap) {
        double square = static_cast<double>(weights[tap]) * weights[tap];
        squares += square;
        byTap[tap] += square;
      }
    }
    double total = std::accumulate(byTap.begin(), byTap.end(), 0.0);
    // A pruned output is its bias exactly.
    if (total == 0)
      continue;
    isDense &= total >= smallestSquares && total <= largestSquares &&
               std::ranges::min(byTap) >= weakest * total / taps;
    double mean = total / static_cast<double>(channels);
    for (auto [squares, most, least] : llvm::zip(byChannel, ceiling, floor)) {
      most = std::max(most, static_cast<float>(squares / mean));
      least = std::min(least, static_cast<float>(squares / mean / weakest));
    }
  }
  int64_t widelyRead = 0;
  for (auto [most, least] : llvm::zip_equal(ceiling, floor)) {
    least = least < leastCeiling ? 0 : std::min(least, most);
    widelyRead += least == most;
  }
  isDense &= 2 * widelyRead >= channels;
}
