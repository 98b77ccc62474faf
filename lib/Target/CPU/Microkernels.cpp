// Chooses among the built-in microkernels.

#include "Microkernels.h"

using namespace tenon;
using namespace tenon::cpu;

static Microkernels collectMicrokernels() {
  Microkernels all;
#define TENON_MICROKERNELS(Name) add##Name##Microkernels(all);
#include "tenon/Target/CPU/Microkernels.inc"
  std::ranges::stable_sort(all, std::greater(), &MicrokernelEntry::benefit);
  return all;
}

const MicrokernelEntry *cpu::findMicrokernel(StringRef emitter,
                                             const plan::KernelOps &kernel,
                                             const Target &target) {
  static const Microkernels all = collectMicrokernels();
  for (const MicrokernelEntry &entry : all)
    if (entry.emitter == emitter && target.has(entry.features) &&
        (!entry.suits || entry.suits(GemmProblem(kernel), target)))
      return &entry;
  return nullptr;
}
