// An MLIR plugin that puts handwritten IR into a compilation, and that fails in
// each way that the variable PROBE can name.

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/Pass.h"
#include "tenon/MLIRPlugin.h"
#include "tenon/Registry/Node.h"

#include <csignal>
#include <stdexcept>

using namespace tenon;

static bool asks(const Twine &fault) {
  return StringRef(std::getenv("PROBE")) == fault.str();
}

static void misbehaveIn(StringRef place) {
  if (asks("crash-in-" + place))
    std::raise(SIGSEGV);
  if (asks("throw-in-" + place))
    throw std::runtime_error("out of luck");
}

namespace {
/// Gives `@main` the body of the function in a file.
struct BodyPass : PassWrapper<BodyPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(BodyPass)

  BodyPass() = default;
  BodyPass(const BodyPass &other) : PassWrapper(other) {}

  StringRef getArgument() const override {
    return asks("take-a-name") ? "cse" : "probe-body";
  }
  void runOnOperation() override {
    misbehaveIn("pass");
    if (file.empty())
      return;
    auto source = parseSourceFile<ModuleOp>(file, &getContext());
    if (!source)
      return signalPassFailure();
    auto from = *source->getOps<func::FuncOp>().begin(),
         to = *getOperation().getOps<func::FuncOp>().begin();
    to.getBody().takeBody(from.getBody());
    to.setType(from.getFunctionType());
  }

  Option<std::string> file{*this, "file"};
};

struct IdlePattern : RewritePattern {
  explicit IdlePattern(MLIRContext *context)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/1, context) {}
  LogicalResult matchAndRewrite(Operation *, PatternRewriter &) const override {
    misbehaveIn("fusion");
    return failure();
  }
};
} // namespace

TENON_MLIR_PLUGIN(plugin) {
  misbehaveIn("registration");
  plugin.addPass<BodyPass>();
  plugin.schedule(Stage::AfterFusion, "probe-body");
  plugin.addFusion(
      {"ProbeFusion", "Does nothing", [](RewritePatternSet &patterns) {
         patterns.add<IdlePattern>(patterns.getContext());
       }});
  plugin.addNodeParser({"onnx", "com.example", "Negate", 1, [](Node &node) {
                          misbehaveIn("parser");
                          return node.setOutput(node.getGraph().create(
                              "neg", {node.getInput(0)}));
                        }});
}
