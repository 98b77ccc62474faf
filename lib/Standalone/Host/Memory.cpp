// A bump allocator, which turns to malloc only if it may.

#include "Memory.h"

#include "tenon/Runtime/Core/Libc.h"

using namespace tenon::standalone;

/// More than any address space, and little enough that sums do not wrap.
constexpr size_t limit = size_t{1} << 60;

void Memory::start(char *begin, size_t bytes, bool mayGrow) {
  region = begin;
  regionBytes = bytes & ~(blockBytes - 1);
  grows = mayGrow;
}

void Memory::release() {
  while (Chunk *chunk = chunks) {
    chunks = chunk->next;
    core::free(chunk->allocation);
  }
}

char *Memory::addChunk(size_t bytes) {
  void *allocation = core::malloc(bytes + 2 * blockBytes);
  if (!allocation)
    return nullptr;
  auto *chunk = reinterpret_cast<Chunk *>(alignUp(allocation, blockBytes));
  *chunk = {allocation, bytes + blockBytes, chunks};
  chunks = chunk;
  return reinterpret_cast<char *>(chunk) + blockBytes;
}

void Memory::reset() {
  if (grows && peak > regionBytes) {
    release();
    // Sizes that creep up, as in decoding, should not allocate on every run.
    size_t roomy = regionBytes + regionBytes / 2,
           bytes = peak > roomy ? peak : roomy;
    region = addChunk(bytes);
    regionBytes = region ? bytes : 0;
  }
  used = 0;
  for (Slot *&first : slots)
    first = nullptr;
}

void *Memory::take(size_t bytes) {
  bytes = roundToBlocks(bytes < limit ? bytes : limit);
  used += bytes;
  char *address = used <= regionBytes ? region + (used - bytes)
                  : grows             ? addChunk(bytes)
                                      : nullptr;
  if (address && used > peak)
    peak = used;
  return address;
}

void *Memory::takeSlot(int64_t number, size_t bytes, size_t kept) {
  Slot **place = &slots[static_cast<size_t>(number) % buckets];
  while (*place && (*place)->number != number)
    place = &(*place)->next;
  Slot *old = *place;
  auto getContents = [](Slot *slot) {
    return reinterpret_cast<char *>(slot) + blockBytes;
  };
  if (old && bytes <= old->bytes)
    return getContents(old);

  bytes = roundToBlocks(old && bytes < 2 * old->bytes ? 2 * old->bytes : bytes);
  auto *slot = static_cast<Slot *>(take(blockBytes + bytes));
  if (!slot)
    return nullptr;
  *slot = {number, bytes, old ? old->next : nullptr};
  *place = slot;
  if (old)
    __builtin_memcpy(getContents(slot), getContents(old),
                     kept < old->bytes ? kept : old->bytes);
  return getContents(slot);
}

void *Memory::takeLasting(size_t bytes) {
  bytes = roundToBlocks(bytes < limit ? bytes : limit);
  char *address = nullptr;
  if (void *allocation =
          grows ? core::malloc(bytes + 2 * blockBytes) : nullptr) {
    address = alignUp(allocation, blockBytes) + blockBytes;
    reinterpret_cast<Chunk *>(address - blockBytes)->allocation = allocation;
  } else if (!grows && used + bytes <= regionBytes) {
    address = region + (regionBytes -= bytes);
  }
  lasting += address ? bytes : 0;
  return address;
}

void Memory::freeLasting(void *address) const {
  if (grows && address)
    core::free(
        reinterpret_cast<Chunk *>(static_cast<char *>(address) - blockBytes)
            ->allocation);
}

bool Memory::contains(const void *address) const {
  auto isIn = [address](const void *begin, size_t bytes) {
    return reinterpret_cast<uintptr_t>(address) -
               reinterpret_cast<uintptr_t>(begin) <
           bytes;
  };
  for (const Chunk *chunk = chunks; chunk; chunk = chunk->next)
    if (isIn(chunk, chunk->bytes))
      return true;
  return isIn(region, regionBytes);
}
