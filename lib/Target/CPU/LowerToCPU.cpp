// The pass that picks and emits the code for each kernel, once per distinct
// one.

#include "ElementMap.h"
#include "Lowering.h"
#include "QuantizedKernels.h"
#include "TunedKernels.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Pass/Pass.h"
#include "tenon/CodeGen/CodeGen.h"
#include "tenon/CodeGen/Plain.h"
#include "tenon/CodeGen/Summary.h"
#include "tenon/Support/Origin.h"

#include <map>

namespace tenon {
#define GEN_PASS_DECL
#define GEN_PASS_DEF_LOWERTOCPU

#include "tenon/CodeGen/Passes.h.inc"
} // namespace tenon

using namespace tenon;
using namespace tenon::cpu;

static bool emitTuned(KernelBuilder &b) {
  auto hasElements = [](Type type) {
    return nn::product(nn::getShape(type)) != 0;
  };
  if (b.anchor->getNumResults() != 1 || !ElementMap::canVectorize(b) ||
      !llvm::all_of(b.anchor->getOperandTypes(), hasElements) ||
      !hasElements(b.anchor->getResult(0).getType()))
    return false;
  return emitMap(b) || emitMovement(b) || emitQuantized(b) ||
         (getElementTypeOrSelf(b.anchor->getResult(0)).isF32() &&
          (emitSeparable(b) || emitWindow(b) || emitWinograd(b) ||
           emitGemm(b) || emitAttention(b) || emitRows(b)));
}

static KernelCode emitKernel(plan::KernelOp kernel, size_t number,
                             const Target &target, bool tuned, Tuning tuning) {
  std::string name = "kernel" + std::to_string(number) + "_" +
                     kernel.getAnchor()->getName().stripDialect().str();
  KernelBuilder b(kernel->getParentOfType<ModuleOp>(), name, kernel, target,
                  tuning);
  // Plain loops can read views, and nothing else of a prologue.
  bool needsTuned = !llvm::all_of(b.prologue, plan::isViewOp);
  tuned &= !b.anchor->hasAttr(plainAttrName);
  bool isDone = (tuned || needsTuned) && emitTuned(b);
  if (!isDone && needsTuned)
    b.parallel(1, 1, [&](Expr) {
      b.check(b.constant(b.getI1Type(), 0), "no kernel fits its prologue");
    });
  else if (!isDone)
    cast<nn::PlainLowering>(b.anchor).lower(b);
  KernelCode code = b.finish();
  expandFloatMath(b, code.function, b.getVectorType());
  return code;
}

/// Checks what the emitters rely on, for IR that no gate has seen.
static LogicalResult checkLowerable(func::FuncOp graph) {
  auto isKnown = [](Type type) {
    return nn::isTensor(type) && nn::hasKnownShape(type);
  };
  if (!llvm::all_of(graph.getArgumentTypes(), isKnown))
    return emitError(graph.getLoc(), "the shape of an input is not known");
  WalkResult result = graph.getBody().walk<WalkOrder::PreOrder>(
      [&](Operation *op) -> WalkResult {
        nn::ShapeContext shapes = nn::runShapeRule(op);
        if (!shapes.getStatus() ||
            !llvm::all_of(op->getResultTypes(), isKnown) ||
            !llvm::equal(shapes.getResults(), op->getResultTypes()))
          return emitNodeError(op) << "its shapes have not been inferred";
        auto kernel = dyn_cast<plan::KernelOp>(op);
        if (kernel && !isa<nn::PlainLowering, nn::CustomOp>(kernel.getAnchor()))
          return emitNodeError(kernel.getAnchor()) << "it has no lowering";
        if (kernel && isa<nn::ScatterOp, nn::ArgsortOp>(kernel.getAnchor()) &&
            !kernel.getEpilogue().empty())
          return emitNodeError(kernel.getAnchor())
                 << "it reads its own result, so it cannot have an epilogue";
        // The regions of such an op hold scalar code, which its lowering emits.
        return isa<nn::PlainLowering>(op) ? WalkResult::skip()
                                          : WalkResult::advance();
      });
  return failure(result.wasInterrupted());
}

namespace {
struct LowerToCPUPass : tenon::impl::LowerToCPUBase<LowerToCPUPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    if (!splitTarget(target).device.empty())
      accel::addDependentDialects(registry);
  }

  void runOnOperation() override {
    if (failed(lower(getOperation())))
      signalPassFailure();
  }

  LogicalResult lower(ModuleOp module) {
    llvm::Expected<const Target &> machine = findTarget(target);
    if (!machine)
      return emitError(module.getLoc(), llvm::toString(machine.takeError()));
    auto main = module.lookupSymbol<func::FuncOp>(nn::mainFunctionName);
    if (!main || !main.getBody().hasOneBlock())
      return emitError(module.getLoc(),
                       "the module needs a function @main of one block");
    auto graphs = llvm::to_vector(module.getOps<func::FuncOp>());
    for (func::FuncOp graph : graphs)
      if (failed(checkLowerable(graph)))
        return failure();

    std::map<std::vector<uintptr_t>, KernelCode> codes;
    DenseMap<Operation *, const KernelCode *> codeOf;
    auto getCode = [&](plan::KernelOp kernel) -> const KernelCode & {
      auto [entry, isNew] = codes.try_emplace(codegen::getKey(kernel));
      if (isNew)
        entry->second = emitKernel(kernel, codes.size() - 1, *machine, tuned,
                                   {*schedules, trial});
      return *(codeOf[kernel] = &entry->second);
    };
    codegen::WeightSegment weights;
    codegen::DeviceProgram device;
    if (failed(device.generate(module, splitTarget(target).device, tuned)) ||
        failed(emitHostCode(main, getCode, weights, device)))
      return failure();
    if (trial >= 0) {
      Builder builder(module);
      SmallVector<Attribute> lists;
      for (plan::KernelOp kernel : codegen::getKernels(module)) {
        SmallVector<StringRef> list;
        if (const KernelCode *code = codeOf.lookup(kernel))
          llvm::append_range(list, code->schedules);
        lists.push_back(builder.getStrArrayAttr(list));
      }
      module->setAttr(schedulesAttrName, builder.getArrayAttr(lists));
    }
    std::string name = machine->name.str();
    if (!device.kind.empty())
      name = device.kind.str() + (device.kind == target ? "" : "+" + name);
    int64_t scratchBytes = 0;
    for (const KernelCode &code : llvm::make_second_range(codes))
      scratchBytes = std::max(scratchBytes, code.scratchBytes);
    codegen::writeManifest(main, weights, device, name, tuned, scratchBytes);
    codegen::writeSummary(module);
    for (func::FuncOp graph : graphs)
      graph.erase();
    emitImports(module);
    return convertToLLVM(module);
  }
};
} // namespace

void tenon::registerCodeGenPasses() {
  registerPass([] { return createLowerToCPU(); });
}
