// Lowers scf, cf, arith, math and vector with upstream's patterns.

#include "Steps.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Transforms/DialectConversion.h"
#include "tenon/CodeGen/KernelLoops.h"
#include "tenon/Dialect/Plan/Placement.h"

namespace tenon::cpu {
#define GEN_PASS_DEF_CONVERTTOLLVM
#include "tenon/Target/CPU/Passes.h.inc"
} // namespace tenon::cpu

using namespace tenon;

static LogicalResult convertToLLVM(ModuleOp module) {
  MLIRContext *context = module.getContext();
  cpu::emitImports(module);
  codegen::mergeDuplicates(module);
  auto returnStatus = [](ImplicitLocOpBuilder &b, int status) {
    b.create<LLVM::ReturnOp>(
        b.create<LLVM::ConstantOp>(b.getI32Type(), status).getResult());
  };
  if (failed(codegen::flattenControlFlow(module, returnStatus)))
    return failure();

  LLVMTypeConverter converter(context);
  RewritePatternSet patterns(context);
  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  populateMathToLLVMConversionPatterns(converter, patterns);
  ub::populateUBToLLVMConversionPatterns(converter, patterns);
  vector::populateVectorBroadcastLoweringPatterns(patterns);
  populateVectorToLLVMConversionPatterns(converter, patterns,
                                         /*reassociateFPReductions=*/true);
  LLVMConversionTarget target(*context);
  target.addLegalOp<ModuleOp>();
  return codegen::convertFully(module, target, std::move(patterns));
}

namespace {
struct ConvertToLLVM : cpu::impl::ConvertToLLVMBase<ConvertToLLVM> {
  void runOnOperation() override {
    exec::ExecutableOp cpu =
        exec::findExecutable(getOperation(), plan::cpuDevice);
    auto code = dyn_cast_or_null<ModuleOp>(cpu ? cpu.getCode() : nullptr);
    if (!code)
      emitError(getOperation().getLoc(),
                "the module has no code; run tenon-emit-cpu-kernels first");
    if (!code || failed(convertToLLVM(code)))
      signalPassFailure();
  }
};
} // namespace
