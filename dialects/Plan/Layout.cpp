// Moves a tensor into a device's layout, and back.

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "tenon/Dialect/NN/GraphBuilder.h"
#include "tenon/Dialect/Plan/Plan.h"

using namespace tenon;
using namespace tenon::plan;
using nn::Extent;
using nn::Shape;

namespace {
/// The steps from a logical shape to the stored one.
struct Steps {
  Steps(LayoutAttr layout, Type logical);

  Shape shape, padded;
  /// With each tiled axis split in two.
  Shape split;
  /// Takes `split` to the stored shape.
  SmallVector<int64_t> permutation;
};
} // namespace

Steps::Steps(LayoutAttr layout, Type logical)
    : shape(nn::getShape(logical)), padded(shape) {
  ArrayRef<int64_t> tiled = layout.getTiled();
  SmallVector<int64_t> places;
  for (auto [axis, size] : llvm::enumerate(padded)) {
    places.push_back(std::ssize(split));
    const auto *found = llvm::find(tiled, axis);
    if (found == tiled.end()) {
      split.push_back(size);
      continue;
    }
    int64_t tile = layout.getTiles()[found - tiled.begin()];
    Extent count = Extent::ceilDiv(size, tile);
    split.append({count, tile});
    size = count * tile;
  }
  for (int64_t axis : layout.getOrder())
    permutation.push_back(places[axis]);
  for (int64_t axis : tiled)
    permutation.push_back(places[axis] + 1);
}

LayoutAttr LayoutAttr::getRowMajor(MLIRContext *context, size_t rank) {
  return get(context, llvm::to_vector(llvm::seq<int64_t>(rank)), {}, {});
}

RankedTensorType LayoutAttr::getStoredType(Type logical) const {
  Steps steps(*this, logical);
  return nn::getTensorType(
      applyPermutation(ArrayRef(steps.split), steps.permutation),
      getElementTypeOrSelf(logical));
}

Value LayoutAttr::pack(nn::GraphBuilder &graph, Value logical) const {
  Steps steps(*this, logical.getType());
  Value value = logical;
  if (steps.padded != steps.shape) {
    Shape pads(steps.shape.size(), Extent(0));
    for (auto [size, padded] : llvm::zip_equal(steps.shape, steps.padded))
      pads.push_back(padded - size);
    value = graph.create<nn::PadOp>(
        value, graph.scalar(0, getElementTypeOrSelf(logical)), pads);
  }
  return graph.transpose(graph.reshape(value, steps.split), steps.permutation);
}

Value LayoutAttr::unpack(nn::GraphBuilder &graph, Value stored,
                         Type logical) const {
  Steps steps(*this, logical);
  Value value = graph.reshape(
      graph.transpose(stored, invertPermutationVector(steps.permutation)),
      steps.padded);
  if (steps.padded == steps.shape)
    return value;
  size_t rank = steps.shape.size();
  return graph.create<nn::SliceOp>(value, Shape(rank, Extent(0)), steps.shape,
                                   SmallVector<int64_t>(rank, 1));
}
