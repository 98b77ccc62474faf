// The numerical gates of one run of a pipeline.

#ifndef TENON_LIB_PIPELINE_VERIFY_CHECKER_H
#define TENON_LIB_PIPELINE_VERIFY_CHECKER_H

#include "../Gate.h"
#include "Noise.h"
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
  Outcomes runSamples(Result<SharedProgram> program) const;
  Outcomes &getOutcomes(Step &step);
  /// Makes sure of `samples`, from the first step.
  LogicalResult prepareSamples();
  LogicalResult readSamples(ModuleOp graph, Program &program);
  /// Makes `step` the graph whose terms say what rounding may do.
  void setBaseline(Step &step);

  /// Checks the steps since the last gate that could be run.
  LogicalResult checkSteps(bool isLast);
  /// Checks those steps one by one.
  std::optional<Mismatch> findCulprit();
  /// Takes the passes between two steps as one.
  std::optional<Mismatch> findMismatch(size_t from, size_t to);
  /// Fills in the first wrong tensor. False if rounding explains everything.
  bool findTensor(Mismatch &found, Graph &before, Graph &after,
                  double tolerance);
  LogicalResult dropRefusedSamples(Outcomes &outcomes);

  /// `lowering` has taken `plan` to the module as it is now.
  LogicalResult checkCode(ModuleOp plan, ArrayRef<std::string> lowering);
  /// False if rounding explains the difference.
  bool findKernel(Mismatch &found, Graph &plan, StringRef pipeline,
                  const Tensors &outputs, Kernels reference);
  /// Which samples the plain lowerings of `graph` have time for.
  BitVector choosePlainSamples(ModuleOp graph) const;

  /// The description is as in "the output 'y' differs in...".
  Difference compareOutputs(size_t sample, Result<Tensors> &found,
                            const Tensors &expected, double tolerance);
  void noteRounding(const Mismatch &found);
  LogicalResult fail(const Twine &message);
  void warn(const Twine &message);

  ModuleOp module;
  Evaluator evaluator;
  std::vector<std::string> inputs;
  std::optional<Tensors> ownSample;

  /// The first has passed its gate.
  std::deque<Step> steps;
  Kernels kernels = Kernels::Plain;
  std::vector<Sample> samples;
  /// The graph as imported, or as the last pass that was allowed to change its
  /// numbers left it. Its code with noise is made when it is needed.
  OwningOpRef<ModuleOp> baseline;
  std::optional<Result<SharedProgram>> noisyBaseline;
  /// The baseline's, for each sample.
  std::vector<Sensitivity> sensitivities;
  /// The warnings given, and the culprits that have a note on rounding.
  std::set<std::string> warnings, noted;

  int64_t graphCount = 0;
  bool ranCode = false;
  double largestDifference = 0;
};

} // namespace tenon::verifying

#endif // TENON_LIB_PIPELINE_VERIFY_CHECKER_H
