// Ops that move elements and change none.

#include "Folding.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "tenon/Dialect/NN/Indexing.h"
#include "tenon/Dialect/NN/LoopBuilder.h"
#include "tenon/Support/Origin.h"

using namespace tenon;
using namespace tenon::nn;

/// Gives the op's one result `shape` and its first operand's element type.
static LogicalResult setShape(Operation *op, ShapeContext &context,
                              ArrayRef<Extent> shape) {
  return context.addResult(shape, getElementTypeOrSelf(op->getOperand(0)));
}

static LogicalResult requireRank(ShapeContext &context, Value input,
                                 size_t rank, StringRef attribute) {
  size_t found = getShape(input).size();
  if (found == rank)
    return success();
  return context.fail("'" + attribute + "' is for rank " + Twine(rank) +
                      ", but the input has rank " + Twine(found));
}

/// Stores `element(position)` at each position of the op's result.
static void fill(Operation *op, LoopBuilder &b,
                 function_ref<Expr(Indices)> element) {
  Value result = op->getResult(0);
  b.forEach(getShape(result), [&](ArrayRef<Expr> at) {
    b.store(result, at, element(Indices(at)));
  });
}

// nn.reshape

LogicalResult ReshapeOp::verify() {
  if (llvm::count(getShape().getValues(), Extent(-1)) > 1)
    return emitOpError("at most one extent may be -1");
  return success();
}

LogicalResult ReshapeOp::inferShapes(ShapeContext &context) {
  Shape shape(getShape().getValues());
  Extent elements = product(nn::getShape(getInput()));
  if (auto *open = llvm::find(shape, Extent(-1)); open != shape.end()) {
    *open = 1;
    Extent rest = product(shape);
    if (rest.isStatic() && rest.getConstantTerm() <= 0)
      return context.fail("the extent -1 is undefined in the shape " +
                          formatShape(getShape().getValues()));
    *open = Extent::floorDiv(elements, rest);
  }
  (void)context.requireEqual(
      elements, product(shape),
      "the input has {0} elements, but the new shape has {1}");
  return setShape(*this, context, shape);
}

OpFoldResult ReshapeOp::fold(FoldAdaptor) {
  if (Value input = foldToInputOfSameType(*this))
    return input;
  if (std::optional<Shape> values = getSymbolicValues(getInput()))
    return isSettled(*this) ? foldToSymbolicValues(getType(), *values)
                            : OpFoldResult();
  auto inner = getInput().getDefiningOp<ReshapeOp>();
  if (!inner || !isSettled(inner))
    return {};
  // Joining two nodes is ReshapeReshapeFusion's work, which can be turned off.
  if (describeNode(inner.getLoc()) != describeNode(getLoc()))
    return {};
  getInputMutable().assign(inner.getInput());
  return getResult();
}

void ReshapeOp::lower(LoopBuilder &b) {
  fill(*this, b, [&](const Indices &at) {
    Expr position = b.linearize(nn::getShape(getResult()), at);
    return b.load(getInput(),
                  b.delinearize(nn::getShape(getInput()), position));
  });
}

// nn.transpose

LogicalResult TransposeOp::verify() {
  auto axes =
      llvm::seq<int64_t>(0, static_cast<int64_t>(getPermutation().size()));
  if (!std::ranges::is_permutation(getPermutation(), llvm::to_vector(axes)))
    return emitOpError() << "the permutation must name each axis once, but is ["
                         << getPermutation() << "]";
  return success();
}

LogicalResult TransposeOp::inferShapes(ShapeContext &context) {
  if (failed(requireRank(context, getInput(), getPermutation().size(),
                         "permutation")))
    return failure();
  return setShape(
      *this, context,
      applyPermutation(ArrayRef(getShape(getInput())), getPermutation()));
}

OpFoldResult TransposeOp::fold(FoldAdaptor) {
  if (isIdentityPermutation(getPermutation()))
    return foldToInputOfSameType(*this);
  return foldSymbolically(*this, [&](auto operands, const auto &at) {
    return operands[0].at(
        applyPermutation(at, invertPermutationVector(getPermutation())));
  });
}

void TransposeOp::lower(LoopBuilder &b) {
  fill(*this, b, [&](const Indices &at) {
    return b.load(getInput(),
                  applyPermutation(ArrayRef(at),
                                   invertPermutationVector(getPermutation())));
  });
}

// nn.broadcast

LogicalResult BroadcastOp::inferShapes(ShapeContext &context) {
  return setShape(
      *this, context,
      context.broadcast(nn::getShape(getInput()), getShape().getValues()));
}

OpFoldResult BroadcastOp::fold(FoldAdaptor) {
  if (Value input = foldToInputOfSameType(*this))
    return input;
  return foldSymbolically(
      *this, [](auto operands, const auto &at) { return operands[0].at(at); });
}

void BroadcastOp::lower(LoopBuilder &b) {
  fill(*this, b, [&](const Indices &at) {
    return b.loadBroadcast(getInput(), nn::getShape(getResult()), at);
  });
}

// nn.slice

LogicalResult SliceOp::verify() {
  if (getStarts().getValues().size() != getSteps().size() ||
      getSizes().getValues().size() != getSteps().size())
    return emitOpError("starts, sizes and steps must have one length");
  if (llvm::is_contained(getSteps(), 0))
    return emitOpError("a step must not be 0");
  return success();
}

LogicalResult SliceOp::inferShapes(ShapeContext &context) {
  if (failed(requireRank(context, getInput(), getSteps().size(), "steps")))
    return failure();
  Shape input = getShape(getInput());
  for (auto [limit, start, size, step] :
       llvm::zip(input, getStarts().getValues(), getSizes().getValues(),
                 getSteps())) {
    Extent last = start + (size - 1) * step;
    Extent low = step > 0 ? start : last, end = (step > 0 ? last : start) + 1;
    if (Extent(0).isAtMost(low) && end.isAtMost(limit))
      continue;
    // An empty slice reads nothing, so it may start anywhere.
    Extent reads = Extent::min(size, 1);
    (void)context.requireAtMost(
        0, low * reads,
        "the slice reaches position {1}, before the input starts");
    (void)context.requireAtMost(
        end * reads, limit,
        "the slice needs an extent of {0}, but the input has {1}");
  }
  return setShape(*this, context, getSizes().getValues());
}

OpFoldResult SliceOp::fold(FoldAdaptor) {
  if (llvm::all_of(getSteps(), [](int64_t step) { return step == 1; }))
    if (Value input = foldToInputOfSameType(*this))
      return input;
  auto starts = getStatic(getStarts().getValues());
  if (!starts)
    return {};
  return foldSymbolically(*this, [&](auto operands, auto at) {
    for (auto [index, start, step] : llvm::zip(at, *starts, getSteps()))
      index = start + index * step;
    return operands[0].at(at);
  });
}

void SliceOp::lower(LoopBuilder &b) {
  fill(*this, b, [&](Indices at) {
    for (auto [index, start, step] :
         llvm::zip(at, getStarts().getValues(), getSteps()))
      index = index * step + b.extent(start);
    return b.load(getInput(), at);
  });
}

// nn.pad

static LogicalResult requirePads(ShapeContext &context, ArrayRef<Extent> shape,
                                 ArrayRef<Extent> pads) {
  if (pads.size() == 2 * shape.size())
    return success();
  return context.fail("an input of rank " + Twine(shape.size()) + " needs " +
                      Twine(2 * shape.size()) + " pads, but there are " +
                      Twine(pads.size()));
}

template <typename Op>
static OpFoldResult foldUnpadded(Op op) {
  if (llvm::all_of(op.getPads().getValues(),
                   [](auto &pad) { return pad == 0; }))
    return foldToInputOfSameType(op);
  return {};
}

LogicalResult PadOp::inferShapes(ShapeContext &context) {
  Shape shape = getShape(getInput());
  ArrayRef<Extent> pads = getPads().getValues();
  if (failed(requirePads(context, shape, pads)))
    return failure();
  (void)context.requireElements(getOperands(), ElementClass::Any);
  (void)context.requireEqual(
      product(getShape(getValue())), 1,
      "the padding value has {0} elements, but needs {1}");
  for (size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] = shape[axis] + pads[axis] + pads[axis + shape.size()];
  return setShape(*this, context, shape);
}

OpFoldResult PadOp::fold(FoldAdaptor) { return foldUnpadded(*this); }

void PadOp::lower(LoopBuilder &b) {
  Shape input = getShape(getInput());
  fill(*this, b, [&](Indices at) {
    Expr inside = b.constant(b.getI1Type(), 1);
    for (auto [index, before, size] :
         llvm::zip(at, getPads().getValues(), input)) {
      index = index - b.extent(before);
      inside = inside & index.isBelow(b.extent(size));
    }
    Expr value =
        b.load(getValue(), Indices(getValue().getType().getRank(), b.index(0)));
    return b.branch(
        inside, value.getType(), [&] { return b.load(getInput(), at); },
        [&] { return value; });
  });
}

// nn.extend

LogicalResult ExtendOp::inferShapes(ShapeContext &context) {
  Shape shape = getShape(getInput());
  ArrayRef<Extent> pads = getPads().getValues();
  if (failed(requirePads(context, shape, pads)))
    return failure();
  for (const Extent &pad : pads)
    (void)context.requireAtMost(0, pad,
                                "a pad is {1}, but may not be negative");
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    Extent added = pads[axis] + pads[axis + shape.size()];
    (void)context.requireAtMost(Extent::min(added, 1), extent,
                                "axis " + Twine(axis) +
                                    " has no elements left to pad with");
    extent = extent + added;
  }
  return setShape(*this, context, shape);
}

OpFoldResult ExtendOp::fold(FoldAdaptor) { return foldUnpadded(*this); }

Expr ExtendOp::locate(LoopBuilder &b, size_t axis, Expr position) {
  Shape shape = getShape(getInput());
  ArrayRef<Extent> pads = getPads().getValues();
  const Extent &size = shape[axis], &before = pads[axis];
  Extent most = Extent::max(before, pads[axis + shape.size()]);
  Expr at = position - b.extent(before);
  if (most == 0)
    return at;
  if (getMode() == Border::Edge)
    return at.max(0).min(b.extent(size - 1));
  int64_t skipped = getMode() == Border::Reflect;
  Expr period = b.extent(
      getMode() == Border::Wrap ? size : Extent::max(2 * (size - skipped), 1));
  // A short pad spares the division.
  if (!most.isAtMost(size - skipped))
    at = at % period;
  at = (at < 0).select(at + period, (at < period).select(at, at - period));
  return getMode() == Border::Wrap ? at : at.min(period - (1 - skipped) - at);
}

void ExtendOp::lower(LoopBuilder &b) {
  fill(*this, b, [&](Indices at) {
    for (auto [axis, position] : llvm::enumerate(at))
      position = locate(b, axis, position);
    return b.load(getInput(), at);
  });
}

// nn.concat

LogicalResult ConcatOp::inferShapes(ShapeContext &context) {
  Shape shape = getShape(getFirst());
  if (failed(context.requireAxis(getAxisAttr().getInt(), shape.size())))
    return failure();
  (void)context.requireElements(getOperands(), ElementClass::Any);
  for (Value operand : getRest()) {
    Shape other = getShape(operand);
    if (other.size() != shape.size())
      return context.fail("the inputs must have one rank, but have ranks " +
                          Twine(shape.size()) + " and " + Twine(other.size()));
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (axis == getAxis())
        shape[axis] = shape[axis] + other[axis];
      else
        (void)context.requireEqual(shape[axis], other[axis],
                                   "the inputs must agree on axis " +
                                       Twine(axis) + ", but have {0} and {1}");
    }
  }
  return setShape(*this, context, shape);
}

OpFoldResult ConcatOp::fold(FoldAdaptor) {
  if (Value input = foldToInputOfSameType(*this))
    return input;
  return foldSymbolically(*this, [&](auto operands, auto at) {
    for (; at[getAxis()] >= operands[0].shape[getAxis()];
         operands = operands.drop_front())
      at[getAxis()] -= operands[0].shape[getAxis()];
    return operands[0].at(at);
  });
}

void ConcatOp::lower(LoopBuilder &b) {
  Extent offset;
  for (Value operand : getOperands()) {
    Shape shape = getShape(operand);
    b.forEach(shape, [&](ArrayRef<Expr> at) {
      Indices to(at);
      to[getAxis()] = to[getAxis()] + b.extent(offset);
      b.store(getResult(), to, b.load(operand, at));
    });
    offset = offset + shape[getAxis()];
  }
}

// nn.gather

/// `list` with its `count` elements at `axis` replaced by `middle`.
template <typename T>
static SmallVector<T, 4> splice(ArrayRef<T> list, size_t axis, size_t count,
                                ArrayRef<T> middle) {
  SmallVector<T, 4> result(list.take_front(axis));
  llvm::append_range(result, middle);
  llvm::append_range(result, list.drop_front(axis + count));
  return result;
}

LogicalResult GatherOp::inferShapes(ShapeContext &context) {
  Shape input = getShape(getInput());
  if (failed(context.requireAxis(getAxisAttr().getInt(), input.size())))
    return failure();
  (void)context.requireElements(getIndices(), ElementClass::Integer);
  return setShape(*this, context,
                  splice<Extent>(input, getAxis(), 1, getShape(getIndices())));
}

OpFoldResult GatherOp::fold(FoldAdaptor) {
  return foldSymbolically(*this, [&](auto operands, const auto &at) {
    size_t rank = operands[1].shape.size();
    int64_t size = operands[0].shape[getAxis()];
    std::optional<int64_t> index =
        operands[1].at(ArrayRef(at).slice(getAxis(), rank)).getStatic();
    if (!index || *index < -size || *index >= size)
      return Extent::invalid();
    return operands[0].at(
        splice<int64_t>(at, getAxis(), rank, (*index + size) % size));
  });
}

Expr nn::loadIndex(LoopBuilder &b, Value indices, ArrayRef<Expr> at,
                   const Extent &limit, size_t axis) {
  Expr size = b.extent(limit), index = b.load(indices, at);
  if (getElementTypeOrSelf(indices).isUnsignedInteger()) {
    index = b.wrap(b.create<arith::IndexCastUIOp>(b.getIndexType(), index));
  } else {
    index = index.to(b.getIndexType());
    index = (index < 0).select(index + size, index);
  }
  b.check(index.isBelow(size), "an index is out of range for axis " +
                                   std::to_string(axis) + ", whose extent is " +
                                   limit.str());
  return index;
}

void GatherOp::lower(LoopBuilder &b) {
  size_t rank = getIndices().getType().getRank();
  Extent limit = getShape(getInput())[getAxis()];
  fill(*this, b, [&](const Indices &at) {
    Expr index = loadIndex(b, getIndices(), ArrayRef(at).slice(getAxis(), rank),
                           limit, getAxis());
    return b.load(getInput(), splice<Expr>(at, getAxis(), rank, index));
  });
}

// nn.gather_elements

LogicalResult GatherElementsOp::inferShapes(ShapeContext &context) {
  Shape input = getShape(getInput()), indices = getShape(getIndices());
  if (failed(context.requireAxis(getAxisAttr().getInt(), input.size())))
    return failure();
  if (indices.size() != input.size())
    return context.fail("the indices must have the input's rank of " +
                        Twine(input.size()) + ", but have rank " +
                        Twine(indices.size()));
  (void)context.requireElements(getIndices(), ElementClass::Integer);
  for (size_t axis = 0; axis < input.size(); ++axis)
    if (axis != getAxis())
      (void)context.requireAtMost(indices[axis], input[axis],
                                  "on axis " + Twine(axis) +
                                      ", the indices have the extent {0}, but "
                                      "the input has only {1}");
  return setShape(*this, context, indices);
}

void GatherElementsOp::lower(LoopBuilder &b) {
  Extent limit = getShape(getInput())[getAxis()];
  fill(*this, b, [&](Indices at) {
    at[getAxis()] = loadIndex(b, getIndices(), at, limit, getAxis());
    return b.load(getInput(), at);
  });
}
