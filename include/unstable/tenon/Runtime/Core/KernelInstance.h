// Creates and calls the kernel that a plugin has for a custom op.

#ifndef TENON_RUNTIME_CORE_KERNELINSTANCE_H
#define TENON_RUNTIME_CORE_KERNELINSTANCE_H

#include "tenon/Plugin/Interface.h"
#include "tenon/Runtime/Core/ThreadPool.h"

namespace tenon::core {

struct CustomOp {
  /// "node 'sum' (my_add)".
  const char *node;
  const TenonAttribute *attributes;
  size_t attributeCount, inputCount, outputCount;
};

/// A session's state for one custom op. A call that fails returns false, and
/// says why.
class KernelInstance : TenonKernelCall {
public:
  /// `tensors` has the types and ranks of the inputs and then of the outputs.
  /// Each argument but `error` must last until `destroy`.
  bool create(const TenonExtension &kernel, const CustomOp &op,
              TenonTensor *tensors, ThreadPool &pool, Text &error);
  /// `args` is as for TenonHostApi::custom.
  bool run(const int64_t *args, Text &error);
  /// Does nothing unless `create` has succeeded.
  void destroy();

protected:
  /// A `parallelFor` of the kernel.
  struct Loop {
    KernelInstance *instance;
    void (*body)(void *data, int64_t begin, int64_t end);
    void *data;

    /// A TenonKernel, whose arguments are a Loop.
    static int32_t run(const int64_t *self, int64_t begin, int64_t end, void *);
  };

  /// What the pool's threads call. A derived class may wrap it.
  TenonKernel runLoop = Loop::run;

private:
  static void noteFailure(TenonKernelCall *call, const char *message);
  static int32_t runInParallel(TenonKernelCall *call, int64_t count,
                               void (*body)(void *, int64_t, int64_t),
                               void *data);

  const TenonExtension *kernel = nullptr;
  const CustomOp *op = nullptr;
  TenonTensor *tensors = nullptr;
  ThreadPool *pool = nullptr;
  void *state = nullptr;
  bool isCreated = false;
  /// The pool runs one job at a time.
  Atomic<bool> isPoolBusy;
  /// That of the current call, until the first thread that fails takes it.
  Atomic<Text *> report;
};

} // namespace tenon::core

#endif // TENON_RUNTIME_CORE_KERNELINSTANCE_H
