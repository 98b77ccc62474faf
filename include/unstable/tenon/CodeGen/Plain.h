// Keeps single ops out of the tuned kernels.

#ifndef TENON_CODEGEN_PLAIN_H
#define TENON_CODEGEN_PLAIN_H

#include "tenon/Support/LLVM.h"
#include "llvm/ADT/StringRef.h"

namespace tenon {

/// On a kernel's anchor: it gets its plain lowering even in tuned CPU code.
constexpr llvm::StringLiteral plainAttrName = "plan.plain";

} // namespace tenon

#endif // TENON_CODEGEN_PLAIN_H
