// CRC-32C, the checksum of .tenon files.

#ifndef TENON_FORMAT_CHECKSUM_H
#define TENON_FORMAT_CHECKSUM_H

#include <cstdint>
#include <string_view>

namespace tenon {

/// To continue a checksum, pass that of the bytes before as `previous`.
uint32_t crc32c(std::string_view bytes, uint32_t previous = 0);

/// The same value, computed without the processor's instruction for it.
uint32_t crc32cPortable(std::string_view bytes, uint32_t previous = 0);

} // namespace tenon

#endif // TENON_FORMAT_CHECKSUM_H
