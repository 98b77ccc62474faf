// Builds `@main` from a source graph: its signature, around the graph's nodes.

#include "GraphScope.h"
#include "Ports.h"
#include "RankChoice.h"
#include "StatePairs.h"
#include "StorageTypes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Iterators.h"
#include "tenon/Dialect/NN/Algorithms.h"
#include "tenon/Dialect/NN/NN.h"
#include "tenon/Dialect/NN/Parts.h"
#include "tenon/Frontend/Overridable.h"
#include "tenon/Support/DataTypes.h"
#include "tenon/Support/Options.h"
#include "tenon/Support/Origin.h"
#include "tenon/Support/Suggest.h"
#include "llvm/ADT/StringSet.h"

using namespace tenon;

using Dimensions = std::vector<Dimension>;

/// "float32 [batch]x3", in the manner of nn::describeType.
static std::string describe(const DeclaredTensor &tensor) {
  if (!tensor.shape)
    return tensor.dtype;
  nn::Shape shape;
  for (const auto &[size, name] : *tensor.shape)
    shape.push_back(size           ? *size
                    : name.empty() ? nn::Extent::invalid()
                                   : nn::Extent::symbol(name));
  return tensor.dtype + (tensor.dtype.empty() ? "" : " ") +
         nn::formatShape(shape);
}

/// Whether a tensor of `type` can be what `declared` describes.
static bool canMatch(const DeclaredTensor &declared, Type type) {
  if (!declared.dtype.empty() &&
      declared.dtype != nn::getDTypeName(getElementTypeOrSelf(type)))
    return false;
  return !declared.shape ||
         llvm::all_of_zip(*declared.shape, nn::getShape(type),
                          [](const Dimension &stated, const nn::Extent &found) {
                            return !stated.size || !found.isStatic() ||
                                   found == *stated.size;
                          });
}

namespace {
class GraphImporter {
public:
  GraphImporter(MLIRContext &context, const SourceGraph &graph,
                const ImportRequest &request, bool hasNewInputs = false)
      : context(context), graph(graph), request(request),
        hasNewInputs(hasNewInputs), builder(&context),
        scope(builder, graph, request), index(scope.getIndex()) {}

  // An importer serves one of these.
  OwningOpRef<ModuleOp> run();
  /// Checks what needs no ranks, and gives the signature as the model states
  /// it.
  FailureOr<CompiledModel> declare();

private:
  InFlightDiagnostic tensorError(StringRef role, StringRef name) {
    return emitError(getTensorLoc(&context, name))
           << role << " '" << name << "': ";
  }

  template <typename Option>
  LogicalResult indexByInput(const std::vector<Option> &options, StringRef flag,
                             llvm::StringMap<const Option *> &byName);
  /// Gives the nodes to import, and fills in `outputs`.
  FailureOr<std::vector<const SourceNode *>> schedule();
  LogicalResult addOverridable(std::vector<DeclaredTensor> &inputs);
  /// Gives the values of the signature in order, and the frozen ones too.
  FailureOr<std::vector<DeclaredTensor>> listInputs();
  bool isInSignature(StringRef name);
  void recordInitializers(ModuleOp module);
  LogicalResult importInputs(func::FuncOp main);
  FailureOr<Type> getInputType(const DeclaredTensor &input);
  Value addInput(Block &body, const DeclaredTensor &input, StringRef role);
  Value addBundleInput(Block &body, const DeclaredTensor &input);
  DictionaryAttr describePort(StringRef name, StringRef role);
  Value freeze(const DeclaredTensor &input, const FrozenInput &frozen);
  LogicalResult importOutputs(func::FuncOp main);
  void warnOfStaleHints();

  MLIRContext &context;
  const SourceGraph &graph;
  const ImportRequest &request;
  /// Whether inner tensors have become inputs.
  bool hasNewInputs;
  OpBuilder builder;
  GraphScope scope;
  GraphIndex &index;
  /// The names of dynamic extents that are taken.
  llvm::StringSet<> symbols;
  SmallVector<DictionaryAttr> inputPorts;
  std::vector<StringRef> outputs;
  llvm::StringMap<const InputShape *> shapes;
  llvm::StringMap<const FrozenInput *> frozen;
  /// Those of the overridable initializers that become arguments.
  llvm::StringMap<Bundle> defaults;
};
} // namespace

//===----------------------------------------------------------------------===//
// Inputs
//===----------------------------------------------------------------------===//

template <typename Option>
LogicalResult
GraphImporter::indexByInput(const std::vector<Option> &options, StringRef flag,
                            llvm::StringMap<const Option *> &byName) {
  for (const Option &option : options) {
    const GraphIndex::Tensor *tensor = index.find(option.name);
    if (!tensor || !tensor->input) {
      SmallVector<std::string> names;
      for (const DeclaredTensor &input : graph.inputs)
        names.push_back(input.name.str());
      InFlightDiagnostic error = tensorError(flag, option.name);
      error << (tensor && tensor->constant ? "this is a constant, not an input"
                                           : "the model has no such input")
            << suggest(option.name, names);
      if (!names.empty())
        error.attachNote() << "its inputs are '" << llvm::join(names, "', '")
                           << "'";
      return error;
    }
    if (!byName.try_emplace(option.name, &option).second)
      return tensorError(flag, option.name) << "it is given twice";
  }
  return success();
}

FailureOr<Type> GraphImporter::getInputType(const DeclaredTensor &input) {
  if (input.dtype.empty())
    return tensorError("input", input.name) << "the model gives it no type";
  Type element = nn::getElementType(&context, input.dtype);
  if (!element)
    return tensorError("input", input.name)
           << "the type " << input.dtype << " is not supported";
  if (!input.shape) {
    InFlightDiagnostic error = tensorError("input", input.name);
    std::string flag = "--input-shape " + cli::escapeName(input.name);
    error << "the model gives it no shape; state one, as in " << flag
          << "=1x3x224x224, or only a rank, as in " << flag << "=-1x-1";
    error.attachNote()
        << "`tenon run` and Python take the rank from the tensor "
           "that they are given";
    return error;
  }

  nn::Shape shape;
  for (auto [axis, dimension] : llvm::enumerate(*input.shape)) {
    if (dimension.size && *dimension.size < 0)
      return tensorError("input", input.name) << "an extent is negative";
    std::string name = dimension.name;
    if (!dimension.size && name.empty()) {
      name = joinText(input.name.str(), "_dim", axis);
      while (!symbols.insert(name).second)
        name += "_";
    }
    shape.push_back(dimension.size ? *dimension.size
                                   : nn::Extent::symbol(name));
  }
  if (Result<> fits = checkLimits(shape); !fits)
    return tensorError("input", input.name) << "it " << fits.message();
  return Type(nn::getTensorType(shape, element));
}

DictionaryAttr GraphImporter::describePort(StringRef name, StringRef role) {
  NamedAttrList attributes;
  attributes.set(nn::nameAttrName, builder.getStringAttr(name));
  if (!role.empty())
    attributes.set(nn::partAttrName, builder.getStringAttr(role));
  return attributes.getDictionary(&context);
}

Value GraphImporter::addInput(Block &body, const DeclaredTensor &input,
                              StringRef role) {
  FailureOr<Type> type = getInputType(input);
  if (failed(type))
    return {};
  inputPorts.push_back(describePort(input.name, role));
  return body.addArgument(*type, getTensorLoc(&context, input.name));
}

Value GraphImporter::addBundleInput(Block &body, const DeclaredTensor &input) {
  ValueKind kind = getDeclaredKind(input);
  SmallVector<Value> parts;
  for (const TensorSignature &port : getPorts(input))
    if (!parts.emplace_back(addInput(body, declarePort(port), port.part)))
      return {};
  kind.tensor = Bundle::of(parts.back()).kind.tensor;
  if (kind.isSequence && input.shape) {
    SmallVector<int64_t> sizes;
    for (const Dimension &dimension : *input.shape)
      sizes.push_back(dimension.size.value_or(ShapedType::kDynamic));
    kind.tensor = kind.tensor.clone(sizes);
  } else if (kind.isSequence) {
    kind.tensor = UnrankedTensorType::get(kind.tensor.getElementType());
  }
  ArrayRef<Value> all = parts;
  nn::GraphBuilder within(builder, getTensorLoc(&context, input.name));
  if (kind.isMap &&
      failed(nn::requireEqual(within, nn::getShape(parts[0])[0],
                              nn::getShape(parts[1])[0],
                              "a map has {0} keys, but {1} values")))
    return {};
  return Bundle::fromParts(kind, all).toValue(within);
}

/// Reads a tensor file, of which a raw one takes its type from `input`.
static Result<HostTensor> readFrozen(const DeclaredTensor &input,
                                     const std::string &path) {
  std::string name = input.name.str();
  std::vector<int64_t> shape;
  for (const Dimension &dimension : input.shape.value_or(Dimensions()))
    shape.push_back(dimension.size.value_or(-1));
  const DataTypeInfo *dtype = input.shape ? findDataType(input.dtype) : nullptr;
  return readTensor(path, {name.c_str(), dtype ? dtype->type : 0,
                           static_cast<int32_t>(shape.size()), shape.data()});
}

Value GraphImporter::freeze(const DeclaredTensor &input,
                            const FrozenInput &frozen) {
  auto fail = [&](const Twine &message) {
    tensorError("--freeze", input.name) << message;
    return Value();
  };
  if (!input.isPlain())
    return fail("a sequence, an optional, a map or strings cannot be frozen");
  Result<HostTensor> tensor = frozen.tensor ? Result<HostTensor>(*frozen.tensor)
                                            : readFrozen(input, frozen.path);
  if (!tensor)
    return fail(frozen.path + ": " + tensor.message());
  const DataTypeInfo *dtype = findDataType(tensor->dtype);
  if (!dtype ||
      tensorByteSize(tensor->shape, dtype->bytes) != tensor->data.size())
    return fail("the tensor's data does not fit its type and shape");
  Type element = nn::getElementType(&context, dtype->name);
  if (!element)
    return fail(Twine("the type ") + dtype->name + " is not supported");
  auto type = RankedTensorType::get(tensor->shape, element);
  if (!canMatch(input, type))
    return fail("the tensor is " + nn::describeType(type) +
                ", but the input is " + describe(input));
  return nn::GraphBuilder(builder, getTensorLoc(&context, input.name))
      .constant(nn::makeElements(type, tensor->data));
}

/// The type of a constant, whose strings are their bytes.
static DeclaredTensor declareValue(StringRef name, const Bundle &value) {
  ShapedType type = value.kind.tensor;
  Dimensions shape;
  for (int64_t size : type.getShape().drop_back(value.kind.isText))
    shape.push_back({size});
  return {name,
          value.kind.isText ? "string"
                            : nn::getDTypeName(type.getElementType()),
          shape};
}

static bool canHold(const DeclaredTensor &input, const Bundle &value) {
  std::vector<TensorSignature> ports = getPorts(input);
  return ports.size() == 1 &&
         canMatch(declarePort(ports[0]), value.tensors.front().getType());
}

bool GraphImporter::isInSignature(StringRef name) {
  const GraphIndex::Tensor *tensor = index.find(name);
  auto isOwn = [&](StringRef output) {
    return llvm::is_contained(graph.outputs, output);
  };
  return tensor && tensor->input &&
         (tensor->isUsed ||
          (!hasNewInputs && llvm::all_of(request.outputs, isOwn)));
}

/// Appends the overridable initializers that a flag names.
LogicalResult
GraphImporter::addOverridable(std::vector<DeclaredTensor> &inputs) {
  llvm::StringSet<> named;
  for (const std::string &name : request.overridable) {
    if (const GraphIndex::Tensor *tensor = index.find(name);
        !tensor || !tensor->input || !tensor->constant) {
      SmallVector<std::string> names;
      for (const DeclaredTensor &initializer : graph.overridable)
        names.push_back(initializer.name.str());
      return tensorError("--overridable", name)
             << "the model has no overridable initializer of this name"
             << suggest(name, names);
    }
    named.insert(name);
  }
  for (const DeclaredTensor &declared : graph.overridable) {
    StringRef name = declared.name;
    if (!isInSignature(name) || index.find(name)->input != &declared)
      continue;
    if (frozen.contains(name)) {
      inputs.push_back(declared);
    } else if (named.contains(name) || shapes.contains(name)) {
      Value constant = scope.getValue(name);
      if (!constant)
        return failure();
      Bundle value = defaults[name] = Bundle::of(constant);
      DeclaredTensor &input = inputs.emplace_back(declareValue(name, value));
      if (declared.shape ? canHold(declared, value) : shapes.contains(name))
        input.shape = declared.shape;
      // A default says nothing of the extents of other inputs.
      if (input.shape)
        for (Dimension &dimension : *input.shape)
          dimension.name.clear();
    }
  }
  return success();
}

FailureOr<std::vector<DeclaredTensor>> GraphImporter::listInputs() {
  for (const DeclaredTensor &declared : graph.overridable)
    if (GraphIndex::Tensor *tensor = index.find(declared.name);
        tensor && tensor->constant)
      tensor->input = &declared;
  if (failed(indexByInput(request.inputShapes, "--input-shape", shapes)) ||
      failed(indexByInput(request.frozenInputs, "--freeze", frozen)))
    return failure();

  std::vector<DeclaredTensor> inputs = graph.inputs;
  if (failed(addOverridable(inputs)))
    return failure();
  for (DeclaredTensor &input : inputs) {
    if (const InputShape *shape = shapes.lookup(input.name)) {
      if (input.shape && input.shape->size() != shape->dimensions.size())
        return tensorError("--input-shape", input.name)
               << "the shape has "
               << countOf(shape->dimensions.size(), "extent")
               << ", but the input is " << describe(input);
      input.shape = shape->dimensions;
    }
    for (const Dimension &dimension : input.shape.value_or(Dimensions()))
      symbols.insert(dimension.name);
  }

  std::erase_if(inputs, [&](const DeclaredTensor &input) {
    return !isInSignature(input.name);
  });
  for (const DeclaredTensor &input : inputs) {
    if (input.isSequence && !input.keyType.empty())
      return tensorError("input", input.name)
             << "a sequence of maps can only be an output";
    // With a shape that its default does not have, a run must give it.
    if (auto found = defaults.find(input.name);
        found != defaults.end() && !canHold(input, found->second))
      defaults.erase(found);
  }
  std::ranges::stable_partition(inputs, [&](const DeclaredTensor &input) {
    return !defaults.contains(input.name);
  });
  return inputs;
}

void GraphImporter::recordInitializers(ModuleOp module) {
  std::vector<OverridableInitializer> list;
  for (const DeclaredTensor &declared : graph.overridable) {
    StringRef name = declared.name;
    if (auto found = defaults.find(name); found != defaults.end())
      list.push_back({&declared, nn::getConstant(found->second.tensors[0])});
    else if (isInSignature(name) && !frozen.contains(name) &&
             !shapes.contains(name))
      list.push_back({&declared});
  }
  recordOverridable(module, list);
}

LogicalResult GraphImporter::importInputs(func::FuncOp main) {
  FailureOr<std::vector<DeclaredTensor>> inputs = listInputs();
  if (failed(inputs))
    return failure();
  recordInitializers(main->getParentOfType<ModuleOp>());
  Block &body = main.front();
  bool isComplete = true;
  for (const DeclaredTensor &input : *inputs) {
    GraphIndex::Tensor &tensor = *index.find(input.name);
    if (const FrozenInput *file = frozen.lookup(input.name))
      tensor.value = freeze(input, *file);
    else if (input.isPlain())
      tensor.value = addInput(body, input, "");
    else
      tensor.value = addBundleInput(body, input);
    isComplete &= static_cast<bool>(tensor.value);
    if (!isComplete && !request.unsupportedOps)
      break;
  }
  if (!isComplete)
    return failure();
  main.setType(builder.getFunctionType(body.getArgumentTypes(), {}));
  main.setAllArgAttrs(inputPorts);
  return success();
}

//===----------------------------------------------------------------------===//
// Outputs
//===----------------------------------------------------------------------===//

LogicalResult GraphImporter::importOutputs(func::FuncOp main) {
  SmallVector<Value> results;
  SmallVector<DictionaryAttr> ports;
  SmallVector<std::pair<StringRef, Value>> ranks;
  llvm::StringSet<> optionals;
  for (const DeclaredTensor &hint : graph.hints)
    if (hint.isOptional)
      optionals.insert(hint.name);
  for (StringRef name : outputs) {
    Value value = scope.getValue(name);
    if (!value)
      return failure();
    nn::GraphBuilder within(builder, value.getLoc());
    if (isRankChoice(value)) {
      RankChoice choice = RankChoice::of(value);
      auto [padded, rank] = choice.pad(within, choice.getHighestRank());
      ranks.emplace_back(name, rank);
      value = padded;
    }
    Bundle bundle = Bundle::of(value);
    // The signature of an optional does not depend on whether it may be empty.
    ValueKind kind = bundle.kind;
    kind.isOptional |= optionals.contains(name);
    results.append(bundle.getParts(within, kind));
    for (StringRef role : kind.getPartRoles())
      ports.push_back(describePort(getPartName(name, role), role));
  }
  // These come last, so that the model's own outputs keep their positions.
  for (auto [name, rank] : ranks) {
    results.push_back(rank);
    ports.push_back(describePort((name + ":rank").str(), "rank"));
  }
  if (llvm::is_contained(results, Value()))
    return failure();
  builder.create<func::ReturnOp>(main.getLoc(), results);
  main.setType(builder.getFunctionType(main.getArgumentTypes(),
                                       ValueRange(results).getTypes()));
  main.setAllResultAttrs(ports);
  return success();
}

void GraphImporter::warnOfStaleHints() {
  // What a model records holds for its own input shapes only.
  if (!request.inputShapes.empty())
    return;
  SmallVector<std::pair<const DeclaredTensor *, Type>> stale;
  llvm::StringSet<> seen;
  for (const DeclaredTensor &hint : graph.hints) {
    const GraphIndex::Tensor *tensor = index.find(hint.name);
    if (tensor && tensor->value && !isBundle(tensor->value) &&
        !canMatch(hint, tensor->value.getType()) &&
        seen.insert(hint.name).second)
      stale.emplace_back(&hint, tensor->value.getType());
  }
  if (stale.empty())
    return;
  auto [hint, type] = stale.front();
  InFlightDiagnostic warning = emitWarning(getTensorLoc(&context, hint->name));
  warning << "tensor '" << hint->name << "' is recorded as " << describe(*hint)
          << ", but is " << nn::describeType(type) << "; the record is ignored";
  if (stale.size() > 1)
    warning.attachNote() << "the same holds for "
                         << countOf(stale.size() - 1, "other tensor");
}

FailureOr<std::vector<const SourceNode *>> GraphImporter::schedule() {
  outputs = graph.outputs;
  if (!request.outputs.empty())
    outputs.assign(request.outputs.begin(), request.outputs.end());
  if (outputs.empty())
    return emitError(builder.getUnknownLoc())
           << "the model has no outputs; name some with --outputs";
  if (failed(index.defineTensors()))
    return failure();
  FailureOr<std::vector<const SourceNode *>> nodes = scope.schedule(
      outputs, /*isCut=*/hasNewInputs || !request.outputs.empty());
  if (failed(nodes) || failed(scope.checkSupport(*nodes)))
    return failure();
  return nodes;
}

FailureOr<CompiledModel> GraphImporter::declare() {
  if (failed(schedule()))
    return failure();
  // It takes the defaults, which are built as constants.
  OwningOpRef<ModuleOp> scratch = ModuleOp::create(builder.getUnknownLoc());
  builder.setInsertionPointToEnd(scratch->getBody());
  FailureOr<std::vector<DeclaredTensor>> inputs = listInputs();
  if (failed(inputs))
    return failure();
  CompiledModel model;
  for (const DeclaredTensor &input : *inputs)
    if (!frozen.contains(input.name))
      llvm::append_range(
          std::ranges::count(graph.states, input.name, &SourceState::input)
              ? model.states
              : model.inputs,
          getPorts(input));
  for (const TensorSignature &port : model.inputs)
    if (failed(getInputType({port.name, port.dtype, Dimensions()})))
      return failure();
  llvm::StringMap<const DeclaredTensor *> hints;
  for (const DeclaredTensor &hint : graph.hints)
    hints[hint.name] = &hint;
  for (StringRef name : ArrayRef(outputs).drop_back(graph.states.size()))
    llvm::append_range(
        model.outputs,
        getPorts(hints.contains(name) ? *hints[name] : DeclaredTensor{name}));
  recordInitializers(*scratch);
  readOverridable(*scratch, model);
  if (request.metadata)
    model.metadata = *request.metadata;
  return model;
}

OwningOpRef<ModuleOp> GraphImporter::run() {
  FailureOr<std::vector<const SourceNode *>> nodes = schedule();
  if (failed(nodes))
    return {};

  Location loc = builder.getUnknownLoc();
  OwningOpRef<ModuleOp> module = ModuleOp::create(loc);
  builder.setInsertionPointToEnd(module->getBody());
  auto main = builder.create<func::FuncOp>(loc, nn::mainFunctionName,
                                           builder.getFunctionType({}, {}));
  builder.setInsertionPointToEnd(main.addEntryBlock());
  // A list of what is not supported covers the nodes, whatever the inputs are.
  bool hasInputs = succeeded(importInputs(main));
  if ((!hasInputs && !request.unsupportedOps) ||
      failed(scope.importNodes(*nodes)) || !hasInputs ||
      failed(importOutputs(main)))
    return {};
  warnOfStaleHints();
  // A stored graph has been through this, and its bodies are added only later.
  if (graph.format != "tenon")
    elideHalfRounding(*module);

  // Shape arithmetic that became attributes leaves its operands behind, and a
  // bundle its marker.
  module->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (op->getNumResults() > 0 && isOpTriviallyDead(op))
      op->erase();
  });
  return module;
}

//===----------------------------------------------------------------------===//
// Cuts
//===----------------------------------------------------------------------===//

/// The element type of an inner tensor: as recorded, or else as computed. What
/// is cut off is often what cannot be imported, and then float32 is assumed.
static std::string findDType(MLIRContext &context, const SourceGraph &graph,
                             ImportRequest request, StringRef name) {
  for (const DeclaredTensor &hint : graph.hints)
    if (hint.name == name && !hint.dtype.empty())
      return hint.dtype;
  request.outputs = {name.str()};
  request.unsupportedOps = nullptr;
  std::erase_if(request.inputShapes, [&](const InputShape &shape) {
    return !llvm::is_contained(
        llvm::map_range(graph.inputs, std::mem_fn(&DeclaredTensor::name)),
        StringRef(shape.name));
  });
  ScopedDiagnosticHandler silence(&context,
                                  [](Diagnostic &) { return success(); });
  OwningOpRef<ModuleOp> front = GraphImporter(context, graph, request).run();
  if (!front)
    return "float32";
  auto main = front->lookupSymbol<func::FuncOp>(nn::mainFunctionName);
  return nn::getDTypeName(getElementTypeOrSelf(main.getResultTypes().front()));
}

/// Makes an input of each inner tensor that the request gives a shape.
static void cutAtInputShapes(MLIRContext &context, SourceGraph &graph,
                             const ImportRequest &request) {
  // The checks belong to the request's outputs, and `findDType` has others.
  std::vector<StringRef> checks = std::exchange(graph.checks, {});
  for (const InputShape &shape : request.inputShapes)
    for (SourceNode &node : graph.nodes)
      for (StringRef &output : node.outputs) {
        if (output.empty() || output != shape.name)
          continue;
        std::string dtype = findDType(context, graph, request, output);
        graph.inputs.push_back({std::exchange(output, ""), dtype});
      }
  graph.checks = std::move(checks);
}

//===----------------------------------------------------------------------===//
// The whole import
//===----------------------------------------------------------------------===//

/// Adds the initializers that stay overridable by themselves to the request.
static void keepSmallDefaults(MLIRContext &context, const SourceGraph &graph,
                              ImportRequest &request, bool hasNewInputs) {
  // A plugin may rely on finding a constant, and one node is run as stored.
  if (request.foldsInitializers || request.editGraph ||
      !Registry::get(&context).plugins.getRows().empty())
    return;
  ScopedDiagnosticHandler silence(&context,
                                  [](Diagnostic &) { return success(); });
  auto import = [&](ArrayRef<std::string> names) {
    ImportRequest trial = request;
    trial.unsupportedOps = nullptr;
    llvm::append_range(trial.overridable, names);
    return GraphImporter(context, graph, trial, hasNewInputs).run();
  };
  llvm::append_range(request.overridable, chooseOverridable(graph, import));
}

OwningOpRef<ModuleOp> tenon::importGraph(MLIRContext &context,
                                         const SourceGraph &graph,
                                         const ImportRequest &request) {
  bool isOpen =
      !graph.overridable.empty() ||
      llvm::any_of(graph.inputs, std::mem_fn(&DeclaredTensor::lacksRank));
  bool hasStates = !graph.states.empty() || asksForStates(request);
  if (!isOpen && !hasStates && !request.editGraph &&
      request.inputShapes.empty())
    return GraphImporter(context, graph, request).run();
  SourceGraph edited = graph;
  if (request.editGraph && !request.editGraph(edited))
    return {};
  size_t numInputs = edited.inputs.size();
  cutAtInputShapes(context, edited, request);
  bool hasNewInputs = edited.inputs.size() > numInputs;

  ImportRequest complete = request;
  if (hasStates && failed(pairStates(context, edited, complete,
                                     hasNewInputs || !request.outputs.empty())))
    return {};
  if (isOpen && request.completeSignature) {
    FailureOr<CompiledModel> declared =
        GraphImporter(context, edited, complete, hasNewInputs).declare();
    // The import lists these ops again, with all else that it finds.
    if (request.unsupportedOps && !request.unsupportedOps->empty())
      request.unsupportedOps->clear();
    else if (failed(declared) ||
             !request.completeSignature(*declared, complete))
      return {};
  }
  keepSmallDefaults(context, edited, complete, hasNewInputs);
  auto import = [&](const ImportRequest &last) {
    return GraphImporter(context, edited, last, hasNewInputs).run();
  };
  return edited.states.empty() ? import(complete)
                               : importStates(edited, complete, import);
}
