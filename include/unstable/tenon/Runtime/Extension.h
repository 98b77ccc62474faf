// What a plugin hands over through the C interface, and what it is handed.
// Library TenonPluginLibrary.

#ifndef TENON_RUNTIME_EXTENSION_H
#define TENON_RUNTIME_EXTENSION_H

#include "tenon/Format/Attribute.h"
#include "tenon/Plugin/Interface.h"
#include "tenon/Runtime/PluginLibrary.h"

namespace tenon {

/// One thing that a plugin has registered. It keeps the library open.
class Extension {
public:
  Extension(std::shared_ptr<PluginLibrary> library,
            const TenonExtension &given);
  Extension(const Extension &) = delete;
  ~Extension();

  const std::shared_ptr<PluginLibrary> library;
  /// Its strings are no longer valid; use those below.
  const TenonExtension raw;
  const std::string format, domain, name, stage;
};

using Extensions = std::vector<std::shared_ptr<const Extension>>;

/// Runs a plugin's registration, and gives what it adds, in order.
Result<Extensions>
readExtensions(const std::shared_ptr<PluginLibrary> &library);

/// The message that a plugin failed with, or a phrase if it has none.
std::string explainFailure(const char *message);

/// Owns an attribute, and shows it as the C interface does.
class AttributeView {
public:
  /// Gives null if the attribute's contents do not fit its kind.
  static std::unique_ptr<AttributeView> create(PlainAttribute attribute);

  const TenonAttribute &get() const { return view; }

private:
  PlainAttribute plain;
  std::vector<TenonString> strings;
  /// A tensor's bytes, aligned.
  std::vector<int64_t> words;
  TenonTensor tensor{};
  TenonAttribute view{};
};

} // namespace tenon

#endif // TENON_RUNTIME_EXTENSION_H
