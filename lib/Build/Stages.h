// Keeps the IR after each stage of a compilation, so that a change to a late
// pass or to the target repeats only what follows it.

#ifndef TENON_LIB_BUILD_STAGES_H
#define TENON_LIB_BUILD_STAGES_H

#include "Views.h"
#include "tenon/Pipeline/Compile.h"

namespace tenon::build {

/// Runs `pipeline` on a module that has just been imported, starting from the
/// latest stage that the cache has, whose name goes to `resumedAfter`. `origin`
/// must cover all that bears on the result, apart from the pipeline's text. A
/// stage's result is kept only if `canKeep` says so at its end, and its view
/// with it.
LogicalResult runStages(Cache &cache, const Digest &origin,
                        OwningOpRef<ModuleOp> &module, StringRef pipeline,
                        PassRunner run, function_ref<bool()> canKeep,
                        ViewRecorder &views, std::string &resumedAfter);

} // namespace tenon::build

#endif // TENON_LIB_BUILD_STAGES_H
