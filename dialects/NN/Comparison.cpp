// Reads elements through APFloat, which knows every float type.

#include "tenon/Dialect/NN/Comparison.h"

#include "tenon/Support/Result.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace tenon;
using namespace tenon::nn;

APInt ElementReader::getBits(size_t index) const {
  uint64_t bits = 0;
  size_t width = getElementBytes(type);
  std::memcpy(&bits, bytes.data() + index * width, width);
  return {type.getIntOrFloatBitWidth(), bits, /*isSigned=*/false,
          /*implicitTrunc=*/true};
}

double ElementReader::getFloat(size_t index) const {
  if (float value = 0; type.isF32()) {
    std::memcpy(&value, bytes.data() + index * sizeof(value), sizeof(value));
    return value;
  }
  return APFloat(cast<FloatType>(type).getFloatSemantics(), getBits(index))
      .convertToDouble();
}

static bool isSigned(Type type) {
  return type.isSignlessInteger() && !type.isInteger(1);
}

long double ElementReader::getNumber(size_t index) const {
  if (isa<FloatType>(type))
    return getFloat(index);
  APInt bits = getBits(index);
  return isSigned(type) ? static_cast<long double>(bits.getSExtValue())
                        : static_cast<long double>(bits.getZExtValue());
}

std::string ElementReader::str(size_t index) const {
  if (isa<FloatType>(type))
    return llvm::formatv("{0}", llvm::format("%.9g", getFloat(index)));
  return llvm::toString(getBits(index), 10, isSigned(type));
}

std::optional<Mismatch> nn::findMismatch(const ElementReader &found,
                                         const ElementReader &expected,
                                         double rtol, double atol) {
  auto matches = [&](size_t i) {
    if (!isa<FloatType>(found.type))
      return found.getBits(i) == expected.getBits(i);
    double value = found.getFloat(i), goal = expected.getFloat(i);
    if (!std::isfinite(value) || !std::isfinite(goal))
      return value == goal || (std::isnan(value) && std::isnan(goal));
    return std::abs(value - goal) <= atol + rtol * std::abs(goal);
  };
  size_t wrong = 0, first = 0;
  for (size_t i = 0; i < found.size(); ++i)
    if (!matches(i) && wrong++ == 0)
      first = i;
  if (wrong == 0)
    return std::nullopt;
  return Mismatch{joinText("it differs in ", wrong, " of ",
                           countOf(found.size(), "element"), "; element ",
                           first, " is ", found.str(first)),
                  expected.str(first)};
}
