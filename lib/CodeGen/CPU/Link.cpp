// Drives lld with no file on disk.

#include "Link.h"

#include "lld/Common/Driver.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/raw_ostream.h"

#include <mutex>
#include <sys/mman.h>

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

llvm::Expected<std::string>
tenon::cpu::linkSharedObject(llvm::StringRef object) {
  int descriptor = memfd_create("tenon-object", MFD_CLOEXEC);
  if (descriptor < 0)
    return llvm::errorCodeToError(llvm::errnoAsErrorCode());
  llvm::raw_fd_ostream input(descriptor, /*shouldClose=*/true,
                             /*unbuffered=*/true);
  input << object;
  if (std::error_code error = input.error()) {
    input.clear_error();
    return llvm::errorCodeToError(error);
  }

  // lld keeps its state in globals.
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  HiddenOptions hidden;
  std::string path = "/proc/self/fd/" + std::to_string(descriptor), linked,
              errors;
  llvm::raw_string_ostream linkedStream(linked), errorStream(errors);
  lld::Result result =
      lld::lldMain({"ld.lld", "-shared", "-z", "defs", "-Bsymbolic",
                    "--threads=1", path.c_str(), "-o", "-"},
                   linkedStream, errorStream, {{lld::Gnu, &lld::elf::link}});
  if (result.retCode)
    return llvm::createStringError(errors);
  return linked;
}
