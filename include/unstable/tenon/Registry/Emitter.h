// A kernel emitter: which kernels it takes, and how it writes their code.

#ifndef TENON_REGISTRY_EMITTER_H
#define TENON_REGISTRY_EMITTER_H

#include "tenon/Dialect/NN/Extent.h"
#include "tenon/Support/LLVM.h"

#include <functional>
#include <optional>
#include <string>

namespace tenon {
namespace plan {
struct KernelOps;
} // namespace plan
namespace cpu {
class KernelBuilder;
struct Target;
} // namespace cpu
namespace accel {
class DeviceBuilder;
struct Language;
} // namespace accel

/// The name that stands for the plain lowering of a kernel's anchor.
constexpr StringLiteral plainEmitter = "plain";

/// The size of the matrix multiplication at a kernel's core.
struct GemmShape {
  /// Tells apart, in tuning files, kernels of one size whose loops differ.
  std::string kind;
  nn::Extent rows, columns, depth;
};

/// What an emitter computes beside a kernel's anchor.
struct EmitterAbilities {
  /// Elementwise ops after the anchor.
  bool epilogue = false;
  /// Operands that are slices, transposes or broadcasts of its inputs.
  bool views = false;
  /// Other ops before the anchor.
  bool chains = false;
};

struct CPUEmitter {
  using Kernel = plan::KernelOps;
  using Machine = cpu::Target;

  /// As `tenon inspect --json` shows it.
  std::string name;
  /// It is offered only kernels that need no more than this, and whose anchor's
  /// tensors have elements.
  EmitterAbilities takes;
  /// Whether `emit` can write the kernel, on any machine. The planner asks too,
  /// of ops that have no kernel yet.
  std::function<bool(const Kernel &)> match;
  std::function<void(cpu::KernelBuilder &)> emit;
  /// If set, whether it should write a kernel that it matches, on this machine.
  std::function<bool(const Kernel &, const Machine &)> suits;
  /// If set, the kernel gets a schedule for this GEMM, which `--tune` can vary.
  std::function<GemmShape(const Kernel &)> getGemm;
  /// Of those that match, a plugin's wins, and then that of the highest
  /// benefit.
  int benefit = 0;

  std::string key() const { return name; }
};

/// As above, for every GPU back end.
struct GPUEmitter {
  using Kernel = plan::KernelOps;
  using Machine = accel::Language;

  std::string name;
  EmitterAbilities takes;
  std::function<bool(const Kernel &)> match;
  std::function<void(accel::DeviceBuilder &)> emit;
  std::function<bool(const Kernel &, const Machine &)> suits;
  int benefit = 0;

  std::string key() const { return name; }
};

} // namespace tenon

#endif // TENON_REGISTRY_EMITTER_H
