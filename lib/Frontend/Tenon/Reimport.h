// Treats a stored nn graph as a source model.

#ifndef TENON_LIB_FRONTEND_TENON_REIMPORT_H
#define TENON_LIB_FRONTEND_TENON_REIMPORT_H

#include "mlir/IR/BuiltinOps.h"
#include "tenon/Registry/Import.h"
#include "tenon/Support/LLVM.h"

namespace tenon {

/// Applies the request's shapes, frozen inputs, outputs and edits to a verified
/// module. Gives null after an error.
OwningOpRef<ModuleOp> reimport(OwningOpRef<ModuleOp> stored,
                               const ImportRequest &request);

} // namespace tenon

#endif // TENON_LIB_FRONTEND_TENON_REIMPORT_H
