// The loader's part for plugins of tenon/Plugin.h.

#ifndef TENON_LIB_PLUGIN_REGISTER_H
#define TENON_LIB_PLUGIN_REGISTER_H

#include "tenon/Registry/Registry.h"
#include "tenon/Runtime/Extension.h"

namespace tenon {

/// Adds what `library` has to the context's registry, under its path. With
/// `onlyOpType`, that is just the shape rules and node parsers for that type.
Result<> registerExtensions(MLIRContext &context,
                            const std::shared_ptr<PluginLibrary> &library,
                            StringRef onlyOpType = "");

/// Adds extensions that have been read from `library`.
Result<> addExtensions(MLIRContext &context, const PluginLibrary &library,
                       const Extensions &extensions);

} // namespace tenon

#endif // TENON_LIB_PLUGIN_REGISTER_H
