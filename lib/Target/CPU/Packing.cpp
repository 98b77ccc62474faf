// Copies weights into panels.

#include "Packing.h"

#include "tenon/Dialect/NN/Constants.h"
#include "tenon/Dialect/Plan/FilterProfile.h"
#include "tenon/Support/Files.h"

using namespace tenon;

static void packWinograd(const char *source, float *to, const cpu::Packing &p) {
  SmallVector<std::array<double, 3>> rows =
      cpu::getWinogradFilterRows(p.winograd);
  auto dot = [](const auto &row, const auto *values, int step) {
    return row[0] * values[0] + row[1] * values[step] +
           row[2] * values[2 * step];
  };
  for (int64_t first = 0; first < p.columns;
       first += p.panelWidth, to += p.taps * p.depth * p.panelWidth)
    for (int64_t k = 0; k < p.depth; ++k)
      for (int64_t i = 0; i < p.panelWidth; ++i) {
        std::array<float, 9> filter{};
        if (first + i < p.columns)
          std::memcpy(&filter,
                      source + ((first + i) * p.depth + k) * sizeof filter,
                      sizeof filter);
        float *point = to + k * p.panelWidth + i;
        for (const auto &down : rows) {
          std::array mixed{dot(down, &filter[0], 3), dot(down, &filter[1], 3),
                           dot(down, &filter[2], 3)};
          for (const auto &across : rows) {
            *point = static_cast<float>(dot(across, mixed.data(), 1));
            point += p.depth * p.panelWidth;
          }
        }
      }
}

/// Fills the part [begin, end) of the depth in every panel.
static void packRows(const char *source, char *packed, const cpu::Packing &p,
                     int64_t begin, int64_t end) {
  constexpr int64_t bytes = sizeof(float);
  int64_t columnStride = p.isFilter ? p.depth * p.taps : 1;
  int64_t depthStride = p.isFilter ? p.taps : p.columns;
  int64_t rowBytes = p.panelWidth * bytes;
  for (int64_t group = 0; group < p.groups; ++group)
    for (int64_t first = 0; first < p.columns; first += p.panelWidth) {
      int64_t width = std::min(p.panelWidth, p.columns - first);
      const char *panel =
          source + (group * p.columns + first) * columnStride * bytes;
      for (int64_t tap = 0; tap < p.taps; ++tap, packed += p.depth * rowBytes)
        for (int64_t k = begin; k < end; ++k) {
          const char *from = panel + (k * depthStride + tap) * bytes;
          char *to = packed + k * rowBytes;
          for (int64_t i = 0; i < width; ++i)
            std::memcpy(to + i * bytes, from + i * columnStride * bytes, bytes);
          std::memset(to + width * bytes, 0, (p.panelWidth - width) * bytes);
        }
    }
}

static ElementsAttr packProfile(ElementsAttr filter, int64_t depth,
                                int64_t width) {
  plan::FilterProfile profile(filter, depth);
  SmallVector<float> rows(2 * width);
  llvm::copy(profile.ceiling, rows.begin());
  llvm::copy(profile.floor, rows.begin() + width);
  return DenseElementsAttr::get(
      RankedTensorType::get({2, width}, filter.getElementType()),
      ArrayRef(rows));
}

ElementsAttr cpu::pack(ElementsAttr weights, const Packing &p,
                       bool isLastRead) {
  if (p.interleaving)
    return interleave(weights, *p.interleaving);
  if (p.isProfile)
    return packProfile(weights, p.depth, p.panelWidth);
  int64_t panels = llvm::divideCeilSigned(p.columns, p.panelWidth);
  auto type =
      RankedTensorType::get({p.groups, panels, p.taps, p.depth, p.panelWidth},
                            weights.getElementType());
  constexpr int64_t bytes = sizeof(float);
  AsmResourceBlob blob =
      HeapAsmResourceBlob::allocate(type.getNumElements() * bytes, 64);
  char *to = blob.getMutableData().data();
  const char *source = nn::getBytes(weights).data();
  if (p.winograd) {
    packWinograd(source, reinterpret_cast<float *>(to), p);
    return nn::makeElements(type, std::move(blob));
  }
  // A matrix may be most of the model, so its pages are freed as it is read.
  constexpr int64_t sliceBytes = 16 << 20;
  int64_t rowBytes = p.columns * bytes;
  int64_t rows =
      p.isFilter ? p.depth : llvm::divideCeilSigned(sliceBytes, rowBytes);
  for (int64_t first = 0; first < p.depth; first += rows) {
    int64_t end = std::min(first + rows, p.depth);
    packRows(source, to, p, first, end);
    if (isLastRead && rows < p.depth)
      MappedBytes::discard(
          {source + first * rowBytes, source + end * rowBytes});
  }
  return nn::makeElements(type, std::move(blob));
}
