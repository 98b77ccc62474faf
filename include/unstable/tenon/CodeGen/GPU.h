// Turns the kernels of a plan into OpenCL C or PTX.

#ifndef TENON_CODEGEN_GPU_H
#define TENON_CODEGEN_GPU_H

#include "tenon/Dialect/Plan/Plan.h"

namespace tenon::accel {

enum class Device : uint8_t { OpenCL, CUDA };

/// The device that a plan calls "opencl" or "cuda".
inline std::optional<Device> findDevice(StringRef name) {
  if (name == "opencl")
    return Device::OpenCL;
  return name == "cuda" ? std::optional(Device::CUDA) : std::nullopt;
}

/// The dialects that a pass depends on if it calls the functions below.
void addDependentDialects(DialectRegistry &registry);

/// Why `device` cannot run `op`, as in "it is a custom op", or nothing if it
/// can. `op` is a `plan.kernel`, or an op with known shapes that needs one. A
/// kernel whose ops can all run may still have too many arguments.
std::optional<std::string> findObstacle(Device device, Operation *op);

/// Whether even the tuned code of `op`, which has no obstacle, uses float64.
bool needsFloat64(Device device, Operation *op);

/// What the host passes to a kernel. An extent is one int64 parameter. Any
/// other kind is an address in PTX, and in OpenCL C a buffer and an int64
/// offset into it in bytes. It is a multiple of 16, or of 4 for the status.
struct Argument {
  enum class Kind : uint8_t {
    Input,
    Output,
    /// Weights in the order in which the kernel reads them.
    Constant,
    Extent,
    /// An int32 that starts as 0, and that a failed check raises to its number.
    Status
  };
  Kind kind;
  /// Which of the kernel's inputs or outputs.
  unsigned index = 0;
  ElementsAttr constant;
  nn::Extent extent;
};

/// How to run one `plan.kernel`. The grid and its blocks have one axis.
struct Launch {
  /// An index into `DeviceCode::entries`.
  unsigned entry = 0;
  /// May be 0, and then nothing must be launched.
  nn::Extent blocks;
  /// In each block; at most 256.
  int64_t threads = 1;
  /// Inputs that the code does not read, or reads packed, are left out.
  SmallVector<Argument> arguments;
  /// The message for each status, from 1 on. With none there is no status.
  SmallVector<std::string> checks;
};

struct DeviceCode {
  /// OpenCL C 1.2, or PTX for sm_80 and later.
  std::string text;
  /// The names of its functions. Kernels that differ only in data share one.
  SmallVector<std::string> entries;
  /// One for each kernel, in the order given.
  std::vector<Launch> launches;
  /// Whether the device must have float64 arithmetic.
  bool usesFloat64 = false;
};

/// Generates the code of `kernels`, which stay as they are and need no buffers
/// yet. Without `tuned`, each is its anchor's plain loops. A failure has been
/// reported.
FailureOr<DeviceCode>
generateCode(Device device, ArrayRef<plan::KernelOp> kernels, bool tuned);

} // namespace tenon::accel

#endif // TENON_CODEGEN_GPU_H
