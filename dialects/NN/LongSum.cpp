// Sums of blocks, and of groups of blocks, all in the type of their terms.

#include "tenon/Dialect/NN/LongSum.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace tenon;
using namespace tenon::nn;

Sums nn::carry(ScalarBuilder &b, Expr begin, Expr end, int64_t step,
               ArrayRef<Expr> initial, function_ref<Sums(Expr, Sums)> body) {
  auto wrapAll = [&](ValueRange values) {
    return llvm::to_vector_of<Expr>(
        llvm::map_range(values, [&](Value v) { return b.wrap(v); }));
  };
  auto op = b.create<scf::ForOp>(begin, end, b.index(step),
                                 llvm::to_vector_of<Value>(initial));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(op.getBody());
  Sums next =
      body(b.wrap(op.getInductionVar()), wrapAll(op.getRegionIterArgs()));
  if (!initial.empty())
    b.create<scf::YieldOp>(llvm::to_vector_of<Value>(next));
  return wrapAll(op.getResults());
}

/// Cuts [begin, end) into parts of `sizes[0]` steps, each of those into parts
/// of `sizes[1]`, and so on. Each part starts from zero.
static Sums addParts(ScalarBuilder &b, Expr begin, Expr end,
                     ArrayRef<int64_t> sizes, ArrayRef<Expr> initial,
                     function_ref<Sums(Expr, Expr, Sums)> addSteps) {
  if (sizes.empty())
    return addSteps(begin, end, Sums(initial));
  return carry(b, begin, end, sizes[0], initial, [&](Expr first, Sums totals) {
    Sums part =
        addParts(b, first, (first + sizes[0]).min(end), sizes.drop_front(),
                 Sums(totals.size(), totals[0].like(0)), addSteps);
    for (auto [total, sum] : llvm::zip_equal(totals, part))
      total = total + sum;
    return totals;
  });
}

Sums nn::sumInBlocks(ScalarBuilder &b, const SumRange &range,
                     ArrayRef<Expr> initial,
                     function_ref<Sums(Expr, Expr, Sums)> addSteps) {
  int64_t terms = std::clamp<int64_t>(
      range.termsPerStep.getStatic().value_or(sumBlockTerms), 1, sumBlockTerms);
  int64_t block = sumBlockTerms / terms;
  SmallVector<int64_t, 2> sizes;
  if (isa<FloatType>(getElementTypeOrSelf(initial[0].getType())))
    for (int64_t size : {block * sumGroupBlocks, block})
      if (!range.steps.isAtMost(size))
        sizes.push_back(size);
  return addParts(b, range.begin, range.end, sizes, initial, addSteps);
}

Sums nn::sumSteps(ScalarBuilder &b, const SumRange &range,
                  ArrayRef<Expr> initial,
                  function_ref<Sums(Expr, Sums)> addStep) {
  return sumInBlocks(b, range, initial,
                     [&](Expr begin, Expr end, const Sums &sums) {
                       return carry(b, begin, end, 1, sums, addStep);
                     });
}

Expr nn::sumOver(LoopBuilder &b, ArrayRef<Extent> shape, Expr initial,
                 function_ref<Expr(ArrayRef<Expr>, Expr)> addTerm) {
  if (shape.empty())
    return addTerm({}, initial);
  ArrayRef<Extent> rest = shape.drop_front();
  return sumSteps(b, {b.index(0), b.extent(shape[0]), shape[0], product(rest)},
                  initial, [&](Expr step, const Sums &sums) {
                    return Sums{sumOver(b, rest, sums[0],
                                        [&](ArrayRef<Expr> inner, Expr sum) {
                                          Indices at{step};
                                          llvm::append_range(at, inner);
                                          return addTerm(at, sum);
                                        })};
                  })[0];
}
