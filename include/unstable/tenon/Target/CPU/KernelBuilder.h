// Builds the function for one kernel: its parameters, tasks, memory accesses
// and loops.

#ifndef TENON_TARGET_CPU_KERNELBUILDER_H
#define TENON_TARGET_CPU_KERNELBUILDER_H

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "tenon/CodeGen/KernelLoops.h"
#include "tenon/Dialect/Plan/Prologue.h"
#include "tenon/Target/CPU/Target.h"

namespace tenon::cpu {
using codegen::getRemainder;
using exec::Interleaving;
using nn::Expr;
using nn::Extent;
using nn::Shape;

/// A register tile: a few rows of a result by a few vectors of columns.
struct Tile {
  int64_t rows, vectors;
  /// The estimated FMA slots for one step of K, over the whole result.
  double cost = 0;
};

/// How one GEMM is cut up.
struct Schedule {
  Tile tile;
  /// The L2 cache that a block of rows may take.
  int64_t blockBytes;
};

/// Neighbouring vectors of a row. Only a single one may have a mask.
struct Span {
  Expr first;
  int64_t vectors = 1;
  Value mask;
};

/// Emits a function of the type TenonKernel. Tensors are named by the values in
/// the kernel's body.
class KernelBuilder final : public codegen::KernelLoops {
public:
  /// Adds the function of `entry` at the end of `module`.
  KernelBuilder(ModuleOp module, exec::EntryOp entry, const Target &target);
  LLVM::LLVMFuncOp finish();

  const Target &target;
  /// Only for an emitter that has `getGemm`.
  Schedule schedule{};

  // The plain lowering's view.
  void check(Expr condition, StringRef message) override;
  Expr load(Value tensor, ArrayRef<Expr> indices) override;
  void forEach(ArrayRef<Extent> shape, Body body) override;

  // Addresses. That of a view is that of its first element.
  Value getInput(Value tensor) override;
  /// `count` floats that are all `value`.
  Value getRepeated(int64_t count, double value);
  Value getZeros(int64_t count) { return getRepeated(count, 0); }
  /// A new buffer of `bytes`, which each thread has for itself.
  Value getScratch(int64_t bytes);
  /// The one buffer that all tasks share. It starts with `zeros` bytes of 0. A
  /// library with such a kernel has no constant bound on its memory.
  Value getShared(const Extent &bytes, const Extent &zeros);
  /// Adds 1 to an int32 in that buffer, and gives its new value. What other
  /// tasks stored before they did so can then be read.
  Expr arrive(Value counter);

  // Memory. A null mask means all lanes, and lanes that are off read as 0.
  Expr loadVector(Value pointer, Value mask = {}, Type element = {});
  void storeVector(Value pointer, Expr value, Value mask = {});
  /// The vectors of `span` in the row at `row`, joined.
  Expr loadSpan(Value row, const Span &span, Type element = {});
  void storeSpan(Value row, const Span &span, Expr value);
  /// A vector of any length, from an address with no alignment.
  Expr loadElements(Value pointer, int64_t count, Type element);
  void storeElements(Value pointer, Expr value);
  /// A vector of elements that are `stride` apart, which is 0 or 1 in every
  /// run.
  Expr loadOrRepeat(Value pointer, const Extent &stride, Value mask,
                    Type element = {});
  Expr loadOrRepeat(Value row, const Extent &stride, const Span &span,
                    Type element);
  /// Asks for a cache line, for level 1 if it is needed `soon`, else level 2.
  void prefetch(Value pointer, bool soon);

  // Vectors of one register's worth of lanes.
  VectorType getVectorType(Type element = {});
  Expr splat(Expr scalar, int64_t vectors = 1);
  Expr getLane(Expr vector, int64_t lane);
  /// The sum of all lanes of some vectors.
  Expr addLanes(ArrayRef<Expr> vectors);
  Expr fromLanes(ArrayRef<Expr> scalars);
  /// Picks lanes from `first` and `second` end to end.
  Expr shuffle(Expr first, Expr second, int64_t count,
               function_ref<int64_t(int64_t)> getSource);
  /// The mask of the first `count` lanes, for any `count`.
  Value getMask(Expr count);
  /// Puts vectors, as many as a power of two, end to end. LLVM interleaves the
  /// instructions for the parts, so that long chains of them overlap.
  Expr join(ArrayRef<Expr> parts);
  Values split(Expr joined);
  /// Transposes a square of vectors, whose side is a power of two.
  Values transpose(Values rows);

  /// The same integer or vector, which LLVM cannot trace to its source. Each of
  /// `kept` has to stay in its register until then. It needs x86 for vectors.
  Expr hide(Expr x, ArrayRef<Value> kept = {});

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
  /// Covers `count` elements with whole vectors and then a masked one. `count`
  /// is a multiple of the lanes plus `remainder`, if that is known.
  Values forVectors(Expr count, std::optional<int64_t> remainder,
                    ArrayRef<Expr> initial,
                    function_ref<Values(Expr, Value mask, Values)> body);
  Values forVectors(const Extent &count, ArrayRef<Expr> initial,
                    function_ref<Values(Expr, Value mask, Values)> body);
  /// The same with `batch` vectors at a time, for as long as they fit.
  Values forSpans(const Extent &count, int64_t batch, ArrayRef<Expr> initial,
                  function_ref<Values(const Span &, Values)> body);
  /// Covers [begin, end) of a row of `length` with spans, for a `body` that may
  /// see an element twice. The last span moves back to end with the row, which
  /// spares a mask: masked stores are slow without AVX-512.
  void coverRow(Expr begin, Expr end, const Extent &length, int64_t batch,
                function_ref<void(const Span &)> body);
  /// Spreads rows over tasks, and cuts long ones so that threads can share even
  /// a single one. `body` takes a row's number and a range of its elements.
  void parallelRows(const Extent &rows, const Extent &length,
                    const Extent &vectorCycles,
                    function_ref<void(Expr, Expr, Expr)> body);

private:
  Value computeElement(Operation *op, ValueRange operands) override;
  Value getParameter(Attribute parameter) override;

  /// Gives `body` the range of units that this call of the kernel covers.
  void withUnits(const Extent &units, const Extent &work,
                 function_ref<void(Expr, Expr)> body);

  LLVM::LLVMFuncOp function;
  SmallVector<Value> parameterValues;
};

} // namespace tenon::cpu

#endif // TENON_TARGET_CPU_KERNELBUILDER_H
