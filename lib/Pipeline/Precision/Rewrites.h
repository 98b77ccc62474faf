// Builds a layer anew with narrower arithmetic or narrower weights.

#ifndef TENON_LIB_PIPELINE_PRECISION_REWRITES_H
#define TENON_LIB_PIPELINE_PRECISION_REWRITES_H

#include "Machine.h"

namespace tenon::lowering {

/// Whether a layer has a form in `precision`, and is not too small to gain from
/// it.
bool canLower(const Layer &layer, Precision precision, const InputRange &range);

/// The layer's result, computed as `choice` says. Null after an error.
Value buildLayer(nn::GraphBuilder &graph, const Layer &layer,
                 const LayerChoice &choice, const Machine &machine);

/// Rounds a column to multiples of a scale, which it returns. With
/// `boundsPairs`, the magnitudes of neighbouring values add up to at most 128.
float quantizeColumn(MutableArrayRef<float> column, bool boundsPairs = false);

enum class WeightType : uint8_t { Float32, Float16, Int8, Int4 };

/// Rounds the weights of the layers and the embedding tables. With
/// `roundsInputs`, a matmul with 4-bit weights also rounds its input to int8.
LogicalResult narrowWeights(ModuleOp module, WeightType type,
                            bool roundsInputs);

} // namespace tenon::lowering

#endif // TENON_LIB_PIPELINE_PRECISION_REWRITES_H
