// Plugins that are part of the program, as those written in Python are. Library
// TenonPlugin.

#ifndef TENON_PLUGIN_EMBEDDED_H
#define TENON_PLUGIN_EMBEDDED_H

#include "tenon/Plugin/Interface.h"
#include "tenon/Support/LLVM.h"

#include <string>

namespace tenon {

/// Adds `extensions` to the context as a library called `name` would. Errors go
/// to the context's diagnostic engine.
LogicalResult addEmbeddedPlugin(MLIRContext &context, const std::string &name,
                                ArrayRef<TenonExtension> extensions);

} // namespace tenon

#endif // TENON_PLUGIN_EMBEDDED_H
