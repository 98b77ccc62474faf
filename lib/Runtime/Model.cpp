// Picks and loads the executable of a verified file, and checks inputs.

#include "Model.h"

#include "Host.h"
#include "tenon/Format/CustomCall.h"
#include "tenon/Support/DataTypes.h"

#include <algorithm>
#include <map>

using namespace tenon;
using namespace tenon::runtime;

namespace {

/// What this machine lacks for the executable; empty if it can run.
std::string findMissing(const schema::Executable &executable) {
  std::string_view architecture = executable.architecture()->string_view();
  if (architecture == "portable")
    return "'tenon compile' to make code from its graph";
  if (architecture != hostArchitecture())
    return joinText("the ", architecture, " architecture");
  std::string missing;
  for (const flatbuffers::String *feature : *executable.features())
    if (!hostHasFeature(feature->c_str()))
      missing += joinText(missing.empty() ? "" : ", ", feature->string_view());
  return missing;
}

/// Whether the executable needs no device, and nothing that this machine lacks.
bool runsOnCpu(const Candidate &candidate) {
  return !candidate.executable->device() &&
         findMissing(*candidate.executable).empty();
}

Outcome checkInput(const TenonTensor &tensor, const TenonTensorInfo &info) {
  auto refuse = [&](const auto &...parts) {
    return Outcome(TENON_INVALID_ARGUMENT, "input '", info.name, "' ",
                   parts...);
  };
  const DataTypeInfo &type = *findDataType(info.dtype);
  if (tensor.dtype != info.dtype) {
    const DataTypeInfo *found = findDataType(tensor.dtype);
    return refuse("has type ",
                  found ? found->name : joinText("number ", tensor.dtype),
                  ", but the model expects ", type.name);
  }
  if (tensor.rank < 0 || (tensor.rank > 0 && !tensor.shape))
    return refuse("has a negative rank or a null shape");

  std::span shape(tensor.shape, tensor.rank), expected(info.shape, info.rank);
  if (!std::ranges::equal(shape, expected, [](int64_t found, int64_t wanted) {
        return found >= 0 && (wanted < 0 || found == wanted);
      }))
    return refuse("has shape ", formatExtents(shape),
                  ", but the model expects ",
                  formatExtents(expected, info.symbols));
  std::optional<size_t> bytes = tensorByteSize(shape, type.bytes);
  if (!bytes)
    return refuse("has shape ", formatExtents(shape), ", which is too large");
  if (*bytes != 0 && !tensor.data)
    return refuse("has a null pointer for its data");
  if (*bytes != 0 && reinterpret_cast<uintptr_t>(tensor.data) % type.bytes != 0)
    return refuse("is not aligned to ", type.bytes, " bytes");
  return {};
}

} // namespace

const char *const *
Model::keepStrings(const List<flatbuffers::String> &strings) {
  std::vector<const char *> &list = stringLists.emplace_back();
  for (const flatbuffers::String *string : strings)
    list.push_back(string->c_str());
  return list.data();
}

Outcome Model::readSignature(const List<schema::Tensor> &tensors,
                             std::vector<TenonTensorInfo> &infos) {
  for (const schema::Tensor *tensor : tensors) {
    const DataTypeInfo *type = findDataType(tensor->dtype()->string_view());
    if (!type)
      return {TENON_UNSUPPORTED,        "'",
              tensor->name()->c_str(),  "' has type ",
              tensor->dtype()->c_str(), ", which this runtime does not know"};
    // In the order of TenonPart.
    static constexpr std::string_view parts[] = {"", "presence", "shapes",
                                                 "elements", "strings"};
    const auto *part =
        std::ranges::find(parts, flatbuffers::GetCstring(tensor->part()));
    if (part == std::end(parts))
      return {TENON_UNSUPPORTED, "'", tensor->name()->c_str(),
              "' is part of a kind of value that this runtime does not know"};
    std::vector<int64_t> &shape =
        shapes.emplace_back(tensor->shape()->begin(), tensor->shape()->end());
    infos.push_back({tensor->name()->c_str(), type->type,
                     static_cast<int32_t>(shape.size()), shape.data(),
                     keepStrings(*tensor->symbols()),
                     static_cast<int32_t>(part - parts)});
  }
  return {};
}

void Model::findEqualities() {
  std::map<std::string_view, std::pair<size_t, size_t>> firstUses;
  for (size_t input = 0; input < inputs.size(); ++input) {
    const TenonTensorInfo &info = inputs[input];
    for (size_t axis = 0; std::cmp_less(axis, info.rank); ++axis) {
      if (info.shape[axis] >= 0 || !*info.symbols[axis])
        continue;
      auto [use, isFirst] =
          firstUses.try_emplace(info.symbols[axis], input, axis);
      if (!isFirst)
        equalities.push_back(
            {input, axis, use->second.first, use->second.second});
    }
  }
}

Outcome Model::load(const TenonHostApi &api, KernelFinder &finder,
                    const char *devices) {
  const schema::Model &root = file.root();
  if (Outcome read = readSignature(*root.inputs(), inputs); read.failed())
    return read;
  if (Outcome read = readSignature(*root.outputs(), outputs); read.failed())
    return read;
  findEqualities();

  std::vector<Candidate> candidates;
  DriverTable drivers(finder.getExtensions());
  TENON_TRY(listCandidates(root, drivers, devices, candidates));
  std::string reasons;
  TenonStatus status = TENON_UNSUPPORTED;
  for (auto next = candidates.begin(); next != candidates.end(); ++next) {
    const schema::Executable &executable = *next->executable;
    auto onCpu = std::find_if(next, candidates.end(), runsOnCpu);
    Outcome prepared = prepare(*next, onCpu != candidates.end(), drivers);
    if (!prepared.failed()) {
      fallback = reasons;
      // A custom op may have state, so its run cannot start again.
      if (accelerator && onCpu != candidates.end() &&
          std::ranges::none_of(*executable.kernels(),
                               &schema::Kernel::custom)) {
        standby = std::make_unique<Model>(file, MappedBytes());
        TENON_TRY(standby->loadExecutable(*onCpu->executable, api, finder));
      }
      return loadExecutable(executable, api, finder);
    }
    if (prepared.status == TENON_OUT_OF_RESOURCES)
      status = prepared.status;
    if (!prepared.message.empty())
      reasons += joinText(reasons.empty() ? "" : "; ", "target '",
                          executable.target()->c_str(), "' ", prepared.message);
  }
  return {status,     "the file has no code for this ", hostArchitecture(),
          " machine", reasons.empty() ? "" : ": ",      reasons};
}

Outcome Model::prepare(const Candidate &candidate, bool hasCpuCode,
                       const DriverTable &drivers) {
  const schema::Executable &executable = *candidate.executable;
  if (std::string missing = findMissing(executable); !missing.empty())
    return {TENON_UNSUPPORTED, "needs ", missing};
  if (!executable.device())
    return {};
  std::string_view kind = executable.device()->kind()->string_view();
  const Driver *driver = drivers.find(kind);
  if (!driver)
    return {TENON_UNSUPPORTED, "needs the driver '", kind,
            "'; load the plugin that has it, as with --plugin"};
  auto device = std::make_unique<Accelerator>(executable, *driver);
  Outcome outcome = device->open(candidate.index);
  if (hasCpuCode && !candidate.isNamed && !device->traits.isChosen) {
    if (device->traits.isHost)
      return {TENON_UNSUPPORTED};
    if (device->traits.flushesSubnormals)
      return {TENON_UNSUPPORTED, "would run on '", device->getName(),
              "', which flushes subnormal numbers to zero"};
  }
  if (!outcome.failed())
    outcome = device->load(file);
  if (outcome.failed())
    return {outcome.status, "cannot run: ", outcome.message};
  accelerator = std::move(device);
  return {};
}

Outcome Model::loadExecutable(const schema::Executable &executable,
                              const TenonHostApi &api, KernelFinder &finder) {
  target = executable.target()->c_str();
  scratchBytes = executable.scratch_bytes();
  for (const schema::Kernel *kernel : *executable.kernels()) {
    if (kernel->custom())
      if (Outcome found = finder.resolve(readCustomCall(*kernel->custom()),
                                         customOps[kernels.size()]);
          found.failed())
        return found;
    kernels.push_back({kernel->name()->c_str(), kernel->nodes()->size(),
                       keepStrings(*kernel->nodes())});
  }

  std::string_view stored = file.contents(*executable.weights());
  if (reinterpret_cast<uintptr_t>(stored.data()) % segmentAlignment != 0) {
    Result<MappedBytes> copy = MappedBytes::allocate(stored.size());
    if (!copy)
      return {TENON_OUT_OF_RESOURCES, copy.message()};
    alignedWeights = std::move(*copy);
    std::ranges::copy(stored, alignedWeights.data());
    stored = alignedWeights.view();
  }
  weights = stored.data();
  // On the CPU, the model's own copy of the file needs one target's weights.
  if (storage.data() && !accelerator)
    for (const schema::Executable *other : *file.root().executables())
      if (other != &executable)
        MappedBytes::discard(file.contents(*other->weights()));

  if (Outcome loaded = code.load(file.contents(*executable.code()));
      loaded.failed())
    return loaded;
  auto init = reinterpret_cast<TenonInitFunction>(code.find("tenon_init"));
  entry = reinterpret_cast<TenonMainFunction>(code.find("tenon_main"));
  if (!init || !entry)
    return {TENON_INVALID_MODEL, "the model's code lacks its entry points"};
  if (init(&api) != 0)
    return {TENON_UNSUPPORTED,
            "the model's code needs a newer runtime than " TENON_VERSION};
  return {};
}

Outcome Model::checkInputs(std::span<const TenonTensor> tensors,
                           std::vector<int64_t> &extents) const {
  if (tensors.size() != inputs.size())
    return {TENON_INVALID_ARGUMENT, "the model takes ",
            countOf(inputs.size(), "input"), ", but got ", tensors.size()};
  extents.clear();
  for (size_t i = 0; i < tensors.size(); ++i) {
    const TenonTensor &tensor = tensors[i];
    if (Outcome checked = checkInput(tensor, inputs[i]); checked.failed())
      return checked;
    extents.insert(extents.end(), tensor.shape, tensor.shape + tensor.rank);
  }

  auto describe = [&](size_t input, size_t axis) {
    const TenonTensor &tensor = tensors[input];
    return joinText("input '", inputs[input].name, "' has shape ",
                    formatExtents(std::span(tensor.shape, tensor.rank)), " (",
                    inputs[input].symbols[axis], " = ", tensor.shape[axis],
                    ")");
  };
  for (const auto &[input, axis, earlierInput, earlierAxis] : equalities)
    if (tensors[input].shape[axis] != tensors[earlierInput].shape[earlierAxis])
      return {TENON_INVALID_ARGUMENT, describe(input, axis), ", but ",
              describe(earlierInput, earlierAxis)};
  return {};
}
