// Finds the states that only grow, so that a run writes just their new rows.

#include "Rewriting.h"
#include "tenon/Dialect/NN/State.h"
#include "tenon/Transforms/Passes.h"

namespace tenon {
#define GEN_PASS_DEF_APPENDSTATEPASS
#include "tenon/Transforms/Passes.h.inc"
} // namespace tenon

using namespace tenon;

/// Whether `part` is the first rows of `whole`.
static bool isPrefix(Value part, Value whole) {
  auto slice = part.getDefiningOp<nn::SliceOp>();
  if (!slice)
    return part == whole;
  return slice.getInput() == whole &&
         llvm::all_of(slice.getStarts().getValues(),
                      [](const nn::Extent &start) { return start == 0; }) &&
         llvm::all_of(slice.getSteps(),
                      [](int64_t step) { return step == 1; }) &&
         ArrayRef(nn::getShape(part)).drop_front() ==
             ArrayRef(nn::getShape(whole)).drop_front();
}

static LogicalResult append(Value old, Value next) {
  auto concat = next.getDefiningOp<nn::ConcatOp>();
  if (!concat || concat.getAxis() != 0 || concat.getRest().empty() ||
      !nn::hasKnownShape(next) || !isPrefix(concat.getFirst(), old))
    return success();
  OpBuilder builder(concat);
  nn::GraphBuilder graph(builder, concat.getLoc());
  Value rows = graph.create<nn::ConcatOp>(concat.getRest().front(),
                                          concat.getRest().drop_front(), 0);
  Value whole = graph.create<nn::AppendOp>(
      old, rows, nn::Shape{nn::getShape(concat.getFirst())[0]},
      /*state=*/IntegerAttr());
  if (whole)
    whole = graph.reshape(whole, nn::getShape(next));
  if (!whole)
    return failure();
  concat.replaceAllUsesWith(whole);
  concat.erase();
  return success();
}

namespace {
struct AppendStatePass : tenon::impl::AppendStatePassBase<AppendStatePass> {
  void runOnOperation() override {
    auto main = getOperation().lookupSymbol<func::FuncOp>(nn::mainFunctionName);
    int64_t count = main ? nn::countStates(main) : 0;
    for (int64_t i = 1; i <= count; ++i)
      if (failed(append(main.getArguments().end()[-i],
                        main.front().back().getOperands().end()[-i])))
        return signalPassFailure();
  }
};
} // namespace
