// Writes code that calls the runtime, in the LLVM dialect.

#ifndef TENON_CODEGEN_HOSTBUILDER_H
#define TENON_CODEGEN_HOSTBUILDER_H

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/BuiltinOps.h"
#include "tenon/Dialect/NN/LoopBuilder.h"

namespace tenon::codegen {
using nn::Expr;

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
  Value getTable(ArrayRef<int64_t> words);
  /// The address of a pointer that lives as long as the code.
  Value getVariable(StringRef name);

  /// The variable that holds the TenonHostApi.
  static constexpr StringLiteral apiVariable = "api";
  const Type pointer;

private:
  /// It is a constant if it has a value.
  LLVM::GlobalOp addGlobal(const Twine &name, Type type, Attribute value);
  /// Adds a block that runs `report` and returns 1.
  Block *addFailure(function_ref<void()> report);
  void leaveUnless(Expr condition, Block *failure);
  void callFail(StringRef message, Expr first, Expr second);

  ModuleOp module;
  SymbolTable symbols;
  llvm::StringMap<LLVM::GlobalOp> strings;
  DenseMap<Attribute, LLVM::GlobalOp> tables;
  /// By function and message.
  DenseMap<Region *, llvm::StringMap<Block *>> failures;
};

} // namespace tenon::codegen

#endif // TENON_CODEGEN_HOSTBUILDER_H
