// The functions of Header.h.in. The writer puts the library's prefix in place
// of "tenon_library".

#include "Error.h"
#include "Session.h"
#include "tenon/Runtime/Core/Libc.h"
#include "tenon/Runtime/Core/Processor.h"

using namespace tenon;
using namespace tenon::standalone;

namespace {

struct Options {
  size_t size;
  int64_t threads;
  void *memory;
  size_t memoryBytes;
};

/// The best code that this processor runs, or null.
const Variant *chosen = nullptr;

/// Returns whether any feature is missing, and names those in `error`.
bool lacksFeatures(const Variant &variant, Error *error = nullptr) {
  bool lacks = false;
  for (size_t i = 0; i < variant.featureCount; ++i)
    if (!core::hostHasFeature(variant.features[i])) {
      if (error)
        *error << (lacks ? ", " : "") << variant.features[i];
      lacks = true;
    }
  return lacks;
}

uint64_t rank(const Variant &variant) {
  uint64_t features = 0;
  for (size_t i = 0; i < variant.featureCount; ++i)
    features |= core::rankFeature(variant.features[i]);
  return features;
}

TenonStatus chooseCode() {
  static int once = 0;
  core::pthread_once(&once, [] {
    for (size_t i = 0; i < tenon_description.variantCount; ++i)
      if (const Variant &variant = tenon_description.variants[i];
          (!chosen || rank(variant) > rank(*chosen)) &&
          !lacksFeatures(variant) && variant.init(&Session::api) == 0)
        chosen = &variant;
  });
  if (chosen)
    return TENON_OK;
  Error error(TENON_UNSUPPORTED);
  error << "the library has no code for this processor";
  for (size_t i = 0; i < tenon_description.variantCount; ++i) {
    const Variant &variant = tenon_description.variants[i];
    error << (i ? "; " : ": ") << "target '" << variant.target << "' needs ";
    lacksFeatures(variant, &error);
  }
  return error;
}

TenonStatus refuseNull(const char *name) {
  return Error(TENON_INVALID_ARGUMENT)
         << "the argument '" << name << "' is null";
}

TenonStatus readOptions(const Options *given, Options &options) {
  if (given && given->size < sizeof given->size)
    return Error(TENON_INVALID_ARGUMENT) << "the options' size is not set";
  if (given)
    __builtin_memcpy(&options, given,
                     given->size < sizeof options ? given->size
                                                  : sizeof options);
  if (Error error(TENON_INVALID_ARGUMENT);
      !core::checkThreads(options.threads, error))
    return error;
  if (!options.memory && options.memoryBytes)
    return refuseNull("memory");
  if (!options.threads)
    options.threads = options.memory ? 1 : core::getDefaultThreads();
  return TENON_OK;
}

/// The session lies at the start of `bytes` bytes, and shares out the rest.
TenonStatus startSession(Session &session, const Options &options,
                         size_t bytes) {
  char *next =
      reinterpret_cast<char *>(&session) + sessionBytes - alignof(Session);
  auto take = [&](size_t size) { return (next += size) - size; };
  // Starting threads allocates, which a run must not.
  session.pool.prepare(options.threads,
                       take(options.threads * core::ThreadPool::bytesPerThread),
                       core::ThreadPool::AfterFork::WorkAlone);
  size_t scratchBytes = tenon_description.scratchBytes;
  session.pool.setScratch(take(options.threads * scratchBytes), scratchBytes);
  char *custom = take(tenon_description.customBytes);
  const core::StateSignature &states = tenon_description.states;
  session.states.start(states,
                       reinterpret_cast<core::States::State *>(
                           take(getStateRecordBytes(states.count))),
                       {[](void *memory, size_t size) {
                          return static_cast<Memory *>(memory)->takeLasting(
                              size);
                        },
                        [](void *memory, void *address) {
                          static_cast<Memory *>(memory)->freeLasting(address);
                        },
                        &session.memory});
  session.memory.start(next, bytes - session.fixedBytes,
                       /*mayGrow=*/!options.memory);
  if (session.pool.start() != 0)
    return Error(TENON_OUT_OF_RESOURCES)
           << "cannot start " << options.threads << " threads";
  return session.customOps.start(*session.code, session.pool, custom);
}

} // namespace

#pragma GCC visibility push(default)
extern "C" {

const char *tenon_library_last_error() { return Error::latest; }

const TenonTensorInfo *tenon_library_model_input(size_t index) {
  return tenon_description.signature.getRequired(index);
}

const TenonTensorInfo *tenon_library_model_overridable(size_t index) {
  return tenon_description.signature.getOverridable(index);
}

const TenonTensorInfo *tenon_library_model_output(size_t index) {
  return index < tenon_description.outputCount
             ? &tenon_description.outputs[index]
             : nullptr;
}

const TenonTensorInfo *tenon_library_model_state(size_t index) {
  const core::StateSignature &states = tenon_description.states;
  return index < states.count ? &states.infos[index] : nullptr;
}

void tenon_library_session_free(Session *session) {
  if (!session)
    return;
  session->customOps.stop();
  session->pool.stop();
  session->states.stop();
  session->memory.release();
  if (session->allocation)
    core::free(session->allocation);
}

TenonStatus tenon_library_session_create(const Options *given,
                                         Session **result) {
  if (!result)
    return refuseNull("session");
  *result = nullptr;
  Options options{};
  if (TenonStatus read = readOptions(given, options))
    return read;
  if (TenonStatus supported = chooseCode())
    return supported;

  size_t threadBytes = getThreadBytes(tenon_description.scratchBytes);
  size_t fixedBytes = sessionBytes + options.threads * threadBytes +
                      tenon_description.customBytes +
                      getStateRecordBytes(tenon_description.states.count);
  size_t needed = fixedBytes + tenon_description.runBytes;
  if (options.memory && options.memoryBytes < needed)
    return Error(TENON_INVALID_ARGUMENT)
           << "the memory has " << options.memoryBytes
           << " bytes, but the session needs at least " << needed;
  void *allocation = options.memory ? nullptr : core::malloc(needed);
  if (!options.memory && !allocation)
    return Error(TENON_OUT_OF_RESOURCES)
           << "cannot allocate " << needed << " bytes";

  auto *session = reinterpret_cast<Session *>(
      alignUp(options.memory ? options.memory : allocation, alignof(Session)));
  *session = {};
  session->code = chosen;
  session->allocation = allocation;
  session->fixedBytes = fixedBytes;
  if (TenonStatus started = startSession(
          *session, options, options.memory ? options.memoryBytes : needed)) {
    tenon_library_session_free(session);
    return started;
  }
  *result = session;
  return TENON_OK;
}

TenonStatus tenon_library_session_run_cancellable(
    Session *session, const TenonTensor *inputs, size_t count,
    int (*isCancelled)(void *data), void *data) {
  return session ? session->run(inputs, inputs ? count : 0, {isCancelled, data})
                 : refuseNull("session");
}

TenonStatus tenon_library_session_run(Session *session,
                                      const TenonTensor *inputs, size_t count) {
  return tenon_library_session_run_cancellable(session, inputs, count, nullptr,
                                               nullptr);
}

const TenonTensor *tenon_library_session_output(const Session *session,
                                                size_t index) {
  return session && session->outputs && index < tenon_description.outputCount
             ? &session->outputs[index]
             : nullptr;
}

TenonStatus tenon_library_session_get_state(Session *session, size_t index,
                                            const TenonTensor **state) {
  if (!session || !state)
    return refuseNull(session ? "state" : "session");
  Error error(TENON_OK);
  return session->states.get(index, *state, error);
}

TenonStatus tenon_library_session_set_state(Session *session, size_t index,
                                            const TenonTensor *state) {
  if (!session || !state)
    return refuseNull(session ? "state" : "session");
  Error error(TENON_OK);
  return session->states.set(index, *state, error);
}

void tenon_library_session_reset(Session *session) {
  if (session)
    session->states.reset();
}

TenonStatus tenon_library_session_truncate(Session *session, int64_t length) {
  Error error(TENON_OK);
  return session ? session->states.truncate(length, error)
                 : refuseNull("session");
}

size_t tenon_library_session_memory_bytes(const Session *session) {
  if (!session)
    return 0;
  size_t peak = session->memory.peak + session->memory.lasting,
         least = tenon_description.runBytes;
  return session->fixedBytes + (peak > least ? peak : least);
}
}
#pragma GCC visibility pop
