// Fourier transforms, and the ops that make complex numbers or take them apart.

#include "Complex.h"

using namespace tenon;
using namespace tenon::tf_frontend;

/// Transforms the last one, two or three axes, by way of ONNX's DFT.
static TensorExpr parseTransform(Node &node) {
  StringRef op = node.getOpType();
  bool isInverse = op.consume_front("I"), isReal = op.consume_front("R");
  int64_t count = op == "FFT" ? 1 : op == "FFT2D" ? 2 : 3;
  TensorExpr x = readInput(node, 0);
  if (!isa<FloatType>(x.type()))
    return refuse(node, "the input must hold floats or complex numbers");
  if (isReal && !isInverse)
    x = x.appendAxes(1);
  else if (!Complex::read(node, 0).real)
    return nothing(node);
  int64_t first = std::ssize(x.shape()) - 1 - count;
  if (first < 0)
    return refuse(node,
                  "the input must have rank " + Twine(count) + " or more");
  FailureOr<Shape> lengths =
      isReal ? readList(node, 1, "fft_length").getSizes()
             : Shape(ArrayRef<Extent>(x.shape()).slice(first, count));
  if (failed(lengths))
    return nothing(node);
  if (std::ssize(*lengths) != count)
    return refuse(node, "'fft_length' must have a value for each axis");

  // The last axis keeps half of its bins, so it is the one that meets reals.
  GraphBuilder &graph = node.getGraph();
  for (int64_t step = 0; x && step < count; ++step) {
    int64_t i = isInverse ? step : count - 1 - step;
    bool isHalf = isReal && i == count - 1;
    // TFLite writes a transform of one axis with another of length 1.
    if (!isHalf && (*lengths)[i] == 1 && x.shape()[first + i] == 1)
      continue;
    x = OnnxOp(node, "DFT")
            .setInt("inverse", isInverse)
            .setInt("onesided", isHalf)
            .apply(
                {x, graph.extents((*lengths)[i]), graph.extents({first + i})});
  }
  return x && isReal && isInverse ? x.at(getRank(x) - 1, 0) : x;
}

static TensorExpr parsePair(Node &node) {
  TensorExpr real = readInput(node, 0), imaginary = readInput(node, 1);
  return Complex{real.broadcast(imaginary.shape()),
                 imaginary.broadcast(real.shape())}
      .pack();
}

std::vector<OpEntry> tf_frontend::getSignalOps() {
  auto unary = [](StringRef name, TensorExpr (*formula)(const Complex &)) {
    return OpEntry(name, 1, [formula](Node &node) {
      Complex z = Complex::read(node, 0);
      return z.imaginary ? formula(z) : nothing(node);
    });
  };
  std::vector<OpEntry> ops{
      unary("Angle",
            [](const Complex &z) { return arcTangent(z.imaginary, z.real); }),
      unary("ComplexAbs", [](const Complex &z) { return z.getMagnitude(); }),
      unary("Conj",
            [](const Complex &z) {
              return Complex{z.real, -z.imaginary}.pack();
            }),
      unary("Imag", [](const Complex &z) { return z.imaginary; }),
      unary("Real", [](const Complex &z) { return z.real; }),
      {"Complex", 2, parsePair}};
  for (StringRef name : {"FFT", "FFT2D", "FFT3D", "IFFT", "IFFT2D", "IFFT3D"})
    ops.emplace_back(name, 1, parseTransform);
  for (StringRef name :
       {"IRFFT", "IRFFT2D", "IRFFT3D", "RFFT", "RFFT2D", "RFFT3D"})
    ops.emplace_back(name, 2, parseTransform);
  return ops;
}
