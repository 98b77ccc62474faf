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

KernelInstance::KernelInstance(const CustomOp &op)
    : source(op),
      description{op.node.c_str(), op.attributes.data(), op.attributes.size(),
                  op.inputCount, op.tensors.size() - op.inputCount},
      operands(op.tensors) {
  runLoop = [](const int64_t *loop, int64_t begin, int64_t end, void *) {
    const CustomOp &own = static_cast<KernelInstance *>(
                              reinterpret_cast<const Loop *>(loop)->instance)
                              ->source;
    PluginActivity blame(*own.kernel->library, own.activity);
    return Loop::run(loop, begin, end, nullptr);
  };
}

KernelInstance::~KernelInstance() {
  PluginActivity blame(*source.kernel->library, source.activity);
  destroy();
}

Outcome KernelInstance::callPlugin(auto call) {
  PluginActivity blame(*source.kernel->library, source.activity);
  Message error;
  if (call(error))
    return {};
  return {TENON_RUN_FAILED, error.text, " (in ",
          source.kernel->library->describe(), ")"};
}

Outcome KernelInstance::create(core::ThreadPool &pool) {
  return callPlugin([&](core::Text &error) {
    return core::KernelInstance::create(source.kernel->raw, description,
                                        operands.data(), pool, error);
  });
}

Outcome KernelInstance::run(const int64_t *args) {
  return callPlugin([&](core::Text &error) {
    return core::KernelInstance::run(args, error);
  });
}
