// Decodes the system calls that take a path.

#include "Tracer.h"

#include "tenon/Support/Result.h"

#include <array>
#include <climits>
#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <filesystem>
#include <linux/audit.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace tenon;
using namespace tenon::build;

namespace {

// Kernel headers before 5.8 lack some of these. The calls have the same
// numbers on every architecture.
constexpr int getSyscallInfo = 0x420e;
constexpr uint64_t ioUringSetup = 425, openAt2 = 437, accessAt2 = 439;

/// The start of the kernel's `ptrace_syscall_info`.
struct SyscallInfo {
  enum : uint8_t { Entry = 1 } phase;
  uint32_t architecture;
  uint64_t instructionPointer, stackPointer, number;
  std::array<uint64_t, 6> arguments;
};

#ifdef __aarch64__
constexpr uint32_t ownArchitecture = AUDIT_ARCH_AARCH64;
#else
constexpr uint32_t ownArchitecture = AUDIT_ARCH_X86_64;
#endif

/// How PTRACE_O_TRACESYSGOOD marks a stop at a system call.
constexpr int syscallStop = SIGTRAP | 0x80;

/// A thread that the tracer has stopped.
struct StoppedThread {
  template <typename T>
  T read(uint64_t address) const;
  std::string readText(uint64_t address) const;
  std::string readProcLink(const std::string &name) const;
  std::string resolve(int folder, const std::string &path) const;

  void report(Access access, uint64_t folder, uint64_t address) const;
  void reportOpen(uint64_t folder, uint64_t address, uint64_t flags) const;
  void reportConnect(uint64_t address) const;
  void reportSyscall() const;

  int id;
  llvm::function_ref<void(Access, const std::string &)> visit;
};

} // namespace

/// A bad address gives all ones, and the call itself then fails.
template <typename T>
T StoppedThread::read(uint64_t address) const {
  // An aligned word cannot reach into a page that is not mapped.
  std::array<long, 2> words{};
  size_t lead = address % sizeof(long);
  for (size_t i = 0; i * sizeof(long) < lead + sizeof(T); ++i)
    words[i] =
        ptrace(PTRACE_PEEKDATA, id, address - lead + i * sizeof(long), nullptr);
  T value;
  std::memcpy(&value, reinterpret_cast<char *>(words.data()) + lead, sizeof(T));
  return value;
}

std::string StoppedThread::readText(uint64_t address) const {
  std::string text;
  size_t lead = address % sizeof(long);
  while (address && text.size() < PATH_MAX &&
         text.find('\0', lead) == std::string::npos) {
    auto word =
        read<std::array<char, sizeof(long)>>(address - lead + text.size());
    text.append(word.begin(), word.end());
  }
  return text.empty() ? "" : text.c_str() + lead;
}

std::string StoppedThread::readProcLink(const std::string &name) const {
  std::error_code error;
  return std::filesystem::read_symlink(joinText("/proc/", id, "/", name),
                                       error);
}

std::string StoppedThread::resolve(int folder, const std::string &path) const {
  if (path.starts_with('/'))
    return path;
  std::string start =
      readProcLink(folder == AT_FDCWD ? "cwd" : joinText("fd/", folder));
  std::error_code error;
  if (start == std::filesystem::current_path(error))
    return path.empty() ? "." : path;
  return path.empty() ? start : start + "/" + path;
}

void StoppedThread::report(Access access, uint64_t folder,
                           uint64_t address) const {
  // An empty path stands for a descriptor, whose opening was reported.
  if (std::string path = readText(address); !path.empty())
    visit(access, resolve(static_cast<int>(folder), path));
}

void StoppedThread::reportOpen(uint64_t folder, uint64_t address,
                               uint64_t flags) const {
  if (flags & (O_TRUNC | O_EXCL))
    report(Access::Write, folder, address);
  else if ((flags & O_ACCMODE) != O_WRONLY)
    report(Access::Read, folder, address);
}

/// libc tries sockets that seldom exist, such as that of nscd.
void StoppedThread::reportConnect(uint64_t address) const {
  uint64_t path = address + offsetof(sockaddr_un, sun_path);
  if (read<sa_family_t>(address) == AF_UNIX && read<char>(path))
    report(Access::Read, AT_FDCWD, path);
  else
    visit(Access::Opaque, "a socket");
}

void StoppedThread::reportSyscall() const {
  SyscallInfo call{};
  if (syscall(SYS_ptrace, getSyscallInfo, id, sizeof call, &call) < 0) {
    // The thread may have been killed meanwhile.
    if (errno != ESRCH)
      visit(Access::Opaque, "a kernel older than Linux 5.3");
    return;
  }
  if (call.phase != SyscallInfo::Entry)
    return;
  if (call.architecture != ownArchitecture)
    return visit(Access::Opaque, "a program for another architecture");

  const auto &args = call.arguments;
  switch (call.number) {
  case SYS_openat:
    return reportOpen(args[0], args[1], args[2]);
  case openAt2:
    return reportOpen(args[0], args[1], read<uint64_t>(args[2]));
  case SYS_newfstatat:
  case SYS_statx:
  case SYS_faccessat:
  case accessAt2:
  case SYS_execveat:
    return report(Access::Read, args[0], args[1]);
  case SYS_execve:
    return report(Access::Read, AT_FDCWD, args[0]);
  case SYS_chdir:
    // The kernel gives later paths with their links resolved.
    report(Access::ReadLink, AT_FDCWD, args[0]);
    return report(Access::Read, AT_FDCWD, args[0]);
  case SYS_readlinkat:
    return report(Access::ReadLink, args[0], args[1]);
  case SYS_getdents64:
    return visit(Access::List, resolve(static_cast<int>(args[0]), ""));
  case SYS_renameat:
  case SYS_renameat2:
  case SYS_linkat:
    report(Access::Read, args[0], args[1]);
    return report(Access::Write, args[2], args[3]);
  case SYS_unlinkat:
    return report(Access::Write, args[0], args[1]);
  case SYS_connect:
    return reportConnect(args[1]);
  case ioUringSetup:
    return visit(Access::Opaque, "io_uring");
#ifdef __x86_64__
  case SYS_open:
    return reportOpen(AT_FDCWD, args[0], args[1]);
  case SYS_stat:
  case SYS_lstat:
  case SYS_access:
    return report(Access::Read, AT_FDCWD, args[0]);
  case SYS_readlink:
    return report(Access::ReadLink, AT_FDCWD, args[0]);
  case SYS_getdents:
    return visit(Access::List, resolve(static_cast<int>(args[0]), ""));
  case SYS_rename:
  case SYS_link:
    report(Access::Read, AT_FDCWD, args[0]);
    return report(Access::Write, AT_FDCWD, args[1]);
  case SYS_creat:
  case SYS_unlink:
    return report(Access::Write, AT_FDCWD, args[0]);
#endif
  default:
    return;
  }
}

bool build::attachTracer(int process) {
  constexpr long options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE |
                           PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                           PTRACE_O_TRACEEXEC;
  int status = 0;
  return ptrace(PTRACE_SEIZE, process, nullptr, options) == 0 &&
         ptrace(PTRACE_INTERRUPT, process, nullptr, nullptr) == 0 &&
         waitpid(process, &status, __WALL) == process &&
         ptrace(PTRACE_SYSCALL, process, nullptr, nullptr) == 0;
}

void build::runTracer(
    int process, llvm::function_ref<void(Access, const std::string &)> visit) {
  for (;;) {
    int status = 0;
    StoppedThread thread{waitpid(-1, &status, __WALL), visit};
    if (thread.id < 0 ? errno != EINTR
                      : thread.id == process && !WIFSTOPPED(status))
      return;
    if (thread.id < 0 || !WIFSTOPPED(status))
      continue;
    int signal = WSTOPSIG(status), event = status >> 16;
    if (signal == syscallStop)
      thread.reportSyscall();
    else if (event == PTRACE_EVENT_EXEC)
      visit(Access::Execute, thread.readProcLink("exe"));
    // A thread that job control has stopped must stay so.
    if (event == PTRACE_EVENT_STOP && signal != SIGTRAP)
      ptrace(PTRACE_LISTEN, thread.id, nullptr, nullptr);
    else
      ptrace(PTRACE_SYSCALL, thread.id, nullptr,
             long{event || signal == syscallStop ? 0 : signal});
  }
}
