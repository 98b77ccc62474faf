// Loops whose values may be bundles, or change their rank. What is known of a
// carried value can widen only so often, and each time the loop is built anew.

#include "Branch.h"

#include "tenon/Dialect/NN/NN.h"
#include "tenon/Dialect/NN/TensorExpr.h"
#include "tenon/Support/Origin.h"

using namespace tenon;
using nn::Extent;
using nn::GraphBuilder;
using nn::TensorExpr;

using Values = SmallVector<Value>;

/// A symbol may mean something else in the next iteration.
static bool isStatic(const Extent &extent) { return extent.isStatic(); }

static ShapesByRank getShapes(Value tensor) {
  ShapesByRank shapes;
  for (const RankChoice::Case &each : RankChoice::of(tensor).cases)
    shapes.add(each.shape, isStatic);
  return shapes;
}

namespace {
/// What is known of a carried value at the start of any iteration.
struct Carried {
  /// Whether it travels in the padded form of a RankChoice.
  bool changesRank() const { return shapes.size() > 1; }
  /// Covers `value` too, and says whether the loop must be built anew.
  FailureOr<bool> widen(GraphBuilder &graph, size_t index, Value value);
  /// Has a null value after an error.
  Values split(GraphBuilder &graph, Value value) const;
  /// Consumes the front of `parts`.
  Value assemble(GraphBuilder &graph, ArrayRef<Value> &parts) const;

  ValueKind kind;
  /// Empty for a bundle.
  ShapesByRank shapes;
  /// Of the value that the body gives.
  bool endsOptional = false;
  ShapesByRank endShapes;
};
} // namespace

FailureOr<bool> Carried::widen(GraphBuilder &graph, size_t index, Value value) {
  FailureOr<ValueKind> both =
      joinKinds(graph, index, kind, Bundle::of(value).kind);
  if (failed(both))
    return failure();
  bool isWider = std::exchange(kind, *both) != *both;
  if (kind.isOptional || !isTensor(value)) {
    if (changesRank() || isRankChoice(value))
      return emitNodeError(graph.getLoc())
             << kind.describe() << " whose rank a run decides is not supported";
    return isWider && (kind.isOptional || kind.isSequence);
  }
  ShapesByRank before = shapes;
  for (const auto &[rank, shape] : getShapes(value))
    if (shapes.size() < maxOpenRanks || shapes.contains(rank))
      shapes.add(shape, isStatic);
  return changesRank() && shapes != before;
}

Values Carried::split(GraphBuilder &graph, Value value) const {
  if (!changesRank() && !isRankChoice(value))
    return Bundle::of(value).getParts(graph, kind);
  RankChoice choice = RankChoice::of(value);
  std::string message = "a value that takes more than " +
                        std::to_string(maxOpenRanks) +
                        " ranks in a loop is not supported";
  llvm::erase_if(choice.cases, [&](const RankChoice::Case &each) {
    return !shapes.contains(each.shape.size()) &&
           succeeded(
               graph.require(~TensorExpr(graph, each.test(graph)), message));
  });
  if (choice.cases.empty() ||
      choice.getHighestRank() > shapes.getHighestRank()) {
    emitNodeError(graph.getLoc()) << message;
    return {Value()};
  }
  auto [tensor, rank] = choice.pad(graph, shapes.getHighestRank());
  return changesRank() ? Values{tensor, rank} : Values{tensor};
}

Value Carried::assemble(GraphBuilder &graph, ArrayRef<Value> &parts) const {
  if (!changesRank())
    return Bundle::fromParts(kind, parts).toValue(graph);
  RankChoice::Padded padded{parts.consume_front(), parts.consume_front()};
  return RankChoice::fromPadded(graph, padded, shapes).toValue(graph);
}

/// A result is of the kind that the body gives. Consumes the front of `parts`.
static Value getResult(GraphBuilder &graph, const Carried &carried,
                       bool surelyRuns, ArrayRef<Value> &parts) {
  if (carried.changesRank() && surelyRuns) {
    RankChoice::Padded padded{parts.consume_front(), parts.consume_front()};
    ShapesByRank shapes = carried.endShapes;
    std::erase_if(shapes, [&](const auto &entry) {
      return !carried.shapes.contains(entry.first);
    });
    return RankChoice::fromPadded(graph, padded, shapes).toValue(graph);
  }
  Value value = carried.assemble(graph, parts);
  if (carried.endsOptional || !carried.kind.isOptional)
    return value;
  FailureOr<Bundle> inner = Bundle::of(value).unwrap(
      graph, "the loop did not run, so an optional is still empty");
  return failed(inner) ? Value() : inner->toValue(graph);
}

/// The stack of a value that has one of `shapes` in each iteration. Consumes
/// the front of `parts`: the padded values, and their ranks.
static Value getStack(GraphBuilder &graph, const ShapesByRank &shapes,
                      ArrayRef<Value> &parts) {
  Value padded = parts.consume_front();
  TensorExpr ranks(graph, parts.consume_front());
  // With no iteration, any rank will do.
  TensorExpr rank =
      ranks.pad(0, 0, 1, Extent(std::ssize(shapes.begin()->second))).at(0, 0);
  if (failed(graph.require(ranks.equals(rank),
                           "a scan output must keep its rank")))
    return {};
  ShapesByRank stacks;
  for (auto [size, shape] : shapes) {
    shape.insert(shape.begin(), Extent::invalid());
    stacks[size + 1] = shape;
  }
  return RankChoice::fromPadded(graph, {padded, rank + 1}, stacks)
      .toValue(graph);
}

/// Makes a symbol of each extent of 0. A value that starts empty is there to
/// grow, and a body that reads it would not be valid for the empty one.
static Value hideZeros(GraphBuilder &graph, Value value) {
  nn::Shape shape = value ? nn::getShape(value) : nn::Shape();
  if (!llvm::is_contained(shape, Extent(0)))
    return value;
  std::string name = graph.makeName();
  llvm::replace(shape, Extent(0), Extent::symbol(name));
  graph.createOp<nn::BindOp>(graph.extents({0}),
                             graph.getBuilder().getStrArrayAttr({name}));
  return graph.reshape(value, shape);
}

bool tenon::surelyStartsLoop(Value tripCount, Value condition) {
  return llvm::all_of(std::array{tripCount, condition}, [](Value limit) {
    std::optional<nn::Shape> known =
        limit ? nn::getSymbolicValues(limit) : nn::Shape{1};
    return known && known->size() == 1 && Extent(1).isAtMost(known->front());
  });
}

FailureOr<Values> tenon::buildBundleLoop(GraphBuilder &graph, Value tripCount,
                                         Value condition,
                                         ArrayRef<Value> initial,
                                         nn::LoopBody body) {
  auto getElements = [](Value value) {
    return isRankChoice(value) ? RankChoice::of(value).data : value;
  };
  condition = getElements(condition);
  SmallVector<Carried, 0> carried;
  for (auto [index, value] : llvm::enumerate(initial))
    if (!value || failed(carried.emplace_back(Carried{Bundle::of(value).kind})
                             .widen(graph, index, value)))
      return failure();
  auto split = [&](ArrayRef<Value> values) {
    Values parts;
    for (auto [each, value] : llvm::zip_equal(carried, values))
      parts.append(each.split(graph, value));
    return parts;
  };

  bool hasWidened = false;
  // Empty for a stacked value of one rank.
  SmallVector<ShapesByRank, 0> stacked;
  auto inParts = [&](GraphBuilder &within, Value iteration,
                     ArrayRef<Value> parts) -> FailureOr<nn::LoopStep> {
    Values values = llvm::map_to_vector(carried, [&](const Carried &each) {
      return each.assemble(within, parts);
    });
    FailureOr<nn::LoopStep> step = body(within, iteration, values);
    if (failed(step) || llvm::is_contained(step->carried, Value()))
      return failure();
    if (step->carried.size() != carried.size())
      return emitNodeError(graph.getLoc())
             << "the loop carries " << carried.size()
             << " values, but its body gives " << step->carried.size();
    for (auto [index, each, value] : llvm::enumerate(carried, step->carried)) {
      FailureOr<bool> isWider = each.widen(within, index, value);
      if (failed(isWider))
        return failure();
      hasWidened |= *isWider;
      each.endsOptional = Bundle::of(value).kind.isOptional;
      if (each.changesRank())
        each.endShapes = getShapes(value);
    }
    if (hasWidened)
      return failure();

    nn::LoopStep next{getElements(step->condition), split(step->carried)};
    stacked.assign(step->stacked.size(), {});
    for (auto [shapes, value] : llvm::zip_equal(stacked, step->stacked)) {
      if (!isRankChoice(value)) {
        next.stacked.push_back(value);
        continue;
      }
      shapes = getShapes(value);
      auto [tensor, rank] =
          RankChoice::of(value).pad(within, shapes.getHighestRank());
      next.stacked.append({tensor, rank});
    }
    if (llvm::is_contained(next.carried, Value()))
      return failure();
    return next;
  };

  // What the body says of values that turn out too narrow does not count.
  Attempt latest;
  auto attempt = [&](GraphBuilder &within, Value iteration,
                     ArrayRef<Value> parts) {
    FailureOr<nn::LoopStep> step;
    latest = Attempt::run(within.getBuilder().getContext(), [&] {
      step = inParts(within, iteration, parts);
      return LogicalResult(step);
    });
    return step;
  };
  FailureOr<Values> results;
  do {
    hasWidened = false;
    Values parts = llvm::map_to_vector(
        split(initial), [&](Value part) { return hideZeros(graph, part); });
    results = nn::buildLoop(graph, tripCount, condition, parts, attempt);
  } while (hasWidened && !latest.getError());
  if (failed(latest.commit()) || failed(results))
    return failure();

  ArrayRef<Value> parts = *results;
  Values values;
  for (const Carried &each : carried)
    values.push_back(
        getResult(graph, each, surelyStartsLoop(tripCount, condition), parts));
  for (const ShapesByRank &shapes : stacked)
    values.push_back(shapes.empty() ? parts.consume_front()
                                    : getStack(graph, shapes, parts));
  if (llvm::is_contained(values, Value()))
    return failure();
  return values;
}
