// Decides whether two tensors are the same but for rounding.

#ifndef TENON_LIB_PIPELINE_VERIFY_DIFFERENCE_H
#define TENON_LIB_PIPELINE_VERIFY_DIFFERENCE_H

#include "Evaluator.h"

namespace tenon::verifying {

struct Difference {
  bool isAllowed() const { return !description; }

  /// The largest, as a share of the largest value that is expected.
  double size = 0;
  /// Whether that is too much even for an element of the largest value.
  bool isLarge = false;
  /// If it is not allowed, as in "differs in 2 of 6 elements...".
  std::optional<std::string> description;
};

/// What may differ beyond rounding.
struct Allowance {
  /// A share of the tensor's largest value, which a pass has declared.
  double tolerance = 0;
  /// Whether anything may stand for a NaN or an infinity. What an overflow
  /// leaves depends on the order of a sum, and on FMA.
  bool skipsOverflow = false;
};

/// How far noise has moved each element of a tensor. Empty if that is unknown.
using Spread = std::vector<float>;

/// Grows `spread` to hold `noisy`, which is `clean` under noise.
void widen(MLIRContext *context, Spread &spread, const HostTensor &clean,
           const TenonTensor &noisy);

/// The share of a value that rounding may account for.
double getRoundingShare(Type elementType);

/// Allows each element the rounding of its own value, its `spread`, and
/// the `allowance`.
Difference compare(MLIRContext *context, const HostTensor &found,
                   const HostTensor &expected, Allowance allowance,
                   ArrayRef<float> spread = {});

/// Three significant digits.
std::string formatNumber(double number);

} // namespace tenon::verifying

#endif // TENON_LIB_PIPELINE_VERIFY_DIFFERENCE_H
