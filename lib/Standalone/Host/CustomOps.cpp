// Runs the registration of the program's plugin once, and finds kernels in it.

#include "CustomOps.h"

#include "Error.h"
#include "tenon/Runtime/Core/Libc.h"

using namespace tenon;
using namespace tenon::standalone;

namespace {

/// What the plugin has added, latest first. It lives as long as the process.
struct Entry {
  TenonExtension extension;
  const Entry *next;
};
const Entry *entries = nullptr;
/// Empty unless the registration has failed.
Error::Buffer registrationError = {};

void noteFailure(TenonRegistrar *, const char *message) {
  if (!*registrationError)
    Error(TENON_UNSUPPORTED, registrationError)
        << "the plugin's registration failed: "
        << core::explainFailure(message);
}

void addExtension(TenonRegistrar *registrar, const TenonExtension *given) {
  const char *domain = given->domain ? given->domain : "",
             *name = given->name ? given->name : "";
  if (given->kind == TENON_KERNEL && (!*name || !given->runInstance))
    return noteFailure(registrar, "a kernel lacks a name or a function");
  size_t domainBytes = __builtin_strlen(domain) + 1,
         nameBytes = __builtin_strlen(name) + 1;
  auto *entry = static_cast<Entry *>(
      core::malloc(sizeof(Entry) + domainBytes + nameBytes));
  if (!entry)
    return noteFailure(registrar, "there is not enough memory");
  char *text = reinterpret_cast<char *>(entry + 1);
  __builtin_memcpy(text, domain, domainBytes);
  __builtin_memcpy(text + domainBytes, name, nameBytes);
  // An older plugin's struct may end after these fields.
  *entry = {{.kind = given->kind,
             .domain = text,
             .name = text + domainBytes,
             .data = given->data,
             .createInstance = given->createInstance,
             .runInstance = given->runInstance,
             .destroyInstance = given->destroyInstance},
            entries};
  entries = entry;
}

void registerPlugin() {
  int64_t version = tenon_description.getPluginVersion();
  if (version < 1 || version > TENON_PLUGIN_VERSION) {
    Error(TENON_UNSUPPORTED, registrationError)
        << "the plugin was built for version " << version
        << " of the plugin interface, but this library has version "
        << int64_t{TENON_PLUGIN_VERSION};
    return;
  }
  TenonRegistrar registrar{addExtension, noteFailure};
  tenon_description.registerPlugin(&registrar);
}

const TenonExtension *findKernel(const CustomOp &op) {
  for (const Entry *entry = entries; entry; entry = entry->next)
    if (const TenonExtension &extension = entry->extension;
        extension.kind == TENON_KERNEL &&
        __builtin_strcmp(extension.domain, op.domain) == 0 &&
        __builtin_strcmp(extension.name, op.type) == 0)
      return &extension;
  return nullptr;
}

/// A kernel may fail on any thread, but the message is the caller's.
Error getKernelError() { return Error(TENON_RUN_FAILED, Error::latest); }

} // namespace

TenonStatus CustomOps::start(const Variant &code, core::ThreadPool &pool,
                             char *memory) {
  if (!code.customOpCount)
    return TENON_OK;
  static int once = 0;
  core::pthread_once(&once, registerPlugin);
  if (*registrationError)
    return Error(TENON_UNSUPPORTED) << registrationError;

  ops = code.customOps;
  instances = reinterpret_cast<core::KernelInstance *>(memory);
  auto *tensors =
      reinterpret_cast<TenonTensor *>(instances + code.customOpCount);
  for (; count < code.customOpCount; ++count) {
    const CustomOp &op = ops[count];
    const TenonExtension *kernel = findKernel(op);
    if (!kernel)
      return Error(TENON_UNSUPPORTED)
             << op.call.node << ": there is no kernel for the custom op '"
             << op.domain << (*op.domain ? "." : "") << op.type
             << "' in the plugin that is linked with this library";
    size_t tensorCount = op.call.inputCount + op.call.outputCount;
    __builtin_memcpy(tensors, op.tensors, tensorCount * sizeof *tensors);
    instances[count] = core::KernelInstance();
    if (Error error = getKernelError();
        !instances[count].create(*kernel, op.call, tensors, pool, error))
      return error;
    tensors += tensorCount;
  }
  return TENON_OK;
}

void CustomOps::stop() {
  while (count > 0)
    instances[--count].destroy();
}

TenonStatus CustomOps::run(int64_t kernel, const int64_t *args) {
  size_t first = 0;
  for (size_t end = count; end - first > 1;) {
    size_t middle = (first + end) / 2;
    (ops[middle].kernel <= kernel ? first : end) = middle;
  }
  Error error = getKernelError();
  return instances[first].run(args, error) ? TENON_OK : error;
}
