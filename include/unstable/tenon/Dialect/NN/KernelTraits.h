// What the ops that take epilogues or read views have in common.

#ifndef TENON_DIALECT_NN_KERNELTRAITS_H
#define TENON_DIALECT_NN_KERNELTRAITS_H

#include "tenon/Dialect/NN/NN.h"

namespace tenon::nn {

inline StringRef getConvFusion(bool isResidual) {
  return isResidual ? "ConvResidualFusion" : "ConvActivationFusion";
}
inline StringRef getMatMulFusion(bool isResidual) {
  return isResidual ? "MatMulResidualFusion" : "MatMulActivationFusion";
}

/// A convolution with at most this many channels, as on a model's input image,
/// may read them at any stride.
constexpr int64_t shallowDepth = 4;

/// Whether the rows of `tensor` can fill a vector. Shorter ones that do not
/// join up would leave most lanes idle.
bool hasLongRows(Value tensor);

/// Whether the right side of a matmul has a static K that a GEMM can cut into
/// slabs, and so pack as it goes.
bool hasShortDepth(Value matrix);

} // namespace tenon::nn

#endif // TENON_DIALECT_NN_KERNELTRAITS_H
