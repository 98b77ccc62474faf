// Finds the tensors of one graph in another. A name is not enough: one node may
// be many ops, one op many nodes, and what replaces a chain of nodes may have
// the name of any of them.

#include "Replay.h"

#include "tenon/Support/DataTypes.h"
#include "tenon/Support/Origin.h"

#include <cmath>

using namespace tenon;
using namespace tenon::verifying;

/// Ties that flip in every layer of a quantized network stay below this.
constexpr double greatestDrift = 0.125;
/// Tensors of different nodes must be this near to count as the same.
constexpr double greatestRounding = 1e-3;
/// How many vanished nodes a tensor's replacement is sought under.
constexpr size_t mostInheritedKeys = 8;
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

/// `source` in the shape of `earlier`, if it has as many elements.
static HostTensor conform(const HostTensor &source, const HostTensor &earlier,
                          bool isTransposed) {
  HostTensor tensor = source;
  if (source.data.size() == earlier.data.size())
    tensor.shape = earlier.shape;
  size_t bytes = findDataType(tensor.dtype)->bytes;
  if (isTransposed)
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

static bool isSameOp(Operation *lhs, Operation *rhs) {
  return lhs && rhs && lhs->getName() == rhs->getName() &&
         lhs->getLoc() == rhs->getLoc();
}

/// Whether `rhs` seems to be `lhs`, untouched but for the tensors that it
/// reads.
static bool isSameReader(Operation *lhs, Operation *rhs) {
  return isSameOp(lhs, rhs) &&
         lhs->getAttrDictionary() == rhs->getAttrDictionary() &&
         llvm::equal(lhs->getOperands(), rhs->getOperands(),
                     [](Value left, Value right) {
                       return nn::getConstant(left) == nn::getConstant(right);
                     });
}

/// What stays within a source node need not survive a pass.
static bool leavesNode(Value value) {
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    return user->getLoc() != value.getLoc();
  });
}

namespace {
struct Candidate {
  /// An index of the earlier trace.
  size_t earlier;
  Value later;
  double distance;
  bool isTransposed;
  /// Whether the same op reads both, and whether the same op computes both.
  bool isLinked, isTwin;
};

class Matcher {
public:
  Matcher(const Trace &earlier, const Trace &later, const Tensors &inputs);

  std::vector<Match> run();

private:
  /// What the readers of `value` read in its place in the later graph.
  llvm::SetVector<Value> findLinked(Value value);
  /// For a value whose node is gone: the keys of the nodes that led to it.
  ArrayRef<const void *> inheritKeys(Value value);
  void addCandidates(size_t index);
  std::vector<const Candidate *> choose();

  const Trace &earlier;
  // These are of the later graph.
  DenseMap<Value, const HostTensor *> tensors;
  DenseMap<const void *, SmallVector<Value>> byKey;
  DenseMap<Location, SmallVector<Operation *>> byLocation;

  DenseMap<Value, SmallVector<const void *>> inherited;
  std::vector<Candidate> candidates;
};
} // namespace

Matcher::Matcher(const Trace &earlier, const Trace &later,
                 const Tensors &inputs)
    : earlier(earlier) {
  func::FuncOp main = getMain(later.module);
  for (auto [input, tensor] : llvm::zip(main.getArguments(), inputs))
    tensors[input] = &tensor;
  for (auto [value, tensor] : llvm::zip(later.values, later.tensors)) {
    tensors[value] = &tensor;
    for (const void *key : getKeys(value))
      byKey[key].push_back(value);
  }
  for (Operation &op : main.getOps())
    byLocation[op.getLoc()].push_back(&op);
}

llvm::SetVector<Value> Matcher::findLinked(Value value) {
  llvm::SetVector<Value> linked;
  for (OpOperand &use : value.getUses())
    for (Operation *reader : byLocation[use.getOwner()->getLoc()]) {
      if (!isSameReader(use.getOwner(), reader))
        continue;
      // An op that was added for the reader's own node is part of the reader.
      Value operand = reader->getOperand(use.getOperandNumber());
      if (operand.getLoc() != reader->getLoc() ||
          value.getLoc() == reader->getLoc())
        linked.insert(operand);
    }
  return linked;
}

ArrayRef<const void *> Matcher::inheritKeys(Value value) {
  auto survives = [&](const void *key) { return byKey.contains(key); };
  if (llvm::any_of(getKeys(value), survives))
    return {};
  llvm::SetVector<const void *> keys;
  for (Value operand : value.getDefiningOp()->getOperands()) {
    for (const void *key : getKeys(operand))
      if (survives(key))
        keys.insert(key);
    keys.insert_range(inherited.lookup(operand));
  }
  return inherited[value] = SmallVector<const void *>(
             keys.getArrayRef().take_front(mostInheritedKeys));
}

void Matcher::addCandidates(size_t index) {
  Value value = earlier.values[index];
  const HostTensor &tensor = earlier.tensors[index];
  llvm::SetVector<Value> related = findLinked(value);
  size_t linked = related.size();
  for (const void *key : getKeys(value))
    related.insert_range(byKey.lookup(key));
  size_t named = related.size();
  for (const void *key : inheritKeys(value))
    related.insert_range(byKey.lookup(key));

  for (auto [i, later] : llvm::enumerate(related)) {
    const HostTensor *other = tensors.lookup(later);
    if (!other || other->dtype != tensor.dtype ||
        other->data.size() != tensor.data.size())
      continue;
    bool isLinked = i < linked;
    for (bool isTransposed : {false, true}) {
      if (isTransposed && !isChannelsLast(tensor.shape, other->shape))
        continue;
      double distance =
          getDistance(value.getContext(), tensor, *other, isTransposed);
      bool isTwin = isSameOp(value.getDefiningOp(), later.getDefiningOp()) &&
                    (isTransposed || tensor.shape == other->shape);
      if (isLinked || isTwin ||
          distance < (i < named ? greatestDrift : greatestRounding))
        candidates.push_back(
            {index, later, distance, isTransposed, isLinked, isTwin});
    }
  }
}

std::vector<const Candidate *> Matcher::choose() {
  // Near pairs go by distance. Among far ones it means nothing.
  std::ranges::stable_sort(candidates, {}, [](const Candidate &candidate) {
    return std::tuple(std::min(candidate.distance, greatestDrift),
                      !candidate.isLinked, !candidate.isTwin,
                      candidate.distance);
  });
  std::vector<const Candidate *> chosen(earlier.values.size());
  DenseSet<Value> taken;
  for (const Candidate &candidate : candidates)
    // What a dropped op read stands for its result too.
    if (!chosen[candidate.earlier] &&
        (taken.insert(candidate.later).second || candidate.isLinked))
      chosen[candidate.earlier] = &candidate;
  // If a pass has put new ops between a value and its readers, the last of
  // them stands for it.
  for (const Candidate &candidate : candidates)
    if (candidate.isLinked && !chosen[candidate.earlier]->isLinked &&
        candidate.later.getDefiningOp() && taken.insert(candidate.later).second)
      chosen[candidate.earlier] = &candidate;
  return chosen;
}

std::vector<Match> Matcher::run() {
  for (size_t i = 0; i < earlier.values.size(); ++i)
    addCandidates(i);
  std::vector<const Candidate *> chosen = choose();
  DenseSet<Value> linked;
  for (const Candidate *pair : chosen)
    if (pair && pair->isLinked)
      linked.insert(pair->later);

  std::vector<Match> matches;
  for (auto [pair, value, tensor] :
       llvm::zip(chosen, earlier.values, earlier.tensors)) {
    if (!pair)
      continue;
    bool isSuspect = leavesNode(value) &&
                     (pair->isLinked || (leavesNode(pair->later) &&
                                         !linked.contains(pair->later)));
    matches.push_back(
        {value, pair->later,
         conform(*tensors.lookup(pair->later), tensor, pair->isTransposed),
         /*isFed=*/pair->distance < greatestDrift,
         /*isCertain=*/pair->isLinked && pair->isTwin, isSuspect});
  }
  return matches;
}

std::vector<Match> verifying::matchValues(const Trace &earlier,
                                          const Trace &later,
                                          const Tensors &inputs) {
  return Matcher(earlier, later, inputs).run();
}
