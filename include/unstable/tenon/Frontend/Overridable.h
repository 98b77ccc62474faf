// ONNX's overridable initializers. Each is either compiled as a constant, or is
// one of the last arguments of `@main`. The module's `tenon.overridable` lists
// both kinds, and holds the defaults of the second.

#ifndef TENON_FRONTEND_OVERRIDABLE_H
#define TENON_FRONTEND_OVERRIDABLE_H

#include "mlir/IR/BuiltinOps.h"
#include "tenon/Format/CompiledModel.h"
#include "tenon/Support/LLVM.h"

namespace tenon {
struct DeclaredTensor;
struct SourceGraph;

struct OverridableInitializer {
  const DeclaredTensor *declared;
  /// Null if it is compiled as a constant.
  ElementsAttr value;
};

/// Sets `tenon.overridable`, unless there are none.
void recordOverridable(ModuleOp module,
                       ArrayRef<OverridableInitializer> initializers);

/// The default of the argument `name`, or null.
ElementsAttr findDefault(ModuleOp module, StringRef name);

/// Fills in `model.overridable`, and the defaults of its inputs.
void readOverridable(ModuleOp module, CompiledModel &model);

/// Imports a graph with these initializers as arguments. Null after an error.
using TrialImport = function_ref<OwningOpRef<ModuleOp>(ArrayRef<std::string>)>;

/// The initializers that stay overridable though the user has not asked for it:
/// those that cost neither speed nor a static shape.
std::vector<std::string> chooseOverridable(const SourceGraph &graph,
                                           TrialImport import);

} // namespace tenon

#endif // TENON_FRONTEND_OVERRIDABLE_H
