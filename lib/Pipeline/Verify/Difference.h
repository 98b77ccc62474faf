// Decides whether two tensors are the same but for rounding.

#ifndef TENON_LIB_PIPELINE_VERIFY_DIFFERENCE_H
#define TENON_LIB_PIPELINE_VERIFY_DIFFERENCE_H

#include "Evaluator.h"

namespace tenon::verifying {

struct Difference {
  explicit operator bool() const { return !description.empty(); }

  /// The largest, as a share of the largest value that is expected.
  double size = 0;
  /// Empty if it is allowed. Otherwise as in "differs in 2 of 6 elements...".
  std::string description;
};

/// The share of a tensor's largest value that rounding may account for.
double getRoundingShare(Type elementType);

/// The largest finite magnitude.
double getLargest(const nn::ElementReader &elements);

/// Allows the larger of `tolerance` and the type's share for rounding. An
/// element may also be as far off as it is in one of `alternatives`.
Difference compare(MLIRContext *context, const HostTensor &found,
                   const HostTensor &expected, double tolerance,
                   ArrayRef<const HostTensor *> alternatives = {});

/// Three significant digits.
std::string formatNumber(double number);

} // namespace tenon::verifying

#endif // TENON_LIB_PIPELINE_VERIFY_DIFFERENCE_H
