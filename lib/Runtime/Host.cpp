// Processor features, CPU counts and the library functions for generated code.

#include "Host.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <sched.h>

#ifdef __x86_64__
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

using namespace tenon;

#ifdef __x86_64__

namespace {

/// The result registers of CPUID that hold features.
enum Word : uint8_t { Basic, BasicEdx, Seventh, SeventhEcx, SeventhOne, Amd };

/// The bits of XCR0 by which the system promises to save registers.
constexpr uint32_t ymmState = 0x06, zmmState = 0xE6;

struct Feature {
  std::string_view name;
  Word word;
  uint32_t bit;
  uint32_t state = 0;
};

constexpr Feature features[] = {
    {"sse", BasicEdx, bit_SSE},
    {"sse2", BasicEdx, bit_SSE2},
    {"sse3", Basic, bit_SSE3},
    {"ssse3", Basic, bit_SSSE3},
    {"sse4.1", Basic, bit_SSE4_1},
    {"sse4.2", Basic, bit_SSE4_2},
    {"popcnt", Basic, bit_POPCNT},
    {"movbe", Basic, bit_MOVBE},
    {"lzcnt", Amd, bit_LZCNT},
    {"bmi", Seventh, bit_BMI},
    {"bmi2", Seventh, bit_BMI2},
    {"avx", Basic, bit_AVX, ymmState},
    {"fma", Basic, bit_FMA, ymmState},
    {"f16c", Basic, bit_F16C, ymmState},
    {"avx2", Seventh, bit_AVX2, ymmState},
    {"avxvnni", SeventhOne, bit_AVXVNNI, ymmState},
    {"avx512f", Seventh, bit_AVX512F, zmmState},
    {"avx512vl", Seventh, bit_AVX512VL, zmmState},
    {"avx512bw", Seventh, bit_AVX512BW, zmmState},
    {"avx512dq", Seventh, bit_AVX512DQ, zmmState},
    {"avx512cd", Seventh, bit_AVX512CD, zmmState},
    {"avx512vnni", SeventhEcx, bit_AVX512VNNI, zmmState}};

struct Processor {
  Processor() {
    uint32_t unused = 0, subleaves = 0;
    __get_cpuid(1, &unused, &unused, &words[Basic], &words[BasicEdx]);
    __get_cpuid(0x80000001, &unused, &unused, &words[Amd], &unused);
    __get_cpuid_count(7, 0, &subleaves, &words[Seventh], &words[SeventhEcx],
                      &unused);
    if (subleaves >= 1)
      __get_cpuid_count(7, 1, &words[SeventhOne], &unused, &unused, &unused);
    if (words[Basic] & bit_OSXSAVE)
      asm volatile("xgetbv" : "=a"(state), "=d"(unused) : "c"(0));
  }

  uint32_t words[Amd + 1] = {};
  uint32_t state = 0;
};

} // namespace

std::string_view runtime::hostArchitecture() { return "x86_64"; }

bool runtime::hostHasFeature(std::string_view name) {
  static const Processor processor;
  for (const Feature &feature : features)
    if (feature.name == name)
      return (processor.words[feature.word] & feature.bit) &&
             (processor.state & feature.state) == feature.state;
  return false;
}

#elif defined(__aarch64__)

std::string_view runtime::hostArchitecture() { return "aarch64"; }

bool runtime::hostHasFeature(std::string_view name) {
  return name == "neon" && (getauxval(AT_HWCAP) & HWCAP_ASIMD);
}

#else
#error "Tenon's runtime supports x86-64 and AArch64"
#endif

size_t runtime::availableCpus() {
  // Room for 8192 CPUs, the most that Linux can be built for.
  cpu_set_t sets[8192 / CPU_SETSIZE];
  if (sched_getaffinity(0, sizeof sets, sets) != 0)
    return 1;
  return std::max(CPU_COUNT_S(sizeof sets, sets), 1);
}

void *runtime::findHostSymbol(const char *name) {
  struct Symbol {
    std::string_view name;
    void *address;
  };
  // clang-format off
#define TENON_SYMBOL(NAME, FUNCTION) {NAME, reinterpret_cast<void *>(FUNCTION)}
#define TENON_MATH(NAME, ...)                                                  \
  TENON_SYMBOL(#NAME "f", &::NAME##f),                                         \
  TENON_SYMBOL(#NAME, static_cast<double (*)(__VA_ARGS__)>(&::NAME))
#define TENON_UNARY(NAME) TENON_MATH(NAME, double)
#define TENON_BINARY(NAME) TENON_MATH(NAME, double, double)
  static const Symbol symbols[] = {
      TENON_SYMBOL("memcpy", &::memcpy), TENON_SYMBOL("memmove", &::memmove),
      TENON_SYMBOL("memset", &::memset),
      TENON_UNARY(exp), TENON_UNARY(exp2), TENON_UNARY(expm1),
      TENON_UNARY(log), TENON_UNARY(log2), TENON_UNARY(log10), TENON_UNARY(log1p),
      TENON_UNARY(sin), TENON_UNARY(cos), TENON_UNARY(tan),
      TENON_UNARY(asin), TENON_UNARY(acos), TENON_UNARY(atan),
      TENON_UNARY(sinh), TENON_UNARY(cosh), TENON_UNARY(tanh),
      TENON_UNARY(asinh), TENON_UNARY(acosh), TENON_UNARY(atanh),
      TENON_UNARY(erf), TENON_UNARY(erfc), TENON_UNARY(sqrt), TENON_UNARY(cbrt),
      TENON_UNARY(floor), TENON_UNARY(ceil), TENON_UNARY(trunc),
      TENON_UNARY(round), TENON_UNARY(rint), TENON_UNARY(nearbyint),
      TENON_BINARY(pow), TENON_BINARY(atan2), TENON_BINARY(fmod),
      TENON_MATH(fma, double, double, double),
      // Generated code assumes the default rounding mode, in which these agree.
      // Older C libraries lack roundeven.
      TENON_SYMBOL("roundevenf", &::nearbyintf),
      TENON_SYMBOL("roundeven", static_cast<double (*)(double)>(&::nearbyint)),
      // LLVM rewrites some calls and instructions into these.
      TENON_UNARY(exp10), TENON_BINARY(fmin), TENON_BINARY(fmax),
      TENON_MATH(ldexp, double, int),
      TENON_SYMBOL("sincosf", &::sincosf), TENON_SYMBOL("sincos", &::sincos)};
  // clang-format on
  for (const Symbol &symbol : symbols)
    if (symbol.name == name)
      return symbol.address;
  return nullptr;
}
