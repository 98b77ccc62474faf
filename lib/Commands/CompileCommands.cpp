// The commands that compile: compile, run and bench.

#include "CompileCommands.h"

#include "GivenSignature.h"
#include "tenon/Build/Reuse.h"
#include "tenon/Commands/Console.h"
#include "tenon/Dialect/NN/Precision.h"
#include "tenon/Dialect/NN/Weights.h"
#include "tenon/Format/ModelWriter.h"
#include "tenon/Frontend/Frontend.h"
#include "tenon/Frontend/ImportFlags.h"
#include "tenon/Frontend/Portable.h"
#include "tenon/Pipeline/Compile.h"
#include "tenon/Pipeline/Config.h"
#include "tenon/Plugin/Loader.h"
#include "tenon/Registry/Backend.h"
#include "tenon/Runner/RunCommands.h"
#include "tenon/Standalone/Library.h"
#include "tenon/Support/Messages.h"
#include "tenon/Target/CPU/Target.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace tenon;
using namespace tenon::driver;
namespace fs = llvm::sys::fs;

/// Takes "[STAGE=]PIPELINE".
static Result<> addStagePasses(CompileOptions &options, StringRef text) {
  StringRef name = getStageName(Stage::BeforeInferShape), pipeline = text;
  // Any later "=" belongs to a pass's options.
  size_t mark = text.find_first_of("={(");
  if (mark != StringRef::npos && text[mark] == '=')
    std::tie(name, pipeline) = text.split('=');
  Result<std::optional<Stage>> parsed = parseStage(name);
  if (!parsed)
    return parsed.failure();
  if (std::optional<Stage> stage = *parsed)
    options.addPasses(*stage, pipeline);
  else
    cli::printMessage("tenon: warning: " + describeIdleStage(name) + "\n");
  return {};
}

/// Takes "NAME:AFTER[=PIPELINE]".
static Result<> addExtraStage(CompileOptions &options, StringRef text) {
  auto [place, pipeline] = text.split('=');
  if (!place.contains(':'))
    return Failure("expected NAME:AFTER=PIPELINE, but got '", text.str(), "'");
  auto [name, after] = place.split(':');
  return options.addStage(name, after, pipeline);
}

static std::vector<cli::Flag> getPrecisionFlags(PrecisionOptions &options) {
  auto setWord = [](std::string &variable, ArrayRef<StringLiteral> words) {
    return cli::chooseAmong(
        std::vector<std::string>(words.begin(), words.end()),
        [&variable, words](size_t index) { variable = words[index]; });
  };
  auto setBudget = [&options](std::string_view text) -> Result<> {
    if (!llvm::to_float(text, options.maxError) ||
        !(options.maxError > 0 && options.maxError < 1))
      return Failure(
          "expected a number above 0 and below 1, such as 0.02, but got '",
          text, "'");
    return {};
  };
  return {
      {"--precision", "TYPE",
       "The arithmetic of matmuls and convolutions: float32 (the default), "
       "int16, bfloat16 or int8.",
       setWord(options.arithmetic, nn::precisionNames)},
      {"--weight-type", "TYPE",
       "Store their weights, and embedding tables, as float16, int8 or int4.",
       setWord(options.weightType, weightTypeNames)},
      {"--max-error",
       "E",
       "Give each layer the fastest precision that keeps every float output "
       "within this relative Euclidean "
       "distance of float32's.",
       {{cli::Kind::Text}, setBudget}},
      {"--calibration", "[NAME=]FILE",
       "Samples of the inputs, for --max-error and for the scales of int8. An "
       ".npz file holds one sample.",
       cli::appendString(options.calibration,
                         {cli::Kind::Sample, cli::Form::Map}),
       cli::Occurs::List},
      {"--save-layer-precisions", "FILE",
       "Write each layer's precision and calibrated range, as text.",
       cli::setString(options.save, cli::Kind::OutputPath)},
      {"--layer-precisions", "FILE",
       "Take each layer's precision from such a file.",
       cli::setString(options.stored, cli::Kind::InputPath)}};
}

std::vector<cli::Flag> driver::getCompileFlags(CommandOptions &options) {
  using cli::Occurs;
  auto addPasses = [&](std::string_view value) {
    return addStagePasses(options, value);
  };
  auto addPin = [&](std::string_view value) -> Result<> {
    auto [node, device] = cli::splitAssignment(value);
    if (!node || node->empty())
      return Failure("expected NODE=DEVICE, but got '", value, "'");
    options.pins[*node] = device;
    return {};
  };
  std::vector<cli::Flag> flags = getImportFlags(options.source);
  llvm::append_range(flags, getPrecisionFlags(options.precision));
  flags.insert(
      flags.end(),
      {{"--target", "T,...",
        "host (the default), " + cpu::listTargets() +
            ", opencl, cuda or a plugin's back end. Of several, the runtime "
            "picks the best that its machine can run. portable stores the "
            "graph, so that the file can be compiled again.",
        cli::setList(options.targets), Occurs::Optional, "targets"},
       {"-O0", "", "Generate plain loops, with no folding, fusion or tuning.",
        cli::setFalse(options.tuned)},
       {"--disable-fusion", "", "Turn off every fusion.",
        cli::setTrue(options.disableFusion)},
       {"--report-fusions", "",
        "List the fusions that fired, and those that nearly did, with the "
        "node and the reason.",
        cli::setTrue(options.reportFusions)},
       {"--skip", "NAME,...", "Leave out these fusions and optional passes.",
        cli::appendList(options.skip), Occurs::Repeated},
       {"--pass",
        "[STAGE=]PIPELINE",
        "Run these passes at a stage: before-infer-shape (the default), "
        "after-infer-shape, after-fusion, after-optimize or "
        "after-stream-assignment.",
        {{cli::Kind::Pipeline, cli::Form::Map}, addPasses},
        Occurs::Repeated,
        "stages"},
       {"--streams", "N",
        "Spread the kernels over at most N streams. The default is 1 for a "
        "CPU and 4 for an accelerator.",
        cli::setInteger(options.streams, 1, maxStreams)},
       {"--dump-ir", "DIR",
        "Write the IR as imported and after each pass, in numbered files.",
        cli::setString(options.dumpFolder, cli::Kind::OutputPath)},
       cli::pluginFlag(options.plugins),
       {"--config", "FILE",
        "A converter.cfg, which names plugins and turns fusions off.",
        cli::setString(options.configPath, cli::Kind::InputPath)},
       {"--tuning", "FILE",
        "Use the tiles and blocks that `tenon compile --tune` stored.",
        cli::setString(options.tuningPath, cli::Kind::InputPath)},
       {"--verify", "",
        "Run the graph at each gate, and the code at the end. Name the pass or "
        "kernel that changes the outputs.",
        cli::setTrue(options.verify)},
       {"--input", "[NAME=]FILE",
        "An input for --verify, in place of seeded ones. Give it again for a "
        "further sample.",
        cli::appendString(options.verifyInputs,
                          {cli::Kind::Sample, cli::Form::Map}),
        Occurs::Repeated, "inputs"},
       {"--verify-dir", "DIR",
        "Where --verify writes the reproducer of a mismatch. The default is a "
        "temporary file.",
        cli::setString(options.verifyFolder, cli::Kind::OutputPath)},
       {"--no-fallback", "",
        "Refuse an op that the accelerator cannot run, where otherwise it runs "
        "on the CPU.",
        cli::setTrue(options.noFallback)},
       {"--place",
        "NODE=DEVICE",
        "Run a node on cpu, or on the target's accelerator.",
        {{cli::Kind::Text, cli::Form::Map}, addPin},
        Occurs::Repeated}});
  return flags;
}

int driver::prepareContext(MLIRContext &context, const cli::Command &command,
                           CommandOptions &options) {
  Result<ConverterConfig> config =
      options.configPath.empty() ? ConverterConfig()
                                 : ConverterConfig::read(options.configPath);
  if (!config)
    return cli::reportError(options.configPath, config.message());
  config->addPlugins(options);
  if (int status = readTuning(options))
    return status;
  if (options.precision.arithmetic == nn::getName(nn::Precision::BFloat16))
    std::ranges::replace(options.targets, "host",
                         cpu::findHostWith("avx512bf16").str());
  Console console(context, "tenon");
  if (failed(loadPlugins(context, options.plugins)))
    return cli::exitFailure;
  const Registry &registry = Registry::get(&context);
  if (Result<> chosen = config->chooseFusions(options, registry); !chosen)
    return cli::reportError(options.configPath, chosen.message());
  if (Result<> checked = checkOptions(options, registry); !checked)
    return cli::reportUsageError(command.name, checked.message());
  return cli::exitSuccess;
}

//===----------------------------------------------------------------------===//
// compile
//===----------------------------------------------------------------------===//

cli::Flag driver::getEmitFlag(CompileOptions &options) {
  return {"--emit", "KIND",
          "model (the default), shared or static for a library with a C "
          "header, mlir for the IR after the last pass, or asm.",
          cli::setChoice(options.emit, {{"model", EmitKind::Model},
                                        {"shared", EmitKind::Shared},
                                        {"static", EmitKind::Static},
                                        {"mlir", EmitKind::Mlir},
                                        {"asm", EmitKind::Assembly}})};
}

static std::string getDefaultOutput(const CompileOptions &options,
                                    const Registry &registry) {
  SmallString<128> path(options.source.path);
  if (isLibrary(options.emit)) {
    llvm::sys::path::remove_filename(path);
    llvm::sys::path::append(
        path, "lib" + llvm::sys::path::stem(options.source.path) +
                  (options.emit == EmitKind::Shared ? ".so" : ".a"));
    return std::string(path);
  }
  StringRef extension = options.emit == EmitKind::Model  ? "tenon"
                        : options.emit == EmitKind::Mlir ? "mlir"
                                                         : "s";
  if (Result<TargetName> target =
          parseTarget(options.targets.front(), registry);
      options.emit == EmitKind::Assembly && target && target->accelerator)
    extension = target->accelerator->extension;
  llvm::sys::path::replace_extension(path, extension);
  return std::string(path);
}

/// Whether a file at the default output's path is one that Tenon wrote. The
/// user may have sources or a plugin of that name, and has not asked to replace
/// them.
static bool isEarlierOutput(const std::string &path, EmitKind kind) {
  std::vector<std::string> marks{"tenon_main", "nn.name", "Generated by Tenon",
                                 "Generated by LLVM NVPTX"};
  if (Result<LibraryNames> names = nameLibrary(path); names && isLibrary(kind))
    marks = {names->prefix + "_session_memory_bytes"};
  Result<MappedBytes> file = MappedBytes::open(path);
  return file && llvm::any_of(marks, [&](StringRef mark) {
           return StringRef(file->view()).contains(mark);
         });
}

/// Finds what makes `path` unfit for the output.
static Result<> checkFile(const std::string &path,
                          const CommandOptions &options) {
  if (path == "-")
    return {};
  const ImportRequest &source = options.source;
  std::vector<std::string> inputs{source.path, source.weightsPath,
                                  options.configPath, options.tuningPath};
  llvm::append_range(inputs, options.plugins);
  llvm::append_range(inputs, *source.dataFiles);
  for (const FrozenInput &frozen : source.frozenInputs)
    inputs.push_back(frozen.path);
  for (const std::string &input : inputs)
    if (fs::is_regular_file(input) && fs::equivalent(input, path))
      return Failure("the output would replace the input '", input,
                     "'; name another file");
  if (fs::is_directory(path))
    return Failure("the output must be a file, but this is a folder");
  StringRef folder = llvm::sys::path::parent_path(path);
  if (!folder.empty() && !fs::is_directory(folder))
    return Failure("there is no folder '", folder.str(), "'");
  return {};
}

static Result<> checkOutput(const std::string &path,
                            const CommandOptions &options) {
  if (Result<> checked = checkFile(path, options);
      !checked || !isLibrary(options.emit))
    return checked;
  Result<LibraryNames> names = nameLibrary(path);
  if (!names)
    return names.failure();
  if (Result<> checked = checkFile(names->header, options); !checked)
    return Failure("its header '", names->header, "': ", checked.message());
  return checkOldHeader(names->header);
}

static Result<> writeOutput(const Compilation &result, EmitKind kind,
                            const std::string &path) {
  if (isLibrary(kind))
    return writeLibrary(result.model, kind == EmitKind::Shared, path);
  if (path != "-")
    return kind == EmitKind::Model ? writeModelFile(result.model, path)
                                   : writeFile(path, result.text);
  if (kind != EmitKind::Model) {
    print(result.text);
    return {};
  }
  Result<MappedBytes> bytes = writeModelToMemory(result.model);
  if (!bytes)
    return bytes.failure();
  print(bytes->view());
  return {};
}

int driver::compileToFile(MLIRContext &context, CommandOptions options,
                          const std::string &output, PipelineRunner runner) {
  std::optional<Console> console(std::in_place, context, options.source.path);
  auto failOutput = [&](const std::string &message) {
    console.reset();
    return cli::reportError(output, message);
  };
  Result<MappedBytes> file = openModel(options.source.path);
  if (!file)
    return console->fail(file.message());
  if (!findUses(file->view()).hasGraph)
    return console->fail("this model is already compiled; give its source");
  options.source.content = file->view();
  std::vector<std::string> dataFiles;
  options.source.dataFiles = &dataFiles;
  // Once before a long compilation, and again when the data files are known.
  if (Result<> checked = checkOutput(output, options); !checked)
    return failOutput(checked.message());

  FailureOr<Compilation> result = compile(
      context, options, [&](StringRef step) { console->setStep(step); }, runner,
      &*file);
  if (failed(result))
    return cli::exitFailure;
  if (Result<> checked = checkOutput(output, options); !checked)
    return failOutput(checked.message());
  // From here on, a lack of memory must unwind to remove the temporary file.
  console.reset();
  if (Result<> written = writeOutput(*result, options.emit, output); !written)
    return failOutput(written.message());
  return cli::exitSuccess;
}

int driver::compileMain(Arguments arguments) {
  return compileWith(arguments, nullptr, nullptr);
}

int driver::compileWith(Arguments arguments, PipelineRunner runner,
                        CompileObserver *observer) {
  CommandOptions options;
  options.observer = observer;
  auto addStage = [&](std::string_view value) {
    return addExtraStage(options, value);
  };
  std::string output, tunePath, depfile;
  bool printPipeline = false;
  cli::Command command{
      "tenon compile",
      {"MODEL"},
      "Compiles a model into one .tenon file, which holds its native code and "
      "its weights. Run that file with `tenon run`, with `tenon-run` or "
      "through "
      "the runtime's C interface.",
      {{"-o", "OUT",
        "The output, or - for standard output. The default is MODEL with the "
        "ending .tenon, .mlir, .s, .cl or .ptx, or for a library, libMODEL.so "
        "or "
        "libMODEL.a.",
        cli::setString(output, cli::Kind::OutputPath)},
       getEmitFlag(options),
       {"--stage",
        "NAME:AFTER=PIPELINE",
        "Add a stage of this name after another, whose gate it has.",
        {{cli::Kind::Text}, addStage},
        cli::Occurs::Repeated},
       {"--tune", "FILE",
        "First time other tiles and blocks on this machine, and add the "
        "fastest to FILE, which --tuning reads.",
        cli::setString(tunePath, cli::Kind::OutputPath)},
       {"--depfile", "FILE",
        "Write the files that were read, as a rule for make or Ninja.",
        cli::setString(depfile, cli::Kind::OutputPath)},
       {"--print-pipeline", "",
        "Print the passes for `tenon-opt --pass-pipeline`, and do nothing "
        "else.",
        cli::setTrue(printPipeline)}},
      {"tenon compile model.onnx",
       "tenon compile model.onnx --input-shape x=1x3x224x224 -o fixed.tenon",
       "tenon compile model.onnx --target x86-64-v3,x86-64-v4",
       "tenon compile model.onnx --emit static -o libnet.a",
       "tenon compile model.onnx --pass after-fusion=cse --dump-ir ir"}};
  llvm::append_range(command.flags, getCompileFlags(options));
  cli::ParsedArguments parsed = cli::parseArguments(command, arguments);
  if (parsed.exitStatus)
    return *parsed.exitStatus;
  options.source.path = parsed.operands.front();
  if (!tunePath.empty()) {
    if (int status = tune(command, options, tunePath))
      return status;
    options.tuningPath = tunePath;
  }

  std::unique_ptr<MLIRContext> context = createContext();
  if (printPipeline) {
    if (int status = prepareContext(*context, command, options))
      return status;
    for (const std::string &target : options.targets)
      print(getPipelineText(options, target, Registry::get(context.get())) +
            "\n");
    return cli::exitSuccess;
  }
  if (output.empty()) {
    output = getDefaultOutput(options, Registry::get(context.get()));
    if (options.emit != EmitKind::Model && output != options.source.path &&
        fs::is_regular_file(output) && !isEarlierOutput(output, options.emit))
      return cli::reportError(output, "Tenon did not write this file; name the "
                                      "output with -o, even to replace it");
  }
  auto compile = [&] {
    int status = prepareContext(*context, command, options);
    return status ? status : compileToFile(*context, options, output, runner);
  };
  if (depfile.empty())
    return compile();
  std::vector outputs{output};
  if (Result<LibraryNames> names = nameLibrary(output))
    outputs.push_back(names->header);
  return build::compileWithDepfile(depfile, outputs, compile);
}

//===----------------------------------------------------------------------===//
// run and bench
//===----------------------------------------------------------------------===//

int driver::compileInMemory(MLIRContext &context, const cli::Command &command,
                            CommandOptions &options, MappedBytes &file,
                            PipelineRunner runner) {
  if (int status = prepareContext(context, command, options))
    return status;

  Console console(context, options.source.path);
  DenseSet<nn::Weight *> older(llvm::from_range, nn::getWeights(context));
  FailureOr<Compilation> result = compile(
      context, options, [&](StringRef step) { console.setStep(step); }, runner,
      &file);
  if (failed(result))
    return cli::exitFailure;
  // The copy replaces the weights that this compilation made.
  DenseMap<const char *, nn::Weight *> weights;
  for (nn::Weight *weight : nn::getWeights(context))
    if (!older.contains(weight))
      weights[weight->getBlob()->getData().data()] = weight;
  Result<MappedBytes> bytes =
      writeModelToMemory(result->model, [&](const char *copied) {
        if (nn::Weight *weight = weights.lookup(copied))
          nn::freeWeight(*weight);
      });
  if (!bytes)
    return console.fail(bytes.message());
  file = std::move(*bytes);
  return cli::exitSuccess;
}

/// `inputs` is what the command's own --input gives.
static int withModel(cli::Command command, Arguments arguments,
                     const std::vector<std::string> &inputs,
                     function_ref<int(const cli::ModelSource &)> use) {
  CommandOptions options;
  std::string sourceFlag, device;
  std::vector<cli::Flag> flags = getCompileFlags(options);
  std::erase_if(flags,
                [](const cli::Flag &flag) { return flag.name == "--input"; });
  addSourceFlags(command, std::move(flags), sourceFlag);
  bool mapFile = false;
  command.flags.push_back(cli::mapFileFlag(mapFile));
  command.flags.push_back(cli::deviceFlag(device));
  command.description += " A source model is first compiled in memory, with "
                         "the flags of `tenon compile`.";
  cli::ParsedArguments parsed = cli::parseArguments(command, arguments);
  if (parsed.exitStatus)
    return *parsed.exitStatus;
  const std::string &path = options.source.path = parsed.operands.front();
  if (options.verify)
    options.verifyInputs = inputs;
  GivenSignature given(inputs, /*keepsInputs=*/options.verify);
  options.source.completeSignature =
      std::bind_front(&GivenSignature::complete, &given);

  Result<MappedBytes> file = mapFile ? MappedBytes::map(path) : openModel(path);
  if (!file)
    return cli::reportError(path, file.message());
  options.source.content = file->view();
  if (auto [hasCode, hasGraph] = findUses(file->view());
      hasCode && (sourceFlag.empty() || !hasGraph)) {
    if (!sourceFlag.empty())
      return refuseSourceFlag(command, sourceFlag, path);
  } else if (int status =
                 compileInMemory(*createContext(), command, options, *file)) {
    return status;
  }
  return use({path, file->view(), options.plugins, mapFile, device,
              given.getInputs()});
}

int driver::runMain(Arguments arguments) {
  cli::RunOptions options;
  cli::Command command = cli::runCommand("tenon run", options);
  command.examples.emplace_back(
      "tenon run model.onnx -O0 --input x.npy --output-dir out");
  return withModel(std::move(command), arguments, options.inputs,
                   [&](const cli::ModelSource &source) {
                     return cli::runModel(source, options);
                   });
}

int driver::benchMain(Arguments arguments) {
  cli::BenchOptions options;
  cli::Command command = cli::benchCommand("tenon bench", options);
  command.examples.emplace_back(
      "tenon bench model.onnx --input-shape x=8x3x224x224");
  return withModel(std::move(command), arguments, options.inputs,
                   [&](const cli::ModelSource &source) {
                     return cli::benchModel(source, options);
                   });
}
