// A small module that shows a fault again. It holds its own sample.

#ifndef TENON_LIB_PIPELINE_VERIFY_REPRODUCER_H
#define TENON_LIB_PIPELINE_VERIFY_REPRODUCER_H

#include "Replay.h"

namespace tenon::verifying {

/// Copies `ops`, and the ops up to `radius` steps from them, out of the graph
/// that gave `trace` for `inputs`. What they read of the rest becomes inputs.
OwningOpRef<ModuleOp> cutOut(const Trace &trace, const Tensors &inputs,
                             llvm::SetVector<Operation *> ops, int radius);

void attachSample(ModuleOp module, const Tensors &inputs);
/// Removes the sample of a reproducer. Any other module has none.
std::optional<Tensors> takeSample(ModuleOp module);

/// Writes a file for `tenon-opt --run-reproducer`, and gives its path. With no
/// `folder`, it is a new file among the system's temporary ones.
Result<std::string> writeReproducer(ModuleOp module, StringRef pipeline,
                                    StringRef folder);

} // namespace tenon::verifying

#endif // TENON_LIB_PIPELINE_VERIFY_REPRODUCER_H
