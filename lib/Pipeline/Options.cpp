// Finds what is wrong with the options of a compilation.

#include "tenon/Pipeline/Options.h"
#include "tenon/Support/Names.h"

#include "Passes.h"
#include "tenon/Dialect/NN/Precision.h"
#include "tenon/Dialect/Plan/Placement.h"
#include "tenon/Frontend/ImportFlags.h"
#include "tenon/Frontend/Portable.h"
#include "tenon/Registry/Backend.h"
#include "tenon/Support/Suggest.h"

using namespace tenon;

void CompileOptions::addPasses(Stage stage, StringRef pipeline) {
  std::string &passes = stagePasses[static_cast<size_t>(stage)];
  if (pipeline = pipeline.trim(); !pipeline.empty())
    passes += (passes.empty() ? "" : ",") + pipeline.str();
}

Result<> CompileOptions::addStage(StringRef name, StringRef after,
                                  StringRef pipeline) {
  auto isExtra = [&](StringRef wanted) {
    return std::ranges::count(extraStages, wanted, &ExtraStage::name) != 0;
  };
  if (name.empty() || !llvm::all_of(name, isNameCharacter))
    return Failure("a stage's name has letters, digits and _.+-");
  if (parseStage(name) || isExtra(name))
    return Failure("there is already a stage '", name.str(), "'");
  if (!isExtra(after)) {
    Result<Stage> builtIn = parseRunningStage(after);
    if (!builtIn)
      return builtIn.failure();
    after = getStageName(*builtIn);
  }
  extraStages.push_back({name.str(), after.str(), pipeline.trim().str()});
  return {};
}

/// Gives the accelerators among the targets.
static Result<SmallVector<StringRef>>
checkTargets(const CompileOptions &options, const Registry &registry) {
  if (options.targets.empty())
    return Failure("no target is named");
  SmallVector<StringRef> accelerators;
  for (const std::string &target : options.targets) {
    if (llvm::count(options.targets, target) > 1)
      return Failure("the target '", target, "' is named twice");
    if (target == portableTarget) {
      if (options.emit != EmitKind::Model && options.emit != EmitKind::Mlir)
        return Failure("the target 'portable' has no machine code");
      continue;
    }
    Result<TargetName> parsed = parseTarget(target, registry);
    if (!parsed)
      return parsed.failure();
    if (!parsed->accelerator)
      continue;
    if (isLibrary(options.emit))
      return Failure("a library has no driver, so its target cannot be '",
                     target, "'");
    accelerators.push_back(parsed->accelerator->name);
  }
  if (options.emit != EmitKind::Model && !isLibrary(options.emit) &&
      options.targets.size() > 1)
    return Failure("IR or assembly is for one target, but ",
                   options.targets.size(), " are named");
  return accelerators;
}

static Result<> checkPins(const CompileOptions &options,
                          ArrayRef<StringRef> accelerators,
                          const Registry &registry) {
  for (const auto &[node, device] : options.pins) {
    if (auto known = findBackend(device, registry); !known)
      return Failure("cannot place '", node, "': ", known.message());
    if (device != plan::cpuDevice && !llvm::is_contained(accelerators, device))
      return Failure("cannot place '", node, "' on ", device,
                     ", which is not a target");
  }
  return {};
}

Result<> tenon::checkPrecision(const PrecisionOptions &options) {
  std::optional<nn::Precision> arithmetic =
      nn::parsePrecision(options.arithmetic);
  if (!arithmetic ||
      !llvm::is_contained(weightTypeNames, StringRef(options.weightType)))
    return Failure("there is no precision '", options.arithmetic,
                   "' with the weight type '", options.weightType, "'");
  if (options.arithmetic.ends_with("16") &&
      options.weightType.starts_with("int"))
    return Failure("--precision ", options.arithmetic,
                   " stores weights in 16 bits, so they cannot be ",
                   options.weightType);
  // Two orders of the same float32 sums may differ by this much.
  constexpr double leastError = 1e-6;
  if (options.maxError != 0 && !(options.maxError >= leastError))
    return Failure("--max-error cannot be met, as it is below the rounding of "
                   "float32; the least is 1e-6");
  if (options.maxError != 0 && options.calibration.empty())
    return Failure("--max-error needs samples; give them with --calibration");
  if (!options.calibration.empty() && options.maxError == 0 &&
      arithmetic != nn::Precision::Int8 && options.stored.empty())
    return Failure("--calibration needs --max-error, --precision int8 or "
                   "--layer-precisions");
  return {};
}

Result<> tenon::checkOptions(const CompileOptions &options,
                             const Registry &registry) {
  if (Result<> checked = checkFormat(options.source.format, registry); !checked)
    return checked;
  Result<SmallVector<StringRef>> accelerators = checkTargets(options, registry);
  if (!accelerators)
    return accelerators.failure();
  if (Result<> checked = checkPins(options, *accelerators, registry); !checked)
    return checked;
  if (options.streams < 0 || options.streams > maxStreams)
    return Failure("the number of streams must be from 1 to ", maxStreams,
                   ", but it is ", options.streams);

  if (Result<> checked = checkPrecision(options.precision); !checked)
    return checked;
  if (!options.precision.save.empty() && options.targets.size() > 1)
    return Failure("--save-layer-precisions is for one target, but ",
                   options.targets.size(), " are named");
  if (!options.tuned && options.precision != PrecisionOptions())
    return Failure("-O0 keeps the model's own precision");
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

  SmallVector<StringRef> pipelines(options.stagePasses.begin(),
                                   options.stagePasses.end());
  for (const ExtraStage &stage : options.extraStages)
    pipelines.push_back(stage.passes);
  for (StringRef pipeline : pipelines)
    if (auto passes = splitPasses(pipeline, registry); !passes)
      return passes.failure();
  return {};
}
