// What this machine offers to generated code.

#ifndef TENON_LIB_RUNTIME_HOST_H
#define TENON_LIB_RUNTIME_HOST_H

#include <cstddef>
#include <string_view>

namespace tenon::runtime {

/// "x86_64" or "aarch64".
std::string_view hostArchitecture();

/// Whether both the processor and the system support an extension, given by
/// LLVM's name. False for a name that is not known.
bool hostHasFeature(std::string_view name);

/// The number of CPUs that the calling thread may run on.
size_t availableCpus();

/// The function of libc or libm with that name, or null if it is not offered.
void *findHostSymbol(const char *name);

} // namespace tenon::runtime

#endif // TENON_LIB_RUNTIME_HOST_H
