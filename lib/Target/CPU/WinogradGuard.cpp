// Measures the cells of a patch while its input is transformed.

#include "WinogradGuard.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace tenon;
using namespace tenon::cpu;

/// The most energy in a patch, over that of its weakest cell. One pixel may
/// then be 32 times the size of the rest. In ResNets on photographs, the cells
/// of a patch differ in size by up to 6.5, which is 42 in energy.
constexpr double maxContrast = 256;
/// Below this, too many of a cell's squares may have underflowed.
constexpr double leastEnergy = 0x1p-100;
/// Above this, the test's own products may overflow.
constexpr double mostEnergy = 0x1p100;

WinogradGuard::Values WinogradGuard::start() {
  return Values(cells * cells + 1, b.constant(b.getVectorType(), 0));
}

void WinogradGuard::beginChannels(Values sofar, Value ceiling, Value floor) {
  energies = std::move(sofar);
  squares.assign(cells * cells, Expr());
  ceilings = b.loadVector(ceiling);
  floors = b.loadVector(floor);
}

void WinogradGuard::add(int64_t row, int64_t column, Expr pixel) {
  int64_t cell = row / 2 * cells + column / 2;
  Expr &sum = squares[cell];
  sum = Value(sum) ? b.fma(pixel, pixel, sum) : pixel * pixel;
  if (row % 2 == 0 || column % 2 == 0)
    return;
  energies[cell] = b.fma(sum, floors, energies[cell]);
  energies.back() = b.fma(sum, ceilings, energies.back());
}

Expr WinogradGuard::judge(const Values &all, const Axis &down,
                          const Axis &across, function_ref<Expr()> isBlank) {
  auto sumLanes = [&](Expr x) {
    return b.wrap(b.create<vector::ReductionOp>(vector::CombiningKind::ADD, x,
                                                arith::FastMathFlags::reassoc));
  };
  Expr total = sumLanes(all.back());
  // A cell counts double if half of it is padding, and not at all if no window
  // of the result holds it.
  auto findLeast = [&](const Axis &axis, function_ref<Expr(int64_t)> get) {
    Expr least;
    for (int64_t i = 0; i < cells; ++i) {
      Expr first = axis.origin + 2 * i;
      Expr isWhole =
          first.isBelow(axis.limit) & (first + 1).isBelow(axis.limit);
      Expr energy = get(i) * isWhole.select(total.like(1), 2);
      least = i == 0 ? energy
                     : ((axis.outputs >= 2 * i) & (energy < least))
                           .select(energy, least);
    }
    return least;
  };
  Expr least = findLeast(down, [&](int64_t row) {
    return findLeast(across, [&](int64_t column) {
      return sumLanes(all[row * cells + column]);
    });
  });
  return b.branch(total.equals(0), b.getI1Type(), isBlank, [&] {
    return (total <= least * maxContrast) & (least >= leastEnergy) &
           (total <= mostEnergy);
  });
}
