// Pack and Unpack, which store small unsigned codes in a stream of bits.

#include "Arguments.h"
#include "Geometry.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

namespace {
/// Each group of codes is the digits of one number, lowest first.
struct Packing {
  static FailureOr<Packing> read(Node &node);

  int64_t getGroupSize() const { return std::ssize(places); }
  Extent countGroups(const Extent &codes) const {
    return Extent::ceilDiv(codes, getGroupSize());
  }
  Extent countWords(const Extent &codes, int64_t wordBits) const {
    return Extent::ceilDiv(countGroups(codes) * groupBits, wordBits);
  }
  Value getPlaces(GraphBuilder &graph) const {
    return graph.constant(graph.getBuilder().getI64TensorAttr(places));
  }

  int64_t radix = 0, groupBits = 0;
  /// The value of each digit's place.
  SmallVector<int64_t> places;
};
} // namespace

FailureOr<Packing> Packing::read(Node &node) {
  bool hasBits = node.hasAttribute("bits");
  if (hasBits == node.hasAttribute("radix") ||
      hasBits == node.hasAttribute("group_size"))
    return node.error() << "it needs either 'bits', or both 'radix' and "
                           "'group_size'";
  int64_t bits = node.getInt("bits", 1), size = node.getInt("group_size", 1);
  if (bits < 1 || bits > 8)
    return node.error() << "'bits' must be 1 to 8, but is " << bits;
  Packing packing{node.getInt("radix", 1 << bits)};
  if (packing.radix < 2 || packing.radix > 256)
    return node.error() << "'radix' must be 2 to 256, but is " << packing.radix;
  int64_t power = 1;
  bool fits = size > 0;
  while (fits && packing.getGroupSize() < size) {
    packing.places.push_back(power);
    fits = !llvm::MulOverflow(power, packing.radix, power);
  }
  if (!fits)
    return node.error() << "'group_size' must be positive, and a group must "
                        << "fit into an int64, but it is " << size;
  packing.groupBits = llvm::Log2_64_Ceil(power);
  return packing;
}

/// `x` with another shape in the place of its last `dropped` axes.
static TensorExpr reshapeEnd(TensorExpr x, size_t dropped, const Shape &end) {
  if (!x)
    return x;
  return x.reshape(join({ArrayRef<Extent>(x.shape()).drop_back(dropped), end}));
}

/// Reads the last axis of int64 `x`, in fields of `from` bits, as one stream,
/// and cuts `count` fields of `to` bits out of that.
static TensorExpr recutBits(TensorExpr x, int64_t from, int64_t to,
                            const Extent &count) {
  if (!x || from == to)
    return x;
  GraphBuilder &graph = x.getGraph();
  int64_t axis = getRank(x) - 1;
  // How many old fields a new one can overlap.
  int64_t overlap =
      llvm::divideCeilSigned(from - std::gcd(from, to) + to, from);
  TensorExpr starts = TensorExpr::iota(graph, count).appendAxes(1) * Extent(to);
  TensorExpr sources = starts / Extent(from) + TensorExpr::iota(graph, overlap);
  TensorExpr shifts = sources * Extent(from) - starts;
  TensorExpr parts = x.pad(axis, 0, overlap)
                         .gather(axis, sources)
                         .apply("shift_right", {(-shifts).max(0)})
                         .apply("shift_left", {shifts.max(0)});
  Value mask = graph.constant(graph.getBuilder().getI64TensorAttr(
      static_cast<int64_t>(llvm::maskTrailingOnes<uint64_t>(to))));
  return (parts & mask).reduce("sum", axis + 1);
}

/// The bits of a storage word, or 0 after an error.
static int64_t getWordBits(Node &node, Type type) {
  if (type && (type.isUnsignedInteger(8) || type.isUnsignedInteger(32)))
    return type.getIntOrFloatBitWidth();
  if (type)
    node.error() << "packed codes must be uint8 or uint32, but are "
                 << nn::getDTypeName(type);
  return 0;
}

static LogicalResult parsePack(Node &node) {
  FailureOr<int64_t> axis = readAxis(node);
  FailureOr<Packing> packing = Packing::read(node);
  Type word = readElementType(node, "output_type");
  int64_t wordBits = getWordBits(node, word);
  if (failed(axis) || failed(packing) || !wordBits)
    return failure();
  TensorExpr x = readInput(node, 0);
  if (!x.type().isUnsignedInteger(8))
    return node.error() << "the codes must be uint8, but are "
                        << nn::getDTypeName(x.type());
  int64_t last = getRank(x) - 1, size = packing->getGroupSize();
  Extent count = x.shape()[*axis], groups = packing->countGroups(count);
  x = moveAxis(x, *axis, last).pad(last, 0, groups * size - count).toInt64();
  x = (reshapeEnd(x, 1, {groups, size}) * packing->getPlaces(node.getGraph()))
          .reduce("sum", last + 1);
  x = recutBits(x, packing->groupBits, wordBits,
                packing->countWords(count, wordBits));
  return node.setOutput(moveAxis(x.to(word), last, *axis));
}

static LogicalResult parseUnpack(Node &node) {
  GraphBuilder &graph = node.getGraph();
  FailureOr<int64_t> axis = readAxis(node);
  FailureOr<Packing> packing = Packing::read(node);
  TensorExpr x = readInput(node, 0);
  int64_t wordBits = getWordBits(node, x.type());
  if (failed(axis) || failed(packing) || !wordBits)
    return failure();
  FailureOr<Shape> given = getSizeList(node, "count", 1, 1);
  if (failed(given))
    return failure();
  Extent count = given->front(), groups = packing->countGroups(count);
  if (failed(requireEqual(graph, x.shape()[*axis],
                          packing->countWords(count, wordBits),
                          "the axis has {0} words, but the codes take {1}")))
    return failure();
  int64_t last = getRank(x) - 1, size = packing->getGroupSize();
  x = recutBits(moveAxis(x, *axis, last).toInt64(), wordBits,
                packing->groupBits, groups);
  if (size > 1)
    x = reshapeEnd((x.appendAxes(1) / packing->getPlaces(graph))
                       .apply("rem", {Extent(packing->radix)}),
                   2, {groups * size});
  x = x.slice(last, 0, count).to(graph.getBuilder().getIntegerType(8, false));
  return node.setOutput(moveAxis(x, last, *axis));
}

std::vector<OpEntry> onnx_frontend::getPackingOps() {
  return {{"Pack", 29, parsePack}, {"Unpack", 29, parseUnpack}};
}
