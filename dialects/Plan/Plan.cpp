// The plan dialect: its verifiers and the kernel's shape rule.

#include "tenon/Dialect/Plan/Plan.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Builders.h"
#include "tenon/Dialect/Plan/KernelOps.h"
#include "llvm/ADT/StringSet.h"

using namespace tenon;
using namespace tenon::plan;

#include "tenon/Dialect/Plan/PlanDialect.cpp.inc"

#define GET_OP_CLASSES
#include "tenon/Dialect/Plan/PlanOps.cpp.inc"

void PlanDialect::initialize() {
  registerAttributes();
  addOperations<
#define GET_OP_LIST
#include "tenon/Dialect/Plan/PlanOps.cpp.inc"
      >();
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

void KernelOp::build(OpBuilder &builder, OperationState &state,
                     TypeRange results, StringRef name, StringRef device,
                     ValueRange inputs) {
  build(builder, state, results, builder.getStringAttr(name),
        builder.getStringAttr(device), builder.getI64IntegerAttr(0), inputs,
        /*buffers=*/ValueRange(), /*prologue=*/{}, /*transfer=*/{},
        /*partition=*/{}, /*reason=*/{}, /*emitter=*/{}, /*schedule=*/{});
}

Operation *KernelOp::getAnchor() {
  uint64_t before = getPrologue();
  for (Operation &op : getBody()->without_terminator())
    if (!isa<nn::ConstantOp>(op) && before-- == 0)
      return &op;
  return nullptr;
}

/// The types of the body's arguments and results.
static SmallVector<Type> getEdgeTypes(KernelOp kernel) {
  Block *body = kernel.getBody();
  SmallVector<Type> types(body->getArgumentTypes());
  llvm::append_range(types, body->back().getOperandTypes());
  return types;
}

static LogicalResult verifyPartition(KernelOp kernel, PartitionAttr partition) {
  SmallVector<Type> types = getEdgeTypes(kernel);
  if (partition.getLayouts().size() != types.size() || kernel.getPrologue())
    return kernel.emitOpError("is a partition, and so needs no prologue and ")
           << types.size() << " layouts";
  for (auto [layout, type] : llvm::zip_equal(partition.getLayouts(), types))
    if (!nn::isTensor(type) || !nn::hasKnownShape(type) ||
        layout.getOrder().size() != nn::getShape(type).size())
      return kernel.emitOpError("has the layout ") << layout << " for " << type;
  return success();
}

LogicalResult KernelOp::verifyRegions() {
  Block *body = getBody();
  if (body->getNumArguments() != getInputs().size())
    return emitOpError("has ")
           << getInputs().size() << " inputs, but its body has "
           << body->getNumArguments() << " arguments";
  if (!getBuffers().empty() &&
      !llvm::equal(getBuffers().getTypes(), getResultTypes()))
    return emitOpError("needs no buffers, or one of each result's type");

  auto yield = body->empty() ? YieldOp() : dyn_cast<YieldOp>(body->back());
  if (!yield)
    return emitOpError("needs a body that ends with 'plan.yield'");
  // A custom op may be run for its effects alone.
  Operation *anchor = getAnchor();
  bool needsResults = !anchor || isMemoryEffectFree(anchor);
  if ((needsResults && getNumResults() == 0) ||
      yield->getNumOperands() != getNumResults())
    return emitOpError("needs to yield one or more results; it has ")
           << getNumResults() << " and yields " << yield->getNumOperands();

  if (!anchor)
    return emitOpError("needs an op that is not a constant");
  if (getTransfer() &&
      (!isa<nn::CastOp>(anchor) || anchor != &body->front() ||
       anchor->getNextNode() != yield || getInputs().size() != 1 ||
       getInputs()[0].getType() != getResult(0).getType() || getPartition()))
    return emitOpError("is a transfer, and so needs a body that only casts its "
                       "one input to the same type");
  if (PartitionAttr partition = getPartitionAttr())
    return verifyPartition(*this, partition);
  return verifyKernelOps(*this, KernelOps(*body, getPrologue(), {}),
                         yield.getValues());
}

LogicalResult KernelOp::inferShapes(nn::ShapeContext &context) {
  SmallVector<Type> types = getEdgeTypes(*this);
  if (PartitionAttr partition = getPartitionAttr())
    for (auto [layout, type] : llvm::zip_equal(partition.getLayouts(), types))
      type = layout.getStoredType(type);
  for (auto [i, input] : llvm::enumerate(getInputs()))
    if (input.getType() != types[i])
      return context.fail(
          "input " + Twine(i) + " is " + nn::describeType(input.getType()) +
          ", but the kernel was made for " + nn::describeType(types[i]));
  for (Type type : ArrayRef(types).drop_front(getInputs().size())) {
    if (!nn::hasKnownShape(type))
      return context.fail("the shape of the kernel's result is not known");
    if (failed(
            context.addResult(nn::getShape(type), getElementTypeOrSelf(type))))
      return failure();
  }
  return success();
}

Type KernelOp::inferElementType() { return getElementTypeOrSelf(getResult(0)); }

//===----------------------------------------------------------------------===//
// Checks and waits
//===----------------------------------------------------------------------===//

LogicalResult CheckOp::verify() {
  if (!llvm::is_contained<StringRef>({"equal", "at_most", "broadcastable"},
                                     getPredicate()))
    return emitOpError("needs the predicate equal, at_most or broadcastable, "
                       "but has '")
           << getPredicate() << "'";
  if (size_t count = getValues().getValues().size(); count != 2)
    return emitOpError("needs 2 extents, but has ") << count;
  return success();
}

LogicalResult WaitOp::verify() {
  auto kernel = getValue().getDefiningOp<KernelOp>();
  if (!kernel)
    return emitOpError("needs the result of a kernel");
  // The kernel may not have been verified yet, so its stream may be missing.
  if (kernel.getStreamAttr() == getStreamAttr())
    return emitOpError("makes stream ") << getStream() << " wait for itself";
  return success();
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

/// The one extent in `extents`, which is a number of bytes.
static FailureOr<nn::Extent> readBytes(Operation *op, nn::ExtentsAttr extents) {
  ArrayRef<nn::Extent> values = extents.getValues();
  if (values.size() != 1)
    return op->emitOpError("needs 1 extent, but has ") << values.size();
  if (values[0].isAtMost(-1))
    return op->emitOpError("has the negative extent ") << values[0].str();
  return values[0];
}

LogicalResult ArenaOp::verify() {
  FailureOr<nn::Extent> bytes = readBytes(*this, getBytes());
  if (failed(bytes))
    return failure();

  // A body's arena may also use the symbols of the op that runs it.
  auto function = (*this)->getParentOfType<func::FuncOp>();
  if (function && function.isPrivate())
    return success();
  llvm::StringSet<> known;
  if (function)
    for (Type type : function.getArgumentTypes())
      if (nn::hasKnownShape(type))
        for (const nn::Extent &extent : nn::getShape(type))
          extent.walkSymbols([&](StringRef name) { known.insert(name); });
  std::optional<std::string> unknown;
  bytes->walkSymbols([&](StringRef name) {
    if (!known.contains(name))
      unknown = name.str();
  });
  if (unknown)
    return emitOpError("uses the symbol '")
           << *unknown << "', which no input of the model has";
  return success();
}

LogicalResult SlotOp::verify() {
  FailureOr<nn::Extent> offset = readBytes(*this, getOffset());
  if (failed(offset))
    return failure();
  if (offset->getConstantTerm() % slotAlignment != 0 ||
      llvm::any_of(offset->getTerms(), [](const nn::Extent::Term &term) {
        return term.coefficient % slotAlignment != 0;
      }))
    return emitOpError("needs an offset that is a multiple of ")
           << slotAlignment << ", but has " << offset->str();
  return success();
}

LogicalResult OutputOp::verify() {
  auto function = (*this)->getParentOfType<func::FuncOp>();
  ArrayRef<Type> results =
      function ? function.getResultTypes() : ArrayRef<Type>();
  if (getIndex() >= results.size())
    return emitOpError("stands for result ")
           << getIndex() << ", but the model has " << results.size();
  if (results[getIndex()] != getType())
    return emitOpError("has the type ")
           << getType() << ", but result " << getIndex() << " is "
           << results[getIndex()];
  return success();
}
