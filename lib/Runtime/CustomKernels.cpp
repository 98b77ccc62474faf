// Finds, creates and calls the kernels of custom ops.

#include "CustomKernels.h"

#include "tenon/Support/DataTypes.h"

using namespace tenon;
using namespace tenon::runtime;

static Result<Extensions> loadExtensions(const std::string &name) {
  Result<std::shared_ptr<PluginLibrary>> library = PluginLibrary::open(name);
  if (!library)
    return library.failure();
  return readExtensions(*library);
}

Outcome KernelFinder::addPlugin(const std::string &name) {
  Result<Extensions> added = loadExtensions(name);
  if (!added)
    return {TENON_INVALID_ARGUMENT, added.message()};
  extensions.insert(extensions.end(), added->begin(), added->end());
  plugins += joinText(plugins.empty() ? "" : ", ", name);
  return {};
}

static std::shared_ptr<const Extension> findLast(const Extensions &extensions,
                                                 const CustomCall &call) {
  std::shared_ptr<const Extension> found;
  for (const auto &extension : extensions)
    if (extension->raw.kind == TENON_KERNEL &&
        extension->domain == call.domain && extension->name == call.opType)
      found = extension;
  return found;
}

Result<std::shared_ptr<const Extension>>
KernelFinder::findKernel(const CustomCall &call) {
  if (auto kernel = findLast(extensions, call))
    return kernel;
  Result<std::string> path = findOpLibrary(call.opType);
  if (path) {
    Result<Extensions> found = loadExtensions(*path);
    if (!found)
      return found.failure();
    if (auto kernel = findLast(*found, call))
      return extensions.emplace_back(kernel);
  }
  return Failure("there is no kernel for the custom op '", call.domain,
                 call.domain.empty() ? "" : ".", call.opType, "': ",
                 plugins.empty() ? "no plugin is named"
                                 : "it is not in the plugins (" + plugins + ")",
                 ", and ", path ? "it is not in " + *path : path.message());
}

Outcome KernelFinder::resolve(const CustomCall &call, CustomOp &op) {
  Result<std::shared_ptr<const Extension>> kernel = findKernel(call);
  if (!kernel)
    return {TENON_UNSUPPORTED, call.node, ": ", kernel.message()};
  op.kernel = *kernel;
  op.node = call.node;
  op.activity = "in its kernel for " + call.node;
  for (const PlainAttribute &attribute : call.attributes) {
    if (!op.storage.emplace_back(AttributeView::create(attribute)))
      return {TENON_UNSUPPORTED, call.node,
              ": this runtime cannot read the attribute '", attribute.name,
              "'"};
    op.attributes.push_back(op.storage.back()->get());
  }
  op.inputCount = call.inputs.size();
  for (const auto *list : {&call.inputs, &call.outputs})
    for (const TensorSignature &tensor : *list) {
      const DataTypeInfo *type = findDataType(tensor.dtype);
      if (!type)
        return {TENON_UNSUPPORTED, call.node,
                ": this runtime does not know the type ", tensor.dtype};
      op.tensors.push_back(
          {type->type, static_cast<int32_t>(tensor.shape.size())});
    }
  return {};
}

KernelInstance::KernelInstance(const CustomOp &op, ThreadPool &pool)
    : TenonKernelCall{noteFailure, runInParallel, pool.size(),
                      op.attributes.data(), op.attributes.size()},
      op(op), pool(pool), tensors(op.tensors) {}

KernelInstance::~KernelInstance() {
  PluginActivity blame(*op.kernel->library, op.activity);
  if (const TenonExtension &raw = op.kernel->raw;
      isCreated && raw.destroyInstance)
    raw.destroyInstance(raw.data, state);
}

Outcome KernelInstance::takeOutcome() {
  if (error.empty())
    return {};
  return {TENON_RUN_FAILED, op.node, ": ", std::exchange(error, ""),
          " (in " + op.kernel->library->describe() + ")"};
}

Outcome KernelInstance::create() {
  PluginActivity blame(*op.kernel->library, op.activity);
  if (const TenonExtension &raw = op.kernel->raw; raw.createInstance)
    state = raw.createInstance(raw.data, this);
  isCreated = error.empty();
  inputs = tensors.data();
  inputCount = op.inputCount;
  outputs = inputs + inputCount;
  outputCount = tensors.size() - inputCount;
  return takeOutcome();
}

Outcome KernelInstance::run(const int64_t *args) {
  for (TenonTensor &tensor : tensors) {
    tensor.data = reinterpret_cast<const void *>(args[0]);
    tensor.shape = args + 1;
    args += 1 + tensor.rank;
  }
  PluginActivity blame(*op.kernel->library, op.activity);
  op.kernel->raw.runInstance(op.kernel->raw.data, state, this);
  return takeOutcome();
}

void KernelInstance::noteFailure(TenonKernelCall *call, const char *message) {
  auto &self = *static_cast<KernelInstance *>(call);
  std::lock_guard lock(self.mutex);
  if (self.error.empty())
    self.error = explainFailure(message);
}

int32_t KernelInstance::runInParallel(TenonKernelCall *call, int64_t count,
                                      void (*body)(void *, int64_t, int64_t),
                                      void *data) {
  auto &self = *static_cast<KernelInstance *>(call);
  struct Job {
    const CustomOp &op;
    void (*body)(void *, int64_t, int64_t);
    void *data;
  } job{self.op, body, data};
  auto runRange = [](const int64_t *args, int64_t begin, int64_t end, void *) {
    const auto &own = *reinterpret_cast<const Job *>(args);
    PluginActivity blame(*own.op.kernel->library, own.op.activity);
    own.body(own.data, begin, end);
    return 0;
  };
  if (!self.isPoolBusy.exchange(true)) {
    self.pool.run(runRange, reinterpret_cast<const int64_t *>(&job), count);
    self.isPoolBusy = false;
  } else if (count > 0) {
    body(data, 0, count);
  }
  std::lock_guard lock(self.mutex);
  return !self.error.empty();
}
