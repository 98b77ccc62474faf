// An MLIR plugin that has an op with a lowering of its own, puts handwritten IR
// into a compilation, and fails in each way that the variable PROBE can name.

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "tenon/Dialect/NN/LoopBuilder.h"
#include "tenon/Dialect/NN/NN.h"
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
/// Reverses a list.
struct ReverseOp : Op<ReverseOp, OpTrait::OneResult, OpTrait::OneOperand,
                      nn::ShapeRule::Trait, nn::PlainLowering::Trait> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ReverseOp)

  using Op::Op;
  static StringRef getOperationName() { return "probe.reverse"; }
  static ArrayRef<StringRef> getAttributeNames() { return {}; }

  LogicalResult inferShapes(nn::ShapeContext &context) {
    return context.addResult(nn::getShape(getOperand()), inferElementType());
  }
  void lower(nn::LoopBuilder &b) {
    nn::Shape shape = nn::getShape(getOperand());
    b.forEach(shape, [&](ArrayRef<nn::Expr> at) {
      b.store(getOperation()->getResult(0), at,
              b.load(getOperand(), b.extent(shape[0] - 1) - at[0]));
    });
  }
};

struct ProbeDialect : Dialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ProbeDialect)

  explicit ProbeDialect(MLIRContext *context)
      : Dialect(getDialectNamespace(), context, TypeID::get<ProbeDialect>()) {
    addOperations<ReverseOp>();
  }
  static StringRef getDialectNamespace() { return "probe"; }
};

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
  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    misbehaveIn("fusion");
    if (!asks("drop-relu") || !isa<nn::ReluOp>(op))
      return failure();
    rewriter.replaceOp(op, op->getOperands());
    return success();
  }
};
} // namespace

/// Mirrors a list and reverses it.
static LogicalResult parseMirror(Node &node) {
  misbehaveIn("parser");
  nn::GraphBuilder &graph = node.getGraph();
  return node.setOutput(
      graph.create("probe.reverse", {graph.create("neg", {node.getInput(0)})}));
}

TENON_MLIR_PLUGIN(plugin) {
  misbehaveIn("registration");
  plugin.dialects.insert<ProbeDialect>();
  plugin.addPass<BodyPass>();
  plugin.schedule(Stage::AfterFusion, "probe-body");
  plugin.addFusion(
      {"ProbeFusion", "Does nothing", [](RewritePatternSet &patterns) {
         patterns.add<IdlePattern>(patterns.getContext());
       }});
  plugin.addNodeParser({"onnx", "com.example", "Mirror", 1, parseMirror});
}

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Probe", "1",
          [] { PassRegistration<BodyPass>(); }};
}
