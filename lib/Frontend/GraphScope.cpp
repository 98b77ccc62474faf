// Hands each node to its parser, or inlines the graph that defines its op.

#include "GraphScope.h"

#include "Bundle.h"
#include "tenon/Support/Origin.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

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
  return index.schedule(outputs, [&](const SourceNode &node) {
    return !isCut && !graph.listsBranches && mayHoldCustomOp(node);
  });
}

//===----------------------------------------------------------------------===//
// Unsupported ops
//===----------------------------------------------------------------------===//

std::string GraphScope::explainUnsupported(const SourceNode &node) const {
  if (const NodeParser *later = Registry::get(builder.getContext())
                                    .findNodeParser(graph.format, node.domain,
                                                    node.opType, INT64_MAX))
    return joinText("this op is supported in version ", later->sinceVersion,
                    " of its op set, but the model uses version ",
                    node.version);
  return "this op is not supported";
}

void GraphScope::reportUnsupported(Location loc, UnsupportedOp op) {
  if (request.unsupportedOps) {
    request.unsupportedOps->push_back(std::move(op));
    return;
  }
  InFlightDiagnostic error = emitNodeError(loc) << op.reason;
  if (op.count > 1 || !op.domain.empty())
    error.attachNote() << "the model has " << countOf(op.count, "node")
                       << " of type " << op.qualifiedName();
}

LogicalResult GraphScope::checkSupport(ArrayRef<const SourceNode *> nodes) {
  struct Tally {
    Location loc;
    UnsupportedOp op;
  };
  llvm::MapVector<std::pair<StringRef, StringRef>, Tally> byOp;
  // Each node comes with the prefix of its name.
  std::vector<std::pair<const SourceNode *, StringRef>> all;
  for (const SourceNode *node : nodes)
    all.emplace_back(node, "");
  auto enqueue = [&](const SourceGraph &inner, StringRef prefix) {
    for (const SourceNode &node : inner.nodes)
      all.emplace_back(&node, prefix);
  };

  for (size_t i = 0; i < all.size(); ++i) {
    auto [node, prefix] = all[i];
    for (const SourceGraph &subgraph : node->subgraphs)
      enqueue(subgraph, prefix);
    // The format's own bodies depend on types, so they are checked later.
    if (findParser(*node) || (node->readBody && !node->isLocalFunction))
      continue;
    Location loc = GraphIndex::getLoc(*builder.getContext(), *node, prefix);
    std::string name = (prefix + node->name).str();
    if (!node->readBody) {
      Tally first{loc,
                  {node->domain.str(), node->opType.str(), 0, name,
                   explainUnsupported(*node)}};
      ++byOp.insert({{node->domain, node->opType}, first})
            .first->second.op.count;
      continue;
    }
    Result<const SourceGraph *> body = node->readBody({});
    if (!body)
      return emitNodeError(loc) << body.message();
    enqueue(**body, builder.getStringAttr(name + "/").strref());
  }

  auto tallies = llvm::to_vector<0>(llvm::make_second_range(byOp));
  llvm::stable_sort(tallies, [](const Tally &lhs, const Tally &rhs) {
    return lhs.op.count > rhs.op.count;
  });
  for (const auto &[loc, op] : tallies)
    reportUnsupported(loc, op);
  return success(tallies.empty());
}

//===----------------------------------------------------------------------===//
// Nodes
//===----------------------------------------------------------------------===//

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
  return success(llvm::all_of(nodes, [&](const SourceNode *node) {
    return succeeded(importNode(*node));
  }));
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
  SmallVector<Value> inputs;
  for (StringRef name : source.inputs) {
    inputs.push_back(name.empty() ? Value() : getValue(name, &source));
    if ((!name.empty() && !inputs.back()) ||
        failed(requireLimits(source, name, inputs.back())))
      return failure();
  }
  // A captured constant is built here, where later nodes can see it too.
  SmallVector<Capture> captures;
  for (StringRef name : source.captures)
    if (!captures.emplace_back(name, getValue(name, &source)).second)
      return failure();

  bool hasBundles = llvm::any_of(inputs, isBundle);
  const NodeParser *parser = findParser(source, hasBundles);
  logNode(graph.format, source, parser ? parser->sinceVersion : 0);
  if (parser)
    return parseNode(source, *parser, inputs, captures);
  if (hasBundles && !source.isLocalFunction)
    return refuseBundle(source, inputs);
  if (source.readBody)
    return inlineBody(source, inputs);

  // Only the format's own bodies have escaped `checkSupport`.
  Location loc = index.getLoc(source);
  Origin origin = getOrigins(loc).front();
  reportUnsupported(
      loc, {"", origin.type.str(), 1, origin.name.str(),
            joinText("this op is defined by way of ", source.opType.str(),
                     ", which is not supported")});
  return failure();
}

LogicalResult GraphScope::refuseBundle(const SourceNode &source,
                                       ArrayRef<Value> inputs) {
  size_t position = llvm::find_if(inputs, isBundle) - inputs.begin();
  return emitNodeError(index.getLoc(source))
         << "'" << source.inputs[position] << "' is "
         << Bundle::of(inputs[position]).kind.describe()
         << ", which is not supported here";
}

LogicalResult GraphScope::parseNode(const SourceNode &source,
                                    const NodeParser &parser,
                                    ArrayRef<Value> inputs,
                                    ArrayRef<Capture> captures) {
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
  if (failed(node.parseWith(parser)))
    return failure();
  for (const Node::Output &output : node.getOutputs()) {
    if (!output.isUsed)
      continue;
    if (failed(requireLimits(source, output.name, output.value)))
      return failure();
    index.find(output.name)->value = output.value;
  }
  return success();
}

LogicalResult GraphScope::inlineBody(const SourceNode &source,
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

  SmallVector<StringRef> outerNames, innerNames;
  for (auto [position, name] : llvm::enumerate(source.outputs)) {
    if (name.empty() || !index.find(name)->isUsed)
      continue;
    if (position >= (*body)->outputs.size())
      return emitNodeError(loc) << "the function has no output " << position
                                << " ('" << name << "')";
    outerNames.push_back(name);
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
  for (auto [name, value] : llvm::zip_equal(outerNames, *results))
    index.find(name)->value = value;
  return success();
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
