// Tells a fault from rounding, when two graphs give different outputs.
//
// A last bit that differs can flip a tie, and that can change all that follows.
// So the earlier graph runs again, and reads at each step the tensors that the
// later one computed. A difference then stays where it arises.

#ifndef TENON_LIB_PIPELINE_VERIFY_REPLAY_H
#define TENON_LIB_PIPELINE_VERIFY_REPLAY_H

#include "Difference.h"

namespace tenon::verifying {

/// One run of a graph.
struct Trace {
  /// Takes what `Evaluator::observe` gave for `values`.
  Trace(ModuleOp module, SmallVector<Value> values, Tensors observed);

  ModuleOp module;
  SmallVector<Value> values;
  /// The graph's outputs, and a tensor for each value.
  Tensors outputs, tensors;
};

/// What seems to be the same tensor in two graphs.
struct Match {
  Value earlier, later;
  /// The later one's elements, in the layout of the earlier one.
  HostTensor tensor;
  /// Whether those take the earlier one's place in the replay.
  bool isFed = true;
  /// Whether a difference between the two is a fault, and cannot mean that they
  /// are two tensors after all.
  bool isCertain = true;
  /// Whether a fault that shows further on may be laid at this tensor.
  bool isSuspect = true;
};

/// Pairs values that are alike and stand for the same source node, or that the
/// same op reads. They are in the order of the earlier graph.
std::vector<Match> matchValues(const Trace &earlier, const Trace &later,
                               const Tensors &inputs);

/// The first tensor that is wrong.
struct Fault {
  /// In the earlier graph, and in the later one if it has a match.
  Value earlier, later;
  /// Its index, if it is an output.
  std::optional<size_t> output;
  Difference difference;
  /// The ops of the earlier graph that compute it from tensors that agree.
  llvm::SetVector<Operation *> ops;
};

/// Runs `earlier` on the tensors of a later graph, whose outputs are `outputs`.
/// Gives no fault if rounding explains all that differs.
Result<std::optional<Fault>> replay(Evaluator &evaluator, Kernels kernels,
                                    ModuleOp earlier, const Tensors &inputs,
                                    std::vector<Match> matches,
                                    const Tensors &outputs,
                                    Allowance allowance);

/// As in "the output 'y'".
std::string describeOutput(ModuleOp module, size_t index);
/// As in "node 'act' (Relu): the tensor 'y' differs in...".
std::string describeFault(const Fault &fault, ModuleOp earlier);

} // namespace tenon::verifying

#endif // TENON_LIB_PIPELINE_VERIFY_REPLAY_H
