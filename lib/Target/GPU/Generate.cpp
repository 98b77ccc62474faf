// Picks and emits the code for each kernel, once per distinct one.

#include "Backends.h"
#include "Kernels.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Transforms/CSE.h"
#include "tenon/Support/Origin.h"

#include <map>

using namespace tenon;
using namespace tenon::accel;

void accel::addDependentDialects(DialectRegistry &registry) {
  registry.insert<arith::ArithDialect, cf::ControlFlowDialect, gpu::GPUDialect,
                  LLVM::LLVMDialect, math::MathDialect, memref::MemRefDialect,
                  NVVM::NVVMDialect, scf::SCFDialect, ub::UBDialect,
                  vector::VectorDialect>();
  addPTXTranslations(registry);
}

static OwningOpRef<gpu::GPUModuleOp> createModule(MLIRContext *context) {
  return OpBuilder(context).create<gpu::GPUModuleOp>(UnknownLoc::get(context),
                                                     "kernels");
}

static bool emitTuned(DeviceBuilder &b, bool onTensorCores) {
  auto hasFloats = [](Type type) {
    return getElementTypeOrSelf(type).isF32() &&
           nn::product(nn::getShape(type)) != 0;
  };
  return llvm::all_of(b.anchor->getOperandTypes(), hasFloats) &&
         llvm::all_of(b.anchor->getResultTypes(), hasFloats) &&
         (emitWindow(b) || emitProduct(b, onTensorCores) || emitRows(b) ||
          emitRunningSum(b) || emitAttention(b));
}

static KernelCode emitKernel(DeviceBuilder &b, Device device, bool tuned,
                             bool onTensorCores = false) {
  if (!tuned || !emitTuned(b, onTensorCores))
    cast<nn::PlainLowering>(b.anchor).lower(b);
  KernelCode code = b.finish();
  if (device == Device::CUDA)
    expandMath(b, code.function);
  return code;
}

//===----------------------------------------------------------------------===//
// What a device can run
//===----------------------------------------------------------------------===//

static std::optional<std::string> inspect(Device device,
                                          const KernelCode &code) {
  // In words of 8 bytes: OpenCL promises 1024 bytes, and CUDA 4096. A tuned
  // kernel may take a few more extents than its plain loops.
  size_t limit = (device == Device::OpenCL ? 128 : 512) - 16, words = 0;
  for (const Parameter &parameter : code.parameters)
    words +=
        device == Device::OpenCL && parameter.kind != Argument::Kind::Extent
            ? 2
            : 1;
  if (words > limit)
    return "it has more inputs than a kernel can take";

  // Both back ends take what the printer does, except for the math library.
  std::optional<std::string> obstacle;
  code.function->walk([&](Operation *op) {
    if (canPrintOpenCL(op) && (device == Device::OpenCL || !isLibraryCall(op)))
      return WalkResult::advance();
    obstacle = "the device has no " + op->getName().stripDialect().str();
    if (op->getNumResults() && isa<FloatType>(op->getResult(0).getType()))
      *obstacle += " for " + nn::getDTypeName(op->getResult(0).getType());
    return WalkResult::interrupt();
  });
  return obstacle;
}

/// Emits the code of an op or a kernel into `trial`. An op of any dialect may
/// emit any code, so only that code can tell what it needs.
static KernelCode emitTrial(gpu::GPUModuleOp trial, Device device,
                            Operation *op, bool tuned) {
  auto kernel = dyn_cast<plan::KernelOp>(op);
  Operation *anchor = kernel ? kernel.getAnchor() : op;
  Block body;
  if (!kernel) {
    IRMapping arguments;
    for (Value operand : op->getOperands())
      arguments.map(operand, body.addArgument(operand.getType(), op->getLoc()));
    body.push_back(anchor = op->clone(arguments));
  }
  DeviceBuilder b(trial, "trial", anchor,
                  kernel ? kernel.getEpilogue() : SmallVector<Operation *>(),
                  op->getOperands());
  return emitKernel(b, device, tuned);
}

std::optional<std::string> accel::findObstacle(Device device, Operation *op) {
  auto kernel = dyn_cast<plan::KernelOp>(op);
  Operation *anchor = kernel ? kernel.getAnchor() : op;
  if (isa<nn::CustomOp>(anchor))
    return "it is a custom op";
  if (!isa<nn::PlainLowering>(anchor))
    return "it has no lowering";
  OwningOpRef<gpu::GPUModuleOp> trial = createModule(op->getContext());
  return inspect(device, emitTrial(*trial, device, op, /*tuned=*/false));
}

static bool hasFloat64(gpu::GPUModuleOp module) {
  auto find = [](Operation *op) {
    return llvm::any_of(op->getResultTypes(), llvm::IsaPred<Float64Type>)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  return module->walk(find).wasInterrupted();
}

bool accel::needsFloat64(Device device, Operation *op) {
  OwningOpRef<gpu::GPUModuleOp> trial = createModule(op->getContext());
  emitTrial(*trial, device, op, /*tuned=*/true);
  return hasFloat64(*trial);
}

//===----------------------------------------------------------------------===//
// Modules
//===----------------------------------------------------------------------===//

namespace {
class Generator {
public:
  Generator(MLIRContext *context, Device device, bool tuned)
      : device(device), tuned(tuned), module(createModule(context)) {}

  LogicalResult add(plan::KernelOp kernel);
  FailureOr<DeviceCode> finish();

private:
  Argument getArgument(plan::KernelOp kernel, const Parameter &parameter);

  Device device;
  bool tuned;
  OwningOpRef<gpu::GPUModuleOp> module;
  DeviceCode result;
  std::map<std::vector<uintptr_t>, unsigned> entries;
  std::vector<KernelCode> codes;
  std::map<std::pair<const void *, cpu::Packing>, ElementsAttr> packed;
};
} // namespace

Argument Generator::getArgument(plan::KernelOp kernel,
                                const Parameter &parameter) {
  Argument argument{parameter.kind, parameter.index, {}, parameter.extent};
  if (parameter.kind != Argument::Kind::Constant)
    return argument;
  ElementsAttr source = nn::getConstant(kernel.getInputs()[parameter.index]);
  auto [entry, isNew] =
      packed.try_emplace({source.getAsOpaquePointer(), parameter.packing});
  if (isNew)
    entry->second = cpu::pack(source, parameter.packing);
  argument.constant = entry->second;
  return argument;
}

LogicalResult Generator::add(plan::KernelOp kernel) {
  Operation *anchor = kernel.getAnchor();
  bool onTensorCores =
      tuned && device == Device::CUDA && multipliesHalves(kernel);
  std::vector<uintptr_t> key = codegen::getKey(kernel);
  key.push_back(onTensorCores);
  auto [entry, isNew] = entries.try_emplace(key, codes.size());
  if (isNew) {
    if (std::optional<std::string> obstacle = findObstacle(device, kernel))
      return emitNodeError(anchor)
             << "it cannot run on " << kernel.getDevice() << ": " << *obstacle;
    std::string name = "kernel" + std::to_string(codes.size()) + "_" +
                       anchor->getName().stripDialect().str();
    std::ranges::replace_if(name, std::not_fn(llvm::isAlnum), '_');
    DeviceBuilder b(*module, name, anchor, kernel.getEpilogue(),
                    kernel.getInputs());
    codes.push_back(emitKernel(b, device, tuned, onTensorCores));
    result.entries.push_back(name);
  }

  const KernelCode &code = codes[entry->second];
  Launch launch{entry->second, code.blocks, code.threads, {}, code.checks};
  for (const Parameter &parameter : code.parameters)
    launch.arguments.push_back(getArgument(kernel, parameter));
  result.launches.push_back(std::move(launch));
  return success();
}

FailureOr<DeviceCode> Generator::finish() {
  if (failed(verify(*module)))
    return failure();
  IRRewriter rewriter(module->getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, *module);
  result.usesFloat64 = hasFloat64(*module);
  FailureOr<std::string> text = device == Device::CUDA
                                    ? emitPTX(*module)
                                    : printOpenCL(*module, result.usesFloat64);
  if (failed(text))
    return failure();
  result.text = std::move(*text);
  return std::move(result);
}

FailureOr<DeviceCode> accel::generateCode(Device device,
                                          ArrayRef<plan::KernelOp> kernels,
                                          bool tuned) {
  if (kernels.empty())
    return DeviceCode();
  Generator generator(kernels.front()->getContext(), device, tuned);
  for (plan::KernelOp kernel : kernels)
    if (failed(generator.add(kernel)))
      return failure();
  return generator.finish();
}
