// The choices that `tenon compile --tune` measures.

#ifndef TENON_LIB_TARGET_CPU_TUNING_H
#define TENON_LIB_TARGET_CPU_TUNING_H

#include "RegisterTile.h"

namespace tenon::cpu {

/// How one product is cut up.
struct Schedule {
  Tile tile;
  /// The level 2 cache that a block of rows may take.
  int64_t blockBytes;
};

/// The schedule that `b.tuning` asks for, or else the cost model's. `kind` and
/// the sizes name the product.
Schedule pickSchedule(KernelBuilder &b, StringRef kind, const Extent &rows,
                      const Extent &columns, const Extent &depth);

} // namespace tenon::cpu

#endif // TENON_LIB_TARGET_CPU_TUNING_H
