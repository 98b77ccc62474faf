// Builds loops and branches, with each list as the tensors that it is made of.

#include "Loops.h"

#include "Branch.h"
#include "Lists.h"
#include "tenon/Support/Origin.h"
#include "llvm/ADT/ScopeExit.h"

using namespace tenon;
using namespace tenon::tf_frontend;

//===----------------------------------------------------------------------===//
// Invariants
//===----------------------------------------------------------------------===//

constexpr StringLiteral invariantsName = "invariant_inputs";

static SmallVector<int64_t> findInvariants(const SourceNode &loop) {
  auto body = llvm::find_if(loop.subgraphs, [](const SourceGraph &graph) {
    return graph.name == "body";
  });
  if (body == loop.subgraphs.end() ||
      body->inputs.size() != loop.inputs.size() ||
      body->outputs.size() != loop.inputs.size() ||
      loop.outputs.size() > loop.inputs.size())
    return {};

  llvm::StringMap<StringRef> originals;
  for (const SourceNode &node : body->nodes) {
    SmallVector<int64_t> copied = findInvariants(node);
    if (node.opType == "Identity" || node.opType == "IdentityN")
      copied = llvm::to_vector(llvm::seq<int64_t>(std::ssize(node.inputs)));
    for (int64_t i : copied)
      if (i < std::ssize(node.outputs))
        originals[node.outputs[i]] = node.inputs[i];
  }
  SmallVector<int64_t> invariants;
  for (auto [index, output] : llvm::enumerate(body->outputs)) {
    StringRef name = output;
    // The count ends a cycle.
    for (size_t i = 0; i < originals.size() && originals.contains(name); ++i)
      name = originals.lookup(name);
    if (name == body->inputs[index].name)
      invariants.push_back(static_cast<int64_t>(index));
  }
  return invariants;
}

void tf_frontend::markInvariants(MLIRContext &context, SourceNode &loop) {
  SmallVector<int64_t> invariants = findInvariants(loop);
  if (invariants.empty())
    return;
  loop.readAttributes = [read = std::move(loop.readAttributes),
                         list = DenseI64ArrayAttr::get(&context, invariants)](
                            Node::Description &node) {
    node.defaults.set(invariantsName, list);
    return read(node);
  };
}

//===----------------------------------------------------------------------===//
// Lists as parts
//===----------------------------------------------------------------------===//

/// Gives a blank list members of `shape`, which is from inside a body. Extents
/// that are neither static nor `visible` mean nothing here, and stay unknown.
static List seed(const List &list, Shape shape, ArrayRef<Extent> visible = {}) {
  for (Extent &extent : shape)
    if (!extent.isStatic() && !llvm::is_contained(visible, extent))
      extent = -1;
  return List::reserve(list.members.getGraph(), list.members.type(),
                       list.getLength(), shape);
}

static Value takeList(GraphBuilder &graph, ArrayRef<Value> &parts,
                      bool hasRank) {
  return List{
      {graph, parts.consume_front()}, {graph, parts.consume_front()}, hasRank}
      .toValue();
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

namespace {
/// What the body does to a list shows only once it is built. So the loop is
/// built again for each list that turns out to need another role, or a shape.
class WhileBuilder {
public:
  WhileBuilder(Node &node, const Node::Subgraph &test,
               const Node::Subgraph &body,
               function_ref<TensorExpr(TensorExpr)> toCondition)
      : node(node), graph(node.getGraph()), test(test), body(body),
        toCondition(toCondition) {}

  FailureOr<SmallVector<Value>> build(ArrayRef<Value> inputs);

private:
  enum class Role : uint8_t { Invariant, Tensor, Journal, List };
  struct Slot {
    Role role;
    Value initial;
    /// Of a journal, if the body writes to it and the result is used.
    std::optional<ListWrite::Kind> stackedWrites;
    /// Of a list: the shape of the members that the body writes to it.
    std::optional<Shape> memberShape;
    bool hasRank = true, isAlwaysBlank = false;
  };

  Value ask(GraphBuilder &within, ArrayRef<Value> values) const;
  FailureOr<SmallVector<Value>> attempt(Value starts);
  FailureOr<nn::LoopStep> buildStep(GraphBuilder &within,
                                    ArrayRef<Value> parts);
  LogicalResult carryList(Slot &slot, const List &before, const List &after,
                          nn::LoopStep &step);
  LogicalResult stackWrites(Slot &slot, ArrayRef<ListWrite> writes,
                            nn::LoopStep &step);
  LogicalResult startAgain() {
    mustRetry = true;
    return failure();
  }

  Node &node;
  GraphBuilder &graph;
  const Node::Subgraph &test, &body;
  function_ref<TensorExpr(TensorExpr)> toCondition;
  SmallVector<Slot> slots;
  /// Extents that are known outside the loop.
  Shape visible;
  bool mustRetry = false;
};
} // namespace

Value WhileBuilder::ask(GraphBuilder &within, ArrayRef<Value> values) const {
  FailureOr<SmallVector<Value>> answer = test.build(within, values);
  if (failed(answer))
    return {};
  return forEachRank(within, answer->front(), [&](Value plain) -> Value {
    return toCondition({within, plain});
  });
}

LogicalResult WhileBuilder::carryList(Slot &slot, const List &before,
                                      const List &after, nn::LoopStep &step) {
  if (slot.isAlwaysBlank && !slot.memberShape && after.hasRank) {
    slot.memberShape = after.getMemberShape();
    return startAgain();
  }
  List next = before.hasRank && !after.hasRank
                  ? seed(after, before.getMemberShape())
                  : after;
  step.carried.append({next.members, next.isBlank});
  return success();
}

LogicalResult WhileBuilder::stackWrites(Slot &slot, ArrayRef<ListWrite> writes,
                                        nn::LoopStep &step) {
  const ListWrite &first = writes.front();
  SmallVector<Value> items, indices;
  for (const ListWrite &write : writes) {
    // All iterations must stack tensors of one shape.
    if (write.kind != first.kind || !write.items.shape()[0].isStatic()) {
      slot.role = Role::List;
      return startAgain();
    }
    items.push_back(write.items);
    indices.push_back(write.indices);
  }
  slot.stackedWrites = first.kind;
  step.stacked.push_back(concatenate(first.items.getGraph(), items, 0));
  if (first.indices)
    step.stacked.push_back(concatenate(first.items.getGraph(), indices, 0));
  return success();
}

FailureOr<nn::LoopStep> WhileBuilder::buildStep(GraphBuilder &within,
                                                ArrayRef<Value> parts) {
  SmallVector<Value> values;
  for (const Slot &slot : slots)
    values.push_back(slot.role == Role::Invariant ? slot.initial
                     : slot.role == Role::Tensor  ? parts.consume_front()
                     : slot.role == Role::Journal
                         ? startJournal(within)
                         : takeList(within, parts, slot.hasRank));
  auto noteReads = llvm::make_scope_exit([&] {
    for (auto [slot, value] : llvm::zip(slots, values))
      if (slot.role == Role::Journal && wasOpened(value)) {
        slot.role = Role::List;
        mustRetry = true;
      }
  });
  FailureOr<SmallVector<Value>> next = body.build(within, values);
  nn::LoopStep step{failed(next) ? Value() : ask(within, *next)};
  if (!step.condition)
    return failure();

  for (auto [index, slot, value, result] :
       llvm::enumerate(slots, values, *next)) {
    if (slot.role == Role::Tensor) {
      step.carried.push_back(result);
    } else if (slot.role == Role::List) {
      FailureOr<List> before = List::open(within, value),
                      after = List::open(within, result);
      if (failed(before) || failed(after) ||
          failed(carryList(slot, *before, *after, step)))
        return failure();
    } else if (slot.role == Role::Journal) {
      slot.stackedWrites.reset();
      auto writes = readJournal(within, value, result);
      if (!writes) {
        slot.role = Role::List;
        return startAgain();
      }
      if (!writes->empty() && node.isOutputUsed(index) &&
          failed(stackWrites(slot, *writes, step)))
        return failure();
    }
  }
  return step;
}

/// Joins the axis of the iterations with the one after it.
static TensorExpr joinIterations(TensorExpr stack) {
  Shape shape = stack.shape();
  shape[1] = shape[0] * shape[1];
  return stack.reshape(ArrayRef(shape).drop_front());
}

FailureOr<SmallVector<Value>> WhileBuilder::attempt(Value starts) {
  SmallVector<Value> initial;
  for (Slot &slot : slots) {
    if (slot.role == Role::Tensor)
      initial.push_back(slot.initial);
    if (slot.role != Role::List)
      continue;
    FailureOr<List> list = List::open(graph, slot.initial);
    if (failed(list))
      return failure();
    slot.isAlwaysBlank = list->isAlwaysBlank();
    if (slot.memberShape)
      list = seed(*list, *slot.memberShape, visible);
    slot.hasRank = list->hasRank;
    initial.append({list->members, list->isBlank});
  }
  FailureOr<SmallVector<Value>> results =
      buildBundleLoop(graph, Value(), starts, initial,
                      [&](GraphBuilder &within, Value, ArrayRef<Value> parts) {
                        return buildStep(within, parts);
                      });
  if (failed(results))
    return failure();

  ArrayRef<Value> parts = *results, stacks = parts.drop_front(initial.size());
  auto takeStack = [&] {
    return joinIterations({graph, stacks.consume_front()});
  };
  SmallVector<Value> outputs;
  for (const Slot &slot : slots) {
    Value output = slot.initial;
    if (slot.role == Role::Tensor)
      output = parts.consume_front();
    else if (slot.role == Role::List)
      output = takeList(graph, parts, slot.hasRank);
    else if (std::optional<ListWrite::Kind> kind = slot.stackedWrites)
      output =
          writeList(output, {*kind, takeStack(),
                             kind == ListWrite::Kind::Append ? nothing(node)
                                                             : takeStack()});
    if (!outputs.emplace_back(output))
      return failure();
  }
  return outputs;
}

FailureOr<SmallVector<Value>> WhileBuilder::build(ArrayRef<Value> inputs) {
  for (Value input : inputs) {
    // A list of one member, as for a layer's last output, is cheaper to carry.
    slots.push_back({!isList(input)        ? Role::Tensor
                     : hasOneMember(input) ? Role::List
                                           : Role::Journal,
                     input});
    visible.append(nn::getShape(input));
  }
  for (uint64_t index : node.getInts(invariantsName, ArrayRef<int64_t>()))
    if (index < slots.size())
      slots[index].role = Role::Invariant;
  Value starts = ask(graph, inputs);
  if (!starts)
    return failure();
  for (;;) {
    FailureOr<SmallVector<Value>> results = attempt(starts);
    if (!std::exchange(mustRetry, false))
      return results;
  }
}

FailureOr<SmallVector<Value>>
tf_frontend::buildWhile(Node &node,
                        function_ref<TensorExpr(TensorExpr)> toCondition) {
  SmallVector<Value> inputs = node.getInputs();
  const Node::Subgraph *test = node.getSubgraph("cond");
  const Node::Subgraph *body = node.getSubgraph("body");
  if (inputs.empty() || !test || !body)
    return failure();
  if (test->numOutputs != 1 || body->numOutputs != inputs.size())
    return node.error() << "the condition must have 1 output and the body "
                        << inputs.size() << ", but they have "
                        << test->numOutputs << " and " << body->numOutputs;
  return WhileBuilder(node, *test, *body, toCondition).build(inputs);
}

//===----------------------------------------------------------------------===//
// Branches
//===----------------------------------------------------------------------===//

FailureOr<SmallVector<Value>>
tf_frontend::buildListIf(GraphBuilder &graph, Value condition,
                         nn::BranchBody thenBody, nn::BranchBody elseBody) {
  struct Slot {
    bool isList;
    /// From a branch whose list has a rank, for one whose list has none.
    std::optional<Shape> memberShape;
    bool lacksRank = false;
  };
  SmallVector<Slot> slots;
  bool mustRetry = false;
  auto inParts = [&](nn::BranchBody body) {
    return [&, body](GraphBuilder &within) -> FailureOr<SmallVector<Value>> {
      FailureOr<SmallVector<Value>> values = body(within);
      if (failed(values))
        return failure();
      SmallVector<Value> parts;
      for (auto [index, value] : llvm::enumerate(*values)) {
        if (index == slots.size())
          slots.push_back({isList(value)});
        Slot &slot = slots[index];
        if (slot.isList != isList(value))
          return emitNodeError(graph.getLoc())
                 << "result " << index << " is a list in only one branch";
        if (!slot.isList) {
          parts.push_back(value);
          continue;
        }
        FailureOr<List> list = List::open(within, value);
        if (failed(list))
          return failure();
        if (!list->hasRank && slot.memberShape) {
          list = seed(*list, *slot.memberShape);
        } else if (!list->hasRank) {
          slot.lacksRank = true;
        } else if (!slot.memberShape) {
          slot.memberShape = list->getMemberShape();
          mustRetry |= slot.lacksRank;
        }
        parts.append({list->members, list->isBlank});
      }
      if (mustRetry)
        return failure();
      return parts;
    };
  };
  FailureOr<SmallVector<Value>> results;
  do
    results =
        buildBundleIf(graph, condition, inParts(thenBody), inParts(elseBody));
  while (std::exchange(mustRetry, false));
  if (failed(results))
    return failure();

  ArrayRef<Value> parts = *results;
  return llvm::map_to_vector(slots, [&](const Slot &slot) {
    return slot.isList ? takeList(graph, parts, slot.memberShape.has_value())
                       : parts.consume_front();
  });
}
