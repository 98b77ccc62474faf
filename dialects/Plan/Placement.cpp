// The attributes that say where ops run and where tensors live.

#include "tenon/Dialect/Plan/Placement.h"

#include "tenon/Dialect/NN/ControlFlow.h"
#include "tenon/Support/Origin.h"

using namespace tenon;
using namespace tenon::plan;

static StringRef readDevice(Attribute attribute) {
  auto name = dyn_cast_or_null<StringAttr>(attribute);
  return name ? name.getValue() : StringRef(cpuDevice);
}

StringRef plan::getDevice(Operation *op) {
  if (auto kernel = dyn_cast<KernelOp>(op))
    return kernel.getDevice();
  return readDevice(op->getDiscardableAttr(deviceAttrName));
}

void plan::setDevice(Operation *op, StringRef device) {
  if (auto kernel = dyn_cast<KernelOp>(op))
    kernel.setDevice(device);
  else if (device == cpuDevice)
    op->removeDiscardableAttr(deviceAttrName);
  else
    op->setAttr(deviceAttrName, StringAttr::get(op->getContext(), device));
}

Value plan::skipReshapes(Value tensor) {
  while (auto reshape = tensor.getDefiningOp<nn::ReshapeOp>())
    tensor = reshape.getInput();
  return tensor;
}

/// The device of result `index` of `graph`.
static StringRef getResultDevice(func::FuncOp graph, unsigned index) {
  return readDevice(graph && index < graph.getNumResults()
                        ? graph.getResultAttr(index, deviceAttrName)
                        : nullptr);
}

/// The body gives the condition first.
static StringRef getCarriedDevice(nn::LoopOp loop, unsigned index) {
  return getResultDevice(nn::getBodies(loop).front(), index + 1);
}

StringRef plan::getNeededDevice(OpOperand &use) {
  Operation *op = use.getOwner();
  if (isa<func::ReturnOp>(op))
    return getResultDevice(op->getParentOfType<func::FuncOp>(),
                           use.getOperandNumber());
  if (auto loop = dyn_cast<nn::LoopOp>(op))
    for (auto [i, input] : llvm::enumerate(loop.getInputsMutable()))
      if (&input == &use && i < loop.getNumCarried())
        return getCarriedDevice(loop, i);
  return getDevice(op);
}

bool plan::livesOn(Value tensor, StringRef device) {
  tensor = skipReshapes(tensor);
  if (auto loop = tensor.getDefiningOp<nn::LoopOp>())
    return getCarriedDevice(loop, cast<OpResult>(tensor).getResultNumber()) ==
           device;
  if (Operation *source = tensor.getDefiningOp())
    return isa<nn::ConstantOp>(source) || getDevice(source) == device;
  auto argument = cast<BlockArgument>(tensor);
  auto graph = cast<func::FuncOp>(argument.getOwner()->getParentOp());
  return readDevice(graph.getArgAttr(argument.getArgNumber(),
                                     deviceAttrName)) == device;
}

StringRef plan::findAccelerator(ModuleOp module) {
  for (auto graph : module.getOps<func::FuncOp>())
    for (auto kernel : graph.getOps<KernelOp>())
      if (kernel.getDevice() != cpuDevice)
        return kernel.getDevice();
  return "";
}

MutableArrayRef<OpOperand> plan::getCaptureOperands(Operation *op) {
  return op->getOpOperands().take_back(nn::getCaptures(op).size());
}

SmallVector<BlockArgument, 2> plan::getCaptureArguments(OpOperand &capture) {
  Operation *op = capture.getOwner();
  size_t fromEnd = op->getNumOperands() - capture.getOperandNumber();
  SmallVector<BlockArgument, 2> arguments;
  if (fromEnd <= nn::getCaptures(op).size())
    for (func::FuncOp body : nn::getBodies(op))
      if (body && !body.isExternal() && fromEnd <= body.getNumArguments())
        arguments.push_back(body.getArgument(body.getNumArguments() - fromEnd));
  return arguments;
}

void plan::pin(ModuleOp module, ArrayRef<StringRef> nodes, StringRef device) {
  MLIRContext *context = module.getContext();
  NamedAttrList pins(module->getAttrOfType<DictionaryAttr>(pinsAttrName));
  for (StringRef node : nodes)
    if (!node.empty())
      pins.set(node, StringAttr::get(context, device));
  module->setAttr(pinsAttrName, pins.getDictionary(context));
}

void plan::pin(Operation *op, StringRef device) {
  auto nodes = llvm::map_to_vector(
      getOrigins(op->getLoc()), [](const Origin &node) { return node.name; });
  if (nodes.empty())
    op->setAttr(deviceAttrName, StringAttr::get(op->getContext(), device));
  else
    pin(op->getParentOfType<ModuleOp>(), nodes, device);
}
