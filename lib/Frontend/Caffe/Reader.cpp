// Turns a prototxt and its caffemodel into a SourceGraph.

#include "Reader.h"

#include "Layer.h"
#include "Prototxt.h"
#include "SourceGraph.h"
#include "Weights.pb.h"
#include "tenon/Support/Files.h"
#include "tenon/Support/StandIns.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace tenon;
using namespace tenon::caffe_frontend;

static constexpr StringLiteral formatName = "caffe";

using Blobs = SmallVector<const caffemodel::Blob *>;
using Dimensions = std::vector<Dimension>;

//===----------------------------------------------------------------------===//
// Fields
//===----------------------------------------------------------------------===//

/// Empty unless the field is there and is a string.
static StringRef getText(const Field *field) {
  auto text = field ? dyn_cast_or_null<StringAttr>(field->value) : nullptr;
  return text ? text.strref() : "";
}

static std::optional<int64_t> getInteger(const Field *field) {
  auto number = field ? dyn_cast_or_null<IntegerAttr>(field->value) : nullptr;
  return number ? std::optional(number.getInt()) : std::nullopt;
}

static Result<SmallVector<StringRef>> getNames(const Field &message,
                                               StringRef name) {
  SmallVector<StringRef> names;
  for (const Field *field : message.findAll(name))
    if (names.emplace_back(getText(field)).empty())
      return Failure("line ", field->line, ": '", name.str(),
                     "' must be a name in quotes");
  return names;
}

static Result<Dimensions> getDimensions(ArrayRef<const Field *> fields) {
  Dimensions dimensions;
  for (const Field *field : fields)
    if (!dimensions.emplace_back(Dimension{getInteger(field)}).size)
      return Failure("line ", field->line, ": an extent must be an integer");
  return dimensions;
}

static bool isTestPhase(const Field &phase) {
  return getText(&phase) == "TEST" || getInteger(&phase) == 1;
}

/// Whether the test phase, at level 0 and in `stages`, has the layer.
static Result<bool> isActive(const Field &layer, ArrayRef<StringRef> stages) {
  bool isIncluded = !layer.find("include");
  for (const Field &rule : layer.fields) {
    if (rule.name != "include" && rule.name != "exclude")
      continue;
    bool holds = true;
    for (const Field &term : rule.fields) {
      std::optional<int64_t> number = getInteger(&term);
      if (term.name == "phase" &&
          (isTestPhase(term) || getText(&term) == "TRAIN" || number == 0))
        holds &= isTestPhase(term);
      else if (number && (term.name == "min_level" || term.name == "max_level"))
        holds &= term.name == "min_level" ? *number <= 0 : *number >= 0;
      else if (term.name == "stage" || term.name == "not_stage")
        holds &= llvm::is_contained(stages, getText(&term)) ==
                 (term.name == "stage");
      else
        return Failure("line ", term.line, ": this '", term.name.str(),
                       "' is not a valid rule");
    }
    if (holds && rule.name == "exclude")
      return false;
    isIncluded |= holds;
  }
  return isIncluded;
}

/// The current spelling of a V1 layer's type, as "ReLU" for RELU.
static StringRef upgradeType(StringRef type) {
  std::string letters = type.str();
  llvm::erase(letters, '_');
  for (const LayerEntry &entry : getLayers())
    if (entry.type.equals_insensitive(letters))
      return entry.type;
  return type;
}

/// Whether a layer fetches data from outside the network.
static bool isDataLayer(StringRef type) {
  return llvm::is_contained({"Data", "ImageData", "HDF5Data", "MemoryData",
                             "WindowData", "AnnotatedData", "VideoData", "DATA",
                             "IMAGE_DATA", "HDF5_DATA", "MEMORY_DATA",
                             "WINDOW_DATA"},
                            type);
}

/// Whether a layer scores or stores the network's results.
static bool isEvaluation(StringRef type) {
  return type.ends_with_insensitive("Loss") ||
         llvm::is_contained({"Accuracy", "ACCURACY", "HDF5Output",
                             "HDF5_OUTPUT", "DetectionEvaluate"},
                            type);
}

/// Gathers the scalars that bear on inference, by their dotted paths.
static void flatten(const Field &message, const std::string &prefix,
                    llvm::StringMap<SmallVector<Attribute>> &values) {
  static constexpr StringLiteral notOptions[] = {
      "name",     "type",         "bottom",         "top",
      "include",  "exclude",      "param",          "blob_share_mode",
      "blobs_lr", "weight_decay", "propagate_down", "loss_weight"};
  for (const Field &field : message.fields) {
    if (field.name.ends_with("filler") || field.name == "engine" ||
        (prefix.empty() && (llvm::is_contained(notOptions, field.name) ||
                            (field.name == "phase" && isTestPhase(field)))))
      continue;
    std::string path = prefix + field.name.str();
    if (field.value)
      values[path].push_back(field.value);
    else
      flatten(field, path + ".", values);
  }
}

/// One attribute for all the values of a field, or null if their kinds differ.
static Attribute join(ArrayRef<Attribute> values, Builder &builder) {
  if (values.size() == 1)
    return values.front();
  if (llvm::all_of(values, llvm::IsaPred<StringAttr>))
    return builder.getArrayAttr(values);
  SmallVector<int64_t> integers;
  SmallVector<double> reals;
  for (Attribute value : values) {
    if (auto integer = dyn_cast<IntegerAttr>(value))
      reals.push_back(
          static_cast<double>(integers.emplace_back(integer.getInt())));
    else if (auto real = dyn_cast<FloatAttr>(value))
      reals.push_back(real.getValueAsDouble());
    else
      return {};
  }
  if (integers.size() == values.size())
    return builder.getDenseI64ArrayAttr(integers);
  return builder.getDenseF64ArrayAttr(reals);
}

//===----------------------------------------------------------------------===//
// Weights
//===----------------------------------------------------------------------===//

static Result<ElementsAttr> readBlob(const caffemodel::Blob &blob,
                                     Builder &builder) {
  auto shape = llvm::to_vector_of<int64_t>(blob.shape().extents());
  if (blob.has_num() || blob.has_channels() || blob.has_height() ||
      blob.has_width())
    shape = {blob.num(), blob.channels(), blob.height(), blob.width()};
  std::vector<float> narrowed(blob.doubles().begin(), blob.doubles().end());
  ArrayRef<float> data = narrowed;
  if (data.empty())
    data = ArrayRef(blob.floats().data(), blob.floats_size());

  std::optional<int64_t> count = 1;
  for (int64_t extent : shape)
    count =
        count && extent >= 0 ? llvm::checkedMul(*count, extent) : std::nullopt;
  if (count != static_cast<int64_t>(data.size()))
    return Failure("holds ", countOf(data.size(), "value"),
                   ", which does not fit its shape");
  return makeFloats(builder, shape, data);
}

/// A caffemodel opens with the network's name, if any, and then its inputs or
/// layers. In a GraphDef, the first field is no printable text.
static bool isCaffeModel(StringRef bytes) {
  constexpr StringLiteral layerTag = "\xA2\x06";
  if (bytes.size() < 2 || !bytes.starts_with("\x0A"))
    return bytes.starts_with(layerTag);
  size_t length = bytes.bytes_begin()[1];
  StringRef rest = bytes.substr(2 + length);
  return llvm::all_of(bytes.substr(2, length), llvm::isPrint) &&
         (rest.starts_with(layerTag) || rest.find_first_of("\x12\x1A") == 0);
}

//===----------------------------------------------------------------------===//
// The network
//===----------------------------------------------------------------------===//

namespace {
class NetReader {
public:
  explicit NetReader(MLIRContext &context) : builder(&context) {}

  Result<SourceGraph> read(const ImportRequest &request);

private:
  Result<> readWeights(const std::string &path);
  Result<> addInputs(ArrayRef<StringRef> names, ArrayRef<Dimensions> shapes,
                     int line);
  Result<> addNetInputs();
  Result<> addLayer(const Field &layer);
  Blobs findBlobs(const Field &layer, StringRef name);
  Result<> readAttributes(const Field &layer, const Blobs &blobs,
                          NamedAttrList &attributes);
  Result<> connect();
  void addHiddenStates();

  Builder builder;
  Field net;
  caffemodel::Net weights;
  llvm::StringMap<Blobs> blobsOfLayer;
  /// The blobs that layers share, by the name of their `param`.
  llvm::StringMap<const caffemodel::Blob *> sharedBlobs;
  /// The tops of data layers, which are inputs only if something reads them.
  llvm::StringSet<> fetched;
  SourceGraph graph{formatName};
};
} // namespace

Result<> NetReader::readWeights(const std::string &path) {
  auto fail = [&](const std::string &why) {
    return Failure("the weights '", path, "': ", why);
  };
  Result<MappedBytes> file = MappedBytes::open(path);
  if (!file)
    return fail(file.message());
  if (file->view().starts_with("\x89HDF"))
    return fail("HDF5 is not supported; save them as a binary caffemodel");
  if (std::string what = explainStandIn(file->view(), "weights"); !what.empty())
    return fail("this is " + what);
  if (file->size() > INT_MAX || !weights.ParseFromString(file->view()) ||
      (weights.layers().empty() && weights.v1_layers().empty()))
    return fail("the file is truncated or damaged, or is not a caffemodel");

  auto add = [&](const auto &layer) {
    if (!layer.blobs().empty())
      blobsOfLayer[layer.name()] =
          Blobs(llvm::make_pointer_range(layer.blobs()));
  };
  llvm::for_each(weights.layers(), add);
  for (const caffemodel::V1Layer &layer : weights.v1_layers()) {
    if (layer.has_v0_layer())
      return fail("V0 layers are not supported; Caffe's "
                  "upgrade_net_proto_binary converts them");
    add(layer);
  }
  return {};
}

/// There is a shape for each name, one for all, or none.
Result<> NetReader::addInputs(ArrayRef<StringRef> names,
                              ArrayRef<Dimensions> shapes, int line) {
  if (shapes.size() > 1 && shapes.size() != names.size())
    return Failure("line ", line, ": there are ",
                   countOf(shapes.size(), "shape"), " for ",
                   countOf(names.size(), "input"));
  for (auto [index, name] : llvm::enumerate(names)) {
    graph.inputs.push_back({name, "float32"});
    if (!shapes.empty())
      graph.inputs.back().shape = shapes[index % shapes.size()];
  }
  return {};
}

static Result<std::vector<Dimensions>> getShapes(const Field *message,
                                                 StringRef name) {
  std::vector<Dimensions> shapes;
  if (!message)
    return shapes;
  for (const Field *field : message->findAll(name)) {
    Result<Dimensions> shape = getDimensions(field->findAll("dim"));
    if (!shape)
      return shape.failure();
    shapes.push_back(*shape);
  }
  return shapes;
}

Result<> NetReader::addNetInputs() {
  Result<SmallVector<StringRef>> names = getNames(net, "input");
  Result<std::vector<Dimensions>> shapes = getShapes(&net, "input_shape");
  Result<Dimensions> extents = getDimensions(net.findAll("input_dim"));
  if (!names || !shapes || !extents)
    return !names    ? names.failure()
           : !shapes ? shapes.failure()
                     : extents.failure();
  if (!extents->empty() && extents->size() != 4 * names->size())
    return Failure("line ", net.find("input_dim")->line,
                   ": each input needs four 'input_dim' fields");
  for (auto first = extents->begin(); first != extents->end(); first += 4)
    shapes->emplace_back(first, first + 4);
  if (names->empty())
    return {};
  return addInputs(*names, *shapes, net.find("input")->line);
}

Blobs NetReader::findBlobs(const Field &layer, StringRef name) {
  Blobs blobs = blobsOfLayer.lookup(name);
  for (auto [index, param] : llvm::enumerate(layer.findAll("param"))) {
    StringRef key = getText(param->value ? param : param->find("name"));
    if (key.empty())
      continue;
    if (index < blobs.size())
      sharedBlobs.try_emplace(key, blobs[index]);
    else if (index == blobs.size() && sharedBlobs.contains(key))
      blobs.push_back(sharedBlobs[key]);
  }
  return blobs;
}

Result<> NetReader::readAttributes(const Field &layer, const Blobs &blobs,
                                   NamedAttrList &attributes) {
  llvm::StringMap<SmallVector<Attribute>> fields;
  flatten(layer, "", fields);
  for (const auto &[path, values] : fields) {
    Attribute joined = join(values, builder);
    if (!joined)
      return Failure("'", path.str(), "' mixes numbers and text");
    attributes.set(path, joined);
  }
  for (auto [index, blob] : llvm::enumerate(blobs)) {
    Result<ElementsAttr> elements = readBlob(*blob, builder);
    if (!elements)
      return Failure("blob ", index, " of its weights ", elements.message());
    attributes.set(getBlobName(index), *elements);
  }
  return {};
}

Result<> NetReader::addLayer(const Field &layer) {
  if (layer.find("layer"))
    return Failure("line ", layer.line, ": V0 layers are not supported; ",
                   "Caffe's upgrade_net_proto_text converts them");
  StringRef type = getText(layer.find("type"));
  if (type.empty())
    return Failure("line ", layer.line, ": the layer names no type");
  for (StringRef name : {"name", "type"})
    if (auto all = layer.findAll(name); all.size() > 1)
      return Failure("line ", all[1]->line, ": the layer has a second '",
                     name.str(), "'");
  Result<SmallVector<StringRef>> bottoms = getNames(layer, "bottom"),
                                 tops = getNames(layer, "top");
  if (!bottoms || !tops)
    return bottoms ? tops.failure() : bottoms.failure();

  if (type == "Input") {
    auto shapes = getShapes(layer.find("input_param"), "shape");
    return shapes ? addInputs(*tops, *shapes, layer.line) : shapes.failure();
  }
  if (isDataLayer(type)) {
    for (StringRef top : *tops)
      fetched.insert(top);
    size_t first = graph.inputs.size();
    Result<> added = addInputs(*tops, {}, layer.line);
    const Field *memory = layer.find("memory_data_param");
    if (memory && !tops->empty())
      graph.inputs[first].shape = {{{getInteger(memory->find("batch_size"))},
                                    {getInteger(memory->find("channels"))},
                                    {getInteger(memory->find("height"))},
                                    {getInteger(memory->find("width"))}}};
    return added;
  }
  if (isEvaluation(type))
    return {};

  SourceNode &node = graph.nodes.emplace_back();
  node.name = getText(layer.find("name"));
  node.opType = layer.name == "layers" ? upgradeType(type) : type;
  node.inputs = *bottoms;
  node.outputs = *tops;
  node.readAttributes = [this, &layer, blobs = findBlobs(layer, node.name)](
                            Node::Description &description) {
    return readAttributes(layer, blobs, description.attributes);
  };
  return {};
}

/// Gives each value of a blob that layers overwrite a name of its own, and
/// makes outputs of the values that no layer reads. The blob's own name goes to
/// its last value, unless it is an input's.
Result<> NetReader::connect() {
  llvm::StringMap<int64_t> writesLeft;
  llvm::StringMap<StringRef> current;
  llvm::StringSet<> inputs, read;
  for (const DeclaredTensor &input : graph.inputs) {
    inputs.insert(input.name);
    current[input.name] = input.name;
  }
  for (const SourceNode &node : graph.nodes)
    for (StringRef top : node.outputs)
      ++writesLeft[top];

  for (SourceNode &node : graph.nodes) {
    for (StringRef &bottom : node.inputs) {
      if (!current.contains(bottom) && writesLeft.contains(bottom))
        return Failure("node '", node.name.str(), "' (", node.opType.str(),
                       "): it reads '", bottom.str(),
                       "' before any layer has written it");
      if (current.contains(bottom))
        bottom = current[bottom];
      read.insert(bottom);
    }
    for (StringRef &top : node.outputs) {
      StringRef blob = top;
      if (--writesLeft[blob] > 0 || inputs.contains(blob)) {
        std::string name = (blob + "@" + node.name).str();
        while (!writesLeft.try_emplace(name).second)
          name += "@";
        top = builder.getStringAttr(name);
      }
      current[blob] = top;
    }
  }
  for (const SourceNode &node : graph.nodes)
    for (StringRef top : node.outputs)
      if (!read.contains(top))
        graph.outputs.push_back(top);
  llvm::erase_if(graph.inputs, [&](const DeclaredTensor &input) {
    return fetched.contains(input.name) && !read.contains(input.name);
  });
  return {};
}

/// A recurrent layer that does not expose its hidden state keeps it from one
/// run to the next. So it is exposed here, as a session's state.
void NetReader::addHiddenStates() {
  llvm::StringSet<> taken;
  for (const SourceNode &node : graph.nodes)
    taken.insert_range(
        llvm::concat<const StringRef>(node.inputs, node.outputs));
  auto claim = [&](std::string name) -> StringRef {
    while (!taken.insert(name).second)
      name += '_';
    return builder.getStringAttr(name);
  };
  for (SourceNode &node : graph.nodes) {
    // An exposed state has tops of its own.
    if ((node.opType != "LSTM" && node.opType != "RNN") ||
        node.outputs.size() != 1 || node.inputs.size() < 2)
      continue;
    for (char part : StringRef(node.opType == "LSTM" ? "hc" : "h")) {
      std::string stem = (node.name + "/" + Twine(part)).str();
      node.inputs.push_back(claim(stem + "_0"));
      node.outputs.push_back(claim(stem + "_T"));
      graph.inputs.push_back({node.inputs.back(), "float32", {{{1}, {}, {}}}});
      graph.states.push_back({node.inputs.back(), node.outputs.back()});
    }
    node.readAttributes =
        [this, read = node.readAttributes](Node::Description &description) {
          Result<> result = read(description);
          description.attributes.set("recurrent_param.expose_hidden",
                                     builder.getI64IntegerAttr(1));
          return result;
        };
  }
}

Result<SourceGraph> NetReader::read(const ImportRequest &request) {
  StringRef content = request.content.value_or("");
  if (isCaffeModel(content))
    return Failure("this is a caffemodel; name the network's prototxt as the "
                   "model, and this file with --weights");
  Result<Field> parsed = parsePrototxt(content, builder);
  if (!parsed)
    return parsed.failure();
  net = std::move(*parsed);
  if (!request.weightsPath.empty()) {
    if (Result<> loaded = readWeights(request.weightsPath); !loaded)
      return loaded.failure();
    if (request.dataFiles)
      request.dataFiles->push_back(request.weightsPath);
  }
  if (Result<> added = addNetInputs(); !added)
    return added.failure();

  SmallVector<StringRef> stages;
  if (const Field *state = net.find("state"))
    stages = llvm::map_to_vector(state->findAll("stage"), getText);
  for (const Field &field : net.fields) {
    if (!llvm::is_contained(netFields, field.name))
      return Failure("line ", field.line, ": a network has no field '",
                     field.name.str(), "'");
    if (field.name != "layer" && field.name != "layers")
      continue;
    Result<bool> active = isActive(field, stages);
    if (!active)
      return active.failure();
    if (Result<> added = *active ? addLayer(field) : Result<>(); !added)
      return added.failure();
  }
  if (Result<> connected = connect(); !connected)
    return connected.failure();
  if (!request.dropsStates)
    addHiddenStates();
  return std::move(graph);
}

static OwningOpRef<ModuleOp> parseModel(MLIRContext &context,
                                        const ImportRequest &request) {
  NetReader reader(context);
  Result<SourceGraph> graph = reader.read(request);
  if (graph)
    return importGraph(context, *graph, request);
  emitError(UnknownLoc::get(&context)) << graph.message();
  return {};
}

void caffe_frontend::registerFrontend(Registry &registry) {
  registry.modelParsers.add({formatName.str(),
                             [](StringRef content) {
                               return isPrototxt(content) ||
                                      isCaffeModel(content);
                             },
                             parseModel});
  for (const LayerEntry &entry : getLayers())
    registry.nodeParsers.add(
        {formatName.str(), "", entry.type.str(), 1,
         [&entry](Node &node) { return Layer::parse(node, entry); }});
}
