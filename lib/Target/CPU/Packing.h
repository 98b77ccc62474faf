// Reorders weights at compile time into the order in which a kernel reads them.

#ifndef TENON_LIB_TARGET_CPU_PACKING_H
#define TENON_LIB_TARGET_CPU_PACKING_H

#include "Interleaving.h"
#include "mlir/IR/BuiltinAttributeInterfaces.h"
#include "tenon/Support/LLVM.h"

#include <compare>

namespace tenon::cpu {

/// Packed float weights are `[groups][panels][taps][depth][panelWidth]`, where
/// the panels cover `columns` and the last one is filled up with zeros.
struct Packing {
  int64_t groups = 1, taps = 1, depth = 1, columns = 1, panelWidth = 1;
  /// Whether the source is `[groups][columns][depth][taps]`, as for a
  /// convolution, and not `[depth][columns]`.
  bool isFilter = false;
  /// If not 0, the side of the Winograd patches for which a 3x3 filter is
  /// transformed. `taps` then counts their points.
  int64_t winograd = 0;
  /// In place of a 3x3 filter, the ceiling and then the floor of its
  /// `plan::FilterProfile`, each filled up to `panelWidth`.
  bool isProfile = false;
  /// For quantized weights, in place of all the above.
  std::optional<Interleaving> interleaving;

  auto operator<=>(const Packing &) const = default;
};

/// What each of a patch's points, along one axis, takes of the three weights.
SmallVector<std::array<double, 3>> getWinogradFilterRows(int64_t side);

/// With `isLastRead`, the bytes of `weights` may be discarded on the way.
ElementsAttr pack(ElementsAttr weights, const Packing &packing,
                  bool isLastRead = false);

} // namespace tenon::cpu

#endif // TENON_LIB_TARGET_CPU_PACKING_H
