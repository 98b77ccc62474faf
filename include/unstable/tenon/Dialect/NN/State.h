// How `@main` holds the tensors that a session keeps between runs.

#ifndef TENON_DIALECT_NN_STATE_H
#define TENON_DIALECT_NN_STATE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tenon/Dialect/NN/NN.h"

namespace tenon::nn {

constexpr StringLiteral stateAttrName =
                            NNDialect::StateAttrHelper::getNameStr(),
                        initialAttrName =
                            NNDialect::InitialAttrHelper::getNameStr();

/// The states are that many last arguments, and as many last results.
int64_t countStates(func::FuncOp function);

inline int64_t getFirstStateArgument(func::FuncOp function) {
  return function.getNumArguments() - countStates(function);
}
inline int64_t getFirstStateResult(func::FuncOp function) {
  return function.getNumResults() - countStates(function);
}

/// Leaves the states as ordinary inputs and outputs.
void exposeStates(func::FuncOp function);

/// For `nn.state` and `nn.initial`, on an argument or a result of `function`.
LogicalResult verifyStateAttribute(Operation *function,
                                   NamedAttribute attribute);

} // namespace tenon::nn

#endif // TENON_DIALECT_NN_STATE_H
