// Parses an ONNX file, and describes it as a SourceGraph. It may be binary, in
// protobuf's text form, or in ONNX's own text syntax.

#include "Reader.h"

#include "Declarations.h"
#include "DimensionNames.h"
#include "Flow.h"
#include "Functions.h"
#include "ProtobufText.h"
#include "Schemas.h"
#include "SourceGraph.h"
#include "TensorReader.h"
#include "onnx/defs/parser.h"
#include "tenon/Format/CompiledModel.h"
#include "tenon/Support/DataTypes.h"
#include "llvm/ADT/StringSet.h"

#include <deque>

using namespace tenon;
using namespace tenon::onnx_frontend;

//===----------------------------------------------------------------------===//
// Files
//===----------------------------------------------------------------------===//

/// A binary model opens with field 1, its IR version.
static bool isBinary(StringRef content) { return content.starts_with("\x08"); }

static bool isProtobufText(StringRef content) {
  return onnx::ModelProto::descriptor()->FindFieldByName(
      std::string_view(getFirstField(content)));
}

/// A text model opens with a header such as "<ir_version: 10".
static bool isText(StringRef content) {
  StringRef text = dropSpaceAndComments(content);
  if (!text.consume_front("<"))
    return false;
  text = dropSpaceAndComments(text);
  return text.ltrim("abcdefghijklmnopqrstuvwxyz_").ltrim().starts_with(":");
}

/// Makes one line of a message of libonnx's.
static std::string joinLines(StringRef message) {
  SmallVector<StringRef> words;
  llvm::SplitString(message, words);
  return llvm::join(words, " ");
}

/// libonnx's parser recurses with no limit, inside a bracket each time.
static bool nestsTooDeeply(StringRef text) {
  int depth = 0;
  for (size_t i = 0; i < text.size() && depth <= limits::nesting; ++i) {
    if (text[i] == '#') {
      i = std::min(text.find('\n', i), text.size());
    } else if (text[i] == '"') {
      for (++i; i < text.size() && text[i] != '"'; ++i)
        i += text[i] == '\\';
    } else if (text[i] == '(' || text[i] == '{') {
      ++depth;
    } else if (text[i] == ')' || text[i] == '}') {
      --depth;
    }
  }
  return depth > limits::nesting;
}

static Result<> parseText(StringRef content, onnx::ModelProto &model) {
  StringRef prefix = "the ONNX text is not valid: ";
  if (content.contains('\0'))
    return Failure(prefix.str(), "it has a zero byte");
  std::string text = normalizeText(content);
  if (nestsTooDeeply(text))
    return Failure(prefix.str(), "its brackets nest too deeply");
  onnx::OnnxParser parser(text.c_str());
  try {
    if (onnx::Common::Status status = parser.Parse(model); !status.IsOK())
      return Failure(prefix.str(), joinLines(status.ErrorMessage()));
  } catch (const std::exception &error) {
    return Failure(prefix.str(), "cannot read the value before ",
                   parser.GetCurrentPos(), ": ", joinLines(error.what()));
  }
  return {};
}

/// How deep in subgraphs the parser was when it stopped.
static int findLastDepth(const onnx::GraphProto &graph) {
  if (graph.node().empty() || graph.node().rbegin()->attribute().empty())
    return 0;
  return 1 + findLastDepth(graph.node().rbegin()->attribute().rbegin()->g());
}

static Result<> parseBinary(StringRef content, onnx::ModelProto &model,
                            int depth) {
  google::protobuf::io::CodedInputStream stream(
      content.bytes_begin(), static_cast<int>(content.size()));
  stream.SetRecursionLimit(depth);
  if (!model.ParseFromCodedStream(&stream) || !stream.ConsumedEntireMessage())
    return Failure("the ONNX model is truncated or damaged");
  return {};
}

static Result<> parseFile(StringRef content, onnx::ModelProto &model) {
  if (isText(content))
    return parseText(content, model);
  if (content.size() > INT_MAX)
    return Failure("an ONNX file cannot pass 2 GiB; save the model with its "
                   "weights as external data");
  // A subgraph is three messages further in, and its types need a few more.
  constexpr int depth = 3 * limits::nesting + 12;
  Result<> parsed = isProtobufText(content)
                        ? parseProtobufText(content, model, depth)
                        : parseBinary(content, model, depth);
  if (!parsed && findLastDepth(model.graph()) > limits::nesting)
    return Failure("subgraphs nest more than ", limits::nesting, " deep");
  if (!parsed && isProtobufText(content))
    return Failure("the ONNX model's protobuf text is not valid: ",
                   parsed.message());
  if (!parsed)
    return parsed;
  if (!model.has_graph())
    return Failure("the file holds no graph; it is truncated, or not an ONNX "
                   "model");
  return {};
}

//===----------------------------------------------------------------------===//
// Graphs
//===----------------------------------------------------------------------===//

static StringRef getDomain(StringRef name) {
  return name == "ai.onnx" ? "" : name;
}

/// If `node` is a Constant of strings, those as a tensor. Else null.
static onnx::TensorProto *getConstantStrings(onnx::NodeProto &node) {
  if (node.op_type() != "Constant" || !getDomain(node.domain()).empty() ||
      node.attribute_size() != 1 || node.output_size() != 1)
    return nullptr;
  onnx::AttributeProto &value = *node.mutable_attribute(0);
  if (value.name() == "value" &&
      value.t().data_type() == onnx::TensorProto::STRING)
    return value.mutable_t();
  if (value.name() != "value_string" && value.name() != "value_strings")
    return nullptr;
  onnx::TensorProto &tensor = *value.mutable_t();
  tensor.set_data_type(onnx::TensorProto::STRING);
  if (value.name() == "value_string") {
    tensor.add_string_data(value.s());
  } else {
    tensor.add_dims(value.strings_size());
    *tensor.mutable_string_data() = value.strings();
  }
  return &tensor;
}

namespace {
/// The model's graph, or one call of a function.
struct Frame {
  Result<> readOpsets(
      const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto> &list);

  const Frame *caller = nullptr;
  /// Null unless the function is a local one.
  const onnx::FunctionProto *function = nullptr;
  llvm::StringMap<int64_t> opsets;
  onnx::GraphProto body;
  SourceGraph graph;
};

class ModelReader {
public:
  ModelReader(MLIRContext &context, const ImportRequest &request)
      : builder(&context), tensors(context, request) {}

  /// The graph refers to this reader.
  Result<SourceGraph> read(StringRef content, ModelMetadata *metadata);

private:
  SourceGraph readGraph(onnx::GraphProto &proto, const Frame &frame);
  SourceNode readNode(onnx::NodeProto &proto, const Frame &frame);
  Result<> readAttributes(onnx::NodeProto &proto, const Frame &frame,
                          Node::Description &node);
  Result<Attribute> readAttribute(onnx::AttributeProto &proto);
  Result<ElementsAttr> readTensor(onnx::TensorProto &proto);
  Result<ElementsAttr> readTensor(onnx::SparseTensorProto &proto);
  Result<const SourceGraph *> readCall(const onnx::NodeProto &call,
                                       const onnx::FunctionProto &function,
                                       const Frame &caller, bool isLocal);
  Result<const SourceGraph *> readLocalCall(const onnx::NodeProto &call,
                                            const onnx::FunctionProto &function,
                                            const Frame &caller);

  Builder builder;
  TensorReader tensors;
  onnx::ModelProto model;
  /// By domain, name and overload.
  std::map<std::array<StringRef, 3>, const onnx::FunctionProto *> functions;
  std::deque<Frame> frames;
  limits::Expansion expansion;
  // The body of a loop may be imported several times.
  DenseMap<const google::protobuf::Message *, ElementsAttr> takenTensors;
  DenseMap<const onnx::NodeProto *, const SourceGraph *> localCalls;
};
} // namespace

Result<> Frame::readOpsets(
    const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto> &list) {
  for (const onnx::OperatorSetIdProto &opset : list) {
    // The specification binds a node to the highest version of its domain.
    int64_t &version = opsets[getDomain(opset.domain())];
    version = std::max(version, opset.version());
  }
  if (int64_t version = opsets.lookup(""); version > newestOpset)
    return Failure("the ", caller ? "function" : "model", " uses opset ",
                   version, ", but the newest that is supported is ",
                   newestOpset);
  if (caller)
    for (const auto &opset : caller->opsets)
      opsets.try_emplace(opset.first(), opset.second);
  return {};
}

/// Null if the standard does not define the op, or the domain is not imported.
static const onnx::OpSchema *findSchema(const onnx::NodeProto &proto,
                                        const Frame &frame) {
  StringRef domain = getDomain(proto.domain());
  return findSchema(domain, proto.op_type(), frame.opsets.lookup(domain));
}

Result<ElementsAttr> ModelReader::readTensor(onnx::TensorProto &proto) {
  if (proto.data_type() == onnx::TensorProto::STRING) {
    auto shape = llvm::to_vector(proto.dims());
    auto strings = llvm::to_vector_of<StringRef>(proto.string_data());
    if (tensorByteSize(shape, 1) != strings.size())
      return Failure("it has ", countOf(strings.size(), "string"),
                     ", but its shape is ", formatExtents(shape));
    return ElementsAttr(DenseStringElementsAttr::get(
        RankedTensorType::get(shape, builder.getNoneType()), strings));
  }
  if (ElementsAttr taken = takenTensors.lookup(&proto))
    return taken;
  Result<ElementsAttr> elements = tensors.take(proto);
  if (elements)
    takenTensors[&proto] = *elements;
  return elements;
}

Result<ElementsAttr> ModelReader::readTensor(onnx::SparseTensorProto &proto) {
  if (ElementsAttr taken = takenTensors.lookup(&proto))
    return taken;
  Result<ElementsAttr> elements = tensors.take(proto, expansion);
  if (elements)
    takenTensors[&proto] = *elements;
  return elements;
}

Result<Attribute> ModelReader::readAttribute(onnx::AttributeProto &proto) {
  switch (proto.type()) {
  case onnx::AttributeProto::INT:
    return Attribute(builder.getI64IntegerAttr(proto.i()));
  case onnx::AttributeProto::FLOAT:
    return Attribute(builder.getF64FloatAttr(proto.f()));
  case onnx::AttributeProto::STRING:
    return Attribute(builder.getStringAttr(proto.s()));
  case onnx::AttributeProto::INTS:
    return Attribute(
        builder.getDenseI64ArrayAttr(llvm::to_vector(proto.ints())));
  case onnx::AttributeProto::FLOATS:
    return Attribute(builder.getDenseF64ArrayAttr(
        llvm::to_vector_of<double>(proto.floats())));
  case onnx::AttributeProto::STRINGS:
    return Attribute(builder.getStrArrayAttr(
        llvm::to_vector_of<StringRef>(proto.strings())));
  case onnx::AttributeProto::TYPE_PROTO:
    return readTypeAttribute(builder.getContext(), proto.tp());
  case onnx::AttributeProto::TENSOR: {
    if (proto.t().data_type() == onnx::TensorProto::STRING)
      return Attribute(builder.getStrArrayAttr(
          llvm::to_vector_of<StringRef>(proto.t().string_data())));
    Result<ElementsAttr> elements = readTensor(*proto.mutable_t());
    if (!elements)
      return elements.failure();
    return Attribute(*elements);
  }
  case onnx::AttributeProto::SPARSE_TENSOR: {
    Result<ElementsAttr> elements = readTensor(*proto.mutable_sparse_tensor());
    if (!elements)
      return elements.failure();
    return Attribute(*elements);
  }
  default:
    return Failure("attributes of the kind ",
                   onnx::AttributeProto::AttributeType_Name(proto.type()),
                   " are not supported");
  }
}

Result<> ModelReader::readAttributes(onnx::NodeProto &proto, const Frame &frame,
                                     Node::Description &node) {
  if (!frame.opsets.contains(node.domain))
    return Failure("the model imports no opset for the domain '",
                   node.domain.empty() ? "ai.onnx" : node.domain.str(), "'");
  if (const onnx::OpSchema *schema = findSchema(proto, frame)) {
    try {
      schema->Verify(proto);
    } catch (const std::exception &error) {
      return Failure("it is not valid in opset ", node.version, ": ",
                     joinLines(error.what()));
    }
    for (const auto &[name, attribute] : schema->attributes()) {
      onnx::AttributeProto standard = attribute.default_value;
      if (standard.has_type())
        if (Result<Attribute> value = readAttribute(standard))
          node.defaults.set(name, *value);
    }
  }

  for (onnx::AttributeProto &attribute : *proto.mutable_attribute()) {
    StringRef name = attribute.name();
    // These are notes of a tool's own, and a hint on reusing memory.
    if (name.starts_with("__") || name == "consumed_inputs")
      continue;
    if (name.empty())
      return Failure("an attribute has no name");
    if (!attribute.ref_attr_name().empty())
      return Failure("the attribute '", attribute.name(),
                     "' refers to another, which only a function's nodes may");
    if (attribute.has_g())
      continue;
    Result<Attribute> value = readAttribute(attribute);
    if (!value)
      return Failure("attribute '", attribute.name(), "': ", value.message());
    // The value is dense by now.
    if (name == "sparse_value" && node.opType == "Constant")
      name = "value";
    if (node.attributes.set(name, *value))
      return Failure("the attribute '", attribute.name(), "' is given twice");
  }
  return {};
}

Result<const SourceGraph *>
ModelReader::readCall(const onnx::NodeProto &call,
                      const onnx::FunctionProto &function, const Frame &caller,
                      bool isLocal) {
  Frame &frame = frames.emplace_back();
  frame.caller = &caller;
  frame.function = isLocal ? &function : nullptr;
  if (Result<> versions = frame.readOpsets(function.opset_import()); !versions)
    return versions.failure();
  if (Result<> made = instantiate(function, call, frame.body, expansion); !made)
    return made.failure();
  frame.graph = readGraph(frame.body, frame);
  return &frame.graph;
}

Result<const SourceGraph *>
ModelReader::readLocalCall(const onnx::NodeProto &call,
                           const onnx::FunctionProto &function,
                           const Frame &caller) {
  if (const SourceGraph *known = localCalls.lookup(&call))
    return known;
  int depth = 0;
  for (const Frame *frame = &caller; frame; frame = frame->caller, ++depth)
    if (frame->function == &function)
      return Failure("the function calls itself, which ONNX does not allow");
  if (depth > limits::nesting)
    return Failure("functions nest more than ", limits::nesting, " deep");
  auto declares = [&](const onnx::AttributeProto &given) {
    return given.name().starts_with("__") ||
           llvm::is_contained(function.attribute(), given.name()) ||
           llvm::any_of(function.attribute_proto(), [&](const auto &standard) {
             return standard.name() == given.name();
           });
  };
  for (const onnx::AttributeProto &attribute : call.attribute())
    if (!declares(attribute))
      return Failure("the function has no attribute '", attribute.name(), "'");
  Result<const SourceGraph *> body =
      readCall(call, function, caller, /*isLocal=*/true);
  if (body)
    localCalls[&call] = *body;
  return body;
}

/// Appends the names that `graph` reads but does not define.
static void findCaptures(const SourceGraph &graph,
                         SmallVectorImpl<StringRef> &captures) {
  llvm::StringSet<> seen{""};
  for (const DeclaredTensor &input : graph.inputs)
    seen.insert(input.name);
  for (const SourceConstant &constant : graph.constants)
    seen.insert(constant.name);
  for (const SourceNode &node : graph.nodes)
    seen.insert_range(node.outputs);
  auto read = [&](ArrayRef<StringRef> names) {
    for (StringRef name : names)
      if (seen.insert(name).second)
        captures.push_back(name);
  };
  for (const SourceNode &node : graph.nodes) {
    read(node.inputs);
    read(node.captures);
  }
  read(graph.outputs);
}

SourceNode ModelReader::readNode(onnx::NodeProto &proto, const Frame &frame) {
  SourceNode node{proto.name(), proto.op_type(), getDomain(proto.domain())};
  auto opset = frame.opsets.find(node.domain);
  // `readAttributes` reports a missing opset, once the op is known to exist.
  node.version = opset == frame.opsets.end() ? INT64_MAX : opset->second;
  llvm::append_range(node.inputs, proto.input());
  llvm::append_range(node.outputs, proto.output());
  for (StringRef output : node.outputs)
    if (node.name.empty())
      node.name = output;
  // Parsing has limited how deeply subgraphs nest.
  for (onnx::AttributeProto &attribute : *proto.mutable_attribute()) {
    if (!attribute.has_g())
      continue;
    node.subgraphs.push_back(readGraph(*attribute.mutable_g(), frame));
    node.subgraphs.back().name = attribute.name();
    findCaptures(node.subgraphs.back(), node.captures);
  }
  node.readAttributes = [this, &proto, &frame](Node::Description &description) {
    return readAttributes(proto, frame, description);
  };

  if (auto found = functions.find({node.domain, node.opType, proto.overload()});
      found != functions.end()) {
    node.isLocalFunction = true;
    node.readBody = [this, &proto, &frame, found](ArrayRef<Type>) {
      return readLocalCall(proto, *found->second, frame);
    };
  } else if (const onnx::OpSchema *schema = findSchema(proto, frame);
             schema &&
             (schema->HasFunction() || schema->HasContextDependentFunction())) {
    int version = static_cast<int>(std::min<int64_t>(node.version, INT_MAX));
    node.readBody = [this, &proto, &frame, schema, version](
                        ArrayRef<Type> types) -> Result<const SourceGraph *> {
      try {
        schema->Verify(proto);
        Result<onnx::FunctionProto> function =
            buildStandardFunction(*schema, version, proto, types);
        if (!function)
          return function.failure();
        return readCall(proto, *function, frame, /*isLocal=*/false);
      } catch (const std::exception &error) {
        return Failure("it is not valid in opset ", version, ": ",
                       joinLines(error.what()));
      }
    };
  }
  return node;
}

SourceGraph ModelReader::readGraph(onnx::GraphProto &proto,
                                   const Frame &frame) {
  SourceGraph graph{formatName};
  for (onnx::TensorProto &tensor : *proto.mutable_initializer())
    graph.constants.push_back(
        {tensor.name(), [this, &tensor] { return readTensor(tensor); }});
  for (onnx::SparseTensorProto &tensor : *proto.mutable_sparse_initializer())
    graph.constants.push_back({tensor.values().name(),
                               [this, &tensor] { return readTensor(tensor); }});

  llvm::StringSet<> constants;
  for (const SourceConstant &constant : graph.constants)
    constants.insert(constant.name);
  for (const onnx::ValueInfoProto &input : proto.input())
    if (!constants.contains(input.name()))
      graph.inputs.push_back(readDeclaration(input));
    else if (model.ir_version() >= 4)
      graph.overridable.push_back(readDeclaration(input));
  for (const onnx::ValueInfoProto &info : proto.value_info())
    graph.hints.push_back(readDeclaration(info));
  for (const onnx::ValueInfoProto &output : proto.output()) {
    graph.outputs.emplace_back(output.name());
    graph.hints.push_back(readDeclaration(output));
  }
  for (onnx::NodeProto &node : *proto.mutable_node()) {
    if (onnx::TensorProto *strings = getConstantStrings(node))
      graph.constants.push_back(
          {node.output(0), [this, strings] { return readTensor(*strings); }});
    else
      graph.nodes.push_back(readNode(node, frame));
  }
  return graph;
}

static ModelMetadata readMetadata(const onnx::ModelProto &model) {
  ModelMetadata metadata;
  metadata.standard = {{"producer_name", model.producer_name()},
                       {"graph_name", model.graph().name()},
                       {"domain", model.domain()},
                       {"description", model.doc_string()},
                       {"graph_description", model.graph().doc_string()},
                       {"version", model.has_model_version()
                                       ? std::to_string(model.model_version())
                                       : ""}};
  std::erase_if(metadata.standard,
                [](const auto &entry) { return entry.second.empty(); });
  for (const onnx::StringStringEntryProto &entry : model.metadata_props())
    metadata.custom[entry.key()] = entry.value();
  return metadata;
}

Result<SourceGraph> ModelReader::read(StringRef content,
                                      ModelMetadata *metadata) {
  if (Result<> parsed = parseFile(content, model); !parsed)
    return parsed.failure();
  if (metadata)
    *metadata = readMetadata(model);
  Frame &frame = frames.emplace_back();
  if (Result<> versions = frame.readOpsets(model.opset_import()); !versions)
    return versions.failure();
  if (frame.opsets.empty() && model.ir_version() >= 3)
    return Failure("the model imports no opset; it may be truncated");
  // Before IR version 3 there was only one opset.
  if (frame.opsets.empty())
    frame.opsets[""] = 1;
  for (const onnx::FunctionProto &function : model.functions()) {
    std::array<StringRef, 3> key{getDomain(function.domain()), function.name(),
                                 function.overload()};
    if (!functions.emplace(key, &function).second)
      return Failure("the function '", function.name(), "' is defined twice");
  }
  return readGraph(*model.mutable_graph(), frame);
}

static OwningOpRef<ModuleOp> parseModel(MLIRContext &context,
                                        const ImportRequest &request) {
  ModelReader reader(context, request);
  Result<SourceGraph> graph =
      request.weightsPath.empty()
          ? reader.read(request.content.value_or(""), request.metadata)
          : Failure("--weights does not apply: an ONNX model holds its weights "
                    "or names their files");
  if (graph)
    return importWithNamesAsHints(context, *graph, request);
  emitError(UnknownLoc::get(&context)) << graph.message();
  return {};
}

void onnx_frontend::registerFrontend(Registry &registry) {
  registry.modelParsers.add({formatName.str(),
                             [](StringRef content) {
                               return isBinary(content) || isText(content) ||
                                      isProtobufText(content);
                             },
                             parseModel});
  registerOps(registry);
  registerBundleOps(registry);
}
