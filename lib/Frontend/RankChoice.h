// Tensors whose rank a run decides.
//
// nn has no type for one. As with a bundle, a marker value stands for it while
// a model is imported. No parser gets one as an input: see Variants.h.

#ifndef TENON_FRONTEND_RANKCHOICE_H
#define TENON_FRONTEND_RANKCHOICE_H

#include "tenon/Dialect/NN/GraphBuilder.h"

#include <map>

namespace tenon {

/// How many ranks are compiled where nothing else bounds them: 0 to 8.
constexpr size_t maxOpenRanks = 9;

/// The value of a bool scalar.
struct Fact {
  Value condition;
  bool holds = true;
};

/// The two extents that `condition` tests for equality, if that is what it is.
std::optional<std::pair<nn::Extent, nn::Extent>> getEquation(Value condition);
/// Whether the two provably have one value in every run.
bool isSameCondition(Value first, Value second);

/// What is known of a tensor's shape, for each rank that it may have. An extent
/// that is not known is invalid.
struct ShapesByRank : std::map<size_t, nn::Shape> {
  /// Covers `shape` too, but forgets the extents that `keeps` rejects.
  void add(nn::Shape shape, function_ref<bool(const nn::Extent &)> keeps);
  size_t getHighestRank() const { return rbegin()->first; }
};

struct RankChoice {
  struct Case {
    /// A bool scalar: whether all the facts hold.
    Value test(nn::GraphBuilder &graph) const;

    SmallVector<Fact, 2> facts;
    nn::Shape shape;
  };
  /// The form in which a choice leaves a branch, a loop or the model.
  struct Padded {
    /// Has axes of extent 1 after the real ones.
    Value tensor;
    /// An int64 scalar.
    Value rank;
  };

  /// A plain tensor has one case.
  static RankChoice of(Value value);
  static RankChoice fromPadded(nn::GraphBuilder &graph, const Padded &padded,
                               const ShapesByRank &shapes);

  /// A plain tensor if there is one case. Null after an error.
  Value toValue(nn::GraphBuilder &graph) const;
  /// No case's rank may be above `rank`. Both values are null after an error.
  Padded pad(nn::GraphBuilder &graph, size_t rank) const;
  size_t getHighestRank() const;

  /// The elements, in any shape.
  Value data;
  /// In each run, the facts of exactly one hold.
  SmallVector<Case, 2> cases;
};

bool isRankChoice(Value value);

/// `tensor` without its axes of extent 1. Null after an error.
Value dropUnitAxes(nn::GraphBuilder &graph, Value tensor);

} // namespace tenon

#endif // TENON_FRONTEND_RANKCHOICE_H
