// What the graph passes and their patterns share.

#ifndef TENON_LIB_TRANSFORMS_REWRITING_H
#define TENON_LIB_TRANSFORMS_REWRITING_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/PatternMatch.h"
#include "tenon/Dialect/NN/GraphBuilder.h"
#include "tenon/Transforms/Matching.h"

namespace tenon {

/// Applies `patterns` from the top down until none matches.
void applyPatterns(ModuleOp module, RewritePatternSet patterns);

/// Moves the constants that have names to the top of `body`. MLIR's folding
/// driver erases the location of each constant that it has to move there.
void hoistWeights(Region &body);

/// The location of an op that stands for all of `ops`. Errors name the first,
/// and the last gives the result its name.
Location fuseLocations(ArrayRef<Operation *> ops);

/// Replaces `op`, unless a GraphBuilder failed to build `replacement`.
LogicalResult replaceIfBuilt(PatternRewriter &rewriter, Operation *op,
                             Value replacement);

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

// The parts of registerGraphFusions.
class Registry;
void registerLinearFusions(Registry &registry);
void registerLayerNormFusions(Registry &registry);
void registerGeluFusions(Registry &registry);

} // namespace tenon

#endif // TENON_LIB_TRANSFORMS_REWRITING_H
