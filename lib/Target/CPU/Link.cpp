// Drives lld with no file on disk.

#include "tenon/Target/CPU/Link.h"

#include "lld/Common/Driver.h"
#include "tenon/Support/Files.h"
#include "llvm/Object/ELF.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/raw_ostream.h"

#include <deque>
#include <fcntl.h>
#include <future>
#include <mutex>
#include <pthread.h>
#include <unistd.h>

LLD_HAS_DRIVER(elf)

namespace {
/// Hides the process's LLVM options while it lives. lld resets them all, which
/// would undo the flags of a tool such as tenon-opt.
class HiddenOptions {
public:
  HiddenOptions() { exchange(); }
  ~HiddenOptions() { exchange(); }
  HiddenOptions(const HiddenOptions &) = delete;
  HiddenOptions &operator=(const HiddenOptions &) = delete;

private:
  void exchange() {
    std::swap(llvm::cl::SubCommand::getTopLevel(), topLevel);
    std::swap(llvm::cl::SubCommand::getAll(), all);
  }

  llvm::cl::SubCommand topLevel, all;
};
} // namespace

/// lld keeps its state in globals, so links take turns. A fork takes one too:
/// the child would inherit that state, and keep the link's pipe from ending.
static std::mutex turn;
[[maybe_unused]] static const int forkHandlers = pthread_atfork(
    [] { turn.lock(); }, [] { turn.unlock(); }, [] { turn.unlock(); });

static std::string getPath(int descriptor) {
  return "/proc/self/fd/" + std::to_string(descriptor);
}

static llvm::Error runLinker(llvm::ArrayRef<const char *> arguments) {
  HiddenOptions hidden;
  std::string messages;
  llvm::raw_string_ostream log(messages);
  lld::Result result =
      lld::lldMain(arguments, log, log, {{lld::Gnu, &lld::elf::link}});
  return result.retCode ? llvm::createStringError(messages)
                        : llvm::Error::success();
}

static llvm::Expected<std::string>
linkFiles(llvm::ArrayRef<llvm::StringRef> files,
          llvm::ArrayRef<const char *> flags) {
  std::vector arguments{"ld.lld", "-shared", "-Bsymbolic", "--threads=1"};
  llvm::append_range(arguments, flags);
  auto first = llvm::object::ELF64LEFile::create(files.front());
  if (!first)
    return first.takeError();
  if (first->getHeader().e_machine == llvm::ELF::EM_AARCH64)
    arguments.push_back("--fix-cortex-a53-843419");

  std::scoped_lock lock(turn);
  std::deque<llvm::raw_fd_ostream> streams;
  std::deque<std::string> paths;
  for (llvm::StringRef file : files) {
    int input = tenon::createMemoryFile("tenon-object");
    if (input < 0)
      return llvm::errorCodeToError(llvm::errnoAsErrorCode());
    llvm::raw_fd_ostream &stream =
        streams.emplace_back(input, /*shouldClose=*/true, /*unbuffered=*/true);
    stream << file;
    if (std::error_code error = stream.error()) {
      stream.clear_error();
      return llvm::errorCodeToError(error);
    }
    arguments.push_back(paths.emplace_back(getPath(input)).c_str());
  }

  // lld replaces a regular file by renaming another onto it, which a file in
  // memory does not allow. Into a pipe it simply writes.
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC))
    return llvm::errorCodeToError(llvm::errnoAsErrorCode());
  llvm::SmallString<0> linked;
  std::future<llvm::Error> reading = std::async(std::launch::async, [&] {
    return llvm::sys::fs::readNativeFileToEOF(ends[0], linked);
  });
  arguments.insert(arguments.end(),
                   {"-o", paths.emplace_back(getPath(ends[1])).c_str()});
  llvm::Error error = runLinker(arguments);
  close(ends[1]);
  error = llvm::joinErrors(std::move(error), reading.get());
  close(ends[0]);
  if (error)
    return error;
  return std::string(linked);
}

tenon::Result<std::string>
tenon::cpu::linkSharedObject(llvm::ArrayRef<llvm::StringRef> files,
                             llvm::ArrayRef<const char *> flags) {
  llvm::Expected<std::string> linked = linkFiles(files, flags);
  if (!linked)
    return Failure(llvm::toString(linked.takeError()));
  return std::move(*linked);
}
