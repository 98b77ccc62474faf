// Reads, bounds and makes the constants that fusions combine.

#include "Weights.h"

#include "tenon/Dialect/NN/Learned.h"
#include "tenon/Dialect/QNN/QNN.h"

#include <cmath>
#include <cstring>
#include <numeric>

using namespace tenon;

/// How many ops a weight may be away from the constants that it is made of.
constexpr int maxWeightDepth = 16;

template <typename Float>
static void visitAs(ArrayRef<char> bytes, function_ref<void(double)> visit) {
  for (size_t offset = 0; offset < bytes.size(); offset += sizeof(Float)) {
    Float element;
    std::memcpy(&element, &bytes[offset], sizeof(Float));
    visit(element);
  }
}

static void visitFloats(Value value, function_ref<void(double)> visit) {
  ElementsAttr elements = nn::getConstant(value);
  if (elements && elements.getElementType().isF32())
    visitAs<float>(nn::getBytes(elements), visit);
  else if (elements && elements.getElementType().isF64())
    visitAs<double>(nn::getBytes(elements), visit);
}

SmallVector<double> tenon::readFloats(Value value) {
  SmallVector<double> elements;
  visitFloats(value, [&](double element) { elements.push_back(element); });
  return elements;
}

Value tenon::makeFloats(nn::GraphBuilder &graph, ArrayRef<nn::Extent> shape,
                        Type element, ArrayRef<double> values) {
  auto make = [&](const auto &list) {
    return graph.constant(
        nn::makeElements(nn::getTensorType(shape, element),
                         ArrayRef(reinterpret_cast<const char *>(list.data()),
                                  list.size() * sizeof(list[0]))));
  };
  return element.isF32() ? make(llvm::to_vector_of<float>(values))
                         : make(values);
}

static bool isMadeOfConstants(Value value, int depth) {
  Operation *op = value.getDefiningOp();
  if (isa_and_present<nn::ConstantOp>(op))
    return true;
  return depth > 0 &&
         isa_and_present<nn::AddOp, nn::SubOp, nn::NegOp, nn::MulOp,
                         nn::MatMulOp, nn::ReshapeOp, nn::TransposeOp,
                         nn::SliceOp>(op) &&
         cast<ShapedType>(value.getType()).hasStaticShape() &&
         llvm::all_of(op->getOperands(), [&](Value operand) {
           return isMadeOfConstants(operand, depth - 1);
         });
}

bool tenon::isWeight(Value value) {
  return isa<Float32Type, Float64Type>(getElementTypeOrSelf(value)) &&
         isMadeOfConstants(value, maxWeightDepth);
}

bool tenon::areLearned(Value weights) {
  Operation *op = weights.getDefiningOp();
  if (nn::getConstant(weights))
    return nn::lookLearned(weights);
  return isWeight(weights) && areLearned(op->getOperand(0));
}

bool tenon::hasWeightMatrix(nn::MatMulOp product) {
  return nn::hasKnownShape(product.getResult()) && isWeight(product.getRhs()) &&
         product.getRhs().getType().getRank() == 2;
}

static double magnitude(double value) {
  return std::isnan(value) ? INFINITY : std::abs(value);
}

double tenon::boundMagnitude(ArrayRef<double> values) {
  double bound = 0;
  for (double value : values)
    bound = std::max(bound, magnitude(value));
  return bound;
}

double tenon::boundMagnitude(Value value) {
  if (!isWeight(value))
    return INFINITY;
  Operation *op = value.getDefiningOp();
  if (isa<nn::ConstantOp>(op)) {
    double bound = 0;
    visitFloats(value,
                [&](double x) { bound = std::max(bound, magnitude(x)); });
    return bound;
  }
  auto bounds = llvm::map_to_vector(
      op->getOperands(), [](Value operand) { return boundMagnitude(operand); });
  if (auto product = dyn_cast<nn::MatMulOp>(op))
    bounds[0] *=
        static_cast<double>(product.getLhs().getType().getShape().back());
  if (isa<nn::MulOp, nn::MatMulOp>(op))
    bounds[1] *= std::exchange(bounds[0], 0);
  return magnitude(std::accumulate(bounds.begin(), bounds.end(), 0.0));
}

double tenon::getLargestFloat(Value tensor) {
  return getElementTypeOrSelf(tensor).isF32()
             ? std::numeric_limits<float>::max()
             : std::numeric_limits<double>::max();
}

SmallVector<double> tenon::getFactors(nn::BatchNormOp norm) {
  if (!needsNoCheck(norm) ||
      !llvm::all_of(norm->getOperands().drop_front(), [](Value parameter) {
        return nn::getConstant(parameter) != nullptr;
      }))
    return {};
  SmallVector<double> factors = readFloats(norm.getScale());
  SmallVector<double> variances = readFloats(norm.getVariance());
  for (auto [factor, variance] : llvm::zip_equal(factors, variances))
    factor /= std::sqrt(variance + norm.getEpsilon().convertToDouble());
  return factors;
}

bool tenon::isRoundedSoon(Value value, int steps) {
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    if (isa<nn::RoundOp, nn::FloorOp, nn::CeilOp, qnn::QuantizeOp>(user))
      return true;
    if (auto cast = dyn_cast<nn::CastOp>(user);
        cast && cast.getTo().isInteger())
      return true;
    return steps > 0 &&
           isa<nn::Elementwise, nn::ReshapeOp, nn::TransposeOp>(user) &&
           isRoundedSoon(user->getResult(0), steps - 1);
  });
}
