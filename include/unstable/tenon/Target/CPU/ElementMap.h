// Runs elementwise ops on vectors and stores the kernel's result.

#ifndef TENON_TARGET_CPU_ELEMENTMAP_H
#define TENON_TARGET_CPU_ELEMENTMAP_H

#include "tenon/Target/CPU/KernelBuilder.h"

namespace tenon::cpu {

/// The offset under `strides` of the row-major `position` in `shape`.
Expr getOffset(KernelBuilder &b, ArrayRef<Extent> shape,
               ArrayRef<Extent> strides, Expr position);

/// Sees the kernel's result as a matrix whose columns are its last axis.
class ElementMap {
public:
  /// The address of one row in each tensor that is read, then in the result.
  using Row = SmallVector<Value>;

  /// One vector of the result. `anchorValue` is for an anchor that the caller
  /// computes.
  struct Piece {
    Row row;
    Expr column;
    Value mask, anchorValue;
  };

  /// For the epilogue of `b`, and for its anchor if that is elementwise.
  explicit ElementMap(KernelBuilder &b) : ElementMap(b, b.anchor, b.epilogue) {}
  /// For one stage of a chain.
  ElementMap(KernelBuilder &b, Operation *anchor,
             ArrayRef<Operation *> epilogue);

  /// Whether the kernel has one result, and its elementwise ops can all work on
  /// vectors.
  static bool canVectorize(const plan::KernelOps &kernel);

  /// Takes the anchor's result from `input`, seen through strides. The last
  /// stride must be 0 or 1 in every run.
  void readAnchorFrom(Value input, Shape strides, Extent offset);
  /// Moves as many axes into the columns as all the tensors allow.
  void widenRows();

  Extent getRows() const { return nn::product(ArrayRef(shape).drop_back()); }
  const Extent &getColumns() const { return shape.back(); }
  Row getRow(Expr row);

  /// Prefetches the line at `column` of each tensor that differs by row.
  void prefetch(const Row &row, Expr column);
  /// Computes the pieces and stores them, or gives each to `take` with its
  /// index.
  void emit(ArrayRef<Piece> pieces,
            function_ref<void(size_t, Expr)> take = nullptr);
  void emit(const Row &row, Expr column, Value mask, Value anchorValue = {}) {
    emit(Piece{row, column, mask, anchorValue});
  }
  /// How many pieces are best computed at once.
  size_t getBatch() const;

private:
  struct Stream {
    /// The value that is read, and the input that holds it.
    Value value, input;
    Shape strides;
    Extent offset;
  };

  Expr read(Value value, const Row &row, Expr column, Value mask);

  KernelBuilder &b;
  Operation *anchor;
  SmallVector<Operation *> ops;
  SmallVector<Stream, 2> streams;
  Shape shape;
  Type resultElement;
};

} // namespace tenon::cpu

#endif // TENON_TARGET_CPU_ELEMENTMAP_H
