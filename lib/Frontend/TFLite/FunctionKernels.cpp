// Quantized functions of one element. The compiler evaluates TFLite's
// approximation for each possible input, so a run only reads a table.

#include "Kernels.h"

#include <numbers>

using namespace tenon;
using namespace tenon::tflite_frontend;

static std::optional<Port> readPort(Node &node, StringRef role, Type type) {
  Quantization stored = Quantization::read(node, role, 0);
  if (!isNarrowInteger(type) || stored.scales.size() != 1 ||
      !std::isnormal(stored.scale()))
    return std::nullopt;
  Port port{type, stored.scale(), stored.zeroPoints.front()};
  if (port.zero < port.getLowest() || port.zero > port.getHighest())
    return std::nullopt;
  return port;
}

Parser tflite_frontend::withKernel(Kernel kernel, Parser real) {
  return [kernel = std::move(kernel),
          real = inFloat(std::move(real))](Node &node) {
    TensorExpr x = readInput(node, 0);
    std::optional<Port> from = readPort(node, "input", x.type());
    if (!from)
      return real(node);
    Type type = getOutputType(node);
    if (!type)
      return failure();
    std::optional<Port> to = readPort(node, "output", type);
    KernelResult y = to ? kernel({node, x, *from, *to}) : std::nullopt;
    if (!y)
      return real(node);
    return node.setOutput(y->type() == type ? *y : saturate(*y, type).to(type));
  };
}

/// A whole number as an integer. What is beyond int32 stays beyond int16.
static int64_t toInteger(double whole) {
  return static_cast<int64_t>(std::fmin(std::fmax(whole, -0x1p31), 0x1p31));
}

template <typename Real>
Polyline::Polyline(Real fromScale, int64_t fromZero, Real toScale,
                   int64_t toZero, const std::function<Real(Real)> &function) {
  constexpr int pieces = 512;
  Real first = fromScale * Real(INT16_MIN - fromZero);
  Real last = fromScale * Real(INT16_MAX - fromZero);
  Real width = (last - first) / pieces;
  Real gain = 65536 / (toScale * Real(INT16_MAX - toZero) -
                       toScale * Real(INT16_MIN - toZero));
  auto at = [&](int corner) { return first + Real(corner) * width; };
  auto sample = [&](Real x) { return function(x) * gain; };
  for (int i = 0; i < pieces; ++i) {
    // A corner takes on half of the error in the middle of its piece.
    Real corner = std::round(sample(at(i)));
    Real error = std::round((sample(at(i + 1)) + corner) / 2) -
                 std::round(sample(at(i) + width / 2));
    corners.push_back(
        word16.saturate(toInteger(corner - std::round(error / 2))));
  }
  corners.push_back(word16.saturate(toInteger(std::round(sample(last)))));
}
template Polyline::Polyline(double, int64_t, double, int64_t,
                            const std::function<double(double)> &);

int64_t Polyline::operator()(int64_t x) const {
  int64_t piece = (x - INT16_MIN) >> 7;
  // A rise of more than half the range wraps, as it does in TFLite.
  auto rise = static_cast<int16_t>(corners[piece + 1] - corners[piece]);
  return static_cast<int16_t>(corners[piece] + ((rise * (x & 127) + 64) >> 7));
}

/// `entry` takes the input less its zero point, and gives the same of the
/// output.
static KernelResult tabulate(const Call &call,
                             function_ref<int64_t(int64_t)> entry) {
  const Port &from = call.from, &to = call.to;
  if (from.type != to.type || (from.is16Bit() && (from.zero || to.zero)))
    return std::nullopt;
  int64_t low = from.getLowest(), high = from.getHighest();
  return lookUp(call.x, low, high, to.type, [&](int64_t x) {
    return std::clamp(entry(x - from.zero) + to.zero, low, high);
  });
}

/// TFLite's general way to tabulate a function.
static KernelResult approximate(const Call &call,
                                const std::function<float(float)> &function) {
  const Port &from = call.from, &to = call.to;
  if (from.is16Bit())
    return tabulate(
        call, Polyline(from.scale, from.zero, to.scale, to.zero, function));
  return tabulate(call, [&](int64_t x) {
    return toInteger(std::round(function(from.scale * static_cast<float>(x)) *
                                (1 / to.scale)));
  });
}

KernelResult tflite_frontend::quantizedElu(const Call &call) {
  if (call.from.is16Bit())
    return std::nullopt;
  return approximate(call, [](float x) { return x < 0 ? std::expm1(x) : x; });
}

KernelResult tflite_frontend::quantizedExp(const Call &call) {
  return approximate(call, [](float x) { return std::exp(x); });
}

KernelResult tflite_frontend::quantizedGelu(const Call &call) {
  using namespace std::numbers;
  if (!call.node.getInt("approximate", 0))
    return approximate(call, [](float x) {
      return x / 2 * std::erfc(x * -sqrt2_v<float> / 2);
    });
  return approximate(call, [](float x) {
    constexpr auto factor = static_cast<float>(sqrt2 * inv_sqrtpi);
    return x / 2 * (1 + std::tanh(factor * (x + 0.044715F * x * x * x)));
  });
}

KernelResult tflite_frontend::quantizedLog(const Call &call) {
  const Port &to = call.to;
  float lowest = static_cast<float>(to.getLowest() - to.zero) * to.scale;
  return approximate(call,
                     [&](float x) { return x > 0 ? std::log(x) : lowest; });
}

static LogicalResult requireRoot(const Call &call) {
  return call.node.getGraph().require(call.getSteps() >= 0,
                                      "a negative number has no square root");
}

KernelResult tflite_frontend::quantizedSqrt(const Call &call) {
  if (failed(requireRoot(call)))
    return call.x.like(Value());
  // This kernel rounds down.
  return tabulate(call, [&](int64_t x) {
    float real = call.from.scale * static_cast<float>(std::max<int64_t>(x, 0));
    return toInteger(std::floor(std::sqrt(real) / call.to.scale));
  });
}

KernelResult tflite_frontend::quantizedRsqrt(const Call &call) {
  const Port &from = call.from, &to = call.to;
  if (failed(requireRoot(call)))
    return call.x.like(Value());
  if (from.is16Bit())
    return approximate(call, [&](float x) {
      return x > 0 ? 1 / std::sqrt(x) : INT16_MAX * to.scale;
    });
  // The root has 20 fraction bits on its way to the output's scale.
  TensorExpr x = call.getSteps();
  RunTimeMultiplier root = fixedInverseRoot(x);
  root.exponent = root.exponent + 20;
  TensorExpr y = rescale(rescale(x.like(1), root),
                         0x1p-20 / (std::sqrt(from.scale) * to.scale));
  return x.equals(0).select(INT16_MAX, y + static_cast<double>(to.zero));
}

KernelResult tflite_frontend::quantizedHardSwish(const Call &call) {
  // The input gains 7 bits, and the gate runs from -3 to 3 over all of int16.
  float fine = call.from.scale / 128;
  Multiplier toOutput(fine / call.to.scale), toGate(fine / (3.0F / 32768));
  if (call.from.is16Bit() || toOutput.exponent > 0)
    return std::nullopt;
  return tabulate(call, [&](int64_t x) {
    x *= 128;
    int64_t gate = x, shift = toGate.exponent;
    if (shift > 0)
      gate = word16.saturate(gate << (shift - 1));
    gate = word16.multiply(gate, toGate.getShortMantissa());
    gate = shift > 0 ? word16.saturate(gate * 2) : shiftRounded(gate, -shift);
    int64_t product =
        ((gate + 32768) >> 1) * word16.multiply(x, toOutput.getShortMantissa());
    return shiftRounded(product / 32768, -toOutput.exponent);
  });
}

//===----------------------------------------------------------------------===//
// The logistic function and tanh
//===----------------------------------------------------------------------===//

/// The logistic function of `step / 24`, in 16 fraction bits. It is raised by
/// half of what a straight piece sags below the curve, and ends just under 1.
static int64_t getLogisticCorner(int64_t step) {
  auto at = [&](double offset) {
    return 65536 / (1 + std::exp(-(static_cast<double>(step) + offset) / 24));
  };
  return step == 255 ? 65535
                     : std::llround(at(0) + (2 * at(0) - at(-1) - at(1)) / 16);
}

/// Both 16-bit kernels interpolate between those corners, since tanh(x) is
/// 2 * logistic(2 * x) - 1.
static KernelResult followLogistic(const Call &call, bool isTanh) {
  double power = std::log2(call.from.scale) + 12, whole = std::round(power);
  if (!call.to.has(0x1p-15, 0) || power > 13)
    return std::nullopt;
  // The argument becomes a multiple of 1 / (3 * 2^12).
  int64_t factor = whole == 0 ? 3 : 6, shift = 0;
  if (std::abs(power - whole) >= 1e-3 || whole < 0 || whole > isTanh) {
    double exact = call.from.scale * 4096.0 * 3;
    for (; exact <= INT16_MAX / 2.0 && shift <= 30; ++shift)
      exact *= 2;
    factor = static_cast<int64_t>(exact);
  }
  auto corners =
      llvm::map_to_vector<256>(llvm::seq<int64_t>(256), getLogisticCorner);
  int bits = isTanh ? 8 : 9;
  return tabulate(call, [&](int64_t x) {
    x = (x * factor + (int64_t(1) << shift) / 2) >> shift;
    int64_t piece = std::abs(x) >> bits, rest = std::abs(x) - (piece << bits);
    int64_t y = isTanh ? 65535 << bits : 65534 << bits;
    if (piece < 255)
      y = (corners[piece] << bits) +
          rest * (corners[piece + 1] - corners[piece]);
    y = x < 0 ? (65536 << bits) - y - 1 : y;
    return isTanh ? ((y + 128) >> 8) - 32768 : (y + 512) >> 10;
  });
}

KernelResult tflite_frontend::quantizedLogistic(const Call &call) {
  if (call.from.is16Bit())
    return followLogistic(call, /*isTanh=*/false);
  return approximate(call, [](float x) { return 1 / (1 + std::exp(-x)); });
}

KernelResult tflite_frontend::quantizedTanh(const Call &call) {
  if (call.from.is16Bit())
    return followLogistic(call, /*isTanh=*/true);
  return approximate(call, [](float x) { return std::tanh(x); });
}
