// Turns MLIR's attributes into plain data.

#include "tenon/Registry/Attributes.h"

#include "tenon/Dialect/NN/Constants.h"
#include "tenon/Plugin/Interface.h"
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
