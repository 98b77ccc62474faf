// The exec dialect and its verifiers.

#include "tenon/Dialect/Exec/Exec.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace tenon;
using namespace tenon::exec;

#include "tenon/Dialect/Exec/ExecDialect.cpp.inc"
#include "tenon/Dialect/Exec/ExecInterfaces.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "tenon/Dialect/Exec/ExecAttributes.cpp.inc"

#define GET_OP_CLASSES
#include "tenon/Dialect/Exec/ExecOps.cpp.inc"

void ExecDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "tenon/Dialect/Exec/ExecAttributes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "tenon/Dialect/Exec/ExecOps.cpp.inc"
      >();
}

LogicalResult ExecDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attribute) {
  if (attribute.getName() == exec::targetAttrName && isa<ModuleOp>(op) &&
      isa<TargetAttr>(attribute.getValue()))
    return success();
  return op->emitOpError("has ")
         << attribute.getName()
         << ", but exec's one attribute is a module's #exec.target";
}

FailureOr<TargetAttr> exec::getTarget(ModuleOp module) {
  if (auto target = module->getAttrOfType<TargetAttr>(targetAttrName))
    return target;
  return emitError(module.getLoc(),
                   "the module has no target; run tenon-select-kernels first");
}

FailureOr<ManifestOp> exec::getManifest(ModuleOp module) {
  if (auto manifests = module.getOps<ManifestOp>(); !manifests.empty())
    return *manifests.begin();
  return emitError(
      module.getLoc(),
      "the module has no manifest; run tenon-outline-kernels first");
}

static bool isKnownTensor(Type type) {
  return nn::isTensor(type) && nn::hasKnownShape(type);
}

static bool hasKnownTensors(FunctionType type) {
  return llvm::all_of(type.getInputs(), isKnownTensor) &&
         llvm::all_of(type.getResults(), isKnownTensor);
}

//===----------------------------------------------------------------------===//
// Code
//===----------------------------------------------------------------------===//

std::pair<size_t, bool> Launch::findOrAdd(Attribute parameter) {
  size_t number = llvm::find(parameters, parameter) - parameters.begin();
  bool isNew = number == parameters.size();
  if (isNew)
    parameters.push_back(parameter);
  return {number, isNew};
}

Operation *ExecutableOp::getCode() {
  return getBody()->empty() || isa<EntryOp>(getBody()->back())
             ? nullptr
             : &getBody()->back();
}

LogicalResult ExecutableOp::verifyRegions() {
  for (Operation &op : *getBody())
    if (!isa<EntryOp>(op) &&
        (&op != getCode() || !op.hasTrait<OpTrait::SymbolTable>()))
      return emitOpError("may hold only entries and then a module, but has '")
             << op.getName() << "'";
  return success();
}

void EntryOp::build(OpBuilder &builder, OperationState &state, StringRef name,
                    FunctionType signature, StringRef emitter,
                    ArrayRef<nn::Extent> work) {
  auto &properties = state.getOrAddProperties<Properties>();
  properties.sym_name = builder.getStringAttr(name);
  properties.signature = TypeAttr::get(signature);
  properties.emitter = builder.getStringAttr(emitter);
  properties.work = nn::ExtentsAttr::get(builder.getContext(), work);
  state.addRegion();
}

plan::KernelOps EntryOp::getKernelOps() {
  return {getBody().front(), getPrologue(),
          getConstants().value_or(ArrayRef<bool>())};
}

void EntryOp::setLaunch(const Launch &launch) {
  Builder builder(getContext());
  getBody().dropAllReferences();
  getBody().getBlocks().clear();
  removePrologueAttr();
  removeConstantsAttr();
  setParametersAttr(builder.getArrayAttr(launch.parameters));
  setTasksAttr(nn::ExtentsAttr::get(getContext(), launch.tasks));
  setThreads(launch.threads);
  setScratch(launch.scratchBytes);
  if (!launch.checks.empty())
    setChecksAttr(
        builder.getStrArrayAttr(llvm::to_vector_of<StringRef>(launch.checks)));
}

static LogicalResult verifyParameter(EntryOp entry, Attribute parameter) {
  FunctionType signature = entry.getSignature();
  auto input = dyn_cast<InputAttr>(parameter);
  auto output = dyn_cast<OutputAttr>(parameter);
  if ((input && input.getIndex() >= signature.getNumInputs()) ||
      (output && output.getIndex() >= signature.getNumResults()))
    return entry.emitOpError("has no tensor for its parameter ") << parameter;
  if (auto shared = dyn_cast<SharedAttr>(parameter);
      shared && shared.getBytes().getValues().size() != 2)
    return entry.emitOpError("needs two sizes in ") << parameter;
  if (!input || !input.getPacking())
    return success();
  Type type = signature.getInput(input.getIndex());
  if (nn::getByteSize(type) != input.getPacking().getSourceBytes())
    return entry.emitOpError("cannot pack ")
           << type << " as " << input.getPacking();
  return success();
}

LogicalResult EntryOp::verifyRegions() {
  FunctionType signature = getSignature();
  if (!hasKnownTensors(signature))
    return emitOpError("needs a signature of tensors with known shapes");
  bool hasLaunch = getParametersAttr() && getTasksAttr();
  if (getBody().empty() != hasLaunch)
    return emitOpError("needs either a body, or parameters and tasks");
  if (hasLaunch)
    return success(llvm::all_of(getParametersAttr(), [&](Attribute parameter) {
      return succeeded(verifyParameter(*this, parameter));
    }));

  Block &body = getBody().front();
  if (!isa<ReturnOp>(body.back()) ||
      !llvm::equal(body.getArgumentTypes(), signature.getInputs()) ||
      !llvm::equal(body.back().getOperandTypes(), signature.getResults()))
    return emitOpError("needs a body that takes and returns its signature");
  if (getConstants().value_or(ArrayRef<bool>()).size() !=
      signature.getNumInputs())
    return emitOpError("needs a flag in 'constants' for each input");
  return plan::verifyKernelOps(*this, getKernelOps(),
                               body.back().getOperands());
}

static FailureOr<EntryOp> findEntry(Operation *user, SymbolRefAttr name,
                                    StringRef device,
                                    SymbolTableCollection &tables) {
  auto entry = tables.lookupNearestSymbolFrom<EntryOp>(user, name);
  if (!entry || name.getRootReference() != device)
    return user->emitOpError("needs an entry of the executable @")
           << device << ", but has " << name;
  return entry;
}

LogicalResult CallOp::verifySymbolUses(SymbolTableCollection &tables) {
  auto kernel = cast<plan::KernelOp>((*this)->getParentOp());
  FailureOr<EntryOp> entry =
      findEntry(*this, getEntry(), kernel.getDevice(), tables);
  if (failed(entry))
    return failure();
  if (!llvm::equal(getInputs(), kernel.getBody()->getArguments()) ||
      kernel.getBody()->getOperations().size() != 2)
    return emitOpError("must be alone in its kernel, and take all its inputs");
  if (entry->getSignature() != FunctionType::get(getContext(),
                                                 kernel.getInputs().getTypes(),
                                                 kernel.getResultTypes()))
    return emitOpError("does not fit the signature ") << entry->getSignature();
  return success();
}

//===----------------------------------------------------------------------===//
// The manifest
//===----------------------------------------------------------------------===//

static bool areKnownPorts(ArrayAttr ports) {
  return llvm::all_of(ports, [](Attribute attribute) {
    auto port = dyn_cast<PortAttr>(attribute);
    return port && isKnownTensor(port.getType());
  });
}

LogicalResult ManifestOp::verify() {
  if (!areKnownPorts(getInputs()) || !areKnownPorts(getOutputs()))
    return emitOpError("needs ports with known shapes");
  if (getSlots().value_or(ArrayRef<int64_t>()).size() % 2)
    return emitOpError("needs two numbers for each slot");
  return success();
}

LogicalResult RecordOp::verify() {
  if (llvm::count(std::array<Attribute, 3>{getEntryAttr(), getCustomAttr(),
                                           getTransferAttr()},
                  Attribute()) != 2)
    return emitOpError("needs one of 'entry', 'custom' and 'transfer'");
  if (CustomAttr custom = getCustomAttr();
      custom && (!areKnownPorts(custom.getInputs()) ||
                 !areKnownPorts(custom.getOutputs()) ||
                 custom.getConstants().size() != custom.getInputs().size()))
    return emitOpError("needs ports with known shapes, and an entry in "
                       "'constants' for each input");
  return success();
}

LogicalResult RecordOp::verifySymbolUses(SymbolTableCollection &tables) {
  if (!getEntryAttr())
    return success();
  return findEntry(*this, getEntryAttr(), getDevice(), tables);
}

LogicalResult MemoryOp::verify() {
  if (getOffsets().size() != getWeights().size())
    return emitOpError("needs one offset for each weight");
  int64_t end = 0;
  for (auto [offset, weight] :
       llvm::zip_equal(getOffsets(), getWeights().getAsRange<ElementsAttr>())) {
    if (!isa<DenseElementsAttr, DenseResourceElementsAttr>(weight) ||
        !isKnownTensor(weight.getType()))
      return emitOpError("needs dense weights, but has ") << weight.getType();
    if (offset < end)
      return emitOpError("has a weight at ")
             << offset << ", but the one before ends at " << end;
    end = offset + nn::getByteSize(weight.getType()).getConstantTerm();
  }
  return success();
}
