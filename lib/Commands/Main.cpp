// Picks the command.

#include "tenon/Commands/Main.h"

#include "Commands.h"
#include "tenon/Support/Suggest.h"
#include "llvm/Support/FormatVariadic.h"

#include <cstdio>

using namespace tenon;
using namespace tenon::driver;

namespace {
struct Subcommand {
  const char *name, *summary;
  int (*main)(Arguments);
};
} // namespace

static constexpr Subcommand subcommands[] = {
    {"compile", "Compile a model into a .tenon file", compileMain},
    {"run", "Run a model on tensor files", runMain},
    {"bench", "Time a model", benchMain},
    {"inspect", "Show a model's inputs, outputs, ops and kernels", inspectMain},
    {"check", "List all that stops a model from being imported", checkMain},
    {"run-op", "Run one node, and compare it with a reference", runOpMain},
    {"convert", "Compile, with the flags of MindSpore Lite's converter",
     convertMain},
    {"build", "Build the targets of a Tenonfile", buildMain},
    {"test", "Build them, and run their tests", testMain},
    {"clean", "Remove what they built", cleanMain},
    {"new", "Start a plugin or a dialect", newMain}};

void driver::addSourceFlags(cli::Command &command, std::vector<cli::Flag> flags,
                            std::string &used) {
  for (cli::Flag &flag : flags) {
    // A compiled model needs plugins too, for their kernels.
    if (flag.getType().kind != cli::Kind::Plugin)
      flag.action =
          flag.action.then([&used, name = flag.name] { used = name; });
    command.flags.push_back(std::move(flag));
  }
}

int driver::refuseSourceFlag(const cli::Command &command,
                             const std::string &flag, const std::string &path) {
  return cli::reportUsageError(command.name,
                               joinText(flag, " is for source models, but '",
                                        path, "' is already compiled"));
}

void driver::print(std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
}

static void printOverview() {
  print("Usage: tenon COMMAND [MODEL] [FLAG...]\n\n"
        "Compiles neural networks into native code, and runs them.\n\n"
        "Commands:\n");
  for (const Subcommand &command : subcommands)
    print(llvm::formatv("  {0,-9}{1}\n", command.name, command.summary).str());
  print("\nFlags:\n"
        "  -h, --help  Show this text; `tenon COMMAND --help` explains a "
        "command\n"
        "  --version   Show the version\n\n"
        "Examples:\n"
        "  tenon check model.onnx\n"
        "  tenon compile model.onnx\n"
        "  tenon run model.tenon --input x.npy --output-dir out\n"
        "  tenon bench model.tenon --threads 2\n\n"
        "The exit status is 0 for success, 1 for an error in a model or file, "
        "and 2\nfor wrong usage.\n");
}

int tenon::runDriver(Arguments arguments) {
  if (arguments.empty())
    return cli::reportUsageError("tenon", "a command is needed");
  const std::string &name = arguments.front();
  if (name == "help" && arguments.size() > 1)
    return runDriver(std::vector<std::string>{arguments[1], "--help"});
  if (name == "help" || name == "--help" || name == "-h") {
    printOverview();
    return cli::exitSuccess;
  }
  if (name == "--version") {
    print("tenon " TENON_VERSION "\n");
    return cli::exitSuccess;
  }

  std::vector<std::string> names{"--help", "--version"};
  for (const Subcommand &command : subcommands) {
    if (name == command.name)
      return command.main(arguments.subspan(1));
    names.emplace_back(command.name);
  }
  return cli::reportUsageError(
      "tenon", joinText("unknown command '", name, "'", suggest(name, names)));
}
