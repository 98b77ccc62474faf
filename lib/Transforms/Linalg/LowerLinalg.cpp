// Replaces the upstream ops of each graph with what the translator makes of
// them. Ops go in program order, so the shapes of an op's operands are known
// when its turn comes.

#include "tenon/Transforms/Linalg/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/Pass.h"
#include "tenon/Dialect/Loops/Loops.h"
#include "tenon/Transforms/Linalg/Translator.h"

namespace tenon {
#define GEN_PASS_DEF_LOWERLINALG
#include "tenon/Transforms/Linalg/Passes.h.inc"
} // namespace tenon

using namespace tenon;

static bool lacksShape(Type type) {
  return isa<TensorType>(type) && !nn::hasKnownShape(type);
}

static void updateResultTypes(func::FuncOp function) {
  for (auto exit : function.getOps<func::ReturnOp>())
    function.setType(FunctionType::get(function.getContext(),
                                       function.getArgumentTypes(),
                                       exit.getOperandTypes()));
}

static LogicalResult lowerFunction(func::FuncOp function,
                                   Translator::Settings &settings) {
  OpBuilder builder(function);
  nn::GraphBuilder graph(builder, function.getLoc());
  Translator translator(graph, settings);
  SmallVector<Operation *> lowered;
  for (Operation *op : llvm::to_vector(
           llvm::make_pointer_range(function.front().getOperations()))) {
    if (Translator::supports(op)) {
      builder.setInsertionPoint(op);
      if (failed(translator.translate(op)))
        return failure();
      lowered.push_back(op);
      continue;
    }
    for (OpOperand &operand : op->getOpOperands())
      if (Value tensor = translator.lookup(operand.get());
          tensor && isa<TensorType>(operand.get().getType()))
        operand.set(tensor);
    if (op->getNumRegions() == 0 &&
        llvm::any_of(op->getResultTypes(), lacksShape) &&
        failed(nn::inferResultTypes(op)))
      return failure();
  }
  // A scalar stays for an op that a later pass is to lower.
  for (Operation *op : llvm::reverse(lowered)) {
    for (Value result : op->getResults())
      if (isa<TensorType>(result.getType()))
        result.replaceAllUsesWith(translator.lookup(result));
    if (op->use_empty())
      op->erase();
  }
  updateResultTypes(function);
  return success();
}

static bool isValid(Operation *op) {
  ScopedDiagnosticHandler quiet(op->getContext(), [](Diagnostic &) {});
  return succeeded(verify(op));
}

LogicalResult tenon::lowerLinalg(ModuleOp module) {
  DenseSet<StringRef> callees;
  SmallVector<func::FuncOp> functions;
  for (auto function : module.getOps<func::FuncOp>())
    if (function.getBody().hasOneBlock() &&
        llvm::any_of(function.getOps(),
                     [](Operation &op) { return Translator::supports(&op); })) {
      functions.push_back(function);
      function.walk(
          [&](func::CallOp call) { callees.insert(call.getCallee()); });
    }
  if (functions.empty())
    return success();
  callees.erase(nn::mainFunctionName);

  Translator::Settings settings{.transposesWeights = true};
  for (func::FuncOp function : functions) {
    if (callees.contains(function.getName()))
      continue;
    // Upstream's builders drop the extents from a type, also from a result's.
    updateResultTypes(function);
    if (!isValid(function))
      return success();
    if (failed(lowerFunction(function, settings)))
      return failure();
  }
  for (auto function :
       llvm::make_early_inc_range(module.getOps<func::FuncOp>()))
    if (callees.contains(function.getName()))
      function.erase();
  // What is left of the sizes, the destinations and the attempts to raise.
  module->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (op->getNumResults() != 0 && isOpTriviallyDead(op))
      op->erase();
  });
  return success();
}

namespace {
struct LowerLinalgPass : tenon::impl::LowerLinalgBase<LowerLinalgPass> {
  void runOnOperation() override {
    if (failed(lowerLinalg(getOperation())))
      signalPassFailure();
  }
};
} // namespace

std::unique_ptr<Pass> tenon::createLowerLinalgPass() {
  return std::make_unique<LowerLinalgPass>();
}
