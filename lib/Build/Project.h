// The targets that a Tenonfile declares. Paths are relative to its folder,
// which is the current one.

#ifndef TENON_LIB_BUILD_PROJECT_H
#define TENON_LIB_BUILD_PROJECT_H

#include "Language/Interpreter.h"
#include "tenon/Support/Flags.h"

#include <deque>

namespace tenon::build {

inline constexpr std::string_view outputFolder = "tenon-out";

/// A file or a target, and the place that names it. Where either may stand, a
/// target keeps its colon.
struct Reference {
  std::string name;
  starlark::Trace trace;
};

/// One flag of `tenon compile`, with its value.
struct Setting {
  const cli::Flag *flag;
  /// Absent if it turns off what a pipeline has turned on.
  std::optional<std::string> value;
  /// What the end of the value names, if anything.
  std::optional<Reference> file;
};

struct Target;

/// A gate, as one model uses it.
struct GateUse {
  const Target *gate;
  /// Empty for the finished model.
  std::string stage;
};

/// A shell command, and the variables that it gets beyond the usual ones.
struct ShellCommand {
  std::string text;
  /// One with no value has the value that the build has.
  std::map<std::string, std::optional<std::string>> variables;
};

struct Target {
  enum Kind : uint8_t { Genrule, Plugin, Model, Test, Pipeline, Stage, Gate };
  Kind kind;
  std::string name;
  starlark::Trace trace;

  // What its rule gives.

  /// Files or targets. For a test, its inputs, which `inputNames` names.
  std::vector<Reference> sources;
  std::vector<std::string> inputNames;
  /// What plugins read.
  std::vector<Reference> data;
  /// The pipeline of a model or of a pipeline, the model of a test, the stage
  /// that a stage follows, or the stage of a gate.
  std::optional<Reference> base;
  std::vector<Setting> settings;
  std::vector<Reference> extraStages, gateLabels;
  /// Whether `library` declared this model.
  bool isLibrary = false;
  /// Whether this plugin uses MLIR's interface.
  bool usesMlir = false;
  /// For a plugin, what follows the sources when it is linked.
  std::vector<std::string> linkArguments;
  /// For a stage, a textual pipeline.
  std::string passes;
  /// For a gate.
  starlark::Value check;
  /// For a genrule, `cmd` as it was written, and its place.
  Reference script;
  ShellCommand command;

  /// For a test, an output and its file, or a model that gives it. An empty
  /// name stands for all outputs.
  struct Expectation {
    std::string output;
    Reference source;
    const Target *model = nullptr;
  };
  std::vector<Expectation> expected;
  double rtol = 1e-4, atol = 1e-5;

  // What linking adds.

  /// The arguments of the C++ compiler, of `tenon compile` or of `tenon run`.
  std::vector<std::string> arguments;
  /// The paths of `sources`.
  std::vector<std::string> sourcePaths;
  /// The files that the Tenonfile names for it, and that no target makes.
  std::vector<Reference> files;
  std::vector<const Target *> dependencies;
  std::vector<GateUse> gates;
  /// Only for a genrule, a plugin or a model.
  std::string output;
  /// A genrule's further outputs, or a library's C header.
  std::vector<std::string> companions;

  /// Whether it is built or run, and is not just a part of other targets.
  bool isAction() const { return kind <= Test; }
  std::vector<std::string> getOutputs() const;
  /// The value of the last argument "FLAG=VALUE".
  std::optional<std::string_view> findArgument(std::string_view flag) const;
};

/// Such as "model_test".
std::string_view getRuleName(Target::Kind kind);

/// Ties the targets to each other, and gives their actions in an order in which
/// they can run. A failure's message is the whole report.
Result<std::vector<const Target *>>
linkTargets(std::deque<Target> &targets,
            const std::map<std::string, Target *> &byName);

/// A failure's message is the whole report.
class Project {
public:
  /// Reads files from the disk, and prints to standard output.
  static starlark::Host getSystemHost();

  /// The flags must outlive the project. The rules become the host's functions.
  Result<> read(const std::string &path, std::span<const cli::Flag> modelFlags,
                starlark::Host host = getSystemHost());

  /// The named targets, or else all, with what they need, in an order in which
  /// they can be built. Only those with an action are among them.
  Result<std::vector<const Target *>>
  select(std::span<const std::string> names) const;

  /// For the rules. Throws if the name is taken.
  Target &add(Target::Kind kind, const std::string &name,
              const starlark::Trace &trace);

  starlark::Interpreter &getInterpreter() const { return *interpreter; }

private:
  /// Owns the text that traces point to.
  std::unique_ptr<starlark::Interpreter> interpreter;
  std::deque<Target> targets;
  std::map<std::string, Target *> byName;
  std::vector<const Target *> actions;
  bool isRead = false;
};

/// The functions that declare targets.
starlark::Natives getRules(Project &project,
                           std::span<const cli::Flag> modelFlags);

/// The function `glob`.
starlark::Value glob(starlark::Call &call);

} // namespace tenon::build

#endif // TENON_LIB_BUILD_PROJECT_H
