// Runs the steps of `tenon compile` inside another program.

#include "tenon/Commands/Embedding.h"

#include "CompileCommands.h"
#include "tenon/Build/Reuse.h"
#include "tenon/Commands/Console.h"
#include "tenon/Frontend/Frontend.h"
#include "tenon/Plugin/Embedded.h"
#include "tenon/Plugin/MLIRPlugins.h"
#include "tenon/Support/Messages.h"

#include <dlfcn.h>

using namespace tenon;
using namespace tenon::driver;

std::vector<cli::Flag> driver::describeCompileFlags() {
  CommandOptions options;
  std::vector<cli::Flag> flags = getCompileFlags(options);
  for (cli::Flag &flag : flags)
    flag.action = {flag.getType(), nullptr};
  return flags;
}

/// An MLIR plugin links to nothing, and a host such as Python keeps the symbols
/// of the library that has the compiler to itself.
static void shareSymbols() {
  if (Dl_info own; dladdr(reinterpret_cast<void *>(shareSymbols), &own))
    dlopen(own.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
}

static void compile(const EmbeddedRequest &request, const cli::Command &command,
                    CommandOptions &options, EmbeddedResult &result) {
  options.source.path = request.path;
  llvm::append_range(options.source.frozenInputs, request.frozenInputs);
  stopWithoutRanks(options.source, result.declared);
  if (llvm::any_of(options.plugins, readMLIRPluginBuild))
    shareSymbols();

  Result<MappedBytes> file =
      request.content ? MappedBytes() : openModel(request.path);
  if (!file)
    return (void)cli::reportError(request.path, file.message());
  options.source.content = request.content.value_or(file->view());

  std::unique_ptr<MLIRContext> context = createContext();
  {
    Console console(*context, "tenon");
    for (const auto &[name, extensions] : request.plugins)
      if (failed(addEmbeddedPlugin(*context, name, extensions)))
        return;
  }
  if (compileInMemory(*context, command, options, *file) == cli::exitSuccess)
    result.file = std::move(*file);
  for (const auto &row : Registry::get(context.get()).plugins.getRows())
    result.libraries.push_back(row.key);
}

static bool canUseCache(const EmbeddedRequest &request,
                        const CommandOptions &options) {
  bool hasDataInMemory = request.content || !request.frozenInputs.empty() ||
                         !request.plugins.empty();
  bool reports = !options.dumpFolder.empty() || options.reportFusions ||
                 options.verify || !options.precision.calibration.empty() ||
                 !options.precision.save.empty();
  return !request.cacheFolder.empty() && !hasDataInMemory && !reports;
}

static void run(const EmbeddedRequest &request, EmbeddedResult &result) {
  CommandOptions options;
  cli::Command command{"tenon compile", {}, "", getCompileFlags(options)};
  if (cli::parseArguments(command, request.flags).exitStatus)
    return;
  if (!canUseCache(request, options))
    return compile(request, command, options, result);

  constexpr uint64_t cacheBytes = uint64_t{4} << 30;
  std::vector<std::string> arguments = request.flags;
  arguments.push_back(request.path);
  result.file =
      build::reuseOrCompile(request.cacheFolder, cacheBytes, arguments, [&] {
        compile(request, command, options, result);
        return std::move(result.file);
      });
}

EmbeddedResult driver::compileEmbedded(const EmbeddedRequest &request) {
  EmbeddedResult result;
  cli::MessageCapture capture;
  run(request, result);
  result.messages = std::move(capture.messages);
  std::fflush(stdout);
  return result;
}
