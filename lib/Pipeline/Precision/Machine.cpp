// The cost model. Its figures for AVX2 are measured, and the others follow from
// the instructions' widths.

#include "Machine.h"

using namespace tenon;
using namespace tenon::lowering;

Machine::Machine(const cpu::Target *target) {
  if (!target)
    return;
  // A core streams about 8 bytes in a cycle, and has two FMA units.
  byteTime = static_cast<double>(2 * target->lanes) / 8;
  hasWinograd = true;
  bool hasVNNI = target->has("avx512vnni") || target->has("avxvnni");
  boundsPairs = target->has("avx2") && !hasVNNI;
  double int16 = hasVNNI       ? 1.9
                 : boundsPairs ? 1.45
                               : 1,
         bfloat16 = target->has("avx512bf16") || target->has("bf16") ? 1.8 : 1,
         int8 = target->has("i8mm")                 ? 6
                : hasVNNI || target->has("dotprod") ? 3.5
                : boundsPairs                       ? 1.9
                                                    : 1;
  speeds = {target->hasIdleAdders ? 1.05 : 1, int16, bfloat16, int8};
}

double lowering::countRows(const Layer &layer,
                           std::optional<int64_t> measured) {
  constexpr int64_t typical = 32;
  if (measured)
    return static_cast<double>(*measured);
  double rows = 1;
  for (auto [axis, extent] :
       llvm::enumerate(nn::getShape(layer.op->getResult(0))))
    if (axis != layer.getChannelAxis())
      rows *=
          static_cast<double>(extent.getStatic().value_or(axis ? typical : 1));
  return rows;
}

bool Machine::usesWinograd(const Layer &layer) const {
  constexpr int64_t leastChannels = 16;
  auto conv = dyn_cast<nn::ConvOp>(layer.op);
  return conv && hasWinograd && layer.groups == 1 &&
         conv.getStrides() == ArrayRef<int64_t>{1, 1} &&
         conv.getDilations() == conv.getStrides() &&
         nn::getShape(conv.getWeights()).back() == 3 && layer.taps == 9 &&
         std::min(layer.depth, layer.columns) >= leastChannels;
}

double Machine::estimate(const Layer &layer, Precision precision,
                         std::optional<int64_t> measured) const {
  double rows = countRows(layer, measured),
         weights = static_cast<double>(layer.countWeights()),
         outputs = rows * static_cast<double>(layer.columns),
         inputs = rows * static_cast<double>(layer.groups * layer.depth),
         patches = inputs * static_cast<double>(layer.taps);
  // It waits for its loads, and gains only by its smaller input.
  constexpr double depthwiseTime = 3, depthwiseGain = 1.1;
  if (layer.isDepthwise())
    return rows * weights * depthwiseTime /
           (precision == Precision::Int8 ? depthwiseGain : 1);

  // By `Precision`: a weight's bytes, and the time to stage an element of a
  // row, to finish an output, and to quantize an input in a pass of its own.
  struct Costs {
    double bytes, staging, finishing, quantizing;
  };
  constexpr Costs table[] = {
      {4, 0, 2, 0}, {2, 9, 4, 0}, {2, 4, 2, 0}, {1, 1, 6, 6}};
  Costs costs = table[static_cast<size_t>(precision)];
  double speed = speeds[static_cast<size_t>(precision)];
  // Its transforms leave Winograd's algorithm half of its fourfold gain.
  if (precision == Precision::Float32 && usesWinograd(layer)) {
    speed = rows >= 400 ? 2.4 : rows >= 100 ? 1.9 : 1.3;
    costs.bytes *= 16.0 / 9;
  }
  // A matmul also finds the range of each row.
  if (!layer.isConv())
    costs.quantizing *= 2;
  return std::max(rows * weights / speed, weights * costs.bytes * byteTime) +
         patches * costs.staging + outputs * costs.finishing +
         inputs * costs.quantizing;
}
