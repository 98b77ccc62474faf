// What `run-op` can do with a file that holds code but no graph.

#ifndef TENON_LIB_COMMANDS_STOREDCALL_H
#define TENON_LIB_COMMANDS_STOREDCALL_H

#include "tenon/Format/CompiledModel.h"
#include "tenon/Support/Files.h"
#include "tenon/Support/LLVM.h"

namespace mlir {
class MLIRContext;
} // namespace mlir

namespace tenon::driver {

/// The kernel of a node, if that is a custom op or all that the executable
/// computes. For any other node, the failure says what to do. A custom op may
/// also be named by one of its outputs.
Result<const KernelSummary *> findRunnableKernel(const Executable &executable,
                                                 StringRef node);

/// A portable file whose graph is just that custom op, as a node of this name.
Result<MappedBytes> extractCustomCall(MLIRContext &context,
                                      const Executable &executable,
                                      const CustomCall &call, StringRef node);

} // namespace tenon::driver

#endif // TENON_LIB_COMMANDS_STOREDCALL_H
