// Fills in the structs of Host/Description.h.

#include "Describe.h"

#include "Host/Description.h"
#include "tenon/Support/DataTypes.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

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
  for (const TensorSignature &input : model.inputs)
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
  size_t ports = roundToBlocks(model.inputs.size() * sizeof(void *)) +
                 roundToBlocks(countExtents(model) * sizeof(int64_t)) +
                 roundToBlocks(model.outputs.size() * sizeof(TenonTensor));
  for (const TensorSignature &output : model.outputs) {
    std::optional<size_t> bytes =
        tensorByteSize(getSizes(output), findDataType(output.dtype)->bytes);
    if (!bytes)
      return 0;
    ports += roundToBlocks(output.shape.size() * sizeof(int64_t)) +
             roundToBlocks(*bytes);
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

/// Adds an array of `T`, and calls `fill(place, item)` for each item.
template <typename T>
static Address addArray(DataObject &object, const auto &items, auto fill) {
  Address first = object.reserve(std::size(items) * sizeof(T));
  for (auto [i, item] : llvm::enumerate(items))
    fill(first + i * sizeof(T), item);
  return first;
}

static Address addPorts(DataObject &object,
                        const std::vector<TensorSignature> &tensors) {
  // In the order of TenonPart.
  static constexpr std::string_view parts[] = {"", "presence", "shapes",
                                               "elements", "strings"};
  std::map<std::string, Axis> firstUses;
  return addArray<Port>(
      object, tensors, [&](Address port, const TensorSignature &tensor) {
        const DataTypeInfo &type = *findDataType(tensor.dtype);
        object.set<int32_t>(port + offsetof(Port, info.dtype), type.type);
        object.set<int32_t>(port + offsetof(Port, info.rank),
                            tensor.shape.size());
        object.set(
            port + offsetof(Port, info.part),
            static_cast<int32_t>(llvm::find(parts, tensor.part) - parts));
        object.set<int64_t>(port + offsetof(Port, elementBytes), type.bytes);
        object.point(port + offsetof(Port, info.name),
                     object.addString(tensor.name));
        object.point(port + offsetof(Port, typeText),
                     object.addString(type.name));
        object.point(port + offsetof(Port, shapeText),
                     object.addString(formatShape(tensor)));

        size_t rank = tensor.shape.size();
        Address sizes = object.reserve(rank * sizeof(int64_t)),
                symbols = object.reserve(rank * sizeof(char *)),
                uses = object.reserve(rank * sizeof(Axis));
        object.point(port + offsetof(Port, info.shape), sizes);
        object.point(port + offsetof(Port, info.symbols), symbols);
        object.point(port + offsetof(Port, firstUses), uses);
        for (auto [i, extent] : llvm::enumerate(tensor.shape)) {
          Axis axis{static_cast<size_t>(&tensor - tensors.data()), i};
          if (!extent.name.empty())
            axis = firstUses.try_emplace(extent.name, axis).first->second;
          object.set(sizes + i * sizeof(int64_t), extent.size);
          object.point(symbols + i * sizeof(char *),
                       object.addString(extent.name));
          object.set(uses + i * sizeof(Axis), axis);
        }
      });
}

static Address addVariants(DataObject &object, const CompiledModel &model,
                           std::string_view prefix) {
  // Each level of an instruction set includes the one below it.
  auto order = llvm::to_vector(llvm::seq(model.executables.size()));
  std::ranges::stable_sort(order, std::greater(), [&](size_t index) {
    return model.executables[index].features.size();
  });
  return addArray<Variant>(object, order, [&](Address variant, size_t index) {
    const Executable &code = model.executables[index];
    Address features = addArray<char *>(
        object, code.features, [&](Address place, const std::string &name) {
          object.point(place, object.addString(name));
        });
    object.set(variant + offsetof(Variant, featureCount), code.features.size());
    object.point(variant + offsetof(Variant, features), features);
    object.point(variant + offsetof(Variant, target),
                 object.addString(code.target));
    object.point(variant + offsetof(Variant, init),
                 object.import(getEntryName(prefix, "init", index)));
    object.point(variant + offsetof(Variant, main),
                 object.import(getEntryName(prefix, "main", index)));
    object.point(variant + offsetof(Variant, weights), object.addWeights(code));
  });
}

Address standalone::describe(const CompiledModel &model,
                             std::string_view prefix, DataObject &object) {
  Address root = object.reserve(sizeof(Description));
  object.set(root, Description{.inputCount = model.inputs.size(),
                               .outputCount = model.outputs.size(),
                               .variantCount = model.executables.size(),
                               .extentCount = countExtents(model),
                               .scratchBytes = getScratchBytes(model),
                               .runBytes = getRunBytes(model)});
  object.point(root + offsetof(Description, inputs),
               addPorts(object, model.inputs));
  object.point(root + offsetof(Description, outputs),
               addPorts(object, model.outputs));
  object.point(root + offsetof(Description, variants),
               addVariants(object, model, prefix));
  return root;
}
