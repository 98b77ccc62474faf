// The inner loop of every matrix product: a tile of sums in registers.
//
// A tile is a few rows of the result by a few vectors of columns. Each step of
// the depth loads one row of a panel of the right side, and broadcasts one
// value of each row of the left side.

#ifndef TENON_TARGET_CPU_REGISTERTILE_H
#define TENON_TARGET_CPU_REGISTERTILE_H

#include "tenon/Dialect/NN/LongSum.h"
#include "tenon/Target/CPU/KernelBuilder.h"

namespace tenon::cpu {

constexpr int64_t floatBytes = 4, lineBytes = 64;
/// A typical sequence length stands for what only a run knows.
constexpr int64_t typicalExtent = 128;

/// What a step of the depth needs beside its multiplications.
struct StepCosts {
  /// Beside the sums and the rows of the panel: a broadcast, at least.
  int64_t spareRegisters = 1;
  /// The rows of the panel that are in registers at once.
  int64_t panelRows = 1;
  /// Loads mostly hide behind the FMAs. Those of the panel come from level 2
  /// and hide less well.
  double rowLoad = 0.1, panelLoad = 0.5;
};

/// The tiles that fit the registers, cheapest first for a result of this size.
SmallVector<Tile> rankTiles(const Target &target, const Extent &rows,
                            const Extent &columns, StepCosts costs = {});

/// What one tile multiplies.
struct TileOperands {
  /// The first element of each row of the left side.
  SmallVector<Value> rows;
  /// The first row of the panel, and the elements from one row to the next.
  Value panel;
  Extent panelStride;
  /// If set, the narrower type in which the panel holds float32 weights.
  Type storage;
  /// A mask for each vector of the panel, or nulls.
  SmallVector<Value> masks;
  /// The stride along a row of the left side, in elements.
  Extent step = 1;
  /// Memory to bring into level 2 on the way, and how many bytes for each step.
  Value upcoming;
  Extent upcomingBytes;
  /// Whether the panel comes from memory and is used once.
  bool isStreamed = false;
  /// Whether the first two of each `depthUnroll` positions are multiplied as
  /// (a0 + b1) (a1 + b0), which leaves a0 a1 + b0 b1 for the caller to take
  /// off.
  bool isPaired = false;
};

/// Loads a vector of float32 weights that are stored as `storage`.
Expr loadNarrow(KernelBuilder &b, Value at, Type storage);

/// Adds the product for position `k` of the depth to `sums`, which are in
/// row-major order.
KernelBuilder::Values multiplyStep(KernelBuilder &b, const TileOperands &tile,
                                   Expr k, KernelBuilder::Values sums);

/// Adds the products for positions [begin, end) to one running sum each. If
/// `typical` is always a multiple of `depthUnroll`, their number must be too.
KernelBuilder::Values multiplyBlock(KernelBuilder &b, const TileOperands &tile,
                                    Expr begin, Expr end, const Extent &typical,
                                    KernelBuilder::Values sums);
/// Adds the products for positions [0, depth), in blocks if there are many.
KernelBuilder::Values multiply(KernelBuilder &b, const TileOperands &tile,
                               const Extent &depth,
                               const KernelBuilder::Values &sums);

/// Steps of the depth in one pass of the innermost loop.
constexpr int64_t depthUnroll = 4;

/// The vectors of columns from `first` on, in a result of `columns` columns.
struct TileColumns {
  /// Adds `bias`, unless it is null, to each row of a tile. It comes last, so
  /// that a large one does not round the terms away.
  KernelBuilder::Values addBias(KernelBuilder &b, Value bias,
                                KernelBuilder::Values sums) const;

  KernelBuilder::Values starts;
  /// Null for a vector that is whole.
  SmallVector<Value> masks;
};

/// Emits `body` for the panel of `vectors` vectors that starts at column
/// `first`: once for a whole panel and once for the last, as far as needed.
void withPanel(KernelBuilder &b, Expr first, int64_t vectors,
               const Extent &columns,
               function_ref<void(const TileColumns &)> body);

/// The same panel as `exec::Interleaving` packs it: a vector that would reach
/// past the last column ends there instead.
TileColumns getOverlappingColumns(KernelBuilder &b, Expr first, int64_t vectors,
                                  int64_t columns);

} // namespace tenon::cpu

#endif // TENON_TARGET_CPU_REGISTERTILE_H
