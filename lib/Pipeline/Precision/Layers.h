// The matmuls and convolutions whose precision can be lowered.

#ifndef TENON_LIB_PIPELINE_PRECISION_LAYERS_H
#define TENON_LIB_PIPELINE_PRECISION_LAYERS_H

#include "tenon/Dialect/NN/NN.h"
#include "tenon/Dialect/NN/Precision.h"
#include "tenon/Dialect/NN/TensorExpr.h"
#include "tenon/Transforms/MakeConstant.h"

#include <map>

namespace tenon::lowering {

using nn::Precision;

/// A float32 `nn.matmul` or `nn.conv` whose weights are constant and finite.
/// Each column has `taps * depth` weights, in that order.
struct Layer {
  static std::optional<Layer> match(Operation *op);

  bool isConv() const { return isa<nn::ConvOp>(op); }
  bool isDepthwise() const { return groups > 1 && depth == 1; }
  int64_t getLength() const { return taps * depth; }
  int64_t countWeights() const { return columns * getLength(); }
  /// The axis of the channels, in the input and in the result.
  size_t getChannelAxis() const;
  /// Null for none.
  Value getBias() const;

  /// The weights, a column after another.
  std::vector<float> readColumns() const;
  /// The constant of the op's own shape that has such `values`.
  template <typename T>
  Value makeWeights(nn::GraphBuilder &graph, ArrayRef<T> values,
                    Type element) const;
  /// The op once more, with other operands. It has no bias if that is null.
  Value rebuild(nn::GraphBuilder &graph, Value input, Value weights,
                Value bias) const;
  /// Gives a list the shape in which it broadcasts along the channels.
  nn::TensorExpr alongChannels(nn::GraphBuilder &graph, Value list) const;

  Operation *op = nullptr;
  /// That of its node, with "#2" and so on for further layers of that node.
  std::string name;
  int64_t groups = 1, columns = 0, depth = 0, taps = 1;
  /// Whether another matmul reads its input, as in attention.
  bool sharesInput = false;

private:
  /// Calls `visit` with each weight's place in the op's constant, and in the
  /// columns.
  void forWeights(auto visit) const;
};

std::vector<Layer> findLayers(ModuleOp module);

Value makeList(nn::GraphBuilder &graph, ArrayRef<float> values);

/// Empty unless `value` is a float32 constant whose elements are all finite.
std::vector<float> readFinite(Value value);

/// Replaces an op by `value`, unless that is null.
LogicalResult replace(Operation *op, Value value);

/// What calibration has seen of a layer's input.
struct InputRange {
  bool isSigned = true;
  /// The largest in each channel. Empty if there has been no calibration.
  std::vector<float> magnitudes;
};

struct LayerChoice {
  Precision precision = Precision::Float32;
  InputRange range;
  /// How far the model's outputs move through this layer alone, if that is
  /// known.
  std::optional<double> error;
  /// The rows of its GEMM in the first sample, if there is one.
  std::optional<int64_t> rows;
};
/// By the layer's name.
using Choices = std::map<std::string, LayerChoice>;

} // namespace tenon::lowering

#endif // TENON_LIB_PIPELINE_PRECISION_LAYERS_H
