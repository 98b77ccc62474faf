// The packed weights of a `qnn.block_matmul`. Each lane of a vector holds a
// 32-bit word of one column, or one of its scales or zero points.

#ifndef TENON_LIB_TARGET_CPU_BLOCKWEIGHTS_H
#define TENON_LIB_TARGET_CPU_BLOCKWEIGHTS_H

#include "Quantized.h"
#include "tenon/Target/CPU/Gemm.h"

namespace tenon::cpu {

constexpr int64_t wordBits = 32;

/// For `[columns, K]` of quantized weights or of scales, with `run` elements in
/// a lane. Each vector is a panel of its own, so that tiles of any width can
/// read it.
Interleaving getBlockLayout(KernelBuilder &b, Value tensor, int64_t run);

/// The address of one step of one vector of such a tensor.
Value locateBlockStep(KernelBuilder &b, Value tensor, int64_t run, Expr vector,
                      Expr step);

/// What the microkernels for these weights share.
class BlockMicrokernel : public Microkernel {
protected:
  BlockMicrokernel(KernelBuilder &b, const GemmProblem &p);

  /// The addresses of the rows of a tile, and the numbers of its vectors.
  struct Strip {
    SmallVector<Value> rows;
    Values vectors;
  };
  /// The scale and the zero point of each vector of a tile, in one block.
  struct Block {
    Values scales, zeros;
  };

  /// Takes tiles of at most `mostRows` rows. They are equal, so that the last
  /// repeats few rows.
  void chooseTiles(int64_t mostRows);
  Strip getStrip(const GemmTile &place, const TileOperands &operands);
  Block loadBlock(const Strip &strip, Expr block);
  /// One word of each vector, as int32.
  Values loadWords(const Strip &strip, Expr step);

  qnn::BlockMatMulOp op;
  /// `fields` is the number of weights in a word, and `depth` is K.
  int64_t bits, fields, depth, blocks;

private:
  void prefetch(const Strip &strip, Value tensor, int64_t run, Expr step);
};

} // namespace tenon::cpu

#endif // TENON_LIB_TARGET_CPU_BLOCKWEIGHTS_H
