// Tensor types with symbolic extents.

#ifndef TENON_DIALECT_NN_TYPES_H
#define TENON_DIALECT_NN_TYPES_H

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Value.h"
#include "tenon/Dialect/NN/Extent.h"

namespace tenon::nn {

/// The types that docs/types.md lists. i1 is bool, and the other signless
/// integers are signed.
bool isElementType(Type type);
/// Whether `type` is a tensor, ranked or not, of such elements.
bool isTensor(Type type);

/// Whether `type` is a ranked tensor with an extent for each `?`.
bool hasKnownShape(Type type);
inline bool hasKnownShape(Value value) {
  return hasKnownShape(value.getType());
}

/// The extents of a ranked tensor. A `?` that has none is invalid.
Shape getShape(Type type);
inline Shape getShape(Value value) { return getShape(value.getType()); }

RankedTensorType getTensorType(ArrayRef<Extent> shape, Type elementType);

/// The bytes that one element takes in memory; a narrower one takes one.
int64_t getElementBytes(Type elementType);
/// The bytes that a tensor of known shape takes.
Extent getByteSize(Type type);

/// NumPy's name for an element type, such as "float32".
std::string getDTypeName(Type elementType);
/// The element type of that name, or null.
Type getElementType(MLIRContext *context, StringRef dtypeName);
/// A tensor type in the user's terms, such as "float32 1x3x224x224".
std::string describeType(Type type);

} // namespace tenon::nn

#endif // TENON_DIALECT_NN_TYPES_H
