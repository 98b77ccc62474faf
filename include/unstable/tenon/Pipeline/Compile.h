// Compiles a model. Errors and warnings go to the context's diagnostic engine.

#ifndef TENON_PIPELINE_COMPILE_H
#define TENON_PIPELINE_COMPILE_H

#include "tenon/Format/CompiledModel.h"
#include "tenon/Pipeline/Options.h"
#include "tenon/Support/Files.h"

#include <memory>

namespace tenon {

/// A single-threaded context with all that ships with Tenon.
std::unique_ptr<MLIRContext> createContext();

struct Compilation {
  /// For EmitKind::Model, and with code that is not linked yet, for a library.
  /// The context owns its weights.
  CompiledModel model;
  /// For the other kinds.
  std::string text;
};

/// Hears of each step as it starts, such as "running tenon-fuse".
using StepObserver = function_ref<void(StringRef step)>;

/// Runs a textual pipeline on a module.
using PassRunner = function_ref<LogicalResult(ModuleOp, StringRef pipeline)>;
/// Takes a module that has just been imported through its pipeline, which it
/// may hand to `run` in parts. It may put a module from a cache in its place.
using PipelineRunner = function_ref<LogicalResult(
    OwningOpRef<ModuleOp> &module, StringRef pipeline, PassRunner run)>;

/// For each target: imports the model, runs `buildPipeline` and serializes.
/// With several targets, set `source.content` if the file can be read only
/// once. If `source` holds that content, it is freed after the last import.
FailureOr<Compilation> compile(MLIRContext &context,
                               const CompileOptions &options,
                               StepObserver onStep = nullptr,
                               PipelineRunner runner = nullptr,
                               MappedBytes *source = nullptr);

/// Infers the shapes of an imported module, and gives its signature and its op
/// counts with no executable.
FailureOr<CompiledModel> summarize(ModuleOp module);

} // namespace tenon

#endif // TENON_PIPELINE_COMPILE_H
