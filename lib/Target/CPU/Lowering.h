// The steps of tenon-lower-to-cpu that follow the kernels.

#ifndef TENON_LIB_TARGET_CPU_LOWERING_H
#define TENON_LIB_TARGET_CPU_LOWERING_H

#include "../../CodeGen/DeviceProgram.h"
#include "KernelBuilder.h"

namespace tenon::cpu {

/// Adds `tenon_main`, which evaluates the extents, checks them and launches the
/// code of each kernel in `main`.
LogicalResult
emitHostCode(func::FuncOp main,
             function_ref<const KernelCode &(plan::KernelOp)> getCode,
             codegen::WeightSegment &weights, codegen::DeviceProgram &device);

/// Routes math functions through the runtime's table, and adds `tenon_init`,
/// which looks them up.
void emitImports(ModuleOp module);

/// Leaves only the LLVM dialect.
LogicalResult convertToLLVM(ModuleOp module);

/// A builder for code that calls the runtime.
class HostBuilder : public nn::ScalarBuilder {
public:
  explicit HostBuilder(ModuleOp module);

  /// Adds a function and moves into its body.
  LLVM::LLVMFuncOp
  startFunction(StringRef name, Type result, ArrayRef<Type> arguments,
                LLVM::Linkage linkage = LLVM::Linkage::External);
  /// Returns 1 from the function unless `condition` holds, after running
  /// `report`.
  void failUnless(Expr condition, function_ref<void()> report = nullptr);
  void check(Expr condition, StringRef message) override;
  /// As above, with two values for "{0}" and "{1}".
  void check(Expr condition, StringRef message, Expr first, Expr second);

  /// Calls the function at `offset` in the TenonHostApi. `result` may be null.
  Value callRuntime(size_t offset, Type result, ValueRange arguments);
  Value callPointer(Value function, Type result, ValueRange arguments);
  Expr isNotNull(Value address);
  Expr integer(int64_t value) { return constant(getI64Type(), value); }
  Value addBytes(Value address, Value bytes);
  Value getString(StringRef text);
  /// The address of a pointer that lives as long as the code.
  Value getVariable(StringRef name);

  /// The variable that holds the TenonHostApi.
  static constexpr StringLiteral apiVariable = "api";
  const Type pointer;

private:
  ModuleOp module;
  SymbolTable symbols;
  llvm::StringMap<LLVM::GlobalOp> strings;
};

} // namespace tenon::cpu

#endif // TENON_LIB_TARGET_CPU_LOWERING_H
