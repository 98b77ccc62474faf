// Loads a model's code into this process.

#ifndef TENON_LIB_RUNTIME_SHAREDOBJECT_H
#define TENON_LIB_RUNTIME_SHAREDOBJECT_H

#include "Outcome.h"

#include <vector>

namespace tenon::runtime {

/// An ELF shared object with no imports, constructors or thread-local data.
///
/// `dlopen` would need a path in /proc/self/fd, by which both the dynamic
/// linker and debuggers would know the object for as long as it is loaded. But
/// the descriptor may be closed and reused, and a debugger has its own.
class SharedObject {
public:
  SharedObject() = default;
  SharedObject(const SharedObject &) = delete;
  ~SharedObject();

  /// Keeps neither `bytes` nor a descriptor.
  Outcome load(std::string_view bytes);
  /// The address of an exported symbol, or null.
  void *find(std::string_view name) const;

private:
  char *base = nullptr;
  size_t size = 0;
  /// The offset of each from `base`.
  std::vector<std::pair<std::string, size_t>> exports;
};

} // namespace tenon::runtime

#endif // TENON_LIB_RUNTIME_SHAREDOBJECT_H
