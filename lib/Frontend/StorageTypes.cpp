// Removes the rounding to float16 and bfloat16 between ops.

#include "StorageTypes.h"

#include "tenon/Dialect/NN/ControlFlow.h"
#include "tenon/Dialect/NN/NN.h"

using namespace tenon;

/// Marks an implicit cast until the import ends.
constexpr StringLiteral implicitAttrName = "implicit";

static bool holdsHalves(Value value) {
  return isa<TensorType>(value.getType()) &&
         nn::isHalf(getElementTypeOrSelf(value));
}

static bool isExplicitCast(Operation *op) {
  return isa<nn::CastOp>(op) && !op->hasAttr(implicitAttrName);
}

static bool hasOnlyExplicitCasts(Value value) {
  return llvm::all_of(value.getUsers(), isExplicitCast);
}

Value tenon::castImplicitly(nn::GraphBuilder &graph, Value value, Type to) {
  if (!value || holdsHalves(value) == nn::isHalf(to))
    return graph.cast(value, to);
  Builder &builder = graph.getBuilder();
  return graph.create(
      "cast", {value},
      {builder.getNamedAttr("to", TypeAttr::get(to)),
       builder.getNamedAttr(implicitAttrName, builder.getUnitAttr())});
}

Value tenon::widenAsStored(nn::GraphBuilder &graph, Value value) {
  Type f32 = graph.getBuilder().getF32Type();
  Value wide = castImplicitly(graph, value, f32);
  return graph.cast(graph.cast(wide, getElementTypeOrSelf(value)), f32);
}

namespace {
/// What a cast reads in place of a tensor of 16-bit floats. Null stands for
/// that tensor itself.
struct WideForms {
  Value get(bool isExplicit) const {
    return isExplicit ? forExplicit : forImplicit;
  }

  Value forImplicit, forExplicit;
};

/// Visits each op after those that it reads, and a body after the op that runs
/// it. The narrow ops stay for the users that need them, such as outputs.
class HalfWidener {
public:
  explicit HalfWidener(MLIRContext *context)
      : builder(context), f32(builder.getF32Type()) {}

  void visit(Operation *op);

private:
  Value widen(Value value, bool isExplicit, Location loc);
  void makeFloat32(Value value);
  void visitCast(nn::CastOp op);
  Value moveWide(Operation *op, bool isExplicit);
  void widenArguments(Operation *op);
  void widenResults(Operation *op);

  OpBuilder builder;
  Type f32;
  DenseMap<Value, WideForms> forms;
};
} // namespace

Value HalfWidener::widen(Value value, bool isExplicit, Location loc) {
  Value wide = forms.lookup(value).get(isExplicit);
  return wide ? wide : nn::GraphBuilder(builder, loc).cast(value, f32);
}

/// Changes the type of an argument or result, and narrows it for its users.
void HalfWidener::makeFloat32(Value value) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointAfterValue(value);
  nn::GraphBuilder graph(builder, value.getLoc());
  Type half = getElementTypeOrSelf(value);
  value.setType(nn::getTensorType(nn::getShape(value), f32));
  Value narrow = castImplicitly(graph, value, half);
  value.replaceAllUsesExcept(narrow, narrow.getDefiningOp());
}

void HalfWidener::visitCast(nn::CastOp op) {
  bool isExplicit = isExplicitCast(op);
  op->removeAttr(implicitAttrName);
  if (Value wide = forms.lookup(op.getInput()).get(isExplicit)) {
    if (op.getTo() == f32)
      return op.getResult().replaceAllUsesWith(wide);
    op.getInputMutable().set(wide);
  }
  if (!nn::isHalf(op.getTo()))
    return;
  Value wide = nn::GraphBuilder(builder, op.getLoc()).cast(op.getInput(), f32);
  forms[op.getResult()] = {wide, isExplicit ? Value() : wide};
}

/// Repeats an op that moves data in float32. Null if that would gain nothing,
/// so that a table of weights, for one, stays small.
Value HalfWidener::moveWide(Operation *op, bool isExplicit) {
  if (llvm::none_of(op->getOperands(), [&](Value operand) {
        return forms.lookup(operand).get(isExplicit);
      }))
    return {};
  SmallVector<Value> operands(op->getOperands());
  for (Value &operand : operands)
    if (holdsHalves(operand))
      operand = widen(operand, isExplicit, op->getLoc());
  Operation *copy = builder.clone(*op);
  copy->setOperands(operands);
  Value result = copy->getResult(0);
  result.setType(nn::getTensorType(nn::getShape(result), f32));
  return result;
}

static size_t countCarried(Operation *op) {
  auto loop = dyn_cast<nn::LoopOp>(op);
  return loop ? loop.getNumCarried() : 0;
}

void HalfWidener::widenArguments(Operation *op) {
  size_t numCarried = countCarried(op);
  size_t count = numCarried + nn::getCaptures(op).size();
  for (auto [index, operand] :
       llvm::enumerate(op->getOpOperands().take_back(count))) {
    bool isCarried = index < numCarried;
    if (!holdsHalves(operand.get()) ||
        (!isCarried && !forms.contains(operand.get())))
      continue;
    bool isExplicit = !isCarried;
    for (func::FuncOp body : nn::getBodies(op)) {
      Value argument = body.getArguments().take_back(count)[index];
      isExplicit &= hasOnlyExplicitCasts(argument);
      makeFloat32(argument);
    }
    operand.set(widen(operand.get(), isExplicit, op->getLoc()));
  }
}

void HalfWidener::widenResults(Operation *op) {
  for (auto [index, result] : llvm::enumerate(op->getResults())) {
    if (!holdsHalves(result))
      continue;
    bool isExplicit = index >= countCarried(op) && hasOnlyExplicitCasts(result);
    for (func::FuncOp body : nn::getBodies(op)) {
      Operation *end = body.front().getTerminator();
      OpOperand &given =
          end->getOpOperands().take_back(op->getNumResults())[index];
      OpBuilder inside(end);
      nn::GraphBuilder graph(inside, op->getLoc());
      given.set(isExplicit ? graph.cast(given.get(), f32)
                           : castImplicitly(graph, given.get(), f32));
    }
    makeFloat32(result);
  }
}

void HalfWidener::visit(Operation *op) {
  builder.setInsertionPoint(op);
  if (auto cast = dyn_cast<nn::CastOp>(op)) {
    visitCast(cast);
  } else if (isa<nn::IfOp, nn::LoopOp>(op)) {
    widenArguments(op);
    widenResults(op);
    for (func::FuncOp body : nn::getBodies(op))
      body.setType(builder.getFunctionType(
          body.front().getArgumentTypes(),
          body.front().getTerminator()->getOperandTypes()));
  } else if (isa<nn::BroadcastOp, nn::ConcatOp, nn::ExtendOp,
                 nn::GatherElementsOp, nn::GatherOp, nn::PadOp, nn::ReshapeOp,
                 nn::ScatterOp, nn::SelectOp, nn::SliceOp, nn::TransposeOp>(
                 op)) {
    Value forImplicit = moveWide(op, /*isExplicit=*/false);
    if (!forImplicit)
      return;
    bool areAlike = llvm::all_of(op->getOperands(), [&](Value operand) {
      WideForms wide = forms.lookup(operand);
      return wide.forImplicit == wide.forExplicit;
    });
    Value forExplicit =
        areAlike ? forImplicit : moveWide(op, /*isExplicit=*/true);
    forms[op->getResult(0)] = {forImplicit, forExplicit};
  }
}

void tenon::elideHalfRounding(ModuleOp module) {
  HalfWidener widener(module.getContext());
  // A body comes after the function that holds its op.
  for (auto function : module.getOps<func::FuncOp>())
    for (Operation &op : function.front())
      widener.visit(&op);
}
