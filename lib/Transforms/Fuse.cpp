// Runs the registry's graph fusions, and records those that fire or nearly do.

#include "Weights.h"
#include "mlir/Rewrite/PatternApplicator.h"
#include "tenon/Registry/FusionReport.h"
#include "tenon/Support/Nearest.h"
#include "tenon/Transforms/ConstantFolding.h"
#include "tenon/Transforms/Passes.h"

#include <deque>

namespace tenon {
#define GEN_PASS_DEF_FUSEPASS
#include "tenon/Transforms/Passes.h.inc"
} // namespace tenon

using namespace tenon;

namespace {
/// A name for some of what another fusion matches. Those matches count under
/// both names, and either name turns them off.
struct SpecialCase {
  StringLiteral name, general, summary;
  /// Takes the op that the general pattern starts from.
  bool (*applies)(Operation *root);
};
} // namespace

static constexpr SpecialCase specialCases[] = {
    {"OnnxLayerNormFusion2", "OnnxLayerNormFusion",
     "OnnxLayerNormFusion where the scale is the second factor",
     [](Operation *root) {
       auto mul = isa<nn::DivOp>(root)
                      ? getSoleUser<nn::MulOp>(root->getResult(0))
                      : nn::MulOp();
       return mul && mul.getLhs().getDefiningOp() == root;
     }},
    {"FullconnectedAddFusion", "MatMulAddFusion",
     "MatMulAddFusion where the right side is one constant matrix",
     [](Operation *root) {
       return isa<nn::AddOp>(root) &&
              llvm::any_of(root->getOperands(), [](Value term) {
                auto product = term.getDefiningOp<nn::MatMulOp>();
                return product && hasWeightMatrix(product);
              });
     }}};

/// These rewrite parts of larger patterns, such as the factors of GELU and the
/// transposes of attention. So they wait until no other fusion matches.
static constexpr StringLiteral lateFusions[] = {
    "TransposeFusion", "TransposeMatMulFusion", "BatchNormToScaleFusion",
    "ScaleScaleFusion"};

void tenon::registerGraphFusions(Registry &registry) {
  registerQuantizedFusions(registry);
  registerLinearFusions(registry);
  registerLayerNormFusions(registry);
  registerGeluFusions(registry);
  registerAttentionFusions(registry);
  registerMovementFusions(registry);
  registerMergeFusions(registry);
  registerProductFusions(registry);
  registerSequenceFusions(registry);
  registerScaleFusions(registry);
  auto addName = [&](StringRef name, StringRef summary) {
    registry.fusions.add({name.str(), summary.str(), /*populate=*/nullptr});
  };
  for (const SpecialCase &special : specialCases)
    addName(special.name, special.summary);
  addName(constantFoldingName,
          "Replaces a node that reads only constants by its value");
  addName("ConvTupleGetItemFusion",
          "Nothing: `nn` has no tuples, so a convolution's result is never "
          "taken out of one");
  addName("ConvTupleActivationFusion",
          "Nothing: `nn` has no tuples, so ConvActivationFusion meets every "
          "activation of a convolution");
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
  error << "; did you mean '" << findNearest(name, names) << "'?";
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
  const SpecialCase *special = nullptr;
};

/// Applies the fusions, and hears why they do not match.
class Fuser : public RewriterBase::Listener {
public:
  Fuser(ModuleOp module, ArrayRef<std::string> skip);

  void run();
  /// Tries the fusions in the order of their registration.
  LogicalResult rewrite(Operation *op, PatternRewriter &rewriter);

private:
  void notifyMatchFailure(Location,
                          function_ref<void(Diagnostic &)> explain) override {
    Diagnostic diagnostic(module.getLoc(), DiagnosticSeverity::Remark);
    explain(diagnostic);
    reason = diagnostic.str();
  }

  ModuleOp module;
  ArrayRef<std::string> skip;
  /// A deque never moves the patterns that an applicator refers to.
  std::deque<ActiveFusion> fusions;
  bool isLate = false;
  std::string reason;
  /// The fusions that nearly matched when an op was last tried, and why not.
  DenseMap<Operation *, SmallVector<std::pair<StringRef, std::string>>> misses;
};

class ApplyFusions : public RewritePattern {
public:
  ApplyFusions(MLIRContext *context, Fuser &fuser)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/1, context),
        fuser(fuser) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    return fuser.rewrite(op, rewriter);
  }

private:
  Fuser &fuser;
};
} // namespace

Fuser::Fuser(ModuleOp module, ArrayRef<std::string> skip)
    : module(module), skip(skip) {
  MLIRContext *context = module.getContext();
  for (const auto *row : Registry::get(context).fusions.getVisible()) {
    if (!row->entry.populate || llvm::is_contained(skip, row->key))
      continue;
    RewritePatternSet patterns(context);
    row->entry.populate(patterns);
    ActiveFusion &fusion = fusions.emplace_back(row->key, std::move(patterns));
    for (const SpecialCase &special : specialCases)
      if (special.general == fusion.name)
        fusion.special = &special;
  }
}

LogicalResult Fuser::rewrite(Operation *op, PatternRewriter &rewriter) {
  misses.erase(op);
  Location loc = op->getLoc();
  for (ActiveFusion &fusion : fusions) {
    if (!isLate && llvm::is_contained(lateFusions, fusion.name))
      continue;
    SmallVector<StringRef, 2> names{fusion.name};
    if (fusion.special && fusion.special->applies(op)) {
      if (llvm::is_contained(skip, fusion.special->name))
        continue;
      names.push_back(fusion.special->name);
    }
    reason.clear();
    bool fired = succeeded(fusion.applicator.matchAndRewrite(op, rewriter));
    for (StringRef name : names) {
      if (fired)
        recordFusion(module, loc, name);
      else if (!reason.empty())
        misses[op].emplace_back(name, reason);
    }
    if (fired)
      return success();
  }
  return failure();
}

void Fuser::run() {
  MLIRContext *context = module.getContext();
  DenseSet<std::pair<Location, StringRef>> reported;
  for (bool late : {false, true}) {
    isLate = late;
    applyPatterns(module,
                  RewritePatternSet(
                      context, std::make_unique<ApplyFusions>(context, *this)),
                  this);
    // The late fusions replace some ops that others have nearly matched.
    module.walk([&](Operation *op) {
      for (const auto &[name, why] : misses.lookup(op))
        if (reported.insert({op->getLoc(), name}).second)
          reportNearMiss(op, name, why);
    });
  }
}

namespace {
struct FusePass : tenon::impl::FusePassBase<FusePass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &dialects) const override {
    Registry::addDependency(dialects);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    const Registry &registry = Registry::get(&getContext());
    for (const std::string &name : skip)
      if (failed(checkFusionName(registry, name, module.getLoc())))
        return signalPassFailure();
    Fuser(module, *skip).run();
  }
};
} // namespace
