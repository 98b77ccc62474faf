// The upstream dialects that can be lowered, and what a transform-dialect
// schedule needs in order to tile and vectorize them. An extension costs
// nothing until its dialect is loaded.

#include "tenon/Transforms/Linalg/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/IR/ValueBoundsOpInterfaceImpl.h"
#include "mlir/Dialect/Arith/IR/ValueBoundsOpInterfaceImpl.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/IR/ValueBoundsOpInterfaceImpl.h"
#include "mlir/Dialect/Linalg/TransformOps/DialectExtension.h"
#include "mlir/Dialect/Linalg/Transforms/SubsetInsertionOpInterfaceImpl.h"
#include "mlir/Dialect/Linalg/Transforms/TilingInterfaceImpl.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SCF/IR/ValueBoundsOpInterfaceImpl.h"
#include "mlir/Dialect/SCF/TransformOps/SCFTransformOps.h"
#include "mlir/Dialect/Tensor/IR/TensorInferTypeOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/IR/TensorTilingInterfaceImpl.h"
#include "mlir/Dialect/Tensor/IR/ValueBoundsOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/TransformOps/TensorTransformOps.h"
#include "mlir/Dialect/Tensor/Transforms/SubsetInsertionOpInterfaceImpl.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Dialect/Transform/IR/TransformDialect.h"
#include "mlir/Dialect/Transform/LoopExtension/LoopExtension.h"
#include "mlir/Dialect/Transform/Transforms/Passes.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/ValueBoundsOpInterfaceImpl.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Dialect/Vector/TransformOps/VectorTransformOps.h"
#include "mlir/Dialect/Vector/Transforms/SubsetOpInterfaceImpl.h"
#include "tenon/Dialect/Loops/Loops.h"

using namespace tenon;

void tenon::registerLinalgDialects(DialectRegistry &dialects) {
  dialects.insert<
      affine::AffineDialect, arith::ArithDialect, cf::ControlFlowDialect,
      func::FuncDialect, linalg::LinalgDialect, loops::LoopsDialect,
      math::MathDialect, ml_program::MLProgramDialect, scf::SCFDialect,
      tensor::TensorDialect, tosa::TosaDialect, transform::TransformDialect,
      ub::UBDialect, vector::VectorDialect>();
  for (auto *add :
       {affine::registerValueBoundsOpInterfaceExternalModels,
        arith::registerValueBoundsOpInterfaceExternalModels,
        linalg::registerSubsetOpInterfaceExternalModels,
        linalg::registerTilingInterfaceExternalModels,
        linalg::registerTransformDialectExtension,
        linalg::registerValueBoundsOpInterfaceExternalModels,
        scf::registerTransformDialectExtension,
        scf::registerValueBoundsOpInterfaceExternalModels,
        tensor::registerFindPayloadReplacementOpInterfaceExternalModels,
        tensor::registerInferTypeOpInterfaceExternalModels,
        tensor::registerSubsetOpInterfaceExternalModels,
        tensor::registerTilingInterfaceExternalModels,
        tensor::registerTransformDialectExtension,
        tensor::registerValueBoundsOpInterfaceExternalModels,
        transform::registerLoopExtension,
        vector::registerSubsetOpInterfaceExternalModels,
        vector::registerTransformDialectExtension,
        vector::registerValueBoundsOpInterfaceExternalModels})
    add(dialects);
}

void tenon::registerLinalgPasses() {
  registerPass(createLowerLinalgPass);
  transform::registerInterpreterPass();
  transform::registerPreloadLibraryPass();
}
