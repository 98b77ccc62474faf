// What each PTX instruction does.

#include "Machine.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

using namespace mock;

namespace {
/// Such as `.s32`. The kind is `b`, `u`, `s`, `f`, or `p` for a predicate.
struct Type {
  char kind = 0;
  unsigned bits = 0;

  /// A register's value, extended to 64 bits as its kind asks.
  uint64_t extend(uint64_t x) const {
    unsigned unused = 64 - bits;
    return kind == 's' ? static_cast<int64_t>(x << unused) >> unused
                       : x << unused >> unused;
  }
  /// Wide enough that signed and unsigned numbers behave alike.
  __int128 read(uint64_t x) const {
    return kind == 's' ? __int128(static_cast<int64_t>(extend(x))) : extend(x);
  }
};

class Decoder {
public:
  Decoder(const Statement &statement, Memory &memory);
  Action decode();

private:
  bool has(const char *word) const {
    return std::ranges::find(s.words, word) != s.words.end();
  }
  /// The first operand becomes `function` of the next three.
  template <typename Function>
  Action each(Function function) const;

  Action access() const;
  Action move() const;
  Action convert() const;
  Action compare() const;
  template <typename Real>
  Action calculate() const;
  Action calculateIntegers() const;
  Action shuffleBits() const;
  Action multiplyMatrices() const;

  const Statement &s;
  const std::string &name;
  Memory &memory;
  /// The first and the last type in the instruction's name.
  Type type, source;
};
} // namespace

template <typename Real>
static Real toReal(uint64_t x) {
  Real real;
  std::memcpy(&real, &x, sizeof real);
  return real;
}

template <typename Real>
static uint64_t toBits(Real real) {
  uint64_t x = 0;
  std::memcpy(&x, &real, sizeof real);
  return x;
}

static double readReal(Type type, uint64_t x) {
  return type.bits == 16   ? static_cast<float>(toReal<_Float16>(x))
         : type.bits == 32 ? toReal<float>(x)
                           : toReal<double>(x);
}

template <typename Number>
static uint64_t writeReal(Type type, Number x) {
  return type.bits == 16 ? toBits(static_cast<_Float16>(static_cast<float>(x)))
         : type.bits == 32 ? toBits(static_cast<float>(x))
                           : toBits(static_cast<double>(x));
}

Decoder::Decoder(const Statement &statement, Memory &memory)
    : s(statement), name(s.words[0]), memory(memory) {
  for (const std::string &word : s.words) {
    if (word == "pred")
      source = {'p', 1};
    else if (std::strchr("busf", word[0]) && std::isdigit(word[1]))
      source = {word[0], static_cast<unsigned>(std::stoul(word.substr(1)))};
    if (!type.kind)
      type = source;
  }
}

template <typename Function>
Action Decoder::each(Function function) const {
  std::array<Register, 4> r;
  for (size_t i = 0; i < r.size(); ++i)
    r[i] = s.operands[std::min(i, s.operands.size() - 1)][0];
  return [=](Threads threads) {
    for (uint32_t t : threads)
      r[0][t] = function(r[1][t], r[2][t], r[3][t]);
  };
}

/// An action whose result is an expression of the operands `a`, `b` and `c`.
#define EACH(...)                                                              \
  each([=, type = type, source = source](uint64_t a, uint64_t b,               \
                                         uint64_t c) -> uint64_t {             \
    (void)type, (void)source;                                                  \
    return __VA_ARGS__;                                                        \
  })

Action Decoder::access() const {
  bool writes = name == "st", isShared = has("shared");
  if (!isShared && !has("global"))
    return nullptr;
  std::vector<Register> values = s.operands[writes];
  Register base = s.operands[!writes][0];
  size_t size = type.bits / 8, total = size * values.size();
  if (isShared)
    memory.expectShared(total);
  return
      [=, &memory = memory, type = type, offset = s.offset](Threads threads) {
        for (uint32_t t : threads) {
          uint64_t address = base[t] + offset;
          char *place = isShared ? memory.getShared(address, total, t, writes)
                                 : memory.getGlobal(address, total);
          for (Register value : values) {
            uint64_t loaded = 0;
            if (writes)
              std::memcpy(place, &value[t], size);
            else if (size == 4) // A constant size is much quicker to copy.
              std::memcpy(&loaded, place, 4);
            else
              std::memcpy(&loaded, place, size);
            if (!writes)
              value[t] = type.extend(loaded);
            place += size;
          }
        }
      };
}

/// Either side may be a list, whose first register has the lowest bits.
Action Decoder::move() const {
  std::vector<Register> to = s.operands[0], from = s.operands[1];
  if (to.size() == 1 && from.size() == 1)
    return EACH(type.extend(a));
  Type piece{'b', static_cast<unsigned>(type.bits / from.size())};
  return [=, step = type.bits / to.size()](Threads threads) {
    for (uint32_t t : threads) {
      uint64_t whole = 0;
      for (size_t i = 0; i < from.size(); ++i)
        whole |= piece.extend(from[i][t]) << (i * piece.bits);
      for (size_t i = 0; i < to.size(); ++i)
        to[i][t] = whole >> (i * step);
    }
  };
}

Action Decoder::convert() const {
  if (has("f16x2"))
    return EACH(writeReal(type, toReal<float>(a)) << 16 |
                writeReal(type, toReal<float>(b)));
  if (source.kind != 'f')
    return EACH(type.kind == 'f' ? writeReal(type, source.read(a))
                                 : type.extend(source.extend(a)));
  double (*round)(double) = [](double x) { return x; };
  if (has("rni"))
    round = std::nearbyint;
  else if (has("rzi"))
    round = std::trunc;
  else if (has("rmi"))
    round = std::floor;
  else if (has("rpi"))
    round = std::ceil;
  if (type.kind == 'f')
    return EACH(writeReal(type, round(readReal(source, a))));
  // A float that is out of range saturates.
  __int128 end = __int128(1) << (type.bits - (type.kind == 's'));
  __int128 lowest = type.kind == 's' ? -end : 0;
  return each([=, source = source](uint64_t a, uint64_t, uint64_t) -> uint64_t {
    double x = round(readReal(source, a));
    return std::isnan(x) ? 0
                         : std::clamp(__int128(std::clamp(x, -0x1p65, 0x1p65)),
                                      lowest, end - 1);
  });
}

Action Decoder::compare() const {
  // The outcomes for which a comparison holds.
  enum : uint8_t { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };
  static const std::map<std::string, int> ordered = {
      {"eq", Equal},     {"ne", Less | Greater},
      {"lt", Less},      {"le", Less | Equal},
      {"gt", Greater},   {"ge", Greater | Equal},
      {"lo", Less},      {"ls", Less | Equal},
      {"hi", Greater},   {"hs", Greater | Equal},
      {"na", Unordered}, {"nu", Less | Equal | Greater}};
  const std::string &word = s.words[1];
  int outcomes =
      ordered.at(word.substr(0, 2)) | (word.ends_with('u') ? Unordered : 0);
  auto holds = [=](auto x, auto y) {
    return (outcomes & (x < y    ? Less
                        : x == y ? Equal
                        : x > y  ? Greater
                                 : Unordered)) != 0;
  };
  if (s.operands.size() != 3)
    return nullptr;
  return type.kind == 'f' ? EACH(holds(readReal(type, a), readReal(type, b)))
                          : EACH(holds(type.read(a), type.read(b)));
}

template <typename Real>
Action Decoder::calculate() const {
  auto real = [&](auto function) {
    return EACH(toBits<Real>(
        function(toReal<Real>(a), toReal<Real>(b), toReal<Real>(c))));
  };
#define REAL(NAME, ...)                                                        \
  if (name == #NAME)                                                           \
  return real([=](Real x, Real y, Real z) { return __VA_ARGS__; })
  REAL(add, x + y);
  REAL(sub, x - y);
  REAL(mul, x * y);
  REAL(div, x / y);
  REAL(fma, std::fma(x, y, z));
  REAL(rcp, 1 / x);
  REAL(sqrt, std::sqrt(x));
  REAL(abs, std::abs(x));
  REAL(neg, -x);
  REAL(copysign, std::copysign(y, x));
  // Without `.NaN` a number wins over NaN. -0 is less than 0.
  auto pick = [keepsNaN = has("NaN")](Real x, Real y, bool takesFirst) {
    if (std::isnan(x) || std::isnan(y))
      return keepsNaN || (std::isnan(x) && std::isnan(y))
                 ? std::numeric_limits<Real>::quiet_NaN()
                 : std::fmax(x, y);
    return takesFirst ? x : y;
  };
  REAL(min, pick(x, y, x < y || (x == y && std::signbit(x))));
  REAL(max, pick(x, y, x > y || (x == y && std::signbit(y))));
#undef REAL
  return nullptr;
}

#define INTEGER(NAME, ...)                                                     \
  if (name == #NAME)                                                           \
  return EACH(__VA_ARGS__)

Action Decoder::calculateIntegers() const {
  INTEGER(add, a + b);
  INTEGER(sub, a - b);
  INTEGER(neg, -a);
  INTEGER(abs, type.read(a) < 0 ? -a : a);
  INTEGER(min, type.read(a) < type.read(b) ? a : b);
  INTEGER(max, type.read(a) > type.read(b) ? a : b);
  // The result of dividing by 0 is unspecified.
  INTEGER(div, type.read(b) ? type.read(a) / type.read(b) : -1);
  INTEGER(rem, type.read(b) ? type.read(a) % type.read(b) : -1);
  using Wide = unsigned __int128;
  if (has("hi")) {
    INTEGER(mul, Wide(type.read(a)) * Wide(type.read(b)) >> type.bits);
    return nullptr;
  }
  INTEGER(mul, type.extend(a) * type.extend(b));
  INTEGER(mad, type.extend(a) * type.extend(b) + c);
  return shuffleBits();
}

/// Bytes picked from `bytes` by four digits. A digit's high bit asks for the
/// byte's sign in its place.
static uint64_t permute(uint64_t bytes, uint64_t digits) {
  uint64_t result = 0;
  for (int i = 0; i < 4; ++i, digits >>= 4) {
    uint64_t byte = bytes >> (digits & 7) * 8 & 0xFF;
    result |= (digits & 8 ? (byte >> 7) * 0xFF : byte) << i * 8;
  }
  return result;
}

Action Decoder::shuffleBits() const {
  INTEGER(and, a & b);
  INTEGER(or, a | b);
  INTEGER(xor, a ^ b);
  INTEGER(not, ~a);
  // A shift's count has 32 bits, and counts as at most the width.
  INTEGER(shl, uint32_t(b) < type.bits ? a << uint32_t(b) : 0);
  INTEGER(shr, type.read(a) >> std::min(uint32_t(b), type.bits));
  INTEGER(bfe, Type{type.kind, unsigned(c & 0xFF)}.extend(type.read(a) >>
                                                          (b & 0xFF)));
  INTEGER(clz, std::countl_zero(type.extend(a)) - (64 - type.bits));
  if (s.words.size() == 2)
    INTEGER(prmt, permute(b << 32 | uint32_t(a), c));
  if (has("wrap") && has("l"))
    INTEGER(shf, (b << 32 | uint32_t(a)) << (c & 31) >> 32);
  return nullptr;
}

/// The PTX ISA's "Matrix Fragments for mma.m16n8k16 with floating point type".
Action Decoder::multiplyMatrices() const {
  if (s.words != std::vector<std::string>{"mma", "sync", "aligned", "m16n8k16",
                                          "row", "col", "f32", "f16", "f16",
                                          "f32"})
    return nullptr;
  return [r = s.operands](Threads threads) {
    for (size_t warp = 0; warp < threads.size(); warp += 32) {
      double a[16][16], b[16][8];
      for (size_t lane = 0; lane < 32; ++lane) {
        auto element = [&](size_t operand, size_t i) {
          return readReal({'f', 16},
                          r[operand][i / 2][warp + lane] >> i % 2 * 16);
        };
        size_t group = lane >> 2, pair = lane % 4 * 2;
        for (size_t i = 0; i < 8; ++i)
          a[i < 2 || (4 <= i && i < 6) ? group : group + 8]
           [pair + (i & 1) + (i < 4 ? 0 : 8)] = element(1, i);
        for (size_t i = 0; i < 4; ++i)
          b[pair + (i & 1) + (i < 2 ? 0 : 8)][group] = element(2, i);
      }
      for (size_t lane = 0; lane < 32; ++lane)
        for (size_t i = 0; i < 4; ++i) {
          size_t row = (lane >> 2) + (i < 2 ? 0 : 8);
          double sum = toReal<float>(r[3][i][warp + lane]);
          for (size_t k = 0; k < 16; ++k)
            sum += a[row][k] * b[k][lane % 4 * 2 + (i & 1)];
          r[0][i][warp + lane] = toBits(static_cast<float>(sum));
        }
    }
  };
}

Action Decoder::decode() {
  // Each of these would change a result, and none is modelled.
  for (const char *word :
       {"approx", "full", "ftz", "sat", "rz", "rm", "rp", "cc"})
    if (has(word))
      return nullptr;
  if (name == "bar" || name == "barrier")
    return [&memory = memory](Threads) { memory.passBarrier(); };
  if (name == "mma")
    return multiplyMatrices();
  if (name == "mov" || (name == "ld" && has("param") && !s.offset))
    return move();
  if (name == "ld" || name == "st")
    return access();
  if (name == "atom" && has("max") && has("u32"))
    return
        [r = s.operands, offset = s.offset, &memory = memory](Threads threads) {
          for (uint32_t t : threads) {
            auto *word = reinterpret_cast<uint32_t *>(
                memory.getGlobal(r[1][0][t] + offset, sizeof(uint32_t)));
            r[0][0][t] =
                std::exchange(*word, std::max<uint32_t>(*word, r[2][0][t]));
          }
        };
  if (name == "cvt")
    return convert();
  if (name == "setp")
    return compare();
  if (name == "selp")
    return EACH(c & 1 ? a : b);
  if (type.kind != 'f')
    return calculateIntegers();
  return type.bits == 32   ? calculate<float>()
         : type.bits == 64 ? calculate<double>()
                           : nullptr;
}

Action mock::decode(const Statement &statement, Memory &memory) {
  if (Action action = Decoder(statement, memory).decode())
    return action;
  std::string name;
  for (const std::string &word : statement.words)
    name += (name.empty() ? "" : ".") + word;
  violate("the instruction " + name + " is not known");
}
