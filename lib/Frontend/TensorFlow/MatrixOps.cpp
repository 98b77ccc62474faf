// The diagonals and bands of matrices.

#include "Ops.h"

using namespace tenon;
using namespace tenon::tf_frontend;

static TensorExpr parseBandPart(Node &node) {
  TensorExpr x = readInput(node, 0);
  if (getRank(x) < 2)
    return refuse(node, "the input must have rank 2 or more");
  TensorExpr below = getPositions(node.getGraph(), x.shape(), getRank(x) - 2) -
                     getPositions(node.getGraph(), x.shape(), getRank(x) - 1);
  TensorExpr lower = readScalar(node, 1).toInt64();
  TensorExpr upper = readScalar(node, 2).toInt64();
  return (((lower < 0) | (below <= lower)) & ((upper < 0) | (-below <= upper)))
      .select(x, 0);
}

/// `matrices` with the last axis of `diagonal` on their diagonals.
static TensorExpr setDiagonal(TensorExpr matrices, TensorExpr diagonal) {
  if (!matrices)
    return matrices;
  Shape shape = matrices.shape();
  size_t rank = shape.size();
  GraphBuilder &graph = matrices.getGraph();
  diagonal =
      diagonal.pad(rank - 2, 0, shape[rank - 2] - diagonal.shape().back());
  return getPositions(graph, shape, rank - 2)
      .equals(getPositions(graph, shape, rank - 1))
      .select(diagonal.appendAxes(1), matrices);
}

/// From version 2 on, input `index` names the diagonals.
static LogicalResult requireMainDiagonal(Node &node, size_t index) {
  node.ignoreAttribute("align");
  if (!node.hasInput(index))
    return success();
  FailureOr<SmallVector<int64_t>> k = readList(node, index, "k").getConstants();
  if (succeeded(k) && llvm::count(*k, 0) != std::ssize(*k))
    return node.error()
           << "only the main diagonal is supported, so 'k' must be 0";
  return k;
}

static LogicalResult parseMatrixDiag(Node &node) {
  TensorExpr diagonal = readInput(node, 0);
  Shape shape = diagonal.shape();
  if (shape.empty())
    return node.error() << "the input may not be a scalar";
  Extent length = shape.pop_back_val();
  Shape sides{length, length};
  for (size_t i = 0; i < 2 && node.hasInput(2 + i); ++i) {
    // A side of -1 is as long as the diagonal.
    FailureOr<Shape> given = readList(node, 2 + i, "size").getOffsets();
    if (failed(given))
      return failure();
    sides[i] = Extent::max(product(*given), length);
  }
  shape.append(sides);
  if (failed(requireMainDiagonal(node, 1)) ||
      failed(requireEqual(node.getGraph(), Extent::min(sides[0], sides[1]),
                          length,
                          "the matrix has a diagonal of {0}, not of {1}")))
    return failure();
  TensorExpr rest = node.hasInput(4) ? readScalar(node, 4) : diagonal.like(0);
  return node.setOutput(setDiagonal(rest.broadcast(shape), diagonal));
}

static LogicalResult parseMatrixSetDiag(Node &node) {
  TensorExpr matrices = readInput(node, 0), diagonal = readInput(node, 1);
  Shape shape = matrices.shape();
  if (shape.size() < 2)
    return node.error() << "the input must have rank 2 or more";
  Extent columns = shape.pop_back_val();
  shape.back() = Extent::min(shape.back(), columns);
  if (failed(requireMainDiagonal(node, 2)) ||
      failed(requireShape(diagonal, shape, "the diagonal")))
    return failure();
  return node.setOutput(setDiagonal(matrices, diagonal));
}

static TensorExpr parseDiagPart(Node &node) {
  TensorExpr x = readInput(node, 0);
  Shape shape = x.shape();
  if (shape.size() < 2)
    return refuse(node, "the input must have rank 2 or more");
  // One diagonal needs no padding.
  (void)node.getOptionalInput(2);
  if (failed(requireMainDiagonal(node, 1)))
    return nothing(node);
  Extent columns = shape.pop_back_val(), rows = shape.back();
  shape.back() = rows * columns;
  return x.reshape(shape).gather(
      shape.size() - 1,
      TensorExpr::iota(node.getGraph(), Extent::min(rows, columns)) *
          (columns + 1));
}

std::vector<OpEntry> tf_frontend::getMatrixOps() {
  constexpr StringLiteral mainOnly = "`k` is the constant 0.";
  return {{"MatrixBandPart", 3, parseBandPart},
          {"MatrixDiag", 1, parseMatrixDiag},
          {"MatrixDiagPart", 1, parseDiagPart},
          {"MatrixDiagPartV2", 3, parseDiagPart, mainOnly},
          {"MatrixDiagPartV3", 3, parseDiagPart, mainOnly},
          {"MatrixDiagV2", 5, parseMatrixDiag, mainOnly},
          {"MatrixDiagV3", 5, parseMatrixDiag, mainOnly},
          {"MatrixSetDiag", 2, parseMatrixSetDiag},
          {"MatrixSetDiagV2", 3, parseMatrixSetDiag, mainOnly},
          {"MatrixSetDiagV3", 3, parseMatrixSetDiag, mainOnly}};
}
