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

  /// For an operand of the anchor, which the prologue may compute. Such a map
  /// stores nothing, unless `storeAt` says where.
  static ElementMap forOperand(KernelBuilder &b, Value operand);

  /// Whether an elementwise op can work on vectors.
  static bool canVectorize(Operation *op);
  /// Whether the kernel has one result, and its elementwise ops can all work on
  /// vectors.
  static bool canVectorize(const plan::KernelOps &kernel);

  /// Takes the anchor's result from `input`, seen through strides. The last
  /// stride must be 0 or 1 in every run.
  void readAnchorFrom(Value input, Shape strides, Extent offset);
  /// Stores into a part of the kernel's result, whose last stride is 1.
  void storeAt(Shape strides, Extent offset);
  /// Moves as many axes into the columns as all the tensors allow, from
  /// `firstAxis` on.
  void widenRows(size_t firstAxis = 0);
  /// Keeps the axes `order`, of a map that stores nothing. The others must have
  /// the extent 1.
  void pickAxes(ArrayRef<int64_t> order);

  ArrayRef<Extent> getShape() const { return shape; }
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
  /// Computes a span and stores it. `anchorValue` is as wide as the span.
  void emit(const Row &row, const Span &span, Value anchorValue = {});
  Expr computeSpan(const Row &row, const Span &span, Value anchorValue = {});
  /// Computes and stores all elements, on all threads.
  void emitAll();
  /// How many pieces are best computed at once.
  size_t getBatch() const;

private:
  struct Stream {
    /// The value that is read, and the input that holds it.
    Value value, input;
    Shape strides;
    Extent offset;
    /// Where each element of a pixel lies, if the columns are pixels.
    SmallVector<int64_t> pixel;
  };

  ElementMap(KernelBuilder &b, Value source, SmallVector<Operation *> ops);
  /// `getBatch` where no register tile is live, so that all registers are free.
  int64_t getWidestBatch() const;
  bool groupPixels();
  void emitPixels();
  Expr readPixels(const Stream &stream, Value row, Expr first);
  Expr computeJoined(ArrayRef<Piece> batch);
  Expr read(Value value, const Row &row, const Span &span);

  KernelBuilder &b;
  /// What the ops start from, unless the first of them gives it.
  Value source;
  SmallVector<Operation *> ops;
  SmallVector<Stream, 2> streams;
  Shape shape;
  /// The result, whose `value` is null if nothing is stored.
  Stream result;
};

} // namespace tenon::cpu

#endif // TENON_TARGET_CPU_ELEMENTMAP_H
