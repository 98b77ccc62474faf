// Builds TFLite's quantized arithmetic from nn ops.

#include "Quantization.h"

#include "StorageTypes.h"
#include "tenon/Dialect/QNN/QNN.h"
#include "tenon/Support/Result.h"

#include <cmath>

using namespace tenon;
using namespace tenon::tflite_frontend;

Quantization Quantization::read(Node &node, StringRef role, size_t index) {
  std::string port = joinText(role.str(), index, ".");
  return {node.getFloats(port + "scale", ArrayRef<double>()),
          node.getInts(port + "zero_point", ArrayRef<int64_t>()),
          node.getInt(port + "quantized_dimension", 0)};
}

FailureOr<Quantization> Quantization::readUniform(Node &node, StringRef role,
                                                  size_t index) {
  Quantization result = read(node, role, index);
  if (result.scales.size() != 1)
    return node.error() << role << " " << index
                        << " must be quantized with one scale, but has "
                        << result.scales.size();
  return result;
}

/// One value as a scalar, and several as a list.
template <typename T>
static TensorExpr makeList(GraphBuilder &graph, ArrayRef<T> values) {
  Builder &builder = graph.getBuilder();
  Type element = std::is_integral_v<T> ? Type(builder.getI64Type())
                                       : Type(builder.getF32Type());
  SmallVector<int64_t, 1> shape;
  if (llvm::all_equal(values))
    values = values.take_front();
  else
    shape.push_back(std::ssize(values));
  return {graph, graph.constant(nn::makeElements(
                     RankedTensorType::get(shape, element),
                     ArrayRef(reinterpret_cast<const char *>(values.data()),
                              values.size() * sizeof(T))))};
}

/// `values`, shaped to broadcast along `axis` of `x`.
template <typename T>
static TensorExpr along(Node &node, TensorExpr x, int64_t axis,
                        ArrayRef<T> values) {
  if (!x)
    return x;
  int64_t rank = getRank(x), count = std::ssize(values);
  // The scales of a bias may name the axis of the weights.
  if (rank == 1)
    axis = 0;
  if (count != 1 && (axis < 0 || axis >= rank || x.shape()[axis] != count)) {
    node.error() << count << " scales do not fit axis " << axis << " of "
                 << nn::describeType(Value(x).getType());
    return x.like(Value());
  }
  TensorExpr list = makeList(node.getGraph(), values);
  return list.shape().empty() ? list : list.appendAxes(rank - 1 - axis);
}

TensorExpr Quantization::center(Node &node, TensorExpr x, Type type) const {
  TensorExpr zeros = along<int64_t>(node, x, axis, zeroPoints);
  if (zeros && llvm::count(zeroPoints, 0) == std::ssize(zeroPoints))
    return x.to(type);
  return x.to(type) - zeros.to(type);
}

bool tflite_frontend::isNarrowInteger(Type type) {
  return type && (type.isInteger(8) || type.isInteger(16));
}

bool tflite_frontend::isQuantized(Node &node, size_t index) {
  return node.hasInput(index) &&
         isNarrowInteger(readInput(node, index).type()) &&
         !Quantization::read(node, "input", index).scales.empty();
}

FailureOr<Centered> Centered::read(Node &node, size_t index) {
  if (!isQuantized(node, index))
    return node.error() << "input " << index
                        << " must be quantized, as the others are";
  auto from = Quantization::readUniform(node, "input", index);
  if (failed(from))
    return failure();
  return Centered{from->center(node, readInput(node, index),
                               node.getGraph().getBuilder().getI64Type()),
                  from->scale()};
}

Multiplier::Multiplier(double factor) {
  if (std::isnan(factor))
    return;
  // With a larger factor, all but 0 saturates anyway.
  constexpr double limit = 1 << 29;
  int power = 0;
  mantissa = std::llround(
      std::ldexp(std::frexp(std::clamp(factor, -limit, limit), &power), 31));
  exponent = power;
  if (mantissa == int64_t(1) << 31) {
    mantissa /= 2;
    ++exponent;
  }
  if (exponent < -31)
    mantissa = exponent = 0;
}

TensorExpr tflite_frontend::rescale(TensorExpr x, ArrayRef<Multiplier> factors,
                                    Rounding rounding) {
  auto list = [&](auto compute) {
    return makeList<int64_t>(
        x.getGraph(),
        llvm::to_vector_of<int64_t>(llvm::map_range(factors, compute)));
  };
  auto half = [](int64_t bits) { return (int64_t(1) << bits) / 2; };
  if (rounding == Rounding::Short) {
    auto bits = [](Multiplier m) {
      return std::max<int64_t>(15 - m.exponent, 0);
    };
    TensorExpr product =
        x * list([](Multiplier m) { return m.getShortMantissa(); });
    return (product + list([&](Multiplier m) { return half(bits(m)); }))
        .apply("shift_right", {list(bits)});
  }

  // To shift the product less far is to shift `x` left, with no overflow.
  auto first = [](Multiplier m) {
    return 31 - std::max<int64_t>(m.exponent, 0);
  };
  auto second = [](Multiplier m) { return std::max<int64_t>(-m.exponent, 0); };
  TensorExpr high = (x * list([](Multiplier m) { return m.mantissa; }) +
                     list([&](Multiplier m) {
                       return half(first(m));
                     })).apply("shift_right", {list(first)});
  TensorExpr nudge =
      (high < 0).select(list([&](Multiplier m) {
                          return std::max<int64_t>(half(second(m)) - 1, 0);
                        }),
                        list([&](Multiplier m) { return half(second(m)); }));
  return (high + nudge).apply("shift_right", {list(second)});
}

TensorExpr tflite_frontend::shiftRounded(TensorExpr x, int64_t bits) {
  double half = std::ldexp(0.5, static_cast<int>(bits));
  return (x + half - (x < 0).toInt64())
      .apply("shift_right", {static_cast<double>(bits)});
}

TensorExpr tflite_frontend::roundAway(TensorExpr x) {
  TensorExpr size = x.apply("abs"), whole = size.apply("floor");
  TensorExpr rounded = (size - whole >= 0.5).select(whole + 1, whole);
  return (x < 0).select(-rounded, rounded);
}

std::pair<double, double> tflite_frontend::getRange(Type type) {
  double count =
      std::ldexp(1.0, static_cast<int>(type.getIntOrFloatBitWidth()));
  double lowest = type.isUnsignedInteger() ? 0 : -count / 2;
  return {lowest, lowest + count - 1};
}

std::optional<TensorExpr> Quantization::getZeroCodes(Node &node,
                                                     TensorExpr x) const {
  if (!qnn::isCodeType(x.type()))
    return std::nullopt;
  auto [low, high] = getRange(x.type());
  for (int64_t zero : zeroPoints)
    if (static_cast<double>(zero) < low || static_cast<double>(zero) > high)
      return std::nullopt;
  return along<int64_t>(node, x, axis, zeroPoints).to(x.type());
}

TensorExpr tflite_frontend::saturate(TensorExpr x, Type type) {
  auto [low, high] = getRange(type);
  return x.clamp(low, high);
}

LogicalResult tflite_frontend::setQuantized(Node &node, TensorExpr steps,
                                            Type type, StringRef activation) {
  auto to = Quantization::readUniform(node, "output", 0);
  if (failed(to) || !type || !steps)
    return failure();
  auto bounds = getBounds(activation);
  if (!bounds)
    return node.error() << "the activation " << activation
                        << " is not supported";
  if (!isNarrowInteger(type) && !type.isInteger(32))
    return node.error() << "quantized inputs cannot give "
                        << nn::getDTypeName(type);
  auto place = [&](double bound) {
    auto [low, high] = getRange(type);
    return std::clamp(to->zeroPoint() +
                          std::round(static_cast<float>(bound) / to->scale()),
                      low, high);
  };
  return node.setOutput((steps + to->zeroPoint())
                            .clamp(place(bounds->first), place(bounds->second))
                            .to(type));
}

TensorExpr tflite_frontend::dequantize(Node &node, TensorExpr x,
                                       const Quantization &from) {
  TensorExpr scales =
      along<float>(node, x, from.axis, llvm::to_vector_of<float>(from.scales));
  if (!scales)
    return scales;
  if (std::optional<TensorExpr> zeros = from.getZeroCodes(node, x))
    return x.apply("qnn.dequantize", {scales, *zeros});
  return from.center(node, x, getFloat32(node)) * scales;
}

TensorExpr tflite_frontend::quantize(Node &node, TensorExpr x,
                                     const Quantization &to, Type type) {
  TensorExpr steps = roundAway(
      x / along<float>(node, x, to.axis, llvm::to_vector_of<float>(to.scales)));
  TensorExpr zeros = along<int64_t>(node, steps, to.axis, to.zeroPoints);
  return saturate(steps + zeros.to(x.type()), type).to(type);
}

std::pair<TensorExpr, Quantization>
tflite_frontend::asHybridWeights(Node &node, size_t index, TensorExpr codes) {
  Quantization from = Quantization::read(node, "input", index);
  if (!codes.type().isUnsignedInteger(8) ||
      node.getInt(joinText("input", index, ".bits"), 8) != 8)
    return {codes, from};
  // TFLite had no int8 at first, so TensorFlow 1 typed these UINT8. The kernels
  // read them as symmetric int8, whatever the zero point.
  llvm::fill(from.zeroPoints, 0);
  return {codes.to(node.getGraph().getBuilder().getI8Type()), from};
}

static Parser inFloat32(Parser parse, bool isHybrid) {
  return [parse = std::move(parse), isHybrid](Node &node) -> LogicalResult {
    GraphBuilder &graph = node.getGraph();
    bool isValid = true, isConverted = false;
    node.convertInputs([&](size_t index, Value input) -> Value {
      TensorExpr x(graph, input);
      Quantization from = Quantization::read(node, "input", index);
      if (nn::isHalf(x.type())) {
        x = x.like(castImplicitly(graph, x, getFloat32(node)));
      } else if (isNarrowInteger(x.type()) && !from.scales.empty()) {
        if (isHybrid)
          std::tie(x, from) = asHybridWeights(node, index, x);
        x = dequantize(node, x, from);
      }
      isValid &= static_cast<bool>(x);
      isConverted |= Value(x) != input;
      return x;
    });
    if (!isValid || failed(parse(node)))
      return failure();

    for (auto [index, output] : llvm::enumerate(node.getOutputs())) {
      TensorExpr y(node.getGraph(), output.value);
      if (!isConverted || !y || !y.type().isF32() || !output.isUsed)
        continue;
      Type type = getOutputType(node, index);
      Quantization to = Quantization::read(node, "output", index);
      if (!type)
        return failure();
      if (type.isInteger() && (to.scales.empty() || !isNarrowInteger(type)))
        return node.error() << "output " << index
                            << " must be a float, or quantized to 8 or 16 bits";
      if (failed(node.setOutput(index, type.isInteger()
                                           ? Value(quantize(node, y, to, type))
                                           : castImplicitly(graph, y, type))))
        return failure();
    }
    return success();
  };
}

Parser tflite_frontend::inFloat(Parser parse) {
  return inFloat32(std::move(parse), /*isHybrid=*/false);
}

static Parser chooseByInput(Parser quantized, Parser real, size_t index) {
  return [quantized = std::move(quantized), real = std::move(real),
          index](Node &node) {
    return isQuantized(node, index) ? quantized(node) : real(node);
  };
}

Parser tflite_frontend::byInputType(Parser quantized, Parser real,
                                    size_t index) {
  return chooseByInput(std::move(quantized), inFloat(std::move(real)), index);
}

Parser tflite_frontend::withHybridKernel(Parser quantized, Parser real,
                                         size_t index) {
  return chooseByInput(std::move(quantized),
                       inFloat32(std::move(real), /*isHybrid=*/true), index);
}
