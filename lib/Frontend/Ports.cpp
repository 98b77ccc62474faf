// Splits a declared sequence, optional, map or tensor of strings into tensors.

#include "Ports.h"

using namespace tenon;

using Dimensions = std::vector<Dimension>;

std::string tenon::getPartName(StringRef name, StringRef role) {
  bool isLast = role != "presence" && role != "shapes" && role != "keys";
  return (isLast ? name : name + ":" + role).str();
}

ValueKind tenon::getDeclaredKind(const DeclaredTensor &value) {
  if (!value.keyType.empty())
    return {.isMap = true};
  return {value.isOptional, value.isSequence, value.dtype == "string"};
}

static TensorSignature makePort(StringRef dtype,
                                const std::optional<Dimensions> &shape) {
  bool isText = dtype == "string";
  TensorSignature port{.dtype = isText ? "uint8" : dtype.str(),
                       .hasRank = shape.has_value()};
  for (const auto &[size, name] : shape.value_or(Dimensions()))
    port.shape.push_back({size.value_or(-1), name});
  if (shape && isText)
    port.shape.emplace_back();
  return port;
}

static TensorSignature makePart(const DeclaredTensor &value, StringRef role) {
  if (role == "presence")
    return makePort("bool", Dimensions());
  if (role == "shapes")
    return makePort("int64", Dimensions(2));
  if (role == "keys")
    return makePort(value.keyType, value.shape);
  if (value.isSequence)
    return makePort(value.dtype, Dimensions(role == "values" ? 2 : 1));
  TensorSignature port = makePort(value.dtype, value.shape);
  // An empty optional says nothing of the extents of other inputs.
  if (value.isOptional)
    for (SignatureDimension &extent : port.shape)
      extent.name.clear();
  return port;
}

std::vector<TensorSignature> tenon::getPorts(const DeclaredTensor &value) {
  std::vector<TensorSignature> ports;
  for (StringRef role : getDeclaredKind(value).getPartRoles()) {
    TensorSignature &port = ports.emplace_back(makePart(value, role));
    port.name = getPartName(value.name, role);
    port.part = role;
  }
  return ports;
}

DeclaredTensor tenon::declarePort(const TensorSignature &port) {
  DeclaredTensor tensor{port.name, port.dtype};
  if (!port.hasRank)
    return tensor;
  Dimensions &shape = tensor.shape.emplace();
  for (const auto &[size, name] : port.shape)
    shape.push_back({size < 0 ? std::nullopt : std::optional(size), name});
  return tensor;
}
