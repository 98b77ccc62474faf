// What this machine offers to generated code.

#ifndef TENON_RUNTIME_CORE_PROCESSOR_H
#define TENON_RUNTIME_CORE_PROCESSOR_H

#include <stddef.h>
#include <stdint.h>

namespace tenon::core {

/// "x86_64" or "aarch64".
constexpr const char *hostArchitecture() {
#ifdef __x86_64__
  return "x86_64";
#elif defined(__aarch64__)
  return "aarch64";
#else
#error "Tenon's runtime supports x86-64 and AArch64"
#endif
}

/// Whether both the processor and the system support an extension, given by
/// LLVM's name. False for a name that is not known. Asking about AMX has Linux
/// enable it for the process.
bool hostHasFeature(const char *name);

/// Of two executables, the better has the greater bitwise OR of its features'
/// ranks. So a superset beats its subsets, and between sets that are not
/// nested, the most valuable feature that only one has decides. An unknown
/// feature is taken for a later one, and ranks above all others.
uint64_t rankFeature(const char *name);

/// The CPUs' worth of time that this process's control groups allow, rounded
/// up, or SIZE_MAX. `root` stands before each path that is read.
size_t cpuQuota(const char *root = "");

/// The number of CPUs that the calling thread may run on, within the quota.
size_t availableCpus();

/// The function of libc or libm with that name, or null if it is not offered.
void *findHostSymbol(const char *name);

} // namespace tenon::core

#endif // TENON_RUNTIME_CORE_PROCESSOR_H
