// Runs the registry's graph fusions and counts those that fire.

#include "Rewriting.h"
#include "mlir/Rewrite/PatternApplicator.h"
#include "tenon/Registry/Registry.h"
#include "tenon/Transforms/Passes.h"

#include <deque>

namespace tenon {
#define GEN_PASS_DEF_FUSEPASS
#include "tenon/Transforms/Passes.h.inc"
} // namespace tenon

using namespace tenon;

void tenon::registerGraphFusions(Registry &registry) {
  registerLinearFusions(registry);
  registerLayerNormFusions(registry);
  registerGeluFusions(registry);
}

static LogicalResult checkFusionName(const Registry &registry, StringRef name,
                                     Location loc) {
  if (registry.fusions.find(name))
    return success();
  InFlightDiagnostic error = emitError(loc)
                             << "there is no fusion named '" << name << "'";
  auto names =
      llvm::map_to_vector(registry.fusions.getVisible(),
                          [](auto *row) { return StringRef(row->key); });
  if (names.empty())
    return error;
  StringRef nearest = *llvm::min_element(names, [&](auto lhs, auto rhs) {
    return name.edit_distance_insensitive(lhs) <
           name.edit_distance_insensitive(rhs);
  });
  error << "; did you mean '" << nearest << "'?";
  error.attachNote() << "the fusions are " << llvm::join(names, ", ");
  return error;
}

namespace {
/// Each fusion has an applicator of its own, which tells whose pattern fired
/// whether it was written in C++ or in PDLL.
struct ActiveFusion {
  ActiveFusion(StringRef name, RewritePatternSet set)
      : name(name), patterns(std::move(set)), applicator(patterns) {
    applicator.applyDefaultCostModel();
  }

  StringRef name;
  FrozenRewritePatternSet patterns;
  PatternApplicator applicator;
  int64_t count = 0;
};

/// Tries the fusions in the order of their registration.
class ApplyFusions : public RewritePattern {
public:
  ApplyFusions(MLIRContext *context, std::deque<ActiveFusion> &fusions)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/1, context),
        fusions(fusions) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    for (ActiveFusion &fusion : fusions) {
      if (succeeded(fusion.applicator.matchAndRewrite(op, rewriter))) {
        ++fusion.count;
        return success();
      }
    }
    return failure();
  }

private:
  std::deque<ActiveFusion> &fusions;
};

struct FusePass : tenon::impl::FusePassBase<FusePass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &dialects) const override {
    Registry::addDependency(dialects);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    MLIRContext *context = &getContext();
    const Registry &registry = Registry::get(context);
    for (const std::string &name : skip)
      if (failed(checkFusionName(registry, name, module.getLoc())))
        return signalPassFailure();

    // A deque never moves the patterns that an applicator refers to.
    std::deque<ActiveFusion> fusions;
    for (const auto *row : registry.fusions.getVisible()) {
      if (!row->entry.populate || llvm::is_contained(skip, row->key))
        continue;
      RewritePatternSet patterns(context);
      row->entry.populate(patterns);
      fusions.emplace_back(row->key, std::move(patterns));
    }
    applyPatterns(
        module, RewritePatternSet(
                    context, std::make_unique<ApplyFusions>(context, fusions)));
    for (const ActiveFusion &fusion : fusions)
      if (fusion.count)
        recordFusion(module, fusion.name, fusion.count);
  }
};
} // namespace
