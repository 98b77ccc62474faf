// Scans the weights of a GEMM. Ordinary ones fail within a few elements.

#include "WeightValues.h"

#include "tenon/Dialect/NN/Constants.h"
#include "tenon/Dialect/NN/Precision.h"

#include <cmath>

using namespace tenon;
using namespace tenon::cpu;

/// Null unless they are constant.
static ElementsAttr getWeights(plan::KernelOp kernel, const GemmProblem &p) {
  auto argument = dyn_cast<BlockArgument>(p.rhs);
  return argument && p.canPack
             ? nn::getConstant(kernel.getInputs()[argument.getArgNumber()])
             : nullptr;
}

static bool keepsAll(ArrayRef<char> bytes, float (*round)(float)) {
  for (size_t at = 0; at < bytes.size(); at += sizeof(float)) {
    float x = 0;
    std::memcpy(&x, &bytes[at], sizeof x);
    if (!std::isfinite(x) ||
        std::bit_cast<uint32_t>(round(x)) != std::bit_cast<uint32_t>(x))
      return false;
  }
  return true;
}

void cpu::chooseStorage(plan::KernelOp kernel, const Target &target) {
  // Fewer stay in the L1 cache as they are.
  constexpr int64_t leastWeights = 4096;
  plan::KernelOps ops(kernel);
  ElementsAttr weights = getWeights(kernel, GemmProblem(ops));
  if (!weights || !weights.getElementType().isF32() ||
      weights.getNumElements() < leastWeights)
    return;
  ArrayRef<char> bytes = nn::getBytes(weights);
  Builder b(kernel);
  Type type;
  if (keepsAll(bytes, [](float x) -> float {
        return static_cast<int8_t>(std::clamp<float>(x, INT8_MIN, INT8_MAX));
      }))
    type = b.getI8Type();
  else if ((target.has("f16c") || target.has("neon")) &&
           keepsAll(bytes,
                    [](float x) -> float { return static_cast<_Float16>(x); }))
    type = b.getF16Type();
  else if (keepsAll(bytes, nn::roundToBFloat16))
    type = b.getBF16Type();
  if (type)
    ops.anchor->setAttr(plan::storageAttrName, TypeAttr::get(type));
}

void cpu::checkPairBounds(plan::KernelOp kernel) {
  // An input is at most 255.
  constexpr int mostSum = INT16_MAX / UINT8_MAX;
  plan::KernelOps ops(kernel);
  GemmProblem p(ops);
  ElementsAttr weights = getWeights(kernel, p);
  if (!weights || weights.getElementType().isUnsignedInteger() ||
      weights.empty())
    return;
  ArrayRef<char> bytes = nn::getBytes(weights);
  int64_t depth = p.depth.getConstantTerm(), length = depth * p.taps,
          columns = std::ssize(bytes) / length;
  auto read = [&](int64_t column, int64_t k) {
    return std::abs(static_cast<int8_t>(
        bytes[p.isConv ? (column * depth + k % depth) * p.taps + k / depth
                       : k * columns + column]));
  };
  for (int64_t k = 0; k + 1 < length; k += 2)
    for (int64_t column = 0; column < columns; ++column)
      if (read(column, k) + read(column, k + 1) > mostSum)
        return;
  ops.anchor->setAttr(plan::boundedAttrName,
                      UnitAttr::get(kernel.getContext()));
}
