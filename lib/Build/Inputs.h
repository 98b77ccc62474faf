// What a result may depend on, and the state that each such thing is in.

#ifndef TENON_LIB_BUILD_INPUTS_H
#define TENON_LIB_BUILD_INPUTS_H

#include "Cache.h"
#include "llvm/ADT/StringRef.h"

namespace tenon::build {

struct Input {
  /// Each is the first character of a key.
  enum Kind : char {
    /// What a path leads to: a file's content, a folder, or nothing.
    File = 'f',
    /// The text of a symbolic link.
    Link = 'l',
    /// The names in a folder.
    Listing = 'd',
    Variable = 'v',
    /// All variables, for code that may read any.
    Environment = 'e',
    /// What cannot be looked at again, so that the result is never reused. The
    /// name says why.
    Unknown = '?'
  };
  Kind kind;
  std::string name;

  /// Stands for the input in `Facts`.
  std::string getKey() const { return static_cast<char>(kind) + name; }
  static Input fromKey(llvm::StringRef key);

  /// Its state now. That of a file is its digest.
  std::string observe() const;
  /// As in "NAME changed".
  std::string describe() const;
};

/// Whether an input is `Unknown`.
bool hasUnknown(const Facts &inputs);
/// Whether each input is known, and has the given state now.
bool isCurrent(const Facts &inputs);
/// The digest of each regular file among the inputs, by its path.
Facts getFiles(const Facts &inputs);
/// The bytes in those files.
int64_t getTotalSize(const Facts &files);

/// Observes each input once, since many targets share their inputs.
class Snapshot {
public:
  const std::string &get(const std::string &key);
  const Digest &getFile(const std::string &path) {
    return get(Input{Input::File, path}.getKey());
  }
  void setFile(const std::string &path, const Digest &digest) {
    states[Input{Input::File, path}.getKey()] = digest;
  }

private:
  Facts states;
};

// An action's inputs are known only once it has run. So a result has two
// entries: its recipe, which is all that is known beforehand, leads to the list
// of inputs, and the recipe with their states leads to the result.

/// The digest of the result for the present state of its inputs, which go to
/// `inputs`. Empty if the cache has none.
Digest findResult(const Cache &cache, const Digest &recipe, Snapshot &now,
                  Facts &inputs);
/// Stores nothing if an input is unknown.
void storeResult(Cache &cache, const Digest &recipe, const Facts &inputs,
                 std::string_view result);

} // namespace tenon::build

#endif // TENON_LIB_BUILD_INPUTS_H
