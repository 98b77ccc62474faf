// What a library says of its model: to its host, and to its user.

#ifndef TENON_LIB_STANDALONE_DESCRIBE_H
#define TENON_LIB_STANDALONE_DESCRIBE_H

#include "DataObject.h"

namespace tenon::standalone {

/// What the code of executable `index` calls `tenon_init` or `tenon_main`.
inline std::string getEntryName(std::string_view prefix, std::string_view entry,
                                size_t index) {
  return joinText(prefix, "_", entry, index);
}

/// Adds the Description and the weights, and returns the former.
DataObject::Address describe(const CompiledModel &model,
                             std::string_view prefix, DataObject &object);

/// As in the Description.
size_t getRunBytes(const CompiledModel &model);
size_t getScratchBytes(const CompiledModel &model);
size_t getCustomBytes(const CompiledModel &model);

/// "1x3x224x224" or "batch x 3".
std::string formatShape(const TensorSignature &tensor);

std::string printHeader(const CompiledModel &model, const std::string &prefix);

} // namespace tenon::standalone

#endif // TENON_LIB_STANDALONE_DESCRIBE_H
