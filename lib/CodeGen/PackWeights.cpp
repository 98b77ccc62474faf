// The step that packs weights, and frees each after its last reader.

#include "Summary.h"
#include "tenon/CodeGen/Passes.h"
#include "tenon/Dialect/NN/Weights.h"
#include "tenon/Support/Origin.h"

namespace tenon::codegen {
#define GEN_PASS_DEF_PACKWEIGHTS
#include "tenon/CodeGen/Passes.h.inc"
} // namespace tenon::codegen

using namespace tenon;
using namespace tenon::codegen;

/// Null for a constant that the context holds itself.
static nn::Weight *getWeight(ElementsAttr constant) {
  auto resource = dyn_cast_or_null<DenseResourceElementsAttr>(constant);
  return resource ? resource.getRawHandle().getResource() : nullptr;
}

static SmallVector<exec::InputAttr> getInputParameters(exec::EntryOp entry) {
  SmallVector<exec::InputAttr> inputs;
  for (Attribute parameter : entry.getParametersAttr())
    if (auto input = dyn_cast<exec::InputAttr>(parameter))
      inputs.push_back(input);
  return inputs;
}

namespace {
class Packer {
public:
  explicit Packer(ModuleOp module) : module(module) {}

  LogicalResult run();

private:
  /// A kernel whose entry packs an input.
  struct Site {
    plan::KernelOp kernel;
    exec::EntryOp entry;
  };

  LogicalResult findReaders();
  LogicalResult noteKernel(plan::KernelOp kernel, exec::CallOp call);
  ElementsAttr pack(ElementsAttr source, exec::Packing packing);
  void rewrite(const Site &site);

  ModuleOp module;
  SymbolTableCollection tables;
  SmallVector<Site> sites;
  /// Null until it is made.
  DenseMap<std::pair<Attribute, Attribute>, ElementsAttr> packed;
  /// How many packed copies of each weight are still to be made.
  DenseMap<nn::Weight *, int64_t> pending;
  /// Those that something reads as they are.
  DenseSet<nn::Weight *> kept;
};
} // namespace

LogicalResult Packer::noteKernel(plan::KernelOp kernel, exec::CallOp call) {
  auto entry =
      tables.lookupSymbolIn<exec::EntryOp>(module, call.getEntryAttr());
  if (!entry.getParametersAttr())
    return emitNodeError(call) << "its code has not been emitted";
  bool packs = false;
  for (exec::InputAttr input : getInputParameters(entry)) {
    ElementsAttr source = nn::getConstant(kernel.getInputs()[input.getIndex()]);
    if (!input.getPacking())
      kept.insert(getWeight(source));
    else if (!source)
      return emitNodeError(call) << "it packs an input that is no constant";
    else if (packed.try_emplace({source, input.getPacking()}).second)
      ++pending[getWeight(source)];
    packs |= input.getPacking() != nullptr;
  }
  if (packs)
    sites.push_back({kernel, entry});
  return success();
}

LogicalResult Packer::findReaders() {
  for (auto graph : module.getOps<func::FuncOp>())
    for (Operation &op : graph.getOps()) {
      auto kernel = dyn_cast<plan::KernelOp>(op);
      if (exec::CallOp call = kernel ? exec::findCall(kernel) : nullptr) {
        if (failed(noteKernel(kernel, call)))
          return failure();
      } else if (!isa<nn::ConstantOp, nn::ReshapeOp>(op)) {
        kept.insert_range(nn::findWeights(&op));
      }
    }
  for (auto executable : module.getOps<exec::ExecutableOp>())
    for (auto entry : executable.getOps<exec::EntryOp>())
      kept.insert(getWeight(entry.getBinaryAttr()));
  return success();
}

ElementsAttr Packer::pack(ElementsAttr source, exec::Packing packing) {
  ElementsAttr &result = packed[{source, packing}];
  if (result)
    return result;
  nn::Weight *weight = getWeight(source);
  bool isLastRead = weight && --pending[weight] == 0 &&
                    !kept.contains(weight) &&
                    nn::WeightScope::owns(module, weight);
  result = packing.pack(source, isLastRead);
  // It may have the bytes of a source, and so be the same weight.
  kept.insert(getWeight(result));
  if (isLastRead && !kept.contains(weight))
    nn::WeightScope::release(module, weight);
  return result;
}

/// Leaves the kernel one input for each of its entry's input parameters.
void Packer::rewrite(const Site &site) {
  plan::KernelOp kernel = site.kernel;
  OpBuilder b(kernel);
  SmallVector<Value> inputs;
  for (exec::InputAttr parameter : getInputParameters(site.entry)) {
    Value &input =
        inputs.emplace_back(kernel.getInputs()[parameter.getIndex()]);
    if (exec::Packing packing = parameter.getPacking()) {
      ElementsAttr value = pack(nn::getConstant(input), packing);
      input = nn::ConstantOp::create(b, input.getLoc(), value.getType(), value);
    }
  }
  kernel.getInputsMutable().assign(inputs);
  Block *body = kernel.getBody();
  unsigned old = body->getNumArguments();
  for (Value input : inputs)
    body->addArgument(input.getType(), input.getLoc());
  exec::findCall(kernel).getInputsMutable().assign(
      body->getArguments().drop_front(old));
  body->eraseArguments(0, old);
}

static void renumberInputs(exec::EntryOp entry, plan::KernelOp caller) {
  Builder b(entry);
  unsigned next = 0;
  SmallVector<Attribute> parameters(entry.getParametersAttr().getValue());
  for (Attribute &parameter : parameters)
    if (isa<exec::InputAttr>(parameter))
      parameter = exec::InputAttr::get(b.getContext(), next++, nullptr);
  entry.setParametersAttr(b.getArrayAttr(parameters));
  entry.setSignature(b.getFunctionType(caller.getInputs().getTypes(),
                                       caller.getResultTypes()));
}

LogicalResult Packer::run() {
  if (failed(exec::getManifest(module)) || failed(findReaders()))
    return failure();
  for (const Site &site : sites)
    rewrite(site);
  for (const Site &site : sites)
    renumberInputs(site.entry, site.kernel);
  for (auto graph : module.getOps<func::FuncOp>())
    for (Block &block : graph)
      for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
        if (isa<nn::ConstantOp, nn::ReshapeOp>(op) && op.use_empty() &&
            nn::getConstant(op.getResult(0)))
          op.erase();
  return success();
}

namespace {
struct PackWeights : codegen::impl::PackWeightsBase<PackWeights> {
  void runOnOperation() override {
    if (failed(Packer(getOperation()).run()))
      signalPassFailure();
  }
};
} // namespace
