// The C interface: checks arguments, and turns failures into statuses.

#include "tenon/Runtime.h"

#include "Session.h"
#include "tenon/Runtime/Outputs.h"
#include "tenon/Runtime/Signature.h"

#include <algorithm>
#include <cerrno>
#include <cstring>

using namespace tenon;
using namespace tenon::runtime;

struct TenonModel {
  std::shared_ptr<const Model> loaded;
};

struct TenonSession : Session {
  using Session::Session;
};

namespace {

thread_local std::string lastMessage;
thread_local const char *lastError = "";

template <typename Body>
TenonStatus guard(Body body) noexcept {
  try {
    Outcome outcome = body();
    if (outcome.failed()) {
      lastMessage = std::move(outcome.message);
      // A name from a model may hold a zero byte, which would end the message.
      std::ranges::replace(lastMessage, '\0', '?');
      lastError = lastMessage.c_str();
    }
    return outcome.status;
  } catch (...) {
    // The runtime throws nothing itself, and its containers only for memory.
    lastError = "there is not enough memory";
    return TENON_OUT_OF_RESOURCES;
  }
}

Outcome nullArgument(const char *name) {
  return {TENON_INVALID_ARGUMENT, "the argument '", name, "' is null"};
}

/// Reads options from a caller that was built with any version of the header.
template <typename Options>
Outcome readOptions(const Options *given, Options &options) {
  if (!given)
    return {};
  if (given->size < sizeof given->size)
    return {TENON_INVALID_ARGUMENT, "the options' size is not set"};
  std::string_view bytes(reinterpret_cast<const char *>(given), given->size);
  if (bytes.find_first_not_of('\0', sizeof options) != std::string_view::npos)
    return {TENON_UNSUPPORTED,
            "an option needs a newer runtime than " TENON_VERSION};
  std::memcpy(&options, given, std::min(given->size, sizeof options));
  return {};
}

Outcome load(std::string_view bytes, MappedBytes storage,
             const TenonLoadOptions &options, TenonModel *&handle) {
  Result<ModelFile> file =
      ModelFile::verify(bytes, !options.skipWeightChecksum);
  if (!file)
    return {ModelFile::isTooNew(bytes) ? TENON_UNSUPPORTED
                                       : TENON_INVALID_MODEL,
            file.message()};
  KernelFinder finder;
  for (size_t i = 0; i < options.pluginCount; ++i) {
    if (!options.plugins || !options.plugins[i])
      return nullArgument("plugins");
    if (Outcome added = finder.addPlugin(options.plugins[i]); added.failed())
      return added;
  }
  auto model = std::make_shared<Model>(std::move(*file), std::move(storage));
  if (Outcome loaded = model->load(Session::hostApi(), finder, options.device);
      loaded.failed())
    return loaded;
  handle = new TenonModel{std::move(model)};
  return {};
}

template <typename T>
const T *elementOf(const std::vector<T> &list, size_t index) {
  return index < list.size() ? &list[index] : nullptr;
}

} // namespace

const char *tenon_version() { return TENON_VERSION; }

const char *tenon_last_error() { return lastError; }

TenonStatus tenon_model_load_file(const char *path,
                                  const TenonLoadOptions *options,
                                  TenonModel **model) {
  return guard([&]() -> Outcome {
    if (!model)
      return nullArgument("model");
    *model = nullptr;
    if (!path)
      return nullArgument("path");
    TenonLoadOptions chosen{};
    TENON_TRY(readOptions(options, chosen));
    errno = 0;
    Result<MappedBytes> storage =
        chosen.mapFile ? MappedBytes::map(path) : MappedBytes::open(path);
    if (!storage)
      return {errno == ENOMEM ? TENON_OUT_OF_RESOURCES : TENON_INVALID_MODEL,
              storage.message()};
    std::string_view bytes = storage->view();
    return load(bytes, std::move(*storage), chosen, *model);
  });
}

TenonStatus tenon_model_load_memory(const void *bytes, size_t size,
                                    const TenonLoadOptions *options,
                                    TenonModel **model) {
  return guard([&] {
    if (!model)
      return nullArgument("model");
    *model = nullptr;
    if (!bytes && size != 0)
      return nullArgument("bytes");
    TenonLoadOptions chosen{};
    TENON_TRY(readOptions(options, chosen));
    return load({static_cast<const char *>(bytes), size}, {}, chosen, *model);
  });
}

void tenon_model_free(TenonModel *model) { delete model; }

const char *tenon_model_target(const TenonModel *model) {
  return model ? model->loaded->target : nullptr;
}

const char *tenon_model_device(const TenonModel *model) {
  if (!model)
    return nullptr;
  const Accelerator *device = model->loaded->accelerator.get();
  return device ? device->getName() : "";
}

const char *tenon_model_fallback(const TenonModel *model) {
  return model ? model->loaded->fallback.c_str() : nullptr;
}

size_t tenon_model_input_count(const TenonModel *model) {
  return model ? model->loaded->getInputSignature().requiredCount : 0;
}

size_t tenon_model_output_count(const TenonModel *model) {
  return model ? model->loaded->outputs.size() : 0;
}

size_t tenon_model_kernel_count(const TenonModel *model) {
  return model ? model->loaded->kernels.size() : 0;
}

const TenonTensorInfo *tenon_model_input(const TenonModel *model,
                                         size_t index) {
  return model ? model->loaded->getInputSignature().getRequired(index)
               : nullptr;
}

const TenonTensorInfo *tenon_model_output(const TenonModel *model,
                                          size_t index) {
  return model ? elementOf(model->loaded->outputs, index) : nullptr;
}

const TenonKernelInfo *tenon_model_kernel(const TenonModel *model,
                                          size_t index) {
  return model ? elementOf(model->loaded->kernels, index) : nullptr;
}

size_t tenon_model_overridable_count(const TenonModel *model) {
  return model ? model->loaded->inputs.size() - tenon_model_input_count(model)
               : 0;
}

const TenonTensorInfo *tenon_model_overridable(const TenonModel *model,
                                               size_t index) {
  return model ? model->loaded->getInputSignature().getOverridable(index)
               : nullptr;
}

size_t tenon_model_state_count(const TenonModel *model) {
  return model ? model->loaded->states.size() : 0;
}

const TenonTensorInfo *tenon_model_state(const TenonModel *model,
                                         size_t index) {
  return model ? elementOf(model->loaded->states, index) : nullptr;
}

const CompiledModel &runtime::getSignature(const TenonModel &model) {
  return model.loaded->signature;
}

TenonStatus tenon_session_create(const TenonModel *model,
                                 const TenonSessionOptions *options,
                                 TenonSession **session) {
  return guard([&]() -> Outcome {
    if (!session)
      return nullArgument("session");
    *session = nullptr;
    if (!model)
      return nullArgument("model");
    TenonSessionOptions chosen{};
    if (Outcome read = readOptions(options, chosen); read.failed())
      return read;
    if (Message refusal; !core::checkThreads(chosen.threads, refusal))
      return {TENON_INVALID_ARGUMENT, refusal.text};
    size_t threads =
        chosen.threads ? chosen.threads : core::getDefaultThreads();
    auto created = std::make_unique<TenonSession>(model->loaded, threads,
                                                  chosen.profile != 0);
    if (Outcome started = created->start(); started.failed())
      return started;
    *session = created.release();
    return {};
  });
}

void tenon_session_free(TenonSession *session) { delete session; }

size_t tenon_session_threads(const TenonSession *session) {
  return session ? session->threads() : 0;
}

TenonStatus tenon_session_run(TenonSession *session, const TenonTensor *inputs,
                              size_t count) {
  return tenon_session_run_cancellable(session, inputs, count, nullptr,
                                       nullptr);
}

TenonStatus tenon_session_run_cancellable(TenonSession *session,
                                          const TenonTensor *inputs,
                                          size_t count,
                                          int (*isCancelled)(void *data),
                                          void *data) {
  return guard([&] {
    if (!session)
      return nullArgument("session");
    // Null counts as no inputs, which the signature then judges.
    return session->run({inputs, inputs ? count : 0}, {isCancelled, data});
  });
}

const TenonTensor *tenon_session_output(const TenonSession *session,
                                        size_t index) {
  return session ? session->output(index) : nullptr;
}

TenonStatus tenon_session_get_state(TenonSession *session, size_t index,
                                    const TenonTensor **state) {
  return guard([&] {
    return session && state ? session->getState(index, *state)
                            : nullArgument(session ? "state" : "session");
  });
}

TenonStatus tenon_session_set_state(TenonSession *session, size_t index,
                                    const TenonTensor *state) {
  return guard([&] {
    return session && state ? session->setState(index, *state)
                            : nullArgument(session ? "state" : "session");
  });
}

void tenon_session_reset(TenonSession *session) {
  if (session)
    session->reset();
}

TenonStatus tenon_session_truncate(TenonSession *session, int64_t length) {
  return guard([&] {
    return session ? session->truncate(length) : nullArgument("session");
  });
}

size_t runtime::getOutputCapacity(TenonSession &session, size_t index) {
  return session.outputStorage(index).size();
}

void runtime::swapOutput(TenonSession &session, size_t index,
                         MappedBytes &memory) {
  std::swap(session.outputStorage(index), memory);
}

void runtime::bindOutput(TenonSession &session, size_t index,
                         const TenonTensor &buffer) {
  session.bindOutput(index, buffer);
}

double tenon_session_kernel_seconds(const TenonSession *session, size_t index) {
  return session ? session->kernelSeconds(index) : 0;
}

const TenonLaunchInfo *tenon_session_launch(const TenonSession *session,
                                            size_t index) {
  return session ? elementOf(session->launches(), index) : nullptr;
}
