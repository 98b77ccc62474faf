// Fusions that make one product of a stack of them, or take in the reshapes and
// transposes around one.

#include "Weights.h"

using namespace tenon;
using nn::TensorExpr;

static LogicalResult dropFlattening(nn::ReshapeOp after,
                                    PatternRewriter &rewriter) {
  auto product = after.getInput().getDefiningOp<nn::MatMulOp>();
  auto before =
      product ? product.getLhs().getDefiningOp<nn::ReshapeOp>() : nullptr;
  if (!before || !hasWeightMatrix(product) ||
      product.getRhs().getType().getNumElements() == 0)
    return failure();
  nn::Shape shape = nn::getShape(after.getResult());
  nn::Shape matrix = nn::getShape(product.getRhs());
  if (shape.size() < 2 || shape.back() != matrix[1])
    return rewriter.notifyMatchFailure(after, "it regroups the columns");
  if (!product->hasOneUse())
    return rewriter.notifyMatchFailure(after, "the product has other users");
  shape.back() = matrix[0];
  if (!needsNoCheck(before) || !needsNoCheck(product) || !needsNoCheck(after))
    return rewriter.notifyMatchFailure(after, uncheckedReason);

  nn::GraphBuilder graph(rewriter, fuseLocations({product, after}));
  Value lhs = graph.reshape(before.getInput(), shape);
  return replaceIfBuilt(rewriter, after,
                        rebuildOn(graph, product, before, lhs));
}

/// The permutation that transposes each matrix of a tensor.
static SmallVector<int64_t> swapLastAxes(Value tensor) {
  auto order =
      llvm::to_vector(llvm::seq<int64_t>(std::ssize(nn::getShape(tensor))));
  std::swap(order.end()[-1], order.end()[-2]);
  return order;
}

static nn::TransposeOp matchMatrixTranspose(Operation *op) {
  auto transpose = dyn_cast_or_null<nn::TransposeOp>(op);
  return transpose && transpose.getPermutation().size() >= 2 &&
                 llvm::equal(transpose.getPermutation(),
                             swapLastAxes(transpose))
             ? transpose
             : nullptr;
}

/// Writes `a * b` as the transpose of `b' * a'`, if that transposes less.
static LogicalResult swapFactors(nn::MatMulOp product,
                                 PatternRewriter &rewriter) {
  if (!nn::hasKnownShape(product.getResult()))
    return failure();
  auto count = [](Value tensor) { return nn::product(nn::getShape(tensor)); };
  nn::Extent saved, added;
  bool hasTransposedFactor = false;
  for (Value factor : product->getOperands().take_front(2)) {
    if (isWeight(factor))
      continue;
    if (!matchMatrixTranspose(factor.getDefiningOp())) {
      added = added + count(factor);
      continue;
    }
    hasTransposedFactor = true;
    if (factor.hasOneUse())
      saved = saved + count(factor);
  }
  if (!hasTransposedFactor)
    return failure();
  nn::TransposeOp after = matchMatrixTranspose(getSoleUser(product));
  (after ? saved : added) = (after ? saved : added) + count(product);
  if (!added.isAtMost(saved) || added == saved)
    return rewriter.notifyMatchFailure(
        product, "swapping its factors would transpose no fewer elements");
  if (!needsNoCheck(product))
    return rewriter.notifyMatchFailure(product, uncheckedReason);

  nn::GraphBuilder graph(rewriter, product.getLoc());
  auto flip = [&](Value tensor) {
    return tensor ? permute(graph, tensor, swapLastAxes(tensor)) : tensor;
  };
  Value lhs = flip(product.getRhs());
  TensorExpr y(graph, graph.create<nn::MatMulOp>(lhs, flip(product.getLhs()),
                                                 /*bias=*/std::nullopt));
  if (product.getBias())
    y = y + y.like(product.getBias()).appendAxes(1);
  if (after)
    return replaceIfBuilt(rewriter, after, y);
  return replaceIfBuilt(rewriter, product, flip(y));
}

/// The tensor of which `op` takes part `index` of `count` along the first axis.
static Value matchPart(Operation *op, int64_t index, int64_t count) {
  if (!isa_and_present<nn::SliceOp, nn::GatherOp>(op) || !needsNoCheck(op))
    return {};
  Value whole = op->getOperand(0);
  nn::Shape shape = nn::getShape(whole);
  if (shape.empty() || shape[0] != count)
    return {};
  if (auto gather = dyn_cast<nn::GatherOp>(op))
    return gather.getAxis() == 0 &&
                   nn::getSymbolicValues(gather.getIndices()) ==
                       nn::Shape{nn::Extent(index)}
               ? whole
               : Value();
  return isSliceAlong(cast<nn::SliceOp>(op), 0, index, 1) ? whole : Value();
}

/// If the same reshapes and transposes make each of `values` from its own part
/// of one tensor, gives that tensor. `steps` gets the ops behind the first
/// value, from the last to the one that takes the part.
static Value findWhole(SmallVector<Value> values,
                       SmallVectorImpl<Operation *> &steps) {
  while (Operation *first = values[0].getDefiningOp()) {
    steps.push_back(first);
    bool isMove = isa<nn::ReshapeOp, nn::TransposeOp>(first);
    for (auto [i, value] : llvm::enumerate(values)) {
      Operation *op = value.getDefiningOp();
      Value source =
          isMove ? Value()
                 : matchPart(op, static_cast<int64_t>(i), std::ssize(values));
      if (isMove && op && op->getName() == first->getName() &&
          op->getAttrDictionary() == first->getAttrDictionary() &&
          needsNoCheck(op))
        source = op->getOperand(0);
      if (!source || source.getType() != first->getOperand(0).getType())
        return {};
      value = source;
    }
    if (!isMove)
      return llvm::all_equal(values) ? values[0] : Value();
  }
  return {};
}

/// Gives `values` a new first axis, without taking their source apart.
static Value stack(nn::GraphBuilder &graph, ArrayRef<Value> values) {
  auto prepend = [](int64_t extent, Value tensor) {
    nn::Shape shape = nn::getShape(tensor);
    shape.insert(shape.begin(), extent);
    return shape;
  };
  SmallVector<Operation *> steps;
  Value whole = findWhole(llvm::to_vector(values), steps);
  if (!whole) {
    auto rows = llvm::map_to_vector(values, [&](Value value) {
      return graph.reshape(value, prepend(1, value));
    });
    return graph.create<nn::ConcatOp>(rows.front(), ArrayRef(rows).drop_front(),
                                      /*axis=*/0);
  }
  for (Operation *step : llvm::reverse(steps)) {
    if (auto transpose = dyn_cast<nn::TransposeOp>(step)) {
      SmallVector<int64_t> order{0};
      for (int64_t axis : transpose.getPermutation())
        order.push_back(axis + 1);
      whole = graph.transpose(whole, order);
    } else {
      whole =
          graph.reshape(whole, prepend(std::ssize(values), step->getResult(0)));
    }
  }
  return whole;
}

static LogicalResult batchMatMuls(nn::ConcatOp concat,
                                  PatternRewriter &rewriter) {
  if (concat.getAxis() != 0 || concat.getRest().empty())
    return failure();
  SmallVector<Operation *> products, ops;
  for (Value part : concat->getOperands()) {
    if (auto reshape = part.getDefiningOp<nn::ReshapeOp>()) {
      ops.push_back(reshape);
      part = reshape.getInput();
    }
    products.push_back(part.getDefiningOp<nn::MatMulOp>());
    if (!products.back() || !llvm::equal(products.back()->getOperandTypes(),
                                         products[0]->getOperandTypes()))
      return failure();
  }
  llvm::append_range(ops, products);
  if (!llvm::all_of(ops, needsNoCheck) || !needsNoCheck(concat))
    return failure();
  nn::Shape left = nn::getShape(products[0]->getOperand(0));
  nn::Shape right = nn::getShape(products[0]->getOperand(1));
  if (nn::product(ArrayRef(right).drop_back(2)) != 1)
    return failure();
  if (!haveOneUseEach(ops))
    return rewriter.notifyMatchFailure(concat, "a product has other users");

  SmallVector<SmallVector<Value>> operands(products[0]->getNumOperands());
  for (auto [i, values] : llvm::enumerate(operands)) {
    for (Operation *product : products)
      values.push_back(product->getOperand(i));
    SmallVector<Operation *> steps;
    if (!findWhole(values, steps) &&
        (i == 0 || !llvm::all_of(values, isWeight)))
      return rewriter.notifyMatchFailure(
          concat, "the products do not take the parts of one tensor in order");
  }

  nn::Extent count = std::ssize(products);
  const nn::Extent &columns = right.back();
  products.push_back(concat);
  nn::GraphBuilder graph(rewriter, fuseLocations(products));
  auto stackAs = [&](size_t i, const nn::Extent &rows, const nn::Extent &row) {
    return TensorExpr(graph, stack(graph, operands[i]))
        .reshape({count, rows, row});
  };
  TensorExpr y =
      stackAs(0, nn::product(ArrayRef(left).drop_back()), left.back());
  y = y.apply<nn::MatMulOp>(stackAs(1, left.back(), columns),
                            /*bias=*/std::nullopt);
  if (operands.size() > 2)
    y = y + stackAs(2, 1, columns);
  return replaceIfBuilt(rewriter, concat,
                        y.reshape(nn::getShape(concat.getResult())));
}

void tenon::registerProductFusions(Registry &registry) {
  addFusion(registry, "TensorDotFusion",
            "Drops the reshapes that flatten a tensor for a product with "
            "constant weights and then restore its axes",
            &dropFlattening);
  addFusion(registry, "TransposeMatMulFusion",
            "Swaps the factors of a matrix product where that saves "
            "transposes, as in `a' * b' = (b * a)'`",
            &swapFactors);
  addFusion(registry, "BatchMatMulFusion",
            "Makes one batched product of a stack of products of the parts of "
            "one tensor",
            &batchMatMuls);
}
