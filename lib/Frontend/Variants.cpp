// Splits, prunes and joins the variants of a graph.

#include "Variants.h"

#include "tenon/Support/Origin.h"

using namespace tenon;
using nn::GraphBuilder;

/// How many variants one node may be built in. This covers an op of two inputs
/// of any open rank. More than `maxOpenRanks` are joined after the node, which
/// merges those of one rank, so the work is linear in the number of nodes.
constexpr size_t maxVariants = 128;

/// A join turns the extents and known values in which two variants differ into
/// run-time ones. So it waits for this many nodes, among which one often makes
/// them agree, or shows that a variant is not valid.
constexpr size_t patience = 32;

size_t Variants::Variant::countLeaves() const {
  return isSplit() ? sides[0]->countLeaves() + sides[1]->countLeaves() : 1;
}

bool Variants::Variant::any(function_ref<bool(const Variant &)> test) const {
  return test(*this) ||
         (isSplit() && (sides[0]->any(test) || sides[1]->any(test)));
}

static SmallVector<GraphIndex::Tensor *> getOperands(GraphIndex &index,
                                                     const SourceNode &node) {
  return llvm::map_to_vector(
      llvm::concat<const StringRef>(node.inputs, node.captures),
      [&](StringRef name) { return index.find(name); });
}

Variants::Variants(OpBuilder &builder, GraphIndex &index,
                   ArrayRef<const SourceNode *> nodes, const Variants *outer)
    : builder(builder), start(builder.saveInsertionPoint()), index(index),
      outer(outer) {
  for (const SourceNode *node : nodes)
    for (Tensor *tensor : getOperands(index, *node))
      if (tensor)
        ++tensor->readsLeft;
}

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

void Variants::moveTo(Variant &variant) {
  if (variant.branch)
    builder.setInsertionPointToEnd(variant.branch->getBlock());
  else
    builder.restoreInsertionPoint(start);
}

Value Variants::getValue(const Variant &variant, Tensor *tensor) const {
  for (const Variant *at = &variant; at->parent; at = at->parent)
    if (Value value = at->values.lookup(tensor))
      return value;
  return tensor->value;
}

void Variants::setValue(Variant &variant, Tensor *tensor, Value value) {
  (variant.parent ? variant.values[tensor] : tensor->value) = value;
}

bool Variants::hasValue(Tensor *tensor) const {
  return tensor->value || root.any([&](const Variant &variant) {
    return variant.values.contains(tensor);
  });
}

std::optional<bool> Variants::evaluate(const Variant &variant,
                                       Value condition) const {
  if (std::optional<nn::Shape> known = nn::getSymbolicValues(condition))
    return known->front() != 0;
  for (const Variant *at = &variant; at; at = at->parent)
    for (const Fact &fact : llvm::reverse(at->facts))
      if (isSameCondition(fact.condition, condition))
        return fact.holds;
  return outer ? outer->evaluate(*outer->current, condition) : std::nullopt;
}

RankChoice Variants::getCases(const Variant &variant, Value value) const {
  RankChoice choice = RankChoice::of(value);
  llvm::erase_if(choice.cases, [&](const RankChoice::Case &each) {
    return llvm::any_of(each.facts, [&](const Fact &fact) {
      return evaluate(variant, fact.condition) == !fact.holds;
    });
  });
  for (RankChoice::Case &each : choice.cases)
    llvm::erase_if(each.facts, [&](const Fact &fact) {
      return evaluate(variant, fact.condition).has_value();
    });
  return choice;
}

Value Variants::narrow(Variant &variant, Value value) {
  if (!isRankChoice(value))
    return value;
  moveTo(variant);
  GraphBuilder graph(builder, value.getLoc());
  return getCases(variant, value).toValue(graph);
}

SmallVector<Value> Variants::findOpenConditions(const Variant &variant,
                                                const Step &step) const {
  SmallVector<Value> conditions;
  // A subgraph splits on its captures by itself.
  for (Tensor *tensor :
       ArrayRef(step.operands).take_front(step.node.inputs.size())) {
    Value value = tensor ? getValue(variant, tensor) : Value();
    if (!isRankChoice(value))
      continue;
    for (const RankChoice::Case &each : getCases(variant, value).cases)
      for (const Fact &fact : each.facts)
        conditions.push_back(fact.condition);
  }
  return conditions;
}

//===----------------------------------------------------------------------===//
// Adding nodes
//===----------------------------------------------------------------------===//

static std::string describeLimit() {
  return joinText("the ranks of its inputs combine in more than ", maxVariants,
                  " ways, and only some are compiled");
}

LogicalResult Variants::add(const SourceNode &node, NodeBuilder build) {
  OpBuilder::InsertionGuard guard(builder);
  Step step{node, build, getOperands(index, node),
            maxVariants - root.countLeaves()};
  LogicalResult added = addTo(root, step);
  for (Tensor *tensor : step.operands)
    if (tensor)
      --tensor->readsLeft;
  if (step.hasAssumed) {
    Location loc = index.getLoc(node);
    emitWarning(loc) << describeNode(loc) << ": " << describeLimit()
                     << "; --input-shape can rule out the others";
  }
  if (failed(added))
    return failure();
  if (failed(joinReady(root))) {
    root.sides = {};
    return failure();
  }
  return root.countLeaves() > maxOpenRanks ? join(root) : success();
}

LogicalResult Variants::addTo(Variant &variant, Step &step) {
  if (llvm::any_of(step.operands, [&](Tensor *tensor) {
        return tensor && !getValue(variant, tensor);
      }))
    return addToSides(variant, step);
  SmallVector<Value> open = findOpenConditions(variant, step);
  if (open.empty())
    return buildIn(variant, step);

  if (variant.isSplit()) {
    bool isRelated = variant.any([&](const Variant &inner) {
      return inner.isSplit() && llvm::any_of(open, [&](Value condition) {
               return isSameCondition(condition, inner.condition);
             });
    });
    if (isRelated || holdsKnownValues(variant))
      return addToSides(variant, step);
    // Splits that have nothing to do with each other would multiply.
    if (failed(join(variant)))
      return failure();
  }
  if (step.splitsLeft == 0)
    return failed(assume(variant, open.front(), step)) ? failure()
                                                       : addTo(variant, step);
  --step.splitsLeft;
  split(variant, open.front());
  return addToSides(variant, step);
}

LogicalResult Variants::buildIn(Variant &variant, Step &step) {
  SmallVector<Value> operands;
  for (Tensor *tensor : step.operands) {
    operands.push_back(tensor ? narrow(variant, getValue(variant, tensor))
                              : Value());
    if (tensor && !operands.back())
      return failure();
  }
  moveTo(variant);
  current = &variant;
  FailureOr<SmallVector<Value>> outputs = step.build(operands);
  current = &root;
  if (failed(outputs))
    return failure();
  for (auto [name, value] : llvm::zip_equal(step.node.outputs, *outputs))
    if (value)
      setValue(variant, index.find(name), value);
  return success();
}

void Variants::split(Variant &variant, Value condition) {
  variant.condition = condition;
  variant.length = 0;
  for (size_t side : {0, 1}) {
    auto &added = variant.sides[side] = std::make_unique<Variant>();
    added->parent = &variant;
    moveTo(variant);
    added->branch.emplace(builder);
    added->facts.push_back({condition, side == 0});
  }
}

/// Decides `condition` as the variant's own was, since tensors that meet in one
/// node tend to have one rank.
LogicalResult Variants::assume(Variant &variant, Value condition, Step &step) {
  step.hasAssumed = true;
  Fact fact{condition, variant.facts.empty() || variant.facts.back().holds};
  variant.facts.push_back(fact);
  moveTo(variant);
  GraphBuilder graph(builder, index.getLoc(step.node));
  return graph.require(RankChoice::Case{{fact}}.test(graph), describeLimit());
}

LogicalResult Variants::addToSides(Variant &variant, Step &step) {
  ++variant.length;
  std::array<Attempt, 2> attempts;
  for (size_t side : {0, 1})
    attempts[side] = Attempt::run(builder.getContext(), [&] {
      return addTo(*variant.sides[side], step);
    });
  if (attempts[0].hasSucceeded && attempts[1].hasSucceeded)
    return success(succeeded(attempts[0].commit()) &&
                   succeeded(attempts[1].commit()));
  // The side that is left, or else the one whose error says more.
  size_t side = attempts[1].hasSucceeded || (attempts[0].rejectsOperands() &&
                                             !attempts[1].rejectsOperands());
  const Attempt &failure = attempts[1 - side];
  if (!attempts[side].hasSucceeded || !failure.getError()) {
    variant.sides = {};
    (void)attempts[side].commit();
    return mlir::failure();
  }
  if (!failure.rejectsOperands())
    failure.warn();
  moveTo(variant);
  if (failed(requireOrFail(builder, {variant.condition, side == 0}, failure)))
    return mlir::failure();
  keepSide(variant, side);
  return attempts[side].commit();
}

void Variants::keepSide(Variant &variant, size_t side) {
  std::unique_ptr<Variant> kept = std::move(variant.sides[side]);
  moveTo(variant);
  kept->branch->moveTo(builder);
  for (auto [tensor, value] : kept->values)
    setValue(variant, tensor, value);
  variant.facts.append(kept->facts);
  variant.condition = kept->condition;
  variant.length = kept->length;
  variant.sides = std::move(kept->sides);
  for (auto &inner : variant.sides)
    if (inner)
      inner->parent = &variant;
}

//===----------------------------------------------------------------------===//
// Joining
//===----------------------------------------------------------------------===//

/// Whether the compiler knows more of `value` than an nn.if would pass on.
static bool isKnown(Value value) {
  return isBundle(value) ? Bundle::of(value).isList
                         : nn::getSymbolicValues(value).has_value();
}

bool Variants::holdsKnownValues(const Variant &variant) const {
  return variant.any([&](const Variant &inner) {
    return &inner != &variant &&
           llvm::any_of(inner.values, [](const auto &entry) {
             return entry.first->readsLeft && isKnown(entry.second);
           });
  });
}

bool Variants::isReadyToJoin(const Variant &variant) const {
  const auto &[onTrue, onFalse] = variant.sides;
  if (onTrue->isSplit() || onFalse->isSplit())
    return false;
  bool mayWait = variant.length < patience;
  return llvm::all_of(onTrue->values, [&](const auto &entry) {
    auto [tensor, first] = entry;
    if (!tensor->readsLeft)
      return true;
    Value second = onFalse->values.lookup(tensor);
    if (first == second || haveSameKnownValues(first, second))
      return true;
    if (isRankChoice(first) || isRankChoice(second) ||
        (mayWait && (isKnown(first) || isKnown(second))))
      return false;
    if (isBundle(first) || isBundle(second))
      return Bundle::of(first).kind == Bundle::of(second).kind || !mayWait;
    nn::Shape shape = nn::getShape(first), other = nn::getShape(second);
    // Waiting inside another split would let the variants multiply.
    return mayWait && !variant.parent
               ? restateShape(shape, variant.condition, other) == other
               : shape.size() == other.size();
  });
}

LogicalResult Variants::joinReady(Variant &variant) {
  if (!variant.isSplit())
    return success();
  for (auto &side : variant.sides) {
    if (failed(joinReady(*side)))
      return failure();
    side->values.remove_if(
        [](const auto &entry) { return !entry.first->isLive(); });
  }
  return isReadyToJoin(variant) ? join(variant) : success();
}

LogicalResult Variants::join(Variant &variant) {
  if (!variant.isSplit())
    return success();
  auto sides = std::move(variant.sides);
  if (failed(join(*sides[0])) || failed(join(*sides[1])))
    return failure();
  SmallVector<Tensor *> live;
  for (auto [tensor, value] : sides[0]->values)
    if (tensor->isLive())
      live.push_back(tensor);
  for (auto &side : sides)
    for (Tensor *tensor : live)
      side->branch->results.push_back(
          narrow(*side, side->values.lookup(tensor)));

  moveTo(variant);
  GraphBuilder graph(builder, variant.condition.getLoc());
  FailureOr<SmallVector<Value>> results = joinBranches(
      graph, variant.condition, *sides[0]->branch, *sides[1]->branch);
  if (failed(results))
    return failure();
  for (auto [tensor, value] : llvm::zip_equal(live, *results))
    setValue(variant, tensor, value);
  return success();
}

LogicalResult Variants::finish(ArrayRef<StringRef> outputs) {
  OpBuilder::InsertionGuard guard(builder);
  if (failed(join(root)))
    return failure();
  for (StringRef name : outputs)
    if (Value &value = index.find(name)->value) {
      value = narrow(root, value);
      if (!value)
        return failure();
    }
  return success();
}
