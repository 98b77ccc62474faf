// Facts about element types and shapes, for code that cannot use MLIR's types.

#ifndef TENON_SUPPORT_DATATYPES_H
#define TENON_SUPPORT_DATATYPES_H

#include "tenon/Runtime.h"

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tenon {

struct DataTypeInfo {
  TenonDataType type;
  /// NumPy's name, or else ONNX's.
  const char *name;
  /// NumPy's kind: 'b', 'i', 'u' or 'f', or 0 if NumPy lacks the type.
  char kind;
  size_t bytes;
  /// How many elements share a byte in ONNX's files. In memory none do.
  size_t packing = 1;
};

inline constexpr DataTypeInfo dataTypeTable[] = {
    {TENON_FLOAT32, "float32", 'f', 4},
    {TENON_UINT8, "uint8", 'u', 1},
    {TENON_INT8, "int8", 'i', 1},
    {TENON_UINT16, "uint16", 'u', 2},
    {TENON_INT16, "int16", 'i', 2},
    {TENON_INT32, "int32", 'i', 4},
    {TENON_INT64, "int64", 'i', 8},
    {TENON_BOOL, "bool", 'b', 1},
    {TENON_FLOAT16, "float16", 'f', 2},
    {TENON_FLOAT64, "float64", 'f', 8},
    {TENON_UINT32, "uint32", 'u', 4},
    {TENON_UINT64, "uint64", 'u', 8},
    {TENON_BFLOAT16, "bfloat16", 0, 2},
    {TENON_FLOAT8E4M3FN, "float8e4m3fn", 0, 1},
    {TENON_FLOAT8E4M3FNUZ, "float8e4m3fnuz", 0, 1},
    {TENON_FLOAT8E5M2, "float8e5m2", 0, 1},
    {TENON_FLOAT8E5M2FNUZ, "float8e5m2fnuz", 0, 1},
    {TENON_FLOAT8E8M0, "float8e8m0", 0, 1},
    {TENON_FLOAT4E2M1, "float4e2m1", 0, 1, 2},
    {TENON_UINT4, "uint4", 0, 1, 2},
    {TENON_INT4, "int4", 0, 1, 2},
    {TENON_UINT2, "uint2", 0, 1, 4},
    {TENON_INT2, "int2", 0, 1, 4}};

/// Returns null if the type is unknown.
inline const DataTypeInfo *findDataType(int64_t type) {
  for (const DataTypeInfo &info : dataTypeTable)
    if (info.type == type)
      return &info;
  return nullptr;
}

/// Returns null if the name is unknown.
inline const DataTypeInfo *findDataType(std::string_view name) {
  for (const DataTypeInfo &info : dataTypeTable)
    if (info.name == name)
      return &info;
  return nullptr;
}

/// Returns nothing if an extent is negative, or if the product of the nonzero
/// ones, which bounds the strides, overflows.
inline std::optional<size_t> tensorByteSize(std::span<const int64_t> shape,
                                            size_t elementBytes) {
  auto bytes = static_cast<int64_t>(elementBytes);
  bool empty = false;
  for (int64_t extent : shape) {
    if (extent == 0)
      empty = true;
    else if (extent < 0 || __builtin_mul_overflow(bytes, extent, &bytes))
      return std::nullopt;
  }
  return empty ? 0 : bytes;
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

/// "1x3x224x224" or "scalar". A negative extent is shown as its entry in
/// `symbols`, if there are any.
inline std::string formatExtents(std::span<const int64_t> shape,
                                 const char *const *symbols = nullptr) {
  std::string text = shape.empty() ? "scalar" : "";
  // "batchx3" would be hard to read.
  const char *separator = "x";
  for (int64_t extent : shape)
    if (extent < 0)
      separator = " x ";
  for (size_t i = 0; i < shape.size(); ++i) {
    text += i ? separator : "";
    if (shape[i] < 0 && symbols)
      text += *symbols[i] ? symbols[i] : "?";
    else
      text += std::to_string(shape[i]);
  }
  return text;
}

} // namespace tenon

#endif // TENON_SUPPORT_DATATYPES_H
