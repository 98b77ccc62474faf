// Making and reading the values that are known at compile time.

#ifndef TENON_DIALECT_NN_CONSTANTS_H
#define TENON_DIALECT_NN_CONSTANTS_H

#include "mlir/IR/AsmState.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/OpDefinition.h"
#include "tenon/Dialect/NN/Types.h"

namespace tenon::nn {

/// Copies row-major `bytes`, with one byte per bool, into an attribute: a dense
/// one if they are few, else a resource.
ElementsAttr makeElements(RankedTensorType type, ArrayRef<char> bytes);
/// As above, but a resource takes over `blob` with no copy.
ElementsAttr makeElements(RankedTensorType type, AsmResourceBlob blob);

/// The value of an `nn.constant`, seen through reshapes, or null. Its shape is
/// that of the constant, which may differ from that of `value`.
ElementsAttr getConstant(Value value);

/// The row-major bytes of a constant, with one byte per bool. They may not be
/// aligned, and may be freed once the module no longer has the constant.
ArrayRef<char> getBytes(ElementsAttr elements);

/// The one value that every element of a small float constant has.
std::optional<double> getFloatSplat(Value value);

/// The elements of a small integer or bool tensor, if each is a constant or an
/// expression of symbols.
std::optional<Shape> getSymbolicValues(Value value);

/// What a folder returns for such elements, or null if `type` cannot hold them.
OpFoldResult foldToSymbolicValues(Type type, ArrayRef<Extent> values);

} // namespace tenon::nn

#endif // TENON_DIALECT_NN_CONSTANTS_H
