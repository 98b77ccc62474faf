// Long sums of floats or quads. Many GPUs have no float64 to keep them in.

#ifndef TENON_LIB_TARGET_GPU_SUMS_H
#define TENON_LIB_TARGET_GPU_SUMS_H

#include "tenon/Target/GPU/DeviceBuilder.h"

namespace tenon::accel {

/// The most terms that one accumulator adds in a row. Equal terms, whose
/// rounding errors add up, then come out within about 4e-6. A GEMM spends 1% of
/// its arithmetic on ending such blocks.
constexpr int64_t longestChain = 512;

Expr isFinite(Expr x);

/// A step of Kahan's method. Gives `total + part`, and what rounding has lost
/// of it, which is where the next part starts.
std::pair<Expr, Expr> addCompensated(DeviceBuilder &b, Expr total, Expr part);

/// `forRange` from 0 to `count`, where the first `sums` carried values start as
/// 0 and `body` adds `terms` terms to each. Long sums are taken in blocks.
/// `nn::sumInBlocks` would need a third set of registers for a dynamic length,
/// and could not carry a prefetched slab from one block to the next.
DeviceBuilder::Values
forSums(DeviceBuilder &b, const Extent &count, int64_t step, int64_t terms,
        ArrayRef<Expr> initial, size_t sums,
        function_ref<DeviceBuilder::Values(Expr, DeviceBuilder::Values)> body);

} // namespace tenon::accel

#endif // TENON_LIB_TARGET_GPU_SUMS_H
