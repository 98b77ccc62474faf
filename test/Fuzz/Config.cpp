// Reads the input as a converter.cfg, and applies it. No plugin is loaded.

#include "tenon/Pipeline/Config.h"

#include "Fuzz.h"
#include "tenon/Pipeline/Compile.h"

using namespace tenon;

bool fuzz::tryInput(std::string_view bytes) {
  static const std::unique_ptr<MLIRContext> context = createContext();
  static const std::string plugin = writeScratchFile("beside.so", "");
  auto refuse = [](std::string_view message) {
    require(message.starts_with("line ") || message.starts_with("the file "),
            "an error to give its line");
    return false;
  };

  Result<ConverterConfig> config =
      ConverterConfig::read(writeScratchFile("converter.cfg", bytes));
  if (!config)
    return refuse(config.message());
  CompileOptions options;
  config->addPlugins(options);
  for (const std::string &name : options.plugins)
    require(!name.empty() && name.find('\0') == std::string::npos,
            "a plugin's name to reach the system whole");
  const Registry &registry = Registry::get(context.get());
  if (Result<> chosen = config->chooseFusions(options, registry); !chosen)
    return refuse(chosen.message());
  for (const std::string &name : options.skip)
    require(registry.fusions.find(name), "only known fusions to be skipped");
  return true;
}
