// Sees a matmul or a convolution as a GEMM.

#include "tenon/Dialect/QNN/QNN.h"
#include "tenon/Target/CPU/Gemm.h"

using namespace tenon;
using namespace tenon::cpu;

static bool isPointwise(const nn::Window &window) {
  return llvm::all_of(llvm::seq(window.rank()), [&](size_t axis) {
    return window.shape[axis] == 1 && window.strides[axis] == 1 &&
           window.padsBefore[axis] == 0 && window.padsAfter[axis] == 0;
  });
}

GemmProblem::GemmProblem(const plan::KernelOps &kernel)
    : anchor(kernel.anchor), lhs(anchor->getOperand(0)),
      rhs(anchor->getOperand(1)) {
  Shape right = nn::getShape(rhs),
        result = nn::getShape(kernel.anchor->getResult(0));
  columns = result.pop_back_val();
  rows = nn::product(result);

  auto describeConv = [&](auto conv) {
    isConv = true;
    groups = static_cast<int64_t>(conv.getGroups());
    columns = Extent::floorDiv(right[0], groups);
    depth = right[1];
    taps = nn::product(ArrayRef(right).drop_front(2)).getConstantTerm();
    if (!isPointwise(conv.getWindow()))
      window = conv.getWindow();
  };
  if (auto conv = dyn_cast<nn::ConvOp>(kernel.anchor)) {
    describeConv(conv);
    bias = conv.getBias();
    canPack = kernel.isConstant(rhs);
  } else if (auto integers = dyn_cast<qnn::ConvOp>(kernel.anchor)) {
    describeConv(integers);
  } else if (isa<qnn::BlockMatMulOp>(kernel.anchor)) {
    depth = nn::getShape(lhs).back();
  } else {
    if (auto matmul = dyn_cast<nn::MatMulOp>(kernel.anchor))
      bias = matmul.getBias();
    depth = right[right.size() - 2];
    // With one matrix on the right, the whole batch is one tall product.
    bool isBatch = nn::product(ArrayRef(right).drop_back(2)) != 1;
    canPack = !isBatch && kernel.isConstant(rhs);
    if (isBatch) {
      rows = result.pop_back_val();
      groups = nn::product(result);
    }
  }
}

SmallVector<Value> GemmProblem::getParts() const {
  if (auto concat = lhs.getDefiningOp<nn::ConcatOp>())
    return concat->getOperands();
  return {lhs};
}

bool GemmProblem::canStage() const {
  return depth.isStatic() && llvm::all_of(getParts(), [&](Value part) {
           return (part == lhs || nn::getShape(part).back().isStatic()) &&
                  plan::getView(part).strides.back() == 1;
         });
}
