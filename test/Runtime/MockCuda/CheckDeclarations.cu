// Compiles only if Runtime/CUDA/Api.h agrees with NVIDIA's cuda.h.

#include "Runtime/CUDA/Api.h"

#include <cuda.h>
#include <cudaTypedefs.h>
#include <string_view>
#include <type_traits>

/// Whether the two types are passed alike, and so is what they point to. The
/// runtime has `int` for an enum, and `void` for an opaque struct.
template <typename Own, typename Official>
constexpr bool agrees() {
  if constexpr (std::is_pointer_v<Own> && std::is_pointer_v<Official>)
    return agrees<std::remove_pointer_t<Own>, std::remove_pointer_t<Official>>();
  else if constexpr (std::is_same_v<Official, const CUDA_KERNEL_NODE_PARAMS_v1>)
    return std::is_same_v<Own, const tenon::cuda::KernelNode>;
  else if constexpr (std::is_class_v<Official>)
    return std::is_void_v<Own>;
  else if constexpr (std::is_enum_v<Official>)
    return std::is_same_v<Own, int> && sizeof(Official) == sizeof(int);
  else if constexpr (std::is_same_v<Official, unsigned long long>)
    return std::is_same_v<Own, uint64_t>;
  else
    return std::is_same_v<Own, Official>;
}

template <typename... Own, typename... Official>
constexpr bool agrees(tenon::cuda::Code (*)(Own...), CUresult (*)(Official...)) {
  return (agrees<Own, Official>() && ...);
}

#define SPELL(NAME) #NAME

// cuda.h declares only version 2 of this one. The symbol with no ending is
// version 1, whose type cudaTypedefs.h keeps.
#undef cuGraphAddKernelNode
std::remove_pointer_t<PFN_cuGraphAddKernelNode_v10000> cuGraphAddKernelNode;

// cuda.h has macros that give a name the ending of its current version.
using namespace tenon::cuda;
#define X(NAME, ENDING, ...)                                                   \
  static_assert(std::string_view(SPELL(NAME)) == #NAME #ENDING);               \
  static_assert(agrees(static_cast<Code (*)(__VA_ARGS__)>(nullptr), &NAME));
TENON_CUDA_FUNCTIONS(X)
#undef X

#define X(NAME, OFFICIAL, VALUE) static_assert(NAME == OFFICIAL);
TENON_CUDA_CONSTANTS(X)

#define SAME_PLACE(OWN, OFFICIAL)                                              \
  static_assert(offsetof(KernelNode, OWN) ==                                   \
                offsetof(CUDA_KERNEL_NODE_PARAMS_v1, OFFICIAL))
static_assert(sizeof(KernelNode) == sizeof(CUDA_KERNEL_NODE_PARAMS_v1));
SAME_PLACE(function, func);
SAME_PLACE(grid, gridDimX);
SAME_PLACE(block, blockDimX);
SAME_PLACE(sharedBytes, sharedMemBytes);
SAME_PLACE(parameters, kernelParams);
SAME_PLACE(extra, extra);
