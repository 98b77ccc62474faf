// Processor features, and the library functions for generated code.
//
// Standalone libraries hold this file too. It is compiled for them with no
// system headers, so it declares what it takes from the C library.

#include "Processor.h"

#include <stddef.h>
#include <stdint.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

// Each has a form for double and one for float. LLVM rewrites some calls and
// instructions into others, such as exp10 and fmin.
// clang-format off
#define TENON_UNARY(X)                                                         \
  X(exp) X(exp2) X(exp10) X(expm1) X(log) X(log2) X(log10) X(log1p)            \
  X(sin) X(cos) X(tan) X(asin) X(acos) X(atan)                                 \
  X(sinh) X(cosh) X(tanh) X(asinh) X(acosh) X(atanh)                           \
  X(erf) X(erfc) X(sqrt) X(cbrt)                                               \
  X(floor) X(ceil) X(trunc) X(round) X(rint) X(nearbyint)
#define TENON_BINARY(X) X(pow) X(atan2) X(fmod) X(fmin) X(fmax)

extern "C" {
#define TENON_DECLARE_UNARY(NAME) double NAME(double); float NAME##f(float);
#define TENON_DECLARE_BINARY(NAME)                                             \
  double NAME(double, double); float NAME##f(float, float);
TENON_UNARY(TENON_DECLARE_UNARY)
TENON_BINARY(TENON_DECLARE_BINARY)
// clang-format on
double fma(double, double, double);
float fmaf(float, float, float);
double ldexp(double, int);
float ldexpf(float, int);
void sincos(double, double *, double *);
void sincosf(float, float *, float *);
void *memcpy(void *, const void *, size_t);
void *memmove(void *, const void *, size_t);
void *memset(void *, int, size_t);
unsigned long getauxval(unsigned long);
}

using namespace tenon;

#ifdef __x86_64__

namespace {

/// The result registers of CPUID that hold features.
enum Word : uint8_t { Basic, BasicEdx, Seventh, SeventhEcx, SeventhOne, Amd };

/// The bits of XCR0 by which the system promises to save registers.
constexpr uint32_t ymmState = 0x06, zmmState = 0xE6;

struct Feature {
  const char *name;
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

bool runtime::hostHasFeature(const char *name) {
  static const Processor processor;
  for (const Feature &feature : features)
    if (__builtin_strcmp(feature.name, name) == 0)
      return (processor.words[feature.word] & feature.bit) &&
             (processor.state & feature.state) == feature.state;
  return false;
}

#elif defined(__aarch64__)

bool runtime::hostHasFeature(const char *name) {
  // Linux's AT_HWCAP and HWCAP_ASIMD.
  constexpr unsigned long capabilities = 16, neon = 2;
  return __builtin_strcmp(name, "neon") == 0 &&
         (getauxval(capabilities) & neon);
}

#else
#error "Tenon's runtime supports x86-64 and AArch64"
#endif

void *runtime::findHostSymbol(const char *name) {
  struct Symbol {
    const char *name;
    void *address;
  };
  // clang-format off
#define TENON_SYMBOL(NAME, FUNCTION) {NAME, reinterpret_cast<void *>(FUNCTION)},
#define TENON_MATH(NAME) TENON_SYMBOL(#NAME "f", NAME##f) TENON_SYMBOL(#NAME, NAME)
  static const Symbol symbols[] = {
      TENON_SYMBOL("memcpy", memcpy) TENON_SYMBOL("memmove", memmove)
      TENON_SYMBOL("memset", memset)
      TENON_UNARY(TENON_MATH) TENON_BINARY(TENON_MATH)
      TENON_MATH(fma) TENON_MATH(ldexp) TENON_MATH(sincos)
      // Generated code assumes the default rounding mode, in which these agree.
      // Older C libraries lack roundeven.
      TENON_SYMBOL("roundevenf", nearbyintf) TENON_SYMBOL("roundeven", nearbyint)};
  // clang-format on
  for (const Symbol &symbol : symbols)
    if (__builtin_strcmp(symbol.name, name) == 0)
      return symbol.address;
  return nullptr;
}
