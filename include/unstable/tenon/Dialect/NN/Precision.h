// The arithmetic that a matmul or a convolution of float32 tensors may use.

#ifndef TENON_DIALECT_NN_PRECISION_H
#define TENON_DIALECT_NN_PRECISION_H

#include "mlir/IR/Operation.h"
#include "tenon/Support/LLVM.h"

#include <bit>

namespace tenon::nn {

/// From the most precise to the least. A layer in `Int8` is made of `qnn` ops.
enum class Precision : uint8_t { Float32, Int16, BFloat16, Int8 };

constexpr StringLiteral precisionNames[] = {"float32", "int16", "bfloat16",
                                            "int8"};

inline StringRef getName(Precision precision) {
  return precisionNames[static_cast<size_t>(precision)];
}
std::optional<Precision> parsePrecision(StringRef name);

/// On an `nn.matmul` or `nn.conv`, "int16" or "bfloat16" lets a kernel round
/// both operands to that type. One that ignores it is right too.
constexpr StringLiteral precisionAttrName = "nn.precision";

/// `Int8` for the integer matmul and convolution of `qnn`.
Precision getPrecision(Operation *op);

/// The op's name, with a colon and its precision if that is not float32.
std::string addPrecision(StringRef name, Operation *op);

/// To the nearest, with ties to even. `x` must not be NaN.
inline uint16_t toBFloat16Bits(float x) {
  auto bits = std::bit_cast<uint32_t>(x);
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
inline float roundToBFloat16(float x) {
  return std::bit_cast<float>(uint32_t{toBFloat16Bits(x)} << 16);
}

} // namespace tenon::nn

#endif // TENON_DIALECT_NN_PRECISION_H
