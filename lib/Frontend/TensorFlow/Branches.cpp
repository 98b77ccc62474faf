// Finds the conditionals that Switch and Merge nodes spell out.
//
// A Switch gives its input at only one of its outputs, and all that depends on
// the other one does not run. So each tensor exists under some guards, and a
// Merge joins two tensors whose guards contradict each other.

#include "Branches.h"

#include "tenon/Dialect/NN/NN.h"
#include "tenon/Support/Limits.h"
#include "tenon/Support/Origin.h"

#include <set>

using namespace tenon;
using namespace tenon::tf_frontend;

namespace {
/// A condition's tensor, and the value that it must have.
using Guard = std::pair<StringRef, bool>;
using Guards = std::set<Guard>;

class BranchFinder {
public:
  BranchFinder(SourceGraph &graph, FlowFacts &facts)
      : graph(graph), facts(facts) {}

  void run();

private:
  StringRef findOrigin(StringRef tensor, bool throughSwitches) const;
  void visit(StringRef name);
  Guards rewriteMerge(SourceNode &merge);
  SourceGraph extract(StringRef tensor, const Guard &guard, SourceNode &merge);

  SourceGraph &graph;
  FlowFacts &facts;
  /// By the name of each output, and by the node's own.
  llvm::StringMap<SourceNode *> producers;
  llvm::StringMap<Guards> tensorGuards, nodeGuards;
  /// How deep the conditionals inside each Merge nest.
  llvm::DenseMap<const SourceNode *, int> depths;
};
} // namespace

StringRef BranchFinder::findOrigin(StringRef tensor,
                                   bool throughSwitches) const {
  // The count ends a cycle.
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const SourceNode *node = producers.lookup(tensor);
    if (!node || node->inputs.empty() || facts.fed.contains(tensor))
      break;
    if (node->opType != "Identity" &&
        node->opType != "PlaceholderWithDefault" &&
        !(throughSwitches && node->opType == "Switch"))
      break;
    tensor = node->inputs.front();
  }
  return tensor;
}

SourceGraph BranchFinder::extract(StringRef tensor, const Guard &guard,
                                  SourceNode &merge) {
  SourceGraph branch{graph.format,
                     guard.second ? "then_branch" : "else_branch"};
  branch.outputs = {tensor};
  // What the branch needs from outside runs before the Merge, whatever the
  // condition.
  SmallVector<StringRef> outside;
  branch.checks = facts.findChecks(tensor, [&](StringRef name) {
    bool isInside = tensorGuards[name].contains(guard);
    if (!isInside)
      outside.push_back(name);
    return isInside;
  });
  facts.dataInputs[merge.name].append(outside);
  if (!branch.checks.empty())
    facts.checks.insert(merge.name);

  llvm::SetVector<StringRef> tensors;
  llvm::SetVector<const SourceNode *> nodes;
  tensors.insert(tensor);
  tensors.insert_range(branch.checks);
  for (size_t i = 0; i < tensors.size(); ++i) {
    StringRef name = tensors[i];
    const SourceNode *node = producers.lookup(name);
    if (node && node != &merge && tensorGuards[name].contains(guard)) {
      nodes.insert(node);
      tensors.insert_range(node->inputs);
      tensors.insert_range(node->captures);
    } else if (!llvm::is_contained(merge.captures, name)) {
      merge.captures.push_back(name);
    }
  }
  for (const SourceNode *node : llvm::reverse(nodes)) {
    int depth = std::max(depths.lookup(&merge), depths.lookup(node) + 1);
    depths[&merge] = depth;
    if (depth <= limits::switchNesting)
      branch.nodes.push_back(*node);
  }
  return branch;
}

Guards BranchFinder::rewriteMerge(SourceNode &merge) {
  if (merge.inputs.size() != 2)
    return {};
  std::array<StringRef, 2> sides{merge.inputs[0], merge.inputs[1]};
  Guards first = tensorGuards[sides[0]], second = tensorGuards[sides[1]];
  auto found = llvm::find_if(first, [&](const Guard &guard) {
    Guard opposite{guard.first, !guard.second};
    return second.contains(opposite) && !second.contains(guard) &&
           !first.contains(opposite);
  });
  if (found == first.end())
    return {};
  auto [condition, firstIsTrue] = *found;
  if (firstIsTrue)
    std::swap(sides[0], sides[1]);

  if (auto flag = facts.flags.find(findOrigin(condition, true));
      flag != facts.flags.end()) {
    merge.opType = "Identity";
    merge.inputs = {sides[flag->second]};
    facts.dataInputs[merge.name] = merge.inputs;
  } else {
    merge.inputs = {condition};
    facts.dataInputs[merge.name] = merge.inputs;
    std::vector<SourceGraph> branches;
    for (bool side : {true, false})
      branches.push_back(extract(sides[side], {condition, side}, merge));
    merge.subgraphs = std::move(branches);
    if (depths.lookup(&merge) > limits::switchNesting) {
      merge.subgraphs.clear();
      merge.readAttributes = [](Node::Description &) -> Result<> {
        return Failure("conditionals nest more than ", limits::switchNesting,
                       " deep");
      };
    }
  }
  std::erase_if(first,
                [&](const Guard &guard) { return !second.contains(guard); });
  return first;
}

/// `name` is that of a node, a constant or an input.
void BranchFinder::visit(StringRef name) {
  SourceNode *node = producers.lookup(name);
  Guards guards;
  if (node && node->opType == "Merge")
    guards = rewriteMerge(*node);
  else if (node)
    for (StringRef input : node->inputs)
      guards.merge(Guards(tensorGuards[input]));
  for (StringRef before : facts.controlInputs.lookup(name))
    guards.merge(Guards(nodeGuards[before]));
  nodeGuards[name] = guards;
  for (auto [index, output] :
       llvm::enumerate(node ? ArrayRef(node->outputs) : ArrayRef(name))) {
    if (facts.fed.contains(output))
      continue;
    tensorGuards[output] = guards;
    if (node && node->opType == "Switch" && node->inputs.size() == 2)
      tensorGuards[output].emplace(findOrigin(node->inputs[1], false), index);
  }
}

void BranchFinder::run() {
  // The stack is explicit because a chain of nodes may be of any length. The
  // flag says that what the node depends on has been visited.
  std::vector<std::pair<StringRef, bool>> stack;
  for (SourceNode &node : graph.nodes)
    if (node.opType == "Merge")
      stack.emplace_back(node.name, false);
  if (stack.empty())
    return;
  graph.listsBranches = true;
  for (SourceNode &node : graph.nodes)
    for (StringRef output : node.outputs)
      producers[output] = &node;

  llvm::StringSet<> seen;
  while (!stack.empty()) {
    auto [name, isReady] = stack.back();
    stack.pop_back();
    if (isReady)
      visit(name);
    if (!seen.insert(name).second)
      continue;
    stack.emplace_back(name, true);
    for (StringRef before : facts.controlInputs.lookup(name))
      stack.emplace_back(before, false);
    if (const SourceNode *node = producers.lookup(name))
      for (StringRef input : node->inputs)
        stack.emplace_back(input.split(':').first, false);
  }
}

void tf_frontend::recoverBranches(SourceGraph &graph, FlowFacts &facts) {
  BranchFinder(graph, facts).run();
}

LogicalResult tf_frontend::checkCopies(ModuleOp module) {
  DenseMap<Location, Block *> places;
  WalkResult result = module.walk([&](Operation *op) -> WalkResult {
    if (!isa<nn::CustomOp, nn::DrawOp>(op) ||
        places.try_emplace(op->getLoc(), op->getBlock()).first->second ==
            op->getBlock())
      return WalkResult::advance();
    return emitNodeError(op) << "it must run once, but several Merge or "
                                "LoopCond nodes need it, which "
                                "is not supported; freeze the graph with "
                                "lower_control_flow=False";
  });
  return failure(result.wasInterrupted());
}
