// Fixed-point functions, on numbers for tables and on tensors for a run.

#include "FixedPoint.h"

#include <cmath>
#include <numbers>

using namespace tenon;
using namespace tenon::tflite_frontend;

int64_t Word::encode(double x, int integerBits) const {
  return std::llround(std::ldexp(x, bits - integerBits));
}

int64_t Word::saturate(int64_t x) const {
  return std::clamp(x, -getLargest() - 1, getLargest());
}

TensorExpr Word::saturate(TensorExpr x) const {
  return x.clamp(-std::ldexp(1.0, bits), std::ldexp(1.0, bits) - 1);
}

int64_t Word::multiply(int64_t a, int64_t b) const {
  return saturate((a * b + encode(0.5)) >> bits);
}

TensorExpr Word::multiply(TensorExpr a, TensorExpr b) const {
  return (a * b + std::ldexp(0.5, bits)) >> bits;
}

int64_t tflite_frontend::shiftRounded(int64_t x, int64_t bits) {
  return bits ? (x + (int64_t(1) << (bits - 1)) - (x < 0)) >> bits : x;
}

TensorExpr tflite_frontend::shiftRounded(TensorExpr x, TensorExpr bits) {
  TensorExpr half = (x.like(1) << bits) >> 1;
  return (x + (x < 0).select((half - 1).max(0), half)) >> bits;
}

/// A Taylor series around -1/8 for the last quarter, and a factor for each bit
/// of the rest.
int64_t Word::exp(int64_t x, int integerBits) const {
  if (x == 0)
    return getLargest();
  if (integerBits > 5 && x < encode(-32, integerBits))
    return 0;
  int64_t quarter = encode(0.25, integerBits);
  int64_t near = (x & (quarter - 1)) - quarter;
  int64_t t = saturate(near << integerBits) + encode(0.125);
  int64_t t2 = multiply(t, t), t3 = multiply(t2, t), t4 = multiply(t2, t2);
  int64_t tail =
      shiftRounded(multiply(shiftRounded(t4, 2) + t3, encode(1.0 / 3)) + t2, 1);
  int64_t centre = encode(std::exp(-0.125));
  int64_t result = saturate(centre + multiply(centre, t + tail));
  for (int power = -2; power < std::min(integerBits, 5); ++power)
    if ((near - x) & (quarter << (power + 2)))
      result = multiply(result, encode(std::exp(-std::ldexp(1.0, power))));
  return result;
}

/// `raw`, as the same kind of value as the first argument.
static int64_t like(int64_t, int64_t raw) { return raw; }
static TensorExpr like(TensorExpr x, int64_t raw) {
  return x.like(static_cast<double>(raw));
}

/// 2 / (1 + x) with two integer bits, by three steps of Newton's method.
template <typename Number>
static Number invertMeanWithOne(Word word, Number x) {
  auto number = [&](double value) { return like(x, word.encode(value, 2)); };
  Number mean = (x + like(x, word.encode(1))) >> 1;
  Number estimate = number(48.0 / 17) + word.multiply(mean, number(-32.0 / 17));
  for (int step = 0; step < 3; ++step) {
    Number error = number(1) - word.multiply(mean, estimate);
    estimate = estimate + word.saturate(word.multiply(estimate, error) * 4);
  }
  return estimate;
}

template <typename Number>
static Number invertOnePlus(Word word, Number x) {
  return word.saturate(invertMeanWithOne(word, x) * 2);
}

TensorExpr tflite_frontend::findTopBit(TensorExpr x) {
  // It is the exponent of the same number as a float.
  Builder &builder = x.getGraph().getBuilder();
  NamedAttribute to("to", TypeAttr::get(builder.getI64Type()));
  return (x.toFloat64().apply("bitcast", {}, to) >> 52) - 1023;
}

TensorExpr tflite_frontend::rescale(TensorExpr x,
                                    const RunTimeMultiplier &factor) {
  return shiftRounded(
      word32.multiply(x << factor.exponent.max(0), factor.mantissa),
      (-factor.exponent).clamp(0, 62));
}

RunTimeMultiplier tflite_frontend::fixedReciprocal(TensorExpr x) {
  TensorExpr top = findTopBit(x);
  return {invertOnePlus(word32, ((x << (62 - top)) >> 31) - 0x1p31), -top};
}

RunTimeMultiplier tflite_frontend::fixedInverseRoot(TensorExpr x) {
  auto times = [](TensorExpr a, TensorExpr b) { return word32.multiply(a, b); };
  auto number = [&](double value, int integerBits) {
    return like(x, word32.encode(value, integerBits));
  };
  // An even shift brings it to [1/4, 1) in Q3.28, for five steps of Newton's.
  TensorExpr pairs = (30 - findTopBit(x.max(1))) >> 1;
  TensorExpr half = shiftRounded((x << (pairs * 2 + 32)) >> 35, 1);
  TensorExpr y = number(1, 3);
  for (int step = 0; step < 5; ++step) {
    TensorExpr cube = word32.saturate(times(times(y, y), y) * 64);
    y = word32.saturate((times(number(1.5, 3), y) - times(half, cube)) * 8);
  }
  y = times(y, number(std::sqrt(0.5), 0));
  TensorExpr exponent = pairs - 12, isOne = x <= 1;
  return {isOne.select(INT32_MAX, y << exponent.max(0)),
          isOne.select(0, exponent.min(0))};
}

TensorExpr tflite_frontend::fixedLog(TensorExpr x) {
  auto times = [](TensorExpr a, TensorExpr b) { return word32.multiply(a, b); };
  auto number = [&](double value) { return like(x, word32.encode(value)); };
  const double root = std::pow(2.0, 0.25);
  // x is 2^power * r * 2^(1/4), with the power in quarters and r near 2^(-1/4).
  // Of two candidates, only the right one has an r that does not saturate.
  TensorExpr rootOfHalf = number(std::sqrt(0.5));
  TensorExpr upper = findTopBit(x), lower = findTopBit(times(x, rootOfHalf));
  auto normalize = [&](TensorExpr top) { return (x << (60 - top)) >> 30; };
  TensorExpr r = word32.saturate(
      (times(normalize(upper), rootOfHalf) * 2).min(normalize(lower)));
  TensorExpr power = ((upper - 19) * 4 + 1).max((lower - 18) * 4 - 1) << 23;

  // A rational function gives the rest, in Q6.25 as the power is.
  TensorExpr mean = (r + number(1 / root) + 1) >> 1;
  TensorExpr q = (r - number(1 / root)) * 2, q2 = times(q, q);
  TensorExpr above = times(q, r) + times(times(q, q2), number(root * 11 / 240));
  TensorExpr below =
      times(mean, number(2 / root - root) + q + times(number(root / 20), q2)) +
      times(number(root / 4), q);
  return (times(power, number(std::numbers::ln2)) +
          times(shiftRounded(above, 6), invertOnePlus(word32, below))) *
         2;
}

TensorExpr tflite_frontend::lookUp(TensorExpr x, int64_t low, int64_t high,
                                   Type type,
                                   function_ref<int64_t(int64_t)> entry) {
  std::vector<char> bytes;
  unsigned width = type.getIntOrFloatBitWidth();
  for (int64_t at = low; at <= high; ++at) {
    int64_t value = entry(at);
    for (unsigned bit = 0; bit < width; bit += 8)
      bytes.push_back(static_cast<char>(value >> bit));
  }
  GraphBuilder &graph = x.getGraph();
  Value table = graph.constant(
      nn::makeElements(RankedTensorType::get({high - low + 1}, type), bytes));
  return x.like(table).gather(0, x.toInt64() - static_cast<double>(low));
}

/// Looks up `function` of the magnitude of `x`.
static TensorExpr ofMagnitude(TensorExpr x,
                              function_ref<int64_t(int64_t)> function) {
  return lookUp(x.apply("abs"), 0, 1 << 15,
                x.getGraph().getBuilder().getI16Type(), function)
      .toInt64();
}

TensorExpr tflite_frontend::fixedSigmoid(TensorExpr x) {
  TensorExpr y = ofMagnitude(x, [](int64_t size) {
    return size ? invertOnePlus(word16, word16.exp(-size, 3))
                : word16.encode(0.5);
  });
  return (x < 0).select(INT16_MAX - y, y);
}

TensorExpr tflite_frontend::fixedTanh(TensorExpr x, int integerBits) {
  // One more integer bit doubles the argument.
  TensorExpr y = ofMagnitude(x, [&](int64_t size) {
    int64_t ratio =
        invertMeanWithOne(word16, word16.exp(-size, integerBits + 1));
    return size ? word16.saturate(4 * (ratio - word16.encode(1, 2))) : 0;
  });
  return (x < 0).select(-y, y);
}
