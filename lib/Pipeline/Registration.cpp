// The one list of what ships with Tenon.

#include "tenon/Pipeline/Registration.h"

#include "Passes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/Passes.h"
#include "tenon/CodeGen/Passes.h"
#include "tenon/Dialect/Exec/Exec.h"
#include "tenon/Dialect/Loops/Loops.h"
#include "tenon/Dialect/ML/ML.h"
#include "tenon/Dialect/Plan/Plan.h"
#include "tenon/Dialect/QNN/QNN.h"
#include "tenon/Frontend/Frontend.h"
#include "tenon/Target/CPU/Backend.h"
#include "tenon/Target/GPU/Backends.h"
#include "tenon/Transforms/Linalg/Passes.h"
#include "tenon/Transforms/Passes.h"
#include "tenon/Transforms/Planning/Passes.h"

#include <mutex>

using namespace tenon;

static void registerPasses() {
  registerCanonicalizerPass();
  registerCSEPass();
  registerLoopInvariantCodeMotionPass();
  registerSCCPPass();
  registerStripDebugInfoPass();
  registerSymbolDCEPass();
  registerTopologicalSortPass();

  registerTransformPasses();
  registerLinalgPasses();
  registerPlanningPasses();
  codegen::registerPasses();
  cpu::registerPasses();
  accel::registerPasses();
  registerPass([] { return createStagePass(); });
  registerPass([] { return createVerifyPass(); });
  registerPass([] { return createFoldConstantsPass(); });
  registerPass([] { return createLowerPrecisionPass(); });
  registerPass([] { return createPinNodesPass(); });
  registerPass([] { return createLowerToCPUPass(); });
}

void tenon::registerBuiltins(Registry &registry) {
  registerBuiltinFrontends(registry);
  registerGraphFusions(registry);
  registerKernelFusions(registry);
  cpu::registerBackend(registry);
  accel::registerBackends(registry);
}

void tenon::registerTenon(DialectRegistry &dialects) {
  static std::once_flag once;
  std::call_once(once, registerPasses);

  dialects.insert<arith::ArithDialect, cf::ControlFlowDialect,
                  func::FuncDialect, linalg::LinalgDialect, LLVM::LLVMDialect,
                  math::MathDialect, scf::SCFDialect, tensor::TensorDialect,
                  ub::UBDialect, vector::VectorDialect>();
  dialects.insert<gpu::GPUDialect, memref::MemRefDialect, NVVM::NVVMDialect>();
  dialects.insert<exec::ExecDialect, loops::LoopsDialect, TenonDialect,
                  ml::MLDialect, nn::NNDialect, plan::PlanDialect,
                  qnn::QNNDialect>();
  registerLinalgDialects(dialects);
  Registry::addInitializer(dialects, registerBuiltins);
}
