// Compensated and blocked sums, and the kernel of a running sum.

#include "Sums.h"

#include "Kernels.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace tenon;
using namespace tenon::accel;
using Values = DeviceBuilder::Values;

Expr accel::isFinite(Expr x) { return x.apply<math::AbsFOp>() < HUGE_VAL; }

std::pair<Expr, Expr> accel::addCompensated(DeviceBuilder &b, Expr total,
                                            Expr part) {
  Expr sum = total + part, lost = part - (sum - total);
  // Once the sum is infinite, this term would turn it into NaN.
  auto keep = [](Expr x) { return isFinite(x).select(x, 0); };
  if (!isa<VectorType>(lost.getType()))
    return {sum, keep(lost)};
  return {sum, b.makeQuad([&](int64_t i) { return keep(b.getLane(lost, i)); })};
}

Values accel::forSums(DeviceBuilder &b, const Extent &count, int64_t step,
                      int64_t terms, ArrayRef<Expr> initial, size_t sums,
                      function_ref<Values(Expr, Values)> body) {
  int64_t block = longestChain / terms * step;
  Expr zero = b.index(0), end = b.extent(count);
  if (count.isAtMost(block))
    return b.forRange(zero, end, step, initial, body);

  // The totals of the finished blocks go before what `body` carries.
  Values all(initial.take_front(sums));
  llvm::append_range(all, initial);
  all = b.forRange(zero, end, block, all, [&](Expr start, Values carried) {
    Values inner = b.forRange(start, (start + block).min(end), step,
                              ArrayRef(carried).drop_front(sums), body);
    carried.truncate(sums);
    for (auto [total, part] : llvm::zip(carried, inner))
      std::tie(total, part) = addCompensated(b, total, part);
    carried.append(inner);
    return carried;
  });
  all.erase(all.begin() + sums, all.begin() + 2 * sums);
  return all;
}

bool accel::emitRunningSum(DeviceBuilder &b) {
  auto op = dyn_cast<nn::CumulateOp>(b.anchor);
  if (!op || op.getKind() != nn::Combiner::Sum)
    return false;
  Shape lines = nn::getShape(op.getInput());
  Extent length = std::exchange(lines[op.getAxis()], Extent(1));
  b.forEach(lines, [&](ArrayRef<Expr> line) {
    Expr zero = b.constant(b.getF32Type(), 0), begin = b.index(0);
    b.forRange(begin, b.extent(length), 1, {zero, zero},
               [&](Expr i, const Values &old) {
                 Indices at(line);
                 at[op.getAxis()] = i;
                 auto [total, lost] = addCompensated(
                     b, old[0], old[1] + b.load(op.getInput(), at));
                 b.store(op.getResult(), at, total);
                 return Values{total, lost};
               });
  });
  return true;
}
