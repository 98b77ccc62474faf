// The built-in microkernels. Each X.cpp in Microkernels/ defines
// `addXMicrokernels`.

#ifndef TENON_LIB_TARGET_CPU_MICROKERNELS_H
#define TENON_LIB_TARGET_CPU_MICROKERNELS_H

#include "tenon/Target/CPU/Gemm.h"

#include <memory>

namespace tenon::cpu {

/// The emitters that have microkernels.
constexpr StringLiteral floatGemm = "gemm", integerGemm = "integer-gemm",
                        weightOnlyGemm = "weight-only-gemm";

struct MicrokernelEntry {
  /// The emitter whose kernels it computes.
  StringRef emitter;
  /// What a target must have, separated by spaces.
  StringRef features;
  /// Of those that a target can use, that of the highest benefit wins. Each
  /// emitter has one of benefit 0, which needs nothing.
  int benefit = 0;
  /// If set, whether it takes a kernel that its emitter matches.
  std::function<bool(const GemmProblem &, const Target &)> suits;
  /// For the choice of `KernelBuilder::schedule`, if the emitter has one.
  StepCosts costs;
  std::function<std::unique_ptr<Microkernel>(KernelBuilder &,
                                             const GemmProblem &)>
      create;
};
using Microkernels = std::vector<MicrokernelEntry>;

#define TENON_MICROKERNELS(Name)                                               \
  void add##Name##Microkernels(Microkernels &microkernels);
#include "tenon/Target/CPU/Microkernels.inc"
#undef TENON_MICROKERNELS

/// `MicrokernelEntry::create` for a class.
template <typename Kernel>
std::unique_ptr<Microkernel> createMicrokernel(KernelBuilder &b,
                                               const GemmProblem &problem) {
  return std::make_unique<Kernel>(b, problem);
}

/// The best microkernel for a kernel that `emitter` matches, or null if that
/// emitter has none.
const MicrokernelEntry *findMicrokernel(StringRef emitter,
                                        const plan::KernelOps &kernel,
                                        const Target &target);

} // namespace tenon::cpu

#endif // TENON_LIB_TARGET_CPU_MICROKERNELS_H
