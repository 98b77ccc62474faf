// Raises the ops of upstream's dialects to nn: linalg, tensor, TOSA, and the
// arith, math, affine, scf and vector ops around them.

#ifndef TENON_TRANSFORMS_LINALG_TRANSLATOR_H
#define TENON_TRANSFORMS_LINALG_TRANSLATOR_H

#include "mlir/IR/SymbolTable.h"
#include "tenon/Dialect/NN/NN.h"
#include "tenon/Dialect/NN/TensorExpr.h"
#include "tenon/Support/Limits.h"

namespace tenon {

/// The element type that stands for `type` in a graph, or null if none does.
/// `index` becomes int64.
Type getGraphElementType(Type type);

/// Builds nn ops for source ops, which it leaves as they are. Every source
/// value becomes a tensor of known shape: a scalar has rank 0, and a vector its
/// own shape. Arithmetic on sizes therefore folds to symbolic extents.
///
/// As with `nn::GraphBuilder`, an error gives a null value, and so does
/// everything that is built on one.
class Translator {
public:
  /// What the translators of one module share.
  struct Settings {
    /// Converts between a 16-bit float and the float32 that ops compute in.
    /// With none, each op rounds its result.
    Value (*castStorage)(nn::GraphBuilder &, Value, Type) = nullptr;
    /// Whether to transpose weights at once, since no folding may follow.
    bool transposesWeights = false;
    limits::Expansion expansion;
    SymbolTableCollection symbols;
  };

  /// Errors name the node at `graph.getLoc()`, unless an op has its own.
  Translator(nn::GraphBuilder &graph, Settings &settings);

  /// Whether there is a rule for this kind of op.
  static bool supports(Operation *op);
  /// The operands of `op`, and the outer values that its regions use.
  static SmallVector<Value> getInputs(Operation *op);

  /// Builds `op`, and sets its results.
  LogicalResult translate(Operation *op);
  /// Builds the ops of `block`, and gives the operands of its terminator, or
  /// what `finish` makes of a terminator that has a region.
  FailureOr<SmallVector<Value>>
  translateBody(Block &block, ArrayRef<Value> arguments,
                function_ref<FailureOr<SmallVector<Value>>()> finish = {});

  void set(Value source, Value tensor) { tensors[source] = tensor; }
  /// What was set for `source`, or null.
  Value lookup(Value source) const { return tensors.lookup(source); }
  /// The tensor for `source`. A tensor that was never set stands for itself.
  nn::TensorExpr get(Value source);
  SmallVector<Value> get(ValueRange sources);
  /// Requires `tensor` to have the rank and the static extents of `declared`.
  Value conform(Value tensor, Type declared);

  // The rest is for the rules.

  nn::GraphBuilder &getGraph() const { return *graph; }
  Settings &getSettings() const { return settings; }
  nn::TensorExpr wrap(Value tensor) const { return {*graph, tensor}; }
  /// Reports an error at the current op, and gives null.
  Value fail(const Twine &message) const;

  /// An int64 scalar.
  nn::TensorExpr getIndex(const nn::Extent &value) const;
  /// Indices as extents. One that depends on data becomes a new symbol.
  FailureOr<nn::Shape> getExtents(ArrayRef<OpFoldResult> indices);
  /// Fails if the two always differ, and otherwise leaves any doubt to a check
  /// at run time. "{0}" and "{1}" in `message` stand for the values.
  LogicalResult requireEqual(const nn::Extent &lhs, const nn::Extent &rhs,
                             StringRef message);

  /// A narrow float as float32, and any other tensor as it is.
  nn::TensorExpr widen(Value tensor) const;
  /// Undoes `widen`.
  nn::TensorExpr narrow(Value tensor, Type element) const;

  // Unlike the graph's own, these keep a fill a fill and leave no chain of
  // reshapes, which would keep kernels apart.
  Value broadcast(Value tensor, ArrayRef<nn::Extent> shape) const;
  Value reshape(Value tensor, ArrayRef<nn::Extent> shape) const;
  Value transpose(Value tensor, ArrayRef<int64_t> permutation) const;
  Value concat(ArrayRef<Value> parts, uint64_t axis);

private:
  LogicalResult applyRule(Operation *op);
  void nameCulprit(Diagnostic &diagnostic) const;

  nn::GraphBuilder *graph;
  Settings &settings;
  DenseMap<Value, Value> tensors;
  /// The symbols that indices have been bound to in the enclosing blocks.
  DenseMap<Value, nn::Extent> bound;
  Operation *current = nullptr;
  int depth = 0;
  ScopedDiagnosticHandler blame;
};

} // namespace tenon

#endif // TENON_TRANSFORMS_LINALG_TRANSLATOR_H
