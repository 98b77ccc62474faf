// Sorting along the last axis, and top-k.
//
// An element becomes a key, which is an unsigned integer of the same order. The
// key above the element's index makes an entry, so that ties keep their order.
// As a float64 an entry is a normal number, and takes one instruction to order.

#include "../Emitters.h"
#include "../SortingNetwork.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "tenon/CodeGen/Math.h"

using namespace tenon;
using namespace tenon::cpu;
using Values = KernelBuilder::Values;

constexpr int64_t indexBits = 30, keyBits = 32;
constexpr int64_t leastNormal = int64_t(1) << 52;
/// Top-k keeps its candidates in scratch memory: 768 KiB at most.
constexpr int64_t mostKept = 1 << 15;

namespace {
class SortEmitter {
public:
  SortEmitter(KernelBuilder &b, nn::ArgsortOp op)
      : b(b), op(op), element(getElementTypeOrSelf(op.getInput())),
        shape(nn::getShape(op.getInput())), length(shape.pop_back_val()),
        count(nn::getShape(op.getResult()).back()) {}
  void emit();

private:
  Expr getKey(Expr x);
  Expr loadKey(Value row, Expr index) {
    return getKey(b.loadScalar(b.advance(row, index, element), element));
  }
  void setEntry(Value list, Expr position, Expr key, Expr index);
  /// The key and the index.
  std::pair<Expr, Expr> getEntry(Value list, Expr position);

  void sortNarrow(Value row, Value list);
  void sortWide(Value row, Value list);
  void selectBest(Value row, Value list);

  KernelBuilder &b;
  nn::ArgsortOp op;
  Type element, i64 = b.getI64Type();
  Shape shape;
  Extent length, count;
};
} // namespace

static bool isWide(Type element) {
  return element.getIntOrFloatBitWidth() > keyBits;
}

static Expr shiftRight(Expr x, const Expr::Operand &bits) {
  return x.apply<arith::ShRUIOp>(bits);
}

/// Of 32 or 64 bits, for a scalar or a vector.
Expr SortEmitter::getKey(Expr x) {
  Type type = isWide(element) ? i64 : b.getI32Type();
  int64_t bits = type.getIntOrFloatBitWidth(), sign = llvm::minIntN(bits);
  Expr key;
  if (isa<FloatType>(element)) {
    // The sum makes -0 equal to 0.
    key = codegen::toBits(b, x + 0.0);
    key = key.apply<arith::XOrIOp>(key.apply<arith::ShRSIOp>(bits - 1) | sign);
    key = x.equals(x).select(key, -1);
  } else if (element.isUnsignedInteger()) {
    // Widening as if signed keeps the order.
    key = x.to(type);
  } else {
    key = x.to(type).apply<arith::XOrIOp>(sign);
  }
  return op.getDescending() ? key.apply<arith::XOrIOp>(-1) : key;
}

void SortEmitter::setEntry(Value list, Expr position, Expr key, Expr index) {
  key = key.to(i64) & ((int64_t(1) << keyBits) - 1);
  b.storeScalar(b.advance(list, position, i64),
                key.apply<arith::ShLIOp>(indexBits) + index.to(i64) +
                    leastNormal);
}

std::pair<Expr, Expr> SortEmitter::getEntry(Value list, Expr position) {
  Expr entry = b.loadScalar(b.advance(list, position, i64), i64) - leastNormal;
  return {shiftRight(entry, indexBits), entry & ((1 << indexBits) - 1)};
}

void SortEmitter::sortNarrow(Value row, Value list) {
  b.loop(length, [&](ArrayRef<Expr> i) {
    setEntry(list, i[0], loadKey(row, i[0]), i[0]);
  });
  sortNumbers(b, list, b.extent(length));
}

/// Sorts by the high bits of each key's distance from the least. If that leaves
/// out some bits, each run of equal entries is then sorted by those.
void SortEmitter::sortWide(Value row, Value list) {
  Expr zero = b.index(0), end = b.extent(length), none = b.constant(i64, 0);
  Values bounds =
      b.forRange(zero, end, 1, {none - 1, none}, [&](Expr i, Values sofar) {
        Expr key = loadKey(row, i);
        return Values{sofar[0].apply<arith::MinUIOp>(key),
                      sofar[1].apply<arith::MaxUIOp>(key)};
      });
  Expr dropped = (countBits(b, bounds[1] - bounds[0]) - keyBits).max(0);
  b.loop(length, [&](ArrayRef<Expr> i) {
    setEntry(list, i[0], shiftRight(loadKey(row, i[0]) - bounds[0], dropped),
             i[0]);
  });
  sortNumbers(b, list, end);

  auto refine = [&](Expr first, Expr next) {
    b.repeat(first, next, 1, [&](Expr i) {
      Expr index = getEntry(list, i).second;
      Expr low = (loadKey(row, index) - bounds[0]) &
                 (none.like(1).apply<arith::ShLIOp>(dropped) - 1);
      setEntry(list, i, low, index);
    });
    sortNumbers(b, b.advance(list, first, i64), next - first);
  };
  b.forRange(zero, (dropped > 0).select(end, 0), 1, zero,
             [&](Expr i, Values run) {
               Expr next = i + 1;
               Expr goesOn =
                   (next < end) & getEntry(list, i).first.equals(
                                      getEntry(list, next.min(end - 1)).first);
               b.when((!goesOn) & (run[0] < i), [&] { refine(run[0], next); });
               return Values{goesOn.select(run[0], next)};
             });
}

/// Collects the elements that beat the worst of the best so far. Each time that
/// the list is full, a sort finds the best again.
void SortEmitter::selectBest(Value row, Value list) {
  int64_t lanes = b.target.lanes;
  Expr wanted = b.extent(count), end = b.extent(length);
  Expr room = (wanted * 3).max(4 * lanes);
  // The state is the list's length and the key to beat. At first there is none.
  Values start{b.index(0), b.constant(i64, int64_t(1) << keyBits)};
  b.forRange(b.index(0), end, lanes, start, [&](Expr first, Values state) {
    Expr stop = (first + lanes).min(end), isLast = stop.equals(end);
    auto collect = [&] {
      Expr size = b.forRange(first, stop, 1, state[0], [&](Expr i, Values n) {
        Expr key = loadKey(row, i);
        setEntry(list, n[0], key, i);
        Expr wins = b.wrap(b.create<arith::ExtUIOp>(i64, key)) < state[1];
        return Values{wins.select(n[0] + 1, n[0])};
      })[0];
      auto cut = [&] {
        sortNumbers(b, list, size);
        return Values{wanted, getEntry(list, (wanted - 1).max(0)).first};
      };
      return b.choose(isLast | (size + lanes > room), cut,
                      [&] { return Values{size, state[1]}; });
    };
    Expr mayWin = b.branch(
        isLast, isLast.getType(), [&] { return isLast; },
        [&] {
          Expr keys = getKey(b.loadSpan(row, {first}, element));
          Expr limit = b.splat((state[1] - 1).to(b.getI32Type()));
          return b.isAnySet(!limit.isBelow(keys)) & (state[1] > 0);
        });
    return b.choose(mayWin, collect, [&] { return state; });
  });
}

void SortEmitter::emit() {
  bool isWhole = count == length;
  int64_t most = count.getStatic().value_or(mostKept);
  Value scratch =
      isWhole ? Value()
              : b.getScratch((3 * most + 5 * b.target.lanes) * sizeof(int64_t));
  auto emitRows = [&] {
    b.parallel(nn::product(shape), length + count * 32, [&](Expr index) {
      Value row = b.advance(b.getInput(op.getInput()), index * b.extent(length),
                            element),
            result = b.advance(b.getOutput(), index * b.extent(count), i64),
            list = isWhole ? result : scratch;
      if (!isWhole)
        selectBest(row, list);
      else if (isWide(element))
        sortWide(row, list);
      else
        sortNarrow(row, list);
      b.loop(count, [&](ArrayRef<Expr> i) {
        b.storeScalar(b.advance(result, i[0], i64),
                      getEntry(list, i[0]).second);
      });
    });
  };
  if (length.isAtMost(1 << indexBits) && (isWhole || count.isStatic()))
    return emitRows();
  Expr fits = b.extent(length) <= 1 << indexBits;
  b.when(isWhole ? fits : fits & (b.extent(count) <= most), emitRows,
         [&] { op.lower(b); });
}

static bool matchSort(const KernelOps &kernel) {
  auto op = dyn_cast<nn::ArgsortOp>(kernel.anchor);
  if (!op)
    return false;
  Shape shape = nn::getShape(op.getInput());
  Extent count = nn::getShape(op.getResult()).back();
  // The plain heap is as fast for a few.
  constexpr int64_t few = 8;
  return op.getAxis() + 1 == shape.size() && !count.isAtMost(few) &&
         (count == shape.back() ||
          (!isWide(getElementTypeOrSelf(op.getInput())) &&
           count.getStatic().value_or(0) <= mostKept));
}

void cpu::addSortEmitters(Emitters &emitters) {
  emitters.add(
      {.name = "sort", .match = matchSort, .emit = [](KernelBuilder &b) {
         SortEmitter(b, cast<nn::ArgsortOp>(b.anchor)).emit();
       }});
}
