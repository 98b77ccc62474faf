// Serves TenonKernelCall.

#include "tenon/Runtime/Core/KernelInstance.h"

using namespace tenon::core;

bool KernelInstance::create(const TenonExtension &givenKernel,
                            const CustomOp &givenOp, TenonTensor *givenTensors,
                            ThreadPool &givenPool, Text &error) {
  kernel = &givenKernel;
  op = &givenOp;
  tensors = givenTensors;
  pool = &givenPool;
  static_cast<TenonKernelCall &>(*this) = {noteFailure, runInParallel,
                                           pool->size(), op->attributes,
                                           op->attributeCount};
  report.store(&error);
  if (kernel->createInstance)
    state = kernel->createInstance(kernel->data, this);
  isCreated = report.exchange(nullptr);
  inputs = tensors;
  inputCount = op->inputCount;
  outputs = tensors + inputCount;
  outputCount = op->outputCount;
  return isCreated;
}

void KernelInstance::destroy() {
  if (isCreated && kernel->destroyInstance)
    kernel->destroyInstance(kernel->data, state);
  isCreated = false;
}

bool KernelInstance::run(const int64_t *args, Text &error) {
  for (size_t i = 0; i < inputCount + outputCount; ++i) {
    tensors[i].data = reinterpret_cast<const void *>(args[0]);
    tensors[i].shape = args + 1;
    args += 1 + tensors[i].rank;
  }
  report.store(&error);
  kernel->runInstance(kernel->data, state, this);
  return report.exchange(nullptr);
}

void KernelInstance::noteFailure(TenonKernelCall *call, const char *message) {
  auto &self = *static_cast<KernelInstance *>(call);
  if (Text *error = self.report.exchange(nullptr))
    *error << self.op->node << ": " << explainFailure(message);
}

int32_t KernelInstance::Loop::run(const int64_t *self, int64_t begin,
                                  int64_t end, void *) {
  const auto &loop = *reinterpret_cast<const Loop *>(self);
  loop.body(loop.data, begin, end);
  return 0;
}

int32_t KernelInstance::runInParallel(TenonKernelCall *call, int64_t count,
                                      void (*body)(void *, int64_t, int64_t),
                                      void *data) {
  auto &self = *static_cast<KernelInstance *>(call);
  if (Loop loop{&self, body, data}; !self.isPoolBusy.exchange(true)) {
    self.pool->run(self.runLoop, reinterpret_cast<const int64_t *>(&loop),
                   count);
    self.isPoolBusy.store(false);
  } else if (count > 0) {
    body(data, 0, count);
  }
  return !self.report.load();
}
