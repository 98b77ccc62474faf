// Splits a kernel's ops into prologue, anchor and epilogue, and checks them.

#include "tenon/Dialect/Plan/KernelOps.h"

#include "tenon/Dialect/Plan/Prologue.h"

using namespace tenon;
using namespace tenon::plan;

KernelOps::KernelOps(ArrayRef<Operation *> ops, size_t before) {
  if (before >= ops.size())
    return;
  llvm::append_range(prologue, ops.take_front(before));
  anchor = ops[before];
  llvm::append_range(epilogue, ops.drop_front(before + 1));
}

KernelOps::KernelOps(Block &body, size_t before, ArrayRef<bool> flags)
    : KernelOps(llvm::filter_to_vector(
                    llvm::make_pointer_range(body.without_terminator()),
                    [](Operation *op) { return !isa<nn::ConstantOp>(op); }),
                before) {
  constants.emplace(flags);
}

KernelOps::KernelOps(KernelOp kernel)
    : KernelOps(*kernel.getBody(), kernel.getPrologue(),
                findConstantInputs(kernel)) {}

SmallVector<bool> plan::findConstantInputs(KernelOp kernel) {
  return llvm::map_to_vector(kernel.getInputs(), [](Value input) {
    return nn::getConstant(input) != nullptr;
  });
}

bool KernelOps::isConstant(Value tensor) const {
  if (!constants)
    return nn::getConstant(tensor) != nullptr;
  auto argument = dyn_cast<BlockArgument>(tensor);
  return argument && (*constants)[argument.getArgNumber()];
}

bool KernelOps::allTypes(function_ref<bool(Type)> test) const {
  auto passes = [&](Operation *op) {
    return llvm::all_of(op->getOperandTypes(), test) &&
           llvm::all_of(op->getResultTypes(), test);
  };
  return llvm::all_of(prologue, passes) && passes(anchor) &&
         llvm::all_of(epilogue, passes);
}

static bool haveOneResultOfSameShape(Operation *lhs, Operation *rhs) {
  auto hasOneShape = [](Operation *op) {
    return op->getNumResults() == 1 && nn::hasKnownShape(op->getResult(0));
  };
  return hasOneShape(lhs) && hasOneShape(rhs) &&
         nn::getShape(lhs->getResult(0)) == nn::getShape(rhs->getResult(0));
}

/// Whether `op` is elementwise, and its result goes only to `anchor` and to
/// other such ops of its shape.
static bool isOperandMap(Operation *op, Operation *anchor) {
  return isa<nn::Elementwise>(op) &&
         llvm::all_of(op->getUsers(), [&](Operation *user) {
           return user == anchor || (isa<nn::Elementwise>(user) &&
                                     user->isBeforeInBlock(anchor) &&
                                     haveOneResultOfSameShape(op, user));
         });
}

/// Checks that a prologue is views, and then a concatenation, elementwise ops,
/// or the first stages of: pointwise, depthwise, pointwise.
static LogicalResult verifyPrologue(Operation *owner, const KernelOps &kernel) {
  SmallVector<Operation *> ops = kernel.prologue;
  if (ops.empty())
    return success();
  if (isa<nn::ReduceOp, nn::ConcatOp>(kernel.anchor) &&
      llvm::all_of(ops, [&](Operation *op) {
        return isViewOp(op) || isOperandMap(op, kernel.anchor);
      }))
    return success();
  ops.push_back(kernel.anchor);
  // One letter for each op that is not a view or part of a stage's epilogue.
  std::string form;
  Value last;
  for (Operation *op : ops) {
    auto conv = dyn_cast<nn::ConvOp>(op);
    if (conv && (!last || conv.getInput() == last))
      form += getRowWindow(op) ? 'd' : isPointwise(conv) ? 'p' : 'x';
    else if (op == ops.back() ||
             !(form.empty() ? isViewOp(op) : isa<nn::Elementwise>(op)))
      form += isa<nn::ConcatOp>(op) ? 'c' : 'x';
    if (!form.empty() && op->getNumResults() == 1)
      last = op->getResult(0);
  }
  if (form.size() > 1 &&
      !llvm::is_contained<StringRef>({"cp", "pd", "dp", "pdp"}, form))
    return owner->emitOpError(
        "has a prologue that is neither views, nor a concatenation "
        "before a pointwise convolution, nor a separable chain, nor "
        "elementwise ops before a reduction or concatenation");
  return success();
}

LogicalResult plan::verifyKernelOps(Operation *owner, const KernelOps &ops,
                                    ValueRange results) {
  if (!ops.anchor)
    return owner->emitOpError("needs an op that is not a constant");
  Operation *last = ops.anchor;
  for (Operation *op : ops.epilogue) {
    if (!isa<nn::Elementwise>(op))
      return owner->emitOpError("has '")
             << op->getName() << "' after its anchor, which is not elementwise";
    if (!haveOneResultOfSameShape(op, ops.anchor))
      return owner->emitOpError("has '")
             << op->getName() << "', whose shape is not the anchor's";
    last = op;
  }
  if (!llvm::equal(results, last->getResults()))
    return owner->emitOpError("needs to yield the results of its last op");
  return verifyPrologue(owner, ops);
}
