// ONNX ops that draw random numbers. Each number is a hash of a seed and its
// own position, so it depends on neither threads nor the order of kernels.

#include "Arguments.h"

#include <numbers>

using namespace tenon;
using namespace tenon::onnx_frontend;

static Extent fromBits(uint64_t bits) { return llvm::bit_cast<int64_t>(bits); }

/// Output number `position` of the generator SplitMix64, started at `state`.
static TensorExpr splitMix(TensorExpr state, TensorExpr position) {
  auto fold = [](TensorExpr x, double bits) {
    return x.apply("xor", {x.apply("shift_right", {bits})});
  };
  TensorExpr x = state + (position + 1) * fromBits(0x9e3779b97f4a7c15);
  x = fold(x, 30) * fromBits(0xbf58476d1ce4e5b9);
  x = fold(x, 27) * fromBits(0x94d049bb133111eb);
  return fold(x, 31);
}

static TensorExpr readSeed(Node &node) {
  GraphBuilder &graph = node.getGraph();
  Type word = graph.getBuilder().getIntegerType(64, /*isSigned=*/false);
  if (!node.hasAttribute("seed"))
    return TensorExpr::of(graph, graph.drawSeed(), word);
  Extent seed = node.getOpType() == "Dropout"
                    ? node.getInt("seed")
                    : llvm::bit_cast<int64_t>(node.getFloat("seed"));
  return TensorExpr::of(graph, seed, word);
}

/// Numbers in [0, 1), as float64 if `type` is that and otherwise as float32.
/// The streams of one seed are independent.
static TensorExpr drawUniform(TensorExpr seed, ArrayRef<Extent> shape,
                              Type type, int stream = 0) {
  GraphBuilder &graph = seed.getGraph();
  auto real = cast<FloatType>(
      type.isF64() ? type : Type(graph.getBuilder().getF32Type()));
  int digits = static_cast<int>(real.getFPMantissaWidth());
  TensorExpr state = splitMix(seed, seed.like(stream));
  TensorExpr positions =
      TensorExpr::iota(graph, nn::product(shape)).reshape(shape);
  TensorExpr bits = splitMix(state, positions.to(seed.type()));
  return bits.apply("shift_right", {64.0 - digits}).to(real) *
         std::ldexp(1, -digits);
}

static TensorExpr uniform(Node &node, ArrayRef<Extent> shape, Type type) {
  TensorExpr unit = drawUniform(readSeed(node), shape, type);
  double low = node.getFloat("low"), high = node.getFloat("high");
  // It takes two steps, since the whole span could overflow.
  TensorExpr step = unit * (high / 2 - low / 2);
  return step + low + step;
}

/// The Box-Muller transform.
static TensorExpr normal(Node &node, ArrayRef<Extent> shape, Type type) {
  TensorExpr seed = readSeed(node);
  TensorExpr radius =
      ((1 - drawUniform(seed, shape, type)).apply("log") * -2).apply("sqrt");
  TensorExpr angle = drawUniform(seed, shape, type, 1) * (2 * std::numbers::pi);
  return radius * angle.apply("cos") * node.getFloat("scale") +
         node.getFloat("mean");
}

/// The shape, and the type unless `dtype` states one, are those of the input if
/// the op has one.
static auto sampler(TensorExpr (*draw)(Node &, ArrayRef<Extent>, Type)) {
  return [draw](Node &node) -> LogicalResult {
    TensorExpr model(node.getGraph(), node.getOptionalInput(0));
    FailureOr<Shape> shape =
        model ? model.shape() : ListArgument(node, "shape", 0).getSizes();
    Type type = readElementType(node, "dtype", model.type());
    if (failed(shape) || !type)
      return failure();
    if (!isa<FloatType>(type))
      return node.error() << "the result must hold floats, but would be "
                          << nn::getDTypeName(type);
    return node.setOutput(draw(node, *shape, type).to(type));
  };
}

static LogicalResult parseBernoulli(Node &node) {
  TensorExpr chance = readInput(node, 0);
  TensorExpr unit = drawUniform(readSeed(node), chance.shape(), chance.type());
  return node.setOutput((unit < chance.to(unit.type()))
                            .to(readElementType(node, "dtype", chance.type())));
}

static LogicalResult parseMultinomial(Node &node) {
  TensorExpr logits = readInput(node, 0).toFloat64();
  Shape shape = logits.shape();
  if (shape.size() != 2)
    return node.error() << "the input must be a matrix, but is "
                        << nn::formatShape(shape);
  int64_t count = node.getInt("sample_size");
  if (count < 0)
    return node.error() << "'sample_size' may not be negative, but is "
                        << count;
  TensorExpr weights = (logits - logits.reduce("max", 1, true)).apply("exp");
  // With a 0 in front, a row with no classes has a total too.
  TensorExpr sums = cumulate(weights.pad(1, 1, 0), 1);
  TensorExpr total = sums.slice(1, shape[1], 1);
  if (failed(node.getGraph().require(
          total > 0, "a row of the input gives no class a probability")))
    return failure();
  TensorExpr draws =
      total * drawUniform(readSeed(node), {shape[0], count}, total.type());
  TensorExpr isPassed =
      sums.reshape({shape[0], 1, shape[1] + 1}) <= draws.appendAxes(1);
  return node.setOutput((isPassed.toInt64().reduce("sum", 2) - 1)
                            .to(readElementType(node, "dtype")));
}

static LogicalResult parseDropout(Node &node) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr x = readInput(node, 0);
  Type flag = graph.getBuilder().getI1Type();
  // Opsets 7 to 11 have no way to ask for training.
  TensorExpr training =
      node.hasInput(2)
          ? TensorExpr::of(graph, getScalarInput(node, 2), flag)
          : TensorExpr::of(graph, node.getInt("is_test", 1) ? 0 : 1, flag);
  Type real = x.type().isF64() ? x.type() : graph.getBuilder().getF32Type();
  TensorExpr ratio =
      node.hasInput(1)
          ? TensorExpr(graph, getScalarInput(node, 1))
          : TensorExpr::of(graph, node.getFloat("ratio", 0.5), real);
  if (!training || !ratio)
    return failure();

  TensorExpr y = x, isKept = training.like(1).broadcast(x.shape());
  node.ignoreAttribute("seed");
  if (getKnownScalar(training) != Extent(0) &&
      nn::getFloatSplat(ratio) != 0.0) {
    ratio = training.select(ratio.to(real), 0);
    if (failed(graph.require((ratio >= 0) & (ratio < 1),
                             "the ratio must be at least 0 and below 1")))
      return failure();
    isKept = drawUniform(readSeed(node), x.shape(), real) >= ratio;
    y = (x.to(real) * isKept.to(real) / (1 - ratio)).to(x.type());
  }
  if (failed(node.setOutput(y)))
    return failure();
  return node.setOutput(1, isKept.to(node.getVersion() < 10 ? x.type() : flag));
}

std::vector<OpEntry> onnx_frontend::getRandomOps() {
  return {
      {"Bernoulli", 15, requireFloats(parseBernoulli)},
      {"Dropout", 1, parseDropout},
      {"Multinomial", 7, requireFloats(parseMultinomial)},
      {"RandomNormal", 1, sampler(normal)},
      {"RandomNormalLike", 1, sampler(normal)},
      {"RandomUniform", 1, sampler(uniform)},
      {"RandomUniformLike", 1, sampler(uniform)},
  };
}
