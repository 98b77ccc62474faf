// The addresses of attention's tensors, and the steps of its online softmax.

#include "AttentionParts.h"

using namespace tenon;
using namespace tenon::cpu;

AttentionParts::AttentionParts(KernelBuilder &b, nn::AttentionOp op)
    : b(b), op(op), query(op.getHeadsShape(0)), value(op.getHeadsShape(2)),
      depth(query[3].getConstantTerm()), features(value[3].getConstantTerm()),
      group(op.getGroup().getConstantTerm()), lanes(b.target.lanes),
      pitch(llvm::divideCeilSigned(features, lanes) * lanes),
      scale(op.getScale().convertToDouble()),
      sumType(value[2].isAtMost(keyBlock * nn::sumGroupBlocks)
                  ? b.getF32Type()
                  : b.getF64Type()) {}

AttentionHead AttentionParts::locate(Expr batch, Expr head) {
  auto find = [&](Value start, const Shape &strides, int64_t members) {
    Expr offset = batch * b.extent(strides[0]);
    offset = offset + head * b.extent(strides[1] * members);
    return HeadRows{b.advance(start, offset), strides[2], strides[3],
                    members > 1 ? strides[1] : 0, strides[1] * members};
  };
  auto findOperand = [&](unsigned index, int64_t members) {
    Value operand = op.getOperand(index);
    return find(b.getInput(operand),
                op.swapLayout(index, plan::getView(operand).strides), members);
  };
  AttentionHead found{batch, head, findOperand(0, group), findOperand(1, 1),
                      findOperand(2, 1)};
  if (Value mask = op.getMask())
    found.mask = find(
        b.getInput(mask),
        plan::broadcastStrides(nn::getShape(mask), plan::getView(mask).strides,
                               {query[0], query[1], query[2], value[2]}),
        group);
  found.result = find(
      b.getOutput(),
      op.swapLayout(3, nn::getStrides(nn::getShape(op.getResult()))), group);
  return found;
}

Value AttentionParts::getKeyRow(const HeadRows &rows, Expr key, Expr column) {
  Expr offset = key * b.extent(rows.positionStride);
  return b.advance(rows.start, offset + column * b.extent(rows.columnStride));
}

Value AttentionParts::getQueryRow(const HeadRows &rows, Expr row, Expr column) {
  Value first = getKeyRow(rows, row / group, column);
  return b.advance(first, row % group * b.extent(rows.memberStride));
}

Expr AttentionParts::loadSink(const AttentionHead &head, Expr row) {
  if (!op.getSinks())
    return b.constant(b.getF32Type(), -HUGE_VAL);
  Expr first = head.number * group;
  return b.load(op.getSinks(), first + row % group);
}

/// While every score has been minus infinity, all weights are 0. A
/// subnormal weight would change nothing, and slow down each product with it.
Expr AttentionParts::weigh(Expr score, Expr largest) {
  return codegen::expOfNegative(
      b, score - largest.equals(-HUGE_VAL).select(largest.like(0), largest),
      /*flush=*/true);
}

Expr AttentionParts::dropNaN(Expr weight) {
  return op.getNanToZero() ? weight.equals(weight).select(weight, 0) : weight;
}

Expr AttentionParts::addBlock(Expr sum, Expr decay, Expr block) {
  return b.fma(sum, decay.to(sumType), block.to(sumType));
}

/// A total of 0 or NaN stands for a softmax that is NaN throughout, unless
/// there are no keys, whose sum is 0.
Expr AttentionParts::getFactor(Expr total) {
  Expr otherwise = (b.extent(value[2]) > 0)
                       .select(total.like(op.getNanToZero() ? 0 : NAN), 0);
  return (total > 0).select(total.like(1) / total, otherwise);
}
