// Input files, and output files that are renamed into place.

#include "tenon/Support/Files.h"

#include "tenon/Support/ReadObserver.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <climits>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/memfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

using namespace tenon;

namespace {

constexpr size_t hugePageBytes = size_t{2} << 20;
/// Stops an endless source, such as /dev/zero, before it exhausts the memory.
constexpr size_t maxStreamBytes = size_t{2} << 30;
/// The kernel's own limit on a chain of symbolic links.
constexpr int maxLinks = 40;

Failure cannotRead(int code) {
  return Failure("cannot read the file: ", std::strerror(code));
}

Failure cannotWrite(int code) {
  return Failure("cannot write the file: ", std::strerror(code));
}

struct Closer {
  int descriptor;
  ~Closer() { ::close(descriptor); }
};

Result<MappedBytes> readStream(int descriptor) {
  std::string bytes;
  char block[1 << 14];
  while (ssize_t count = ::read(descriptor, block, sizeof block)) {
    if (count < 0 && errno != EINTR)
      return cannotRead(errno);
    if (count < 0)
      continue;
    if (bytes.size() + count > maxStreamBytes)
      return Failure("a pipe or device may supply at most 2 GiB");
    bytes.append(block, count);
  }
  Result<MappedBytes> copy = MappedBytes::allocate(bytes.size());
  if (copy)
    std::ranges::copy(bytes, copy->data());
  return copy;
}

/// Returns the number of bytes, which is less than `size` at the file's end.
Result<size_t> readInto(int descriptor, char *to, size_t size) {
  size_t done = 0;
  while (ssize_t count = ::read(descriptor, to + done, size - done)) {
    if (count < 0 && errno != EINTR)
      return cannotRead(errno);
    done += std::max<ssize_t>(count, 0);
  }
  return done;
}

/// A rename or an unlink is no change: it leaves the open file's bytes alone.
bool hasChanged(int descriptor, const struct stat &before) {
  struct stat now{};
  return ::fstat(descriptor, &now) != 0 || now.st_size != before.st_size ||
         now.st_mtim.tv_sec != before.st_mtim.tv_sec ||
         now.st_mtim.tv_nsec != before.st_mtim.tv_nsec;
}

/// With its final slash.
std::string folderOf(const std::string &path) {
  size_t slash = path.rfind('/');
  return slash == std::string::npos ? "./" : path.substr(0, slash + 1);
}

/// The system would take such a path to end early, at another file.
bool hasZeroByte(const std::string &path) {
  return path.find('\0') != std::string::npos;
}

std::string pathOfDescriptor(int descriptor) {
  return joinText("/proc/self/fd/", descriptor);
}

/// Opens a file with no name yet, which not even a killed process leaves
/// behind. Returns -1 where the system could not name it later.
int openUnnamed(const std::string &folder) {
  int descriptor =
      ::open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (descriptor >= 0 &&
      ::access(pathOfDescriptor(descriptor).c_str(), F_OK) != 0)
    ::close(std::exchange(descriptor, -1));
  return descriptor;
}

/// Has `create` try names beside `target` until one is free. Returns that, or
/// else nothing, with errno set.
template <typename Create>
std::string claimTemporaryName(const std::string &target, Create create) {
  static std::atomic<uint64_t> serial;
  do {
    std::string name = joinText(folderOf(target), ".tenon-", ::getpid(), "-",
                                serial++, ".tmp");
    if (create(name.c_str()) >= 0)
      return name;
  } while (errno == EEXIST);
  return {};
}

struct Destination {
  std::string path;
  /// It is a link in /proc, which stands for an open file and not for a name.
  bool isOpenFile = false;
};

/// Follows links, so that the file behind a link is replaced and not the link.
Result<Destination> followLinks(std::string path) {
  for (int i = 0; i < maxLinks; ++i) {
    char text[PATH_MAX];
    ssize_t length = ::readlink(path.c_str(), text, sizeof text);
    if (length <= 0)
      return Destination{path};
    std::string folder = folderOf(path);
    struct statfs system{};
    if (::statfs(folder.c_str(), &system) == 0 &&
        system.f_type == PROC_SUPER_MAGIC)
      return Destination{path, true};
    path = (text[0] == '/' ? "" : folder) + std::string(text, length);
  }
  return cannotWrite(ELOOP);
}

/// Shares this process's descriptor if the path stands for one, so that writes
/// through the two follow each other in the file.
int openDirectly(const Destination &destination, const struct stat &status) {
  const std::string &path = destination.path;
  if (destination.isOpenFile) {
    int number = -1;
    std::from_chars(path.data() + (path.rfind('/') + 1),
                    path.data() + path.size(), number);
    struct stat own{};
    if (number >= 0 && ::fstat(number, &own) == 0 &&
        own.st_dev == status.st_dev && own.st_ino == status.st_ino)
      return ::fcntl(number, F_DUPFD_CLOEXEC, 0);
  }
  return ::open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);
}

} // namespace

void MappedBytes::Unmap::operator()(char *address) const {
  ::munmap(address, bytes);
}

void MappedBytes::discard(std::string_view bytes) {
  size_t page = ::getpagesize();
  size_t lead = -reinterpret_cast<uintptr_t>(bytes.data()) % page;
  if (bytes.size() >= lead + page)
    ::madvise(const_cast<char *>(bytes.data()) + lead,
              (bytes.size() - lead) / page * page, MADV_DONTNEED);
}

Result<MappedBytes> MappedBytes::open(const std::string &path) {
  return load(path, /*isShared=*/false);
}

Result<MappedBytes> MappedBytes::map(const std::string &path) {
  return load(path, /*isShared=*/true);
}

Result<MappedBytes> MappedBytes::load(const std::string &path, bool isShared) {
  if (hasZeroByte(path))
    return cannotRead(EINVAL);
  ReadObserver::noteFile(path);
  int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY);
  if (descriptor < 0)
    return cannotRead(errno);
  Closer closer{descriptor};
  // Observing takes time, in which another file may have taken the name.
  ReadObserver::noteFile(path);
  struct stat status{};
  if (::fstat(descriptor, &status) != 0)
    return cannotRead(errno);
  if (!S_ISREG(status.st_mode))
    return readStream(descriptor);
  auto announce = [&path](Result<MappedBytes> bytes) {
    if (bytes && onOpen)
      onOpen(path, bytes->view());
    return bytes;
  };
  if (status.st_size == 0)
    return announce(readStream(descriptor));

  size_t size = status.st_size;
  if (isShared) {
    void *address =
        ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (address == MAP_FAILED)
      return cannotRead(errno);
    // What is not yet cached is then read into huge pages, where the file
    // system has them.
    ::madvise(address, size, MADV_HUGEPAGE);
    MappedBytes bytes;
    bytes.memory = {static_cast<char *>(address), Unmap{size}};
    bytes.length = size;
    return announce(std::move(bytes));
  }

  Result<MappedBytes> copy = allocate(size);
  if (!copy)
    return copy;
  Result<size_t> count = readInto(descriptor, copy->data(), size);
  if (!count)
    return count.failure();
  if (hasChanged(descriptor, status))
    return Failure("the file changed while it was being read");
  // A file in /sys is shorter than it claims.
  copy->length = *count;
  return announce(std::move(copy));
}

Result<MappedBytes> MappedBytes::allocate(size_t size) {
  // Only aligned ranges get huge pages, so map one more and trim both ends.
  bool huge = size >= hugePageBytes;
  size_t kept = huge ? (size + hugePageBytes - 1) & ~(hugePageBytes - 1)
                     : std::max<size_t>(size, 1);
  size_t extra = huge ? hugePageBytes : 0;
  void *address = size > PTRDIFF_MAX
                      ? MAP_FAILED
                      : ::mmap(nullptr, kept + extra, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) {
    errno = ENOMEM;
    return Failure("there is not enough memory for ", size, " bytes");
  }
  char *start = static_cast<char *>(address);
  if (huge) {
    size_t lead = -reinterpret_cast<uintptr_t>(start) % hugePageBytes;
    if (lead)
      ::munmap(start, lead);
    start += lead;
    ::munmap(start + kept, extra - lead);
    ::madvise(start, kept, MADV_HUGEPAGE);
  }
  MappedBytes bytes;
  bytes.memory = {start, Unmap{kept}};
  bytes.length = size;
  return bytes;
}

Result<OutputFile> OutputFile::create(const std::string &path) {
  if (hasZeroByte(path))
    return cannotWrite(EINVAL);
  Result<Destination> destination = followLinks(path);
  if (!destination)
    return destination.failure();
  OutputFile file;
  file.target = destination->path;

  struct stat status{};
  bool exists = ::stat(file.target.c_str(), &status) == 0;
  if (!exists && (errno != ENOENT || path.empty()))
    return cannotWrite(errno);
  if (exists && (destination->isOpenFile || !S_ISREG(status.st_mode))) {
    file.target.clear();
    file.descriptor = openDirectly(*destination, status);
    if (file.descriptor < 0)
      return cannotWrite(errno);
    return file;
  }
  // A rename would get around the file's own protection.
  if (exists && ::access(file.target.c_str(), W_OK) != 0)
    return cannotWrite(errno);

  file.descriptor = openUnnamed(folderOf(file.target));
  if (file.descriptor < 0)
    file.temporary = claimTemporaryName(file.target, [&](const char *name) {
      return file.descriptor =
                 ::open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    });
  if (file.descriptor < 0)
    return cannotWrite(errno);
  if (exists)
    ::fchmod(file.descriptor, status.st_mode & 0777);
  return file;
}

OutputFile::OutputFile(OutputFile &&other) noexcept
    : target(std::move(other.target)),
      temporary(std::exchange(other.temporary, {})),
      descriptor(std::exchange(other.descriptor, -1)),
      errorCode(other.errorCode) {}

OutputFile::~OutputFile() {
  if (descriptor >= 0)
    ::close(descriptor);
  if (!temporary.empty())
    ::unlink(temporary.c_str());
}

void OutputFile::write(std::string_view bytes) {
  if (!errorCode)
    errorCode = writeToDescriptor(descriptor, bytes);
}

Result<> OutputFile::close() {
  if (descriptor >= 0) {
    // After a power cut, a renamed file may lack its data. That is worth a wait
    // only where it would cost the user an older file.
    bool replaces = !target.empty() && ::access(target.c_str(), F_OK) == 0;
    if (!errorCode && replaces && ::fdatasync(descriptor) != 0 &&
        errno != EINVAL)
      errorCode = errno;
    if (!errorCode && !target.empty() && temporary.empty()) {
      std::string source = pathOfDescriptor(descriptor);
      temporary = claimTemporaryName(target, [&](const char *name) {
        return ::linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name,
                        AT_SYMLINK_FOLLOW);
      });
      errorCode = temporary.empty() ? errno : 0;
    }
    if (::close(std::exchange(descriptor, -1)) != 0 && !errorCode)
      errorCode = errno;
  }
  if (errorCode)
    return cannotWrite(errorCode);
  return {};
}

Result<> OutputFile::commit() {
  if (Result<> closed = close(); !closed)
    return closed;
  if (!temporary.empty() && std::rename(temporary.c_str(), target.c_str()) != 0)
    return cannotWrite(errno);
  temporary.clear();
  return {};
}

Result<> tenon::writeFile(const std::string &path, std::string_view bytes) {
  Result<OutputFile> file = OutputFile::create(path);
  if (!file)
    return file.failure();
  file->write(bytes);
  return file->commit();
}

int tenon::createMemoryFile(const char *name) {
  // MFD_NOEXEC_SEAL, which forbids only execve. Every level of vm.memfd_noexec
  // accepts it, and Linux before 6.3 does not know it.
  constexpr unsigned noExecSeal = 0x08;
  long descriptor = ::syscall(SYS_memfd_create, name, MFD_CLOEXEC | noExecSeal);
  if (descriptor < 0 && errno == EINVAL)
    descriptor = ::syscall(SYS_memfd_create, name, MFD_CLOEXEC);
  return static_cast<int>(descriptor);
}

int tenon::writeToDescriptor(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
    if (count > 0)
      bytes.remove_prefix(count);
    else if (count == 0 || errno != EINTR)
      return count == 0 ? EIO : errno;
  }
  return 0;
}
