// What the parsers of ONNX ops share. They see a Node, and nothing of protobuf.
//
// The reader has checked each node against its op's schema, so required inputs
// are there, and an attribute or input is there only in versions that have it.

#ifndef TENON_FRONTEND_ONNX_OPS_H
#define TENON_FRONTEND_ONNX_OPS_H

#include "mlir/IR/TypeUtilities.h"
#include "tenon/Registry/Node.h"
#include "tenon/Registry/Registry.h"

namespace tenon::onnx_frontend {

using nn::Extent;
using nn::getShape;
using nn::GraphBuilder;
using nn::Shape;

constexpr StringLiteral formatName = "onnx";

/// One op, from one version of its domain on.
struct OpEntry {
  StringRef opType;
  int64_t sinceOpset;
  std::function<LogicalResult(Node &)> parse;
  /// What the parser refuses, in Markdown, for the generated page of ops.
  StringRef limits = "";
  /// Empty for the standard's default domain.
  StringRef domain = "";
};

/// The build finds each file `NameOps.cpp`, and declares and registers the
/// table `getNameOps()` that it must define.
#ifdef TENON_OP_TABLE
std::vector<OpEntry> TENON_OP_TABLE();
#endif

/// Puts all of `ops` in `domain`.
std::vector<OpEntry> inDomain(StringRef domain, std::vector<OpEntry> ops);
/// The entries of all tables.
std::vector<OpEntry> getAllOps();
void registerOps(Registry &registry);

/// The name of a `TensorProto.DataType`: NumPy's, where it has one.
std::string getDataTypeName(int64_t code);

inline int64_t getRank(Value value) {
  return cast<RankedTensorType>(value.getType()).getRank();
}

/// Checks that `axis` is in [-rank, rank), and counts it from the front.
FailureOr<int64_t> normalizeAxis(Node &node, int64_t axis, int64_t rank);
/// The same for a list, in which no axis may come twice.
FailureOr<SmallVector<int64_t>>
normalizeAxes(Node &node, ArrayRef<int64_t> axes, int64_t rank);

/// A list of integers that old opsets give as an attribute and new ones as an
/// input. One that the node leaves out reads as empty.
class ListArgument {
public:
  ListArgument(Node &node, StringRef name, size_t index)
      : node(node), name(name), index(index) {}

  bool isGiven() const {
    return node.hasAttribute(name) || node.hasInput(index);
  }
  /// The input, as a list of int64 of static length. Null after an error.
  Value getValue();
  /// The same, where the length may be dynamic too.
  Value getAnyList();
  /// Whether the values are known at compile time.
  bool isConstant();
  /// The values, if they need no run.
  std::optional<Shape> getKnown();
  /// Values that must be known at compile time.
  FailureOr<SmallVector<int64_t>> getConstants();
  /// Constants that are distinct axes of a tensor, counted from the front.
  FailureOr<SmallVector<int64_t>> getAxes(int64_t rank);
  /// Values that may not be negative.
  FailureOr<Shape> getSizes();
  /// Values of either sign.
  FailureOr<Shape> getOffsets();

private:
  Node &node;
  StringRef name;
  size_t index;
};

/// No tensor has an extent this large, so an index or a step beyond it acts as
/// it does, and sums of a few such values cannot overflow.
constexpr int64_t hugeOffset = int64_t(1) << 48;

/// Input `index`, which must have one element, as a tensor of rank 0.
Value getScalarInput(Node &node, size_t index);

/// The value of an integer or bool tensor of one element, if it needs no run.
std::optional<Extent> getKnownScalar(Value value);

/// Fails if broadcasting input `index` against `shape` would change `shape`.
LogicalResult requireBroadcastsTo(Node &node, size_t index,
                                  ArrayRef<Extent> shape);

/// A constant of rank 0 with the element type of `like`.
inline Value scalarLike(GraphBuilder &graph, double value, Value like) {
  return like ? graph.scalar(value, getElementTypeOrSelf(like)) : Value();
}

/// `axes` must rise.
Value reduce(GraphBuilder &graph, Value input, StringRef kind,
             ArrayRef<int64_t> axes, bool keepDims);

} // namespace tenon::onnx_frontend

#endif // TENON_FRONTEND_ONNX_OPS_H
