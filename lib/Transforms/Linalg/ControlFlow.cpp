// Raises loops and branches to those that the host code runs, and inlines calls
// and constant globals.

#include "Rules.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "tenon/Dialect/NN/ControlFlow.h"

using namespace tenon;
using namespace tenon::raising;

/// Gives the values to carry on from those of the last iteration.
using Step = function_ref<Results(Value index, ArrayRef<Value> carried)>;

static Results buildFor(Translator &t, const TensorExpr &begin,
                        const TensorExpr &end, const TensorExpr &step,
                        ArrayRef<Value> initial, Step body) {
  TensorExpr count =
      ceilDivide(t, end.toInt64() - begin.toInt64(), step.toInt64());
  if (!count)
    return failure();
  if (getSymbolic(count) == Extent(1))
    return body(begin, initial);
  return nn::buildLoop(
      t.getGraph(), count, {}, initial,
      [&](nn::GraphBuilder &graph, Value iteration,
          ArrayRef<Value> carried) -> FailureOr<nn::LoopStep> {
        // As a symbol, it makes symbolic extents of the bounds of each tile.
        FailureOr<Shape> number = graph.toExtents(iteration);
        if (failed(number))
          return failure();
        TensorExpr index =
            begin + t.getIndex(number->front()).to(begin.type()) * step;
        Results next = body(index, carried);
        if (failed(next))
          return failure();
        return nn::LoopStep{.carried = std::move(*next)};
      });
}

static Results raise(Translator &t, scf::ForOp op) {
  return buildFor(t, t.get(op.getLowerBound()), t.get(op.getUpperBound()),
                  t.get(op.getStep()), t.get(op.getInitArgs()),
                  [&](Value index, ArrayRef<Value> carried) {
                    SmallVector<Value> arguments{index};
                    llvm::append_range(arguments, carried);
                    return t.translateBody(*op.getBody(), arguments);
                  });
}

/// Applies the terminator of one iteration to the shared outputs.
static Results updateOutputs(Translator &t, scf::ForallOp op,
                             ArrayRef<Value> carried) {
  SmallVector<Value> outputs(carried);
  for (Operation &update : op.getTerminator().getYieldingOps()) {
    auto insert = cast<tensor::ParallelInsertSliceOp>(update);
    FailureOr<Slice> slice = Slice::of(t, insert);
    if (failed(slice))
      return failure();
    Value &output =
        outputs[cast<BlockArgument>(insert.getDest()).getArgNumber() -
                op.getRank()];
    output = slice->insert(t, t.get(insert.getSource()), output);
  }
  return outputs;
}

/// The loops of `op` that come after those of `indices`, in order.
static Results raiseLoops(Translator &t, scf::ForallOp op,
                          ArrayRef<Value> indices, ArrayRef<Value> initial) {
  size_t loop = indices.size();
  if (std::ssize(indices) == op.getRank()) {
    SmallVector<Value> arguments(indices);
    llvm::append_range(arguments, initial);
    return t.translateBody(*op.getBody(), arguments,
                           [&] { return updateOutputs(t, op, initial); });
  }
  auto get = [&](ArrayRef<OpFoldResult> bounds) {
    std::optional<int64_t> number = getConstantIntValue(bounds[loop]);
    return number ? t.getIndex(*number) : t.get(cast<Value>(bounds[loop]));
  };
  return buildFor(t, get(op.getMixedLowerBound()), get(op.getMixedUpperBound()),
                  get(op.getMixedStep()), initial,
                  [&](Value index, ArrayRef<Value> carried) {
                    SmallVector<Value> more(indices);
                    more.push_back(index);
                    return raiseLoops(t, op, more, carried);
                  });
}

static Results raise(Translator &t, scf::ForallOp op) {
  if (op.getRank() > limits::rank)
    return toResults(t.fail("it has too many loops"));
  return raiseLoops(t, op, {}, t.get(op.getOutputs()));
}

static Results raise(Translator &t, scf::WhileOp op) {
  // `before` gives the condition, and then the values for `after`.
  Results first = t.translateBody(*op.getBeforeBody(), t.get(op.getInits()));
  if (failed(first))
    return failure();
  return nn::buildLoop(
      t.getGraph(), {}, first->front(), ArrayRef(*first).drop_front(),
      [&](nn::GraphBuilder &, Value,
          ArrayRef<Value> carried) -> FailureOr<nn::LoopStep> {
        Results next = t.translateBody(*op.getAfterBody(), carried);
        if (succeeded(next))
          next = t.translateBody(*op.getBeforeBody(), *next);
        if (failed(next))
          return failure();
        return nn::LoopStep{next->front(),
                            llvm::to_vector(llvm::drop_begin(*next))};
      });
}

static Results raise(Translator &t, scf::IfOp op) {
  auto take = [&](bool condition) {
    Block *block = condition ? op.thenBlock() : op.elseBlock();
    return block ? t.translateBody(*block, {}) : SmallVector<Value>();
  };
  Value condition = t.get(op.getCondition());
  if (std::optional<double> known = getNumber(condition))
    return take(*known != 0);
  return nn::buildIf(
      t.getGraph(), condition, [&](nn::GraphBuilder &) { return take(true); },
      [&](nn::GraphBuilder &) { return take(false); });
}

static Results raise(Translator &t, cf::AssertOp op) {
  if (failed(t.getGraph().require(t.get(op.getArg()), op.getMsg())))
    return failure();
  return SmallVector<Value>();
}

static Results raise(Translator &t, func::CallOp op) {
  auto callee = t.getSettings().symbols.lookupNearestSymbolFrom<func::FuncOp>(
      op, op.getCalleeAttr());
  if (!callee || callee.isExternal())
    return toResults(
        t.fail("the function @" + op.getCallee() + " has no body"));
  return t.translateBody(callee.front(), t.get(op.getOperands()));
}

/// No store is supported, so a mutable global keeps its value too.
static Value readGlobal(Translator &t, Operation *op, SymbolRefAttr name) {
  auto global =
      t.getSettings().symbols.lookupNearestSymbolFrom<ml_program::GlobalOp>(
          op, name);
  if (!global || !isa_and_nonnull<ElementsAttr, IntegerAttr, FloatAttr>(
                     global.getValueAttr()))
    return t.fail("the file has no value for the global @" +
                  name.getLeafReference().strref());
  if (getElementTypeOrSelf(cast<TypedAttr>(global.getValueAttr()).getType()) !=
      getElementTypeOrSelf(op->getResult(0)))
    return t.fail("the global's value has another element type");
  return makeConstant(t, global.getValueAttr());
}

Rule raising::findControlRule(Operation *op) {
  if (Rule rule =
          makeRule<ml_program::GlobalLoadOp, ml_program::GlobalLoadConstOp>(
              op, [](Translator &t, auto load) {
                return readGlobal(t, load, load.getGlobal());
              }))
    return rule;
  return makeRule<cf::AssertOp, func::CallOp, scf::ForallOp, scf::ForOp,
                  scf::IfOp, scf::WhileOp>(
      op, [](Translator &t, auto known) { return raise(t, known); });
}
