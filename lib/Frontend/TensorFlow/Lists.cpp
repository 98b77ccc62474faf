// Makes, opens and writes lists of tensors and their journals.

#include "Lists.h"

#include "mlir/IR/BuiltinOps.h"
#include "tenon/Support/Origin.h"

using namespace tenon;
using namespace tenon::tf_frontend;

// A marker has one of the first three attributes. A list's says whether it has
// a rank, and a write's gives its kind.
constexpr StringLiteral listMark = "tf.list", startMark = "tf.journal",
                        writeMark = "tf.write", openedMark = "tf.opened";

static Value makeMarker(GraphBuilder &graph, ArrayRef<Value> operands,
                        StringRef mark, int64_t detail = 0) {
  if (llvm::is_contained(operands, Value()))
    return {};
  OpBuilder &builder = graph.getBuilder();
  auto marker = builder.create<UnrealizedConversionCastOp>(
      graph.getLoc(), RankedTensorType::get({}, builder.getF32Type()),
      operands);
  marker->setAttr(mark, builder.getI64IntegerAttr(detail));
  return marker.getResult(0);
}

static std::optional<int64_t> findMark(Value value, StringRef mark) {
  auto marker = value.getDefiningOp<UnrealizedConversionCastOp>();
  auto detail = marker ? marker->getAttrOfType<IntegerAttr>(mark) : nullptr;
  return detail ? std::optional(detail.getInt()) : std::nullopt;
}

static bool isJournal(Value value) {
  return findMark(value, startMark) || findMark(value, writeMark);
}

bool tf_frontend::isList(Value value) {
  return findMark(value, listMark) || isJournal(value);
}

bool tf_frontend::hasOneMember(Value value) {
  return findMark(value, listMark) &&
         nn::getShape(value.getDefiningOp()->getOperand(0)).front() == 1;
}

static TensorExpr makeFlag(GraphBuilder &graph, bool value) {
  return TensorExpr::of(graph, value ? 1 : 0, graph.getBuilder().getI1Type());
}

static Shape dropFirst(ArrayRef<Extent> shape) {
  return Shape(shape.drop_front());
}

//===----------------------------------------------------------------------===//
// Lists
//===----------------------------------------------------------------------===//

List List::reserve(GraphBuilder &graph, Type element, const Extent &length,
                   const std::optional<Shape> &shape) {
  Shape all{length};
  bool isBlank = !shape;
  for (const Extent &extent : shape.value_or(Shape())) {
    isBlank |= extent.isAtMost(-1);
    all.push_back(extent.isAtMost(-1) ? 0 : extent);
  }
  return {TensorExpr::of(graph, 0, element).broadcast(all),
          makeFlag(graph, isBlank), shape.has_value()};
}

List List::of(TensorExpr members) {
  return {members, makeFlag(members.getGraph(), false)};
}

FailureOr<List> List::open(GraphBuilder &graph, Value value) {
  if (!value)
    return failure();
  if (isJournal(value)) {
    while (findMark(value, writeMark))
      value = value.getDefiningOp()->getOperand(0);
    value.getDefiningOp()->setAttr(openedMark,
                                   graph.getBuilder().getUnitAttr());
    return failure();
  }
  std::optional<int64_t> hasRank = findMark(value, listMark);
  if (!hasRank)
    return emitNodeError(graph.getLoc())
           << "expected a list of tensors, but found "
           << nn::describeType(value.getType());
  Operation *marker = value.getDefiningOp();
  return List{{graph, marker->getOperand(0)},
              {graph, marker->getOperand(1)},
              *hasRank != 0};
}

Value List::toValue() const {
  return makeMarker(members.getGraph(), {members, isBlank}, listMark, hasRank);
}

Shape List::getMemberShape() const { return dropFirst(members.shape()); }

bool List::isAlwaysBlank() const {
  return !hasRank || onnx_frontend::getKnownScalar(isBlank) == Extent(1);
}

/// Gives the members of `x` the shape `wanted`. They must have it already, in
/// each run in which `isExcused` is false.
static TensorExpr conform(TensorExpr x, ArrayRef<Extent> wanted,
                          TensorExpr isExcused) {
  GraphBuilder &graph = x.getGraph();
  constexpr StringLiteral problem = "the members of a list must have one shape";
  Shape found = dropFirst(x.shape());
  if (found.size() != wanted.size()) {
    emitNodeError(graph.getLoc())
        << problem << ", but are " << nn::formatShape(found) << " and "
        << nn::formatShape(wanted);
    return x.like(Value());
  }
  for (auto [axis, extent] : llvm::enumerate(found)) {
    if (extent == wanted[axis])
      continue;
    TensorExpr agrees = TensorExpr(graph, graph.extents(extent))
                            .equals(graph.extents(wanted[axis]));
    if (failed(graph.require(isExcused | agrees, problem)))
      return x.like(Value());
    x = x.pad(axis + 1, 0, wanted[axis] - extent);
  }
  return x;
}

List List::withShape(ArrayRef<Extent> shape) const {
  if (isAlwaysBlank())
    return reserve(members.getGraph(), members.type(), getLength(),
                   Shape(shape));
  return of(conform(members, shape, isBlank));
}

Value tf_frontend::writeList(Value value, const ListWrite &write) {
  auto [kind, items, indices] = write;
  GraphBuilder &graph = items.getGraph();
  bool appends = kind == ListWrite::Kind::Append;
  if (!value || !items || (!appends && !indices))
    return {};
  if (isJournal(value))
    return makeMarker(graph, {value, items, appends ? items : indices},
                      writeMark, static_cast<int64_t>(kind));
  FailureOr<List> list = List::open(graph, value);
  if (failed(list))
    return {};

  // A loop that never ran gives no items, whose extents mean nothing.
  TensorExpr members = list->members;
  if (onnx_frontend::getKnownScalar(list->isBlank) == Extent(0))
    items = conform(
        items, list->getMemberShape(),
        TensorExpr(graph, graph.extents(items.shape().front())).equals(0));
  else
    members = list->withShape(dropFirst(items.shape())).members;
  if (appends)
    return List::of(members.concat(0, {items})).toValue();

  if (failed(graph.require(indices >= 0, "an index is negative")))
    return {};
  if (kind == ListWrite::Kind::Grow) {
    Extent length = list->getLength();
    FailureOr<Shape> needed =
        graph.toExtents((indices + 1).pad(0, 1, 0).reduce("max", 0));
    if (failed(needed))
      return {};
    members = members.pad(0, 0, Extent::max(needed->front(), length) - length);
  }
  return List::of(scatter(members, indices, items)).toValue();
}

//===----------------------------------------------------------------------===//
// Journals
//===----------------------------------------------------------------------===//

Value tf_frontend::startJournal(GraphBuilder &graph) {
  return makeMarker(graph, {}, startMark);
}

bool tf_frontend::wasOpened(Value start) {
  return start.getDefiningOp()->hasAttr(openedMark);
}

std::optional<SmallVector<ListWrite>>
tf_frontend::readJournal(GraphBuilder &graph, Value start, Value journal) {
  SmallVector<ListWrite> writes;
  while (std::optional<int64_t> detail = findMark(journal, writeMark)) {
    Operation *marker = journal.getDefiningOp();
    auto kind = static_cast<ListWrite::Kind>(*detail);
    Value indices =
        kind == ListWrite::Kind::Append ? Value() : marker->getOperand(2);
    writes.push_back({kind, {graph, marker->getOperand(1)}, {graph, indices}});
    journal = marker->getOperand(0);
  }
  if (journal != start)
    return std::nullopt;
  std::ranges::reverse(writes);
  return writes;
}

LogicalResult tf_frontend::checkNoLists(ModuleOp module) {
  WalkResult result = module.walk([](UnrealizedConversionCastOp marker) {
    if (marker->getNumResults() != 1 || !isList(marker.getResult(0)))
      return WalkResult::advance();
    emitNodeError(marker)
        << "it gives a list of tensors, which only a branch, a loop or an op "
           "on lists can read; stack the list, or name other --outputs";
    return WalkResult::interrupt();
  });
  return failure(result.wasInterrupted());
}
