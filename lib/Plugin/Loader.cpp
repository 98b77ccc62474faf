// Loads and unloads plugins.

#include "tenon/Plugin/Loader.h"

#include "tenon/Plugin/Library.h"
#include "tenon/Plugin/MLIRPlugins.h"

using namespace tenon;

/// Adds what an open library has to the context.
static Result<> registerLibrary(MLIRContext &context,
                                const std::shared_ptr<PluginLibrary> &library) {
  if (library->findSymbol("tenon_mlir_plugin_register"))
    return {};
  return Failure(library->describe(), ": this is not a Tenon plugin");
}

static std::optional<std::string> findOwner(const Registry &registry,
                                            const PluginLibrary &library) {
  for (const auto &row : registry.plugins.getRows())
    if (row.entry.library->getIdentity() == library.getIdentity())
      return row.owner;
  return std::nullopt;
}

LogicalResult tenon::loadPlugins(MLIRContext &context,
                                 ArrayRef<std::string> names) {
  Registry &registry = Registry::get(&context);
  for (const std::string &name : names) {
    auto library = PluginLibrary::open(name, checkMLIRPluginBuild);
    if (!library)
      return emitError(UnknownLoc::get(&context), library.message());
    if (findOwner(registry, **library))
      continue;
    const std::string &owner = (*library)->getPath();
    Result<> added = registerLibrary(context, *library);
    if (added)
      added = registerMLIRPlugin(context, **library);
    if (!added) {
      registry.removeOwner(owner);
      return emitError(UnknownLoc::get(&context), added.message());
    }
    registry.plugins.add({owner, *library}, owner);
  }
  return success();
}
