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

  /// Reads a file, a pipe or a device to its end. The result is a copy, which
  /// nothing that later happens to the file can change.
  static Result<MappedBytes> open(const std::string &path);
  /// As `open`, but maps a regular file read-only, so that processes share its
  /// pages. Writing into the file then changes them, or raises SIGBUS.
  static Result<MappedBytes> map(const std::string &path);
  /// If set, it hears of each regular file that `open` reads. The fuzzers
  /// guard the end of its bytes.
  static inline void (*onOpen)(const std::string &path,
                               std::string_view bytes) = nullptr;
  /// Returns writable zeros. Large blocks ask for huge pages. A failure leaves
  /// ENOMEM in errno.
  static Result<MappedBytes> allocate(size_t size);
  /// Returns the whole pages among `bytes` to the system. They may lie in any
  /// allocation, and must not be read again.
  static void discard(std::string_view bytes);

  char *data() const { return memory.get(); }
  size_t size() const { return length; }
  std::string_view view() const { return {data(), length}; }

private:
  static Result<MappedBytes> load(const std::string &path, bool isShared);

  struct Unmap {
    size_t bytes;
    void operator()(char *address) const;
  };
  std::unique_ptr<char, Unmap> memory{nullptr, Unmap{0}};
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

/// Opens a file that lies in memory and has no path. Returns its descriptor, or
/// -1 with errno set. It can be mapped as code, but not run as a program.
int createMemoryFile(const char *name);

/// Writes all the bytes to a descriptor. Returns 0, or the value of errno.
int writeToDescriptor(int descriptor, std::string_view bytes);

} // namespace tenon

#endif // TENON_SUPPORT_FILES_H
