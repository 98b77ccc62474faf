// The flags of every command that imports a model. Library TenonFrontend.

#ifndef TENON_FRONTEND_IMPORTFLAGS_H
#define TENON_FRONTEND_IMPORTFLAGS_H

#include "tenon/Registry/Import.h"
#include "tenon/Registry/Registry.h"
#include "tenon/Support/Flags.h"

namespace tenon {

/// --format, --weights, --input-shape, --freeze and --outputs, which fill in
/// `request`. It must outlive them.
std::vector<cli::Flag> getImportFlags(ImportRequest &request);

/// Fails if `format` is set and no model parser has that name, which is wrong
/// usage.
Result<> checkFormat(StringRef format, const Registry &registry);

} // namespace tenon

#endif // TENON_FRONTEND_IMPORTFLAGS_H
