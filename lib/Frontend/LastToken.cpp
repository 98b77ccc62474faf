// Moves the slice of the last token from the logits towards the inputs.

#include "LastToken.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tenon/Dialect/NN/GraphBuilder.h"
#include "tenon/Dialect/NN/TensorExpr.h"
#include "tenon/Dialect/QNN/QNN.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace tenon;
using nn::Extent;
using nn::Shape;

/// Whether the axis before the last of `value` has `tokens`.
static bool hasTokens(Value value, const Extent &tokens) {
  Shape shape = nn::hasKnownShape(value) ? nn::getShape(value) : Shape();
  return shape.size() >= 2 && shape.end()[-2] == tokens;
}

/// How many leading operands of `op` may have a row for each token, if each row
/// of its result depends only on the same row of those. Otherwise 0.
static unsigned countRowOperands(Operation *op, const Extent &tokens) {
  if (op->getNumResults() != 1 || !hasTokens(op->getResult(0), tokens))
    return 0;
  int64_t last = cast<ShapedType>(op->getResultTypes()[0]).getRank() - 1;
  auto isOneOrAll = [&](Value operand) {
    return nn::getShape(operand).size() < 2 || hasTokens(operand, tokens) ||
           hasTokens(operand, 1);
  };
  bool broadcasts = llvm::all_of(op->getOperands(), isOneOrAll);
  return llvm::TypeSwitch<Operation *, unsigned>(op)
      .Case<nn::MatMulOp, qnn::MatMulOp, qnn::BlockMatMulOp>(
          [](auto) { return 1; })
      .Case([&](nn::Elementwise) { return broadcasts * op->getNumOperands(); })
      .Case([&](nn::LayerNormOp norm) {
        return (broadcasts && norm.getAxisAttr().getInt() == last) * 3;
      })
      .Case([&](nn::ReduceOp reduce) {
        return reduce.getKeepDims() && reduce.getAxes() == ArrayRef(last);
      })
      .Default(0U);
}

LogicalResult tenon::keepLastToken(ModuleOp module) {
  auto main = module.lookupSymbol<func::FuncOp>(nn::mainFunctionName);
  Operation *terminator = main.front().getTerminator();
  OpOperand *logits = &terminator->getOpOperand(0);
  for (OpOperand &output : llvm::reverse(terminator->getOpOperands()))
    if (main.getResultAttr(output.getOperandNumber(), nn::nameAttrName) ==
        StringAttr::get(module.getContext(), "logits"))
      logits = &output;
  Value all = logits->get();
  if (!nn::hasKnownShape(all) || nn::getShape(all).size() < 3)
    return emitError(all.getLoc())
           << "--last-token: the logits must be [batch, tokens, vocabulary], "
              "but are "
           << nn::describeType(all.getType());
  Extent tokens = nn::getShape(all).end()[-2];

  // The ops of which only the last row is read, from the last one back.
  DenseSet<OpOperand *> narrowed{logits};
  SmallVector<Operation *> ops;
  for (Operation &op : llvm::reverse(main.front()))
    if (unsigned count = countRowOperands(&op, tokens);
        count && llvm::all_of(op.getUses(), [&](OpOperand &use) {
          return narrowed.contains(&use);
        })) {
      ops.push_back(&op);
      for (OpOperand &operand : op.getOpOperands().take_front(count))
        if (hasTokens(operand.get(), tokens))
          narrowed.insert(&operand);
    }

  OpBuilder builder(terminator);
  DenseMap<Value, Value> rows;
  auto narrow = [&](OpOperand &use) -> Value {
    Value value = use.get();
    if (!narrowed.contains(&use) || rows.contains(value))
      return narrowed.contains(&use) ? rows[value] : value;
    nn::GraphBuilder graph(builder, value.getLoc());
    return rows[value] =
               nn::TensorExpr(graph, value)
                   .slice(nn::getShape(value).size() - 2, tokens - 1, 1);
  };
  for (Operation *op : llvm::reverse(ops)) {
    SmallVector<Value> operands =
        llvm::map_to_vector(op->getOpOperands(), narrow);
    rows[op->getResult(0)] =
        nn::GraphBuilder(builder, op->getLoc()).rebuild(op, operands);
  }
  Value last = narrow(*logits);
  if (!last)
    return failure();
  logits->set(last);
  for (Operation *op : ops)
    op->erase();
  main.setType(builder.getFunctionType(main.getArgumentTypes(),
                                       terminator->getOperandTypes()));
  return success();
}
