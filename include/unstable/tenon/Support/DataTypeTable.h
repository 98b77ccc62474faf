// The part of DataTypes.h that needs no C++ library, for the runtime's core.

#ifndef TENON_SUPPORT_DATATYPETABLE_H
#define TENON_SUPPORT_DATATYPETABLE_H

#include "tenon/Runtime.h"

namespace tenon {

struct DataTypeInfo {
  TenonDataType type;
  /// NumPy's name, or else ONNX's.
  const char *name;
  /// NumPy's kind: 'b', 'i', 'u' or 'f', or 0 if NumPy lacks the type.
  char kind;
  size_t bytes;
  /// The bits that ONNX's files keep of each byte. In memory none are packed.
  size_t packedBits = 8;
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
    {TENON_FLOAT6E2M3, "float6e2m3", 0, 1, 6},
    {TENON_FLOAT6E3M2, "float6e3m2", 0, 1, 6},
    {TENON_FLOAT4E2M1, "float4e2m1", 0, 1, 4},
    {TENON_UINT4, "uint4", 0, 1, 4},
    {TENON_INT4, "int4", 0, 1, 4},
    {TENON_UINT2, "uint2", 0, 1, 2},
    {TENON_INT2, "int2", 0, 1, 2}};

/// Returns null if the type is unknown.
inline const DataTypeInfo *findDataType(int64_t type) {
  for (const DataTypeInfo &info : dataTypeTable)
    if (info.type == type)
      return &info;
  return nullptr;
}

/// Returns -1 if an extent is negative, or if the product of the nonzero ones,
/// which bounds the strides, overflows.
inline int64_t countTensorBytes(const int64_t *shape, size_t rank,
                                size_t elementBytes) {
  auto bytes = static_cast<int64_t>(elementBytes);
  bool empty = false;
  for (size_t i = 0; i < rank; ++i) {
    if (shape[i] == 0)
      empty = true;
    else if (shape[i] < 0 || __builtin_mul_overflow(bytes, shape[i], &bytes))
      return -1;
  }
  return empty ? 0 : bytes;
}

/// Calls `print` with each string and number of "1x3x224x224" or "scalar". A
/// negative extent is shown as its entry in `symbols`, if there are any.
void printExtents(const int64_t *shape, size_t rank, const char *const *symbols,
                  auto print) {
  if (rank == 0)
    print("scalar");
  // "batchx3" would be hard to read.
  const char *separator = "x";
  for (size_t i = 0; i < rank; ++i)
    if (shape[i] < 0)
      separator = " x ";
  for (size_t i = 0; i < rank; ++i) {
    print(i ? separator : "");
    if (shape[i] < 0 && symbols)
      print(*symbols[i] ? symbols[i] : "?");
    else
      print(shape[i]);
  }
}

} // namespace tenon

#endif // TENON_SUPPORT_DATATYPETABLE_H
