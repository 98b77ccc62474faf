// Cuts a reproducer out of a graph, and writes it.

#include "Reproducer.h"

#include "mlir/IR/IRMapping.h"
#include "tenon/Dialect/NN/ControlFlow.h"
#include "tenon/Dialect/NN/NN.h"
#include "tenon/Dialect/NN/State.h"
#include "tenon/Support/DataTypes.h"
#include "tenon/Support/Origin.h"
#include "llvm/Support/FileSystem.h"

using namespace tenon;
using namespace tenon::verifying;
namespace fs = llvm::sys::fs;

void verifying::attachSample(ModuleOp module, const Tensors &inputs) {
  SmallVector<Attribute> constants;
  for (const HostTensor &tensor : inputs)
    constants.push_back(nn::makeElements(
        RankedTensorType::get(tensor.shape,
                              getReader(module.getContext(), tensor).type),
        tensor.data));
  ReproducerSample(module.getContext())
      .setAttr(module, Builder(module).getArrayAttr(constants));
}

std::optional<Tensors> verifying::takeSample(ModuleOp module) {
  ArrayAttr list = takeAttr<ReproducerSample>(module);
  if (!list)
    return std::nullopt;
  Tensors inputs;
  for (Attribute entry : list) {
    if (!isa<DenseIntOrFPElementsAttr, DenseResourceElementsAttr>(entry))
      continue;
    auto constant = cast<ElementsAttr>(entry);
    ShapedType type = constant.getShapedType();
    if (!nn::isTensor(type))
      continue;
    // The run refuses a sample that lacks an input.
    if (ArrayRef<char> bytes = nn::getBytes(constant);
        nn::getByteSize(type) == static_cast<int64_t>(bytes.size()))
      inputs.push_back(
          {.dtype = findDataType(nn::getDTypeName(type.getElementType()))->type,
           .shape = type.getShape(),
           .data = bytes});
  }
  return inputs;
}

static void walkSymbols(Operation *root, function_ref<void(StringRef)> visit) {
  root->walk([&](Operation *op) {
    nn::walkUsedSymbols(op, visit);
    for (func::FuncOp body : nn::getBodies(op))
      walkSymbols(body, visit);
  });
}

/// Adds the ops that no input can stand for: constants, and what gives symbols
/// their values.
static void complete(llvm::SetVector<Operation *> &ops, func::FuncOp main,
                     const DenseMap<Value, const HostTensor *> &known) {
  llvm::StringMap<Operation *> binders;
  for (Operation &op : main.getOps())
    for (StringRef symbol : nn::getBoundSymbols(&op))
      binders[symbol] = &op;
  auto bind = [&](StringRef symbol) {
    if (Operation *binder = binders.lookup(symbol))
      ops.insert(binder);
  };
  for (size_t i = 0; i < ops.size(); ++i) {
    walkSymbols(ops[i], bind);
    for (Value operand : ops[i]->getOperands()) {
      if (operand.getDefiningOp() && !known.contains(operand))
        ops.insert(operand.getDefiningOp());
      for (const nn::Extent &extent : nn::getShape(operand))
        extent.walkSymbols(bind);
    }
  }
}

OwningOpRef<ModuleOp> verifying::cutOut(const Trace &trace,
                                        const Tensors &inputs,
                                        llvm::SetVector<Operation *> ops,
                                        int radius) {
  func::FuncOp whole = getMain(trace.module);
  DenseMap<Value, const HostTensor *> known;
  for (auto [value, tensor] : llvm::zip(trace.values, trace.tensors))
    known[value] = &tensor;
  for (int step = 0; step < radius; ++step)
    for (Operation *op : llvm::to_vector(ops)) {
      for (Value operand : op->getOperands())
        if (known.contains(operand))
          ops.insert(operand.getDefiningOp());
      for (Value result : op->getResults())
        if (known.contains(result))
          ops.insert_range(result.getUsers());
    }
  ops.remove(whole.front().getTerminator());
  complete(ops, whole, known);

  IRMapping mapping;
  OwningOpRef<ModuleOp> module = cast<ModuleOp>(trace.module->clone(mapping));
  func::FuncOp main = getMain(*module);
  nn::exposeStates(main);
  main.front().getTerminator()->setOperands({});
  (void)main.eraseResults(BitVector(main.getNumResults(), true));
  Tensors sample = inputs;
  auto isInside = [&](Operation *op) { return ops.contains(op); };
  for (Value value : trace.values) {
    Value copy = mapping.lookup(value);
    if (!isInside(value.getDefiningOp())) {
      if (llvm::any_of(value.getUsers(), isInside))
        copy.replaceAllUsesWith(feed(
            copy, sample.emplace_back(*known[value]).shape, /*anySize=*/false));
    } else if (!llvm::all_of(value.getUsers(), isInside)) {
      addOutputs(main, copy);
    }
  }
  for (Operation &op : llvm::reverse(whole.front().without_terminator()))
    if (!isInside(&op))
      mapping.lookup(&op)->erase();

  // An input with a dynamic extent gives a symbol its value.
  for (unsigned i = main.getNumArguments(); i-- > 0;)
    if (Value input = main.getArgument(i);
        input.use_empty() &&
        cast<ShapedType>(input.getType()).hasStaticShape()) {
      (void)main.eraseArgument(i);
      sample.erase(sample.begin() + i);
    }
  attachSample(*module, sample);
  return module;
}

Result<std::string> verifying::writeReproducer(ModuleOp module,
                                               StringRef pipeline,
                                               StringRef folder) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  AsmState state(module, OpPrintingFlags().enableDebugInfo());
  state.attachResourcePrinter("mlir_reproducer",
                              [&](Operation *, AsmResourceBuilder &resources) {
                                resources.buildString("pipeline", pipeline);
                              });
  module->print(stream, state);

  SmallString<128> path{folder, "/reproducer.mlir"};
  if (std::error_code error =
          folder.empty()
              ? fs::createTemporaryFile("tenon-reproducer", "mlir", path)
              : fs::create_directories(folder))
    return Failure(error.message());
  if (Result<> written = writeFile(std::string(path), text); !written)
    return written.failure();
  return std::string(path);
}
