// The bodies of branches and loops, and the attributes of nodes that are
// graphs.
//
// A body is a function of the module. Its last arguments are its captures,
// which stand for the last operands of the op that runs it.

#include "Scope.h"

#include "tenon/Dialect/NN/ControlFlow.h"
#include "tenon/Support/Origin.h"

using namespace tenon;

void Scope::noteSubgraphs(func::FuncOp graph) {
  // The first gate does not check bodies, and the IR may be handwritten.
  for (Operation &op : graph.getOps())
    for (func::FuncOp body : nn::getBodies(&op))
      if (body && body.getName() != nn::mainFunctionName &&
          body.getBody().hasOneBlock() &&
          body.getNumArguments() >= nn::getCaptures(&op).size() &&
          parents.try_emplace(body, &op).second)
        noteSubgraphs(body);
}

SmallVector<func::FuncOp, 2> Scope::getSubgraphs(Operation *op) {
  SmallVector<func::FuncOp, 2> bodies = nn::getBodies(op);
  llvm::erase_if(bodies,
                 [&](func::FuncOp body) { return parents.lookup(body) != op; });
  return bodies;
}

void Scope::dropSubgraphs(Operation *op) {
  for (func::FuncOp body : getSubgraphs(op)) {
    for (Operation &inner : body.getOps())
      dropSubgraphs(&inner);
    parents.erase(body);
    subgraphs.forget(body);
    dropped.insert(body);
  }
}

func::FuncOp Scope::findSubgraph(TenonSubgraph handle) {
  auto subgraph = cast_or_null<func::FuncOp>(subgraphs.find(handle));
  if (!subgraph)
    refuse("a subgraph that is null or has been erased was used");
  return subgraph;
}

StringRef Scope::getSubgraphName(TenonSubgraph handle) {
  func::FuncOp subgraph = findSubgraph(handle);
  if (!subgraph)
    return "";
  auto branch = dyn_cast<nn::IfOp>(parents.lookup(subgraph));
  return !branch                                        ? "body"
         : branch.getThenBranch() == subgraph.getName() ? "then_branch"
                                                        : "else_branch";
}

SmallVector<Value> Scope::getSubgraphPorts(int32_t which,
                                           TenonSubgraph handle) {
  func::FuncOp subgraph = findSubgraph(handle);
  if (!subgraph)
    return {};
  if (which == TENON_SUBGRAPH_OUTPUTS)
    return subgraph.front().getTerminator()->getOperands();
  size_t captureCount = nn::getCaptures(parents.lookup(subgraph)).size();
  ValueRange arguments = subgraph.getArguments();
  return which == TENON_SUBGRAPH_INPUTS ? arguments.drop_back(captureCount)
                                        : arguments.take_back(captureCount);
}

Value Scope::getOuterValue(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  Operation *parent =
      argument ? parents.lookup(argument.getOwner()->getParentOp()) : nullptr;
  if (!parent)
    return {};
  OperandRange captures = nn::getCaptures(parent);
  size_t fromEnd =
      argument.getOwner()->getNumArguments() - argument.getArgNumber();
  return fromEnd <= captures.size() ? captures[captures.size() - fromEnd]
                                    : Value();
}

StringRef Scope::getValueName(Value value) {
  if (Value outer = getOuterValue(value))
    return getValueName(outer);
  // A body's input has the location of its loop, which names the loop's output.
  bool isBodyInput = isa<BlockArgument>(value) &&
                     parents.contains(value.getParentBlock()->getParentOp());
  return isBodyInput ? "" : getTensorName(value);
}

Value Scope::captureInto(Block *block, Value value) {
  if (value.getParentBlock() == block || value.getDefiningOp<nn::ConstantOp>())
    return bringInto(block, value);
  Operation *parent = parents.lookup(block->getParentOp());
  if (!parent) {
    refuse("a subgraph can capture only a value of a graph around it");
    return {};
  }
  if (value = captureInto(parent->getBlock(), value); !value)
    return {};
  if (!llvm::is_contained(nn::getCaptures(parent), value)) {
    parent->insertOperands(parent->getNumOperands(), value);
    for (func::FuncOp body : getSubgraphs(parent))
      check(succeeded(body.insertArgument(
          body.getNumArguments(), value.getType(), {}, value.getLoc())));
  }
  OperandRange captures = nn::getCaptures(parent);
  return block->getArguments().take_back(
      captures.size())[llvm::find(captures, value) - captures.begin()];
}

TenonValue Scope::capture(TenonSubgraph handle, TenonValue outer) {
  func::FuncOp subgraph = findSubgraph(handle);
  Value value = findValue(outer);
  if (!beginEdit("capture a value"))
    return 0;
  value = captureInto(&subgraph.front(), value);
  return failed ? 0 : values.add(value);
}

const TenonValue *Scope::inlineSubgraph(const char *name,
                                        const TenonValue *inputs,
                                        size_t inputCount,
                                        size_t *outputCount) {
  SmallVector<Value> arguments;
  for (TenonValue input : ArrayRef(inputs, inputCount))
    arguments.push_back(findValue(input));
  if (!allow("inline a node's subgraph", TENON_NODE_PARSER))
    return nullptr;
  const Node::Subgraph *subgraph = node->getSubgraph(name);
  if (!check(subgraph))
    return nullptr;
  FailureOr<SmallVector<Value>> outputs =
      subgraph->build(node->getGraph(), arguments);
  if (!check(succeeded(outputs)))
    return nullptr;
  SmallVector<TenonValue> handles;
  for (Value output : *outputs)
    handles.push_back(adopt(output));
  return keep<TenonValue>(handles, outputCount);
}
