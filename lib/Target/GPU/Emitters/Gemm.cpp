// Matrix products and convolutions, as one kernel tiled in shared memory.
//
// A block computes a square tile of the result. It walks the depth in slabs,
// and fetches the next slab into registers while it multiplies the one in
// shared memory. A convolution's rows are its output pixels, and its depth is
// the window's taps times the channels; no patches are copied.
//
// The sums then go through shared memory too. So the epilogue is emitted once,
// and neighbouring threads store neighbouring elements.

#include "../Emitters.h"
#include "../Sums.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "tenon/Dialect/NN/Tap.h"

using namespace tenon;
using namespace tenon::accel;
using Values = DeviceBuilder::Values;

/// Each thread fetches one quad of a slab of either side, and keeps four quads
/// of sums.
constexpr int64_t slabFloats = blockThreads * quadLanes;
constexpr int64_t sumFloats = slabFloats * quadLanes;
/// The tile that has exactly that many elements.
constexpr int64_t fullSide = 64;

namespace {
/// `groups` independent products of `rows x depth` by `depth x columns`. A
/// group is a matrix of a batch, or a group of a convolution's channels.
struct Problem {
  Value lhs, rhs, bias;
  Extent groups = 1, rows, columns, depth;
  std::optional<nn::Window> window;
};

class ProductEmitter {
public:
  ProductEmitter(DeviceBuilder &b, Problem problem, int64_t side);
  void multiplyInRegisters();
  void multiplyOnTensorCores();
  void storeTile();

private:
  /// An element of a factor, which counts as 0 unless it is `inside`.
  struct Place {
    Expr position, inside;
  };

  Expr getBatchOffset(Value matrix);
  Place locateLeft(Expr depth);
  Place locateRight(Expr depth, Expr column);
  Expr fetchQuad(Value pointer, bool isWhole,
                 function_ref<Place(int64_t)> locate);
  Values fetch(Expr start, int64_t slabs);
  Values forSlabs(int64_t slabs,
                  function_ref<void(int64_t, Expr, Expr)> publish,
                  function_ref<Values(Values)> multiply);

  DeviceBuilder &b;
  Problem p;
  /// A tile smaller than `fullSide` has threads to spare. They form `slices`
  /// teams, which each take a part of every slab's depth.
  const int64_t side, slabDepth, slices;
  Expr thread, group, firstRow, firstColumn;
  /// This thread's quad in a slab of each side. The left one runs along the
  /// depth, and the right one along the columns.
  Expr leftRow, leftDepth, rightDepth, rightColumn;
  /// Where the matrices of a batch start.
  Expr leftOffset, rightOffset;
  /// The result's indices for `leftRow`, in a convolution.
  Indices pixel;
  /// The width of a packed row of weights, or 0.
  int64_t packedWidth = 0;
  Value right, shared;
};
} // namespace

/// Picks the tile that covers the result in the fewest estimated instructions.
static int64_t chooseSide(const Problem &p) {
  // About the multiprocessors of a large GPU. Fewer blocks leave some idle.
  constexpr uint64_t processors = 128;
  // What a thread spends on fetching a slab, and on storing an element.
  constexpr uint64_t fetchCost = 96, storeCost = 32;
  // A typical sequence length stands for what only a run knows.
  auto count = [](const Extent &extent, int64_t step) {
    return llvm::divideCeil(extent.getStatic().value_or(128), step);
  };
  auto cost = [&](int64_t side) {
    uint64_t blocks = p.groups.getStatic().value_or(8) * count(p.rows, side) *
                      count(p.columns, side);
    return llvm::divideCeil(blocks, processors) *
           (count(p.depth, slabFloats / side) * (side * quadLanes + fetchCost) +
            side * side / blockThreads * storeCost);
  };
  return std::ranges::min({fullSide, fullSide / 2, fullSide / 4}, {}, cost);
}

ProductEmitter::ProductEmitter(DeviceBuilder &b, Problem problem, int64_t side)
    : b(b), p(std::move(problem)), side(side), slabDepth(slabFloats / side),
      slices(sumFloats / (side * side)), thread(b.getThread()),
      shared(b.allocateShared(sumFloats)) {
  Indices block = b.getBlock({p.groups, Extent::ceilDiv(p.rows, side),
                              Extent::ceilDiv(p.columns, side)});
  group = block[0];
  firstRow = block[1] * side;
  firstColumn = block[2] * side;
  std::tie(leftRow, leftDepth) = b.divide(thread * quadLanes, slabDepth);
  std::tie(rightDepth, rightColumn) = b.divide(thread * quadLanes, side);
  if (!p.window) {
    leftOffset = getBatchOffset(p.lhs);
    rightOffset = getBatchOffset(p.rhs);
    right = b.getInput(p.rhs);
    return;
  }

  Shape pixels = nn::getShape(b.anchor->getResult(0));
  pixels[p.window->channelAxis()] = 1;
  pixel = b.delinearize(pixels, firstRow + leftRow);
  if (!b.isConstant(p.rhs) || !nn::getStatic(nn::getShape(p.rhs))) {
    right = b.getInput(p.rhs);
    return;
  }
  int64_t columns = p.columns.getConstantTerm();
  packedWidth = llvm::divideCeilSigned(columns, quadLanes) * quadLanes;
  right = b.getPacked(
      p.rhs,
      exec::Panels{.groups = p.groups.getConstantTerm(),
                   .taps = nn::product(p.window->shape).getConstantTerm(),
                   .depth = nn::getShape(p.rhs)[1].getConstantTerm(),
                   .columns = columns,
                   .panelWidth = packedWidth,
                   .isFilter = true});
}

//===----------------------------------------------------------------------===//
// Reading the factors
//===----------------------------------------------------------------------===//

Expr ProductEmitter::getBatchOffset(Value matrix) {
  if (p.groups == 1)
    return b.index(0);
  Shape own = nn::getShape(matrix), all = nn::getShape(b.anchor->getResult(0));
  Extent size = nn::product(ArrayRef(own).take_back(2));
  own.pop_back_n(2);
  all.pop_back_n(2);
  Indices at = b.broadcastIndices(own, all, b.delinearize(all, group));
  Expr number = b.linearize(own, at);
  return number * b.extent(size);
}

ProductEmitter::Place ProductEmitter::locateLeft(Expr depth) {
  Expr row = firstRow + leftRow;
  Expr inside = row < b.extent(p.rows);
  inside = inside & (depth < b.extent(p.depth));
  if (!p.window)
    return {leftOffset + row * b.extent(p.depth) + depth, inside};

  Extent channels = nn::getShape(p.rhs)[1];
  auto [number, channel] = b.divide(depth, channels);
  nn::Tap tap(b, *p.window, p.lhs, pixel,
              b.delinearize(p.window->shape, number));
  tap.indices[p.window->channelAxis()] = group * b.extent(channels) + channel;
  return {b.linearize(nn::getShape(p.lhs), tap.indices), inside & tap.inInput};
}

ProductEmitter::Place ProductEmitter::locateRight(Expr depth, Expr column) {
  Expr inside = column < b.extent(p.columns);
  inside = inside & (depth < b.extent(p.depth));
  if (!p.window)
    return {rightOffset + depth * b.extent(p.columns) + column, inside};
  if (packedWidth)
    return {
        b.linearize({p.groups, p.depth, packedWidth}, {group, depth, column}),
        inside};
  Extent channels = nn::getShape(p.rhs)[1];
  auto [tap, channel] = b.divide(depth, channels);
  return {
      b.linearize({p.groups, p.columns, channels, nn::product(p.window->shape)},
                  {group, column, channel, tap}),
      inside};
}

/// A whole quad is aligned, and lies all inside or all outside.
Expr ProductEmitter::fetchQuad(Value pointer, bool isWhole,
                               function_ref<Place(int64_t)> locate) {
  auto load = [&](int64_t lane) {
    Place place = locate(lane);
    return b.orZero(place.inside, isWhole,
                    [&] { return b.loadAt(pointer, place.position, isWhole); });
  };
  return isWhole ? load(0) : b.makeQuad(load);
}

/// This thread's left and right quad in each of `slabs` slabs from `start` on.
Values ProductEmitter::fetch(Expr start, int64_t slabs) {
  bool isLeftWhole =
      p.window ? p.window->channelsLast && fillsQuads(nn::getShape(p.rhs)[1])
               : fillsQuads(p.depth);
  bool isRightWhole = p.window ? packedWidth != 0 : fillsQuads(p.columns);
  Values quads;
  for (int64_t slab = 0; slab < slabs; ++slab) {
    Expr depth = start + slab * slabDepth;
    quads.push_back(fetchQuad(b.getInput(p.lhs), isLeftWhole, [&](int64_t i) {
      return locateLeft(depth + leftDepth + i);
    }));
    quads.push_back(fetchQuad(right, isRightWhole, [&](int64_t i) {
      Expr column = firstColumn + rightColumn + i;
      return locateRight(depth + rightDepth, column);
    }));
  }
  return quads;
}

/// Walks the depth, `slabs` slabs at a time, and gives four quads of sums.
/// `publish` puts one slab's left and right quad into shared memory.
Values ProductEmitter::forSlabs(int64_t slabs,
                                function_ref<void(int64_t, Expr, Expr)> publish,
                                function_ref<Values(Values)> multiply) {
  int64_t step = slabs * slabDepth;
  Expr zero = b.index(0);
  Values initial(quadLanes, b.constant(b.getQuadType(), 0));
  initial.append(fetch(zero, slabs));
  Values last = forSums(b, p.depth, step, step / slices, initial, quadLanes,
                        [&](Expr start, Values carried) {
                          ArrayRef<Expr> quads =
                              ArrayRef(carried).drop_front(quadLanes);
                          for (int64_t slab = 0; slab < slabs; ++slab)
                            publish(slab, quads[2 * slab], quads[2 * slab + 1]);
                          b.barrier();
                          Values upcoming = fetch(start + step, slabs);
                          carried.truncate(quadLanes);
                          Values next = multiply(carried);
                          b.barrier();
                          next.append(upcoming);
                          return next;
                        });
  last.truncate(quadLanes);
  return last;
}

//===----------------------------------------------------------------------===//
// Multiplying
//===----------------------------------------------------------------------===//

/// Each thread keeps 4x4 sums, so two reads of a quad feed 16 multiplications.
void ProductEmitter::multiplyInRegisters() {
  // Both slabs are stored by depth. The left one is transposed on the way, and
  // the extra quad spreads those stores over the banks.
  int64_t leftPitch = side + quadLanes, rightStart = sumFloats / 2;
  int64_t quads = side / quadLanes, share = slabDepth / slices;
  Indices at = b.delinearize({slices, quads, quads}, thread);
  Expr firstDepth = at[0] * share, row = at[1] * quadLanes,
       column = at[2] * quadLanes;

  auto publish = [&](int64_t, Expr leftQuad, Expr rightQuad) {
    for (int64_t i = 0; i < quadLanes; ++i) {
      Expr position = (leftDepth + i) * leftPitch + leftRow;
      b.storeShared(shared, position, b.getLane(leftQuad, i));
    }
    b.storeShared(shared, thread * quadLanes + rightStart, rightQuad);
  };
  auto step = [&](Expr k, Values sums) {
    k = k + firstDepth;
    Expr x = b.loadShared(shared, k * leftPitch + row, quadLanes);
    Expr y = b.loadShared(shared, k * side + column + rightStart, quadLanes);
    for (auto [i, sum] : llvm::enumerate(sums))
      sum = b.fma(b.splat(b.getLane(x, static_cast<int64_t>(i))), y, sum);
    return sums;
  };
  Values sums = forSlabs(1, publish, [&](const Values &sums) {
    Expr begin = b.index(0);
    return b.forRange(begin, b.index(share), 1, sums, step);
  });
  for (auto [i, sum] : llvm::enumerate(sums))
    b.storeShared(shared, (at[0] * side + row + i) * side + column, sum);
}

/// Each of the 8 warps computes 16x32 of the tile with four `mma.m16n8k16` for
/// a slab. By the PTX ISA's "Matrix Fragments for mma.m16n8k16 with floating
/// point type", lane 4g + t holds these pairs of neighbours, in this order:
///
///     left    (row, depth)     (g, 2t) (g+8, 2t) (g, 2t+8) (g+8, 2t+8)
///     right   (column, depth)  (g, 2t) (g, 2t+8)
///     sums    (row, column)    (g, 2t) (g+8, 2t)
void ProductEmitter::multiplyOnTensorCores() {
  constexpr int64_t slabs = 2, height = 16, width = 8, half = 8;
  // 40 halves are 20 words, which puts the 32 pairs of a read in 32 banks.
  int64_t pitch = slabs * slabDepth + half;
  Type f16 = b.getF16Type();
  Value lefts = b.allocateShared(side * pitch, f16);
  Value rights = b.allocateShared(side * pitch, f16);
  Indices at = b.delinearize({4, 2, 8, 4}, thread);
  Expr row = at[0] * height + at[2], columns = at[1] * (quadLanes * width);
  Expr pair = at[3] * 2;

  auto publish = [&](int64_t slab, Expr leftQuad, Expr rightQuad) {
    Expr position = leftRow * pitch + leftDepth + slab * slabDepth;
    b.storeShared(lefts, position, leftQuad.to(f16));
    for (int64_t i = 0; i < quadLanes; ++i) {
      position = (rightColumn + i) * pitch + rightDepth + slab * slabDepth;
      b.storeShared(rights, position, b.getLane(rightQuad, i).to(f16));
    }
  };
  auto multiply = [&](Values sums) {
    for (int64_t slab = 0; slab < slabs; ++slab) {
      auto read = [&](Value memory, Expr line, int64_t depth) -> Value {
        return b.loadShared(
            memory, line * pitch + pair + (slab * slabDepth + depth), 2);
      };
      SmallVector<Value> x{read(lefts, row, 0), read(lefts, row + half, 0),
                           read(lefts, row, half),
                           read(lefts, row + half, half)};
      for (auto [i, sum] : llvm::enumerate(sums)) {
        Expr column = columns + at[2] + i * width;
        SmallVector<Value> y{read(rights, column, 0),
                             read(rights, column, half)};
        SmallVector<Value> z;
        for (int64_t lane = 0; lane < quadLanes; ++lane)
          z.push_back(b.getLane(sum, lane));
        Value result = b.create<NVVM::MmaOp>(
            LLVM::LLVMStructType::getLiteral(
                b.getContext(), SmallVector<Type>(quadLanes, b.getF32Type())),
            x, y, z, ArrayRef<int64_t>{height, width, slabDepth}, std::nullopt,
            std::nullopt, std::nullopt,
            std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
        sum = b.makeQuad([&](int64_t lane) {
          return b.wrap(b.create<LLVM::ExtractValueOp>(result, lane));
        });
      }
    }
    return sums;
  };
  Values sums = forSlabs(slabs, publish, multiply);
  Expr corner = row * side + columns + pair;
  for (auto [i, sum] : llvm::enumerate(sums))
    for (int64_t lane = 0; lane < quadLanes; ++lane) {
      Expr position = corner + (i * width + lane / 2 * half * side + lane % 2);
      b.storeShared(shared, position, b.getLane(sum, lane));
    }
}

/// Adds up the slices' sums in shared memory, and runs the epilogue.
void ProductEmitter::storeTile() {
  b.barrier();
  b.loop(Extent(side * side / blockThreads), [&](ArrayRef<Expr> turn) {
    Expr element = turn[0] * blockThreads + thread;
    Indices at = b.delinearize({side, side}, element);
    Expr row = firstRow + at[0], column = firstColumn + at[1];
    Expr inside = row < b.extent(p.rows);
    b.when(inside & (column < b.extent(p.columns)), [&] {
      Expr sum = b.loadShared(shared, element);
      for (int64_t slice = 1; slice < slices; ++slice)
        sum = sum + b.loadShared(shared, element + slice * side * side);
      if (p.window)
        column = group * b.extent(p.columns) + column;
      if (p.bias)
        sum = sum + b.loadAt(p.bias, column);
      if (!p.window)
        return b.storeAt(
            b.linearize({p.groups, p.rows, p.columns}, {group, row, column}),
            sum);
      Shape shape = nn::getShape(b.anchor->getResult(0));
      size_t axis = p.window->channelAxis();
      Extent inner = nn::product(ArrayRef(shape).drop_front(axis + 1));
      auto [before, after] = b.divide(row, inner);
      b.storeAt(b.linearize({1, shape[axis], inner}, {before, column, after}),
                sum);
    });
  });
}

static Problem describe(Operation *anchor) {
  Shape result = nn::getShape(anchor->getResult(0));
  if (auto op = dyn_cast<nn::MatMulOp>(anchor)) {
    Problem p{op.getLhs(), op.getRhs(), op.getBias()};
    p.columns = result.pop_back_val();
    p.depth = nn::getShape(p.lhs).back();
    // With one right side for the whole batch, the batch is just more rows.
    if (nn::product(ArrayRef(nn::getShape(p.rhs)).drop_back(2)) == 1) {
      p.rows = nn::product(result);
    } else {
      p.rows = result.pop_back_val();
      p.groups = nn::product(result);
    }
    return p;
  }
  auto op = cast<nn::ConvOp>(anchor);
  Problem p{op.getInput(), op.getWeights(), op.getBias()};
  p.window = op.getWindow();
  Shape weights = nn::getShape(p.rhs);
  p.groups = static_cast<int64_t>(op.getGroups());
  p.columns = Extent::floorDiv(weights[0], p.groups);
  p.depth = nn::product(ArrayRef(weights).drop_front());
  result[p.window->channelAxis()] = 1;
  p.rows = nn::product(result);
  return p;
}

/// Narrow groups would leave most of a tile empty.
static bool fillsTiles(const KernelOps &kernel) {
  Problem p = describe(kernel.anchor);
  return !p.window || p.groups == 1 || !p.columns.isAtMost(quadLanes - 1);
}

static void emitInRegisters(DeviceBuilder &b) {
  Problem problem = describe(b.anchor);
  ProductEmitter emitter(b, problem, chooseSide(problem));
  emitter.multiplyInRegisters();
  emitter.storeTile();
}

static void emitOnTensorCores(DeviceBuilder &b) {
  Problem problem = describe(b.anchor);
  ProductEmitter emitter(b, problem, fullSide);
  emitter.multiplyOnTensorCores();
  emitter.storeTile();
}

void accel::addGemmEmitters(Emitters &emitters) {
  emitters.add(
      forFloats<nn::MatMulOp, nn::ConvOp>("gemm", emitInRegisters, fillsTiles));
  GPUEmitter cores = forFloats<nn::MatMulOp, nn::ConvOp>(
      "tensor-core-gemm", emitOnTensorCores, fillsTiles);
  cores.suits = [](const KernelOps &kernel, const Language &language) {
    return language.hasTensorCores && multipliesHalves(kernel);
  };
  cores.benefit = 1;
  emitters.add(std::move(cores));
}
