// Builds `@main` from a source graph: its signature, around the graph's nodes.

#include "Bundle.h"
#include "GraphScope.h"
#include "StorageTypes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Iterators.h"
#include "tenon/Dialect/NN/NN.h"
#include "tenon/Dialect/NN/Parts.h"
#include "tenon/Support/DataTypes.h"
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
                const ImportRequest &request)
      : context(context), graph(graph), request(request), builder(&context),
        scope(builder, graph, request), index(scope.getIndex()) {}

  OwningOpRef<ModuleOp> run(bool hasNewInputs = false);

private:
  InFlightDiagnostic tensorError(StringRef role, StringRef name) {
    return emitError(getTensorLoc(&context, name))
           << role << " '" << name << "': ";
  }

  template <typename Option>
  LogicalResult indexByInput(const std::vector<Option> &options, StringRef flag,
                             llvm::StringMap<const Option *> &byName);
  LogicalResult importInputs(func::FuncOp main, bool hasNewInputs);
  FailureOr<Type> getInputType(const DeclaredTensor &input);
  Value addInput(Block &body, const DeclaredTensor &input, StringRef role);
  Value addBundleInput(Block &body, const DeclaredTensor &input);
  DictionaryAttr describePort(StringRef name, StringRef role);
  Value freeze(const DeclaredTensor &input, const FrozenInput &frozen);
  LogicalResult importOutputs(func::FuncOp main, ArrayRef<StringRef> outputs);
  void warnOfStaleHints();

  MLIRContext &context;
  const SourceGraph &graph;
  const ImportRequest &request;
  OpBuilder builder;
  GraphScope scope;
  GraphIndex &index;
  /// The names of dynamic extents that are taken.
  llvm::StringSet<> symbols;
  SmallVector<DictionaryAttr> inputPorts;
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
  if (!input.shape)
    return tensorError("input", input.name)
           << "the model gives it no shape; state one, as in --input-shape "
           << input.name << "=1x3x224x224";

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

/// The last part of a value has its name, and the others add their role.
static std::string getPartName(StringRef name, StringRef role) {
  return (role == "presence" || role == "shapes" ? name + ":" + role : name)
      .str();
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
  ValueKind kind{input.isOptional, input.isSequence, input.dtype == "string"};
  DeclaredTensor data{input.name, kind.isText ? "uint8" : input.dtype,
                      input.isSequence ? Dimensions(1) : input.shape};
  if (data.shape && kind.isText)
    data.shape->emplace_back();
  // An empty optional says nothing of the extents of other inputs.
  if (data.shape && kind.isOptional)
    for (Dimension &dimension : *data.shape)
      dimension.name.clear();

  SmallVector<Value> parts;
  for (StringRef role : kind.getPartRoles()) {
    std::string name = getPartName(input.name, role);
    DeclaredTensor part =
        role == "presence" ? DeclaredTensor{name, "bool", Dimensions()}
        : role == "shapes" ? DeclaredTensor{name, "int64", Dimensions(2)}
                           : data;
    if (!parts.emplace_back(addInput(body, part, role)))
      return {};
  }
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
    return fail("a sequence, an optional or strings cannot be frozen");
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

LogicalResult GraphImporter::importInputs(func::FuncOp main,
                                          bool hasNewInputs) {
  llvm::StringMap<const InputShape *> shapes;
  llvm::StringMap<const FrozenInput *> frozen;
  if (failed(indexByInput(request.inputShapes, "--input-shape", shapes)) ||
      failed(indexByInput(request.frozenInputs, "--freeze", frozen)))
    return failure();

  std::vector<DeclaredTensor> inputs = graph.inputs;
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

  bool isCut =
      hasNewInputs || !llvm::all_of(request.outputs, [&](StringRef name) {
        return llvm::is_contained(graph.outputs, name);
      });
  Block &body = main.front();
  for (const DeclaredTensor &input : inputs) {
    GraphIndex::Tensor &tensor = *index.find(input.name);
    if (isCut && !tensor.isUsed)
      continue;
    if (const FrozenInput *file = frozen.lookup(input.name))
      tensor.value = freeze(input, *file);
    else if (input.isPlain())
      tensor.value = addInput(body, input, "");
    else
      tensor.value = addBundleInput(body, input);
    if (!tensor.value)
      return failure();
  }
  main.setType(builder.getFunctionType(body.getArgumentTypes(), {}));
  main.setAllArgAttrs(inputPorts);
  return success();
}

//===----------------------------------------------------------------------===//
// Outputs
//===----------------------------------------------------------------------===//

LogicalResult GraphImporter::importOutputs(func::FuncOp main,
                                           ArrayRef<StringRef> outputs) {
  SmallVector<Value> results;
  SmallVector<DictionaryAttr> ports;
  llvm::StringSet<> optionals;
  for (const DeclaredTensor &hint : graph.hints)
    if (hint.isOptional)
      optionals.insert(hint.name);
  for (StringRef name : outputs) {
    Value value = scope.getValue(name);
    if (!value)
      return failure();
    Bundle bundle = Bundle::of(value);
    // The signature of an optional does not depend on whether it may be empty.
    ValueKind kind = bundle.kind;
    kind.isOptional |= optionals.contains(name);
    nn::GraphBuilder within(builder, value.getLoc());
    results.append(bundle.getParts(within, kind));
    for (StringRef role : kind.getPartRoles())
      ports.push_back(describePort(getPartName(name, role), role));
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

OwningOpRef<ModuleOp> GraphImporter::run(bool hasNewInputs) {
  std::vector<StringRef> outputs = graph.outputs;
  if (!request.outputs.empty())
    outputs.assign(request.outputs.begin(), request.outputs.end());
  Location loc = builder.getUnknownLoc();
  if (outputs.empty()) {
    emitError(loc) << "the model has no outputs; name some with --outputs";
    return {};
  }
  if (failed(index.defineTensors()))
    return {};
  FailureOr<std::vector<const SourceNode *>> nodes = scope.schedule(
      outputs, /*isCut=*/hasNewInputs || !request.outputs.empty());
  if (failed(nodes) || failed(scope.checkSupport(*nodes)))
    return {};

  OwningOpRef<ModuleOp> module = ModuleOp::create(loc);
  builder.setInsertionPointToEnd(module->getBody());
  auto main = builder.create<func::FuncOp>(loc, nn::mainFunctionName,
                                           builder.getFunctionType({}, {}));
  builder.setInsertionPointToEnd(main.addEntryBlock());
  if (failed(importInputs(main, hasNewInputs)) ||
      failed(scope.importNodes(*nodes)) || failed(importOutputs(main, outputs)))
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

OwningOpRef<ModuleOp> tenon::importGraph(MLIRContext &context,
                                         const SourceGraph &graph,
                                         const ImportRequest &request) {
  if (!request.editGraph && request.inputShapes.empty())
    return GraphImporter(context, graph, request).run();
  SourceGraph edited = graph;
  if (request.editGraph && !request.editGraph(edited))
    return {};
  size_t numInputs = edited.inputs.size();
  cutAtInputShapes(context, edited, request);
  return GraphImporter(context, edited, request)
      .run(/*hasNewInputs=*/edited.inputs.size() > numInputs);
}
