// The kernels that plugins supply for a model's custom ops.

#ifndef TENON_LIB_RUNTIME_CUSTOMKERNELS_H
#define TENON_LIB_RUNTIME_CUSTOMKERNELS_H

#include "Outcome.h"
#include "ThreadPool.h"
#include "tenon/Format/CompiledModel.h"
#include "tenon/Runtime/Extension.h"

#include <mutex>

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

/// A session's state for one custom op.
class KernelInstance : TenonKernelCall {
public:
  KernelInstance(const CustomOp &op, ThreadPool &pool);
  KernelInstance(const KernelInstance &) = delete;
  ~KernelInstance();

  Outcome create();
  /// `args` is as for `custom` in HostApi.h.
  Outcome run(const int64_t *args);

private:
  static void noteFailure(TenonKernelCall *call, const char *message);
  static int32_t runInParallel(TenonKernelCall *call, int64_t count,
                               void (*body)(void *, int64_t, int64_t),
                               void *data);
  Outcome takeOutcome();

  const CustomOp &op;
  ThreadPool &pool;
  void *state = nullptr;
  bool isCreated = false;
  std::vector<TenonTensor> tensors;
  /// The pool runs one job at a time.
  std::atomic<bool> isPoolBusy = false;
  /// Guards `error`.
  std::mutex mutex;
  std::string error;
};

} // namespace tenon::runtime

#endif // TENON_LIB_RUNTIME_CUSTOMKERNELS_H
