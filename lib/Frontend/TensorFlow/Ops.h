// What the parsers of TensorFlow ops share. They see a Node, and no protobuf.

#ifndef TENON_FRONTEND_TENSORFLOW_OPS_H
#define TENON_FRONTEND_TENSORFLOW_OPS_H

#include "Delegate.h"
#include "ONNX/Arguments.h"

namespace tenon::tf_frontend {

using nn::Extent;
using nn::GraphBuilder;
using nn::Shape;
using nn::TensorExpr;
using onnx_frontend::getRank;
using onnx_frontend::normalizeAxis;
using onnx_frontend::readInput;

struct OpEntry {
  /// `parser` gives the op's one output, or else sets the outputs itself.
  template <typename Parser>
  OpEntry(StringRef opType, size_t minInputs, const Parser &parser,
          StringRef limits = "")
      : opType(opType), minInputs(minInputs), limits(limits) {
    if constexpr (std::is_invocable_r_v<Value, Parser, Node &>)
      parse = [build = parser](Node &node) {
        return node.setOutput(build(node));
      };
    else
      parse = parser;
  }

  StringRef opType;
  /// The parser may take these inputs to be there.
  size_t minInputs;
  std::function<LogicalResult(Node &)> parse;
  /// What the parser refuses, in Markdown, for the generated page of ops.
  StringRef limits;
};

/// These see float16 and bfloat16 as they are. All others see float32.
std::vector<OpEntry> getControlOps();
std::vector<OpEntry> getImageOps();
std::vector<OpEntry> getIndexingOps();
std::vector<OpEntry> getLayerOps();
std::vector<OpEntry> getMathOps();
std::vector<OpEntry> getShapeOps();
std::vector<OpEntry> getAllOps();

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
/// A constant input that is one axis, counted from the front.
FailureOr<int64_t> readAxis(Node &node, size_t index, int64_t rank);

TensorExpr insertAxis(TensorExpr x, size_t axis);
TensorExpr concatenate(GraphBuilder &graph, ArrayRef<Value> parts, size_t axis);
inline TensorExpr isFinite(TensorExpr x) { return (x - x).equals(0); }

/// Whether `data_format` has the channels last.
bool readChannelsLast(Node &node, int64_t rank);
TensorExpr toChannelsFirst(TensorExpr x);
TensorExpr toChannelsLast(TensorExpr x);

} // namespace tenon::tf_frontend

#endif // TENON_FRONTEND_TENSORFLOW_OPS_H
