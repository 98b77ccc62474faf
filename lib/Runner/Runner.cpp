// Loads a model, and matches the user's files with its inputs.

#include "Runner.h"

#include "tenon/Runtime/Signature.h"
#include "tenon/Support/DataTypes.h"
#include "tenon/Support/Suggest.h"
#include "tenon/TensorIO/Bundles.h"

#include <algorithm>
#include <cstdio>
#include <unistd.h>

using namespace tenon;
using namespace tenon::cli;

namespace {

bool refuse(std::string_view subject, std::string_view message) {
  reportError(subject, message);
  return false;
}

/// The names that numpy.savez gives to arrays that have none.
bool isPositional(const HostTensor &tensor) {
  return tensor.name.empty() ||
         (tensor.name.starts_with("arr_") &&
          tensor.name.find_first_not_of("0123456789", 4) == std::string::npos);
}

} // namespace

Flag cli::inputFlag(std::vector<std::string> &inputs) {
  return {
      "--input", "[NAME=]FILE",
      "An input, as a .npy, .npz, ONNX .pb or raw .bin file. Files with no "
      "name fill the remaining inputs in order, and the arrays of an .npz "
      "go by their own names. In NAME, write \\= for = and \\, for a comma.",
      appendString(inputs, {Kind::Sample, Form::Map}), Occurs::List};
}

Flag cli::pluginFlag(std::vector<std::string> &plugins) {
  return {"--plugin",
          "LIB",
          "Load this library. Of two that register one thing, the later wins.",
          appendString(plugins, {Kind::Plugin}),
          Occurs::Repeated,
          "plugins"};
}

Flag cli::mapFileFlag(bool &mapFile) {
  return {"--map-file", "",
          "Map MODEL instead of reading it, so that processes share its "
          "weights. Nothing may write into the file meanwhile.",
          setTrue(mapFile)};
}

Flag cli::deviceFlag(std::string &device) {
  return {"--device", "LIST",
          "The devices to try, in order and between commas. Each is cpu, auto, "
          "or the name of an accelerator's target, with :N for its device N. "
          "The default, auto, stands for the file's other targets, best first.",
          setString(device)};
}

Flag cli::threadsFlag(int64_t &threads) {
  return {"--threads", "N",
          "The number of threads. The default is one for each CPU that the "
          "process may use.",
          setInteger(threads, 1, TENON_MAX_THREADS)};
}

bool Runner::load(const ModelSource &source, int64_t threads, bool profile) {
  modelPath = source.path;
  TenonModel *loaded = nullptr;
  std::vector<const char *> plugins;
  plugins.reserve(source.plugins.size());
  for (const std::string &plugin : source.plugins)
    plugins.push_back(plugin.c_str());
  TenonLoadOptions how{.size = sizeof how,
                       .plugins = plugins.data(),
                       .pluginCount = plugins.size(),
                       .mapFile = source.mapFile,
                       .device = source.device.c_str()};
  TenonStatus status =
      source.bytes
          ? tenon_model_load_memory(source.bytes->data(), source.bytes->size(),
                                    &how, &loaded)
          : tenon_model_load_file(modelPath.c_str(), &how, &loaded);
  model.reset(loaded);
  TenonSessionOptions options{sizeof options, threads, profile};
  TenonSession *created = nullptr;
  if (status == TENON_OK)
    status = tenon_session_create(loaded, &options, &created);
  session.reset(created);
  if (status != TENON_OK)
    return refuse(modelPath, tenon_last_error());
  if (const char *reasons = tenon_model_fallback(loaded); *reasons)
    std::fprintf(stderr, "%s: note: using target '%s', as %s\n",
                 modelPath.c_str(), tenon_model_target(loaded), reasons);
  for (size_t i = 0; i < tenon_model_input_count(loaded); ++i)
    inputs.push_back({tenon_model_input(loaded, i)});
  for (size_t i = 0; i < tenon_model_overridable_count(loaded); ++i)
    inputs.push_back(
        {.info = tenon_model_overridable(loaded, i), .isOverridable = true});
  for (const TensorSignature &initializer :
       getFolded(runtime::getSignature(*loaded)))
    folded.insert(initializer.name);
  given = source.inputs;
  return true;
}

bool Runner::refuseInputs(const std::string &message) const {
  // A decoder has dozens of inputs, and a model may list hundreds of weights.
  constexpr size_t mostNotes = 4;
  std::vector<const Input *> shown;
  for (const Input &input : inputs)
    if (inputs.size() <= mostNotes ||
        message.find(joinText("'", input.info->name, "'")) != std::string::npos)
      shown.push_back(&input);
  std::string notes;
  if (shown.empty() && !inputs.empty())
    notes = "\n  note: `tenon inspect` lists the model's inputs";
  for (const Input *input : shown) {
    const TenonTensorInfo &info = *input->info;
    notes += joinText(
        "\n  note: ", input->isOverridable ? "overridable " : "", "input '",
        info.name, "' takes ", findDataType(info.dtype)->name,
        info.rank < 0
            ? " of any shape"
            : " of shape " +
                  formatExtents(std::span(info.shape, info.rank), info.symbols),
        input->path.empty() ? "" : ", and was read from ", input->path);
  }
  return refuse(modelPath, message + notes);
}

bool Runner::refuseFolded(const std::string &name) const {
  return refuse(modelPath,
                joinText("the initializer '", name,
                         "' has been compiled as a constant; to override it, "
                         "compile the source model with --overridable ",
                         escapeName(name)));
}

Runner::Input *Runner::findInput(std::string_view name) {
  for (Input &input : inputs)
    if (input.info->name == name)
      return &input;
  return nullptr;
}

Runner::Input *Runner::nextFreeInput() {
  for (Input &input : inputs)
    if (input.path.empty() && !input.isOverridable)
      return &input;
  Input *next = nullptr;
  for (Input &input : inputs)
    if (takesSamples && !input.isOverridable && !named.contains(&input) &&
        (!next || earlier[&input].size() < earlier[next].size()))
      next = &input;
  return next;
}

bool Runner::fill(Input &input, const std::string &path, HostTensor tensor) {
  if (!input.path.empty() && takesSamples)
    earlier[&input].push_back(std::move(input.tensor));
  else if (!input.path.empty())
    return refuse(modelPath,
                  joinText("input '", input.info->name, "' is given twice: by ",
                           input.path, " and by ", path));
  input.path = path;
  input.tensor = std::move(tensor);
  return true;
}

bool Runner::readBundle(Input &member, const std::string &path) {
  Input *first = &member;
  while (first != inputs.data() && leadsOn(*first[-1].info))
    --first;
  std::vector<const TenonTensorInfo *> parts{first->info};
  while (leadsOn(*parts.back()) && first + parts.size() <= &inputs.back())
    parts.push_back(first[parts.size()].info);
  Result<std::vector<HostTensor>> tensors = readBundleFile(path, parts);
  if (!tensors)
    return refuse(path, joinText("input '", parts.back()->name,
                                 "': ", tensors.message()));
  // The last part has the name that an error should give.
  for (size_t i = parts.size(); i-- > 0;)
    if (!fill(first[i], path, std::move((*tensors)[i])))
      return false;
  return true;
}

bool Runner::readNamed(const std::string &name, const std::string &path) {
  Input *input = findInput(name);
  if (folded.contains(name))
    return refuseFolded(name);
  if (!input) {
    std::vector<std::string> names;
    names.reserve(inputs.size());
    for (const Input &known : inputs)
      names.emplace_back(known.info->name);
    return refuseInputs(joinText("the model has no input named '", name, "'",
                                 suggest(name, names)));
  }
  if (path.empty())
    return refuse(modelPath, joinText("no file follows '", name, "='"));
  if (input->info->part != TENON_PART_TENSOR ||
      (input != inputs.data() && leadsOn(*input[-1].info)))
    return readBundle(*input, path);
  Result<HostTensor> tensor = readTensor(path, *input->info);
  if (!tensor)
    return refuse(path, tensor.message());
  return fill(*input, path, std::move(*tensor));
}

bool Runner::readUnnamed(const std::string &path) {
  Input *next = nextFreeInput();
  if (next && next->info->part != TENON_PART_TENSOR)
    return readBundle(*next, path);
  auto tensors = readTensorFile(path, next ? next->info : nullptr);
  if (!tensors)
    return refuse(path, tensors.message());
  auto ownInput = [this](const HostTensor &tensor) {
    return tensor.name.empty() ? nullptr : findInput(tensor.name);
  };
  // Names come first, so that an array without one cannot take their place.
  std::vector<HostTensor *> unnamed;
  for (HostTensor &tensor : *tensors) {
    if (Input *input = ownInput(tensor)) {
      if (!fill(*input, path, std::move(tensor)))
        return false;
    } else if (folded.contains(tensor.name)) {
      return refuseFolded(tensor.name);
    } else if (isPositional(tensor) || tensors->size() == 1) {
      unnamed.push_back(&tensor);
    } else {
      return refuseInputs(joinText(path, " holds an array '", tensor.name,
                                   "', but no input has that name"));
    }
  }
  for (HostTensor *tensor : unnamed) {
    if (next = nextFreeInput(); !next)
      return refuseInputs(joinText(
          "the model takes ",
          countOf(std::ranges::count(inputs, false, &Input::isOverridable),
                  "input"),
          ", and none is left for ", path));
    fill(*next, path, std::move(*tensor));
  }
  return true;
}

bool Runner::readInputs(std::span<const std::string> arguments) {
  if (given) {
    for (auto &[name, read] : *given)
      if (Input *input = findInput(name))
        fill(*input, read.path, std::move(read.tensor));
      else
        return refuseFolded(name);
    return true;
  }
  std::vector<std::string> unnamed;
  for (const std::string &argument : arguments) {
    auto [name, path] = splitAssignment(argument);
    // A path may hold "=" too, as in runs/seed=1/x.npy.
    if (!name || (!findInput(*name) && access(argument.c_str(), F_OK) == 0))
      unnamed.push_back(argument);
    else if (!readNamed(*name, path))
      return false;
  }
  for (Input &input : inputs)
    if (!input.path.empty())
      named.insert(&input);
  return std::ranges::all_of(
      unnamed, [this](const std::string &path) { return readUnnamed(path); });
}

bool Runner::run() {
  if (views.empty())
    for (const Input &input : inputs)
      views.push_back(input.keepsDefault() ? TenonTensor()
                                           : input.tensor.view());
  // Each run of a benchmark does the same work.
  tenon_session_reset(session.get());
  TenonStatus status =
      tenon_session_run(session.get(), views.data(), views.size());
  if (status == TENON_INVALID_ARGUMENT)
    return refuseInputs(tenon_last_error());
  return status == TENON_OK || refuse(modelPath, tenon_last_error());
}

std::optional<std::vector<std::vector<std::optional<HostTensor>>>>
cli::readInputSamples(const ModelSource &source,
                      std::span<const std::string> arguments) {
  Runner runner;
  runner.takesSamples = true;
  if (!runner.load(source, /*threads=*/1, /*profile=*/false) ||
      !runner.readInputs(arguments))
    return std::nullopt;
  const CompiledModel &signature = runtime::getSignature(*runner.model);
  for (size_t i = 0; i < runner.inputs.size(); ++i)
    if (const auto &value = signature.inputs[i].defaultValue;
        value && runner.inputs[i].keepsDefault()) {
      runner.inputs[i].path = "its default";
      runner.inputs[i].tensor = {
          .dtype = static_cast<TenonDataType>(runner.inputs[i].info->dtype),
          .shape = value->shape,
          .data = {value->bytes.begin(), value->bytes.end()}};
    }
  size_t count = 1;
  for (const Runner::Input &input : runner.inputs)
    count = std::max(count, runner.earlier[&input].size() + 1);
  std::vector<std::vector<std::optional<HostTensor>>> samples(count);
  for (Runner::Input &input : runner.inputs) {
    size_t given = runner.earlier[&input].size() + 1;
    if (given != 1 && given != count) {
      runner.refuseInputs(joinText("input '", input.info->name, "' is given ",
                                   given, " times, but there are ", count,
                                   " samples"));
      return std::nullopt;
    }
    for (size_t i = 0; i < count; ++i)
      if (input.path.empty())
        samples[i].emplace_back();
      else
        samples[i].emplace_back(i + 1 < given
                                    ? std::move(runner.earlier[&input][i])
                                    : input.tensor);
  }
  return samples;
}
