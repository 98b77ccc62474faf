// Copies float32 weights into panels.

#include "tenon/Dialect/Exec/Packing.h"

#include "tenon/Dialect/NN/Constants.h"
#include "tenon/Dialect/NN/NarrowFloats.h"
#include "tenon/Dialect/Plan/FilterProfile.h"
#include "tenon/Dialect/Plan/MatrixProfile.h"
#include "tenon/Support/Files.h"

using namespace tenon;
using namespace tenon::exec;

constexpr int64_t floatBytes = sizeof(float), filterTaps = 9;

int64_t exec::countBytes(ArrayRef<int64_t> factors) {
  int64_t product = 1;
  for (int64_t factor : factors)
    if (factor < 1 || llvm::MulOverflow(product, factor, product))
      return -1;
  return product;
}

Packing Panels::get(MLIRContext *context) const {
  return PanelsAttr::get(context, groups, taps, depth, columns, panelWidth,
                         isFilter, storage);
}

/// Gives the panels that `fill` writes.
static ElementsAttr makePanels(const Panels &p, Type element,
                               function_ref<void(char *)> fill) {
  int64_t panels = llvm::divideCeilSigned(p.columns, p.panelWidth);
  auto type = RankedTensorType::get(
      {p.groups, panels, p.taps, p.depth, p.panelWidth}, element);
  AsmResourceBlob blob = HeapAsmResourceBlob::allocate(
      type.getNumElements() * nn::getElementBytes(element), 64);
  fill(blob.getMutableData().data());
  return nn::makeElements(type, std::move(blob));
}

/// What each of a patch's points, along one axis, takes of the three weights.
static SmallVector<std::array<double, 3>> getWinogradFilterRows(int64_t side) {
  SmallVector<double> points{0, 1, -1};
  if (side == 4)
    points = {0, winogradNear, -winogradNear, winogradFar, -winogradFar};
  SmallVector<std::array<double, 3>> rows;
  for (double point : points) {
    double divisor = 1;
    for (double other : points)
      divisor *= other == point ? 1 : point - other;
    rows.push_back({1 / divisor, point / divisor, point * point / divisor});
  }
  rows.push_back({0, 0, 1});
  return rows;
}

static void packWinograd(const char *source, float *to, const Panels &p,
                         int64_t side) {
  SmallVector<std::array<double, 3>> rows = getWinogradFilterRows(side);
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

int64_t WinogradAttr::getSourceBytes() const {
  return (getSide() == 2 || getSide() == 4) && getWidth() > 0
             ? countBytes({getColumns(), getDepth(), filterTaps, floatBytes})
             : -1;
}

ElementsAttr WinogradAttr::pack(ElementsAttr weights, bool) const {
  Panels p{.taps = (getSide() + 2) * (getSide() + 2),
           .depth = getDepth(),
           .columns = getColumns(),
           .panelWidth = getWidth()};
  return makePanels(p, weights.getElementType(), [&](char *to) {
    packWinograd(nn::getBytes(weights).data(), reinterpret_cast<float *>(to), p,
                 getSide());
  });
}

/// Fills the part [begin, end) of the depth in every panel.
static void packRows(const char *source, char *packed, const Panels &p,
                     int64_t begin, int64_t end, auto convert) {
  constexpr int64_t bytes = floatBytes, storedBytes = sizeof convert(0.0F);
  int64_t columnStride = p.isFilter ? p.depth * p.taps : 1;
  int64_t depthStride = p.isFilter ? p.taps : p.columns;
  int64_t rowBytes = p.panelWidth * storedBytes;
  for (int64_t group = 0; group < p.groups; ++group)
    for (int64_t first = 0; first < p.columns; first += p.panelWidth) {
      int64_t width = std::min(p.panelWidth, p.columns - first);
      const char *panel =
          source + (group * p.columns + first) * columnStride * bytes;
      for (int64_t tap = 0; tap < p.taps; ++tap, packed += p.depth * rowBytes)
        for (int64_t k = begin; k < end; ++k) {
          const char *from = panel + (k * depthStride + tap) * bytes;
          char *to = packed + k * rowBytes;
          for (int64_t i = 0; i < width; ++i) {
            float x = 0;
            std::memcpy(&x, from + i * columnStride * bytes, bytes);
            auto stored = convert(x);
            std::memcpy(to + i * storedBytes, &stored, storedBytes);
          }
          std::memset(to + width * storedBytes, 0,
                      (p.panelWidth - width) * storedBytes);
        }
    }
}

int64_t PanelsAttr::getSourceBytes() const {
  Type storage = getStorage();
  if (storage && !nn::isHalf(storage) && !storage.isSignlessInteger(8))
    return -1;
  return getWidth() > 0 && (getFilter() || (getGroups() == 1 && getTaps() == 1))
             ? countBytes({getGroups(), getTaps(), getDepth(), getColumns(),
                           floatBytes})
             : -1;
}

ElementsAttr PanelsAttr::pack(ElementsAttr weights, bool isLastRead) const {
  Panels p{getGroups(),  getTaps(),  getDepth(),
           getColumns(), getWidth(), getFilter()};
  const char *source = nn::getBytes(weights).data();
  // A matrix may be most of the model, so its pages are freed as it is read.
  constexpr int64_t sliceBytes = 16 << 20;
  int64_t rowBytes = p.columns * floatBytes;
  int64_t rows =
      p.isFilter ? p.depth : llvm::divideCeilSigned(sliceBytes, rowBytes);
  Type type = getStorage() ? getStorage() : weights.getElementType();
  return makePanels(p, type, [&](char *to) {
    for (int64_t first = 0; first < p.depth; first += rows) {
      int64_t end = std::min(first + rows, p.depth);
      auto packAs = [&](auto convert) {
        packRows(source, to, p, first, end, convert);
      };
      if (type.isF16())
        packAs([](float x) { return static_cast<_Float16>(x); });
      else if (type.isBF16())
        packAs(nn::toBFloat16Bits);
      else if (type.isInteger(8))
        packAs([](float x) { return static_cast<int8_t>(x); });
      else
        packAs([](float x) { return x; });
      if (isLastRead && rows < p.depth)
        MappedBytes::discard(
            {source + first * rowBytes, source + end * rowBytes});
    }
  });
}

int64_t ProfileAttr::getSourceBytes() const {
  return getWidth() >= getDepth()
             ? countBytes({getColumns(), getDepth(), filterTaps, floatBytes})
             : -1;
}

ElementsAttr ProfileAttr::pack(ElementsAttr filter, bool) const {
  plan::FilterProfile profile(filter, getDepth());
  SmallVector<float> rows(2 * getWidth());
  llvm::copy(profile.ceiling, rows.begin());
  llvm::copy(profile.floor, rows.begin() + getWidth());
  return DenseElementsAttr::get(
      RankedTensorType::get({2, getWidth()}, filter.getElementType()),
      ArrayRef(rows));
}

int64_t PairingAttr::getSourceBytes() const {
  return countBytes({getColumns(), getDepth(), floatBytes});
}

ElementsAttr PairingAttr::pack(ElementsAttr weights, bool) const {
  plan::MatrixProfile profile(weights, getDepth(), getFilter());
  SmallVector<float> all{static_cast<float>(profile.square)};
  all.append(profile.rows);
  llvm::append_range(all, profile.pairs);
  return DenseElementsAttr::get(
      RankedTensorType::get(std::ssize(all), weights.getElementType()),
      ArrayRef(all));
}
