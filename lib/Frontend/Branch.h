// Branches whose results may be bundles, or differ in rank.

#ifndef TENON_FRONTEND_BRANCH_H
#define TENON_FRONTEND_BRANCH_H

#include "Attempt.h"
#include "Bundle.h"
#include "RankChoice.h"

namespace tenon {

/// Ops that are not yet in a graph, and that may use values from around them.
/// Unless they are moved, they are erased with the bodies that they run.
class OpenBranch {
public:
  explicit OpenBranch(OpBuilder &builder);
  ~OpenBranch();
  OpenBranch(const OpenBranch &) = delete;
  OpenBranch &operator=(const OpenBranch &) = delete;

  Block *getBlock() { return &function.front(); }
  /// Moves the ops to the builder's insertion point.
  void moveTo(OpBuilder &builder);

  SmallVector<Value> results;

private:
  func::FuncOp function;
};

/// Makes an `nn.if` of two branches, and gives its results.
FailureOr<SmallVector<Value>> joinBranches(nn::GraphBuilder &graph,
                                           Value condition, OpenBranch &onTrue,
                                           OpenBranch &onFalse);

/// Whether two results of branches are the same numbers at compile time.
bool haveSameKnownValues(Value first, Value second);
/// `shape`, which a tensor has if `condition` holds, with each extent that then
/// equals the one of `other` replaced by that.
nn::Shape restateShape(nn::Shape shape, Value condition,
                       ArrayRef<nn::Extent> other);

/// Ends a run with the error of `failure` unless `fact` is so.
LogicalResult requireOrFail(OpBuilder &builder, Fact fact,
                            const Attempt &failure);

/// Whether `value` is a plain tensor, or one whose rank a run decides.
inline bool isTensor(Value value) {
  return !isBundle(value) || isRankChoice(value);
}

// In these two, a case whose ops reject their operands fails only in a run.

/// Builds `body` for each of `numbers`, of which a run picks the one that
/// equals an int64 scalar. Any other value ends it with `message`.
Value buildSwitch(nn::GraphBuilder &graph, Value scalar,
                  ArrayRef<int64_t> numbers, const Twine &message,
                  function_ref<Value(int64_t)> body);

/// Builds `body` on each plain tensor that `value` may be.
Value forEachRank(nn::GraphBuilder &graph, Value value,
                  function_ref<Value(Value)> body);

/// Fails with an error about result `index` of a branch or a loop.
FailureOr<ValueKind> joinKinds(nn::GraphBuilder &graph, size_t index,
                               const ValueKind &first, const ValueKind &second);

} // namespace tenon

#endif // TENON_FRONTEND_BRANCH_H
