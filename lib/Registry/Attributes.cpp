// Turns MLIR's attributes into plain data, and back.

#include "tenon/Registry/Attributes.h"

#include "mlir/IR/Builders.h"
#include "tenon/Dialect/NN/Constants.h"
#include "tenon/Support/DataTypes.h"

using namespace tenon;

static const DataTypeInfo *findElementType(Type type) {
  return nn::isElementType(type) ? findDataType(nn::getDTypeName(type))
                                 : nullptr;
}

std::optional<PlainAttribute>
tenon::toPlainAttribute(NamedAttribute attribute) {
  std::string name = attribute.getName().str();
  Attribute value = attribute.getValue();
  if (isa<UnitAttr>(value))
    return {{name, TENON_ATTRIBUTE_INT, {1}}};
  if (auto flag = dyn_cast<BoolAttr>(value))
    return {{name, TENON_ATTRIBUTE_INT, {flag.getValue()}}};
  if (auto number = dyn_cast<IntegerAttr>(value))
    if (std::optional<int64_t> exact = number.getValue().trySExtValue())
      return {{name, TENON_ATTRIBUTE_INT, {*exact}}};
  if (auto number = dyn_cast<FloatAttr>(value))
    return {{name, TENON_ATTRIBUTE_FLOAT, {}, {number.getValueAsDouble()}}};
  if (auto text = dyn_cast<StringAttr>(value))
    return {{name, TENON_ATTRIBUTE_STRING, {}, {}, {text.str()}}};
  if (auto list = dyn_cast<DenseI64ArrayAttr>(value))
    return {{name, TENON_ATTRIBUTE_INTS, list.asArrayRef().vec()}};
  if (auto list = dyn_cast<DenseF64ArrayAttr>(value))
    return {{name, TENON_ATTRIBUTE_FLOATS, {}, list.asArrayRef().vec()}};
  if (auto list = dyn_cast<ArrayAttr>(value);
      list && llvm::all_of(list, llvm::IsaPred<StringAttr>)) {
    PlainAttribute plain{name, TENON_ATTRIBUTE_STRINGS};
    for (StringRef text : list.getAsValueRange<StringAttr>())
      plain.strings.push_back(text.str());
    return plain;
  }
  if (auto type = dyn_cast<TypeAttr>(value))
    if (const DataTypeInfo *info = findElementType(type.getValue()))
      return {{name, TENON_ATTRIBUTE_TYPE, {info->type}}};
  if (isa<DenseIntOrFPElementsAttr, DenseResourceElementsAttr>(value)) {
    auto elements = cast<ElementsAttr>(value);
    if (const DataTypeInfo *info = findElementType(elements.getElementType())) {
      PlainAttribute plain{name, TENON_ATTRIBUTE_TENSOR, {info->type}};
      llvm::append_range(plain.ints, elements.getShapedType().getShape());
      ArrayRef<char> bytes = nn::getBytes(elements);
      plain.strings.emplace_back(bytes.begin(), bytes.end());
      return plain;
    }
  }
  return std::nullopt;
}

template <typename T>
static ArrayRef<T> getAll(const TenonAttribute &attribute) {
  return {static_cast<const T *>(attribute.data), attribute.count};
}

template <typename T>
static const T &getOne(const TenonAttribute &attribute) {
  return *static_cast<const T *>(attribute.data);
}

Attribute tenon::fromPluginAttribute(MLIRContext *context,
                                     const TenonAttribute &attribute) {
  Builder builder(context);
  auto toText = [&](TenonString text) -> Attribute {
    return builder.getStringAttr(StringRef(text.data, text.size));
  };
  auto toType = [&](int64_t dtype) {
    const DataTypeInfo *info = findDataType(dtype);
    return info ? nn::getElementType(context, info->name) : Type();
  };
  switch (attribute.kind) {
  case TENON_ATTRIBUTE_INT:
    return builder.getI64IntegerAttr(getOne<int64_t>(attribute));
  case TENON_ATTRIBUTE_FLOAT:
    return builder.getF64FloatAttr(getOne<double>(attribute));
  case TENON_ATTRIBUTE_STRING:
    return toText(getOne<TenonString>(attribute));
  case TENON_ATTRIBUTE_INTS:
    return builder.getDenseI64ArrayAttr(getAll<int64_t>(attribute));
  case TENON_ATTRIBUTE_FLOATS:
    return builder.getDenseF64ArrayAttr(getAll<double>(attribute));
  case TENON_ATTRIBUTE_STRINGS:
    return builder.getArrayAttr(
        llvm::map_to_vector(getAll<TenonString>(attribute), toText));
  case TENON_ATTRIBUTE_TYPE: {
    Type type = toType(getOne<int64_t>(attribute));
    return type ? TypeAttr::get(type) : Attribute();
  }
  case TENON_ATTRIBUTE_TENSOR: {
    const auto &tensor = getOne<TenonTensor>(attribute);
    Type type = toType(tensor.dtype);
    if (!type || tensor.rank < 0)
      return {};
    ArrayRef shape(tensor.shape, tensor.rank);
    std::optional<size_t> bytes =
        tensorByteSize({shape.data(), shape.size()}, nn::getElementBytes(type));
    if (!bytes || (*bytes && !tensor.data))
      return {};
    return nn::makeElements(
        RankedTensorType::get(shape, type),
        ArrayRef(static_cast<const char *>(tensor.data), *bytes));
  }
  default:
    return {};
  }
}
