// A marker's operands are the data and the conditions of each case in turn. Its
// attributes have a type and the truth of those conditions for each case.

#include "RankChoice.h"

#include "mlir/IR/BuiltinOps.h"
#include "tenon/Dialect/NN/Algorithms.h"
#include "tenon/Dialect/NN/NN.h"

using namespace tenon;
using nn::Extent;
using nn::GraphBuilder;
using nn::Shape;
using nn::TensorExpr;

constexpr StringLiteral casesAttrName = "cases", truthsAttrName = "truths";

static Value skipReshapes(Value value) {
  while (auto reshape = value.getDefiningOp<nn::ReshapeOp>())
    value = reshape.getInput();
  return value;
}

std::optional<std::pair<Extent, Extent>> tenon::getEquation(Value condition) {
  auto equal = skipReshapes(condition).getDefiningOp<nn::EqualOp>();
  if (!equal)
    return std::nullopt;
  std::optional<Shape> lhs = nn::getSymbolicValues(equal.getLhs());
  std::optional<Shape> rhs = nn::getSymbolicValues(equal.getRhs());
  if (!lhs || !rhs || lhs->size() != 1 || rhs->size() != 1)
    return std::nullopt;
  if (lhs->front().isStatic())
    std::swap(lhs, rhs);
  return std::pair(lhs->front(), rhs->front());
}

bool tenon::isSameCondition(Value first, Value second) {
  if (skipReshapes(first) == skipReshapes(second))
    return true;
  auto equation = getEquation(first);
  return equation && equation == getEquation(second);
}

void ShapesByRank::add(Shape shape, function_ref<bool(const Extent &)> keeps) {
  Shape &known = try_emplace(shape.size(), shape).first->second;
  for (auto [extent, other] : llvm::zip_equal(known, shape))
    if (extent != other || !keeps(extent))
      extent = Extent::invalid();
}

Value RankChoice::Case::test(GraphBuilder &graph) const {
  TensorExpr all(graph, graph.scalar(1, graph.getBuilder().getI1Type()));
  for (auto [index, fact] : llvm::enumerate(facts)) {
    TensorExpr condition(graph, fact.condition);
    if (!fact.holds)
      condition = ~condition;
    all = index ? all & condition : condition;
  }
  return all;
}

bool tenon::isRankChoice(Value value) {
  auto marker = value ? value.getDefiningOp<UnrealizedConversionCastOp>()
                      : UnrealizedConversionCastOp();
  return marker && marker->hasAttr(casesAttrName);
}

RankChoice RankChoice::of(Value value) {
  if (!isRankChoice(value))
    return {value, {Case{{}, nn::getShape(value)}}};
  Operation *marker = value.getDefiningOp();
  RankChoice choice{marker->getOperand(0)};
  unsigned next = 1;
  for (auto [type, truths] :
       llvm::zip_equal(marker->getAttrOfType<ArrayAttr>(casesAttrName),
                       marker->getAttrOfType<ArrayAttr>(truthsAttrName))) {
    Case &added = choice.cases.emplace_back();
    added.shape = nn::getShape(cast<TypeAttr>(type).getValue());
    for (bool holds : cast<DenseBoolArrayAttr>(truths).asArrayRef())
      added.facts.push_back({marker->getOperand(next++), holds});
  }
  return choice;
}

Value RankChoice::toValue(GraphBuilder &graph) const {
  if (!data || cases.size() == 1)
    return data ? graph.reshape(data, cases.front().shape) : data;
  OpBuilder &builder = graph.getBuilder();
  Type element = getElementTypeOrSelf(data);
  SmallVector<Value> operands{data};
  SmallVector<Type> types;
  SmallVector<Attribute> truths;
  for (const auto &[facts, shape] : cases) {
    types.push_back(nn::getTensorType(shape, element));
    truths.push_back(builder.getDenseBoolArrayAttr(
        llvm::map_to_vector(facts, [](Fact fact) { return fact.holds; })));
    for (Fact fact : facts)
      operands.push_back(fact.condition);
  }
  if (llvm::is_contained(operands, Value()))
    return {};
  auto marker = builder.create<UnrealizedConversionCastOp>(
      graph.getLoc(), builder.getNoneType(), operands);
  marker->setAttr(casesAttrName, builder.getTypeArrayAttr(types));
  marker->setAttr(truthsAttrName, builder.getArrayAttr(truths));
  // This lets Bundle::of describe it.
  marker->setAttr("tensor", TypeAttr::get(UnrankedTensorType::get(element)));
  return marker.getResult(0);
}

size_t RankChoice::getHighestRank() const {
  size_t rank = 0;
  for (const Case &each : cases)
    rank = std::max(rank, each.shape.size());
  return rank;
}

RankChoice::Padded RankChoice::pad(GraphBuilder &graph, size_t rank) const {
  SmallVector<Value> tests;
  for (const Case &each : ArrayRef(cases).drop_back())
    tests.push_back(each.test(graph));
  // One extent of the case that holds.
  auto pick = [&](function_ref<Extent(const Shape &)> read) -> Value {
    auto get = [&](const Case &each) {
      return graph.reshape(graph.extents(read(each.shape)), {});
    };
    Value picked = get(cases.back());
    for (auto [each, test] : llvm::zip(cases, tests))
      if (read(each.shape) != read(cases.back().shape))
        picked = graph.create<nn::SelectOp>(test, get(each), picked);
    return picked;
  };
  Shape shape;
  for (size_t axis = 0; axis < rank; ++axis) {
    FailureOr<Shape> extent = graph.toExtents(pick([&](const Shape &from) {
      return axis < from.size() ? from[axis] : Extent(1);
    }));
    if (failed(extent))
      return {};
    shape.push_back(extent->front());
  }
  return {graph.reshape(data, shape),
          pick([](const Shape &from) { return Extent(std::ssize(from)); })};
}

RankChoice RankChoice::fromPadded(GraphBuilder &graph, const Padded &padded,
                                  const ShapesByRank &shapes) {
  RankChoice choice{padded.tensor};
  if (!padded.tensor || !padded.rank)
    return {};
  Shape found = nn::getShape(padded.tensor);
  SmallVector<Fact, 2> facts;
  for (auto [rank, shape] : shapes) {
    for (auto [extent, other] : llvm::zip(shape, found))
      if (!extent.isValid())
        extent = other;
    if (!facts.empty())
      facts.back().holds = false;
    if (rank != shapes.getHighestRank())
      facts.push_back(
          {TensorExpr(graph, padded.rank).equals(Extent(std::ssize(shape)))});
    choice.cases.push_back({facts, shape});
  }
  return choice;
}

/// With a case for each rank, which knows nothing of its extents but in the
/// lowest and the highest.
static Value dropUnitAxesByRank(GraphBuilder &graph, Value tensor,
                                const Shape &most, const Shape &fewest) {
  TensorExpr extents(graph, graph.extents(most));
  TensorExpr isOne = extents.equals(1).toInt64();
  FailureOr<Shape> padded =
      graph.toExtents(extents.gather(0, argsort(isOne, 0)));
  if (failed(padded))
    return {};
  ShapesByRank shapes;
  for (size_t rank = fewest.size() + 1; rank < most.size(); ++rank)
    shapes[rank] = Shape(rank, Extent::invalid());
  shapes[fewest.size()] = fewest;
  shapes[most.size()] = most;
  Value rank = Extent(std::ssize(most)) - isOne.reduce("sum", {0});
  return RankChoice::fromPadded(graph, {graph.reshape(tensor, *padded), rank},
                                shapes)
      .toValue(graph);
}

Value tenon::dropUnitAxes(GraphBuilder &graph, Value tensor) {
  Shape most, fewest, open;
  for (const Extent &extent : nn::getShape(tensor)) {
    if (extent == 1)
      continue;
    most.push_back(extent);
    if (extent.isStatic() || Extent(2).isAtMost(extent))
      fewest.push_back(extent);
    else if (!llvm::is_contained(open, extent))
      open.push_back(extent);
  }
  // A case for each set of axes keeps all that is known of the extents, while
  // those sets are few.
  if (open.size() > llvm::Log2_64(maxOpenRanks))
    return dropUnitAxesByRank(graph, tensor, most, fewest);
  RankChoice choice{tensor, {RankChoice::Case{{}, most}}};
  for (const Extent &extent : open) {
    Value isOne = TensorExpr::of(graph, extent, graph.getBuilder().getI64Type())
                      .equals(1);
    for (size_t i = 0, count = choice.cases.size(); i < count; ++i) {
      RankChoice::Case kept = choice.cases[i];
      kept.facts.push_back({isOne, false});
      choice.cases[i].facts.push_back({isOne, true});
      llvm::erase(choice.cases[i].shape, extent);
      choice.cases.push_back(std::move(kept));
    }
  }
  return choice.toValue(graph);
}
