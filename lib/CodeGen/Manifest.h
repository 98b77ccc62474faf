// What a lowered module must say about itself for a file to be written.

#ifndef TENON_LIB_CODEGEN_MANIFEST_H
#define TENON_LIB_CODEGEN_MANIFEST_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "tenon/Dialect/NN/Weights.h"
#include "tenon/Dialect/Plan/Plan.h"
#include "tenon/Format/CompiledModel.h"
#include "tenon/Support/LLVM.h"

namespace tenon::codegen {

struct DeviceProgram;

/// Gives each distinct constant a place in the weight segment. Places follow
/// the order of first use, so a run reads the segment from start to end.
class WeightSegment {
public:
  int64_t getOffset(ElementsAttr constant);
  ArrayRef<std::pair<int64_t, ElementsAttr>> getPieces() const {
    return pieces;
  }
  /// Call when all that `kernel` reads has its place. Frees the weights that
  /// have none, having been packed, and that no other op will read.
  void releaseSources(plan::KernelOp kernel);
  /// Whether that will free `constant`, unless it gets a place before.
  bool isLastReader(plan::KernelOp kernel, ElementsAttr constant);

private:
  void countReaders(ModuleOp module);

  SmallVector<std::pair<int64_t, ElementsAttr>> pieces;
  DenseMap<Attribute, int64_t> offsets;
  int64_t size = 0;
  DenseSet<nn::Weight *> placed;
  DenseMap<nn::Weight *, int64_t> readers;
};

/// The kernels of all functions, in the order of the manifest's list.
SmallVector<plan::KernelOp> getKernels(ModuleOp module);

/// Records the planned function `main` as an attribute of its module.
void writeManifest(func::FuncOp main, const WeightSegment &weights,
                   const DeviceProgram &device, StringRef target, bool tuned,
                   int64_t scratchBytes);

struct Manifest {
  /// With one executable, which lacks only its code and what that code needs.
  CompiledModel model;
  bool tuned = false;
  /// Whether the code is plain, and not worth optimizing.
  bool brief = false;
};

FailureOr<Manifest> readManifest(ModuleOp module);

/// The OpenCL C or PTX in a manifest, if its target has an accelerator.
std::optional<std::string> readDeviceCode(ModuleOp module);

} // namespace tenon::codegen

#endif // TENON_LIB_CODEGEN_MANIFEST_H
