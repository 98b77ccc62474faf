// Hands each node to its parser, or inlines the graph that defines its op.

#include "GraphScope.h"

#include "Variants.h"
#include "tenon/Support/Origin.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Support/SaveAndRestore.h"

#include <cstdlib>
#include <fstream>

using namespace tenon;

const NodeParser *GraphScope::findParser(const SourceNode &node,
                                         bool hasBundles) const {
  return Registry::get(builder.getContext())
      .findNodeParser(hasBundles ? getBundleFormat(graph.format)
                                 : graph.format.str(),
                      node.domain, node.opType, node.version);
}

bool GraphScope::mayHoldCustomOp(const SourceNode &node) const {
  const Registry &registry = Registry::get(builder.getContext());
  llvm::SetVector<const SourceNode *> nodes;
  nodes.insert(&node);
  for (size_t i = 0; i < nodes.size(); ++i) {
    const SourceNode &next = *nodes[i];
    const NodeParser *parser = findParser(next);
    // What a plugin's parser makes of a node shows only when it runs.
    if (parser &&
        llvm::none_of(registry.nodeParsers.getRows(), [&](const auto &row) {
          return &row.entry == parser && row.owner == builtinOwner;
        }))
      return true;
    for (const SourceGraph &subgraph : next.subgraphs)
      nodes.insert_range(llvm::make_pointer_range(subgraph.nodes));
    if (!parser && next.isLocalFunction)
      if (Result<const SourceGraph *> body = next.readBody({}))
        nodes.insert_range(llvm::make_pointer_range((*body)->nodes));
  }
  return false;
}

FailureOr<std::vector<const SourceNode *>>
GraphScope::schedule(ArrayRef<StringRef> outputs, bool isCut) {
  scheduledOutputs.assign(outputs.begin(), outputs.end());
  isWhole = !isCut;
  return index.schedule(outputs, [&](const SourceNode &node) {
    return !isCut && !graph.listsBranches && mayHoldCustomOp(node);
  });
}

Value GraphScope::getValue(StringRef name, const SourceNode *reader) {
  GraphIndex::Tensor &tensor = *index.find(name);
  if (tensor.value)
    return tensor.value;
  Location loc = getTensorLoc(builder.getContext(), name);
  Result<ElementsAttr> elements = tensor.constant->read();
  Location readerLoc = reader ? index.getLoc(*reader) : loc;
  if (!elements) {
    emitNodeError(readerLoc)
        << "constant '" << name << "': " << elements.message();
  } else if (auto strings = dyn_cast<DenseStringElementsAttr>(*elements)) {
    nn::GraphBuilder within(builder, readerLoc);
    tensor.value =
        Bundle::ofText(
            makeTextBytes(within, strings.getType().getShape(),
                          llvm::to_vector(strings.getValues<StringRef>())))
            .toValue(within);
  } else {
    tensor.value = nn::GraphBuilder(builder, loc).constant(*elements);
  }
  return tensor.value;
}

Result<> tenon::checkLimits(ArrayRef<nn::Extent> shape) {
  if (std::ssize(shape) > limits::rank)
    return Failure("has rank ", shape.size(), ", but the limit is ",
                   limits::rank);
  // Strides must be in range even when an extent of 0 empties the tensor.
  double elements = 1;
  for (const nn::Extent &extent : shape)
    elements *= std::max(1.0, static_cast<double>(extent.getConstantTerm()));
  if (elements >= std::ldexp(1.0, limits::elementBits))
    return Failure("is too large: ", nn::formatShape(shape), " reaches 2^",
                   limits::elementBits, " elements");
  return {};
}

LogicalResult GraphScope::requireLimits(const SourceNode &node, StringRef name,
                                        Value value) {
  if (!value || !isa<RankedTensorType>(value.getType()))
    return success();
  if (Result<> fits = checkLimits(nn::getShape(value)); !fits)
    return emitNodeError(index.getLoc(node))
           << "'" << name << "' " << fits.message();
  return success();
}

LogicalResult GraphScope::importNodes(ArrayRef<const SourceNode *> nodes) {
  Variants own(builder, index, nodes, outer ? outer->variants : nullptr);
  llvm::SaveAndRestore<Variants *> during(variants, &own);
  if (request.unsupportedOps) {
    if (failed(surveyNodes(nodes)))
      return failure();
  } else {
    for (const SourceNode *node : nodes)
      if (failed(importNode(*node)))
        return failure();
  }
  return own.finish(scheduledOutputs);
}

/// Appends "FORMAT DOMAIN TYPE VERSION", with tabs between them, to the file
/// that TENON_PARSER_LOG names. The version is the first that the node's parser
/// reads, or 0 if the node is inlined. The tests measure their coverage of ops
/// by this.
static void logNode(StringRef format, const SourceNode &node, int64_t version) {
  static const char *path = secure_getenv("TENON_PARSER_LOG");
  if (path && *path)
    std::ofstream(path, std::ios::app)
        << joinText(format.str(), "\t", node.domain.str(), "\t",
                    node.opType.str(), "\t", version, "\n");
}

LogicalResult GraphScope::importNode(const SourceNode &source) {
  if (depth > limits::nesting)
    return emitNodeError(index.getLoc(source))
           << "subgraphs and functions nest more than " << limits::nesting
           << " deep";
  if (Result<> added = root.expansion.addNodes(depth > 0); !added)
    return emitNodeError(index.getLoc(source)) << added.message();
  // A constant is built here, where all variants and later nodes can see it.
  for (StringRef name :
       llvm::concat<const StringRef>(source.inputs, source.captures))
    if (!name.empty() && index.find(name)->constant && !getValue(name, &source))
      return failure();
  return variants->add(source, [&](ArrayRef<Value> operands) {
    return buildNode(source, operands);
  });
}

FailureOr<SmallVector<Value>> GraphScope::buildNode(const SourceNode &source,
                                                    ArrayRef<Value> operands) {
  ArrayRef<Value> inputs = operands.take_front(source.inputs.size());
  for (auto [name, value] : llvm::zip_equal(source.inputs, inputs))
    if (failed(requireLimits(source, name, value)))
      return failure();
  SmallVector<Capture> captures;
  for (auto [name, value] :
       llvm::zip_equal(source.captures, operands.drop_front(inputs.size())))
    captures.emplace_back(name, value);

  bool hasBundles = llvm::any_of(inputs, isBundle);
  const NodeParser *parser = findParser(source, hasBundles);
  logNode(graph.format, source, parser ? parser->sinceVersion : 0);
  if (parser)
    return parseNode(source, *parser, inputs, captures);
  if (!findParser(source) && !source.readBody) {
    // `checkSupport` has reported all but those in the format's own bodies.
    if (!index.getNaming().standsFor)
      return failure();
    return emitNodeError(index.getLoc(source))
           << "this op is defined by way of " << source.opType
           << ", which is not supported";
  }
  if (hasBundles && !source.isLocalFunction)
    return refuseBundle(source, inputs);
  return inlineBody(source, inputs);
}

LogicalResult GraphScope::refuseBundle(const SourceNode &source,
                                       ArrayRef<Value> inputs) {
  size_t position = llvm::find_if(inputs, isBundle) - inputs.begin();
  return emitNodeError(index.getLoc(source))
         << "'" << source.inputs[position] << "' is "
         << Bundle::of(inputs[position]).kind.describe()
         << ", which is not supported here";
}

FailureOr<SmallVector<Value>>
GraphScope::parseNode(const SourceNode &source, const NodeParser &parser,
                      ArrayRef<Value> inputs, ArrayRef<Capture> captures) {
  Location loc = index.getLoc(source);
  Node::Description description{source.name, source.opType, source.domain,
                                source.version};
  if (Result<> read = source.readAttributes(description); !read)
    return emitNodeError(loc) << read.message();
  for (auto [name, value] : llvm::zip_equal(source.inputs, inputs))
    description.inputs.push_back({name, value});
  for (StringRef name : source.outputs)
    description.outputs.push_back(
        {name, !name.empty() && index.find(name)->isUsed});
  for (const SourceGraph &inner : source.subgraphs) {
    Node::Subgraph &subgraph = description.subgraphs.emplace_back();
    subgraph.name = inner.name;
    for (const DeclaredTensor &input : inner.inputs)
      subgraph.inputRanks.push_back(
          input.shape ? std::optional<int64_t>(input.shape->size())
                      : std::nullopt);
    subgraph.numOutputs = inner.outputs.size();
    subgraph.build =
        [&, loc](nn::GraphBuilder &within,
                 ArrayRef<Value> values) -> FailureOr<SmallVector<Value>> {
      ErrorSource errors(builder.getContext(), ErrorSource::Importer);
      if (values.size() != inner.inputs.size())
        return emitNodeError(loc) << "'" << inner.name << "' must have "
                                  << countOf(values.size(), "input")
                                  << ", but has " << inner.inputs.size();
      if (llvm::is_contained(values, Value()))
        return failure();
      return GraphScope(within.getBuilder(), inner, request, index.getNaming(),
                        this)
          .importInner(values, captures, inner.outputs);
    };
  }

  Node node(std::move(description), builder, loc);
  if (ErrorSource errors(builder.getContext(), ErrorSource::Parser);
      failed(node.parseWith(parser)))
    return failure();
  SmallVector<Value> values;
  for (const Node::Output &output : node.getOutputs())
    if (failed(requireLimits(
            source, output.name,
            values.emplace_back(output.isUsed ? output.value : Value()))))
      return failure();
  return values;
}

FailureOr<SmallVector<Value>> GraphScope::inlineBody(const SourceNode &source,
                                                     ArrayRef<Value> inputs) {
  Location loc = index.getLoc(source);
  if (!source.captures.empty())
    return emitNodeError(loc)
           << "a subgraph that is passed to a function cannot read outer "
              "tensors, but this one reads '"
           << source.captures.front() << "'";
  SmallVector<Type> types;
  SmallVector<Value> given;
  for (Value input : inputs) {
    types.push_back(input ? input.getType() : Type());
    if (input)
      given.push_back(input);
  }
  Result<const SourceGraph *> body = source.readBody(types);
  if (!body)
    return emitNodeError(loc) << body.message();

  SmallVector<size_t> positions;
  SmallVector<StringRef> innerNames;
  for (auto [position, name] : llvm::enumerate(source.outputs)) {
    if (name.empty() || !index.find(name)->isUsed)
      continue;
    if (position >= (*body)->outputs.size())
      return emitNodeError(loc) << "the function has no output " << position
                                << " ('" << name << "')";
    positions.push_back(position);
    innerNames.push_back((*body)->outputs[position]);
  }
  GraphIndex::Naming naming = index.getNaming();
  if (source.isLocalFunction)
    naming.prefix += source.name.str() + "/";
  else
    naming.standsFor = loc;
  FailureOr<SmallVector<Value>> results =
      GraphScope(builder, **body, request, std::move(naming), this)
          .importInner(given, {}, innerNames);
  if (failed(results))
    return failure();
  SmallVector<Value> values(source.outputs.size());
  for (auto [position, value] : llvm::zip_equal(positions, *results))
    values[position] = value;
  return values;
}

FailureOr<SmallVector<Value>>
GraphScope::importInner(ArrayRef<Value> inputs, ArrayRef<Capture> captures,
                        ArrayRef<StringRef> outputs) {
  if (failed(index.defineTensors()))
    return failure();
  for (auto [input, value] : llvm::zip_equal(graph.inputs, inputs))
    index.find(input.name)->value = value;
  for (auto [name, value] : captures)
    index.capture(name, value);
  FailureOr<std::vector<const SourceNode *>> nodes = schedule(outputs);
  if (failed(nodes) || failed(importNodes(*nodes)))
    return failure();
  SmallVector<Value> results;
  for (StringRef name : outputs)
    if (!results.emplace_back(getValue(name)))
      return failure();
  return results;
}
