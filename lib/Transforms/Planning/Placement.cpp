// Chooses the device of each op.
//
// An op runs on the accelerator unless it is pinned, the accelerator cannot run
// it, it would bring float64 to a model that has none, or it is cheap and would
// only add a round trip between two things that the CPU does anyway.

#include "Planning.h"
#include "tenon/Registry/Backend.h"
#include "tenon/Registry/Registry.h"
#include "tenon/Support/Origin.h"

namespace tenon::plan {
#define GEN_PASS_DEF_PLACEOPS
#define GEN_PASS_DEF_PLACEKERNELS
#include "tenon/Transforms/Planning/Passes.h.inc"
} // namespace tenon::plan

using namespace tenon;
using namespace tenon::plan;

namespace {
struct Rules {
  const Backend &backend;
  StringRef device;
  /// Whether an op that the device cannot run goes to the CPU.
  bool mayFallBack;
  /// Whether to keep float64 off a device that may have none.
  bool avoidsFloat64;
};
} // namespace

/// Shapes, counts and conditions have no more elements than this, and a launch
/// costs more than any op on so few.
constexpr int64_t smallTensor = 64;

static void place(Operation *op, StringRef device, const Twine &reason) {
  setDevice(op, device);
  if (auto kernel = dyn_cast<KernelOp>(op))
    kernel.setReason(reason.str());
  else
    op->setAttr(reasonAttrName, StringAttr::get(op->getContext(), reason));
}

/// The device that `op` is pinned to, if that is the CPU or `accelerator`. The
/// CPU wins where a fusion has joined nodes with different pins.
static StringRef findPin(Operation *op, StringRef accelerator) {
  SmallVector<Attribute> requests{op->getDiscardableAttr(deviceAttrName)};
  auto module = op->getParentOfType<ModuleOp>();
  if (auto pins = module->getAttrOfType<DictionaryAttr>(pinsAttrName))
    for (const Origin &origin : getOrigins(op->getLoc()))
      requests.push_back(pins.get(origin.name));
  for (StringRef device : {StringRef(cpuDevice), accelerator})
    if (llvm::is_contained(requests, StringAttr::get(op->getContext(), device)))
      return device;
  return "";
}

/// Puts `op` on the CPU because of `obstacle`, if that is allowed.
static LogicalResult fallBack(Operation *op, const Rules &rules,
                              StringRef obstacle) {
  bool isPinned = findPin(op, rules.device) == rules.device;
  if (rules.mayFallBack && !isPinned) {
    place(op, cpuDevice, rules.device + " cannot run it: " + obstacle);
    return success();
  }
  return emitNodeError(op) << rules.device << " cannot run it, "
                           << (isPinned ? "but it is pinned there"
                                        : "and --no-fallback rules out the CPU")
                           << ": " << obstacle.str();
}

static bool fits(Type type) {
  return nn::product(nn::getShape(type)).isAtMost(smallTensor);
}

static bool isSmall(Operation *op) {
  return llvm::all_of(op->getOperandTypes(), fits) &&
         llvm::all_of(op->getResultTypes(), fits);
}

/// Whether the op does about as much work as copying its operands would.
static bool isLight(Operation *op) {
  return isa<nn::Elementwise, nn::TransposeOp, nn::BroadcastOp, nn::SliceOp,
             nn::PadOp, nn::ExtendOp, nn::ConcatOp, nn::GatherOp,
             nn::GatherElementsOp, nn::ReduceOp>(op);
}

/// A shape needs none of its tensor's elements, so it must not cost a transfer.
static void replaceShapes(Block &graph) {
  for (auto op : llvm::make_early_inc_range(graph.getOps<nn::ShapeOp>())) {
    if (!nn::hasKnownShape(op.getInput()) || !nn::hasKnownShape(op.getType()))
      continue;
    op->replaceAllUsesWith(OpBuilder(op).create<nn::ExtentsOp>(
        op.getLoc(), op.getType(),
        nn::ExtentsAttr::get(op.getContext(), nn::getShape(op.getInput()))));
    op.erase();
  }
}

namespace {
class Placer {
public:
  Placer(Block &graph, const Rules &rules)
      : graph(graph), rules(rules), aliases(graph) {}

  LogicalResult run();

private:
  /// Who reads a tensor.
  struct Readers {
    /// The host's own code, directly or through small ops.
    bool host = false;
    bool cpu = false;
    /// The CPU, for a table in float64.
    bool table = false;
    /// The accelerator, a body or the model's caller.
    bool others = false;
  };

  LogicalResult placeFirst(Operation *op);
  bool isTable(Operation *op) const;
  void noteCandidate(Operation *op);
  void moveIfCheaper(Operation *op);
  void noteReads(Operation *op);

  Block &graph;
  const Rules &rules;
  Aliases aliases;
  /// Ops on the accelerator that could go to the CPU with no transfer: small
  /// ones, and light ones that follow a kernel of the CPU.
  DenseSet<Operation *> small, followers;
  /// Ops that follow from extents, constants and small tensors alone, such as
  /// Resize's coordinates; and those of them that float64 has put on the CPU.
  DenseSet<Operation *> tables, wideTables;
  DenseSet<Operation *> servesHost, moved;
  DenseMap<Operation *, Readers> readers;
};
} // namespace

bool Placer::isTable(Operation *op) const {
  return llvm::all_of(op->getOperands(), [&](Value operand) {
    Operation *source = aliases.getOwner(operand).getDefiningOp();
    return fits(operand.getType()) || isa_and_present<nn::ConstantOp>(source) ||
           tables.contains(source);
  });
}

LogicalResult Placer::placeFirst(Operation *op) {
  if (failed(requireKnownShapes(op)))
    return failure();
  StringRef pinned = findPin(op, rules.device);
  if (rules.avoidsFloat64 && pinned.empty() && isTable(op))
    tables.insert(op);
  if (pinned != cpuDevice) {
    auto obstacle = rules.backend.findObstacle(op);
    if (failed(obstacle))
      return failure();
    if (const std::optional<std::string> &why = *obstacle)
      return fallBack(op, rules, *why);
  }
  if (!pinned.empty()) {
    place(op, pinned, "it is pinned");
  } else if (rules.avoidsFloat64 &&
             (rules.mayFallBack || tables.contains(op)) &&
             rules.backend.needsFloat64(op)) {
    place(op, cpuDevice, "it computes in float64");
    if (tables.contains(op))
      wideTables.insert(op);
  } else {
    place(op, rules.device, "it is the target");
    noteCandidate(op);
  }
  return success();
}

void Placer::noteCandidate(Operation *op) {
  auto allOperandsFrom = [&](const DenseSet<Operation *> &candidates) {
    return llvm::all_of(op->getOperands(), [&](Value operand) {
      return livesOn(operand, cpuDevice) ||
             candidates.contains(aliases.getOwner(operand).getDefiningOp());
    });
  };
  if (isSmall(op) && allOperandsFrom(small))
    small.insert(op);
  if (rules.mayFallBack && isLight(op) && allOperandsFrom(followers) &&
      llvm::any_of(op->getOperands(), [&](Value operand) {
        Operation *source = aliases.getOwner(operand).getDefiningOp();
        return source && needsKernel(source);
      }))
    followers.insert(op);
}

void Placer::moveIfCheaper(Operation *op) {
  Readers known = readers.lookup(op);
  if (small.contains(op) && known.host) {
    servesHost.insert(op);
    place(op, cpuDevice, "it is small, and the host reads its result");
  } else if (small.contains(op) && known.cpu &&
             isa<IntegerType>(getElementTypeOrSelf(op->getResult(0)))) {
    moved.insert(op);
    place(op, cpuDevice, "it is small, and the CPU reads its result");
  } else if (known.table && !known.others && tables.contains(op) &&
             getDevice(op) != cpuDevice) {
    moved.insert(op);
    wideTables.insert(op);
    place(op, cpuDevice, "it is part of a table in float64");
  } else if (followers.contains(op) && !known.others) {
    moved.insert(op);
    place(op, cpuDevice, "it lies between ops on the CPU");
  }
}

void Placer::noteReads(Operation *op) {
  bool isReturn = op->hasTrait<OpTrait::IsTerminator>();
  bool isBody = cast<func::FuncOp>(graph.getParentOp()).isPrivate();
  for (OpOperand &operand : op->getOpOperands()) {
    Readers &known = readers[aliases.getOwner(operand.get()).getDefiningOp()];
    // Whatever a body returns passes through the host's memory. Of its own
    // accord the host reads only integers.
    bool isInteger = isa<IntegerType>(getElementTypeOrSelf(operand.get()));
    if (servesHost.contains(op) ||
        (isInteger && (nn::isHostOp(op) || (isReturn && isBody))))
      known.host = true;
    else if (needsKernel(op) && getDevice(op) == cpuDevice)
      known.cpu = true;
    else
      known.others = true;
    known.table |= wideTables.contains(op);
  }
}

LogicalResult Placer::run() {
  bool isPlaced = true;
  for (Operation &op : graph)
    if (needsKernel(&op))
      isPlaced &= succeeded(placeFirst(&op));
  if (!isPlaced)
    return failure();

  for (Operation &op : llvm::reverse(graph)) {
    if (isa<nn::ReshapeOp>(op))
      continue;
    moveIfCheaper(&op);
    noteReads(&op);
  }
  // A move saves nothing if an op before it has stayed for another reader.
  for (Operation &op : graph)
    if (moved.contains(&op) && !llvm::all_of(op.getOperands(), [](Value input) {
          return livesOn(input, cpuDevice);
        }))
      place(&op, rules.device, "it is the target");
  return success();
}

static LogicalResult placeOps(Block &graph, const Rules &rules) {
  replaceShapes(graph);
  eraseUnusedOps(graph);
  return Placer(graph, rules).run();
}

static LogicalResult placeKernels(Block &graph, const Rules &rules) {
  for (auto kernel : graph.getOps<KernelOp>()) {
    if (kernel.getDevice() != rules.device || kernel.getTransfer() ||
        kernel.getPartition())
      continue;
    auto obstacle = rules.backend.findObstacle(kernel);
    if (failed(obstacle))
      return failure();
    if (const std::optional<std::string> &why = *obstacle;
        why && failed(fallBack(kernel, rules, *why)))
      return failure();
  }
  return success();
}

/// Whether an input or an output of the model is float64.
static bool isFloat64Model(ModuleOp module) {
  auto isWide = [](Type type) { return getElementTypeOrSelf(type).isF64(); };
  return llvm::any_of(module.getOps<func::FuncOp>(), [&](func::FuncOp graph) {
    return graph.isPublic() &&
           (llvm::any_of(graph.getArgumentTypes(), isWide) ||
            llvm::any_of(graph.getResultTypes(), isWide));
  });
}

static LogicalResult
runPlacement(ModuleOp module, StringRef device, bool fallback,
             LogicalResult (*step)(Block &, const Rules &)) {
  for (const auto *row :
       Registry::get(module.getContext()).backends.getVisible()) {
    const Backend &backend = row->entry;
    if (!backend.findObstacle || !(device.empty() || device == backend.name))
      continue;
    Rules rules{backend, backend.name, fallback,
                backend.needsFloat64 && !isFloat64Model(module)};
    return forEachGraph(module,
                        [&](Block &graph) { return step(graph, rules); });
  }
  return emitError(module.getLoc(), "'" + device + "' is not an accelerator");
}

namespace {
template <typename Base, auto Step>
struct PlacementPass : Base {
  using Base::Base;

  void getDependentDialects(DialectRegistry &dialects) const override {
    Base::getDependentDialects(dialects);
    Registry::addDependency(dialects);
  }

  void runOnOperation() override {
    if (failed(runPlacement(this->getOperation(), this->device, this->fallback,
                            Step)))
      this->signalPassFailure();
  }
};

struct PlaceOps : PlacementPass<plan::impl::PlaceOpsBase<PlaceOps>, placeOps> {
  using PlacementPass::PlacementPass;
};

struct PlaceKernels
    : PlacementPass<plan::impl::PlaceKernelsBase<PlaceKernels>, placeKernels> {
  using PlacementPass::PlacementPass;
};
} // namespace
