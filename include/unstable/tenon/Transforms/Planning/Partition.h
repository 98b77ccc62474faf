// Divides a model between the CPU and one accelerator. The pipeline's passes
// call these, and tell them what the code generator can do.

#ifndef TENON_TRANSFORMS_PLANNING_PARTITION_H
#define TENON_TRANSFORMS_PLANNING_PARTITION_H

#include "mlir/IR/BuiltinOps.h"
#include "tenon/Support/LLVM.h"

#include <optional>
#include <string>

namespace tenon::plan {

struct PartitionRules {
  StringRef device;
  /// Why the device cannot run an op or a kernel, or nothing if it can.
  function_ref<std::optional<std::string>(Operation *)> findObstacle;
  /// Whether such an op goes to the CPU. Otherwise it is an error.
  bool mayFallBack = true;
  /// If set, says which ops to keep off a device that may have no float64.
  function_ref<bool(Operation *)> needsFloat64;
};

/// Gives each op that needs a kernel a device and a reason.
LogicalResult placeOps(ModuleOp module, const PartitionRules &rules);

/// Moves to the CPU each kernel that the device cannot run as a whole.
LogicalResult placeKernels(ModuleOp module, const PartitionRules &rules);

} // namespace tenon::plan

#endif // TENON_TRANSFORMS_PLANNING_PARTITION_H
