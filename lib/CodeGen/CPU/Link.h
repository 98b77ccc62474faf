// Links in the process, so that users need no linker.

#ifndef TENON_LIB_CODEGEN_CPU_LINK_H
#define TENON_LIB_CODEGEN_CPU_LINK_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <string>

namespace tenon::cpu {

/// Makes a shared object of one ELF object. An undefined symbol is an error.
llvm::Expected<std::string> linkSharedObject(llvm::StringRef object);

} // namespace tenon::cpu

#endif // TENON_LIB_CODEGEN_CPU_LINK_H
