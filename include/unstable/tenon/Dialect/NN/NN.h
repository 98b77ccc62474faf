// The nn dialect.

#ifndef TENON_DIALECT_NN_NN_H
#define TENON_DIALECT_NN_NN_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "tenon/Dialect/NN/Constants.h"
#include "tenon/Dialect/NN/ShapeInference.h"
#include "tenon/Dialect/NN/Window.h"
#include "tenon/Dialect/Tenon/Tenon.h"

#include <functional>

namespace tenon::nn {
class Expr;
class LoopBuilder;
class ScalarBuilder;
namespace detail {
struct ExtentsAttrStorage;
} // namespace detail

/// The function that is the model.
constexpr StringLiteral mainFunctionName = "main";

/// The fusion that joins elementwise ops, where no other has a name for it.
constexpr StringLiteral elementwiseFusion = "ElementwiseFusion";
} // namespace tenon::nn

#include "tenon/Dialect/NN/NNDialect.h.inc"
#include "tenon/Dialect/NN/NNEnums.h.inc"
#include "tenon/Dialect/NN/NNInterfaces.h.inc"

#define GET_ATTRDEF_CLASSES
#include "tenon/Dialect/NN/NNAttributes.h.inc"

#define GET_OP_CLASSES
#include "tenon/Dialect/NN/NNOps.h.inc"

namespace tenon::nn {

/// The attribute that holds the source name of an argument or result of
/// `@main`.
constexpr StringLiteral nameAttrName = NNDialect::NameAttrHelper::getNameStr();

// The shared halves of every elementwise op.
LogicalResult inferElementwise(Operation *op, ShapeContext &context,
                               ElementClass accepted);
void lowerElementwise(Operation *op, LoopBuilder &builder);
OpFoldResult foldElementwise(Operation *op);

/// Whether the op's kernel checks its data, and so may end a run.
bool canFail(Operation *op);

/// Calls `visit` on each symbol in the op's own attributes and result types,
/// and in the `nn.extents` values that it reads.
void walkUsedSymbols(Operation *op, function_ref<void(StringRef)> visit);

} // namespace tenon::nn

#endif // TENON_DIALECT_NN_NN_H
