// The pass behind --precision, --weight-type and --max-error.

#include "../Passes.h"
#include "Budget.h"
#include "ChoiceFile.h"
#include "Rewrites.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "tenon/Dialect/QNN/QNN.h"
#include "tenon/Pipeline/Options.h"
#include "tenon/Registry/Backend.h"
#include "tenon/Registry/Tolerance.h"
#include "tenon/Support/Origin.h"
#include "llvm/Support/FormatVariadic.h"

namespace tenon {
#define GEN_PASS_DEF_LOWERPRECISIONPASS
#include "tenon/Pipeline/Passes.h.inc"
} // namespace tenon

using namespace tenon;
using namespace tenon::lowering;

/// For --verify, as shares of the largest output. By `Precision` and by
/// `WeightType`.
constexpr double arithmeticTolerances[] = {0, 0.01, 0.05, 0.25},
                 storageTolerances[] = {0, 0.01, 0.1, 0.5};

double tenon::getRoundingTolerance(ModuleOp module) {
  double tolerance = 0;
  module.walk([&](Operation *op) {
    if (op->hasAttr(nn::precisionAttrName))
      tolerance = std::max(
          tolerance,
          arithmeticTolerances[static_cast<size_t>(nn::getPrecision(op))]);
  });
  return tolerance;
}

namespace {
class LowerPrecisionPass
    : public tenon::impl::LowerPrecisionPassBase<LowerPrecisionPass> {
public:
  using Base::Base;

  void getDependentDialects(DialectRegistry &dialects) const override {
    Registry::addDependency(dialects);
    dialects.insert<qnn::QNNDialect>();
    if (FailureOr<OpPassManager> trials =
            parsePassPipeline(getPlanningPipeline(), llvm::nulls());
        succeeded(trials))
      trials->getDependentDialects(dialects);
  }

  void runOnOperation() override {
    choices.clear();
    outcome.reset();
    if (failed(lower()))
      signalPassFailure();
  }

private:
  InFlightDiagnostic error() {
    return emitError(UnknownLoc::get(&getContext()));
  }
  LogicalResult lower();
  SmallVector<Precision> getSteps() const;
  LogicalResult runSamples(const Machine &machine);
  LogicalResult applyFlags(ArrayRef<Layer> layers, const Machine &machine);
  void report(ArrayRef<Layer> layers, const Machine &machine);

  Precision lowest = Precision::Float32;
  WeightType storage = WeightType::Float32;
  Choices choices;
  std::optional<BudgetResult> outcome;
};
} // namespace

/// int16 is as fast as bfloat16 where a processor has both, and more precise.
/// Either would widen weights of 8 bits.
SmallVector<Precision> LowerPrecisionPass::getSteps() const {
  if (lowest == Precision::Int16 || lowest == Precision::BFloat16)
    return {lowest};
  if (storage >= WeightType::Int8)
    return {Precision::Int8};
  return {Precision::Int16, Precision::Int8};
}

/// Narrows the weights, after the samples have run on the original ones.
LogicalResult LowerPrecisionPass::runSamples(const Machine &machine) {
  ModuleOp module = getOperation();
  auto narrow = [&] {
    return narrowWeights(module, storage, lowest == Precision::Int8);
  };
  if (calibration.empty())
    return narrow();
  Trials trials(module);
  if (failed(trials.readSamples(
          llvm::map_to_vector(*calibration, decodeOption))) ||
      failed(narrow()))
    return failure();
  if (maxError == 0)
    return trials.calibrate(llvm::to_vector(llvm::seq(trials.countSamples())),
                            choices);
  if (llvm::none_of(verifying::getMain(module).getResultTypes(), [](Type type) {
        return isa<FloatType>(getElementTypeOrSelf(type));
      }))
    return error()
           << "--max-error bounds the float outputs, but the model has none";
  FailureOr<BudgetResult> result =
      chooseWithinBudget(trials, machine, maxError, getSteps(), choices);
  if (succeeded(result))
    outcome = *result;
  return result;
}

LogicalResult LowerPrecisionPass::applyFlags(ArrayRef<Layer> layers,
                                             const Machine &machine) {
  for (const Layer &layer : layers) {
    LayerChoice &choice = choices[layer.name];
    // Winograd's algorithm in float32 may beat a direct convolution in 16 bits.
    bool isSlower = lowest != Precision::Int8 && machine.usesWinograd(layer) &&
                    machine.estimate(layer, Precision::Float32, choice.rows) <
                        machine.estimate(layer, lowest, choice.rows);
    if (!outcome && canLower(layer, lowest, choice.range) && !isSlower)
      choice.precision = lowest;
  }
  if (stored.empty())
    return success();
  std::string path = decodeOption(stored);
  Result<MappedBytes> file = MappedBytes::open(path);
  if (Result<> parsed =
          file ? parseChoices(file->view(), layers, choices) : file.failure();
      !parsed)
    return error() << path << ": " << parsed.message();
  for (const Layer &layer : layers)
    if (const LayerChoice &choice = choices[layer.name];
        !canLower(layer, choice.precision, choice.range))
      return error()
             << path << ": layer '" << layer.name << "' has no form in "
             << nn::getName(choice.precision)
             << ", as it is depthwise, or has too few or too many channels";
  return success();
}

void LowerPrecisionPass::report(ArrayRef<Layer> layers,
                                const Machine &machine) {
  std::string text = "precision  error    layer";
  double before = 1, after = 1;
  for (const Layer &layer : layers) {
    const LayerChoice &choice = choices[layer.name];
    before += machine.estimate(layer, Precision::Float32, choice.rows);
    after += machine.estimate(layer, choice.precision, choice.rows);
    text += llvm::formatv(
        "\n  {0,-9}  {1,-7}  {2}", nn::getName(choice.precision),
        choice.error ? llvm::formatv("{0:e1}", *choice.error).str() : "",
        layer.name);
  }
  emitRemark(UnknownLoc::get(&getContext()),
             llvm::formatv("the error is {0:e1} on {1} held out of the choice, "
                           "and these layers should run {2:f2} "
                           "times as fast\n  {3}",
                           outcome->error, countOf(outcome->heldOut, "sample"),
                           before / after, text));
}

LogicalResult LowerPrecisionPass::lower() {
  ModuleOp module = getOperation();
  PrecisionOptions options{precision,    weightType, maxError,
                           *calibration, stored,     save};
  if (Result<> checked = checkPrecision(options); !checked)
    return error() << checked.message();
  lowest = nn::parsePrecision(precision).value_or(Precision::Float32);
  storage = static_cast<WeightType>(
      llvm::find(weightTypeNames, StringRef(weightType)) - weightTypeNames);
  Result<TargetName> name = parseTarget(target, Registry::get(&getContext()));
  Machine machine(name && !name->accelerator ? *cpu::findTarget(name->cpu)
                                             : nullptr);

  if (failed(runSamples(machine)))
    return failure();
  std::vector<Layer> layers = findLayers(module);
  if (failed(applyFlags(layers, machine)))
    return failure();
  if (outcome)
    report(layers, machine);
  if (std::string path = decodeOption(save); !path.empty())
    if (Result<> written = writeFile(path, printChoices(layers, choices));
        !written)
      return error() << path << ": " << written.message();

  double tolerance = 0;
  for (const Layer &layer : layers) {
    const LayerChoice &choice = choices[layer.name];
    tolerance = std::max(
        tolerance, arithmeticTolerances[static_cast<size_t>(choice.precision)]);
    OpBuilder builder(layer.op);
    nn::GraphBuilder graph(builder, layer.op->getLoc());
    if (choice.precision != Precision::Float32 &&
        failed(replace(layer.op, buildLayer(graph, layer, choice, machine))))
      return failure();
  }
  declareTolerance(module,
                   tolerance + storageTolerances[static_cast<size_t>(storage)]);
  return success();
}
