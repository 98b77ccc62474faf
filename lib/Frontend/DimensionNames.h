// The names of a model's dimensions are hints.

#ifndef TENON_LIB_FRONTEND_DIMENSIONNAMES_H
#define TENON_LIB_FRONTEND_DIMENSIONNAMES_H

#include "SourceGraph.h"

namespace tenon {

/// As `importGraph`, but input dimensions of one name are equal only if an op
/// needs them to be. Names that the request gives are taken at their word.
OwningOpRef<ModuleOp> importWithNamesAsHints(MLIRContext &context,
                                             const SourceGraph &graph,
                                             const ImportRequest &request);

} // namespace tenon

#endif // TENON_LIB_FRONTEND_DIMENSIONNAMES_H
