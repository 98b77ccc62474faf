// Adds noise to a graph. The noise is one short list, which each noisy value
// reads cyclically in an order of its own.

#include "Noise.h"

#include "tenon/Dialect/NN/ControlFlow.h"
#include "tenon/Dialect/NN/TensorExpr.h"
#include "tenon/Dialect/QNN/QNN.h"

#include <cfloat>
#include <map>
#include <random>

using namespace tenon;
using namespace tenon::verifying;

/// A prime, so that no usual stride meets the same noise again.
constexpr int64_t noiseLength = 4093;
/// Steps through the list by a generator of its multiplicative group.
constexpr int64_t shuffleFactor = 2;
/// Functions such as tanh have other forms, such as 2 * sigmoid(2x) - 1, whose
/// terms are near 1 even where the result is near 0.
constexpr double unitTermsError = 16 * FLT_EPSILON;
/// Winograd's error reaches a fifth of the noise's effect. One run in four
/// falls short of that, so this many all do for under one element in 10^7.
constexpr int mostNoises = 12;

/// Whether the least change of a float operand can make the result jump.
static bool isThreshold(Operation *op) {
  if (auto cast = dyn_cast<nn::CastOp>(op))
    return cast.getTo().isInteger() ||
           cast.getTo().getIntOrFloatBitWidth() < 32;
  return isa<nn::ArgsortOp, nn::CeilOp, nn::EqualOp, nn::FloorOp,
             nn::LessEqualOp, nn::LessOp, nn::RemOp, nn::RoundOp,
             nn::SuppressOp, qnn::QuantizeOp>(op);
}

/// Whether the result's relative error can exceed that of the operands. Noise
/// on any other op's operands would add nothing to that on its result.
static bool magnifies(Operation *op) {
  if (auto reduce = dyn_cast<nn::ReduceOp>(op))
    return reduce.getKind() != nn::Combiner::Max &&
           reduce.getKind() != nn::Combiner::Min;
  if (isa<nn::CastOp>(op))
    return isThreshold(op);
  return isa<nn::PlainLowering, nn::CustomOp>(op) &&
         !isa<nn::AbsOp, nn::BitcastOp, nn::BroadcastOp, nn::ConcatOp,
              nn::DivOp, nn::ExtendOp, nn::GatherElementsOp, nn::GatherOp,
              nn::MaxOp, nn::MaxPoolOp, nn::MinOp, nn::MulOp, nn::NegOp,
              nn::PadOp, nn::ReluOp, nn::ReshapeOp, nn::SelectOp, nn::ShapeOp,
              nn::SliceOp, nn::SqrtOp, nn::TransposeOp, qnn::BoundsOp,
              qnn::DequantizeOp>(op);
}

static bool hasUnitTerms(Operation *op) {
  return isa<nn::CosOp, nn::ErfOp, nn::Expm1Op, nn::GeluOp, nn::GeluTanhOp,
             nn::Log1pOp, nn::SigmoidOp, nn::SinOp, nn::TanhOp>(op);
}

static bool isWideFloat(Value value) {
  Type type = getElementTypeOrSelf(value);
  return type.isF32() || type.isF64();
}

/// The ops that compute weights, positions and sizes from no input's data.
/// Noise would make weights slow to read, and positions wrong.
static DenseSet<Operation *> findQuietOps(func::FuncOp function) {
  DenseSet<Operation *> fixed;
  auto isFixed = [&](Value value) {
    return fixed.contains(value.getDefiningOp());
  };
  llvm::SetVector<Operation *> quiet;
  for (Operation &op : function.getOps()) {
    if (isa<nn::ShapeOp>(op) || llvm::all_of(op.getOperands(), isFixed))
      fixed.insert(&op);
    if (isThreshold(&op) && fixed.contains(&op))
      quiet.insert(&op);
    else if (isa<nn::ConvOp, nn::MatMulOp>(op) && isFixed(op.getOperand(1)))
      quiet.insert(op.getOperand(1).getDefiningOp());
  }
  for (size_t i = 0; i < quiet.size(); ++i)
    for (Value operand : quiet[i]->getOperands())
      if (isFixed(operand))
        quiet.insert(operand.getDefiningOp());
  return {llvm::from_range, quiet};
}

namespace {
/// Edits one function, and the bodies that it runs.
class NoiseAdder {
public:
  NoiseAdder(func::FuncOp function, function_ref<bool(Value)> isExact);

  void run();

private:
  /// New noise for each element of `value`: `centre` plus up to `amplitude`.
  Value draw(Value value, double centre, double amplitude);
  bool needsNoise(OpOperand &use) const;
  void addToResult(Operation *op);

  func::FuncOp function;
  function_ref<bool(Value)> isExact;
  OpBuilder builder;
  nn::GraphBuilder graph;
  DenseSet<Operation *> quiet;
  Value noise, shuffle;
  /// The latest order of the noise, by element width, centre and amplitude.
  std::map<std::tuple<unsigned, double, double>, Value> lists;
  /// Each element's place in such a list, by the tensor's shape.
  DenseMap<Type, Value> places;
};
} // namespace

NoiseAdder::NoiseAdder(func::FuncOp function, function_ref<bool(Value)> isExact)
    : function(function), isExact(isExact), builder(function.getContext()),
      graph(builder, function.getLoc()), quiet(findQuietOps(function)),
      noise(addInput(function,
                     RankedTensorType::get(noiseLength, builder.getF32Type()),
                     function.getLoc())) {}

Value NoiseAdder::draw(Value value, double centre, double amplitude) {
  Type type = getElementTypeOrSelf(value), index = builder.getI64Type();
  auto count = [&](const nn::Extent &length) {
    return nn::TensorExpr::iota(graph, length);
  };
  auto wrap = [&](nn::TensorExpr indices) {
    return indices.apply<nn::RemOp>(indices.like(noiseLength));
  };
  auto gather = [&](Value list, Value indices) {
    return graph.create<nn::GatherOp>(list, indices, /*axis=*/0);
  };
  if (!shuffle)
    shuffle = wrap(count(noiseLength) * shuffleFactor + 1);
  Value &list = lists[{type.getIntOrFloatBitWidth(), centre, amplitude}];
  if (!list) {
    nn::TensorExpr scaled = nn::TensorExpr(graph, noise).to(type) * amplitude;
    list = centre != 0 ? scaled + centre : scaled;
  }
  list = gather(list, shuffle);

  nn::Shape shape = nn::getShape(value);
  nn::Extent size = nn::product(shape);
  Value &place = places[nn::getTensorType(size, index)];
  if (!place)
    place = wrap(count(size));
  return graph.reshape(gather(list, place), shape);
}

bool NoiseAdder::needsNoise(OpOperand &use) const {
  Operation *op = use.getOwner(), *source = use.get().getDefiningOp();
  if (!isWideFloat(use.get()) || !magnifies(op))
    return false;
  // Elsewhere, what a constant can cancel against has noise of the same size.
  if (nn::getConstant(use.get()))
    return isa<nn::BatchNormOp, nn::LayerNormOp>(op);
  // A negative base has only whole powers.
  if (quiet.contains(source) ||
      (isa<nn::PowOp>(op) && use.getOperandNumber() == 1))
    return false;
  return !isThreshold(op) || !isExact(use.get());
}

void NoiseAdder::addToResult(Operation *op) {
  Value result = op->getResult(0);
  builder.setInsertionPointAfter(op);
  Value noisy =
      graph.create<nn::AddOp>(result, draw(result, 0, unitTermsError));
  result.replaceAllUsesExcept(noisy, noisy.getDefiningOp());
}

void NoiseAdder::run() {
  DenseMap<Value, Value> noisyOperands;
  for (Operation *op :
       llvm::to_vector(llvm::make_pointer_range(function.getOps()))) {
    if (quiet.contains(op))
      continue;
    builder.setInsertionPoint(op);
    for (OpOperand &use : op->getOpOperands()) {
      if (!needsNoise(use))
        continue;
      Value operand = use.get(), &noisy = noisyOperands[operand];
      if (!noisy)
        noisy = graph.create<nn::MulOp>(operand,
                                        draw(operand, 1, nn::floatTolerance));
      use.set(noisy);
    }
    if (isa<nn::IfOp, nn::LoopOp>(op))
      op->insertOperands(op->getNumOperands(), noise);
    for (func::FuncOp body : nn::getBodies(op))
      NoiseAdder(body, [](Value) { return false; }).run();
    // Noise can keep a loop from meeting its end.
    if (auto loop = dyn_cast<nn::LoopOp>(op))
      limitIterations(loop);
    if (hasUnitTerms(op))
      addToResult(op);
  }
}

void verifying::addNoise(ModuleOp module, function_ref<bool(Value)> isExact) {
  auto isInputOrExact = [&](Value value) {
    return isa<BlockArgument>(value) || isExact(value);
  };
  NoiseAdder(getMain(module), isInputOrExact).run();
}

static HostTensor makeNoise(function_ref<float()> draw) {
  std::vector<float> numbers(noiseLength);
  std::ranges::generate(numbers, draw);
  const auto *bytes = reinterpret_cast<const char *>(numbers.data());
  return {.shape = {noiseLength},
          .data = {bytes, bytes + noiseLength * sizeof(float)}};
}

HostTensor verifying::getSilence() {
  // Adding this zero keeps the sign of any other.
  return makeNoise([] { return -0.0F; });
}

Sensitivity::Sensitivity(MLIRContext *context, Tensors clean, bool isMirrored)
    : context(context), clean(std::move(clean)), spreads(this->clean.size()),
      isMirrored(isMirrored) {}

Difference Sensitivity::compare(size_t index, const HostTensor &found,
                                const HostTensor &expected, Allowance allowance,
                                Runner run) {
  int signs = isMirrored ? 2 : 1;
  for (;; ++runs) {
    Difference difference =
        verifying::compare(context, found, expected, allowance, spreads[index]);
    if (difference.isAllowed() || found.shape != expected.shape)
      return difference;
    if (runs == mostNoises * signs) {
      // If noise changes the shape or stops every run, the terms are unknown.
      if (spreads[index].empty() && !difference.isLarge)
        difference.description.reset();
      return difference;
    }
    std::mt19937 random(runs / signs);
    float sign = runs % signs ? -1 : 1;
    auto outputs = run(makeNoise([&] {
      return sign * (std::ldexp(static_cast<float>(random()), -31) - 1);
    }));
    if (outputs)
      for (auto [spread, tensor, noisy] : llvm::zip(spreads, clean, *outputs))
        widen(context, spread, tensor, noisy);
  }
}
