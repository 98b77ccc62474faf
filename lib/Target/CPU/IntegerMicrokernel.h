// Makes a microkernel for 8-bit GEMMs from a dot-product instruction.

#ifndef TENON_LIB_TARGET_CPU_INTEGERMICROKERNEL_H
#define TENON_LIB_TARGET_CPU_INTEGERMICROKERNEL_H

#include "Microkernels.h"

namespace tenon::cpu {

/// An instruction that multiplies 32 bits of a row by 32 bits of each column.
struct DotProduct {
  /// The bytes of one factor: 1, or 2 if it takes values widened to 16 bits.
  int64_t factorBytes = 1;
  /// Whether the row's factors are signed. Those of the columns always are.
  bool isInputSigned = false;
  /// The registers that it needs beside its operands and its sums.
  int64_t temporaries = 0;
  /// Adds to each int32 lane of `sums` the dot product of the 32 bits at that
  /// lane in `inputs` and `weights`, which are vectors of factors.
  Expr (*multiplyAdd)(KernelBuilder &b, Expr sums, Expr inputs,
                      Expr weights) = nullptr;
  /// An instruction of another form takes this many bytes of each row and
  /// column in a step, and has its own loop over all of K.
  int64_t stepBytes = 4;
  KernelBuilder::Values (*multiplyTile)(KernelBuilder &b,
                                        const Interleaving &layout,
                                        const TileOperands &operands,
                                        KernelBuilder::Values sums) = nullptr;
};

/// Adds the products of the steps [begin, end), each of 32 bits of a row.
KernelBuilder::Values
multiplyWords(KernelBuilder &b, const DotProduct &instruction,
              const Interleaving &layout, const TileOperands &operands,
              Expr begin, Expr end, const KernelBuilder::Values &sums);

MicrokernelEntry describeIntegerMicrokernel(StringRef features, int benefit,
                                            DotProduct instruction);

/// Calls an intrinsic of LLVM's that gives a vector of int32.
Expr callIntrinsic(KernelBuilder &b, StringRef name, ArrayRef<Value> operands);
/// AVX's `vpmaddwd`: multiplies int16, and adds neighbours as int32.
Expr multiplyHalfWords(KernelBuilder &b, Expr lhs, Expr rhs);
/// The bits of a whole register as a vector of int32.
Expr asWords(KernelBuilder &b, Expr vector);

/// The layout of a GEMM's weights for a tile of `vectors`, whose instruction
/// takes `run` positions of K in each lane.
exec::Interleaving interleaveForTile(const KernelBuilder &b,
                                     const GemmProblem &p, int64_t vectors,
                                     int64_t run);

} // namespace tenon::cpu

#endif // TENON_LIB_TARGET_CPU_INTEGERMICROKERNEL_H
