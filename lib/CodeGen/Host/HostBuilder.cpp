// Calls, strings and early returns in the LLVM dialect.

#include "tenon/CodeGen/HostBuilder.h"
#include "tenon/Runtime/HostApi.h"

using namespace tenon;
using namespace tenon::codegen;

HostBuilder::HostBuilder(ModuleOp module)
    : ScalarBuilder(UnknownLoc::get(module.getContext()), module.getContext()),
      pointer(getType<LLVM::LLVMPointerType>()), module(module),
      symbols(module) {}

LLVM::LLVMFuncOp HostBuilder::startFunction(StringRef name, Type result,
                                            ArrayRef<Type> arguments,
                                            LLVM::Linkage linkage) {
  setInsertionPointToEnd(module.getBody());
  auto function = create<LLVM::LLVMFuncOp>(
      name, LLVM::LLVMFunctionType::get(result, arguments), linkage);
  setInsertionPointToStart(function.addEntryBlock(*this));
  return function;
}

Block *HostBuilder::addFailure(function_ref<void()> report) {
  InsertionGuard guard(*this);
  Region *body = getInsertionBlock()->getParent();
  Block *failure = createBlock(body, body->end());
  if (report)
    report();
  create<LLVM::ReturnOp>(Value(constant(getI32Type(), 1)));
  return failure;
}

void HostBuilder::leaveUnless(Expr condition, Block *failure) {
  auto *next = new Block;
  failure->getParent()->push_back(next);
  create<LLVM::CondBrOp>(condition, next, failure);
  setInsertionPointToStart(next);
}

void HostBuilder::failUnless(Expr condition, function_ref<void()> report) {
  leaveUnless(condition, addFailure(report));
}

void HostBuilder::callFail(StringRef message, Expr first, Expr second) {
  Value call = getInsertionBlock()->getParent()->getArgument(0);
  callRuntime(offsetof(TenonHostApi, fail), {},
              {call, getString(message), first, second});
}

void HostBuilder::check(Expr condition, StringRef message) {
  Block *&failure = failures[getInsertionBlock()->getParent()][message];
  if (!failure)
    failure = addFailure([&] { callFail(message, integer(0), integer(0)); });
  leaveUnless(condition, failure);
}

void HostBuilder::check(Expr condition, StringRef message, Expr first,
                        Expr second) {
  failUnless(condition, [&] { callFail(message, first, second); });
}

Value HostBuilder::callPointer(Value function, Type result,
                               ValueRange arguments) {
  SmallVector<Value> operands{function};
  llvm::append_range(operands, arguments);
  auto type = LLVM::LLVMFunctionType::get(
      result ? result : getType<LLVM::LLVMVoidType>(),
      llvm::to_vector(arguments.getTypes()));
  return create<LLVM::CallOp>(type, operands).getResult();
}

Value HostBuilder::callRuntime(size_t offset, Type result,
                               ValueRange arguments) {
  Value api = create<LLVM::LoadOp>(pointer, getVariable(apiVariable));
  Value entry = addBytes(api, integer(static_cast<int64_t>(offset)));
  return callPointer(create<LLVM::LoadOp>(pointer, entry), result, arguments);
}

Expr HostBuilder::isNotNull(Value address) {
  return wrap(create<LLVM::ICmpOp>(LLVM::ICmpPredicate::ne, address,
                                   create<LLVM::ZeroOp>(pointer)));
}

Value HostBuilder::addBytes(Value address, Value bytes) {
  return create<LLVM::GEPOp>(pointer, getI8Type(), address, bytes);
}

LLVM::GlobalOp HostBuilder::addGlobal(const Twine &name, Type type,
                                      Attribute value) {
  InsertionGuard guard(*this);
  setInsertionPointToStart(module.getBody());
  auto global =
      create<LLVM::GlobalOp>(type, /*isConstant=*/value != nullptr,
                             LLVM::Linkage::Private, name.str(), value);
  symbols.insert(global);
  return global;
}

Value HostBuilder::getString(StringRef text) {
  LLVM::GlobalOp &global = strings[text];
  if (!global)
    global = addGlobal("text" + Twine(strings.size()),
                       LLVM::LLVMArrayType::get(getI8Type(), text.size() + 1),
                       getStringAttr(text.str() + '\0'));
  return create<LLVM::AddressOfOp>(global);
}

Value HostBuilder::getTable(ArrayRef<int64_t> words) {
  Attribute value = getI64TensorAttr(words);
  LLVM::GlobalOp &global = tables[value];
  if (!global)
    global =
        addGlobal("table" + Twine(tables.size()),
                  LLVM::LLVMArrayType::get(getI64Type(), words.size()), value);
  return create<LLVM::AddressOfOp>(global);
}

Value HostBuilder::getVariable(StringRef name) {
  auto global = symbols.lookup<LLVM::GlobalOp>(name);
  if (!global)
    global = addGlobal(name, pointer, /*value=*/nullptr);
  return create<LLVM::AddressOfOp>(global);
}
