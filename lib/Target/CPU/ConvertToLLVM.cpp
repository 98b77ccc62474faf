// Lowers scf, cf, arith, math and vector with upstream's patterns.

#include "Lowering.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace tenon;

LogicalResult cpu::convertToLLVM(ModuleOp module) {
  MLIRContext *context = module.getContext();
  // Emitters make a constant at each use; merging them halves the work below.
  IRRewriter rewriter(context);
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, module);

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
