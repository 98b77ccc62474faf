// Records what an action really reads. Tenon's own code reports that itself.
// The C++ compiler and plugins do not, so their system calls are traced.

#ifndef TENON_LIB_BUILD_WATCHER_H
#define TENON_LIB_BUILD_WATCHER_H

#include "Inputs.h"
#include "System.h"
#include "Tracer.h"
#include "tenon/Support/ReadObserver.h"

#include <set>

namespace tenon::build {

/// Watches the thread that makes it, for as long as it lives.
class Watcher : public ReadObserver {
public:
  enum Subject : uint8_t {
    /// A build's process that runs the C++ compiler.
    Toolchain,
    /// A build's process that compiles a model.
    Model,
    /// A compilation in someone else's process. A plugin may have been there
    /// for long, with state from anywhere, so what it depends on is unknown.
    EmbeddedModel
  };

  /// What lies at or below `ownPaths` is the action's work, and no input.
  explicit Watcher(Subject subject, std::vector<std::string> ownPaths = {});
  Watcher(const Watcher &) = delete;
  ~Watcher() override;

  /// Each input so far, in the state that it had just before its first use. If
  /// one has been touched since, an unknown input says so.
  const Facts &getInputs();
  /// As `getInputs`, but also compares the contents, as time stamps are coarse.
  const Facts &finish();

  /// A file that Tenon's own code read, and that `finish` found changed.
  const std::string &getChangedFile() const { return changedFile; }
  int64_t getPluginCallCount() const { return pluginCallCount; }

private:
  void onFile(const std::string &path) override;
  void onVariable(const char *name) override;
  void onPluginCall() override;

  void note(const Input &input);
  void notePath(Input::Kind kind, const std::string &path);
  void noteUnknown(const std::string &reason);
  void add(const std::string &key, const std::string &state,
           const std::string &stamp);

  void startTracer();
  void readLog();
  // These run in the tracer's process.
  int trace(int process);
  void onAccess(Access access, const std::string &path);
  void onProgram(const std::string &path);

  Subject subject;
  std::vector<std::string> ownPaths;
  ReadObserver *outer;
  /// The working directory, with a final slash.
  std::string root;
  Facts inputs, stamps;
  std::set<std::string> ownReads, written;
  std::string changedFile;
  int64_t pluginCallCount = 0;

  std::optional<Process> tracer;
  /// A file in memory, in which the tracer passes on each call of `add`.
  int log = -1;
  size_t logOffset = 0;
  bool isTracer = false;
};

} // namespace tenon::build

#endif // TENON_LIB_BUILD_WATCHER_H
