// Transposes that break up rows. A tile is shuffled in registers between the
// axis on which the input is dense and the one on which the result is.

#include "../Emitters.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace tenon;
using namespace tenon::cpu;
using Values = KernelBuilder::Values;

namespace {
/// A transpose on as few axes as will do, with strides in bytes.
struct Transposition {
  enum class Form : uint8_t {
    Square,
    /// The input is a run of short pixels, such as RGB, which go to planes.
    Split,
    /// The reverse.
    Interleave
  };

  static std::optional<Transposition> get(const KernelOps &kernel,
                                          const Target &target);

  Shape shape, from, to;
  /// The bytes of an element, which may be a short row such as a complex
  /// number.
  int64_t bytes;
  /// The axes on which the input and the result are dense.
  size_t dense, last;
  Form form = Form::Square;
  /// A tile's extents on `dense` and on `last`.
  int64_t height = 0, width = 0;
};
} // namespace

std::optional<Transposition> Transposition::get(const KernelOps &kernel,
                                                const Target &target) {
  Value result = kernel.anchor->getResult(0);
  plan::View view = plan::getView(result);
  if (!view.offset.isValid())
    return std::nullopt;
  auto [shape, from] = plan::mergeAxes(nn::getShape(result), view.strides);
  Shape to = nn::getStrides(shape);
  int64_t bytes = nn::getElementBytes(getElementTypeOrSelf(result));
  for (Extent &stride : llvm::concat<Extent>(from, to))
    stride = stride * bytes;
  if (!shape.empty() && from.back() == bytes &&
      llvm::is_contained({2, 4, 8}, shape.back() * bytes)) {
    bytes *= shape.pop_back_val().getConstantTerm();
    from.pop_back();
    to.pop_back();
  }
  size_t dense = llvm::find(from, bytes) - from.begin(),
         last = shape.size() - 1;
  if (shape.empty() || dense >= last)
    return std::nullopt;

  Transposition t{shape, from, to, bytes, dense, last};
  // Small elements take 128 bits, within which their shuffles are fastest.
  int64_t side = bytes < 4 ? 16 / bytes : target.lanes * 4 / bytes;
  constexpr int64_t shortestSquare = 8;
  auto isShort = [&](size_t axis) {
    return shape[axis].isStatic() && shape[axis].isAtMost(shortestSquare - 1);
  };
  t.height = t.width = side;
  if (isShort(dense) && from[last] == shape[dense] * bytes) {
    t.form = Form::Split;
    t.height = shape[dense].getConstantTerm();
  } else if (isShort(last) && dense + 1 == last) {
    t.form = Form::Interleave;
    t.width = shape[last].getConstantTerm();
  }
  auto fit = [&](size_t axis, int64_t &size) {
    while (size > 1 && shape[axis].isAtMost(size - 1))
      size /= 2;
  };
  fit(dense, t.height);
  fit(last, t.width);
  if (t.form == Form::Square)
    t.height = t.width = std::min(t.height, t.width);
  return t.height > 1 && t.width > 1 ? std::optional(t) : std::nullopt;
}

static void moveTile(KernelBuilder &b, const Transposition &t, Value from,
                     Value to) {
  using Form = Transposition::Form;
  // x86 has more shuffles for floats, and they change no bits.
  Type element = t.bytes == 4   ? b.getF32Type()
                 : t.bytes == 8 ? Type(b.getF64Type())
                                : b.getIntegerType(8 * t.bytes);
  auto move = [&](Value start, const Extent &stride, int64_t count) {
    return b.advance(start, b.extent(stride) * count, b.getI8Type());
  };
  Values rows;
  if (t.form == Form::Split) {
    Expr pixels = b.loadElements(from, t.height * t.width, element);
    for (int64_t plane = 0; plane < t.height; ++plane)
      rows.push_back(b.shuffle(pixels, pixels, t.width, [&](int64_t i) {
        return i * t.height + plane;
      }));
  } else {
    for (int64_t i = 0; i < t.width; ++i)
      rows.push_back(
          b.loadElements(move(from, t.from[t.last], i), t.height, element));
  }
  if (t.form == Form::Interleave) {
    rows.resize(llvm::PowerOf2Ceil(rows.size()), rows.back());
    Expr planes = b.join(rows);
    return b.storeElements(
        to, b.shuffle(planes, planes, t.height * t.width, [&](int64_t i) {
          return i % t.width * t.height + i / t.width;
        }));
  }
  if (t.form == Form::Square)
    rows = b.transpose(rows);
  for (int64_t i = 0; i < t.height; ++i)
    b.storeElements(move(to, t.to[t.dense], i), rows[i]);
}

static void emitTranspose(KernelBuilder &b, const Transposition &t) {
  // A block uses each cache line whole while it is in L1.
  constexpr int64_t blockBytes = 256;
  int64_t block = blockBytes / t.bytes;
  Shape grid = t.shape;
  grid[t.dense] = Extent::ceilDiv(t.shape[t.dense], block);
  grid[t.last] = Extent::ceilDiv(t.shape[t.last], block);
  Extent cycles = Extent::min(t.shape[t.dense], block) *
                  Extent::ceilDiv(Extent::min(t.shape[t.last], block), 2);
  b.parallel(nn::product(grid), cycles, [&](Expr unit) {
    nn::Indices at = b.delinearize(grid, unit);
    // The last tile on an axis moves back, and so overlaps the one before it.
    auto cover = [&](size_t axis, int64_t size, function_ref<void()> body) {
      Expr begin = at[axis] * block, end = b.extent(t.shape[axis]);
      b.repeat(begin, (begin + block).min(end), size, [&](Expr position) {
        llvm::SaveAndRestore inside(at[axis], position.min(end - size));
        body();
      });
    };
    auto locate = [&](Value start, ArrayRef<Extent> strides) {
      for (auto [position, stride] : llvm::zip(at, strides))
        start = b.advance(start, position * b.extent(stride), b.getI8Type());
      return start;
    };
    auto moveBlock = [&](const Transposition &tiles) {
      cover(t.dense, tiles.height, [&] {
        cover(t.last, tiles.width, [&] {
          moveTile(b, tiles,
                   locate(b.getInput(b.anchor->getOperand(0)), t.from),
                   locate(b.getOutput(), t.to));
        });
      });
    };
    Transposition single = t;
    single.form = Transposition::Form::Square;
    single.height = single.width = 1;
    if (t.shape[t.dense].isStatic() && t.shape[t.last].isStatic())
      return moveBlock(t);
    b.when((b.extent(t.shape[t.dense]) >= t.height) &
               (b.extent(t.shape[t.last]) >= t.width),
           [&] { moveBlock(t); }, [&] { moveBlock(single); });
  });
}

void cpu::addTransposeEmitters(Emitters &emitters) {
  emitters.add({.name = "transpose",
                .match =
                    [](const KernelOps &kernel) {
                      return isa<nn::TransposeOp>(kernel.anchor);
                    },
                .emit =
                    [](KernelBuilder &b) {
                      auto t = Transposition::get(b, b.target);
                      t ? emitTranspose(b, *t)
                        : cast<nn::PlainLowering>(b.anchor).lower(b);
                    },
                .suits =
                    [](const KernelOps &kernel, const Target &target) {
                      return Transposition::get(kernel, target).has_value();
                    },
                .benefit = 1});
}
