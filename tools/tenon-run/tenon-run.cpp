// Runs and times compiled models, with the runtime alone.

#include "tenon/Runner/Main.h"
#include "tenon/Runner/RunCommands.h"

#include <cstdio>

using namespace tenon::cli;

namespace {

int withModel(Command command, std::span<const std::string> arguments,
              const std::function<int(const ModelSource &)> &use) {
  ModelSource source;
  command.flags.push_back(pluginFlag(source.plugins));
  command.flags.push_back(mapFileFlag(source.mapFile));
  command.flags.push_back(deviceFlag(source.device));
  ParsedArguments parsed = parseArguments(command, arguments);
  if (parsed.exitStatus)
    return *parsed.exitStatus;
  source.path = parsed.operands[0];
  return use(source);
}

int bench(std::span<const std::string> arguments) {
  BenchOptions options;
  return withModel(
      benchCommand("tenon-run bench", options), arguments,
      [&](const auto &model) { return benchModel(model, options); });
}

int run(std::span<const std::string> arguments) {
  RunOptions options;
  Command command = runCommand("tenon-run", options);
  command.description +=
      " MODEL is a .tenon file, which 'tenon compile' makes. To time it "
      "instead, see 'tenon-run bench --help'.";
  return withModel(command, arguments,
                   [&](const auto &model) { return runModel(model, options); });
}

int dispatch(std::span<const std::string> arguments) {
  std::string first = arguments.empty() ? "" : arguments[0];
  if (first == "--version") {
    std::printf("tenon-run %s\n", tenon_version());
    return exitSuccess;
  }
  if (first == "bench")
    return bench(arguments.subspan(1));
  return run(arguments.subspan(first == "run" ? 1 : 0));
}

} // namespace

int main(int argc, char **argv) {
  return runMain("tenon-run", argc, argv, dispatch);
}
