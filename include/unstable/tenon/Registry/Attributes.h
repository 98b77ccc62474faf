// The attributes of nodes and custom ops, as plugins and files hold them.

#ifndef TENON_REGISTRY_ATTRIBUTES_H
#define TENON_REGISTRY_ATTRIBUTES_H

#include "mlir/IR/Attributes.h"
#include "tenon/Format/Attribute.h"
#include "tenon/Plugin/Interface.h"
#include "tenon/Support/LLVM.h"

#include <optional>

namespace tenon {

/// Gives nothing for a kind that the plugin interface lacks, and for extents,
/// which mean nothing outside the compiler.
std::optional<PlainAttribute> toPlainAttribute(NamedAttribute attribute);

/// The reverse, from the C interface's form. Gives null for extents, and for a
/// value that is not valid.
Attribute fromPluginAttribute(MLIRContext *context,
                              const TenonAttribute &attribute);

} // namespace tenon

#endif // TENON_REGISTRY_ATTRIBUTES_H
