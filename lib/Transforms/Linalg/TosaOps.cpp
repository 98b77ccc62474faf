// Raises TOSA by way of upstream's lowering to linalg. A few ops go straight to
// nn, where that lowering would be slower, or would lose infinities.

#include "Rules.h"

#include "mlir/Conversion/TosaToArith/TosaToArith.h"
#include "mlir/Conversion/TosaToLinalg/TosaToLinalg.h"
#include "mlir/Conversion/TosaToSCF/TosaToSCF.h"
#include "mlir/Conversion/TosaToTensor/TosaToTensor.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Index/IR/IndexDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace tenon;
using namespace tenon::raising;

//===----------------------------------------------------------------------===//
// Through linalg
//===----------------------------------------------------------------------===//

static LogicalResult convertToLinalg(func::FuncOp function) {
  MLIRContext *context = function.getContext();
  context->loadDialect<arith::ArithDialect, index::IndexDialect,
                       linalg::LinalgDialect, math::MathDialect,
                       scf::SCFDialect, tensor::TensorDialect>();
  TypeConverter converter;
  tosa::populateTosaTypeConversion(converter);
  RewritePatternSet patterns(context);
  tosa::populateTosaDecomposeTransposeConv(context, patterns);
  tosa::populateTosaToLinalgNamedConversionPatterns(converter, &patterns, {});
  tosa::populateTosaToLinalgConversionPatterns(converter, &patterns);
  tosa::populateTosaToTensorConversionPatterns(converter, &patterns);
  tosa::populateTosaRescaleToArithConversionPatterns(&patterns);
  tosa::populateTosaToSCFConversionPatterns(&patterns);

  ConversionTarget target(*context);
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  target.addIllegalDialect<tosa::TosaDialect>();
  target.addLegalOp<tosa::ConstOp, tosa::ConstShapeOp>();
  ScopedDiagnosticHandler quiet(context, [](Diagnostic &) {});
  return applyPartialConversion(function, target, std::move(patterns));
}

/// The operands that an elementwise op broadcasts, if it has a dynamic axis.
/// Upstream would branch on whether each such axis has extent 1.
static size_t countDynamicOperands(Operation *op) {
  auto isStatic = [](Type type) {
    return cast<ShapedType>(type).hasStaticShape();
  };
  auto isUnsigned = [](Type type) {
    return getElementTypeOrSelf(type).isUnsignedInteger();
  };
  if (!(op->hasTrait<OpTrait::tosa::TosaElementwiseOperator>() ||
        isa<tosa::MulOp, tosa::NegateOp>(op)) ||
      llvm::all_of(op->getOperandTypes(), isStatic) ||
      llvm::any_of(op->getOperandTypes(), isUnsigned) ||
      llvm::any_of(op->getResultTypes(), isUnsigned))
    return 0;
  return isa<tosa::MulOp>(op)      ? 2
         : isa<tosa::NegateOp>(op) ? 1
                                   : op->getNumOperands();
}

/// Applies the scalar body of the one generic op in `block` to whole tensors.
static Results applyBody(Translator &t, Block &block, ArrayRef<Value> tensors) {
  auto generics = llvm::to_vector(block.getOps<linalg::GenericOp>());
  if (generics.size() != 1)
    return toResults(t.fail("this op is not supported for dynamic shapes"));
  SmallVector<Value> arguments;
  for (Value input : generics.front().getInputs()) {
    auto argument = dyn_cast<BlockArgument>(input);
    arguments.push_back(argument ? tensors[argument.getArgNumber()]
                                 : t.reshape(t.get(input), {}));
  }
  // Nothing reads the destination's element.
  arguments.push_back(tensors.front());
  return t.translateBody(*generics.front().getBody(), arguments);
}

/// Lowers a copy of `op` in a function of its own, and raises that.
static Results raiseThroughLinalg(Translator &t, Operation *op) {
  OpBuilder builder(op->getContext());
  OwningOpRef<func::FuncOp> function = func::FuncOp::create(
      op->getLoc(), "lowered", builder.getFunctionType({}, {}));
  Block *block = function->addEntryBlock();
  builder.setInsertionPointToEnd(block);
  auto toScalar = [](Value value) {
    return RankedTensorType::get({}, getElementTypeOrSelf(value));
  };

  size_t numScalars = countDynamicOperands(op);
  IRMapping mapping;
  SmallVector<Value> tensors;
  for (Value input : Translator::getInputs(op)) {
    // The patterns read shapes, shifts and zero points from these ops.
    Operation *source = input.getDefiningOp();
    if (isa_and_nonnull<tosa::ConstOp, tosa::ConstShapeOp, arith::ConstantOp>(
            source) &&
        (!isa<TensorType>(input.getType()) ||
         nn::product(t.get(input).shape()).isAtMost(limits::foldedElements))) {
      builder.clone(*source, mapping);
      continue;
    }
    tensors.push_back(t.get(input));
    mapping.map(input, block->addArgument(input.getType(), op->getLoc()));
  }
  Operation *copy = builder.clone(*op, mapping);
  for (OpOperand &operand : copy->getOpOperands().take_front(numScalars)) {
    tensors.push_back(t.get(op->getOperand(operand.getOperandNumber())));
    operand.set(block->addArgument(toScalar(operand.get()), op->getLoc()));
    copy->getResult(0).setType(toScalar(copy->getResult(0)));
  }
  builder.create<func::ReturnOp>(op->getLoc(), copy->getResults());
  function->setType(builder.getFunctionType(block->getArgumentTypes(),
                                            copy->getResultTypes()));
  if (failed(convertToLinalg(*function)))
    return toResults(t.fail("MLIR cannot lower this op to linalg with these "
                            "types, shapes and attributes"));
  return numScalars ? applyBody(t, *block, tensors)
                    : t.translateBody(*block, tensors);
}

//===----------------------------------------------------------------------===//
// Straight to nn
//===----------------------------------------------------------------------===//

static Value raise(Translator &t, tosa::ConstOp op) {
  return makeConstant(t, op.getValues());
}

static Value raise(Translator &t, tosa::ConstShapeOp op) {
  return makeConstant(t, op.getValues());
}

static Value raise(Translator &t, tosa::ConcatOp op) {
  return t.concat(t.get(op.getInput1()), op.getAxis());
}

static Results raise(Translator &t, tosa::TileOp op) {
  TensorExpr x = t.get(op.getInput1());
  Shape shape = x.shape();
  SmallVector<int64_t> multiples;
  if (failed(op.getConstantMultiples(multiples)))
    return toResults(t.fail("the multiples must be constants"));
  for (auto [extent, multiple] : llvm::zip(shape, multiples)) {
    if (multiple < 1 || (extent != 1 && multiple != 1))
      return raiseThroughLinalg(t, op);
    extent = extent * multiple;
  }
  return toResults(t.broadcast(x, shape));
}

template <typename Op>
static bool propagatesNaN(Op op) {
  return isa<FloatType>(getElementTypeOrSelf(op.getType())) &&
         op.getNanMode() == "PROPAGATE";
}

/// Upstream starts from the largest finite number, and not from infinity.
template <typename Op>
static Results raiseExtreme(Translator &t, Op op, CombiningKind kind) {
  if (!propagatesNaN(op))
    return raiseThroughLinalg(t, op);
  return toResults(reduceAxes(t, kind, t.get(op.getInput()),
                              {int64_t(op.getAxis())}, /*keepDims=*/true));
}

static Results raise(Translator &t, tosa::ReduceMaxOp op) {
  return raiseExtreme(t, op, CombiningKind::MAXIMUMF);
}

static Results raise(Translator &t, tosa::ReduceMinOp op) {
  return raiseExtreme(t, op, CombiningKind::MINIMUMF);
}

template <typename Op>
static Results raisePool(Translator &t, Op op, StringRef name) {
  nn::GraphBuilder &graph = t.getGraph();
  ArrayRef<int64_t> pad = op.getPad();
  TensorExpr x = t.get(op.getInput());
  TensorExpr pooled = t.widen(x).apply(
      name, {},
      {graph.intsAttr("window_shape", op.getKernel()),
       graph.intsAttr("strides", op.getStride()),
       graph.intsAttr("dilations", {1, 1}),
       graph.extentsAttr("pads", {pad[0], pad[2], pad[1], pad[3]}),
       graph.flagAttr("channels_last", true)});
  return toResults(t.narrow(pooled, x.type()));
}

static Results raise(Translator &t, tosa::MaxPool2dOp op) {
  return propagatesNaN(op) ? raisePool(t, op, "max_pool")
                           : raiseThroughLinalg(t, op);
}

static Results raise(Translator &t, tosa::AvgPool2dOp op) {
  return isa<FloatType>(getElementTypeOrSelf(op.getType()))
             ? raisePool(t, op, "average_pool")
             : raiseThroughLinalg(t, op);
}

Rule raising::findTosaRule(Operation *op) {
  if (!isa_and_nonnull<tosa::TosaDialect>(op->getDialect()) ||
      isa<tosa::CustomOp, tosa::VariableOp, tosa::VariableReadOp,
          tosa::VariableWriteOp, tosa::FFT2dOp, tosa::RFFT2dOp>(op))
    return {};
  if (Rule rule = makeRule<tosa::AvgPool2dOp, tosa::ConcatOp, tosa::ConstOp,
                           tosa::ConstShapeOp, tosa::MaxPool2dOp,
                           tosa::ReduceMaxOp, tosa::ReduceMinOp, tosa::TileOp>(
          op, [](Translator &t, auto known) { return raise(t, known); }))
    return rule;
  return [=](Translator &t) {
    if (llvm::any_of(op->getOperandTypes(),
                     llvm::IsaPred<UnrankedTensorType>) ||
        llvm::any_of(op->getResultTypes(), llvm::IsaPred<UnrankedTensorType>))
      return toResults(t.fail("its tensors must have known ranks"));
    return raiseThroughLinalg(t, op);
  };
}
