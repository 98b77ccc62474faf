// A back end: which ops a device takes, and how they become its bytes.

#ifndef TENON_REGISTRY_BACKEND_H
#define TENON_REGISTRY_BACKEND_H

#include "tenon/Support/LLVM.h"
#include "tenon/Support/Result.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/LogicalResult.h"

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace mlir {
class OpOperand;
class OpPassManager;
class Operation;
class OpResult;
namespace func {
class FuncOp;
} // namespace func
} // namespace mlir

namespace tenon {
class Registry;
namespace plan {
class KernelOp;
} // namespace plan
namespace exec {
class ExecutableOp;
} // namespace exec

/// How a device keeps a tensor. See `#plan.layout`.
struct Layout {
  /// Empty for the axes as they are.
  std::vector<int64_t> order;
  std::vector<int64_t> tiled, tiles;
};

/// What selection is told.
struct Selection {
  /// The instruction set of the CPU.
  StringRef cpu;
  bool tuned = true;
  /// "GEMM:SCHEDULE", in place of the cost model's choice.
  ArrayRef<std::string> schedules;
  /// If not negative, each GEMM takes its candidate schedule of this number.
  int64_t trial = -1;
};

enum class CodeForm : uint8_t { Loadable, Object, Assembly };

/// A back end sets `partitions` or `kernels`. A callback that gives `failure()`
/// has reported an error.
struct Backend {
  /// For a compiler of its own, which gets whole subgraphs.
  struct Partitions {
    /// Whether two claimed ops may share a partition. Null says that all may.
    std::function<FailureOr<bool>(Operation *producer, Operation *user)> joins;
    /// For tensors that cross a partition's edge. Null stands for row-major.
    std::function<FailureOr<Layout>(OpOperand &)> getOperandLayout;
    std::function<FailureOr<Layout>(OpResult)> getResultLayout;
    /// Adds passes on `func.func`, which run on each partition.
    std::function<void(OpPassManager &)> addPasses;
    /// Gives the bytes that the driver loads as the partition's module.
    std::function<FailureOr<std::string>(func::FuncOp)> compile;
  };

  /// For Tenon's own kernels, which emitters write.
  struct Kernels {
    /// Sets the kernel's emitter, and any schedule.
    std::function<LogicalResult(plan::KernelOp, const Selection &)> select;
    /// Adds the passes on the module that turn its entries into code.
    std::function<void(OpPassManager &)> addPasses;
    /// For the CPU: adds those that follow once the host code is there too.
    std::function<void(OpPassManager &)> addHostPasses;
    std::function<FailureOr<std::string>(exec::ExecutableOp, CodeForm)>
        serialize;
  };

  /// As `--target` and `--place` take it. The runtime uses the driver of this
  /// name.
  std::string name;
  /// Why the device cannot run an op with known shapes, as in "it is a custom
  /// op", or nothing if it claims it. With `kernels`, it is asked of each
  /// `plan.kernel` too.
  std::function<FailureOr<std::optional<std::string>>(Operation *)>
      findObstacle;
  std::optional<Partitions> partitions;
  std::optional<Kernels> kernels;
  /// Set if some devices have no float64. Says whether an op's code uses it.
  std::function<bool(Operation *)> needsFloat64;
  /// For the CPU: the instruction set that a name such as "host" stands for.
  std::function<Result<std::string>(StringRef)> findInstructionSet;
  /// The default of `--streams`. 4 is enough for the branches of common
  /// networks, and each stream keeps memory from being reused.
  int64_t streams = 4;
  /// Of the file that `--emit asm` writes.
  std::string extension = "bin";

  std::string key() const { return name; }
};

/// A target such as "host", "npu" or "npu+aarch64", taken apart.
struct TargetName {
  /// Null for a CPU alone.
  const Backend *accelerator = nullptr;
  /// The instruction set, which is never "host".
  std::string cpu;
  /// As a file lists it.
  std::string name;
};
Result<TargetName> parseTarget(StringRef name, const Registry &registry);

/// The back end of a device, which may be the CPU.
Result<const Backend *> findBackend(StringRef name, const Registry &registry);

/// Finds what is wrong with a plugin's back end.
Result<> checkBackend(const Backend &backend, const Registry &registry);
Result<> checkBackendName(StringRef name, const Registry &registry);

} // namespace tenon

#endif // TENON_REGISTRY_BACKEND_H
