// How much a model may ask of the compiler. See docs/limits.md.

#ifndef TENON_SUPPORT_LIMITS_H
#define TENON_SUPPORT_LIMITS_H

#include "tenon/Support/Result.h"

#include <cstdint>

namespace tenon::limits {

/// The axes of a tensor, as in NumPy.
constexpr int64_t rank = 64;
/// A model's tensors have fewer elements than two to this power. That leaves a
/// parser room to widen, pad and repeat them with no overflow.
constexpr int elementBits = 48;

/// Brackets in a text file, and subgraphs and function calls in a graph. What
/// reads them recurses.
constexpr int nesting = 100;
/// TensorFlow's conditionals of Switch and Merge, whose branches each hold
/// copies of the ones inside them.
constexpr int switchNesting = 12;

/// A constant that is folded may have this many elements, whatever it is made
/// from, since that costs the file little.
constexpr int64_t foldedElements = 4096;
/// A larger one may be this many times the size of its sources, which leaves
/// room for padding a weight. The rest is computed by each run.
constexpr int64_t foldedGrowth = 2;

// A few bytes can stand for any number of nodes, through functions that call
// each other, or of elements, through a repeated value. A fuzzer cannot tell
// work that these two limits allow from a hang, so its build lowers them.
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
constexpr int64_t expandedNodes = 2000, expandedBytes = 1 << 22;
#else
constexpr int64_t expandedNodes = 500'000, expandedBytes = int64_t(1) << 31;
#endif

/// Counts what one model has expanded to.
class Expansion {
public:
  Result<> addNodes(uint64_t count) {
    if (count > nodesLeft)
      return Failure("the model's functions and subgraphs expand to more than ",
                     expandedNodes, " nodes");
    nodesLeft -= count;
    return {};
  }

  /// For bytes that the file does not hold.
  Result<> addBytes(uint64_t count) {
    if (count > bytesLeft)
      return Failure("the model's repeated and sparse values expand to more "
                     "than ",
                     expandedBytes >> 20, " MiB");
    bytesLeft -= count;
    return {};
  }

private:
  uint64_t nodesLeft = expandedNodes, bytesLeft = expandedBytes;
};

} // namespace tenon::limits

#endif // TENON_SUPPORT_LIMITS_H
