// What gates see of a model. A view is JSON, so that it can come from the cache
// or from another machine, and a changed gate needs no compilation.

#ifndef TENON_LIB_BUILD_VIEWS_H
#define TENON_LIB_BUILD_VIEWS_H

#include "Cache.h"
#include "tenon/Pipeline/Options.h"

namespace tenon::build {

class ViewRecorder : public CompileObserver {
public:
  void beforeTarget(StringRef target) override;
  void afterStage(StringRef stage, ModuleOp module) override;
  void afterTargets(const CompiledModel &model) override;

  /// The view of a stage of the present target.
  const std::string &getView(StringRef stage) const;
  /// For a stage that came from the cache. Keep to their order.
  void addView(StringRef stage, std::string view);

  /// For each stage that was reached, an array with a view for each target. The
  /// finished model's stage is "", and needs `fileBytes`.
  Facts takeViews(std::optional<int64_t> fileBytes);

private:
  struct TargetViews {
    std::string name;
    std::vector<std::pair<std::string, std::string>> stages;
    /// What only the finished model has.
    llvm::json::Object finished;
  };
  std::vector<TargetViews> targets;
};

} // namespace tenon::build

#endif // TENON_LIB_BUILD_VIEWS_H
