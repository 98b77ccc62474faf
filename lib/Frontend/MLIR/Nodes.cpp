// Describes each op of the entry function as a source node, for the importer
// that all formats share. A node is parsed by raising its op.

#include "Reader.h"
#include "Source.h"

#include "SourceGraph.h"
#include "StorageTypes.h"
#include "tenon/Dialect/NN/NN.h"
#include "tenon/Support/Origin.h"
#include "tenon/Transforms/Linalg/Translator.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringSet.h"

using namespace tenon;
using namespace tenon::mlir_frontend;

namespace {
class NodeImporter {
public:
  NodeImporter(Source &source, const ImportRequest &request)
      : source(source), request(request) {}

  OwningOpRef<ModuleOp> run();

private:
  StringRef claimName(const std::string &wanted);
  void describeOp(Operation &op);
  void locateCallees();
  LogicalResult parseNode(Node &node);

  Source &source;
  const ImportRequest &request;
  SourceGraph graph{formatName};
  llvm::StringSet<> taken{""}, nodeNames;
  DenseMap<Value, StringRef> names;
  llvm::StringSet<> builtInTypes{func::ReturnOp::getOperationName()};
  /// The op of each node. A node's version is free to say which it is.
  SmallVector<Operation *> ops;
  Translator::Settings settings{.castStorage = castImplicitly};
};
} // namespace

StringRef NodeImporter::claimName(const std::string &wanted) {
  std::string name = wanted;
  while (taken.contains(name))
    name = joinText(wanted, "#", taken.size(), name.size());
  return taken.insert(name).first->getKey();
}

static DeclaredTensor declare(StringRef name, Type type) {
  bool isTensor = isa<TensorType>(type);
  Type stated = isTensor ? getElementTypeOrSelf(type) : type;
  Type element = getGraphElementType(stated);
  DeclaredTensor tensor{name, nn::getDTypeName(element ? element : stated)};
  if (!isa<UnrankedTensorType>(type))
    tensor.shape.emplace();
  if (auto ranked = dyn_cast<RankedTensorType>(type))
    for (int64_t size : ranked.getShape())
      tensor.shape->push_back(
          {ShapedType::isDynamic(size) ? std::nullopt : std::optional(size)});
  return tensor;
}

void NodeImporter::describeOp(Operation &op) {
  SourceNode &node = graph.nodes.emplace_back(
      nodeNames.insert(source.getNodeName(&op)).first->getKey(),
      op.getName().getStringRef());
  bool isBuiltIn =
      Translator::supports(&op) || isa<nn::ShapeRule, nn::PlainLowering>(op);
  // Any other op is left to a plugin's parser.
  node.readAttributes = [&op, isBuiltIn](Node::Description &description) {
    if (!isBuiltIn)
      description.attributes = NamedAttrList(op.getAttrDictionary());
    return Result<>();
  };
  node.version = std::ssize(ops);
  ops.push_back(&op);
  if (isBuiltIn)
    builtInTypes.insert(node.opType);
  for (Value input : isBuiltIn ? Translator::getInputs(&op)
                               : llvm::to_vector(op.getOperands()))
    node.inputs.push_back(names[input]);
  for (Value result : op.getResults()) {
    node.outputs.push_back(names[result] = claimName(source.getName(result)));
    if (isa<TensorType>(result.getType()))
      graph.hints.push_back(
          {names[result], declare("", result.getType()).dtype});
  }
  // An assertion or a store writes a made-up tensor, so that it is not dropped.
  if (node.outputs.empty()) {
    node.outputs.push_back(claimName(node.name.str()));
    if (request.outputs.empty())
      graph.checks.push_back(node.outputs.front());
  }
}

/// Makes a node of each op that is inlined, for errors and profiles.
void NodeImporter::locateCallees() {
  MLIRContext *context = source.module->getContext();
  for (auto function : source.module->getOps<func::FuncOp>()) {
    if (function == source.entry)
      continue;
    for (Operation &op : function.getOps()) {
      std::string name =
          joinText(function.getName().str(), "/", source.getNodeName(&op));
      op.setLoc(FusedLoc::get(
          context, {getNodeLoc(context, {name, op.getName().getStringRef()}),
                    op.getLoc()}));
    }
  }
}

LogicalResult NodeImporter::parseNode(Node &node) {
  SmallVector<Value> tensors = node.getInputs();
  if (node.getOpType() == func::ReturnOp::getOperationName())
    return node.setOutput(tensors.front());

  Operation *op = ops[node.getVersion()];
  Translator translator(node.getGraph(), settings);
  for (auto [input, tensor] : llvm::zip(Translator::getInputs(op), tensors)) {
    // The flags may have given an input another shape.
    translator.set(input, translator.conform(tensor, input.getType()));
    if (!translator.lookup(input))
      return failure();
  }
  if (failed(translator.translate(op)))
    return failure();
  return node.setOutputs(op->getNumResults() == 0
                             ? SmallVector<Value>{translator.getIndex(0)}
                             : translator.get(op->getResults()));
}

OwningOpRef<ModuleOp> NodeImporter::run() {
  Block &body = source.entry.front();
  for (BlockArgument input : body.getArguments())
    graph.inputs.push_back(declare(
        names[input] = claimName(source.getInputName(input)), input.getType()));
  for (unsigned i = 0; i < body.back().getNumOperands(); ++i)
    graph.outputs.push_back(claimName(source.getOutputName(i)));
  for (Operation &op : body.without_terminator())
    describeOp(op);
  for (auto [name, value] : llvm::zip(graph.outputs, body.back().getOperands()))
    graph.nodes.push_back(
        {.name = name,
         .opType = func::ReturnOp::getOperationName(),
         .inputs = {names[value]},
         .outputs = {name},
         .readAttributes = [](Node::Description &) { return Result<>(); }});
  locateCallees();

  MLIRContext *context = source.module->getContext();
  auto &parsers = Registry::get(context).nodeParsers;
  SmallVector<std::string> keys;
  for (StringRef type : builtInTypes.keys()) {
    NodeParser parser{formatName.str(), "", type.str(), 0,
                      [this](Node &node) { return parseNode(node); }};
    keys.push_back(parser.key());
    parsers.add(std::move(parser));
  }
  auto forget = llvm::make_scope_exit([&] {
    for (const std::string &key : keys)
      parsers.remove(key, builtinOwner);
  });
  return importGraph(*context, graph, request);
}

OwningOpRef<ModuleOp> mlir_frontend::importNodes(Source &source,
                                                 const ImportRequest &request) {
  return NodeImporter(source, request).run();
}
