// The steps that turn partitions and executables into bytes.

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tenon/CodeGen/Passes.h"
#include "tenon/Dialect/Exec/Exec.h"
#include "tenon/Dialect/Plan/Placement.h"
#include "tenon/Registry/Registry.h"
#include "tenon/Support/Interruption.h"
#include "tenon/Support/Origin.h"

namespace tenon::codegen {
#define GEN_PASS_DEF_COMPILEPARTITIONS
#define GEN_PASS_DEF_SERIALIZE
#include "tenon/CodeGen/Passes.h.inc"
} // namespace tenon::codegen

using namespace tenon;

static FailureOr<const Backend *> getBackend(exec::ExecutableOp executable) {
  Result<const Backend *> backend = findBackend(
      executable.getSymName(), Registry::get(executable.getContext()));
  if (!backend)
    return emitError(executable.getLoc(), backend.message());
  return *backend;
}

static LogicalResult compilePartitions(exec::ExecutableOp executable) {
  FailureOr<const Backend *> backend = getBackend(executable);
  if (failed(backend))
    return failure();
  const std::optional<Backend::Partitions> &partitions = (*backend)->partitions;
  Operation *code = executable.getCode();
  if (!partitions || !code)
    return success();
  SymbolTable functions(code);
  for (auto entry : executable.getOps<exec::EntryOp>()) {
    auto function = functions.lookup<func::FuncOp>(entry.getSymName());
    if (!function)
      return emitNodeError(entry) << "its partition is gone";
    FailureOr<std::string> bytes = partitions->compile(function);
    if (failed(bytes) || failed(checkInterruption(entry.getLoc())))
      return failure();
    if (bytes->empty())
      return emitNodeError(entry)
             << executable.getSymName() << " has compiled it to no bytes";
    entry.setBinaryAttr(nn::makeElements(
        RankedTensorType::get(std::ssize(*bytes),
                              IntegerType::get(entry.getContext(), 8)),
        ArrayRef(bytes->data(), bytes->size())));
  }
  code->erase();
  return success();
}

static LogicalResult serializeOne(exec::ExecutableOp executable,
                                  CodeForm form) {
  FailureOr<const Backend *> backend = getBackend(executable);
  if (failed(backend))
    return failure();
  const std::optional<Backend::Kernels> &kernels = (*backend)->kernels;
  if (!kernels)
    return compilePartitions(executable);
  if (!executable.getCode())
    return success();
  FailureOr<std::string> bytes = kernels->serialize(executable, form);
  if (failed(bytes))
    return failure();
  executable.setBinary(*bytes);
  executable.getCode()->erase();
  return success();
}

LogicalResult codegen::serialize(ModuleOp module, CodeForm form) {
  FailureOr<exec::TargetAttr> target = exec::getTarget(module);
  if (failed(target) || failed(exec::getManifest(module)))
    return failure();
  bool skipsCPU = form == CodeForm::Assembly && target->getDevice();
  for (auto executable : module.getOps<exec::ExecutableOp>())
    if (!(skipsCPU && executable.getSymName() == plan::cpuDevice) &&
        failed(serializeOne(executable, form)))
      return failure();
  return success();
}

namespace {
struct CompilePartitions
    : codegen::impl::CompilePartitionsBase<CompilePartitions> {
  void runOnOperation() override {
    for (auto executable : getOperation().getOps<exec::ExecutableOp>())
      if (failed(compilePartitions(executable)))
        return signalPassFailure();
  }
};

struct Serialize : codegen::impl::SerializeBase<Serialize> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(codegen::serialize(getOperation(), form)))
      signalPassFailure();
  }
};
} // namespace
