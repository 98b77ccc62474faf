// Loads and unloads plugins.

#include "tenon/Plugin/Loader.h"

#include "Register.h"
#include "mlir/Pass/PassRegistry.h"
#include "tenon/Plugin/Embedded.h"
#include "tenon/Plugin/MLIRPlugins.h"
#include "tenon/Registry/Stage.h"
#include "tenon/Support/Suggest.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Path.h"

using namespace tenon;

/// Adds what an open library has to the context.
static Result<> registerLibrary(MLIRContext &context,
                                const std::shared_ptr<PluginLibrary> &library) {
  Result<> added = registerExtensions(context, library);
  return added ? registerMLIRPlugin(context, *library) : added;
}

static bool isLoaded(const Registry &registry, const PluginLibrary &library) {
  return llvm::any_of(registry.plugins.getRows(), [&](const auto &row) {
    return row.entry.library->getIdentity() == library.getIdentity();
  });
}

/// Starts anew, so that what was missed before is looked for again.
static void startOpSearch(MLIRContext &context) {
  Registry::get(&context).searchForOp = [&context, tried = llvm::StringSet<>()](
                                            StringRef opType) mutable {
    if (!tried.insert(opType).second)
      return;
    Result<std::string> path = findOpLibrary(opType);
    if (!path)
      return;
    auto library = PluginLibrary::open(*path, checkMLIRPluginBuild);
    if (Result<> added = library ? registerExtensions(context, *library, opType)
                                 : library.failure();
        !added)
      emitError(UnknownLoc::get(&context), added.message());
  };
}

/// A plugin may schedule the passes of one that is loaded after it.
static Result<> checkSchedule(MLIRContext &context, const std::string &owner) {
  const Registry &registry = Registry::get(&context);
  std::vector<std::string> known;
  for (const auto &row : registry.passes.getRows())
    known.push_back(row.key);
  for (const auto &row : registry.schedule.getRows()) {
    if (row.owner != owner)
      continue;
    const auto &[spelling, name] = row.entry;
    std::string subject = joinText("plugin '", owner, "': pass '", name, "': ");
    Result<std::optional<Stage>> stage = parseStage(spelling);
    if (!stage)
      return Failure(subject, stage.message());
    if (!registry.passes.find(name) && !PassInfo::lookup(name))
      return Failure(subject, "it is scheduled, but not registered",
                     suggest(name, known));
    if (!*stage)
      emitWarning(UnknownLoc::get(&context),
                  subject + describeIdleStage(spelling));
  }
  return {};
}

LogicalResult tenon::loadPlugins(MLIRContext &context,
                                 ArrayRef<std::string> names) {
  Registry &registry = Registry::get(&context);
  startOpSearch(context);
  std::vector<std::string> owners;
  auto fail = [&](const std::string &message) {
    for (const std::string &owner : owners)
      registry.removeOwner(owner);
    return emitError(UnknownLoc::get(&context), message);
  };
  for (const std::string &name : names) {
    auto library = PluginLibrary::open(name, checkMLIRPluginBuild);
    if (!library)
      return fail(library.message());
    if (isLoaded(registry, **library))
      continue;
    const std::string &owner = owners.emplace_back((*library)->getPath());
    if (Result<> added = registerLibrary(context, *library); !added)
      return fail(added.message());
    registry.plugins.add({owner, *library}, owner);
  }
  for (const std::string &owner : owners)
    if (Result<> checked = checkSchedule(context, owner); !checked)
      return fail(checked.message());
  return success();
}

LogicalResult tenon::addEmbeddedPlugin(MLIRContext &context,
                                       const std::string &name,
                                       ArrayRef<TenonExtension> given) {
  auto library = std::make_shared<PluginLibrary>(name, nullptr);
  Extensions extensions;
  for (const TenonExtension &extension : given)
    extensions.push_back(std::make_shared<Extension>(library, extension));
  Result<> added = addExtensions(context, *library, extensions);
  if (added)
    added = checkSchedule(context, name);
  return added ? success()
               : emitError(UnknownLoc::get(&context), added.message());
}

LogicalResult tenon::unloadPlugin(MLIRContext &context, StringRef name) {
  Registry &registry = Registry::get(&context);
  const auto &rows = registry.plugins.getRows();
  // The file may have been rebuilt or deleted since, so only its name can tell.
  auto row = llvm::find_if(rows, [&](const auto &loaded) {
    return loaded.key == name || llvm::sys::path::filename(loaded.key) == name;
  });
  if (row == rows.end())
    return emitError(UnknownLoc::get(&context),
                     "plugin '" + name + "' is not loaded");
  registry.removeOwner(std::string(row->owner));
  startOpSearch(context);
  return success();
}
