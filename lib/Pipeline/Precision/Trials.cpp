// Reads the samples, and measures ranges and errors on them.

#include "Trials.h"

#include "../Passes.h"
#include "../Progress.h"
#include "tenon/Runner/RunCommands.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace tenon;
using namespace tenon::lowering;
using nn::TensorExpr;
using verifying::getMain;
using verifying::getReader;

Trials::Trials(ModuleOp module)
    : module(module), evaluator(*module.getContext(), /*limitLoops=*/false) {}

FailureOr<OwningOpRef<ModuleOp>> Trials::copy() {
  Result<verifying::Graph> graph = evaluator.prepare(module);
  if (!graph || !graph->standIns.empty())
    return error() << "cannot run the model: "
                   << (graph ? graph->standIns.front() : graph.message());
  return std::move(graph->module);
}

FailureOr<SharedProgram> Trials::compile(ModuleOp graph) {
  Result<SharedProgram> program = evaluator.compile(
      graph, verifying::Kernels::Tuned, getPlanningPipeline());
  if (!program)
    return error() << "cannot run the model: " << program.message();
  return *program;
}

Result<Tensors> Trials::run(Program &program, size_t sample,
                            const HostTensor *first) {
  SmallVector<TenonTensor> inputs = verifying::getViews(samples[sample]);
  if (first)
    inputs.insert(inputs.begin(), first->view());
  program.startEachRunAnew();
  return verifying::run(program, inputs);
}

static bool isFloat(MLIRContext *context, const HostTensor &tensor) {
  return isa<FloatType>(getReader(context, tensor).type);
}

LogicalResult Trials::readSamples(ArrayRef<std::string> files) {
  reportProgress("reading the samples");
  FailureOr<OwningOpRef<ModuleOp>> graph = copy();
  if (failed(graph))
    return failure();
  FailureOr<SharedProgram> program = compile(**graph);
  if (failed(program))
    return failure();
  auto read = cli::readInputSamples(
      {"--calibration", (*program)->getFile(), evaluator.getPlugins()}, files);
  if (!read)
    return failure();
  MLIRContext *context = module.getContext();
  for (auto [number, given] : llvm::enumerate(*read)) {
    auto refuse = [&](size_t input) {
      return error() << "sample " << number + 1 << ": input '"
                     << getMain(module)
                            .getArgAttrOfType<StringAttr>(input,
                                                          nn::nameAttrName)
                            .getValue()
                     << "' ";
    };
    Tensors &sample = samples.emplace_back();
    for (auto [i, tensor] : llvm::enumerate(given)) {
      if (!tensor)
        return refuse(i) << "is missing";
      nn::ElementReader elements = getReader(context, *tensor);
      for (size_t at = 0; at < elements.size(); ++at)
        if (!std::isfinite(elements.getNumber(at)))
          return refuse(i) << "has a value that is not finite";
      sample.push_back(std::move(*tensor));
    }
    Result<Tensors> outputs = run(**program, number);
    if (!outputs)
      return error() << "sample " << number + 1 << ": " << outputs.message();
    references.push_back(std::move(*outputs));
  }
  return success();
}

LogicalResult Trials::calibrate(ArrayRef<size_t> indices, Choices &choices) {
  FailureOr<OwningOpRef<ModuleOp>> graph = copy();
  if (failed(graph))
    return failure();
  // For each layer, its input's least value and channels' magnitudes, and its
  // result's size become the first outputs.
  func::FuncOp main = getMain(**graph);
  std::vector<Layer> layers = findLayers(**graph);
  std::erase_if(layers, [&](const Layer &layer) {
    return layer.op->getParentOp() != main;
  });
  SmallVector<Value> probes;
  for (const Layer &layer : layers) {
    OpBuilder builder(layer.op);
    nn::GraphBuilder ops(builder, layer.op->getLoc());
    TensorExpr x(ops, layer.op->getOperand(0));
    auto axes = llvm::to_vector(llvm::seq<int64_t>(std::ssize(x.shape())));
    probes.push_back(x.reduce(nn::Combiner::Min, axes));
    axes.erase(axes.begin() + layer.getChannelAxis());
    probes.push_back(x.apply<nn::AbsOp>().reduce(nn::Combiner::Max, axes));
    probes.push_back(
        ops.extents(nn::product(nn::getShape(layer.op->getResult(0)))));
  }
  if (llvm::is_contained(probes, Value()))
    return failure();
  main.front().getTerminator()->insertOperands(0, probes);
  (void)main.insertResults(SmallVector<unsigned>(probes.size(), 0),
                           ValueRange(probes).getTypes(), /*resultAttrs=*/{});
  FailureOr<SharedProgram> program = compile(**graph);
  if (failed(program))
    return failure();

  for (const Layer &layer : layers)
    choices[layer.name].range = {
        false, std::vector<float>(layer.groups * layer.depth)};
  for (auto [done, sample] : llvm::enumerate(indices)) {
    reportProgress(
        joinText("calibrating on sample ", done + 1, " of ", indices.size()));
    Result<Tensors> outputs = run(**program, sample);
    if (!outputs)
      return error() << "sample " << sample + 1 << ": " << outputs.message();
    const HostTensor *probe = outputs->data();
    auto next = [&] { return getReader(module.getContext(), *probe++); };
    for (const Layer &layer : layers) {
      LayerChoice &choice = choices[layer.name];
      choice.range.isSigned |= next().getNumber(0) < 0;
      nn::ElementReader magnitudes = next();
      for (auto [i, most] : llvm::enumerate(choice.range.magnitudes)) {
        // An empty input gives minus infinity.
        double found = magnitudes.getNumber(i);
        if (!(found < HUGE_VAL))
          return error() << "sample " << sample + 1 << " gives layer '"
                         << layer.name << "' an input that is not finite";
        most = std::max(most, static_cast<float>(found));
      }
      auto rows = static_cast<int64_t>(next().getNumber(0)) / layer.columns;
      choice.rows = choice.rows.value_or(rows);
    }
  }
  // Three digits keep a stored choice short, and the same on most machines.
  for (const Layer &layer : layers)
    for (float &magnitude : choices[layer.name].range.magnitudes)
      (void)llvm::to_float(llvm::formatv("{0:e2}", magnitude).str(), magnitude);
  return success();
}

double Trials::measureError(const Tensors &found,
                            const Tensors &expected) const {
  MLIRContext *context = module->getContext();
  double worst = 0;
  for (auto [own, goal] : llvm::zip(found, expected)) {
    if (!isFloat(context, goal))
      continue;
    if (own.shape != goal.shape)
      return HUGE_VAL;
    nn::ElementReader xs = getReader(context, own),
                      ys = getReader(context, goal);
    double distance = 0, length = 0, sum = 0, count = 0;
    for (size_t i = 0; i < xs.size(); ++i) {
      double x = xs.getNumber(i), y = ys.getNumber(i);
      if (x != y && !(std::isnan(x) && std::isnan(y)))
        distance += (x - y) * (x - y);
      if (std::isfinite(y)) {
        length += y * y;
        sum += y;
        ++count;
      }
    }
    // A common offset, as logits have, would hide an error that reorders them.
    // The floor leaves a budget for an output that is nearly constant.
    constexpr double leastShareOfSquares = 0.01;
    if (count > 1)
      length =
          std::max(length - sum * sum / count, length * leastShareOfSquares);
    if (distance != 0)
      worst = std::isnan(distance)
                  ? HUGE_VAL
                  : std::max(worst, std::sqrt(distance / length));
  }
  return worst;
}
