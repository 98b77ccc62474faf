// Gathers all that depends only on constants into one module, has it evaluated,
// and puts the values back.

#include "tenon/Transforms/ConstantFolding.h"

#include "Rewriting.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tenon/Dialect/NN/ControlFlow.h"
#include "tenon/Dialect/NN/Weights.h"
#include "tenon/Dialect/QNN/QNN.h"
#include "tenon/Registry/FusionReport.h"
#include "tenon/Support/Limits.h"
#include "tenon/Support/Origin.h"

#include "mlir/IR/IRMapping.h"

using namespace tenon;

/// An evaluation holds its results beside their sources, so large weights are
/// folded about this much at a time.
constexpr int64_t batchBytes = 64 << 20;
/// The code for a result takes far more memory than a small result does. But
/// each batch also costs a walk of the graph, so their number is bounded.
constexpr size_t batchResults = 2048, maxBatchesByCount = 16;

static int64_t countElements(Value value) {
  return cast<ShapedType>(value.getType()).getNumElements();
}

/// Whether the op's results are static and it reads no symbol.
static bool isStatic(Operation *op) {
  bool hasSymbols = false;
  nn::walkUsedSymbols(op, [&](StringRef) { hasSymbols = true; });
  return !hasSymbols && llvm::all_of(op->getResultTypes(), [](Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return tensor && tensor.hasStaticShape();
  });
}

/// The result of an op that only moves the elements of a splat, or null.
static ElementsAttr foldSplat(Operation *op) {
  if (!isa<nn::ReshapeOp, nn::TransposeOp, nn::BroadcastOp, nn::SliceOp>(op))
    return {};
  auto splat =
      dyn_cast_or_null<SplatElementsAttr>(nn::getConstant(op->getOperand(0)));
  auto type = cast<ShapedType>(op->getResult(0).getType());
  return splat && type.getNumElements() > 0 ? splat.resizeSplat(type)
                                            : ElementsAttr();
}

/// The ops that compute something for a node that reads only constants.
static DenseSet<Operation *> findOpsOfConstantNodes(ModuleOp module) {
  SetVector<Operation *> ops;
  DenseSet<StringRef> otherNodes;
  for (auto function : module.getOps<func::FuncOp>()) {
    for (Operation &op : function.getOps()) {
      if (llvm::all_of(op.getOperands(), [&](Value operand) {
            return ops.contains(operand.getDefiningOp());
          }))
        ops.insert(&op);
      else
        for (const Origin &origin : getOrigins(op.getLoc()))
          otherNodes.insert(origin.name);
    }
  }
  ops.remove_if([&](Operation *op) {
    if (op->getNumResults() == 0 || isa<nn::ExtentsOp>(op) ||
        nn::getConstant(op->getResult(0)))
      return true;
    SmallVector<Origin> origins = getOrigins(op->getLoc());
    return origins.empty() || llvm::any_of(origins, [&](const Origin &origin) {
             return otherNodes.contains(origin.name);
           });
  });
  return {ops.begin(), ops.end()};
}

/// Whether `op` dequantizes weights that a fusion may keep quantized. None does
/// for a convolution of floats.
static bool isQuantizedWeight(Operation *op) {
  return isa<qnn::DequantizeOp>(op) &&
         nn::getShape(op->getResult(0)).size() > 1 &&
         llvm::any_of(op->getUsers(), [](Operation *user) {
           Operation *source = user->getOperand(0).getDefiningOp();
           while (isa_and_present<nn::ReshapeOp, nn::TransposeOp, nn::SliceOp,
                                  nn::GatherOp, nn::ExtendOp, nn::MaxPoolOp>(
               source))
             source = source->getOperand(0).getDefiningOp();
           return !isa<nn::ConvOp>(user) ||
                  isa_and_present<qnn::DequantizeOp>(source);
         });
}

namespace {
class ConstantFolder {
public:
  ConstantFolder(ModuleOp module, ConstantNodes nodes, bool keepQuantized)
      : module(module), nodes(nodes), keepQuantized(keepQuantized) {
    if (nodes != ConstantNodes::Fold)
      nodeOps = findOpsOfConstantNodes(module);
  }

  LogicalResult run(ConstantEvaluator evaluate);

private:
  /// The stored constants that a known value is made from.
  struct Sources {
    int64_t elements = 0;
    /// The largest that has a name, and its size.
    NameLoc name;
    int64_t namedElements = 0;
  };

  void visit(Operation *op);
  SmallVector<Value> findResults() const;
  OwningOpRef<ModuleOp> extract(ArrayRef<Value> results,
                                SmallVectorImpl<ElementsAttr> &arguments) const;
  void replace(Value value, ElementsAttr elements);
  SmallVector<Operation *> getOrderedOps() const;
  LogicalResult fold(ArrayRef<Value> results, ConstantEvaluator evaluate);

  ModuleOp module;
  ConstantNodes nodes;
  bool keepQuantized;
  /// The ops of the nodes to keep or to count.
  DenseSet<Operation *> nodeOps;
  DenseSet<Location> counted;
  /// The ops whose results can be known now, each after its operands, but for
  /// the constants that have replaced some.
  llvm::MapVector<Operation *, Sources> known;
  int64_t storedElements = 0;
};
} // namespace

/// Adds `op` to `known` if it belongs there.
void ConstantFolder::visit(Operation *op) {
  if (!isa<nn::ConstantOp, nn::ExtentsOp, nn::PlainLowering>(op) ||
      op->getNumResults() == 0 ||
      (nodes == ConstantNodes::Keep && nodeOps.contains(op)))
    return;
  Sources sources;
  for (Value operand : op->getOperands()) {
    auto *found = known.find(operand.getDefiningOp());
    if (found == known.end())
      return;
    const Sources &more = found->second;
    sources.elements += more.elements;
    if (more.namedElements > sources.namedElements) {
      sources.name = more.name;
      sources.namedElements = more.namedElements;
    }
  }
  if (!isStatic(op) || (keepQuantized && isQuantizedWeight(op)))
    return;
  int64_t elements = 0;
  for (Value result : op->getResults())
    elements += countElements(result);

  if (op->hasTrait<OpTrait::ConstantLike>()) {
    auto name = dyn_cast<NameLoc>(op->getLoc());
    known[op] = {elements, name, name ? elements : 0};
    storedElements += elements;
    return;
  }
  // A constant that is used twice is stored once, so a chain of ops that each
  // double their input must not count as growing its sources too.
  sources.elements = std::min({sources.elements, elements, storedElements});
  if (elements > limits::foldedElements &&
      elements / limits::foldedGrowth > sources.elements) {
    if (nodeOps.contains(op))
      reportNearMiss(op, constantFoldingName,
                     "its value is far larger than the constants behind it");
    return;
  }
  known[op] = sources;
  if (nodeOps.contains(op) && counted.insert(op->getLoc()).second)
    recordFusion(op, constantFoldingName);
  if (ElementsAttr splat = foldSplat(op))
    replace(op->getResult(0), splat);
}

/// The values that need evaluating because the rest of the graph uses them.
SmallVector<Value> ConstantFolder::findResults() const {
  SmallVector<Value> results;
  for (Operation *op : llvm::make_first_range(known))
    for (Value result : op->getResults())
      if (!isa<nn::ExtentsOp>(op) && !nn::getConstant(result) &&
          llvm::any_of(result.getUsers(),
                       [&](Operation *user) { return !known.contains(user); }))
        results.push_back(result);
  return results;
}

/// The known ops, each after its operands.
SmallVector<Operation *> ConstantFolder::getOrderedOps() const {
  auto ops = llvm::to_vector(llvm::make_first_range(known));
  std::ranges::stable_partition(ops, llvm::IsaPred<nn::ConstantOp>);
  return ops;
}

/// Builds the module that computes `results`. Weights become its arguments, so
/// that the evaluator reads them where they lie.
OwningOpRef<ModuleOp>
ConstantFolder::extract(ArrayRef<Value> results,
                        SmallVectorImpl<ElementsAttr> &arguments) const {
  SmallVector<Operation *> ops = getOrderedOps();
  DenseSet<Operation *> needed;
  for (Value result : results)
    needed.insert(result.getDefiningOp());
  for (Operation *op : llvm::reverse(ops))
    if (needed.contains(op))
      for (Value operand : op->getOperands())
        needed.insert(operand.getDefiningOp());

  Location loc = module->getLoc();
  OwningOpRef<ModuleOp> scratch = ModuleOp::create(loc);
  auto builder = OpBuilder::atBlockEnd(scratch->getBody());
  auto main = func::FuncOp::create(builder, loc, nn::mainFunctionName,
                                   builder.getFunctionType({}, {}));
  Block *body = main.addEntryBlock();
  builder.setInsertionPointToEnd(body);
  IRMapping mapping;
  for (Operation *op : ops) {
    if (!needed.contains(op))
      continue;
    auto constant = dyn_cast<nn::ConstantOp>(op);
    if (!constant || isa<SplatElementsAttr>(constant.getValue())) {
      builder.clone(*op, mapping);
      continue;
    }
    arguments.push_back(constant.getValue());
    mapping.map(op->getResult(0),
                body->addArgument(constant.getType(), op->getLoc()));
  }
  auto exit = func::ReturnOp::create(
      builder, loc,
      llvm::map_to_vector(results, [&](Value v) { return mapping.lookup(v); }));
  main.setType(builder.getFunctionType(body->getArgumentTypes(),
                                       exit.getOperandTypes()));
  return scratch;
}

void ConstantFolder::replace(Value value, ElementsAttr elements) {
  Operation *op = value.getDefiningOp();
  Sources sources = known.lookup(op);
  OpBuilder builder(op);
  Value constant =
      nn::GraphBuilder(builder, sources.name ? sources.name : op->getLoc())
          .constant(elements);
  known[constant.getDefiningOp()] = sources;
  value.replaceAllUsesWith(constant);
}

/// Replaces `results` by their values, and erases what that leaves unused.
LogicalResult ConstantFolder::fold(ArrayRef<Value> results,
                                   ConstantEvaluator evaluate) {
  if (!results.empty()) {
    SmallVector<ElementsAttr> arguments;
    OwningOpRef<ModuleOp> scratch = extract(results, arguments);
    FailureOr<SmallVector<ElementsAttr>> values = evaluate(*scratch, arguments);
    if (failed(values))
      return failure();
    for (auto [result, elements] : llvm::zip_equal(results, *values))
      replace(result, elements);
  }
  DenseSet<Operation *> erased;
  SmallVector<Operation *> ops = getOrderedOps();
  for (Operation *op : llvm::reverse(ops))
    if (op->use_empty()) {
      erased.insert(op);
      op->erase();
    }
  known.remove_if(
      [&](const auto &entry) { return erased.contains(entry.first); });
  return success();
}

LogicalResult ConstantFolder::run(ConstantEvaluator evaluate) {
  // An op in a body or a region might never run, so its errors must wait.
  for (auto function : module.getOps<func::FuncOp>())
    for (Operation &op : function.getOps())
      if (function.isPublic() || !nn::canFail(&op))
        visit(&op);

  SmallVector<Value> batch;
  int64_t bytes = 0;
  SmallVector<Value> results = findResults();
  size_t most = std::max(batchResults, results.size() / maxBatchesByCount);
  for (Value result : results) {
    batch.push_back(result);
    bytes += nn::getByteSize(result.getType()).getConstantTerm();
    if (bytes < batchBytes && batch.size() < most)
      continue;
    if (failed(fold(std::exchange(batch, {}), evaluate)))
      return failure();
    bytes = 0;
    nn::WeightScope::releaseUnused(module);
  }
  if (failed(fold(batch, evaluate)))
    return failure();
  for (auto function : module.getOps<func::FuncOp>()) {
    for (Operation &op : function.getOps())
      nn::sinkConstants(&op);
    hoistWeights(function.getBody());
  }
  return success();
}

LogicalResult tenon::foldConstants(ModuleOp module, ConstantEvaluator evaluate,
                                   ConstantNodes nodes, bool keepQuantized) {
  return ConstantFolder(module, nodes, keepQuantized).run(evaluate);
}
