// Picks and loads the executable of a verified file.

#include "Model.h"

#include "tenon/Format/CustomCall.h"
#include "tenon/Runtime/Core/Processor.h"
#include "tenon/Runtime/Signature.h"
#include "tenon/Support/DataTypes.h"

#include <algorithm>

using namespace tenon;
using namespace tenon::runtime;

namespace {

/// What this machine lacks for the executable; empty if it can run.
std::string findMissing(const schema::Executable &executable) {
  std::string_view architecture = executable.architecture()->string_view();
  if (architecture == "portable")
    return "'tenon compile' to make code from its graph";
  if (architecture != core::hostArchitecture())
    return joinText("the ", architecture, " architecture");
  std::string missing;
  for (const flatbuffers::String *feature : *executable.features())
    if (!core::hostHasFeature(feature->c_str()))
      missing += joinText(missing.empty() ? "" : ", ", feature->string_view());
  return missing;
}

/// Whether the executable needs no device, and nothing that this machine lacks.
bool runsOnCpu(const Candidate &candidate) {
  return !candidate.executable->device() &&
         findMissing(*candidate.executable).empty();
}

/// Moves `bytes` into `copy` unless they are aligned as in the file.
Outcome align(std::string_view &bytes, MappedBytes &copy) {
  if (reinterpret_cast<uintptr_t>(bytes.data()) % segmentAlignment == 0)
    return {};
  Result<MappedBytes> made = MappedBytes::allocate(bytes.size());
  if (!made)
    return {TENON_OUT_OF_RESOURCES, made.message()};
  copy = std::move(*made);
  std::ranges::copy(bytes, copy.data());
  bytes = copy.view();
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

Outcome Model::readInfos(const List<schema::Tensor> &tensors,
                         std::vector<TenonTensorInfo> &infos) {
  for (const schema::Tensor *tensor : tensors) {
    const DataTypeInfo *type = findDataType(tensor->dtype()->string_view());
    if (!type)
      return {TENON_UNSUPPORTED,        "'",
              tensor->name()->c_str(),  "' has type ",
              tensor->dtype()->c_str(), ", which this runtime does not know"};
    std::optional<int32_t> part =
        findPart(flatbuffers::GetCstring(tensor->part()));
    if (!part)
      return {TENON_UNSUPPORTED, "'", tensor->name()->c_str(),
              "' is part of a kind of value that this runtime does not know"};
    std::vector<int64_t> &shape =
        shapes.emplace_back(tensor->shape()->begin(), tensor->shape()->end());
    infos.push_back({tensor->name()->c_str(), type->type,
                     static_cast<int32_t>(shape.size()), shape.data(),
                     keepStrings(*tensor->symbols()), *part});
  }
  return {};
}

Outcome Model::loadDefaults() {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<DefaultValue> &value = signature.inputs[i].defaultValue;
    if (!value)
      continue;
    std::string_view bytes(value->bytes.data(), value->bytes.size());
    if (!fitsShape(signature.inputs[i], value->shape) ||
        tensorByteSize(value->shape, findDataType(inputs[i].dtype)->bytes) !=
            bytes.size())
      return {TENON_INVALID_MODEL, "the file is damaged: the default of '",
              inputs[i].name, "' does not fit it"};
    TENON_TRY(align(bytes, alignedDefaults.emplace_back()));
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): not a string.
    const void *data = bytes.data();
    defaults.push_back({inputs[i].dtype,
                        static_cast<int32_t>(value->shape.size()),
                        value->shape.data(), data});
  }
  return {};
}

Outcome Model::loadStates() {
  if (!file.root().states())
    return {};
  TENON_TRY(readInfos(*file.root().states(), states));
  stateEqualities = findStateEqualities(signature);
  for (const TensorSignature &state : signature.states) {
    if (std::ssize(state.shape) > mostStateAxes)
      return {TENON_UNSUPPORTED, "state '", state.name, "' has too many axes"};
    std::span<const char> initial = state.defaultValue
                                        ? state.defaultValue->bytes
                                        : std::span<const char>();
    stateLayouts.push_back({state.lengthAxis, initial.data(), initial.size()});
  }
  return {};
}

Outcome Model::load(const TenonHostApi &api, KernelFinder &finder,
                    const char *devices) {
  const schema::Model &root = file.root();
  if (Outcome read = readInfos(*root.inputs(), inputs); read.failed())
    return read;
  if (Outcome read = readInfos(*root.outputs(), outputs); read.failed())
    return read;
  signature = readSignature(file);
  equalities = findEqualities(signature.inputs);
  TENON_TRY(loadDefaults());
  TENON_TRY(loadStates());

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
  return {
      status,     "the file has no code for this ", core::hostArchitecture(),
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
                       keepStrings(*kernel->nodes()),
                       flatbuffers::GetCstring(kernel->main_node()),
                       flatbuffers::GetCstring(kernel->op_type()),
                       flatbuffers::GetCstring(kernel->emitter()),
                       flatbuffers::GetCstring(kernel->ops())});
  }

  std::string_view stored = file.contents(*executable.weights());
  TENON_TRY(align(stored, alignedWeights));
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
