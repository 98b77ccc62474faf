// The memory of a session's runs.

#ifndef TENON_LIB_STANDALONE_HOST_MEMORY_H
#define TENON_LIB_STANDALONE_HOST_MEMORY_H

#include "Description.h"

namespace tenon::standalone {

inline char *alignUp(void *address, size_t alignment) {
  return static_cast<char *>(address) +
         (-reinterpret_cast<uintptr_t>(address) & (alignment - 1));
}

/// Hands out one region from its start, and takes it all back for the next run.
/// So a run needs the same bytes whether or not the caller supplied them.
class Memory {
public:
  /// `begin` is aligned. With `mayGrow`, what does not fit comes from malloc,
  /// and the next run starts with a region that is large enough.
  void start(char *begin, size_t bytes, bool mayGrow);
  void release();

  void reset();
  /// Null if there is too little.
  void *take(size_t bytes);
  /// As the table's `allocate`. A slot that grows at least doubles.
  void *takeSlot(int64_t number, size_t bytes, size_t kept);
  /// For a state, whose memory outlives the run. Without `mayGrow` it comes
  /// from the end of the region, and is never used again once it is freed.
  void *takeLasting(size_t bytes);
  void freeLasting(void *address) const;
  bool contains(const void *address) const;

  /// What this run has asked for, and the most that any has been given.
  size_t used = 0, peak = 0;
  /// All that `takeLasting` has given.
  size_t lasting = 0;

private:
  /// Each of these is the block before the memory that it describes.
  struct Chunk {
    void *allocation;
    size_t bytes;
    Chunk *next;
  };
  struct Slot {
    int64_t number;
    size_t bytes;
    Slot *next;
  };

  char *addChunk(size_t bytes);

  char *region = nullptr;
  size_t regionBytes = 0;
  bool grows = false;
  Chunk *chunks = nullptr;
  static constexpr size_t buckets = 32;
  Slot *slots[buckets] = {};
};

} // namespace tenon::standalone

#endif // TENON_LIB_STANDALONE_HOST_MEMORY_H
