// The passes of a stage.

#ifndef TENON_PIPELINE_STAGE_H
#define TENON_PIPELINE_STAGE_H

#include "tenon/Registry/Stage.h"

#include <vector>

namespace tenon {
class Registry;

/// Checks a textual pipeline, and splits it into the passes that a gate
/// follows. Those may be MLIR's or the registry's.
Result<std::vector<std::string>> splitPasses(StringRef pipeline,
                                             const Registry &registry);

/// As `parseStage`, but a spelling that stands for no stage is an error.
Result<Stage> parseRunningStage(StringRef spelling);

/// The name of the stage that this element of a pipeline runs, or "".
StringRef findStageName(StringRef pass);

/// The names of the passes that plugins have scheduled at `stage`, in order.
std::vector<std::string> getScheduledPasses(Stage stage,
                                            const Registry &registry);

} // namespace tenon

#endif // TENON_PIPELINE_STAGE_H
