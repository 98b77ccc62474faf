// A libOpenCL.so.1 that passes each call on to the real one, but changes what
// the device says of itself.
//
//   MOCK_OPENCL_REAL=FILE  The real library.
//   MOCK_OPENCL_HEX=N      The query with that number, such as 101B, gives N.
//   MOCK_OPENCL_LOG=FILE   Lists the calls on objects, and the build options.

#include "Runtime/OpenCL/Api.h"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <string_view>
#include <tuple>
#include <type_traits>

using namespace tenon::opencl;

namespace {

void changeAnswer(Word query, void *answer) {
  std::array<char, 32> name{};
  std::snprintf(name.data(), name.size(), "MOCK_OPENCL_%04X", query);
  if (const char *setting = std::getenv(name.data()); setting && answer)
    *static_cast<Bits *>(answer) = std::strtoull(setting, nullptr, 10);
}

template <typename First>
void log(const char *name, First first, auto...) {
  FILE *file = std::fopen(std::getenv("MOCK_OPENCL_LOG"), "a");
  if constexpr (std::is_same_v<First, const char *>)
    std::fprintf(file, "%s %s\n", name, first);
  else if constexpr (std::is_same_v<First, Handle>)
    std::fprintf(file, "%s %p\n", name, first);
  std::fclose(file);
}

template <const char *Name, typename Result, typename... Arguments>
Result forward(Arguments... arguments) {
  static void *real = dlopen(std::getenv("MOCK_OPENCL_REAL"), RTLD_NOW);
  std::tuple all(arguments...);
  constexpr std::string_view name = Name;
  if constexpr (name == "clBuildProgram")
    log(Name, std::get<const char *>(all));
  else
    log(Name, arguments...);
  Result result = reinterpret_cast<Result (*)(Arguments...)>(dlsym(real, Name))(
      arguments...);
  // Both end with the query, a size, the answer and a place for its size.
  if constexpr (name == "clGetDeviceInfo" || name == "clGetKernelWorkGroupInfo")
    changeAnswer(std::get<Word>(all), std::get<sizeof...(Arguments) - 2>(all));
  return result;
}

} // namespace

// An indirect function is exported with no need to name its parameters.
#define X(RESULT, NAME, ...)                                                   \
  static constexpr char nameOf##NAME[] = "cl" #NAME;                           \
  extern "C" auto *find##NAME() {                                              \
    return &forward<nameOf##NAME, RESULT, __VA_ARGS__>;                        \
  }                                                                            \
  extern "C" RESULT cl##NAME(__VA_ARGS__) __attribute__((ifunc("fin"           \
                                                               "d" #NAME)));
TENON_OPENCL_FUNCTIONS(X)
#undef X
