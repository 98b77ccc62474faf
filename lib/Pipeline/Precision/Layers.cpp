// Finds the layers, and reads and writes their weights by column.

#include "Layers.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tenon/Support/Origin.h"
#include "llvm/ADT/StringSet.h"

#include <cmath>
#include <cstring>

using namespace tenon;
using namespace tenon::lowering;

std::vector<float> lowering::readFinite(Value value) {
  ElementsAttr constant = nn::getConstant(value);
  if (!constant || !constant.getElementType().isF32() || constant.empty())
    return {};
  ArrayRef<char> bytes = nn::getBytes(constant);
  std::vector<float> values(constant.getNumElements());
  if (bytes.size() != values.size() * sizeof(float))
    return {};
  std::memcpy(values.data(), bytes.data(), bytes.size());
  if (!llvm::all_of(values, [](float x) { return std::isfinite(x); }))
    return {};
  return values;
}

std::optional<Layer> Layer::match(Operation *op) {
  if (!isa<nn::ConvOp, nn::MatMulOp>(op) ||
      !nn::hasKnownShape(op->getResult(0)) ||
      readFinite(op->getOperand(1)).empty())
    return std::nullopt;
  ArrayRef<int64_t> shape =
      cast<ShapedType>(op->getOperand(1).getType()).getShape();
  Layer layer{.op = op};
  if (auto conv = dyn_cast<nn::ConvOp>(op)) {
    layer.groups = static_cast<int64_t>(conv.getGroups());
    layer.columns = shape[0];
    layer.depth = shape[1];
    layer.taps = ShapedType::getNumElements(shape.drop_front(2));
  } else if (shape.size() == 2) {
    layer.depth = shape[0];
    layer.columns = shape[1];
    layer.sharesInput = llvm::count_if(op->getOperand(0).getUsers(),
                                       llvm::IsaPred<nn::MatMulOp>) > 1;
  } else {
    return std::nullopt;
  }
  if (nn::getShape(op->getOperand(0))[layer.getChannelAxis()] !=
      layer.groups * layer.depth)
    return std::nullopt;
  return layer;
}

std::vector<Layer> lowering::findLayers(ModuleOp module) {
  std::vector<Layer> layers;
  llvm::StringSet<> taken;
  for (auto function : module.getOps<func::FuncOp>())
    for (Operation &op : function.getOps())
      if (std::optional<Layer> layer = Layer::match(&op)) {
        SmallVector<Origin> origins = getOrigins(op.getLoc());
        // Fusions add the nodes around it.
        auto *own = llvm::find_if(origins, [](const Origin &origin) {
          return llvm::any_of(std::array{"conv", "matmul", "gemm"},
                              [&](StringRef word) {
                                return origin.type.contains_insensitive(word);
                              });
        });
        StringRef node = own != origins.end() ? own->name
                         : origins.empty()    ? ""
                                              : origins[0].name;
        // A name has to survive as the end of a line.
        std::string stem;
        llvm::raw_string_ostream(stem).write_escaped(
            node.trim().empty() ? "layer" : node.trim());
        layer->name = stem;
        for (int number = 2; !taken.insert(layer->name).second; ++number)
          layer->name = joinText(stem, "#", number);
        layers.push_back(std::move(*layer));
      }
  return layers;
}

size_t Layer::getChannelAxis() const {
  if (auto conv = dyn_cast<nn::ConvOp>(op))
    return conv.getWindow().channelAxis();
  return nn::getShape(op->getOperand(0)).size() - 1;
}

Value Layer::getBias() const {
  return op->getNumOperands() > 2 ? op->getOperand(2) : Value();
}

void Layer::forWeights(auto visit) const {
  // A matrix is transposed in strips that stay in the cache.
  constexpr int64_t strip = 16;
  bool isFilter = isConv();
  for (int64_t first = 0; first < columns; first += strip)
    for (int64_t k = 0; k < depth; ++k)
      for (int64_t column = first; column < std::min(first + strip, columns);
           ++column)
        for (int64_t tap = 0; tap < taps; ++tap)
          visit(isFilter ? (column * depth + k) * taps + tap
                         : k * columns + column,
                (column * taps + tap) * depth + k);
}

std::vector<float> Layer::readColumns() const {
  std::vector<float> stored = readFinite(op->getOperand(1)),
                     values(stored.size());
  forWeights(
      [&](int64_t own, int64_t byColumn) { values[byColumn] = stored[own]; });
  return values;
}

template <typename T>
Value Layer::makeWeights(nn::GraphBuilder &graph, ArrayRef<T> values,
                         Type element) const {
  std::vector<T> stored(values.size());
  forWeights(
      [&](int64_t own, int64_t byColumn) { stored[own] = values[byColumn]; });
  return makeConstant<T>(
      graph, cast<ShapedType>(op->getOperand(1).getType()).getShape(), element,
      stored);
}
template Value Layer::makeWeights(nn::GraphBuilder &, ArrayRef<float>,
                                  Type) const;
template Value Layer::makeWeights(nn::GraphBuilder &, ArrayRef<int8_t>,
                                  Type) const;

Value Layer::rebuild(nn::GraphBuilder &graph, Value input, Value weights,
                     Value bias) const {
  SmallVector<Value> operands{input, weights};
  if (bias)
    operands.push_back(bias);
  return graph.rebuild(op, operands);
}

nn::TensorExpr Layer::alongChannels(nn::GraphBuilder &graph, Value list) const {
  return nn::TensorExpr(graph, list)
      .appendAxes(nn::getShape(op->getOperand(0)).size() - 1 -
                  getChannelAxis());
}

Value lowering::makeList(nn::GraphBuilder &graph, ArrayRef<float> values) {
  return makeConstant(graph, std::ssize(values),
                      graph.getBuilder().getF32Type(), values);
}

LogicalResult lowering::replace(Operation *op, Value value) {
  if (!value)
    return failure();
  op->getResult(0).replaceAllUsesWith(value);
  op->erase();
  return success();
}
