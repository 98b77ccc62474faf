// The rules of nn.if and nn.loop, and queries on the ops that the host runs.

#include "tenon/Dialect/NN/ControlFlow.h"
#include "tenon/Dialect/NN/NN.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace tenon;
using namespace tenon::nn;

bool nn::isHostOp(Operation *op) {
  return isa<AppendOp, BindOp, DrawOp, RequireOp, IfOp, LoopOp>(op);
}

SmallVector<StringRef> nn::getBoundSymbols(Operation *op) {
  return llvm::TypeSwitch<Operation *, SmallVector<StringRef>>(op)
      .Case<BindOp, DrawOp, IfOp, LoopOp>([](auto binder) {
        ArrayAttr symbols = binder.getSymbols();
        return SmallVector<StringRef>(symbols.getAsValueRange<StringAttr>());
      })
      .Default([](Operation *) { return SmallVector<StringRef>(); });
}

SmallVector<func::FuncOp, 2> nn::getBodies(Operation *op) {
  auto find = [&](FlatSymbolRefAttr name) {
    return SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(op, name);
  };
  if (auto branch = dyn_cast<IfOp>(op))
    return {find(branch.getThenBranchAttr()), find(branch.getElseBranchAttr())};
  if (auto loop = dyn_cast<LoopOp>(op))
    return {find(loop.getBodyAttr())};
  return {};
}

OperandRange nn::getCaptures(Operation *op) {
  if (auto branch = dyn_cast<IfOp>(op))
    return branch.getCaptures();
  if (auto loop = dyn_cast<LoopOp>(op))
    return loop.getInputs().drop_front(loop.getNumCarried());
  return op->getOperands().take_front(0);
}

/// Whether `type` holds exactly one element, of `width` bits.
static bool isOneInteger(Type type, unsigned width) {
  return getElementTypeOrSelf(type).isSignlessInteger(width) &&
         hasKnownShape(type) && product(getShape(type)) == 1;
}

static LogicalResult requireOne(ShapeContext &context, Type type,
                                unsigned width, StringRef role) {
  if (isOneInteger(type, width))
    return success();
  return context.fail("the " + role + " must be one " +
                      (width == 1 ? "bool" : "int64") + ", but is " +
                      describeType(type));
}

/// Requires one element type and rank. Extents that are not both static are
/// left to the run, as one side may use symbols that exist only in a body.
static LogicalResult requireAlike(ShapeContext &context, Type declared,
                                  Type found, size_t extraAxes = 0) {
  if (hasKnownShape(declared) && hasKnownShape(found) &&
      getElementTypeOrSelf(declared) == getElementTypeOrSelf(found)) {
    Shape outer = getShape(declared), inner = getShape(found);
    if (outer.size() == inner.size() + extraAxes &&
        llvm::equal(llvm::drop_begin(outer, extraAxes), inner,
                    [](const Extent &a, const Extent &b) {
                      return !a.isStatic() || !b.isStatic() || a == b;
                    }))
      return success();
  }
  return context.fail("a value is declared as " + describeType(declared) +
                      ", but is " + describeType(found));
}

/// Checks that `body` takes the op's captures after `leading` arguments, and
/// gives `results` values.
static LogicalResult requireBody(ShapeContext &context, Operation *op,
                                 func::FuncOp body, size_t leading,
                                 size_t results) {
  if (!body || !body.getBody().hasOneBlock())
    return context.fail("each of its bodies must be a function of one block");
  OperandRange captures = getCaptures(op);
  if (body.getNumArguments() != leading + captures.size() ||
      !llvm::equal(body.getArgumentTypes().drop_front(leading),
                   captures.getTypes()))
    return context.fail("@" + body.getName() +
                        " must take the types of the op's operands");
  if (body.getNumResults() != results)
    return context.fail("@" + body.getName() + " must give " + Twine(results) +
                        " results, but gives " + Twine(body.getNumResults()));
  return success();
}

static LogicalResult keepResults(Operation *op, ShapeContext &context) {
  if (!context.getStatus())
    return failure();
  for (Type type : op->getResultTypes())
    context.keepResult(type);
  return success();
}

// nn.if

Type IfOp::inferElementType() { return getElementTypeOrSelf(getResult(0)); }

LogicalResult IfOp::inferShapes(ShapeContext &context) {
  (void)requireOne(context, getCondition().getType(), 1, "condition");
  for (func::FuncOp body : getBodies(*this)) {
    if (failed(requireBody(context, *this, body, 0, getNumResults())))
      return failure();
    for (auto [declared, found] :
         llvm::zip(getResultTypes(), body.getResultTypes()))
      (void)requireAlike(context, declared, found);
  }
  return keepResults(*this, context);
}

// nn.loop

LogicalResult LoopOp::verify() {
  if (getNumCarried() > getInputs().size() || getNumCarried() > getNumResults())
    return emitOpError("needs an input and a result for each carried value");
  return success();
}

Type LoopOp::inferElementType() { return getElementTypeOrSelf(getResult(0)); }

LogicalResult LoopOp::inferShapes(ShapeContext &context) {
  func::FuncOp body = getBodies(*this).front();
  size_t carried = getNumCarried();
  if (failed(
          requireBody(context, *this, body, carried + 1, getNumResults() + 1)))
    return failure();
  (void)requireOne(context, getTripCount().getType(), 64, "trip count");
  (void)requireOne(context, getCondition().getType(), 1, "condition");
  (void)requireOne(context, body.getArgumentTypes()[0], 64, "iteration");
  (void)requireOne(context, body.getResultTypes()[0], 1, "body's condition");
  for (auto [i, type] : llvm::enumerate(getResultTypes())) {
    (void)requireAlike(context, type, body.getResultTypes()[i + 1],
                       i < carried ? 0 : 1);
    if (i >= carried)
      continue;
    (void)requireAlike(context, type, getInputs()[i].getType());
    if (type != body.getArgumentTypes()[i + 1])
      return context.fail("a carried value must have one type as the body's "
                          "argument and as the result");
  }
  return keepResults(*this, context);
}

// nn.require and nn.draw

LogicalResult RequireOp::inferShapes(ShapeContext &context) {
  return requireOne(context, getCondition().getType(), 1, "condition");
}

LogicalResult DrawOp::inferShapes(ShapeContext &) { return success(); }

LogicalResult AppendOp::inferShapes(ShapeContext &context) {
  Shape input = getShape(getInput()), rows = getShape(getRows());
  if (input.empty() || input.size() != rows.size() ||
      getKept().getValues().size() != 1)
    return context.fail("it needs two tensors of one rank, and one extent");
  const Extent &kept = getKept().getValues()[0];
  (void)context.requireElements(getOperands(), ElementClass::Any);
  (void)context.requireAtMost(0, kept, "it cannot keep {1} rows");
  (void)context.requireAtMost(kept, input[0], "it keeps {0} of {1} rows");
  for (auto [old, added] : llvm::drop_begin(llvm::zip(input, rows)))
    (void)context.requireEqual(
        old, added,
        "the old rows have an extent of {0} where the new have {1}");
  rows[0] = kept + rows[0];
  return context.addResult(rows, inferElementType());
}
