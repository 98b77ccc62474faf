// The pass behind --verify, and its report of a mismatch.

#include "../Passes.h"
#include "Checker.h"
#include "Reproducer.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "tenon/Dialect/NN/Weights.h"
#include "tenon/Registry/Registry.h"
#include "tenon/Support/Interruption.h"
#include "llvm/Support/Program.h"

namespace tenon {
#define GEN_PASS_DEF_VERIFYPASS
#include "tenon/Pipeline/Passes.h.inc"
} // namespace tenon

using namespace tenon;
using namespace tenon::verifying;

/// A pass may need the neighbours of the ops that it gets wrong.
static constexpr int radii[] = {0, 2, 8};

static bool reproduces(ModuleOp reproducer, StringRef passes) {
  OwningOpRef<ModuleOp> copy = reproducer.clone();
  Checker checker(*copy, {}, takeSample(*copy));
  (void)runQuietly(*copy, [&] {
    auto list = splitPasses(passes, Registry::get(copy->getContext()));
    return list ? checker.run(*list) : failure();
  });
  return checker.mismatch.has_value();
}

/// The smallest that still shows the mismatch.
static OwningOpRef<ModuleOp> makeReproducer(Mismatch &mismatch) {
  if (!mismatch.ops.empty())
    for (int radius : radii) {
      OwningOpRef<ModuleOp> part =
          cutOut(*mismatch.trace, mismatch.sample.inputs, mismatch.ops, radius);
      if (reproduces(*part, mismatch.passes))
        return part;
    }
  attachSample(*mismatch.source, mismatch.sample.inputs);
  return std::move(mismatch.source);
}

/// Names the fusions of `tenon-fuse` without which there is no mismatch.
static std::string blameFusions(const Mismatch &mismatch, ModuleOp reproducer) {
  StringRef skipped = mismatch.passes;
  if (!skipped.consume_front("tenon-fuse"))
    return "";
  skipped = stripBraces(stripBraces(skipped).split('=').second.trim());
  const Registry &registry = Registry::get(reproducer.getContext());
  std::string text;
  for (const std::string &name : mismatch.fusions)
    if (const auto *row = registry.fusions.find(name);
        row && !reproduces(reproducer,
                           joinText("tenon-fuse{skip=", skipped,
                                    skipped.empty() ? "" : ",", name, "}")))
      text += joinText(
          text.empty() ? ", in the fusion '" : " or '", name, "'",
          row->owner == builtinOwner ? "" : " of plugin '" + row->owner + "'");
  return text;
}

static std::string getCommand(MLIRContext *context, StringRef path) {
  std::string command = "tenon-opt --run-reproducer ";
  llvm::raw_string_ostream stream(command);
  llvm::sys::printArg(stream, path, /*Quote=*/false);
  for (const auto &row : Registry::get(context).plugins.getRows())
    if (llvm::sys::fs::is_regular_file(row.key))
      llvm::sys::printArg(stream << " --plugin ", row.key, /*Quote=*/false);
  return command;
}

namespace {
class VerifyPass : public tenon::impl::VerifyPassBase<VerifyPass> {
public:
  using VerifyPassBase::VerifyPassBase;

  void getDependentDialects(DialectRegistry &dialects) const override {
    Registry::addDependency(dialects);
    for (const std::string &text :
         {getPlainPipeline(),
          joinText("builtin.module(", stripBraces(passes), ")")})
      if (FailureOr<OpPassManager> parsed =
              parsePassPipeline(text, llvm::nulls());
          succeeded(parsed))
        parsed->getDependentDialects(dialects);
  }

  void runOnOperation() override {
    if (failed(runPasses()))
      signalPassFailure();
  }

private:
  LogicalResult runPasses();
  void report(Mismatch &mismatch, bool isReproducer);
};
} // namespace

void VerifyPass::report(Mismatch &mismatch, bool isReproducer) {
  OwningOpRef<ModuleOp> reproducer =
      isReproducer ? nullptr : makeReproducer(mismatch);
  std::string culprit = mismatch.culprit;
  if (reproducer)
    culprit += blameFusions(mismatch, *reproducer);

  InFlightDiagnostic error = emitError(
      UnknownLoc::get(&getContext()),
      culprit + ": " +
          (mismatch.tensor.empty() ? mismatch.effect : mismatch.tensor));
  error.attachNote() << "this is on " << mismatch.sample.name
                     << (mismatch.tensor.empty()
                             ? ""
                             : ", where " + mismatch.effect);
  if (!reproducer)
    return;
  Result<std::string> path = writeReproducer(
      *reproducer,
      "builtin.module(tenon-verify{passes={" + mismatch.passes + "}})",
      decodeOption(folder));
  error.attachNote() << (path ? "to repeat it: " +
                                    getCommand(&getContext(), *path)
                              : "cannot write a reproducer: " + path.message());
}

LogicalResult VerifyPass::runPasses() {
  ModuleOp module = getOperation();
  Result<std::vector<std::string>> list =
      splitPasses(passes, Registry::get(&getContext()));
  if (!list)
    return emitError(module.getLoc(), list.message());

  // It has no owner, so the weights of earlier graphs stay.
  nn::WeightScope weights(getContext());
  std::vector<std::string> files;
  llvm::append_range(files, llvm::map_range(*inputs, decodeOption));
  std::optional<Tensors> sample = takeSample(module);
  bool isReproducer = sample.has_value();
  Checker checker(module, std::move(files), std::move(sample));
  if (succeeded(checker.run(*list))) {
    checker.summarize();
    return success();
  }
  // A run that was cancelled looks like one that a pass has broken.
  if (checker.mismatch && !InterruptionScope::isInterrupted())
    report(*checker.mismatch, isReproducer);
  return failure();
}
