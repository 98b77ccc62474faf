// Emitters and a back end from outside Tenon.

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "tenon/MLIRPlugin.h"
#include "tenon/Target/CPU/ElementMap.h"
#include "tenon/Target/CPU/RegisterTile.h"
#include "tenon/Target/GPU/DeviceBuilder.h"

using namespace tenon;
using cpu::Expr;

/// A matmul of two axes with constant weights, and no bias.
static bool matchRows(const plan::KernelOps &kernel) {
  auto op = dyn_cast<nn::MatMulOp>(kernel.anchor);
  return op && !op.getBias() && op.getType().getRank() == 2 &&
         op.getType().getElementType().isF32() &&
         kernel.isConstant(op.getRhs()) &&
         cpu::ElementMap::canVectorize(kernel);
}

/// One row by one vector at a time, with packed weights and the epilogue.
static void emitRows(cpu::KernelBuilder &b) {
  auto op = cast<nn::MatMulOp>(b.anchor);
  ArrayRef<int64_t> shape = op.getRhs().getType().getShape();
  int64_t depth = shape[0], lanes = b.target.lanes;
  Value weights = b.getPacked(
      op.getRhs(),
      exec::Panels{.depth = depth, .columns = shape[1], .panelWidth = lanes});
  cpu::ElementMap map(b);
  b.parallel(map.getRows(), depth * shape[1], [&](Expr row) {
    b.forVectors(map.getColumns(), {}, [&](Expr column, Value mask, auto none) {
      cpu::TileOperands tile{
          .rows = {b.advance(b.getInput(op.getLhs()), row * depth)},
          .panel = b.advance(weights, column * depth),
          .panelStride = lanes,
          .masks = {Value()}};
      Expr sum =
          multiply(b, tile, depth, {b.constant(b.getVectorType(), 0)})[0];
      map.emit(map.getRow(row), column, mask, sum);
      return none;
    });
  });
}

template <typename Op>
static bool matchAnchor(const plan::KernelOps &kernel) {
  return isa<Op>(kernel.anchor);
}

static void emitNegation(accel::DeviceBuilder &b) {
  Value input = b.anchor->getOperand(0);
  b.forEach(nn::product(nn::getShape(input)), [&](ArrayRef<Expr> at) {
    b.storeAt(at[0], b.loadAt(input, at[0]) * -1);
  });
}

namespace {
struct ToArith : PassWrapper<ToArith, OperationPass<func::FuncOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ToArith)

  StringRef getArgument() const override { return "targets-to-arith"; }
  void getDependentDialects(DialectRegistry &dialects) const override {
    dialects.insert<arith::ArithDialect>();
  }
  void runOnOperation() override {
    getOperation().walk([](nn::AddOp op) {
      IRRewriter(op).replaceOpWithNewOp<arith::AddFOp>(op, op->getOperands());
    });
  }
};
} // namespace

/// In the form of StackCompiler in test/Plugin/Inputs/Backends.cpp.
static std::string spell(Value value, size_t words) {
  if (auto sum = value.getDefiningOp<arith::AddFOp>())
    return spell(sum.getLhs(), words) + spell(sum.getRhs(), words) + "add ";
  return joinText(cast<BlockArgument>(value).getArgNumber() * words, " ");
}

static FailureOr<std::string> compile(func::FuncOp partition) {
  Value result = partition.front().getTerminator()->getOperand(0);
  size_t rank = nn::getShape(result).size();
  return joinText(rank, " ", spell(result, rank + 1),
                  partition.getNumArguments() * (rank + 1));
}

static FailureOr<std::optional<std::string>> findObstacle(Operation *op) {
  bool isClaimed =
      isa<nn::AddOp>(op) && llvm::all_of(op->getOperands(), [&](Value operand) {
        return !nn::getConstant(operand) &&
               operand.getType() == op->getResult(0).getType();
      });
  return isClaimed ? std::nullopt : std::optional<std::string>("it is no sum");
}

TENON_MLIR_PLUGIN(plugin) {
  plugin.addEmitter({.name = "row-gemm",
                     .takes = {.epilogue = true},
                     .match = matchRows,
                     .emit = emitRows});
  plugin.addEmitter({.name = "thrower",
                     .match = matchAnchor<nn::SinOp>,
                     .emit = [](cpu::KernelBuilder &) {
                       throw std::runtime_error("no registers");
                     }});
  plugin.addGPUEmitter({.name = "negation",
                        .match = matchAnchor<nn::NegOp>,
                        .emit = emitNegation});

  plugin.addPass<ToArith>();
  Backend::Partitions partitions{.addPasses =
                                     [](OpPassManager &manager) {
                                       manager.addPass(
                                           std::make_unique<ToArith>());
                                     },
                                 .compile = compile};
  plugin.addBackend({.name = "arith",
                     .findObstacle = findObstacle,
                     .partitions = partitions});
}
