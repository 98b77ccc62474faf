#include "Declarations.h"

#include "Ops.h"
#include "tenon/Support/DataTypes.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

static Dimension readDimension(const onnx::TensorShapeProto::Dimension &proto) {
  if (proto.has_dim_value() && proto.dim_value() >= 0)
    return {proto.dim_value()};
  // Some exporters write these for "unknown", on extents that differ.
  if (llvm::is_contained<StringRef>({"?", "-1", "None"}, proto.dim_param()))
    return {};
  return {std::nullopt, proto.dim_param()};
}

/// The types of keys and values are those that the ops on maps take.
static DeclaredTensor readMap(DeclaredTensor map,
                              const onnx::TypeProto::Map &type) {
  using Code = onnx::TensorProto;
  int32_t key = type.key_type(),
          value = type.value_type().tensor_type().elem_type();
  if (map.isOptional)
    return {map.name, "optional map"};
  map.keyType = getDataTypeName(key);
  map.dtype = getDataTypeName(value);
  if (!llvm::is_contained({Code::INT64, Code::STRING}, key) ||
      !llvm::is_contained(
          {Code::FLOAT, Code::DOUBLE, Code::INT64, Code::STRING}, value))
    return {map.name,
            joinText("map from ", map.keyType, " to ",
                     value ? map.dtype : "other values than tensors")};
  map.shape.emplace(1);
  return map;
}

static DeclaredTensor readType(StringRef name, const onnx::TypeProto &outer) {
  DeclaredTensor tensor{name};
  const onnx::TypeProto *inner = &outer;
  tensor.isOptional = inner->has_optional_type();
  if (tensor.isOptional)
    inner = &inner->optional_type().elem_type();
  tensor.isSequence = inner->has_sequence_type();
  if (tensor.isSequence)
    inner = &inner->sequence_type().elem_type();
  switch (inner->value_case()) {
  case onnx::TypeProto::kTensorType:
    break;
  case onnx::TypeProto::kSequenceType:
    return {name, "sequence of sequences"};
  case onnx::TypeProto::kMapType:
    return readMap(tensor, inner->map_type());
  case onnx::TypeProto::kOptionalType:
    return {name, "nested optional"};
  case onnx::TypeProto::kSparseTensorType:
    return {name, "sparse tensor"};
  default:
    return tensor;
  }
  const onnx::TypeProto::Tensor &type = inner->tensor_type();
  if (type.elem_type() != onnx::TensorProto::UNDEFINED)
    tensor.dtype = getDataTypeName(type.elem_type());
  if (tensor.isSequence && tensor.dtype == "string")
    return {name, "sequence of strings"};
  if (type.has_shape())
    llvm::append_range(tensor.shape.emplace(),
                       llvm::map_range(type.shape().dim(), readDimension));
  return tensor;
}

DeclaredTensor
onnx_frontend::readDeclaration(const onnx::ValueInfoProto &info) {
  return readType(info.name(), info.type());
}

Result<Attribute>
onnx_frontend::readTypeAttribute(MLIRContext *context,
                                 const onnx::TypeProto &proto) {
  DeclaredTensor declared = readType("", proto);
  if (!declared.keyType.empty())
    return Failure("a map is not supported here");
  Type element = nn::getElementType(context, declared.dtype);
  if (!element)
    return Failure("the type ", declared.dtype, " is not supported");
  Type type = UnrankedTensorType::get(element);
  if (declared.shape) {
    SmallVector<int64_t> sizes;
    for (const Dimension &dimension : *declared.shape)
      sizes.push_back(dimension.size.value_or(ShapedType::kDynamic));
    type = RankedTensorType::get(sizes, element);
  }
  return Attribute(TypeAttr::get(
      declared.isSequence ? TupleType::get(context, TypeRange(type)) : type));
}
