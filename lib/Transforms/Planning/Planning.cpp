// What the planning passes share, and their registration.

#include "Planning.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "tenon/Dialect/Plan/Prologue.h"
#include "tenon/Support/Origin.h"
#include "tenon/Transforms/Planning/Passes.h"
#include "llvm/ADT/SetVector.h"

using namespace tenon;
using namespace tenon::plan;

namespace tenon::plan {
#define GEN_PASS_REGISTRATION
#include "tenon/Transforms/Planning/Passes.h.inc"
} // namespace tenon::plan

void tenon::registerPlanningPasses() { plan::registerPlanningPasses(); }

LogicalResult plan::forEachGraph(ModuleOp module,
                                 function_ref<LogicalResult(Block &)> visit) {
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function.isExternal())
      continue;
    if (!function.getBody().hasOneBlock())
      return function.emitOpError("needs a body of one block to be planned");
    if (failed(visit(function.front())))
      return failure();
  }
  return success();
}

LogicalResult plan::requireKnownShapes(Operation *op) {
  auto isKnown = [](Type type) { return nn::hasKnownShape(type); };
  if (llvm::all_of(op->getOperandTypes(), isKnown) &&
      llvm::all_of(op->getResultTypes(), isKnown))
    return success();
  return emitNodeError(op) << "the shape of an input or a result is not known";
}

//===----------------------------------------------------------------------===//
// Aliases
//===----------------------------------------------------------------------===//

Aliases::Aliases(Block &graph) {
  for (auto reshape : graph.getOps<nn::ReshapeOp>())
    owners.try_emplace(reshape.getResult(), getOwner(reshape.getInput()));
}

Value Aliases::getOwner(Value value) const {
  return owners.lookup_or(value, value);
}

SmallVector<OpResult> Aliases::getKernelResultsRead(KernelOp kernel) const {
  SmallVector<OpResult> results;
  for (Value input : kernel.getInputs())
    if (Value owner = getOwner(input); owner.getDefiningOp<KernelOp>())
      results.push_back(cast<OpResult>(owner));
  return results;
}

//===----------------------------------------------------------------------===//
// KernelBuilder
//===----------------------------------------------------------------------===//

KernelBuilder::KernelBuilder(Block &graph) {
  for (auto kernel : graph.getOps<KernelOp>())
    names[kernel.getName()] = 1;
}

std::string KernelBuilder::makeName(Operation *anchor, StringRef base) {
  SmallVector<Origin> origins = getOrigins(anchor->getLoc());
  if (base.empty())
    base = origins.empty() ? anchor->getName().getStringRef() : origins[0].name;
  std::string name = base.str();
  while (!names.try_emplace(name, 1).second)
    name = (base + "#" + Twine(++names[base])).str();
  return name;
}

/// Whether `user` reads `operand` from a copy in the kernel's body, where the
/// code generator can make it an immediate.
static bool isInlined(Value operand, Operation *user) {
  auto constant = operand.getDefiningOp<nn::ConstantOp>();
  return constant && isa<nn::Elementwise>(user) &&
         isa<DenseElementsAttr>(constant.getValue()) &&
         constant.getValue().getNumElements() == 1;
}

KernelOp KernelBuilder::create(ArrayRef<Operation *> ops, TypeRange results,
                               ValueRange inputs, StringRef name,
                               size_t prologue) {
  OpBuilder builder(ops.back());
  auto kernel = KernelOp::create(builder,
                                 builder.getFusedLoc(llvm::map_to_vector(
                                     ops, std::mem_fn(&Operation::getLoc))),
                                 results, makeName(ops[prologue], name),
                                 getDevice(ops.back()), inputs);
  if (prologue)
    kernel.setPrologue(prologue);
  SetVector<StringRef> reasons;
  for (Operation *op : ops) {
    op->removeDiscardableAttr(deviceAttrName);
    if (auto reason = dyn_cast_or_null<StringAttr>(
            op->removeDiscardableAttr(reasonAttrName)))
      reasons.insert(reason);
  }
  if (!reasons.empty())
    kernel.setReason(llvm::join(reasons, "; "));
  return kernel;
}

KernelOp KernelBuilder::wrap(ArrayRef<Operation *> ops, StringRef name,
                             size_t prologue) {
  SetVector<Value> inputs;
  for (Operation *op : ops)
    for (Value operand : op->getOperands())
      if (!isInlined(operand, op) &&
          !llvm::is_contained(ops, operand.getDefiningOp()))
        inputs.insert(operand);
  Operation *last = ops.back();
  KernelOp kernel =
      create(ops, last->getResultTypes(), inputs.getArrayRef(), name, prologue);
  last->replaceAllUsesWith(kernel);

  OpBuilder builder(kernel);
  // A constant may be both an input of the anchor and inlined for a later op.
  IRMapping arguments, constants;
  Block *body = builder.createBlock(&kernel.getRegion());
  for (Value input : inputs)
    arguments.map(input, body->addArgument(input.getType(), input.getLoc()));
  for (Operation *op : ops) {
    for (OpOperand &use : op->getOpOperands()) {
      Value operand = use.get();
      bool inlined = isInlined(operand, op);
      if (inlined && !constants.contains(operand))
        builder.clone(*operand.getDefiningOp(), constants);
      use.set((inlined ? constants : arguments).lookupOrDefault(operand));
    }
  }
  for (Operation *op : ops)
    op->moveBefore(body, body->end());
  builder.create<YieldOp>(kernel.getLoc(), last->getResults());
  return kernel;
}

//===----------------------------------------------------------------------===//
// StreamOrder
//===----------------------------------------------------------------------===//

unsigned StreamOrder::getIndex(uint64_t stream) {
  auto [entry, added] = indices.try_emplace(stream, streams.size());
  if (added)
    streams.push_back({Clock(streams.size() + 1), {}});
  return entry->second;
}

void StreamOrder::launch(KernelOp kernel) {
  unsigned index = getIndex(kernel.getStream());
  unsigned step = launches.size();
  Stream &stream = streams[index];
  stream.clock[index] = step + 1;
  stream.steps.push_back(step);
  steps[kernel] = step;
  launches.push_back({index, stream.clock});
}

void StreamOrder::wait(uint64_t stream, KernelOp kernel) {
  unsigned index = getIndex(stream);
  Clock &clock = streams[index].clock;
  const Clock &awaited = launches[getStep(kernel)].clock;
  clock.resize(std::max(clock.size(), awaited.size()));
  for (auto [mine, theirs] : llvm::zip(clock, awaited))
    mine = std::max(mine, theirs);
}

bool StreamOrder::hasEnded(unsigned step, const Clock &clock) const {
  unsigned stream = launches[step].stream;
  return stream < clock.size() && step < clock[stream];
}

bool StreamOrder::isOrdered(unsigned earlier, unsigned later) const {
  return hasEnded(earlier, launches[later].clock);
}

bool StreamOrder::isAwaited(unsigned step, uint64_t stream) const {
  auto entry = indices.find(stream);
  return entry != indices.end() && hasEnded(step, streams[entry->second].clock);
}

unsigned StreamOrder::getLastConcurrent(unsigned step) const {
  unsigned last = step;
  for (const Stream &stream : streams) {
    auto firstOrdered = llvm::partition_point(
        stream.steps, [&](unsigned other) { return !isOrdered(step, other); });
    if (firstOrdered != stream.steps.begin())
      last = std::max(last, *std::prev(firstOrdered));
  }
  return last;
}
