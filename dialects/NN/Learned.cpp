// Finds the power of two that a list of weights are multiples of.

#include "tenon/Dialect/NN/Learned.h"

#include "tenon/Dialect/NN/Constants.h"

#include <cmath>
#include <cstring>

using namespace tenon;

/// Above the 400 of a 7x7 binomial filter. Learned weights span far more, even
/// in bfloat16, whose small elements have smaller steps than its large ones.
constexpr double maxMultiple = 1024;

/// The value of the lowest bit that is set in a finite `value` other than 0.
static double getLowestBit(double value) {
  constexpr int digits = std::numeric_limits<double>::digits;
  int exponent = 0;
  auto mantissa = static_cast<uint64_t>(
      std::ldexp(std::frexp(std::abs(value), &exponent), digits));
  return std::ldexp(1.0, exponent - digits + std::countr_zero(mantissa));
}

bool nn::areCoarse(int64_t count, function_ref<double(int64_t)> get) {
  double step = HUGE_VAL, largest = 0;
  for (int64_t i = 0; i < count; ++i) {
    double value = get(i);
    if (value == 0 || !std::isfinite(value))
      continue;
    step = std::min(step, getLowestBit(value));
    largest = std::max(largest, std::abs(value));
    if (step < 1 && largest > maxMultiple * step)
      return false;
  }
  return largest > 0;
}

template <typename Float>
static bool hasCoarseSlice(ArrayRef<char> bytes, ArrayRef<int64_t> shape) {
  int64_t size = ShapedType::getNumElements(shape);
  auto anyCoarse = [&](int64_t slices, int64_t sliceStride, int64_t stride) {
    return llvm::any_of(llvm::seq(slices), [&](int64_t slice) {
      return nn::areCoarse(size / slices, [&](int64_t i) {
        Float value;
        std::memcpy(&value,
                    &bytes[(slice * sliceStride + i * stride) * sizeof value],
                    sizeof value);
        return value;
      });
    });
  };
  return anyCoarse(shape.front(), size / shape.front(), 1) ||
         anyCoarse(shape.back(), 1, shape.back());
}

bool nn::lookLearned(Value weights) {
  ElementsAttr elements = getConstant(weights);
  auto type = cast<ShapedType>(weights.getType());
  if (!elements || elements.empty() || !type.hasStaticShape() ||
      type.getRank() == 0)
    return false;
  return type.getElementType().isF32()
             ? !hasCoarseSlice<float>(getBytes(elements), type.getShape())
             : type.getElementType().isF64() &&
                   !hasCoarseSlice<double>(getBytes(elements), type.getShape());
}
