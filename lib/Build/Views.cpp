// Describes a module, or a compiled model, in the terms of docs/tenonfile.md.

#include "Views.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tenon/Dialect/NN/NN.h"
#include "tenon/Dialect/Plan/Plan.h"
#include "tenon/Format/CompiledModel.h"
#include "tenon/Frontend/Portable.h"
#include "tenon/Support/Names.h"
#include "tenon/Support/Origin.h"
#include "tenon/Transforms/Passes.h"

using namespace tenon;
using namespace tenon::build;
namespace json = llvm::json;

static json::Object describeCounts(const std::map<std::string, int64_t> &all) {
  json::Object counts;
  for (const auto &[name, count] : all)
    counts[name] = count;
  return counts;
}

static json::Value describeExtent(const nn::Extent &extent) {
  if (!extent.isValid())
    return nullptr;
  if (std::optional<int64_t> size = extent.getStatic())
    return *size;
  std::optional<StringRef> symbol = extent.getSymbol();
  return toText(symbol ? nn::splitSymbol(*symbol).first.str() : extent.str());
}

static json::Value describeTensor(StringRef name, Type type) {
  json::Object tensor{
      {"name", toText(name)}, {"dtype", nullptr}, {"shape", nullptr}};
  if (!nn::isTensor(type))
    return tensor;
  tensor["dtype"] = nn::getDTypeName(getElementTypeOrSelf(type));
  if (isa<RankedTensorType>(type))
    tensor["shape"] =
        json::Array(llvm::map_range(nn::getShape(type), describeExtent));
  return tensor;
}

static json::Array describeTensors(ValueRange values) {
  json::Array tensors;
  for (Value value : values)
    tensors.push_back(describeTensor(getTensorName(value), value.getType()));
  return tensors;
}

static json::Value describeOp(StringRef name, Operation *op) {
  SmallVector<Origin> origins = getOrigins(op->getLoc());
  Origin origin = origins.empty() ? Origin() : origins.front();
  return json::Object{{"name", toText(origin.name)},
                      {"source_op", toText(origin.type)},
                      {"op", toText(name)},
                      {"inputs", describeTensors(op->getOperands())},
                      {"outputs", describeTensors(op->getResults())}};
}

static void addPorts(func::FuncOp main, json::Object &view) {
  auto getName = [](Attribute name) {
    auto text = dyn_cast_or_null<StringAttr>(name);
    return text ? text.getValue() : "";
  };
  json::Array inputs, outputs;
  for (auto [i, type] : llvm::enumerate(main.getArgumentTypes()))
    inputs.push_back(
        describeTensor(getName(main.getArgAttr(i, nn::nameAttrName)), type));
  for (auto [i, type] :
       llvm::enumerate(main.front().getTerminator()->getOperandTypes()))
    outputs.push_back(
        describeTensor(getName(main.getResultAttr(i, nn::nameAttrName)), type));
  view["inputs"] = std::move(inputs);
  view["outputs"] = std::move(outputs);
}

/// Emitters are chosen after the last stage.
static void addKernels(ArrayRef<KernelSummary> kernels, bool hasEmitters,
                       json::Object &view) {
  json::Array list;
  std::map<std::string, int64_t> devices, emitters;
  int64_t streams = 1, transfers = 0;
  for (const KernelSummary &kernel : kernels) {
    streams = std::max<int64_t>(streams, kernel.stream + 1);
    transfers += !kernel.transfer.empty();
    if (!kernel.transfer.empty())
      continue;
    json::Object fields{
        {"name", toText(kernel.name)},
        {"device", toText(kernel.device)},
        {"stream", kernel.stream},
        {"reason", toText(kernel.reason)},
        {"nodes", json::Array(llvm::map_range(kernel.nodes, toText))}};
    ++devices[kernel.device];
    if (hasEmitters) {
      std::string emitter = kernel.custom ? "custom" : kernel.emitter;
      fields["emitter"] = emitter;
      ++emitters[emitter];
    }
    list.push_back(std::move(fields));
  }
  view["kernels"] = std::move(list);
  view["devices"] = describeCounts(devices);
  view["streams"] = streams;
  view["transfers"] = transfers;
  if (hasEmitters)
    view["emitters"] = describeCounts(emitters);
}

static KernelSummary summarizeKernel(plan::KernelOp op) {
  KernelSummary kernel{.name = op.getName().str(),
                       .device = op.getDevice().str(),
                       .stream = static_cast<int32_t>(op.getStream()),
                       .reason = op.getReason().value_or("").str(),
                       .transfer = op.getTransfer() ? "?" : ""};
  for (const Origin &origin : getOrigins(op.getLoc()))
    kernel.nodes.push_back(origin.name.str());
  return kernel;
}

void ViewRecorder::beforeTarget(StringRef target) {
  targets.push_back({target.str()});
}

void ViewRecorder::afterStage(StringRef stage, ModuleOp module) {
  json::Array nodes;
  std::map<std::string, int64_t> counts;
  std::vector<KernelSummary> kernels;
  auto addNode = [&](Operation &op) {
    if (StringRef name = getCountedName(&op);
        !name.empty() && !name.starts_with("plan.")) {
      ++counts[name.str()];
      nodes.push_back(describeOp(name, &op));
    }
  };
  for (auto function : module.getOps<func::FuncOp>())
    for (Operation &op : function.getOps()) {
      addNode(op);
      if (auto kernel = dyn_cast<plan::KernelOp>(op)) {
        kernels.push_back(summarizeKernel(kernel));
        llvm::for_each(kernel.getRegion().getOps(), addNode);
      }
    }
  json::Object view{{"ops", describeCounts(counts)},
                    {"nodes", std::move(nodes)}};
  addPorts(module.lookupSymbol<func::FuncOp>(nn::mainFunctionName), view);
  StringRef last = getStageName(Stage::AfterStreamAssignment);
  if (stage == last || !getView(last).empty())
    addKernels(kernels, /*hasEmitters=*/false, view);
  addView(stage, printJson(std::move(view)));
}

/// Null if the size depends on the inputs.
static json::Value addArenas(const Executable &code) {
  int64_t onDevice = 0;
  if (!code.arenaBytes ||
      (code.device && !llvm::to_integer(code.device->arenaFormula, onDevice)))
    return nullptr;
  return static_cast<int64_t>(*code.arenaBytes) + onDevice;
}

void ViewRecorder::afterTargets(const CompiledModel &model) {
  for (auto [target, code] : llvm::zip(targets, model.executables)) {
    if (target.name == portableTarget)
      continue;
    addKernels(code.kernels, /*hasEmitters=*/true, target.finished);
    target.finished["arena_bytes"] = addArenas(code);
    target.finished["weight_bytes"] =
        code.weightBytes + (code.device ? code.device->weightBytes : 0);
  }
}

const std::string &ViewRecorder::getView(StringRef stage) const {
  static const std::string none;
  for (const auto &[name, view] : targets.back().stages)
    if (name == stage)
      return view;
  return none;
}

void ViewRecorder::addView(StringRef stage, std::string view) {
  targets.back().stages.emplace_back(stage, std::move(view));
}

Facts ViewRecorder::takeViews(std::optional<int64_t> fileBytes) {
  Facts views;
  // Gives the fields of both objects, neither of which is empty.
  auto add = [&](const std::string &stage, StringRef view, json::Object more) {
    std::string &list = views[stage];
    list += joinText(list.empty() ? "[" : ",", view.drop_back(), ",",
                     printJson(std::move(more)).substr(1));
  };
  for (TargetViews &target : targets) {
    StringRef graph;
    bool isPlanned = false;
    for (const auto &[stage, view] : target.stages) {
      add(stage, view, json::Object{{"stage", stage}, {"target", target.name}});
      isPlanned |= stage == getStageName(Stage::AfterStreamAssignment);
      if (!isPlanned)
        graph = view;
    }
    // Beside code, a portable graph is not what runs.
    if (!fileBytes || (target.name == portableTarget && targets.size() > 1))
      continue;
    target.finished["stage"] = nullptr;
    target.finished["target"] = target.name;
    target.finished["file_bytes"] = *fileBytes;
    add("", graph, std::move(target.finished));
  }
  for (std::string &list : llvm::make_second_range(views))
    list += "]";
  targets.clear();
  return views;
}
