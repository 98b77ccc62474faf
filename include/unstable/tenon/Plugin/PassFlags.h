// The passes of tenon/Plugin.h as flags of tenon-opt. Library TenonPlugin.

#ifndef TENON_PLUGIN_PASSFLAGS_H
#define TENON_PLUGIN_PASSFLAGS_H

#include "tenon/Registry/Registry.h"

namespace tenon {

/// Registers each such pass with MLIR as a pipeline of its name, with its
/// options and their help. A name that MLIR has already is left out, as is one
/// of a single letter. `registry` must outlive all use of them.
void registerPassFlags(const Registry &registry);

} // namespace tenon

#endif // TENON_PLUGIN_PASSFLAGS_H
