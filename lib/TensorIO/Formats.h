// The readers and writers of each tensor format.

#ifndef TENON_LIB_TENSORIO_FORMATS_H
#define TENON_LIB_TENSORIO_FORMATS_H

#include "tenon/Support/DataTypes.h"
#include "tenon/TensorIO/TensorIO.h"

#include <cstring>

namespace tenon::tensorio {

inline constexpr std::string_view npyMagic = "\x93NUMPY";
/// NumPy's own limit.
inline constexpr size_t maxFileRank = 64;
/// For all the compressed members of an archive together.
inline constexpr uint64_t maxInflatedBytes = uint64_t{8} << 30;

inline Failure tooManyAxes() {
  return Failure("the tensor has more than ", maxFileRank, " axes");
}

Result<HostTensor> readNpy(std::string_view bytes);
Result<std::vector<HostTensor>> readNpz(std::string_view bytes);
Result<HostTensor> readTensorProto(std::string_view bytes);

/// What comes before the elements in each format.
Result<std::string> npyHeader(const DataTypeInfo &type,
                              std::span<const int64_t> shape);
std::string tensorProtoHeader(const DataTypeInfo &type,
                              std::span<const int64_t> shape,
                              std::string_view name, size_t dataBytes);

/// The little-endian number of up to 8 bytes at `offset`. Bytes past the end
/// count as zeros.
inline uint64_t readNumber(std::string_view bytes, size_t offset,
                           size_t width) {
  uint64_t value = 0;
  if (offset < bytes.size())
    std::memcpy(&value, &bytes[offset], std::min(width, bytes.size() - offset));
  return value;
}

} // namespace tenon::tensorio

#endif // TENON_LIB_TENSORIO_FORMATS_H
