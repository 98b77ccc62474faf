// Softmax, layer normalization and reductions. A team of threads takes a row,
// and combines its partial results through shared memory.
//
// All of it is float32, as float64 is slow or missing on most GPUs. So sums are
// compensated, and scaled where they could overflow.

#include "../Emitters.h"
#include "../Sums.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cfloat>
#include <cmath>

using namespace tenon;
using namespace tenon::accel;
using Values = DeviceBuilder::Values;

namespace {
/// Some of a tensor's axes. Neighbours are merged, to save divisions.
struct Axes {
  void add(const Extent &extent, const Extent &stride, bool joinsLast) {
    if (joinsLast)
      extents.push_back(extents.pop_back_val() * extent);
    else
      extents.push_back(extent);
    strides.resize(extents.size());
    strides.back() = stride;
  }

  /// How far into the tensor these axes put their element `number`.
  Expr locate(DeviceBuilder &b, Expr number) const {
    Expr offset = b.index(0);
    for (auto [index, stride] :
         llvm::zip(b.delinearize(extents, number), strides))
      offset = offset + index * b.extent(stride);
    return offset;
  }

  Shape extents, strides;
};

/// Sees the anchor's input as rows.
class RowTeam {
public:
  /// A row covers `axes`.
  RowTeam(DeviceBuilder &b, ArrayRef<int64_t> axes);

  // Each thread of the team gets the same result from these.
  Expr extreme(bool isMax, function_ref<Expr(Expr)> term);
  Expr sum(function_ref<Expr(Expr)> term);
  Expr getLength() { return b.extent(length).to(b.getF32Type()); }

  /// Stores the row's one result.
  void store(Expr value);
  /// Stores a result for each element, from its value and its position.
  void map(function_ref<Expr(Expr, Expr)> compute);

private:
  Values forElements(ArrayRef<Expr> initial,
                     function_ref<Values(Expr, Expr, Values)> body);
  Expr share(Expr value, function_ref<Expr(Expr, Expr)> combine);

  DeviceBuilder &b;
  Axes along;
  Extent length;
  /// The team's threads, and the distance from one to the next in the block.
  int64_t size, spacing;
  Expr thread, member, row, start;
  /// A team past the last row repeats that one, and stores nothing.
  Expr isActive;
};
} // namespace

static int64_t chooseTeam(const Extent &rowCount, const Extent &rowLength,
                          bool isContiguous) {
  // A typical sequence length stands for what only a run knows.
  int64_t rows = rowCount.getStatic().value_or(128),
          length = rowLength.getStatic().value_or(128);
  if (length >= 4096 && rows < (isContiguous ? 512 : 32))
    return blockThreads;
  // A warp reads 32 neighbours at once: those of one row, or else of 32 rows.
  return std::clamp<int64_t>(
      static_cast<int64_t>(llvm::PowerOf2Ceil(length / 4)), 1,
      isContiguous ? 32 : blockThreads / 32);
}

RowTeam::RowTeam(DeviceBuilder &b, ArrayRef<int64_t> axes)
    : b(b), thread(b.getThread()) {
  Shape shape = nn::getShape(b.anchor->getOperand(0));
  Axes across;
  for (int64_t axis : llvm::seq(std::ssize(shape))) {
    bool isAlong = llvm::is_contained(axes, axis);
    (isAlong ? along : across)
        .add(shape[axis], nn::product(ArrayRef(shape).drop_front(axis + 1)),
             axis > 0 && llvm::is_contained(axes, axis - 1) == isAlong);
  }
  length = nn::product(along.extents);
  Extent rows = nn::product(across.extents);
  bool isContiguous = axes.empty() || along.strides.back() == 1;
  size = chooseTeam(rows, length, isContiguous);
  int64_t teams = blockThreads / size;
  spacing = isContiguous ? 1 : teams;
  Indices at = b.delinearize({teams / spacing, size, spacing}, thread);
  member = at[1];
  row = b.getBlock(Extent::ceilDiv(rows, teams))[0] * teams + at[0] + at[2];
  isActive = row < b.extent(rows);
  start = across.locate(b, row.min(b.extent(rows) - 1));
}

/// Calls `body` with the value and position of each of this thread's elements.
Values RowTeam::forElements(ArrayRef<Expr> initial,
                            function_ref<Values(Expr, Expr, Values)> body) {
  return b.forRange(member, b.extent(length), size, initial,
                    [&](Expr i, Values carried) {
                      Expr position = start + along.locate(b, i);
                      return body(b.loadAt(b.anchor->getOperand(0), position),
                                  position, std::move(carried));
                    });
}

Expr RowTeam::share(Expr value, function_ref<Expr(Expr, Expr)> combine) {
  // In a round, the members that differ in one digit combine their values. Each
  // round has memory of its own, and so needs only one barrier.
  int64_t radix = size == blockThreads ? 16 : size;
  for (int64_t unit = 1; unit < size; unit *= radix) {
    Value memory = b.allocateShared(blockThreads);
    b.storeShared(memory, thread, value);
    b.barrier();
    int64_t step = unit * spacing;
    Expr first = thread & ~((radix - 1) * step);
    value = b.accumulate(Extent(radix - 1), b.loadShared(memory, first),
                         [&](ArrayRef<Expr> i, Expr total) {
                           Expr other = first + (i[0] + 1) * step;
                           return combine(total, b.loadShared(memory, other));
                         });
  }
  return value;
}

Expr RowTeam::extreme(bool isMax, function_ref<Expr(Expr)> term) {
  auto combine = [&](Expr x, Expr y) { return isMax ? x.max(y) : x.min(y); };
  Expr loser = b.constant(b.getF32Type(), isMax ? -HUGE_VAL : HUGE_VAL);
  Values own = forElements(loser, [&](Expr x, Expr, const Values &best) {
    return Values{combine(best[0], term(x))};
  });
  return share(own[0], combine);
}

Expr RowTeam::sum(function_ref<Expr(Expr)> term) {
  Expr zero = b.constant(b.getF32Type(), 0);
  Values own = forElements({zero, zero}, [&](Expr x, Expr, const Values &old) {
    auto [total, lost] = addCompensated(b, old[0], old[1] + term(x));
    return Values{total, lost};
  });
  return share(own[0], [](Expr x, Expr y) { return x + y; });
}

void RowTeam::store(Expr value) {
  b.when(isActive & member.equals(0), [&] { b.storeAt(row, value); });
}

void RowTeam::map(function_ref<Expr(Expr, Expr)> compute) {
  b.when(isActive, [&] {
    forElements({}, [&](Expr x, Expr position, Values none) {
      b.storeAt(position, compute(x, position));
      return none;
    });
  });
}

static Expr identity(Expr x) { return x; }

static void emitSoftmax(DeviceBuilder &b, nn::SoftmaxOp op) {
  RowTeam team(b, op.getAxisAttr().getInt());
  Expr largest = team.extreme(/*isMax=*/true, identity);
  auto weight = [&](Expr x) { return (x - largest).apply<math::ExpOp>(); };
  Expr total = team.sum(weight);
  team.map([&](Expr x, Expr) { return weight(x) / total; });
}

static void emitLogSoftmax(DeviceBuilder &b, nn::LogSoftmaxOp op) {
  RowTeam team(b, op.getAxisAttr().getInt());
  Expr largest = team.extreme(/*isMax=*/true, identity);
  // The sum leaves out one largest term, as in the plain lowering.
  Expr others = team.sum([&](Expr x) {
    Expr shifted = x - largest;
    return shifted.equals(0).select(x.like(0), shifted.apply<math::ExpOp>());
  });
  Expr ties = team.sum(
      [&](Expr x) { return (x - largest).equals(0).select(x.like(1), 0); });
  Expr logarithm = (others + (ties - 1)).apply<math::Log1pOp>();
  team.map([&](Expr x, Expr) { return x - largest - logarithm; });
}

/// A power of two near 1 / `size`, and always a normal number.
static Expr getReciprocalPower(DeviceBuilder &b, Expr size) {
  constexpr int32_t exponentUnit = 1 << 23;
  Expr bits = b.wrap(b.create<arith::BitcastOp>(b.getI32Type(), size));
  Expr exponent = (bits & 255 * exponentUnit).min(253 * exponentUnit);
  return b.wrap(b.create<arith::BitcastOp>(
      b.getF32Type(), bits.like(254 * exponentUnit) - exponent));
}

static void emitLayerNorm(DeviceBuilder &b, nn::LayerNormOp op) {
  Shape shape = nn::getShape(op.getInput());
  RowTeam team(b, llvm::to_vector(llvm::seq<int64_t>(op.getAxisAttr().getInt(),
                                                     std::ssize(shape))));
  // Scaled to about 1, no square overflows. Counted from a first estimate, a
  // large mean costs no digits, and a constant row is exactly 0.
  double epsilon = op.getEpsilon().convertToDouble();
  Expr largest = team.extreme(/*isMax=*/true,
                              [](Expr x) { return x.apply<math::AbsFOp>(); });
  Expr scale = getReciprocalPower(b, largest.max(std::sqrt(std::abs(epsilon))));
  Expr length = team.getLength();
  Expr origin = team.sum([&](Expr x) { return x * scale; }) / length;
  auto shifted = [&](Expr x) { return x * scale - origin; };
  Expr mean = team.sum(shifted) / length;
  auto square = [&](Expr x) {
    Expr deviation = shifted(x) - mean;
    return deviation * deviation;
  };
  Expr variance = team.sum(square) / length;
  variance = variance + scale * epsilon * scale;
  if (epsilon > 0)
    variance = variance.max(FLT_MIN);
  Expr factor = variance.apply<math::SqrtOp>();
  factor = factor.like(1) / factor;

  team.map([&](Expr x, Expr position) {
    Indices at = b.delinearize(shape, position);
    Expr y = (shifted(x) - mean) * factor;
    y = y * b.loadBroadcast(op.getScale(), shape, at);
    return y + b.loadBroadcast(op.getBias(), shape, at);
  });
}

static void emitReduce(DeviceBuilder &b, nn::ReduceOp op) {
  nn::Combiner kind = op.getKind();
  RowTeam team(b, op.getAxes());
  if (kind == nn::Combiner::Max || kind == nn::Combiner::Min) {
    team.store(team.extreme(kind == nn::Combiner::Max, identity));
    return;
  }
  // A partial sum may overflow although the result does not.
  constexpr double shrink = 0x1p-40;
  Expr total = team.sum(identity);
  Expr shrunk = team.sum([&](Expr x) { return x * shrink; });
  Expr count = kind == nn::Combiner::Mean ? team.getLength() : total.like(1);
  Expr direct = total / count, restored = shrunk / count * (1 / shrink);
  team.store(isFinite(total).select(direct, restored));
}

/// A product needs the range of float64, which its plain loops have.
static bool isNoProduct(const KernelOps &kernel) {
  return cast<nn::ReduceOp>(kernel.anchor).getKind() != nn::Combiner::Product;
}

void accel::addRowsEmitters(Emitters &emitters) {
  emitters.add(forAnchor("softmax", emitSoftmax));
  emitters.add(forAnchor("log-softmax", emitLogSoftmax));
  emitters.add(forAnchor("layer-norm", emitLayerNorm));
  emitters.add(forAnchor("reduce", emitReduce, isNoProduct));
}
