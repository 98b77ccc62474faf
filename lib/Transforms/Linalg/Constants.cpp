// Makes and reads the constants of a graph.

#include "Rules.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/DialectResourceBlobManager.h"

using namespace tenon;
using namespace tenon::raising;

static Value makeScalar(Translator &t, TypedAttr number, Type element) {
  auto type = RankedTensorType::get({}, element);
  if (auto integer = dyn_cast<IntegerAttr>(number))
    return t.getGraph().constant(
        DenseElementsAttr::get(type, integer.getValue()));
  return t.getGraph().constant(DenseElementsAttr::get(type, Attribute(number)));
}

Value raising::makeConstant(Translator &t, Attribute value) {
  auto typed = dyn_cast_or_null<TypedAttr>(value);
  if (!isa_and_nonnull<IntegerAttr, FloatAttr, DenseIntOrFPElementsAttr,
                       DenseResourceElementsAttr>(typed))
    return t.fail("a constant must be a number, 'dense' or 'dense_resource'");
  Type stated = getElementTypeOrSelf(typed.getType());
  Type element = getGraphElementType(stated);
  if (!element)
    return t.fail("the type " + nn::getDTypeName(stated) + " is not supported");
  auto elements = dyn_cast<ElementsAttr>(value);
  if (!elements)
    return makeScalar(t, typed, element);
  if (!elements.getShapedType().hasStaticShape())
    return t.fail("a constant must have a static shape");

  auto type =
      RankedTensorType::get(elements.getShapedType().getShape(), element);
  if (auto dense = dyn_cast<DenseElementsAttr>(value);
      dense && dense.isSplat()) {
    // This folds for a short list, which may be a shape.
    Value scalar = makeScalar(
        t, cast<TypedAttr>(dense.getSplatValue<Attribute>()), element);
    return t.wrap(scalar).broadcast(nn::getShape(type));
  }
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value)) {
    StringRef name = resource.getRawHandle().getKey();
    if (!resource.getRawHandle().getBlob())
      return t.fail("the file has no data for the resource '" + name +
                    "'; was it printed with its weights elided?");
    if (nn::getByteSize(type) != std::ssize(resource.getData()))
      return t.fail(joinText("the resource '", name.str(), "' holds ",
                             resource.getData().size(), " bytes, but ",
                             nn::describeType(type), " needs ",
                             nn::getByteSize(type).str()));
  }
  return t.getGraph().constant(nn::makeElements(type, nn::getBytes(elements)));
}

Value raising::transposeConstant(nn::GraphBuilder &graph, Value tensor,
                                 ArrayRef<int64_t> permutation) {
  auto type = cast<RankedTensorType>(tensor.getType());
  ArrayRef<char> from = nn::getBytes(nn::getConstant(tensor));
  int64_t width = nn::getElementBytes(type.getElementType());
  SmallVector<int64_t> shape = applyPermutation(type.getShape(), permutation);
  SmallVector<int64_t> strides =
      applyPermutation(computeStrides(type.getShape()), permutation);

  std::vector<char> to(from.size());
  SmallVector<int64_t> at(shape.size());
  int64_t position = 0;
  for (size_t done = 0; done < to.size(); done += width) {
    std::memcpy(&to[done], &from[position * width], width);
    for (size_t axis = shape.size(); axis-- > 0;) {
      position += strides[axis];
      if (++at[axis] < shape[axis])
        break;
      position -= strides[axis] * std::exchange(at[axis], 0);
    }
  }
  return graph.constant(nn::makeElements(type.clone(shape), to));
}

Value raising::getFillValue(Value tensor) {
  if (auto broadcast = tensor.getDefiningOp<nn::BroadcastOp>())
    tensor = broadcast.getInput();
  return nn::hasKnownShape(tensor) && nn::getShape(tensor).empty() ? tensor
                                                                   : Value();
}

std::optional<Extent> raising::getSymbolic(Value tensor) {
  std::optional<Shape> values =
      tensor ? nn::getSymbolicValues(tensor) : std::nullopt;
  if (!values || values->size() != 1)
    return std::nullopt;
  return values->front();
}

std::optional<double> raising::getNumber(Value tensor) {
  if (std::optional<Extent> integer = getSymbolic(tensor))
    return integer->getStatic();
  return tensor ? nn::getFloatSplat(tensor) : std::nullopt;
}
