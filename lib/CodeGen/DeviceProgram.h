// The part of a plan that runs on an accelerator.

#ifndef TENON_LIB_CODEGEN_DEVICEPROGRAM_H
#define TENON_LIB_CODEGEN_DEVICEPROGRAM_H

#include "Manifest.h"
#include "tenon/CodeGen/GPU.h"

namespace tenon::codegen {

struct DeviceProgram {
  /// Generates the code of the kernels on `device`, which may be "" for none.
  LogicalResult generate(ModuleOp module, StringRef device, bool tuned);

  /// Whether any kernel runs on the accelerator.
  bool isUsed() const { return !launches.empty(); }

  /// "opencl", "cuda" or "".
  StringRef kind;
  accel::DeviceCode code;
  DenseMap<Operation *, const accel::Launch *> launches;
  WeightSegment weights;
};

} // namespace tenon::codegen

#endif // TENON_LIB_CODEGEN_DEVICEPROGRAM_H
