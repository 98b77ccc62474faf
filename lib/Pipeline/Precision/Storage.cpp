// Rounds weights to a narrower type.
//
// Those of 16 and 8 bits stay float32 constants, whose values the narrow type
// holds. A CPU kernel packs any such weights in that type, and every other back
// end still takes the layer.

#include "Rewrites.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tenon/Dialect/QNN/QNN.h"
#include "tenon/Support/Origin.h"

#include <cmath>

using namespace tenon;
using namespace tenon::lowering;
using nn::TensorExpr;

/// Fewer weights would save almost nothing.
constexpr int64_t leastWeights = 4096;
/// The 4-bit values that share a scale.
constexpr int64_t blockSize = 32;

static FailureOr<std::vector<_Float16>> toHalves(Operation *op,
                                                 ArrayRef<float> values) {
  std::vector<_Float16> halves(values.begin(), values.end());
  for (auto [value, half] : llvm::zip(values, halves))
    if (std::isinf(static_cast<float>(half)))
      return emitNodeError(op) << "float16 cannot hold its weight " << value;
  return halves;
}

/// In each block the value of the largest magnitude becomes -8, so that all 16
/// values are used.
static Value buildInt4(nn::GraphBuilder &graph, const Layer &layer,
                       bool roundsInput) {
  constexpr float zero = 8, highest = 15;
  std::vector<float> weights = layer.readColumns(), scales;
  std::vector<uint8_t> packed(weights.size() / 2);
  for (size_t first = 0; first < weights.size(); first += blockSize) {
    ArrayRef<float> block = ArrayRef(weights).slice(first, blockSize);
    float scale = scales.emplace_back(
        std::ranges::max(block, {}, [](float x) { return std::abs(x); }) /
        -zero);
    for (auto [i, x] : llvm::enumerate(block)) {
      float value = scale == 0 ? zero
                               : std::clamp(std::nearbyint(x / scale) + zero,
                                            0.0F, highest);
      packed[(first + i) / 2] |= static_cast<int>(value) << i % 2 * 4;
    }
  }
  Builder &b = graph.getBuilder();
  Type byte = b.getIntegerType(8, /*isSigned=*/false);
  TensorExpr y(
      graph,
      graph.create<qnn::BlockMatMulOp>(
          layer.op->getOperand(0),
          makeConstant<uint8_t>(graph, {layer.columns, layer.depth / 2}, byte,
                                packed),
          makeConstant<float>(graph, {layer.columns, layer.depth / blockSize},
                              b.getF32Type(), scales),
          graph.scalar(zero, byte), /*bits=*/4, blockSize, roundsInput));
  return layer.getBias() ? y + layer.getBias() : y;
}

static Value narrowLayer(nn::GraphBuilder &graph, const Layer &layer,
                         WeightType type, bool roundsInput) {
  if (type == WeightType::Int4 && !layer.isConv() &&
      layer.depth % blockSize == 0)
    return buildInt4(graph, layer, roundsInput);
  Type f32 = graph.getBuilder().getF32Type();
  Value input = layer.op->getOperand(0);
  std::vector<float> weights = layer.readColumns(), scales;
  if (type == WeightType::Float16) {
    FailureOr<std::vector<_Float16>> halves = toHalves(layer.op, weights);
    if (failed(halves))
      return {};
    llvm::copy(*halves, weights.begin());
    return layer.rebuild(graph, input,
                         layer.makeWeights<float>(graph, weights, f32),
                         layer.getBias());
  }
  for (int64_t column = 0; column < layer.columns; ++column)
    scales.push_back(quantizeColumn(MutableArrayRef(weights).slice(
        column * layer.getLength(), layer.getLength())));
  TensorExpr y(graph,
               layer.rebuild(graph, input,
                             layer.makeWeights<float>(graph, weights, f32),
                             /*bias=*/{}));
  y = y * layer.alongChannels(graph, makeList(graph, scales));
  return layer.getBias() ? y + layer.alongChannels(graph, layer.getBias()) : y;
}

/// An embedding table gets float16, or int8 with a scale for each row.
static Value narrowTable(nn::GraphBuilder &graph, nn::GatherOp op,
                         MutableArrayRef<float> values, WeightType type) {
  Builder &b = graph.getBuilder();
  ArrayRef<int64_t> shape = op.getInput().getType().getShape();
  auto lookUp = [&](Value table) {
    return TensorExpr(graph, graph.rebuild(op, {table, op.getIndices()}))
        .to(b.getF32Type());
  };
  if (type == WeightType::Float16) {
    FailureOr<std::vector<_Float16>> halves = toHalves(op, values);
    return failed(halves) ? Value()
                          : lookUp(makeConstant<_Float16>(
                                graph, shape, b.getF16Type(), *halves));
  }
  std::vector<float> scales(shape[0]);
  for (int64_t row = 0; row < shape[0]; ++row)
    scales[row] = quantizeColumn(values.slice(row * shape[1], shape[1]));
  std::vector<int8_t> bytes(values.begin(), values.end());
  TensorExpr rows =
      lookUp(makeConstant<int8_t>(graph, shape, b.getI8Type(), bytes));
  return rows * lookUp(makeConstant<float>(graph, {shape[0], 1}, b.getF32Type(),
                                           scales));
}

LogicalResult lowering::narrowWeights(ModuleOp module, WeightType type,
                                      bool roundsInputs) {
  // A table of shorter rows more likely holds coordinates or classes.
  constexpr int64_t shortestRow = 32;
  if (type == WeightType::Float32)
    return success();
  for (auto function : module.getOps<func::FuncOp>())
    for (Operation &op : llvm::make_early_inc_range(function.getOps())) {
      OpBuilder builder(&op);
      nn::GraphBuilder graph(builder, op.getLoc());
      if (std::optional<Layer> layer = Layer::match(&op)) {
        if (layer->countWeights() >= leastWeights && !layer->isDepthwise() &&
            failed(
                replace(&op, narrowLayer(graph, *layer, type, roundsInputs))))
          return failure();
      } else if (auto gather = dyn_cast<nn::GatherOp>(op);
                 gather && gather.getAxis() == 0) {
        std::vector<float> values = readFinite(gather.getInput());
        if (nn::Shape shape = nn::getShape(gather.getInput());
            std::ssize(values) >= leastWeights && shape.size() == 2 &&
            !shape[1].isAtMost(shortestRow - 1) &&
            failed(replace(&op, narrowTable(graph, gather, values, type))))
          return failure();
      }
    }
  return success();
}
