// The numerical gates of one run of a pipeline.

#ifndef TENON_LIB_PIPELINE_VERIFY_CHECKER_H
#define TENON_LIB_PIPELINE_VERIFY_CHECKER_H

#include "../Gate.h"
#include "Replay.h"
#include "Samples.h"

#include <deque>

namespace tenon::verifying {

/// The outputs for each sample, or why a run failed.
using Outcomes = std::vector<Result<Tensors>>;

/// What a pass did to the model's numbers.
struct Mismatch {
  /// Such as "stage 'after-fusion': after pass 'cse'".
  std::string culprit;
  /// The passes that lead from `source` to the mismatch.
  std::string passes;
  OwningOpRef<ModuleOp> source;
  /// The names of the graph fusions that fired in those passes.
  std::vector<std::string> fusions;
  Sample sample;
  /// As in "the output 'y' differs in...".
  std::string effect;

  /// Unless the first wrong tensor is known, these are empty.
  std::string tensor;
  llvm::SetVector<Operation *> ops;
  /// A run of the graph that has `ops`.
  std::optional<Trace> trace;
  OwningOpRef<ModuleOp> traced;
};

class Checker final : public GateListener {
public:
  /// `inputs` are the values of `--input`. With neither those nor a `sample`,
  /// inputs are seeded.
  Checker(ModuleOp module, std::vector<std::string> inputs,
          std::optional<Tensors> sample);

  /// Runs a pipeline with all its checks. If it fails with no `mismatch`, it
  /// has given an error.
  LogicalResult run(ArrayRef<std::string> passes);
  /// Says what was checked.
  void summarize();

  void afterPass(StringRef pass, StringRef label, double tolerance) override;
  LogicalResult atGate(Stage stage) override;

  std::optional<Mismatch> mismatch;

private:
  /// The module after one pass.
  struct Step {
    std::string pass, label, stage;
    double tolerance = 0;
    OwningOpRef<ModuleOp> source;
    /// These are made when they are needed.
    std::optional<Result<Graph>> graph;
    std::optional<Outcomes> outcomes;
  };

  /// Null if it cannot run.
  Graph *getGraph(Step &step);
  bool areComparable(Step &earlier, Step &later);
  Outcomes runSamples(Result<Program> program) const;
  Outcomes &getOutcomes(Step &step);
  /// Makes sure of `samples`, from the first step. There may still be none.
  LogicalResult prepareSamples();

  /// Checks the steps since the last gate that could be run.
  LogicalResult checkSteps(bool isLast);
  LogicalResult checkStep(size_t from, size_t to);
  /// `lowering` has taken `plan` to the module as it is now.
  LogicalResult checkCode(ModuleOp plan, ArrayRef<std::string> lowering);
  void findKernel(Mismatch &found, Graph &plan, StringRef pipeline,
                  const Tensors &outputs);

  /// As in "the output 'y' differs in...", or "" if all is as expected.
  std::string compareOutputs(Result<Tensors> &found, const Tensors &expected,
                             double tolerance);
  bool matchesSamples(Outcomes &outcomes);
  void noteRounding(const Mismatch &found);
  void warn(const Twine &message);

  ModuleOp module;
  Evaluator evaluator;
  std::vector<std::string> inputs;
  std::optional<Tensors> ownSample;

  /// The first has passed its gate.
  std::deque<Step> steps;
  /// With the outputs of the graph as imported, or as the last pass that was
  /// allowed to change them left it.
  std::vector<Sample> samples;
  bool hasSought = false;
  std::set<std::string> warnings;

  int64_t graphCount = 0;
  bool ranCode = false;
  double largestDifference = 0;
};

} // namespace tenon::verifying

#endif // TENON_LIB_PIPELINE_VERIFY_CHECKER_H
