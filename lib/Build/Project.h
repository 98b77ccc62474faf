// The targets that a Tenonfile declares. Paths are relative to its folder,
// which is the current one.

#ifndef TENON_LIB_BUILD_PROJECT_H
#define TENON_LIB_BUILD_PROJECT_H

#include "Language/Interpreter.h"
#include "tenon/Support/Flags.h"

#include <deque>

namespace tenon::build {

inline constexpr std::string_view outputFolder = "tenon-out";

/// A file or a target, and the place that names it.
struct Reference {
  std::string name;
  starlark::Trace trace;
};

/// One flag of `tenon compile`, with its value.
struct Setting {
  const cli::Flag *flag;
  /// Absent if it turns off what a pipeline has turned on.
  std::optional<std::string> value;
  /// What the value names, if anything.
  std::optional<Reference> file, plugin;
};

struct Target {
  /// In an order in which they can be built.
  enum Kind : uint8_t { Plugin, Pipeline, Model, Test };
  Kind kind;
  std::string name;
  starlark::Trace trace;

  /// The arguments of the C++ compiler, of `tenon compile` or of `tenon run`.
  std::vector<std::string> arguments;
  /// The files that the Tenonfile names for it.
  std::vector<Reference> files;
  std::vector<const Target *> dependencies;
  /// Empty for a pipeline or a test.
  std::string output;
  /// For a library, the C header beside it.
  std::string header;
  /// Whether `library` declared this model.
  bool isLibrary = false;

  /// The pipeline of a model or of a pipeline, or the model of a test.
  std::optional<Reference> base;
  std::vector<Setting> settings;
  /// For a plugin, what follows the sources when it is linked.
  std::vector<std::string> linkArguments;

  /// For a test, the file of each output that it checks.
  std::vector<std::pair<std::string, std::string>> expected;
  double rtol = 1e-4, atol = 1e-5;

  /// The value of the last argument "FLAG=VALUE".
  std::optional<std::string_view> findArgument(std::string_view flag) const;
};

/// "plugin", "pipeline", "model" or "model_test".
std::string_view getRuleName(Target::Kind kind);

/// A failure's message is the whole report.
class Project {
public:
  /// Reads files from the disk, and prints to standard output.
  static starlark::Host getSystemHost();

  /// The flags must outlive the project. The rules become the host's functions.
  Result<> read(const std::string &path, std::span<const cli::Flag> modelFlags,
                starlark::Host host = getSystemHost());

  /// The named targets, or else all, with what they need, in an order in which
  /// they can be built. Pipelines are left out, as they do nothing.
  Result<std::vector<const Target *>>
  select(std::span<const std::string> names) const;

  /// For the rules. Throws if the name is taken.
  Target &add(Target::Kind kind, const std::string &name,
              const starlark::Trace &trace);

private:
  Result<Target *> find(const Reference &reference, Target::Kind kind);
  Result<std::vector<Setting>> collectSettings(const Target &target);
  Result<> linkLibrary(Target &library, bool shared);
  Result<> linkModel(Target &model);
  Result<> linkTest(Target &test);

  /// Owns the text that traces point to.
  std::unique_ptr<starlark::Interpreter> interpreter;
  std::deque<Target> targets;
  std::map<std::string, Target *> byName;
};

/// The functions that declare targets.
starlark::Natives getRules(Project &project,
                           std::span<const cli::Flag> modelFlags);

/// The function `glob`.
starlark::Value glob(starlark::Call &call);

} // namespace tenon::build

#endif // TENON_LIB_BUILD_PROJECT_H
