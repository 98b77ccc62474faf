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

/// The same tensor in two traces, as indices of their values.
struct Match {
  size_t earlier, later;
  /// Whether it has become channels-last.
  bool isTransposed = false;
  /// Whether the later one takes the earlier one's place in the replay.
  bool isFed = true;
  /// Whether a difference between the two is a fault, and cannot mean that they
  /// are two tensors after all.
  bool isCertain = true;
};

/// Pairs values that stand for the same source node and are alike.
std::vector<Match> matchValues(const Trace &earlier, const Trace &later);

/// The first tensor that is wrong.
struct Fault {
  /// In the earlier graph, and in the later one if it is known there.
  Value earlier, later;
  /// Its index, if it is an output.
  std::optional<size_t> output;
  Difference difference;
  /// The ops of the earlier graph that compute it from tensors that agree.
  llvm::SetVector<Operation *> ops;
};

/// Gives no fault if rounding explains all that differs.
Result<std::optional<Fault>>
replay(const Evaluator &evaluator, const Tensors &inputs, const Trace &earlier,
       const Trace &later, std::vector<Match> matches, double tolerance);

/// As in "the output 'y'".
std::string describeOutput(ModuleOp module, size_t index);
/// As in "node 'act' (Relu): the tensor 'y' differs in...".
std::string describeFault(const Fault &fault, ModuleOp earlier);

/// The later tensor of a match, in the shape of the earlier one.
HostTensor getLater(const Match &match, const Trace &earlier,
                    const Trace &later);

} // namespace tenon::verifying

#endif // TENON_LIB_PIPELINE_VERIFY_REPLAY_H
