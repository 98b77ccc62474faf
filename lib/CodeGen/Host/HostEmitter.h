// Emits tenon_main. HostControlFlow.cpp has its branches and loops,
// HostDevice.cpp what drives an accelerator, HostExtents.cpp its size
// arithmetic, and HostParts.cpp its functions.

#ifndef TENON_LIB_CODEGEN_HOST_HOSTEMITTER_H
#define TENON_LIB_CODEGEN_HOST_HOSTEMITTER_H

#include "tenon/CodeGen/HostBuilder.h"
#include "tenon/Dialect/Exec/Exec.h"
#include "tenon/Dialect/NN/ControlFlow.h"
#include "tenon/Dialect/Plan/Placement.h"
#include "tenon/Runtime/HostApi.h"

namespace tenon::codegen {
using nn::Extent;
using nn::Shape;

/// Gives each distinct constant a place in a weight segment. Places follow the
/// order of first use, so a run reads the segment from start to end.
struct WeightSegment {
  int64_t getOffset(ElementsAttr constant);

  llvm::MapVector<Attribute, int64_t> offsets;
  int64_t size = 0;
};

/// The code of one graph is a chain of blocks with exits, so any value that was
/// computed earlier can be used again. A body is emitted where it is run.
class HostEmitter {
public:
  /// The functions go into `code`, which has those of the CPU's kernels.
  HostEmitter(func::FuncOp main, ModuleOp code, exec::TargetAttr target)
      : b(code), main(main), code(code), target(target) {}

  LogicalResult run();

  WeightSegment weights, deviceWeights;

private:
  /// What the code of the current graph can use. A body starts with a copy.
  struct Scope {
    llvm::StringMap<Expr> symbols, evaluated;
    Value arena;
    /// The number of the accelerator's buffer for its arena.
    std::optional<int64_t> deviceArena;
    /// For a body, the runtime's slot for each result.
    SmallVector<Expr> outputSlots;
  };
  /// Where a tensor is on the accelerator.
  struct Place {
    int64_t buffer = 0;
    Extent offset;
  };
  /// The stack variable of each symbol that a branch or a loop binds.
  using Variables = llvm::MapVector<StringRef, Value>;

  /// The graph, the device and the number of a `plan.alloc`'s pool.
  using Pool = std::tuple<Operation *, StringRef, uint64_t>;
  static Pool getPool(plan::AllocOp op) {
    return {op->getParentOp(), plan::getDevice(op), op.getPool()};
  }

  void readInputs();
  void emitGraph(func::FuncOp graph);
  void emit(Operation *op);
  void emitCheck(plan::CheckOp op);
  void emitBind(nn::BindOp op);
  void emitLaunch(plan::KernelOp op);
  void emitGeneratedCall(plan::KernelOp op);
  void emitCustomCall(plan::KernelOp op);
  void emitArena(plan::ArenaOp op);
  void emitOutput(plan::OutputOp op);
  void emitAlloc(plan::AllocOp op);
  static Extent getKeptBytes(nn::AppendOp op);
  void emitAppend(nn::AppendOp op);

  /// Adds a function that returns the status which `emitBody` gives.
  LLVM::LLVMFuncOp emitFunction(StringRef name, ArrayRef<Type> arguments,
                                function_ref<Value()> emitBody);
  /// `arguments` holds the call, the kernel's number, its tasks, operations and
  /// bytes, and then its own arguments. Gives its status.
  Expr callLauncher(LLVM::LLVMFuncOp kernel, ValueRange arguments);
  /// A part uses the values of other functions freely, until `connectParts`.
  void emitInParts(func::FuncOp graph);
  void connectParts();
  Value getFrame(LLVM::LLVMFuncOp user);

  void emitOnDevice(Operation *op);
  void emitDeviceKernel(plan::KernelOp op);
  void emitEnqueue(plan::KernelOp op);
  void emitTransfer(plan::KernelOp op);
  void emitWait(plan::WaitOp op);
  /// Calls a function of the runtime that drives the accelerator, or fails.
  void callDevice(size_t function, ValueRange arguments);
  void finishStream(int64_t stream);
  void reserve(int64_t buffer, const Extent &bytes);
  void copyOnDevice(const Place &to, const Place &from, const Extent &bytes);
  /// Makes a copy of `tensor` at the start of a buffer.
  void fillBuffer(int64_t buffer, Value tensor);
  void loadStates();
  /// `rest` is what follows the kept bytes.
  void keepState(int64_t state, Type type, Value kept, Value rest);
  void keepStates();
  void emitDeviceAppend(nn::AppendOp op);
  Place getPlace(Value tensor);
  Place getPlace(ElementsAttr constant);
  Place getPlace(plan::KernelOp op, Attribute parameter);

  void emitIf(nn::IfOp op);
  void emitLoop(nn::LoopOp op);
  void emitIteration(nn::LoopOp op, Expr iteration, Expr firstSlot,
                     ArrayRef<Value> results, const Variables &variables);
  /// Emits `body` and gives the values that it returns.
  ValueRange emitBody(Operation *op, func::FuncOp body);
  Value addVariable(Value initial);
  Variables addVariables(Operation *op);
  void readVariables(const Variables &variables);
  /// Gives `declared` the value `found` if it is one of `variables`, and
  /// otherwise checks that it has that value.
  void settle(const Variables &variables, const Extent &declared, Expr found);
  void settle(const Variables &variables, Type declared, Type found);
  Expr load(Type type, Value address);
  Expr loadBool(Value tensor);
  Block *addBlock();

  /// Calls a function of the runtime that gives memory, or fails.
  Value obtain(size_t function, ValueRange arguments);
  Value allocate(Expr slot, Expr bytes, Expr kept);
  Value allocate(Expr slot, Type type);
  /// The first of `count` slots that nothing else uses.
  Expr takeSlots(int64_t count) {
    return b.integer(std::exchange(slots, slots + count));
  }
  Value writeList(ValueRange values);
  Value writeShape(Type type);

  Expr evaluate(const Extent &extent);
  Expr evaluate(const Extent::Atom &atom);
  Expr evaluateInline(const Extent &extent);
  Expr evaluateFromTable(const Extent &extent);
  /// Takes a value and an overflow flag, and ends the run if that is set.
  Expr unlessOverflowed(Value result);
  /// A product or a sum that ends the run if it overflows.
  Expr checked(bool multiply, Expr lhs, Expr rhs);

  Value getAddress(Value tensor);
  Value getAddress(ElementsAttr constant);
  Value getArgument(plan::KernelOp op, Attribute parameter);
  /// The entry of a kernel, if it is ready for launching; or else null, after
  /// `reject`.
  exec::EntryOp findEntry(plan::KernelOp op);
  /// `message` for a run-time error, led by the current node.
  std::string describe(const Twine &message) const;
  /// Reports what is wrong with the plan, and gives a value to go on with.
  Expr reject(const Twine &message);

  HostBuilder b;
  func::FuncOp main;
  ModuleOp code;
  exec::TargetAttr target;
  SymbolTableCollection tables;
  /// Whether any kernel runs on the accelerator.
  bool usesDevice = false;

  /// The one being emitted, and all so far, from tenon_main on.
  LLVM::LLVMFuncOp function;
  SmallVector<LLVM::LLVMFuncOp> functions;
  DenseMap<Operation *, LLVM::LLVMFuncOp> launchers;
  LLVM::LLVMFuncOp polynomial;
  LLVM::AllocaOp frame;
  Operation *current = nullptr;
  bool isRejected = false;
  Scope scope;
  /// Scratch space for one call's list of arguments or extents.
  LLVM::AllocaOp list;
  int64_t listLength = 1, slots = 0;
  int64_t deviceBuffers = TENON_FIRST_FREE_BUFFER;
  /// The slot of each, or its buffer on the accelerator.
  DenseMap<Pool, int64_t> pools;
  DenseMap<Value, Value> addresses;
  DenseMap<Value, Place> places;
  DenseMap<Operation *, int64_t> kernelNumbers;
  DenseSet<Operation *> emitted;
};

} // namespace tenon::codegen

#endif // TENON_LIB_CODEGEN_HOST_HOSTEMITTER_H
