// Reads a frozen GraphDef, binary or text, into a source graph.

#include "Reader.h"

#include "Branches.h"
#include "Complex.h"
#include "Frames.h"
#include "Lists.h"
#include "Loops.h"
#include "ProtobufText.h"
#include "Values.h"
#include "llvm/Support/LEB128.h"
#include "llvm/Support/StringSaver.h"

using namespace tenon;
using namespace tenon::tf_frontend;
namespace protobuf = google::protobuf;

//===----------------------------------------------------------------------===//
// Files
//===----------------------------------------------------------------------===//

static bool isText(StringRef content) {
  return llvm::is_contained({"node", "library", "versions"},
                            getFirstField(content));
}

/// Steps over a field's tag and length, and gives the length.
static std::optional<uint64_t> enterField(StringRef &bytes, StringRef tag) {
  if (!bytes.consume_front(tag))
    return std::nullopt;
  unsigned used = 0;
  uint64_t length =
      llvm::decodeULEB128(bytes.bytes_begin(), &used, bytes.bytes_end());
  bytes = bytes.substr(used);
  return length;
}

/// The first node opens with its name and its op.
static bool isBinary(StringRef content) {
  if (!enterField(content, "\x0A"))
    return false;
  std::optional<uint64_t> length = enterField(content, "\x0A");
  return length && content.substr(*length).starts_with("\x12");
}

/// Version 1, and then a message where ONNX would have a producer's name.
static bool isSavedModel(StringRef content) {
  return getFirstField(content) == "saved_model_schema_version" ||
         (enterField(content, "\x08\x01\x12") &&
          (content.starts_with("\x0A") || content.starts_with("\x12")));
}

static Result<> parseFile(StringRef content, graphdef::Graph &graph) {
  if (isSavedModel(content))
    return Failure(savedModelAdvice);
  if (content.size() > INT_MAX)
    return Failure("a GraphDef cannot be larger than 2 GiB");
  if (!isText(content)) {
    if (!graph.ParseFromString(std::string_view(content)))
      return Failure("this is not a valid GraphDef; it may be truncated");
    return {};
  }
  if (Result<> parsed = parseProtobufText(content, graph, limits::nesting);
      !parsed)
    return Failure("this is not a valid GraphDef: ", parsed.message());
  return {};
}

//===----------------------------------------------------------------------===//
// Graphs
//===----------------------------------------------------------------------===//

constexpr int64_t maxOutputs = 1 << 16;

/// The number of outputs, where an attribute or the op's meaning gives several.
static int64_t countOutputs(const graphdef::Node &node) {
  int64_t count = node.op() == "TopKV2" || node.op() == "Unique" ? 2 : 1;
  for (StringRef name : {"num_split", "num", "num_partitions"})
    count = std::max(count, getAttribute(node, name).i());
  for (StringRef name : {"T", "Tout"})
    count =
        std::max<int64_t>(count, getAttribute(node, name).list().type_size());
  return std::min(count, maxOutputs);
}

/// The names by which a function refers to the outputs of an op that has
/// several kinds of them.
static SmallVector<StringRef> getOutputNames(StringRef op) {
  StringRef names =
      llvm::StringSwitch<StringRef>(op)
          .StartsWith("FusedBatchNorm",
                      "y batch_mean batch_variance reserve_space_1 "
                      "reserve_space_2 reserve_space_3")
          .StartsWith("BlockLSTM", "i cs f o ci co h")
          .Case("LSTMBlockCell", "i cs f o ci co h")
          .Case("GRUBlockCell", "r u c h")
          .Case("Merge", "output value_index")
          .Case("NonMaxSuppressionV4", "selected_indices valid_outputs")
          .Case("NonMaxSuppressionV5",
                "selected_indices selected_scores valid_outputs")
          .Case("Switch", "output_false output_true")
          .Case("TensorArrayConcatV3", "value lengths")
          .Case("TensorArrayV3", "handle flow")
          .StartsWith("TensorListConcat", "tensor lengths")
          .Case("TensorListPopBack", "output_handle tensor")
          .Case("TopKV2", "values indices")
          .Case("Unique", "y idx")
          .EndsWith("CrossEntropyWithLogits", "loss backprop")
          .Default("");
  SmallVector<StringRef> list;
  llvm::SplitString(names, list);
  return list;
}

/// Whether the op exists to end a run whose values are bad.
static bool isCheck(StringRef op) {
  return op == "Assert" || op == "EnsureShape" ||
         op.starts_with("CheckNumerics");
}

namespace {
class ModelReader {
public:
  ModelReader(MLIRContext &context, const ImportRequest &request)
      : context(context), request(request) {}

  Result<SourceGraph> read();
  /// Whether a node of the file may be in several subgraphs.
  bool copiesNodes() const { return hasCopies; }

private:
  using Nodes = protobuf::RepeatedPtrField<graphdef::Node>;
  /// What is known of a graph while it is read.
  struct Scope {
    SourceGraph graph{formatName};
    llvm::StringMap<const graphdef::Node *> nodes;
    /// For each node that is read from, how many outputs that shows it to have.
    llvm::StringMap<int64_t> numOutputs;
    FlowFacts facts;
    /// Its nodes, with those of the functions that it calls.
    size_t size = 0;
  };
  struct Function {
    const graphdef::Function *proto = nullptr;
    bool isOpen = false;
    std::optional<Result<SourceGraph>> graph;
    size_t size = 0;
  };

  StringRef getTensorName(StringRef node, int64_t index) {
    return index ? strings.save(node + ":" + Twine(index)) : node;
  }
  StringRef resolve(StringRef reference, Scope &scope);
  DeclaredTensor readPlaceholder(const graphdef::Node &proto, bool isFed);
  void readConstant(const graphdef::Node &proto, Scope &scope);
  Result<> readCallees(const graphdef::Node &proto, SourceNode &node,
                       Scope &scope);
  StringRef joinStrings(ArrayRef<StringRef> tensors, const Scope &scope);
  void readNode(const graphdef::Node &proto, Scope &scope);
  Result<> readNodes(const Nodes &nodes, ArrayRef<StringRef> wanted,
                     Scope &scope);
  Result<SourceGraph> readBody(Function &function);
  Result<const SourceGraph *> readFunction(StringRef name, Scope &caller);
  static void findPorts(Scope &scope, bool needsOutputs);

  MLIRContext &context;
  const ImportRequest &request;
  graphdef::Graph model;
  llvm::StringMap<Function> functions;
  int depth = 0;
  bool hasCopies = false;
  limits::Expansion expansion;
  llvm::BumpPtrAllocator allocator;
  llvm::StringSaver strings{allocator};
};
} // namespace

/// A graph writes "node:1", and a function "node:indices:0". What makes no
/// sense is kept, and so names a tensor that nothing defines.
StringRef ModelReader::resolve(StringRef reference, Scope &scope) {
  auto [name, rest] = reference.split(':');
  const graphdef::Node *node = scope.nodes.lookup(name);
  if (!node)
    return reference.empty() ? ":" : reference;
  uint32_t index = 0;
  auto [kind, position] = rest.split(':');
  if (!rest.empty() &&
      ((position.empty() ? kind : position).getAsInteger(10, index) ||
       index >= maxOutputs))
    return reference;
  SmallVector<StringRef> kinds = getOutputNames(node->op());
  if (!position.empty() && !kinds.empty()) {
    if (!llvm::is_contained(kinds, kind))
      return reference;
    index += llvm::find(kinds, kind) - kinds.begin();
  }
  int64_t &count = scope.numOutputs[name];
  count = std::max<int64_t>(count, index + 1);
  return getTensorName(name, index);
}

DeclaredTensor ModelReader::readPlaceholder(const graphdef::Node &proto,
                                            bool isFed) {
  DeclaredTensor input{proto.name(),
                       getTypeName(getAttribute(proto, "dtype").type())};
  const graphdef::Value &value = getAttribute(proto, "shape");
  // Old writers gave an unknown shape as a scalar's.
  if (!value.has_shape() || value.shape().unknown_rank() ||
      (isFed && value.shape().dim().empty()))
    return input;
  input.shape.emplace();
  for (const graphdef::Shape::Axis &axis : value.shape().dim())
    input.shape->push_back(
        {axis.size() == -1 ? std::nullopt : std::optional(axis.size())});
  return input;
}

void ModelReader::readConstant(const graphdef::Node &proto, Scope &scope) {
  const graphdef::Tensor &tensor = getAttribute(proto, "value").tensor();
  scope.graph.constants.push_back(
      {proto.name(),
       [this, &tensor] { return readTensor(context, tensor, expansion); }});
  if (tensor.dtype() == graphdef::DT_BOOL &&
      tensor.tensor_shape().dim().empty())
    if (Result<ElementsAttr> flag = readTensor(context, tensor, expansion))
      scope.facts.flags[proto.name()] = nn::getBytes(*flag).front();
}

Result<> ModelReader::readCallees(const graphdef::Node &proto, SourceNode &node,
                                  Scope &scope) {
  bool isDirect = functions.contains(node.opType);
  if (isDirect || node.opType == "PartitionedCall" ||
      node.opType == "StatefulPartitionedCall") {
    Result<const SourceGraph *> body = readFunction(
        isDirect ? proto.op() : getAttribute(proto, "f").func().name(), scope);
    if (body && (*body)->inputs.size() != node.inputs.size())
      body = Failure("the function takes ",
                     countOf((*body)->inputs.size(), "input"),
                     ", but is given ", node.inputs.size());
    if (body && !(*body)->checks.empty())
      scope.facts.checks.insert(node.name);
    node.isLocalFunction = true;
    node.readBody = [body](ArrayRef<Type>) { return body; };
    return {};
  }
  for (const graphdef::NamedValue &entry : proto.attr()) {
    if (!entry.value().has_func() || entry.key().starts_with('_'))
      continue;
    Result<const SourceGraph *> body =
        readFunction(entry.value().func().name(), scope);
    if (!body)
      return body.failure();
    if (!(*body)->checks.empty())
      scope.facts.checks.insert(node.name);
    node.subgraphs.emplace_back(**body).name = entry.key();
  }
  return {};
}

/// The text of those of `tensors` that are constant strings.
StringRef ModelReader::joinStrings(ArrayRef<StringRef> tensors,
                                   const Scope &scope) {
  // The bound keeps a file from repeating one long string without end.
  constexpr size_t maxLength = 1000;
  std::string text;
  for (StringRef name : tensors)
    if (const graphdef::Node *node = scope.nodes.lookup(name))
      for (StringRef part :
           getAttribute(*node, "value").tensor().string_val()) {
        if (text.size() >= maxLength)
          break;
        (text += part.take_front(maxLength)) += ' ';
      }
  return strings.save(StringRef(text).trim());
}

void ModelReader::readNode(const graphdef::Node &proto, Scope &scope) {
  StringRef name = proto.name(), op = proto.op();
  SourceGraph &graph = scope.graph;
  bool isFed = scope.facts.fed.contains(name);
  if (op == "Placeholder" || op == "PlaceholderV2" ||
      (op == "PlaceholderWithDefault" && isFed)) {
    graph.inputs.push_back(readPlaceholder(proto, isFed));
    return;
  }
  if (op == "Const") {
    readConstant(proto, scope);
    return;
  }
  if (op == "Variable" || op == "VariableV2" || op == "VarHandleOp") {
    graph.constants.push_back(
        {name, [] {
           return Failure("this is a variable, whose value the file does not "
                          "hold; freeze the graph first");
         }});
    return;
  }

  SourceNode node{name, op, "", std::max(1, model.versions().producer())};
  for (StringRef input : proto.input())
    if (!input.starts_with("^"))
      node.inputs.push_back(resolve(input, scope));
  if (op == "Enter")
    scope.facts.frameNames[name] = getAttribute(proto, "frame_name").s();
  // The other inputs of an Assert are only printed, and are mostly strings.
  StringRef message;
  if (op == "Assert" && !node.inputs.empty()) {
    message = joinStrings(ArrayRef(node.inputs).drop_front(), scope);
    node.inputs.truncate(1);
  }
  scope.facts.dataInputs[name] = node.inputs;
  if (isCheck(op))
    scope.facts.checks.insert(name);
  int64_t count = std::max(countOutputs(proto), scope.numOutputs.lookup(name));
  for (int64_t i = 0; i < count; ++i) {
    StringRef output = node.outputs.emplace_back(getTensorName(name, i));
    if (scope.facts.fed.contains(output))
      graph.hints.push_back({output, findOutputType(proto, i)});
  }
  Result<> callees = readCallees(proto, node, scope);
  node.readAttributes = [this, &proto, callees,
                         message](Node::Description &described) {
    if (!message.empty())
      described.defaults.set("message", StringAttr::get(&context, message));
    return callees
               ? readAttributes(context, proto, described.attributes, expansion)
               : callees;
  };
  markInvariants(context, node);
  graph.nodes.push_back(std::move(node));
}

/// `wanted` are the tensors that are read from outside the graph.
Result<> ModelReader::readNodes(const Nodes &nodes, ArrayRef<StringRef> wanted,
                                Scope &scope) {
  for (const graphdef::Node &node : nodes) {
    if (node.name().empty() || StringRef(node.name()).contains(':'))
      return Failure("'", node.name(), "' is not a valid name for a node");
    if (node.op().empty())
      return Failure("node '", node.name(), "' has no op");
    if (!scope.nodes.try_emplace(node.name(), &node).second)
      return Failure("two nodes are named '", node.name(), "'");
  }
  for (StringRef name : wanted)
    resolve(name, scope);
  for (const graphdef::Node &node : nodes)
    for (StringRef input : node.input()) {
      if (input.consume_front("^"))
        scope.facts.controlInputs[node.name()].push_back(input);
      else
        resolve(input, scope);
    }
  scope.size += nodes.size();
  for (const graphdef::Node &node : nodes) {
    // One number can ask for thousands of outputs, each a slice or the like.
    int64_t count =
        std::max(countOutputs(node), scope.numOutputs.lookup(node.name()));
    if (Result<> added = expansion.addNodes(count - 1); !added)
      return added;
    readNode(node, scope);
  }
  recoverLoops(context, scope.graph, scope.facts, strings);
  recoverBranches(scope.graph, scope.facts);
  return {};
}

Result<SourceGraph> ModelReader::readBody(Function &function) {
  const graphdef::Function &proto = *function.proto;
  Scope scope;
  for (const auto &parameter : proto.signature().input_arg())
    scope.graph.inputs.push_back({parameter.name()});
  SmallVector<StringRef> results;
  for (const auto &parameter : proto.signature().output_arg()) {
    auto found = llvm::find_if(proto.ret(), [&](const auto &entry) {
      return entry.key() == parameter.name();
    });
    if (found == proto.ret().end())
      return Failure("nothing defines the result '", parameter.name(), "'");
    results.push_back(found->value());
  }
  if (Result<> read = readNodes(proto.node_def(), results, scope); !read)
    return read.failure();
  if (std::ssize(scope.graph.inputs) != proto.signature().input_arg_size())
    return Failure("a function cannot hold a Placeholder");
  for (StringRef result : results)
    scope.graph.outputs.push_back(resolve(result, scope));

  // A call runs all checks of its function. Where a Switch may turn some off,
  // only those that a result or a control output needs can be placed.
  std::vector<StringRef> roots = scope.graph.outputs;
  for (const auto &entry : proto.control_ret())
    roots.emplace_back(entry.value());
  if (llvm::none_of(proto.node_def(),
                    [](const auto &node) { return node.op() == "Switch"; }))
    for (const SourceNode &node : scope.graph.nodes)
      roots.push_back(node.name);
  scope.graph.checks = scope.facts.findChecks(roots);
  dropIdleNodes(context, scope.graph);
  function.size = scope.size;
  return std::move(scope.graph);
}

Result<const SourceGraph *> ModelReader::readFunction(StringRef name,
                                                      Scope &caller) {
  auto found = functions.find(name);
  if (found == functions.end())
    return Failure("the library has no function '", name.str(), "'");
  Function &function = found->second;
  if (function.isOpen)
    return Failure("the function '", name.str(), "' calls itself");
  if (!function.graph) {
    if (depth == limits::nesting)
      return Failure("functions nest more than ", limits::nesting, " deep");
    function.isOpen = true;
    ++depth;
    function.graph = readBody(function);
    --depth;
    function.isOpen = false;
  }
  Result<SourceGraph> &graph = *function.graph;
  if (!graph)
    return Failure("the function '", name.str(), "': ", graph.message());
  caller.size += function.size;
  if (Result<> fits = limits::Expansion().addNodes(caller.size); !fits)
    return fits.failure();
  return &*graph;
}

/// The format marks no outputs, so they are the nodes that nothing reads.
void ModelReader::findPorts(Scope &scope, bool needsOutputs) {
  auto isRead = [&](StringRef name) { return scope.numOutputs.contains(name); };
  for (const auto &entry : scope.facts.controlInputs)
    for (StringRef before : entry.second)
      scope.numOutputs.try_emplace(before);
  // Freezing leaves such placeholders behind, and no one feeds them.
  std::erase_if(scope.graph.inputs, [&](const DeclaredTensor &input) {
    return !isRead(input.name) && !scope.facts.fed.contains(input.name) &&
           (!input.shape ||
            input.name.starts_with("unused_control_flow_input"));
  });
  if (!needsOutputs)
    return;

  // The Exit nodes of a loop count as the outputs of one node.
  auto findLoop = [&](const SourceNode &node) {
    const graphdef::Node *proto = scope.nodes.lookup(node.name);
    return proto && proto->op() == "Exit" && !node.inputs.empty()
               ? node.inputs.front().split(':').first
               : "";
  };
  llvm::StringSet<> readLoops;
  for (const SourceNode &node : scope.graph.nodes)
    if (StringRef loop = findLoop(node); !loop.empty() && isRead(node.name))
      readLoops.insert(loop);
  for (const SourceNode &node : scope.graph.nodes)
    if (!isRead(node.name) && scope.nodes.contains(node.name) &&
        !readLoops.contains(findLoop(node)) &&
        !llvm::is_contained({"Assert", "NoOp", "Switch"}, node.opType) &&
        !node.name.ends_with("/switch_t") && !node.name.ends_with("/switch_f"))
      llvm::append_range(scope.graph.outputs, node.outputs);
}

Result<SourceGraph> ModelReader::read() {
  if (!request.weightsPath.empty())
    return Failure(
        "--weights does not apply: a frozen graph holds its weights");
  if (Result<> parsed = parseFile(request.content.value_or(""), model); !parsed)
    return parsed.failure();
  for (const graphdef::Function &function : model.library().function())
    if (std::exchange(functions[function.signature().name()].proto, &function))
      return Failure("the function '", function.signature().name(),
                     "' is defined twice");

  Scope scope;
  auto wanted = llvm::to_vector_of<StringRef>(request.outputs);
  for (const InputShape &input : request.inputShapes) {
    wanted.push_back(input.name);
    scope.facts.fed.insert(input.name);
  }
  for (const FrozenInput &input : request.frozenInputs)
    scope.facts.fed.insert(input.name);
  if (Result<> read = readNodes(model.node(), wanted, scope); !read)
    return read.failure();

  findPorts(scope, request.outputs.empty());
  hasCopies = scope.graph.listsBranches || !scope.facts.frameNames.empty();

  std::vector<StringRef> roots = scope.graph.outputs;
  llvm::append_range(roots, request.outputs);
  for (StringRef output : roots) {
    auto [name, suffix] = output.split(':');
    size_t index = 0;
    const graphdef::Node *node = scope.nodes.lookup(name);
    if (node && (suffix.empty() || !suffix.getAsInteger(10, index)) &&
        isComplex(findOutputType(*node, index)))
      return Failure(explainComplexOutput(output));
  }
  scope.graph.checks = scope.facts.findChecks(roots);
  return std::move(scope.graph);
}

static OwningOpRef<ModuleOp> parseModel(MLIRContext &context,
                                        ImportRequest request) {
  auto shorten = [](std::string &name) {
    if (name.ends_with(":0"))
      name.resize(name.size() - 2);
  };
  llvm::for_each(request.outputs, shorten);
  for (InputShape &input : request.inputShapes)
    shorten(input.name);
  for (FrozenInput &input : request.frozenInputs)
    shorten(input.name);

  ModelReader reader(context, request);
  Result<SourceGraph> graph = reader.read();
  if (!graph) {
    emitError(UnknownLoc::get(&context)) << graph.message();
    return {};
  }
  OwningOpRef<ModuleOp> module = importGraph(context, *graph, request);
  if (!module || failed(checkNoLists(*module)) ||
      (reader.copiesNodes() && failed(checkCopies(*module))))
    return {};
  return module;
}

void tf_frontend::registerFrontend(Registry &registry) {
  registry.modelParsers.add({std::string(formatName),
                             [](StringRef content) {
                               return isText(content) || isBinary(content) ||
                                      isSavedModel(content);
                             },
                             parseModel});
  registerOps(registry);
}
