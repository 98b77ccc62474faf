// Runs copies of a graph, at any point of the pipeline up to its kernels.

#ifndef TENON_LIB_PIPELINE_VERIFY_EVALUATOR_H
#define TENON_LIB_PIPELINE_VERIFY_EVALUATOR_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tenon/Dialect/NN/Comparison.h"
#include "tenon/Dialect/NN/NN.h"
#include "tenon/Pipeline/Program.h"
#include "tenon/TensorIO/TensorIO.h"

#include <deque>
#include <set>

namespace tenon::verifying {

using Tensors = std::vector<HostTensor>;

/// A copy of a module in which every op can run, with the same result each
/// time.
struct Graph {
  OwningOpRef<ModuleOp> module;
  /// The ops that cannot run, with the reason. Fixed values stand for their
  /// results, and their operands are further outputs.
  std::vector<std::string> standIns;
  /// Whether the model has no other ops.
  bool isOnlyStandIns = false;
  /// Whether fixed seeds stand for random ones.
  bool hasSeeds = false;
};

/// The code that a graph's ops get. None of these fuses any.
enum class Kernels : uint8_t {
  /// That of -O0.
  Plain,
  /// Tuned kernels, for a model that would take minutes at -O0.
  Tuned,
  /// That of -O0 for one of each set of identical ops, and tuned kernels for
  /// the rest of the set.
  PlainOnce
};

using SharedProgram = std::shared_ptr<Program>;

class Evaluator {
public:
  /// With `limitLoops`, a run of a graph fails in a loop that seems endless, as
  /// made-up inputs can make it.
  Evaluator(MLIRContext &context, bool limitLoops);

  /// Unless `keepKernels`, the graph has the ops of each kernel in its place.
  Result<Graph> prepare(ModuleOp source, bool keepKernels = false);

  /// Compiles a copy of `module` by `pipeline`, or else with `kernels`.
  Result<SharedProgram> compile(ModuleOp module, Kernels kernels,
                                StringRef pipeline = "");
  /// Takes a module that has been through its pipeline.
  Result<SharedProgram> load(ModuleOp lowered) const;

  /// Gives the outputs of `module`, and then `values`.
  Result<Tensors> observe(ModuleOp module, ArrayRef<Value> values,
                          const Tensors &inputs, Kernels kernels,
                          StringRef pipeline = "");

  /// Those that have kernels or drivers.
  ArrayRef<std::string> getPlugins() const { return plugins; }

private:
  Result<> checkRunnable(Operation *op) const;

  bool limitLoops;
  /// Their kernels may have state.
  bool hasCustomOps = false;
  std::vector<std::string> plugins;
  /// The domain and the type of each kernel in those plugins.
  std::set<std::pair<std::string, std::string>> customKernels;

  struct Compiled {
    OwningOpRef<ModuleOp> module;
    Kernels kernels;
    std::string pipeline;
    SharedProgram program;
  };
  /// The latest programs, oldest first.
  std::deque<Compiled> cache;
};

Result<Tensors> run(Program &program, ArrayRef<TenonTensor> inputs);
SmallVector<TenonTensor> getViews(const Tensors &tensors);

bool areEquivalent(ModuleOp lhs, ModuleOp rhs);

/// Makes a run fail in a loop that seems endless.
void limitIterations(nn::LoopOp loop);

/// Runs `body` with no message, and gives its first error.
Result<> runQuietly(ModuleOp module, function_ref<LogicalResult()> body);

func::FuncOp getMain(ModuleOp module);

/// The results of the ops of `@main`, but for constants, in order.
SmallVector<Value> getComputedValues(ModuleOp module);

/// Replaces each kernel by its ops. Gives what stands for the results of the
/// kernels of `@main`, in order.
SmallVector<Value> inlineKernels(ModuleOp module);

Value addInput(func::FuncOp main, Type type, Location loc);
void addOutputs(func::FuncOp main, ValueRange values);
/// Gives `value`, whose elements a run has given, a new input to stand for it.
/// `shape` is that of the elements, and becomes that of the input. With
/// `anySize`, the input also takes the elements of other runs.
Value feed(Value value, std::vector<int64_t> &shape, bool anySize);

nn::ElementReader getReader(MLIRContext *context, const HostTensor &tensor);

} // namespace tenon::verifying

#endif // TENON_LIB_PIPELINE_VERIFY_EVALUATOR_H
