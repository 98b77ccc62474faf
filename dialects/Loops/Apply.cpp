// The verifier, the shape rule and the lowering of loops.apply.

#include "tenon/Dialect/Loops/Loops.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "tenon/Dialect/NN/LoopBuilder.h"

using namespace tenon;
using namespace tenon::loops;

namespace {
struct Function {
  StringLiteral name;
  unsigned arity;
  nn::ElementClass accepted;
  Value (*emit)(nn::ScalarBuilder &, ValueRange);
};
} // namespace

template <typename Op>
static constexpr Function describe(unsigned arity, nn::ElementClass accepted) {
  return {Op::getOperationName(), arity, accepted,
          [](nn::ScalarBuilder &b, ValueRange values) -> Value {
            return b.create<Op>(values.front().getType(), values);
          }};
}

static const Function *findFunction(StringRef name) {
  using enum nn::ElementClass;
  static constexpr Function functions[] = {
      describe<math::Atan2Op>(2, Float),
      describe<math::CbrtOp>(1, Float),
      describe<math::CopySignOp>(2, Float),
      describe<math::CountLeadingZerosOp>(1, Integer),
      describe<math::CountTrailingZerosOp>(1, Integer),
      describe<math::CtPopOp>(1, Integer),
      describe<math::Exp2Op>(1, Float),
      describe<math::FmaOp>(3, Float),
      describe<math::Log10Op>(1, Float),
      describe<math::Log2Op>(1, Float),
      describe<math::RoundOp>(1, Float)};
  for (const Function &function : functions)
    if (function.name == name)
      return &function;
  return nullptr;
}

unsigned ApplyOp::getArity(StringRef function) {
  const Function *found = findFunction(function);
  return found ? found->arity : 0;
}

LogicalResult ApplyOp::verify() {
  unsigned arity = getArity(getFunction());
  if (arity == 0)
    return emitOpError() << "cannot apply '" << getFunction() << "'";
  if (arity != getNumOperands())
    return emitOpError() << "needs " << arity << " inputs for '"
                         << getFunction() << "', but has " << getNumOperands();
  return success();
}

LogicalResult ApplyOp::inferShapes(nn::ShapeContext &context) {
  return nn::inferElementwise(*this, context,
                              findFunction(getFunction())->accepted);
}

void ApplyOp::lower(nn::LoopBuilder &b) { nn::lowerElementwise(*this, b); }

Value ApplyOp::compute(nn::ScalarBuilder &b, ValueRange values) {
  return findFunction(getFunction())->emit(b, values);
}
