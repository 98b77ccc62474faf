// Keeps the weights of a float matmul quantized.

#include "Quantized.h"

#include <cstring>

using namespace tenon;

namespace {
/// Dequantized weights, seen as `[columns][blocks][size]`.
struct BlockedWeights {
  static std::optional<BlockedWeights> match(Value matrix);

  /// Strides in that order for an operand of the op, with 0 where it
  /// broadcasts.
  std::array<int64_t, 3> getStrides(Value operand) const;
  /// Copies an operand that is the same all through a block.
  template <typename T>
  SmallVector<T> readParameter(Value operand) const;
  SmallVector<uint8_t, 0> packCodes(int64_t bits, uint8_t flip) const;

  qnn::DequantizeOp op;
  /// Whether the columns are the op's first axis, and not its last.
  bool isTransposed = false;
  int64_t columns = 0, blocks = 1, size = 0;
};
} // namespace

std::optional<BlockedWeights> BlockedWeights::match(Value matrix) {
  auto type = dyn_cast<RankedTensorType>(matrix.getType());
  if (!type || !type.hasStaticShape() || type.getRank() != 2 ||
      type.getNumElements() == 0)
    return std::nullopt;
  BlockedWeights w;
  if (auto transpose = matrix.getDefiningOp<nn::TransposeOp>()) {
    w.isTransposed = transpose.getPermutation()[0] == 1;
    matrix = transpose.getInput();
  }
  // Blocks are an axis of their own, of which the last may have been padded.
  if (auto cut = matrix.getDefiningOp<nn::SliceOp>()) {
    if (llvm::count(cut.getStarts().getValues(), nn::Extent(0)) != 2 ||
        llvm::count(cut.getSteps(), 1) != 2)
      return std::nullopt;
    matrix = cut.getInput();
  }
  nn::Shape joined = nn::getShape(matrix);
  if (auto join = matrix.getDefiningOp<nn::ReshapeOp>())
    matrix = join.getInput();
  w.op = matchQuantizedConstant(matrix);
  if (!w.op)
    return std::nullopt;

  SmallVector<int64_t> shape(w.op.getType().getShape());
  if (shape.size() != 2 && shape.size() != 3)
    return std::nullopt;
  w.columns = w.isTransposed ? shape.front() : shape.back();
  shape.erase(w.isTransposed ? shape.begin() : shape.end() - 1);
  w.size = shape.back();
  w.blocks = llvm::divideCeilSigned(type.getDimSize(0), w.size);
  if (w.columns != type.getDimSize(1) || joined[!w.isTransposed] != w.columns)
    return std::nullopt;
  return w;
}

std::array<int64_t, 3> BlockedWeights::getStrides(Value operand) const {
  nn::Shape shape = extendShape(operand, nn::getShape(op->getResult(0)).size());
  SmallVector<int64_t> strides;
  for (auto [extent, stride] : llvm::zip(shape, nn::getStrides(shape)))
    strides.push_back(extent == 1 ? 0 : stride.getConstantTerm());
  if (!isTransposed)
    std::rotate(strides.begin(), strides.end() - 1, strides.end());
  return {strides[0], strides.size() == 3 ? strides[1] : 0, strides.back()};
}

template <typename T>
SmallVector<T> BlockedWeights::readParameter(Value operand) const {
  const char *bytes = nn::getBytes(nn::getConstant(operand)).data();
  std::array<int64_t, 3> strides = getStrides(operand);
  SmallVector<T> values(columns * blocks);
  for (auto [i, value] : llvm::enumerate(values))
    std::memcpy(&value,
                bytes + (i / blocks * strides[0] + i % blocks * strides[1]) *
                            sizeof(T),
                sizeof(T));
  return values;
}

SmallVector<uint8_t, 0> BlockedWeights::packCodes(int64_t bits,
                                                  uint8_t flip) const {
  Value codes = op->getOperand(0);
  const char *source = nn::getBytes(nn::getConstant(codes)).data();
  std::array<int64_t, 3> strides = getStrides(codes);
  int64_t columnBytes = llvm::divideCeilSigned(blocks * size * bits, 8);
  SmallVector<uint8_t, 0> packed(columns * columnBytes);
  // One block of the source stays in the cache while its columns are read.
  for (int64_t block = 0; block < blocks; ++block)
    for (int64_t column = 0; column < columns; ++column)
      for (int64_t i = 0; i < size; ++i) {
        int code =
            source[column * strides[0] + block * strides[1] + i * strides[2]] ^
            flip;
        int64_t bit = (block * size + i) * bits;
        packed[column * columnBytes + bit / 8] |= (code & ((1 << bits) - 1))
                                                  << (bit % 8);
      }
  return packed;
}

LogicalResult tenon::fuseWeightOnlyMatMul(nn::MatMulOp op,
                                          PatternRewriter &rewriter) {
  std::optional<BlockedWeights> w = BlockedWeights::match(op.getRhs());
  if (!w || !nn::hasKnownShape(op.getResult()))
    return failure();
  Type type = getElementTypeOrSelf(w->op.getInput());
  int64_t bits = type.getIntOrFloatBitWidth();
  if (bits > 8)
    return rewriter.notifyMatchFailure(op, "its weights have over 8 bits");
  if (w->getStrides(w->op.getScale())[2] || w->getStrides(w->op.getZero())[2] ||
      (w->blocks > 1 && w->size * bits % 32))
    return rewriter.notifyMatchFailure(
        op, "a block of its weights is not a multiple of 32 bits of a column");
  if (nn::getShape(op.getLhs()).back() != nn::getShape(op.getRhs())[0])
    return rewriter.notifyMatchFailure(op, "only a run knows its depth");

  // Inverting the sign bit makes values unsigned, and keeps their differences.
  uint8_t flip = type.isUnsignedInteger() ? 0 : 1 << (bits - 1);
  SmallVector<uint8_t> zeros = w->readParameter<uint8_t>(w->op.getZero());
  for (uint8_t &zero : zeros)
    zero = (zero ^ flip) & ((1 << bits) - 1);
  SmallVector<uint8_t, 0> codes = w->packCodes(bits, flip);

  nn::GraphBuilder graph(rewriter, op.getLoc());
  Type byte = rewriter.getIntegerType(8, /*isSigned=*/false);
  std::array shape{w->columns, w->blocks};
  Value y = graph.create<qnn::BlockMatMulOp>(
      op.getLhs(),
      makeConstant<uint8_t>(graph, {w->columns, std::ssize(codes) / w->columns},
                            byte, codes),
      makeConstant<float>(graph, shape, rewriter.getF32Type(),
                          w->readParameter<float>(w->op.getScale())),
      llvm::all_equal(zeros) ? graph.scalar(zeros[0], byte)
                             : makeConstant<uint8_t>(graph, shape, byte, zeros),
      bits, w->size);
  return replaceIfBuilt(rewriter, op,
                        op.getBias() ? graph.create<nn::AddOp>(y, op.getBias())
                                     : y);
}
