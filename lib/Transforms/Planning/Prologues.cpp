// What CPU kernels take in before their anchors, and which convolutions use
// Winograd's algorithm. None of it depends on the instruction set.

#include "PairFusions.h"
#include "Planning.h"

#include "tenon/Dialect/NN/Constants.h"
#include "tenon/Dialect/NN/Learned.h"
#include "tenon/Dialect/NN/Precision.h"
#include "tenon/Dialect/Plan/FilterProfile.h"
#include "tenon/Dialect/Plan/Prologue.h"
#include "tenon/Dialect/QNN/QNN.h"
#include "tenon/Registry/FindEmitter.h"

using namespace tenon;
using namespace tenon::plan;
using nn::Extent;

constexpr StringLiteral separableFusion = "SeparableConvFusion";
constexpr StringLiteral concatFusion = "ConcatConvFusion";
constexpr StringLiteral reduceFusion = "MapReduceFusion";
constexpr StringLiteral mapConcatFusion = "MapConcatFusion";
constexpr StringLiteral viewFusion = "ViewFusion";
constexpr StringLiteral tiedFusion = "TiedEmbeddingFusion";
constexpr StringLiteral winograd = "Winograd";

void plan::registerPrologueFusions(Registry &registry) {
  auto add = [&](StringRef name, StringRef summary) {
    registry.fusions.add({name.str(), summary.str(), /*populate=*/nullptr});
  };
  add(separableFusion, "Runs a depthwise convolution row by row with the "
                       "pointwise ones beside it");
  add(concatFusion,
      "Lets a pointwise convolution read the parts of a concatenation");
  add(reduceFusion,
      "Computes elementwise ops inside the reduction that reads them");
  add(mapConcatFusion, "Stores the results of elementwise ops straight into "
                       "the concatenation that reads them");
  add(viewFusion, "Reads slices and transposes through strides, with no copy");
  add(tiedFusion, "Reads a quantized embedding from the packed weights of the "
                  "output layer that shares it");
  add(winograd, "Computes 3x3 convolutions by Winograd's minimal filtering");
}

static bool isOnCPU(Operation *op) { return getDevice(op) == cpuDevice; }

namespace {
/// Asks the emitters' own `match`, so that selection cannot disagree.
struct Emitters {
  /// The best for `group`, or null.
  const CPUEmitter *find(const KernelGroup &group) const {
    return isOnCPU(group.ops.back())
               ? findEmitter(registry.cpuEmitters,
                             KernelOps(group.ops, group.prologue))
               : nullptr;
  }

  /// The best for one kernel that has `first` as a prologue of `second`.
  const CPUEmitter *find(const KernelGroup &first, KernelGroup second) const {
    second.ops.insert(second.ops.begin(), first.ops.begin(), first.ops.end());
    second.prologue += first.ops.size();
    return isOnCPU(first.ops.back()) ? find(second) : nullptr;
  }

  const Registry &registry;
};
} // namespace

//===----------------------------------------------------------------------===//
// Winograd
//===----------------------------------------------------------------------===//

/// The side of the cheapest patch, or 0 for direct convolution.
static int64_t chooseWinograd(nn::ConvOp conv) {
  ArrayRef<int64_t> weights = conv.getWeights().getType().getShape();
  if (weights[0] < 16 || weights[1] < 16 ||
      conv->hasAttr(nn::precisionAttrName))
    return 0;
  nn::Shape result = nn::getShape(conv.getResult());
  // In products for each pair of channels. A weight comes from memory in the
  // time of 11 products, and that overlaps with all but about 3.
  auto estimate = [&](int64_t side, double points, double transforms) {
    auto count = [&](size_t axis, int64_t typical, int64_t step) {
      return static_cast<double>(llvm::divideCeilSigned(
          result[axis].getStatic().value_or(typical), step));
    };
    double patches = count(0, 1, 1) * count(1, 28, side) * count(2, 28, side);
    return points * (std::max(patches, 11.0) + 3 + patches * transforms);
  };
  // Transforming a point of a channel takes as long as four products.
  double transforms =
      4 / static_cast<double>(weights[0]) + 4 / static_cast<double>(weights[1]);
  double direct = estimate(1, 9, 0), small = estimate(2, 16, transforms),
         large = estimate(4, 36, transforms);
  if (direct <= std::min(small, large) || !nn::lookLearned(conv.getWeights()) ||
      !FilterProfile(nn::getConstant(conv.getWeights()), weights[1]).isDense)
    return 0;
  return small < large ? 2 : 4;
}

//===----------------------------------------------------------------------===//
// Views
//===----------------------------------------------------------------------===//

/// Whether the kernel for the owner of `use` loses little by reading `view`.
static bool readsWell(OpOperand &use, const View &view) {
  Operation *user = use.getOwner();
  if (nn::getShape(use.get()).empty() || !isOnCPU(user))
    return false;
  if (auto reader = dyn_cast<nn::ReadsViews>(user))
    return reader.readsViewWell(use.getOperandNumber(), view.hasWholeRows());
  return isa<nn::Elementwise>(user) && view.hasWholeRows() &&
         nn::hasLongRows(use.get());
}

/// The longest run of ops before `use` that its owner can read as a view, in
/// program order.
static SmallVector<Operation *> findView(OpOperand &use) {
  constexpr size_t maxOps = 6;
  SmallVector<Operation *> ops;
  for (Operation *op = use.get().getDefiningOp();
       isViewOp(op) && isOnCPU(op) && ops.size() < maxOps;
       op = op->getOperand(0).getDefiningOp())
    ops.insert(ops.begin(), op);
  for (; !ops.empty(); ops.erase(ops.begin())) {
    // A reshape of a dense tensor is free as it is.
    if (isa<nn::ReshapeOp>(ops.front()))
      continue;
    std::optional<View> view = View::dense(ops.front()->getOperand(0));
    for (Operation *op : ops)
      view = view ? applyView(op, *view) : view;
    if (view && readsWell(use, *view))
      break;
  }
  return ops;
}

static bool absorbViews(KernelGroup &group,
                        function_ref<bool(StringRef)> allows) {
  SmallVector<Operation *> clones;
  for (Operation *user : group.ops)
    for (OpOperand &use : user->getOpOperands()) {
      SmallVector<Operation *> ops = findView(use);
      if (ops.empty() || !allows(viewFusion) ||
          (isGluGate(ops.back()) && !allows(gluFusion)))
        continue;
      OpBuilder builder(user);
      IRMapping mapping;
      for (Operation *op : ops)
        clones.push_back(builder.clone(*op, mapping));
      use.set(clones.back()->getResult(0));
    }
  group.ops.insert(group.ops.begin(), clones.begin(), clones.end());
  group.prologue += clones.size();
  return !clones.empty();
}

//===----------------------------------------------------------------------===//
// Chains
//===----------------------------------------------------------------------===//

/// Whether `link`, between a depthwise convolution and `neighbour`, is better
/// never stored. It must be too large to stay in level 2, while the weights,
/// which every row reads again, and a few rows must be small enough.
static bool shouldChain(Value link, const KernelGroup &neighbour) {
  constexpr int64_t largeFloats = 128 << 10, smallFloats = 32 << 10;
  auto conv = dyn_cast<nn::ConvOp>(neighbour.ops.front());
  if (!conv || !link.hasOneUse() || link.use_begin()->getOperandNumber() != 0 ||
      !isPointwise(conv) || isDepthwise(conv) || neighbour.prologue ||
      conv->hasAttr(nn::precisionAttrName) ||
      !conv.getWeights().getType().hasStaticShape())
    return false;
  nn::Shape shape = nn::getShape(link);
  int64_t weights = conv.getWeights().getType().getNumElements();
  return Extent(largeFloats)
             .isAtMost(nn::product(ArrayRef(shape).drop_front())) &&
         (shape[2] * shape[3]).isAtMost(smallFloats) &&
         Extent(8).isAtMost(shape[2]) && weights <= smallFloats;
}

/// Whether `group` has only elementwise ops that cannot fail.
static bool isMap(const KernelGroup &group) {
  return llvm::all_of(group.ops, [](Operation *op) {
    return isa<nn::Elementwise>(op) && !nn::canFail(op);
  });
}

/// Moves the ops of `first` to the prologue of `second`.
static void prepend(KernelGroup &first, KernelGroup &second) {
  second.ops.insert(second.ops.begin(), first.ops.begin(), first.ops.end());
  second.prologue += first.ops.size();
  first.ops.clear();
}

/// Marks the gathers from a table that a weight-only GEMM packs. They would
/// otherwise keep it a second time, in its first order.
static void tieEmbeddings(ArrayRef<KernelGroup> groups,
                          const Emitters &emitters) {
  auto identify = [](Value table) {
    ElementsAttr constant = nn::getConstant(table);
    return std::pair(constant ? nn::getBytes(constant).data() : nullptr,
                     table.getType());
  };
  DenseSet<std::pair<const char *, Type>> packed;
  for (const KernelGroup &group : groups)
    if (auto op = dyn_cast<qnn::BlockMatMulOp>(group.ops.front());
        op && emitters.find(group))
      packed.insert_range(
          std::array{identify(op.getCodes()), identify(op.getScales())});
  for (const KernelGroup &group : groups)
    if (auto op = dyn_cast<nn::GatherOp>(group.ops.front());
        op && isOnCPU(op) && packed.contains(identify(op.getInput()))) {
      op->setAttr(tiedAttrName, UnitAttr::get(op.getContext()));
      recordFusion(op, tiedFusion);
    }
}

void plan::formPrologues(MutableArrayRef<KernelGroup> groups,
                         const Registry &registry,
                         function_ref<bool(StringRef)> allows) {
  DenseMap<Operation *, KernelGroup *> groupOf;
  for (KernelGroup &group : groups)
    for (Operation *op : group.ops)
      groupOf[op] = &group;
  auto getProducer = [&](Value value) -> KernelGroup * {
    KernelGroup *group = groupOf.lookup(value.getDefiningOp());
    return group && !group->ops.empty() ? group : nullptr;
  };

  Emitters emitters{registry};
  if (allows(tiedFusion))
    tieEmbeddings(groups, emitters);
  for (KernelGroup &group : groups) {
    auto conv =
        group.prologue ? nullptr : dyn_cast<nn::ConvOp>(group.ops.front());
    // A longer kernel must not take the convolution from its emitter.
    const CPUEmitter *emitter = conv ? emitters.find(group) : nullptr;
    if (!emitter)
      continue;
    KernelGroup *before = getProducer(conv.getInput());
    if (getRowWindow(conv) && allows(separableFusion)) {
      Value result = group.ops.back()->getResult(0);
      KernelGroup *after =
          result.hasOneUse() ? groupOf.lookup(*result.user_begin()) : nullptr;
      bool joinsBefore = before && shouldChain(conv.getInput(), *before) &&
                         emitters.find(*before, group) == emitter;
      bool joinsAfter = after && after->ops.front() == *result.user_begin() &&
                        shouldChain(result, *after) &&
                        emitters.find(group, *after) == emitter;
      if (joinsBefore)
        prepend(*before, group);
      if (joinsAfter)
        prepend(group, *after);
      if (joinsBefore || joinsAfter)
        recordFusion(conv, separableFusion);
    } else if (auto concat = conv.getInput().getDefiningOp<nn::ConcatOp>();
               concat && before && concat->hasOneUse() &&
               concat->getNumOperands() <= 8 && isPointwise(conv) &&
               emitters.find(*before, group) == emitter &&
               allows(concatFusion)) {
      prepend(*before, group);
      recordFusion(conv, concatFusion);
    } else if (int64_t side =
                   emitter->name == winogradEmitter && allows(winograd)
                       ? chooseWinograd(conv)
                       : 0) {
      conv->setAttr(winogradAttrName, Builder(conv).getI64IntegerAttr(side));
      recordFusion(conv, winograd);
    }
  }
  for (KernelGroup &group : groups) {
    Operation *anchor = group.ops.empty() ? nullptr : group.ops.front();
    if (group.prologue || !isa_and_present<nn::ReduceOp, nn::ConcatOp>(anchor))
      continue;
    bool isReduction = isa<nn::ReduceOp>(anchor);
    StringRef name = isReduction ? reduceFusion : mapConcatFusion;
    for (Value operand : anchor->getOperands())
      if (KernelGroup *map = getProducer(operand);
          map && operand.hasOneUse() && isMap(*map) &&
          (isReduction || nn::hasLongRows(operand)) && allows(name) &&
          emitters.find(*map, group))
        prepend(*map, group);
    if (group.prologue)
      recordFusion(anchor, name);
  }
  for (KernelGroup &group : groups) {
    // Plain loops read views too.
    const CPUEmitter *emitter =
        group.ops.empty() ? nullptr : emitters.find(group);
    if ((!emitter || emitter->takes.views) && absorbViews(group, allows))
      recordFusion(group.ops[group.prologue], viewFusion);
  }
}
