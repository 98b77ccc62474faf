// Generates the code of a plan's accelerator.

#include "DeviceProgram.h"

#include "tenon/CodeGen/CodeGen.h"
#include "tenon/Dialect/Plan/Placement.h"

using namespace tenon;
using namespace tenon::codegen;

TargetName tenon::splitTarget(StringRef name) {
  auto [device, cpu] = name.split('+');
  if (!accel::findDevice(device))
    return {"", name};
  // A fixed default, as such a file is seldom run where it is compiled.
  return {device, device == name ? "x86-64-v3" : cpu};
}

LogicalResult DeviceProgram::generate(ModuleOp module, StringRef device,
                                      bool tuned) {
  kind = device;
  if (kind.empty())
    return success();
  auto kernels = llvm::filter_to_vector(getKernels(module), [&](auto kernel) {
    return kernel.getDevice() == kind && !plan::isTransfer(kernel);
  });
  FailureOr<accel::DeviceCode> generated =
      accel::generateCode(*accel::findDevice(kind), kernels, tuned);
  if (failed(generated))
    return failure();
  code = std::move(*generated);
  for (auto [kernel, launch] : llvm::zip_equal(kernels, code.launches))
    launches[kernel] = &launch;
  return success();
}
