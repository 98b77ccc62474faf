// The inputs on which graphs are compared.

#ifndef TENON_LIB_PIPELINE_VERIFY_SAMPLES_H
#define TENON_LIB_PIPELINE_VERIFY_SAMPLES_H

#include "Evaluator.h"

namespace tenon::verifying {

struct Sample {
  /// Such as "the given inputs".
  std::string name;
  Tensors inputs;
  /// What the graph gave for them.
  Tensors outputs;
};

/// Finds inputs on which `program`, the code of `graph`, runs to its end.
/// `given` is empty, or has an entry for each input; those that it lacks are
/// seeded. A failure tells why the first attempt did not run.
Result<std::vector<Sample>>
findSamples(ModuleOp graph, Program &program,
            ArrayRef<std::optional<HostTensor>> given);

} // namespace tenon::verifying

#endif // TENON_LIB_PIPELINE_VERIFY_SAMPLES_H
