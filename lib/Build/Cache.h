// A folder of results by content, which any number of builds may use at once.

#ifndef TENON_LIB_BUILD_CACHE_H
#define TENON_LIB_BUILD_CACHE_H

#include "tenon/Support/Files.h"
#include "llvm/Support/JSON.h"

#include <map>
#include <optional>

namespace tenon::build {

/// A BLAKE3 hash, in hex.
using Digest = std::string;
/// Texts by name, such as the digest of each file.
using Facts = std::map<std::string, std::string>;

Digest hashBytes(std::string_view bytes);
Digest hashJson(const llvm::json::Value &value);
/// Empty if this is not a regular file that can be read.
Digest hashFile(const std::string &path);
bool isDigest(llvm::StringRef text);

llvm::json::Value toJson(const Facts &facts);
std::string printJson(const llvm::json::Value &value);
/// Null if the file cannot be read or parsed.
llvm::json::Value readJson(const std::string &path);

/// Each file appears in one step and is checked whenever it is read, so there
/// are no locks, and whatever is missing or damaged is just a miss. A failure
/// to write is a warning.
class Cache {
public:
  explicit Cache(std::string folder) : folder(std::move(folder)) {}

  const std::string &getFolder() const { return folder; }
  /// The folders that hold its files.
  std::vector<std::string> getSubfolders() const;

  std::optional<MappedBytes> getObject(const Digest &digest) const;
  Digest putObject(std::string_view bytes);

  /// An entry is a short text under the hash of what led to it.
  std::optional<std::string> getEntry(const Digest &key) const;
  void putEntry(const Digest &key, std::string_view text);

  /// An object, by way of an entry.
  std::optional<MappedBytes> getFile(const Digest &key) const {
    return getObject(getEntry(key).value_or(""));
  }
  void putFile(const Digest &key, std::string_view bytes) {
    putEntry(key, putObject(bytes));
  }

  bool hasGrown() const { return grown; }
  /// Removes the files that were used longest ago, until the rest fit.
  void trim(uint64_t maxBytes) const;

private:
  std::optional<MappedBytes> read(std::string_view kind,
                                  const Digest &name) const;
  void write(std::string_view kind, const Digest &name, std::string_view bytes);

  std::string folder;
  bool grown = false, warned = false;
};

/// Whether this is the name of a file that an OutputFile left unfinished.
bool isTemporary(std::string_view name);

} // namespace tenon::build

#endif // TENON_LIB_BUILD_CACHE_H
