// Name resolution and topological order for a source graph.

#include "GraphIndex.h"

#include "tenon/Support/Origin.h"
#include "tenon/Support/Suggest.h"

using namespace tenon;

GraphIndex::Tensor *GraphIndex::find(StringRef name) {
  auto found = tensors.find(name);
  return found == tensors.end() ? nullptr : &found->second;
}

Location GraphIndex::getLoc(MLIRContext &context, const SourceNode &node,
                            StringRef prefix,
                            std::optional<Location> standsFor) {
  if (standsFor)
    return *standsFor;
  auto qualify = [&](StringRef name) {
    return StringAttr::get(&context, prefix + name).strref();
  };
  Origin origin{qualify(node.name), node.opType};
  for (StringRef output : node.outputs)
    if (!output.empty())
      origin.outputs.push_back(qualify(output));
  return getNodeLoc(&context, origin);
}

std::string GraphIndex::describeSource(const Tensor &tensor) const {
  if (tensor.node)
    return describeNode(getLoc(*tensor.node));
  return tensor.input ? "an input" : "a constant";
}

LogicalResult GraphIndex::define(StringRef name, const Tensor &tensor) {
  Location loc = getTensorLoc(&context, name);
  if (name.empty())
    return emitError(loc) << describeSource(tensor) << " has no name";
  auto [entry, isNew] = tensors.try_emplace(name, tensor);
  if (!isNew)
    return emitError(loc) << "tensor '" << name << "' is defined twice: by "
                          << describeSource(entry->second) << " and by "
                          << describeSource(tensor);
  return success();
}

LogicalResult GraphIndex::defineTensors() {
  for (const DeclaredTensor &input : graph.inputs)
    if (failed(define(input.name, {.input = &input})))
      return failure();
  for (const SourceConstant &constant : graph.constants)
    if (failed(define(constant.name, {.constant = &constant})))
      return failure();
  for (const SourceNode &node : graph.nodes)
    for (StringRef output : node.outputs)
      if (!output.empty() && failed(define(output, {.node = &node})))
        return failure();
  return success();
}

// The stack is explicit because a chain of nodes may be of any length.
LogicalResult GraphIndex::visit(const SourceNode &root,
                                std::vector<const SourceNode *> &order) {
  struct Frame {
    const SourceNode *node;
    size_t next = 0;
  };
  std::vector<Frame> stack;
  auto enter = [&](const SourceNode *node) {
    if (states.lookup(node) != State::Unseen)
      return;
    states[node] = State::Open;
    stack.push_back({node});
  };

  enter(&root);
  while (!stack.empty()) {
    const SourceNode &node = *stack.back().node;
    size_t next = stack.back().next++;
    size_t numInputs = node.inputs.size();
    if (next == numInputs + node.captures.size()) {
      states[&node] = State::Done;
      order.push_back(&node);
      stack.pop_back();
      continue;
    }
    StringRef name =
        next < numInputs ? node.inputs[next] : node.captures[next - numInputs];
    if (name.empty())
      continue;
    Tensor *tensor = find(name);
    if (!tensor)
      return emitNodeError(getLoc(node))
             << "it reads '" << name << "', which nothing defines";
    tensor->isUsed = true;
    if (!tensor->node)
      continue;
    if (states.lookup(tensor->node) == State::Open) {
      InFlightDiagnostic error = emitNodeError(getLoc(*tensor->node));
      error << "the graph has a cycle: '" << tensor->node->name << "'";
      for (const Frame &frame : llvm::reverse(stack)) {
        error << " -> '" << frame.node->name << "'";
        if (frame.node == tensor->node)
          break;
      }
      return error;
    }
    enter(tensor->node);
  }
  return success();
}

FailureOr<std::vector<const SourceNode *>>
GraphIndex::schedule(ArrayRef<StringRef> outputs,
                     function_ref<bool(const SourceNode &)> mustRun) {
  std::vector<const SourceNode *> needed;
  for (StringRef name : outputs) {
    Tensor *tensor = find(name);
    if (!tensor) {
      std::vector<std::string> names;
      for (StringRef known : tensors.keys())
        names.push_back(known.str());
      llvm::sort(names);
      return emitError(getTensorLoc(&context, name))
             << "the output '" << name << "' is not a tensor of the model"
             << suggest(name, names);
    }
    tensor->isUsed = tensor->isOutput = true;
    if (tensor->node && failed(visit(*tensor->node, needed)))
      return failure();
  }
  for (const SourceNode &node : graph.nodes)
    if (!states.contains(&node) && mustRun(node) && failed(visit(node, needed)))
      return failure();

  // The file's own order is the one that users know, and often the one that
  // needs the least memory, so visit the same nodes again in that order.
  llvm::sort(needed);
  // A check goes first, since it may guard a node that would fail too.
  std::vector<const SourceNode *> checks;
  for (StringRef name : graph.checks)
    if (const Tensor *tensor = find(name); tensor && tensor->node)
      checks.push_back(tensor->node);
  llvm::sort(checks);
  needed.insert(needed.begin(), checks.begin(), checks.end());
  states.clear();
  std::vector<const SourceNode *> order;
  for (const SourceNode *node : needed)
    if (failed(visit(*node, order)))
      return failure();
  return order;
}
