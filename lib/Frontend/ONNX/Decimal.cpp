// Formulas for decimal conversion. Both directions scale a 64-bit mantissa by a
// 128-bit power of ten, as the Eisel-Lemire algorithm does, so that they round
// correctly. Each number is one row of a matrix.

#include "Decimal.h"

#include "Casts.h"
#include "Text.h"
#include "tenon/Dialect/NN/Algorithms.h"

using namespace tenon;
using namespace tenon::onnx_frontend;
using Operand = TensorExpr::Operand;

/// The most digits that a uint64 has.
constexpr int64_t wordDigits = 20;
constexpr int64_t fractionBits = 52, exponentBias = 1023;

static Type getWordType(GraphBuilder &graph) {
  return graph.getBuilder().getIntegerType(64, /*isSigned=*/false);
}

static TensorExpr toWords(const TensorExpr &x) {
  return x.to(getWordType(x.getGraph()));
}

static TensorExpr shiftLeft(const TensorExpr &x, const Operand &bits) {
  return x.apply("shift_left", {bits});
}

static TensorExpr shiftRight(const TensorExpr &x, const Operand &bits) {
  return x.apply("shift_right", {bits});
}

/// The uint64 list 1, 10, ..., 10^19.
static TensorExpr getPowersOfTen(GraphBuilder &graph) {
  SmallVector<uint64_t> powers{1};
  while (powers.size() < wordDigits)
    powers.push_back(10 * powers.back());
  return makeTable<uint64_t>(graph, powers, getWordType(graph));
}

/// The high 64 bits of a product.
static TensorExpr multiplyHigh(const TensorExpr &a, const TensorExpr &b) {
  auto low = [](const TensorExpr &x) { return x & UINT32_MAX; };
  auto high = [](const TensorExpr &x) { return shiftRight(x, 32); };
  TensorExpr first = high(a) * low(b) + high(low(a) * low(b));
  TensorExpr second = low(a) * high(b) + low(first);
  return high(a) * high(b) + high(first) + high(second);
}

namespace {
/// A uint64 times 2 to the power of an int64.
struct Binary {
  /// Moves the highest bit that is set to the top.
  Binary normalize() const;
  /// Times 10^`power`, for a normalized value. The result's mantissa has at
  /// least 63 bits, and its lowest is set if any were cut off.
  Binary scale(const TensorExpr &power) const;

  TensorExpr mantissa, exponent;
};
} // namespace

Binary Binary::normalize() const {
  Binary result = *this;
  for (int bits = 32; bits > 0; bits /= 2) {
    TensorExpr isShort = shiftRight(result.mantissa, 64 - bits).equals(0);
    result = {isShort.select(shiftLeft(result.mantissa, bits), result.mantissa),
              isShort.select(result.exponent - bits, result.exponent)};
  }
  return result;
}

Binary Binary::scale(const TensorExpr &power) const {
  // Beyond this, any mantissa overflows float64 or vanishes in it.
  constexpr int64_t maxPower = 350;
  // Fixed point, in which the least power still has 128 bits.
  constexpr unsigned point = 1400, width = 2 * point;
  SmallVector<uint64_t> highs, lows;
  SmallVector<int64_t> exponents;
  for (int64_t k = -maxPower; k <= maxPower; ++k) {
    APInt one = APInt::getOneBitSet(width, point);
    APInt ten = llvm::APIntOps::pow(APInt(width, 10), std::abs(k));
    APInt exact = k < 0 ? one.udiv(ten) + 1 : one * ten;
    unsigned cut = exact.getActiveBits() - 128;
    // Rounding up keeps the error of an exact product in its lowest word.
    APInt rounded = (exact - 1).lshr(cut) + 1;
    highs.push_back(rounded.extractBitsAsZExtValue(64, 64));
    lows.push_back(rounded.extractBitsAsZExtValue(64, 0));
    exponents.push_back(int64_t(cut) - point + 128);
  }
  GraphBuilder &graph = power.getGraph();
  TensorExpr row = power.clamp(-maxPower, maxPower) + maxPower;
  auto pick = [&](ArrayRef<uint64_t> words) {
    return makeTable(graph, words, getWordType(graph)).gather(0, row);
  };
  TensorExpr high = pick(highs), product = mantissa * high;
  TensorExpr middle = product + multiplyHigh(mantissa, pick(lows));
  return {(multiplyHigh(mantissa, high) + toWords(middle < product)) |
              toWords(middle > 0),
          exponent + makeTable(graph, exponents).gather(0, row)};
}

//===----------------------------------------------------------------------===//
// Formatting
//===----------------------------------------------------------------------===//

/// The bytes `characters` where `isShown`, and elsewhere zeros.
static TensorExpr show(const TensorExpr &isShown, const Operand &characters) {
  GraphBuilder &graph = isShown.getGraph();
  return isShown.select(TensorExpr::of(graph, characters, getByteType(graph)),
                        0);
}

/// The numbers that the first 1, 2, ..., `count` of `count` digits make.
static TensorExpr getPrefixes(const TensorExpr &words, int64_t count) {
  return words /
         getPowersOfTen(words.getGraph()).slice(0, count - 1, count, -1);
}

static TensorExpr getLastDigits(const TensorExpr &words) {
  return words.apply("rem", {10}) + '0';
}

/// The digits of uint64 that have at most `most`, and at least `least` of them.
static TensorExpr writeDigits(const TensorExpr &words, int64_t least,
                              int64_t most) {
  TensorExpr prefixes = getPrefixes(words, most);
  TensorExpr isNeeded =
      TensorExpr::iota(words.getGraph(), most) >= Extent(most - least);
  return show((prefixes > 0) | isNeeded, getLastDigits(prefixes));
}

static TensorExpr formatIntegers(const TensorExpr &x) {
  unsigned bits = x.type().getIntOrFloatBitWidth();
  int64_t most = std::ssize(std::to_string(llvm::maxUIntN(bits)));
  if (x.type().isUnsignedInteger() || bits == 1)
    return dropZeros(writeDigits(toWords(x), 1, most));
  TensorExpr wide = x.toInt64(), words = toWords(wide);
  TensorExpr magnitude = (wide < 0).select(0 - words, words);
  return dropZeros(
      show(wide < 0, '-').concat(1, {writeDigits(magnitude, 1, most)}));
}

constexpr int64_t precision = 8;

/// Rounds the bits of a finite float64 to an integer of `precision` digits, and
/// gives the power of ten of the first. Both are 0 for a zero.
static std::pair<TensorExpr, TensorExpr> roundToDigits(const TensorExpr &bits) {
  constexpr double limit = 1e8, hiddenBit = 0x1p52;
  TensorExpr field = shiftRight(bits, fractionBits) & 0x7FF;
  TensorExpr fraction = bits & (hiddenBit - 1);
  Binary value = Binary{(field > 0).select(fraction + hiddenBit, fraction),
                        field.toInt64().max(1) - (exponentBias + fractionBits)}
                     .normalize();
  // This is the right power or one less, so one or two digits are to spare.
  TensorExpr power = ((value.exponent + 63).toFloat64() * std::log10(2.0))
                         .apply("floor")
                         .toInt64();
  Binary scaled = value.scale(precision - power);
  TensorExpr cut = toWords(-scaled.exponent.clamp(-63, 0));
  TensorExpr digits = shiftRight(scaled.mantissa, cut);
  TensorExpr hasMore = shiftLeft(digits, cut) < scaled.mantissa;
  TensorExpr hasTwo = digits >= 10 * limit;
  TensorExpr unit = hasTwo.select(digits.like(100), 10);
  TensorExpr kept = digits / unit, rest = 2 * (digits - kept * unit);
  // Ties go to the even digit.
  kept = kept + toWords(rest + (toWords(hasMore) | (kept & 1)) > unit);
  TensorExpr carries = kept >= limit;
  power = power + hasTwo.toInt64() + carries.toInt64();
  return {carries.select(limit / 10, kept), (kept > 0).select(power, 0)};
}

static TensorExpr formatFloats(const TensorExpr &x) {
  // That of "-1.2345678e-308".
  constexpr int64_t width = 15;
  GraphBuilder &graph = x.getGraph();
  TensorExpr bits = bitcast(x, getWordType(graph));
  auto [number, power] = roundToDigits(bits);
  TensorExpr hasExponent = (power < -4) | (power >= precision);
  TensorExpr point = hasExponent.select(0, power);
  TensorExpr digits = getLastDigits(getPrefixes(number, precision));
  TensorExpr place = TensorExpr::iota(graph, precision);
  TensorExpr lastPlace =
      (digits > '0').select(place, 0).reduce("max", {1}, /*keepDims=*/true);

  // All that may be written has a column, and each digit one for a point.
  TensorExpr zeros = makeTextList(graph, {"0.000"});
  zeros =
      show((point < 0) & (TensorExpr::iota(graph, getWidth(zeros)) <= -point),
           zeros);
  TensorExpr body =
      show(place <= lastPlace.max(point), digits)
          .appendAxes(1)
          .concat(2, {show(place.equals(point) & (place < lastPlace), '.')
                          .appendAxes(1)})
          .reshape({x.shape()[0], 2 * precision});
  TensorExpr text = dropZeros(
      show(shiftRight(bits, 63) > 0, '-')
          .concat(1,
                  {zeros, body, show(hasExponent, 'e'),
                   show(hasExponent, (power < 0).select(power.like('-'), '+')),
                   show(hasExponent,
                        writeDigits(toWords(power.apply("abs")), 2, 3))}));
  TensorExpr names = widen(makeTextList(graph, {"INF", "-INF", "NaN"}), width);
  TensorExpr name = nn::isNaN(x).select(2, (x < 0).toInt64());
  return (x.apply("abs") < HUGE_VAL)
      .select(widen(text, width), names.gather(0, nn::flatten(name)));
}

TensorExpr onnx_frontend::formatNumbers(const TensorExpr &x) {
  TensorExpr column = nn::flatten(x).appendAxes(1);
  if (!column)
    return column;
  TensorExpr rows = isa<FloatType>(x.type()) ? formatFloats(column.toFloat64())
                                             : formatIntegers(column);
  Shape shape = x.shape();
  shape.push_back(getWidth(rows));
  return rows.reshape(shape);
}

//===----------------------------------------------------------------------===//
// Parsing
//===----------------------------------------------------------------------===//

namespace {
/// Reads all strings at once. A position is a column with one for each string.
class Scanner {
public:
  explicit Scanner(const TensorExpr &bytes)
      : graph(bytes.getGraph()), rows(toRows(bytes).pad(1, 0, 1)),
        column(TensorExpr::iota(graph, getWidth(rows))),
        isDigit((rows >= '0') & (rows <= '9')) {}

  /// A sign, if there is one, and the digits after it, if any.
  struct Integer {
    TensorExpr isNegative, begin, end;
  };
  Integer readInteger(const TensorExpr &from) const;
  Integer readFirstInteger() const {
    return readInteger(findFirst(~isSpace(rows)));
  }
  /// Its magnitude as a float64, which is near it or else above 10^20.
  TensorExpr estimate(const Integer &integer) const;
  /// Whether `word` is at `from`, in either case.
  TensorExpr hasWord(const TensorExpr &from, StringRef word) const;

  TensorExpr at(const TensorExpr &position) const {
    return nn::gatherElements(rows, position.min(getWidth(rows) - 1), 1);
  }
  TensorExpr findFirst(const TensorExpr &flags) const {
    return flags.select(column, getWidth(rows))
        .reduce("min", {1}, /*keepDims=*/true);
  }
  TensorExpr skipDigits(const TensorExpr &from) const {
    return findFirst(~isDigit & (column >= from));
  }
  TensorExpr areDigits(const TensorExpr &begin, const TensorExpr &end) const {
    return isDigit & (column >= begin) & (column < end);
  }
  /// The sum of the chosen digits, each times the weight of its place.
  TensorExpr weigh(const TensorExpr &isChosen, const TensorExpr &weights,
                   const TensorExpr &places) const {
    TensorExpr factors =
        weights.gather(0, places.clamp(0, getWidth(weights) - 1));
    return isChosen.select((rows - '0').to(weights.type()) * factors, 0)
        .reduce("sum", {1}, /*keepDims=*/true);
  }

  GraphBuilder &graph;
  TensorExpr rows, column, isDigit;
};
} // namespace

Scanner::Integer Scanner::readInteger(const TensorExpr &from) const {
  TensorExpr sign = at(from), isNegative = sign.equals('-');
  TensorExpr begin = from + (isNegative | sign.equals('+')).toInt64();
  return {isNegative, begin, skipDigits(begin)};
}

TensorExpr Scanner::estimate(const Integer &integer) const {
  return weigh(areDigits(integer.begin, integer.end),
               getPowersOfTen(graph).toFloat64().pad(0, 0, 1, 1e20),
               integer.end - 1 - column);
}

TensorExpr Scanner::hasWord(const TensorExpr &from, StringRef word) const {
  TensorExpr found = at(from + TensorExpr::iota(graph, std::ssize(word)));
  TensorExpr isSame = found.equals(makeTextList(graph, {word.lower()})) |
                      found.equals(makeTextList(graph, {word.upper()}));
  return countAll(~isSame).equals(0).appendAxes(1);
}

TensorExpr onnx_frontend::parseIntegers(const TensorExpr &bytes,
                                        bool isSigned) {
  if (!bytes)
    return bytes;
  Scanner scanner(bytes);
  GraphBuilder &graph = scanner.graph;
  Scanner::Integer integer = scanner.readFirstInteger();
  TensorExpr magnitude =
      scanner.weigh(scanner.areDigits(integer.begin, integer.end),
                    getPowersOfTen(graph), integer.end - 1 - scanner.column);
  // A sum that has wrapped around lacks a multiple of 2^64.
  TensorExpr fits = scanner.estimate(integer) - magnitude.toFloat64() < 0x1p63;
  if (isSigned)
    fits =
        fits & (magnitude <= toWords(integer.isNegative) + Extent(INT64_MAX));
  if (failed(graph.require((integer.end > integer.begin) & fits,
                           "a string is not an integer of at most 64 bits")))
    return {graph, {}};
  return integer.isNegative.select(0 - magnitude, magnitude)
      .reshape(getOuterShape(bytes));
}

/// The nearest float64. A subnormal one is rounded twice.
static TensorExpr toFloat(const Binary &value) {
  Type f64 = value.exponent.getGraph().getBuilder().getF64Type();
  // Either half of the exponent is in float64's range.
  TensorExpr exponent = value.exponent.clamp(-2000, 2000);
  TensorExpr half = shiftRight(exponent, 1);
  auto raise = [&](const TensorExpr &power) {
    return bitcast(shiftLeft(power + exponentBias, fractionBits), f64);
  };
  return value.mantissa.toFloat64() * raise(half) * raise(exponent - half);
}

TensorExpr onnx_frontend::parseFloats(const TensorExpr &bytes) {
  if (!bytes)
    return bytes;
  Scanner scanner(bytes);
  GraphBuilder &graph = scanner.graph;
  auto [isNegative, begin, point] = scanner.readFirstInteger();
  TensorExpr end = scanner.at(point).equals('.').select(
      scanner.skipDigits(point + 1), point);
  TensorExpr decimals = (end - point - 1).max(0);
  TensorExpr isInfinite = scanner.hasWord(begin, "inf");
  TensorExpr isNaN = scanner.hasWord(begin, "nan");
  TensorExpr isDecimal =
      (point - begin + decimals > 0) & ~scanner.hasWord(begin, "0x");
  if (failed(graph.require(isDecimal | isInfinite | isNaN,
                           "a string is not a decimal number")))
    return {graph, {}};

  Scanner::Integer stated = scanner.readInteger(end + 1);
  TensorExpr power = scanner.estimate(stated).min(hugeOffset).toInt64();
  power = scanner.hasWord(end, "e").select(
      stated.isNegative.select(-power, power), 0);

  // The digits that do not fit a uint64 only break ties.
  TensorExpr isNonZero = scanner.areDigits(begin, end) & (scanner.rows > '0');
  TensorExpr isSignificant =
      scanner.areDigits(scanner.findFirst(isNonZero), end);
  TensorExpr count = countAll(isSignificant).appendAxes(1);
  TensorExpr used = count.min(wordDigits - 1);
  TensorExpr places = used - countAlong(isSignificant);
  TensorExpr mantissa = scanner.weigh(isSignificant & (places >= 0),
                                      getPowersOfTen(graph), places);
  Binary value = Binary{mantissa, count.like(0)}.normalize().scale(
      power - decimals + count - used);
  value.mantissa =
      value.mantissa |
      toWords(countAll(isNonZero & (places < 0)) > 0).appendAxes(1);
  TensorExpr magnitude =
      isNaN.select(NAN, isInfinite.select(HUGE_VAL, toFloat(value)));
  return isNegative.select(-magnitude, magnitude).reshape(getOuterShape(bytes));
}
