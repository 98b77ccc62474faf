// Edits copies of a graph until they can run, and compiles them.

#include "Evaluator.h"

#include "../Gate.h"
#include "../Passes.h"
#include "Work.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"
#include "tenon/Dialect/NN/ControlFlow.h"
#include "tenon/Dialect/NN/Precision.h"
#include "tenon/Dialect/NN/State.h"
#include "tenon/Dialect/NN/Weights.h"
#include "tenon/Dialect/Plan/Placement.h"
#include "tenon/Dialect/Plan/Prologue.h"
#include "tenon/Dialect/QNN/QNN.h"
#include "tenon/Dialect/Tenon/Tenon.h"
#include "tenon/Registry/Registry.h"
#include "tenon/Runtime/Extension.h"
#include "tenon/Support/DataTypes.h"
#include "tenon/Support/Origin.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/xxhash.h"

using namespace tenon;
using namespace tenon::verifying;

/// More than the steps of any sequence that a model is likely to generate.
constexpr int64_t mostIterations = 100'000;
/// A replay runs this many programs, and the next sample's runs the same ones.
constexpr size_t cachedPrograms = 4;

//===----------------------------------------------------------------------===//
// Edits
//===----------------------------------------------------------------------===//

func::FuncOp verifying::getMain(ModuleOp module) {
  return module.lookupSymbol<func::FuncOp>(nn::mainFunctionName);
}

SmallVector<Value> verifying::getComputedValues(ModuleOp module) {
  SmallVector<Value> values;
  for (Operation &op : getMain(module).getOps())
    if (!op.hasTrait<OpTrait::ConstantLike>())
      for (Value result : op.getResults())
        if (!nn::getConstant(result))
          values.push_back(result);
  return values;
}

SmallVector<Value> verifying::inlineKernels(ModuleOp module) {
  SmallVector<Value> results;
  IRRewriter rewriter(module.getContext());
  func::FuncOp main = getMain(module);
  module.walk([&](plan::KernelOp kernel) {
    Block *body = kernel.getBody();
    Operation *yield = body->getTerminator();
    rewriter.setInsertionPoint(kernel);
    SmallVector<Value> inputs(kernel.getInputs());
    ArrayRef<plan::LayoutAttr> layouts;
    if (plan::PartitionAttr partition = kernel.getPartitionAttr())
      layouts = partition.getLayouts();
    nn::GraphBuilder graph(rewriter, yield->getPrevNode()->getLoc());
    for (auto [input, argument, layout] :
         llvm::zip(inputs, body->getArguments(), layouts))
      input = layout.unpack(graph, input, argument.getType());
    rewriter.inlineBlockBefore(body, kernel, inputs);
    SmallVector<Value> outputs(yield->getOperands());
    for (auto [output, layout] :
         llvm::zip(outputs, layouts.take_back(outputs.size())))
      output = layout.pack(graph, output);
    if (kernel->getParentOp() == main)
      llvm::append_range(results, outputs);
    rewriter.replaceOp(kernel, outputs);
    rewriter.eraseOp(yield);
  });
  module.walk([](Operation *op) {
    op->removeDiscardableAttr(plan::deviceAttrName);
    op->removeDiscardableAttr(nn::precisionAttrName);
    op->removeDiscardableAttr(plan::boundedAttrName);
    op->removeDiscardableAttr(plan::pairedAttrName);
    op->removeDiscardableAttr(plan::storageAttrName);
    op->removeDiscardableAttr(plan::winogradAttrName);
  });
  auto device = rewriter.getStringAttr(plan::deviceAttrName);
  for (auto graph : module.getOps<func::FuncOp>()) {
    for (unsigned i = 0; i < graph.getNumArguments(); ++i)
      graph.removeArgAttr(i, device);
    for (unsigned i = 0; i < graph.getNumResults(); ++i)
      graph.removeResultAttr(i, device);
  }
  return results;
}

Value verifying::addInput(func::FuncOp main, Type type, Location loc) {
  nn::exposeStates(main);
  unsigned index = main.getNumArguments();
  (void)main.insertArgument(index, type, /*argAttrs=*/nullptr, loc);
  return main.getArgument(index);
}

void verifying::addOutputs(func::FuncOp main, ValueRange values) {
  nn::exposeStates(main);
  Operation *exit = main.front().getTerminator();
  SmallVector<unsigned> places(values.size(), exit->getNumOperands());
  exit->insertOperands(exit->getNumOperands(), values);
  (void)main.insertResults(places, values.getTypes(), /*resultAttrs=*/{});
}

Value verifying::feed(Value value, std::vector<int64_t> &shape, bool anySize) {
  auto main = cast<func::FuncOp>(value.getParentBlock()->getParentOp());
  auto type = cast<RankedTensorType>(value.getType());
  if (type.hasStaticShape())
    return addInput(main, type, value.getLoc());
  // An input's extent cannot be an expression, nor depend on data.
  shape = {ShapedType::getNumElements(shape)};
  nn::Extent count =
      anySize ? nn::Extent::symbol(joinText("__fed", main.getNumArguments()))
              : shape.front();
  Value list = addInput(main, nn::getTensorType(count, type.getElementType()),
                        value.getLoc());
  OpBuilder builder(value.getContext());
  builder.setInsertionPointAfterValue(value);
  return nn::GraphBuilder(builder, value.getLoc())
      .reshape(list, nn::getShape(value));
}

/// Replaces the results of `op` by the sines of 0, 1, 2 and so on.
static LogicalResult standIn(Operation *op) {
  OpBuilder builder(op);
  nn::GraphBuilder graph(builder, op->getLoc());
  for (Value result : op->getResults()) {
    if (!nn::hasKnownShape(result))
      return failure();
    nn::Shape shape = nn::getShape(result);
    Value count = graph.create<nn::IotaOp>(nn::product(shape));
    Value wave =
        graph.create<nn::SinOp>(graph.cast(count, builder.getF32Type()));
    Value value =
        graph.reshape(graph.cast(wave, getElementTypeOrSelf(result)), shape);
    if (!value)
      return failure();
    result.replaceAllUsesWith(value);
  }
  if (auto graphOp = cast<func::FuncOp>(op->getParentOp());
      graphOp.getName() == nn::mainFunctionName)
    addOutputs(graphOp, op->getOperands());
  op->erase();
  return success();
}

/// The seeds follow from the node's name, so each graph gets the same.
static void fixSeeds(nn::DrawOp draw) {
  OpBuilder builder(draw);
  uint64_t seed = llvm::xxh3_64bits(describeNode(draw.getLoc())) >> 3;
  SmallVector<nn::Extent> seeds;
  while (seeds.size() < draw.getSymbols().size())
    seeds.push_back(static_cast<int64_t>(seed + seeds.size()));
  nn::BindOp::create(builder, draw.getLoc(),
                     nn::GraphBuilder(builder, draw.getLoc()).extents(seeds),
                     draw.getSymbols());
  draw.erase();
}

void verifying::limitIterations(nn::LoopOp loop) {
  if (std::optional<nn::Shape> trips =
          nn::getSymbolicValues(loop.getTripCount());
      trips && trips->front().getConstantTerm() < INT32_MAX)
    return;
  Block &body = nn::getBodies(loop).front().front();
  auto builder = OpBuilder::atBlockBegin(&body);
  nn::GraphBuilder graph(builder, loop.getLoc());
  Value limit = graph.scalar(mostIterations, builder.getI64Type());
  (void)graph.require(graph.create<nn::LessOp>(body.getArgument(0), limit),
                      "the loop goes on after " + Twine(mostIterations) +
                          " iterations");
}

/// Tuned convolutions need channels last and constant weights. This does not
/// use `tenon-channels-last`, as that is among the passes to be checked.
static LogicalResult suitTunedKernels(ModuleOp module) {
  bool computesWeights = false;
  module.walk([&](Operation *op) {
    if (!isa<nn::ConvOp, qnn::ConvOp>(op))
      return;
    computesWeights |= !nn::getConstant(op->getOperand(1));
    auto conv = cast<nn::WantsChannelsLast>(op);
    if (conv.getChannelsLast())
      return;
    Value result = op->getResult(0);
    nn::Shape shape = nn::getShape(result);
    auto order = llvm::to_vector(llvm::seq<int64_t>(std::ssize(shape)));
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    OpBuilder builder(op);
    nn::GraphBuilder graph(builder, op->getLoc());
    op->setOperand(0, graph.transpose(op->getOperand(0), order));
    conv.setChannelsLast(true);
    result.setType(nn::getTensorType(applyPermutation(shape, order),
                                     getElementTypeOrSelf(result)));
    builder.setInsertionPointAfter(op);
    Value back = graph.transpose(result, invertPermutationVector(order));
    result.replaceAllUsesExcept(back, back.getDefiningOp());
  });
  return computesWeights
             ? runPipelineText(module, "builtin.module(tenon-fold-constants)")
             : success();
}

//===----------------------------------------------------------------------===//
// Evaluator
//===----------------------------------------------------------------------===//

Result<> verifying::runQuietly(ModuleOp module,
                               function_ref<LogicalResult()> body) {
  ScopedDiagnosticHandler quiet(module.getContext(), [](Diagnostic &) {});
  if (CheckResult done = captureFailure(module, body); !done)
    return Failure(done.message());
  return {};
}

Evaluator::Evaluator(MLIRContext &context, bool limitLoops)
    : limitLoops(limitLoops) {
  for (const auto &row : Registry::get(&context).plugins.getRows()) {
    // The runtime cannot open a plugin that is part of the program.
    if (!llvm::sys::fs::is_regular_file(row.key))
      continue;
    Result<Extensions> extensions = readExtensions(row.entry.library);
    if (!extensions)
      continue;
    plugins.push_back(row.key);
    for (const auto &extension : *extensions)
      if (extension->raw.kind == TENON_KERNEL)
        customKernels.emplace(extension->domain, extension->name);
  }
}

Result<> Evaluator::checkRunnable(Operation *op) const {
  if (auto kernel = dyn_cast<plan::KernelOp>(op))
    op = kernel.getAnchor();
  if (auto custom = dyn_cast<nn::CustomOp>(op)) {
    std::string type = custom.getOpType().str();
    if (customKernels.contains({custom.getDomain().str(), type}) ||
        findOpLibrary(type))
      return {};
    return Failure(describeNode(op), ": no plugin has a kernel for '", type,
                   "'");
  }
  if (isLowerable(op) || isa<plan::CheckOp>(op))
    return {};
  return Failure(describeNode(op), ": '", op->getName().getStringRef(),
                 "' has no lowering");
}

Result<Graph> Evaluator::prepare(ModuleOp source, bool keepKernels) {
  Graph graph{source.clone()};
  ModuleOp module = *graph.module;
  module->setAttrs(DictionaryAttr::get(module.getContext()));
  // A sample that leaves out an overridable input takes its default.
  if (Attribute defaults = source->getAttr(OverridableList::getNameStr()))
    module->setAttr(OverridableList::getNameStr(), defaults);
  module.walk([&](nn::CustomOp) { hasCustomOps = true; });
  Result<> done = runQuietly(module, [&]() -> LogicalResult {
    if (!getMain(module))
      return emitError(module.getLoc(), "the module has no function @main");
    if (!keepKernels) {
      inlineKernels(module);
      if (failed(runPipelineText(module, "builtin.module(tenon-infer-shapes)")))
        return failure();
    }
    bool hasOtherOps = false;
    for (auto function : module.getOps<func::FuncOp>()) {
      for (Operation &op : llvm::make_early_inc_range(
               llvm::reverse(function.getBody().front())))
        if (isOpTriviallyDead(&op))
          op.erase();
      for (Operation &op : llvm::make_early_inc_range(function.getOps())) {
        if (auto draw = dyn_cast<nn::DrawOp>(op)) {
          fixSeeds(draw);
          graph.hasSeeds = true;
        } else if (Result<> runs = checkRunnable(&op); !runs) {
          graph.standIns.push_back(runs.message());
          if (failed(standIn(&op)))
            return emitError(module.getLoc(), runs.message());
        } else if (!isa<nn::ConstantOp, func::ReturnOp>(op)) {
          hasOtherOps = true;
        }
      }
    }
    graph.isOnlyStandIns = !hasOtherOps && !graph.standIns.empty();
    return keepKernels && !graph.standIns.empty()
               ? runPipelineText(module, "builtin.module(tenon-form-kernels{"
                                         "fuse=false})")
               : success();
  });
  if (!done)
    return done.failure();
  return graph;
}

Result<SharedProgram> Evaluator::load(ModuleOp lowered) const {
  FailureOr<CompiledModel> compiled;
  OwningOpRef<ModuleOp> copy = lowered.clone();
  if (Result<> emitted = runQuietly(
          lowered, [&] { return LogicalResult(compiled = emitModel(*copy)); });
      !emitted)
    return emitted.failure();
  Result<Program> program = Program::load(*compiled, plugins);
  if (!program)
    return program.failure();
  if (hasCustomOps)
    program->forgetBetweenRuns();
  return std::make_shared<Program>(std::move(*program));
}

/// The gates of a graph allow no checks, so one that has them starts later.
static std::string getRestOfPipeline(ModuleOp module, Kernels kernels) {
  std::string text =
      getPlainPipeline(/*tunedKernels=*/kernels != Kernels::Plain);
  auto stop = [](plan::CheckOp) { return WalkResult::interrupt(); };
  if (!module.walk(stop).wasInterrupted())
    return text;
  return "builtin.module(" + text.substr(text.find("tenon-insert-checks"));
}

bool verifying::areEquivalent(ModuleOp lhs, ModuleOp rhs) {
  return OperationEquivalence::isEquivalentTo(
      lhs, rhs, OperationEquivalence::Flags::IgnoreLocations);
}

Result<SharedProgram> Evaluator::compile(ModuleOp module, Kernels kernels,
                                         StringRef pipeline) {
  for (const Compiled &entry : cache)
    if (entry.kernels == kernels && entry.pipeline == pipeline &&
        areEquivalent(*entry.module, module))
      return entry.program;
  if (cache.size() == cachedPrograms)
    cache.pop_front();

  OwningOpRef<ModuleOp> copy = module.clone();
  nn::WeightScope packed(*module.getContext());
  packed.setOwner(*copy);
  Result<> lowered = runQuietly(module, [&] {
    if (!pipeline.empty())
      return runPipelineText(*copy, pipeline);
    if (limitLoops)
      copy->walk(limitIterations);
    if (kernels != Kernels::Plain && failed(suitTunedKernels(*copy)))
      return failure();
    if (kernels == Kernels::PlainOnce)
      keepDistinctOpsPlain(*copy);
    return runPipelineText(*copy, getRestOfPipeline(*copy, kernels));
  });
  Result<SharedProgram> program = lowered ? load(*copy) : lowered.failure();
  // The program has its own copy of the weights.
  copy->getBody()->clear();
  (*copy)->setAttrs(DictionaryAttr::get(module.getContext()));
  nn::WeightScope::releaseUnused(*copy);
  if (program)
    cache.push_back({module.clone(), kernels, pipeline.str(), *program});
  return program;
}

Result<Tensors> Evaluator::observe(ModuleOp module, ArrayRef<Value> values,
                                   const Tensors &inputs, Kernels kernels,
                                   StringRef pipeline) {
  IRMapping mapping;
  OwningOpRef<ModuleOp> copy = cast<ModuleOp>(module->clone(mapping));
  addOutputs(getMain(*copy), llvm::map_to_vector(values, [&](Value value) {
               return mapping.lookup(value);
             }));
  Result<SharedProgram> program = compile(*copy, kernels, pipeline);
  return program ? run(**program, getViews(inputs)) : program.failure();
}

SmallVector<TenonTensor> verifying::getViews(const Tensors &tensors) {
  return llvm::map_to_vector(tensors, std::mem_fn(&HostTensor::view));
}

Result<Tensors> verifying::run(Program &program, ArrayRef<TenonTensor> inputs) {
  Result<std::vector<TenonTensor>> outputs = program.run(inputs);
  if (!outputs)
    return outputs.failure();
  Tensors tensors;
  for (const TenonTensor &output : *outputs) {
    std::span shape(output.shape, output.rank);
    const DataTypeInfo *type = findDataType(output.dtype);
    const auto *data = static_cast<const char *>(output.data);
    tensors.push_back(
        {.dtype = type->type,
         .shape = {shape.begin(), shape.end()},
         .data = {data, data + *tensorByteSize(shape, type->bytes)}});
  }
  return tensors;
}

nn::ElementReader verifying::getReader(MLIRContext *context,
                                       const HostTensor &tensor) {
  return {nn::getElementType(context, findDataType(tensor.dtype)->name),
          {tensor.data.data(), tensor.data.size()}};
}
