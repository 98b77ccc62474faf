// The ops on a TensorList, and on TensorFlow 1's TensorArray.
//
// The flow of a TensorArray stands for its members. Its handle only says
// whether it may grow.

#include "Lists.h"

using namespace tenon;
using namespace tenon::tf_frontend;

using Kind = ListWrite::Kind;
/// A shape with -1 for each unknown extent, or nothing if the rank is unknown.
using StatedShape = std::optional<Shape>;

static bool isArrayOp(Node &node) {
  return node.getOpType().starts_with("TensorArray");
}

/// The flow comes last.
static Value getList(Node &node) {
  return node.getInput(isArrayOp(node) ? node.getNumInputs() - 1 : 0);
}

/// `element_shape`, which is input `index` of an op on a TensorList.
static StatedShape readStatedShape(Node &node, size_t index) {
  if (!isArrayOp(node) && node.getOpType() != "TensorListConcat") {
    TensorExpr shape = readInput(node, index);
    return getRank(shape) == 1 ? findKnown(shape) : std::nullopt;
  }
  if (!node.hasAttribute("element_shape"))
    return std::nullopt;
  return llvm::to_vector_of<Extent>(node.getInts("element_shape"));
}

static Value reserve(Node &node, const FailureOr<Extent> &length,
                     const StatedShape &shape) {
  Type element = readType(node, isArrayOp(node) ? "dtype" : "element_dtype");
  if (failed(length) || !element)
    return {};
  return List::reserve(node.getGraph(), element, *length, shape).toValue();
}

static LogicalResult parseArray(Node &node) {
  for (StringRef idle :
       {"clear_after_read", "identical_element_shapes", "tensor_array_name"})
    node.ignoreAttribute(idle);
  GraphBuilder &graph = node.getGraph();
  return node.setOutputs(SmallVector<Value>{
      graph.extents({node.getInt("dynamic_size", 0)}),
      reserve(node, readSize(node, 0, "size"), readStatedShape(node, 0))});
}

static Value parseFromTensor(Node &node) {
  TensorExpr x = readInput(node, 0);
  // The tensor has the shape that this states.
  (void)node.getInput(1);
  if (getRank(x) == 0)
    return refuse(node, "the tensor may not be a scalar");
  return List::of(x).toValue();
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

/// The members, along the first axis. Those that were never written are zeros,
/// if their shape is known.
static TensorExpr readMembers(Node &node, const StatedShape &stated) {
  FailureOr<List> list = List::open(node.getGraph(), getList(node));
  if (failed(list))
    return nothing(node);
  constexpr StringLiteral problem =
      "the list is read before anything gives its members a shape";
  if (stated && onnx_frontend::getKnownScalar(list->isBlank) != Extent(0) &&
      llvm::none_of(*stated, [](const Extent &n) { return n.isAtMost(-1); }))
    return list->withShape(*stated).members;
  if (!list->hasRank)
    return refuse(node, problem);
  return failed(node.getGraph().require(~list->isBlank, problem))
             ? nothing(node)
             : list->members;
}

static TensorExpr parseGather(Node &node) {
  TensorExpr members = readMembers(node, readStatedShape(node, 2));
  if (!members)
    return members;
  TensorExpr indices = readIndices(node, 1);
  return members.gather(0, node.getOpType().contains("Gather")
                               ? flatten(indices)
                               : indices.reshape({}));
}

static TensorExpr parseStack(Node &node) {
  TensorExpr members = readMembers(node, readStatedShape(node, 1));
  int64_t count = node.getInt("num_elements", -1);
  if (!members || count < 0)
    return members;
  if (failed(requireEqual(node.getGraph(), members.shape()[0], count,
                          "the list has {0} members, but 'num_elements' is "
                          "{1}")))
    return nothing(node);
  return members.slice(0, 0, count);
}

static LogicalResult parseConcat(Node &node) {
  node.ignoreAttribute("element_shape_except0");
  // This sizes only members that were never written.
  (void)node.getOptionalInput(2);
  TensorExpr members = readMembers(node, readStatedShape(node, 1));
  if (!members)
    return failure();
  Shape shape = members.shape();
  if (shape.size() < 2)
    return node.error() << "the members may not be scalars";
  TensorExpr lengths =
      TensorExpr(node.getGraph(), node.getGraph().extents(shape[1]))
          .broadcast(shape[0]);
  shape[1] = shape[0] * shape[1];
  return node.setOutputs(SmallVector<Value>{
      members.reshape(ArrayRef(shape).drop_front()), lengths});
}

static Value parseLength(Node &node) {
  GraphBuilder &graph = node.getGraph();
  FailureOr<List> list = List::open(graph, getList(node));
  if (failed(list))
    return {};
  return TensorExpr::of(graph, list->getLength(),
                        graph.getBuilder().getI32Type());
}

static LogicalResult parsePopBack(Node &node) {
  TensorExpr members = readMembers(node, readStatedShape(node, 1));
  if (!members || failed(requireAtMost(node.getGraph(), 1, members.shape()[0],
                                       "the list is empty")))
    return failure();
  Extent last = members.shape()[0] - 1;
  return node.setOutputs(SmallVector<Value>{
      List::of(members.slice(0, 0, last)).toValue(), members.at(0, last)});
}

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

static Kind readGrowth(Node &node) {
  bool grows =
      isArrayOp(node)
          ? onnx_frontend::getKnownScalar(node.getInput(0)) != Extent(0)
          : node.getInt("resize_if_index_out_of_bounds", 0);
  return grows ? Kind::Grow : Kind::Replace;
}

static Value parseSetItem(Node &node) {
  return writeList(getList(node),
                   {readGrowth(node), insertAxis(readInput(node, 2), 0),
                    readScalar(node, 1).toInt64().reshape({1})});
}

static Value parsePushBack(Node &node) {
  return writeList(
      getList(node),
      {Kind::Append, insertAxis(readInput(node, 1), 0), nothing(node)});
}

static Value scatterInto(Node &node, Value list, Kind kind, size_t items,
                         size_t indices) {
  if (getRank(node.getInput(items)) == 0)
    return refuse(node, "the tensor may not be a scalar");
  return writeList(list,
                   {kind, readInput(node, items), readIntegers(node, indices)});
}

static Value parseScatter(Node &node) {
  // A count of -1 asks for as many members as the indices need.
  FailureOr<Shape> count = node.hasInput(3)
                               ? readList(node, 3, "num_elements").getOffsets()
                               : Shape{-1};
  if (failed(count))
    return {};
  Value list =
      reserve(node, Extent::max(product(*count), 0), readStatedShape(node, 2));
  return scatterInto(
      node, list,
      Extent(0).isAtMost(product(*count)) ? Kind::Replace : Kind::Grow, 0, 1);
}

static Value parseSplit(Node &node) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr x = readInput(node, isArrayOp(node) ? 1 : 0);
  TensorExpr lengths = readIntegers(node, 2);
  // The tensor has the shape that this states.
  (void)node.getInput(1);
  if (!lengths)
    return {};
  Shape shape = x.shape();
  if (shape.empty())
    return refuse(node, "the tensor may not be a scalar");
  Extent count = lengths.shape()[0];
  shape[0] = Extent::floorDiv(shape[0], Extent::max(count, 1));
  if (failed(graph.require(lengths.equals(shape[0]),
                           "the members of a list must have one shape")))
    return {};
  shape.insert(shape.begin(), count);
  if (!isArrayOp(node))
    return List::of(x.reshape(shape)).toValue();
  return writeList(getList(node), {readGrowth(node), x.reshape(shape),
                                   TensorExpr::iota(graph, count)});
}

static Value parseResize(Node &node) {
  FailureOr<List> list = List::open(node.getGraph(), getList(node));
  FailureOr<Extent> length = readSize(node, 1, "size");
  if (failed(list) || failed(length))
    return {};
  list->members = list->members.pad(0, 0, *length - list->getLength());
  return list->toValue();
}

std::vector<OpEntry> tf_frontend::getListOps() {
  std::vector<OpEntry> ops{
      {"EmptyTensorList", 2,
       [](Node &node) {
         (void)node.getInput(1);
         return reserve(node, Extent(0), readStatedShape(node, 0));
       },
       "`max_num_elements` is not enforced."},
      {"TensorArrayConcatV3", 2, parseConcat},
      {"TensorArrayGatherV3", 3, parseGather},
      {"TensorArrayReadV3", 3, parseGather},
      {"TensorArrayScatterV3", 4,
       [](Node &node) {
         return scatterInto(node, getList(node), readGrowth(node), 2, 1);
       }},
      {"TensorArraySizeV3", 2, parseLength},
      {"TensorArraySplitV3", 4, parseSplit},
      {"TensorArrayV3", 1, parseArray},
      {"TensorArrayWriteV3", 4, parseSetItem},
      {"TensorListConcat", 1, parseConcat},
      {"TensorListConcatV2", 3, parseConcat},
      {"TensorListFromTensor", 2, parseFromTensor},
      {"TensorListGather", 3, parseGather},
      {"TensorListGetItem", 3, parseGather},
      {"TensorListLength", 1, parseLength},
      {"TensorListPopBack", 2, parsePopBack},
      {"TensorListPushBack", 2, parsePushBack},
      {"TensorListReserve", 2,
       [](Node &node) {
         return reserve(node, readSize(node, 1, "num_elements"),
                        readStatedShape(node, 0));
       }},
      {"TensorListResize", 2, parseResize},
      {"TensorListScatter", 3, parseScatter},
      {"TensorListScatterIntoExistingList", 3,
       [](Node &node) {
         return scatterInto(node, getList(node), Kind::Grow, 1, 2);
       }},
      {"TensorListScatterV2", 4, parseScatter},
      {"TensorListSetItem", 3, parseSetItem},
      {"TensorListSplit", 3, parseSplit},
      {"TensorListStack", 2, parseStack}};
  for (OpEntry &op : ops)
    op.parse = [parse = std::move(op.parse)](Node &node) {
      for (StringRef idle : {"dtype", "element_dtype", "shape_type"})
        node.ignoreAttribute(idle);
      if (isArrayOp(node))
        (void)node.getInput(0);
      return parse(node);
    };
  return ops;
}
