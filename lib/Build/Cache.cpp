// Hashing, and the cache's files: objects/DIGEST and entries/KEY.

#include "Cache.h"

#include "tenon/Support/Messages.h"
#include "tenon/Support/Names.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <cstdio>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

using namespace tenon;
using namespace tenon::build;
using llvm::StringRef;
namespace fs = llvm::sys::fs;
namespace json = llvm::json;

constexpr size_t digestLength = 64;
constexpr std::string_view objects = "objects", entries = "entries";

Digest build::hashBytes(std::string_view bytes) {
  return llvm::toHex(llvm::BLAKE3::hash(llvm::arrayRefFromStringRef(bytes)),
                     /*LowerCase=*/true);
}

Digest build::hashJson(const json::Value &value) {
  return hashBytes(printJson(value));
}

/// Opening a pipe could block.
static std::optional<MappedBytes> openRegular(const std::string &path) {
  if (fs::is_regular_file(path))
    if (Result<MappedBytes> file = MappedBytes::open(path))
      return std::move(*file);
  return std::nullopt;
}

Digest build::hashFile(const std::string &path) {
  // A mapping would raise SIGBUS if the file were cut short meanwhile.
  int descriptor = -1;
  if (!fs::is_regular_file(path) || fs::openFileForRead(path, descriptor))
    return "";
  auto closer = llvm::make_scope_exit([&] { close(descriptor); });
  llvm::BLAKE3 hasher;
  // A block stays in the L2 cache between the copy and the hash.
  llvm::SmallVector<char, 0> block;
  block.resize_for_overwrite(64 << 10);
  while (std::optional<size_t> count =
             llvm::expectedToOptional(fs::readNativeFile(descriptor, block))) {
    if (*count == 0)
      return llvm::toHex(hasher.final(), /*LowerCase=*/true);
    hasher.update(StringRef(block.data(), *count));
  }
  return "";
}

json::Value build::toJson(const Facts &facts) {
  json::Object object;
  for (const auto &[name, text] : facts)
    object[toText(name)] = text;
  return object;
}

std::string build::printJson(const json::Value &value) {
  std::string text;
  llvm::raw_string_ostream(text) << value;
  return text;
}

json::Value build::readJson(const std::string &path) {
  std::optional<MappedBytes> file = openRegular(path);
  return llvm::expectedToOptional(json::parse(file ? file->view() : ""))
      .value_or(nullptr);
}

bool build::isTemporary(std::string_view name) {
  return name.starts_with(".tenon-") && name.ends_with(".tmp");
}

bool build::isDigest(StringRef text) {
  return text.size() == digestLength && llvm::all_of(text, llvm::isHexDigit);
}

std::vector<std::string> Cache::getSubfolders() const {
  return {joinText(folder, "/", objects), joinText(folder, "/", entries)};
}

std::optional<MappedBytes> Cache::read(std::string_view kind,
                                       const Digest &name) const {
  if (!isDigest(name))
    return std::nullopt;
  std::string path = joinText(folder, "/", kind, "/", name);
  // The time of the last use is for `trim` alone.
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  return openRegular(path);
}

void Cache::write(std::string_view kind, const Digest &name,
                  std::string_view bytes) {
  if (std::optional<MappedBytes> old = read(kind, name);
      old && old->view() == bytes)
    return;
  grown = true;
  std::string parent = joinText(folder, "/", kind);
  std::error_code error = fs::create_directories(parent);
  Result<> written =
      error ? Failure(error.message()) : writeFile(parent + "/" + name, bytes);
  if (!written && !std::exchange(warned, true))
    cli::printMessage(joinText(folder, ": warning: cannot add to the cache: ",
                               written.message(), "\n"));
}

std::optional<MappedBytes> Cache::getObject(const Digest &digest) const {
  std::optional<MappedBytes> file = read(objects, digest);
  if (file && hashBytes(file->view()) != digest)
    return std::nullopt;
  return file;
}

Digest Cache::putObject(std::string_view bytes) {
  Digest digest = hashBytes(bytes);
  write(objects, digest, bytes);
  return digest;
}

/// The check covers the key, so that one entry cannot pass for another.
static std::string seal(const Digest &key, std::string_view text) {
  return joinText(hashBytes(joinText(key, text)), text);
}

std::optional<std::string> Cache::getEntry(const Digest &key) const {
  std::optional<MappedBytes> file = read(entries, key);
  if (!file || file->size() < digestLength)
    return std::nullopt;
  std::string text(file->view().substr(digestLength));
  if (file->view() != seal(key, text))
    return std::nullopt;
  return text;
}

void Cache::putEntry(const Digest &key, std::string_view text) {
  write(entries, key, seal(key, text));
}

void Cache::trim(uint64_t maxBytes) const {
  std::vector<std::tuple<llvm::sys::TimePoint<>, uint64_t, std::string>> files;
  // Another build may still be writing a younger one.
  auto abandoned = std::chrono::system_clock::now() - std::chrono::hours(1);
  uint64_t total = 0;
  for (const std::string &subfolder : getSubfolders()) {
    std::error_code error;
    for (fs::directory_iterator entry(subfolder, error), end;
         !error && entry != end; entry.increment(error)) {
      llvm::ErrorOr<fs::basic_file_status> status = entry->status();
      if (!status)
        continue;
      StringRef name = llvm::sys::path::filename(entry->path());
      llvm::sys::TimePoint<> used = status->getLastModificationTime();
      if (isDigest(name)) {
        files.emplace_back(used, status->getSize(), entry->path());
        total += status->getSize();
      } else if (isTemporary(name) && used < abandoned) {
        std::remove(entry->path().c_str());
      }
    }
  }
  llvm::sort(files);
  for (const auto &[used, size, path] : files)
    if (total > maxBytes) {
      std::remove(path.c_str());
      total -= size;
    }
}
