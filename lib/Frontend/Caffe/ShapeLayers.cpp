// Caffe layers that move or pick elements.

#include "Layer.h"

using namespace tenon;
using namespace tenon::caffe_frontend;

/// `axis`, or the field that V1 layers had for it.
static size_t getAxisOr(Layer &layer, StringRef oldName) {
  if (layer.has(oldName) && layer.has("axis"))
    layer.fail("'axis' and '" + oldName + "' exclude each other");
  return layer.getAxis(1, layer.has(oldName) ? oldName : "axis");
}

static Value buildConcat(Layer &layer) {
  SmallVector<TensorExpr::Operand> others;
  for (size_t i = 1; i < layer.getNumBottoms(); ++i)
    others.emplace_back(layer.getBottom(i));
  size_t axis = getAxisOr(layer, "concat_dim");
  return layer.hasFailed() ? Value()
                           : Value(layer.getBottom().concat(axis, others));
}

static Value buildSlice(Layer &layer) {
  TensorExpr x = layer.getBottom();
  size_t axis = getAxisOr(layer, "slice_dim");
  auto tops = static_cast<int64_t>(layer.node.getNumOutputs());
  Extent length = x.shape()[axis];
  Shape bounds{0};
  llvm::append_range(bounds, layer.getInts("slice_point", 1));
  if (bounds.size() == 1) {
    Extent part = Extent::floorDiv(length, tops);
    if (failed(nn::requireEqual(layer.graph, part * tops, length,
                                "{1} elements do not make " + Twine(tops) +
                                    " equal slices")))
      return {};
    for (int64_t i = 1; i < tops; ++i)
      bounds.push_back(part * i);
  } else if (std::ssize(bounds) != tops) {
    return layer.fail("there must be one 'slice_point' fewer than tops");
  }
  bounds.push_back(length);
  Value top;
  for (int64_t i = tops - 1; i >= 0 && !layer.hasFailed(); --i) {
    if (failed(nn::requireAtMost(layer.graph, bounds[i], bounds[i + 1],
                                 "a slice starts at {0}, but ends at {1}")))
      return {};
    top = layer.setTop(i, x.slice(axis, bounds[i], bounds[i + 1] - bounds[i]));
  }
  return top;
}

static Value buildSplit(Layer &layer) {
  for (size_t i = 1; i < layer.node.getNumOutputs(); ++i)
    layer.setTop(i, layer.getBottom());
  return layer.getBottom();
}

/// `x` with `extents` in place of its axes from `first` to before `end`.
static TensorExpr replaceAxes(const TensorExpr &x, size_t first, size_t end,
                              ArrayRef<Extent> extents) {
  Shape shape = x.shape();
  shape.erase(shape.begin() + first, shape.begin() + end);
  shape.insert(shape.begin() + first, extents.begin(), extents.end());
  return x.reshape(shape);
}

static Value buildFlatten(Layer &layer) {
  TensorExpr x = layer.getBottom();
  size_t first = layer.getAxis(1), end = layer.getAxis(-1, "end_axis") + 1;
  if (end <= first)
    return layer.fail("'end_axis' comes before 'axis'");
  Shape shape = x.shape();
  return replaceAxes(x, first, end,
                     nn::product(ArrayRef(shape).slice(first, end - first)));
}

static Value buildReshape(Layer &layer) {
  TensorExpr x = layer.getBottom();
  Shape shape = x.shape();
  int64_t rank = std::ssize(shape), count = layer.getInt("num_axes", -1, -1);
  int64_t first = layer.getInt("axis", -rank - 1, 0);
  // This axis is a gap between extents, of which there is one more.
  if (first < 0)
    first += rank + 1;
  int64_t end = count < 0 ? rank : first + count;
  if (first > rank || end > rank)
    return layer.fail("'axis' and 'num_axes' reach past the bottom's " +
                      Twine(rank) + " axes");
  Shape extents;
  for (int64_t extent : layer.getInts("shape.dim", -1)) {
    int64_t source = first + std::ssize(extents);
    if (extent == 0 && source >= rank)
      return layer.fail("a 'dim' of 0 has no extent of the bottom to copy");
    extents.push_back(extent ? extent : shape[source]);
  }
  if (llvm::count(extents, Extent(-1)) > 1)
    return layer.fail("only one 'dim' may be -1");
  return replaceAxes(x, first, end, extents);
}

static Value buildPermute(Layer &layer) {
  TensorExpr x = layer.getBottom();
  SmallVector<int64_t> order = layer.getInts("order", 0),
                       axes = getAxesFrom(0, x);
  for (int64_t axis : axes)
    if (!llvm::is_contained(order, axis))
      order.push_back(axis);
  if (order.size() != axes.size())
    return layer.fail("'order' must name distinct axes of the bottom");
  return x.transpose(order);
}

static Value buildTile(Layer &layer) {
  TensorExpr x = layer.getBottom();
  SmallVector<Extent> repeats(x.shape().size(), 1);
  repeats[layer.getAxis(1)] = layer.getInt("tiles", 1);
  return OnnxOp(layer.node, "Tile").apply({x, layer.graph.extents(repeats)});
}

static Value buildCrop(Layer &layer) {
  TensorExpr x = layer.getBottom();
  Shape shape = x.shape(), model = layer.getBottom(1).shape();
  size_t first = layer.getAxis(2), count = shape.size() - first;
  SmallVector<int64_t> offsets = layer.getInts("offset", 0);
  if (offsets.size() <= 1)
    offsets.assign(count, offsets.empty() ? 0 : offsets.front());
  if (model.size() != shape.size())
    return layer.fail("the two bottoms must have one rank");
  if (offsets.size() != count)
    return layer.fail("'offset' needs one value, or one for each cropped axis");
  for (size_t axis = first; axis < shape.size(); ++axis)
    x = x.slice(axis, offsets[axis - first], model[axis]);
  return x;
}

static Value buildBatchReindex(Layer &layer) {
  TensorExpr indices = layer.getBottom(1).toInt64();
  if (indices.shape().size() != 1)
    return layer.fail("the second bottom must have rank 1");
  if (failed(layer.graph.require(indices >= 0, "an index is negative")))
    return {};
  return layer.getBottom().gather(0, indices);
}

static Value buildFilter(Layer &layer) {
  size_t count = layer.getNumBottoms() - 1;
  if (layer.node.getNumOutputs() != count)
    return layer.fail("there must be one top fewer than bottoms");
  Extent items = layer.getBottom().shape()[0];
  TensorExpr kept = nn::findNonZero(layer.getBottom(count).reshape({items}));
  Value top;
  for (size_t i : llvm::reverse(llvm::seq(count))) {
    TensorExpr x = layer.getBottom(i);
    if (x.shape().empty())
      return layer.fail("bottom " + Twine(i) + " is a scalar");
    if (failed(nn::requireEqual(layer.graph, x.shape()[0], items,
                                "the bottoms have {0} and {1} items")))
      return {};
    top = layer.setTop(i, x.gather(0, kept));
  }
  return top;
}

std::vector<LayerEntry> caffe_frontend::getShapeLayers() {
  return {
      {"BatchReindex", "", buildBatchReindex, 1, 2},
      {"Concat", "concat", buildConcat, 1},
      {"Crop", "crop", buildCrop, 1, 2},
      {"Filter", "", buildFilter, 1, 2},
      {"Flatten", "flatten", buildFlatten, 1},
      {"Permute", "permute", buildPermute},
      {"Reshape", "reshape", buildReshape},
      {"Slice", "slice", buildSlice, 1},
      {"Split", "", buildSplit},
      {"Tile", "tile", buildTile, 1},
  };
}
