// What the parsers of ONNX Runtime's own ops share. Those ops mean what its CPU
// kernels compute. No schema checks their nodes, so any input may be missing.

#ifndef TENON_FRONTEND_ONNX_MICROSOFT_H
#define TENON_FRONTEND_ONNX_MICROSOFT_H

#include "Arguments.h"
#include "Attention.h"
#include "Delegate.h"
#include "Quantization.h"

namespace tenon::onnx_frontend {

constexpr StringLiteral microsoftDomain = "com.microsoft";

/// Makes the node fail if it gives one of `attributes` a value other than 0. A
/// session that saves its model writes out every default.
void requireOff(Node &node, ArrayRef<StringRef> attributes);
/// The same for an attribute whose default is `value`.
void requireDefault(Node &node, StringRef attribute, int64_t value);
void requireDefault(Node &node, StringRef attribute, StringRef value);

/// An attention op's `scale`, unless it is left to the size of a head.
inline std::optional<double> getScoreScale(Node &node) {
  double scale = node.getFloat("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

/// Adds the list in input `index`, if the node has it, along the last axis.
TensorExpr addBiasList(Node &node, TensorExpr x, size_t index);

/// The node's convolution of `x`, with input 2 as its bias.
TensorExpr convolveFused(Node &node, TensorExpr x, TensorExpr weights);
/// Adds `sum`, if there is one, and then applies the convolution's
/// `activation`.
TensorExpr finishFused(Node &node, TensorExpr y, std::optional<Value> sum);

/// With `count_include_pad`, ONNX Runtime's own pools always divide by the size
/// of the kernel, also where `ceil_mode` takes a window beyond the padding. So
/// this pads as far as the windows of the standard op `y` reach.
TensorExpr countOverhang(TensorExpr y);

/// An image with its channels moved from the last axis to axis 1, or back, if
/// `isLast`.
TensorExpr fromChannelsLast(TensorExpr x, bool isLast);
TensorExpr toChannelsLast(TensorExpr x, bool isLast);

/// `x.at(0, index)`, which is a constant at once if `x` is. Builders of
/// quantized products look at the values of their weights.
TensorExpr takeWeights(TensorExpr x, int64_t index);
/// `table.gather(axis, indices)`. A table of 16-bit floats, which the parser
/// sees widened, stays narrow.
TensorExpr lookUp(TensorExpr table, size_t axis, Value indices);

/// Splits each byte into fields of `bits`, the lowest first, and keeps `count`
/// of them along the last axis.
TensorExpr unpackFields(TensorExpr bytes, int64_t bits, const Extent &count);

/// Weights of `columns` by `depth` unsigned fields, with a scale for each block
/// of a column. Operands may have any shape with the right number of elements.
struct BlockWeights {
  /// Whether the sizes are possible. If not, the node has failed.
  LogicalResult check(Node &node) const;
  int64_t countBlocks() const { return llvm::divideCeilSigned(depth, block); }
  /// As `[columns, blocks]`, from floats or from packed fields, or else the
  /// middle of the range as a scalar.
  TensorExpr getZeroPoints(GraphBuilder &graph,
                           std::optional<Value> given) const;
  /// `x`, which is `[..., rows, depth]`, times the weights.
  TensorExpr multiply(TensorExpr x, Value codes, Value scales,
                      Value zeroPoints) const;

  int64_t columns, depth, bits, block;
  /// Whether `multiply` rounds `x` to int8, in the same blocks.
  bool roundsInput = false;
};

} // namespace tenon::onnx_frontend

#endif // TENON_FRONTEND_ONNX_MICROSOFT_H
