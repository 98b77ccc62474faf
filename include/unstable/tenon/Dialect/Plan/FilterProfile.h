// What Winograd's algorithm must know of a filter to keep its error local.

#ifndef TENON_DIALECT_PLAN_FILTERPROFILE_H
#define TENON_DIALECT_PLAN_FILTERPROFILE_H

#include "mlir/IR/BuiltinAttributeInterfaces.h"
#include "tenon/Support/LLVM.h"

namespace tenon::plan {

/// How much each input channel of a float32 3x3 filter weighs in its outputs,
/// as a sum of squares over the taps, relative to the output's mean channel.
struct FilterProfile {
  FilterProfile(ElementsAttr filter, int64_t channels);

  /// For each channel, its weight in the output that reads it most. It bounds
  /// the error that the channel's pixels can cause.
  SmallVector<float> ceiling;
  /// The same for a channel that every output reads, and less or 0 for one that
  /// some output all but ignores. It bounds an output's own terms from below.
  SmallVector<float> floor;
  /// Whether the weights are moderate, and each output reads every tap and most
  /// channels. If not, the size of a window's pixels says little of its terms.
  bool isDense = true;
};

} // namespace tenon::plan

#endif // TENON_DIALECT_PLAN_FILTERPROFILE_H
