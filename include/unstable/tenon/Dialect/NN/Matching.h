// The small patterns that fusions and other rewrites of `nn` are made of.

#ifndef TENON_DIALECT_NN_MATCHING_H
#define TENON_DIALECT_NN_MATCHING_H

#include "tenon/Dialect/NN/NN.h"

#include <array>

namespace tenon {

/// The two operands of a commutative op, in either order.
inline std::array<std::pair<Value, Value>, 2> bothOrders(Operation *op) {
  Value lhs = op->getOperand(0), rhs = op->getOperand(1);
  return {{{lhs, rhs}, {rhs, lhs}}};
}

/// The op that uses `value`, if it is an `Op` and nothing else does.
template <typename Op = Operation *>
Op getSoleUser(Value value) {
  Operation *user = value.hasOneUse() ? *value.user_begin() : nullptr;
  if constexpr (std::is_pointer_v<Op>)
    return user;
  else
    return dyn_cast_or_null<Op>(user);
}

/// If `op` is one of the commutative `Ops` on a constant and on a tensor whose
/// type it keeps, that tensor and that constant. Otherwise both are null.
template <typename... Ops>
std::pair<Value, Value> matchWithConstant(Operation *op) {
  if (isa_and_present<Ops...>(op))
    for (auto [tensor, constant] : bothOrders(op))
      if (nn::getConstant(constant) &&
          tensor.getType() == op->getResult(0).getType())
        return {tensor, constant};
  return {};
}

/// The input of `op`, if it is an activation function or one side of a clamp.
inline Value matchActivation(Operation *op) {
  if (isa_and_present<nn::ReluOp, nn::SigmoidOp, nn::TanhOp, nn::GeluOp,
                      nn::GeluTanhOp>(op))
    return op->getOperand(0);
  auto [input, bound] = matchWithConstant<nn::MaxOp, nn::MinOp>(op);
  return input && nn::getConstant(bound).getNumElements() == 1 &&
                 nn::getFloatSplat(bound)
             ? input
             : Value();
}

} // namespace tenon

#endif // TENON_DIALECT_NN_MATCHING_H
