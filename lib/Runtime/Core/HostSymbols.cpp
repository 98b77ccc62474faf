// The functions of the C library that generated code may call.

#include "tenon/Runtime/Core/Processor.h"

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
}

void *tenon::core::findHostSymbol(const char *name) {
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
