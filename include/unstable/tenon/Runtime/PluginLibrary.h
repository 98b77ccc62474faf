// Finds and opens a plugin's file, and reports its crashes. Library
// TenonPluginLibrary, which needs no LLVM: the compiler and the runtime share
// it.

#ifndef TENON_RUNTIME_PLUGINLIBRARY_H
#define TENON_RUNTIME_PLUGINLIBRARY_H

#include "tenon/Support/Result.h"

#include <memory>
#include <optional>

struct TenonRegistrar;

namespace tenon {

/// An open shared library. Every failure's message names it.
class PluginLibrary {
public:
  /// A name with no "/" is looked for in the current folder, then on the search
  /// path. `check` may refuse the file before any of its code runs.
  static Result<std::shared_ptr<PluginLibrary>>
  open(const std::string &name,
       Result<> (*check)(const std::string &path) = nullptr);

  PluginLibrary(std::string path, void *handle);
  PluginLibrary(const PluginLibrary &) = delete;
  ~PluginLibrary();

  const std::string &getPath() const { return path; }
  /// "plugin 'build/librelu.so'".
  const std::string &describe() const { return description; }
  /// Equal for two names of one file.
  const void *getIdentity() const { return handle; }
  /// Null if the library lacks the symbol.
  void *findSymbol(const char *name) const;

  /// Checks the interface version, and lets the plugin add what it has. `error`
  /// is where the registrar puts the first failure.
  Result<> runRegistration(TenonRegistrar &registrar,
                           const std::string &error) const;

private:
  std::string path, description;
  void *handle;
};

/// The path of libtenon_op_<TYPE>.so on TENON_PLUGIN_PATH or LD_LIBRARY_PATH.
/// The failure's message says what was looked for, and where.
Result<std::string> findOpLibrary(std::string_view opType);

/// While it lives, a crash is reported as this plugin's.
class PluginActivity {
public:
  /// `activity`, such as "in the pass 'Fuse'", must outlive this object.
  PluginActivity(const PluginLibrary &library, std::string_view activity);
  PluginActivity(const PluginActivity &) = delete;
  ~PluginActivity();

  /// Makes such a crash print an error and end the process with status 1. For
  /// programs: a library leaves signals to its user.
  static void reportCrashes();

private:
  static void handleSignal(int number);

  const PluginLibrary &library;
  std::string_view activity;
  const PluginActivity *outer;
};

} // namespace tenon

#endif // TENON_RUNTIME_PLUGINLIBRARY_H
