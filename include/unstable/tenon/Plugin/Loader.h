// Loads plugins into one compiler context. Library TenonPlugin.
//
// Errors and warnings go to the context's diagnostic engine.

#ifndef TENON_PLUGIN_LOADER_H
#define TENON_PLUGIN_LOADER_H

#include "tenon/Registry/Registry.h"

namespace tenon {

/// Loads each library in turn, unless the context has it already. A name with
/// no "/" is looked for in the current folder, on TENON_PLUGIN_PATH and on
/// LD_LIBRARY_PATH. A failure leaves none of them behind.
///
/// From then on, even with no names, the context also looks for
/// libtenon_op_<TYPE>.so when it lacks an op.
LogicalResult loadPlugins(MLIRContext &context, ArrayRef<std::string> names);

/// Removes all that a plugin added, which uncovers what it had replaced.
/// `name` is as it was for loading. No compilation may be under way.
LogicalResult unloadPlugin(MLIRContext &context, StringRef name);

} // namespace tenon

#endif // TENON_PLUGIN_LOADER_H
