// DequantizePacked, which decodes the block formats of GGUF files.

#include "Arguments.h"
#include "Geometry.h"
#include "tenon/Support/DataTypes.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

namespace {
/// Reads fields from each row of a matrix of bytes. Each result has a row for
/// each block, of int32 or float32.
class Blocks {
public:
  explicit Blocks(TensorExpr rows)
      : rows(rows), count(rows.shape()[0]),
        builder(rows.getGraph().getBuilder()) {}

  TensorExpr bytes(int64_t start, int64_t size) const {
    return rows.slice(1, start, size).to(builder.getI32Type());
  }
  TensorExpr signedBytes(int64_t start, int64_t size) const {
    return rows.slice(1, start, size)
        .to(builder.getI8Type())
        .to(builder.getI32Type());
  }
  /// Splits `size` bytes into fields of `bits` bits. Each run of `stride` bytes
  /// gives first the lowest field of each byte, then the next, and so on.
  TensorExpr fields(int64_t start, int64_t size, int64_t bits,
                    int64_t stride) const {
    TensorExpr shifts = TensorExpr::iota(rows.getGraph(), 8 / bits)
                            .to(builder.getI32Type())
                            .appendAxes(1) *
                        Extent(bits);
    TensorExpr runs =
        bytes(start, size).reshape({count, size / stride, 1, stride});
    return (runs.apply("shift_right", {shifts}) & Extent((1 << bits) - 1))
        .reshape({count, size * 8 / bits});
  }
  TensorExpr half(int64_t start) const {
    return reinterpret(word(start, 2).to(builder.getI16Type()),
                       builder.getF16Type());
  }
  TensorExpr single(int64_t start) const { return fromBits(word(start, 4)); }
  TensorExpr fromBits(TensorExpr bits) const {
    return reinterpret(bits, builder.getF32Type());
  }

  TensorExpr list(ArrayRef<int32_t> values) const {
    return rows.like(
        rows.getGraph().constant(builder.getI32TensorAttr(values)));
  }

  /// Multiplies equal parts of each row of `values` by one of `scales` each,
  /// and adds one of `offsets`.
  TensorExpr scale(TensorExpr values, TensorExpr scales,
                   std::optional<TensorExpr> offsets = {}) const {
    if (!values || !scales)
      return rows.like(Value());
    Shape shape = values.shape();
    Extent parts = scales.shape()[1];
    TensorExpr result =
        values.to(builder.getF32Type())
            .reshape({count, parts, Extent::floorDiv(shape[1], parts)}) *
        scales.appendAxes(1);
    return (offsets ? result + offsets->appendAxes(1) : result).reshape(shape);
  }

private:
  /// A little-endian integer.
  TensorExpr word(int64_t start, int64_t size) const {
    TensorExpr shifts = list({0, 8, 16, 24}).slice(0, 0, size);
    return bytes(start, size)
        .apply("shift_left", {shifts})
        .reduce("sum", 1, /*keepDims=*/true);
  }
  TensorExpr reinterpret(TensorExpr bits, Type to) const {
    return bits
        .apply("bitcast", {}, builder.getNamedAttr("to", TypeAttr::get(to)))
        .to(builder.getF32Type());
  }

  TensorExpr rows;
  Extent count;
  Builder &builder;
};

struct BlockFormat {
  StringLiteral name;
  int64_t elements, bytes;
  TensorExpr (*decode)(const Blocks &);
};
} // namespace

/// 32 values of 5 bits: a word with the top bit of each, and then the nibbles.
static TensorExpr readFiveBits(const Blocks &b, int64_t start) {
  return b.fields(start + 4, 16, 4, 16) + b.fields(start, 4, 1, 1) * 16;
}

static TensorExpr decodeQ2K(const Blocks &b) {
  TensorExpr pairs = b.fields(0, 16, 4, 16);
  return b.scale(b.fields(16, 64, 2, 32),
                 b.scale(pairs.slice(1, 0, 16), b.half(80)),
                 -b.scale(pairs.slice(1, 16, 16), b.half(82)));
}

static TensorExpr decodeQ3K(const Blocks &b) {
  TensorExpr scales = b.fields(96, 8, 4, 8) + b.fields(104, 4, 2, 4) * 16 - 32;
  return b.scale(b.fields(32, 64, 2, 32) + b.fields(0, 32, 1, 32) * 4 - 4,
                 b.scale(scales, b.half(108)));
}

/// Q4_K and Q5_K have eight scales and eight minimums of 6 bits. The first four
/// of each take a byte, whose top bits extend the nibbles of the last four.
static TensorExpr scaleBySixBits(const Blocks &b, TensorExpr values) {
  auto read = [&](int64_t which) {
    TensorExpr first = b.bytes(4 + 4 * which, 4);
    TensorExpr last = b.fields(12, 4, 4, 4).slice(1, 4 * which, 4) +
                      first.apply("shift_right", {6}) * 16;
    return b.scale((first & 63).concat(1, {last}), b.half(2 * which));
  };
  TensorExpr scales = read(0);
  return b.scale(values, scales, -read(1));
}

static TensorExpr decodeQ6K(const Blocks &b) {
  return b.scale(b.fields(0, 128, 4, 64) + b.fields(128, 64, 2, 32) * 16 - 32,
                 b.scale(b.signedBytes(192, 16), b.half(208)));
}

/// The unevenly spaced levels of IQ4_NL and IQ4_XS.
static TensorExpr lookUpIq4(const Blocks &b, TensorExpr codes) {
  return b
      .list({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69,
             89, 113})
      .gather(0, codes);
}

static TensorExpr decodeIq4Xs(const Blocks &b) {
  TensorExpr scales = b.fields(4, 4, 4, 1) + b.fields(2, 2, 2, 1) * 16 - 32;
  return b.scale(lookUpIq4(b, b.fields(8, 128, 4, 16)),
                 b.scale(scales, b.half(0)));
}

/// Each byte is a fraction of 256, whose first digits in base 3 are values.
static TensorExpr decodeTq1(const Blocks &b) {
  auto read = [&](int64_t start, int64_t size, int64_t digits) {
    TensorExpr bytes = b.bytes(start, size);
    Extent count = bytes.shape()[0];
    TensorExpr powers = b.list({1, 3, 9, 27, 81}).slice(0, 0, digits);
    TensorExpr rest =
        (bytes.reshape({count, 1, size}) * powers.appendAxes(1)) & 255;
    return (rest * 3).apply("shift_right", {8}).reshape({count, digits * size});
  };
  TensorExpr digits =
      read(0, 32, 5).concat(1, {read(32, 16, 5), read(48, 4, 4)});
  return b.scale(digits - 1, b.half(52));
}

/// Twice the numbers of float4e2m1, so their scales are halved.
static TensorExpr lookUpFp4(const Blocks &b, TensorExpr codes) {
  return b.list({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12})
      .gather(0, codes);
}

/// The scale is 2^(code - 128), which is subnormal for the codes 0 and 1.
static TensorExpr decodeMxFp4(const Blocks &b) {
  TensorExpr code = b.bytes(0, 1);
  TensorExpr bits =
      (code < 2).select((code + 1) * (1 << 21), (code - 1) * (1 << 23));
  return b.scale(lookUpFp4(b, b.fields(1, 16, 4, 16)), b.fromBits(bits));
}

/// The scales are E4M3 with no sign, whose NaN counts as 0.
static TensorExpr decodeNvFp4(const Blocks &b) {
  TensorExpr byte = b.bytes(0, 4),
             code = byte.equals(127).select(0, byte & 127);
  TensorExpr normal = b.fromBits(code * (1 << 20) + ((127 - 8) << 23));
  TensorExpr scales =
      (code < 8).select(code.to(normal.type()) * 0x1p-10, normal);
  return b.scale(lookUpFp4(b, b.fields(4, 32, 4, 8)), scales);
}

// clang-format off
#define DECODE(...) [](const Blocks &b) { return __VA_ARGS__; }
constexpr BlockFormat formats[] = {
    {"q1_0", 128, 18, DECODE(b.scale(b.fields(2, 16, 1, 1) * 2 - 1, b.half(0)))},
    {"q2_0", 64, 18, DECODE(b.scale(b.fields(2, 16, 2, 1) - 1, b.half(0)))},
    {"q4_0", 32, 18, DECODE(b.scale(b.fields(2, 16, 4, 16) - 8, b.half(0)))},
    {"q4_1", 32, 20, DECODE(b.scale(b.fields(4, 16, 4, 16), b.half(0), b.half(2)))},
    {"q5_0", 32, 22, DECODE(b.scale(readFiveBits(b, 2) - 16, b.half(0)))},
    {"q5_1", 32, 24, DECODE(b.scale(readFiveBits(b, 4), b.half(0), b.half(2)))},
    {"q8_0", 32, 34, DECODE(b.scale(b.signedBytes(2, 32), b.half(0)))},
    {"q8_1", 32, 36, DECODE(b.scale(b.signedBytes(4, 32), b.half(0)))},
    {"q2_k", 256, 84, decodeQ2K},
    {"q3_k", 256, 110, decodeQ3K},
    {"q4_k", 256, 144, DECODE(scaleBySixBits(b, b.fields(16, 128, 4, 32)))},
    {"q5_k", 256, 176, DECODE(scaleBySixBits(b, b.fields(48, 128, 4, 32) + b.fields(16, 32, 1, 32) * 16))},
    {"q6_k", 256, 210, decodeQ6K},
    {"q8_k", 256, 292, DECODE(b.scale(b.signedBytes(4, 256), b.single(0)))},
    {"iq4_nl", 32, 18, DECODE(b.scale(lookUpIq4(b, b.fields(2, 16, 4, 16)), b.half(0)))},
    {"iq4_xs", 256, 136, decodeIq4Xs},
    {"tq1_0", 256, 54, decodeTq1},
    {"tq2_0", 256, 66, DECODE(b.scale(b.fields(0, 64, 2, 32) - 1, b.half(64)))},
    {"mxfp4", 32, 17, decodeMxFp4},
    {"nvfp4", 64, 36, decodeNvFp4}};
#undef DECODE
// clang-format on

static LogicalResult parseDequantizePacked(Node &node) {
  StringRef name = node.getString("format");
  const BlockFormat *format = llvm::find_if(formats, [&](const auto &known) {
    return name == "gguf:" + known.name.str();
  });
  if (format == std::end(formats))
    return node.error() << "the format '" << name << "' is not supported";
  SmallVector<int64_t> sizes = node.getInts("shape");
  std::optional<size_t> elements = tensorByteSize(sizes, 1);
  if (sizes.empty() || !elements || sizes.back() % format->elements ||
      *elements > hugeOffset)
    return node.error() << "the shape " << formatExtents(sizes)
                        << " is not one of rows of whole blocks of "
                        << format->elements << " elements";
  Type type = readElementType(node, "output_dtype");
  if (!type)
    return failure();
  if (!isa<FloatType>(type) || type.getIntOrFloatBitWidth() < 16)
    return node.error() << "it cannot dequantize to " << nn::getDTypeName(type);

  int64_t count = static_cast<int64_t>(*elements) / format->elements;
  TensorExpr x = getShapedInput(node, 0, {count * format->bytes});
  if (!x)
    return failure();
  if (!x.type().isUnsignedInteger(8))
    return node.error() << "the input must be uint8, but is "
                        << nn::getDTypeName(x.type());
  return node.setOutput(
      format->decode(Blocks(x.reshape({count, format->bytes})))
          .reshape(llvm::to_vector_of<Extent>(sizes))
          .to(type));
}

std::vector<OpEntry> onnx_frontend::getGgufOps() {
  return {
      {"DequantizePacked", 29, parseDequantizePacked,
       "Not the formats `iq1_*`, `iq2_*` and `iq3_*`, which need codebooks"}};
}
