// Turns the manifest and the executables into the plain structs of a file.

#include "tenon/CodeGen/ReadModel.h"

#include "Summary.h"
#include "tenon/Dialect/NN/Substitution.h"
#include "tenon/Dialect/Plan/Placement.h"
#include "tenon/Registry/Attributes.h"

using namespace tenon;
using namespace tenon::codegen;

static std::string spell(const nn::Extent &extent) {
  std::optional<StringRef> symbol = extent.getSymbol();
  return symbol ? symbol->str() : extent.str();
}

static TensorSignature readPort(exec::PortAttr port) {
  TensorSignature tensor{.name = port.getName().str(),
                         .dtype =
                             nn::getDTypeName(port.getType().getElementType()),
                         .part = port.getPart() ? port.getPart().str() : ""};
  for (const nn::Extent &extent : nn::getShape(port.getType()))
    tensor.shape.push_back({extent.getStatic().value_or(-1),
                            extent.isStatic() ? "" : spell(extent)});
  if (port.getState() && port.getState().getInt() >= 0) {
    tensor.lengthAxis = static_cast<int32_t>(port.getState().getInt());
    auto first = tensor.shape.begin();
    std::rotate(first, first + 1, first + tensor.lengthAxis + 1);
  }
  if (DenseElementsAttr initial = port.getInitial()) {
    ArrayRef<char> bytes = nn::getBytes(initial);
    tensor.defaultValue = {initial.getType().getShape(),
                           {bytes.data(), bytes.size()}};
  }
  return tensor;
}

static std::vector<TensorSignature> readPorts(ArrayAttr ports) {
  std::vector<TensorSignature> tensors;
  for (auto port : ports.getAsRange<exec::PortAttr>())
    tensors.push_back(readPort(port));
  return tensors;
}

/// The model's own signature, in the names that the model gave its dimensions.
static CompiledModel readSignature(ArrayAttr inputs, ArrayAttr outputs) {
  CompiledModel model{.inputs = readPorts(inputs)};
  nn::Substitution labels;
  for (TensorSignature &input : model.inputs)
    for (SignatureDimension &dimension : input.shape) {
      auto [label, group] = nn::splitSymbol(dimension.name);
      if (group)
        labels.add(nn::Extent::symbol(dimension.name),
                   nn::Extent::symbol(label));
      dimension = {dimension.size, label.str(), group};
    }
  auto states = model.inputs.end() -
                llvm::count_if(inputs.getAsRange<exec::PortAttr>(),
                               std::mem_fn(&exec::PortAttr::getState));
  model.states.assign(states, model.inputs.end());
  model.inputs.erase(states, model.inputs.end());
  for (auto port : outputs.getAsRange<exec::PortAttr>()) {
    if (port.getState())
      continue;
    TensorSignature &output = model.outputs.emplace_back(readPort(port));
    for (auto [dimension, extent] :
         llvm::zip_equal(output.shape, nn::getShape(port.getType())))
      if (!extent.isStatic())
        dimension.name = spell(labels.apply(extent));
  }
  return model;
}

static std::vector<std::string> readStrings(ArrayAttr list,
                                            const Twine &prefix = "") {
  std::vector<std::string> strings;
  if (list)
    for (StringRef text : list.getAsValueRange<StringAttr>())
      strings.push_back((prefix + text).str());
  return strings;
}

/// Where each of the CPU's weights is.
using Offsets = DenseMap<Attribute, int64_t>;

static CustomCall readCustomCall(exec::CustomAttr custom, StringRef node,
                                 const Offsets &offsets) {
  CustomCall call{custom.getDomain().str(), custom.getOpType().str(),
                  node.str()};
  if (DictionaryAttr parameters = custom.getParameters())
    for (NamedAttribute parameter : parameters)
      if (std::optional<PlainAttribute> plain = toPlainAttribute(parameter))
        call.attributes.push_back(std::move(*plain));
  call.inputs = readPorts(custom.getInputs());
  call.outputs = readPorts(custom.getOutputs());
  for (Attribute constant : custom.getConstants())
    call.weightOffsets.push_back(offsets.lookup_or(constant, -1));
  return call;
}

/// Fills in the weights and the arena of an Executable or a DevicePart.
static LogicalResult readMemory(exec::MemoryOp memory, auto &part) {
  for (auto [offset, weight] :
       llvm::zip_equal(memory.getOffsets(),
                       memory.getWeights().getAsRange<ElementsAttr>())) {
    ArrayRef<char> bytes = nn::getBytes(weight);
    // The writer would fill the place of a freed weight with zeros.
    if (nn::getByteSize(weight.getType()) != std::ssize(bytes))
      return emitError(memory.getLoc(), "the bytes of a weight are missing");
    part.weights.push_back(
        {static_cast<uint64_t>(offset), {bytes.data(), bytes.size()}});
    part.weightBytes = offset + bytes.size();
  }
  part.arenaFormula = memory.getArena().getValues()[0].str();
  return success();
}

static exec::EntryOp findEntry(exec::RecordOp record,
                               SymbolTableCollection &tables) {
  SymbolRefAttr name = record.getEntryAttr();
  return name ? tables.lookupNearestSymbolFrom<exec::EntryOp>(record, name)
              : nullptr;
}

/// `device` gets the bytes of a partition.
static KernelSummary readKernel(exec::RecordOp record, exec::EntryOp entry,
                                const Offsets &offsets, DevicePart &device) {
  KernelSummary kernel{.name = record.getName().str(),
                       .device = record.getDevice().str(),
                       .stream = static_cast<int32_t>(record.getStream()),
                       .nodes = readStrings(record.getNodes()),
                       .reason = record.getReason().value_or("").str(),
                       .mainNode = record.getMainNode().value_or("").str(),
                       .opType = record.getOpType().value_or("").str(),
                       .ops = record.getOps().value_or("").str()};
  if (exec::CustomAttr custom = record.getCustomAttr())
    kernel.custom = readCustomCall(custom, record.getNode(), offsets);
  if (nn::ExtentsAttr bytes = record.getTransferAttr())
    kernel.transfer = bytes.getValues()[0].str();
  if (!entry)
    return kernel;
  kernel.emitter = entry.getEmitter();
  if (kernel.device == plan::cpuDevice)
    return kernel;
  kernel.entry = entry.getSymName();
  kernel.checks = readStrings(entry.getChecksAttr(), record.getNode() + ": ");
  if (ElementsAttr binary = entry.getBinaryAttr()) {
    ArrayRef<char> bytes = nn::getBytes(binary);
    kernel.codeOffset = device.code.size();
    kernel.codeSize = bytes.size();
    device.code.append(bytes.data(), bytes.size());
  }
  return kernel;
}

FailureOr<CompiledModel> codegen::readModel(ModuleOp module) {
  FailureOr<exec::TargetAttr> target = exec::getTarget(module);
  if (failed(target))
    return failure();
  FailureOr<exec::ManifestOp> manifest = exec::getManifest(module);
  if (failed(manifest))
    return failure();
  CompiledModel model =
      readSignature(manifest->getInputs(), manifest->getOutputs());
  model.graph = manifest->getGraph();
  Executable &code = model.executables.emplace_back();
  code.target = target->getName();
  if (std::optional<ArrayRef<int64_t>> numbers = manifest->getSlots()) {
    std::vector<SlotUse> &slots = code.slots.emplace();
    for (size_t i = 0; i < numbers->size(); i += 2)
      slots.push_back(
          {static_cast<uint64_t>((*numbers)[i]), (*numbers)[i + 1] != 0});
  }

  DevicePart device;
  for (auto executable : module.getOps<exec::ExecutableOp>()) {
    StringRef binary = executable.getBinary().value_or("");
    if (executable.getSymName() != plan::cpuDevice) {
      device = {executable.getSymName().str(), binary.str()};
      continue;
    }
    code.code.assign(binary.begin(), binary.end());
    code.architecture = executable.getArchitecture().value_or("");
    code.features = readStrings(executable.getFeaturesAttr());
    for (auto entry : executable.getOps<exec::EntryOp>())
      code.scratchBytes =
          std::max<uint32_t>(code.scratchBytes, entry.getScratch());
  }
  Offsets offsets;
  for (auto memory : manifest->getOps<exec::MemoryOp>()) {
    bool isCPU = memory.getDevice() == plan::cpuDevice;
    if (failed(isCPU ? readMemory(memory, code) : readMemory(memory, device)))
      return failure();
    if (!isCPU)
      continue;
    code.arenaBytes = memory.getArena().getValues()[0].getStatic();
    for (auto [weight, offset] :
         llvm::zip_equal(memory.getWeights(), memory.getOffsets()))
      offsets[weight] = offset;
  }
  SymbolTableCollection tables;
  for (auto record : manifest->getOps<exec::RecordOp>())
    code.kernels.push_back(
        readKernel(record, findEntry(record, tables), offsets, device));
  // A model with no kernel on the accelerator needs no driver.
  if (llvm::any_of(code.kernels, [](const KernelSummary &kernel) {
        return !kernel.entry.empty();
      }))
    code.device = std::move(device);
  return model;
}

std::vector<std::pair<std::string, std::string>>
codegen::readSchedules(ModuleOp module) {
  std::vector<std::pair<std::string, std::string>> schedules;
  SymbolTableCollection tables;
  for (auto manifest : module.getOps<exec::ManifestOp>())
    for (auto record : manifest.getOps<exec::RecordOp>()) {
      exec::EntryOp entry = findEntry(record, tables);
      plan::ScheduleAttr schedule = entry ? entry.getScheduleAttr() : nullptr;
      auto &named = schedules.emplace_back();
      if (schedule && schedule.getGemm())
        named = {schedule.getGemm().str(), schedule.str()};
    }
  return schedules;
}

CompiledModel codegen::describeModel(ModuleOp module) {
  module.getContext()->loadDialect<exec::ExecDialect>();
  auto [inputs, outputs] =
      describePorts(module.lookupSymbol<func::FuncOp>(nn::mainFunctionName));
  CompiledModel model = readSignature(inputs, outputs);
  model.graph = describeGraph(module);
  return model;
}
