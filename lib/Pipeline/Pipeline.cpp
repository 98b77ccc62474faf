// The order of the passes, which is written here and nowhere else.

#include "Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/Passes.h"
#include "tenon/CodeGen/Passes.h"
#include "tenon/CodeGen/ReadModel.h"
#include "tenon/Frontend/Overridable.h"
#include "tenon/Frontend/Portable.h"
#include "tenon/Pipeline/Options.h"
#include "tenon/Pipeline/Registration.h"
#include "tenon/Target/CPU/Backend.h"
#include "tenon/Transforms/ConstantFolding.h"
#include "tenon/Transforms/Passes.h"
#include "tenon/Transforms/Planning/Passes.h"

#include <set>

namespace tenon {
#define GEN_PASS_DEF_LOWERTOCPUPASS
#include "tenon/Pipeline/Passes.h.inc"
} // namespace tenon

using namespace tenon;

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

StringRef tenon::stripBraces(StringRef pipeline) {
  return pipeline.starts_with("{") && pipeline.ends_with("}")
             ? pipeline.drop_front().drop_back()
             : pipeline;
}

/// MLIR would not keep every pipeline whole when it prints the option.
static std::string addBraces(StringRef pipeline) {
  return pipeline.empty() ? "" : joinText("{", pipeline, "}");
}

static std::string print(const OpPassManager &manager) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  manager.printAsTextualPipeline(stream);
  return text;
}

namespace {
class PipelineBuilder {
public:
  PipelineBuilder(OpPassManager &manager, const CompileOptions &options,
                  const Registry &registry);

  void addGraphPasses(StringRef target);
  void addPlanning(const Backend *accelerator);

private:
  /// Leaves out an optional pass if the options say so.
  void add(std::unique_ptr<Pass> pass);
  void addStage(Stage stage);
  void addExtraStages(Stage stage, StringRef after);

  OpPassManager &manager;
  const CompileOptions &options;
  const Registry &registry;
  bool fuse;
  SmallVector<std::string> skippedFusions;
};
} // namespace

PipelineBuilder::PipelineBuilder(OpPassManager &manager,
                                 const CompileOptions &options,
                                 const Registry &registry)
    : manager(manager), options(options), registry(registry),
      fuse(options.tuned && !options.disableFusion) {
  // Sorted, so that the order of the flags leaves no trace in the output.
  for (StringRef name :
       std::set<StringRef>(options.skip.begin(), options.skip.end()))
    if (fuse && registry.fusions.find(name))
      skippedFusions.push_back(name.str());
}

void PipelineBuilder::add(std::unique_ptr<Pass> pass) {
  StringRef name = pass->getArgument();
  if (!llvm::is_contained(optionalPasses, name) ||
      (options.tuned && !llvm::is_contained(options.skip, name)))
    manager.addPass(std::move(pass));
}

void PipelineBuilder::addStage(Stage stage) {
  std::vector<std::string> list = getScheduledPasses(stage, registry);
  std::erase_if(list, [&](const std::string &name) {
    return llvm::is_contained(options.skip, name);
  });
  list.push_back(options.stagePasses[static_cast<size_t>(stage)]);
  std::erase(list, "");
  add(createStagePass({.stageName = getStageName(stage).str(),
                       .passes = addBraces(llvm::join(list, ","))}));
  addExtraStages(stage, getStageName(stage));
}

void PipelineBuilder::addExtraStages(Stage stage, StringRef after) {
  for (const ExtraStage &extra : options.extraStages)
    if (extra.after == after) {
      add(createStagePass(
          {.stageName = joinText(getStageName(stage), "/", extra.name),
           .passes = addBraces(extra.passes)}));
      addExtraStages(stage, extra.name);
    }
}

void PipelineBuilder::addGraphPasses(StringRef target) {
  std::map<std::string, SmallVector<std::string>> pins;
  for (const auto &[node, device] : options.pins)
    pins[device].push_back(encodeOption(node));
  for (const auto &[device, nodes] : pins)
    add(createPinNodesPass({.device = device, .nodes = nodes}));
  auto addFolding = [&](bool keepQuantized) {
    add(createFoldConstantsPass(
        {.keepNodes = llvm::is_contained(skippedFusions, constantFoldingName),
         .count = fuse,
         .keepQuantized = keepQuantized}));
  };

  addStage(Stage::BeforeInferShape);
  add(createInferShapesPass());
  addStage(Stage::AfterInferShape);
  add(createCanonicalizerPass());
  add(createCSEPass());
  addFolding(/*keepQuantized=*/fuse);
  if (fuse)
    add(createFusePass({.skip = skippedFusions}));
  addStage(Stage::AfterFusion);
  add(createSimplifyPass());
  // Layers that share weights make the same new ones, which fold only once.
  add(createCSEPass());
  addFolding(/*keepQuantized=*/false);
  if (const PrecisionOptions &asked = options.precision;
      asked != PrecisionOptions())
    add(createLowerPrecisionPass(
        {.target = target.str(),
         .precision = asked.arithmetic,
         .weightType = asked.weightType,
         .maxError = asked.maxError,
         .calibration = llvm::map_to_vector(asked.calibration, encodeOption),
         .stored = encodeOption(asked.stored),
         .save = encodeOption(asked.save)}));
  add(createCanonicalizerPass());
  add(createCSEPass());
  addStage(Stage::AfterOptimize);
  add(createCountOpsPass());
}

void PipelineBuilder::addPlanning(const Backend *accelerator) {
  bool takesPartitions = accelerator && accelerator->partitions;
  bool takesKernels = accelerator && !takesPartitions;
  std::string device = accelerator ? accelerator->name : "";
  bool fallback = !options.noFallback;
  int64_t streams = options.streams ? options.streams
                    : accelerator   ? accelerator->streams
                                    : 1;

  add(createAppendStatePass());
  add(plan::createInsertChecks());
  // Such a back end has layouts of its own.
  if (takesPartitions) {
    add(plan::createPlaceOps({.device = device, .fallback = fallback}));
    add(plan::createFormPartitions({.fuse = fuse}));
  }
  add(createChannelsLastPass());
  if (takesKernels)
    add(plan::createPlaceOps({.device = device, .fallback = fallback}));
  add(plan::createFormKernels({.fuse = fuse, .skip = skippedFusions}));
  if (takesKernels)
    add(plan::createPlaceKernels({.device = device, .fallback = fallback}));
  if (accelerator)
    add(plan::createInsertTransfers());
  add(plan::createAssignStreams({.streams = static_cast<unsigned>(streams)}));
  addStage(Stage::AfterStreamAssignment);
  add(plan::createDeriveWaits());
  add(plan::createPlanMemory());
  if (accelerator)
    add(plan::createVerifyPlan());
}

void tenon::buildPipeline(OpPassManager &manager, const CompileOptions &options,
                          StringRef target, const Registry &registry) {
  if (options.verify) {
    CompileOptions inner = options;
    inner.verify = false;
    std::string text = getPipelineText(inner, target, registry);
    // Seeded inputs would lie outside the calibrated ranges.
    const std::vector<std::string> &inputs = options.verifyInputs.empty()
                                                 ? options.precision.calibration
                                                 : options.verifyInputs;
    manager.addPass(createVerifyPass(
        {.inputs = llvm::map_to_vector(inputs, encodeOption),
         .folder = encodeOption(options.verifyFolder),
         .passes = addBraces(StringRef(text).split('(').second.drop_back())}));
    return;
  }
  PipelineBuilder builder(manager, options, registry);
  builder.addGraphPasses(target);
  Result<TargetName> parsed = parseTarget(target, registry);
  // The portable target stays a graph.
  if (!parsed)
    return;
  builder.addPlanning(parsed->accelerator);
  codegen::addSteps(manager,
                    {.target = target.str(),
                     .tuned = options.tuned,
                     .schedules = llvm::to_vector(options.schedules),
                     .trial = options.trial},
                    *parsed, registry);
}

std::string tenon::getPipelineText(const CompileOptions &options,
                                   StringRef target, const Registry &registry) {
  OpPassManager manager(ModuleOp::getOperationName());
  buildPipeline(manager, options, target, registry);
  return print(manager);
}

static const Registry &getCPUAlone() {
  static const Registry alone = [] {
    Registry registry;
    cpu::registerBackend(registry);
    return registry;
  }();
  return alone;
}

std::string tenon::getPlanningPipeline() {
  OpPassManager manager(ModuleOp::getOperationName());
  const CompileOptions options;
  manager.addPass(createCanonicalizerPass());
  manager.addPass(createCSEPass());
  PipelineBuilder(manager, options, getCPUAlone())
      .addPlanning(/*accelerator=*/nullptr);
  if (Result<TargetName> host = parseTarget("host", getCPUAlone()))
    codegen::addSteps(manager, {.target = "host"}, *host, getCPUAlone());
  return print(manager);
}

std::string tenon::getPlainPipeline(bool tunedKernels) {
  CompileOptions options;
  options.tuned = tunedKernels;
  options.disableFusion = true;
  llvm::append_range(options.skip, optionalPasses);
  return getPipelineText(options, "host", getCPUAlone());
}

FailureOr<CompiledModel> tenon::emitModel(ModuleOp module) {
  if (failed(codegen::serialize(module, CodeForm::Loadable)))
    return failure();
  FailureOr<CompiledModel> model = codegen::readModel(module);
  if (succeeded(model))
    readOverridable(module, *model);
  return model;
}

namespace {
/// Only a context's registry knows the steps, so this cannot be a pipeline.
struct LowerToCPUPass : tenon::impl::LowerToCPUPassBase<LowerToCPUPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &dialects) const override {
    Registry::addDependency(dialects);
  }

  void runOnOperation() override {
    const Registry &registry = Registry::get(&getContext());
    Result<TargetName> parsed = parseTarget(target, registry);
    if (!parsed) {
      emitError(getOperation().getLoc(), parsed.message());
      return signalPassFailure();
    }
    PassManager manager(&getContext(), ModuleOp::getOperationName());
    codegen::addSteps(manager,
                      {target, tuned, llvm::to_vector(*schedules), trial},
                      *parsed, registry);
    if (failed(manager.run(getOperation())))
      signalPassFailure();
  }
};
} // namespace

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
  buildPipeline(manager, options, flags.target, registry);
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
