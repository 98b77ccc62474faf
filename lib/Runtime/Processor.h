// What generated code needs of the processor and of the C library.

#ifndef TENON_LIB_RUNTIME_PROCESSOR_H
#define TENON_LIB_RUNTIME_PROCESSOR_H

namespace tenon::runtime {

/// Whether both the processor and the system support an extension, given by
/// LLVM's name. False for a name that is not known.
bool hostHasFeature(const char *name);

/// The function of libc or libm with that name, or null if it is not offered.
void *findHostSymbol(const char *name);

} // namespace tenon::runtime

#endif // TENON_LIB_RUNTIME_PROCESSOR_H
