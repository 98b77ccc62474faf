// Sums over the rows and the columns of a matrix of weights.

#include "tenon/Dialect/Plan/MatrixProfile.h"

#include "tenon/Dialect/NN/Constants.h"

#include <cmath>
#include <cstring>

using namespace tenon;
using namespace tenon::plan;

static float read(const char *bytes, int64_t index) {
  float value = 0;
  std::memcpy(&value, bytes + index * sizeof value, sizeof value);
  return value;
}

/// Gives `visit` the row, the column and the value of each weight, in the order
/// of memory.
template <typename Visit>
void MatrixProfile::forEach(Visit visit) const {
  bool isFilter = rowStride == 1;
  int64_t outer = isFilter ? std::ssize(columns) : std::ssize(rows),
          inner = isFilter ? std::ssize(rows) : std::ssize(columns);
  for (int64_t i = 0; i < outer; ++i)
    for (int64_t j = 0; j < inner; ++j)
      visit(isFilter ? j : i, isFilter ? i : j, read(bytes, i * inner + j));
}

MatrixProfile::MatrixProfile(ElementsAttr weights, int64_t depth, bool isFilter)
    : rows(depth), columns(weights.getNumElements() / depth),
      pairs(columns.size()), bytes(nn::getBytes(weights).data()),
      rowStride(isFilter ? 1 : std::ssize(columns)),
      columnStride(isFilter ? depth : 1) {
  SmallVector<double> squares(depth);
  forEach([&](int64_t k, int64_t column, double weight) {
    squares[k] += weight * weight;
    columns[column] += weight * weight;
    if (k % pairPeriod == 0 && k + pairPeriod <= depth)
      pairs[column] +=
          weight * read(bytes, (k + 1) * rowStride + column * columnStride);
  });
  for (auto [row, sum] : llvm::zip_equal(rows, squares)) {
    double mean = sum / static_cast<double>(columns.size());
    row = static_cast<float>(std::sqrt(mean));
    square += mean;
  }
}

bool MatrixProfile::isEven() const {
  // A column of 4 times the average length, or a quarter, doubles the error. Of
  // normally distributed weights, one in 160 is small.
  constexpr double spread = 4 * 4, moderate = 0x1p60;
  constexpr float small = 1.0F / 128;
  constexpr int64_t weightsForEachSmall = 32;
  if (!(square > 1 / moderate && square < moderate) ||
      llvm::any_of(columns, [&](double own) {
        return own > square * spread || own < square / spread;
      }))
    return false;
  SmallVector<int64_t> counts(columns.size());
  forEach([&](int64_t k, int64_t column, float weight) {
    counts[column] += std::abs(weight) < rows[k] * small;
  });
  return *llvm::max_element(counts) * weightsForEachSmall <= std::ssize(rows);
}
