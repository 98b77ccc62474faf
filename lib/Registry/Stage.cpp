// The stages' names.

#include "tenon/Registry/Stage.h"

#include "llvm/ADT/StringExtras.h"

using namespace tenon;

/// A row for each stage, then one for no stage. A number is the value of the
/// name before it, as other converters define it, and not the stage's position.
static constexpr const char *spellings[stageCount + 1][4] = {
    {"before-infer-shape", "kBeforeInferShape", "0", "POSITION_BEGIN"},
    {"after-infer-shape", "kAfterInferShape", "1"},
    {"after-fusion", "kAfterBuiltinFusionPass", "3"},
    {"after-optimize", "kAfterOriginGraphOptimize", "4", "POSITION_END"},
    {"after-stream-assignment", "kAfterAssignLogicStream", "2"},
    {"kCompatibleInherited", "5", "kInvalid"}};

StringRef tenon::getStageName(Stage stage) {
  return spellings[static_cast<size_t>(stage)][0];
}

Result<std::optional<Stage>> tenon::parseStage(StringRef spelling) {
  SmallVector<StringRef> names;
  for (auto [row, choices] : llvm::enumerate(spellings)) {
    std::optional<Stage> stage;
    if (row < stageCount) {
      stage = static_cast<Stage>(row);
      names.push_back(choices[0]);
    }
    for (const char *choice : choices)
      if (choice && spelling == choice)
        return stage;
  }
  return Failure("unknown stage '", spelling.str(), "'; the stages are ",
                 llvm::join(names, ", "));
}

std::string tenon::describeIdleStage(StringRef spelling) {
  return ("stage '" + spelling + "' has no effect: its passes do not run")
      .str();
}
