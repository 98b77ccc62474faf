// The search path, dlopen, the version check and the crash handler.

#include "tenon/Runtime/PluginLibrary.h"

#include "tenon/Plugin/Interface.h"
#include "tenon/Support/Files.h"
#include "tenon/Support/ReadObserver.h"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <dlfcn.h>
#include <map>
#include <mutex>
#include <sys/stat.h>
#include <unistd.h>
#include <vector>

using namespace tenon;

//===----------------------------------------------------------------------===//
// Finding and opening
//===----------------------------------------------------------------------===//

static bool isFile(const std::string &path) {
  ReadObserver::noteFile(path);
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

/// The failure's message says where the file is not.
static Result<std::string> searchFor(const std::string &file) {
  std::string places;
  for (const char *variable : {"TENON_PLUGIN_PATH", "LD_LIBRARY_PATH"}) {
    ReadObserver::noteVariable(variable);
    const char *value = secure_getenv(variable);
    std::string_view rest = value ? value : "";
    places += joinText(places.empty() ? "on " : " or on ", variable, " (",
                       rest.empty() ? "empty" : rest, ")");
    while (!rest.empty()) {
      std::string_view folder = rest.substr(0, rest.find(':'));
      rest.remove_prefix(std::min(folder.size() + 1, rest.size()));
      // A stray ":" must not let a model load code from the current folder.
      std::string path = joinText(folder, "/", file);
      if (!folder.empty() && isFile(path))
        return path;
    }
  }
  return Failure(places);
}

Result<std::string> tenon::findOpLibrary(std::string_view opType) {
  constexpr std::string_view allowed =
      "abcdefghijklmnopqrstuvwxyz"
      "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
  if (opType.empty() ||
      opType.find_first_not_of(allowed) != std::string_view::npos)
    return Failure("no library is looked for by name, since the op type has "
                   "characters other than letters, digits, '_', '.' and '-'");
  std::string file = joinText("libtenon_op_", opType, ".so");
  Result<std::string> path = searchFor(file);
  if (!path)
    return Failure("there is no ", file, " ", path.message());
  return path;
}

static std::string describePlugin(std::string_view path) {
  return joinText("plugin '", path, "'");
}

/// Given the name of a library that is loaded, dlopen returns that one, even if
/// the name has come to lead to another file. So each further file that a path
/// leads to gets another spelling, with one more "./".
static std::string spellForLoader(std::string path) {
  struct stat status{};
  stat(path.c_str(), &status);
  std::pair file(status.st_dev, status.st_ino);
  static std::mutex mutex;
  static std::map<std::string, decltype(file)> files;
  std::scoped_lock lock(mutex);
  while (files.try_emplace(path, file).first->second != file)
    path.insert(path.rfind('/') + 1, "./");
  return path;
}

Result<std::shared_ptr<PluginLibrary>>
PluginLibrary::open(const std::string &name,
                    Result<> (*check)(const std::string &path)) {
  std::string path = name;
  if (name.find('/') != std::string::npos) {
    if (!isFile(path))
      return Failure(describePlugin(name), ": there is no such file");
  } else if (isFile(name)) {
    path = "./" + name;
  } else if (Result<std::string> found = searchFor(name)) {
    path = *found;
  } else {
    return Failure(describePlugin(name),
                   ": there is no such file in the current folder, ",
                   found.message());
  }
  if (Result<> checked = check ? check(path) : Result<>(); !checked)
    return checked.failure();

  auto library = std::make_shared<PluginLibrary>(path, nullptr);
  PluginActivity activity(*library, "while it was being loaded");
  library->handle = dlopen(spellForLoader(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library->handle)
    return Failure(library->describe(), ": it cannot be loaded: ", dlerror());
  return library;
}

PluginLibrary::PluginLibrary(std::string path, void *handle)
    : path(std::move(path)), description(describePlugin(this->path)),
      handle(handle) {}

PluginLibrary::~PluginLibrary() {
  PluginActivity activity(*this, "while it was being unloaded");
  if (handle)
    dlclose(handle);
}

void *PluginLibrary::findSymbol(const char *name) const {
  return dlsym(handle, name);
}

Result<> PluginLibrary::runRegistration(TenonRegistrar &registrar,
                                        const std::string &error) const {
  auto getVersion = reinterpret_cast<TenonPluginVersionFunction>(
      findSymbol("tenon_plugin_version"));
  auto registerAll = reinterpret_cast<TenonPluginRegisterFunction>(
      findSymbol("tenon_plugin_register"));
  if (!getVersion && findSymbol("tenon_mlir_plugin_register"))
    return {};
  if (!getVersion)
    return Failure(description,
                   ": this is not a Tenon plugin, since it lacks the function "
                   "tenon_plugin_version, which TENON_PLUGIN defines");

  PluginActivity activity(*this, "in its registration");
  if (int32_t version = getVersion();
      version < 1 || version > TENON_PLUGIN_VERSION)
    return Failure(description, ": it was built for version ", version,
                   " of the plugin interface, but Tenon " TENON_VERSION
                   " has version ",
                   TENON_PLUGIN_VERSION);
  if (!registerAll)
    return Failure(description,
                   ": it lacks the function tenon_plugin_register");
  registerAll(&registrar);
  if (!error.empty())
    return Failure(description, ": its registration failed: ", error);
  return {};
}

//===----------------------------------------------------------------------===//
// Crashes
//===----------------------------------------------------------------------===//

namespace {

struct FatalSignal {
  int number;
  std::string_view meaning;
  /// Takes the crashes that are not a plugin's.
  struct sigaction previous;
};

FatalSignal fatalSignals[] = {
    {SIGSEGV, "invalid memory access"}, {SIGBUS, "invalid memory access"},
    {SIGILL, "illegal instruction"},    {SIGTRAP, "trap"},
    {SIGFPE, "arithmetic fault"},       {SIGABRT, "abort"}};

std::atomic<bool> isReporting;
thread_local const PluginActivity *threadActivity;
/// Takes the blame for a thread that a plugin started itself.
std::atomic<const PluginActivity *> processActivity;

/// Gives a thread's handler room to run after its stack has overflowed.
class SignalStack {
public:
  SignalStack() {
    stack_t stack{};
    if (sigaltstack(nullptr, &stack) != 0 || !(stack.ss_flags & SS_DISABLE))
      return;
    memory.resize(1 << 16);
    stack = {memory.data(), 0, memory.size()};
    sigaltstack(&stack, nullptr);
  }
  ~SignalStack() {
    stack_t none{nullptr, SS_DISABLE, 0};
    if (!memory.empty())
      sigaltstack(&none, nullptr);
  }

private:
  std::vector<char> memory;
};

} // namespace

PluginActivity::PluginActivity(const PluginLibrary &library,
                               std::string_view activity)
    : library(library), activity(activity),
      outer(std::exchange(threadActivity, this)) {
  ReadObserver::notePluginCall();
  if (!isReporting)
    return;
  [[maybe_unused]] thread_local SignalStack stack;
  const PluginActivity *none = nullptr;
  processActivity.compare_exchange_strong(none, this);
}

PluginActivity::~PluginActivity() {
  threadActivity = outer;
  const PluginActivity *self = this;
  if (isReporting)
    processActivity.compare_exchange_strong(self, nullptr);
}

void PluginActivity::handleSignal(int number) {
  FatalSignal &signal =
      *std::ranges::find(fatalSignals, number, &FatalSignal::number);
  const PluginActivity *culprit =
      threadActivity ? threadActivity : processActivity.load();
  if (!culprit) {
    sigaction(number, &signal.previous, nullptr);
    raise(number);
    return;
  }
  // Several threads of a kernel may crash at once.
  static std::atomic_flag reported;
  while (reported.test_and_set())
    pause();
  for (std::string_view part : std::initializer_list<std::string_view>{
           "tenon: error: ", culprit->library.describe(), " crashed ",
           culprit->activity, ": ", signal.meaning, "\n"})
    writeToDescriptor(STDERR_FILENO, part);
  std::_Exit(1);
}

void PluginActivity::reportCrashes() {
  isReporting = true;
  struct sigaction action{};
  action.sa_handler = handleSignal;
  action.sa_flags = SA_ONSTACK;
  for (FatalSignal &signal : fatalSignals) {
    struct sigaction found{};
    sigaction(signal.number, &action, &found);
    if (found.sa_handler != handleSignal)
      signal.previous = found;
  }
}
