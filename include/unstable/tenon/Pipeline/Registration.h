// Makes everything that ships with Tenon available.

#ifndef TENON_PIPELINE_REGISTRATION_H
#define TENON_PIPELINE_REGISTRATION_H

#include "mlir/IR/DialectRegistry.h"
#include "tenon/Registry/Registry.h"

namespace tenon {

/// Adds the dialects to `dialects`, gives each context that uses it the
/// built-in entries of the registry, and registers the passes with the process.
void registerTenon(DialectRegistry &dialects);

/// Adds the built-in entries of the registry alone.
void registerBuiltins(Registry &registry);

/// Registers `tenon-pipeline` with the process, with the fusions and the
/// scheduled passes of `registry`, which must outlive its uses.
void registerWholePipeline(const Registry &registry);

} // namespace tenon

#endif // TENON_PIPELINE_REGISTRATION_H
