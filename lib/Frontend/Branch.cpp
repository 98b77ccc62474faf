// Both branches are built first. Then their results are known, and each pair
// takes a form in which an nn.if can give it.

#include "Branch.h"

#include "tenon/Dialect/NN/NN.h"
#include "tenon/Dialect/NN/TensorExpr.h"
#include "tenon/Support/Origin.h"
#include "llvm/ADT/StringSet.h"

using namespace tenon;
using nn::Extent;
using nn::GraphBuilder;
using nn::Shape;
using nn::TensorExpr;

using Values = SmallVector<Value>;

OpenBranch::OpenBranch(OpBuilder &builder) {
  auto module =
      builder.getInsertionBlock()->getParentOp()->getParentOfType<ModuleOp>();
  function = OpBuilder::atBlockEnd(module.getBody())
                 .create<func::FuncOp>(builder.getUnknownLoc(), "open",
                                       builder.getFunctionType({}, {}));
  function.addEntryBlock();
}

/// `first`, and then all functions that those run, each after its caller.
static SmallVector<func::FuncOp> withBodies(ArrayRef<func::FuncOp> first) {
  SmallVector<func::FuncOp> all(first);
  for (size_t i = 0; i < all.size(); ++i)
    for (Operation &op : all[i].front())
      all.append(nn::getBodies(&op));
  return all;
}

OpenBranch::~OpenBranch() {
  for (func::FuncOp each : withBodies(function))
    each.erase();
}

void OpenBranch::moveTo(OpBuilder &builder) {
  builder.getInsertionBlock()->getOperations().splice(
      builder.getInsertionPoint(), getBlock()->getOperations());
}

bool tenon::haveSameKnownValues(Value first, Value second) {
  if (first.getType() != second.getType() || isBundle(first))
    return false;
  std::optional<Shape> values = nn::getSymbolicValues(first);
  return values && values == nn::getSymbolicValues(second);
}

Shape tenon::restateShape(Shape shape, Value condition,
                          ArrayRef<Extent> other) {
  if (auto equation = getEquation(condition))
    for (auto [extent, wanted] : llvm::zip(shape, other))
      if (extent == equation->second && wanted == equation->first)
        extent = wanted;
  return shape;
}

FailureOr<ValueKind> tenon::joinKinds(GraphBuilder &graph, size_t index,
                                      const ValueKind &first,
                                      const ValueKind &second) {
  if (std::optional<ValueKind> both = first.join(second))
    return *both;
  return emitNodeError(graph.getLoc())
         << "result " << index << " must have one type, but is "
         << first.describe() << " on one path and " << second.describe()
         << " on another";
}

namespace {
class Joiner {
public:
  /// Gives one result of the branches from the front of the op's results.
  using Assembler = std::function<Value(ArrayRef<Value> &)>;
  using Pair = std::array<Value, 2>;

  Joiner(GraphBuilder &graph, Value condition, OpenBranch &onTrue,
         OpenBranch &onFalse)
      : graph(graph), condition(condition), branches{&onTrue, &onFalse} {
    for (OpenBranch *branch : branches)
      for (Operation &op : *branch->getBlock())
        localSymbols.insert_range(nn::getBoundSymbols(&op));
  }

  /// Null after an error.
  Assembler add(size_t index, Pair values);
  FailureOr<Values> build();

private:
  bool isOuter(const Extent &extent) const {
    bool isLocal = false;
    extent.walkSymbols(
        [&](StringRef name) { isLocal |= localSymbols.contains(name); });
    return !isLocal;
  }
  /// Has each branch give the op the values that `make` builds in it.
  void pass(function_ref<Values(size_t side)> make);
  /// The outer tensor that a branch's result merely reshapes, or else the
  /// result.
  Value getSource(size_t side, Value value) const;
  Assembler addRanks(Pair values);
  Assembler addChoices(Pair values);

  GraphBuilder &graph;
  Value condition;
  std::array<OpenBranch *, 2> branches;
  std::array<Values, 2> parts;
  llvm::StringSet<> localSymbols;
};
} // namespace

void Joiner::pass(function_ref<Values(size_t)> make) {
  OpBuilder::InsertionGuard guard(graph.getBuilder());
  for (size_t side : {0, 1}) {
    graph.getBuilder().setInsertionPointToEnd(branches[side]->getBlock());
    parts[side].append(make(side));
  }
}

Value Joiner::getSource(size_t side, Value value) const {
  auto reshape = value.getDefiningOp<nn::ReshapeOp>();
  bool isView = reshape && reshape->getBlock() == branches[side]->getBlock() &&
                llvm::all_of(nn::getShape(value), [&](const Extent &extent) {
                  return isOuter(extent);
                });
  return isView ? reshape.getInput() : value;
}

/// For plain tensors of two ranks, which the op's own condition tells apart.
Joiner::Assembler Joiner::addRanks(Pair values) {
  RankChoice choice;
  for (size_t side : {0, 1})
    choice.cases.push_back(
        {{{condition, side == 0}}, nn::getShape(values[side])});
  // PyTorch's `squeeze` needs no branch.
  if (getSource(0, values[0]) == getSource(1, values[1])) {
    choice.data = getSource(0, values[0]);
    return [this, choice](ArrayRef<Value> &) { return choice.toValue(graph); };
  }
  pass([&](size_t side) {
    return Values{RankChoice::of(values[side])
                      .pad(graph, choice.getHighestRank())
                      .tensor};
  });
  return [this, choice](ArrayRef<Value> &results) mutable {
    choice.data = results.consume_front();
    Shape padded = nn::getShape(choice.data);
    for (RankChoice::Case &each : choice.cases)
      for (auto [extent, found] : llvm::zip(each.shape, padded))
        if (!isOuter(extent))
          extent = found;
    return choice.toValue(graph);
  };
}

Joiner::Assembler Joiner::addChoices(Pair values) {
  ShapesByRank shapes;
  for (Value value : values)
    for (const RankChoice::Case &each : RankChoice::of(value).cases)
      shapes.add(each.shape,
                 [&](const Extent &extent) { return isOuter(extent); });
  pass([&](size_t side) {
    auto [tensor, rank] =
        RankChoice::of(values[side]).pad(graph, shapes.getHighestRank());
    return Values{tensor, rank};
  });
  return [this, shapes](ArrayRef<Value> &results) {
    RankChoice::Padded padded{results.consume_front(), results.consume_front()};
    return RankChoice::fromPadded(graph, padded, shapes).toValue(graph);
  };
}

Joiner::Assembler Joiner::add(size_t index, Pair values) {
  if (values[0] == values[1])
    return [values](ArrayRef<Value> &) { return values[0]; };
  if (haveSameKnownValues(values[0], values[1]))
    return [this, type = values[0].getType(),
            known = *nn::getSymbolicValues(values[0])](ArrayRef<Value> &) {
      return graph.cast(graph.reshape(graph.extents(known), nn::getShape(type)),
                        getElementTypeOrSelf(type));
    };

  FailureOr<ValueKind> kind = joinKinds(
      graph, index, Bundle::of(values[0]).kind, Bundle::of(values[1]).kind);
  if (failed(kind))
    return nullptr;
  if (llvm::any_of(values, isRankChoice)) {
    if (llvm::all_of(values, isTensor))
      return addChoices(values);
    emitNodeError(graph.getLoc())
        << kind->describe() << " whose rank a run decides is not supported";
    return nullptr;
  }
  if (llvm::none_of(values, isBundle)) {
    if (!kind->tensor.hasRank())
      return addRanks(values);
    pass([&](size_t side) {
      Shape shape = nn::getShape(values[side]);
      if (side == 0)
        shape = restateShape(shape, condition, nn::getShape(values[1]));
      return Values{graph.reshape(values[side], shape)};
    });
    return [](ArrayRef<Value> &results) { return results.consume_front(); };
  }
  pass([&](size_t side) {
    return Bundle::of(values[side]).getParts(graph, *kind);
  });
  return [this, kind = *kind](ArrayRef<Value> &results) {
    return Bundle::fromParts(kind, results).toValue(graph);
  };
}

FailureOr<Values> Joiner::build() {
  auto isIdle = [](OpenBranch *branch) {
    return llvm::all_of(llvm::make_pointer_range(*branch->getBlock()),
                        wouldOpBeTriviallyDead);
  };
  if (parts[0].empty() && llvm::all_of(branches, isIdle))
    return Values();
  auto take = [&](size_t side) {
    return [this, side](GraphBuilder &within) -> FailureOr<Values> {
      branches[side]->moveTo(within.getBuilder());
      return parts[side];
    };
  };
  FailureOr<Values> results = nn::buildIf(graph, condition, take(0), take(1));
  if (failed(results))
    return failure();
  // A body must come after the function that holds its op.
  Operation *op = &*std::prev(graph.getBuilder().getInsertionPoint());
  for (func::FuncOp body : withBodies(nn::getBodies(op)))
    body->moveBefore(body->getBlock(), body->getBlock()->end());
  return results;
}

FailureOr<Values> tenon::joinBranches(GraphBuilder &graph, Value condition,
                                      OpenBranch &onTrue, OpenBranch &onFalse) {
  if (onTrue.results.size() != onFalse.results.size())
    return emitNodeError(graph.getLoc())
           << "the branches must have as many results as each other, but have "
           << onTrue.results.size() << " and " << onFalse.results.size();
  Joiner joiner(graph, condition, onTrue, onFalse);
  SmallVector<Joiner::Assembler> assemblers;
  for (auto [index, first, second] :
       llvm::enumerate(onTrue.results, onFalse.results))
    if (!first || !second ||
        !assemblers.emplace_back(joiner.add(index, {first, second})))
      return failure();
  FailureOr<Values> results = joiner.build();
  if (failed(results))
    return failure();
  ArrayRef<Value> parts = *results;
  Values values;
  for (Joiner::Assembler &assemble : assemblers)
    if (!values.emplace_back(assemble(parts)))
      return failure();
  return values;
}

LogicalResult tenon::requireOrFail(OpBuilder &builder, Fact fact,
                                   const Attempt &failure) {
  GraphBuilder graph(builder, failure.getError()->loc);
  return graph.require(RankChoice::Case{{fact}}.test(graph),
                       failure.getError()->getCause());
}

/// A branch whose ops reject their operands becomes an error at run time.
static FailureOr<Values> buildBranches(GraphBuilder &graph, Value condition,
                                       std::array<nn::BranchBody, 2> bodies,
                                       bool warns) {
  condition = graph.reshape(condition, {});
  if (!condition)
    return failure();
  OpBuilder &builder = graph.getBuilder();
  std::array<OpenBranch, 2> branches{OpenBranch(builder), OpenBranch(builder)};
  std::array<Attempt, 2> attempts;
  for (size_t side : {0, 1}) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToEnd(branches[side].getBlock());
    attempts[side] = Attempt::run(builder.getContext(), [&] {
      ErrorSource source(builder.getContext(), ErrorSource::Parser);
      FailureOr<Values> results = bodies[side](graph);
      branches[side].results = results.value_or(Values());
      return LogicalResult(results);
    });
  }

  for (size_t side : {0, 1}) {
    const Attempt &other = attempts[1 - side];
    if (!attempts[side].hasSucceeded || !other.rejectsOperands())
      continue;
    if (warns)
      other.warn();
    if (failed(attempts[side].commit()) ||
        failed(requireOrFail(builder, {condition, side == 0}, other)))
      return failure();
    branches[side].moveTo(builder);
    return branches[side].results;
  }
  // Of two errors, one says enough, unless the other is of another kind.
  bool isBuilt = succeeded(attempts[0].commit());
  if (!attempts[1].rejectsOperands())
    isBuilt &= succeeded(attempts[1].commit());
  if (!isBuilt)
    return failure();
  return joinBranches(graph, condition, branches[0], branches[1]);
}

FailureOr<Values> tenon::buildBundleIf(GraphBuilder &graph, Value condition,
                                       nn::BranchBody thenBody,
                                       nn::BranchBody elseBody) {
  return buildBranches(graph, condition, {thenBody, elseBody}, /*warns=*/true);
}

/// Builds `body` on `index` if `tests[index]` holds, and else on a later one.
/// The index after the tests holds if none of them does.
static Value buildCases(GraphBuilder &graph, ArrayRef<Value> tests,
                        function_ref<Value(size_t)> body, size_t index = 0) {
  if (index == tests.size())
    return body(index);
  auto asResults = [](Value value) {
    return value ? FailureOr<Values>(Values{value}) : FailureOr<Values>();
  };
  auto first = [&](GraphBuilder &) { return asResults(body(index)); };
  auto rest = [&](GraphBuilder &) {
    return asResults(buildCases(graph, tests, body, index + 1));
  };
  FailureOr<Values> results =
      buildBranches(graph, tests[index], {first, rest}, /*warns=*/false);
  return failed(results) ? Value() : results->front();
}

Value tenon::buildSwitch(GraphBuilder &graph, Value scalar,
                         ArrayRef<int64_t> numbers, const Twine &message,
                         function_ref<Value(int64_t)> body) {
  Values tests;
  TensorExpr any(graph, graph.scalar(0, graph.getBuilder().getI1Type()));
  for (int64_t number : numbers)
    any = any |
          tests.emplace_back(TensorExpr(graph, scalar).equals(Extent(number)));
  if (failed(graph.require(any, message)))
    return {};
  return buildCases(graph, ArrayRef(tests).drop_back(),
                    [&](size_t index) { return body(numbers[index]); });
}

Value tenon::forEachRank(GraphBuilder &graph, Value value,
                         function_ref<Value(Value)> body) {
  if (!isRankChoice(value))
    return value ? body(value) : value;
  RankChoice choice = RankChoice::of(value);
  Values tests;
  for (const RankChoice::Case &each : ArrayRef(choice.cases).drop_back())
    tests.push_back(each.test(graph));
  return buildCases(graph, tests, [&](size_t index) {
    Value tensor = graph.reshape(choice.data, choice.cases[index].shape);
    return tensor ? body(tensor) : tensor;
  });
}
