// What the paired GEMM microkernel needs to know of its weights.

#ifndef TENON_DIALECT_PLAN_MATRIXPROFILE_H
#define TENON_DIALECT_PLAN_MATRIXPROFILE_H

#include "mlir/IR/BuiltinAttributeInterfaces.h"
#include "tenon/Support/LLVM.h"

namespace tenon::plan {

/// Of each whole run of this many positions of K, the first two are a pair.
constexpr int64_t pairPeriod = 4;

struct MatrixProfile {
  /// `weights` is float32: `[depth][columns]`, or the transpose for a filter.
  MatrixProfile(ElementsAttr weights, int64_t depth, bool isFilter);

  /// Whether the columns are of like and moderate lengths, and each has few
  /// weights that are far smaller than the rest of their row.
  bool isEven() const;

  /// The root mean square of each row.
  SmallVector<float> rows;
  /// The sum of the squares of `rows`: that of an average column.
  double square = 0;
  /// For each column, the sum of its squares, and of its pairs' products.
  SmallVector<double> columns, pairs;

private:
  template <typename Visit>
  void forEach(Visit visit) const;

  const char *bytes;
  int64_t rowStride, columnStride;
};

} // namespace tenon::plan

#endif // TENON_DIALECT_PLAN_MATRIXPROFILE_H
