// The instruction-set extensions that the runtime knows. A new one is a row of
// its architecture's table, which lists the least valuable first.

#include "tenon/Runtime/Core/Processor.h"

#include "tenon/Runtime/Core/Atomic.h"
#include "tenon/Runtime/Core/Libc.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

using namespace tenon::core;

namespace {

#ifdef __x86_64__

/// The leaves of CPUID that hold features, and its result registers.
enum Leaf : uint8_t { Basic, Seventh, SeventhOne, Extended, LeafCount };
enum Register : uint8_t { Eax, Ebx, Ecx, Edx, RegisterCount };

/// The bits of XCR0 by which the system promises to save registers.
constexpr uint32_t ymmState = 0x06, zmmState = 0xE6, tileState = 0x60000;

struct Feature {
  char name[16];
  Leaf leaf;
  Register word;
  uint8_t bit;
  uint32_t state = 0;
};

constexpr Feature features[] = {
    {"sse", Basic, Edx, 25},
    {"sse2", Basic, Edx, 26},
    {"sse3", Basic, Ecx, 0},
    {"ssse3", Basic, Ecx, 9},
    {"sse4.1", Basic, Ecx, 19},
    {"sse4.2", Basic, Ecx, 20},
    {"popcnt", Basic, Ecx, 23},
    {"movbe", Basic, Ecx, 22},
    {"lzcnt", Extended, Ecx, 5},
    {"bmi", Seventh, Ebx, 3},
    {"bmi2", Seventh, Ebx, 8},
    {"avx", Basic, Ecx, 28, ymmState},
    {"f16c", Basic, Ecx, 29, ymmState},
    {"fma", Basic, Ecx, 12, ymmState},
    {"avx2", Seventh, Ebx, 5, ymmState},
    {"avxvnni", SeventhOne, Eax, 4, ymmState},
    {"avx512f", Seventh, Ebx, 16, zmmState},
    {"avx512cd", Seventh, Ebx, 28, zmmState},
    {"avx512dq", Seventh, Ebx, 17, zmmState},
    {"avx512vl", Seventh, Ebx, 31, zmmState},
    {"avx512bw", Seventh, Ebx, 30, zmmState},
    {"avx512bf16", SeventhOne, Eax, 5, zmmState},
    {"avx512vnni", Seventh, Ecx, 11, zmmState},
    {"amx-tile", Seventh, Edx, 24, tileState},
    {"amx-bf16", Seventh, Edx, 22, tileState},
    {"amx-int8", Seventh, Edx, 25, tileState},
};

class Processor {
public:
  Processor() {
    query(Basic, 1, 0);
    query(Extended, 0x80000001, 0);
    query(Seventh, 7, 0);
    if (words[Seventh][Eax] >= 1)
      query(SeventhOne, 7, 1);
    if (uint32_t high = 0; words[Basic][Ecx] & bit_OSXSAVE)
      asm volatile("xgetbv" : "=a"(state), "=d"(high) : "c"(0));
  }

  bool has(const Feature &feature) const {
    return (words[feature.leaf][feature.word] >> feature.bit & 1) &&
           (state & feature.state) == feature.state;
  }

private:
  void query(Leaf leaf, uint32_t number, uint32_t subleaf) {
    uint32_t *word = words[leaf];
    __get_cpuid_count(number, subleaf, &word[Eax], &word[Ebx], &word[Ecx],
                      &word[Edx]);
  }

  uint32_t words[LeafCount][RegisterCount] = {};
  uint32_t state = 0;
};

/// Linux saves AMX's tiles only for a process that has asked, since they make
/// each signal frame 8 KB larger.
bool enable(const Feature &feature) {
  // arch_prctl(ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA)
  constexpr long archControlCall = 158, request = 0x1023, tileData = 18;
  return feature.state != tileState ||
         syscall(archControlCall, request, tileData) == 0;
}

#else

/// Linux's AT_HWCAP and AT_HWCAP2.
enum Word : uint8_t { Hwcap = 16, Hwcap2 = 26 };

struct Feature {
  char name[16];
  Word word;
  /// All of these must be set.
  uint64_t bits;
};

constexpr Feature features[] = {
    {"neon", Hwcap, 1 << 1},
    // FPHP and ASIMDHP: scalars and vectors.
    {"fullfp16", Hwcap, 1 << 9 | 1 << 10},
    {"dotprod", Hwcap, 1 << 20},
    {"bf16", Hwcap2, 1 << 14},
    {"i8mm", Hwcap2, 1 << 13},
};

struct Processor {
  bool has(const Feature &feature) const {
    return (getauxval(feature.word) & feature.bits) == feature.bits;
  }
};

bool enable(const Feature &) { return true; }

#endif

constexpr size_t featureCount = sizeof features / sizeof *features;
static_assert(featureCount < 63, "a row is a bit, and two more have a meaning");

/// Gives featureCount for an unknown name.
size_t findRow(const char *name) {
  size_t row = 0;
  while (row < featureCount && __builtin_strcmp(features[row].name, name) != 0)
    ++row;
  return row;
}

/// A bit for each row that is present. CPUID is slow in a virtual machine, so
/// the answer is kept, with no lock that a fork could leave held.
uint64_t getPresentRows() {
  static constinit Atomic<uint64_t> kept;
  constexpr uint64_t isKnown = uint64_t{1} << 63;
  uint64_t rows = kept.loadRelaxed();
  if (!rows) {
    Processor processor;
    for (size_t row = 0; row < featureCount; ++row)
      rows |= uint64_t{processor.has(features[row])} << row;
    kept.storeRelaxed(rows | isKnown);
  }
  return rows;
}

} // namespace

bool tenon::core::hostHasFeature(const char *name) {
  size_t row = findRow(name);
  return row < featureCount && (getPresentRows() >> row & 1) &&
         enable(features[row]);
}

uint64_t tenon::core::rankFeature(const char *name) {
  return uint64_t{1} << findRow(name);
}
