// Compares the elements of two tensors in memory.

#ifndef TENON_DIALECT_NN_COMPARISON_H
#define TENON_DIALECT_NN_COMPARISON_H

#include "tenon/Dialect/NN/Types.h"

#include <string_view>

namespace tenon::nn {

/// The share of their largest value by which float results may differ, as sums
/// may be reordered and weights folded.
constexpr double floatTolerance = 1e-4;

/// Reads the elements of a tensor of any element type.
struct ElementReader {
  size_t size() const { return bytes.size() / getElementBytes(type); }
  APInt getBits(size_t index) const;
  double getFloat(size_t index) const;
  /// Exact for every type, where a long double has 64 bits of precision.
  long double getNumber(size_t index) const;
  std::string str(size_t index) const;

  Type type;
  std::string_view bytes;
};

struct Mismatch {
  /// Such as "it differs in 2 of 6 elements; element 1 is 0.5".
  std::string description;
  /// What that element should be.
  std::string expected;
};

/// As NumPy's assert_allclose, but integers must be equal.
std::optional<Mismatch> findMismatch(const ElementReader &found,
                                     const ElementReader &expected, double rtol,
                                     double atol);

} // namespace tenon::nn

#endif // TENON_DIALECT_NN_COMPARISON_H
