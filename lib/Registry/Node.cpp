// Serves a node's parts to its parser, and keeps account of what was read.

#include "tenon/Registry/Node.h"

#include "tenon/Registry/Registry.h"
#include "tenon/Support/Origin.h"

using namespace tenon;

Node::Node(Description description, OpBuilder &builder, Location loc)
    : description(std::move(description)), graph(builder, loc),
      inputWasRead(this->description.inputs.size()),
      subgraphWasRead(this->description.subgraphs.size()),
      unreadAttributes(this->description.attributes) {}

LogicalResult Node::parseWith(const NodeParser &parser) {
  // An error counts even if the parser drops the null value that came with it.
  ScopedDiagnosticHandler watch(
      graph.getLoc().getContext(), [&](Diagnostic &diagnostic) {
        hasFailed |= diagnostic.getSeverity() == DiagnosticSeverity::Error;
        return failure();
      });
  if (failed(parser.parse(*this)) || hasFailed)
    return failure();
  if (!unreadAttributes.empty())
    return error() << "the attribute '"
                   << unreadAttributes.begin()->getName().strref()
                   << "' is not supported";
  if (int index = subgraphWasRead.find_first_unset(); index >= 0)
    return error() << "the attribute '" << description.subgraphs[index].name
                   << "' is not supported";
  for (auto [index, input] : llvm::enumerate(description.inputs))
    if (input.value && !inputWasRead[index])
      return error() << "input " << index << " ('" << input.name
                     << "') is not supported";
  for (auto [index, output] : llvm::enumerate(description.outputs)) {
    if (!output.isUsed)
      continue;
    if (!output.value)
      return error() << "output " << index << " ('" << output.name
                     << "') is not supported";
    if (isa<TensorType>(output.value.getType()) &&
        !nn::hasKnownShape(output.value))
      return error() << "the shape of output " << index << " ('" << output.name
                     << "') is not known";
  }
  return success();
}

InFlightDiagnostic Node::error() {
  hasFailed = true;
  return emitNodeError(graph.getLoc());
}

bool Node::hasInput(size_t index) const {
  return index < getNumInputs() && description.inputs[index].value;
}

StringRef Node::getInputName(size_t index) const {
  return hasInput(index) ? description.inputs[index].name : "";
}

Value Node::getOptionalInput(size_t index) {
  if (!hasInput(index))
    return {};
  inputWasRead.set(index);
  return description.inputs[index].value;
}

Value Node::getInput(size_t index) {
  if (!hasInput(index))
    error() << "input " << index << " is missing";
  return getOptionalInput(index);
}

SmallVector<Value> Node::getInputs() {
  SmallVector<Value> values;
  for (size_t index = 0; index < getNumInputs(); ++index)
    if (!values.emplace_back(getInput(index)))
      return {};
  return values;
}

void Node::convertInputs(function_ref<Value(size_t, Value)> convert) {
  for (auto [index, input] : llvm::enumerate(description.inputs))
    // After an error the old value stays, since a parser counts on its inputs.
    if (Value converted = input.value ? convert(index, input.value) : Value())
      input.value = converted;
}

bool Node::hasAttribute(StringRef name) const {
  return static_cast<bool>(description.attributes.get(name));
}

void Node::ignoreAttribute(StringRef name) { unreadAttributes.erase(name); }

DictionaryAttr Node::getAttributes() {
  unreadAttributes.clear();
  return description.attributes.getDictionary(graph.getLoc().getContext());
}

Attribute Node::getOptionalAttribute(StringRef name) {
  ignoreAttribute(name);
  Attribute attribute = description.attributes.get(name);
  return attribute ? attribute : description.defaults.get(name);
}

template <typename AttrType>
AttrType Node::findAttribute(StringRef name, StringRef kind, bool isRequired) {
  Attribute attribute = getOptionalAttribute(name);
  if (!attribute && isRequired)
    error() << "the attribute '" << name << "' is missing";
  if (attribute && !isa<AttrType>(attribute))
    error() << "the attribute '" << name << "' must be " << kind;
  return dyn_cast_or_null<AttrType>(attribute);
}

int64_t Node::getInt(StringRef name, std::optional<int64_t> fallback) {
  auto found = findAttribute<IntegerAttr>(name, "an integer", !fallback);
  return found ? found.getInt() : fallback.value_or(0);
}

double Node::getFloat(StringRef name, std::optional<double> fallback) {
  auto found = findAttribute<FloatAttr>(name, "a float", !fallback);
  return found ? found.getValueAsDouble() : fallback.value_or(0);
}

StringRef Node::getString(StringRef name, std::optional<StringRef> fallback) {
  auto found = findAttribute<StringAttr>(name, "a string", !fallback);
  return found ? found.strref() : fallback.value_or("");
}

SmallVector<int64_t> Node::getInts(StringRef name,
                                   std::optional<ArrayRef<int64_t>> fallback) {
  auto found =
      findAttribute<DenseI64ArrayAttr>(name, "a list of integers", !fallback);
  return SmallVector<int64_t>(found ? found.asArrayRef()
                                    : fallback.value_or(ArrayRef<int64_t>()));
}

SmallVector<double> Node::getFloats(StringRef name,
                                    std::optional<ArrayRef<double>> fallback) {
  auto found =
      findAttribute<DenseF64ArrayAttr>(name, "a list of floats", !fallback);
  return SmallVector<double>(found ? found.asArrayRef()
                                   : fallback.value_or(ArrayRef<double>()));
}

SmallVector<StringRef>
Node::getStrings(StringRef name, std::optional<ArrayRef<StringRef>> fallback) {
  if (auto found =
          findAttribute<ArrayAttr>(name, "a list of strings", !fallback))
    return llvm::to_vector(found.getAsValueRange<StringAttr>());
  return SmallVector<StringRef>(fallback.value_or(ArrayRef<StringRef>()));
}

ElementsAttr Node::getTensor(StringRef name) {
  return findAttribute<ElementsAttr>(name, "a tensor", /*isRequired=*/true);
}

const Node::Subgraph *Node::getSubgraph(StringRef name) {
  for (auto [index, subgraph] : llvm::enumerate(description.subgraphs))
    if (subgraph.name == name) {
      subgraphWasRead.set(index);
      return &subgraph;
    }
  error() << "the attribute '" << name << "' must be a graph";
  return nullptr;
}

bool Node::isOutputUsed(size_t index) const {
  return index < getNumOutputs() && description.outputs[index].isUsed;
}

LogicalResult Node::setOutput(size_t index, Value value) {
  if (!value)
    hasFailed = true;
  else if (index < getNumOutputs())
    description.outputs[index].value = value;
  return success(!hasFailed);
}

LogicalResult Node::setOutputs(const FailureOr<SmallVector<Value>> &values) {
  if (failed(values))
    return failure();
  for (auto [index, value] : llvm::enumerate(*values))
    if (failed(setOutput(index, value)))
      return failure();
  return success();
}
