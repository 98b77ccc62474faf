// The 16-bit sigmoid and tanh of TFLite's integer LSTM, as tables. Their errors
// feed back through the state, so a more accurate function gives other results.

#include "Quantization.h"

#include <cmath>

using namespace tenon;
using namespace tenon::tflite_frontend;

/// The nearest that Q0.15 comes to 1.
constexpr int one = INT16_MAX;

static int clampToInt16(int x) { return std::clamp(x, -one - 1, one); }
static int toFixed(double x, int integerBits = 0) {
  return static_cast<int>(std::lround(std::ldexp(x, 15 - integerBits)));
}
/// The product has the integer bits of both factors.
static int multiply(int a, int b) {
  return clampToInt16((a * b + (1 << 14)) >> 15);
}
static int halve(int x, int times) {
  return (x + (1 << (times - 1)) - (x < 0)) >> times;
}

/// exp(x) for x <= 0: a Taylor series around -1/8 for the last quarter, and a
/// factor for each bit of the rest.
static int expOfNegative(int x, int integerBits) {
  if (x == 0)
    return one;
  int fractionBits = 15 - integerBits, quarter = 1 << (fractionBits - 2);
  if (integerBits > 5 && x < -(32 << fractionBits))
    return 0;
  int near = (x & (quarter - 1)) - quarter;
  int t = clampToInt16(near * (1 << integerBits)) + toFixed(0.125);
  int t2 = multiply(t, t), t3 = multiply(t2, t), t4 = multiply(t2, t2);
  int tail = halve(multiply(halve(t4, 2) + t3, toFixed(1.0 / 3)) + t2, 1);
  int centre = toFixed(std::exp(-0.125));
  int result = clampToInt16(centre + multiply(centre, t + tail));
  for (int power = -2; power < std::min(integerBits, 5); ++power)
    if ((near - x) & (1 << (fractionBits + power)))
      result = multiply(result, toFixed(std::exp(-std::ldexp(1.0, power))));
  return result;
}

/// 2 / (1 + x) in Q2.13, by three steps of Newton's method.
static int invertMeanWithOne(int x) {
  int mean = (x + one + 1) / 2;
  int estimate = toFixed(48.0 / 17, 2) + multiply(mean, toFixed(-32.0 / 17, 2));
  for (int step = 0; step < 3; ++step)
    estimate += clampToInt16(
        4 * multiply(estimate, toFixed(1, 2) - multiply(mean, estimate)));
  return estimate;
}

/// Looks up `function` of the magnitude of `x`.
static TensorExpr tabulate(TensorExpr x, function_ref<int(int)> function) {
  std::vector<int16_t> table(one + 2);
  for (auto [index, entry] : llvm::enumerate(table))
    entry = static_cast<int16_t>(function(static_cast<int>(index)));
  GraphBuilder &graph = x.getGraph();
  auto type = RankedTensorType::get({std::ssize(table)},
                                    graph.getBuilder().getI16Type());
  ArrayRef bytes(reinterpret_cast<const char *>(table.data()),
                 2 * table.size());
  return x.like(graph.constant(nn::makeElements(type, bytes)))
      .gather(0, x.apply("abs"))
      .toInt64();
}

TensorExpr tflite_frontend::fixedSigmoid(TensorExpr x) {
  TensorExpr y = tabulate(x, [](int size) {
    return size ? clampToInt16(2 * invertMeanWithOne(expOfNegative(-size, 3)))
                : toFixed(0.5);
  });
  return (x < 0).select(one - y, y);
}

TensorExpr tflite_frontend::fixedTanh(TensorExpr x, int integerBits) {
  // One more integer bit doubles the argument.
  TensorExpr y = tabulate(x, [&](int size) {
    int ratio = invertMeanWithOne(expOfNegative(-size, integerBits + 1));
    return size ? clampToInt16(4 * (ratio - toFixed(1, 2))) : 0;
  });
  return (x < 0).select(-y, y);
}
