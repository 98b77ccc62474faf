// Reads a layer's options and blobs. With no schema, an option is an integer
// or a list only if the prototxt happens to write it so.

#include "Layer.h"

using namespace tenon;
using namespace tenon::caffe_frontend;

LogicalResult Layer::parse(Node &node, const LayerEntry &entry) {
  if (node.getNumInputs() < entry.minBottoms)
    return node.error() << "the number of bottoms must be at least "
                        << entry.minBottoms << ", but is "
                        << node.getNumInputs();
  Layer layer(node, entry.options);
  if (entry.minRank && layer.getBottom().shape().size() < entry.minRank)
    return node.error() << "the bottom must have a rank of at least "
                        << entry.minRank << ", but is "
                        << nn::formatShape(layer.getBottom().shape());
  return node.setOutput(entry.build(layer));
}

Value Layer::fail(const Twine &message) {
  if (!std::exchange(isFailed, true))
    node.error() << message;
  return {};
}

Value Layer::setTop(size_t index, Value value) {
  isFailed |= failed(node.setOutput(index, value));
  return value;
}

TensorExpr Layer::takeBlob(ArrayRef<Extent> shape) {
  size_t index = blobsTaken++;
  if (!node.hasAttribute(getBlobName(index)))
    fail(index ? "its weights lack blob " + std::to_string(index)
               : "it has no weights; --weights must name a caffemodel that "
                 "has a layer of this name");
  ElementsAttr blob = isFailed ? nullptr : node.getTensor(getBlobName(index));
  if (!blob)
    return {graph, Value()};

  TensorExpr x(graph, graph.constant(blob));
  Shape found = x.shape();
  while (found.size() > shape.size() && found.front() == 1)
    found.erase(found.begin());
  while (found.size() < shape.size())
    found.insert(found.begin(), Extent(1));
  if (!llvm::all_of_zip(found, shape, [](const Extent &a, const Extent &b) {
        return a == b || !b.isStatic();
      }))
    return {graph, fail("blob " + Twine(index) + " of its weights is " +
                        nn::formatShape(x.shape()) + ", but the layer needs " +
                        nn::formatShape(shape))};
  x = x.reshape(found);
  isFailed |= failed(nn::requireShape(x, shape, "blob " + Twine(index)));
  return {graph, isFailed ? Value() : Value(x)};
}

TensorExpr Layer::makeList(ArrayRef<float> values) {
  return {graph, graph.constant(makeFloats(graph.getBuilder(),
                                           std::ssize(values), values))};
}

SmallVector<float> Layer::getFloats(const Twine &name) {
  Attribute value = node.getOptionalAttribute(getPath(name));
  if (!value)
    return {};
  if (auto real = dyn_cast<FloatAttr>(value))
    return {static_cast<float>(real.getValueAsDouble())};
  if (auto integer = dyn_cast<IntegerAttr>(value))
    return {static_cast<float>(integer.getInt())};
  if (auto reals = dyn_cast<DenseF64ArrayAttr>(value))
    return llvm::to_vector_of<float>(reals.asArrayRef());
  if (auto integers = dyn_cast<DenseI64ArrayAttr>(value))
    return llvm::to_vector_of<float>(integers.asArrayRef());
  fail("'" + name + "' must be a number");
  return {};
}

SmallVector<int64_t> Layer::getInts(const Twine &name, int64_t least) {
  Attribute value = node.getOptionalAttribute(getPath(name));
  SmallVector<int64_t> values;
  if (auto integer = dyn_cast_or_null<IntegerAttr>(value))
    values.push_back(integer.getInt());
  else if (auto integers = dyn_cast_or_null<DenseI64ArrayAttr>(value))
    llvm::append_range(values, integers.asArrayRef());
  else if (value)
    fail("'" + name + "' must be an integer");
  for (int64_t &number : values) {
    if (number >= least && number <= INT32_MAX)
      continue;
    fail("'" + name + "' must be between " + Twine(least) + " and " +
         Twine(INT32_MAX) + ", but is " + Twine(number));
    number = least;
  }
  return values;
}

template <typename T>
T Layer::getOnly(const Twine &name, ArrayRef<T> values,
                 std::optional<T> fallback, T harmless) {
  if (values.size() > 1)
    fail("'" + name + "' is given more than once");
  if (values.empty() && !fallback)
    fail("'" + getPath(name) + "' is missing");
  return values.empty() ? fallback.value_or(harmless) : values.front();
}

float Layer::getFloat(const Twine &name, std::optional<float> fallback) {
  return getOnly<float>(name, getFloats(name), fallback, 0);
}

int64_t Layer::getInt(const Twine &name, int64_t least,
                      std::optional<int64_t> fallback) {
  return getOnly<int64_t>(name, getInts(name, least), fallback, least);
}

size_t Layer::getAxis(int64_t fallback, StringRef name) {
  int64_t rank = std::ssize(getBottom().shape());
  int64_t axis = getInt(name, INT32_MIN, fallback);
  if (axis >= -rank && axis < rank)
    return axis < 0 ? axis + rank : axis;
  fail("'" + name + "' is " + Twine(axis) + ", but the bottom has rank " +
       Twine(rank));
  return 0;
}

StringRef Layer::getChoice(StringRef name, ArrayRef<StringRef> choices,
                           StringRef fallback, int64_t first) {
  Attribute value = node.getOptionalAttribute(getPath(name));
  Builder &builder = graph.getBuilder();
  for (StringRef choice : choices)
    if (value == builder.getStringAttr(choice) ||
        value == builder.getI64IntegerAttr(first++))
      return choice;
  if (value)
    fail("'" + name + "' must be one of " + llvm::join(choices, ", "));
  return fallback;
}

std::string caffe_frontend::getBlobName(size_t index) {
  return "blobs." + std::to_string(index);
}

ElementsAttr caffe_frontend::makeFloats(Builder &builder,
                                        ArrayRef<int64_t> shape,
                                        ArrayRef<float> values) {
  return nn::makeElements(
      RankedTensorType::get(shape, builder.getF32Type()),
      ArrayRef(reinterpret_cast<const char *>(values.data()),
               values.size() * sizeof(float)));
}

SmallVector<int64_t> caffe_frontend::getAxesFrom(size_t first,
                                                 const TensorExpr &x) {
  SmallVector<int64_t> axes;
  for (size_t axis = first, rank = x.shape().size(); axis < rank; ++axis)
    axes.push_back(static_cast<int64_t>(axis));
  return axes;
}

ArrayRef<LayerEntry> caffe_frontend::getLayers() {
  static const std::vector<LayerEntry> layers = [] {
    std::vector<LayerEntry> all;
    for (auto *getTable : {getDetectionLayers, getLearnedLayers, getMathLayers,
                           getShapeLayers, getWindowLayers})
      llvm::append_range(all, getTable());
    std::ranges::sort(all, std::less<>(), &LayerEntry::type);
    return all;
  }();
  return layers;
}
