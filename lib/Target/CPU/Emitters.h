// What the files of Emitters/ share. Each X.cpp there defines `addXEmitters`.

#ifndef TENON_LIB_TARGET_CPU_EMITTERS_H
#define TENON_LIB_TARGET_CPU_EMITTERS_H

#include "tenon/Registry/Emitter.h"
#include "tenon/Registry/Registry.h"
#include "tenon/Support/Result.h"
#include "tenon/Target/CPU/ElementMap.h"

namespace tenon::cpu {
using plan::KernelOps;
using Emitters = RegistryTable<CPUEmitter>;

#define TENON_EMITTERS(Name) void add##Name##Emitters(Emitters &emitters);
#include "tenon/Target/CPU/Emitters.inc"
#undef TENON_EMITTERS

/// Those of an emitter that ends with an `ElementMap`.
constexpr EmitterAbilities mapsElements{.epilogue = true, .views = true};

/// Whether the anchor gives float32, and its epilogue can work on vectors.
inline bool computesFloats(const KernelOps &kernel) {
  return ElementMap::canVectorize(kernel) &&
         getElementTypeOrSelf(kernel.anchor->getResult(0)).isF32();
}

/// Whether `ElementMap::forOperand` can compute all of the prologue.
inline bool hasMapPrologue(const KernelOps &kernel) {
  return llvm::all_of(kernel.prologue, [](Operation *op) {
    return plan::isViewOp(op) ||
           (isa<nn::Elementwise>(op) && ElementMap::canVectorize(op));
  });
}

/// Whether every tensor of the kernel is float32, and has elements.
inline bool hasOnlyFloats(const KernelOps &kernel) {
  return kernel.allTypes([](Type type) {
    return getElementTypeOrSelf(type).isF32() &&
           nn::product(nn::getShape(type)) != 0;
  });
}

/// `emit`, for an emitter whose anchor is always an `Op`.
template <typename Op>
auto withAnchor(void (*emit)(KernelBuilder &, Op)) {
  return [emit](KernelBuilder &b) { emit(b, cast<Op>(b.anchor)); };
}

} // namespace tenon::cpu

#endif // TENON_LIB_TARGET_CPU_EMITTERS_H
