// Copies quantized weights into panels.

#include "tenon/Dialect/Exec/Packing.h"

#include "tenon/Dialect/NN/Constants.h"

#include <cmath>

using namespace tenon;
using namespace tenon::exec;

/// Copies the column at `from` to the lane at `to`, and gives its bytes' sum.
static uint32_t copyColumn(const Interleaving &p, const char *from, char *to) {
  int64_t stride = (p.isFilter ? p.taps : p.columns) * p.elementBytes,
          runBytes = p.run * p.elementBytes, stepBytes = p.getStepBytes(),
          filled = 0;
  uint32_t sum = 0;
  for (int64_t tap = 0; tap < p.taps; ++tap, from += p.elementBytes)
    for (int64_t k = 0; k < p.depth; ++k) {
      for (int64_t i = 0; i < p.elementBytes; ++i) {
        auto byte = static_cast<int8_t>(from[k * stride + i] ^ p.flip);
        sum += byte;
        to[filled++] = byte;
      }
      if (filled == runBytes) {
        to += stepBytes;
        filled = 0;
      }
    }
  return sum;
}

/// The same for a float32 column. Gives the bits of its scale.
static uint32_t roundColumn(const Interleaving &p, const char *from, char *to) {
  // Rounding may add half of the root of a block's size to its length.
  constexpr double longest = UINT16_MAX - 16;
  std::vector<float> column(p.taps * p.depth);
  double scale = std::numeric_limits<float>::min(), square = 0;
  for (int64_t i = 0; i < std::ssize(column); ++i) {
    int64_t at = i % p.depth * (p.isFilter ? p.taps : p.columns) + i / p.depth;
    std::memcpy(&column[i], from + at * sizeof(float), sizeof(float));
    double x = column[i];
    square = (i % int16Block ? square : 0) + x * x;
    scale = std::isfinite(x) ? std::max({scale, std::abs(x) / (INT16_MAX - 1),
                                         std::sqrt(square) / longest})
                             : NAN;
  }
  auto stored = static_cast<float>(scale);
  for (auto [i, x] : llvm::enumerate(column)) {
    auto bits = p.rounding == nn::Precision::Int16
                    ? static_cast<uint16_t>(std::lrint(x / stored))
                : std::isnan(x) ? uint16_t{INT16_MAX}
                                : nn::toBFloat16Bits(x);
    std::memcpy(to + i / p.run * p.getStepBytes() + i % p.run * sizeof bits,
                &bits, sizeof bits);
  }
  return std::bit_cast<uint32_t>(stored);
}

static nn::Precision readRounding(InterleavedAttr packing) {
  StringAttr name = packing.getRounding();
  return nn::parsePrecision(name ? name.getValue() : "")
      .value_or(nn::Precision::Float32);
}

Packing Interleaving::get(MLIRContext *context) const {
  return InterleavedAttr::get(
      context, groups, columns, taps, depth, isFilter, lanes, vectors, run,
      elementBytes, flip, withSums,
      rounding == nn::Precision::Float32
          ? nullptr
          : StringAttr::get(context, nn::getName(rounding)));
}

int64_t InterleavedAttr::getSourceBytes() const {
  if (countBytes({getLanes(), getVectors(), getRun()}) < 0 ||
      (!getFilter() && (getGroups() != 1 || getTaps() != 1)))
    return -1;
  if (getRounding() &&
      (getElementBytes() != 2 || readRounding(*this) == nn::Precision::Float32))
    return -1;
  return countBytes(
      {getGroups(), getColumns(), getTaps(), getDepth(),
       getRounding() ? int64_t{sizeof(float)} : getElementBytes()});
}

ElementsAttr InterleavedAttr::pack(ElementsAttr weights, bool) const {
  Interleaving p{.groups = getGroups(),
                 .columns = getColumns(),
                 .taps = getTaps(),
                 .depth = getDepth(),
                 .isFilter = getFilter(),
                 .lanes = getLanes(),
                 .vectors = getVectors(),
                 .run = getRun(),
                 .elementBytes = getElementBytes(),
                 .flip = static_cast<uint8_t>(getFlip()),
                 .withSums = getSums(),
                 .rounding = readRounding(*this)};
  auto type =
      RankedTensorType::get({p.groups, p.getPanels(), p.getPanelBytes()},
                            IntegerType::get(weights.getContext(), 8));
  AsmResourceBlob blob =
      HeapAsmResourceBlob::allocate(type.getNumElements(), 64);
  llvm::fill(blob.getMutableData(), 0);
  char *panel = blob.getMutableData().data();
  const char *source = nn::getBytes(weights).data();
  int64_t columnBytes =
      (p.isFilter ? p.depth * p.taps : 1) *
      (getRounding() ? int64_t{sizeof(float)} : p.elementBytes);

  for (int64_t group = 0; group < p.groups; ++group)
    for (int64_t first = 0; first < p.columns; first += p.getWidth()) {
      for (int64_t i = 0; i < p.getWidth(); ++i) {
        int64_t lane = i % p.lanes;
        int64_t column = std::min(first + i - lane, p.getLastStart()) + lane;
        if (column >= p.columns)
          continue;
        uint32_t sum = (getRounding() ? roundColumn : copyColumn)(
            p, source + (group * p.columns + column) * columnBytes,
            panel + p.getSumBytes() + i * p.run * p.elementBytes);
        if (p.withSums)
          std::memcpy(panel + i * sizeof sum, &sum, sizeof sum);
      }
      panel += p.getPanelBytes();
    }
  return nn::makeElements(type, std::move(blob));
}
