// Builds the function for one kernel: its parameters, tasks, memory accesses
// and loops.

#ifndef TENON_LIB_TARGET_CPU_KERNELBUILDER_H
#define TENON_LIB_TARGET_CPU_KERNELBUILDER_H

#include "../../CodeGen/KernelLoops.h"
#include "Packing.h"
#include "Target.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "tenon/Dialect/Plan/Prologue.h"

namespace tenon::cpu {
using codegen::getRemainder;
using nn::Expr;
using nn::Extent;
using nn::Shape;

/// One element of a kernel's argument array, which the host fills in.
struct Parameter {
  enum class Kind : uint8_t { Input, PackedInput, Output, Extent };
  Kind kind;
  /// Which of the kernel's inputs or outputs.
  unsigned index = 0;
  Packing packing;
  Extent extent;

  bool operator==(const Parameter &) const = default;
};

/// A generated function, and what a launch of it needs.
struct KernelCode {
  LLVM::LLVMFuncOp function;
  SmallVector<Parameter> parameters;
  Extent tasks;
  int64_t scratchBytes = 0;
  /// The message for each status that it may return, from 1 on.
  SmallVector<std::string> checks;
  /// "PRODUCT:SCHEDULE" for each product that can be tuned.
  SmallVector<std::string, 1> schedules;
};

/// What is to be used in place of the cost model's schedules. See Tuning.h.
struct Tuning {
  ArrayRef<std::string> schedules;
  int64_t trial = -1;
};

/// Emits a function of the type TenonKernel. Tensors are named by the values in
/// the kernel's body.
class KernelBuilder final : public codegen::KernelLoops {
public:
  /// Adds the function at the end of `module`.
  KernelBuilder(ModuleOp module, StringRef name, plan::KernelOp kernel,
                const Target &target, Tuning tuning);
  KernelCode finish();
  void noteSchedule(std::string text) {
    code.schedules.push_back(std::move(text));
  }

  const Target &target;
  const Tuning tuning;
  const SmallVector<Operation *> prologue;

  // The plain lowering's view.
  void check(Expr condition, StringRef message) override;
  Expr extent(const Extent &extent) override;
  Expr load(Value tensor, ArrayRef<Expr> indices) override;
  void forEach(ArrayRef<Extent> shape, Body body) override;

  // Addresses. That of a view is that of its first element.
  Value getInput(Value tensor) override;
  Value getOutput(unsigned index = 0) override;
  /// Whether an input is a constant, which `getPacked` needs.
  bool isConstant(Value tensor);
  Value getPacked(Value tensor, const Packing &packing);
  /// `count` floats that are 0.
  Value getZeros(int64_t count);
  /// A new buffer of `bytes`, which each thread has for itself.
  Value getScratch(int64_t bytes);

  // Memory. A null mask means all lanes, and lanes that are off read as 0.
  Expr loadVector(Value pointer, Value mask = {}, Type element = {});
  void storeVector(Value pointer, Expr value, Value mask = {});
  /// A vector of elements that are `stride` apart, which is 0 or 1 in every
  /// run.
  Expr loadOrRepeat(Value pointer, const Extent &stride, Value mask,
                    Type element = {});
  /// Asks for a cache line, for level 1 if it is needed `soon`, else level 2.
  void prefetch(Value pointer, bool soon);

  // Vectors of one register's worth of lanes.
  VectorType getVectorType(Type element = {});
  Expr splat(Expr scalar);
  /// The mask of the first `count` lanes, for any `count`.
  Value getMask(Expr count);
  /// Puts vectors, as many as a power of two, end to end. LLVM interleaves the
  /// instructions for the parts, so that long chains of them overlap.
  Expr join(ArrayRef<Expr> parts);
  Values split(Expr joined);
  /// Transposes a square of vectors.
  Values transpose(Values rows);

  // Control flow.
  /// The cycles in one task. Handing a task to another core costs about a
  /// microsecond, so a kernel with less work than this stays on one.
  static constexpr int64_t taskCycles = 16384;
  /// Spreads `units` independent steps over tasks. `work` is roughly the number
  /// of cycles in one.
  void parallel(const Extent &units, const Extent &work,
                function_ref<void(Expr)> body);
  /// As above, where units come in runs of `length` that share some work.
  /// `body` takes the number of a run and a range of its units.
  void parallelRuns(const Extent &units, const Extent &length,
                    const Extent &work,
                    function_ref<void(Expr, Expr, Expr)> body);
  void repeat(Expr begin, Expr end, int64_t step,
              function_ref<void(Expr)> body);
  Values choose(Expr condition, function_ref<Values()> onTrue,
                function_ref<Values()> onFalse);
  /// Covers `count` elements with whole vectors and then a masked one. `count`
  /// is a multiple of the lanes plus `remainder`, if that is known.
  Values forVectors(Expr count, std::optional<int64_t> remainder,
                    ArrayRef<Expr> initial,
                    function_ref<Values(Expr, Value mask, Values)> body);
  Values forVectors(const Extent &count, ArrayRef<Expr> initial,
                    function_ref<Values(Expr, Value mask, Values)> body);

private:
  Value getParameter(const Parameter &parameter, Type type);

  /// Gives `body` the range of units that this call of the kernel covers.
  void withUnits(const Extent &units, const Extent &work,
                 function_ref<void(Expr, Expr)> body);

  plan::KernelOp kernel;
  KernelCode code;
  SmallVector<Value> parameterValues;
};

} // namespace tenon::cpu

#endif // TENON_LIB_TARGET_CPU_KERNELBUILDER_H
