// What the fusions that make new weights need to know of the old ones.

#ifndef TENON_LIB_TRANSFORMS_WEIGHTS_H
#define TENON_LIB_TRANSFORMS_WEIGHTS_H

#include "Rewriting.h"

namespace tenon {

/// The elements of a float32 or float64 constant, and none for any other value.
SmallVector<double> readFloats(Value value);

/// A constant of float32 or float64, and of a static shape.
Value makeFloats(nn::GraphBuilder &graph, ArrayRef<nn::Extent> shape,
                 Type element, ArrayRef<double> values);

/// Whether `value` is a float32 or float64 constant, or is what earlier fusions
/// have made of some, which constant folding will evaluate.
bool isWeight(Value value);

/// Whether `weights` are a constant that looks learned, or what moves and
/// earlier fusions have made of one. A layer with other weights may be exact,
/// as one is that subtracts a mean, and would cancel if they were rounded anew.
bool areLearned(Value weights);
constexpr const char *designedReason = "the weights do not look learned";

/// Whether the shapes of `product` are known, and its right side is one matrix
/// of weights.
bool hasWeightMatrix(nn::MatMulOp product);

/// The largest magnitude in `values`, where NaN counts as infinity.
double boundMagnitude(ArrayRef<double> values);

/// The same for a weight, perhaps too high. It is not finite for other values.
double boundMagnitude(Value value);

/// The least that a fusion may make of the largest weight, which leaves room
/// for much smaller ones above the subnormal numbers.
constexpr double leastWeight = 0x1p-60;

/// The largest finite element that a float32 or float64 tensor can hold.
double getLargestFloat(Value tensor);

/// What a batch norm multiplies each channel by. None unless all its parameters
/// are constant.
SmallVector<double> getFactors(nn::BatchNormOp norm);

/// Whether `value` is soon rounded to an integer, which an error in its last
/// bit could change by 1. Quantization and resizing compute that way.
bool isRoundedSoon(Value value, int steps = 4);

} // namespace tenon

#endif // TENON_LIB_TRANSFORMS_WEIGHTS_H
