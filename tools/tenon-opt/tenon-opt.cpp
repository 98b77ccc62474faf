// Runs any of Tenon's passes, and those of plugins, on a file of MLIR.

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "tenon/Commands/Console.h"
#include "tenon/Pipeline/Compile.h"
#include "tenon/Pipeline/Registration.h"
#include "tenon/Plugin/Loader.h"
#include "tenon/Plugin/MLIRPlugins.h"
#include "tenon/Plugin/PassFlags.h"
#include "llvm/Support/CommandLine.h"

using namespace tenon;

namespace tenon {
// In test/lib.
void registerTestPasses();
} // namespace tenon

static std::vector<std::string> plugins;
/// For --help alone.
static llvm::cl::list<std::string, decltype(plugins)>
    pluginFlag("plugin", llvm::cl::desc("Load this plugin of either kind"),
               llvm::cl::value_desc("LIB"), llvm::cl::location(plugins));

/// Moves the plugins out of `arguments`, since their passes must be flags by
/// the time that those are parsed. MLIR's two flags keep those that are not
/// Tenon's.
static void takePlugins(std::vector<char *> &arguments) {
  for (auto word = arguments.begin() + 1; word != arguments.end();) {
    auto [flag, value] = StringRef(*word).split('=');
    auto end = word + 1;
    if (flag == *word && end != arguments.end())
      value = *end++;
    bool isFlag = flag.consume_front("--") || flag.consume_front("-");
    bool isUpstream =
        flag == "load-dialect-plugin" || flag == "load-pass-plugin";
    if (isFlag && !value.empty() &&
        (flag == "plugin" ||
         (isUpstream && readMLIRPluginBuild(value.str())))) {
      plugins.push_back(value.str());
      word = arguments.erase(word, end);
    } else {
      ++word;
    }
  }
}

int main(int argc, char **argv) {
  // MlirOptMain makes the context, and this flag is the only say we have in it.
  std::string oneThread = "--mlir-disable-threading";
  std::vector<char *> arguments(argv, argv + argc);
  arguments.insert(arguments.begin() + 1, oneThread.data());
  takePlugins(arguments);

  PluginActivity::reportCrashes();
  // This context tells what the plugins have, before there is one to run in.
  std::unique_ptr<MLIRContext> model = createContext();
  if (driver::Console console(*model, "tenon-opt");
      failed(loadPlugins(*model, plugins)))
    return EXIT_FAILURE;
  registerWholePipeline(Registry::get(model.get()));
  registerTestPasses();
  registerPassFlags(Registry::get(model.get()));

  DialectRegistry dialects;
  model->getDialectRegistry().appendTo(dialects);
  dialects.addExtension(+[](MLIRContext *context, func::FuncDialect *) {
    // MlirOptMain has put LLVM's handlers first.
    PluginActivity::reportCrashes();
    ScopedDiagnosticHandler alreadyShown(context, [](Diagnostic &) {});
    (void)loadPlugins(*context, plugins);
  });
  return asMainReturnCode(MlirOptMain(
      static_cast<int>(arguments.size()), arguments.data(),
      "Runs Tenon's passes on a file of MLIR.\n\n"
      "EXAMPLES:\n"
      "  tenon-translate model.onnx | tenon-opt --tenon-infer-shapes\n"
      "  tenon-opt model.mlir --tenon-pipeline='O0 target=x86-64-v3'\n"
      "  tenon-opt model.mlir --plugin libacme.so --acme-lower\n"
      "  tenon-opt model.mlir "
      "--pass-pipeline=\"$(tenon compile model.onnx --print-pipeline)\"\n",
      dialects));
}
