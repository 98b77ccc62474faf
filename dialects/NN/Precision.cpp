// Reads and spells the precision of an op.

#include "tenon/Dialect/NN/Precision.h"

using namespace tenon;
using namespace tenon::nn;

std::optional<Precision> nn::parsePrecision(StringRef name) {
  const auto *found = llvm::find(precisionNames, name);
  if (found == std::end(precisionNames))
    return std::nullopt;
  return static_cast<Precision>(found - precisionNames);
}

Precision nn::getPrecision(Operation *op) {
  if (StringRef name = op->getName().getStringRef();
      name == "qnn.matmul" || name == "qnn.conv")
    return Precision::Int8;
  auto name = op->getAttrOfType<StringAttr>(precisionAttrName);
  return parsePrecision(name ? name.getValue() : "")
      .value_or(Precision::Float32);
}

std::string nn::addPrecision(StringRef name, Operation *op) {
  Precision precision = getPrecision(op);
  return precision == Precision::Float32
             ? name.str()
             : (name + ":" + getName(precision)).str();
}
