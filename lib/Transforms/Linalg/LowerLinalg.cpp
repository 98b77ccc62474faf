// Restates linalg, and the tensor and arith ops around it, with nn ops,
// loops.nest and symbolic extents. Ops go in program order, so the shapes of an
// op's operands are known when its turn comes.

#include "tenon/Transforms/Linalg/Passes.h"

#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "tenon/Dialect/Loops/Loops.h"
#include "tenon/Dialect/NN/GraphBuilder.h"
#include "tenon/Support/Origin.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tenon {
#define GEN_PASS_DEF_LOWERLINALG
#include "tenon/Transforms/Linalg/Passes.h.inc"
} // namespace tenon

using namespace tenon;
using nn::Extent;

//===----------------------------------------------------------------------===//
// Sizes
//===----------------------------------------------------------------------===//

/// The extent that an index stands for, or an invalid one.
static Extent toExtent(OpFoldResult index) {
  if (std::optional<int64_t> number = getConstantIntValue(index))
    return *number;
  Operation *op = cast<Value>(index).getDefiningOp();
  if (auto dim = dyn_cast_or_null<tensor::DimOp>(op)) {
    std::optional<int64_t> axis = dim.getConstantIndex();
    if (!axis || !nn::hasKnownShape(dim.getSource()))
      return Extent::invalid();
    nn::Shape shape = nn::getShape(dim.getSource());
    return size_t(*axis) < shape.size() ? shape[*axis] : Extent::invalid();
  }
  if (!op || op->getNumOperands() != 2 ||
      !op->getOperand(0).getType().isIndex())
    return Extent::invalid();
  Extent lhs = toExtent(op->getOperand(0)), rhs = toExtent(op->getOperand(1));
  if (isa<arith::AddIOp>(op))
    return lhs + rhs;
  if (isa<arith::SubIOp>(op))
    return lhs - rhs;
  if (isa<arith::MulIOp>(op))
    return lhs * rhs;
  if (isa<arith::MinSIOp>(op))
    return Extent::min(lhs, rhs);
  if (isa<arith::MaxSIOp>(op))
    return Extent::max(lhs, rhs);
  if (!Extent(1).isAtMost(rhs))
    return Extent::invalid();
  bool isNatural = Extent(0).isAtMost(lhs);
  if (isa<arith::FloorDivSIOp>(op) ||
      (isNatural && isa<arith::DivSIOp, arith::DivUIOp>(op)))
    return Extent::floorDiv(lhs, rhs);
  if (isa<arith::CeilDivSIOp>(op) || (isNatural && isa<arith::CeilDivUIOp>(op)))
    return Extent::ceilDiv(lhs, rhs);
  return Extent::invalid();
}

static FailureOr<nn::Shape> toShape(Operation *op,
                                    ArrayRef<OpFoldResult> indices) {
  nn::Shape shape = llvm::map_to_vector<4>(indices, toExtent);
  if (!llvm::all_of(shape, std::mem_fn(&Extent::isValid)))
    return emitNodeError(op) << "a size of '" << op->getName()
                             << "' must be made of constants and tensor.dim";
  return shape;
}

/// The shape in the result's type, or else the one that `sizes` give.
static FailureOr<nn::Shape> getResultShape(Operation *op,
                                           ArrayRef<OpFoldResult> sizes) {
  if (nn::hasKnownShape(op->getResult(0)))
    return nn::getShape(op->getResult(0));
  return toShape(op, sizes);
}

//===----------------------------------------------------------------------===//
// Tensor ops
//===----------------------------------------------------------------------===//

/// Left unfolded, so that `getFillValue` finds it.
static Value fill(nn::GraphBuilder &graph, Value scalar,
                  ArrayRef<Extent> shape) {
  Operation *op = graph.createOp("broadcast", {scalar},
                                 {graph.extentsAttr("shape", shape)}, 1);
  return op ? op->getResult(0) : Value();
}

/// The tensor of rank 0 that `tensor` is filled with, or null.
static Value getFillValue(Value tensor) {
  auto broadcast = tensor.getDefiningOp<nn::BroadcastOp>();
  return broadcast && nn::getShape(broadcast.getInput()).empty()
             ? broadcast.getInput()
             : Value();
}

static Value lowerTensorOp(nn::GraphBuilder &graph, tensor::EmptyOp op) {
  FailureOr<nn::Shape> shape = getResultShape(op, op.getMixedSizes());
  return failed(shape)
             ? Value()
             : fill(graph, graph.scalar(0, op.getType().getElementType()),
                    *shape);
}

static Value lowerTensorOp(nn::GraphBuilder &graph, arith::ConstantOp op) {
  return graph.constant(cast<ElementsAttr>(op.getValue()));
}

static Value lowerTensorOp(nn::GraphBuilder &graph, tensor::CastOp op) {
  nn::Shape shape = nn::getShape(op.getSource());
  if (op.getType().hasRank())
    for (auto [extent, stated] : llvm::zip(shape, nn::getShape(op.getType())))
      if (stated.isValid())
        extent = stated;
  return graph.reshape(op.getSource(), shape);
}

static Value lowerTensorOp(nn::GraphBuilder &graph,
                           tensor::CollapseShapeOp op) {
  nn::Shape source = nn::getShape(op.getSrc()), shape;
  for (const ReassociationIndices &axes : op.getReassociationIndices())
    shape.push_back(nn::product(ArrayRef(source).slice(axes[0], axes.size())));
  return graph.reshape(op.getSrc(), shape);
}

static Value lowerTensorOp(nn::GraphBuilder &graph, tensor::ExpandShapeOp op) {
  FailureOr<nn::Shape> shape = getResultShape(op, op.getMixedOutputShape());
  return failed(shape) ? Value() : graph.reshape(op.getSrc(), *shape);
}

static Value lowerTensorOp(nn::GraphBuilder &graph, tensor::ExtractSliceOp op) {
  FailureOr<nn::Shape> starts = toShape(op, op.getMixedOffsets());
  FailureOr<nn::Shape> sizes = toShape(op, op.getMixedSizes());
  if (failed(starts) || failed(sizes))
    return {};
  auto steps = getConstantIntValues(op.getMixedStrides());
  if (!steps) {
    emitNodeError(op) << "the strides of a slice must be constants";
    return {};
  }
  Value slice = graph.create("slice", {op.getSource()},
                             {graph.extentsAttr("starts", *starts),
                              graph.extentsAttr("sizes", *sizes),
                              graph.intsAttr("steps", *steps)});
  nn::Shape kept;
  llvm::SmallBitVector dropped = op.getDroppedDims();
  for (auto [axis, size] : llvm::enumerate(*sizes))
    if (!dropped[axis])
      kept.push_back(size);
  return graph.reshape(slice, kept);
}

//===----------------------------------------------------------------------===//
// Structured ops
//===----------------------------------------------------------------------===//

namespace {
/// Makes a loops.nest of one structured op, whose body it takes away.
class NestBuilder {
public:
  NestBuilder(nn::GraphBuilder &graph, linalg::LinalgOp source)
      : graph(graph), source(source), body(&region.emplaceBlock()),
        context(source.getContext()) {}

  /// Gives null after an error.
  Operation *build();

private:
  nn::Shape getLoopSizes();
  void addOperand(OpOperand &operand);
  Value addInput(Value tensor, Type argumentType);
  Value bringInside(Value value);
  void takeBody(ArrayRef<BlockArgument> indices);

  nn::GraphBuilder &graph;
  linalg::LinalgOp source;
  Region region;
  Block *body;
  MLIRContext *context;
  SmallVector<Value> inputs;
  SmallVector<AffineMap> inputMaps;
  nn::Shape extents;
  /// What stands in the body for each value from outside it.
  IRMapping inside;
};
} // namespace

/// The destinations decide, so that the results have their shapes.
nn::Shape NestBuilder::getLoopSizes() {
  nn::Shape sizes(source.getNumLoops(), Extent::invalid());
  for (OpOperand &operand : source->getOpOperands())
    if (!source.isScalar(&operand))
      for (auto [index, extent] :
           llvm::zip(source.getMatchingIndexingMap(&operand).getResults(),
                     nn::getShape(operand.get())))
        if (auto loop = dyn_cast<AffineDimExpr>(index))
          sizes[loop.getPosition()] = extent;
  return sizes;
}

Value NestBuilder::addInput(Value tensor, Type argumentType) {
  inputs.push_back(tensor);
  return body->insertArgument(inputs.size() - 1, argumentType, tensor.getLoc());
}

void NestBuilder::addOperand(OpOperand &operand) {
  Value tensor = operand.get();
  // The body of linalg.map has no argument for the destination.
  bool hasArgument =
      operand.getOperandNumber() < source.getBlock()->getNumArguments();
  Value element =
      hasArgument ? source.getMatchingBlockArgument(&operand) : BlockArgument();
  if (source.isScalar(&operand))
    return element.replaceAllUsesWith(tensor);

  AffineMap map = source.getMatchingIndexingMap(&operand);
  if (Value scalar = getFillValue(tensor)) {
    tensor = scalar;
    map = AffineMap::get(map.getNumDims(), 0, context);
  }
  inputMaps.push_back(map);
  Value argument = addInput(tensor, getElementTypeOrSelf(tensor));
  if (element)
    element.replaceAllUsesWith(argument);
}

/// Copies the computation of a scalar into the body. The verifier refuses any
/// op of it that cannot run there.
Value NestBuilder::bringInside(Value value) {
  if (Value known = inside.lookupOrNull(value))
    return known;
  Operation *op = value.getDefiningOp();
  if (isa<TensorType>(value.getType()) || !op) {
    inside.map(value, addInput(value, value.getType()));
  } else if (isa<tensor::DimOp>(op) && toExtent(value).isValid()) {
    extents.push_back(toExtent(value));
    inside.map(value, body->addArgument(value.getType(), value.getLoc()));
  } else {
    for (Value operand : op->getOperands())
      bringInside(operand);
    body->push_back(op->clone(inside));
  }
  return inside.lookup(value);
}

void NestBuilder::takeBody(ArrayRef<BlockArgument> indices) {
  Region &old = source->getRegion(0);
  old.walk([&](Operation *op) {
    if (auto index = dyn_cast<linalg::IndexOp>(op))
      index.replaceAllUsesWith(indices[index.getDim()]);
    else if (isa<tensor::DimOp>(op) && toExtent(op->getResult(0)).isValid())
      op->getResult(0).replaceAllUsesWith(bringInside(op->getResult(0)));
    else
      return;
    op->erase();
  });
  old.walk([&](Operation *op) {
    for (OpOperand &use : op->getOpOperands())
      if (Region *home = use.get().getParentRegion();
          home != &region && !old.isAncestor(home))
        use.set(bringInside(use.get()));
  });
  body->getOperations().splice(body->end(), old.front().getOperations());
  Operation *yield = &body->back();
  OpBuilder(yield).create<loops::YieldOp>(yield->getLoc(),
                                          yield->getOperands());
  yield->erase();
}

Operation *NestBuilder::build() {
  Location loc = source.getLoc();
  nn::Shape sizes = getLoopSizes();
  SmallVector<AffineMap> resultMaps;
  SmallVector<Type> types(source.getDpsInits().getTypes());
  for (OpOperand &destination : source.getDpsInitsMutable()) {
    resultMaps.push_back(source.getMatchingIndexingMap(&destination));
    addOperand(destination);
  }
  for (OpOperand *input : source.getDpsInputOperands())
    addOperand(*input);
  SmallVector<BlockArgument> indices;
  for (size_t i = 0; i < sizes.size(); ++i)
    indices.push_back(body->addArgument(IndexType::get(context), loc));
  takeBody(indices);

  OpBuilder &builder = graph.getBuilder();
  auto nest = builder.create<loops::NestOp>(
      loc, types, inputs, nn::ExtentsAttr::get(context, sizes),
      nn::ExtentsAttr::get(context, extents),
      builder.getAffineMapArrayAttr(inputMaps),
      builder.getAffineMapArrayAttr(resultMaps));
  nest.getRegion().takeBody(region);
  // LLVM has no instruction for these.
  RewritePatternSet patterns(context);
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  walkAndApplyPatterns(nest, std::move(patterns));
  if (failed(verify(nest)) || failed(nn::inferResultTypes(nest)))
    return nullptr;
  if (!llvm::equal(nest.getResultTypes(), types)) {
    emitNodeError(nest) << "it writes only a part of its destination, or its "
                           "destinations differ in shape";
    return nullptr;
  }
  return nest;
}

/// Gives null if `op` is not a plain product of floats. Those have tuned code.
static Value lowerToMatMul(nn::GraphBuilder &graph, linalg::LinalgOp op) {
  if (!isa<linalg::MatmulOp, linalg::BatchMatmulOp>(op.getOperation()) ||
      op.hasUserDefinedMaps() ||
      !llvm::all_of(op->getOperandTypes(), [](Type type) {
        return getElementTypeOrSelf(type).isF32();
      }))
    return {};
  Value lhs = op->getOperand(0), rhs = op->getOperand(1),
        initial = op->getOperand(2);
  nn::Shape shape = nn::getShape(lhs), right = nn::getShape(rhs);
  shape.back() = right.back();
  if (shape != nn::getShape(initial) ||
      ArrayRef(shape).drop_back(2) != ArrayRef(right).drop_back(2))
    return {};
  Value product = graph.create("matmul", {lhs, rhs});
  if (Value scalar = getFillValue(initial);
      scalar && nn::getFloatSplat(scalar) == 0.0)
    return product;
  return graph.create("add", {product, initial});
}

/// Gives null if `op` does not fill a tensor with a constant.
static Value lowerToFill(nn::GraphBuilder &graph, linalg::LinalgOp op) {
  TypedAttr number;
  if (!isa<linalg::FillOp>(op.getOperation()) ||
      !matchPattern(op->getOperand(0), m_Constant(&number)) ||
      number.getType() != getElementTypeOrSelf(op->getResult(0)))
    return {};
  Value scalar = graph.constant(DenseElementsAttr::get(
      RankedTensorType::get({}, number.getType()), Attribute(number)));
  return fill(graph, scalar, nn::getShape(op->getOperand(1)));
}

//===----------------------------------------------------------------------===//
// The walk
//===----------------------------------------------------------------------===//

static bool hasLowering(Operation *op) {
  return isa<linalg::LinalgOp, arith::ConstantOp, tensor::CastOp,
             tensor::CollapseShapeOp, tensor::EmptyOp, tensor::ExpandShapeOp,
             tensor::ExtractSliceOp>(op) &&
         op->getNumResults() != 0 &&
         llvm::all_of(op->getResultTypes(), llvm::IsaPred<TensorType>);
}

static bool lacksShape(Type type) {
  return isa<TensorType>(type) && !nn::hasKnownShape(type);
}

static LogicalResult lower(Operation *op) {
  for (Type type : op->getResultTypes())
    if (!nn::isTensor(type))
      return emitNodeError(op)
             << "the element type " << getElementTypeOrSelf(type) << " of '"
             << op->getName() << "' is not supported";
  if (llvm::any_of(op->getOperandTypes(), lacksShape))
    return emitNodeError(op)
           << "the shape of an input of '" << op->getName() << "' is not known";
  OpBuilder builder(op);
  nn::GraphBuilder graph(builder, op->getLoc());
  Value result;
  if (auto structured = dyn_cast<linalg::LinalgOp>(op)) {
    result = lowerToFill(graph, structured);
    if (!result)
      result = lowerToMatMul(graph, structured);
    if (!result) {
      Operation *nest = NestBuilder(graph, structured).build();
      if (nest)
        op->replaceAllUsesWith(nest);
      return success(nest != nullptr);
    }
  } else {
    result = llvm::TypeSwitch<Operation *, Value>(op)
                 .Case<arith::ConstantOp, tensor::CastOp,
                       tensor::CollapseShapeOp, tensor::EmptyOp,
                       tensor::ExpandShapeOp, tensor::ExtractSliceOp>(
                     [&](auto known) { return lowerTensorOp(graph, known); });
  }
  if (result)
    op->getResult(0).replaceAllUsesWith(result);
  return success(result != nullptr);
}

/// The ops of a function in program order, without those of scalar bodies.
static SmallVector<Operation *> getGraphOps(func::FuncOp function) {
  SmallVector<Operation *> ops;
  function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
    ops.push_back(op);
    return isa<linalg::LinalgOp, nn::PlainLowering>(op) ? WalkResult::skip()
                                                        : WalkResult::advance();
  });
  return ops;
}

static void updateResultTypes(func::FuncOp function) {
  for (auto exit : function.getOps<func::ReturnOp>())
    function.setType(FunctionType::get(function.getContext(),
                                       function.getArgumentTypes(),
                                       exit.getOperandTypes()));
}

static LogicalResult lowerFunction(func::FuncOp function,
                                   ArrayRef<Operation *> ops) {
  for (Operation *op : ops) {
    if (hasLowering(op)) {
      if (failed(lower(op)))
        return failure();
      op->erase();
    } else if (op->getNumRegions() == 0 &&
               llvm::any_of(op->getResultTypes(), lacksShape) &&
               failed(nn::inferResultTypes(op))) {
      return failure();
    }
  }
  // What is left of the sizes and the destinations.
  SmallVector<Operation *> left = getGraphOps(function);
  for (Operation *op : llvm::reverse(left))
    if (isOpTriviallyDead(op))
      op->erase();
  updateResultTypes(function);
  return success();
}

static bool isValid(Operation *op) {
  ScopedDiagnosticHandler quiet(op->getContext(), [](Diagnostic &) {});
  return succeeded(verify(op));
}

LogicalResult tenon::lowerLinalg(ModuleOp module) {
  for (auto function : module.getOps<func::FuncOp>()) {
    SmallVector<Operation *> ops = getGraphOps(function);
    if (llvm::none_of(ops, hasLowering))
      continue;
    // Upstream's builders drop the extents from a type, also from a result's.
    updateResultTypes(function);
    if (!isValid(function))
      continue;
    module.getContext()->loadDialect<loops::LoopsDialect>();
    if (failed(lowerFunction(function, ops)))
      return failure();
  }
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

void tenon::registerLinalgPasses() {
  registerPass([] { return std::make_unique<LowerLinalgPass>(); });
}
