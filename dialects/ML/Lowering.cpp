// Checks of operands, and structured control flow over several values.

#include "Lowering.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace tenon;
using namespace tenon::ml;

LogicalResult ml::requireTensor(ShapeContext &context, Value value,
                                StringRef role, size_t rank, StringRef dtype) {
  if (getShape(value).size() == rank &&
      (dtype.empty() || nn::getDTypeName(getElementTypeOrSelf(value)) == dtype))
    return success();
  return context.fail(role + " must be a " + (rank == 1 ? "list" : "matrix") +
                      (dtype.empty() ? "" : " of ") + dtype + ", but is " +
                      nn::describeType(value.getType()));
}

LogicalResult ml::requirePairs(ShapeContext &context, Value value,
                               StringRef role) {
  if (failed(requireTensor(context, value, role, 2, "int64")))
    return failure();
  (void)context.requireAtMost(1, getShape(value)[0], role + " has no rows");
  return context.requireEqual(getShape(value)[1], 2,
                              role + " must have 2 columns, but has {0}");
}

static State wrapAll(LoopBuilder &b, ValueRange values) {
  return llvm::to_vector_of<Expr>(
      llvm::map_range(values, [&](Value value) { return b.wrap(value); }));
}

static SmallVector<Value> unwrapAll(const State &state) {
  return llvm::to_vector_of<Value>(state);
}

State ml::repeatWhile(LoopBuilder &b, const State &initial,
                      function_ref<Expr(const State &)> goesOn,
                      function_ref<State(const State &)> step) {
  SmallVector<Value> values = unwrapAll(initial);
  auto loop = b.create<scf::WhileOp>(TypeRange(ValueRange(values)), values,
                                     nullptr, nullptr);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBeforeBody());
  Value condition = goesOn(wrapAll(b, loop.getBeforeArguments()));
  b.create<scf::ConditionOp>(condition, loop.getBeforeArguments());
  b.setInsertionPointToStart(loop.getAfterBody());
  b.create<scf::YieldOp>(unwrapAll(step(wrapAll(b, loop.getAfterArguments()))));
  return wrapAll(b, loop.getResults());
}

State ml::choose(LoopBuilder &b, Expr condition, function_ref<State()> onTrue,
                 function_ref<State()> onFalse) {
  auto yield = [&](function_ref<State()> body) {
    return [&b, body](OpBuilder &, Location) {
      b.create<scf::YieldOp>(unwrapAll(body()));
    };
  };
  return wrapAll(
      b, b.create<scf::IfOp>(Value(condition), yield(onTrue), yield(onFalse))
             .getResults());
}

void ml::when(LoopBuilder &b, Expr condition, function_ref<void()> body) {
  auto op = b.create<scf::IfOp>(Value(condition), /*withElseRegion=*/false);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(op.thenBlock());
  body();
}

void ml::forRange(LoopBuilder &b, Expr begin, Expr end,
                  function_ref<void(Expr)> body) {
  nn::carry(b, begin, end, 1, {}, [&](Expr at, const State &none) {
    body(at);
    return none;
  });
}

Expr ml::loadOrZero(LoopBuilder &b, Value matrix, Expr row, Expr column) {
  Type type = nn::getSignlessType(getElementTypeOrSelf(matrix));
  return b.branch(
      column.isBelow(b.extent(getShape(matrix)[1])), type,
      [&] { return b.load(matrix, {row, column}); },
      [&] { return b.constant(type, 0); });
}

Expr ml::loadByte(LoopBuilder &b, Value matrix, Expr row, Expr column) {
  return loadOrZero(b, matrix, row, column).to(b.getIndexType()) & 0xFF;
}
