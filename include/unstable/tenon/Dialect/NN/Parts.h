// How a model's signature holds sequences, optionals and strings.

#ifndef TENON_DIALECT_NN_PARTS_H
#define TENON_DIALECT_NN_PARTS_H

#include "llvm/ADT/StringRef.h"

namespace tenon::nn {

/// On an argument or result of `@main` that is no tensor of the source model's,
/// the name of its TenonPart: "presence", "shapes", "elements" or "strings".
constexpr llvm::StringLiteral partAttrName = "nn.part";

} // namespace tenon::nn

#endif // TENON_DIALECT_NN_PARTS_H
