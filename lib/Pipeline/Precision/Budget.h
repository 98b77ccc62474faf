// Chooses each layer's precision within a bound on the outputs' error.

#ifndef TENON_LIB_PIPELINE_PRECISION_BUDGET_H
#define TENON_LIB_PIPELINE_PRECISION_BUDGET_H

#include "Machine.h"
#include "Trials.h"

namespace tenon::lowering {

struct BudgetResult {
  /// The largest on the samples that were held out.
  double error;
  size_t heldOut;
};

/// `steps` are the precisions that a layer may take after float32, in order.
FailureOr<BudgetResult>
chooseWithinBudget(Trials &trials, const Machine &machine, double budget,
                   ArrayRef<Precision> steps, Choices &choices);

} // namespace tenon::lowering

#endif // TENON_LIB_PIPELINE_PRECISION_BUDGET_H
