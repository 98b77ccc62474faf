// The text in which a choice of precisions is stored, and edited.

#ifndef TENON_LIB_PIPELINE_PRECISION_CHOICEFILE_H
#define TENON_LIB_PIPELINE_PRECISION_CHOICEFILE_H

#include "Layers.h"

namespace tenon::lowering {

std::string printChoices(ArrayRef<Layer> layers, const Choices &choices);

/// Changes the choices of the layers that `text` names.
Result<> parseChoices(StringRef text, ArrayRef<Layer> layers, Choices &choices);

} // namespace tenon::lowering

#endif // TENON_LIB_PIPELINE_PRECISION_CHOICEFILE_H
