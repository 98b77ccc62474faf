// Building ops, and all that a pass can change.

#include "Scope.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "tenon/Dialect/NN/ControlFlow.h"
#include "tenon/Dialect/Plan/Placement.h"
#include "tenon/Registry/Stage.h"
#include "tenon/Registry/Tolerance.h"
#include "tenon/Support/Origin.h"
#include "tenon/Support/Suggest.h"

using namespace tenon;

//===----------------------------------------------------------------------===//
// Building
//===----------------------------------------------------------------------===//

static bool isConstant(Value value) {
  return value.getDefiningOp<nn::ConstantOp>();
}

Value Scope::bringInto(Block *block, Value value) {
  if (value.getParentBlock() == block)
    return value;
  if (isConstant(value))
    return OpBuilder::atBlockBegin(block)
        .clone(*value.getDefiningOp())
        ->getResult(0);
  refuse("a value cannot be used in another body than its own; a subgraph "
         "reads an outer value through `capture`");
  return {};
}

std::optional<nn::GraphBuilder>
Scope::getBuilder(MutableArrayRef<Value> operands) {
  if (failed || (!node && !beginEdit("create ops")))
    return std::nullopt;
  if (node)
    return node->getGraph();

  Location place = loc;
  builder.setInsertionPoint(insertionPoint ? insertionPoint
                                           : getMain().front().getTerminator());
  if (auto *first = llvm::find_if_not(operands, isConstant);
      first != operands.end()) {
    if (Block *block = first->getParentBlock(); block != builder.getBlock())
      builder.setInsertionPoint(block->getTerminator());
    if (getOrigins(place).empty() && !getOrigins(first->getLoc()).empty())
      place = first->getLoc();
  }
  for (Value &operand : operands)
    if (operand = bringInto(builder.getBlock(), operand); !operand)
      return std::nullopt;
  return nn::GraphBuilder(builder, place);
}

TenonValue Scope::adopt(Value value) {
  if (!check(value != nullptr))
    return 0;
  if (Operation *op = value.getDefiningOp())
    created.insert(op);
  return values.add(value);
}

const TenonValue *Scope::create(const char *domain, const char *name,
                                const TenonValue *inputs, size_t inputCount,
                                const TenonAttribute *attributes,
                                size_t attributeCount, size_t resultCount) {
  SmallVector<Value> operands;
  for (TenonValue input : ArrayRef(inputs, inputCount))
    operands.push_back(findValue(input));
  std::optional<nn::GraphBuilder> graph = getBuilder(operands);
  if (!graph)
    return nullptr;

  MLIRContext *context = builder.getContext();
  StringRef kind = domain ? "custom" : name;
  std::optional<RegisteredOperationName> known =
      RegisteredOperationName::lookup(
          kind.contains('.') ? kind.str() : "nn." + kind.str(), context);
  NamedAttrList list;
  if (!known) {
    std::vector<std::string> kinds;
    for (OperationName other : context->getRegisteredOperationsByDialect("nn"))
      kinds.push_back(other.stripDialect().str());
    refuse("there is no op named '" + kind + "'" + suggest(kind, kinds));
  } else if (known->getTypeID() == TypeID::get<nn::CustomOp>() &&
             (!domain || !resultCount)) {
    refuse("a custom op needs a domain and at least one output");
  } else if (domain) {
    list.append(graph->stringAttr("domain", domain));
    list.append(graph->stringAttr("op_type", name));
    list.append("parameters",
                unwrap(attributes, attributeCount).getDictionary(context));
  } else {
    for (const TenonAttribute &attribute : ArrayRef(attributes, attributeCount))
      if (Attribute value = fit(*known, attribute))
        list.set(attribute.name, value);
  }
  if (failed)
    return nullptr;

  SmallVector<TenonValue> results;
  if (resultCount == 1)
    results.push_back(adopt(graph->create(kind, operands, list)));
  else if (Operation *op = graph->createOp(kind, operands, list, resultCount);
           check(op))
    for (Value result : op->getResults())
      results.push_back(adopt(result));
  return keep<TenonValue>(results);
}

TenonValue Scope::createScalar(double value, int32_t dtype) {
  Type type = findElementType(dtype);
  if (auto integer = dyn_cast_or_null<IntegerType>(type)) {
    APSInt exact(integer.getWidth(),
                 integer.isUnsigned() || integer.getWidth() == 1);
    bool isExact = false;
    if (APFloat(value).convertToInteger(exact, APFloat::rmTowardZero,
                                        &isExact) != APFloat::opOK)
      refuse(llvm::formatv("{0} cannot hold the number {1}",
                           nn::getDTypeName(type), llvm::format("%g", value)));
    std::optional<nn::GraphBuilder> graph = getBuilder({});
    return graph
               ? adopt(graph->constant(DenseElementsAttr::get(
                     RankedTensorType::get({}, type), ArrayRef<APInt>(exact))))
               : 0;
  }
  std::optional<nn::GraphBuilder> graph = getBuilder({});
  return graph ? adopt(graph->scalar(value, type)) : 0;
}

TenonValue Scope::fromExtents(const TenonExtent *list, size_t count) {
  nn::Shape shape = unwrap(list, count);
  std::optional<nn::GraphBuilder> graph = getBuilder({});
  return graph ? adopt(graph->extents(shape)) : 0;
}

const TenonExtent *Scope::toExtents(TenonValue handle, size_t *count) {
  Value value = findValue(handle);
  if (value && !nn::isTensor(value.getType()))
    refuse("extents must come from a tensor");
  if (isReadOnly && !failed)
    if (std::optional<nn::Shape> known = nn::getSymbolicValues(value))
      return wrap(*known, count);
  std::optional<nn::GraphBuilder> graph = getBuilder(value);
  if (!graph)
    return nullptr;
  FailureOr<nn::Shape> shape = graph->toExtents(value);
  return check(succeeded(shape)) ? wrap(*shape, count) : nullptr;
}

//===----------------------------------------------------------------------===//
// Passes
//===----------------------------------------------------------------------===//

Operation *Scope::findEditableOp(TenonOp handle, StringRef action) {
  if (Operation *op = ops.find(handle); op && isReadOnly)
    loc = op->getLoc();
  return beginEdit(action) ? findOp(handle) : nullptr;
}

void Scope::insertBefore(TenonOp handle) {
  if (!allow("choose where ops go", TENON_GRAPH_PASS))
    return;
  insertionPoint = handle ? findOp(handle) : nullptr;
  loc = insertionPoint ? insertionPoint->getLoc() : module.getLoc();
}

void Scope::replace(TenonValue from, TenonValue to) {
  Value old = findValue(from), value = findValue(to);
  if (old && isReadOnly)
    loc = old.getLoc();
  if (beginEdit("replace a value"))
    value = bringInto(old.getParentBlock(), value);
  if (failed)
    return;
  // Only an op of this pass can compute the new value from the old one.
  llvm::SetVector<Operation *> sources;
  auto addSource = [&](Value result) {
    if (result != old && created.contains(result.getDefiningOp()))
      sources.insert(result.getDefiningOp());
  };
  if (llvm::any_of(old.getUsers(),
                   [&](Operation *user) { return created.contains(user); }))
    addSource(value);
  for (size_t i = 0; i < sources.size(); ++i)
    llvm::for_each(sources[i]->getOperands(), addSource);
  old.replaceUsesWithIf(
      value, [&](OpOperand &use) { return !sources.contains(use.getOwner()); });
}

void Scope::setInput(TenonOp handle, size_t index, TenonValue value) {
  Operation *op = findEditableOp(handle, "set an input");
  Value input = findValue(value);
  if (op && index >= op->getNumOperands())
    refuse("'" + op->getName().getStringRef() + "' has no input " +
           Twine(index));
  if (Value near = failed ? Value() : bringInto(op->getBlock(), input))
    op->setOperand(index, near);
}

void Scope::erase(TenonOp handle) {
  Operation *op = findEditableOp(handle, "erase an op");
  if (!op)
    return;
  if (!op->use_empty() || op->hasTrait<OpTrait::IsTerminator>()) {
    loc = op->getLoc();
    return refuse("'" + op->getName().getStringRef() +
                  "' cannot be erased while its outputs are in use");
  }
  if (op == insertionPoint)
    insertionPoint = op->getNextNode();
  for (Value result : op->getResults())
    values.forget(result);
  dropSubgraphs(op);
  ops.forget(op);
  created.erase(op);
  op->erase();
}

void Scope::inferShapes(TenonOp handle) {
  // Where nothing can have changed, there is nothing to infer.
  if (isReadOnly && allow("infer shapes", TENON_GRAPH_PASS))
    return;
  if (!handle && beginEdit("infer shapes"))
    check(succeeded(tidyUp(/*infer=*/true)));
  else if (Operation *op = findEditableOp(handle, "infer shapes"))
    check(succeeded(nn::inferResultTypes(op)));
}

LogicalResult Scope::tidyUp(bool infer) {
  for (auto function : module.getOps<func::FuncOp>())
    if (function.getBody().hasOneBlock() && !parents.contains(function) &&
        !dropped.contains(function) && mlir::failed(tidyUp(function, infer)))
      return failure();
  return success();
}

LogicalResult Scope::tidyUp(func::FuncOp function, bool infer) {
  Block &graph = function.front();
  // A cycle stays, and the gate names it.
  sortTopologically(&graph);
  for (Operation &op : graph) {
    // Types flow into a body through its captures, and the op's rule reads the
    // body's type.
    OperandRange captures = nn::getCaptures(&op);
    for (func::FuncOp body : getSubgraphs(&op)) {
      if (infer)
        for (auto [outer, inner] : llvm::zip(
                 captures, body.getArguments().take_back(captures.size())))
          inner.setType(outer.getType());
      if (mlir::failed(tidyUp(body, infer)))
        return failure();
    }
    if (infer && mlir::failed(nn::inferResultTypes(&op)))
      return failure();
  }
  function.setType(builder.getFunctionType(
      graph.getArgumentTypes(), graph.getTerminator()->getOperandTypes()));
  return success();
}

void Scope::setDevice(TenonOp handle, const char *device) {
  Operation *op = findEditableOp(handle, "pin an op to a device");
  if (!op)
    return;
  if (Result<> known = plan::checkDevice(device); !known)
    return refuse(known.message());
  plan::pin(op, device);
}

void Scope::declareTolerance(double share) {
  if (!allow("declare a tolerance", TENON_GRAPH_PASS))
    return;
  if (!(share >= 0))
    return refuse("a tolerance must be 0 or more");
  tenon::declareTolerance(module, share);
}

void Scope::setStream(TenonOp handle, int64_t stream) {
  if (!allow("set streams", TENON_STREAM_PASS))
    return;
  auto kernel = dyn_cast_or_null<plan::KernelOp>(findOp(handle));
  if (!kernel)
    return refuse("only a kernel has a stream");
  if (stream >= 0 && stream < maxStreams)
    return kernel.setStream(stream);
  loc = kernel.getLoc();
  refuse("a stream must be from 0 to " + Twine(maxStreams - 1) +
         ", but it is " + Twine(stream));
}

LogicalResult Scope::runPass(const Extension &pass, ModuleOp module,
                             ArrayRef<PlainAttribute> options,
                             bool isReadOnly) {
  Scope scope(pass, module.getLoc());
  scope.module = module;
  scope.options = options;
  scope.isReadOnly = isReadOnly;
  func::FuncOp main = scope.getMain();
  if (!main || !main.getBody().hasOneBlock())
    return emitError(scope.loc, "the pass '" + pass.name +
                                    "' needs a function '@main' of one block");
  scope.noteSubgraphs(main);
  // A pass replaces a custom op by taking its users away, as it does any other.
  // One that has no users to begin with is there for its effects.
  DenseSet<int64_t> replaceable;
  module.walk([&](nn::CustomOp op) {
    if (!op->use_empty())
      replaceable.insert(scope.ops.add(op));
  });
  if (mlir::failed(scope.run("in the pass '" + pass.name + "'")))
    return scope.error.empty() ? failure() : emitError(scope.loc, scope.error);
  if (!scope.hasChanged)
    return success();
  (void)scope.tidyUp(/*infer=*/false);
  for (Operation *subgraph : scope.dropped)
    subgraph->erase();
  for (auto function : module.getOps<func::FuncOp>())
    for (Block &graph : function.getBody())
      for (Operation &op : llvm::make_early_inc_range(llvm::reverse(graph)))
        if (isOpTriviallyDead(&op) ||
            (op.use_empty() &&
             replaceable.contains(scope.ops.numbers.lookup(&op))))
          op.erase();
  return success();
}
