// The five places in the pipeline where a user's passes run.

#ifndef TENON_REGISTRY_STAGE_H
#define TENON_REGISTRY_STAGE_H

#include "tenon/Support/LLVM.h"
#include "tenon/Support/Result.h"

#include <cstdint>
#include <optional>

namespace tenon {

/// In the order in which they run.
enum class Stage : uint8_t {
  BeforeInferShape,
  AfterInferShape,
  AfterFusion,
  AfterOptimize,
  AfterStreamAssignment
};
constexpr size_t stageCount = 5;

/// The most streams that the last stage may assign.
constexpr int64_t maxStreams = 64;

/// The main spelling, such as "after-fusion".
StringRef getStageName(Stage stage);

/// Takes any spelling. Gives no stage for those whose passes never run.
Result<std::optional<Stage>> parseStage(StringRef spelling);

/// The warning for a spelling that stands for no stage.
std::string describeIdleStage(StringRef spelling);

} // namespace tenon

#endif // TENON_REGISTRY_STAGE_H
