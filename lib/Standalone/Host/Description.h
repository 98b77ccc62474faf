// The contract between the writer of a library and the host inside it. Both
// architectures lay these structs out as the compiler's own does.

#ifndef TENON_LIB_STANDALONE_HOST_DESCRIPTION_H
#define TENON_LIB_STANDALONE_HOST_DESCRIPTION_H

#include "tenon/Runtime.h"
#include "tenon/Runtime/HostApi.h"

namespace tenon::standalone {

/// An axis of an input.
struct Axis {
  size_t input, axis;
};

struct Port {
  TenonTensorInfo info;
  /// For messages.
  const char *typeText, *shapeText;
  int64_t elementBytes;
  /// For each axis of an input, the first that must have the same extent.
  const Axis *firstUses;
};

/// The code for one target.
struct Variant {
  const char *target;
  const char *const *features;
  size_t featureCount;
  TenonInitFunction init;
  TenonMainFunction main;
  const void *weights;
};

struct Description {
  const Port *inputs, *outputs;
  /// Best first.
  const Variant *variants;
  size_t inputCount, outputCount, variantCount;
  /// The sum of the inputs' ranks.
  size_t extentCount;
  size_t scratchBytes;
  /// What a run takes at most, or 0 if that is not known.
  size_t runBytes;
};

/// Memory is handed out in whole blocks, at least one at a time.
inline constexpr size_t blockBytes = 64;

constexpr size_t roundToBlocks(size_t bytes) {
  return bytes ? (bytes + blockBytes - 1) & ~(blockBytes - 1) : blockBytes;
}

/// What a session takes before any run: its own state, with room to align it,
/// and then a block and the scratch memory for each thread.
inline constexpr size_t sessionBytes = 1024;

constexpr size_t getThreadBytes(size_t scratchBytes) {
  return blockBytes + scratchBytes;
}

} // namespace tenon::standalone

#endif // TENON_LIB_STANDALONE_HOST_DESCRIPTION_H
