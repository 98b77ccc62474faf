// Runs the input as a Tenonfile, up to the list of targets. None is built, so
// gates see a fixed model, and `load` reads no file.

#include "Build/Gates.h"
#include "Commands/CompileCommands.h"
#include "Fuzz.h"

#include <filesystem>

using namespace tenon;
namespace fs = std::filesystem;

namespace {

/// What a run prints and declares, and then its error.
struct Transcript {
  std::string printed, error;
  bool operator==(const Transcript &) const = default;
};

constexpr const char *modelViews = R"([{"ops": {"relu": 1}, "arena_bytes": 64,
  "nodes": [{"name": "a", "op": "relu", "outputs": [{"shape": [1, "n"]}]}]}])";

Transcript interpret(std::string_view text) {
  Transcript transcript;
  auto read = [&](const std::string &path) -> Result<std::string> {
    if (path == "Tenonfile")
      return std::string(text);
    if (path == "a.tenonrc")
      return std::string("items = [1]\ndef add(x): items.append(x)\n");
    return Failure("there is no such file");
  };
  auto print = [&](const std::string &line) { transcript.printed += line; };
  driver::CommandOptions options;
  std::vector<cli::Flag> flags = driver::getCompileFlags(options);
  flags.push_back(driver::getEmitFlag(options));

  build::Project project;
  Result<> ran =
      project.read("Tenonfile", flags, {read, print, {}, /*maxSteps=*/5000});
  if (!ran) {
    transcript.error = ran.message();
    return transcript;
  }
  Result<std::vector<const build::Target *>> targets = project.select({});
  for (const build::Target *target : *targets) {
    for (const std::string &output : target->getOutputs())
      fuzz::require(*fs::path(output).lexically_normal().begin() ==
                        build::outputFolder,
                    "each output to be in the output folder");
    fuzz::require(static_cast<bool>(project.select({&target->name, 1})),
                  "each target to be found by its name");
    for (const std::string &argument : target->arguments)
      print(argument);
    print(target->command.text);
    build::Facts views;
    for (const build::GateUse &use : target->gates)
      views[use.stage] = modelViews;
    if (Result<> passed =
            build::checkGates(project.getInterpreter(), *target, views);
        !passed)
      transcript.error = passed.message();
  }
  return transcript;
}

std::string toWindows(std::string_view text) {
  std::string converted =
      text.starts_with("\xEF\xBB\xBF") ? "" : "\xEF\xBB\xBF";
  for (char c : text) {
    if (c == '\n' && !converted.ends_with('\r'))
      converted += '\r';
    converted += c;
  }
  return converted;
}

} // namespace

bool fuzz::tryInput(std::string_view bytes) {
  // This is all that `glob` sees.
  static const fs::path folder =
      fs::path(writeScratchFile("a.onnx", "")).parent_path();
  fs::create_directory(folder / "more");
  fs::path before = fs::current_path();
  fs::current_path(folder);

  Transcript transcript = interpret(bytes);
  require(transcript.error.empty() ||
              (StringRef(transcript.error).contains(": error: ") &&
               StringRef(transcript.error).contains('^')),
          "an error to show its place");
  require(transcript == interpret(toWindows(bytes)),
          "CRLF and a byte order mark to change nothing");
  fs::current_path(before);
  return transcript.error.empty();
}
