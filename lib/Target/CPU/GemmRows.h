// The left side of a GEMM: where the rows of a tile are, along all of K.

#ifndef TENON_LIB_TARGET_CPU_GEMMROWS_H
#define TENON_LIB_TARGET_CPU_GEMMROWS_H

#include "tenon/Target/CPU/Gemm.h"
#include "tenon/Target/CPU/Windows.h"

namespace tenon::cpu {

/// The offset in `matrix` of the one that a matmul's `group` uses.
Expr getBatchOffset(KernelBuilder &b, const GemmProblem &problem, Value matrix,
                    Expr group);

class GemmRows {
public:
  using Values = KernelBuilder::Values;

  /// `slab` is the length of a slab of K, or 0 if K is not cut. `blockRows` is
  /// the most rows that are staged at once.
  GemmRows(Microkernel &kernel, int64_t slab, int64_t blockRows);

  /// Stages `count` rows, which the tiles that follow then read.
  void stage(Expr group, Expr firstRow, Expr count);
  /// The address of the note of a row that was staged.
  Value getNote(Expr row);

  /// Has the microkernel add all products of `tile` in the slab at `slabStart`.
  /// `operands` has no rows yet, and its panel is at the start of K.
  Values multiply(const GemmTile &tile, const TileOperands &operands,
                  Expr slabStart, Values sums);

private:
  /// How `Microkernel::CopyRow` was asked to copy.
  struct Conversion {
    Type element;
    function_ref<Expr(Expr)> convert;
  };

  Extent getDepth(Value part) const;
  Expr getGroupOffset(Value part, Expr group);
  Expr getRowOffset(Value part, Expr row);
  TileOperands moveDown(TileOperands operands, Expr positions);
  GemmRange getRange(const Extent &length, Expr slabStart);

  Values multiplyWindow(const GemmTile &tile, const TileOperands &operands,
                        const Values &sums);
  Values multiplyTaps(const GemmTile &tile, const TileOperands &start,
                      ArrayRef<WindowOrigin> origins, bool isInside,
                      const Values &sums);

  void copy(Value to, int64_t count, Value from, const Conversion &conversion);
  void copyPatch(Value to, Expr group, Expr pixel,
                 const Conversion &conversion);
  void copyRow(Value to, Expr group, Expr row, const Conversion &conversion);

  KernelBuilder &b;
  Microkernel &kernel;
  const GemmProblem &p;
  Type element;
  int64_t slab;
  Value zeros, staged, notes;
  Expr firstStaged;
};

} // namespace tenon::cpu

#endif // TENON_LIB_TARGET_CPU_GEMMROWS_H
