// Takes down what a file says of a plan's inputs, outputs and kernels.

#include "Summary.h"
#include "tenon/Dialect/NN/Parts.h"
#include "tenon/Dialect/NN/State.h"
#include "tenon/Support/Origin.h"

using namespace tenon;

std::pair<ArrayAttr, ArrayAttr> codegen::describePorts(func::FuncOp main) {
  Builder b(main);
  auto describe = [&](TypeRange types, StringRef prefix, auto getAttr) {
    SmallVector<Attribute> ports;
    for (auto [i, type] : llvm::enumerate(types)) {
      auto name = dyn_cast_or_null<StringAttr>(getAttr(i, nn::nameAttrName));
      ports.push_back(exec::PortAttr::get(
          b.getContext(), name ? name : b.getStringAttr(prefix + Twine(i)),
          cast<RankedTensorType>(type),
          dyn_cast_or_null<StringAttr>(getAttr(i, nn::partAttrName)),
          dyn_cast_or_null<IntegerAttr>(getAttr(i, nn::stateAttrName)),
          dyn_cast_or_null<DenseElementsAttr>(
              getAttr(i, nn::initialAttrName))));
    }
    return b.getArrayAttr(ports);
  };
  return {describe(main.getArgumentTypes(), "input_",
                   [&](unsigned i, StringRef name) {
                     return main.getArgAttr(i, name);
                   }),
          describe(main.getResultTypes(), "output_",
                   [&](unsigned i, StringRef name) {
                     return main.getResultAttr(i, name);
                   })};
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

static exec::CustomAttr describeCustom(plan::KernelOp kernel,
                                       nn::CustomOp custom) {
  Builder b(kernel);
  SmallVector<Value> inputs;
  SmallVector<Attribute> constants;
  for (Value input : custom.getInputs()) {
    auto argument = dyn_cast<BlockArgument>(input);
    inputs.push_back(argument ? kernel.getInputs()[argument.getArgNumber()]
                              : input);
    ElementsAttr constant = nn::getConstant(inputs.back());
    constants.push_back(constant ? Attribute(constant) : b.getUnitAttr());
  }
  SmallVector<StringRef> names = namePorts(inputs, custom.getOutputs());
  auto describe = [&](ValueRange tensors, StringRef prefix, size_t first) {
    SmallVector<Attribute> ports;
    for (auto [i, tensor] : llvm::enumerate(tensors))
      ports.push_back(exec::PortAttr::get(
          b.getContext(),
          names[first + i].empty() ? b.getStringAttr(prefix + Twine(i))
                                   : b.getStringAttr(names[first + i]),
          cast<RankedTensorType>(tensor.getType()), /*part=*/nullptr,
          /*state=*/nullptr, /*initial=*/nullptr));
    return b.getArrayAttr(ports);
  };
  return exec::CustomAttr::get(
      b.getContext(), custom.getDomainAttr(), custom.getOpTypeAttr(),
      describe(inputs, "input_", 0),
      describe(custom.getOutputs(), "output_", inputs.size()),
      b.getArrayAttr(constants), custom.getParametersAttr());
}

exec::RecordOp codegen::addRecord(OpBuilder &b, plan::KernelOp kernel) {
  SmallVector<StringRef> nodes;
  for (const Origin &origin : getOrigins(kernel.getLoc()))
    nodes.push_back(origin.name);
  Operation *anchor = kernel.getAnchor();
  auto record = exec::RecordOp::create(
      b, kernel.getLoc(), kernel.getNameAttr(), kernel.getDeviceAttr(),
      kernel.getStreamAttr(), b.getStrArrayAttr(nodes),
      b.getStringAttr(describeNode(anchor)), kernel.getReasonAttr(),
      /*entry=*/nullptr, /*custom=*/nullptr, /*transfer=*/nullptr,
      /*main_node=*/nullptr, /*op_type=*/nullptr,
      b.getStringAttr(llvm::join(listOps(kernel), " ")));
  if (SmallVector<Origin> own = getOrigins(anchor->getLoc()); !own.empty()) {
    record.setMainNode(own.front().name);
    record.setOpType(own.front().type);
  }
  if (kernel.getTransfer()) {
    record.removeReasonAttr();
    record.setTransferAttr(nn::ExtentsAttr::get(
        b.getContext(), nn::getByteSize(kernel.getResult(0).getType())));
  } else if (auto custom = dyn_cast<nn::CustomOp>(anchor);
             custom && !kernel.getEmitter()) {
    record.setCustomAttr(describeCustom(kernel, custom));
  }
  return record;
}
