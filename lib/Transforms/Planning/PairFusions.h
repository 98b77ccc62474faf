// Kernel fusions that name one pair of ops, a producer and its user, within
// what a more general fusion joins. Each can be turned off on its own.

#ifndef TENON_LIB_TRANSFORMS_PLANNING_PAIRFUSIONS_H
#define TENON_LIB_TRANSFORMS_PLANNING_PAIRFUSIONS_H

#include "mlir/IR/Operation.h"
#include "tenon/Support/LLVM.h"

namespace tenon {
class Registry;
} // namespace tenon

namespace tenon::plan {

constexpr StringLiteral gluFusion = "GLUFusion";

void registerPairFusions(Registry &registry);

/// Whether `skip` names a fusion of these two, which then share no kernel.
bool mustStayApart(Operation *producer, Operation *user,
                   ArrayRef<std::string> skip);

/// Whether `op` is the slice that gates a GLU. Its kernel takes in the rest.
bool isGluGate(Operation *op);

/// Counts the pairs that will share a kernel, and reports those that will not.
void recordPairFusions(
    Block &graph, ArrayRef<std::string> skip,
    function_ref<bool(Operation *, Operation *)> shareKernel);

} // namespace tenon::plan

#endif // TENON_LIB_TRANSFORMS_PLANNING_PAIRFUSIONS_H
