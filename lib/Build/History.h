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

  /// A result of the target's action, as it would be now.
  struct Candidate {
    Facts inputs;
    /// Those that the target's gates need.
    Facts views;
    /// The digest of each output.
    std::vector<Digest> results;
    /// Their bytes, unless they are in place already.
    std::vector<MappedBytes> files;
    bool isInCache = true;
  };

  /// Looks in the output folder, and then in the cache. Fails with the reason
  /// why the action must run.
  Result<Candidate> find(const Target &target, const Recipe &recipe);
  /// Makes what `find` gave the target's outputs.
  Result<> adopt(const Target &target, const Recipe &recipe,
                 const Candidate &candidate);

  /// Adds an action's results, which are in `folder`, to the cache. Gives all
  /// that they depend on.
  Result<Facts> store(const Target &target, const Recipe &recipe,
                      const Report &report, const std::string &folder);
  /// Then moves them to the target's outputs.
  Result<> install(const Target &target, const Recipe &recipe,
                   const Facts &inputs, const Report &report,
                   const std::string &folder);

private:
  struct Record;

  Result<> checkUnchanged(const Target &target, const Recipe &recipe,
                          const Record &record);
  std::optional<Candidate> findInCache(const Target &target,
                                       const Recipe &recipe);
  Result<> addToCache(const Target &target, const Recipe &recipe,
                      const Facts &inputs, ArrayRef<std::string> paths,
                      ArrayRef<Digest> results);
  Result<> remember(const Target &target, const Recipe &recipe,
                    const Facts &inputs, ArrayRef<Digest> results);

  Cache &cache;
  bool readOnly;
  Snapshot now;
};

} // namespace tenon::build

#endif // TENON_LIB_BUILD_HISTORY_H
