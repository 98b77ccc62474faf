// Places buffers at offsets in one arena, in two steps. Buffers first take
// turns in slots. Slots of static size are then packed by offset, largest
// first, and those of symbolic size follow end to end.

#include "ArenaLayout.h"

#include "tenon/Support/Origin.h"

#include <deque>
#include <map>

using namespace tenon;
using namespace tenon::plan;
using nn::Extent;

// Every search gives up after this many candidates, which keeps the layout
// linear when thousands of buffers are alive at once.
constexpr size_t searchLimit = 64;
// Offsets repeat the sizes of the slots before them, so those must stay short.
constexpr size_t maxSizesPerSlot = 8, maxOffsetTerms = 64;

void SlotSize::add(const Extent &bytes) {
  if (holds(bytes))
    return;
  llvm::erase_if(sizes,
                 [&](const Extent &size) { return size.isAtMost(bytes); });
  sizes.push_back(bytes);
}

bool SlotSize::holds(const Extent &bytes) const {
  return llvm::any_of(sizes,
                      [&](const Extent &size) { return bytes.isAtMost(size); });
}

Extent SlotSize::getBytes() const {
  // The arena is sized before any check runs, so an extent may still be
  // negative. It must not take room from the kernels before that check.
  Extent bytes = 0;
  for (const Extent &size : sizes)
    bytes = bytes.isAtMost(size) ? size : Extent::max(bytes, size);
  return Extent::ceilDiv(bytes, slotAlignment) * slotAlignment;
}

namespace {
/// Memory that several buffers use, one after another.
struct Slot : SlotSize {
  SmallVector<ArenaBuffer *, 1> buffers;
  /// Kernels after this step start only when all the slot's uses have ended.
  unsigned end = 0;

  unsigned getStart() const { return buffers.front()->uses.front(); }

  void addBuffer(ArenaBuffer &buffer, const StreamOrder &order) {
    buffers.push_back(&buffer);
    end = std::max(end, buffer.last);
    for (unsigned use : buffer.uses)
      end = std::max(end, order.getLastConcurrent(use));
    add(buffer.bytes);
  }
};

/// How well a free slot suits a buffer, best first.
enum class Fit : uint8_t { Equal, Larger, Smaller, Unknown, None };

/// The bytes that are taken at each step: a segment tree over steps, whose
/// nodes hold merged ranges of bytes.
class Occupancy {
public:
  explicit Occupancy(unsigned numSteps)
      : numSteps(numSteps), nodes(2 * llvm::PowerOf2Ceil(numSteps)) {}

  /// Takes `bytes` for the life of `slot`, at the first of `preferred` that is
  /// free or else at the lowest offset, and returns that offset.
  int64_t take(const Slot &slot, int64_t bytes, ArrayRef<int64_t> preferred);

private:
  /// The end of each range, by its start.
  using Ranges = std::map<int64_t, int64_t>;
  struct Node {
    /// Taken at all of the node's steps, and at any of them.
    Ranges always, ever;
  };
  /// The nodes that a span of steps covers, and their ancestors.
  struct Span {
    SmallVector<Node *, 32> covered, above;
  };

  void collect(const Slot &slot, size_t node, unsigned first, unsigned last,
               Span &span);
  static int64_t skipTaken(const Span &span, int64_t begin, int64_t end);
  static int64_t findOffset(const Span &span, int64_t bytes,
                            ArrayRef<int64_t> preferred);
  static void insert(Ranges &ranges, int64_t begin, int64_t end);

  unsigned numSteps;
  std::vector<Node> nodes;
};
} // namespace

void Occupancy::collect(const Slot &slot, size_t node, unsigned first,
                        unsigned last, Span &span) {
  if (last < slot.getStart() || slot.end < first)
    return;
  if (slot.getStart() <= first && last <= slot.end)
    return span.covered.push_back(&nodes[node]);
  span.above.push_back(&nodes[node]);
  unsigned middle = first + (last - first) / 2;
  collect(slot, 2 * node, first, middle, span);
  collect(slot, 2 * node + 1, middle + 1, last, span);
}

/// The end of the last taken range that overlaps [begin, end), or `begin`.
int64_t Occupancy::skipTaken(const Span &span, int64_t begin, int64_t end) {
  auto skip = [&](const Ranges &ranges) {
    if (auto after = ranges.lower_bound(end); after != ranges.begin())
      begin = std::max(begin, std::prev(after)->second);
  };
  for (const Node *node : span.covered)
    skip(node->ever);
  for (const Node *node : span.above)
    skip(node->always);
  return begin;
}

int64_t Occupancy::findOffset(const Span &span, int64_t bytes,
                              ArrayRef<int64_t> preferred) {
  for (int64_t offset : preferred)
    if (skipTaken(span, offset, offset + bytes) == offset)
      return offset;
  int64_t offset = 0;
  for (size_t i = 0; i < searchLimit; ++i) {
    int64_t next = skipTaken(span, offset, offset + bytes);
    if (next == offset)
      return offset;
    offset = next;
  }
  return skipTaken(span, offset, std::numeric_limits<int64_t>::max());
}

void Occupancy::insert(Ranges &ranges, int64_t begin, int64_t end) {
  auto after = ranges.upper_bound(end);
  while (after != ranges.begin() && std::prev(after)->second >= begin) {
    auto touching = std::prev(after);
    begin = std::min(begin, touching->first);
    end = std::max(end, touching->second);
    ranges.erase(touching);
  }
  ranges.emplace_hint(after, begin, end);
}

int64_t Occupancy::take(const Slot &slot, int64_t bytes,
                        ArrayRef<int64_t> preferred) {
  Span span;
  collect(slot, 1, 0, numSteps - 1, span);
  int64_t offset = findOffset(span, bytes, preferred);
  for (Node *node : span.covered)
    insert(node->always, offset, offset + bytes);
  for (Node *node : llvm::concat<Node *>(span.covered, span.above))
    insert(node->ever, offset, offset + bytes);
  return offset;
}

static Fit getFit(const Slot &slot, const ArenaBuffer &buffer,
                  const StreamOrder &order, size_t mostSizes) {
  // Packing shares static memory more tightly, but only once every stream has
  // waited for its uses. Until then, the streams that have may reuse it here.
  unsigned start = buffer.uses.front();
  if (buffer.bytes.isStatic() && slot.end < start)
    return Fit::None;
  for (unsigned use : slot.buffers.back()->uses)
    if (!order.isOrdered(use, start))
      return Fit::None;

  if (llvm::is_contained(slot.sizes, buffer.bytes))
    return Fit::Equal;
  if (slot.holds(buffer.bytes))
    return Fit::Larger;
  if (llvm::any_of(slot.sizes, [&](const Extent &size) {
        return size.isAtMost(buffer.bytes);
      }))
    return Fit::Smaller;
  return slot.sizes.size() < mostSizes ? Fit::Unknown : Fit::None;
}

/// Gives each buffer the free slot that suits it best, and among equals the one
/// freed last, which is the likeliest to be in cache.
static std::deque<Slot> fillSlots(ArrayRef<ArenaBuffer *> buffers,
                                  const StreamOrder &order,
                                  size_t mostSizes = maxSizesPerSlot) {
  std::deque<Slot> slots;
  std::multimap<unsigned, Slot *> byLastUse;
  for (ArenaBuffer *buffer : buffers) {
    auto best = byLastUse.end();
    Fit bestFit = Fit::None;
    auto entry = byLastUse.lower_bound(buffer->uses.front());
    for (size_t i = 0;
         i < searchLimit && entry != byLastUse.begin() && bestFit != Fit::Equal;
         ++i) {
      --entry;
      if (Fit fit = getFit(*entry->second, *buffer, order, mostSizes);
          fit < bestFit)
        std::tie(best, bestFit) = std::tie(entry, fit);
    }
    Slot *slot = bestFit == Fit::None ? &slots.emplace_back()
                                      : byLastUse.extract(best).mapped();
    // Only a pool has more, and there the sizes merely guide this choice.
    if (slot->sizes.size() > maxSizesPerSlot)
      slot->sizes.erase(slot->sizes.begin());
    slot->addBuffer(*buffer, order);
    byLastUse.emplace(buffer->last, slot);
  }
  return slots;
}

static void setOffset(const Slot &slot, const Extent &offset) {
  for (ArenaBuffer *buffer : slot.buffers)
    buffer->offset = offset;
}

/// Lays `slots` end to end from `offset`, and returns where they end.
static FailureOr<Extent> stackSlots(const std::deque<Slot> &slots,
                                    Extent offset) {
  for (const Slot &slot : slots) {
    Extent end = offset + slot.getBytes();
    if (!end.isValid())
      return emitNodeError(slot.buffers.back()->value.getOwner())
             << "the memory that the model needs overflows 64 bits";
    if (end.getTerms().size() <= maxOffsetTerms)
      setOffset(slot, std::exchange(offset, end));
  }
  return offset;
}

/// Overlaps the static slots that are never alive together, and returns where
/// they end.
static int64_t packSlots(const std::deque<Slot> &slots, unsigned numSteps) {
  std::vector<std::pair<int64_t, const Slot *>> bySize;
  bySize.reserve(slots.size());
  for (const Slot &slot : slots)
    bySize.emplace_back(slot.getBytes().getConstantTerm(), &slot);
  llvm::stable_sort(bySize, [](auto a, auto b) { return a.first > b.first; });

  Occupancy occupancy(numSteps);
  std::multimap<unsigned, int64_t> offsetsByEnd;
  int64_t total = 0;
  for (auto [bytes, slot] : bySize) {
    // Memory freed just before is still in cache. The slots placed so far are
    // at least as large as this one, so taking it never grows the arena.
    SmallVector<int64_t, 4> recent;
    for (auto entry = offsetsByEnd.lower_bound(slot->getStart());
         entry != offsetsByEnd.begin() && recent.size() < 4;)
      recent.push_back((--entry)->second);
    int64_t offset = occupancy.take(*slot, bytes, recent);
    setOffset(*slot, offset);
    offsetsByEnd.emplace(slot->end, offset);
    total = std::max(total, offset + bytes);
  }
  return total;
}

FailureOr<Extent> plan::layOutArena(MutableArrayRef<ArenaBuffer> buffers,
                                    const StreamOrder &order) {
  SmallVector<ArenaBuffer *> fixed, symbolic;
  for (ArenaBuffer &buffer : buffers) {
    if (buffer.bytes == 0)
      buffer.offset = 0;
    else
      (buffer.bytes.isStatic() ? fixed : symbolic).push_back(&buffer);
  }

  // Packing cannot overflow if the slots also fit end to end.
  std::deque<Slot> fixedSlots = fillSlots(fixed, order);
  if (failed(stackSlots(fixedSlots, 0)))
    return failure();
  return stackSlots(fillSlots(symbolic, order),
                    packSlots(fixedSlots, order.getNumSteps()));
}

std::vector<SmallVector<ArenaBuffer *, 1>>
plan::formPools(MutableArrayRef<ArenaBuffer> buffers,
                const StreamOrder &order) {
  std::vector<SmallVector<ArenaBuffer *, 1>> pools;
  for (Slot &slot :
       fillSlots(llvm::to_vector(llvm::make_pointer_range(buffers)), order,
                 /*mostSizes=*/SIZE_MAX))
    pools.push_back(std::move(slot.buffers));
  return pools;
}
