// Facts about element types and shapes, for code that cannot use MLIR's types.

#ifndef TENON_SUPPORT_DATATYPES_H
#define TENON_SUPPORT_DATATYPES_H

#include "tenon/Support/DataTypeTable.h"
#include "tenon/Support/Result.h"

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tenon {

/// Returns null if the name is unknown.
inline const DataTypeInfo *findDataType(std::string_view name) {
  for (const DataTypeInfo &info : dataTypeTable)
    if (info.name == name)
      return &info;
  return nullptr;
}

/// Returns nothing where countTensorBytes fails.
inline std::optional<size_t> tensorByteSize(std::span<const int64_t> shape,
                                            size_t elementBytes) {
  int64_t bytes = countTensorBytes(shape.data(), shape.size(), elementBytes);
  if (bytes < 0)
    return std::nullopt;
  return bytes;
}

/// The bytes that ONNX's files need for `size` bytes of elements in memory.
inline size_t packedSize(size_t size, const DataTypeInfo &type) {
  return (size + type.packing - 1) / type.packing;
}

/// Gives each of `count` packed elements a byte. The first has the lowest bits.
inline std::vector<char> unpackElements(std::span<const char> packed,
                                        size_t count,
                                        const DataTypeInfo &type) {
  size_t bits = 8 / type.packing;
  std::vector<char> elements(count);
  for (size_t i = 0; i < count; ++i)
    elements[i] = static_cast<char>(packed[i * bits / 8] >> (i * bits % 8) &
                                    ((1 << bits) - 1));
  return elements;
}

/// What printExtents prints.
inline std::string formatExtents(std::span<const int64_t> shape,
                                 const char *const *symbols = nullptr) {
  std::string text;
  printExtents(shape.data(), shape.size(), symbols,
               [&](auto part) { text += joinText(part); });
  return text;
}

} // namespace tenon

#endif // TENON_SUPPORT_DATATYPES_H
