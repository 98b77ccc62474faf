// Fills in the structs of Host/Description.h.

#include "Describe.h"

#include "Host/Description.h"
#include "tenon/Runtime/Signature.h"
#include "tenon/Support/DataTypes.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"

#include <bit>

using namespace tenon;
using namespace tenon::standalone;
using Address = DataObject::Address;

static std::vector<int64_t> getSizes(const TensorSignature &tensor) {
  std::vector<int64_t> sizes(tensor.shape.size());
  llvm::transform(tensor.shape, sizes.begin(),
                  std::mem_fn(&SignatureDimension::size));
  return sizes;
}

std::string standalone::formatShape(const TensorSignature &tensor) {
  auto names =
      llvm::map_to_vector(tensor.shape, [](const SignatureDimension &extent) {
        return extent.name.c_str();
      });
  return formatExtents(getSizes(tensor), names.data());
}

static size_t countExtents(const CompiledModel &model) {
  size_t count = 0;
  for (const TensorSignature &input :
       llvm::concat<const TensorSignature>(model.inputs, model.states))
    count += input.shape.size();
  return count;
}

/// Follows Memory::takeSlot, where each step at least doubles. So the last is
/// less than twice the size, and all before it add up to less than the last.
static size_t getSlotBytes(const SlotUse &slot) {
  size_t bytes = roundToBlocks(slot.bytes);
  return slot.grows ? 4 * bytes + std::bit_width(bytes) * blockBytes
                    : bytes + blockBytes;
}

// It follows Session::run and Session::setOutput.
size_t standalone::getRunBytes(const CompiledModel &model) {
  size_t ports = roundToBlocks((model.inputs.size() + model.states.size()) *
                               sizeof(void *)) +
                 roundToBlocks(countExtents(model) * sizeof(int64_t)) +
                 roundToBlocks(model.outputs.size() * sizeof(TenonTensor));
  auto countBytes = [](const TensorSignature &tensor) {
    return tensorByteSize(getSizes(tensor), findDataType(tensor.dtype)->bytes);
  };
  for (const TensorSignature &output : model.outputs) {
    std::optional<size_t> bytes = countBytes(output);
    if (!bytes)
      return 0;
    ports += roundToBlocks(output.shape.size() * sizeof(int64_t)) +
             roundToBlocks(*bytes);
  }
  // Each has two buffers. The second may first hold a part of it, and then
  // double.
  for (const TensorSignature &state : model.states) {
    std::optional<size_t> bytes = countBytes(state);
    if (!bytes)
      return 0;
    ports += 4 * roundToBlocks(*bytes);
  }
  size_t most = 0;
  for (const Executable &executable : model.executables) {
    if (!executable.arenaBytes || !executable.slots)
      return 0;
    size_t bytes = roundToBlocks(*executable.arenaBytes);
    for (const SlotUse &slot : *executable.slots)
      bytes += getSlotBytes(slot);
    most = std::max(most, bytes);
  }
  return ports + most;
}

size_t standalone::getScratchBytes(const CompiledModel &model) {
  return std::ranges::max_element(model.executables, {},
                                  &Executable::scratchBytes)
      ->scratchBytes;
}

size_t standalone::getCustomBytes(const CompiledModel &model) {
  size_t most = 0;
  for (const Executable &executable : model.executables) {
    size_t bytes = 0;
    for (const KernelSummary &kernel : executable.kernels)
      if (kernel.custom)
        bytes += getCustomOpBytes(kernel.custom->inputs.size() +
                                  kernel.custom->outputs.size());
    most = std::max(most, bytes);
  }
  return most ? roundToBlocks(most) : 0;
}

static Address addStrings(DataObject &object, const auto &items, auto getText) {
  return object.addArray<char *>(items, [&](Address place, const auto &item) {
    object.point(place, object.addString(std::invoke(getText, item)));
  });
}

static Address addPorts(DataObject &object,
                        const std::vector<TensorSignature> &tensors) {
  using Info = TenonTensorInfo;
  return object.addArray<Info>(tensors, [&](Address info,
                                            const TensorSignature &tensor) {
    // Field by field, as the struct's padding would be of any content.
    object.set<int32_t>(info + offsetof(Info, dtype),
                        findDataType(tensor.dtype)->type);
    object.set<int32_t>(info + offsetof(Info, rank), tensor.shape.size());
    object.set(info + offsetof(Info, part), *runtime::findPart(tensor.part));
    object.point(info + offsetof(Info, name), object.addString(tensor.name));
    object.point(info + offsetof(Info, shape),
                 object.addPlain<int64_t>(getSizes(tensor)));
    object.point(info + offsetof(Info, symbols),
                 addStrings(object, tensor.shape, &SignatureDimension::name));
  });
}

static Address addDefaults(DataObject &object,
                           llvm::ArrayRef<TensorSignature> inputs) {
  return object.addArray<TenonTensor>(
      inputs, [&](Address tensor, const TensorSignature &input) {
        const auto &[shape, bytes] =
            input.defaultValue.value_or(DefaultValue());
        object.set(tensor, TenonTensor{findDataType(input.dtype)->type,
                                       static_cast<int32_t>(shape.size())});
        object.point(tensor + offsetof(TenonTensor, shape),
                     object.addPlain<int64_t>(shape));
        object.point(tensor + offsetof(TenonTensor, data),
                     object.addString({bytes.data(), bytes.size()}));
      });
}

static Address addTensorValue(DataObject &object,
                              const PlainAttribute &attribute) {
  auto shape = llvm::ArrayRef(attribute.ints).drop_front();
  Address tensor = object.reserve(sizeof(TenonTensor));
  object.set(tensor, TenonTensor{static_cast<int32_t>(attribute.ints.front()),
                                 static_cast<int32_t>(shape.size())});
  object.point(tensor + offsetof(TenonTensor, shape), object.addPlain(shape));
  object.point(tensor + offsetof(TenonTensor, data),
               object.addString(attribute.strings.front()));
  return tensor;
}

/// The `count` and the `data` of a TenonAttribute.
static std::pair<size_t, Address> addValue(DataObject &object,
                                           const PlainAttribute &attribute) {
  const auto &[name, kind, ints, floats, strings] = attribute;
  if (kind == TENON_ATTRIBUTE_TENSOR)
    return {1, addTensorValue(object, attribute)};
  if (!ints.empty())
    return {ints.size(), object.addPlain<int64_t>(ints)};
  if (!floats.empty())
    return {floats.size(), object.addPlain<double>(floats)};
  return {strings.size(),
          object.addArray<TenonString>(
              strings, [&](Address place, const std::string &text) {
                object.set(place + offsetof(TenonString, size), text.size());
                object.point(place + offsetof(TenonString, data),
                             object.addString(text));
              })};
}

static Address addAttributes(DataObject &object, const CustomCall &call) {
  return object.addArray<TenonAttribute>(
      call.attributes, [&](Address place, const PlainAttribute &attribute) {
        auto [count, data] = addValue(object, attribute);
        object.point(place + offsetof(TenonAttribute, name),
                     object.addString(attribute.name));
        object.set(place + offsetof(TenonAttribute, kind), attribute.kind);
        object.set(place + offsetof(TenonAttribute, count), count);
        object.point(place + offsetof(TenonAttribute, data), data);
      });
}

static void describeCustomOp(DataObject &object, Address op, int64_t kernel,
                             const CustomCall &call) {
  std::vector<TenonTensor> tensors;
  for (const TensorSignature &tensor :
       llvm::concat<const TensorSignature>(call.inputs, call.outputs))
    tensors.push_back({findDataType(tensor.dtype)->type,
                       static_cast<int32_t>(tensor.shape.size())});
  object.set(op, CustomOp{.call = {.attributeCount = call.attributes.size(),
                                   .inputCount = call.inputs.size(),
                                   .outputCount = call.outputs.size()},
                          .kernel = kernel});
  object.point(op + offsetof(CustomOp, call.node), object.addString(call.node));
  object.point(op + offsetof(CustomOp, call.attributes),
               addAttributes(object, call));
  object.point(op + offsetof(CustomOp, domain), object.addString(call.domain));
  object.point(op + offsetof(CustomOp, type), object.addString(call.opType));
  object.point(op + offsetof(CustomOp, tensors),
               object.addPlain<TenonTensor>(tensors));
}

static Address addVariants(DataObject &object, const CompiledModel &model,
                           std::string_view prefix) {
  return object.addArray<Variant>(
      model.executables, [&](Address variant, const Executable &code) {
        size_t index = &code - model.executables.data();
        auto custom = llvm::filter_to_vector(
            llvm::seq(std::ssize(code.kernels)), [&](int64_t kernel) {
              return code.kernels[kernel].custom.has_value();
            });
        object.set(variant, Variant{.featureCount = code.features.size(),
                                    .customOpCount = custom.size()});
        object.point(variant + offsetof(Variant, features),
                     addStrings(object, code.features, std::identity()));
        object.point(variant + offsetof(Variant, target),
                     object.addString(code.target));
        object.point(variant + offsetof(Variant, init),
                     object.import(getEntryName(prefix, "init", index)));
        object.point(variant + offsetof(Variant, main),
                     object.import(getEntryName(prefix, "main", index)));
        object.point(variant + offsetof(Variant, weights),
                     object.addWeights(code));
        object.point(
            variant + offsetof(Variant, customOps),
            object.addArray<CustomOp>(custom, [&](Address op, int64_t kernel) {
              describeCustomOp(object, op, kernel,
                               *code.kernels[kernel].custom);
            }));
      });
}

static void describeStates(DataObject &object, Address signature,
                           const CompiledModel &model) {
  using core::StateLayout, core::StateSignature;
  std::vector<core::Equality> equalities = runtime::findStateEqualities(model);
  object.set(signature, StateSignature{.count = model.states.size(),
                                       .equalityCount = equalities.size()});
  object.point(signature + offsetof(StateSignature, infos),
               addPorts(object, model.states));
  object.point(signature + offsetof(StateSignature, equalities),
               object.addPlain<core::Equality>(equalities));
  object.point(
      signature + offsetof(StateSignature, layouts),
      object.addArray<StateLayout>(
          model.states, [&](Address layout, const TensorSignature &state) {
            std::span<const char> bytes =
                state.defaultValue.value_or(DefaultValue()).bytes;
            object.set(layout,
                       StateLayout{state.lengthAxis, nullptr, bytes.size()});
            object.point(layout + offsetof(StateLayout, initial),
                         object.addString({bytes.data(), bytes.size()}));
          }));
}

Address standalone::describe(const CompiledModel &model,
                             std::string_view prefix, DataObject &object) {
  std::vector<core::Equality> equalities =
      runtime::findEqualities(model.inputs);
  size_t customBytes = getCustomBytes(model);
  size_t required = countRequired(model.inputs);
  Address root = object.reserve(sizeof(Description));
  object.set(root, Description{.signature = {.inputCount = model.inputs.size(),
                                             .equalityCount = equalities.size(),
                                             .requiredCount = required},
                               .outputCount = model.outputs.size(),
                               .variantCount = model.executables.size(),
                               .extentCount = countExtents(model),
                               .scratchBytes = getScratchBytes(model),
                               .customBytes = customBytes,
                               .runBytes = getRunBytes(model)});
  object.point(root + offsetof(Description, signature.inputs),
               addPorts(object, model.inputs));
  object.point(root + offsetof(Description, signature.equalities),
               object.addPlain<core::Equality>(equalities));
  object.point(
      root + offsetof(Description, signature.defaults),
      addDefaults(object, llvm::ArrayRef(model.inputs).drop_front(required)));
  describeStates(object, root + offsetof(Description, states), model);
  object.point(root + offsetof(Description, outputs),
               addPorts(object, model.outputs));
  object.point(root + offsetof(Description, variants),
               addVariants(object, model, prefix));
  if (customBytes) {
    object.point(root + offsetof(Description, getPluginVersion),
                 object.importFromProgram("tenon_plugin_version"));
    object.point(root + offsetof(Description, registerPlugin),
                 object.importFromProgram("tenon_plugin_register"));
  }
  return root;
}
