// Registers the passes, and defines the two that only walk the graph once.

#include "tenon/Transforms/Passes.h"

#include "Rewriting.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {
#define GEN_PASS_DEF_COUNTOPSPASS
#define GEN_PASS_DEF_INFERSHAPESPASS
#include "tenon/Transforms/Passes.h.inc"

namespace generated {
#define GEN_PASS_REGISTRATION
#include "tenon/Transforms/Passes.h.inc"
} // namespace generated
} // namespace tenon

using namespace tenon;

void tenon::registerTransformPasses() { generated::registerTransformPasses(); }

static LogicalResult inferShapes(func::FuncOp function) {
  IRRewriter rewriter(function.getContext());
  WalkResult walk = function.getBody().walk([&](Operation *op) {
    if (failed(nn::inferResultTypes(op)))
      return WalkResult::interrupt();
    SmallVector<Value> folded;
    rewriter.setInsertionPoint(op);
    if (succeeded(rewriter.tryFold(op, folded)) && !folded.empty())
      rewriter.replaceOp(op, folded);
    return WalkResult::advance();
  });
  if (walk.wasInterrupted())
    return failure();

  // Each step of the shape arithmetic leaves a constant behind.
  function.walk([](Operation *op) {
    if (op->hasTrait<OpTrait::ConstantLike>() && op->use_empty())
      op->erase();
  });
  hoistWeights(function.getBody());
  for (auto exit : function.getOps<func::ReturnOp>())
    function.setType(rewriter.getFunctionType(function.getArgumentTypes(),
                                              exit.getOperandTypes()));
  return success();
}

StringRef tenon::getCountedName(Operation *op) {
  // A reshaped weight counts as a constant, as nothing runs for it.
  if (op->hasTrait<OpTrait::IsTerminator>() || isa<nn::ExtentsOp>(op) ||
      (op->getNumResults() == 1 && nn::getConstant(op->getResult(0))))
    return "";
  StringRef name = op->getName().getStringRef();
  name.consume_front("nn.");
  return name;
}

namespace {
struct InferShapesPass : tenon::impl::InferShapesPassBase<InferShapesPass> {
  void runOnOperation() override {
    // A body comes after the function that runs it, whose rules read its type.
    auto functions = llvm::to_vector(getOperation().getOps<func::FuncOp>());
    for (func::FuncOp function : llvm::reverse(functions))
      if (failed(inferShapes(function)))
        return signalPassFailure();
  }
};

struct CountOpsPass : tenon::impl::CountOpsPassBase<CountOpsPass> {
  void runOnOperation() override {
    llvm::MapVector<StringRef, int64_t> counts;
    for (auto function : getOperation().getOps<func::FuncOp>())
      for (Operation &op : function.getOps())
        if (StringRef name = getCountedName(&op); !name.empty())
          ++counts[name];
    Builder builder(&getContext());
    NamedAttrList attributes;
    for (auto [name, count] : counts)
      attributes.append(name, builder.getI64IntegerAttr(count));
    OpCounts(&getContext())
        .setAttr(getOperation(), attributes.getDictionary(&getContext()));
  }
};
} // namespace
