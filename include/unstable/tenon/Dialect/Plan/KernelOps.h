// The ops of one kernel, as emitters see them.

#ifndef TENON_DIALECT_PLAN_KERNELOPS_H
#define TENON_DIALECT_PLAN_KERNELOPS_H

#include "tenon/Dialect/Plan/Plan.h"

namespace tenon::plan {

struct KernelOps {
  /// For ops that are still in their graph, in program order.
  KernelOps(ArrayRef<Operation *> ops, size_t prologue);
  /// For a kernel's body. `constants` has a flag for each of its arguments.
  KernelOps(Block &body, size_t prologue, ArrayRef<bool> constants);
  explicit KernelOps(KernelOp kernel);

  /// Whether an input is a constant, which can be packed.
  bool isConstant(Value tensor) const;
  /// Whether `test` holds for the type of each operand and result of each op.
  bool allTypes(function_ref<bool(Type)> test) const;

  /// Views, and then perhaps a concatenation, the first stages of a chain, or
  /// elementwise ops.
  SmallVector<Operation *> prologue;
  /// Null only in a body that has not been verified.
  Operation *anchor = nullptr;
  /// The elementwise ops that follow the anchor.
  SmallVector<Operation *> epilogue;
  /// Absent for ops in a graph.
  std::optional<SmallVector<bool>> constants;
};

/// Which of the kernel's inputs are constants.
SmallVector<bool> findConstantInputs(KernelOp kernel);

/// Checks the form of a kernel's body, which gives `results`. Errors are those
/// of `owner`.
LogicalResult verifyKernelOps(Operation *owner, const KernelOps &ops,
                              ValueRange results);

} // namespace tenon::plan

#endif // TENON_DIALECT_PLAN_KERNELOPS_H
