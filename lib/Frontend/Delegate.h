// Lets the parsers of other formats build an op that ONNX defines too.

#ifndef TENON_FRONTEND_DELEGATE_H
#define TENON_FRONTEND_DELEGATE_H

#include "tenon/Dialect/NN/TensorExpr.h"
#include "tenon/Registry/Node.h"

namespace tenon {

/// A standard ONNX op, built by Tenon's own parser as a part of `node`, which
/// errors name. Attributes that are not set have ONNX's defaults.
///
///     OnnxOp(node, "Pad").setString("mode", "reflect").apply({x, pads})
///
/// Its code is in the library TenonONNX.
class OnnxOp {
public:
  /// `std::nullopt` leaves an optional input out. A null value stands for an
  /// earlier error, and gives null with no further one.
  using Inputs = ArrayRef<std::optional<Value>>;

  OnnxOp(Node &node, StringRef opType, int64_t opset = 22)
      : node(node), builder(node.getGraph().getBuilder()), opType(opType),
        opset(opset) {}

  OnnxOp &set(StringRef name, Attribute value) {
    attributes.set(name, value);
    return *this;
  }
  OnnxOp &setInt(StringRef name, int64_t value) {
    return set(name, builder.getI64IntegerAttr(value));
  }
  OnnxOp &setInts(StringRef name, ArrayRef<int64_t> values) {
    return set(name, builder.getDenseI64ArrayAttr(values));
  }
  OnnxOp &setFloat(StringRef name, double value) {
    return set(name, builder.getF64FloatAttr(value));
  }
  OnnxOp &setString(StringRef name, StringRef value) {
    return set(name, builder.getStringAttr(value));
  }

  /// Gives the first output, or null after an error. No schema checks the node,
  /// so the caller must pass every required input.
  nn::TensorExpr apply(Inputs inputs);
  FailureOr<SmallVector<Value>> apply(Inputs inputs, size_t numOutputs);

private:
  Node &node;
  Builder builder;
  StringRef opType;
  int64_t opset;
  NamedAttrList attributes;
};

} // namespace tenon

#endif // TENON_FRONTEND_DELEGATE_H
