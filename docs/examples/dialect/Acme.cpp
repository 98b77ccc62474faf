// A dialect, a fusion that introduces its op, and a pass that lowers it.

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/Pass.h"
#include "tenon/Dialect/NN/NN.h"
#include "tenon/MLIRPlugin.h"

using namespace mlir;
using namespace tenon;
using nn::ShapeContext;

#include "AcmeOpsDialect.h.inc"
#define GET_OP_CLASSES
#include "AcmeOps.h.inc"

#include "AcmeOpsDialect.cpp.inc"
#define GET_OP_CLASSES
#include "AcmeOps.cpp.inc"

#include "AcmePatterns.h.inc"

using namespace acme_dialect;

void AcmeDialect::initialize() { addOperations<SquaredDifferenceOp>(); }

LogicalResult SquaredDifferenceOp::inferShapes(ShapeContext &context) {
  nn::Shape shape = nn::getShape(getLhs());
  if (shape != nn::getShape(getRhs()))
    return context.fail("the inputs must have one shape");
  (void)context.requireElements(getOperands(), nn::ElementClass::Float);
  return context.addResult(shape, inferElementType());
}

static void lowerToLinalg(SquaredDifferenceOp op) {
  IRRewriter b(op);
  // The location holds the source node, which errors and profiles name.
  Location loc = op.getLoc();
  // The encoding holds the names of the dynamic extents.
  auto type = cast<RankedTensorType>(op.getType());
  Value empty =
      b.create<tensor::EmptyOp>(loc, tensor::getMixedSizes(b, loc, op.getLhs()),
                                type.getElementType(), type.getEncoding());
  b.replaceOpWithNewOp<linalg::MapOp>(
      op, op.getOperands(), empty,
      [&](OpBuilder &body, Location, ValueRange x) {
        Value difference = body.create<arith::SubFOp>(loc, x[0], x[1]);
        Value square = body.create<arith::MulFOp>(loc, difference, difference);
        body.create<linalg::YieldOp>(loc, square);
      });
}

namespace {
struct LowerPass : PassWrapper<LowerPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LowerPass)

  StringRef getArgument() const override { return "acme-lower"; }
  StringRef getDescription() const override { return "Lower acme to linalg"; }
  void getDependentDialects(DialectRegistry &dialects) const override {
    dialects.insert<linalg::LinalgDialect, tensor::TensorDialect>();
  }
  void runOnOperation() override { getOperation().walk(lowerToLinalg); }
};
} // namespace

TENON_MLIR_PLUGIN(plugin) {
  plugin.dialects.insert<AcmeDialect>();
  plugin.addFusion({"AcmeSquaredDifferenceFusion",
                    "Makes one op of (a - b) * (a - b)",
                    populateGeneratedPDLLPatterns<>});
  plugin.addPass<LowerPass>();
  plugin.schedule(Stage::AfterOptimize, "acme-lower");
}
