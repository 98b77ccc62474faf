// The exec dialect.

#ifndef TENON_DIALECT_EXEC_EXEC_H
#define TENON_DIALECT_EXEC_EXEC_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/SymbolTable.h"
#include "tenon/Dialect/Plan/KernelOps.h"

namespace tenon::exec {

/// What a launch of one entry's code needs. See `exec.entry`.
struct Launch {
  /// Gives the number of `parameter`, and whether it had to be added.
  std::pair<size_t, bool> findOrAdd(Attribute parameter);

  SmallVector<Attribute> parameters;
  nn::Extent tasks;
  int64_t threads = 1, scratchBytes = 0;
  SmallVector<std::string> checks;
};

} // namespace tenon::exec

#include "tenon/Dialect/Exec/ExecDialect.h.inc"
#include "tenon/Dialect/Exec/ExecInterfaces.h.inc"

#define GET_ATTRDEF_CLASSES
#include "tenon/Dialect/Exec/ExecAttributes.h.inc"

#define GET_OP_CLASSES
#include "tenon/Dialect/Exec/ExecOps.h.inc"

namespace tenon::exec {

constexpr StringLiteral targetAttrName =
    ExecDialect::TargetAttrHelper::getNameStr();

// These report an error if an earlier step has not run.
FailureOr<TargetAttr> getTarget(ModuleOp module);
FailureOr<ManifestOp> getManifest(ModuleOp module);

/// Null if the device has no executable.
inline ExecutableOp findExecutable(ModuleOp module, StringRef device) {
  return module.lookupSymbol<ExecutableOp>(device);
}

/// The call in a kernel that has been outlined, or null.
inline CallOp findCall(plan::KernelOp kernel) {
  return dyn_cast<CallOp>(kernel.getBody()->front());
}

} // namespace tenon::exec

#endif // TENON_DIALECT_EXEC_EXEC_H
