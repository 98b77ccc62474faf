// The identities and steps of each kind of reduction, on vectors.

#include "Reducer.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "tenon/CodeGen/Math.h"
#include "tenon/Dialect/NN/LongSum.h"

using namespace tenon;
using namespace tenon::cpu;
using nn::Combiner;

static bool isExtreme(Combiner kind) {
  return kind == Combiner::Max || kind == Combiner::Min;
}

Reducer::Reducer(KernelBuilder &b, Combiner kind, Type given)
    : b(b), kind(kind), element(given ? given : b.getF32Type()),
      type(isExtreme(kind)           ? nn::getSignlessType(element)
           : isa<FloatType>(element) ? Type(b.getF64Type())
                                     : b.getI64Type()) {}

Expr Reducer::getIdentity() const {
  return b.splat(isExtreme(kind)
                     ? nn::getLoser(b, kind == Combiner::Max, element)
                     : b.constant(type, kind == Combiner::Product));
}

Expr Reducer::combine(Expr total, Expr x, Value mask) const {
  x = element.isUnsignedInteger() && x.getType() != total.getType()
          ? b.wrap(b.create<arith::ExtUIOp>(total.getType(), x))
          : x.to(type);
  Expr next;
  if (!isExtreme(kind)) {
    next = kind == Combiner::Product ? total * x : total + x;
  } else if (!isa<FloatType>(type)) {
    next = b.extreme(kind == Combiner::Max, element, total, x);
  } else {
    // IEEE's maximum takes five instructions on x86. This one keeps a NaN that
    // the total has, and a NaN in `x` sets all bits, which is a NaN too.
    next = (kind == Combiner::Max ? x > total : x < total).select(x, total);
    Expr bits = codegen::toBits(b, next);
    next = codegen::fromBits(b, bits | x.equals(x).select(bits.like(0), -1));
  }
  return mask ? b.wrap(mask).select(next, total) : next;
}

Reducer::Values
Reducer::addRow(const Extent &length, int64_t vectors, const Values &totals,
                function_ref<Values(const Span &)> getTerms) const {
  return b.forSpans(
      length, vectors, totals, [&](const Span &span, Values sofar) {
        for (auto [total, term] : llvm::zip(sofar, getTerms(span)))
          total = combine(total, term, span.mask);
        return sofar;
      });
}

Expr Reducer::finish(ArrayRef<Expr> totals) const {
  Expr total = totals.front();
  for (Expr other : totals.drop_front())
    total = combine(total, other);
  for (int64_t half = b.target.lanes / 2; half; half /= 2) {
    auto take = [&](int64_t first) {
      return b.shuffle(total, total, half,
                       [&](int64_t i) { return first + i; });
    };
    Expr low = take(0);
    total = combine(low, take(half));
  }
  return b.getLane(total, 0);
}

Expr Reducer::reduceRow(const Extent &length,
                        function_ref<Values(const Span &)> getTerms) const {
  int64_t count = length.isAtMost(batch * b.target.lanes - 1) ? 1 : batch;
  return finish(addRow(length, count, Values(count, getIdentity()), getTerms));
}
