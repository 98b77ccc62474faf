// What the graph passes and their patterns share.

#ifndef TENON_LIB_TRANSFORMS_REWRITING_H
#define TENON_LIB_TRANSFORMS_REWRITING_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/PatternMatch.h"
#include "tenon/Dialect/NN/Matching.h"
#include "tenon/Dialect/NN/TensorExpr.h"
#include "tenon/Registry/Registry.h"

namespace tenon {

/// Applies `patterns` from the top down until none matches.
void applyPatterns(ModuleOp module, RewritePatternSet patterns,
                   RewriterBase::Listener *listener = nullptr);

/// Moves the constants that have names to the top of `body`. MLIR's folding
/// driver erases the location of each constant that it has to move there.
void hoistWeights(Region &body);

/// The location of an op that stands for all of `ops`. Errors name the first,
/// and the last gives the result its name.
Location fuseLocations(ArrayRef<Operation *> ops);

/// Replaces `op`, unless a GraphBuilder failed to build `replacement`.
LogicalResult replaceIfBuilt(PatternRewriter &rewriter, Operation *op,
                             Value replacement);

/// The operands of `op`, with `to` in place of the first that is `from`.
SmallVector<Value> getOperandsWith(Operation *op, Value from, Value to);

/// Builds `op` again on those. A `change` is as for `GraphBuilder::rebuild`.
template <typename Op, typename... Change>
Value rebuildOn(nn::GraphBuilder &graph, Op op, Value from, Value to,
                Change... change) {
  return graph.rebuild(op, getOperandsWith(op, from, to), change...);
}

/// Builds `ops` again at their own locations. Each reads the one before it, and
/// the first reads `to` in place of `from`.
Value rebuildChain(OpBuilder &builder, ArrayRef<Operation *> ops, Value from,
                   Value to);

bool haveOneUseEach(ArrayRef<Operation *> ops);

/// Whether the shapes fit in every run, so that no check depends on them.
bool alwaysHolds(const nn::ShapeContext &shapes);

/// Whether the shapes of `op` are known and always fit, so that it may go.
bool needsNoCheck(Operation *op);

/// Whether `slice` needs no check, and takes `size` neighbours from `start` on
/// along `axis`, and all of every other axis.
bool isSliceAlong(nn::SliceOp slice, size_t axis, const nn::Extent &start,
                  const nn::Extent &size);

/// Whether broadcasting `value` against `target` gives the shape of `target`
/// in every run.
bool broadcastsInto(Value value, Value target);

/// The one value of a float constant that broadcasts into `target`.
std::optional<double> getScalarFor(Value constant, Value target);

/// Whether transposing a tensor of `shape` leaves its elements in order.
bool movesOnlyOnes(ArrayRef<nn::Extent> shape, ArrayRef<int64_t> permutation);

/// Transposes `input` with as little work as possible: from the source of a
/// transpose that makes it, and by a reshape where that will do.
Value permute(nn::GraphBuilder &graph, Value input,
              ArrayRef<int64_t> permutation);

/// Makes one transpose of each two that have only a reshape between them. It
/// waits for the change of layout, which may cancel either.
LogicalResult joinTransposes(Block &block);

// Reasons for a near miss that several fusions give.
constexpr StringLiteral uncheckedReason =
    "only a run can tell whether the shapes fit";
constexpr StringLiteral roundedReason = "its result is rounded to an integer";

/// Registers a fusion whose patterns are functions. One gives a plain failure
/// where its ops are not there, and `notifyMatchFailure` for a near miss.
template <typename... Patterns>
void addFusion(Registry &registry, const char *name, const char *summary,
               Patterns... patterns) {
  registry.fusions.add({name, summary, [=](RewritePatternSet &set) {
                          (set.add(patterns), ...);
                        }});
}

// The parts of registerGraphFusions.
void registerMergeFusions(Registry &registry);
void registerMovementFusions(Registry &registry);
void registerProductFusions(Registry &registry);
void registerScaleFusions(Registry &registry);
void registerSequenceFusions(Registry &registry);
void registerQuantizedFusions(Registry &registry);
void registerLinearFusions(Registry &registry);
void registerLayerNormFusions(Registry &registry);
void registerGeluFusions(Registry &registry);
void registerAttentionFusions(Registry &registry);
void registerAttentionMaskFusions(Registry &registry);

} // namespace tenon

#endif // TENON_LIB_TRANSFORMS_REWRITING_H
