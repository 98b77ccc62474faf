// Finds the loops that Enter, Exit and NextIteration nodes spell out.
//
// A loop's nodes are a frame: all that lies between its Enter and Exit nodes.
// A Merge picks each variable from its Enter or its NextIteration. The frame's
// LoopCond then has a Switch pass it to the body or to its Exit.

#include "Frames.h"

#include "Branches.h"
#include "GraphScope.h"
#include "Loops.h"
#include "llvm/ADT/SetVector.h"

#include <deque>
#include <map>

using namespace tenon;
using namespace tenon::tf_frontend;

void tf_frontend::dropIdleNodes(MLIRContext &context, SourceGraph &graph) {
  // A faulty graph stays whole, and is reported if it is imported.
  ScopedDiagnosticHandler silence(&context,
                                  [](Diagnostic &) { return success(); });
  OpBuilder builder(&context);
  ImportRequest request;
  GraphScope scope(builder, graph, request);
  if (failed(scope.getIndex().defineTensors()))
    return;
  auto needed = scope.schedule(graph.outputs);
  if (failed(needed))
    return;
  DenseSet<const SourceNode *> kept(llvm::from_range, *needed);
  std::vector<SourceNode> nodes;
  for (SourceNode &node : graph.nodes)
    if (kept.contains(&node))
      nodes.push_back(std::move(node));
  graph.nodes = std::move(nodes);
}

namespace {
struct Frame {
  Frame *parent = nullptr;
  StringRef name;
  int depth = 0;
  /// Its nodes and constants, and then the loops within it.
  SourceGraph graph;
  /// The names of its Enter and Exit nodes, which are in its parent.
  llvm::SetVector<StringRef> enters, exits;
};

class LoopFinder {
public:
  LoopFinder(MLIRContext &context, FlowFacts &facts, llvm::StringSaver &strings)
      : context(context), facts(facts), strings(strings) {}

  void run(SourceGraph &graph);

private:
  /// Gives the frame of the node's outputs.
  Frame *place(StringRef name, Frame *frame);
  void findFrames(const SourceGraph &graph);
  /// Fills in `loop`, and gives the result that each Exit stands for.
  Result<SmallVector<size_t>> buildLoop(Frame &frame, SourceNode &loop);
  SourceGraph extract(const Frame &frame, StringRef name,
                      std::vector<StringRef> outputs) const;
  void closeFrame(Frame &frame);
  void setInputs(SourceNode &node, StringRef opType,
                 ArrayRef<StringRef> inputs);

  MLIRContext &context;
  FlowFacts &facts;
  llvm::StringSaver &strings;
  /// The graph itself is the first. Each comes after its parent.
  std::deque<Frame> frames{1};
  std::map<std::pair<Frame *, StringRef>, Frame *> children;
  /// By the name of a node or constant.
  llvm::StringMap<Frame *> homes;
  llvm::StringMap<StringRef> opTypes;
  /// The tensor that each Exit passes on.
  llvm::StringMap<StringRef> results;
};
} // namespace

static StringRef getNodeName(StringRef tensor) {
  return tensor.split(':').first;
}

Frame *LoopFinder::place(StringRef name, Frame *frame) {
  StringRef op = opTypes.lookup(name);
  if (op == "Exit" && frame->parent) {
    frame->exits.insert(name);
    return homes[name] = frame->parent;
  }
  homes[name] = frame;
  if (op != "Enter")
    return frame;
  StringRef frameName = facts.frameNames.lookup(name);
  Frame *&child = children[{frame, frameName}];
  if (!child)
    child = &frames.emplace_back(frame, frameName, frame->depth + 1);
  child->enters.insert(name);
  return child;
}

/// All inputs of a node are in one frame, so the first path to it tells which.
void LoopFinder::findFrames(const SourceGraph &graph) {
  llvm::StringMap<SmallVector<StringRef>> readers;
  std::vector<std::pair<StringRef, Frame *>> queue;
  auto add = [&](StringRef name) {
    SmallVector<StringRef> before = facts.dataInputs.lookup(name);
    before.append(facts.controlInputs.lookup(name));
    for (StringRef tensor : before)
      readers[getNodeName(tensor)].push_back(name);
    if (before.empty())
      queue.emplace_back(name, &frames.front());
  };
  for (const DeclaredTensor &input : graph.inputs)
    queue.emplace_back(input.name, &frames.front());
  for (const SourceConstant &constant : graph.constants)
    add(constant.name);
  for (const SourceNode &node : graph.nodes) {
    opTypes[node.name] = node.opType;
    add(node.name);
  }
  for (size_t i = 0; i < queue.size(); ++i) {
    auto [name, frame] = queue[i];
    if (homes.contains(name))
      continue;
    frame = place(name, frame);
    for (StringRef reader : readers.lookup(name))
      queue.emplace_back(reader, frame);
  }
}

void LoopFinder::setInputs(SourceNode &node, StringRef opType,
                           ArrayRef<StringRef> inputs) {
  node.opType = opType;
  facts.dataInputs[node.name] = node.inputs = SmallVector<StringRef>(inputs);
  node.readAttributes = [](Node::Description &) { return Result<>(); };
}

SourceGraph LoopFinder::extract(const Frame &frame, StringRef name,
                                std::vector<StringRef> outputs) const {
  SourceGraph part = frame.graph;
  part.name = name;
  part.outputs = std::move(outputs);
  part.checks = facts.findChecks(part.outputs, [&](StringRef tensor) {
    return homes.lookup(getNodeName(tensor)) == &frame;
  });
  dropIdleNodes(context, part);
  return part;
}

Result<SmallVector<size_t>> LoopFinder::buildLoop(Frame &frame,
                                                  SourceNode &loop) {
  if (frame.depth > limits::switchNesting)
    return Failure("loops nest more than ", limits::switchNesting, " deep");
  SourceGraph &graph = frame.graph;
  auto isCondition = [](const SourceNode &node) {
    return node.opType == "LoopCond" && node.inputs.size() == 1;
  };
  if (llvm::count_if(graph.nodes, isCondition) != 1)
    return Failure("the frame '", frame.name.str(), "' must have one LoopCond");
  const SourceNode &found = *llvm::find_if(graph.nodes, isCondition);
  StringRef condition = loop.name = found.name;
  loop.version = found.version;

  std::vector<StringRef> next;
  // The position of each variable, by the name that the frame knows it by.
  llvm::StringMap<size_t> variables;
  auto addVariable = [&](StringRef name, StringRef first, StringRef later) {
    graph.inputs.push_back({name});
    loop.inputs.push_back(first);
    next.push_back(later);
    variables[name] = next.size() - 1;
  };
  std::erase_if(graph.nodes, [&](const SourceNode &node) {
    if (node.opType != "Merge" || node.inputs.size() != 2)
      return false;
    StringRef first = node.inputs[0], later = node.inputs[1];
    if (!frame.enters.contains(first))
      std::swap(first, later);
    if (!frame.enters.contains(first) ||
        opTypes.lookup(later) != "NextIteration")
      return false;
    addVariable(node.name, first, later);
    facts.dataInputs.erase(node.name);
    return true;
  });
  for (StringRef name : frame.enters)
    addVariable(name, name, name);

  llvm::StringMap<size_t> switches;
  for (SourceNode &node : graph.nodes) {
    if (node.opType == "NextIteration" || node.name == condition)
      setInputs(node, "Identity", node.inputs);
    if (node.opType != "Switch" || node.inputs.size() != 2 ||
        node.inputs[1] != condition)
      continue;
    StringRef data = node.inputs[0];
    if (variables.contains(data))
      switches[node.name] = variables[data];
    setInputs(node, "IdentityN", {data, data});
  }
  SmallVector<size_t> positions;
  for (StringRef name : frame.exits) {
    SmallVector<StringRef> inputs = facts.dataInputs.lookup(name);
    if (inputs.size() != 1 || !switches.contains(inputs[0]))
      return Failure("the Exit '", name.str(),
                     "' must read the Switch of a loop variable");
    positions.push_back(switches[inputs[0]]);
  }

  recoverBranches(graph, facts);
  // The condition and the body share the nodes, and each runs only its own.
  graph.listsBranches = true;
  loop.subgraphs.push_back(extract(frame, "cond", {condition}));
  loop.subgraphs.push_back(extract(frame, "body", std::move(next)));
  return positions;
}

void LoopFinder::closeFrame(Frame &frame) {
  SourceNode loop;
  Result<SmallVector<size_t>> positions = buildLoop(frame, loop);
  // Only the outputs that need a faulty loop are refused.
  if (!positions) {
    loop = {strings.save(frame.enters.front() + "/loop")};
    loop.inputs = {frame.enters.front()};
  }
  setInputs(loop, "While", loop.inputs);
  if (!positions)
    loop.readAttributes =
        [problem = positions.failure()](Node::Description &) -> Result<> {
      return problem;
    };
  for (size_t i = 0; i < loop.inputs.size(); ++i)
    loop.outputs.push_back(i ? strings.save(loop.name + ":" + Twine(i))
                             : loop.name);
  markInvariants(context, loop);
  homes[loop.name] = frame.parent;
  for (const SourceGraph &part : loop.subgraphs)
    if (!part.checks.empty())
      facts.checks.insert(loop.name);

  for (auto [index, name] : llvm::enumerate(frame.exits))
    results[name] = loop.outputs[positions ? (*positions)[index] : 0];
  frame.parent->graph.nodes.push_back(std::move(loop));
  frame.graph = {};
}

void LoopFinder::run(SourceGraph &graph) {
  findFrames(graph);
  auto getHome = [&](StringRef name) -> SourceGraph & {
    return homes.try_emplace(name, &frames.front()).first->second->graph;
  };
  for (SourceConstant &constant : graph.constants)
    getHome(constant.name).constants.push_back(std::move(constant));
  for (SourceNode &node : graph.nodes)
    getHome(node.name).nodes.push_back(std::move(node));

  for (Frame &frame : llvm::reverse(frames)) {
    frame.graph.format = graph.format;
    for (SourceNode &node : frame.graph.nodes)
      if (results.contains(node.name))
        setInputs(node, "Identity", results[node.name]);
      else if (node.opType == "Enter")
        setInputs(node, "Identity", node.inputs);
    if (frame.parent)
      closeFrame(frame);
  }
  graph.constants = std::move(frames.front().graph.constants);
  graph.nodes = std::move(frames.front().graph.nodes);
}

void tf_frontend::recoverLoops(MLIRContext &context, SourceGraph &graph,
                               FlowFacts &facts, llvm::StringSaver &strings) {
  if (!facts.frameNames.empty())
    LoopFinder(context, facts, strings).run(graph);
}
