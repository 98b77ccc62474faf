// The protobuf wire format.

#ifndef TENON_LIB_TENSORIO_WIRE_H
#define TENON_LIB_TENSORIO_WIRE_H

#include "Formats.h"

namespace tenon::tensorio {

enum Wire : uint8_t { Varint = 0, Fixed64 = 1, Delimited = 2, Fixed32 = 5 };

/// After an error, it is at its end and gives zeros.
struct WireReader {
  std::string_view rest;
  bool failed = false;

  void fail() { *this = {{}, true}; }

  std::string_view take(uint64_t size) {
    if (size > rest.size()) {
      fail();
      return {};
    }
    return std::exchange(rest, rest.substr(size)).substr(0, size);
  }

  uint64_t takeNumber(uint64_t wire) {
    if (wire == Fixed32 || wire == Fixed64)
      return readNumber(take(wire == Fixed32 ? 4 : 8), 0, 8);
    uint64_t value = 0;
    for (int shift = 0; wire == Varint && shift < 64; shift += 7) {
      uint64_t byte = readNumber(take(1), 0, 1);
      value |= (byte & 0x7F) << shift;
      if (byte < 0x80)
        return value;
    }
    fail();
    return 0;
  }
};

/// A field whose value, or whose length, is `value`.
inline std::string encodeField(uint8_t field, Wire wire, uint64_t value) {
  std::string bytes(1, static_cast<char>(field << 3 | wire));
  for (; value >= 0x80; value >>= 7)
    bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

} // namespace tenon::tensorio

#endif // TENON_LIB_TENSORIO_WIRE_H
