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

/// The gap that underflow may account for.
static double getUnderflow(Type elementType) {
  // Kernels may flush a term below 1e-35 to zero, and then sum many of them.
  constexpr double flushed = 1e-30;
  double share = getRoundingShare(elementType);
  if (share == 0)
    return 0;
  APFloat normal = APFloat::getSmallestNormalized(
      cast<FloatType>(elementType).getFloatSemantics());
  return std::max(elementType.isF64() ? 0 : flushed,
                  share * normal.convertToDouble());
}

std::string verifying::formatNumber(double number) {
  return llvm::formatv("{0}", llvm::format("%.3g", number));
}

/// Infinite between a NaN or an infinity and anything else.
template <typename Number>
static double getGap(Number lhs, Number rhs) {
  if (lhs == rhs || (std::isnan(lhs) && std::isnan(rhs)))
    return 0;
  return std::isfinite(lhs) && std::isfinite(rhs)
             ? static_cast<double>(std::abs(lhs - rhs))
             : HUGE_VAL;
}

/// Calls `visit(index, gap, magnitude of the goal)` for each element.
static void forEachGap(const nn::ElementReader &values,
                       const nn::ElementReader &goals, auto visit) {
  auto loop = [&](auto read) {
    for (size_t i = 0, end = goals.size(); i < end; ++i) {
      auto goal = read(goals, i);
      visit(i, getGap(read(values, i), goal),
            static_cast<double>(std::abs(goal)));
    }
  };
  // A trace has some 10^8 elements, nearly all of these types.
  auto loopAs = [&]<typename Element>(Element) {
    loop([](const nn::ElementReader &elements, size_t i) {
      Element element;
      std::memcpy(&element, &elements.bytes[i * sizeof(Element)],
                  sizeof(Element));
      return static_cast<double>(element);
    });
  };
  if (goals.type.isF32())
    loopAs(float{});
  else if (goals.type.isUnsignedInteger(8))
    loopAs(uint8_t{});
  else if (goals.type.isSignlessInteger(8))
    loopAs(int8_t{});
  else if (goals.type.isSignlessInteger(32))
    loopAs(int32_t{});
  else
    loop(std::mem_fn(&nn::ElementReader::getNumber));
}

void verifying::widen(MLIRContext *context, Spread &spread,
                      const HostTensor &clean, const TenonTensor &noisy) {
  if (!llvm::equal(ArrayRef(noisy.shape, noisy.rank), clean.shape))
    return;
  nn::ElementReader goals = getReader(context, clean);
  spread.resize(goals.size());
  forEachGap(
      {goals.type, {static_cast<const char *>(noisy.data), goals.bytes.size()}},
      goals, [&](size_t i, double gap, double) {
        spread[i] = std::max(spread[i], static_cast<float>(gap));
      });
}

static std::string describe(const HostTensor &tensor) {
  return joinText(findDataType(tensor.dtype)->name, " ",
                  formatExtents(tensor.shape));
}

Difference verifying::compare(MLIRContext *context, const HostTensor &found,
                              const HostTensor &expected, Allowance allowance,
                              ArrayRef<float> spread) {
  if (found.dtype != expected.dtype || found.shape != expected.shape)
    return {HUGE_VAL, /*isLarge=*/true,
            joinText("is ", describe(found), ", but was ", describe(expected))};
  if (found.data == expected.data)
    return {};
  nn::ElementReader values = getReader(context, found);
  nn::ElementReader goals = getReader(context, expected);
  auto forEachJudged = [&](auto visit) {
    forEachGap(values, goals, [&](size_t i, double gap, double magnitude) {
      if (std::isfinite(magnitude))
        visit(i, gap, magnitude);
      else if (!allowance.skipsOverflow)
        visit(i, gap, 0);
    });
  };
  double tolerance = allowance.tolerance, largest = 0, widest = 0;
  forEachJudged([&](size_t, double gap, double magnitude) {
    largest = std::max(largest, magnitude);
    widest = std::max(widest, gap);
  });

  double share = getRoundingShare(goals.type), worstGap = 0;
  double common = getUnderflow(goals.type) + tolerance * largest;
  size_t wrong = 0, worst = 0, count = goals.size();
  bool hasSpread = spread.size() == count;
  forEachJudged([&](size_t i, double gap, double magnitude) {
    if (gap <= common + share * magnitude + (hasSpread ? spread[i] : 0))
      return;
    ++wrong;
    if (gap > worstGap)
      std::tie(worstGap, worst) = std::pair(gap, i);
  });

  Difference difference{widest ? widest / largest : 0,
                        /*isLarge=*/widest > common + share * largest};
  if (wrong == 0)
    return difference;
  std::string &text = difference.description.emplace();
  text = joinText("differs in ", wrong, " of ", countOf(count, "element"));
  if (std::isfinite(worstGap))
    text += ", by up to " + formatNumber(worstGap);
  if (std::isfinite(worstGap) && share && largest) {
    text += joinText(", which is ", formatNumber(worstGap / largest),
                     " of its largest value");
    if (tolerance)
      text += joinText(" where ", formatNumber(tolerance), " is allowed");
  }
  auto place = llvm::map_to_vector(
      delinearize(static_cast<int64_t>(worst), computeStrides(found.shape)),
      [](int64_t index) { return std::to_string(index); });
  text += joinText("; element [", llvm::join(place, ", "), "] is ",
                   values.str(worst), ", but was ", goals.str(worst));
  return difference;
}
