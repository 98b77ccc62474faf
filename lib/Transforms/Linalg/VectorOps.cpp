// Raises the vector dialect. A vector becomes a tensor of its shape.

#include "Space.h"

using namespace tenon;
using namespace tenon::raising;

static Shape getShape(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? Shape(vector.getShape()) : Shape();
}

/// The loops of a map whose results are loops or 0.
static Loops getLoops(AffineMap map) {
  return llvm::map_to_vector(map.getResults(), [](AffineExpr index) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    return loop ? static_cast<int>(loop.getPosition()) : noLoop;
  });
}

/// The mask of the `vector.mask` around `op`, or null.
static Value getOuterMask(Translator &t, Operation *op) {
  auto around = dyn_cast<vector::MaskOp>(op->getParentOp());
  return around ? Value(t.get(around.getMask())) : Value();
}

static Results raise(Translator &t, vector::MaskOp op) {
  Results results = t.translateBody(*op.getMaskBlock(), {});
  if (succeeded(results) && op.getPassthru())
    results->front() =
        t.get(op.getMask()).select(results->front(), t.get(op.getPassthru()));
  return results;
}

//===----------------------------------------------------------------------===//
// Transfers
//===----------------------------------------------------------------------===//

namespace {
/// The place of a vector in a tensor, with all axes in the tensor's order.
struct Transfer {
  static FailureOr<Transfer> of(Translator &t, VectorTransferOpInterface op);

  Space space;
  /// The axis of the vector for each one of the tensor.
  Loops loops;
  /// The elements that are within the tensor.
  Slice inside;
  /// Null if there is none.
  Value mask;
};
} // namespace

FailureOr<Transfer> Transfer::of(Translator &t, VectorTransferOpInterface op) {
  FailureOr<Shape> starts = t.getExtents(getAsOpFoldResult(op.getIndices()));
  if (failed(starts))
    return failure();
  Space space(t, getShape(op.getVectorType()));
  Loops loops(starts->size(), noLoop);
  for (auto [loop, axis] : llvm::enumerate(getLoops(op.getPermutationMap())))
    if (axis != noLoop)
      loops[axis] = static_cast<int>(loop);

  // `in_bounds` says nothing of the elements that a mask hides.
  Shape whole = space.getShape(loops), sizes;
  for (auto [start, size, extent] :
       llvm::zip(*starts, whole, t.get(op.getBase()).shape()))
    sizes.push_back(Extent::min(size, Extent::max(extent - start, 0)));
  Value mask = op.getMask() ? t.get(op.getMask()) : getOuterMask(t, op);
  Value aligned = t.reshape(mask, whole);
  if (mask && !aligned)
    return failure();
  return Transfer{space, loops, Slice(*starts, sizes), aligned};
}

static Value raise(Translator &t, vector::TransferReadOp op) {
  FailureOr<Transfer> transfer = Transfer::of(t, op);
  if (failed(transfer))
    return {};
  const auto &[space, loops, inside, mask] = *transfer;
  Value padding = t.get(op.getPadding());
  Value read = Slice(Shape(loops.size()), inside.sizes)
                   .pad(t, inside.extract(t, t.get(op.getBase())), padding,
                        space.getShape(loops));
  if (mask)
    read = t.wrap(mask).select(read, padding);
  return space.expand({read, loops}, space.getAllLoops());
}

static Value raise(Translator &t, vector::TransferWriteOp op) {
  FailureOr<Transfer> transfer = Transfer::of(t, op);
  if (failed(transfer))
    return {};
  const auto &[space, loops, inside, mask] = *transfer;
  Slice front(Shape(loops.size()), inside.sizes);
  Value destination = t.get(op.getBase());
  Value part = front.extract(
      t, space.expand({t.get(op.getVector()), space.getAllLoops()}, loops));
  if (mask)
    part = t.wrap(front.extract(t, mask))
               .select(part, inside.extract(t, destination));
  return inside.insert(t, part, destination);
}

//===----------------------------------------------------------------------===//
// Masks and sources
//===----------------------------------------------------------------------===//

/// True where each index is below its limit.
static Value makeMask(Translator &t, Type type, ArrayRef<Value> limits) {
  Shape shape = getShape(type);
  if (shape.empty())
    return t.wrap(limits.front()) > 0;
  Value mask;
  for (auto [axis, size, limit] : llvm::enumerate(shape, limits)) {
    TensorExpr inside = (TensorExpr::iota(t.getGraph(), size) < limit)
                            .appendAxes(shape.size() - axis - 1);
    mask = axis == 0 ? inside : inside & mask;
  }
  return mask;
}

static Value raise(Translator &t, vector::CreateMaskOp op) {
  return makeMask(t, op.getType(), t.get(op.getOperands()));
}

static Value raise(Translator &t, vector::ConstantMaskOp op) {
  return makeMask(
      t, op.getType(),
      llvm::map_to_vector(op.getMaskDimSizes(), [&](int64_t size) -> Value {
        return t.getIndex(size);
      }));
}

static Value raise(Translator &t, vector::StepOp op) {
  return TensorExpr::iota(t.getGraph(), getShape(op.getType()).front());
}

static Value raise(Translator &t, vector::FromElementsOp op) {
  return makeList(t, op.getElements(), op.getType());
}

//===----------------------------------------------------------------------===//
// Movement
//===----------------------------------------------------------------------===//

static Value raise(Translator &t, vector::BroadcastOp op) {
  return t.broadcast(t.get(op.getSource()), getShape(op.getType()));
}

static Value raise(Translator &t, vector::SplatOp op) {
  return t.broadcast(t.get(op.getInput()), getShape(op.getType()));
}

static Value raise(Translator &t, vector::ShapeCastOp op) {
  return t.reshape(t.get(op.getSource()), getShape(op.getType()));
}

static Value raise(Translator &t, vector::TransposeOp op) {
  return t.transpose(t.get(op.getVector()), op.getPermutation());
}

/// The part of `whole` at these first indices.
static FailureOr<Slice> getPart(Translator &t, ArrayRef<OpFoldResult> position,
                                VectorType whole) {
  FailureOr<Shape> starts = t.getExtents(position);
  if (failed(starts))
    return failure();
  Shape sizes = getShape(whole);
  std::fill_n(sizes.begin(), position.size(), Extent(1));
  starts->resize(sizes.size());
  return Slice(*starts, sizes);
}

static Value raise(Translator &t, vector::ExtractOp op) {
  FailureOr<Slice> part =
      getPart(t, op.getMixedPosition(), op.getSourceVectorType());
  return failed(part) ? Value()
                      : t.reshape(part->extract(t, t.get(op.getVector())),
                                  getShape(op.getType()));
}

static Value raise(Translator &t, vector::InsertOp op) {
  FailureOr<Slice> part = getPart(t, op.getMixedPosition(), op.getType());
  return failed(part) ? Value()
                      : part->insert(t, t.get(op.getValueToStore()),
                                     t.get(op.getDest()));
}

static Slice getStridedPart(ArrayAttr offsets, VectorType part, int64_t rank) {
  Shape starts(ArrayRef(extractFromIntegerArrayAttr<int64_t>(offsets)));
  Shape sizes = getShape(part);
  starts.resize(rank);
  sizes.insert(sizes.begin(), rank - part.getRank(), Extent(1));
  return {starts, sizes};
}

static Value raise(Translator &t, vector::ExtractStridedSliceOp op) {
  return getStridedPart(op.getOffsets(), op.getType(), op.getType().getRank())
      .extract(t, t.get(op.getVector()));
}

static Value raise(Translator &t, vector::InsertStridedSliceOp op) {
  return getStridedPart(op.getOffsets(), op.getSourceVectorType(),
                        op.getType().getRank())
      .insert(t, t.get(op.getValueToStore()), t.get(op.getDest()));
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

/// Puts the identity where the mask around `op` hides an element.
static Value hideMasked(Translator &t, Operation *op, CombiningKind kind,
                        Value terms) {
  Value mask = getOuterMask(t, op);
  if (!mask || !terms)
    return terms;
  return t.wrap(mask).select(terms,
                             getIdentity(t, kind, getElementTypeOrSelf(terms)));
}

static Value raise(Translator &t, vector::FMAOp op) {
  return combine(
      t, CombiningKind::ADD,
      combine(t, CombiningKind::MUL, t.get(op.getLhs()), t.get(op.getRhs())),
      t.get(op.getAcc()));
}

static Value raise(Translator &t, vector::OuterProductOp op) {
  TensorExpr lhs = t.get(op.getLhs()), rhs = t.get(op.getRhs());
  Value product =
      combine(t, CombiningKind::MUL, lhs.appendAxes(rhs.shape().size()), rhs);
  if (!op.getAcc())
    return product;
  return combine(t, op.getKind(), hideMasked(t, op, op.getKind(), product),
                 t.get(op.getAcc()));
}

static Value reduce(Translator &t, Operation *op, CombiningKind kind,
                    Value source, SmallVector<int64_t> axes, Value initial) {
  llvm::sort(axes);
  Value reduced = reduceAxes(t, kind, hideMasked(t, op, kind, t.get(source)),
                             axes, /*keepDims=*/false);
  return initial ? combine(t, kind, reduced, t.get(initial)) : reduced;
}

static Value raise(Translator &t, vector::ReductionOp op) {
  return reduce(t, op, op.getKind(), op.getVector(),
                SmallVector<int64_t>(op.getSourceVectorType().getRank()),
                op.getAcc());
}

static Value raise(Translator &t, vector::MultiDimReductionOp op) {
  return reduce(t, op, op.getKind(), op.getSource(),
                llvm::to_vector(op.getReductionDims()), op.getAcc());
}

static Value raise(Translator &t, vector::ContractionOp op) {
  SmallVector<int64_t> bounds;
  op.getIterationBounds(bounds);
  Space space(t, Shape(ArrayRef(bounds)));
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  TensorExpr initial = t.get(op.getAcc());
  Loops layout = getLoops(maps[2]), all = space.getAllLoops(), carried = all;
  llvm::erase_if(carried,
                 [&](int loop) { return llvm::is_contained(layout, loop); });
  auto read = [&](Value source, AffineMap map) {
    return Indexed{convertSigned(t.get(source), initial.type()), getLoops(map)};
  };
  Indexed lhs = read(op.getLhs(), maps[0]), rhs = read(op.getRhs(), maps[1]);
  Reduction reduction{space, op.getKind(), space.index(initial, layout), layout,
                      carried};
  if (op.getKind() == CombiningKind::ADD && !getOuterMask(t, op) && lhs &&
      rhs && !initial.type().isInteger(1))
    return reduction.contract(lhs, rhs);
  Value terms = combine(t, CombiningKind::MUL, space.expand(lhs, all),
                        space.expand(rhs, all));
  return reduction.reduce({hideMasked(t, op, op.getKind(), terms), all});
}

Rule raising::findVectorRule(Operation *op) {
  return makeRule<
      vector::BroadcastOp, vector::ConstantMaskOp, vector::ContractionOp,
      vector::CreateMaskOp, vector::ExtractOp, vector::ExtractStridedSliceOp,
      vector::FMAOp, vector::FromElementsOp, vector::InsertOp,
      vector::InsertStridedSliceOp, vector::MaskOp, vector::MultiDimReductionOp,
      vector::OuterProductOp, vector::ReductionOp, vector::ShapeCastOp,
      vector::SplatOp, vector::StepOp, vector::TransferReadOp,
      vector::TransferWriteOp, vector::TransposeOp>(
      op, [](Translator &t, auto known) { return raise(t, known); });
}
