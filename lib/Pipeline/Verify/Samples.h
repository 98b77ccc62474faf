// The inputs on which graphs are compared.

#ifndef TENON_LIB_PIPELINE_VERIFY_SAMPLES_H
#define TENON_LIB_PIPELINE_VERIFY_SAMPLES_H

#include "Sampler.h"

namespace tenon::verifying {

struct Sample {
  /// Such as "the given inputs".
  std::string name;
  Tensors inputs;
  /// What the graph gave for them.
  Tensors outputs;
  /// Whether seeded numbers have other magnitudes than usual.
  bool isScaled = false;
};

/// The kernels with which a graph gets through its samples soonest.
Kernels chooseKernels(ModuleOp graph);

/// Completes `given` to inputs on which `program`, the code of `graph`, runs to
/// its end. A failure tells why the first attempt did not run.
Result<Sample> completeSample(ModuleOp graph, Program &program,
                              const GivenInputs &given);

/// Inputs of many sizes and magnitudes that are all seeded. Fails if they can
/// show no fault.
Result<std::vector<Sample>> seedSamples(ModuleOp graph, Program &program,
                                        Kernels kernels);

} // namespace tenon::verifying

#endif // TENON_LIB_PIPELINE_VERIFY_SAMPLES_H
