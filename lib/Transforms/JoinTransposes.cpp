// Joins transposes across a reshape, by working on axes that are fine enough
// for the shapes on both its sides.

#include "Rewriting.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace tenon;

namespace {
/// Fine axes, and the run of them that each axis of two shapes stands for.
struct Refinement {
  nn::Shape fine;
  std::array<SmallVector<SmallVector<int64_t>>, 2> runs;
};
} // namespace

/// Succeeds if each axis is either split or merged with its neighbours.
static std::optional<Refinement>
refine(const std::array<nn::Shape, 2> &shapes) {
  Refinement result;
  auto &runs = result.runs;
  auto next = [&](size_t side) {
    return ArrayRef(shapes[side]).drop_front(runs[side].size());
  };
  // Takes the next axis of `side` as a product of the other's next axes.
  auto split = [&](size_t side) {
    ArrayRef<nn::Extent> parts = next(1 - side);
    for (size_t count = 0; !next(side).empty() && count <= parts.size();
         ++count) {
      if (nn::product(parts.take_front(count)) != next(side).front())
        continue;
      runs[side].emplace_back();
      for (const nn::Extent &part : parts.take_front(count)) {
        runs[side].back().push_back(std::ssize(result.fine));
        runs[1 - side].push_back({std::ssize(result.fine)});
        result.fine.push_back(part);
      }
      return true;
    }
    return false;
  };
  while (!next(0).empty() || !next(1).empty())
    if (!split(0) && !split(1))
      return std::nullopt;
  return result;
}

static SmallVector<int64_t> expand(ArrayRef<SmallVector<int64_t>> runs,
                                   ArrayRef<int64_t> order) {
  SmallVector<int64_t> axes;
  for (int64_t axis : order)
    axes.append(runs[axis]);
  return axes;
}

LogicalResult tenon::joinTransposes(Block &block) {
  for (auto second :
       llvm::make_early_inc_range(block.getOps<nn::TransposeOp>())) {
    auto reshape = second.getInput().getDefiningOp<nn::ReshapeOp>();
    auto first =
        reshape ? reshape.getInput().getDefiningOp<nn::TransposeOp>() : nullptr;
    if (!first || !haveOneUseEach({first, reshape}) || !needsNoCheck(reshape))
      continue;
    std::optional<Refinement> axes = refine(
        {nn::getShape(first.getResult()), nn::getShape(reshape.getResult())});
    if (!axes)
      continue;
    SmallVector<int64_t> before =
        expand(axes->runs[0], invertPermutationVector(first.getPermutation()));
    SmallVector<int64_t> order =
        applyPermutation(invertPermutationVector(before),
                         expand(axes->runs[1], second.getPermutation()));
    OpBuilder builder(second);
    nn::GraphBuilder graph(builder, fuseLocations({first, reshape, second}));
    Value split = graph.reshape(first.getInput(),
                                applyPermutation(ArrayRef(axes->fine), before));
    Value joined = graph.reshape(permute(graph, split, order),
                                 nn::getShape(second.getResult()));
    if (!joined)
      return failure();
    second.replaceAllUsesWith(joined);
    for (Operation *op : std::array<Operation *, 3>{second, reshape, first})
      op->erase();
  }
  return success();
}
