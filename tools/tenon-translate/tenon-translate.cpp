// Prints a model as the nn module that the compiler starts from.

#include "mlir/IR/AsmState.h"
#include "tenon/Commands/Console.h"
#include "tenon/Frontend/Frontend.h"
#include "tenon/Frontend/ImportFlags.h"
#include "tenon/Plugin/Loader.h"
#include "tenon/Runner/Main.h"
#include "tenon/Runner/RunCommands.h"
#include "tenon/Support/Files.h"

#include <cstdio>

using namespace tenon;

static int translate(std::span<const std::string> arguments) {
  ImportRequest request;
  std::string output = "-";
  bool noLocations = false;
  cli::Command command{
      "tenon-translate",
      {"MODEL"},
      "Imports a model and prints it in the nn dialect, weights included, as "
      "text that tenon-opt reads.",
      {{"-o", "OUT", "The file to write, in place of standard output.",
        cli::setString(output, cli::Kind::OutputPath)},
       {"--no-locations", "", "Leave out the source node of each op.",
        cli::setTrue(noLocations)},
       {"--import-onnx",
        "",
        "The same as --format onnx.",
        {{cli::Kind::Switch},
         [&](std::string_view) {
           return cli::setString(request.format)("onnx");
         }}}},
      {"tenon-translate model.onnx -o model.mlir",
       "tenon-translate model.onnx --input-shape image=1x3x224x224 --outputs "
       "features"}};
  llvm::append_range(command.flags, getImportFlags(request));
  std::vector<std::string> plugins;
  command.flags.push_back(cli::pluginFlag(plugins));
  cli::ParsedArguments parsed = cli::parseArguments(command, arguments);
  if (parsed.exitStatus)
    return *parsed.exitStatus;
  request.path = parsed.operands[0] == "-" ? "/dev/stdin" : parsed.operands[0];

  MLIRContext context(MLIRContext::Threading::DISABLED);
  driver::Console console(context, request.path);
  registerBuiltinFrontends(Registry::get(&context));
  if (failed(loadPlugins(context, plugins)))
    return cli::exitFailure;
  if (Result<> checked = checkFormat(request.format, Registry::get(&context));
      !checked)
    return cli::reportUsageError(command.name, checked.message());
  OwningOpRef<ModuleOp> module = importModel(context, request);
  if (!module)
    return cli::exitFailure;

  std::string text;
  llvm::raw_string_ostream stream(text);
  AsmState state(*module, OpPrintingFlags().enableDebugInfo(!noLocations));
  module->print(stream, state);
  stream << '\n';
  if (output == "-")
    std::fwrite(text.data(), 1, text.size(), stdout);
  else if (Result<> written = writeFile(output, text); !written)
    return cli::reportError(output, written.message());
  return cli::exitSuccess;
}

int main(int argc, char **argv) {
  return cli::runMain("tenon-translate", argc, argv, translate);
}
