// Turns accesses into inputs.

#include "Watcher.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Regex.h"

#include <filesystem>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

using namespace tenon;
using namespace tenon::build;
using llvm::StringRef;
namespace fs = std::filesystem;

/// Those of the dynamic loader, which decide the libraries that code gets.
constexpr const char *loaderVariables[] = {"LD_AUDIT", "LD_LIBRARY_PATH",
                                           "LD_PRELOAD"};

/// The programs of GCC, Clang and their linkers, such as
/// "x86_64-linux-gnu-g++-12", and the variables that bear on their output.
constexpr const char *toolchainPrograms =
    R"((^|-)(gcc|g\+\+|cc1|cc1plus|collect2|lto1|lto-wrapper|clang|clang\+\+)"
    R"(|as|ld|ld\.bfd|ld\.gold|ld\.lld|lld|mlir-pdll|mlir-tblgen)(-[0-9.]+)?$)";
constexpr const char *toolchainVariables[] = {
    "CCC_OVERRIDE_OPTIONS", "CLANG_NO_DEFAULT_CONFIG",
    "COMPILER_PATH",        "CPATH",
    "CPLUS_INCLUDE_PATH",   "C_INCLUDE_PATH",
    "GCC_EXEC_PREFIX",      "GNUTARGET",
    "LDEMULATION",          "LD_RUN_PATH",
    "LIBRARY_PATH",         "PATH",
    "SOURCE_DATE_EPOCH"};

/// Changes whenever a file is written or replaced, even with its old content.
static std::string getStamp(const Input &input) {
  struct stat status{};
  if (input.kind != Input::File || stat(input.name.c_str(), &status) != 0 ||
      !S_ISREG(status.st_mode))
    return "";
  return joinText(status.st_dev, " ", status.st_ino, " ", status.st_ctim.tv_sec,
                  " ", status.st_ctim.tv_nsec);
}

/// Whether reading the path again must give the same, unless its state changes.
/// A file with no name, as from memfd_create, was meant to stay off the disk.
static bool isRepeatable(const std::string &path) {
  struct stat status{};
  return stat(path.c_str(), &status) != 0 || S_ISDIR(status.st_mode) ||
         (S_ISREG(status.st_mode) && status.st_nlink > 0);
}

/// Whether a path stands for the process or the machine, and not for data.
static bool isSystemPath(StringRef path) {
  return path.starts_with("/proc/") || path.starts_with("/sys/") ||
         llvm::is_contained(
             {"/dev/null", "/dev/tty", "/dev/urandom", "/dev/zero"}, path);
}

/// Whether this is a library with a way to read variables, which takes no
/// system call.
static bool canReadVariables(const std::string &path) {
  if (!llvm::sys::fs::is_regular_file(path))
    return false;
  auto file = llvm::expectedToOptional(
      llvm::object::ObjectFile::createObjectFile(path));
  const auto *library =
      file ? llvm::dyn_cast<llvm::object::ELFObjectFileBase>(file->getBinary())
           : nullptr;
  static const llvm::Regex readers("getenv|^_*environ$|^dlv?sym$|^wordexp$",
                                   llvm::Regex::IgnoreCase);
  return library &&
         llvm::any_of(library->getDynamicSymbolIterators(), [](auto symbol) {
           return readers.match(
               llvm::expectedToOptional(symbol.getName()).value_or(""));
         });
}

Watcher::Watcher(Subject subject, std::vector<std::string> ownPaths)
    : subject(subject), ownPaths(std::move(ownPaths)),
      outer(std::exchange(current, this)) {
  std::error_code error;
  root = fs::current_path(error) / "";
  if (subject == Toolchain)
    startTracer();
}

Watcher::~Watcher() {
  current = outer;
  if (log >= 0)
    close(log);
}

//===----------------------------------------------------------------------===//
// Inputs
//===----------------------------------------------------------------------===//

static std::string describeChange(const std::string &key) {
  return Input::fromKey(key).describe() + " changed while it was built";
}

void Watcher::add(const std::string &key, const std::string &state,
                  const std::string &stamp) {
  if (isTracer)
    writeToDescriptor(log, joinText(key, '\0', state, '\0', stamp, '\0'));
  inputs.try_emplace(key, state);
  if (stamps.try_emplace(key, stamp).first->second != stamp)
    noteUnknown(describeChange(key));
}

void Watcher::note(const Input &input) {
  std::string key = input.getKey(), stamp = getStamp(input);
  // Records are JSON.
  if (!llvm::json::isUTF8(key))
    return noteUnknown("it reads a path that is not UTF-8");
  if (auto old = stamps.find(key); old == stamps.end())
    add(key, input.observe(), stamp);
  else if (old->second != stamp)
    noteUnknown(describeChange(key));
}

void Watcher::noteUnknown(const std::string &reason) {
  note({Input::Unknown, reason});
}

void Watcher::notePath(Input::Kind kind, const std::string &path) {
  StringRef relative = path;
  bool isAbsoluteInProject =
      subject != EmbeddedModel && relative.consume_front(root);
  relative = llvm::sys::path::remove_leading_dotslash(relative);
  if (llvm::any_of(ownPaths, [&](const std::string &own) {
        return StringRef(relative.str() + "/").starts_with(own + "/") ||
               (path + "/").starts_with(own + "/");
      }))
    return;
  // The folders above the project are there as long as it is.
  if (kind == Input::File && path.starts_with('/') &&
      root.starts_with(path + "/"))
    return;
  if (kind == Input::File && !isRepeatable(path))
    return noteUnknown("it reads '" + path + "', which is no regular file");
  note({kind, relative.empty() ? "." : relative.str()});
  // Another checkout that shares the cache would read either its own file or
  // this very one, depending on where the path came from.
  if (isAbsoluteInProject)
    note({kind, path});
}

void Watcher::onFile(const std::string &path) {
  ownReads.insert(llvm::sys::path::remove_leading_dotslash(path).str());
  notePath(Input::File, path);
  // A pass may read all that a folder holds.
  if (llvm::sys::fs::is_directory(path))
    notePath(Input::Listing, path);
}

void Watcher::onVariable(const char *name) { note({Input::Variable, name}); }

void Watcher::onPluginCall() {
  if (pluginCallCount++)
    return;
  if (subject == EmbeddedModel)
    noteUnknown("it uses a plugin");
  else
    startTracer();
}

const Facts &Watcher::getInputs() {
  readLog();
  for (const auto &[key, stamp] : Facts(stamps))
    if (getStamp(Input::fromKey(key)) != stamp)
      noteUnknown(describeChange(key));
  return inputs;
}

const Facts &Watcher::finish() {
  getInputs();
  tracer.reset();
  for (const auto &[key, state] : Facts(inputs))
    if (Input input = Input::fromKey(key); input.observe() != state) {
      noteUnknown(describeChange(key));
      if (input.kind == Input::File && ownReads.contains(input.name))
        changedFile = input.name;
    }
  return inputs;
}

//===----------------------------------------------------------------------===//
// Tracing
//===----------------------------------------------------------------------===//

constexpr const char *cannotTrace =
    "what it reads cannot be traced, as ptrace is not available";

void Watcher::startTracer() {
  for (const char *name : loaderVariables)
    onVariable(name);
  // The loader does not look again for what it preloaded, or in a folder that
  // it once found missing.
  std::string paths =
      getVariable("LD_PRELOAD") + ":" + getVariable("LD_LIBRARY_PATH");
  for (StringRef path : llvm::split(paths, ':'))
    notePath(Input::File, path.str());

  log = memfd_create("tenon-inputs", MFD_CLOEXEC);
  Result<Process> started = Process::start(
      [this, process = getpid()] { return trace(process); }, /*talks=*/true);
  if (log < 0 || !started)
    return noteUnknown(cannotTrace);
  tracer.emplace(std::move(*started));
  // By default, Yama lets a process trace only its descendants.
  prctl(PR_SET_PTRACER, tracer->getId());
  tracer->send("\n");
  while (tracer->output.empty() && tracer->read()) {
  }
}

/// Waits for a byte that allows it to attach, and answers with one.
int Watcher::trace(int process) {
  isTracer = true;
  current = nullptr;
  if (std::getchar() == EOF || !attachTracer(process))
    return EXIT_FAILURE;
  writeToDescriptor(STDOUT_FILENO, "\n");
  runTracer(process, [this](Access access, const std::string &path) {
    onAccess(access, path);
  });
  return EXIT_SUCCESS;
}

void Watcher::readLog() {
  if (!tracer)
    return;
  std::string text;
  char block[1 << 14];
  for (ssize_t count = 0;
       (count = pread(log, block, sizeof block,
                      static_cast<off_t>(logOffset + text.size()))) > 0;)
    text.append(block, count);
  llvm::SmallVector<StringRef> fields;
  StringRef(text).split(fields, '\0');
  // What follows the last zero byte is unfinished.
  for (size_t i = 0; i + 3 < fields.size(); i += 3) {
    add(fields[i].str(), fields[i + 1].str(), fields[i + 2].str());
    logOffset += fields[i + 3].data() - fields[i].data();
  }
  // A tracer that failed has closed its pipe.
  if (pollfd pipe{tracer->getDescriptor(), POLLIN}; poll(&pipe, 1, 0) != 0)
    noteUnknown(cannotTrace);
}

void Watcher::onAccess(Access access, const std::string &path) {
  if (access == Access::Opaque)
    return noteUnknown("what it reads cannot be traced, because of " + path);
  if (path.ends_with("/environ"))
    note({Input::Environment});
  // What the action wrote follows from what it had read.
  if (isSystemPath(path) || written.contains(path))
    return;
  std::error_code error;
  switch (access) {
  case Access::Read:
    if (subject == Model && canReadVariables(path))
      note({Input::Environment});
    return notePath(Input::File, path);
  case Access::ReadLink:
    // Resolving a path asks this of each part, and then opens it anyway.
    if (fs::is_symlink(path, error))
      notePath(Input::Link, path);
    else if (!fs::exists(path, error))
      notePath(Input::File, path);
    return;
  case Access::List:
    return notePath(Input::Listing, path);
  case Access::Write:
    written.insert(path);
    return;
  default:
    return onProgram(path);
  }
}

void Watcher::onProgram(const std::string &path) {
  notePath(Input::File, path);
  static const llvm::Regex known(toolchainPrograms);
  // A script runs as its interpreter, which is not among those.
  if (subject != Toolchain || !known.match(llvm::sys::path::filename(path)))
    return note({Input::Environment});
  for (const char *name : toolchainVariables)
    onVariable(name);
}
