// Runs copies of a graph, at any point of the pipeline up to its kernels.

#ifndef TENON_LIB_PIPELINE_VERIFY_EVALUATOR_H
#define TENON_LIB_PIPELINE_VERIFY_EVALUATOR_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tenon/Dialect/NN/Comparison.h"
#include "tenon/Pipeline/Program.h"
#include "tenon/TensorIO/TensorIO.h"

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
  /// Whether fixed seeds stand for random ones.
  bool hasSeeds = false;
};

class Evaluator {
public:
  /// With `limitLoops`, a run at -O0 fails in a loop that seems endless, as
  /// made-up inputs can make it.
  Evaluator(MLIRContext &context, bool limitLoops);

  /// Unless `keepKernels`, the graph has the ops of each kernel in its place.
  Result<Graph> prepare(ModuleOp source, bool keepKernels = false) const;

  /// Compiles a copy of `module` by `pipeline`, or else at -O0.
  Result<Program> compile(ModuleOp module, StringRef pipeline = "") const;
  /// Takes a module that has been through its pipeline.
  Result<Program> load(ModuleOp lowered) const;

  /// Gives the outputs of `module`, and then `values`.
  Result<Tensors> observe(ModuleOp module, ArrayRef<Value> values,
                          const Tensors &inputs, StringRef pipeline = "") const;

  /// Those that have kernels or drivers.
  ArrayRef<std::string> getPlugins() const { return plugins; }

private:
  /// Says why `op` cannot run, if it cannot.
  std::string findObstacle(Operation *op) const;

  bool limitLoops;
  std::vector<std::string> plugins;
  /// The domain and the type of each kernel in those plugins.
  std::set<std::pair<std::string, std::string>> kernels;
};

Result<Tensors> run(Program &program, const Tensors &inputs);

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
/// `tensor` gets the shape of that input.
Value feed(Value value, HostTensor &tensor);

nn::ElementReader getReader(MLIRContext *context, const HostTensor &tensor);

} // namespace tenon::verifying

#endif // TENON_LIB_PIPELINE_VERIFY_EVALUATOR_H
