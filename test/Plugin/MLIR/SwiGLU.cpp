// An MLIR plugin whose op takes the template's way to code: a pass lowers it to
// linalg at the last stage that has a graph.

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Pass/Pass.h"
#include "tenon/Dialect/NN/NN.h"
#include "tenon/MLIRPlugin.h"
#include "tenon/Registry/Node.h"

using namespace tenon;

namespace {
/// gate / (1 + exp(-gate)) * up.
struct SwiGLUOp : Op<SwiGLUOp, OpTrait::OneResult, OpTrait::NOperands<2>::Impl,
                     nn::ShapeRule::Trait> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(SwiGLUOp)

  using Op::Op;
  static StringRef getOperationName() { return "glu.swiglu"; }
  static ArrayRef<StringRef> getAttributeNames() { return {}; }

  LogicalResult inferShapes(nn::ShapeContext &context) {
    return context.addResult(nn::getShape(getOperand(0)), inferElementType());
  }
};

struct GluDialect : Dialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(GluDialect)

  explicit GluDialect(MLIRContext *context)
      : Dialect(getDialectNamespace(), context, TypeID::get<GluDialect>()) {
    addOperations<SwiGLUOp>();
  }
  static StringRef getDialectNamespace() { return "glu"; }
};
} // namespace

static void buildBody(OpBuilder &builder, Location loc, ValueRange x) {
  ImplicitLocOpBuilder b(loc, builder);
  Value one = b.create<arith::ConstantOp>(b.getOneAttr(x[0].getType()));
  Value decay = b.create<math::ExpOp>(b.create<arith::NegFOp>(x[0]));
  Value silu =
      b.create<arith::DivFOp>(x[0], b.create<arith::AddFOp>(one, decay));
  b.create<linalg::YieldOp>(b.create<arith::MulFOp>(silu, x[1]).getResult());
}

static void lowerToLinalg(SwiGLUOp op) {
  IRRewriter b(op);
  Value gate = op.getOperand(0);
  auto type = cast<RankedTensorType>(gate.getType());
  Value empty = b.create<tensor::EmptyOp>(
      op.getLoc(), tensor::getMixedSizes(b, op.getLoc(), gate),
      type.getElementType(), type.getEncoding());
  b.replaceOpWithNewOp<linalg::GenericOp>(
      op, type, op.getOperands(), empty,
      SmallVector<AffineMap>(3, b.getMultiDimIdentityMap(type.getRank())),
      SmallVector<utils::IteratorType>(type.getRank(),
                                       utils::IteratorType::parallel),
      buildBody);
}

namespace {
struct LowerPass : PassWrapper<LowerPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LowerPass)

  StringRef getArgument() const override { return "glu-lower"; }
  void getDependentDialects(DialectRegistry &dialects) const override {
    dialects.insert<linalg::LinalgDialect, math::MathDialect>();
  }
  void runOnOperation() override { getOperation().walk(lowerToLinalg); }
};
} // namespace

TENON_MLIR_PLUGIN(plugin) {
  plugin.dialects.insert<GluDialect>();
  plugin.addPass<LowerPass>();
  plugin.schedule(Stage::AfterOptimize, "glu-lower");
  plugin.addNodeParser({"onnx", "com.example", "SwiGLU", 1, [](Node &node) {
                          return node.setOutput(node.getGraph().create(
                              "glu.swiglu", node.getInputs()));
                        }});
}
