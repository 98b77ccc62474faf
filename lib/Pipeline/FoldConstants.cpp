// Evaluates constants by compiling and running them, so that no op needs a
// second implementation.

#include "Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "tenon/Dialect/NN/NN.h"
#include "tenon/Pipeline/Program.h"
#include "tenon/Support/DataTypes.h"
#include "tenon/Transforms/ConstantFolding.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {
#define GEN_PASS_DEF_FOLDCONSTANTSPASS
#include "tenon/Pipeline/Passes.h.inc"
} // namespace tenon

using namespace tenon;

/// `copies` keeps the data of a constant that is not aligned for its type.
static TenonTensor asTensor(ElementsAttr constant,
                            std::vector<AsmResourceBlob> &copies) {
  const DataTypeInfo *info =
      findDataType(nn::getDTypeName(constant.getElementType()));
  ArrayRef<char> bytes = nn::getBytes(constant);
  if (!llvm::isAddrAligned(llvm::Align(info->bytes), bytes.data())) {
    copies.push_back(HeapAsmResourceBlob::allocateAndCopyWithAlign(
        bytes, alignof(std::max_align_t)));
    bytes = copies.back().getData();
  }
  ArrayRef<int64_t> shape = constant.getShapedType().getShape();
  return {info->type, static_cast<int32_t>(shape.size()), shape.data(),
          bytes.data()};
}

/// A large output keeps its memory, and a small one leaves its whole pages.
static ElementsAttr takeOutput(Program &program, size_t index, const void *data,
                               RankedTensorType type) {
  ArrayRef bytes(static_cast<const char *>(data),
                 type.getNumElements() *
                     nn::getElementBytes(type.getElementType()));
  if (bytes.size() < 16 << 20)
    return nn::makeElements(type, bytes);
  auto owner = [memory = program.takeOutput(index)](void *, size_t, size_t) {};
  return nn::makeElements(type, AsmResourceBlob(bytes, 64, std::move(owner),
                                                /*dataIsMutable=*/false));
}

static FailureOr<SmallVector<ElementsAttr>>
evaluate(ModuleOp module, ArrayRef<ElementsAttr> arguments) {
  Location loc = module.getLoc();
  auto fail = [&](const Twine &reason) {
    emitError(loc, "cannot compute the model's constants: " + reason);
    return failure();
  };
  // Lowering replaces the function, but the context keeps its type.
  FunctionType signature =
      module.lookupSymbol<func::FuncOp>(nn::mainFunctionName).getFunctionType();

  if (failed(runPipelineText(module, getPlainPipeline())))
    return failure();
  FailureOr<CompiledModel> compiled = emitModel(module);
  if (failed(compiled))
    return failure();
  Result<Program> program =
      Program::load(*compiled, /*plugins=*/{}, /*threads=*/1);
  if (!program)
    return fail(program.message());

  std::vector<AsmResourceBlob> copies;
  std::vector<TenonTensor> inputs;
  for (ElementsAttr argument : arguments)
    inputs.push_back(asTensor(argument, copies));
  Result<std::vector<TenonTensor>> outputs = program->run(inputs);
  if (program->getLastStatus() == TENON_RUN_FAILED) {
    emitError(loc, outputs.message()).attachNote()
        << "this depends only on constants, so every run would fail";
    return failure();
  }
  if (!outputs)
    return fail(outputs.message());

  SmallVector<ElementsAttr> results;
  for (auto [i, type] : llvm::enumerate(signature.getResults()))
    results.push_back(takeOutput(*program, i, (*outputs)[i].data,
                                 cast<RankedTensorType>(type)));
  return results;
}

namespace {
struct FoldConstantsPass
    : tenon::impl::FoldConstantsPassBase<FoldConstantsPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &dialects) const override {
    FailureOr<OpPassManager> plain = parsePassPipeline(getPlainPipeline());
    if (succeeded(plain))
      plain->getDependentDialects(dialects);
  }

  void runOnOperation() override {
    ConstantNodes nodes = keepNodes ? ConstantNodes::Keep
                          : count   ? ConstantNodes::FoldAndCount
                                    : ConstantNodes::Fold;
    if (failed(foldConstants(getOperation(), evaluate, nodes, keepQuantized)))
      signalPassFailure();
  }
};
} // namespace
