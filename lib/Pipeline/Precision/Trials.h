// Runs versions of a graph on the calibration samples.

#ifndef TENON_LIB_PIPELINE_PRECISION_TRIALS_H
#define TENON_LIB_PIPELINE_PRECISION_TRIALS_H

#include "../Verify/Evaluator.h"
#include "Layers.h"

namespace tenon::lowering {

using verifying::SharedProgram;
using verifying::Tensors;

/// Each method reports its own errors.
class Trials {
public:
  explicit Trials(ModuleOp module);

  /// Reads "[NAME=]FILE" arguments, and keeps what the module now gives for
  /// them.
  LogicalResult readSamples(ArrayRef<std::string> files);
  size_t countSamples() const { return samples.size(); }
  const Tensors &getReference(size_t sample) const {
    return references[sample];
  }

  /// A copy of the module as it is now, in which every op can run.
  FailureOr<OwningOpRef<ModuleOp>> copy();
  FailureOr<SharedProgram> compile(ModuleOp graph);
  /// Gives the outputs. A `first` input goes before those of the sample.
  Result<Tensors> run(Program &program, size_t sample,
                      const HostTensor *first = nullptr);

  /// Notes the range of the input of each layer of `@main`, and its rows.
  LogicalResult calibrate(ArrayRef<size_t> indices, Choices &choices);

  /// The largest relative Euclidean distance between two float outputs. It is
  /// relative to the expected output less its mean.
  double measureError(const Tensors &found, const Tensors &expected) const;

  Location getLoc() const { return UnknownLoc::get(module->getContext()); }
  InFlightDiagnostic error() const {
    return emitError(getLoc()) << "--calibration: ";
  }

private:
  ModuleOp module;
  verifying::Evaluator evaluator;
  std::vector<Tensors> samples, references;
};

} // namespace tenon::lowering

#endif // TENON_LIB_PIPELINE_PRECISION_TRIALS_H
