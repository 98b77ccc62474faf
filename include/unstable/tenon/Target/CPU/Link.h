// Links in the process, so that users need no linker.

#ifndef TENON_TARGET_CPU_LINK_H
#define TENON_TARGET_CPU_LINK_H

#include "tenon/Support/Result.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <string>

namespace tenon::cpu {

/// Makes a shared object of the bytes of ELF files, with these flags for lld.
Result<std::string> linkSharedObject(llvm::ArrayRef<llvm::StringRef> files,
                                     llvm::ArrayRef<const char *> flags);

} // namespace tenon::cpu

#endif // TENON_TARGET_CPU_LINK_H
