// Passes that damage a model, or change it legally, for the tests of the gates.
// Only tenon-opt has them.

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"
#include "tenon/Dialect/Plan/Plan.h"
#include "tenon/Support/Origin.h"

using namespace tenon;

namespace tenon {
void registerTestPasses();
} // namespace tenon

namespace {
struct Edit {
  const char *name, *description;
  /// `op` is the outermost op of the chosen node. An error fails the pass.
  void (*apply)(func::FuncOp main, Operation *op);
};

class EditPass : public PassWrapper<EditPass, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(EditPass)

  explicit EditPass(const Edit &edit) : edit(edit) {}
  EditPass(const EditPass &other) : PassWrapper(other), edit(other.edit) {}

  StringRef getArgument() const override { return edit.name; }
  StringRef getDescription() const override { return edit.description; }

  void runOnOperation() override {
    auto main = getOperation().lookupSymbol<func::FuncOp>(nn::mainFunctionName);
    for (Operation &op : main.getOps())
      for (const Origin &origin : getOrigins(op.getLoc()))
        if (origin.name == node)
          return edit.apply(main, &op);
    emitError(main.getLoc()) << "there is no node '" << node << "'";
    signalPassFailure();
  }

private:
  const Edit &edit;
  Option<std::string> node{*this, "node", llvm::cl::desc("The node to edit")};
};
} // namespace

/// Keeps the IR valid after a change to the returned values.
static void updateSignature(func::FuncOp main) {
  main.setType(
      FunctionType::get(main.getContext(), main.front().getArgumentTypes(),
                        main.front().getTerminator()->getOperandTypes()));
}

static void breakShape(func::FuncOp main, Operation *op) {
  Value result = op->getResult(0);
  nn::Shape shape = nn::getShape(result);
  shape.back() = shape.back() + 1;
  result.setType(nn::getTensorType(shape, getElementTypeOrSelf(result)));
  updateSignature(main);
}

static void dropOutput(func::FuncOp main, Operation *op) {
  OpOperand &use = *op->getResult(0).use_begin();
  unsigned index = use.getOperandNumber();
  use.getOwner()->eraseOperand(index);
  (void)main.eraseResult(index);
}

static void bypass(func::FuncOp main, Operation *op) {
  op->getResult(0).replaceAllUsesWith(op->getOperand(0));
  op->erase();
  updateSignature(main);
}

static void editData(func::FuncOp, Operation *op) {
  auto resource = cast<DenseResourceElementsAttr>(
      op->getOperand(0).getDefiningOp<nn::ConstantOp>().getValue());
  AsmResourceBlob *blob = resource.getRawHandle().getBlob();
  *blob = HeapAsmResourceBlob::allocateAndCopyWithAlign(
      blob->getData(), blob->getDataAlignment());
  ++blob->getMutableData().front();
}

static void makeUnlowerable(func::FuncOp, Operation *op) {
  OpBuilder builder(op);
  op->setOperand(
      0, builder
             .create<UnrealizedConversionCastOp>(
                 op->getLoc(), op->getOperand(0).getType(), op->getOperand(0))
             .getResult(0));
}

static void swapOperands(Operation *op) {
  Value first = op->getOperand(0);
  op->setOperand(0, op->getOperand(1));
  op->setOperand(1, first);
}

static constexpr Edit edits[] = {
    {"test-break-shape", "Lengthens the last axis of a node's result",
     breakShape},
    {"test-drop-output", "Removes the output that a node computes", dropOutput},
    {"test-erase", "Replaces a node by its first operand", bypass},
    {"test-edit-data", "Changes the resource that a node reads", editData},
    {"test-add-cast", "Puts an op that has no lowering before a node",
     makeUnlowerable},
    {"test-invalid-ir", "Makes a node read its own result",
     [](func::FuncOp, Operation *op) { op->setOperand(0, op->getResult(0)); }},
    {"test-rename-input", "Renames the first input",
     [](func::FuncOp main, Operation *) {
       main.setArgAttr(0, nn::nameAttrName,
                       StringAttr::get(main.getContext(), "renamed"));
     }},
    {"test-duplicate", "Adds a copy of a node",
     [](func::FuncOp, Operation *op) {
       OpBuilder builder(op);
       builder.clone(*op);
     }},
    {"test-move", "Moves a node before the op that precedes it",
     [](func::FuncOp, Operation *op) { op->moveBefore(op->getPrevNode()); }},
    {"test-swap-operands", "Swaps a node's first two operands",
     [](func::FuncOp, Operation *op) { swapOperands(op); }},
    {"test-edit-body", "Swaps the operands of a kernel's anchor",
     [](func::FuncOp, Operation *op) {
       swapOperands(cast<plan::KernelOp>(op).getAnchor());
     }},
    {"test-rename-kernel", "Renames a node's kernel",
     [](func::FuncOp, Operation *op) {
       cast<plan::KernelOp>(op).setName("renamed");
     }},
    {"test-next-stream", "Moves a node's kernel to the next stream",
     [](func::FuncOp, Operation *op) {
       auto kernel = cast<plan::KernelOp>(op);
       kernel.setStream(kernel.getStream() + 1);
     }},
    {"test-overlap-slots", "Puts every buffer at the start of the arena",
     [](func::FuncOp main, Operation *) {
       for (auto slot : main.getOps<plan::SlotOp>())
         slot.setOffsetAttr(
             nn::ExtentsAttr::get(main.getContext(), nn::Extent(0)));
     }},
    {"test-fail", "Reports an error at a node",
     [](func::FuncOp, Operation *op) {
       emitError(op->getLoc(), "the pass does not like it");
     }},
};

void tenon::registerTestPasses() {
  for (const Edit &edit : edits)
    registerPass([&edit] { return std::make_unique<EditPass>(edit); });
}
