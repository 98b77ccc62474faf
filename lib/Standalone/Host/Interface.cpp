// The functions of Header.h.in. The writer puts the library's prefix in place
// of "tenon_library".

#include "../../Runtime/Processor.h"
#include "Error.h"
#include "Session.h"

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
    if (!tenon::runtime::hostHasFeature(variant.features[i])) {
      if (error)
        *error << (lacks ? ", " : "") << variant.features[i];
      lacks = true;
    }
  return lacks;
}

TenonStatus chooseCode() {
  static int once = 0;
  pthread_once(&once, [] {
    for (size_t i = 0; !chosen && i < tenon_description.variantCount; ++i)
      if (const Variant &variant = tenon_description.variants[i];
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
  if (options.threads < 0 || options.threads > TENON_MAX_THREADS)
    return Error(TENON_INVALID_ARGUMENT)
           << "the number of threads must be from 0 to "
           << int64_t{TENON_MAX_THREADS} << ", but is " << options.threads;
  if (!options.memory && options.memoryBytes)
    return refuseNull("memory");
  if (!options.threads) {
    size_t cpus = options.memory ? 1 : countCpus();
    options.threads = cpus < TENON_MAX_THREADS ? cpus : TENON_MAX_THREADS;
  }
  return TENON_OK;
}

} // namespace

#pragma GCC visibility push(default)
extern "C" {

const char *tenon_library_last_error() { return Error::text; }

const TenonTensorInfo *tenon_library_model_input(size_t index) {
  return index < tenon_description.inputCount
             ? &tenon_description.inputs[index].info
             : nullptr;
}

const TenonTensorInfo *tenon_library_model_output(size_t index) {
  return index < tenon_description.outputCount
             ? &tenon_description.outputs[index].info
             : nullptr;
}

void tenon_library_session_free(Session *session) {
  if (!session)
    return;
  session->workers.stop();
  session->memory.release();
  if (session->allocation)
    free(session->allocation);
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
  size_t fixedBytes = sessionBytes + options.threads * threadBytes;
  size_t needed = fixedBytes + tenon_description.runBytes;
  if (options.memory && options.memoryBytes < needed)
    return Error(TENON_INVALID_ARGUMENT)
           << "the memory has " << options.memoryBytes
           << " bytes, but the session needs at least " << needed;
  void *allocation = options.memory ? nullptr : malloc(needed);
  if (!options.memory && !allocation)
    return Error(TENON_OUT_OF_RESOURCES)
           << "cannot allocate " << needed << " bytes";

  char *start = alignToBlock(options.memory ? options.memory : allocation);
  auto *session = reinterpret_cast<Session *>(start);
  *session = {};
  session->code = chosen;
  session->allocation = allocation;
  session->fixedBytes = fixedBytes;
  session->memory.start(start + fixedBytes - blockBytes,
                        (options.memory ? options.memoryBytes : needed) -
                            fixedBytes,
                        /*mayGrow=*/!options.memory);
  if (!session->workers.start(options.threads,
                              start + sessionBytes - blockBytes, threadBytes)) {
    tenon_library_session_free(session);
    return Error(TENON_OUT_OF_RESOURCES)
           << "cannot start " << options.threads << " threads";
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

size_t tenon_library_session_memory_bytes(const Session *session) {
  if (!session)
    return 0;
  size_t peak = session->memory.peak, least = tenon_description.runBytes;
  return session->fixedBytes + (peak > least ? peak : least);
}
}
#pragma GCC visibility pop
