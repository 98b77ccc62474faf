// The verifier, the shape rule and the plain lowering of loops.nest.

#include "tenon/Dialect/Loops/Loops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "tenon/Dialect/NN/LoopBuilder.h"
#include "tenon/Dialect/NN/NarrowFloats.h"
#include "tenon/Support/Origin.h"
#include "llvm/ADT/SmallBitVector.h"

using namespace tenon;
using namespace tenon::loops;
using nn::Expr;
using nn::Extent;

#include "tenon/Dialect/Loops/LoopsDialect.cpp.inc"

#define GET_OP_CLASSES
#include "tenon/Dialect/Loops/LoopsOps.cpp.inc"

void LoopsDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "tenon/Dialect/Loops/LoopsOps.cpp.inc"
      >();
}

static SmallVector<AffineMap> getMaps(ArrayAttr maps) {
  return llvm::to_vector(maps.getAsValueRange<AffineMapAttr>());
}

//===----------------------------------------------------------------------===//
// Verifier
//===----------------------------------------------------------------------===//

static bool isScalarCode(Operation *op) {
  auto isScalar = [](Type type) {
    return type.isIntOrIndexOrFloat() && !nn::isNarrowFloat(type);
  };
  if (isa<cf::AssertOp, tensor::ExtractOp, YieldOp>(op))
    return true;
  return (isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) ||
          isa<scf::IfOp, scf::ForOp, scf::YieldOp>(op)) &&
         llvm::all_of(op->getOperandTypes(), isScalar) &&
         llvm::all_of(op->getResultTypes(), isScalar);
}

LogicalResult NestOp::verifyRegions() {
  SmallVector<AffineMap> inputMaps = getMaps(getInputMaps()),
                         resultMaps = getMaps(getResultMaps());
  size_t numLoops = getSizes().getValues().size();
  if (resultMaps.empty() || resultMaps.size() != getNumResults() ||
      inputMaps.size() < getNumResults() || inputMaps.size() > getNumOperands())
    return emitOpError("needs a map and a mapped input for each result");
  for (AffineMap map : llvm::concat<AffineMap>(inputMaps, resultMaps))
    if (map.getNumDims() != numLoops || map.getNumSymbols() != 0)
      return emitOpError() << "needs maps of " << numLoops << " loops";

  llvm::SmallBitVector carried = getUnusedDimsBitVector(resultMaps.front());
  for (auto [map, initial] : llvm::zip(resultMaps, inputMaps)) {
    if (!map.isProjectedPermutation(/*allowZeroInResults=*/true) &&
        !map.dropZeroResults().isProjectedPermutation())
      return emitNodeError(*this)
             << "each axis of a result must be one loop, but the map is "
             << AffineMapAttr::get(map);
    if (getUnusedDimsBitVector(map) != carried ||
        getUnusedDimsBitVector({map, initial}) != carried)
      return emitNodeError(*this) << "its results must span the same loops";
  }

  SmallVector<Type> arguments(getOperandTypes());
  for (Type &type : MutableArrayRef(arguments).take_front(inputMaps.size()))
    type = getElementTypeOrSelf(type);
  arguments.append(numLoops + getExtents().getValues().size(),
                   IndexType::get(getContext()));
  auto yield = dyn_cast<YieldOp>(getBody()->back());
  if (!llvm::equal(getBody()->getArgumentTypes(), arguments) || !yield ||
      !llvm::equal(yield.getOperandTypes(),
                   ArrayRef(arguments).take_front(getNumResults())))
    return emitOpError("needs a body that takes the inputs, the indices and "
                       "the extents, and yields an element of each result");
  WalkResult walk = getBody()->walk([&](Operation *op) -> WalkResult {
    if (op->getDialect() && isScalarCode(op))
      return WalkResult::advance();
    return emitNodeError(*this) << "its loops hold '" << op->getName()
                                << "', but may hold only tensor.extract, "
                                   "cf.assert, and arith, math, scf.if "
                                   "and scf.for on integers, f32 and f64";
  });
  return failure(walk.wasInterrupted());
}

//===----------------------------------------------------------------------===//
// Shape rule
//===----------------------------------------------------------------------===//

namespace {
struct Bounds {
  Extent least, most;
};
} // namespace

/// Bounds on an index, over loops of these sizes.
static Bounds getBounds(AffineExpr index, ArrayRef<Extent> sizes,
                        nn::ShapeContext &context) {
  if (auto loop = dyn_cast<AffineDimExpr>(index))
    return {0, sizes[loop.getPosition()] - 1};
  if (auto constant = dyn_cast<AffineConstantExpr>(index))
    return {constant.getValue(), constant.getValue()};
  auto binary = cast<AffineBinaryOpExpr>(index);
  Bounds lhs = getBounds(binary.getLHS(), sizes, context),
         rhs = getBounds(binary.getRHS(), sizes, context);
  if (index.getKind() == AffineExprKind::Add)
    return {lhs.least + rhs.least, lhs.most + rhs.most};

  bool isProduct = index.getKind() == AffineExprKind::Mul;
  auto constant = dyn_cast<AffineConstantExpr>(binary.getRHS());
  if (!constant || (!isProduct && constant.getValue() <= 0)) {
    (void)context.fail("an index may be multiplied only by a constant, and "
                       "divided only by a positive one");
    return {};
  }
  int64_t number = constant.getValue();
  if (isProduct)
    return number < 0 ? Bounds{lhs.most * number, lhs.least * number}
                      : Bounds{lhs.least * number, lhs.most * number};
  // The generated division rounds towards 0.
  (void)context.requireAtMost(0, lhs.least, "an index divides {1}, below 0");
  if (index.getKind() == AffineExprKind::Mod)
    return {0, Extent::min(lhs.most, number - 1)};
  auto *divide = index.getKind() == AffineExprKind::FloorDiv ? Extent::floorDiv
                                                             : Extent::ceilDiv;
  return {divide(lhs.least, number), divide(lhs.most, number)};
}

LogicalResult NestOp::inferShapes(nn::ShapeContext &context) {
  ArrayRef<Extent> sizes = getSizes().getValues();
  for (auto [input, map] : llvm::zip(getInputs(), getMaps(getInputMaps()))) {
    nn::Shape shape = nn::getShape(input);
    if (shape.size() != map.getNumResults())
      return context.fail("an input has rank " + Twine(shape.size()) +
                          ", but its map has " + Twine(map.getNumResults()));
    for (auto [extent, index] : llvm::zip(shape, map.getResults())) {
      if (auto loop = dyn_cast<AffineDimExpr>(index)) {
        (void)context.requireEqual(
            extent, sizes[loop.getPosition()],
            "an axis has {0} elements, but its loop has {1} steps");
      } else if (!llvm::is_contained(sizes, Extent(0))) {
        Bounds bounds = getBounds(index, sizes, context);
        (void)context.requireAtMost(0, bounds.least, "it reads at index {1}");
        (void)context.requireAtMost(
            bounds.most + 1, extent,
            "it reads {0} elements along an axis that has {1}");
      }
    }
  }
  for (auto [map, initial] : llvm::zip(getMaps(getResultMaps()), getInputs())) {
    nn::Shape shape;
    for (AffineExpr index : map.getResults()) {
      auto loop = dyn_cast<AffineDimExpr>(index);
      shape.push_back(loop ? sizes[loop.getPosition()] : 1);
    }
    if (failed(context.addResult(shape, getElementTypeOrSelf(initial))))
      return failure();
  }
  return success();
}

//===----------------------------------------------------------------------===//
// Lowering
//===----------------------------------------------------------------------===//

static Expr emitIndex(nn::LoopBuilder &b, AffineExpr index, ArrayRef<Expr> at) {
  if (auto loop = dyn_cast<AffineDimExpr>(index))
    return at[loop.getPosition()];
  if (auto constant = dyn_cast<AffineConstantExpr>(index))
    return b.index(constant.getValue());
  auto binary = cast<AffineBinaryOpExpr>(index);
  Expr lhs = emitIndex(b, binary.getLHS(), at),
       rhs = emitIndex(b, binary.getRHS(), at);
  switch (index.getKind()) {
  case AffineExprKind::Add:
    return lhs + rhs;
  case AffineExprKind::Mul:
    return lhs * rhs;
  case AffineExprKind::Mod:
    return lhs % rhs;
  case AffineExprKind::CeilDiv:
    return (lhs + rhs - 1) / rhs;
  default:
    return lhs / rhs;
  }
}

static nn::Indices emitIndices(nn::LoopBuilder &b, AffineMap map,
                               ArrayRef<Expr> at) {
  return llvm::map_to_vector<4>(map.getResults(), [&](AffineExpr index) {
    return emitIndex(b, index, at);
  });
}

static Value emitCheckedRead(nn::LoopBuilder &b, tensor::ExtractOp read) {
  nn::Indices at;
  for (auto [index, size] :
       llvm::zip(read.getIndices(), nn::getShape(read.getTensor()))) {
    at.push_back(b.wrap(index));
    b.check(at.back().isBelow(b.extent(size)), "an index is out of range");
  }
  return b.load(read.getTensor(), at);
}

/// Makes an error of each integer division that the processor would trap on.
static void checkDivision(nn::LoopBuilder &b, Operation *op) {
  bool isSigned = isa<arith::DivSIOp, arith::RemSIOp>(op);
  if (!isSigned && !isa<arith::DivUIOp, arith::RemUIOp>(op))
    return;
  Expr dividend = b.wrap(op->getOperand(0)),
       divisor = b.wrap(op->getOperand(1));
  b.check(!divisor.equals(0), "an integer is divided by 0");
  // Of all numbers but 0, only the least is its own negation.
  if (isSigned)
    b.check(dividend.equals(0) |
                !(divisor.equals(-1) & dividend.equals(-dividend)),
            "an integer division overflows");
}

/// Emits the body once, and returns what it yields.
static SmallVector<Value> emitBody(nn::LoopBuilder &b, Block &body,
                                   ValueRange arguments) {
  IRMapping mapping;
  mapping.map(body.getArguments(), arguments);
  SmallVector<Operation *> emitted;
  for (Operation &op : body)
    b.clone(op, mapping)->walk([&](Operation *op) { emitted.push_back(op); });

  OpBuilder::InsertionGuard guard(b);
  for (Operation *op : emitted) {
    b.setInsertionPoint(op);
    checkDivision(b, op);
    if (auto read = dyn_cast<tensor::ExtractOp>(op)) {
      read.replaceAllUsesWith(emitCheckedRead(b, read));
      read.erase();
    } else if (auto assertion = dyn_cast<cf::AssertOp>(op)) {
      b.check(b.wrap(assertion.getArg()), assertion.getMsg());
      assertion.erase();
    }
  }
  SmallVector<Value> results(emitted.back()->getOperands());
  emitted.back()->erase();
  return results;
}

void NestOp::lower(nn::LoopBuilder &b) {
  SmallVector<AffineMap> inputMaps = getMaps(getInputMaps()),
                         resultMaps = getMaps(getResultMaps());
  ArrayRef<Extent> sizes = getSizes().getValues();
  // In the first result's order, so that stores go through memory in order.
  SmallVector<unsigned> outer;
  for (AffineExpr index : resultMaps.front().getResults())
    if (auto loop = dyn_cast<AffineDimExpr>(index))
      outer.push_back(loop.getPosition());

  auto emitElement = [&](ArrayRef<Expr> outerIndices) {
    nn::Indices at(sizes.size());
    for (auto [loop, index] : llvm::zip(outer, outerIndices))
      at[loop] = index;
    SmallVector<Value> values;
    auto loadUpTo = [&](size_t end) {
      for (size_t i = values.size(); i < end; ++i)
        values.push_back(
            b.load(getOperand(i), emitIndices(b, inputMaps[i], at)));
    };
    loadUpTo(getNumResults());

    SmallVector<scf::ForOp> inner;
    for (auto [loop, size] : llvm::enumerate(sizes)) {
      if (llvm::is_contained(outer, loop))
        continue;
      Value begin = b.index(0), end = b.extent(size), step = b.index(1);
      auto op = inner.emplace_back(
          b.create<scf::ForOp>(begin, end, step, ValueRange(values)));
      b.setInsertionPointToStart(op.getBody());
      at[loop] = b.wrap(op.getInductionVar());
      values = llvm::to_vector_of<Value>(op.getRegionIterArgs());
    }
    loadUpTo(inputMaps.size());
    llvm::append_range(values, getInputs().drop_front(inputMaps.size()));
    llvm::append_range(values, at);
    for (const Extent &extent : getExtents().getValues())
      values.push_back(b.extent(extent));
    values = emitBody(b, *getBody(), values);
    for (scf::ForOp op : llvm::reverse(inner)) {
      b.create<scf::YieldOp>(values);
      b.setInsertionPointAfter(op);
      values = llvm::to_vector_of<Value>(op.getResults());
    }
    for (auto [result, map, value] :
         llvm::zip(getOutputs(), resultMaps, values))
      b.store(result, emitIndices(b, map, at), b.wrap(value));
  };
  b.forEach(llvm::map_to_vector(outer, [&](unsigned i) { return sizes[i]; }),
            emitElement);
}
