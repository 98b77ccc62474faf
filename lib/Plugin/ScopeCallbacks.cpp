// What is particular to node parsers, shape rules and model parsers.

#include "Scope.h"

#include "tenon/Support/Origin.h"

using namespace tenon;

LogicalResult Scope::runParser(const std::string &activity) {
  std::string credit = getCredit();
  ScopedDiagnosticHandler addCredit(loc.getContext(), [&](Diagnostic &found) {
    if (found.getSeverity() == DiagnosticSeverity::Error &&
        !StringRef(found.str()).ends_with(credit))
      found << credit;
    return failure();
  });
  if (succeeded(run(activity)))
    return success();
  return error.empty() ? failure() : emitNodeError(loc) << error;
}

//===----------------------------------------------------------------------===//
// Node parsers
//===----------------------------------------------------------------------===//

LogicalResult Scope::parseNode(const Extension &parser, Node &node) {
  Scope scope(parser, node.getGraph().getLoc());
  scope.node = &node;
  return scope.runParser("in its parser for " + describeNode(scope.loc));
}

void Scope::setOutput(size_t index, TenonValue handle) {
  Value value = findValue(handle);
  if (allow("set a node's outputs", TENON_NODE_PARSER))
    check(succeeded(node->setOutput(index, value)));
}

//===----------------------------------------------------------------------===//
// Shape rules
//===----------------------------------------------------------------------===//

LogicalResult Scope::runShapeRule(const Extension &rule, nn::CustomOp op,
                                  nn::ShapeContext &shapes) {
  Scope scope(rule, op.getLoc());
  scope.subject = op;
  scope.shapes = &shapes;
  if (mlir::failed(scope.run("in its shape rule for " + describeNode(op))))
    return shapes.fail(scope.error + scope.getCredit());
  if (size_t count = shapes.getResults().size(); count != op->getNumResults())
    return shapes.fail(
        joinText("it has ", countOf(op->getNumResults(), "output"),
                 ", but its shape rule gives ", count, scope.getCredit()));
  return success();
}

void Scope::addResult(int32_t dtype, const TenonExtent *shape, size_t rank) {
  Type type = findElementType(dtype);
  nn::Shape list = unwrap(shape, rank);
  if (allow("add results", TENON_SHAPE_RULE))
    check(succeeded(shapes->addResult(list, type)));
}

void Scope::requireEqual(TenonExtent lhs, TenonExtent rhs,
                         const char *message) {
  if (allow("state requirements", TENON_SHAPE_RULE))
    check(succeeded(shapes->requireEqual(unwrap(lhs), unwrap(rhs),
                                         explainFailure(message))));
}

void Scope::requireAtMost(TenonExtent lhs, TenonExtent rhs,
                          const char *message) {
  if (allow("state requirements", TENON_SHAPE_RULE))
    check(succeeded(shapes->requireAtMost(unwrap(lhs), unwrap(rhs),
                                          explainFailure(message))));
}

const TenonExtent *Scope::broadcast(const TenonExtent *lhs, size_t lhsRank,
                                    const TenonExtent *rhs, size_t rhsRank) {
  if (!allow("state requirements", TENON_SHAPE_RULE))
    return nullptr;
  nn::Shape shape =
      shapes->broadcast(unwrap(lhs, lhsRank), unwrap(rhs, rhsRank));
  return check(static_cast<bool>(shapes->getStatus())) ? wrap(shape, nullptr)
                                                       : nullptr;
}

//===----------------------------------------------------------------------===//
// Model parsers
//===----------------------------------------------------------------------===//

OwningOpRef<ModuleOp> Scope::parseModel(const Extension &parser,
                                        MLIRContext &context,
                                        const ImportRequest &request) {
  Scope scope(parser, UnknownLoc::get(&context));
  scope.request = &request;
  scope.source.format = scope.strings.save(StringRef(parser.format).lower());
  if (mlir::failed(scope.runParser("in its parser for the format '" +
                                   parser.format + "'")))
    return {};
  return importGraph(context, scope.source, request);
}

void Scope::addInput(const char *name, int32_t dtype,
                     const TenonDimension *shape, size_t rank) {
  Type type = findElementType(dtype);
  if (!allow("describe a model", TENON_MODEL_PARSER))
    return;
  std::vector<Dimension> dimensions;
  for (auto [size, symbol] : ArrayRef(shape, rank))
    dimensions.push_back(size == -1 ? Dimension{{}, StringRef(symbol).str()}
                                    : Dimension{size});
  source.inputs.push_back(
      {strings.save(name), nn::getDTypeName(type), std::move(dimensions)});
}

void Scope::addConstant(const TenonAttribute *attribute) {
  auto elements = dyn_cast_or_null<ElementsAttr>(unwrap(*attribute));
  if (!elements)
    refuse("a constant must be a tensor");
  if (allow("describe a model", TENON_MODEL_PARSER))
    source.constants.push_back({strings.save(attribute->name), [elements] {
                                  return Result<ElementsAttr>(elements);
                                }});
}

void Scope::addNode(const TenonSourceNode *given) {
  NamedAttrList attributes = unwrap(given->attributes, given->attributeCount);
  if (!allow("describe a model", TENON_MODEL_PARSER))
    return;
  SourceNode &added = source.nodes.emplace_back(
      strings.save(given->name), strings.save(given->type),
      strings.save(given->domain), given->version);
  for (const char *name : ArrayRef(given->inputs, given->inputCount))
    added.inputs.push_back(strings.save(name));
  for (const char *name : ArrayRef(given->outputs, given->outputCount))
    added.outputs.push_back(strings.save(name));
  if (added.name.empty() && !added.outputs.empty())
    added.name = added.outputs.front();
  added.readAttributes = [attributes](Node::Description &description) {
    description.attributes = attributes;
    return Result<>();
  };
}

void Scope::addOutput(const char *name) {
  if (allow("describe a model", TENON_MODEL_PARSER))
    source.outputs.push_back(strings.save(name));
}
