// Turns a model file of any registered format into nn. Library TenonFrontend.
//
// Errors and warnings go to the context's diagnostic engine. They do not name
// the model's file, which the tool puts in front of them.

#ifndef TENON_FRONTEND_FRONTEND_H
#define TENON_FRONTEND_FRONTEND_H

#include "tenon/Format/CompiledModel.h"
#include "tenon/Registry/Import.h"
#include "tenon/Registry/Registry.h"
#include "tenon/Support/Files.h"

namespace tenon {

/// Adds the model parsers and node parsers that ship with Tenon.
void registerBuiltinFrontends(Registry &registry);

/// Opens a model's file. For a model that is a folder, the error says what to
/// do.
Result<MappedBytes> openModel(const std::string &path);

/// Returns a verified module whose `@main` is the model, or null after an
/// error. The parsers come from the context's registry.
OwningOpRef<ModuleOp> importModel(MLIRContext &context, ImportRequest request);

/// Makes the import of a model that has an input with no rank end with no
/// error, and leave the signature that the model declares in `declared`.
void stopWithoutRanks(ImportRequest &request,
                      std::optional<CompiledModel> &declared);

struct ModelCheck {
  /// Empty if the format could not be told.
  std::string format;
  /// Every op that the outputs need and no parser reads, the commonest first.
  std::vector<UnsupportedOp> unsupportedOps;
  /// Null if there are such ops, and otherwise only after an error.
  OwningOpRef<ModuleOp> module;
};

/// As `importModel`, but unsupported ops are listed instead of being errors.
ModelCheck checkModel(MLIRContext &context, const ImportRequest &request);

} // namespace tenon

#endif // TENON_FRONTEND_FRONTEND_H
