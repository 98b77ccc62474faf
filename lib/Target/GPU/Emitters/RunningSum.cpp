// Cumulative sums, with a thread for each line and Kahan's compensation.

#include "../Emitters.h"
#include "../Sums.h"

using namespace tenon;
using namespace tenon::accel;
using Values = DeviceBuilder::Values;

static bool isSum(const KernelOps &kernel) {
  return cast<nn::CumulateOp>(kernel.anchor).getKind() == nn::Combiner::Sum;
}

static void emitRunningSum(DeviceBuilder &b, nn::CumulateOp op) {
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
}

void accel::addRunningSumEmitters(Emitters &emitters) {
  emitters.add(forAnchor("running-sum", emitRunningSum, isSum));
}
