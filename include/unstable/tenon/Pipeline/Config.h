// converter.cfg, the file in which MindSpore Lite's converter takes its plugins
// and its choice of fusions. Messages do not repeat the path.

#ifndef TENON_PIPELINE_CONFIG_H
#define TENON_PIPELINE_CONFIG_H

#include "tenon/Pipeline/Options.h"

namespace tenon {

struct ConverterConfig {
  static Result<ConverterConfig> read(const std::string &path);

  /// Puts the file's plugins before those of `options`.
  void addPlugins(CompileOptions &options) const;
  /// Turns fusions off. The plugins must be loaded, since they may add some.
  Result<> chooseFusions(CompileOptions &options,
                         const Registry &registry) const;

  std::vector<std::string> plugins;
  bool disableFusion = false;
  /// As the file spells them.
  std::vector<std::string> blacklist;
  size_t blacklistLine = 0;
};

} // namespace tenon

#endif // TENON_PIPELINE_CONFIG_H
