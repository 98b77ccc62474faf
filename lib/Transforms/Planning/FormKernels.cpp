// Groups ops into kernels.
//
// Only a group's last op has users outside it, and the kernel takes that op's
// place. So every input is ready there, and no grouping can make a cycle. A
// kernel's error names its anchor, so an op that can fail has to be one.

#include "PairFusions.h"
#include "Planning.h"

#include "tenon/Dialect/NN/KernelTraits.h"
#include "tenon/Dialect/QNN/QNN.h"
#include "tenon/Registry/Registry.h"
#include "tenon/Support/Origin.h"
#include "tenon/Transforms/Planning/Passes.h"

#include <deque>

namespace tenon::plan {
#define GEN_PASS_DEF_FORMKERNELS
#include "tenon/Transforms/Planning/Passes.h.inc"
} // namespace tenon::plan

using namespace tenon;
using namespace tenon::plan;
using nn::elementwiseFusion;

// An epilogue is emitted once for each register of a tile, so a longer one
// costs more in code and spills than the pass over memory that it saves.
constexpr size_t maxKernelOps = 32;

void tenon::registerKernelFusions(Registry &registry) {
  auto add = [&](StringRef name, StringRef summary) {
    registry.fusions.add({name.str(), summary.str(), /*populate=*/nullptr});
  };
  add(nn::getConvFusion(/*isResidual=*/false),
      "Applies elementwise ops inside a convolution's kernel");
  add(nn::getConvFusion(/*isResidual=*/true),
      "Combines another tensor inside a convolution's kernel");
  add(nn::getMatMulFusion(/*isResidual=*/false),
      "Applies elementwise ops inside a matrix product's kernel");
  add(nn::getMatMulFusion(/*isResidual=*/true),
      "Combines another tensor inside a matrix product's kernel");
  add(elementwiseFusion, "Joins elementwise ops of one shape into one kernel");
  registerPairFusions(registry);
  registerPrologueFusions(registry);
}

bool plan::needsKernel(Operation *op) {
  return isa<nn::PlainLowering, nn::ExtentsOp, nn::CustomOp>(op) &&
         !isa<nn::ReshapeOp>(op);
}

static bool isElementwise(Operation *op) {
  return isa<nn::Elementwise>(op) && needsKernel(op) &&
         op->getNumResults() == 1;
}

static bool canShareKernel(Operation *lhs, Operation *rhs) {
  return getDevice(lhs) == getDevice(rhs) &&
         nn::getShape(lhs->getResult(0)) == nn::getShape(rhs->getResult(0));
}

namespace {
/// The ops of one kernel, in program order.
using Group = SmallVector<Operation *, 4>;

/// Decides which ops share a kernel, with no change to the graph.
class Grouping {
public:
  explicit Grouping(ArrayRef<std::string> skip) : skip(skip) {}

  void fuse(Block &graph) {
    for (Operation &op : graph)
      if (isa<nn::TakesEpilogue>(op) || isGluGate(&op))
        absorbEpilogue(&op);
    if (!llvm::is_contained(skip, elementwiseFusion))
      joinElementwise(graph);
    recordPairFusions(graph, skip, [&](Operation *producer, Operation *user) {
      return llvm::is_contained(getGroup(user), producer);
    });
  }

  Group getGroup(Operation *op) const {
    const Group *group = groupOf.lookup(op);
    return group ? *group : Group{op};
  }

private:
  void absorbEpilogue(Operation *anchor);
  void joinElementwise(Block &graph);
  Group *getGroupOfAllUsers(Operation *op) const;

  ArrayRef<std::string> skip;
  std::deque<Group> groups;
  DenseMap<Operation *, Group *> groupOf;
};
} // namespace

/// Adds the users of `op` to `pending`, unless they are too many for a kernel.
static bool addUsers(Operation *op, Group &pending) {
  for (Operation *user : op->getUsers()) {
    if (pending.size() == maxKernelOps)
      return false;
    if (!llvm::is_contained(pending, user))
      pending.push_back(user);
  }
  return true;
}

/// Takes in the users of the group in program order. Each time that none is
/// left pending, only the newest op's result escapes, so the group may end
/// there.
void Grouping::absorbEpilogue(Operation *anchor) {
  Group group{anchor}, pending;
  auto taker = dyn_cast<nn::TakesEpilogue>(anchor);
  SmallVector<StringRef> fusions;
  size_t numAbsorbed = 0;
  while (group.size() < maxKernelOps && addUsers(group.back(), pending) &&
         !pending.empty()) {
    auto *next = llvm::min_element(pending, [](Operation *a, Operation *b) {
      return a->isBeforeInBlock(b);
    });
    Operation *op = *next;
    pending.erase(next);
    if (!isElementwise(op) || nn::canFail(op) || groupOf.contains(op) ||
        !canShareKernel(op, anchor) ||
        llvm::any_of(op->getOperands(), [&](Value operand) {
          Operation *producer = operand.getDefiningOp();
          return llvm::is_contained(group, producer) &&
                 mustStayApart(producer, op, skip);
        }))
      break;
    bool isResidual = llvm::any_of(op->getOperands(), [&](Value operand) {
      return !llvm::is_contained(group, operand.getDefiningOp()) &&
             !nn::getConstant(operand);
    });
    fusions.push_back(taker ? taker.getEpilogueFusion(isResidual)
                            : StringRef(elementwiseFusion));
    if (llvm::is_contained(skip, fusions.back()))
      break;
    group.push_back(op);
    if (pending.empty())
      numAbsorbed = fusions.size();
  }

  group.truncate(numAbsorbed + 1);
  fusions.truncate(numAbsorbed);
  for (StringRef name : SetVector<StringRef>(fusions.begin(), fusions.end()))
    recordFusion(anchor, name);
  // A residual is read quantized, and dequantized in registers.
  for (Operation *op : Group(ArrayRef(group).drop_front()))
    for (Value operand : op->getOperands())
      if (auto codes = operand.getDefiningOp<qnn::DequantizeOp>();
          codes && codes->hasOneUse() && canShareKernel(codes, anchor) &&
          !groupOf.contains(codes) && !llvm::is_contained(group, codes) &&
          group.size() < maxKernelOps)
        group.insert(llvm::find(group, op), codes);
  groups.push_back(group);
  for (Operation *op : group)
    groupOf[op] = &groups.back();
}

Group *Grouping::getGroupOfAllUsers(Operation *op) const {
  Group *group = nullptr;
  for (Operation *user : op->getUsers()) {
    Group *next = groupOf.lookup(user);
    if (!next || (group && next != group) || mustStayApart(op, user, skip))
      return nullptr;
    group = next;
  }
  return group;
}

/// Goes backwards, so that an op joins the group that has all its users and
/// becomes its anchor. That also joins branches with no op in common.
void Grouping::joinElementwise(Block &graph) {
  for (Operation &op : llvm::reverse(graph)) {
    if (!isElementwise(&op) || groupOf.contains(&op))
      continue;
    Group *group = getGroupOfAllUsers(&op);
    if (!group || group->size() == maxKernelOps ||
        !isElementwise(group->front()) || nn::canFail(group->front()) ||
        !canShareKernel(&op, group->front()))
      group = &groups.emplace_back();
    group->insert(group->begin(), &op);
    groupOf[&op] = group;
    if (group->size() == 2)
      recordFusion(&op, elementwiseFusion);
  }
}

void plan::eraseUnusedOps(Block &graph) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(graph)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

static LogicalResult checkPlannable(Operation *op) {
  if (!needsKernel(op) && !isa<nn::ConstantOp, nn::ReshapeOp>(op) &&
      !nn::isHostOp(op) && !isa_and_present<PlanDialect>(op->getDialect()) &&
      !op->hasTrait<OpTrait::IsTerminator>())
    return emitNodeError(op) << "no kernel can be generated for it";
  return requireKnownShapes(op);
}

/// Folding hoists `nn.extents` like any constant, even above the `nn.bind` of
/// its symbols. They are bound wherever it is used.
static void sinkExtents(Block &graph) {
  DenseSet<Operation *> unplaced;
  for (Operation &op : graph) {
    for (Value operand : op.getOperands())
      if (Operation *source = operand.getDefiningOp(); unplaced.erase(source))
        source->moveBefore(&op);
    if (auto kernel = dyn_cast<KernelOp>(op);
        kernel && isa<nn::ExtentsOp>(kernel.getAnchor()))
      unplaced.insert(&op);
  }
}

namespace {
struct FormKernels : plan::impl::FormKernelsBase<FormKernels> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &dialects) const override {
    Base::getDependentDialects(dialects);
    Registry::addDependency(dialects);
  }

  LogicalResult formKernels(Block &graph) {
    eraseUnusedOps(graph);
    for (Operation &op : graph)
      if (failed(checkPlannable(&op)))
        return failure();

    Grouping grouping(*skip);
    if (fuse)
      grouping.fuse(graph);
    std::vector<KernelGroup> groups;
    for (Operation &op : graph)
      if (needsKernel(&op))
        if (Group group = grouping.getGroup(&op); group.back() == &op)
          groups.push_back({group});
    if (fuse)
      formPrologues(groups, Registry::get(&getContext()), [&](StringRef name) {
        return !llvm::is_contained(skip, name);
      });
    KernelBuilder kernels(graph);
    for (const KernelGroup &group : groups)
      if (!group.ops.empty())
        if (KernelOp kernel = kernels.wrap(group.ops, "", group.prologue);
            hasPartitions && !kernel.getReason())
          kernel.setReason("it converts a layout of cpu");

    // Constants and views that were copied into kernels may now be unused.
    eraseUnusedOps(graph);
    sinkExtents(graph);
    return success();
  }

  void runOnOperation() override {
    hasPartitions = !findAccelerator(getOperation()).empty();
    if (failed(forEachGraph(getOperation(),
                            [&](Block &graph) { return formKernels(graph); })))
      signalPassFailure();
  }

  /// If so, placement is over, and only `tenon-channels-last` has added ops.
  bool hasPartitions = false;
};
} // namespace
