// Places buffers at offsets in one arena.

#ifndef TENON_LIB_TRANSFORMS_PLANNING_ARENALAYOUT_H
#define TENON_LIB_TRANSFORMS_PLANNING_ARENALAYOUT_H

#include "Planning.h"

namespace tenon::plan {

/// A kernel's result that lives in the arena. Times are StreamOrder's steps.
struct ArenaBuffer {
  OpResult value;
  nn::Extent bytes;
  /// The kernels that touch it, in order; the first writes it.
  SmallVector<unsigned, 2> uses;
  /// The last kernel launched before its last use, which may be the host's.
  unsigned last = 0;
  /// None if the arena cannot take it.
  std::optional<nn::Extent> offset;
};

/// The size of memory that buffers take turns in.
struct SlotSize {
  void add(const nn::Extent &bytes);
  bool holds(const nn::Extent &bytes) const;
  /// Aligned, not negative, and at least each size that was added.
  nn::Extent getBytes() const;

  /// It is as large as the largest of these, which only a run can tell.
  SmallVector<nn::Extent, 1> sizes;
};

/// Sets the offsets of `buffers`, which are in the order of their kernels, and
/// returns the arena's size. It emits an error if that overflows. A buffer gets
/// no offset if the expression for it would be too long.
FailureOr<nn::Extent> layOutArena(MutableArrayRef<ArenaBuffer> buffers,
                                  const StreamOrder &order);

/// Groups `buffers`, which are in the order of their kernels, so that those of
/// a group can take turns in one allocation.
std::vector<SmallVector<ArenaBuffer *, 1>>
formPools(MutableArrayRef<ArenaBuffer> buffers, const StreamOrder &order);

} // namespace tenon::plan

#endif // TENON_LIB_TRANSFORMS_PLANNING_ARENALAYOUT_H
