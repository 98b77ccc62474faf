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

/// The bytes that `size` bytes in memory take if each keeps only `bits` bits.
inline size_t packedSize(size_t size, size_t bits) {
  return size / 8 * bits + (size % 8 * bits + 7) / 8;
}

/// The bits that a TensorProto keeps of each byte, in raw data or in a list.
/// In a list, elements that could straddle two bytes take an entry each.
inline size_t getStoredBits(const DataTypeInfo &type, bool isRaw) {
  return isRaw || 8 % type.packedBits == 0 ? type.packedBits : 8;
}

inline char getLowBits(unsigned bits, const DataTypeInfo &type) {
  return static_cast<char>(bits & ((1U << type.packedBits) - 1));
}

/// Gives each of `count` elements a byte. They lie `stride` bits apart in
/// `packed`, and the first has the lowest bits.
inline std::vector<char> unpackElements(std::span<const char> packed,
                                        size_t count, size_t stride,
                                        const DataTypeInfo &type) {
  std::vector<char> elements(count);
  for (size_t i = 0; i < count; ++i) {
    size_t first = i * stride, last = first + stride - 1;
    unsigned pair = static_cast<uint8_t>(packed[first / 8]) |
                    static_cast<uint8_t>(packed[last / 8]) << 8;
    elements[i] = getLowBits(pair >> first % 8, type);
  }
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
