// Finds the tensors of one graph in another. A name is not enough: one node may
// be many ops, and one op many nodes.

#include "Replay.h"

#include "tenon/Support/DataTypes.h"
#include "tenon/Support/Origin.h"

#include <cmath>

using namespace tenon;
using namespace tenon::verifying;

/// Ties that flip in every layer of a quantized network stay below this.
constexpr double greatestDrift = 0.125;
constexpr size_t elementsToCompare = 4096;

Trace::Trace(ModuleOp module, SmallVector<Value> values, Tensors observed)
    : module(module), values(std::move(values)) {
  auto split = observed.end() - static_cast<ptrdiff_t>(this->values.size());
  std::move(observed.begin(), split, std::back_inserter(outputs));
  std::move(split, observed.end(), std::back_inserter(tensors));
}

static bool isChannelsLast(std::vector<int64_t> shape,
                           ArrayRef<int64_t> other) {
  if (shape.size() < 3)
    return false;
  std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  return other.equals(shape);
}

/// Where element `index` of a channels-first tensor of `shape` goes.
static size_t toChannelsLast(size_t index, ArrayRef<int64_t> shape) {
  size_t channels = shape[1];
  size_t pixels = ShapedType::getNumElements(shape.drop_front(2));
  size_t image = index / (channels * pixels);
  return (image * pixels + index % pixels) * channels +
         index / pixels % channels;
}

HostTensor verifying::getLater(const Match &match, const Trace &earlier,
                               const Trace &later) {
  const HostTensor &source = later.tensors[match.later];
  HostTensor tensor = source;
  if (source.data.size() == earlier.tensors[match.earlier].data.size())
    tensor.shape = earlier.tensors[match.earlier].shape;
  size_t bytes = findDataType(tensor.dtype)->bytes;
  if (match.isTransposed)
    for (size_t i = 0; i < tensor.data.size() / bytes; ++i)
      std::memcpy(&tensor.data[i * bytes],
                  &source.data[toChannelsLast(i, tensor.shape) * bytes], bytes);
  return tensor;
}

/// From 0 for equal tensors to 1 for unlike ones.
static double getDistance(MLIRContext *context, const HostTensor &earlier,
                          const HostTensor &later, bool isTransposed) {
  nn::ElementReader lhs = getReader(context, earlier);
  nn::ElementReader rhs = getReader(context, later);
  long double gaps = 0, magnitudes = 0;
  size_t count = lhs.size(), step = count / elementsToCompare | 1;
  for (size_t i = 0; i < count; i += step) {
    long double a = lhs.getNumber(i);
    long double b =
        rhs.getNumber(isTransposed ? toChannelsLast(i, earlier.shape) : i);
    if (std::isfinite(a) != std::isfinite(b))
      return 1;
    if (std::isfinite(a)) {
      gaps += std::abs(a - b);
      magnitudes += std::abs(a) + std::abs(b);
    }
  }
  return gaps == 0 ? 0 : static_cast<double>(gaps / magnitudes);
}

/// One key for each source node, or else the location itself.
static SmallVector<const void *> getKeys(Value value) {
  SmallVector<const void *> keys;
  for (const Origin &origin : getOrigins(value.getLoc()))
    keys.push_back(origin.name.data());
  if (keys.empty())
    keys.push_back(value.getLoc().getAsOpaquePointer());
  return keys;
}

std::vector<Match> verifying::matchValues(const Trace &earlier,
                                          const Trace &later) {
  DenseMap<const void *, SmallVector<size_t>> byKey;
  for (auto [j, value] : llvm::enumerate(later.values))
    for (const void *key : getKeys(value))
      byKey[key].push_back(j);

  struct Candidate {
    double distance;
    Match match;
  };
  std::vector<Candidate> candidates;
  for (auto [i, value, tensor] :
       llvm::enumerate(earlier.values, earlier.tensors)) {
    llvm::SetVector<size_t> related;
    for (const void *key : getKeys(value))
      related.insert_range(byKey[key]);
    for (size_t j : related) {
      const HostTensor &other = later.tensors[j];
      if (other.dtype != tensor.dtype ||
          other.data.size() != tensor.data.size())
        continue;
      Operation *op = value.getDefiningOp();
      Operation *twin = later.values[j].getDefiningOp();
      bool isSameOp =
          op->getName() == twin->getName() && op->getLoc() == twin->getLoc();
      for (bool isTransposed : {false, true}) {
        if (isTransposed && !isChannelsLast(tensor.shape, other.shape))
          continue;
        double distance =
            getDistance(value.getContext(), tensor, other, isTransposed);
        candidates.push_back({distance,
                              {i, j, isTransposed,
                               /*isFed=*/distance < greatestDrift, isSameOp}});
      }
    }
  }

  std::ranges::stable_sort(candidates, {}, [](const Candidate &candidate) {
    return std::pair(candidate.distance, !candidate.match.isCertain);
  });
  std::vector<Match> matches;
  DenseSet<size_t> takenEarlier, takenLater;
  for (const auto &[distance, match] : candidates)
    if (!takenEarlier.contains(match.earlier) &&
        takenLater.insert(match.later).second) {
      takenEarlier.insert(match.earlier);
      matches.push_back(match);
    }
  std::ranges::sort(matches, {}, &Match::earlier);
  return matches;
}
