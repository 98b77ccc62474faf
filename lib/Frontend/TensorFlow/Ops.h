// What the parsers of TensorFlow ops share. They see a Node, and no protobuf.

#ifndef TENON_FRONTEND_TENSORFLOW_OPS_H
#define TENON_FRONTEND_TENSORFLOW_OPS_H

#include "Delegate.h"
#include "ONNX/Arguments.h"
#include "tenon/Support/Result.h"

namespace tenon::tf_frontend {

using nn::Extent;
using nn::GraphBuilder;
using nn::Shape;
using nn::TensorExpr;
using onnx_frontend::getRank;
using onnx_frontend::normalizeAxis;
using onnx_frontend::readInput;

using Parser = std::function<LogicalResult(Node &)>;

struct OpEntry {
  /// `parser` gives the op's one output, or else sets the outputs itself.
  template <typename Function>
  OpEntry(StringRef opType, size_t minInputs, const Function &parser,
          StringRef limits = "")
      : opType(opType), minInputs(minInputs), limits(limits) {
    if constexpr (std::is_invocable_r_v<Value, Function, Node &>)
      parse = [build = parser](Node &node) {
        return node.setOutput(build(node));
      };
    else
      parse = parser;
  }

  StringRef opType;
  /// The parser may take these inputs to be there.
  size_t minInputs;
  Parser parse;
  /// What the parser refuses, in Markdown, for the generated page of ops.
  StringRef limits;
};

/// These three see all types as they are. The others see float32 for float16
/// and bfloat16, and no complex numbers.
std::vector<OpEntry> getControlOps();
std::vector<OpEntry> getListOps();
std::vector<OpEntry> getSignalOps();
std::vector<OpEntry> getBoxOps();
std::vector<OpEntry> getImageOps();
std::vector<OpEntry> getIndexingOps();
std::vector<OpEntry> getLayerOps();
std::vector<OpEntry> getMathOps();
std::vector<OpEntry> getMatrixOps();
std::vector<OpEntry> getSearchOps();
std::vector<OpEntry> getShapeOps();
/// All of them, with parsers that check the number of inputs.
const std::vector<OpEntry> &getAllOps();

/// The attributes of a serialized NodeDef.
Result<> readNodeAttributes(MLIRContext &context, StringRef bytes,
                            NamedAttrList &attributes);

/// The null tensor, which a parser gives after an error.
inline TensorExpr nothing(Node &node) { return {node.getGraph(), Value()}; }
TensorExpr refuse(Node &node, const Twine &message);

/// Null, after an error, unless the input has that rank.
TensorExpr readRanked(Node &node, size_t index, int64_t rank);
/// An input of one element, with rank 0.
TensorExpr readScalar(Node &node, size_t index);
/// The type that an attribute names. Null after an error.
Type readType(Node &node, StringRef name,
              std::optional<StringRef> fallback = {});

/// The elements of a small integer tensor, if they need no run.
std::optional<Shape> findKnown(TensorExpr x);
/// An integer input as a flat list of int64, folded if it needs no run.
TensorExpr readIntegers(Node &node, size_t index);
/// The same, for its values.
onnx_frontend::ListArgument readList(Node &node, size_t index, StringRef name);
/// An input of one element that may not be negative.
FailureOr<Extent> readSize(Node &node, size_t index, StringRef name);
/// An input of indices as int64, none of which may be negative.
TensorExpr readIndices(Node &node, size_t index);
/// A constant input that is one axis, counted from the front.
FailureOr<int64_t> readAxis(Node &node, size_t index, int64_t rank);

TensorExpr insertAxis(TensorExpr x, size_t axis);
TensorExpr concatenate(GraphBuilder &graph, ArrayRef<Value> parts, size_t axis);
/// The distinct values of input 0 as they first occur, and each one's place
/// among them.
FailureOr<SmallVector<Value>> findUnique(Node &node, Type placeType);
/// The angle of the point (x, y).
TensorExpr arcTangent(TensorExpr y, TensorExpr x);
inline TensorExpr isFinite(TensorExpr x) { return (x - x).equals(0); }

/// Whether `data_format` has the channels last.
bool readChannelsLast(Node &node, int64_t rank);
TensorExpr toChannelsFirst(TensorExpr x);
TensorExpr toChannelsLast(TensorExpr x);

} // namespace tenon::tf_frontend

#endif // TENON_FRONTEND_TENSORFLOW_OPS_H
