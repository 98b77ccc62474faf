// The GEMM driver, and what a microkernel tells it.
//
// The driver owns the loops over groups, blocks of rows, panels of columns,
// slabs of K and register tiles. It spreads them over threads, handles the
// edges, finds or stages the rows of the left side, and runs the bias and the
// epilogue. A microkernel packs the right side and multiplies one tile.

#ifndef TENON_TARGET_CPU_GEMM_H
#define TENON_TARGET_CPU_GEMM_H

#include "tenon/Target/CPU/RegisterTile.h"

namespace tenon::cpu {

/// `groups` independent products of `rows x K` by `K x columns`, where K is
/// `taps * depth`. A group is a matrix of a batch, or a group of a
/// convolution's channels. A convolution's rows are its output pixels.
struct GemmProblem {
  /// For `nn.matmul`, `qnn.matmul` and `qnn.block_matmul`, and for `nn.conv`
  /// and `qnn.conv` with channels last and weights of a static shape.
  explicit GemmProblem(const plan::KernelOps &kernel);

  /// The parts of the left side along K: itself, or what it concatenates.
  SmallVector<Value> getParts() const;
  /// Whether the driver can stage the left side: K is static, and the elements
  /// along `depth` are adjacent.
  bool canStage() const;

  Operation *anchor;
  /// `bias` is null for the ops of `qnn`, whose microkernels add it.
  Value lhs, rhs, bias;
  Extent groups = 1, rows, columns, depth;
  int64_t taps = 1;
  bool isConv = false;
  /// Whether the right side is constant and one matrix for each group, so that
  /// it can be packed at compile time.
  bool canPack = true;
  /// Absent for a pointwise convolution, which is a plain matmul.
  std::optional<nn::Window> window;
};

/// How a microkernel reads the right side.
struct GemmWeights {
  /// The address, or null if the microkernel finds its weights by itself.
  Value start;
  Type element;
  /// The elements of one packed panel, which has a tile's width of them for
  /// each position of K. Absent if the matrix is read where it is.
  std::optional<Extent> panelElements;
  /// Whether the driver packs each panel, or slab of one, into scratch memory
  /// just before its turn. That needs a static K and `Unit::Panel`.
  bool isStaged = false;
  /// The elements at the start of a panel that are for `readHeader`.
  int64_t headerElements = 0;
  /// The positions of K in one step of the inner loop.
  int64_t run = 1;

  enum class Edge : uint8_t {
    /// The last panel has only the vectors that it needs, and masks the last.
    Mask,
    /// As `exec::Interleaving` packs: a vector ends at the last column at most.
    Overlap
  } edge = Edge::Mask;

  /// When tiles get `TileOperands::upcoming`, their share of the next panel.
  enum class Prefetch : uint8_t {
    Never,
    /// If a block has several tiles.
    Shared,
    Always
  } prefetch = Prefetch::Never;
};

/// The form in which a block's rows are copied to the thread's scratch memory.
struct GemmStaging {
  Type element;
  /// The bytes from one row to the next.
  int64_t rowBytes;
  /// The bytes for what `stageRow` works out about a row, such as its sum.
  int64_t noteBytes = 0;
};

/// How many row tiles use one panel before the next panel's turn: those whose
/// rows take `bytes`, within limits.
struct GemmBlockSize {
  int64_t bytes = 0, leastTiles = 1;
  std::optional<int64_t> mostTiles;
};

struct GemmBlocking {
  GemmBlockSize block;
  /// Replaces `block` unless K is cut. Set it if all weights stay in L2.
  std::optional<GemmBlockSize> cachedBlock;
  /// If not 0, K may be cut into slabs of a multiple of this length. That needs
  /// packed panels with no header.
  int64_t slabMultiple = 0;

  /// The least work that a thread takes. With staging it is always `Panel`.
  enum class Unit : uint8_t {
    Tile,
    /// All tiles of one block with one panel.
    Panel
  } unit = Unit::Panel;
  /// Blocks get shorter until blocks times panels is at least this.
  int64_t leastUnits = 1;
  /// Roughly the cycles for one row tile with one panel.
  Extent tileCycles;
};

/// Where one tile is.
struct GemmTile {
  Expr group;
  /// A row past the end repeats the last one, and so stores the same values.
  KernelBuilder::Values rows;
  /// The number of its first vector of columns. This and `columns` count from
  /// the start of the group.
  Expr firstVector;
  TileColumns columns;
  /// The address of each row's note, if staging makes notes.
  SmallVector<Value> notes;
};

/// The positions [0, count) of K, from where a tile's operands point.
struct GemmRange {
  Expr count;
  /// `count` itself. For a slab it is that of the last one; the others are a
  /// multiple of `slabMultiple`, and none is over `nn::sumBlockTerms`.
  Extent length;
  /// Whether `length` is static, and so short that a loop would not pay.
  bool isUnrolled = false;
};

/// One way to multiply a register tile. The constructor of a subclass packs the
/// weights and fills in the fields. A tile's sums are in row-major order.
class Microkernel {
public:
  using Values = KernelBuilder::Values;
  /// Copies a row to an address as elements of a type. The function takes a
  /// vector of the left side's elements, and gives one of that type.
  using CopyRow = function_ref<void(Value, Type, function_ref<Expr(Expr)>)>;

  Microkernel(KernelBuilder &b, const GemmProblem &problem);
  virtual ~Microkernel() = default;

  /// The inner loop: adds the products over `range` to `sums`. It is called
  /// for each slab, each part of the left side, and each tap that is not
  /// staged.
  virtual Values multiply(const GemmTile &tile, const TileOperands &operands,
                          const GemmRange &range, Values sums) = 0;
  /// Comes before the tiles of a block that use `count` positions of K of a
  /// packed panel, from `start` on.
  virtual void beginPanel(Value start, Expr count) {}
  /// What each row's sums start from in the panel at `header`, in place of 0.
  virtual Values readHeader(Value header, Expr group, Expr firstColumn);
  /// Turns the finished sums into elements of the anchor's result.
  virtual Values finish(const GemmTile &tile, Values sums) { return sums; }

  /// Fills one staged row and its note. By default it casts each element.
  virtual void stageRow(Value row, Value note, CopyRow copy);
  /// The element of the left side that a staged patch has in the padding.
  virtual Expr getPadding();

  KernelBuilder &b;
  const GemmProblem &problem;

  Tile tile{};
  /// A tile of one row, which replaces `tile` in a run that has only one.
  std::optional<Tile> loneRowTile;
  /// If it is more than a tile's, tiles lie side by side in a panel. This and
  /// `loneRowTile` are for a microkernel that finds its weights by itself.
  int64_t panelVectors = 0;
  /// A lane of a sum. It is float32 by default.
  Type accumulator;
  GemmWeights weights;
  /// If absent, tiles read the left side where it is, and padding is zeros.
  std::optional<GemmStaging> staging;
  GemmBlocking blocking;
  /// Whether a tile asks for its result and residuals before it multiplies.
  bool prefetchesResult = false;
};

/// Writes the kernel of `microkernel.b`, whose epilogue `ElementMap` must be
/// able to vectorize.
void emitGemm(Microkernel &microkernel);

} // namespace tenon::cpu

#endif // TENON_TARGET_CPU_GEMM_H
