// Brings MLIR's vocabulary into Tenon's namespace.

#ifndef TENON_SUPPORT_LLVM_H
#define TENON_SUPPORT_LLVM_H

#include "mlir/Support/LLVM.h"

namespace tenon {
// Nearly every line of the compiler names MLIR's types.
using namespace mlir; // NOLINT(google-build-using-namespace)
} // namespace tenon

#endif // TENON_SUPPORT_LLVM_H
