// The loader's part for plugins of tenon/MLIRPlugin.h.

#ifndef TENON_PLUGIN_MLIRPLUGINS_H
#define TENON_PLUGIN_MLIRPLUGINS_H

#include "tenon/Runtime/PluginLibrary.h"
#include "tenon/Support/LLVM.h"

namespace mlir {
class MLIRContext;
} // namespace mlir

namespace tenon {

/// What the file says that it was built for, if it is an MLIR plugin. None of
/// its code runs.
std::optional<std::string> readMLIRPluginBuild(const std::string &path);

/// Refuses an MLIR plugin for another Tenon or LLVM, which is not safe to open.
Result<> checkMLIRPluginBuild(const std::string &path);

/// Adds what `library` has of tenon/MLIRPlugin.h, if anything.
Result<> registerMLIRPlugin(MLIRContext &context, const PluginLibrary &library);

} // namespace tenon

#endif // TENON_PLUGIN_MLIRPLUGINS_H
