// The manifest as an attribute, so that it prints with the module.

#include "Manifest.h"

#include "DeviceProgram.h"
#include "Work.h"
#include "tenon/CodeGen/Signature.h"
#include "tenon/Dialect/NN/Parts.h"
#include "tenon/Dialect/Plan/Placement.h"
#include "tenon/Registry/Attributes.h"
#include "tenon/Support/Origin.h"

using namespace tenon;
using namespace tenon::codegen;

constexpr StringLiteral manifestAttrName = "tenon.manifest";

int64_t WeightSegment::getOffset(ElementsAttr constant) {
  auto [place, isNew] = offsets.try_emplace(constant, llvm::alignTo(size, 64));
  if (isNew) {
    pieces.emplace_back(place->second, constant);
    size =
        place->second + nn::getByteSize(constant.getType()).getConstantTerm();
    if (auto resource = dyn_cast<DenseResourceElementsAttr>(constant))
      placed.insert(resource.getRawHandle().getResource());
  }
  return place->second;
}

void WeightSegment::countReaders(ModuleOp module) {
  if (!readers.empty())
    return;
  for (auto function : module.getOps<func::FuncOp>())
    for (Operation &op : function.getOps())
      if (!isa<nn::ConstantOp, nn::ReshapeOp>(op))
        for (nn::Weight *weight : nn::findWeights(&op))
          ++readers[weight];
}

bool WeightSegment::isLastReader(plan::KernelOp kernel, ElementsAttr constant) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(constant);
  if (!resource)
    return false;
  nn::Weight *weight = resource.getRawHandle().getResource();
  auto module = kernel->getParentOfType<ModuleOp>();
  countReaders(module);
  return readers.lookup(weight) == 1 && !placed.contains(weight) &&
         nn::WeightScope::owns(module, weight);
}

void WeightSegment::releaseSources(plan::KernelOp kernel) {
  DenseSet<nn::Weight *> sources = nn::findWeights(kernel);
  auto module = kernel->getParentOfType<ModuleOp>();
  if (!sources.empty())
    countReaders(module);
  for (nn::Weight *weight : sources)
    if (--readers[weight] == 0 && !placed.contains(weight))
      nn::WeightScope::release(module, weight);
}

SmallVector<plan::KernelOp> codegen::getKernels(ModuleOp module) {
  SmallVector<plan::KernelOp> kernels;
  for (auto function : module.getOps<func::FuncOp>())
    llvm::append_range(kernels, function.getOps<plan::KernelOp>());
  return kernels;
}

/// Adds the weights and the arena of one device to `record`.
static void describeMemory(NamedAttrList &record, func::FuncOp main,
                           StringRef device, const WeightSegment &weights) {
  Builder b(main);
  SmallVector<Attribute> pieces;
  for (auto [offset, value] : weights.getPieces())
    pieces.push_back(b.getDictionaryAttr(
        {{"offset", b.getI64IntegerAttr(offset)}, {"value", value}}));
  record.set("weights", b.getArrayAttr(pieces));
  record.set("arena", nn::ExtentsAttr::get(b.getContext(), nn::Extent(0)));
  for (auto op : main.getOps<plan::ArenaOp>())
    if (plan::getDevice(op) == device)
      record.set("arena", op.getBytes());
}

/// Adds what a kernel has only if the target has an accelerator.
static void describePlacement(SmallVector<NamedAttribute> &fields,
                              plan::KernelOp kernel,
                              const DeviceProgram &device) {
  Builder b(kernel);
  if (plan::isTransfer(kernel)) {
    nn::Extent bytes = nn::getByteSize(kernel.getResult(0).getType());
    fields.emplace_back("transfer", b.getStringAttr(bytes.str()));
  } else if (auto why =
                 kernel->getAttrOfType<StringAttr>(plan::reasonAttrName)) {
    fields.emplace_back("reason", why);
  }
  const accel::Launch *launch = device.launches.lookup(kernel);
  if (!launch)
    return;
  SmallVector<Attribute> checks;
  for (const std::string &check : launch->checks)
    checks.push_back(
        b.getStringAttr(describeNode(kernel.getAnchor()) + ": " + check));
  fields.emplace_back("checks", b.getArrayAttr(checks));
  fields.emplace_back("entry",
                      b.getStringAttr(device.code.entries[launch->entry]));
}

/// The source model's names for the inputs of a custom op and then its outputs.
/// One that is not known, or would name two tensors, is empty.
static SmallVector<StringRef> namePorts(ValueRange inputs, ValueRange outputs) {
  llvm::StringMap<Value> owners;
  auto claim = [&](Value value) {
    StringRef name = getTensorName(value);
    SmallVector<Origin> origins = getOrigins(value.getLoc());
    if (auto result = dyn_cast<OpResult>(value);
        result && !origins.empty() &&
        origins.back().outputs.size() == result.getOwner()->getNumResults())
      name = origins.back().outputs[result.getResultNumber()];
    return owners.try_emplace(name, value).first->second == value ? name : "";
  };
  // An op that a parser built before the custom op has the same location.
  SmallVector<StringRef> outputNames = llvm::map_to_vector(outputs, claim);
  SmallVector<StringRef> names = llvm::map_to_vector(inputs, claim);
  names.append(outputNames);
  return names;
}

/// -1 unless `tensor` is a constant.
static int64_t findWeight(Value tensor, const WeightSegment &weights) {
  if (auto constant =
          plan::skipReshapes(tensor).getDefiningOp<nn::ConstantOp>())
    for (auto [offset, value] : weights.getPieces())
      if (value == constant.getValue())
        return offset;
  return -1;
}

void codegen::writeManifest(func::FuncOp main, const WeightSegment &weights,
                            const DeviceProgram &device, StringRef target,
                            bool tuned, int64_t scratchBytes) {
  Builder b(main);
  auto describeTensors = [&](TypeRange types, StringRef prefix, auto getAttr) {
    SmallVector<Attribute> tensors;
    for (auto [index, type] : llvm::enumerate(types)) {
      auto name =
          dyn_cast_or_null<StringAttr>(getAttr(index, nn::nameAttrName));
      auto part =
          dyn_cast_or_null<StringAttr>(getAttr(index, nn::partAttrName));
      tensors.push_back(b.getDictionaryAttr(
          {{"name", name ? name : b.getStringAttr(prefix + Twine(index))},
           {"part", part ? part : b.getStringAttr("")},
           {"type", TypeAttr::get(type)}}));
    }
    return b.getArrayAttr(tensors);
  };
  ArrayAttr inputs = describeTensors(
      main.getArgumentTypes(), "input_",
      [&](unsigned i, StringRef name) { return main.getArgAttr(i, name); });
  ArrayAttr outputs = describeTensors(
      main.getResultTypes(), "output_",
      [&](unsigned i, StringRef name) { return main.getResultAttr(i, name); });

  SmallVector<Attribute> kernels;
  for (plan::KernelOp kernel : getKernels(main->getParentOfType<ModuleOp>())) {
    SmallVector<StringRef> nodes;
    for (const Origin &origin : getOrigins(kernel.getLoc()))
      nodes.push_back(origin.name);
    SmallVector<NamedAttribute> fields{{"name", kernel.getNameAttr()},
                                       {"device", kernel.getDeviceAttr()},
                                       {"stream", kernel.getStreamAttr()},
                                       {"nodes", b.getStrArrayAttr(nodes)}};
    if (auto custom = dyn_cast<nn::CustomOp>(kernel.getAnchor())) {
      SmallVector<Value> operands;
      SmallVector<int64_t> offsets;
      for (Value input : custom.getInputs()) {
        auto argument = dyn_cast<BlockArgument>(input);
        operands.push_back(
            argument ? kernel.getInputs()[argument.getArgNumber()] : input);
        offsets.push_back(findWeight(operands.back(), weights));
      }
      SmallVector<StringRef> names = namePorts(operands, custom.getOutputs());
      auto namesFrom = [&](size_t first) {
        return [&, first](unsigned i, StringRef key) {
          return key == nn::nameAttrName && !names[first + i].empty()
                     ? b.getStringAttr(names[first + i])
                     : Attribute();
        };
      };
      NamedAttrList call(custom->getAttrDictionary());
      call.set("node", b.getStringAttr(describeNode(custom)));
      call.set("inputs", describeTensors(custom.getInputs().getTypes(),
                                         "input_", namesFrom(0)));
      call.set("outputs",
               describeTensors(custom.getOutputs().getTypes(), "output_",
                               namesFrom(operands.size())));
      call.set("weight_offsets", b.getDenseI64ArrayAttr(offsets));
      fields.emplace_back("custom", b.getDictionaryAttr(call));
    }
    describePlacement(fields, kernel, device);
    kernels.push_back(b.getDictionaryAttr(fields));
  }

  NamedAttrList manifest(
      b.getDictionaryAttr({{"inputs", inputs},
                           {"outputs", outputs},
                           {"kernels", b.getArrayAttr(kernels)},
                           {"scratch", b.getI64IntegerAttr(scratchBytes)},
                           {"target", b.getStringAttr(target)},
                           {"tuned", b.getBoolAttr(tuned)}}));
  describeMemory(manifest, main, plan::cpuDevice, weights);
  if (!device.kind.empty()) {
    NamedAttrList record;
    record.set("kind", b.getStringAttr(device.kind));
    record.set("code", b.getStringAttr(device.code.text));
    describeMemory(record, main, device.kind, device.weights);
    manifest.set("device", b.getDictionaryAttr(record));
  }
  if (!tuned && areBrief(getKernels(main->getParentOfType<ModuleOp>())))
    manifest.set("brief", b.getUnitAttr());
  main->getParentOp()->setAttr(manifestAttrName, b.getDictionaryAttr(manifest));
}

static auto getRecords(DictionaryAttr manifest, StringRef name) {
  return manifest.getAs<ArrayAttr>(name).getAsRange<DictionaryAttr>();
}

static std::string getString(DictionaryAttr record, StringRef name) {
  auto text = record.getAs<StringAttr>(name);
  return text ? text.str() : "";
}

/// Fills in the weights and the arena of an Executable or a DevicePart.
static const nn::Extent &readMemory(DictionaryAttr record, auto &part) {
  for (DictionaryAttr piece : getRecords(record, "weights")) {
    uint64_t offset = piece.getAs<IntegerAttr>("offset").getInt();
    ArrayRef<char> bytes = nn::getBytes(piece.getAs<ElementsAttr>("value"));
    part.weights.push_back({offset, {bytes.data(), bytes.size()}});
    part.weightBytes = offset + bytes.size();
  }
  const nn::Extent &arena =
      record.getAs<nn::ExtentsAttr>("arena").getValues()[0];
  part.arenaFormula = arena.str();
  return arena;
}

std::optional<std::string> codegen::readDeviceCode(ModuleOp module) {
  if (auto manifest = module->getAttrOfType<DictionaryAttr>(manifestAttrName))
    if (auto device = manifest.getAs<DictionaryAttr>("device"))
      return getString(device, "code");
  return std::nullopt;
}

TensorSignature tenon::describeTensor(Attribute name, Attribute part,
                                      Type type) {
  auto getText = [](Attribute attribute) {
    auto text = dyn_cast_or_null<StringAttr>(attribute);
    return text ? text.str() : "";
  };
  TensorSignature tensor{getText(name),
                         nn::getDTypeName(getElementTypeOrSelf(type))};
  tensor.part = getText(part);
  for (const nn::Extent &extent : nn::getShape(type)) {
    if (std::optional<StringRef> symbol = extent.getSymbol())
      tensor.shape.push_back({-1, symbol->str()});
    else if (extent.isStatic())
      tensor.shape.push_back({extent.getConstantTerm(), ""});
    else
      tensor.shape.push_back({-1, extent.str()});
  }
  return tensor;
}

static TensorSignature readTensor(DictionaryAttr record) {
  return describeTensor(record.get("name"), record.get("part"),
                        record.getAs<TypeAttr>("type").getValue());
}

static CustomCall readCustomCall(DictionaryAttr record) {
  CustomCall call{getString(record, "domain"), getString(record, "op_type"),
                  getString(record, "node")};
  if (auto parameters = record.getAs<DictionaryAttr>("parameters"))
    for (NamedAttribute parameter : parameters)
      if (std::optional<PlainAttribute> plain = toPlainAttribute(parameter))
        call.attributes.push_back(std::move(*plain));
  for (DictionaryAttr tensor : getRecords(record, "inputs"))
    call.inputs.push_back(readTensor(tensor));
  for (DictionaryAttr tensor : getRecords(record, "outputs"))
    call.outputs.push_back(readTensor(tensor));
  if (auto offsets = record.getAs<DenseI64ArrayAttr>("weight_offsets"))
    call.weightOffsets = offsets.asArrayRef();
  return call;
}

FailureOr<Manifest> codegen::readManifest(ModuleOp module) {
  auto attr = module->getAttrOfType<DictionaryAttr>(manifestAttrName);
  if (!attr)
    return emitError(module.getLoc(),
                     "the module has not been lowered to code");
  // The writer would fill the place of a freed weight with zeros.
  auto findFreed = [](DenseResourceElementsAttr weights) {
    return weights.getData().empty() ? WalkResult::interrupt()
                                     : WalkResult::advance();
  };
  if (Attribute(attr).walk(findFreed).wasInterrupted())
    return emitError(module.getLoc(), "the bytes of a weight are missing");

  Manifest manifest{
      {}, attr.getAs<BoolAttr>("tuned").getValue(), attr.contains("brief")};
  for (DictionaryAttr record : getRecords(attr, "inputs"))
    manifest.model.inputs.push_back(readTensor(record));
  for (DictionaryAttr record : getRecords(attr, "outputs"))
    manifest.model.outputs.push_back(readTensor(record));

  Executable &executable = manifest.model.executables.emplace_back();
  executable.target = getString(attr, "target");
  for (DictionaryAttr record : getRecords(attr, "kernels")) {
    KernelSummary &kernel = executable.kernels.emplace_back();
    kernel.name = getString(record, "name");
    kernel.device = getString(record, "device");
    kernel.stream =
        static_cast<int32_t>(record.getAs<IntegerAttr>("stream").getInt());
    for (Attribute node : record.getAs<ArrayAttr>("nodes"))
      kernel.nodes.push_back(cast<StringAttr>(node).str());
    if (auto custom = record.getAs<DictionaryAttr>("custom"))
      kernel.custom = readCustomCall(custom);
    kernel.reason = getString(record, "reason");
    kernel.entry = getString(record, "entry");
    kernel.transfer = getString(record, "transfer");
    if (auto checks = record.getAs<ArrayAttr>("checks"))
      for (StringRef check : checks.getAsValueRange<StringAttr>())
        kernel.checks.push_back(check.str());
  }
  executable.arenaBytes = readMemory(attr, executable).getStatic();
  // A model with no kernel on the accelerator needs no driver.
  if (llvm::any_of(executable.kernels, [](const KernelSummary &kernel) {
        return !kernel.entry.empty();
      })) {
    auto device = attr.getAs<DictionaryAttr>("device");
    executable.device = {getString(device, "kind"), getString(device, "code")};
    readMemory(device, *executable.device);
  }
  executable.scratchBytes = attr.getAs<IntegerAttr>("scratch").getInt();
  return manifest;
}
