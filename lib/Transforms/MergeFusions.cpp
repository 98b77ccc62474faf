// Fusions that make one linear layer of two in a row.

#include "Weights.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <cmath>
#include <set>

using namespace tenon;

static double countElements(Value weight) {
  return static_cast<double>(
      cast<ShapedType>(weight.getType()).getNumElements());
}

/// The elements of a constant, or of one that factors have been folded into.
/// None for any other weights.
static SmallVector<double> readScaled(Value weights) {
  auto scaled = weights.getDefiningOp<nn::MulOp>();
  if (!scaled || scaled.getLhs().getType() != scaled.getType())
    return readFloats(weights);
  SmallVector<double> values = readScaled(scaled.getLhs()),
                      factors = readFloats(scaled.getRhs());
  ArrayRef<int64_t> shape = scaled.getType().getShape(),
                    own = scaled.getRhs().getType().getShape();
  const auto *axis = llvm::find(own, std::ssize(factors));
  if (factors.empty() || (factors.size() > 1 && axis == own.end()))
    return {};
  // The factors vary along that one axis at most.
  size_t run = factors.size() == 1
                   ? 1
                   : computeProduct(shape.take_back(own.end() - axis - 1));
  for (auto [i, value] : llvm::enumerate(values))
    value *= factors[i / run % factors.size()];
  return values;
}

/// The signs of each line of `weights` along the axis that the two layers
/// share, which is the first or the last, and has `width` elements. A line
/// starts with a plus, and one with a zero is left out.
static std::set<std::vector<bool>> getSigns(ArrayRef<double> values,
                                            size_t width, bool isFirstAxis) {
  size_t lines = values.size() / width;
  std::set<std::vector<bool>> all;
  for (size_t line = 0; line < lines; ++line) {
    auto get = [&](size_t i) {
      return values[isFirstAxis ? i * lines + line : line * width + i];
    };
    std::vector<bool> signs;
    for (size_t i = 0; i < width && get(i) != 0; ++i)
      signs.push_back((get(i) > 0) == (get(0) > 0));
    if (signs.size() == width)
      all.insert(std::move(signs));
  }
  return all;
}

/// Whether two layers turn any infinite input into NaN: its paths to each
/// output have both signs, or one has a zero.
static bool alwaysCancel(Value early, Value late, size_t width, bool isConv) {
  SmallVector<double> first = readScaled(early), second = readScaled(late);
  if (first.empty() || second.empty())
    return false;
  std::set<std::vector<bool>> outputs = getSigns(second, width, !isConv);
  return llvm::none_of(getSigns(first, width, isConv), [&](const auto &input) {
    return outputs.contains(input);
  });
}

/// One layer gives an infinity where the two give NaN. This restores it.
static Value cancelInfinities(nn::GraphBuilder &graph, Value merged) {
  nn::TensorExpr y(graph, merged);
  return y + y * 0.0;
}

/// Whether two layers can become one, where `width` values pass between
/// them at each position.
static Result<> checkMerge(Operation *first, Operation *second,
                           const nn::Extent &width) {
  Value early = first->getOperand(1), late = second->getOperand(1);
  if (!first->hasOneUse())
    return Failure("the first layer's result has other users");
  if (!isWeight(early) || !isWeight(late) || width == 0)
    return Failure("the weights are not constant");
  auto inner = static_cast<double>(width.getConstantTerm());
  double merged = countElements(early) * countElements(late) / (inner * inner);
  if (merged > countElements(early) + countElements(late))
    return Failure("one layer would do more work than the two");
  // Folding takes plain loops, which do this many steps in under a second.
  if (merged * inner > 0x1p28)
    return Failure("the new weights would take too long to compute");
  double bound = boundMagnitude(early) * boundMagnitude(late);
  if (!(bound >= leastWeight && bound * inner <= getLargestFloat(early)))
    return Failure("the new weights might overflow or vanish");
  for (Operation *layer : {first, second})
    if (layer->getNumOperands() > 2 &&
        !std::isfinite(boundMagnitude(layer->getOperand(2))))
      return Failure("a bias is not a finite constant");
  if (!areLearned(early))
    return Failure(designedReason);
  if (!alwaysCancel(early, late, width.getConstantTerm(),
                    isa<nn::ConvOp>(first)))
    return Failure("an infinite input might give other results");
  return {};
}

static LogicalResult mergeMatMuls(nn::MatMulOp second,
                                  PatternRewriter &rewriter) {
  auto first = second.getLhs().getDefiningOp<nn::MatMulOp>();
  if (!first || !hasWeightMatrix(first) || !hasWeightMatrix(second))
    return failure();
  nn::Shape shape = nn::getShape(second.getRhs());
  if (Result<> fits = checkMerge(first, second, shape[0]); !fits)
    return rewriter.notifyMatchFailure(second, fits.message());

  nn::GraphBuilder graph(rewriter, fuseLocations({first, second}));
  SmallVector<Value> operands{
      first.getLhs(),
      graph.create<nn::MatMulOp>(first.getRhs(), second.getRhs(),
                                 /*bias=*/std::nullopt)};
  if (first.getBias()) {
    Value row = graph.reshape(first.getBias(), {1, shape[0]});
    operands.push_back(
        graph.reshape(rebuildOn(graph, second, first, row), shape[1]));
  } else if (second.getBias()) {
    operands.push_back(second.getBias());
  }
  return replaceIfBuilt(
      rewriter, second,
      cancelInfinities(graph, graph.create<nn::MatMulOp>(operands)));
}

static LogicalResult mergeConvs(nn::ConvOp second, PatternRewriter &rewriter) {
  auto first = second.getInput().getDefiningOp<nn::ConvOp>();
  if (!first || first.getGroups() != 1 || second.getGroups() != 1 ||
      first.getChannelsLast() != second.getChannelsLast() ||
      !nn::hasKnownShape(second.getResult()) ||
      nn::product(second.getWindow().shape) != 1)
    return failure();
  auto isOne = [](int64_t stride) { return stride == 1; };
  auto isZero = [](const nn::Extent &pad) { return pad == 0; };
  if (!llvm::all_of(second.getStrides(), isOne) ||
      !llvm::all_of(second.getPads().getValues(), isZero))
    return rewriter.notifyMatchFailure(second, "it has a stride or padding");
  nn::Shape shape = nn::getShape(first.getWeights());
  nn::Extent width = shape[0];
  if (Result<> fits = checkMerge(first, second, width); !fits)
    return rewriter.notifyMatchFailure(second, fits.message());

  nn::GraphBuilder graph(rewriter, fuseLocations({first, second}));
  shape[0] = nn::getShape(second.getWeights())[0];
  Value mixer = graph.reshape(second.getWeights(), {shape[0], width});
  auto mix = [&](Value tensor, ArrayRef<nn::Extent> result) {
    Value rows =
        graph.reshape(tensor, {width, nn::product(result.drop_front())});
    return graph.reshape(
        graph.create<nn::MatMulOp>(mixer, rows, /*bias=*/std::nullopt), result);
  };
  SmallVector<Value> operands{first.getInput(), mix(first.getWeights(), shape)};
  if (first.getBias())
    operands.push_back(mix(first.getBias(), shape[0]));
  if (first.getBias() && second.getBias())
    operands.back() =
        graph.create<nn::AddOp>(operands.back(), second.getBias());
  else if (second.getBias())
    operands.push_back(second.getBias());
  return replaceIfBuilt(
      rewriter, second,
      cancelInfinities(graph, graph.rebuild(first, operands)));
}

void tenon::registerMergeFusions(Registry &registry) {
  addFusion(registry, "ConvConvFusion",
            "Makes one convolution of one and a pointwise one after it",
            &mergeConvs);
  addFusion(registry, "FullConnectedFusion",
            "Makes one matrix product of two in a row with constant weights",
            &mergeMatMuls);
}
