// Gives each result of each kernel a buffer: an output of the model, a slot in
// the arena of its device, or a pool outside it.

#include "ArenaLayout.h"

#include "tenon/Dialect/NN/State.h"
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
  bool appendInPlace(OpOperand &output);
  void claimOutputs();
  bool dependsOnData(const nn::Extent &bytes) const;
  void findLifetimes();
  LogicalResult createArena(StringRef device);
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
  DenseMap<Value, nn::Extent> offsets;
  DenseMap<Value, int64_t> pools;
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
  if (op->hasTrait<OpTrait::IsTerminator>() &&
      !llvm::all_of(op->getOpOperands(), [](OpOperand &result) {
        return livesOn(result.get(), getNeededDevice(result));
      }))
    return emitError(op->getLoc(),
                     "a result needs a transfer before memory is planned");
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

/// Whether anything uses the memory of `value` after `op`.
static bool isUsedAfter(Value value, Operation *op) {
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    return isa<nn::ReshapeOp>(user) ? isUsedAfter(user->getResult(0), op)
                                    : op->isBeforeInBlock(user);
  });
}

/// Marks the `nn.append` that makes a state's next value, if the last value is
/// no longer needed by then.
bool MemoryPlanner::appendInPlace(OpOperand &output) {
  auto function = cast<func::FuncOp>(graph.getParentOp());
  auto append = output.get().getDefiningOp<nn::AppendOp>();
  int64_t state = output.getOperandNumber() - nn::getFirstStateResult(function);
  if (!append || state < 0)
    return false;
  Value old = graph.getArgument(nn::getFirstStateArgument(function) + state);
  if (aliases.getOwner(append.getInput()) != old ||
      aliases.getOwner(append.getRows()) == old || isUsedAfter(old, append))
    return false;
  append.setState(state);
  return true;
}

void MemoryPlanner::claimOutputs() {
  Operation *terminator = graph.getTerminator();
  SmallVector<OpOperand *> copied;
  for (OpOperand &output : terminator->getOpOperands()) {
    Value owner = aliases.getOwner(output.get());
    // What stays on an accelerator is copied there once the graph has ended.
    if (getNeededDevice(output) != cpuDevice)
      (void)appendInPlace(output);
    else if (canWriteInPlace(owner, output.get().getType()))
      outputs[owner] = &output;
    else if (!appendInPlace(output))
      copied.push_back(&output);
  }

  KernelBuilder kernels(graph);
  bool hasAccelerator =
      !findAccelerator(terminator->getParentOfType<ModuleOp>()).empty();
  for (OpOperand *output : copied) {
    Value value = output->get();
    auto copy = OpBuilder(terminator)
                    .create<nn::CastOp>(value.getLoc(), value.getType(), value,
                                        getElementTypeOrSelf(value));
    output->set(copy.getResult());
    KernelOp kernel = kernels.wrap({copy.getOperation()});
    if (hasAccelerator)
      kernel.setReason("it copies an output");
    // Waits are already derived, and the producer's stream needs none.
    if (auto producer = aliases.getOwner(value).getDefiningOp<KernelOp>())
      kernel.setStreamAttr(producer.getStreamAttr());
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
      if (outputs.contains(result))
        continue;
      bufferIndices[result] = buffers.size();
      buffers.push_back({result, bytes, {step}, step});
    }
  }
}

LogicalResult MemoryPlanner::createArena(StringRef device) {
  std::vector<ArenaBuffer> own, outside;
  for (const ArenaBuffer &buffer : buffers)
    if (getDevice(buffer.value.getOwner()) == device)
      (dependsOnData(buffer.bytes) ? outside : own).push_back(buffer);
  FailureOr<nn::Extent> bytes = layOutArena(own, order);
  if (failed(bytes))
    return failure();
  for (const ArenaBuffer &buffer : own)
    if (buffer.offset)
      offsets[buffer.value] = *buffer.offset;
    else
      outside.push_back(buffer);
  llvm::stable_sort(outside, [](const ArenaBuffer &a, const ArenaBuffer &b) {
    return a.uses.front() < b.uses.front();
  });
  for (auto [pool, sharers] : llvm::enumerate(formPools(outside, order)))
    for (const ArenaBuffer *buffer : sharers)
      pools[buffer->value] = static_cast<int64_t>(pool);
  Location loc = graph.getParentOp()->getLoc();
  setDevice(OpBuilder::atBlockBegin(&graph).create<ArenaOp>(
                loc, nn::ExtentsAttr::get(loc.getContext(), {*bytes})),
            device);
  return success();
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
  Operation *buffer = nullptr;
  if (auto offset = offsets.find(result); offset != offsets.end())
    buffer = builder.create<SlotOp>(
        loc, type, nn::ExtentsAttr::get(loc.getContext(), {offset->second}));
  else
    buffer = builder.create<AllocOp>(loc, type, pools.at(result));
  setDevice(buffer, getDevice(result.getOwner()));
  return buffer->getResult(0);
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
  SetVector<StringRef> devices;
  devices.insert(cpuDevice);
  for (auto kernel : graph.getOps<KernelOp>())
    devices.insert(kernel.getDevice());
  for (StringRef device : llvm::reverse(devices))
    if (failed(createArena(device)))
      return failure();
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
