// Frees the bytes of weights that a compilation has replaced. A context would
// otherwise keep every version of each weight to its end.

#ifndef TENON_DIALECT_NN_WEIGHTS_H
#define TENON_DIALECT_NN_WEIGHTS_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "tenon/Support/LLVM.h"

namespace tenon::nn {

/// The bytes of a resource, which attributes of several types may share.
using Weight = DialectResourceBlobManager::BlobEntry;

/// While a scope lives, the weights that its thread makes belong to one module,
/// and nothing else may hold them from one pass to the next. Weights that the
/// context had before are never freed.
class WeightScope {
public:
  explicit WeightScope(MLIRContext &context);
  WeightScope(const WeightScope &) = delete;
  ~WeightScope();

  void setOwner(ModuleOp module) { owner = module; }

  /// Frees the weights that `module` no longer mentions. This and `release` do
  /// nothing unless it is the owner in the thread's innermost scope.
  static void releaseUnused(ModuleOp module);
  static void release(ModuleOp module, Weight *weight);
  /// Whether `release` would free it.
  static bool owns(ModuleOp module, Weight *weight);

private:
  WeightScope *outer;
  ModuleOp owner;
  DenseSet<Weight *> older;
};

/// All that have bytes.
SmallVector<Weight *> getWeights(MLIRContext &context);

/// The weights in the attributes of `root` and of the ops inside it, and those
/// that its operands are, through any reshapes.
DenseSet<Weight *> findWeights(Operation *root);

/// Leaves `weight` empty, until `makeElements` gets the same bytes again.
void freeWeight(Weight &weight);

} // namespace tenon::nn

#endif // TENON_DIALECT_NN_WEIGHTS_H
