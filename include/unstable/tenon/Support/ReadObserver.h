// Lets a cache hear of all that a compilation takes from outside.

#ifndef TENON_SUPPORT_READOBSERVER_H
#define TENON_SUPPORT_READOBSERVER_H

#include <string>

namespace tenon {

/// Code that the compiler's result may depend on reports here before it reads a
/// file, looks for one, or reads a variable. `MappedBytes::open` does so
/// itself.
class ReadObserver {
public:
  static void noteFile(const std::string &path) {
    if (current)
      current->onFile(path);
  }
  static void noteVariable(const char *name) {
    if (current)
      current->onVariable(name);
  }
  /// A plugin's code is about to run, and reports nothing.
  static void notePluginCall() {
    if (current)
      current->onPluginCall();
  }

protected:
  virtual ~ReadObserver() = default;
  virtual void onFile(const std::string &path) = 0;
  virtual void onVariable(const char *name) = 0;
  virtual void onPluginCall() = 0;

  static inline thread_local ReadObserver *current = nullptr;
};

} // namespace tenon

#endif // TENON_SUPPORT_READOBSERVER_H
