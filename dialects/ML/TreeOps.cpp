// The ops that evaluate an ensemble of decision trees.

#include "Lowering.h"
#include "tenon/Dialect/ML/ML.h"

using namespace tenon;
using namespace tenon::ml;

// ml.walk_trees

LogicalResult WalkTreesOp::inferShapes(ShapeContext &context) {
  if (failed(requireTensor(context, getSamples(), "'samples'", 2, "float64")) ||
      failed(requireTensor(context, getVertices(), "'vertices'", 2, "int32")) ||
      failed(requireTensor(context, getThresholds(), "'thresholds'", 1,
                           "float64")) ||
      failed(requireTensor(context, getRoots(), "'roots'", 1, "int32")))
    return failure();
  nn::Shape samples = getShape(getSamples()),
            vertices = getShape(getVertices());
  (void)context.requireAtMost(1, samples[1], "the samples have no features");
  (void)context.requireAtMost(1, vertices[0], "'vertices' has no rows");
  (void)context.requireEqual(vertices[1], 5,
                             "'vertices' must have 5 columns, but has {0}");
  (void)context.requireList(getThresholds(), vertices[0], "list of thresholds");
  return context.addResult({getShape(getRoots())[0], samples[0]},
                           inferElementType());
}

void WalkTreesOp::lower(LoopBuilder &b) {
  // A step is a chain of loads with no branch, so several walks overlap well.
  // Their trees stay in cache while the samples pass by.
  constexpr int64_t together = 8;
  nn::Shape shape = getShape(getResult());
  Extent groups = Extent::ceilDiv(shape[0], together);
  b.forEach({groups, shape[1]}, [&](ArrayRef<Expr> at) {
    Expr sample = at[1], lastVertex = b.extent(getShape(getVertices())[0] - 1);
    auto advance = [&](Expr vertex) {
      Expr feature = clampIndex(b.load(getVertices(), {vertex, b.index(0)}),
                                b.extent(getShape(getSamples())[1] - 1));
      Expr x = b.load(getSamples(), {sample, feature});
      Expr threshold = b.load(getThresholds(), vertex);
      auto count = [&](Expr flag) { return flag.select(b.index(1), 0); };
      Expr column = b.index(4) - count(x < threshold) - count(x <= threshold) -
                    count(x.equals(x));
      return clampIndex(b.load(getVertices(), {vertex, column}), lastVertex);
    };
    // The last group repeats the last tree.
    State trees, walks;
    for (int64_t i = 0; i < together; ++i) {
      trees.push_back((at[0] * together + i).min(b.extent(shape[0] - 1)));
      walks.push_back(clampIndex(b.load(getRoots(), trees[i]), lastVertex));
    }
    walks.push_back(b.index(getDepthAttr().getInt()));
    walks = repeatWhile(
        b, walks, [](const State &state) { return state.back() > 0; },
        [&](const State &state) {
          State next;
          Expr haveEnded = b.constant(b.getI1Type(), 1);
          for (Expr vertex : llvm::drop_end(state)) {
            next.push_back(advance(vertex));
            haveEnded = haveEnded & next.back().equals(vertex);
          }
          next.push_back(haveEnded.select(b.index(0), state.back() - 1));
          return next;
        });
    for (auto [tree, leaf] : llvm::zip(trees, walks))
      b.store(getResult(), {tree, sample}, leaf.to(b.getI32Type()));
  });
}

// ml.tally

LogicalResult TallyOp::inferShapes(ShapeContext &context) {
  if (failed(requireTensor(context, getLeaves(), "'leaves'", 2, "int32")) ||
      failed(requireTensor(context, getStarts(), "'starts'", 1, "int32")) ||
      failed(requireTensor(context, getTargets(), "'targets'", 1, "int32")) ||
      failed(requireTensor(context, getWeights(), "'weights'", 1, "float64")))
    return failure();
  int64_t numTargets = getNumTargetsAttr().getInt();
  (void)context.requireAtMost(2, getShape(getStarts())[0],
                              "there is no vertex");
  (void)context.requireList(getWeights(), getShape(getTargets())[0],
                            "list of weights");
  if (numTargets < 1)
    return context.fail("there must be a target");
  return context.addResult({getShape(getLeaves())[1], numTargets},
                           inferElementType());
}

void TallyOp::lower(LoopBuilder &b) {
  // Each tree's votes stay in cache for so many samples, as do their scores.
  constexpr int64_t block = 64;
  nn::Shape shape = getShape(getResult());
  nn::Combiner kind = getCombine();
  bool isSum = kind == nn::Combiner::Sum, isMax = kind == nn::Combiner::Max;
  auto addVotes = [&](Expr tree, Expr sample) {
    Expr leaf = clampIndex(b.load(getLeaves(), {tree, sample}),
                           b.extent(getShape(getStarts())[0] - 2));
    auto getStart = [&](Expr vertex) {
      return clampIndex(b.load(getStarts(), vertex),
                        b.extent(getShape(getTargets())[0]));
    };
    forRange(b, getStart(leaf), getStart(leaf + 1), [&](Expr vote) {
      nn::Indices to{sample, clampIndex(b.load(getTargets(), vote),
                                        b.extent(shape[1] - 1))};
      Expr old = b.load(getResult(), to), weight = b.load(getWeights(), vote);
      b.store(getResult(), to,
              isSum ? old + weight
                    : b.extreme(isMax, old.getType(), old, weight));
    });
  };
  b.forEach(Extent::ceilDiv(shape[0], block), [&](ArrayRef<Expr> at) {
    Expr begin = at[0] * block, end = (begin + block).min(b.extent(shape[0]));
    Expr identity = b.constant(b.getF64Type(), isSum   ? 0.0
                                               : isMax ? -HUGE_VAL
                                                       : HUGE_VAL);
    forRange(b, begin, end, [&](Expr sample) {
      b.loop(shape[1], [&](ArrayRef<Expr> target) {
        b.store(getResult(), {sample, target[0]}, identity);
      });
    });
    b.loop(getShape(getLeaves())[0], [&](ArrayRef<Expr> tree) {
      forRange(b, begin, end, [&](Expr sample) { addVotes(tree[0], sample); });
    });
  });
}
