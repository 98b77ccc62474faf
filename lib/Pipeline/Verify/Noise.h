// Measures how far rounding can move each element, by Monte Carlo arithmetic.
//
// A graph runs with random relative noise on the operands of each op that can
// magnify an error. An element then moves in proportion to its own terms,
// whatever else its tensor holds, and no op needs a rule for its error.

#ifndef TENON_LIB_PIPELINE_VERIFY_NOISE_H
#define TENON_LIB_PIPELINE_VERIFY_NOISE_H

#include "Difference.h"

namespace tenon::verifying {

/// Gives `@main` a last input, which holds the noise. Thresholds read the
/// model's inputs and the values that are `isExact` as they are.
void addNoise(ModuleOp module, function_ref<bool(Value)> isExact);

/// The value of that input which changes nothing.
HostTensor getSilence();

/// What noise has done so far to the outputs of a graph on one sample.
class Sensitivity {
public:
  /// `clean` are the outputs with no noise. With `isMirrored` each noise is
  /// also tried negated, so that a tie is sure to flip.
  Sensitivity(MLIRContext *context, Tensors clean, bool isMirrored);

  const Tensors &getClean() const { return clean; }

  /// Runs the graph with the given noise.
  using Runner =
      function_ref<Result<std::vector<TenonTensor>>(const HostTensor &)>;

  /// Compares two versions of output `index`. One run may by chance leave an
  /// element nearly still, so this adds runs while any element is too far off.
  Difference compare(size_t index, const HostTensor &found,
                     const HostTensor &expected, Allowance allowance,
                     Runner run);

private:
  MLIRContext *context;
  Tensors clean;
  std::vector<Spread> spreads;
  bool isMirrored;
  int runs = 0;
};

} // namespace tenon::verifying

#endif // TENON_LIB_PIPELINE_VERIFY_NOISE_H
