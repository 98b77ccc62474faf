// Which epilogues and views the kernels of the nn ops take.

#include "tenon/Dialect/NN/KernelTraits.h"

#include "tenon/Dialect/NN/LongSum.h"

using namespace tenon;
using namespace tenon::nn;

StringRef ConvOp::getEpilogueFusion(bool isResidual) {
  return getConvFusion(isResidual);
}

StringRef MatMulOp::getEpilogueFusion(bool isResidual) {
  return getMatMulFusion(isResidual);
}

bool nn::hasLongRows(Value tensor) {
  constexpr int64_t widestVector = 16;
  return !getShape(tensor).back().isAtMost(widestVector - 1);
}

bool nn::hasShortDepth(Value matrix) {
  Extent depth = getShape(matrix).end()[-2];
  return depth.isStatic() && depth.isAtMost(sumBlockTerms * sumGroupBlocks);
}

bool ConvOp::readsViewWell(unsigned operand, bool hasWholeRows) {
  return operand == 0 && getChannelsLast() &&
         getElementTypeOrSelf(getType()).isF32() && getConstant(getWeights()) &&
         (hasWholeRows || (getGroups() == 1 &&
                           getShape(getInput()).back().isAtMost(shallowDepth)));
}

bool MatMulOp::readsViewWell(unsigned operand, bool hasWholeRows) {
  if (operand == 1)
    return hasWholeRows || hasShortDepth(getRhs());
  return operand == 0 && hasWholeRows;
}

bool AttentionOp::readsViewWell(unsigned operand, bool hasWholeRows) {
  return hasWholeRows && operand < (getMask() ? 4U : 3U);
}

bool ConcatOp::readsViewWell(unsigned operand, bool hasWholeRows) {
  return hasWholeRows && hasLongRows(getOperand(operand));
}
