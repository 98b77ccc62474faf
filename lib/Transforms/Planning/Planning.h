// What the planning passes share.

#ifndef TENON_LIB_TRANSFORMS_PLANNING_PLANNING_H
#define TENON_LIB_TRANSFORMS_PLANNING_PLANNING_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "tenon/Dialect/NN/ControlFlow.h"
#include "tenon/Dialect/Plan/Placement.h"
#include "tenon/Transforms/Planning/Passes.h"
#include "llvm/ADT/StringMap.h"

namespace tenon::plan {

/// Calls `visit` on the one block of each function, until a call fails.
LogicalResult forEachGraph(ModuleOp module,
                           function_ref<LogicalResult(Block &)> visit);

/// Fails with an error unless the shapes of the op's operands and results are
/// known.
LogicalResult requireKnownShapes(Operation *op);

/// Whether `op` is computed by a kernel, once there are kernels.
bool needsKernel(Operation *op);

void eraseUnusedOps(Block &graph);

/// Sees through the reshapes of a graph.
class Aliases {
public:
  explicit Aliases(Block &graph);

  /// The value that owns the memory of `value`.
  Value getOwner(Value value) const;
  /// The results of other kernels that `kernel` reads.
  SmallVector<OpResult> getKernelResultsRead(KernelOp kernel) const;

private:
  DenseMap<Value, Value> owners;
};

/// The ops of one kernel, in program order.
struct KernelGroup {
  SmallVector<Operation *, 4> ops;
  /// How many of them precede the anchor.
  size_t prologue = 0;
};

/// Gives groups for the CPU their prologues, and empties those that another
/// takes in. `allows` is asked about each fusion.
void formPrologues(MutableArrayRef<KernelGroup> groups,
                   const Registry &registry,
                   function_ref<bool(StringRef)> allows);
void registerPrologueFusions(Registry &registry);

/// Makes kernels with names that are unique in one graph.
class KernelBuilder {
public:
  explicit KernelBuilder(Block &graph);

  /// Replaces `ops`, in program order, with a kernel where the last one was. It
  /// is on their device, and has the anchor's name unless `name` is given.
  KernelOp wrap(ArrayRef<Operation *> ops, StringRef name = "",
                size_t prologue = 0);

  /// Adds an empty kernel for `ops` before the last, and gives it their places
  /// and reasons. It is named as above.
  KernelOp create(ArrayRef<Operation *> ops, TypeRange results,
                  ValueRange inputs, StringRef name = "", size_t prologue = 0);

private:
  std::string makeName(Operation *anchor, StringRef base);

  /// How many kernels have asked for each name that is taken.
  llvm::StringMap<unsigned> names;
};

/// Which kernels end before which others start, as vector clocks. It is told of
/// kernels and waits in program order.
class StreamOrder {
public:
  void launch(KernelOp kernel);
  /// Later kernels of `stream` start after `kernel`, which has been launched.
  void wait(uint64_t stream, KernelOp kernel);

  /// The number of kernels launched before `kernel`.
  unsigned getStep(KernelOp kernel) const { return steps.lookup(kernel); }
  unsigned getNumSteps() const { return launches.size(); }

  /// Whether the kernel at step `earlier` is, or ends before, that at `later`.
  bool isOrdered(unsigned earlier, unsigned later) const;
  /// Whether the kernel at `step` ends before the next of `stream` starts.
  bool isAwaited(unsigned step, uint64_t stream) const;
  /// The last step whose kernel may run before the one at `step` has ended.
  unsigned getLastConcurrent(unsigned step) const;

private:
  /// For each stream, 1 more than the last of its steps that is known to have
  /// ended. Missing entries are 0.
  using Clock = SmallVector<unsigned, 2>;
  struct Stream {
    Clock clock;
    std::vector<unsigned> steps;
  };
  struct Launch {
    unsigned stream;
    Clock clock;
  };

  unsigned getIndex(uint64_t stream);
  bool hasEnded(unsigned step, const Clock &clock) const;

  /// Stream numbers may be sparse, so clocks use indices into `streams`.
  DenseMap<uint64_t, unsigned> indices;
  SmallVector<Stream, 1> streams;
  DenseMap<Operation *, unsigned> steps;
  std::vector<Launch> launches;
};

} // namespace tenon::plan

#endif // TENON_LIB_TRANSFORMS_PLANNING_PLANNING_H
