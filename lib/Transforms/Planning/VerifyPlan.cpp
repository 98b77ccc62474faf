// Proves that a finished plan has no race.
//
// The kernels are visited in program order, with a map of which tensor last
// took each byte. A read must come after the write of its tensor, and find that
// tensor intact. A write must come after all uses of the tensors that it
// replaces. As order is transitive, any two kernels that share a byte are then
// ordered, unless both only read it.

#include "ArenaLayout.h"

#include "tenon/Support/Origin.h"

#include <map>

namespace tenon::plan {
#define GEN_PASS_DEF_VERIFYPLAN
#include "tenon/Transforms/Planning/Passes.h.inc"
} // namespace tenon::plan

using namespace tenon;
using namespace tenon::plan;
using nn::Extent;

namespace {
/// A part of one memory. Two that do not intersect share no byte in any run.
struct Span {
  /// Tells memories apart.
  const void *memory = nullptr;
  int64_t begin = 0, end = std::numeric_limits<int64_t>::max();
};

/// The result of a kernel.
struct Tensor {
  /// The kernel that writes it, then those that read it.
  SmallVector<KernelOp, 2> users;
  /// The first kernel that has written over any of it.
  KernelOp overwriter;
};

class PlanVerifier {
public:
  explicit PlanVerifier(Block &graph) : graph(graph), aliases(graph) {}

  LogicalResult run();

private:
  LogicalResult mapSlots(StringRef device);
  FailureOr<Span> getSpan(KernelOp kernel, Value buffer);
  LogicalResult checkDevices(Operation *op);
  LogicalResult read(Operation *op, Value value);
  LogicalResult write(KernelOp kernel, Value result, const Span &span);
  bool isBefore(KernelOp earlier, KernelOp later) const {
    return earlier != later &&
           order.isOrdered(order.getStep(earlier), order.getStep(later));
  }

  Block &graph;
  Aliases aliases;
  StreamOrder order;
  DenseMap<Operation *, Span> slots;
  /// The first op of each pool of each device, which stands for its memory.
  DenseMap<std::pair<StringRef, uint64_t>, Operation *> pools;
  DenseMap<Value, Tensor> tensors;
  /// In each memory, the end and the holder of each piece, by its start.
  DenseMap<const void *, std::map<int64_t, std::pair<int64_t, Value>>> memories;
};
} // namespace

static std::string describe(Operation *op) {
  if (auto kernel = dyn_cast<KernelOp>(op))
    return llvm::formatv("kernel '{0}' on stream {1}", kernel.getName(),
                         kernel.getStream());
  return describeNode(op);
}

static InFlightDiagnostic refuse(Operation *op) {
  return emitError(op->getLoc()) << "the plan is unsafe: " << describe(op);
}

/// A static slot spans its own bytes. The others are grouped by offset, and a
/// group that provably starts after all before it spans one unit of its own.
/// Any other spans everything.
LogicalResult PlanVerifier::mapSlots(StringRef device) {
  const void *memory =
      StringAttr::get(graph.front().getContext(), device).getAsOpaquePointer();
  Extent arena = 0;
  for (auto op : graph.getOps<ArenaOp>())
    if (getDevice(op) == device)
      arena = op.getBytes().getValues()[0];
  auto leavesArena = [](SlotOp slot) {
    return emitError(slot.getLoc(),
                     "the plan is unsafe: a slot may pass the arena's end");
  };

  llvm::MapVector<Attribute, SmallVector<SlotOp, 2>> groups;
  int64_t unit = 0;
  SlotOp highest;
  for (auto slot : graph.getOps<SlotOp>()) {
    if (getDevice(slot) != device)
      continue;
    Extent offset = slot.getOffset().getValues()[0];
    Extent bytes = nn::getByteSize(slot.getType()), end = offset + bytes;
    if (bytes == 0) {
      slots[slot] = {memory, 0, 0};
    } else if (offset.isStatic() && end.isStatic()) {
      slots[slot] = {memory, offset.getConstantTerm(), end.getConstantTerm()};
      if (end.getConstantTerm() > unit)
        std::tie(unit, highest) = std::pair(end.getConstantTerm(), slot);
    } else {
      groups[slot.getOffset()].push_back(slot);
    }
  }

  Extent top = unit;
  for (auto &[start, group] : groups) {
    SlotSize size;
    for (SlotOp slot : group)
      size.add(nn::getByteSize(slot.getType()));
    Extent offset = cast<nn::ExtentsAttr>(start).getValues()[0];
    Span span{memory};
    if (top.isAtMost(offset)) {
      span = {memory, unit, unit + 1};
      ++unit;
      top = offset + size.getBytes();
      highest = group.front();
    } else if (!(offset + size.getBytes()).isAtMost(arena)) {
      return leavesArena(group.front());
    }
    for (SlotOp slot : group)
      slots[slot] = span;
  }
  if (highest && !top.isAtMost(arena))
    return leavesArena(highest);
  return success();
}

FailureOr<Span> PlanVerifier::getSpan(KernelOp kernel, Value buffer) {
  Operation *source = aliases.getOwner(buffer).getDefiningOp();
  if (!isa_and_present<SlotOp, AllocOp, OutputOp>(source) ||
      getDevice(source) != kernel.getDevice())
    return refuse(kernel) << " writes to what is not a buffer of its device";
  if (auto output = dyn_cast<OutputOp>(source))
    return Span{output.getIndexAttr().getAsOpaquePointer()};
  if (auto alloc = dyn_cast<AllocOp>(source))
    return Span{pools.try_emplace({getDevice(alloc), alloc.getPool()}, alloc)
                    .first->second};
  return slots.lookup(source);
}

LogicalResult PlanVerifier::checkDevices(Operation *op) {
  auto kernel = dyn_cast<KernelOp>(op);
  if (kernel && kernel.getTransfer())
    return success();
  for (OpOperand &operand : op->getOpOperands()) {
    SmallVector<BlockArgument, 2> arguments = getCaptureArguments(operand);
    bool isHere = llvm::all_of(arguments, [&](BlockArgument argument) {
      return nn::getConstant(aliases.getOwner(operand.get())) ||
             livesOn(argument, cpuDevice) == livesOn(operand.get(), cpuDevice);
    });
    if (!isHere || (arguments.empty() &&
                    !livesOn(operand.get(), getNeededDevice(operand))))
      return refuse(op) << " uses a tensor on another device";
  }
  return success();
}

/// The host reads only what is on the CPU, whose kernels and downloads have
/// ended when the host goes on, and a body starts after all other work.
LogicalResult PlanVerifier::read(Operation *op, Value value) {
  Value owner = aliases.getOwner(value);
  if (isa_and_present<SlotOp, AllocOp, OutputOp>(owner.getDefiningOp()))
    return refuse(op) << " reads a buffer, and not a kernel's result";
  auto found = tensors.find(owner);
  if (found == tensors.end())
    return success();
  Tensor &tensor = found->second;
  KernelOp writer = tensor.users.front();
  if (tensor.overwriter)
    return refuse(op) << " reads the result of " << describe(writer)
                      << ", which " << describe(tensor.overwriter)
                      << " may have overwritten";
  auto kernel = dyn_cast<KernelOp>(op);
  if (!kernel)
    return success();
  if (!isBefore(writer, kernel))
    return refuse(op) << " reads the result of " << describe(writer)
                      << ", but does not wait for it";
  tensor.users.push_back(kernel);
  return success();
}

LogicalResult PlanVerifier::write(KernelOp kernel, Value result,
                                  const Span &span) {
  tensors[result].users.push_back(kernel);
  if (span.begin == span.end)
    return success();
  auto &pieces = memories[span.memory];
  auto after = pieces.lower_bound(span.end);
  while (after != pieces.begin() &&
         std::prev(after)->second.first > span.begin) {
    auto [begin, piece] = *std::prev(after);
    auto [end, holder] = piece;
    Tensor &old = tensors[holder];
    for (KernelOp user : old.users)
      if (!isBefore(user, kernel))
        return refuse(kernel) << " writes memory that " << describe(user)
                              << " may still be using";
    if (!old.overwriter)
      old.overwriter = kernel;
    pieces.erase(begin);
    if (end > span.end)
      after = pieces.try_emplace(span.end, end, holder).first;
    if (begin < span.begin)
      pieces.try_emplace(begin, span.begin, holder);
  }
  pieces.try_emplace(span.begin, span.end, result);
  return success();
}

LogicalResult PlanVerifier::run() {
  SetVector<StringRef> devices;
  for (auto slot : graph.getOps<SlotOp>()) {
    if (failed(requireKnownShapes(slot)))
      return failure();
    devices.insert(getDevice(slot));
  }
  for (StringRef device : devices)
    if (failed(mapSlots(device)))
      return failure();

  for (Operation &op : graph) {
    if (auto wait = dyn_cast<WaitOp>(op))
      order.wait(wait.getStream(), wait.getValue().getDefiningOp<KernelOp>());
    if (isa<WaitOp, nn::ReshapeOp>(op))
      continue;
    auto kernel = dyn_cast<KernelOp>(op);
    if (kernel && kernel.getBuffers().size() != kernel.getNumResults())
      return refuse(kernel) << " has no buffers";
    if (kernel)
      order.launch(kernel);
    for (Value input : kernel ? kernel.getInputs() : op.getOperands())
      if (failed(read(&op, input)))
        return failure();
    if (failed(checkDevices(&op)))
      return failure();
    if (!kernel)
      continue;
    for (auto [result, buffer] :
         llvm::zip(kernel.getResults(), kernel.getBuffers()))
      if (FailureOr<Span> span = getSpan(kernel, buffer);
          failed(span) || failed(write(kernel, result, *span)))
        return failure();
  }
  return success();
}

namespace {
struct VerifyPlan : plan::impl::VerifyPlanBase<VerifyPlan> {
  void runOnOperation() override {
    markAllAnalysesPreserved();
    if (failed(forEachGraph(getOperation(), [](Block &graph) {
          return PlanVerifier(graph).run();
        })))
      signalPassFailure();
  }
};
} // namespace
