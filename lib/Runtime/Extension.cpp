// Collects and checks a plugin's extensions, for the compiler and the runtime.

#include "tenon/Runtime/Extension.h"

#include "tenon/Support/DataTypes.h"

#include <algorithm>
#include <cstddef>
#include <cstring>

using namespace tenon;

static std::string copyText(const char *text) { return text ? text : ""; }

/// The struct of a plugin for version 1 ends here. A later field may be read
/// only for a kind that came with it.
static TenonExtension copyFirstVersion(const TenonExtension &given) {
  TenonExtension copy{};
  std::memcpy(&copy, &given,
              offsetof(TenonExtension, destroyInstance) +
                  sizeof given.destroyInstance);
  return copy;
}

Extension::Extension(std::shared_ptr<PluginLibrary> library,
                     const TenonExtension &given)
    : library(std::move(library)), raw(copyFirstVersion(given)),
      format(copyText(given.format)), domain(copyText(given.domain)),
      name(copyText(given.name)), stage(copyText(given.stage)) {}

Extension::~Extension() {
  PluginActivity activity(*library, "while it was being unloaded");
  if (raw.release)
    raw.release(raw.data);
}

static bool isComplete(const TenonDeviceApi *api) {
  if (!api || api->version < 1)
    return false;
  auto countSet = [](auto... functions) { return (!!functions + ...); };
  return api->lastError && api->open && api->close && api->getName &&
         api->loadModule && api->freeModule && api->createKernel &&
         api->freeKernel && api->allocate && api->freeBuffer &&
         api->createStream && api->freeStream && api->createEvent &&
         api->freeEvent && api->upload && api->download && api->launch &&
         api->record && api->wait && api->finishStream &&
         countSet(api->beginCapture, api->endCapture, api->replay,
                  api->freeGraph) %
                 4 ==
             0;
}

static bool isComplete(const Extension &extension) {
  const TenonExtension &raw = extension.raw;
  bool hasName = !extension.name.empty(), hasFormat = !extension.format.empty();
  switch (raw.kind) {
  case TENON_NODE_PARSER:
    return hasFormat && hasName && raw.run;
  case TENON_NODE_PARSER_REMOVAL:
    return hasFormat && hasName;
  case TENON_MODEL_PARSER:
    return hasFormat && raw.run;
  case TENON_GRAPH_PASS:
  case TENON_STREAM_PASS:
  case TENON_SHAPE_RULE:
    return hasName && raw.run;
  case TENON_SCHEDULED_PASS:
    return hasName;
  case TENON_PASS_OPTION:
    return hasName && raw.data;
  case TENON_KERNEL:
    return hasName && raw.runInstance;
  case TENON_DEVICE_DRIVER:
    return hasName && isComplete(static_cast<const TenonDeviceApi *>(raw.data));
  default:
    return false;
  }
}

namespace {
struct Registrar : TenonRegistrar {
  explicit Registrar(const std::shared_ptr<PluginLibrary> &library)
      : TenonRegistrar{addExtension, noteFailure}, library(library) {}

  static void addExtension(TenonRegistrar *self, const TenonExtension *given) {
    auto &own = *static_cast<Registrar *>(self);
    own.extensions.push_back(std::make_shared<Extension>(own.library, *given));
    if (!isComplete(*own.extensions.back()))
      noteFailure(self, joinText("extension ", own.extensions.size(),
                                 " is of no known kind, or lacks a name, a "
                                 "format or a function")
                            .c_str());
  }

  static void noteFailure(TenonRegistrar *self, const char *message) {
    if (std::string &error = static_cast<Registrar *>(self)->error;
        error.empty())
      error = explainFailure(message);
  }

  const std::shared_ptr<PluginLibrary> &library;
  Extensions extensions;
  std::string error;
};
} // namespace

std::string tenon::explainFailure(const char *message) {
  return message && *message ? message : "it gave no reason";
}

Result<Extensions>
tenon::readExtensions(const std::shared_ptr<PluginLibrary> &library) {
  Registrar registrar(library);
  if (Result<> ran = library->runRegistration(registrar, registrar.error); !ran)
    return ran.failure();
  return std::move(registrar.extensions);
}

std::unique_ptr<AttributeView> AttributeView::create(PlainAttribute attribute) {
  auto self = std::make_unique<AttributeView>();
  const auto &[name, kind, ints, floats, strings] = self->plain =
      std::move(attribute);
  TenonAttribute &view = self->view = {name.c_str(), kind};
  switch (kind) {
  case TENON_ATTRIBUTE_INT:
  case TENON_ATTRIBUTE_INTS:
  case TENON_ATTRIBUTE_TYPE:
    view.count = ints.size();
    view.data = ints.data();
    break;
  case TENON_ATTRIBUTE_FLOAT:
  case TENON_ATTRIBUTE_FLOATS:
    view.count = floats.size();
    view.data = floats.data();
    break;
  case TENON_ATTRIBUTE_STRING:
  case TENON_ATTRIBUTE_STRINGS:
    for (const std::string &text : strings)
      self->strings.push_back({text.data(), text.size()});
    view.count = strings.size();
    view.data = self->strings.data();
    break;
  case TENON_ATTRIBUTE_TENSOR: {
    const DataTypeInfo *type = ints.empty() ? nullptr : findDataType(ints[0]);
    if (!type || strings.size() != 1)
      return nullptr;
    std::span shape = std::span(ints).subspan(1);
    if (tensorByteSize(shape, type->bytes) != strings[0].size())
      return nullptr;
    self->words.resize(strings[0].size() / sizeof(int64_t) + 1);
    std::ranges::copy(strings[0], reinterpret_cast<char *>(self->words.data()));
    self->tensor = {type->type, static_cast<int32_t>(shape.size()),
                    shape.data(), self->words.data()};
    view.count = 1;
    view.data = &self->tensor;
    break;
  }
  default:
    return nullptr;
  }
  bool isList = kind == TENON_ATTRIBUTE_INTS ||
                kind == TENON_ATTRIBUTE_FLOATS ||
                kind == TENON_ATTRIBUTE_STRINGS;
  return isList || view.count == 1 ? std::move(self) : nullptr;
}
