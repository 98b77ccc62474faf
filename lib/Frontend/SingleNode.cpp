// Works on the source graph, since the importer may fold a node into its
// neighbours, and may be unable to read those.

#include "tenon/Frontend/SingleNode.h"

#include "SourceGraph.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tenon/Dialect/NN/NN.h"
#include "tenon/Support/DataTypes.h"
#include "tenon/Support/Suggest.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringSet.h"

using namespace tenon;

/// Whether the graph is that of a .tenon file, whose nodes are `nn` ops.
static bool isStored(const SourceGraph &graph) {
  return graph.format == "tenon";
}

static Result<const SourceNode *> findNode(const SourceGraph &graph,
                                           StringRef name) {
  std::vector<std::string> names;
  SmallVector<const SourceNode *> found, writers;
  for (const SourceNode &node : graph.nodes) {
    names.push_back(node.name.str());
    if (node.name == name)
      found.push_back(&node);
    if (!name.empty() && llvm::is_contained(node.outputs, name))
      writers.push_back(&node);
  }
  if (found.size() == 1 || (!found.empty() && isStored(graph)))
    return found.front();
  if (!writers.empty())
    return writers.front();
  if (!found.empty())
    return Failure(found.size(), " nodes are named '", name.str(),
                   "'; give the name of an output of the one to run");
  std::string hint = suggest(name, names);
  if (hint.empty() && isStored(graph))
    hint =
        "; if compiling fused or removed it, give the source model, or a file "
        "compiled with -O0";
  return Failure("the model has no node named '", name.str(), "'", hint);
}

using Steps = llvm::SetVector<const SourceNode *>;

static Steps findSteps(const SourceGraph &graph, const SourceNode &node) {
  Steps steps;
  for (const SourceNode &other : graph.nodes)
    if (&other == &node ||
        (isStored(graph) && !node.name.empty() && other.name == node.name &&
         other.opType == node.opType))
      steps.insert(&other);
  return steps;
}

/// A tensor that only passes from one of the steps to another is no output.
static void readOutputs(const SourceGraph &graph, const Steps &steps,
                        NodePorts &ports) {
  llvm::StringSet<> inner, typed;
  for (const SourceNode *step : steps)
    inner.insert_range(step->inputs);
  for (const SourceNode &other : graph.nodes)
    if (!steps.contains(&other))
      for (StringRef name : other.inputs)
        inner.erase(name);
  for (StringRef name : graph.outputs)
    inner.erase(name);
  for (const DeclaredTensor &hint : graph.hints)
    typed.insert(hint.name);

  for (const SourceNode *step : steps) {
    auto outputs = llvm::make_filter_range(
        step->outputs, [](StringRef name) { return !name.empty(); });
    if (!outputs.empty())
      ports.steps.push_back(outputs.begin()->str());
    for (StringRef name : outputs)
      if (isStored(graph) && !typed.contains(name))
        ports.effects.push_back(name.str());
      else if (!inner.contains(name))
        ports.outputs.push_back(name.str());
  }
}

static NodePorts readPorts(const SourceGraph &graph, const SourceNode &node) {
  Steps steps = findSteps(graph, node);
  llvm::StringSet<> settled{""};
  for (const SourceConstant &constant : graph.constants)
    settled.insert(constant.name);
  SmallVector<StringRef> read;
  for (const SourceNode *step : steps) {
    settled.insert_range(step->outputs);
    read.append(step->inputs);
    // In a stored graph, captures only order the ops.
    if (!isStored(graph))
      read.append(step->captures);
  }

  NodePorts ports;
  for (StringRef name : read) {
    if (!settled.insert(name).second)
      continue;
    NodePorts::Input &input = ports.inputs.emplace_back();
    input.name = name;
    for (const DeclaredTensor &record :
         llvm::concat<const DeclaredTensor>(graph.inputs, graph.hints)) {
      const DataTypeInfo *dtype = findDataType(record.dtype);
      if (record.name != name || !dtype || !record.shape)
        continue;
      input.dtype = dtype->type;
      for (const Dimension &dimension : *record.shape)
        input.shape.push_back(dimension.size.value_or(-1));
      break;
    }
  }
  readOutputs(graph, steps, ports);
  return ports;
}

/// Imports the part of the model that computes `inputs`, and notes their types.
static LogicalResult inferInputs(MLIRContext &context, ImportRequest request,
                                 MutableArrayRef<NodePorts::Input> inputs) {
  request.outputs.clear();
  for (const NodePorts::Input &input : inputs)
    request.outputs.push_back(input.name);
  OwningOpRef<ModuleOp> module = importModel(context, request);
  if (!module)
    return failure();
  auto main = module->lookupSymbol<func::FuncOp>(nn::mainFunctionName);
  for (auto [input, value] :
       llvm::zip(inputs, main.front().back().getOperands())) {
    const DataTypeInfo *dtype =
        findDataType(nn::getDTypeName(getElementTypeOrSelf(value)));
    if (!dtype || !nn::hasKnownShape(value))
      continue;
    input.dtype = dtype->type;
    input.shape.clear();
    for (const nn::Extent &extent : nn::getShape(value))
      input.shape.push_back(extent.getStatic().value_or(-1));
    if (ElementsAttr constant = nn::getConstant(value)) {
      input.isConstant = true;
      input.value = {"", dtype->type, input.shape,
                     nn::getBytes(constant).vec()};
    }
  }
  return success();
}

FailureOr<NodePorts> tenon::findNodePorts(MLIRContext &context,
                                          const ImportRequest &request,
                                          StringRef nodeName) {
  Location loc = UnknownLoc::get(&context);
  std::optional<NodePorts> ports;
  ImportRequest search = request;
  search.editGraph = [&](SourceGraph &graph) {
    if (Result<const SourceNode *> node = findNode(graph, nodeName))
      ports = readPorts(graph, **node);
    else
      emitError(loc, node.message());
    return false;
  };
  if (importModel(context, search))
    return emitError(loc, "this format's parser does not give single nodes");
  if (!ports)
    return failure();
  if (ports->inputs.empty())
    return std::move(*ports);

  // What these flags say must not be lost, so then errors count.
  if (!request.inputShapes.empty() || !request.frozenInputs.empty()) {
    if (failed(inferInputs(context, request, ports->inputs)))
      return failure();
    return std::move(*ports);
  }
  ScopedDiagnosticHandler quiet(&context, [](Diagnostic &) {});
  if (failed(inferInputs(context, request, ports->inputs)))
    for (NodePorts::Input &input : ports->inputs)
      (void)inferInputs(context, request, input);
  return std::move(*ports);
}

void tenon::isolateNode(ImportRequest &request, const NodePorts &ports) {
  request.inputShapes.clear();
  request.frozenInputs.clear();
  request.outputs.clear();
  for (const NodePorts::Input &input : ports.inputs)
    if (input.isConstant)
      request.frozenInputs.push_back({input.name, "", input.value});
  request.editGraph = [&ports](SourceGraph &graph) {
    llvm::erase_if(graph.nodes, [&](const SourceNode &node) {
      return llvm::none_of(ports.steps, [&](StringRef output) {
        return llvm::is_contained(node.outputs, output);
      });
    });
    if (isStored(graph))
      for (SourceNode &node : graph.nodes)
        llvm::erase_if(node.captures, [&](StringRef name) {
          return !llvm::is_contained(ports.effects, name);
        });
    graph.hints.clear();
    graph.outputs.assign(ports.outputs.begin(), ports.outputs.end());
    llvm::append_range(graph.outputs, ports.effects);
    graph.inputs.clear();
    for (const NodePorts::Input &input : ports.inputs) {
      const HostTensor &tensor = input.value;
      std::vector<Dimension> shape;
      shape.reserve(tensor.shape.size());
      for (int64_t size : tensor.shape)
        shape.push_back({size});
      graph.inputs.push_back(
          {input.name, findDataType(tensor.dtype)->name, std::move(shape)});
    }
    return true;
  };
}
