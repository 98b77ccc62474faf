// Loads, runs and saves a compiled model.

#include "Model.h"

#include "Threads.h"
#include "tenon/Format/ModelFile.h"
#include "tenon/Format/ModelSignature.h"
#include "tenon/Runtime/Outputs.h"
#include "llvm/ADT/ScopeExit.h"

#include <algorithm>
#include <unistd.h>

using namespace tenon;
using namespace tenon::python;

/// A smaller output is copied: that takes a few microseconds, and a program may
/// keep more arrays than it can have mappings.
constexpr size_t leastSharedBytes = 64 << 10;

static nb::list describePorts(std::span<const TensorSignature> ports) {
  nb::list list;
  for (const TensorSignature &port : ports) {
    nb::list shape;
    for (const auto &[size, name, group] : port.shape)
      shape.append(size < 0 ? nb::object(toPython(name)) : nb::int_(size));
    list.append(nb::make_tuple(toPython(port.name), toPython(port.dtype),
                               port.hasRank ? nb::object(shape) : nb::none(),
                               toPython(port.part)));
  }
  return list;
}

static nb::dict describeTexts(const std::map<std::string, std::string> &texts) {
  nb::dict dict;
  for (const auto &[key, text] : texts)
    dict[toPython(key)] = toPython(text);
  return dict;
}

nb::tuple python::describeSignature(const CompiledModel &model) {
  std::span inputs = model.inputs;
  size_t required = countRequired(inputs);
  return nb::make_tuple(
      describePorts(inputs.first(required)),
      describePorts(inputs.subspan(required)), describePorts(model.outputs),
      describePorts(model.overridable), describePorts(model.states),
      describeTexts(model.metadata.standard),
      describeTexts(model.metadata.custom));
}

nb::tuple Model::describe() const {
  Result<ModelFile> checked =
      ModelFile::verify(file.view(), /*checkWeights=*/false);
  if (!checked)
    fail(checked.message(), TENON_INVALID_MODEL);
  const schema::Model &root = checked->root();
  nb::list targets;
  for (const schema::Executable *executable : *root.executables())
    targets.append(toPython(executable->target()->string_view()));
  return nb::make_tuple(describeSignature(readSignature(*checked)), targets);
}

void Model::load() {
  if (loaded)
    return;
  std::vector<const char *> names(plugins.size());
  std::ranges::transform(plugins, names.begin(), &std::string::c_str);
  TenonLoadOptions options{.size = sizeof options,
                           .plugins = names.data(),
                           .pluginCount = names.size(),
                           .device = device.c_str()};
  TenonModel *model = nullptr;
  check(withoutGil([&] {
    BusyScope busy;
    return tenon_model_load_memory(file.data(), file.size(), &options, &model);
  }));
  // Another thread may have been quicker.
  if (loaded)
    return tenon_model_free(model);
  loaded.reset(model);
  spares = std::make_shared<std::vector<MappedBytes>>(
      tenon_model_output_count(model));
}

nb::tuple Model::describeChoice() {
  load();
  return nb::make_tuple(toPython(tenon_model_target(loaded.get())),
                        toPython(tenon_model_fallback(loaded.get())),
                        toPython(tenon_model_device(loaded.get())));
}

/// One with a device or a plugin's kernel may rely on threads of the parent.
void Model::forgetForkedSessions() {
  if (std::exchange(idleProcess, getpid()) == getpid())
    return;
  for (auto &[threads, session] : idle) [[maybe_unused]]
    TenonSession *leaked = session.release();
  idle.clear();
}

Model::Session Model::takeSession(int64_t threads) {
  forgetForkedSessions();
  std::erase_if(idle, [&](const auto &free) { return free.first != threads; });
  if (!idle.empty()) {
    Session session = std::move(idle.back().second);
    idle.pop_back();
    return session;
  }
  return createSession(threads);
}

Model::Session Model::createSession(int64_t threads) {
  load();
  TenonSessionOptions options{.size = sizeof options, .threads = threads};
  TenonSession *created = nullptr;
  check(withoutGil(
      [&] { return tenon_session_create(loaded.get(), &options, &created); }));
  return {created, tenon_session_free};
}

nb::tuple Model::takeOutput(TenonSession &session, size_t index) {
  const TenonTensor &output = *tenon_session_output(&session, index);
  // An array keeps all of its memory, which may have served a far larger
  // output. A session grows memory by half, so one whose outputs grow copies
  // none.
  size_t bytes = getByteSize(output);
  if (bytes < leastSharedBytes ||
      runtime::getOutputCapacity(session, index) > bytes + bytes / 2)
    return toPython(output);

  struct Loan {
    MappedBytes memory;
    std::weak_ptr<std::vector<MappedBytes>> spares;
    size_t index;
  };
  auto *loan = new Loan{std::exchange((*spares)[index], {}), spares, index};
  nb::capsule owner(loan, [](void *address) noexcept {
    std::unique_ptr<Loan> ended(static_cast<Loan *>(address));
    if (auto home = ended->spares.lock())
      (*home)[ended->index] = std::move(ended->memory);
  });
  runtime::swapOutput(session, index, loan->memory);
  return toPython(output, owner);
}

/// Clears each of `buffers` that overlaps an input or another of them.
static void dropOverlapping(std::span<TenonTensor> buffers,
                            std::vector<TenonTensor> inputs) {
  struct Range {
    uintptr_t begin, end;
    TenonTensor *tensor;
  };
  std::vector<Range> ranges;
  for (std::span<TenonTensor> tensors : {buffers, std::span(inputs)})
    for (TenonTensor &tensor : tensors)
      if (auto begin = reinterpret_cast<uintptr_t>(tensor.data))
        ranges.push_back({begin, begin + getByteSize(tensor), &tensor});
  std::ranges::sort(ranges, {}, &Range::begin);
  const Range *furthest = nullptr;
  for (const Range &range : ranges) {
    if (furthest && range.begin < furthest->end)
      *range.tensor = *furthest->tensor = {};
    if (!furthest || range.end > furthest->end)
      furthest = &range;
  }
}

nb::list Model::runOn(TenonSession &running, const nb::list &inputs,
                      const nb::list &buffers, nb::handle isCancelled) {
  std::vector<TensorArgument> arguments;
  auto view = [&](const nb::list &list) {
    std::vector<TenonTensor> views;
    for (nb::handle item : list)
      views.push_back(item.is_none() ? TenonTensor()
                                     : arguments.emplace_back(item).view());
    return views;
  };
  std::vector<TenonTensor> tensors = view(inputs), bound = view(buffers);
  if (!bound.empty()) {
    bound.resize(spares->size());
    dropOverlapping(bound, tensors);
    for (size_t i = 0; i < bound.size(); ++i)
      runtime::bindOutput(running, i, bound[i]);
  }
  InterruptibleCall call(isCancelled);
  TenonStatus status = call.run([&] {
    return tenon_session_run_cancellable(
        &running, tensors.data(), tensors.size(),
        [](void *data) -> int {
          return static_cast<InterruptibleCall *>(data)->poll();
        },
        &call);
  });
  check(status);
  nb::list outputs;
  for (size_t i = 0; i < spares->size(); ++i)
    if (i < bound.size() &&
        bound[i].data == tenon_session_output(&running, i)->data)
      outputs.append(buffers[i]);
    else
      outputs.append(takeOutput(running, i));
  return outputs;
}

nb::list Model::run(const nb::list &inputs, const nb::list &buffers,
                    int64_t threads, nb::handle isCancelled) {
  Session session = takeSession(threads);
  auto giveBack = llvm::make_scope_exit(
      [&] { idle.emplace_back(threads, std::move(session)); });
  return runOn(*session, inputs, buffers, isCancelled);
}

OwnSession::OwnSession(Model &model, int64_t threads)
    : model(model), session(model.createSession(threads)), process(getpid()) {}

/// As `forgetForkedSessions`.
OwnSession::~OwnSession() {
  if (process != getpid()) [[maybe_unused]]
    TenonSession *leaked = session.release();
}

nb::list OwnSession::run(const nb::list &inputs, const nb::list &buffers,
                         nb::handle isCancelled) {
  return model.runOn(*session, inputs, buffers, isCancelled);
}

nb::tuple OwnSession::getState(size_t index) {
  const TenonTensor *state = nullptr;
  model.check(tenon_session_get_state(session.get(), index, &state));
  return toPython(*state);
}

void OwnSession::setState(size_t index, nb::handle tensor) {
  TensorArgument argument(tensor);
  TenonTensor view = argument.view();
  model.check(tenon_session_set_state(session.get(), index, &view));
}

void OwnSession::truncate(int64_t length) {
  model.check(tenon_session_truncate(session.get(), length));
}

void Model::save(nb::handle path) const {
  std::string name = fromPython(path);
  if (Result<> written =
          withoutGil([&] { return writeFile(name, file.view()); });
      !written)
    raiseError(joinText(name, ": error: ", written.message()));
}

static Model *openModel(nb::handle subject, nb::handle path,
                        const nb::list &plugins, bool mapFile) {
  auto read = [&]() -> Result<MappedBytes> {
    if (nb::isinstance<nb::str>(path))
      return withoutGil([mapFile, name = fromPython(path)] {
        return mapFile ? MappedBytes::map(name) : MappedBytes::open(name);
      });
    auto given = nb::cast<nb::bytes>(path);
    Result<MappedBytes> aligned = MappedBytes::allocate(given.size());
    if (aligned)
      std::copy_n(given.c_str(), given.size(), aligned->data());
    return aligned;
  };
  Result<MappedBytes> file = read();
  if (!file)
    raiseError(joinText(fromPython(subject), ": error: ", file.message()));
  std::vector<std::string> names;
  for (nb::handle plugin : plugins)
    names.push_back(fromPython(plugin));
  return new Model(fromPython(subject), std::move(*file), std::move(names));
}

void python::bindModel(nb::module_ &module) {
  nb::class_<Model>(module, "Model")
      .def("choose_device", &Model::chooseDevice)
      .def("describe", &Model::describe)
      .def("describe_choice", &Model::describeChoice)
      .def("load", &Model::load)
      .def("run", &Model::run, nb::arg(), nb::arg(), nb::arg(),
           nb::arg().none())
      .def(
          "open_session",
          [](Model &model, int64_t threads) {
            return new OwnSession(model, threads);
          },
          nb::keep_alive<0, 1>())
      .def("save", &Model::save);
  nb::class_<OwnSession>(module, "Session")
      .def("run", &OwnSession::run, nb::arg(), nb::arg(), nb::arg().none())
      .def("get_state", &OwnSession::getState)
      .def("set_state", &OwnSession::setState)
      .def("reset", &OwnSession::reset)
      .def("truncate", &OwnSession::truncate);
  module.def("open_model", openModel, nb::arg(), nb::arg(), nb::arg(),
             nb::arg("map_file") = false);
}
