// Compiles a model. Errors and warnings go to the context's diagnostic engine.

#ifndef TENON_PIPELINE_COMPILE_H
#define TENON_PIPELINE_COMPILE_H

#include "tenon/Emit/CompiledModel.h"
#include "tenon/Pipeline/Options.h"

#include <memory>

namespace tenon {

/// A single-threaded context with all that ships with Tenon.
std::unique_ptr<MLIRContext> createContext();

struct Compilation {
  /// For EmitKind::Model. The context owns its weights.
  CompiledModel model;
  /// For the other kinds.
  std::string text;
};

/// Hears of each step as it starts, such as "running tenon-fuse".
using StepObserver = function_ref<void(StringRef step)>;

/// For each target: imports the model, runs `getPipelineText` and emits code.
/// With several targets, set `source.content` if the file can be read only
/// once.
FailureOr<Compilation> compile(MLIRContext &context,
                               const CompileOptions &options,
                               StepObserver onStep = nullptr);

/// Infers the shapes of an imported module, and gives its signature and its op
/// counts with no executable.
FailureOr<CompiledModel> summarize(ModuleOp module);

} // namespace tenon

#endif // TENON_PIPELINE_COMPILE_H
