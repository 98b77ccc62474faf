// The plan dialect: its verifiers and the kernel's shape rule.

#include "tenon/Dialect/Plan/Plan.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Builders.h"
#include "tenon/Dialect/Plan/Prologue.h"
#include "llvm/ADT/StringSet.h"

using namespace tenon;
using namespace tenon::plan;

#include "tenon/Dialect/Plan/PlanDialect.cpp.inc"

#define GET_OP_CLASSES
#include "tenon/Dialect/Plan/PlanOps.cpp.inc"

void PlanDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "tenon/Dialect/Plan/PlanOps.cpp.inc"
      >();
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

Operation *KernelOp::getAnchor() {
  auto prologue = (*this)->getAttrOfType<IntegerAttr>(prologueAttrName);
  int64_t before = prologue ? prologue.getValue().getSExtValue() : 0;
  for (Operation &op : getBody()->without_terminator())
    if (!isa<nn::ConstantOp>(op) && before-- == 0)
      return &op;
  return nullptr;
}

SmallVector<Operation *> KernelOp::getEpilogue() {
  SmallVector<Operation *> epilogue;
  for (Operation *op = getAnchor(); op && (op = op->getNextNode());)
    if (!isa<nn::ConstantOp, YieldOp>(op))
      epilogue.push_back(op);
  return epilogue;
}

static bool haveOneResultOfSameShape(Operation *lhs, Operation *rhs) {
  auto hasOneShape = [](Operation *op) {
    return op->getNumResults() == 1 && nn::hasKnownShape(op->getResult(0));
  };
  return hasOneShape(lhs) && hasOneShape(rhs) &&
         nn::getShape(lhs->getResult(0)) == nn::getShape(rhs->getResult(0));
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
  // Only a custom op is run for its effects.
  bool needsResults = !isa_and_present<nn::CustomOp>(getAnchor());
  if ((needsResults && getNumResults() == 0) ||
      yield->getNumOperands() != getNumResults())
    return emitOpError("needs to yield one or more results; it has ")
           << getNumResults() << " and yields " << yield->getNumOperands();

  Operation *anchor = getAnchor();
  if (!anchor)
    return emitOpError("needs an op that is not a constant");
  Operation *last = anchor;
  for (Operation *op : getEpilogue()) {
    if (!isa<nn::Elementwise>(op))
      return emitOpError("has '")
             << op->getName() << "' after its anchor, which is not elementwise";
    if (!haveOneResultOfSameShape(op, anchor))
      return emitOpError("has '")
             << op->getName() << "', whose shape is not the anchor's";
    last = op;
  }
  if (!llvm::equal(yield.getValues(), last->getResults()))
    return emitOpError("needs to yield the results of its last op");
  return verifyPrologue(*this);
}

LogicalResult KernelOp::inferShapes(nn::ShapeContext &context) {
  for (auto [input, argument] :
       llvm::zip_equal(getInputs(), getBody()->getArguments()))
    if (input.getType() != argument.getType())
      return context.fail("input " + Twine(argument.getArgNumber()) + " is " +
                          nn::describeType(input.getType()) +
                          ", but the kernel was made for " +
                          nn::describeType(argument.getType()));
  for (Value value : getBody()->getTerminator()->getOperands()) {
    if (!nn::hasKnownShape(value))
      return context.fail("the shape of the kernel's result is not known");
    if (failed(context.addResult(nn::getShape(value),
                                 getElementTypeOrSelf(value))))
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
