// The kernels that plugins supply for a model's custom ops.

#ifndef TENON_LIB_RUNTIME_CUSTOMKERNELS_H
#define TENON_LIB_RUNTIME_CUSTOMKERNELS_H

#include "Outcome.h"
#include "tenon/Format/CompiledModel.h"
#include "tenon/Runtime/Core/KernelInstance.h"
#include "tenon/Runtime/Extension.h"

namespace tenon::runtime {

/// One custom op of a model, with its kernel.
struct CustomOp {
  std::shared_ptr<const Extension> kernel;
  /// "node 'sum' (my_add)", and what a crash report says.
  std::string node, activity;
  std::vector<std::unique_ptr<AttributeView>> storage;
  std::vector<TenonAttribute> attributes;
  /// The types and ranks of the inputs, then of the outputs.
  std::vector<TenonTensor> tensors;
  size_t inputCount = 0;
};

/// Finds kernels while a model loads.
class KernelFinder {
public:
  /// Of two plugins with one kernel, the later wins.
  Outcome addPlugin(const std::string &name);
  Outcome resolve(const CustomCall &call, CustomOp &op);
  const Extensions &getExtensions() const { return extensions; }

private:
  Result<std::shared_ptr<const Extension>> findKernel(const CustomCall &call);

  Extensions extensions;
  /// For errors.
  std::string plugins;
};

/// The core's instance, which blames its plugin for errors and crashes.
class KernelInstance : core::KernelInstance {
public:
  explicit KernelInstance(const CustomOp &op);
  KernelInstance(const KernelInstance &) = delete;
  ~KernelInstance();

  Outcome create(core::ThreadPool &pool);
  /// `args` is as for `custom` in HostApi.h.
  Outcome run(const int64_t *args);

private:
  /// `call(error)` returns whether it has succeeded.
  Outcome callPlugin(auto call);

  const CustomOp &source;
  core::CustomOp description;
  std::vector<TenonTensor> operands;
};

} // namespace tenon::runtime

#endif // TENON_LIB_RUNTIME_CUSTOMKERNELS_H
