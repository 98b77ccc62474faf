// CRC-32C by tables, and by the SSE 4.2 instruction.
//
// A remainder is a polynomial over GF(2) with x^0 in its top bit.

#include "tenon/Format/Checksum.h"

#include <array>
#include <bit>
#include <cstring>

#ifdef __x86_64__
#include <cpuid.h>
#include <nmmintrin.h>
#endif

namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint32_t timesX(uint32_t value) {
  constexpr uint32_t polynomial = 0x82F63B78;
  return (value >> 1) ^ ((value & 1) ? polynomial : 0);
}

/// Nearly every x86 processor has the instruction, so there the runtime library
/// does without the 7 KiB of tables for taking 8 bytes at a time.
#ifdef __x86_64__
constexpr size_t slices = 1;
#else
constexpr size_t slices = 8;
#endif

/// tables[n][b] is the remainder of byte b with n zero bytes after it.
constexpr auto tables = [] {
  std::array<std::array<uint32_t, 256>, slices> result{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t value = byte;
    for (auto &table : result) {
      for (int bit = 0; bit < 8; ++bit)
        value = timesX(value);
      table[byte] = value;
    }
  }
  return result;
}();

uint64_t loadWord(std::string_view bytes, size_t offset = 0) {
  uint64_t word = 0;
  std::memcpy(&word, &bytes[offset], sizeof word);
  return word;
}

#ifdef __x86_64__

constexpr uint32_t multiply(uint32_t left, uint32_t right) {
  uint32_t product = 0;
  for (; left; left <<= 1, right = timesX(right))
    product ^= (left >> 31) ? right : 0;
  return product;
}

/// Long enough that joining the lanes costs about 1% of the time.
constexpr size_t laneBytes = size_t{1} << 15;

/// x^(8 * laneBytes), which moves a remainder past one lane.
constexpr uint32_t laneShift = [] {
  uint32_t power = 1U << (31 - 8);
  for (size_t bytes = 1; bytes < laneBytes; bytes *= 2)
    power = multiply(power, power);
  return power;
}();

/// `__builtin_cpu_supports` would add 5 KiB to the runtime library.
const bool hasInstruction = [] {
  unsigned a = 0, b = 0, c = 0, d = 0;
  return __get_cpuid(1, &a, &b, &c, &d) && (c & bit_SSE4_2);
}();

/// The instruction takes three cycles but can start every cycle, so three
/// lanes run side by side.
__attribute__((target("sse4.2"))) uint32_t
crc32cHardware(std::string_view bytes, uint32_t previous) {
  uint64_t crc = ~previous;
  for (; bytes.size() >= 3 * laneBytes; bytes.remove_prefix(3 * laneBytes)) {
    uint64_t second = 0, third = 0;
    for (size_t i = 0; i < laneBytes; i += 8) {
      crc = _mm_crc32_u64(crc, loadWord(bytes, i));
      second = _mm_crc32_u64(second, loadWord(bytes, i + laneBytes));
      third = _mm_crc32_u64(third, loadWord(bytes, i + 2 * laneBytes));
    }
    crc = multiply(multiply(crc, laneShift) ^ second, laneShift) ^ third;
  }
  for (; bytes.size() >= 8; bytes.remove_prefix(8))
    crc = _mm_crc32_u64(crc, loadWord(bytes));
  return tenon::crc32cPortable(bytes, ~static_cast<uint32_t>(crc));
}

#endif

} // namespace

uint32_t tenon::crc32cPortable(std::string_view bytes, uint32_t previous) {
  uint32_t crc = ~previous;
  for (; slices == 8 && bytes.size() >= 8; bytes.remove_prefix(8)) {
    uint64_t word = loadWord(bytes) ^ crc;
    crc = 0;
    for (size_t i = 0; i < slices; ++i)
      crc ^= tables[slices - 1 - i][(word >> (8 * i)) & 0xFF];
  }
  for (char byte : bytes)
    crc = (crc >> 8) ^ tables[0][(crc ^ static_cast<uint8_t>(byte)) & 0xFF];
  return ~crc;
}

uint32_t tenon::crc32c(std::string_view bytes, uint32_t previous) {
#ifdef __x86_64__
  if (hasInstruction)
    return crc32cHardware(bytes, previous);
#endif
  return crc32cPortable(bytes, previous);
}
