// ONNX's Fourier transforms, windows and mel filters. A complex number is a
// last axis of extent 2, and angles are worked out in float64.

#include "Geometry.h"
#include "tenon/Dialect/NN/ControlFlow.h"

#include <numbers>

using namespace tenon;
using namespace tenon::onnx_frontend;

constexpr double pi = std::numbers::pi;

/// The longest static transform that is one matrix product. Its matrix, of 64
/// by 64 reals, is the largest that constant folding makes from nothing.
constexpr int64_t maxRadix = 32;

/// exp(2 pi i * steps / period), for int64 `steps` that are not negative.
static TensorExpr rotate(const TensorExpr &steps, const Extent &period,
                         double sign) {
  GraphBuilder &graph = steps.getGraph();
  Extent turn = Extent::max(period, 1);
  TensorExpr angles =
      steps.apply("rem", {turn}).toFloat64() * (sign * 2 * pi) / turn;
  TensorExpr part = TensorExpr::iota(graph, 2).toFloat64();
  return (angles.appendAxes(1) - part * (pi / 2)).apply("cos");
}

static TensorExpr multiply(const TensorExpr &a, const TensorExpr &b) {
  if (!a || !b)
    return a.like(Value());
  size_t axis = getRank(b) - 1;
  TensorExpr factor = b.to(a.type()), imaginary = factor.slice(axis, 1, 1);
  return a * factor.slice(axis, 0, 1) +
         a.slice(getRank(a) - 1, 1, 2, -1) *
             (-imaginary).concat(axis, {imaginary});
}

namespace {
/// Transforms the rows of `[rows, length, 2]`, with no scaling.
struct Fourier {
  TensorExpr transform(const TensorExpr &x) const;
  TensorExpr byMatrix(const TensorExpr &x) const;
  /// For a length that is a power of two.
  TensorExpr byHalves(const TensorExpr &x) const;
  /// Cooley and Tukey's, for a length of `first * second`.
  TensorExpr byFactors(const TensorExpr &x, const Extent &first,
                       const Extent &second) const;
  /// Bluestein's, for any length: a convolution of a more convenient one.
  TensorExpr byConvolution(const TensorExpr &x) const;
  /// For a length that only a run knows.
  TensorExpr byChoice(const TensorExpr &x) const;

  /// Of the exponent.
  double sign;
};
} // namespace

TensorExpr Fourier::transform(const TensorExpr &x) const {
  if (!x)
    return x;
  std::optional<int64_t> length = x.shape()[1].getStatic();
  if (!length)
    return byChoice(x);
  if (*length <= maxRadix)
    return byMatrix(x);
  if (llvm::isPowerOf2_64(*length))
    return byHalves(x);
  for (int64_t radix = maxRadix; radix > 1; --radix)
    if (*length % radix == 0)
      return byFactors(x, radix, *length / radix);
  return byConvolution(x);
}

/// The least power of two that is at least `count`, as an int64 scalar.
static TensorExpr roundUpToPowerOfTwo(GraphBuilder &graph,
                                      const Extent &count) {
  TensorExpr exponents = TensorExpr::iota(graph, 62);
  TensorExpr powers = exponents.like(1).apply("shift_left", {exponents});
  return (powers < count).select(powers * 2, 1).reduce("max", {0});
}

TensorExpr Fourier::byChoice(const TensorExpr &x) const {
  GraphBuilder &graph = x.getGraph();
  auto branch = [&](auto method) {
    return [&, method](GraphBuilder &inner) -> FailureOr<SmallVector<Value>> {
      if (Value y = (this->*method)(TensorExpr(inner, x)))
        return SmallVector<Value>{y};
      return failure();
    };
  };
  Extent length = x.shape()[1];
  FailureOr<SmallVector<Value>> results =
      nn::buildIf(graph, roundUpToPowerOfTwo(graph, length).equals(length),
                  branch(&Fourier::byHalves), branch(&Fourier::byConvolution));
  return x.like(failed(results) ? Value() : results->front());
}

TensorExpr Fourier::byHalves(const TensorExpr &x) const {
  if (!x)
    return x;
  // A product of two short tables spares most of the cosines.
  constexpr int64_t run = 64;
  GraphBuilder &graph = x.getGraph();
  Extent length = x.shape()[1], count = Extent::floorDiv(length, 2),
         runs = Extent::ceilDiv(count, run);
  TensorExpr starts = TensorExpr::iota(graph, runs).appendAxes(1) * run;
  TensorExpr roots =
      multiply(rotate(starts, length, sign),
               rotate(TensorExpr::iota(graph, run), length, sign));
  return x.apply(
      "fft", {roots.to(x.type()).reshape({runs * run, 2}).slice(0, 0, count)});
}

TensorExpr Fourier::byMatrix(const TensorExpr &x) const {
  if (!x)
    return x;
  Shape shape = x.shape();
  const Extent &length = shape[1];
  TensorExpr k = TensorExpr::iota(x.getGraph(), length);
  // An imaginary part acts as a real one that is a quarter turn ahead.
  TensorExpr quarters = TensorExpr::iota(x.getGraph(), 2).appendAxes(1) *
                        (sign > 0 ? length : 3 * length);
  TensorExpr matrix =
      rotate(4 * k.appendAxes(2) * k + quarters, 4 * length, sign)
          .reshape({2 * length, 2 * length});
  return x.reshape({shape[0], 2 * length})
      .apply("matmul", {matrix.to(x.type())})
      .reshape(shape);
}

TensorExpr Fourier::byFactors(const TensorExpr &x, const Extent &first,
                              const Extent &second) const {
  if (!x)
    return x;
  GraphBuilder &graph = x.getGraph();
  Shape shape = x.shape();
  // Views a row as a matrix, whose columns become the rows.
  auto turn = [&](const TensorExpr &y, const Extent &rows,
                  const Extent &columns) {
    return y.reshape({shape[0], rows, columns, 2})
        .transpose({0, 2, 1, 3})
        .reshape({shape[0] * columns, rows, 2});
  };
  TensorExpr twiddles = rotate(TensorExpr::iota(graph, second).appendAxes(1) *
                                   TensorExpr::iota(graph, first),
                               shape[1], sign);
  TensorExpr y = byMatrix(turn(x, first, second));
  y = multiply(y.reshape({shape[0], second, first, 2}), twiddles);
  y = transform(turn(y, second, first));
  return turn(y, first, second).reshape(shape);
}

TensorExpr Fourier::byConvolution(const TensorExpr &signal) const {
  GraphBuilder &graph = signal.getGraph();
  TensorExpr x = signal.toFloat64();
  Shape shape = x.shape();
  const Extent &length = shape[1];
  FailureOr<Shape> size =
      length.isStatic()
          ? Shape{Extent(llvm::PowerOf2Ceil(2 * length.getConstantTerm()))}
          : graph.toExtents(roundUpToPowerOfTwo(graph, 2 * length));
  if (failed(size))
    return x.like(Value());
  const Extent &padded = size->front();
  auto run = [&](const TensorExpr &y, double direction) {
    return Fourier{direction}.byHalves(y);
  };
  TensorExpr j = TensorExpr::iota(graph, length);
  TensorExpr m = TensorExpr::iota(graph, padded), lag = m.min(padded - m);
  TensorExpr chirp = rotate(j * j, 2 * length, sign);
  // The filter is one more row, so that one transform serves both.
  TensorExpr filter =
      rotate(lag * lag, 2 * length, -sign).reshape({1, padded, 2});
  TensorExpr spectra =
      run(cropOrPad(multiply(x, chirp), 1, 0, padded).concat(0, {filter}), -1);
  TensorExpr product =
      multiply(spectra.slice(0, 0, shape[0]), spectra.slice(0, shape[0], 1));
  return (multiply(run(product, 1).slice(1, 0, length), chirp) / padded)
      .to(signal.type());
}

/// Gives real numbers, in a last axis of extent 1, an imaginary part.
static TensorExpr toComplex(Node &node, const TensorExpr &x) {
  if (!x)
    return x;
  Extent parts = x.shape().back();
  StringRef problem = "the last axis of the input must have the extent 1 or 2";
  if (failed(requireAtMost(node, 1, parts, problem)) ||
      failed(requireAtMost(node, parts, 2, problem)))
    return x.like(Value());
  return cropOrPad(x, getRank(x) - 1, 0, 2);
}

/// Input `index`, a scalar that must be at least `least`.
static FailureOr<Extent> getCount(Node &node, size_t index, int64_t least) {
  FailureOr<Shape> values =
      node.getGraph().toExtents(getScalarInput(node, index));
  if (failed(values) ||
      failed(requireAtMost(node, least, values->front(),
                           "'" + node.getInputName(index) +
                               "' must be at least " + Twine(least))))
    return failure();
  return values->front();
}

/// For each signal axis, 1 if it comes before DFT's axis, and otherwise 0.
static FailureOr<Shape> findAxesBefore(Node &node, int64_t count) {
  GraphBuilder &graph = node.getGraph();
  Type int64 = graph.getBuilder().getI64Type();
  TensorExpr axis =
      node.hasInput(2)
          ? TensorExpr::of(graph, getScalarInput(node, 2), int64)
          : TensorExpr::of(graph, Extent(node.getInt("axis", -2)), int64);
  axis = (axis < 0).select(axis + (count + 1), axis);
  TensorExpr isValid = (axis >= 0) & (axis < count);
  constexpr StringLiteral problem = "the axis must be one of the signal's";
  if (isValid && getKnownScalar(isValid) == Extent(0))
    return node.error() << problem;
  if (failed(graph.require(isValid, problem)))
    return failure();
  Shape positions = llvm::to_vector_of<Extent>(llvm::seq(count));
  return graph.toExtents(graph.extents(positions) < axis);
}

static LogicalResult parseDFT(Node &node) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr x(graph, node.getInput(0));
  Shape shape = x.shape();
  if (shape.size() < 2)
    return node.error() << "the input needs an axis for the signal and one for "
                           "the parts of a number, but is "
                        << nn::formatShape(shape);
  shape.pop_back();
  FailureOr<Shape> isBefore = findAxesBefore(node, std::ssize(shape));
  if (failed(isBefore))
    return failure();

  // Only a run may know the axis, so the axes around it are merged by formula.
  Shape isAxis, sizes{1, 0, 1};
  Extent isReached = 1;
  for (auto [extent, before] : llvm::zip_equal(shape, *isBefore)) {
    isAxis.push_back(isReached - before);
    sizes[0] = sizes[0] * (before * (extent - 1) + 1);
    sizes[1] = sizes[1] + isAxis.back() * extent;
    sizes[2] = sizes[2] * ((1 - isReached) * (extent - 1) + 1);
    isReached = before;
  }
  if (!nn::getStatic(*isBefore)) {
    // New symbols stand for those formulas, which would grow with each op.
    FailureOr<Shape> symbols = graph.toExtents(
        TensorExpr(graph, graph.extents(sizes)).toFloat64().toInt64());
    if (failed(symbols))
      return failure();
    sizes = *symbols;
  }
  auto [outer, given, inner] = std::tie(sizes[0], sizes[1], sizes[2]);

  bool isInverse = node.getInt("inverse"), isHalf = node.getInt("onesided");
  FailureOr<Extent> length = node.hasInput(1)      ? getCount(node, 1, 1)
                             : isInverse && isHalf ? 2 * (given - 1)
                                                   : given;
  if (failed(length) ||
      failed(requireAtMost(node, 1, *length, "the transform has no length")))
    return failure();
  TensorExpr y = toComplex(node, x)
                     .reshape({outer, given, inner, 2})
                     .transpose({0, 2, 1, 3})
                     .reshape({outer * inner, given, 2});
  y = cropOrPad(y, 1, 0, *length);
  if (isInverse && isHalf) {
    // A bin also stands for its mirror image, which adds the same real part.
    TensorExpr twice = 2 * TensorExpr::iota(graph, *length).appendAxes(1);
    TensorExpr hasMirror = (twice > 0) & (twice < *length);
    y = (twice <= *length).select(hasMirror.select(y + y, y), 0);
  }
  y = Fourier{isInverse ? 1.0 : -1.0}.transform(y);
  if (isInverse)
    y = y / *length;
  Extent kept =
      isHalf && !isInverse ? Extent::floorDiv(*length, 2) + 1 : *length;
  int64_t parts = isHalf && isInverse ? 1 : 2;
  y = y.slice(1, 0, kept).slice(2, 0, parts);
  if (kept != given)
    for (auto [extent, here] : llvm::zip_equal(shape, isAxis))
      extent = extent + here * (kept - extent);
  return node.setOutput(y.reshape({outer, inner, kept, parts})
                            .transpose({0, 2, 1, 3})
                            .reshape(join({shape, {parts}})));
}

static LogicalResult parseSTFT(Node &node) {
  GraphBuilder &graph = node.getGraph();
  Extent any = Extent::invalid();
  // PyTorch leaves out the last axis of a real signal.
  TensorExpr signal = getRank(node.getInput(0)) == 2
                          ? TensorExpr(graph, node.getInput(0)).appendAxes(1)
                          : getShapedInput(node, 0, {any, any, any});
  FailureOr<Extent> step = getCount(node, 1, 1);
  if (!signal || failed(step))
    return failure();
  Shape shape = signal.shape();
  FailureOr<Extent> length = node.hasInput(3) ? getCount(node, 3, 1) : any;
  if (failed(length))
    return failure();
  Value window;
  if (node.hasInput(2)) {
    window = getShapedInput(node, 2, *length);
    if (!window)
      return failure();
    length = getShape(window).front();
  }
  if (!length->isValid())
    length = shape[1];
  if (failed(requireAtMost(node, 1, *length, "a frame may not be empty")) ||
      failed(requireAtMost(node, *length, shape[1],
                           "the signal is shorter than a frame")))
    return failure();

  Extent frames =
      Extent::floorDiv(shape[1] - *length, Extent::max(*step, 1)) + 1;
  TensorExpr x =
      signal.gather(1, TensorExpr::iota(graph, frames).appendAxes(1) * *step +
                           TensorExpr::iota(graph, *length));
  if (window)
    x = x * x.like(window).appendAxes(1);
  x = Fourier{-1}.transform(
      toComplex(node, x).reshape({shape[0] * frames, *length, 2}));
  Extent bins =
      node.getInt("onesided") ? Extent::floorDiv(*length, 2) + 1 : *length;
  return node.setOutput(
      x.slice(1, 0, bins).reshape({shape[0], frames, bins, 2}));
}

static LogicalResult setTypedOutput(Node &node, const TensorExpr &result) {
  std::string name = getDataTypeName(node.getInt("output_datatype"));
  Type type = nn::getElementType(node.getGraph().getLoc().getContext(), name);
  if (!type)
    return node.error() << "the type " << name << " is not supported";
  return node.setOutput(result.to(type));
}

/// The window a0 - a1 cos(x) + a2 cos(2x), for x from 0 to 2 pi.
static auto cosineWindow(double a0, double a1, double a2) {
  return [=](Node &node) {
    FailureOr<Extent> size = getCount(node, 0, 0);
    if (failed(size))
      return failure();
    TensorExpr x = TensorExpr::iota(node.getGraph(), *size).toFloat64() *
                   (2 * pi) / (*size - !node.getInt("periodic"));
    return setTypedOutput(node,
                          a0 - a1 * x.apply("cos") + a2 * (2 * x).apply("cos"));
  };
}

static LogicalResult parseHammingWindow(Node &node) {
  // Before opset 29, the coefficients are no attributes.
  return cosineWindow(node.getFloat("alpha", 25.0 / 46),
                      node.getFloat("beta", 21.0 / 46), 0)(node);
}

static LogicalResult parseMelWeightMatrix(Node &node) {
  GraphBuilder &graph = node.getGraph();
  FailureOr<Extent> bands = getCount(node, 0, 0);
  FailureOr<Extent> length = getCount(node, 1, 1);
  if (failed(bands) || failed(length))
    return failure();
  auto getNumber = [&](size_t index) {
    return asFloat64(graph, getScalarInput(node, index));
  };
  // The mel scale but for its constant factor, which cancels.
  auto toMel = [](const TensorExpr &hertz) {
    return (hertz / 700).apply("log1p");
  };
  TensorExpr lowest = toMel(getNumber(3));
  TensorExpr mels = TensorExpr::iota(graph, *bands + 2).toFloat64() *
                        ((toMel(getNumber(4)) - lowest) / (*bands + 2)) +
                    lowest;
  TensorExpr edges =
      (700 * mels.apply("expm1") * (*length + 1) / getNumber(2)).apply("floor");
  TensorExpr low = edges.slice(0, 0, *bands), peak = edges.slice(0, 1, *bands),
             high = edges.slice(0, 2, *bands);
  TensorExpr bin = TensorExpr::iota(graph, Extent::floorDiv(*length, 2) + 1)
                       .toFloat64()
                       .appendAxes(1);
  TensorExpr slopes =
      (bin < peak)
          .select((bin - low) / (peak - low), (high - bin) / (high - peak));
  return setTypedOutput(node, bin.equals(peak).select(1, slopes.max(0)));
}

std::vector<OpEntry> onnx_frontend::getSignalOps() {
  return {
      {"BlackmanWindow", 17, cosineWindow(0.42, 0.5, 0.08)},
      {"DFT", 17, parseDFT},
      {"HammingWindow", 17, parseHammingWindow},
      {"HannWindow", 17, cosineWindow(0.5, 0.5, 0)},
      {"MelWeightMatrix", 17, parseMelWeightMatrix},
      {"STFT", 17, parseSTFT},
  };
}
