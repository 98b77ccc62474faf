// The qnn dialect, and how its products are built.

#include "tenon/Dialect/QNN/QNN.h"

#include "tenon/Dialect/NN/GraphBuilder.h"

using namespace tenon;
using namespace tenon::qnn;

#include "tenon/Dialect/QNN/QNNDialect.cpp.inc"

#define GET_OP_CLASSES
#include "tenon/Dialect/QNN/QNNOps.cpp.inc"

void QNNDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "tenon/Dialect/QNN/QNNOps.cpp.inc"
      >();
}

bool qnn::isCodeType(Type element) {
  auto integer = dyn_cast_or_null<IntegerType>(element);
  return integer && integer.getWidth() > 1 && integer.getWidth() <= 16;
}

bool qnn::isWeight(Value value) {
  while (isa_and_present<nn::TransposeOp, nn::ReshapeOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return nn::getConstant(value) != nullptr;
}

static bool isAllZero(Value value) {
  ElementsAttr elements = nn::getConstant(value);
  return elements &&
         llvm::all_of(nn::getBytes(elements), [](char byte) { return !byte; });
}

static Value build(nn::GraphBuilder &graph, StringRef name,
                   const IntegerProduct &p,
                   ArrayRef<NamedAttribute> attributes) {
  if (!p.input || !p.weights || !p.inputZero || !p.weightsZero)
    return {};
  auto asList = [&](Value value) {
    nn::Extent count = nn::product(nn::getShape(value));
    return count == 1 ? graph.reshape(value, {})
                      : graph.reshape(value, {count});
  };
  SmallVector<Value> operands{
      p.input, p.weights, graph.reshape(p.inputZero, {}),
      p.bias ? asList(p.bias)
             : graph.scalar(0, graph.getBuilder().getI32Type())};
  // Without one, a kernel need not sum the rows of its input.
  if (!isAllZero(p.weightsZero))
    operands.push_back(asList(p.weightsZero));
  return graph.create(name, operands, attributes);
}

Value IntegerProduct::buildMatMul(nn::GraphBuilder &graph) const {
  return build(graph, MatMulOp::getOperationName(), *this, {});
}

Value IntegerProduct::buildConv(nn::GraphBuilder &graph,
                                ArrayRef<NamedAttribute> attributes) const {
  return build(graph, ConvOp::getOperationName(), *this, attributes);
}
