// Estimates what a run of a graph costs, so that samples fit a budget.

#ifndef TENON_LIB_PIPELINE_VERIFY_WORK_H
#define TENON_LIB_PIPELINE_VERIFY_WORK_H

#include "Evaluator.h"

namespace tenon::verifying {

struct Work {
  /// In multiply-adds, of all ops and of one of each set of identical ops.
  double all = 0, distinct = 0;
  /// The elements of the inputs and outputs.
  double elements = 0;
};

/// Reads only the shapes of `inputs`.
Work estimateWork(ModuleOp graph, const Tensors &inputs);

/// Marks one of each set of identical ops for its plain lowering.
void keepDistinctOpsPlain(ModuleOp graph);

} // namespace tenon::verifying

#endif // TENON_LIB_PIPELINE_VERIFY_WORK_H
