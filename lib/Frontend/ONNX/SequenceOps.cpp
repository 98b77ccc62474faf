// Sequences and optionals. A sequence stays a list of tensors while its length
// and the positions used are known at compile time, and is packed otherwise.

#include "Flow.h"

#include "Casts.h"
#include "tenon/Dialect/NN/NN.h"
#include "tenon/Support/Origin.h"

using namespace tenon;
using namespace tenon::onnx_frontend;
using nn::TensorExpr;

using Values = SmallVector<Value>;

/// A longer list would be slower to compile than a packed sequence.
constexpr int64_t maxListLength = 1024;

namespace {
/// The packed form of a sequence; see Bundle.
struct Packed {
  static Packed of(GraphBuilder &graph, const Bundle &sequence) {
    Values parts = sequence.getParts(graph, sequence.kind);
    return {sequence.kind, {graph, parts[0]}, {graph, parts[1]}};
  }
  explicit operator bool() const { return shapes && elements; }
  Value toValue() const {
    return Bundle{kind, {}, false, {shapes, elements}}.toValue(
        shapes.getGraph());
  }
  Extent length() const { return shapes.shape()[0]; }
  Extent width() const { return shapes.shape()[1]; }

  /// Where the elements of member `position` start.
  FailureOr<Extent> getOffset(const Extent &position) const;
  /// Members [first, last).
  Packed slice(const Extent &first, const Extent &last) const;
  /// The kind stays this one's.
  Packed operator+(const Packed &other) const;
  /// Builds `body` with a kind that has the rank of member `position`.
  Value withRankOf(const Extent &position,
                   function_ref<Value(const Packed &)> body) const;
  /// Checks that `rows` of the table have the kind's rank and static extents,
  /// and gives them with a column for each axis.
  TensorExpr checkRows(const TensorExpr &rows) const;
  /// The shape in one of those rows.
  FailureOr<Shape> readShape(const TensorExpr &row) const;
  Value getMember(const Extent &position) const;

  ValueKind kind;
  TensorExpr shapes, elements;
};
} // namespace

FailureOr<Extent> Packed::getOffset(const Extent &position) const {
  if (position == 0)
    return Extent(0);
  if (position == length())
    return elements.shape()[0];
  FailureOr<Shape> offset =
      shapes.getGraph().toExtents(shapes.slice(0, 0, position)
                                      .apply("abs")
                                      .reduce("product", {1})
                                      .reduce("sum", {0}));
  if (failed(offset))
    return failure();
  return offset->front();
}

Packed Packed::slice(const Extent &first, const Extent &last) const {
  FailureOr<Extent> begin = getOffset(first), end = getOffset(last);
  if (failed(begin) || failed(end))
    return {kind, shapes, {shapes.getGraph(), Value()}};
  return {kind, shapes.slice(0, first, last - first),
          elements.slice(0, *begin, *end - *begin)};
}

Packed Packed::operator+(const Packed &other) const {
  if (!*this || !other)
    return *this ? other : *this;
  Extent widest = Extent::max(width(), other.width());
  auto widen = [&](const Packed &part) {
    return part.shapes.pad(1, 0, widest - part.width(), -1);
  };
  return {kind, widen(*this).concat(0, {widen(other)}),
          elements.concat(0, {other.elements})};
}

Value Packed::withRankOf(const Extent &position,
                         function_ref<Value(const Packed &)> body) const {
  if (kind.tensor.hasRank())
    return body(*this);
  SmallVector<int64_t> ranks;
  for (int64_t rank = 0; rank < 64; ++rank)
    if (kind.ranks ? (kind.ranks >> rank) & 1 : size_t(rank) < maxOpenRanks)
      ranks.push_back(rank);
  TensorExpr isExtent = shapes.slice(0, position, 1) >= 0;
  return buildSwitch(
      shapes.getGraph(), isExtent.toInt64().reduce("sum", {0, 1}), ranks,
      "a tensor of the sequence has a rank above " + Twine(ranks.back()),
      [&](int64_t rank) {
        Packed ranked = *this;
        ranked.kind.tensor = RankedTensorType::get(
            SmallVector<int64_t>(rank, ShapedType::kDynamic), elements.type());
        return body(ranked);
      });
}

TensorExpr Packed::checkRows(const TensorExpr &rows) const {
  GraphBuilder &graph = rows.getGraph();
  // One more column, which must be padding, shows that no rank is higher.
  int64_t rank = kind.tensor.getRank();
  Shape lowest, highest;
  for (int64_t size : kind.tensor.getShape()) {
    lowest.push_back(ShapedType::isDynamic(size) ? 0 : size);
    highest.push_back(ShapedType::isDynamic(size) ? INT64_MAX : size);
  }
  lowest.push_back(-1);
  highest.push_back(-1);
  TensorExpr cut = rows.pad(1, 0, rank + 1 - width(), -1);
  if (failed(graph.require(
          (cut >= graph.extents(lowest)) & (cut <= graph.extents(highest)),
          "a tensor of the sequence does not have the shape that the model "
          "declares")))
    return {graph, Value()};
  return cut.slice(1, 0, rank);
}

FailureOr<Shape> Packed::readShape(const TensorExpr &row) const {
  if (!row)
    return failure();
  FailureOr<Shape> shape = kind.tensor.hasStaticShape()
                               ? Shape(kind.tensor.getRank())
                               : row.getGraph().toExtents(row);
  if (succeeded(shape))
    for (auto [extent, size] : llvm::zip(*shape, kind.tensor.getShape()))
      if (!ShapedType::isDynamic(size))
        extent = size;
  return shape;
}

Value Packed::getMember(const Extent &position) const {
  return withRankOf(position, [&](const Packed &ranked) -> Value {
    FailureOr<Shape> shape =
        ranked.readShape(ranked.checkRows(shapes.slice(0, position, 1)));
    FailureOr<Extent> offset = getOffset(position);
    if (failed(shape) || failed(offset))
      return {};
    return elements.slice(0, *offset, nn::product(*shape)).reshape(*shape);
  });
}

//===----------------------------------------------------------------------===//
// Arguments
//===----------------------------------------------------------------------===//

static FailureOr<Bundle> getSequence(Node &node, size_t index = 0) {
  Bundle bundle = Bundle::of(node.getInput(index));
  if (!bundle.kind.isSequence || bundle.kind.isOptional)
    return node.error() << "'" << node.getInputName(index)
                        << "' must be a sequence, but is "
                        << bundle.kind.describe();
  return bundle;
}

/// Input 0, which must be a sequence that may have members.
static FailureOr<Bundle> getFilledSequence(Node &node) {
  FailureOr<Bundle> sequence = getSequence(node);
  if (succeeded(sequence) && sequence->kind.isVacant)
    return node.error() << emptySequenceMessage;
  return sequence;
}

static Extent getLength(const Bundle &sequence) {
  if (sequence.kind.isVacant)
    return 0;
  return sequence.isList ? Extent(std::ssize(sequence.tensors))
                         : getShape(sequence.tensors[0])[0];
}

/// Input `index` as a position from 0 to `last`, which is also the default.
static FailureOr<Extent> getPosition(Node &node, size_t index,
                                     const Extent &length, const Extent &last) {
  GraphBuilder &graph = node.getGraph();
  if (failed(requireTensors(node, node.getOptionalInput(index), "a position")))
    return failure();
  TensorExpr position =
      node.hasInput(index)
          ? TensorExpr(graph, getScalarInput(node, index)).toInt64()
          : TensorExpr::of(graph, last, graph.getBuilder().getI64Type());
  if (!position)
    return failure();
  StringRef message = "the position is outside the sequence";
  std::optional<Extent> known = getKnownScalar(position);
  if (known && (known->isStatic() || *known == last)) {
    Extent counted =
        node.hasInput(index) && known->isAtMost(-1) ? *known + length : *known;
    if (counted.isAtMost(-1) || (last + 1).isAtMost(counted))
      return node.error() << message;
    TensorExpr checked = position.like(counted);
    if (failed(graph.require((checked >= 0) & (checked <= last), message)))
      return failure();
    return counted;
  }
  position = (position < 0).select(position + length, position);
  if (failed(graph.require((position >= 0) & (position <= last), message)))
    return failure();
  FailureOr<Shape> bound = graph.toExtents(position);
  if (failed(bound))
    return failure();
  return bound->front();
}

/// Where `position` is in a list of tensors, if that is known.
static std::optional<size_t> findInList(const Bundle &sequence,
                                        const Extent &position) {
  std::optional<int64_t> index = position.getStatic();
  if (!sequence.isList || !index || *index < 0 ||
      *index > std::ssize(sequence.tensors))
    return std::nullopt;
  return *index;
}

static Value makeList(GraphBuilder &graph, Type element,
                      ArrayRef<Value> tensors) {
  return Bundle::ofList(element, tensors).toValue(graph);
}

/// `sequence` with `tensor` before member `position`.
static Value insert(Node &node, Bundle sequence, const Extent &position,
                    Value tensor) {
  GraphBuilder &graph = node.getGraph();
  if (!tensor || failed(requireTensors(node, tensor, "a member of a sequence")))
    return {};
  if (isRankChoice(tensor))
    return forEachRank(graph, tensor, [&](Value plain) {
      return insert(node, sequence, position, plain);
    });
  Type element = getElementTypeOrSelf(tensor);
  Bundle single = Bundle::ofList(element, tensor);
  std::optional<ValueKind> kind = sequence.kind.join(single.kind);
  if (!kind) {
    node.error() << "a tensor of " << nn::getDTypeName(element)
                 << " cannot join " << sequence.kind.describe();
    return {};
  }
  if (sequence.kind.isVacant)
    return single.toValue(graph);
  if (std::optional<size_t> index = findInList(sequence, position)) {
    sequence.tensors.insert(sequence.tensors.begin() + *index, tensor);
    return makeList(graph, element, sequence.tensors);
  }
  Packed all = Packed::of(graph, sequence);
  if (!all)
    return {};
  Packed longer = all.slice(0, position) + Packed::of(graph, single);
  if (position != all.length())
    longer = longer + all.slice(position, all.length());
  longer.kind = *kind;
  return longer.toValue();
}

static Value getMember(Node &node, const Bundle &sequence,
                       const Extent &position) {
  if (std::optional<size_t> index = findInList(sequence, position);
      index && *index < sequence.tensors.size())
    return sequence.tensors[*index];
  Packed all = Packed::of(node.getGraph(), sequence);
  return all ? all.getMember(position) : Value();
}

//===----------------------------------------------------------------------===//
// Members
//===----------------------------------------------------------------------===//

static LogicalResult parseSequenceEmpty(Node &node) {
  constexpr int64_t float32Code = 1;
  Type element = getSupportedType(node, node.getInt("dtype", float32Code));
  return node.setOutput(element ? makeList(node.getGraph(), element, {})
                                : Value());
}

static LogicalResult parseSequenceConstruct(Node &node) {
  Values tensors = node.getInputs();
  if (tensors.empty())
    return failure();
  Type element = getElementTypeOrSelf(tensors[0]);
  for (Value tensor : tensors)
    if (getElementTypeOrSelf(tensor) != element)
      return node.error() << "the tensors must have one element type";
  return node.setOutput(makeList(node.getGraph(), element, tensors));
}

static LogicalResult parseSequenceLength(Node &node) {
  FailureOr<Bundle> sequence = getSequence(node);
  if (failed(sequence))
    return failure();
  GraphBuilder &graph = node.getGraph();
  return node.setOutput(graph.reshape(graph.extents(getLength(*sequence)), {}));
}

static LogicalResult parseSequenceAt(Node &node) {
  FailureOr<Bundle> sequence = getFilledSequence(node);
  if (failed(sequence))
    return failure();
  Extent length = getLength(*sequence);
  FailureOr<Extent> position = getPosition(node, 1, length, length - 1);
  return node.setOutput(
      failed(position) ? Value() : getMember(node, *sequence, *position));
}

static LogicalResult parseSequenceInsert(Node &node) {
  FailureOr<Bundle> sequence = getSequence(node);
  if (failed(sequence))
    return failure();
  Extent length = getLength(*sequence);
  FailureOr<Extent> position = getPosition(node, 2, length, length);
  return node.setOutput(
      failed(position) ? Value()
                       : insert(node, *sequence, *position, node.getInput(1)));
}

static LogicalResult parseSequenceErase(Node &node) {
  FailureOr<Bundle> sequence = getFilledSequence(node);
  if (failed(sequence))
    return failure();
  GraphBuilder &graph = node.getGraph();
  Extent length = getLength(*sequence);
  FailureOr<Extent> position = getPosition(node, 1, length, length - 1);
  if (failed(position))
    return failure();
  if (std::optional<size_t> index = findInList(*sequence, *position);
      index && *index < sequence->tensors.size()) {
    sequence->tensors.erase(sequence->tensors.begin() + *index);
    return node.setOutput(makeList(
        graph, sequence->kind.tensor.getElementType(), sequence->tensors));
  }
  Packed all = Packed::of(graph, *sequence);
  if (!all)
    return failure();
  return node.setOutput(
      (all.slice(0, *position) + all.slice(*position + 1, length)).toValue());
}

static LogicalResult parseSequenceMap(Node &node) {
  const Node::Subgraph *body = getSubgraph(node, "body", node.getNumOutputs());
  FailureOr<Bundle> first = getSequence(node);
  Values inputs = node.getInputs();
  if (!body || failed(first) || inputs.empty())
    return failure();
  Extent length = getLength(*first);
  bool areLists = true;
  for (auto [index, input] : llvm::enumerate(inputs)) {
    if (!isBundle(input))
      continue;
    FailureOr<Bundle> sequence = getSequence(node, index);
    if (failed(sequence) ||
        failed(requireSameExtents(node, getLength(*sequence), length,
                                  "the sequences must have one length")))
      return failure();
    areLists &= sequence->isList;
  }

  GraphBuilder &graph = node.getGraph();
  auto mapMember = [&](const Extent &position,
                       ArrayRef<Value> before) -> FailureOr<Values> {
    Values arguments = inputs;
    for (Value &argument : arguments)
      if (isBundle(argument))
        argument = getMember(node, Bundle::of(argument), position);
    FailureOr<Values> results = body->build(graph, arguments);
    if (failed(results))
      return failure();
    for (auto [result, sequence] : llvm::zip_equal(*results, before)) {
      Bundle earlier = Bundle::of(sequence);
      result = insert(node, earlier, getLength(earlier), result);
      if (!result)
        return failure();
    }
    return results;
  };
  FailureOr<Values> outputs =
      Values(body->numOutputs,
             makeList(graph, first->kind.tensor.getElementType(), {}));
  if (areLists || length == 0) {
    for (int64_t i = 0; i < length.getConstantTerm() && succeeded(outputs); ++i)
      outputs = mapMember(i, *outputs);
    return node.setOutputs(outputs);
  }
  auto step = [&](GraphBuilder &within, Value iteration,
                  ArrayRef<Value> carried) -> FailureOr<nn::LoopStep> {
    FailureOr<Shape> position = within.toExtents(iteration);
    if (failed(position))
      return failure();
    FailureOr<Values> next = mapMember(position->front(), carried);
    if (failed(next))
      return failure();
    return nn::LoopStep{.carried = *next};
  };
  return node.setOutputs(
      buildBundleLoop(graph, graph.extents(length), {}, *outputs, step));
}

//===----------------------------------------------------------------------===//
// Splitting and joining
//===----------------------------------------------------------------------===//

/// Cuts the middle axis of an outer x total x inner tensor into pieces of
/// `lengths`, and stores them one after another. Says for each run of `inner`
/// elements, in the tensor's order, where it then lies.
static TensorExpr placeRuns(const TensorExpr &lengths, const Extent &outer,
                            const Extent &total) {
  GraphBuilder &graph = lengths.getGraph();
  auto cumulate = [&](const TensorExpr &list) {
    return list.apply(
        "cumulate", {},
        {graph.stringAttr("kind", "sum"), graph.intAttr("axis", 0)});
  };
  TensorExpr ends = cumulate(lengths);
  // A position belongs to the piece before which that many have ended.
  TensorExpr piece =
      cumulate(lengths.like(0).broadcast(total + 1).apply(
                   "scatter",
                   {ends, lengths.like(1).broadcast(lengths.shape())},
                   graph.stringAttr("combine", "sum")))
          .slice(0, 0, total);
  TensorExpr start = (ends - lengths).gather(0, piece);
  return (TensorExpr::iota(graph, outer).appendAxes(1) *
              lengths.gather(0, piece) +
          (start * Extent(outer - 1) + TensorExpr::iota(graph, total)))
      .reshape(outer * total);
}

/// The sizes of the pieces, if they and their number need no run.
static std::optional<Shape> getKnownPieces(Value split, const Extent &total) {
  std::optional<Shape> given = nn::getSymbolicValues(split);
  if (!given || getRank(split) == 1)
    return given;
  std::optional<int64_t> size = given->front().getStatic();
  std::optional<int64_t> all = total.getStatic();
  if (!size || !all || *size < 1 || *all / *size > maxListLength)
    return std::nullopt;
  Shape pieces(*all / *size, *size);
  if (*all % *size)
    pieces.push_back(*all % *size);
  return pieces;
}

/// The sizes of the pieces, as a list. Null after an error.
static Value getPieces(const TensorExpr &split, const Extent &total) {
  GraphBuilder &graph = split.getGraph();
  if (getRank(split) == 1) {
    if (failed(graph.require((split >= 0) & (split <= total) &
                                 split.reduce("sum", {0}).equals(total),
                             "the pieces must add up to the axis")))
      return {};
    return split;
  }
  if (failed(graph.require(split > 0, "a piece's size must be positive")))
    return {};
  FailureOr<Shape> size = graph.toExtents(split);
  if (failed(size))
    return {};
  Extent count = Extent::ceilDiv(total, Extent::max(size->front(), 1));
  return (total - TensorExpr::iota(graph, count) * split).min(split);
}

/// The size of all pieces, if `split` is a list that repeats one number.
/// PyTorch's `repeat_interleave` splits by such a list of ones.
static std::optional<int64_t> getCommonSize(Value split) {
  while (isa_and_nonnull<nn::BroadcastOp, nn::ReshapeOp>(split.getDefiningOp()))
    split = split.getDefiningOp()->getOperand(0);
  std::optional<Extent> size = getKnownScalar(split);
  return size && Extent(0).isAtMost(*size) ? size->getStatic() : std::nullopt;
}

static LogicalResult parseSplitToSequence(Node &node) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr x(graph, node.getInput(0));
  Shape shape = x.shape();
  FailureOr<int64_t> axis =
      normalizeAxis(node, node.getInt("axis"), std::ssize(shape));
  bool dropsAxis = !node.getInt("keepdims") && !node.hasInput(1);
  TensorExpr split = TensorExpr::of(
      graph, node.hasInput(1) ? TensorExpr::Operand(node.getInput(1)) : 1,
      graph.getBuilder().getI64Type());
  if (failed(axis) || !split)
    return failure();
  if (getRank(split) > 1)
    return node.error() << "'split' must be a scalar or a list";
  Extent total = shape[*axis];

  if (std::optional<Shape> pieces = getKnownPieces(split, total)) {
    Values list;
    Extent start;
    for (const Extent &size : *pieces) {
      if (size.isAtMost(-1))
        return node.error() << "a piece's size may not be negative";
      list.push_back(dropsAxis ? x.at(*axis, start)
                               : x.slice(*axis, start, size));
      start = start + size;
      if (!list.back())
        return failure();
    }
    if (failed(requireSameExtents(node, start, total,
                                  "the pieces must add up to the axis")))
      return failure();
    return node.setOutput(makeList(graph, x.type(), list));
  }

  TensorExpr lengths(graph, getPieces(split, total));
  if (!lengths)
    return failure();
  Extent outer = nn::product(ArrayRef(shape).take_front(*axis));
  Extent inner = nn::product(ArrayRef(shape).drop_front(*axis + 1));
  TensorExpr runs = x.reshape({outer * total, inner});
  if (outer != 1)
    runs = runs.apply("scatter", {placeRuns(lengths, outer, total), runs},
                      graph.stringAttr("combine", "replace"));

  SmallVector<int64_t> sizes(Bundle::of(x).kind.tensor.getShape());
  // Of pieces of one stated size, the last may be shorter.
  std::optional<int64_t> common = getCommonSize(split);
  sizes[*axis] = common && (*common == 1 || getRank(split) == 1)
                     ? *common
                     : ShapedType::kDynamic;
  TensorExpr table = TensorExpr::iota(graph, std::ssize(shape))
                         .equals(Extent(*axis))
                         .select(lengths.appendAxes(1), graph.extents(shape));
  if (dropsAxis) {
    sizes.erase(sizes.begin() + *axis);
    shape.erase(shape.begin() + *axis);
    table = TensorExpr(graph, graph.extents(shape))
                .broadcast({total, std::ssize(shape)});
  }
  ValueKind kind{.isSequence = true,
                 .tensor = RankedTensorType::get(sizes, x.type())};
  return node.setOutput(
      Packed{kind, table, runs.reshape(outer * total * inner)}.toValue());
}

static LogicalResult concatList(Node &node, Values list, int64_t stated,
                                bool addsAxis) {
  GraphBuilder &graph = node.getGraph();
  int64_t rank = getRank(list[0]);
  FailureOr<int64_t> axis = normalizeAxis(node, stated, rank + addsAxis);
  if (failed(axis))
    return failure();
  for (Value &tensor : list) {
    Shape shape = getShape(tensor);
    if (std::ssize(shape) != rank)
      return node.error() << "the tensors must have one rank";
    if (addsAxis)
      shape.insert(shape.begin() + *axis, 1);
    tensor = graph.reshape(tensor, shape);
  }
  return node.setOutput(
      graph.create("concat", list, graph.intAttr("axis", *axis)));
}

static Value concatPacked(Node &node, const Packed &all, int64_t stated,
                          bool addsAxis) {
  GraphBuilder &graph = node.getGraph();
  int64_t rank = all.kind.tensor.getRank();
  // With several ranks, the node must not fail for the sake of one.
  if (stated < -rank - addsAxis || stated >= rank + addsAxis) {
    emitNodeError(graph.getLoc())
        << "axis " << stated << " is out of range for rank " << rank + addsAxis;
    return {};
  }
  int64_t axis = stated < 0 ? stated + rank + addsAxis : stated;
  TensorExpr rows = all.checkRows(all.shapes);
  TensorExpr firstRow = rows.slice(0, 0, 1);
  FailureOr<Shape> shape = all.readShape(firstRow);
  if (failed(shape) ||
      failed(graph.require(
          rows.equals(firstRow) | TensorExpr::iota(graph, rank)
                                      .equals(Extent(addsAxis ? -1 : axis)),
          "the tensors of the sequence must have one shape, but for the axis")))
    return {};

  Extent outer = nn::product(ArrayRef(*shape).take_front(axis));
  Extent inner = nn::product(ArrayRef(*shape).drop_front(axis + !addsAxis));
  if (addsAxis) {
    shape->insert(shape->begin() + axis, all.length());
    return all.elements.reshape({all.length(), outer, inner})
        .transpose({1, 0, 2})
        .reshape(*shape);
  }
  TensorExpr lengths = rows.at(1, axis);
  FailureOr<Shape> total = graph.toExtents(lengths.reduce("sum", {0}));
  if (failed(total))
    return {};
  (*shape)[axis] = total->front();
  TensorExpr runs = all.elements.reshape({outer * total->front(), inner});
  if (outer != 1)
    runs = runs.gather(0, placeRuns(lengths, outer, total->front()));
  return runs.reshape(*shape);
}

static LogicalResult parseConcatFromSequence(Node &node) {
  GraphBuilder &graph = node.getGraph();
  FailureOr<Bundle> sequence = getFilledSequence(node);
  int64_t stated = node.getInt("axis");
  bool addsAxis = node.getInt("new_axis");
  if (failed(sequence))
    return failure();
  if (sequence->isList)
    return concatList(node, sequence->tensors, stated, addsAxis);

  Packed all = Packed::of(graph, *sequence);
  if (!all || failed(graph.require(all.shapes.like(all.length()) > 0,
                                   emptySequenceMessage)))
    return failure();
  return node.setOutput(all.withRankOf(0, [&](const Packed &ranked) {
    return concatPacked(node, ranked, stated, addsAxis);
  }));
}

//===----------------------------------------------------------------------===//
// Optionals
//===----------------------------------------------------------------------===//

static LogicalResult parseOptional(Node &node) {
  GraphBuilder &graph = node.getGraph();
  auto type = node.getAttributes().getAs<TypeAttr>("type");
  Bundle bundle;
  if (node.hasInput(0)) {
    bundle = Bundle::of(node.getInput(0));
  } else if (type) {
    auto members = dyn_cast<TupleType>(type.getValue());
    bundle.kind = {.isSequence = members != nullptr,
                   .isVacant = true,
                   .tensor = cast<ShapedType>(members ? members.getType(0)
                                                      : type.getValue())};
    bundle.isList = bundle.kind.isSequence;
  } else {
    return node.error() << "it needs an input or the attribute 'type'";
  }
  if (std::exchange(bundle.kind.isOptional, true))
    return node.error() << "an optional cannot hold another";
  bundle.present =
      graph.scalar(node.hasInput(0), graph.getBuilder().getI1Type());
  return node.setOutput(bundle.toValue(graph));
}

static LogicalResult parseOptionalHasElement(Node &node) {
  GraphBuilder &graph = node.getGraph();
  Bundle bundle = Bundle::of(node.getOptionalInput(0));
  return node.setOutput(
      bundle.kind.isOptional
          ? bundle.present
          : graph.scalar(node.hasInput(0), graph.getBuilder().getI1Type()));
}

static LogicalResult parseOptionalGetElement(Node &node) {
  GraphBuilder &graph = node.getGraph();
  FailureOr<Bundle> inner =
      Bundle::of(node.getInput(0)).unwrap(graph, "the optional is empty");
  return node.setOutput(failed(inner) ? Value() : inner->toValue(graph));
}

std::vector<OpEntry> onnx_frontend::getSequenceOps() {
  return {
      {"ConcatFromSequence", 11, parseConcatFromSequence},
      {"Optional", 15, parseOptional},
      {"OptionalGetElement", 15, parseOptionalGetElement},
      {"OptionalHasElement", 15, parseOptionalHasElement},
      {"SequenceAt", 11, parseSequenceAt},
      {"SequenceConstruct", 11, parseSequenceConstruct},
      {"SequenceEmpty", 11, parseSequenceEmpty},
      {"SequenceErase", 11, parseSequenceErase},
      {"SequenceInsert", 11, parseSequenceInsert},
      {"SequenceLength", 11, parseSequenceLength},
      {"SequenceMap", 17, parseSequenceMap},
      {"SplitToSequence", 11, parseSplitToSequence},
  };
}
