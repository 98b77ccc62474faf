// The options of a compilation, and the pipeline that they stand for.

#ifndef TENON_PIPELINE_OPTIONS_H
#define TENON_PIPELINE_OPTIONS_H

#include "tenon/Pipeline/Stage.h"
#include "tenon/Registry/Import.h"
#include "tenon/Registry/Registry.h"

#include <array>
#include <map>

namespace tenon {
struct CompiledModel;

enum class EmitKind : uint8_t { Model, Mlir, Assembly, Shared, Static };

inline bool isLibrary(EmitKind kind) {
  return kind == EmitKind::Shared || kind == EmitKind::Static;
}

constexpr StringLiteral weightTypeNames[] = {"float32", "float16", "int8",
                                             "int4"};

struct PrecisionOptions {
  bool operator==(const PrecisionOptions &) const = default;

  /// With `maxError`, it is the lowest that a layer may take.
  std::string arithmetic = "float32";
  std::string weightType = "float32";
  /// 0 for no budget.
  double maxError = 0;
  /// Each is "[NAME=]FILE".
  std::vector<std::string> calibration;
  /// The files from which each layer's precision is read, and to which it is
  /// written.
  std::string stored, save;
};

Result<> checkPrecision(const PrecisionOptions &options);

/// A stage of the user's. It has the gate of the one that it follows.
struct ExtraStage {
  std::string name;
  /// The main spelling of a built-in stage, or an earlier extra stage.
  std::string after;
  std::string passes;
};

/// Hears how a compilation gets on.
class CompileObserver {
public:
  virtual ~CompileObserver() = default;
  virtual void beforeTarget(StringRef target) = 0;
  /// Only for a stage that has succeeded.
  virtual void afterStage(StringRef stage, ModuleOp module) = 0;
  virtual void afterTargets(const CompiledModel &model) = 0;
};

/// Every way of asking for a compilation fills in this one struct.
struct CompileOptions {
  /// The model, and how to read it.
  ImportRequest source;
  /// Libraries that `compile` loads into its context first, in this order.
  std::vector<std::string> plugins;
  std::vector<std::string> targets = {"host"};
  /// False for -O0.
  bool tuned = true;
  bool disableFusion = false;
  /// Whether remarks tell where each fusion fired or nearly did.
  bool reportFusions = false;
  /// The names of fusions and of optional passes.
  std::vector<std::string> skip;
  /// 0 stands for the target's default.
  int64_t streams = 0;
  /// Makes it an error if the target's accelerator cannot run an op.
  bool noFallback = false;
  /// The device that a source node must run on, by the node's name.
  std::map<std::string, std::string> pins;
  /// "GEMM:SCHEDULE", from a tuning file.
  std::vector<std::string> schedules;
  /// If not negative, each GEMM takes its candidate schedule of this number.
  int64_t trial = -1;
  PrecisionOptions precision;
  /// A textual pipeline for each stage. `addPasses` appends to one.
  std::array<std::string, stageCount> stagePasses;
  std::vector<ExtraStage> extraStages;
  EmitKind emit = EmitKind::Model;
  /// If set, the folder for the IR after each pass.
  std::string dumpFolder;
  /// Whether the gates also run the graph, and compare its outputs.
  bool verify = false;
  /// Each is "[NAME=]FILE". Other inputs are seeded.
  std::vector<std::string> verifyInputs;
  /// If set, the folder for the reproducer of a mismatch.
  std::string verifyFolder;
  CompileObserver *observer = nullptr;

  void addPasses(Stage stage, StringRef pipeline);
  /// `after` may be any spelling of a built-in stage.
  Result<> addStage(StringRef name, StringRef after, StringRef pipeline);
};

/// Finds what is wrong with the options, without reading the model.
Result<> checkOptions(const CompileOptions &options, const Registry &registry);

/// Adds the passes for one target to a manager of modules. Each stage starts
/// with those that `registry` has scheduled there. The options must have been
/// checked.
void buildPipeline(OpPassManager &manager, const CompileOptions &options,
                   StringRef target, const Registry &registry);

/// The same, as `tenon-opt --pass-pipeline` takes it.
std::string getPipelineText(const CompileOptions &options, StringRef target,
                            const Registry &registry);

} // namespace tenon

#endif // TENON_PIPELINE_OPTIONS_H
