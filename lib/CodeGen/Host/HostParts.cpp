// Spreads the host code of a long graph over several functions, as LLVM's time
// for one function grows with the square of its length. The launches of one
// kernel's code share a function too, which leaves one call for each.
//
// A part takes the call, the weights and the frame. The frame is on the stack
// of tenon_main, and has a word for each value that passes between functions.

#include "HostEmitter.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace tenon;
using namespace tenon::codegen;

/// About 64 kernels with their buffers. Shorter parts compile no faster.
constexpr size_t stepsPerPart = 128;

LLVM::LLVMFuncOp HostEmitter::emitFunction(StringRef name,
                                           ArrayRef<Type> arguments,
                                           function_ref<Value()> emitBody) {
  OpBuilder::InsertionGuard guard(b);
  llvm::SaveAndRestore outer(
      function, b.startFunction(name, b.getI32Type(), arguments,
                                functions.empty() ? LLVM::Linkage::External
                                                  : LLVM::Linkage::Internal));
  // It is long and straight: optimizing it would take much time and gain none.
  function.setNoInline(true);
  function.setOptimizeNone(true);
  functions.push_back(function);
  llvm::SaveAndRestore outerList(
      list, b.create<LLVM::AllocaOp>(b.pointer, b.getI64Type(), b.integer(1)));
  llvm::SaveAndRestore outerLength(listLength, int64_t{1});
  b.create<LLVM::ReturnOp>(emitBody());
  b.setInsertionPoint(list);
  list.getArraySizeMutable().assign(b.integer(listLength));
  return function;
}

Expr HostEmitter::callLauncher(LLVM::LLVMFuncOp kernel, ValueRange arguments) {
  LLVM::LLVMFuncOp &launcher = launchers[kernel];
  if (!launcher) {
    // Each kernel comes to lie beside its launcher.
    kernel->moveBefore(code.getBody(), code.getBody()->end());
    launcher = emitFunction(
        ("launch_" + kernel.getName()).str(),
        llvm::to_vector(arguments.getTypes()), [&] {
          ValueRange own = function.getArguments();
          return b.callRuntime(
              offsetof(TenonHostApi, launchWork), b.getI32Type(),
              {own[0], own[1], b.create<LLVM::AddressOfOp>(kernel),
               writeList(own.drop_front(5)), own[2], own[3], own[4]});
        });
  }
  return b.wrap(b.create<LLVM::CallOp>(launcher, arguments).getResult());
}

Value HostEmitter::getFrame(LLVM::LLVMFuncOp user) {
  if (user != functions.front())
    return user.getArgument(2);
  if (!frame) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(&user.front());
    frame = b.create<LLVM::AllocaOp>(b.pointer, b.getI64Type(), b.integer(1));
  }
  return frame;
}

namespace {
struct Step {
  Operation *op;
  /// Whether only the size of the op, a slot, is computed.
  bool isSizing = false;
};
} // namespace

static SmallVector<Step> listSteps(func::FuncOp graph) {
  SmallVector<Step> steps;
  llvm::StringSet<> sizes;
  for (Operation &op : graph.getOps()) {
    // The arena's own size could not tell which node's result overflows.
    if (isa<plan::ArenaOp>(op))
      for (auto slot : graph.getOps<plan::SlotOp>())
        if (Extent bytes = nn::getByteSize(slot.getType());
            !bytes.isStatic() && sizes.insert(bytes.str()).second)
          steps.push_back({slot, /*isSizing=*/true});
    if (!isa<nn::ConstantOp>(op))
      steps.push_back({&op});
  }
  return steps;
}

void HostEmitter::emitInParts(func::FuncOp graph) {
  SmallVector<Step> steps = listSteps(graph);
  auto emitAll = [&](ArrayRef<Step> some) {
    for (auto [op, isSizing] : some) {
      current = op;
      if (isSizing)
        evaluate(nn::getByteSize(op->getResult(0).getType()));
      else
        emit(op);
    }
  };
  if (steps.size() <= stepsPerPart)
    return emitAll(steps);
  for (size_t first = 0; first < steps.size(); first += stepsPerPart) {
    LLVM::LLVMFuncOp part = emitFunction(
        "part" + std::to_string(functions.size()),
        SmallVector<Type>(3, b.pointer), [&] {
          emitAll(ArrayRef(steps).drop_front(first).take_front(stepsPerPart));
          return b.constant(b.getI32Type(), 0);
        });
    auto call = b.create<LLVM::CallOp>(part, ValueRange{function.getArgument(0),
                                                        function.getArgument(1),
                                                        getFrame(function)});
    b.failUnless(b.wrap(call.getResult()).equals(0));
  }
}

void HostEmitter::connectParts() {
  if (!frame)
    return;
  DenseMap<Value, int64_t> words;
  auto getWord = [&](LLVM::LLVMFuncOp user, Value value) {
    return b.addBytes(getFrame(user), b.integer(8 * words.at(value)));
  };
  auto getOwner = [](Value value) {
    return cast<LLVM::LLVMFuncOp>(value.getParentRegion()->getParentOp());
  };
  // The latest store is the right one, even in a loop, because a value's
  // definition dominates its uses.
  auto share = [&](Value value) {
    if (!words.try_emplace(value, words.size()).second)
      return;
    b.setInsertionPointAfterValue(value);
    b.create<LLVM::StoreOp>(value, getWord(getOwner(value), value));
  };

  SmallVector<Operation *> pending;
  for (LLVM::LLVMFuncOp user : functions)
    llvm::append_range(pending, llvm::make_pointer_range(user.getOps()));
  while (!pending.empty()) {
    Operation *op = pending.pop_back_val();
    auto user = cast<LLVM::LLVMFuncOp>(op->getParentOp());
    for (OpOperand &operand : op->getOpOperands()) {
      Value value = operand.get();
      if (getOwner(value) == user)
        continue;
      Operation *source = value.getDefiningOp();
      if (!source) {
        // Only the call and the weights, which every function has.
        operand.set(
            user.getArgument(cast<BlockArgument>(value).getArgNumber()));
      } else if (isa<LLVM::GEPOp>(source) ||
                 source->hasTrait<OpTrait::ConstantLike>()) {
        // Working out each buffer's address again keeps the frame small.
        b.setInsertionPoint(op);
        pending.push_back(b.clone(*source));
        operand.set(pending.back()->getResult(0));
      } else {
        share(value);
        b.setInsertionPoint(op);
        operand.set(load(value.getType(), getWord(user, value)));
      }
    }
  }
  b.setInsertionPoint(frame);
  frame.getArraySizeMutable().assign(b.integer(words.size()));
}
