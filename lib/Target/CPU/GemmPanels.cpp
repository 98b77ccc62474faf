// Copies a panel from a matrix, a transposed one, or a convolution's filters.

#include "GemmPanels.h"

#include "GemmRows.h"

using namespace tenon;
using namespace tenon::cpu;
using Values = KernelBuilder::Values;

void cpu::packPanel(KernelBuilder &b, const GemmProblem &p,
                    const PanelPart &part, Value to) {
  int64_t lanes = b.target.lanes, width = part.vectors * lanes;
  Type element = getElementTypeOrSelf(p.rhs);
  // A filter is a column, whose taps lie within each channel.
  Shape strides = plan::getView(p.rhs).strides;
  Extent across = p.isConv ? strides.front() : strides.back(),
         down = p.isConv ? 1 : strides[strides.size() - 2];
  Expr offset = p.isConv ? part.group * b.extent(p.columns * across)
                         : getBatchOffset(b, p, p.rhs, part.group);
  Value matrix = b.advance(b.getInput(p.rhs),
                           offset + part.begin * b.extent(down), element);
  auto getRow = [&](Expr k) {
    if (p.taps > 1)
      k = k % p.taps * b.extent(p.depth) + k / p.taps;
    return b.advance(to, k * width, element);
  };

  if (across == 1)
    return withPanel(
        b, part.firstColumn, part.vectors, p.columns,
        [&](const TileColumns &tile) {
          b.repeat(b.index(0), part.count, 1, [&](Expr k) {
            Value row = b.advance(matrix, k * b.extent(down), element);
            for (auto [v, start] : llvm::enumerate(tile.starts))
              b.storeSpan(getRow(k), {b.index(v * lanes)},
                          b.loadSpan(row, {start, 1, tile.masks[v]}, element));
          });
        });

  // Columns past the end repeat the last.
  b.repeat(b.index(0), b.index(width), lanes, [&](Expr lane) {
    auto columns = llvm::map_to_vector(llvm::seq(lanes), [&](int64_t i) {
      Expr column = (part.firstColumn + lane + i).min(b.extent(p.columns - 1));
      return b.advance(matrix, column * b.extent(across), element);
    });
    if (down != 1)
      return b.repeat(b.index(0), part.count, 1, [&](Expr k) {
        auto read = [&](Value column) {
          return b.loadScalar(b.advance(column, k * b.extent(down), element),
                              element);
        };
        b.storeSpan(getRow(k), {lane},
                    b.fromLanes(llvm::map_to_vector(columns, read)));
      });
    b.forVectors(
        part.count, std::nullopt, {}, [&](Expr k, Value mask, Values none) {
          Values rows =
              b.transpose(llvm::map_to_vector(columns, [&](Value column) {
                return b.loadSpan(column, {k, 1, mask}, element);
              }));
          // Backwards, so that the last row overwrites those past the end.
          for (int64_t i = lanes; i-- > 0;)
            b.storeSpan(getRow(mask ? (k + i).min(part.count - 1) : k + i),
                        {lane}, rows[i]);
          return none;
        });
  });
}
