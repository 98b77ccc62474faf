// Gives each result of each kernel a buffer: an output of the model, a slot in
// the arena, or an allocation of its own.

#include "ArenaLayout.h"

#include "tenon/Support/Origin.h"
#include "llvm/ADT/StringMap.h"

namespace tenon::plan {
#define GEN_PASS_DEF_PLANMEMORY
#include "tenon/Transforms/Planning/Passes.h.inc"
} // namespace tenon::plan

using namespace tenon;
using namespace tenon::plan;

namespace {
class MemoryPlanner {
public:
  explicit MemoryPlanner(Block &graph) : graph(graph), aliases(graph) {}

  LogicalResult run();

private:
  LogicalResult checkOp(Operation *op);
  bool canWriteInPlace(Value owner, Type outputType) const;
  void claimOutputs();
  bool dependsOnData(const nn::Extent &bytes) const;
  void findLifetimes();
  Value createBuffer(OpResult result);

  Block &graph;
  Aliases aliases;
  StreamOrder order;
  /// The op that binds each symbol, if it is in this graph.
  llvm::StringMap<Operation *> binds;
  /// The output that a kernel's result is written to.
  DenseMap<Value, OpOperand *> outputs;
  std::vector<ArenaBuffer> buffers;
  DenseMap<Value, size_t> bufferIndices;
};
} // namespace

LogicalResult MemoryPlanner::checkOp(Operation *op) {
  auto kernel = dyn_cast<KernelOp>(op);
  if (isa<ArenaOp>(op) || (kernel && !kernel.getBuffers().empty()))
    return emitError(op->getLoc(), "the model's memory is already planned");
  if (op->getNumResults() != 0 && !nn::isHostOp(op) &&
      !isa<KernelOp, nn::ConstantOp, nn::ReshapeOp>(op))
    return emitNodeError(op) << "it needs a kernel before memory is planned";
  if (failed(requireKnownShapes(op)))
    return failure();
  for (Type type : op->getResultTypes())
    if (!nn::getByteSize(type).isValid())
      return emitNodeError(op)
             << "the size of its result, " << nn::describeType(type)
             << ", overflows 64 bits";
  return success();
}

/// Whether the kernel behind `owner` can write straight into an output. The
/// reshapes between them may rest on a later check or a later `nn.bind`.
bool MemoryPlanner::canWriteInPlace(Value owner, Type outputType) const {
  auto kernel = owner.getDefiningOp<KernelOp>();
  if (!kernel || outputs.contains(owner) ||
      nn::getByteSize(owner.getType()) != nn::getByteSize(outputType))
    return false;
  bool bound = true;
  for (const nn::Extent &extent : nn::getShape(outputType))
    extent.walkSymbols([&](StringRef symbol) {
      Operation *bind = binds.lookup(symbol);
      bound &= !bind || bind->isBeforeInBlock(kernel);
    });
  return bound;
}

void MemoryPlanner::claimOutputs() {
  Operation *terminator = graph.getTerminator();
  SmallVector<OpOperand *> copied;
  for (OpOperand &output : terminator->getOpOperands()) {
    Value owner = aliases.getOwner(output.get());
    if (canWriteInPlace(owner, output.get().getType()))
      outputs[owner] = &output;
    else
      copied.push_back(&output);
  }

  KernelBuilder kernels(graph);
  for (OpOperand *output : copied) {
    Value value = output->get();
    auto copy = OpBuilder(terminator)
                    .create<nn::CastOp>(value.getLoc(), value.getType(), value,
                                        getElementTypeOrSelf(value));
    output->set(copy.getResult());
    KernelOp kernel = kernels.wrap({copy.getOperation()});
    // Waits are already derived, and the producer's stream needs none.
    if (auto producer = aliases.getOwner(value).getDefiningOp<KernelOp>()) {
      kernel.setDeviceAttr(producer.getDeviceAttr());
      kernel.setStreamAttr(producer.getStreamAttr());
    }
    outputs[kernel.getResult(0)] = output;
  }
}

bool MemoryPlanner::dependsOnData(const nn::Extent &bytes) const {
  bool found = false;
  bytes.walkSymbols([&](StringRef symbol) { found |= binds.contains(symbol); });
  return found;
}

void MemoryPlanner::findLifetimes() {
  for (Operation &op : graph) {
    if (auto wait = dyn_cast<WaitOp>(op))
      order.wait(wait.getStream(), wait.getValue().getDefiningOp<KernelOp>());
    if (isa<WaitOp, nn::ReshapeOp>(op))
      continue;

    auto kernel = dyn_cast<KernelOp>(op);
    if (kernel)
      order.launch(kernel);
    for (Value operand : op.getOperands()) {
      auto entry = bufferIndices.find(aliases.getOwner(operand));
      if (entry == bufferIndices.end())
        continue;
      // The host ends a read of its own before it launches another kernel.
      ArenaBuffer &buffer = buffers[entry->second];
      buffer.last = order.getNumSteps() - 1;
      if (!kernel)
        continue;
      // A use that ends before this one no longer limits the lifetime.
      if (buffer.uses.size() > 1 &&
          order.isOrdered(buffer.uses.back(), buffer.last))
        buffer.uses.pop_back();
      buffer.uses.push_back(buffer.last);
    }
    if (!kernel)
      continue;

    unsigned step = order.getStep(kernel);
    for (OpResult result : kernel->getResults()) {
      nn::Extent bytes = nn::getByteSize(result.getType());
      if (outputs.contains(result) || dependsOnData(bytes))
        continue;
      bufferIndices[result] = buffers.size();
      buffers.push_back({result, bytes, {step}, step});
    }
  }
}

Value MemoryPlanner::createBuffer(OpResult result) {
  OpBuilder builder(result.getOwner());
  Location loc = result.getLoc();
  Type type = result.getType();
  if (OpOperand *output = outputs.lookup(result)) {
    Value buffer = builder.create<OutputOp>(loc, output->get().getType(),
                                            output->getOperandNumber());
    if (buffer.getType() == type)
      return buffer;
    return builder.create<nn::ReshapeOp>(
        loc, type, buffer,
        nn::ExtentsAttr::get(loc.getContext(), nn::getShape(type)));
  }
  auto entry = bufferIndices.find(result);
  std::optional<nn::Extent> offset;
  if (entry != bufferIndices.end())
    offset = buffers[entry->second].offset;
  if (!offset)
    return builder.create<AllocOp>(loc, type);
  return builder.create<SlotOp>(
      loc, type, nn::ExtentsAttr::get(loc.getContext(), {*offset}));
}

LogicalResult MemoryPlanner::run() {
  for (Operation &op : graph) {
    if (failed(checkOp(&op)))
      return failure();
    for (StringRef symbol : nn::getBoundSymbols(&op))
      binds[symbol] = &op;
  }
  claimOutputs();
  findLifetimes();
  FailureOr<nn::Extent> bytes = layOutArena(buffers, order);
  if (failed(bytes))
    return failure();

  Location loc = graph.getParentOp()->getLoc();
  OpBuilder::atBlockBegin(&graph).create<ArenaOp>(
      loc, nn::ExtentsAttr::get(loc.getContext(), {*bytes}));
  for (auto kernel : graph.getOps<KernelOp>())
    kernel.getBuffersMutable().assign(
        llvm::map_to_vector(kernel->getResults(), [&](OpResult result) {
          return createBuffer(result);
        }));
  return success();
}

namespace {
struct PlanMemory : plan::impl::PlanMemoryBase<PlanMemory> {
  void runOnOperation() override {
    if (failed(forEachGraph(getOperation(), [](Block &graph) {
          return MemoryPlanner(graph).run();
        })))
      signalPassFailure();
  }
};
} // namespace
