// Moves extents in and out of tensor types, and names types for users.

#include "mlir/IR/Builders.h"
#include "tenon/Dialect/NN/NN.h"

using namespace tenon;
using namespace tenon::nn;

namespace {
struct NamedFloat {
  StringLiteral name;
  Type (*get)(MLIRContext *);
};
} // namespace

template <typename Float>
static Type getFloat(MLIRContext *context) {
  return Float::get(context);
}

/// A type that NumPy lacks has ONNX's name.
constexpr NamedFloat floatTypes[] = {
    {"float32", getFloat<Float32Type>},
    {"float64", getFloat<Float64Type>},
    {"float16", getFloat<Float16Type>},
    {"bfloat16", getFloat<BFloat16Type>},
    {"float8e4m3fn", getFloat<Float8E4M3FNType>},
    {"float8e4m3fnuz", getFloat<Float8E4M3FNUZType>},
    {"float8e5m2", getFloat<Float8E5M2Type>},
    {"float8e5m2fnuz", getFloat<Float8E5M2FNUZType>},
    {"float8e8m0", getFloat<Float8E8M0FNUType>},
    {"float6e2m3", getFloat<Float6E2M3FNType>},
    {"float6e3m2", getFloat<Float6E3M2FNType>},
    {"float4e2m1", getFloat<Float4E2M1FNType>}};
constexpr unsigned integerWidths[] = {2, 4, 8, 16, 32, 64};

/// Empty if `type` is not one of nn's floats.
static StringRef getFloatName(Type type) {
  for (const NamedFloat &entry : floatTypes)
    if (entry.get(type.getContext()) == type)
      return entry.name;
  return {};
}

bool nn::isElementType(Type type) {
  auto integer = dyn_cast<IntegerType>(type);
  if (!integer)
    return !getFloatName(type).empty();
  return type.isSignlessInteger(1) ||
         (!integer.isSigned() &&
          llvm::is_contained(integerWidths, integer.getWidth()));
}

bool nn::isTensor(Type type) {
  return isa<TensorType>(type) && isElementType(getElementTypeOrSelf(type));
}

static ArrayRef<Extent> getDynamicExtents(RankedTensorType type) {
  auto encoding = dyn_cast_or_null<ExtentsAttr>(type.getEncoding());
  return encoding ? encoding.getValues() : ArrayRef<Extent>();
}

bool nn::hasKnownShape(Type type) {
  auto ranked = dyn_cast<RankedTensorType>(type);
  return ranked &&
         ranked.getNumDynamicDims() == getDynamicExtents(ranked).size();
}

Shape nn::getShape(Type type) {
  auto ranked = cast<RankedTensorType>(type);
  ArrayRef<Extent> dynamic = getDynamicExtents(ranked);
  Shape shape;
  for (int64_t size : ranked.getShape()) {
    if (!ShapedType::isDynamic(size))
      shape.push_back(size);
    else
      shape.push_back(dynamic.empty() ? Extent::invalid()
                                      : dynamic.consume_front());
  }
  return shape;
}

RankedTensorType nn::getTensorType(ArrayRef<Extent> shape, Type elementType) {
  SmallVector<int64_t> sizes;
  Shape dynamic;
  for (const Extent &extent : shape) {
    sizes.push_back(extent.getStatic().value_or(ShapedType::kDynamic));
    if (!extent.isStatic())
      dynamic.push_back(extent);
  }
  Attribute encoding;
  if (!dynamic.empty() && llvm::all_of(dynamic, std::mem_fn(&Extent::isValid)))
    encoding = ExtentsAttr::get(elementType.getContext(), dynamic);
  return RankedTensorType::get(sizes, elementType, encoding);
}

int64_t nn::getElementBytes(Type elementType) {
  return (elementType.getIntOrFloatBitWidth() + 7) / 8;
}

Extent nn::getByteSize(Type type) {
  return product(getShape(type)) * getElementBytes(getElementTypeOrSelf(type));
}

std::string nn::getDTypeName(Type elementType) {
  if (!isElementType(elementType)) {
    std::string text;
    llvm::raw_string_ostream(text) << elementType;
    return text;
  }
  if (elementType.isInteger(1))
    return "bool";
  if (isa<FloatType>(elementType))
    return getFloatName(elementType).str();
  return (elementType.isUnsignedInteger() ? "uint" : "int") +
         std::to_string(elementType.getIntOrFloatBitWidth());
}

Type nn::getElementType(MLIRContext *context, StringRef dtypeName) {
  Builder builder(context);
  for (const NamedFloat &entry : floatTypes)
    if (entry.name == dtypeName)
      return entry.get(context);
  SmallVector<Type, 16> types{builder.getI1Type()};
  for (unsigned width : integerWidths)
    types.append({builder.getIntegerType(width),
                  builder.getIntegerType(width, /*isSigned=*/false)});
  for (Type type : types)
    if (getDTypeName(type) == dtypeName)
      return type;
  return {};
}

std::string nn::describeType(Type type) {
  std::string dtype = getDTypeName(getElementTypeOrSelf(type));
  auto ranked = dyn_cast<RankedTensorType>(type);
  if (!ranked)
    return isa<TensorType>(type) ? dtype + " of unknown shape" : dtype;
  return dtype + " " +
         (ranked.getRank() ? formatShape(getShape(type)) : "scalar");
}

void nn::walkUsedSymbols(Operation *op, function_ref<void(StringRef)> visit) {
  auto visitAll = [&](Attribute attribute) {
    if (auto extents = dyn_cast_or_null<ExtentsAttr>(attribute))
      for (const Extent &extent : extents.getValues())
        extent.walkSymbols(visit);
  };
  if (!isa<ExtentsOp>(op))
    for (NamedAttribute attribute : op->getAttrDictionary())
      visitAll(attribute.getValue());
  for (Type type : op->getResultTypes())
    if (auto ranked = dyn_cast<RankedTensorType>(type))
      visitAll(ranked.getEncoding());
  for (Value operand : op->getOperands())
    if (auto extents = operand.getDefiningOp<ExtentsOp>())
      visitAll(extents.getValues());
}
