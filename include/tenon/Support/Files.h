// Reading files, and writing them without ever damaging one that exists.
// Library TenonFiles, which needs no LLVM. Messages do not repeat the path.

#ifndef TENON_SUPPORT_FILES_H
#define TENON_SUPPORT_FILES_H

#include "tenon/Support/Result.h"

#include <memory>
#include <string>
#include <string_view>

namespace tenon {

/// Bytes in mapped memory, which starts on a page boundary.
class MappedBytes {
public:
  MappedBytes() = default;

  /// Maps a file read-only. A pipe or a device is read to its end instead.
  static Result<MappedBytes> open(const std::string &path);
  /// If set, it hears of each regular file that `open` reads. So a build learns
  /// what a model depends on.
  static inline void (*onOpen)(const std::string &path,
                               std::string_view bytes) = nullptr;
  /// Returns writable zeros. Large blocks ask for huge pages.
  static Result<MappedBytes> allocate(size_t size);
  /// If `bytes` lie in a file that `open` has mapped, lets them stop taking
  /// this process's memory until they are read again.
  static void dropPages(std::string_view bytes);

  char *data() const { return memory.get(); }
  size_t size() const { return length; }
  std::string_view view() const { return {data(), length}; }

private:
  struct Unmap {
    size_t bytes;
    bool isFile;
    void operator()(char *address) const;
  };
  std::unique_ptr<char, Unmap> memory{nullptr, Unmap{0, false}};
  size_t length = 0;
};

/// A file that replaces its target in one step, and only on `commit`. A target
/// that cannot be replaced, such as /dev/null or /dev/stdout, is written to.
class OutputFile {
public:
  static Result<OutputFile> create(const std::string &path);
  OutputFile(OutputFile &&other) noexcept;
  ~OutputFile();

  /// Appends bytes. `close` and `commit` report the first failure.
  void write(std::string_view bytes);
  /// Ends the writing. To replace several files together, close them all before
  /// committing any.
  Result<> close();
  /// Closes the file and puts it in the target's place.
  Result<> commit();

private:
  OutputFile() = default;

  std::string target; ///< Empty if it is written directly.
  /// The new file's name until `commit`. It may have none before `close`.
  std::string temporary;
  int descriptor = -1;
  int errorCode = 0;
};

/// Writes a whole file through an OutputFile.
Result<> writeFile(const std::string &path, std::string_view bytes);

/// Writes all the bytes to a descriptor. Returns 0, or the value of errno.
int writeToDescriptor(int descriptor, std::string_view bytes);

} // namespace tenon

#endif // TENON_SUPPORT_FILES_H
