// The target `portable`: an nn graph in a .tenon file, which makes that file a
// source model. Library TenonFrontend.

#ifndef TENON_FRONTEND_PORTABLE_H
#define TENON_FRONTEND_PORTABLE_H

#include "tenon/Format/CompiledModel.h"
#include "tenon/Registry/Registry.h"

namespace tenon {

/// The name of the target, and of its architecture.
constexpr StringLiteral portableTarget = "portable";

/// The executable that holds the graph. The context owns its weights.
Executable writePortableGraph(ModuleOp module);

/// What a file can be used for. One that is damaged counts as code alone, since
/// loading it says best what is wrong.
struct FileUses {
  bool hasCode, hasGraph;
};
FileUses findUses(std::string_view file);

void registerPortableFrontend(Registry &registry);

} // namespace tenon

#endif // TENON_FRONTEND_PORTABLE_H
