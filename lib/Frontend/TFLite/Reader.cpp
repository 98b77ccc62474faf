// Verifies a TFLite file, and describes its subgraphs as source graphs.

#include "Reader.h"

#include "File.h"
#include "Ops.h"
#include "TensorFlow/Complex.h"
#include "TensorFlow/Lists.h"
#include "TensorFlow/Loops.h"
#include "Variables.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/StringSaver.h"

#include <deque>

using namespace tenon;
using namespace tenon::tflite_frontend;

/// More tables than a file that keeps to the limits has.
constexpr int64_t maxTables = 4'000'000;
/// Tensors that no node uses count towards the limit on nodes, this many as
/// one.
constexpr size_t tensorsPerNode = 8;

namespace {
class ModelReader {
public:
  ModelReader(MLIRContext &context, StringRef file,
              const ImportRequest &request)
      : context(context), file(file), request(request),
        model(*schema::GetModel(file.data())), saver(allocator) {}

  Result<SourceGraph> read();

private:
  using Tensors =
      const flatbuffers::Vector<flatbuffers::Offset<schema::Tensor>>;

  /// The name of the variable behind the output of each VAR_HANDLE.
  using Handles = llvm::StringMap<std::string>;

  /// Resource variables are supported where there are `handles` to fill in.
  Result<SourceGraph> readGraph(const EntryPoint &entry, int depth,
                                Handles *handles = nullptr);
  Result<SourceGraph> readMainGraph(const EntryPoint &entry);
  Result<> addVariableTensor(SourceGraph &graph, const schema::Tensor &tensor,
                             size_t position, DenseSet<StringRef> &taken);
  Result<ElementsAttr> readConstant(const schema::Tensor &tensor);
  std::vector<StringRef> nameTensors(const schema::Subgraph &source,
                                     const EntryPoint &entry);
  bool hasRequestedNames(const EntryPoint &entry);
  Result<StringRef> getBytes(const schema::Tensor &tensor) const;
  Result<> readKind(const schema::Operator &op, SourceNode &node, int depth);
  Result<> readAttributes(const schema::Operator &op, Tensors *tensors,
                          Node::Description &node);

  MLIRContext &context;
  StringRef file;
  const ImportRequest &request;
  const schema::Model &model;
  llvm::BumpPtrAllocator allocator;
  llvm::StringSaver saver;
  std::deque<SourceGraph> decompositions;
  limits::Expansion expansion;
};
} // namespace

/// Null if `index` is out of range.
template <typename T>
static const T *lookUp(const flatbuffers::Vector<flatbuffers::Offset<T>> *list,
                       int64_t index) {
  return list && index >= 0 && index < list->size() ? list->Get(index)
                                                    : nullptr;
}

static DeclaredTensor declare(const schema::Tensor &tensor, StringRef name) {
  auto extents = toList(tensor.shape());
  auto signature = toList(tensor.shape_signature());
  std::vector<Dimension> shape;
  for (auto [axis, extent] : llvm::enumerate(extents)) {
    bool isDynamic = axis < signature.size() && signature[axis] == -1;
    shape.push_back(isDynamic || extent == -1 ? Dimension{}
                                              : Dimension{extent});
  }
  return {name, getDTypeName(tensor.type()), std::move(shape)};
}

/// The file's names may be missing or repeat. Inputs and outputs choose first.
std::vector<StringRef> ModelReader::nameTensors(const schema::Subgraph &source,
                                                const EntryPoint &entry) {
  auto tensors = toList(source.tensors());
  DenseMap<uint64_t, StringRef> given(entry.names.begin(), entry.names.end());
  std::vector<StringRef> names(tensors.size());
  std::vector<int> order = toList(source.inputs());
  llvm::append_range(order, toList(source.outputs()));
  llvm::append_range(order, llvm::seq<int>(static_cast<int>(tensors.size())));
  llvm::StringSet<> taken{""};
  for (int index : order) {
    if (index < 0 || index >= std::ssize(names) || !names[index].empty())
      continue;
    std::string name =
        given.lookup_or(index, toText(tensors[index]->name())).str();
    while (!taken.insert(name).second)
      name += joinText(name.empty() ? "tensor_" : "_", index);
    names[index] = saver.save(name);
  }
  return names;
}

Result<StringRef> ModelReader::getBytes(const schema::Tensor &tensor) const {
  if (tensor.buffer() == 0)
    return StringRef();
  const schema::Buffer *buffer = lookUp(model.buffers(), tensor.buffer());
  if (!buffer)
    return Failure("its buffer, ", tensor.buffer(), ", does not exist");
  return locateBytes(file, buffer->data(), buffer->offset(), buffer->size());
}

Result<> ModelReader::readAttributes(const schema::Operator &op,
                                     Tensors *tensors,
                                     Node::Description &node) {
  Builder builder(&context);
  for (auto [role, list] :
       {std::pair("input", op.inputs()), std::pair("output", op.outputs()),
        std::pair("intermediate", op.intermediates())})
    for (auto [position, index] : llvm::enumerate(toList(list)))
      if (const schema::Tensor *tensor = lookUp(tensors, index)) {
        std::string port = joinText(role, position);
        if (Result<> read = describePort(builder, *tensor, port, node.defaults);
            !read)
          return read;
        if (node.domain == customDomain)
          node.defaults.set(
              port + ".recorded_shape",
              builder.getDenseI64ArrayAttr(
                  llvm::to_vector_of<int64_t>(toList(tensor->shape()))));
      }
  // A parser that knows nothing of scales must fail, and not add raw integers.
  for (NamedAttribute fact : node.defaults)
    if (fact.getName().strref().ends_with(".scale"))
      node.attributes.push_back(fact);
  if (node.domain.empty())
    return readOptions(builder, op, node);

  const schema::Composite *composite = op.more_options_as_Composite();
  Result<StringRef> bytes =
      composite
          ? locateBytes(file, composite->attributes(), 0, 0)
          : locateBytes(file, op.custom_options(), op.custom_options_offset(),
                        op.custom_options_size());
  if (!bytes)
    return bytes.failure();
  readCustomOptions(builder, *bytes, node.attributes);
  return {};
}

/// Sets the node's op, and reads the subgraphs that it runs.
Result<> ModelReader::readKind(const schema::Operator &op, SourceNode &node,
                               int depth) {
  const schema::OperatorCode *kind =
      lookUp(model.operator_codes(), op.opcode_index());
  if (!kind)
    return Failure("the operator code of node '", node.name.str(),
                   "' does not exist");
  auto code =
      std::max(kind->code(), static_cast<schema::Builtin>(kind->small_code()));
  node.version = std::max(kind->version(), 1);
  node.opType = schema::EnumNameBuiltin(code);
  if (node.opType.empty())
    node.opType = saver.save(joinText("BUILTIN_", static_cast<int>(code)));
  if (code == schema::Builtin::CUSTOM) {
    node.domain = customDomain;
    node.opType = toText(kind->custom_code());
  }

  SmallVector<std::pair<StringRef, int>> inner;
  if (const schema::If *options = op.options_as_If())
    inner = {{"then_branch", options->then_subgraph_index()},
             {"else_branch", options->else_subgraph_index()}};
  if (const schema::While *options = op.options_as_While())
    inner = {{"cond", options->cond_subgraph_index()},
             {"body", options->body_subgraph_index()}};
  for (auto [name, index] : inner) {
    Result<SourceGraph> graph = readGraph({index}, depth + 1);
    if (!graph)
      return graph.failure();
    node.subgraphs.emplace_back(std::move(*graph)).name = name;
  }
  tf_frontend::markInvariants(context, node);

  const schema::Composite *composite = op.more_options_as_Composite();
  if (code != schema::Builtin::STABLEHLO_COMPOSITE || !composite)
    return {};
  Result<SourceGraph> graph =
      readGraph({composite->decomposition()}, depth + 1);
  if (!graph)
    return graph.failure();
  if (graph->inputs.size() != node.inputs.size() ||
      llvm::is_contained(node.inputs, ""))
    return Failure("the inputs of node '", node.name.str(),
                   "' are not those of its decomposition");
  const SourceGraph *body = &decompositions.emplace_back(std::move(*graph));
  node.domain = "composite";
  node.opType = toText(composite->name());
  node.isLocalFunction = true;
  node.readBody = [body](ArrayRef<Type>) { return body; };
  return {};
}

Result<ElementsAttr> ModelReader::readConstant(const schema::Tensor &tensor) {
  Result<StringRef> bytes = getBytes(tensor);
  if (!bytes)
    return bytes.failure();
  return readTensor(context, tensor, *bytes, expansion);
}

static StringRef claimName(std::string name, DenseSet<StringRef> &taken,
                           llvm::StringSaver &saver) {
  while (taken.contains(name))
    name += '_';
  return *taken.insert(saver.save(name)).first;
}

/// Makes a state of the variable tensor that is input `position` of the last
/// node, which gets one more output for its next value.
Result<> ModelReader::addVariableTensor(SourceGraph &graph,
                                        const schema::Tensor &tensor,
                                        size_t position,
                                        DenseSet<StringRef> &taken) {
  SourceNode &node = graph.nodes.back();
  StringRef name = node.inputs[position];
  Result<ElementsAttr> initial = readConstant(tensor);
  if (!initial)
    return Failure("variable '", name.str(), "': ", initial.message());
  DeclaredTensor &input = graph.inputs.emplace_back(declare(tensor, name));
  // The file's batch may be another than that of the run.
  Result<StringRef> bytes = getBytes(tensor);
  if (bytes && bytes->empty() && input.shape && input.shape->size() == 2 &&
      !initial->empty()) {
    input.shape->front() = {};
    Type element = initial->getElementType();
    initial = nn::makeElements(
        RankedTensorType::get({}, element),
        nn::getBytes(*initial).take_front(nn::getElementBytes(element)));
  }
  node.readAttributes = [read = node.readAttributes, this, &tensor, position,
                         output = node.outputs.size()](Node::Description &all) {
    Builder builder(&context);
    all.defaults.set(getNextStateAttr(position),
                     builder.getI64IntegerAttr(output));
    Result<> described = read(all);
    return described ? describePort(builder, tensor, joinText("output", output),
                                    all.defaults)
                     : described;
  };
  node.outputs.push_back(claimName((name + ":next").str(), taken, saver));
  graph.states.push_back(
      {name, node.outputs.back(), [initial] { return initial; }});
  return {};
}

Result<SourceGraph> ModelReader::readGraph(const EntryPoint &entry, int depth,
                                           Handles *handles) {
  int64_t index = entry.subgraph;
  const schema::Subgraph *source = lookUp(model.subgraphs(), index);
  if (!source)
    return Failure("subgraph ", index, " does not exist");
  auto tensors = toList(source->tensors());
  auto operators = toList(source->operators());
  if (depth > limits::nesting)
    return Failure("subgraph ", index, " is nested too deeply: more than ",
                   limits::nesting, " levels");
  size_t size = std::max(operators.size(), 1 + tensors.size() / tensorsPerNode);
  if (Result<> added = expansion.addNodes(depth ? size : 0); !added)
    return added.failure();

  auto exist = [&](const flatbuffers::Vector<int> *list, int lowest) {
    return llvm::all_of(toList(list), [&](int tensor) {
      return tensor >= lowest && tensor < std::ssize(tensors);
    });
  };
  if (!exist(source->inputs(), 0) || !exist(source->outputs(), 0) ||
      !llvm::all_of(operators, [&](const schema::Operator *op) {
        return exist(op->inputs(), -1) && exist(op->outputs(), -1);
      }))
    return Failure("subgraph ", index, " names a tensor that does not exist");

  SourceGraph graph{formatName};
  std::vector<StringRef> names = nameTensors(*source, entry);
  DenseSet<StringRef> taken(llvm::from_range, names);
  std::vector<bool> isDefined(tensors.size()), isRead(tensors.size());
  for (int input : toList(source->inputs())) {
    graph.inputs.push_back(declare(*tensors[input], names[input]));
    isDefined[input] = true;
  }
  for (int output : toList(source->outputs())) {
    graph.outputs.push_back(names[output]);
    isRead[output] = true;
  }

  for (const schema::Operator *op : operators) {
    SourceNode &node = graph.nodes.emplace_back();
    for (int output : toList(op->outputs())) {
      node.outputs.push_back(output < 0 ? "" : names[output]);
      if (output < 0)
        continue;
      isDefined[output] = true;
      // A tensor with no shape may as well be of unknown rank. A complex one is
      // held in another type, so its record serves only to refuse a cut there.
      DeclaredTensor hint = declare(*tensors[output], names[output]);
      if (tf_frontend::isComplex(hint.dtype)
              ? !request.inputShapes.empty()
              : !toList(tensors[output]->shape()).empty() &&
                    hint.dtype != "variant")
        graph.hints.push_back(std::move(hint));
    }
    // An operator with no outputs is there for its effect, so it must run.
    bool isEffect = node.outputs.empty();
    if (isEffect)
      node.outputs.push_back(claimName(
          joinText("operator_", graph.nodes.size() - 1), taken, saver));
    node.name = node.outputs.front();
    for (int input : toList(op->inputs())) {
      node.inputs.push_back(input < 0 ? "" : names[input]);
      if (input < 0)
        continue;
      // A second reader would have to see what the first one left there.
      if (tensors[input]->is_variable() && isRead[input])
        return Failure("node '", node.name.str(), "' shares its state '",
                       names[input].str(), "', which is not supported");
      isRead[input] = true;
    }
    node.readAttributes = [this, op, source](Node::Description &description) {
      return readAttributes(*op, source->tensors(), description);
    };
    if (Result<> read = readKind(*op, node, depth); !read)
      return read.failure();
    bool isBuiltin = node.domain.empty(),
         isResourceOp = isBuiltin && llvm::is_contained<StringRef>(
                                         {"ASSIGN_VARIABLE", "CALL_ONCE",
                                          "READ_VARIABLE", "VAR_HANDLE"},
                                         node.opType);
    auto refuse = [&](StringRef what) {
      return Failure("node '", node.name.str(), "' (", node.opType.str(),
                     "): ", what.str(), " is not supported");
    };
    if (isResourceOp && !handles)
      return refuse("a resource variable in a branch or a loop");
    if (isResourceOp && node.opType == "VAR_HANDLE")
      if (const schema::VarHandle *options = op->options_as_VarHandle()) {
        StringRef container = toText(options->container());
        (*handles)[node.name] =
            joinText(container.str(), container.empty() ? "" : "/",
                     toText(options->shared_name()).str());
      }
    // Of the built-in ops, only recurrent layers write to a variable tensor.
    bool writes = !isBuiltin || node.opType == "SVDF" ||
                  node.opType.ends_with("LSTM") || node.opType.ends_with("RNN");
    for (auto [position, input] : llvm::enumerate(toList(op->inputs()))) {
      if (input < 0 || !tensors[input]->is_variable() || isDefined[input] ||
          !writes || request.dropsStates)
        continue;
      if (depth > 0 || !isBuiltin)
        return refuse("unless --state is none, a variable tensor in a subgraph "
                      "or of a custom op");
      isDefined[input] = true;
      if (Result<> added =
              addVariableTensor(graph, *tensors[input], position, taken);
          !added)
        return added.failure();
    }
    // The rest only shape its message, and are often strings.
    if (node.opType == "FlexAssert" && !node.inputs.empty())
      node.inputs.truncate(1);
    if ((isEffect && !isResourceOp) ||
        llvm::any_of(node.subgraphs, [](const SourceGraph &inner) {
          return !inner.checks.empty();
        }))
      graph.checks.push_back(node.name);
  }

  for (auto [name, tensor] : llvm::zip(names, tensors))
    if (depth == 0 && tf_frontend::isComplex(getDTypeName(tensor->type())) &&
        (request.outputs.empty() ? llvm::is_contained(graph.outputs, name)
                                 : llvm::is_contained(request.outputs, name)))
      return Failure(tf_frontend::explainComplexOutput(name));

  for (auto [position, tensor] : llvm::enumerate(tensors))
    if (!isDefined[position])
      graph.constants.push_back({names[position], [this, tensor = tensor] {
                                   return readConstant(*tensor);
                                 }});
  return graph;
}

Result<SourceGraph> ModelReader::readMainGraph(const EntryPoint &entry) {
  Handles handles;
  Result<SourceGraph> graph = readGraph(entry, 0, &handles);
  if (!graph)
    return graph;
  const schema::Subgraph &source = *lookUp(model.subgraphs(), entry.subgraph);
  ResourceVariables variables(context, *graph);
  for (auto [op, node] : llvm::zip(toList(source.operators()), graph->nodes)) {
    if (!node.domain.empty() || node.opType != "CALL_ONCE")
      continue;
    const schema::CallOnce *options = op->options_as_CallOnce();
    Handles own;
    Result<SourceGraph> initializer =
        readGraph({options ? options->init_subgraph_index() : -1}, 1, &own);
    if (!initializer)
      return initializer;
    if (Result<> read = variables.initialize(*initializer, own); !read)
      return read.failure();
  }
  llvm::StringMap<const schema::Tensor *> tensors;
  for (auto [name, tensor] :
       llvm::zip(nameTensors(source, entry), toList(source.tensors())))
    tensors[name] = tensor;
  Result<> rewritten = variables.rewrite(handles, [&](StringRef name) {
    return tensors.contains(name) ? declare(*tensors[name], name)
                                  : DeclaredTensor{name};
  });
  if (!rewritten)
    return rewritten.failure();
  return graph;
}

bool ModelReader::hasRequestedNames(const EntryPoint &entry) {
  const schema::Subgraph *source = lookUp(model.subgraphs(), entry.subgraph);
  if (!source)
    return false;
  DenseSet<StringRef> names(llvm::from_range, nameTensors(*source, entry));
  auto isThere = [&](const auto &input) { return names.contains(input.name); };
  return llvm::all_of(request.inputShapes, isThere) &&
         llvm::all_of(request.frozenInputs, isThere) &&
         llvm::all_of(request.outputs,
                      [&](StringRef name) { return names.contains(name); });
}

Result<SourceGraph> ModelReader::read() {
  Result<std::vector<EntryPoint>> entries =
      findEntryPoints(model, request.signature);
  if (!entries)
    return entries.failure();
  auto found = llvm::find_if(*entries, [&](const EntryPoint &entry) {
    return hasRequestedNames(entry);
  });
  return readMainGraph(found == entries->end() ? entries->front() : *found);
}

static bool isTFLite(StringRef content) {
  return content.substr(4).starts_with(schema::ModelIdentifier());
}

static Result<> verifyFile(StringRef file) {
  if (!isTFLite(file))
    return Failure("this is not a TFLite model");
  // Whatever lies beyond the limit of a FlatBuffer is found by its offset.
  StringRef head = file.take_front(FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  flatbuffers::Verifier::Options options;
  options.max_tables = maxTables;
  flatbuffers::Verifier verifier(head.bytes_begin(), head.size(), options);
  if (!schema::VerifyModelBuffer(verifier))
    return Failure("this TFLite model is damaged or cut short");
  if (uint32_t version = schema::GetModel(file.data())->version(); version != 3)
    return Failure("this TFLite model has version ", version,
                   " of the format, but only 3 is supported");
  return {};
}

static OwningOpRef<ModuleOp> parseModel(MLIRContext &context,
                                        const ImportRequest &request) {
  auto fail = [&](const std::string &message) {
    emitError(UnknownLoc::get(&context)) << message;
    return OwningOpRef<ModuleOp>();
  };
  StringRef file = request.content.value_or("");
  if (!request.weightsPath.empty())
    return fail("a TFLite model holds its own weights, so --weights does not "
                "apply");
  if (Result<> verified = verifyFile(file); !verified)
    return fail(verified.message());
  ModelReader reader(context, file, request);
  Result<SourceGraph> graph = reader.read();
  if (!graph)
    return fail(graph.message());
  OwningOpRef<ModuleOp> module = importGraph(context, *graph, request);
  if (!module || failed(tf_frontend::checkNoLists(*module)))
    return {};
  return module;
}

static LogicalResult parseNode(const OpEntry &op, Node &node) {
  for (size_t index = 0; index < op.numInputs; ++index)
    if (!node.getInput(index))
      return failure();
  // Each built-in parser reads the scales that have an effect on its op.
  auto ignoreScales = [&](StringRef role, size_t count) {
    for (size_t index = 0; index < count; ++index)
      node.ignoreAttribute(joinText(role.str(), index, ".scale"));
  };
  constexpr size_t maxIntermediates = 12;
  ignoreScales("input", node.getNumInputs());
  ignoreScales("output", node.getNumOutputs());
  ignoreScales("intermediate", maxIntermediates);
  return parseRealOrComplex(node, op);
}

void tflite_frontend::registerFrontend(Registry &registry) {
  registry.modelParsers.add({formatName.str(), isTFLite, parseModel});
  registerFlexOps(registry);
  for (const OpEntry &op : getAllOps())
    registry.nodeParsers.add(
        {formatName.str(), op.domain.str(), op.opType.str(), 1,
         [op](Node &node) { return parseNode(op, node); }});
}
