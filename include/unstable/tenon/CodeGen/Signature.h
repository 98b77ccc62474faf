// How a compiled model describes a tensor.

#ifndef TENON_CODEGEN_SIGNATURE_H
#define TENON_CODEGEN_SIGNATURE_H

#include "mlir/IR/Attributes.h"
#include "mlir/IR/Types.h"
#include "tenon/Format/CompiledModel.h"
#include "tenon/Support/LLVM.h"

namespace tenon {

/// `name` and `part` are strings, or null for empty ones.
TensorSignature describeTensor(Attribute name, Attribute part, Type type);

} // namespace tenon

#endif // TENON_CODEGEN_SIGNATURE_H
