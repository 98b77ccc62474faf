// Reads an embedding from the packed weights of the output layer that is tied
// to it, so that the file holds the table once.

#include "../BlockWeights.h"
#include "../Emitters.h"
#include "tenon/Dialect/NN/Indexing.h"

using namespace tenon;
using namespace tenon::cpu;

static bool matchTiedGather(const KernelOps &kernel) {
  auto op = dyn_cast<nn::GatherOp>(kernel.anchor);
  if (!op || !op->hasAttr(plan::tiedAttrName) || op.getAxis() != 0 ||
      !kernel.isConstant(op.getInput()))
    return false;
  TensorType table = op.getInput().getType();
  int64_t bytes = nn::getElementBytes(table.getElementType());
  return table.getRank() == 2 && table.hasStaticShape() &&
         bytes <= wordBits / 8 &&
         table.getDimSize(1) * bytes % (wordBits / 8) == 0;
}

static void emitTiedGather(KernelBuilder &b, nn::GatherOp op) {
  Value table = op.getInput();
  Shape indices = nn::getShape(op.getIndices());
  Type word = b.getI32Type();
  int64_t run = wordBits / 8 / nn::getElementBytes(getElementTypeOrSelf(table));
  Interleaving layout = getBlockLayout(b, table, run);
  b.parallel(nn::product(indices), layout.getSteps(), [&](Expr row) {
    Expr column = nn::loadIndex(b, op.getIndices(), b.delinearize(indices, row),
                                layout.columns, /*axis=*/0);
    Expr vector = column / layout.lanes;
    Expr lane = column - (vector * layout.lanes).min(layout.getLastStart());
    b.repeat(b.index(0), b.index(layout.getSteps()), 1, [&](Expr step) {
      Value from = locateBlockStep(b, table, run, vector, step);
      Expr x = b.loadScalar(b.advance(from, lane, word), word);
      b.storeScalar(
          b.advance(b.getOutput(), row * layout.getSteps() + step, word), x);
    });
  });
}

void cpu::addTiedGatherEmitters(Emitters &emitters) {
  emitters.add({.name = "tied-gather",
                .match = matchTiedGather,
                .emit = withAnchor(emitTiedGather),
                .benefit = 1}); // It goes before `gather`.
}
