// Names GEMMs, and picks each one's schedule from a trial's number, a stored
// choice or the cost model.

#include "Tuning.h"

#include "Microkernels.h"
#include "llvm/Support/FormatVariadic.h"

using namespace tenon;
using namespace tenon::cpu;

/// The sizes of a block, in eighths of the L2 cache. The usual one is a half,
/// which leaves room for two panels.
constexpr std::array<int64_t, 3> blocks{4, 2, 8};

plan::ScheduleAttr cpu::pickSchedule(const plan::KernelOps &kernel,
                                     const CPUEmitter &emitter,
                                     const Target &target,
                                     const Selection &selection) {
  Location loc = kernel.anchor->getLoc();
  MLIRContext *context = loc.getContext();
  GemmShape gemm = emitter.getGemm(kernel);
  const MicrokernelEntry *microkernel =
      findMicrokernel(emitter.name, kernel, target);
  SmallVector<Tile> tiles =
      rankTiles(target, gemm.rows, gemm.columns,
                microkernel ? microkernel->costs : StepCosts());
  // What is best for one size of a dynamic extent says little about the others.
  StringAttr name;
  if (nn::getStatic({gemm.rows, gemm.columns, gemm.depth}))
    name = StringAttr::get(context,
                           llvm::formatv("{0}.{1}.{2}x{3}x{4}", target.name,
                                         gemm.kind, gemm.rows.str(),
                                         gemm.columns.str(), gemm.depth.str()));
  auto get = [&](const Tile &tile, int64_t eighths) {
    return plan::ScheduleAttr::get(context, tile.rows, tile.vectors, eighths,
                                   name);
  };
  plan::ScheduleAttr usual = get(tiles.front(), blocks.front());
  if (!name)
    return usual;

  // The first trials vary the block, and the rest the tile.
  if (int64_t trial = selection.trial; trial >= std::ssize(blocks))
    return get(
        tiles[std::min(trial - std::ssize(blocks) + 1, std::ssize(tiles) - 1)],
        blocks.front());
  if (selection.trial >= 0)
    return get(tiles.front(), blocks[selection.trial]);

  for (StringRef stored : llvm::reverse(selection.schedules)) {
    auto [key, text] = stored.split(':');
    if (key != name)
      continue;
    for (const Tile &tile : tiles)
      for (int64_t eighths : blocks)
        if (get(tile, eighths).str() == text)
          return get(tile, eighths);
    emitWarning(loc) << "the tuned schedule '" << stored
                     << "' does not fit its target, and is left out";
    break;
  }
  return usual;
}
