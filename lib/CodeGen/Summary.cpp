// Describes the graphs of a module, for pictures and for sizing memory.

#include "Summary.h"

#include "tenon/Dialect/NN/ControlFlow.h"
#include "tenon/Dialect/NN/Precision.h"
#include "tenon/Support/Names.h"
#include "tenon/Support/Origin.h"
#include "llvm/Support/JSON.h"

using namespace tenon;
namespace json = llvm::json;

static std::string describeType(Type type) {
  SmallVector<std::string> extents;
  for (const nn::Extent &extent : nn::getShape(type))
    extents.push_back(extent.isStatic() || extent.getSymbol()
                          ? extent.str()
                          : "(" + extent.describe() + ")");
  return toText(std::string(nn::getDTypeName(getElementTypeOrSelf(type))) +
                " " + (extents.empty() ? "scalar" : llvm::join(extents, "×")));
}

static std::string getOpName(Operation *op) {
  if (auto custom = dyn_cast<nn::CustomOp>(op))
    return toText(custom.getOpType());
  return nn::addPrecision(op->getName().stripDialect(), op);
}

SmallVector<std::string> codegen::listOps(plan::KernelOp kernel) {
  SmallVector<std::string> names;
  for (Operation &op : kernel.getBody()->without_terminator())
    if (!isa<nn::ConstantOp>(op))
      names.push_back(getOpName(&op));
  return names;
}

namespace {
class GraphDescriber {
public:
  explicit GraphDescriber(func::FuncOp main);

  json::Array steps;

private:
  size_t addStep(json::Array ops, json::Array nodes);
  json::Object &getStep(size_t index) { return *steps[index].getAsObject(); }
  void connect(ValueRange values, size_t step);
  void addOp(Operation *op);
  void addBodies(Operation *op, size_t step);

  bool isPlanned = false;
  /// The step that computes each value, or -1 for a constant.
  DenseMap<Value, int64_t> sources;
  /// The branch or loop whose body is being read, and that body's number.
  std::optional<std::pair<size_t, size_t>> owner;
  DenseSet<Operation *> visited;
};
} // namespace

GraphDescriber::GraphDescriber(func::FuncOp main)
    : isPlanned(!main.getOps<plan::KernelOp>().empty()) {
  auto name = [](Attribute attribute) {
    auto text = dyn_cast_or_null<StringAttr>(attribute);
    return json::Array{text ? toText(text) : ""};
  };
  for (auto [i, input] : llvm::enumerate(main.getArguments()))
    sources[input] = addStep(json::Array{"input"},
                             name(main.getArgAttr(i, nn::nameAttrName)));
  for (Operation &op : main.getOps())
    addOp(&op);
  for (auto [i, output] :
       llvm::enumerate(main.front().getTerminator()->getOperands()))
    connect(output, addStep(json::Array{"output"},
                            name(main.getResultAttr(i, nn::nameAttrName))));
}

size_t GraphDescriber::addStep(json::Array ops, json::Array nodes) {
  json::Object step{{"ops", std::move(ops)},
                    {"nodes", std::move(nodes)},
                    {"inputs", json::Array()}};
  if (owner) {
    step["owner"] = owner->first;
    step["body"] = owner->second;
  }
  steps.push_back(std::move(step));
  return steps.size() - 1;
}

void GraphDescriber::connect(ValueRange values, size_t step) {
  for (Value value : llvm::SetVector<Value>(values.begin(), values.end()))
    if (auto source = sources.find(value); source != sources.end())
      getStep(step).getArray("inputs")->push_back(json::Object{
          {"from", source->second}, {"type", describeType(value.getType())}});
}

void GraphDescriber::addOp(Operation *op) {
  auto kernel = dyn_cast<plan::KernelOp>(op);
  bool isBuffer = !kernel &&
                  isa_and_present<plan::PlanDialect>(op->getDialect()) &&
                  op->getNumOperands() == 0;
  if (isBuffer || op->getNumResults() == 0)
    return;
  if (isa<nn::ConstantOp>(op)) {
    sources[op->getResult(0)] = -1;
    return;
  }
  // In a plan, a reshape does no work.
  if (isPlanned && isa<nn::ReshapeOp>(op)) {
    int64_t source = sources.lookup_or(op->getOperand(0), -1);
    sources[op->getResult(0)] = source;
    return;
  }

  json::Array ops, nodes;
  if (!kernel)
    ops.push_back(getOpName(op));
  else
    ops = json::Array(codegen::listOps(kernel));
  for (const Origin &origin : getOrigins(op->getLoc()))
    nodes.push_back(toText(origin.name));
  size_t step = addStep(std::move(ops), std::move(nodes));
  if (kernel) {
    getStep(step)["device"] = toText(kernel.getDevice());
    getStep(step)["stream"] = kernel.getStream();
  }
  if (isa<nn::IfOp, nn::LoopOp>(op))
    addBodies(op, step);
  else
    connect(op->getOperands(), step);
  for (Value result : op->getResults())
    sources[result] = step;
}

/// A body reads what the op is given, and the op reads what its bodies give.
void GraphDescriber::addBodies(Operation *op, size_t step) {
  OperandRange passed = isa<nn::LoopOp>(op) ? cast<nn::LoopOp>(op).getInputs()
                                            : nn::getCaptures(op);
  connect(op->getOperands().drop_back(passed.size()), step);
  auto outer = owner;
  for (auto [number, body] : llvm::enumerate(nn::getBodies(op))) {
    if (!body || !visited.insert(body).second)
      continue;
    owner = {step, number};
    for (auto [value, argument] :
         llvm::zip(passed, body.getArguments().take_back(passed.size()))) {
      int64_t source = sources.lookup_or(value, -1);
      sources[argument] = source;
    }
    for (Operation &inner : body.getOps())
      addOp(&inner);
    connect(body.front().getTerminator()->getOperands(), step);
  }
  owner = outer;
}

std::string codegen::describeGraph(ModuleOp module) {
  GraphDescriber describer(
      module.lookupSymbol<func::FuncOp>(nn::mainFunctionName));
  std::string text;
  llvm::raw_string_ostream(text) << json::Value(std::move(describer.steps));
  return text;
}

std::optional<SmallVector<int64_t>> codegen::findSlots(ModuleOp module) {
  SmallVector<int64_t> slots;
  bool allStatic = true;
  auto add = [&](const nn::Extent &bytes, bool grows = false) {
    allStatic &= bytes.isStatic();
    slots.append({bytes.getStatic().value_or(0), grows});
  };
  for (auto graph : module.getOps<func::FuncOp>()) {
    bool isBody = graph.getName() != nn::mainFunctionName;
    for (Operation &op : graph.getOps()) {
      if (auto arena = dyn_cast<plan::ArenaOp>(op); arena && isBody)
        add(arena.getBytes().getValues()[0]);
      if (isa<plan::AllocOp, nn::AppendOp>(op) ||
          (isBody && isa<plan::OutputOp>(op)))
        add(nn::getByteSize(op.getResult(0).getType()));
      if (auto loop = dyn_cast<nn::LoopOp>(op))
        for (auto [i, type] : llvm::enumerate(loop.getResultTypes()))
          add(nn::getByteSize(type), /*grows=*/i >= loop.getNumCarried());
    }
  }
  module.walk([&](exec::EntryOp entry) {
    if (ArrayAttr parameters = entry.getParametersAttr())
      allStatic &= llvm::none_of(parameters, llvm::IsaPred<exec::SharedAttr>);
  });
  return allStatic ? std::optional(slots) : std::nullopt;
}

SmallVector<plan::KernelOp> codegen::getKernels(ModuleOp module) {
  SmallVector<plan::KernelOp> kernels;
  for (auto function : module.getOps<func::FuncOp>())
    llvm::append_range(kernels, function.getOps<plan::KernelOp>());
  return kernels;
}
