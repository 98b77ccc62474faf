// Names products and their schedules, and picks one from a trial's number, a
// stored choice or the cost model.

#include "Tuning.h"

#include "llvm/Support/FormatVariadic.h"

using namespace tenon;
using namespace tenon::cpu;

/// Half of level 2, which leaves room for two panels.
constexpr int64_t usualEighths = 4;

Schedule cpu::pickSchedule(KernelBuilder &b, StringRef kind, const Extent &rows,
                           const Extent &columns, const Extent &depth) {
  SmallVector<Tile> tiles = rankTiles(b.target, rows, columns);
  // The best tile with each size of block, then the other tiles likewise.
  SmallVector<std::pair<Schedule, std::string>> choices;
  for (const Tile &tile : tiles)
    for (int64_t eighths : {usualEighths, int64_t{2}, int64_t{8}})
      choices.emplace_back(
          Schedule{tile, b.target.cacheBytes * eighths / 8},
          llvm::formatv("{0}x{1}b{2}", tile.rows, tile.vectors, eighths));
  // What is best for one size of a dynamic extent says little about the others.
  if (!nn::getStatic({rows, columns, depth}))
    return choices.front().first;

  std::string product =
      llvm::formatv("{0}.{1}.{2}x{3}x{4}:", b.target.name, kind, rows.str(),
                    columns.str(), depth.str());
  const auto *chosen = choices.begin();
  // The first three trials vary the block, and the rest the tile.
  if (int64_t trial = b.tuning.trial; trial >= 0)
    chosen +=
        std::min(trial < 3 ? trial : (trial - 2) * 3, std::ssize(choices) - 1);
  else
    for (StringRef stored : b.tuning.schedules) {
      if (!stored.consume_front(product))
        continue;
      chosen = llvm::find_if(
          choices, [&](auto &choice) { return choice.second == stored; });
      if (chosen == choices.end()) {
        emitWarning(b.anchor->getLoc())
            << "the tuned schedule '" << product << stored
            << "' does not fit its target, and is left out";
        chosen = choices.begin();
      }
    }
  b.noteSchedule(product + chosen->second);
  return chosen->first;
}
