// Part of tenon/Plugin.h: lets a library or a program hold several
// TENON_PLUGINs.

#ifndef TENON_PLUGIN_CPP_REGISTRATION_H
#define TENON_PLUGIN_CPP_REGISTRATION_H

namespace tenon::plugin {
class Plugin;

namespace detail {

/// Each library or program has a list of its own, in the order of linking.
class __attribute__((visibility("hidden"))) Registration {
public:
  explicit Registration(void (*run)(Plugin &)) noexcept : run(run) {
    Registration **end = &first;
    while (*end)
      end = &(*end)->next;
    *end = this;
  }

  static void runAll(Plugin &plugin) {
    for (const Registration *each = first; each; each = each->next)
      each->run(plugin);
  }

private:
  static inline Registration *first = nullptr;
  void (*run)(Plugin &);
  Registration *next = nullptr;
};

} // namespace detail
} // namespace tenon::plugin

#endif // TENON_PLUGIN_CPP_REGISTRATION_H
