// A session's custom ops, whose kernels the program has linked in.

#ifndef TENON_LIB_STANDALONE_HOST_CUSTOMOPS_H
#define TENON_LIB_STANDALONE_HOST_CUSTOMOPS_H

#include "Description.h"

namespace tenon::standalone {

class CustomOps {
public:
  /// `memory` has getCustomOpBytes for each op. Call `stop` even if this fails.
  TenonStatus start(const Variant &code, core::ThreadPool &pool, char *memory);
  void stop();

  /// As TenonHostApi::custom.
  TenonStatus run(int64_t kernel, const int64_t *args);

private:
  const CustomOp *ops = nullptr;
  core::KernelInstance *instances = nullptr;
  size_t count = 0;
};

} // namespace tenon::standalone

#endif // TENON_LIB_STANDALONE_HOST_CUSTOMOPS_H
