// Evaluates constants by compiling and running them, so that no op needs a
// second implementation.

#include "Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "tenon/CodeGen/CodeGen.h"
#include "tenon/Dialect/NN/NN.h"
#include "tenon/Emit/ModelWriter.h"
#include "tenon/Pipeline/Options.h"
#include "tenon/Runtime.h"
#include "tenon/Support/DataTypes.h"
#include "tenon/Transforms/ConstantFolding.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/ScopeExit.h"

namespace tenon {
#define GEN_PASS_DEF_FOLDCONSTANTSPASS
#include "tenon/Pipeline/Passes.h.inc"
} // namespace tenon

using namespace tenon;

static std::string getPlainPipeline() {
  CompileOptions options;
  options.tuned = false;
  return getPipelineText(options, "host");
}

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
  Result<MappedBytes> file = writeModelToMemory(*compiled);
  if (!file)
    return fail(file.message());

  TenonModel *model = nullptr;
  TenonSession *session = nullptr;
  auto release = llvm::make_scope_exit([&] {
    tenon_session_free(session);
    tenon_model_free(model);
  });
  TenonSessionOptions oneThread{.size = sizeof(oneThread), .threads = 1};
  if (tenon_model_load_memory(file->data(), file->size(), nullptr, &model) !=
          TENON_OK ||
      tenon_session_create(model, &oneThread, &session) != TENON_OK)
    return fail(tenon_last_error());

  std::vector<AsmResourceBlob> copies;
  std::vector<TenonTensor> inputs;
  for (ElementsAttr argument : arguments)
    inputs.push_back(asTensor(argument, copies));
  TenonStatus status = tenon_session_run(session, inputs.data(), inputs.size());
  if (status == TENON_RUN_FAILED) {
    emitError(loc, tenon_last_error()).attachNote()
        << "this depends only on constants, so every run would fail";
    return failure();
  }
  if (status != TENON_OK)
    return fail(tenon_last_error());

  SmallVector<ElementsAttr> results;
  for (auto [i, type] : llvm::enumerate(signature.getResults())) {
    auto tensor = cast<RankedTensorType>(type);
    results.push_back(nn::makeElements(
        tensor, ArrayRef(static_cast<const char *>(
                             tenon_session_output(session, i)->data),
                         tensor.getNumElements() *
                             nn::getElementBytes(tensor.getElementType()))));
  }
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
