// tenon_main: run-time checks, buffers and launches.

#include "../Summary.h"
#include "HostEmitter.h"
#include "tenon/Dialect/NN/State.h"
#include "tenon/Runtime/HostApi.h"
#include "tenon/Support/Origin.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace tenon;
using namespace tenon::codegen;

/// Keeps the runtime from taking braces in `text` for a placeholder.
static std::string escapeBraces(StringRef text) {
  return llvm::join(llvm::split(text, '{'), "{{");
}

std::string HostEmitter::describe(const Twine &message) const {
  if (isa<plan::ArenaOp>(current))
    return message.str();
  Operation *op = current;
  if (auto kernel = dyn_cast<plan::KernelOp>(op))
    op = kernel.getAnchor();
  auto call = dyn_cast<exec::CallOp>(op);
  return escapeBraces(call ? call.getNode().str() : describeNode(op)) + ": " +
         message.str();
}

Expr HostEmitter::reject(const Twine &message) {
  if (!std::exchange(isRejected, true))
    emitNodeError(current) << message.str();
  return b.integer(0);
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

int64_t WeightSegment::getOffset(ElementsAttr constant) {
  auto [place, isNew] =
      offsets.try_emplace(constant, llvm::alignTo(size, plan::slotAlignment));
  if (isNew)
    size =
        place->second + nn::getByteSize(constant.getType()).getConstantTerm();
  return place->second;
}

Value HostEmitter::getAddress(ElementsAttr constant) {
  return b.addBytes(function.getArgument(1),
                    b.integer(weights.getOffset(constant)));
}

Value HostEmitter::getAddress(Value tensor) {
  tensor = plan::skipReshapes(tensor);
  if (auto constant = tensor.getDefiningOp<nn::ConstantOp>())
    return getAddress(constant.getValue());
  if (Value address = addresses.lookup(tensor))
    return address;
  reject("an input has no place in memory");
  return function.getArgument(1);
}

Value HostEmitter::obtain(size_t function, ValueRange arguments) {
  SmallVector<Value> all{this->function.getArgument(0)};
  llvm::append_range(all, arguments);
  Value address = b.callRuntime(function, b.pointer, all);
  b.failUnless(b.isNotNull(address));
  return address;
}

Value HostEmitter::allocate(Expr slot, Expr bytes, Expr kept) {
  return obtain(offsetof(TenonHostApi, allocate), {slot, bytes, kept});
}

Value HostEmitter::allocate(Expr slot, Type type) {
  Expr bytes = evaluate(nn::getByteSize(type));
  return allocate(slot, bytes, b.integer(0));
}

Value HostEmitter::writeShape(Type type) {
  // The runtime would refuse an overflow too, but knows no node.
  evaluate(nn::getByteSize(type));
  SmallVector<Value> shape;
  for (const Extent &extent : nn::getShape(type))
    shape.push_back(evaluate(extent));
  return writeList(shape);
}

Value HostEmitter::writeList(ValueRange values) {
  listLength = std::max<int64_t>(listLength, std::ssize(values));
  for (auto [i, value] : llvm::enumerate(values))
    b.create<LLVM::StoreOp>(
        value, b.addBytes(list, b.integer(8 * static_cast<int64_t>(i))));
  return list;
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

void HostEmitter::readInputs() {
  auto read = [&](Type type, unsigned argument, int64_t index) -> Value {
    return b.create<LLVM::LoadOp>(
        type, b.addBytes(function.getArgument(argument), b.integer(8 * index)));
  };
  int64_t position = 0;
  for (BlockArgument input : main.getArguments()) {
    addresses[input] = read(b.pointer, 2, input.getArgNumber());
    for (const Extent &extent : nn::getShape(input)) {
      if (std::optional<StringRef> symbol = extent.getSymbol())
        scope.symbols[*symbol] = b.wrap(read(b.getI64Type(), 3, position));
      else if (!extent.isStatic())
        reject("an input's extent must be a number or a symbol, but one is " +
               extent.str());
      ++position;
    }
  }
}

void HostEmitter::emitCheck(plan::CheckOp op) {
  ArrayRef<Extent> values = op.getValues().getValues();
  Expr lhs = evaluate(values[0]), rhs = evaluate(values[1]);
  Expr holds = op.getPredicate() == "at_most" ? lhs <= rhs : lhs.equals(rhs);
  if (op.getPredicate() == "broadcastable")
    for (Expr side : {lhs, rhs})
      holds = holds | side.equals(1);
  b.check(holds, describe(op.getMessage()), lhs, rhs);
}

void HostEmitter::emitBind(nn::BindOp op) {
  Value address = getAddress(op.getInput());
  for (StringRef name : op.getSymbols().getAsValueRange<StringAttr>()) {
    Expr value = b.wrap(b.create<LLVM::LoadOp>(b.getI64Type(), address));
    b.check(value.isBelow(Extent::symbolLimit + 1),
            describe("{0} is not a valid extent"), value, value);
    scope.symbols[name] = value;
    address = b.addBytes(address, b.integer(8));
  }
}

exec::EntryOp HostEmitter::findEntry(plan::KernelOp op) {
  exec::CallOp call = exec::findCall(op);
  auto entry = call ? tables.lookupSymbolIn<exec::EntryOp>(main->getParentOp(),
                                                           call.getEntryAttr())
                    : nullptr;
  auto isUnpacked = [](Attribute parameter) {
    auto input = dyn_cast<exec::InputAttr>(parameter);
    return input && input.getPacking();
  };
  if (!entry || !entry.getParametersAttr())
    reject("its code has not been emitted");
  else if (llvm::any_of(entry.getParametersAttr(), isUnpacked))
    reject("its weights have not been packed");
  else
    return entry;
  return nullptr;
}

Value HostEmitter::getArgument(plan::KernelOp op, Attribute parameter) {
  if (auto input = dyn_cast<exec::InputAttr>(parameter))
    return getAddress(op.getInputs()[input.getIndex()]);
  if (auto output = dyn_cast<exec::OutputAttr>(parameter))
    return getAddress(op.getBuffers()[output.getIndex()]);
  if (auto extent = dyn_cast<nn::ExtentsAttr>(parameter))
    return evaluate(extent.getValues()[0]);
  auto shared = dyn_cast<exec::SharedAttr>(parameter);
  if (!shared)
    return reject("a kernel of the CPU takes no status");
  // Kernels run one at a time, so one slot serves them all.
  auto [pool, isNew] = pools.try_emplace(Pool(), slots);
  slots += isNew;
  ArrayRef<Extent> bytes = shared.getBytes().getValues();
  Value address =
      allocate(b.integer(pool->second), evaluate(bytes[0]), b.integer(0));
  b.create<LLVM::MemsetOp>(address, b.constant(b.getI8Type(), 0),
                           Value(evaluate(bytes[1])), /*isVolatile=*/false);
  return address;
}

void HostEmitter::emitLaunch(plan::KernelOp op) {
  if (!op.getTransfer())
    finishStream(op.getStreamAttr().getInt());
  if (op.getTransfer())
    emitTransfer(op);
  else if (isa<nn::CustomOp>(op.getAnchor()))
    emitCustomCall(op);
  else
    emitGeneratedCall(op);
  for (auto [result, buffer] : llvm::zip(op.getOutputs(), op.getBuffers()))
    addresses[result] = getAddress(buffer);
}

void HostEmitter::emitGeneratedCall(plan::KernelOp op) {
  exec::EntryOp entry = findEntry(op);
  if (!entry)
    return;
  auto kernel = tables.lookupSymbolIn<LLVM::LLVMFuncOp>(
      code, b.getStringAttr(entry.getFunction().value_or(entry.getSymName())));
  if (!kernel) {
    reject("its function is missing");
    return;
  }
  ArrayRef<Extent> work = entry.getWork().getValues();
  SmallVector<Value> arguments{function.getArgument(0),
                               b.integer(kernelNumbers[op]),
                               evaluate(entry.getTasksAttr().getValues()[0]),
                               evaluate(work[0]), evaluate(work[1])};
  for (Attribute parameter : entry.getParametersAttr())
    arguments.push_back(getArgument(op, parameter));
  Expr status = callLauncher(kernel, arguments);
  if (ArrayAttr checks = entry.getChecksAttr())
    for (auto [i, message] :
         llvm::enumerate(checks.getAsValueRange<StringAttr>()))
      b.check(!status.equals(i + 1), describe(escapeBraces(message)));
}

void HostEmitter::emitArena(plan::ArenaOp op) {
  Expr bytes = evaluate(op.getBytes().getValues()[0]);
  if (op->getParentOp() == main) {
    scope.arena = obtain(offsetof(TenonHostApi, arena), {bytes});
    return;
  }
  Expr slot = takeSlots(1);
  scope.arena = allocate(slot, bytes, b.integer(0));
}

void HostEmitter::emitOutput(plan::OutputOp op) {
  if (op->getParentOp() != main) {
    addresses[op] = allocate(scope.outputSlots[op.getIndex()], op.getType());
    return;
  }
  int64_t index = op.getIndexAttr().getInt(),
          state = index - nn::getFirstStateResult(main);
  if (state >= 0)
    addresses[op] = obtain(offsetof(TenonHostApi, state),
                           {b.integer(state), writeShape(op.getType()),
                            b.integer(TENON_NEW_STATE)});
  else
    addresses[op] = obtain(offsetof(TenonHostApi, output),
                           {b.integer(index), writeShape(op.getType())});
}

void HostEmitter::emitAlloc(plan::AllocOp op) {
  // The buffer may move, so an upload from it must have ended.
  finishStream(TENON_ALL_STREAMS);
  auto [pool, isNew] = pools.try_emplace(getPool(op), slots);
  slots += isNew;
  addresses[op] = allocate(b.integer(pool->second), op.getType());
}

Extent HostEmitter::getKeptBytes(nn::AppendOp op) {
  Shape shape = nn::getShape(op.getResult());
  shape[0] = op.getKept().getValues()[0];
  return nn::product(shape) *
         nn::getElementBytes(getElementTypeOrSelf(op.getResult()));
}

void HostEmitter::emitAppend(nn::AppendOp op) {
  auto copy = [&](Value to, Value tensor, Expr bytes) {
    b.create<LLVM::MemcpyOp>(to, getAddress(tensor), Value(bytes),
                             /*isVolatile=*/false);
  };
  Expr kept = evaluate(getKeptBytes(op));
  finishStream(TENON_ALL_STREAMS);
  Value address;
  if (IntegerAttr state = op.getStateAttr()) {
    address =
        obtain(offsetof(TenonHostApi, state),
               {b.integer(state.getInt()), writeShape(op.getType()), kept});
  } else {
    address = allocate(takeSlots(1), op.getType());
    copy(address, op.getInput(), kept);
  }
  Value end = b.addBytes(address, kept);
  copy(end, op.getRows(), evaluate(nn::getByteSize(op.getRows().getType())));
  addresses[op] = address;
}

void HostEmitter::emit(Operation *op) {
  if (auto kernel = dyn_cast<plan::KernelOp>(op);
      kernel && kernel.getBuffers().size() != kernel.getNumResults()) {
    reject("the kernel must have its memory planned");
    return;
  }
  if (plan::getDevice(op) != plan::cpuDevice)
    return emitOnDevice(op);
  llvm::TypeSwitch<Operation *>(op)
      .Case<nn::ConstantOp, nn::ReshapeOp, func::ReturnOp>([](auto) {})
      .Case([&](plan::WaitOp wait) { emitWait(wait); })
      .Case([&](plan::CheckOp check) { emitCheck(check); })
      .Case([&](nn::BindOp bind) { emitBind(bind); })
      .Case([&](plan::KernelOp kernel) { emitLaunch(kernel); })
      .Case([&](nn::DrawOp draw) {
        for (StringRef name : nn::getBoundSymbols(draw))
          scope.symbols[name] =
              b.wrap(b.callRuntime(offsetof(TenonHostApi, draw), b.getI64Type(),
                                   function.getArgument(0)));
      })
      .Case([&](nn::RequireOp require) {
        b.check(loadBool(require.getCondition()),
                describe(escapeBraces(require.getMessage())));
      })
      .Case([&](nn::IfOp branch) { emitIf(branch); })
      .Case([&](nn::LoopOp loop) { emitLoop(loop); })
      .Case([&](plan::ArenaOp arena) { emitArena(arena); })
      .Case([&](plan::SlotOp slot) {
        if (scope.arena)
          addresses[slot] = b.addBytes(
              scope.arena, evaluate(slot.getOffset().getValues()[0]));
      })
      .Case([&](plan::AllocOp alloc) { emitAlloc(alloc); })
      .Case([&](nn::AppendOp append) { emitAppend(append); })
      .Case([&](plan::OutputOp output) { emitOutput(output); })
      .Default([&](Operation *) {
        reject("it is not part of a plan, so it cannot run");
      });
}

void HostEmitter::emitGraph(func::FuncOp graph) {
  Operation *caller = current;
  if (!emitted.insert(graph).second) {
    reject("a body must be run from one place");
    return;
  }
  emitInParts(graph);
  current = caller;
}

LogicalResult HostEmitter::run() {
  current = main;
  for (plan::KernelOp kernel : getKernels(main->getParentOfType<ModuleOp>())) {
    kernelNumbers.try_emplace(kernel, kernelNumbers.size());
    usesDevice |=
        kernel.getDevice() != plan::cpuDevice && !kernel.getTransfer();
  }
  emitFunction("tenon_main", SmallVector<Type>(4, b.pointer), [&] {
    readInputs();
    loadStates();
    emitGraph(main);
    keepStates();
    return b.constant(b.getI32Type(), 0);
  });
  connectParts();
  return failure(isRejected);
}
