// Linux's side of a build.

#include "System.h"

#include "Cache.h"
#include "tenon/Runner/Main.h"
#include "tenon/Support/Flags.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/TargetParser/Host.h"

#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <link.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace tenon;
using namespace tenon::build;
using llvm::StringRef;

/// Visits the program, and then its libraries.
static void forEachObject(llvm::function_ref<void(dl_phdr_info &)> visit) {
  dl_iterate_phdr(
      [](dl_phdr_info *object, size_t, void *callback) {
        (*static_cast<decltype(visit) *>(callback))(*object);
        return 0;
      },
      &visit);
}

static std::string findBuildId(const dl_phdr_info &object) {
  for (const auto &segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    if (segment.p_type != PT_NOTE)
      continue;
    const char *notes =
        reinterpret_cast<const char *>(object.dlpi_addr + segment.p_vaddr);
    size_t alignment = std::max<size_t>(segment.p_align, 4);
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= segment.p_memsz;) {
      const auto *note = reinterpret_cast<const ElfW(Nhdr) *>(notes + at);
      at = llvm::alignTo(at + sizeof(*note) + note->n_namesz, alignment);
      if (note->n_type == NT_GNU_BUILD_ID)
        return llvm::toHex(StringRef(notes + at, note->n_descsz), true);
      at = llvm::alignTo(at + note->n_descsz, alignment);
    }
  }
  return "";
}

const std::string &build::getToolIdentity() {
  static const std::string identity = [] {
    std::optional<std::string> id;
    forEachObject([&](dl_phdr_info &object) {
      // In a wheel, the compiler is a library and not the program.
      auto own = reinterpret_cast<uintptr_t>(findBuildId) - object.dlpi_addr;
      for (const auto &part : std::span(object.dlpi_phdr, object.dlpi_phnum))
        if (part.p_type == PT_LOAD && own - part.p_vaddr < part.p_memsz)
          id = findBuildId(object);
    });
    return joinText(id->empty() ? hashFile("/proc/self/exe") : *id,
                    " with LLVM " LLVM_VERSION_STRING);
  }();
  return identity;
}

std::string build::getProgramPath() {
  return llvm::sys::fs::getMainExecutable(nullptr, nullptr);
}

const std::string &build::describeProcessor() {
  static const std::string text = [] {
    Facts facts;
    for (const auto &[name, isPresent] : llvm::sys::getHostCPUFeatures())
      if (isPresent)
        facts[name.str()] = "";
    facts["model"] = llvm::sys::getHostCPUName();
    facts["caches"] = joinText(sysconf(_SC_LEVEL1_DCACHE_SIZE), " ",
                               sysconf(_SC_LEVEL2_CACHE_SIZE), " ",
                               sysconf(_SC_LEVEL3_CACHE_SIZE));
    return printJson(toJson(facts));
  }();
  return text;
}

/// The number after `label` in one of the kernel's files.
static std::optional<int64_t> readNumber(const std::string &path,
                                         StringRef label = "") {
  Result<MappedBytes> file = MappedBytes::open(path);
  StringRef text = file ? file->view() : "";
  text = text.substr(text.find(label)).substr(label.size()).ltrim();
  int64_t number = 0;
  return text.consumeInteger(10, number) ? std::nullopt : std::optional(number);
}

int64_t build::getFreeMemory() {
  int64_t bytes =
      readNumber("/proc/meminfo", "MemAvailable:").value_or(0) * 1024;
  auto limitTo = [&](const std::string &path) {
    bytes = std::min(bytes, readNumber(path).value_or(bytes));
  };
  limitTo("/sys/fs/cgroup/memory/memory.limit_in_bytes");
  Result<MappedBytes> groups = MappedBytes::open("/proc/self/cgroup");
  StringRef group = groups ? groups->view() : "";
  for (group = group.split("0::").second.split('\n').first;;
       group = group.take_front(group.rfind('/'))) {
    limitTo(("/sys/fs/cgroup" + group + "/memory.max").str());
    if (!group.contains('/'))
      return bytes;
  }
}

std::string build::getVariable(const char *name, std::string fallback) {
  const char *value = std::getenv(name);
  return value && *value ? value : std::move(fallback);
}

void build::dieWithParent() { prctl(PR_SET_PDEATHSIG, SIGKILL); }

[[noreturn]] static void runChild(const std::function<int()> &body) {
  // An exception must not unwind into the copy of the parent's stack.
  std::string name = "tenon";
  char *arguments[] = {name.data()};
  int status = cli::runMain(name, 1, arguments, [&](auto) { return body(); });
  std::fflush(nullptr);
  _exit(status);
}

Result<Process> Process::start(const std::function<int()> &body, bool talks) {
  Process process;
  int output[2] = {-1, -1}, input[2] = {-1, -1};
  pid_t parent = getpid();
  std::fflush(nullptr);
  if (pipe2(output, O_CLOEXEC) == 0 && pipe2(input, O_CLOEXEC) == 0)
    process.id = fork();
  if (process.id == 0) {
    dieWithParent();
    if (getppid() != parent)
      _exit(cli::exitFailure);
    close(input[1]);
    dup2(input[0], STDIN_FILENO);
    dup2(output[1], STDOUT_FILENO);
    if (!talks)
      dup2(output[1], STDERR_FILENO);
    runChild(body);
  }
  int error = errno;
  close(output[1]);
  close(input[0]);
  process.outputPipe = output[0];
  process.inputPipe = input[1];
  if (!talks)
    close(std::exchange(process.inputPipe, -1));
  if (process.id < 0)
    return Failure("cannot start a process: ", std::strerror(error));
  return process;
}

Process::Process(Process &&other) noexcept
    : output(std::move(other.output)), id(std::exchange(other.id, -1)),
      outputPipe(std::exchange(other.outputPipe, -1)),
      inputPipe(std::exchange(other.inputPipe, -1)) {}

Process::~Process() {
  if (id > 0) {
    kill(id, SIGKILL);
    wait();
  }
  close(inputPipe);
  close(outputPipe);
}

bool Process::read() {
  char buffer[1 << 14];
  ssize_t count = ::read(outputPipe, buffer, sizeof(buffer));
  if (count > 0)
    output.append(buffer, count);
  return count > 0 || (count < 0 && errno == EINTR);
}

void Process::send(std::string_view text) const {
  // If the child has ended, `read` will tell.
  writeToDescriptor(inputPipe, text);
}

int Process::wait() {
  close(std::exchange(inputPipe, -1));
  int status = 0;
  if (llvm::sys::RetryAfterSignal(-1, waitpid, std::exchange(id, -1), &status,
                                  0) < 0)
    return cli::exitFailure;
  return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}
