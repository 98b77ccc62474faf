// The contract between the writer of a library and the host inside it. Both
// architectures lay these structs out as the compiler's own does.

#ifndef TENON_LIB_STANDALONE_HOST_DESCRIPTION_H
#define TENON_LIB_STANDALONE_HOST_DESCRIPTION_H

#include "tenon/Runtime/Core/KernelInstance.h"
#include "tenon/Runtime/Core/States.h"

namespace tenon::standalone {

struct CustomOp {
  core::CustomOp call;
  const char *domain, *type;
  /// The index of its kernel in the plan.
  int64_t kernel;
  /// The types and ranks of the inputs, then of the outputs.
  const TenonTensor *tensors;
};

/// The code for one target.
struct Variant {
  const char *target;
  const char *const *features;
  size_t featureCount;
  TenonInitFunction init;
  TenonMainFunction main;
  const void *weights;
  /// In the order of their kernels.
  const CustomOp *customOps;
  size_t customOpCount;
};

struct Description {
  core::InputSignature signature;
  core::StateSignature states;
  const TenonTensorInfo *outputs;
  const Variant *variants;
  size_t outputCount, variantCount;
  /// The sum of the ranks of the inputs and states.
  size_t extentCount;
  size_t scratchBytes;
  /// What a session takes for its custom ops, in whole blocks.
  size_t customBytes;
  /// What a run and the states' values take at most, or 0 if that is not known.
  size_t runBytes;
  /// The program defines these. Null if the model has no custom op.
  TenonPluginVersionFunction getPluginVersion;
  TenonPluginRegisterFunction registerPlugin;
};

/// Memory is handed out in whole blocks, at least one at a time.
inline constexpr size_t blockBytes = 64;

constexpr size_t roundToBlocks(size_t bytes) {
  return bytes ? (bytes + blockBytes - 1) & ~(blockBytes - 1) : blockBytes;
}

/// What a session takes before any run: its own state, with room to align it,
/// and then what each thread and each custom op needs.
inline constexpr size_t sessionBytes = 1408;

constexpr size_t getThreadBytes(size_t scratchBytes) {
  return core::ThreadPool::bytesPerThread + scratchBytes;
}

constexpr size_t getStateRecordBytes(size_t states) {
  return states ? roundToBlocks(states * sizeof(core::States::State)) : 0;
}

constexpr size_t getCustomOpBytes(size_t tensors) {
  return sizeof(core::KernelInstance) + tensors * sizeof(TenonTensor);
}

} // namespace tenon::standalone

/// The writer of the library defines it.
// NOLINTNEXTLINE(bugprone-dynamic-static-initializers): it is only data.
extern "C" const tenon::standalone::Description tenon_description;

#endif // TENON_LIB_STANDALONE_HOST_DESCRIPTION_H
