// The convert command: compile, under the flags of MindSpore Lite's converter.

#include "CompileCommands.h"
#include "tenon/Pipeline/Compile.h"
#include "llvm/ADT/StringExtras.h"

using namespace tenon;
using namespace tenon::driver;

/// Takes "a:1,32,32,4;b:1,64".
static Result<> addInputShapes(ImportRequest &source, StringRef text) {
  for (StringRef item : llvm::split(text, ';')) {
    if (item.trim().empty())
      continue;
    // TensorFlow's names have colons of their own.
    auto [name, extents] = item.rsplit(':');
    Failure wrong("expected NAME:1,3,224,224, but got '", item.str(), "'");
    if (extents.empty())
      return wrong;
    InputShape &shape = source.inputShapes.emplace_back();
    shape.name = name.trim();
    for (StringRef extent : llvm::split(extents, ',')) {
      int64_t size = 0;
      if (extent.trim().getAsInteger(10, size) || size < -1)
        return wrong;
      shape.dimensions.push_back(size < 0 ? Dimension{} : Dimension{size});
    }
  }
  return {};
}

int driver::convertMain(Arguments arguments) {
  using cli::Occurs;
  CommandOptions options;
  std::string output;
  cli::Command command{
      "tenon convert",
      {},
      "Does what `tenon compile` does, with the flags of MindSpore Lite's "
      "converter_lite.",
      {{"--fmk", "FORMAT", "The model's format, such as ONNX.",
        cli::setString(options.source.format), Occurs::Required},
       {"--modelFile", "FILE", "The model.",
        cli::setString(options.source.path, cli::Kind::InputPath),
        Occurs::Required},
       {"--outputFile", "FILE", "The output, which gains the ending .tenon.",
        cli::setString(output, cli::Kind::OutputPath), Occurs::Required},
       {"--weightFile", "FILE",
        "The weights, for a format that keeps them in a second file.",
        cli::setString(options.source.weightsPath, cli::Kind::InputPath)},
       {"--configFile", "FILE",
        "A converter.cfg, which names plugins and turns fusions off.",
        cli::setString(options.configPath, cli::Kind::InputPath)},
       {"--inputShape",
        "NAME:1,3,...;...",
        "Set the shapes of inputs. -1 is a dynamic extent.",
        {{cli::Kind::Text},
         [&](std::string_view text) {
           return addInputShapes(options.source, text);
         }}}},
      {"tenon convert --fmk=ONNX --modelFile=add.onnx --outputFile=add",
       "tenon convert --fmk=ONNX --modelFile=add.onnx "
       "--configFile=converter.cfg --outputFile=add"}};
  for (cli::Flag &flag : getCompileFlags(options))
    if (!llvm::is_contained({"--format", "--weights", "--config"}, flag.name))
      command.flags.push_back(std::move(flag));
  if (std::optional<int> status =
          cli::parseArguments(command, arguments).exitStatus)
    return *status;
  if (output.ends_with('/'))
    return cli::reportUsageError(command.name,
                                 "--outputFile must name a file, but '" +
                                     output + "' is a folder");
  if (!output.ends_with(".tenon"))
    output += ".tenon";

  std::unique_ptr<MLIRContext> context = createContext();
  if (int status = prepareContext(*context, command, options))
    return status;
  return compileToFile(*context, options, output);
}
