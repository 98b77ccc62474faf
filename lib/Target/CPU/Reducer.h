// Combines vectors of elements, for reductions, scans and norms.

#ifndef TENON_LIB_TARGET_CPU_REDUCER_H
#define TENON_LIB_TARGET_CPU_REDUCER_H

#include "tenon/Target/CPU/KernelBuilder.h"

namespace tenon::cpu {

/// Sums and products are kept in 64 bits. These kernels wait for memory anyway,
/// and a long sum then loses nothing and cannot overflow on the way.
class Reducer {
public:
  using Values = KernelBuilder::Values;
  /// Totals that are kept side by side, to hide the latency of `combine`.
  static constexpr int64_t batch = 4;

  /// `element` is the element type of a tensor, and float32 by default.
  Reducer(KernelBuilder &b, nn::Combiner kind, Type element = {});

  /// The element type of a total.
  Type getType() const { return type; }
  Expr getIdentity() const;
  /// `x` may be elements or another total. Lanes that are off keep `total`.
  Expr combine(Expr total, Expr x, Value mask = {}) const;

  /// Gives totals that have also met a row. `getTerms` gives up to `batch`
  /// vectors, each of which goes to a total of its own.
  Values addRow(const Extent &length, int64_t vectors, const Values &totals,
                function_ref<Values(const Span &)> getTerms) const;
  /// Combines all lanes of `totals` into a scalar.
  Expr finish(ArrayRef<Expr> totals) const;
  /// Both of the above, from the identity.
  Expr reduceRow(const Extent &length,
                 function_ref<Values(const Span &)> getTerms) const;

private:
  KernelBuilder &b;
  nn::Combiner kind;
  Type element, type;
};

} // namespace tenon::cpu

#endif // TENON_LIB_TARGET_CPU_REDUCER_H
