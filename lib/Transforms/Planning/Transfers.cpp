// Copies each tensor to the other device, once, if something there reads it.

#include "Planning.h"
#include "tenon/Dialect/NN/State.h"
#include "tenon/Support/Origin.h"

namespace tenon::plan {
#define GEN_PASS_DEF_INSERTTRANSFERS
#include "tenon/Transforms/Planning/Passes.h.inc"
} // namespace tenon::plan

using namespace tenon;
using namespace tenon::plan;

/// Whether something on `device` reads `tensor`, here or in a body.
static bool isReadOn(Value tensor, StringRef device) {
  return llvm::any_of(tensor.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (auto reshape = dyn_cast<nn::ReshapeOp>(user))
      return isReadOn(reshape.getResult(), device);
    SmallVector<BlockArgument, 2> arguments = getCaptureArguments(use);
    if (arguments.empty())
      return getNeededDevice(use) == device;
    return llvm::any_of(arguments, [&](BlockArgument argument) {
      return isReadOn(argument, device);
    });
  });
}

namespace {
/// The twin of a tensor on the other device.
using Copies = DenseMap<Value, Value>;

class TransferInserter {
public:
  TransferInserter(Block &graph, StringRef accelerator, Copies &copies)
      : graph(graph), accelerator(accelerator), copies(copies), kernels(graph),
        start(&graph.front()) {}

  void run();

private:
  Value bring(Value tensor, StringRef device, Operation *user);
  Value createTransfer(Value tensor, StringRef device, Operation *user);
  void bringCaptures(Operation *op);

  Block &graph;
  StringRef accelerator;
  Copies &copies;
  KernelBuilder kernels;
  /// The graph's first op before any was added.
  Operation *start;
};
} // namespace

/// An upload does not hold up the host, so it starts as early as it can. A
/// download does, so it comes as late as it can.
Value TransferInserter::createTransfer(Value tensor, StringRef device,
                                       Operation *user) {
  OpBuilder builder(user);
  bool isUpload = device != cpuDevice;
  if (isUpload && tensor.getDefiningOp())
    builder.setInsertionPointAfterValue(tensor);
  else if (isUpload)
    builder.setInsertionPoint(start);
  auto copy = builder.create<nn::CastOp>(tensor.getLoc(), tensor.getType(),
                                         tensor, getElementTypeOrSelf(tensor));
  StringRef name = getTensorName(tensor);
  if (auto producer = tensor.getDefiningOp<KernelOp>();
      producer && name.empty())
    name = producer.getName();
  KernelOp kernel = kernels.wrap({copy.getOperation()},
                                 (isUpload ? "upload " : "download ") +
                                     (name.empty() ? "a tensor" : name.str()));
  kernel.setDevice(device);
  kernel.setTransfer(true);
  return kernel.getResult(0);
}

Value TransferInserter::bring(Value tensor, StringRef device, Operation *user) {
  if (livesOn(tensor, device))
    return tensor;
  if (Value copy = copies.lookup(tensor))
    return copy;
  auto reshape = tensor.getDefiningOp<nn::ReshapeOp>();
  if (!reshape)
    return copies[tensor] = createTransfer(tensor, device, user);
  IRMapping mapping;
  mapping.map(reshape.getInput(), bring(reshape.getInput(), device, user));
  return copies[tensor] =
             OpBuilder(user).clone(*reshape, mapping)->getResult(0);
}

/// Passes each capture on the devices that read it, so that a loop does not
/// copy it in every iteration.
void TransferInserter::bringCaptures(Operation *op) {
  auto onAccelerator = StringAttr::get(op->getContext(), accelerator);
  auto getFunction = [](BlockArgument argument) {
    return cast<func::FuncOp>(argument.getOwner()->getParentOp());
  };
  size_t end = op->getNumOperands();
  for (size_t i = end - getCaptureOperands(op).size(); i < end; ++i) {
    Value capture = op->getOperand(i);
    auto arguments = getCaptureArguments(op->getOpOperand(i));
    auto readsOn = [&](StringRef device) {
      return llvm::any_of(arguments, [&](BlockArgument argument) {
        return isReadOn(argument, device);
      });
    };
    bool onHost = readsOn(cpuDevice), onDevice = readsOn(accelerator);
    if (onHost && onDevice) {
      op->insertOperands(op->getNumOperands(), bring(capture, accelerator, op));
      for (BlockArgument argument : arguments) {
        func::FuncOp body = getFunction(argument);
        unsigned index = body.getNumArguments();
        (void)body.insertArgument(index, argument.getType(), {},
                                  argument.getLoc());
        body.setArgAttr(index, deviceAttrName, onAccelerator);
        copies[argument] = body.getArgument(index);
      }
    }
    if (onHost || (!onDevice && livesOn(capture, cpuDevice))) {
      op->setOperand(i, bring(capture, cpuDevice, op));
      continue;
    }
    op->setOperand(i, bring(capture, accelerator, op));
    for (BlockArgument argument : arguments)
      getFunction(argument).setArgAttr(argument.getArgNumber(), deviceAttrName,
                                       onAccelerator);
  }
}

void TransferInserter::run() {
  // All that is added comes before the op at hand.
  for (Operation &op : graph) {
    auto kernel = dyn_cast<KernelOp>(op);
    if (isa<nn::ReshapeOp, WaitOp>(op) || (kernel && kernel.getTransfer()))
      continue;
    for (OpOperand &operand :
         op.getOpOperands().drop_back(getCaptureOperands(&op).size()))
      operand.set(bring(operand.get(), getNeededDevice(operand), &op));
    bringCaptures(&op);
  }
  eraseUnusedOps(graph);
}

/// Adds `graph` and then the bodies that it runs.
static void listGraphs(func::FuncOp graph, SetVector<func::FuncOp> &graphs) {
  if (graph && graph.getBody().hasOneBlock() && graphs.insert(graph))
    for (Operation &op : graph.getOps())
      for (func::FuncOp body : nn::getBodies(&op))
        listGraphs(body, graphs);
}

/// Lets an argument of `graph` and the result that is its next value stay on
/// the accelerator, if that computes the one or reads an append to the other.
static void keepResident(func::FuncOp graph, int64_t argument, int64_t result,
                         StringRef accelerator) {
  Value old = graph.getArgument(argument),
        next = skipReshapes(graph.front().back().getOperand(result));
  if (auto append = next.getDefiningOp<nn::AppendOp>()) {
    if (!isReadOn(next, accelerator) && !isReadOn(old, accelerator))
      return;
    setDevice(append, accelerator);
  } else if (!next.getDefiningOp() || livesOn(next, cpuDevice)) {
    return;
  }
  auto name = StringAttr::get(graph.getContext(), accelerator);
  graph.setArgAttr(argument, deviceAttrName, name);
  graph.setResultAttr(result, deviceAttrName, name);
}

static void findResidents(func::FuncOp graph, StringRef accelerator) {
  for (auto loop : graph.getOps<nn::LoopOp>())
    for (uint64_t i = 1; i <= loop.getNumCarried(); ++i)
      keepResident(nn::getBodies(loop).front(), static_cast<int64_t>(i),
                   static_cast<int64_t>(i), accelerator);
  for (int64_t i = nn::countStates(graph); i > 0; --i)
    keepResident(graph, graph.getNumArguments() - i, graph.getNumResults() - i,
                 accelerator);
}

namespace {
struct InsertTransfers : plan::impl::InsertTransfersBase<InsertTransfers> {
  void runOnOperation() override {
    StringRef accelerator = findAccelerator(getOperation());
    if (accelerator.empty())
      return;
    SetVector<func::FuncOp> graphs;
    for (auto graph : getOperation().getOps<func::FuncOp>())
      if (graph.isPublic())
        listGraphs(graph, graphs);
    for (func::FuncOp graph : llvm::reverse(graphs))
      findResidents(graph, accelerator);
    Copies copies;
    for (func::FuncOp graph : graphs)
      TransferInserter(graph.front(), accelerator, copies).run();
  }
};
} // namespace
