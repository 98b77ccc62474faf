// What the ops on strings share. A tensor of strings is its bytes, with one
// more axis along which each string is padded with zeros.

#ifndef TENON_FRONTEND_ONNX_TEXT_H
#define TENON_FRONTEND_ONNX_TEXT_H

#include "Features.h"
#include "Flow.h"
#include "Regex.h"

namespace tenon::onnx_frontend {

/// The bytes of input `index`, which must be strings. Null after an error.
TensorExpr getText(Node &node, size_t index);
/// The tensor of strings that has these bytes.
Value toText(const TensorExpr &bytes);
/// The bytes of a constant list of strings.
TensorExpr makeTextList(GraphBuilder &graph, ArrayRef<StringRef> strings);

inline Type getByteType(GraphBuilder &graph) {
  return graph.getBuilder().getIntegerType(8, /*isSigned=*/false);
}
inline Extent getWidth(const TensorExpr &bytes) {
  return bytes ? bytes.shape().back() : Extent();
}
/// The shape of the tensor of strings, followed by `more`.
Shape getOuterShape(const TensorExpr &bytes, ArrayRef<Extent> more = {});
/// A matrix with a row for each string.
TensorExpr toRows(const TensorExpr &bytes);
/// Pads or cuts each string to `width` bytes.
TensorExpr widen(const TensorExpr &bytes, const Extent &width);

/// How many of `flags` are set up to and at each position of the last axis.
TensorExpr countAlong(const TensorExpr &flags);
/// How many are set on the last axis, which leaves the shape.
TensorExpr countAll(const TensorExpr &flags);
/// A list of `size` times `fill`, combined with each of `values` at its place.
TensorExpr scatterInto(const Extent &size, const TensorExpr::Operand &fill,
                       const TensorExpr &places, const TensorExpr &values,
                       StringRef combine);
/// Closes the gaps in each row of a matrix of bytes.
TensorExpr dropZeros(const TensorExpr &rows);
/// ASCII's white space.
TensorExpr isSpace(const TensorExpr &bytes);

/// The form of `ranges` that the ops of the ml dialect take.
TensorExpr makeRangeTable(GraphBuilder &graph, RangeMap ranges);
/// For the page of ops.
constexpr StringLiteral patternLimits = "No `\\C`, and no Unicode scripts";
/// Compiles a pattern of the node, or reports why that cannot be done.
FailureOr<Automaton> compilePattern(Node &node, StringRef pattern,
                                    bool matchesInFull = false);
/// The result of `ml.match` for a matrix of bytes.
TensorExpr markMatches(const TensorExpr &rows, const Automaton &automaton,
                       int64_t minCharacters);

} // namespace tenon::onnx_frontend

#endif // TENON_FRONTEND_ONNX_TEXT_H
