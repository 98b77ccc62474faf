// Finds and loads weights that are quantized in blocks.

#include "BlockWeights.h"

using namespace tenon;
using namespace tenon::cpu;
using Values = KernelBuilder::Values;

/// One row's sums for this many vectors hide the latency of an FMA, as each
/// also needs two other instructions.
constexpr int64_t loneRowVectors = 4;
/// Several rows share each unpacked vector, and leave room for only two.
constexpr int64_t tallVectors = 2;

Interleaving cpu::getBlockLayout(KernelBuilder &b, Value tensor, int64_t run) {
  auto type = cast<ShapedType>(tensor.getType());
  return {.columns = type.getDimSize(0),
          .depth = type.getDimSize(1),
          .lanes = b.target.lanes,
          .run = run,
          .elementBytes = nn::getElementBytes(type.getElementType())};
}

Value cpu::locateBlockStep(KernelBuilder &b, Value tensor, int64_t run,
                           Expr vector, Expr step) {
  Interleaving layout = getBlockLayout(b, tensor, run);
  Value packed = b.getPacked(tensor, layout);
  return advanceBytes(
      b, packed, (vector * layout.getSteps() + step) * layout.getStepBytes());
}

BlockMicrokernel::BlockMicrokernel(KernelBuilder &b, const GemmProblem &p)
    : Microkernel(b, p), op(cast<qnn::BlockMatMulOp>(b.anchor)),
      bits(static_cast<int64_t>(op.getBits())), fields(wordBits / bits),
      depth(p.depth.getConstantTerm()),
      blocks(op.getScales().getType().getDimSize(1)) {
  loneRowTile = {1, loneRowVectors};
  panelVectors = loneRowVectors;
  weights.edge = GemmWeights::Edge::Overlap;
}

void BlockMicrokernel::chooseTiles(int64_t mostRows) {
  int64_t height = problem.rows.getStatic().value_or(mostRows);
  tile = {
      llvm::divideCeilSigned(height, llvm::divideCeilSigned(height, mostRows)),
      tallVectors};
}

BlockMicrokernel::Strip
BlockMicrokernel::getStrip(const GemmTile &place,
                           const TileOperands &operands) {
  Strip strip{operands.rows};
  // Each row keeps a pointer of its own. LLVM would reach them all from the
  // first, by offsets that are too large for AArch64's loads.
  for (Value &row : llvm::drop_begin(strip.rows))
    row =
        b.create<LLVM::InlineAsmOp>(
             TypeRange{row.getType()}, ValueRange{row},
             ArrayRef<NamedAttribute>{{"asm_string", b.getStringAttr("")},
                                      {"constraints", b.getStringAttr("=r,0")}})
            .getRes();
  // A vector past the end repeats the last.
  int64_t vectors = getBlockLayout(b, op.getScales(), 1).getPanels();
  for (size_t v = 0; v < place.columns.starts.size(); ++v)
    strip.vectors.push_back((place.firstVector + v).min(vectors - 1));
  return strip;
}

/// A tile reads a stream for each vector. It asks for the next tile's weights
/// in the order of memory, as one stream, which the hardware then follows too.
void BlockMicrokernel::prefetch(const Strip &strip, Value tensor, int64_t run,
                                Expr step) {
  Interleaving layout = getBlockLayout(b, tensor, run);
  int64_t count = std::ssize(strip.vectors);
  Value next =
      locateBlockStep(b, tensor, run, strip.vectors[0] + count, step * count);
  for (int64_t at = 0; at < count * layout.getStepBytes(); at += lineBytes)
    b.prefetch(advanceBytes(b, next, at), /*soon=*/true);
}

BlockMicrokernel::Block BlockMicrokernel::loadBlock(const Strip &strip,
                                                    Expr block) {
  auto load = [&](Value tensor, Expr vector) {
    Type type = getElementTypeOrSelf(tensor);
    Expr x;
    if (nn::getShape(tensor).empty()) {
      x = b.splat(b.load(tensor, {}));
    } else {
      Value at = locateBlockStep(b, tensor, 1, vector, block);
      x = b.loadVector(at, {}, type);
    }
    return type.isF32()
               ? x
               : extendUnsigned(b, x, b.getI32Type()).to(b.getF32Type());
  };
  for (Value tensor : {op.getScales(), op.getZeros()})
    if (!nn::getShape(tensor).empty())
      prefetch(strip, tensor, 1, block);
  Block loaded;
  for (Expr vector : strip.vectors) {
    loaded.scales.push_back(load(op.getScales(), vector));
    loaded.zeros.push_back(load(op.getZeros(), vector));
  }
  return loaded;
}

Values BlockMicrokernel::loadWords(const Strip &strip, Expr step) {
  constexpr int64_t run = wordBits / 8;
  Values words;
  for (Expr vector : strip.vectors) {
    Value at = locateBlockStep(b, op.getCodes(), run, vector, step);
    words.push_back(b.loadVector(at, {}, b.getI32Type()));
  }
  prefetch(strip, op.getCodes(), run, step);
  return words;
}
