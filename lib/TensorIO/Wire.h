// The protobuf wire format.

#ifndef TENON_LIB_TENSORIO_WIRE_H
#define TENON_LIB_TENSORIO_WIRE_H

#include "Formats.h"

#include <map>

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

/// The fields of a message by their numbers, each with all of its occurrences.
struct WireMessage {
  /// `getEncoding` tells how a field's numbers are encoded, packed or not, or
  /// gives Delimited for a field that holds bytes or is unknown.
  static std::optional<WireMessage> parse(std::string_view bytes,
                                          Wire (*getEncoding)(uint64_t)) {
    WireMessage message;
    WireReader reader{bytes};
    while (!reader.rest.empty()) {
      uint64_t tag = reader.takeNumber(Varint), field = tag >> 3,
               wire = tag & 7;
      Wire encoding = getEncoding(field);
      if (field == 0)
        return std::nullopt;
      if (wire != Delimited) {
        uint64_t number = reader.takeNumber(wire);
        if (wire == encoding || encoding == Delimited)
          message.numbers[field].push_back(number);
        continue;
      }
      WireReader payload{reader.take(reader.takeNumber(Varint))};
      if (encoding == Delimited) {
        message.payloads[field].push_back(payload.rest);
        continue;
      }
      std::vector<uint64_t> &packed = message.numbers[field];
      while (!payload.rest.empty())
        packed.push_back(payload.takeNumber(encoding));
      if (payload.failed)
        return std::nullopt;
    }
    if (reader.failed)
      return std::nullopt;
    return message;
  }

  /// A field that is not repeated takes its last value.
  uint64_t scalar(uint64_t field) {
    return numbers[field].empty() ? 0 : numbers[field].back();
  }

  std::map<uint64_t, std::vector<uint64_t>> numbers;
  std::map<uint64_t, std::vector<std::string_view>> payloads;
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
