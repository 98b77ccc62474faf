// Measures and describes the difference between two tensors.

#include "Difference.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "tenon/Support/DataTypes.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace tenon;
using namespace tenon::verifying;

double verifying::getRoundingShare(Type elementType) {
  auto real = dyn_cast<FloatType>(elementType);
  // The narrowest types come of one cast, which has one right answer.
  if (!real || real.getWidth() < 16)
    return 0;
  // Fusing a few 16-bit ops saves as many roundings.
  constexpr double steps = 4;
  int precision = static_cast<int>(real.getFPMantissaWidth());
  return std::max(nn::floatTolerance, std::ldexp(steps, 1 - precision));
}

double verifying::getLargest(const nn::ElementReader &elements) {
  long double largest = 0;
  for (size_t i = 0, end = elements.size(); i < end; ++i)
    if (long double value = elements.getNumber(i); std::isfinite(value))
      largest = std::max(largest, std::abs(value));
  return static_cast<double>(largest);
}

std::string verifying::formatNumber(double number) {
  return llvm::formatv("{0}", llvm::format("%.3g", number));
}

/// Infinite between a NaN or an infinity and anything else.
static double getGap(long double lhs, long double rhs) {
  if (lhs == rhs || (std::isnan(lhs) && std::isnan(rhs)))
    return 0;
  return std::isfinite(lhs) && std::isfinite(rhs)
             ? static_cast<double>(std::abs(lhs - rhs))
             : HUGE_VAL;
}

static std::string describe(const HostTensor &tensor) {
  return joinText(findDataType(tensor.dtype)->name, " ",
                  formatExtents(tensor.shape));
}

Difference verifying::compare(MLIRContext *context, const HostTensor &found,
                              const HostTensor &expected, double tolerance,
                              ArrayRef<const HostTensor *> alternatives) {
  if (found.dtype != expected.dtype || found.shape != expected.shape)
    return {HUGE_VAL,
            joinText("is ", describe(found), ", but was ", describe(expected))};
  if (found.data == expected.data)
    return {};
  nn::ElementReader values = getReader(context, found);
  nn::ElementReader goals = getReader(context, expected);
  SmallVector<nn::ElementReader, 2> others;
  for (const HostTensor *other : alternatives)
    if (other->shape == expected.shape)
      others.push_back(getReader(context, *other));

  double largest = getLargest(goals);
  double share = std::max(tolerance, getRoundingShare(goals.type));
  double allowed = share * largest, widest = 0, worstGap = 0;
  size_t wrong = 0, worst = 0, count = goals.size();
  for (size_t i = 0; i < count; ++i) {
    long double value = values.getNumber(i), goal = goals.getNumber(i);
    double gap = getGap(value, goal);
    widest = std::max(widest, gap);
    auto excuses = [&](const nn::ElementReader &other) {
      double spread = getGap(other.getNumber(i), goal);
      return std::isfinite(spread)
                 ? gap <= allowed + spread
                 : getGap(value, other.getNumber(i)) <= allowed;
    };
    if (gap <= allowed || llvm::any_of(others, excuses))
      continue;
    ++wrong;
    if (gap > worstGap)
      std::tie(worstGap, worst) = std::pair(gap, i);
  }

  Difference difference{widest ? widest / largest : 0};
  if (wrong == 0)
    return difference;
  std::string &text = difference.description;
  text = joinText("differs in ", wrong, " of ", countOf(count, "element"));
  if (std::isfinite(worstGap))
    text += ", by up to " + formatNumber(worstGap);
  if (std::isfinite(worstGap) && share && largest)
    text += joinText(", which is ", formatNumber(worstGap / largest),
                     " of its largest value where ", formatNumber(share),
                     " is allowed");
  auto place = llvm::map_to_vector(
      delinearize(static_cast<int64_t>(worst), computeStrides(found.shape)),
      [](int64_t index) { return std::to_string(index); });
  text += joinText("; element [", llvm::join(place, ", "), "] is ",
                   values.str(worst), ", but was ", goals.str(worst));
  return difference;
}
