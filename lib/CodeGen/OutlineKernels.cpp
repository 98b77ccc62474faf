// The step that moves the kernels' ops into executables.

#include "Summary.h"
#include "Work.h"
#include "tenon/CodeGen/Passes.h"
#include "tenon/Dialect/NN/ControlFlow.h"
#include "tenon/Dialect/Plan/Placement.h"
#include "tenon/Support/Origin.h"

#include <map>

namespace tenon::codegen {
#define GEN_PASS_DEF_OUTLINEKERNELS
#include "tenon/CodeGen/Passes.h.inc"
} // namespace tenon::codegen

using namespace tenon;
using namespace tenon::codegen;

/// All that a kernel's code depends on. Equal keys share one entry.
static std::vector<uintptr_t> getKey(plan::KernelOp kernel) {
  std::vector<uintptr_t> key;
  DenseMap<Value, uintptr_t> numbers;
  auto add = [&](auto uniqued) {
    key.push_back(reinterpret_cast<uintptr_t>(uniqued.getAsOpaquePointer()));
  };
  auto define = [&](Value value) {
    numbers.try_emplace(value, numbers.size());
    add(value.getType());
  };
  add(kernel.getDeviceAttr());
  add(kernel.getEmitterAttr());
  add(kernel.getScheduleAttr());
  key.push_back(kernel.getPrologue());
  for (auto [argument, input] :
       llvm::zip(kernel.getBody()->getArguments(), kernel.getInputs())) {
    define(argument);
    key.push_back(nn::getConstant(input) != nullptr);
  }
  kernel.getBody()->walk<WalkOrder::PreOrder>([&](Operation *op) {
    add(op->getName());
    add(op->getAttrDictionary());
    for (Value operand : op->getOperands())
      key.push_back(numbers[operand]);
    llvm::for_each(op->getResults(), define);
    for (Region &region : op->getRegions())
      llvm::for_each(region.getArguments(), define);
  });
  return key;
}

/// Adds the kernels of `graph`, with those of each body where it is run.
static void listKernels(func::FuncOp graph, DenseSet<Operation *> &seen,
                        SmallVector<plan::KernelOp> &kernels) {
  if (!graph || !seen.insert(graph).second)
    return;
  for (Operation &op : graph.getOps()) {
    if (auto kernel = dyn_cast<plan::KernelOp>(op))
      kernels.push_back(kernel);
    for (func::FuncOp body : nn::getBodies(&op))
      listKernels(body, seen, kernels);
  }
}

/// A partition takes each tensor's address, and then its logical extents.
static exec::Launch getPartitionLaunch(plan::KernelOp kernel) {
  MLIRContext *context = kernel.getContext();
  exec::Launch launch{.tasks = 1};
  auto add = [&](Attribute address, Value tensor) {
    launch.parameters.push_back(address);
    for (const nn::Extent &extent : nn::getShape(tensor))
      launch.parameters.push_back(nn::ExtentsAttr::get(context, extent));
  };
  for (BlockArgument input : kernel.getBody()->getArguments())
    add(exec::InputAttr::get(context, input.getArgNumber(), nullptr), input);
  for (OpOperand &result : kernel.getBody()->back().getOpOperands())
    add(exec::OutputAttr::get(context, result.getOperandNumber()),
        result.get());
  return launch;
}

/// Moves the kernel's body to `region`, where an op of type `Return` ends it.
template <typename Return>
static void moveBody(plan::KernelOp kernel, Region &region) {
  region.takeBody(kernel.getRegion());
  Operation *yield = region.front().getTerminator();
  OpBuilder b(yield);
  Return::create(b, yield->getLoc(), yield->getOperands());
  yield->erase();
}

namespace {
class Outliner {
public:
  Outliner(ModuleOp module, exec::TargetAttr target);

  void outline(plan::KernelOp kernel, exec::RecordOp record);

  exec::ExecutableOp cpu, accelerator;

private:
  exec::EntryOp addEntry(plan::KernelOp kernel);
  void addPartition(plan::KernelOp kernel, exec::EntryOp entry);

  OpBuilder b;
  std::map<std::vector<uintptr_t>, exec::EntryOp> entries;
  DenseMap<Operation *, size_t> counts;
};
} // namespace

Outliner::Outliner(ModuleOp module, exec::TargetAttr target) : b(module) {
  auto addExecutable = [&](StringRef device) {
    b.setInsertionPointToEnd(module.getBody());
    auto executable = exec::ExecutableOp::create(
        b, module.getLoc(), device, /*brief=*/false, /*binary=*/nullptr,
        /*architecture=*/nullptr, /*features=*/nullptr);
    executable.getRegion().emplaceBlock();
    return executable;
  };
  cpu = addExecutable(plan::cpuDevice);
  if (target.getDevice())
    accelerator = addExecutable(target.getDevice());
}

void Outliner::addPartition(plan::KernelOp kernel, exec::EntryOp entry) {
  auto code = cast_or_null<ModuleOp>(accelerator.getCode());
  if (!code) {
    b.setInsertionPointToEnd(accelerator.getBody());
    code = ModuleOp::create(b, accelerator.getLoc());
  }
  entry.setLaunch(getPartitionLaunch(kernel));
  b.setInsertionPointToEnd(code.getBody());
  Block *body = kernel.getBody();
  auto function =
      func::FuncOp::create(b, kernel.getLoc(), entry.getSymName(),
                           b.getFunctionType(body->getArgumentTypes(),
                                             body->back().getOperandTypes()));
  function->setAttr(plan::layoutsAttrName, kernel.removePartitionAttr());
  moveBody<func::ReturnOp>(kernel, function.getBody());
}

exec::EntryOp Outliner::addEntry(plan::KernelOp kernel) {
  exec::ExecutableOp executable =
      kernel.getDevice() == plan::cpuDevice ? cpu : accelerator;
  std::string name = joinText("kernel", counts[executable]++, "_",
                              kernel.getAnchor()->getName().stripDialect());
  std::ranges::replace_if(name, std::not_fn(llvm::isAlnum), '_');
  if (Operation *code = executable.getCode())
    b.setInsertionPoint(code);
  else
    b.setInsertionPointToEnd(executable.getBody());
  Work work = countWork(kernel);
  auto entry = exec::EntryOp::create(
      b, kernel.getLoc(), name,
      b.getFunctionType(kernel.getInputs().getTypes(), kernel.getResultTypes()),
      kernel.getEmitterAttr().getValue(),
      ArrayRef<nn::Extent>{work.operations, work.bytes});
  if (kernel.getPartition()) {
    addPartition(kernel, entry);
    return entry;
  }
  entry.setPrologue(kernel.getPrologue());
  entry.setScheduleAttr(kernel.getScheduleAttr());
  entry.setConstants(plan::findConstantInputs(kernel));
  moveBody<exec::ReturnOp>(kernel, entry.getBody());
  return entry;
}

void Outliner::outline(plan::KernelOp kernel, exec::RecordOp record) {
  Location loc = kernel.getAnchor()->getLoc();
  exec::EntryOp own;
  // A partition holds its weights, and has state in the driver.
  exec::EntryOp &entry = kernel.getPartition() ? own : entries[getKey(kernel)];
  if (!entry)
    entry = addEntry(kernel);
  record.setEntryAttr(SymbolRefAttr::get(
      kernel.getDeviceAttr(), FlatSymbolRefAttr::get(entry.getSymNameAttr())));

  kernel.getRegion().dropAllReferences();
  kernel.getRegion().getBlocks().clear();
  kernel.removePrologueAttr();
  kernel.removeEmitterAttr();
  kernel.removeScheduleAttr();
  Block *body = b.createBlock(&kernel.getRegion());
  for (Value input : kernel.getInputs())
    body->addArgument(input.getType(), input.getLoc());
  auto call = exec::CallOp::create(b, loc, kernel.getResultTypes(),
                                   record.getEntryAttr(), record.getNodeAttr(),
                                   body->getArguments());
  plan::YieldOp::create(b, loc, call.getResults());
}

static LogicalResult checkSelected(plan::KernelOp kernel,
                                   exec::TargetAttr target) {
  bool isOnCPU = kernel.getDevice() == plan::cpuDevice;
  bool isSelected = (isOnCPU ? !kernel.getPartition()
                             : kernel.getDeviceAttr() == target.getDevice()) &&
                    (kernel.getEmitter() || kernel.getTransfer() ||
                     (isOnCPU && isa<nn::CustomOp>(kernel.getAnchor())));
  if (isSelected)
    return success();
  return emitNodeError(kernel) << "no emitter has been selected for it";
}

static LogicalResult outlineKernels(ModuleOp module) {
  FailureOr<exec::TargetAttr> target = exec::getTarget(module);
  if (failed(target))
    return failure();
  auto main = module.lookupSymbol<func::FuncOp>(nn::mainFunctionName);
  if (!main || !module.getOps<exec::ExecutableOp>().empty())
    return emitError(module.getLoc(),
                     "the module needs a function @main, and no executables");
  SmallVector<plan::KernelOp> kernels = getKernels(module);
  for (plan::KernelOp kernel : kernels)
    if (failed(checkSelected(kernel, *target)))
      return failure();

  Outliner outliner(module, *target);
  outliner.cpu.setBrief(!target->getTuned() && areBrief(kernels));
  auto b = OpBuilder::atBlockEnd(module.getBody());
  auto [inputs, outputs] = describePorts(main);
  auto manifest = exec::ManifestOp::create(
      b, module.getLoc(), inputs, outputs,
      b.getStringAttr(describeGraph(module)), /*slots=*/nullptr);
  if (std::optional<SmallVector<int64_t>> slots = findSlots(module))
    manifest.setSlots(*slots);
  b.createBlock(&manifest.getRegion());
  DenseMap<Operation *, exec::RecordOp> records;
  for (plan::KernelOp kernel : kernels)
    records[kernel] = addRecord(b, kernel);

  // Entries are numbered, and their code is laid out, in the order of a run.
  DenseSet<Operation *> seen;
  kernels.clear();
  listKernels(main, seen, kernels);
  for (auto graph : module.getOps<func::FuncOp>())
    listKernels(graph, seen, kernels);
  for (plan::KernelOp kernel : kernels)
    if (kernel.getEmitter() && !kernel.getTransfer())
      outliner.outline(kernel, records[kernel]);
  return success();
}

namespace {
struct OutlineKernels : codegen::impl::OutlineKernelsBase<OutlineKernels> {
  void runOnOperation() override {
    if (failed(outlineKernels(getOperation())))
      signalPassFailure();
  }
};
} // namespace
