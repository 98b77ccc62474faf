// Blocked summation. One running float32 sum loses a bit of each term whenever
// it doubles, and stops growing after 2^24 equal terms.

#ifndef TENON_DIALECT_NN_LONGSUM_H
#define TENON_DIALECT_NN_LONGSUM_H

#include "tenon/Dialect/NN/LoopBuilder.h"

namespace tenon::nn {

/// The most terms in one running sum. Its error is then at most 2^-15 of its
/// terms, and closing a block costs a GEMM tile under 1% of its time.
constexpr int64_t sumBlockTerms = 1024;
/// The most blocks in one sum of blocks, before a third level takes over.
constexpr int64_t sumGroupBlocks = 256;

/// The element of `type` that never wins a maximum, or a minimum.
Expr getLoser(ScalarBuilder &b, bool isMax, Type type);

using Sums = SmallVector<Expr>;

/// A loop that carries values from one step to the next.
Sums carry(ScalarBuilder &b, Expr begin, Expr end, int64_t step,
           ArrayRef<Expr> initial, function_ref<Sums(Expr, Sums)> body);

/// The steps [begin, end) of a sum. There are at most `steps` in any run, and
/// each adds at most `termsPerStep` terms.
struct SumRange {
  Expr begin, end;
  Extent steps, termsPerStep = 1;
};

/// Gives `initial` plus all steps. `addSteps` adds those of one block to the
/// sums that it is given, and is emitted once. Integers and short sums are a
/// single block.
Sums sumInBlocks(ScalarBuilder &b, const SumRange &range,
                 ArrayRef<Expr> initial,
                 function_ref<Sums(Expr begin, Expr end, Sums)> addSteps);

/// The same, for a body that adds one step.
Sums sumSteps(ScalarBuilder &b, const SumRange &range, ArrayRef<Expr> initial,
              function_ref<Sums(Expr step, Sums)> addStep);

/// `LoopBuilder::accumulate` for a body that adds one term.
Expr sumOver(LoopBuilder &b, ArrayRef<Extent> shape, Expr initial,
             function_ref<Expr(ArrayRef<Expr>, Expr)> addTerm);

} // namespace tenon::nn

#endif // TENON_DIALECT_NN_LONGSUM_H
