// Outside a stage there is no gate, so only MLIR's verifier follows such a
// pass.

#include "tenon/Plugin/PassFlags.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "tenon/Dialect/Plan/Plan.h"
#include "tenon/Registry/PassOptions.h"

#include <deque>

using namespace tenon;

namespace {
struct FlagPass : PassWrapper<FlagPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(FlagPass)

  FlagPass(const NamedPass &pass, StringRef options)
      : pass(pass), options(options) {}

  StringRef getArgument() const override { return pass.name; }
  void getDependentDialects(DialectRegistry &dialects) const override {
    Registry::addDependency(dialects);
  }
  void runOnOperation() override {
    bool isPlanned =
        getOperation()
            .walk([](plan::KernelOp) { return WalkResult::interrupt(); })
            .wasInterrupted();
    if (failed(pass.run(getOperation(), {options, isPlanned})))
      signalPassFailure();
  }

  const NamedPass &pass;
  std::string options;
};

/// The options in the form in which --help prints them.
struct Help : mlir::detail::PassOptions {
  explicit Help(ArrayRef<PassOption> declared) {
    for (const PassOption &option : declared)
      flags.emplace_back(*this, option.fallback.name,
                         llvm::cl::desc(texts.emplace_back(option.describe())),
                         llvm::cl::value_desc(option.getTypeName()));
  }

  std::deque<std::string> texts;
  std::deque<Option<std::string>> flags;
};
} // namespace

/// LLVM ends the process if two flags share a name, and tenon-opt's own, such
/// as -o, are not all registered yet.
static bool isFree(StringRef name) {
  return name.size() > 1 && !PassInfo::lookup(name) &&
         !PassPipelineInfo::lookup(name) &&
         !llvm::cl::getRegisteredOptions().contains(name);
}

void tenon::registerPassFlags(const Registry &registry) {
  for (const auto *row : registry.passes.getVisible()) {
    const NamedPass &pass = row->entry;
    if (!pass.options || !isFree(pass.name))
      continue;
    registerPassPipeline(
        pass.name, "A pass of plugin '" + row->owner + "'",
        [&pass](OpPassManager &manager, StringRef options,
                function_ref<LogicalResult(const Twine &)> fail) {
          if (auto values = parsePassOptions(*pass.options, options); !values)
            return fail("cannot use the pass '" + pass.name +
                        "': " + values.message());
          manager.addPass(std::make_unique<FlagPass>(pass, options));
          return success();
        },
        [&pass](function_ref<void(const mlir::detail::PassOptions &)> show) {
          show(Help(*pass.options));
        });
  }
}
