// The object has no imports. Each libc or libm function that it needs is a
// small function that calls through a pointer, which tenon_init asks the
// runtime for.

#include "Steps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "tenon/CodeGen/HostBuilder.h"
#include "tenon/Runtime/HostApi.h"
#include "llvm/ADT/MapVector.h"

using namespace tenon;
using codegen::HostBuilder;

namespace {
class Importer {
public:
  explicit Importer(ModuleOp module) : b(module) {}

  void replaceWithCalls(Operation *op);
  void importImplicitCalls();
  void emitInit();

private:
  LLVM::LLVMFuncOp import(const std::string &name, const std::string &localName,
                          Type result, ArrayRef<Type> arguments);

  HostBuilder b;
  llvm::MapVector<StringAttr, LLVM::LLVMFuncOp> imports;
};
} // namespace

static std::string getPointerName(StringRef name) {
  return (name + "_address").str();
}

LLVM::LLVMFuncOp Importer::import(const std::string &name,
                                  const std::string &localName, Type result,
                                  ArrayRef<Type> arguments) {
  LLVM::LLVMFuncOp &function = imports[b.getStringAttr(name)];
  if (function)
    return function;
  OpBuilder::InsertionGuard guard(b);
  function = b.startFunction(localName, result, arguments);
  function.setVisibility_(LLVM::Visibility::Hidden);
  Value callee =
      b.create<LLVM::LoadOp>(b.pointer, b.getVariable(getPointerName(name)));
  b.create<LLVM::ReturnOp>(
      b.callPointer(callee, result, function.getArguments()));
  return function;
}

void Importer::replaceWithCalls(Operation *op) {
  Value result = op->getResult(0);
  Type element = getElementTypeOrSelf(result);
  std::string name = isa<math::PowFOp>(op) ? "pow"
                     : isa<arith::RemFOp>(op)
                         ? "fmod"
                         : op->getName().stripDialect().str();
  if (element.isF32())
    name += "f";
  // Under its own name LLVM would rewrite a call into others, such as exp2.
  LLVM::LLVMFuncOp function =
      import(name, "call_" + name, element,
             SmallVector<Type>(op->getNumOperands(), element));

  b.setInsertionPoint(op);
  Value replacement;
  if (auto type = dyn_cast<VectorType>(result.getType())) {
    replacement = op->getOperand(0);
    for (int64_t lane = 0; lane < type.getNumElements(); ++lane) {
      SmallVector<Value> arguments;
      for (Value operand : op->getOperands())
        arguments.push_back(b.create<vector::ExtractOp>(operand, lane));
      replacement = b.create<vector::InsertOp>(
          b.create<LLVM::CallOp>(function, arguments).getResult(), replacement,
          lane);
    }
  } else {
    replacement =
        b.create<LLVM::CallOp>(function, op->getOperands()).getResult();
  }
  result.replaceAllUsesWith(replacement);
  op->erase();
}

/// Defines what LLVM itself may call: it turns loops into the memory functions,
/// and rounds through libm on a CPU with no instruction for that.
void Importer::importImplicitCalls() {
  Type pointer = b.pointer, size = b.getI64Type();
  for (const char *name : {"memcpy", "memmove"})
    import(name, name, pointer, {pointer, pointer, size});
  import("memset", "memset", pointer, {pointer, b.getI32Type(), size});
  for (std::string name : {"floor", "ceil"}) {
    import(name, name, b.getF64Type(), b.getF64Type());
    name += "f";
    import(name, name, b.getF32Type(), b.getF32Type());
  }
}

void Importer::emitInit() {
  Value api =
      b.startFunction("tenon_init", b.getI32Type(), b.pointer).getArgument(0);
  static_assert(offsetof(TenonHostApi, version) == 0);
  b.failUnless(b.wrap(b.create<LLVM::LoadOp>(b.getI64Type(), api)) >=
               TENON_HOST_API_VERSION);
  b.create<LLVM::StoreOp>(api, b.getVariable(HostBuilder::apiVariable));
  for (StringAttr name : llvm::make_first_range(imports)) {
    Value address = b.callRuntime(offsetof(TenonHostApi, findSymbol), b.pointer,
                                  b.getString(name));
    b.failUnless(b.isNotNull(address));
    b.create<LLVM::StoreOp>(address, b.getVariable(getPointerName(name)));
  }
  b.create<LLVM::ReturnOp>(Value(b.constant(b.getI32Type(), 0)));
}

void cpu::emitImports(ModuleOp module) {
  SmallVector<Operation *> calls;
  module.walk([&](Operation *op) {
    if (isa<math::ExpOp, math::LogOp, math::SinOp, math::CosOp, math::TanhOp,
            math::ErfOp, math::ErfcOp, math::PowFOp, math::TanOp, math::AsinOp,
            math::AcosOp, math::AtanOp, math::SinhOp, math::CoshOp,
            math::AsinhOp, math::AcoshOp, math::AtanhOp, math::Log1pOp,
            math::ExpM1Op, math::Exp2Op, math::Log2Op, math::Log10Op,
            math::Atan2Op, math::CbrtOp, math::TruncOp, math::RoundOp,
            math::RoundEvenOp, math::FmaOp, arith::RemFOp>(op))
      calls.push_back(op);
  });
  Importer importer(module);
  for (Operation *op : calls)
    importer.replaceWithCalls(op);
  importer.importImplicitCalls();
  importer.emitInit();
}
