// Counts a kernel's arithmetic and bytes from the shapes of its ops.

#include "Work.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tenon/Dialect/QNN/QNN.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace tenon;
using nn::Extent;
using nn::getShape;

static Extent countResults(Operation *op) {
  return nn::product(getShape(op->getResult(0)));
}

static Extent countMultiplyAdds(Operation *any) {
  return llvm::TypeSwitch<Operation *, Extent>(any)
      .Case<nn::MatMulOp, qnn::MatMulOp, qnn::BlockMatMulOp>([](Operation *op) {
        return countResults(op) * getShape(op->getOperand(0)).back();
      })
      .Case<nn::ConvOp, qnn::ConvOp>([](Operation *op) {
        nn::Shape filters = getShape(op->getOperand(1));
        return countResults(op) * nn::product(ArrayRef(filters).drop_front());
      })
      .Case([](nn::AttentionOp op) {
        Extent keys = op.swapLayout(1, getShape(op.getKey()))[2];
        return (nn::product(getShape(op.getQuery())) + countResults(op)) * keys;
      })
      .Default([](Operation *) { return Extent(0); });
}

/// A gather or a slice reads only what it gives.
static Extent countBytesRead(BlockArgument input) {
  Extent picked = 0;
  for (OpOperand &use : input.getUses()) {
    if (!isa<nn::GatherElementsOp, nn::GatherOp, nn::SliceOp>(use.getOwner()) ||
        use.getOperandNumber() != 0)
      return nn::getByteSize(input.getType());
    picked = picked + nn::getByteSize(use.getOwner()->getResult(0).getType());
  }
  return picked;
}

codegen::Work codegen::countWork(plan::KernelOp kernel) {
  Extent operations = 0, bytes = 0;
  for (Operation &op : *kernel.getBody())
    operations = operations + 2 * countMultiplyAdds(&op);
  for (BlockArgument input : kernel.getBody()->getArguments())
    bytes = bytes + countBytesRead(input);
  for (Type result : kernel.getResultTypes())
    bytes = bytes + nn::getByteSize(result);
  return {operations.isValid() ? operations : 0, bytes.isValid() ? bytes : 0};
}

/// Counts each dynamic factor as 16.
static double estimate(const Extent &count) {
  auto sum = static_cast<double>(count.getConstantTerm());
  for (const Extent::Term &term : count.getTerms())
    sum += std::abs(static_cast<double>(term.coefficient)) *
           std::pow(16, term.factors.size());
  return sum;
}

bool codegen::areBrief(ArrayRef<plan::KernelOp> kernels) {
  // Unoptimized loops take about a nanosecond more for each operation or byte,
  // and LLVM takes 10 ms more for each kernel that it optimizes.
  constexpr double launch = 1 << 12, most = 1 << 24;
  double steps = 0;
  for (plan::KernelOp kernel : kernels) {
    // Any other may be in a loop.
    auto graph = dyn_cast<func::FuncOp>(kernel->getParentOp());
    if (!graph || graph.getName() != nn::mainFunctionName)
      return false;
    Work work = countWork(kernel);
    steps += launch + estimate(work.operations) + estimate(work.bytes);
    if (steps > most)
      return false;
  }
  return true;
}
