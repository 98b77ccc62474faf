// What the files of Emitters/ share. Each X.cpp there defines `addXEmitters`.

#ifndef TENON_LIB_TARGET_GPU_EMITTERS_H
#define TENON_LIB_TARGET_GPU_EMITTERS_H

#include "tenon/Registry/Emitter.h"
#include "tenon/Registry/Registry.h"
#include "tenon/Support/Result.h"
#include "tenon/Target/GPU/DeviceBuilder.h"

namespace tenon::accel {
using plan::KernelOps;
using Emitters = RegistryTable<GPUEmitter>;

#define TENON_EMITTERS(Name) void add##Name##Emitters(Emitters &emitters);
#include "tenon/Target/GPU/Emitters.inc"
#undef TENON_EMITTERS

/// An emitter for a float32 anchor of one of the types `Ops`, for which `test`
/// holds if it is set. Storing the anchor's result runs the epilogue.
template <typename... Ops>
GPUEmitter forFloats(StringRef name, std::function<void(DeviceBuilder &)> emit,
                     bool (*test)(const KernelOps &) = nullptr) {
  auto match = [test](const KernelOps &kernel) {
    auto isFloat = [](Type type) { return getElementTypeOrSelf(type).isF32(); };
    return isa<Ops...>(kernel.anchor) &&
           llvm::all_of(kernel.anchor->getOperandTypes(), isFloat) &&
           llvm::all_of(kernel.anchor->getResultTypes(), isFloat) &&
           (!test || test(kernel));
  };
  return {name.str(), {.epilogue = true}, match, std::move(emit)};
}

/// As above, where `emit` takes the anchor.
template <typename Op>
GPUEmitter forAnchor(StringRef name, void (*emit)(DeviceBuilder &, Op),
                     bool (*test)(const KernelOps &) = nullptr) {
  return forFloats<Op>(
      name, [emit](DeviceBuilder &b) { emit(b, cast<Op>(b.anchor)); }, test);
}

/// Whether both factors of a GEMM in a `plan.kernel` are all float16 numbers.
bool multipliesHalves(const KernelOps &kernel);

} // namespace tenon::accel

#endif // TENON_LIB_TARGET_GPU_EMITTERS_H
