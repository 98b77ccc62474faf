// Groups the ops that a back end has claimed into partitions, in its layouts.

#include "Planning.h"
#include "mlir/IR/IRMapping.h"
#include "tenon/Registry/Backend.h"
#include "tenon/Registry/Registry.h"
#include "tenon/Support/Origin.h"

#include <deque>

namespace tenon::plan {
#define GEN_PASS_DEF_FORMPARTITIONS
#include "tenon/Transforms/Planning/Passes.h.inc"
} // namespace tenon::plan

using namespace tenon;
using namespace tenon::plan;

namespace {
class Partitioner {
public:
  Partitioner(Block &graph, const Registry &registry)
      : graph(graph), registry(registry), kernels(graph) {}

  LogicalResult run(bool fuse);

private:
  struct Group {
    const Backend *backend;
    SmallVector<Operation *> ops;
  };
  /// A tensor of the graph, in one layout.
  using Stored = std::pair<Value, LayoutAttr>;

  /// Null if there is none.
  FailureOr<Group *> findGroupToJoin(Operation *op, const Backend &backend);
  FailureOr<LayoutAttr> check(FailureOr<Layout> layout, Operation *op,
                              Value tensor);
  /// Gives what `build` makes before `user`, and says why that is on the CPU.
  Value convert(Operation *user, Location loc, StringRef device,
                function_ref<Value(nn::GraphBuilder &)> build);
  LogicalResult wrap(const Group &group);

  Block &graph;
  const Registry &registry;
  KernelBuilder kernels;
  std::deque<Group> groups;
  DenseMap<Operation *, Group *> groupOf;
  DenseMap<Stored, Value> stored;
};
} // namespace

FailureOr<Partitioner::Group *>
Partitioner::findGroupToJoin(Operation *op, const Backend &backend) {
  constexpr Group *none = nullptr;
  // A partition runs where its last op was, and effects must keep their order.
  if (!isMemoryEffectFree(op) || op->use_empty())
    return none;
  Group *group = groupOf.lookup(*op->user_begin());
  if (!group || group->backend != &backend ||
      llvm::any_of(op->getUsers(), [&](Operation *user) {
        return groupOf.lookup(user) != group;
      }))
    return none;
  if (backend.partitions && backend.partitions->joins)
    for (Operation *user : op->getUsers()) {
      FailureOr<bool> joins = backend.partitions->joins(op, user);
      if (failed(joins))
        return failure();
      if (!*joins)
        return none;
    }
  return group;
}

FailureOr<LayoutAttr> Partitioner::check(FailureOr<Layout> given, Operation *op,
                                         Value tensor) {
  if (failed(given))
    return failure();
  Layout &layout = *given;
  size_t rank = nn::getShape(tensor).size();
  if (layout.order.empty())
    llvm::append_range(layout.order, llvm::seq<int64_t>(rank));
  auto fail = [&] { return emitNodeError(op) << getDevice(op) << ": "; };
  if (layout.order.size() != rank)
    return fail() << "a layout has " << layout.order.size()
                  << " axes, but its tensor has " << rank;
  auto checked =
      LayoutAttr::getChecked(fail, op->getContext(), ArrayRef(layout.order),
                             ArrayRef(layout.tiled), ArrayRef(layout.tiles));
  if (!checked)
    return failure();
  return checked;
}

Value Partitioner::convert(Operation *user, Location loc, StringRef device,
                           function_ref<Value(nn::GraphBuilder &)> build) {
  OpBuilder builder(user);
  nn::GraphBuilder converter(builder, loc);
  Operation *before = user->getPrevNode();
  Value result = build(converter);
  for (Operation *op = user->getPrevNode(); op != before;
       op = op->getPrevNode())
    if (needsKernel(op))
      op->setAttr(reasonAttrName,
                  builder.getStringAttr("it converts a layout of " + device));
  return result;
}

LogicalResult Partitioner::wrap(const Group &group) {
  Backend::Partitions rules =
      group.backend->partitions.value_or(Backend::Partitions());
  StringRef device = group.backend->name;
  Operation *last = group.ops.back();
  auto isInside = [&](Value value) {
    return groupOf.lookup(value.getDefiningOp()) == &group;
  };

  // The body takes one argument for each layout in which it reads a tensor.
  auto body = std::make_unique<Block>();
  auto builder = OpBuilder(last->getContext());
  builder.setInsertionPointToEnd(body.get());
  SmallVector<Value> inputs;
  SmallVector<LayoutAttr> layouts;
  DenseMap<Stored, Value> inner;
  SmallVector<std::pair<OpOperand *, Value>> replacements;
  for (Operation *op : group.ops)
    for (OpOperand &use : op->getOpOperands()) {
      Value tensor = use.get();
      if (isInside(tensor))
        continue;
      if (ElementsAttr constant = nn::getConstant(tensor)) {
        Value &copy = inner[{tensor, nullptr}];
        nn::GraphBuilder constants(builder, tensor.getLoc());
        if (auto type = cast<RankedTensorType>(tensor.getType()); !copy)
          copy = constants.constant(
              type == constant.getType()
                  ? constant
                  : nn::makeElements(type, nn::getBytes(constant)));
        replacements.emplace_back(&use, copy);
        continue;
      }
      FailureOr<LayoutAttr> layout =
          check(rules.getOperandLayout ? rules.getOperandLayout(use) : Layout(),
                op, tensor);
      if (failed(layout))
        return failure();
      Value &argument = inner[{tensor, *layout}];
      if (!argument) {
        Value &input = stored[{tensor, *layout}];
        if (!input)
          input = convert(last, op->getLoc(), device, [&](auto &converter) {
            return layout->pack(converter, tensor);
          });
        if (!input)
          return failure();
        argument = body->addArgument(tensor.getType(), tensor.getLoc());
        inputs.push_back(input);
        layouts.push_back(*layout);
      }
      replacements.emplace_back(&use, argument);
    }
  SmallVector<Type> types;
  for (OpResult result : last->getResults()) {
    FailureOr<LayoutAttr> layout =
        check(rules.getResultLayout ? rules.getResultLayout(result) : Layout(),
              last, result);
    if (failed(layout))
      return failure();
    layouts.push_back(*layout);
    types.push_back(layout->getStoredType(result.getType()));
  }

  KernelOp kernel = kernels.create(group.ops, types, inputs);
  kernel.setPartitionAttr(PartitionAttr::get(last->getContext(), layouts));
  for (auto [result, own, layout] :
       llvm::zip_equal(last->getResults(), kernel.getResults(),
                       ArrayRef(layouts).drop_front(inputs.size()))) {
    if (result.use_empty())
      continue;
    // The host waits for a download, so it comes as late as it can.
    Operation *first =
        *llvm::min_element(result.getUsers(), [](Operation *a, Operation *b) {
          return a->isBeforeInBlock(b);
        });
    Value logical =
        convert(first, last->getLoc(), device, [&](auto &converter) {
          return layout.unpack(converter, own, result.getType());
        });
    if (!logical)
      return failure();
    result.replaceAllUsesWith(logical);
    stored[{logical, layout}] = own;
  }
  for (auto [use, value] : replacements)
    use->set(value);
  for (Operation *op : group.ops)
    op->moveBefore(body.get(), body->end());
  YieldOp::create(builder, kernel.getLoc(), last->getResults());
  kernel.getRegion().push_back(body.release());
  return success();
}

LogicalResult Partitioner::run(bool fuse) {
  eraseUnusedOps(graph);
  for (Operation &op : llvm::reverse(graph)) {
    const auto *row = registry.backends.find(getDevice(&op));
    if (!needsKernel(&op) || !row || !row->entry.partitions)
      continue;
    if (failed(requireKnownShapes(&op)))
      return failure();
    FailureOr<Group *> joined =
        fuse ? findGroupToJoin(&op, row->entry) : nullptr;
    if (failed(joined))
      return failure();
    Group *group = *joined ? *joined : &groups.emplace_back(&row->entry);
    group->ops.push_back(&op);
    groupOf[&op] = group;
  }
  for (Group &group : llvm::reverse(groups)) {
    std::ranges::reverse(group.ops);
    if (failed(wrap(group)))
      return failure();
  }
  eraseUnusedOps(graph);
  return success();
}

namespace {
struct FormPartitions : plan::impl::FormPartitionsBase<FormPartitions> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &dialects) const override {
    Base::getDependentDialects(dialects);
    Registry::addDependency(dialects);
  }

  void runOnOperation() override {
    if (failed(forEachGraph(getOperation(), [&](Block &graph) {
          return Partitioner(graph, Registry::get(&getContext())).run(fuse);
        })))
      signalPassFailure();
  }
};
} // namespace
