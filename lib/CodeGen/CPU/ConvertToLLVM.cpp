// Lowers scf, cf, arith, math and vector with upstream's patterns.

#include "Lowering.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace tenon;

static LogicalResult removeStructuredLoops(ModuleOp module) {
  ConversionTarget target(*module.getContext());
  target.addIllegalDialect<scf::SCFDialect>();
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  RewritePatternSet patterns(module.getContext());
  populateSCFToControlFlowConversionPatterns(patterns);
  return applyPartialConversion(module, target, std::move(patterns));
}

/// Makes a kernel's check return the status that its message spells.
static void returnStatusOnFailure(cf::AssertOp check) {
  int status = 0;
  (void)check.getMsg().getAsInteger(10, status);
  Block *before = check->getBlock(), *after = before->splitBlock(check);
  ImplicitLocOpBuilder b(check.getLoc(), check.getContext());
  Block *failure = b.createBlock(after);
  b.create<LLVM::ReturnOp>(
      b.create<LLVM::ConstantOp>(b.getI32Type(), status).getResult());
  b.setInsertionPointToEnd(before);
  b.create<LLVM::CondBrOp>(check.getArg(), after, failure);
  check.erase();
}

LogicalResult cpu::convertToLLVM(ModuleOp module) {
  MLIRContext *context = module.getContext();
  // Emitters make a constant at each use; merging them halves the work below.
  IRRewriter rewriter(context);
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, module);

  if (failed(removeStructuredLoops(module)))
    return failure();
  SmallVector<cf::AssertOp> checks;
  module.walk([&](cf::AssertOp check) { checks.push_back(check); });
  llvm::for_each(checks, returnStatusOnFailure);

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
  if (failed(applyFullConversion(module, target, std::move(patterns))))
    return failure();

  SmallVector<UnrealizedConversionCastOp> casts;
  module.walk([&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
  reconcileUnrealizedCasts(casts);
  return success();
}
