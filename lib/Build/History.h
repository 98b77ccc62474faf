// Decides whether a target must be built, from what earlier builds left in the
// output folder and in the cache. Only contents count, never time stamps.

#ifndef TENON_LIB_BUILD_HISTORY_H
#define TENON_LIB_BUILD_HISTORY_H

#include "Actions.h"
#include "Inputs.h"

namespace tenon::build {

/// All that is known, before it runs, to bear on a target's action.
struct Recipe {
  /// Each is named as in "NAME changed".
  Facts settings;
  /// The digests of the files that the Tenonfile names, and of the outputs of
  /// other targets, by path.
  Facts inputs;
};

class History {
public:
  /// With `readOnly`, it only pretends to restore outputs.
  History(Cache &cache, bool readOnly) : cache(cache), readOnly(readOnly) {}

  /// Fails if a library's header would replace a file that is not Tenon's.
  Result<> checkHeader(const Target &target) const;

  /// The target's dependencies must be up to date.
  Recipe getRecipe(const Target &target);

  /// Brings the output up to date, if need be with the cache's help. Fails with
  /// the reason why the action must run.
  Result<> refresh(const Target &target, const Recipe &recipe);

  /// Moves an action's result from `folder` to the target's output.
  Result<> install(const Target &target, const Recipe &recipe,
                   const Report &report, const std::string &folder);

private:
  struct Record;

  Result<> checkUnchanged(const Target &target, const Recipe &recipe,
                          const Record &record);
  bool restore(const Target &target, const Recipe &recipe);
  Result<> remember(const Target &target, const Recipe &recipe,
                    const Facts &inputs);

  Cache &cache;
  bool readOnly;
  Snapshot now;
};

} // namespace tenon::build

#endif // TENON_LIB_BUILD_HISTORY_H
