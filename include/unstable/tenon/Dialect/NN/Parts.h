// How a model's signature holds sequences, optionals and strings.

#ifndef TENON_DIALECT_NN_PARTS_H
#define TENON_DIALECT_NN_PARTS_H

#include "tenon/Dialect/NN/NN.h"

namespace tenon::nn {

/// On an argument or result of `@main` that is no tensor of the source model's,
/// the name of its TenonPart: "presence", "shapes", "elements" or "strings".
constexpr StringLiteral partAttrName = NNDialect::PartAttrHelper::getNameStr();

} // namespace tenon::nn

#endif // TENON_DIALECT_NN_PARTS_H
