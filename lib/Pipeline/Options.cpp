// The order of the passes, which is written here and nowhere else.

#include "tenon/Pipeline/Options.h"

#include "Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "tenon/CodeGen/CodeGen.h"
#include "tenon/Dialect/Plan/Placement.h"
#include "tenon/Frontend/ImportFlags.h"
#include "tenon/Frontend/Portable.h"
#include "tenon/Pipeline/Registration.h"
#include "tenon/Support/Suggest.h"
#include "tenon/Transforms/ConstantFolding.h"

#include <set>

using namespace tenon;

/// The passes that `skip` may name, and that -O0 leaves out.
static constexpr StringLiteral optionalPasses[] = {
    "canonicalize",         "cse",
    "tenon-fold-constants", "tenon-fuse",
    "tenon-simplify",       "tenon-channels-last"};

/// Enough for the branches of common networks. Each stream that may overlap
/// another keeps memory from being reused.
constexpr int64_t defaultDeviceStreams = 4;

void CompileOptions::addPasses(Stage stage, StringRef pipeline) {
  std::string &passes = stagePasses[static_cast<size_t>(stage)];
  if (pipeline = pipeline.trim(); !pipeline.empty())
    passes += (passes.empty() ? "" : ",") + pipeline.str();
}

static Result<> checkTargets(const CompileOptions &options) {
  if (options.targets.empty())
    return Failure("no target is named");
  for (const std::string &target : options.targets) {
    if (target == portableTarget) {
      if (options.emit != EmitKind::Model && options.emit != EmitKind::Mlir)
        return Failure("the target 'portable' has no machine code");
    } else if (llvm::Error error = checkTarget(target))
      return Failure(llvm::toString(std::move(error)));
    if (llvm::count(options.targets, target) > 1)
      return Failure("the target '", target, "' is named twice");
    if (isLibrary(options.emit) && !splitTarget(target).device.empty())
      return Failure("a library has no driver, so its target cannot be '",
                     target, "'");
  }
  if (options.emit != EmitKind::Model && !isLibrary(options.emit) &&
      options.targets.size() > 1)
    return Failure("IR or assembly is for one target, but ",
                   options.targets.size(), " are named");
  return {};
}

static Result<> checkPins(const CompileOptions &options) {
  for (const auto &[node, device] : options.pins) {
    if (Result<> known = plan::checkDevice(device); !known)
      return Failure("cannot place '", node, "': ", known.message());
    if (device != plan::cpuDevice &&
        llvm::none_of(options.targets, [&](const std::string &target) {
          return splitTarget(target).device == device;
        }))
      return Failure("cannot place '", node, "' on ", device,
                     ", which is not a target");
  }
  return {};
}

Result<> tenon::checkOptions(const CompileOptions &options,
                             const Registry &registry) {
  if (Result<> checked = checkFormat(options.source.format, registry); !checked)
    return checked;
  if (Result<> checked = checkTargets(options); !checked)
    return checked;
  if (Result<> checked = checkPins(options); !checked)
    return checked;
  if (options.streams < 0 || options.streams > maxStreams)
    return Failure("the number of streams must be from 1 to ", maxStreams,
                   ", but it is ", options.streams);

  if (!options.verify &&
      !(options.verifyInputs.empty() && options.verifyFolder.empty()))
    return Failure("--input and --verify-dir need --verify");

  std::vector<std::string> names(std::begin(optionalPasses),
                                 std::end(optionalPasses));
  for (const auto *row : registry.fusions.getVisible())
    names.push_back(row->key);
  for (const auto &row : registry.schedule.getRows())
    names.push_back(row.entry.name);
  for (const std::string &name : options.skip) {
    if (llvm::is_contained(names, name))
      continue;
    std::string hint = suggest(name, names);
    return Failure("cannot skip '", name,
                   "', which is neither a fusion nor an optional pass",
                   hint.empty() ? "; those are " + llvm::join(names, ", ")
                                : hint);
  }

  for (const std::string &pipeline : options.stagePasses)
    if (auto passes = splitPasses(pipeline, registry); !passes)
      return passes.failure();
  return {};
}

std::string tenon::encodeOption(StringRef text) {
  std::string encoded;
  for (char c : text)
    if (llvm::isAlnum(c) || StringRef("_/.:-").contains(c))
      encoded += c;
    else
      encoded += "%" + llvm::toHex(StringRef(&c, 1));
  return encoded;
}

std::string tenon::decodeOption(StringRef encoded) {
  std::string text;
  for (; !encoded.empty(); encoded = encoded.drop_front()) {
    uint8_t byte = encoded.front();
    if (byte == '%' && encoded.size() > 2 &&
        llvm::tryGetHexFromNibbles(encoded[1], encoded[2], byte))
      encoded = encoded.drop_front(2);
    text += static_cast<char>(byte);
  }
  return text;
}

static std::string getPassList(const CompileOptions &options, StringRef target,
                               const Registry *registry) {
  auto runs = [&](StringRef name) {
    return options.tuned && !llvm::is_contained(options.skip, name);
  };
  bool fuse = options.tuned && !options.disableFusion;

  // Sorted, so that the order of the flags leaves no trace in the output.
  std::set<StringRef> fusions(options.skip.begin(), options.skip.end());
  for (StringRef name : optionalPasses)
    fusions.erase(name);
  if (registry)
    std::erase_if(
        fusions, [&](StringRef name) { return !registry->fusions.find(name); });
  std::string skip =
      fuse && !fusions.empty() ? "skip=" + llvm::join(fusions, ",") : "";
  StringRef folding = !fuse ? "count=false"
                      : fusions.contains(constantFoldingName)
                          ? "keep-nodes=true"
                          : "";

  std::vector<std::string> passes;
  auto add = [&](StringRef name, StringRef settings = "") {
    settings = settings.trim();
    if (!llvm::is_contained(optionalPasses, name) || runs(name))
      passes.push_back(settings.empty() ? name.str()
                                        : (name + "{" + settings + "}").str());
  };
  auto addStage = [&](Stage stage) {
    std::vector<std::string> list;
    if (registry)
      list = getScheduledPasses(stage, *registry);
    std::erase_if(list, [&](const std::string &name) {
      return llvm::is_contained(options.skip, name);
    });
    list.push_back(options.stagePasses[static_cast<size_t>(stage)]);
    std::erase(list, "");
    std::string own = llvm::join(list, ",");
    add("tenon-stage", joinText("name=", getStageName(stage).str(),
                                own.empty() ? "" : " passes={" + own + "}"));
  };

  StringRef device = splitTarget(target).device;
  auto addForDevice = [&](StringRef name, StringRef settings = "") {
    if (!device.empty())
      add(name, settings);
  };
  std::string partition =
      joinText("device=", device.str(),
               " fallback=", options.noFallback ? "false" : "true");
  int64_t streams = options.streams  ? options.streams
                    : device.empty() ? 1
                                     : defaultDeviceStreams;

  std::map<std::string, std::vector<std::string>> pins;
  for (const auto &[node, pinned] : options.pins)
    pins[pinned].push_back(encodeOption(node));
  for (const auto &[pinned, nodes] : pins)
    add("tenon-pin-nodes",
        joinText("device=", pinned, " nodes=", llvm::join(nodes, ",")));
  addStage(Stage::BeforeInferShape);
  add("tenon-infer-shapes");
  addStage(Stage::AfterInferShape);
  add("canonicalize");
  add("cse");
  add("tenon-fold-constants",
      joinText(folding, fuse ? " keep-quantized=true" : ""));
  if (fuse)
    add("tenon-fuse", skip);
  addStage(Stage::AfterFusion);
  add("tenon-simplify");
  // Layers that share weights make the same new ones, which fold only once.
  add("cse");
  add("tenon-fold-constants", folding);
  add("canonicalize");
  add("cse");
  addStage(Stage::AfterOptimize);
  add("tenon-count-ops");
  if (target == portableTarget)
    return llvm::join(passes, ",");
  add("tenon-insert-checks");
  add("tenon-channels-last");
  addForDevice("tenon-place-ops", partition);
  add("tenon-form-kernels", (fuse ? "fuse=true " : "fuse=false ") + skip);
  addForDevice("tenon-place-kernels", partition);
  addForDevice("tenon-insert-transfers");
  add("tenon-assign-streams", joinText("streams=", streams));
  addStage(Stage::AfterStreamAssignment);
  add("tenon-derive-waits");
  add("tenon-plan-memory");
  addForDevice("tenon-verify-plan");
  std::string lowering = joinText("target=", target.str(),
                                  " tuned=", options.tuned ? "true" : "false");
  if (options.trial >= 0)
    lowering += joinText(" trial=", options.trial);
  if (!options.schedules.empty())
    lowering += " schedules=" + llvm::join(options.schedules, ",");
  add("tenon-lower-to-cpu", lowering);
  return llvm::join(passes, ",");
}

std::string tenon::getPipelineText(const CompileOptions &options,
                                   StringRef target, const Registry *registry) {
  std::string passes = getPassList(options, target, registry);
  if (options.verify) {
    std::string settings;
    if (!options.verifyInputs.empty())
      settings +=
          "inputs=" +
          llvm::join(llvm::map_to_vector(options.verifyInputs, encodeOption),
                     ",") +
          " ";
    if (!options.verifyFolder.empty())
      settings += "folder=" + encodeOption(options.verifyFolder) + " ";
    passes = joinText("tenon-verify{", settings, "passes={", passes, "}}");
  }
  return "builtin.module(" + passes + ")";
}

std::string tenon::getPlainPipeline(bool tunedKernels) {
  CompileOptions options;
  options.tuned = tunedKernels;
  options.disableFusion = true;
  llvm::append_range(options.skip, optionalPasses);
  return getPipelineText(options, "host");
}

LogicalResult tenon::runPipelineText(ModuleOp module, StringRef text) {
  std::string errors;
  llvm::raw_string_ostream stream(errors);
  FailureOr<OpPassManager> parsed = parsePassPipeline(text, stream);
  if (failed(parsed))
    return emitError(module.getLoc(), StringRef(errors).split('\n').first);
  PassManager manager(module.getContext());
  static_cast<OpPassManager &>(manager) = std::move(*parsed);
  return manager.run(module);
}

namespace {
struct PipelineFlags : PassPipelineOptions<PipelineFlags> {
  Option<bool> plain{*this, "O0", llvm::cl::desc("No fusion and no tuning")};
  Option<std::string> target{*this, "target", llvm::cl::desc("The target"),
                             llvm::cl::init("host")};
  Option<bool> disableFusion{*this, "disable-fusion",
                             llvm::cl::desc("Turn off every fusion")};
  ListOption<std::string> skip{
      *this, "skip", llvm::cl::desc("Fusions and passes to leave out")};
  Option<int64_t> streams{*this, "streams",
                          llvm::cl::desc("The most streams to use")};
  Option<bool> noFallback{*this, "no-fallback",
                          llvm::cl::desc("Refuse ops that need the CPU")};
  /// One for each stage, under its name.
  std::vector<std::unique_ptr<Option<std::string>>> stages;

  PipelineFlags() {
    for (size_t i = 0; i < stageCount; ++i)
      stages.push_back(std::make_unique<Option<std::string>>(
          *this, getStageName(static_cast<Stage>(i)),
          llvm::cl::desc("The passes of this stage, in braces")));
  }
};
} // namespace

static LogicalResult
buildWholePipeline(const Registry &registry, OpPassManager &manager,
                   StringRef text,
                   function_ref<LogicalResult(const Twine &)> fail) {
  PipelineFlags flags;
  std::string errors;
  llvm::raw_string_ostream stream(errors);
  if (failed(flags.parseFromString(text, stream)))
    return fail(errors);

  CompileOptions options;
  options.tuned = !flags.plain;
  options.targets = {flags.target};
  options.disableFusion = flags.disableFusion;
  options.skip.assign(flags.skip.begin(), flags.skip.end());
  options.streams = flags.streams;
  options.noFallback = flags.noFallback;
  for (size_t i = 0; i < stageCount; ++i)
    options.addPasses(static_cast<Stage>(i), *flags.stages[i]);

  if (Result<> checked = checkOptions(options, registry); !checked)
    return fail(checked.message());
  if (failed(parsePassPipeline(getPassList(options, flags.target, &registry),
                               manager, stream)))
    return fail(errors);
  return success();
}

void tenon::registerWholePipeline(const Registry &registry) {
  registerPassPipeline(
      "tenon-pipeline", "Everything that `tenon compile` runs after the import",
      std::bind_front(buildWholePipeline, std::cref(registry)),
      [](function_ref<void(const mlir::detail::PassOptions &)> describe) {
        describe(PipelineFlags());
      });
}
