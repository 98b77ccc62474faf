// The table of functions, the handles, and what a plugin can read of a graph.

#include "Scope.h"

#include "tenon/Dialect/Plan/Plan.h"
#include "tenon/Support/DataTypes.h"
#include "tenon/Support/Origin.h"

using namespace tenon;

template <auto Method, typename Value, typename... Arguments>
static Value forward(TenonScope *scope, Arguments... arguments) {
  return scope->failed ? Value()
                       : (static_cast<Scope *>(scope)->*Method)(arguments...);
}

#define FORWARD(NAME) .NAME = ::forward<&Scope::NAME>
static constexpr TenonCompilerApi compilerApi = {
    FORWARD(fail),          FORWARD(warn),           FORWARD(getText),
    FORWARD(getList),       FORWARD(getNumber),      FORWARD(getInput),
    FORWARD(getShape),      FORWARD(getConstant),    FORWARD(findAttribute),
    FORWARD(getAttributes), FORWARD(combineExtents), FORWARD(create),
    FORWARD(createScalar),  FORWARD(fromExtents),    FORWARD(toExtents),
    FORWARD(setOutput),     FORWARD(insertBefore),   FORWARD(replace),
    FORWARD(setInput),      FORWARD(setAttribute),   FORWARD(erase),
    FORWARD(inferShapes),   FORWARD(setStream),      FORWARD(addResult),
    FORWARD(requireEqual),  FORWARD(requireAtMost),  FORWARD(broadcast),
    FORWARD(addInput),      FORWARD(addConstant),    FORWARD(addNode),
    FORWARD(addOutput),     FORWARD(setDevice),      FORWARD(declareTolerance),
    FORWARD(capture),       FORWARD(inlineSubgraph), FORWARD(decline),
    FORWARD(setLayout),     FORWARD(writeCode)};
#undef FORWARD

Scope::Scope(const Extension &extension, Location loc)
    : TenonScope{&compilerApi, 0}, extension(extension), loc(loc),
      builder(loc.getContext()) {}

LogicalResult Scope::run(const std::string &activity) {
  PluginActivity blame(*extension.library, activity);
  extension.raw.run(extension.raw.data, this);
  return failure(failed);
}

std::string Scope::getCredit() const {
  return " (in " + extension.library->describe() + ")";
}

void Scope::fail(const char *message) {
  if (!std::exchange(failed, 1))
    error = explainFailure(message);
}

void Scope::warn(const char *message) {
  emitWarning(loc) << message + getCredit();
}

bool Scope::allow(StringRef action, int32_t kind, int32_t other) {
  if (extension.raw.kind != kind && extension.raw.kind != other)
    refuse("this kind of callback cannot " + action);
  return !failed;
}

bool Scope::beginEdit(StringRef action) {
  if (isReadOnly)
    refuse("the pass tried to " + action +
           ", but only stream numbers may change once kernels are formed; edit "
           "the graph at 'after-optimize' or earlier");
  hasChanged = true;
  return allow("change the graph", TENON_GRAPH_PASS);
}

bool Scope::check(bool succeeded) {
  failed |= !succeeded;
  return !failed;
}

//===----------------------------------------------------------------------===//
// Handles
//===----------------------------------------------------------------------===//

Value Scope::findValue(TenonValue handle) {
  Value value = values.find(handle);
  if (!value)
    refuse("a value that is null or has been erased was used");
  return value;
}

Operation *Scope::findOp(TenonOp handle) {
  Operation *op =
      !handle && subject ? subject.getOperation() : ops.find(handle);
  if (!op)
    refuse("an op that is null or has been erased was used");
  return op;
}

Type Scope::findElementType(int64_t dtype) {
  const DataTypeInfo *info = findDataType(dtype);
  Type type = info ? nn::getElementType(loc.getContext(), info->name) : Type();
  if (!type)
    refuse("there is no element type with the number " + Twine(dtype));
  return type;
}

nn::Extent Scope::unwrap(TenonExtent extent) {
  if (!extent.handle)
    return extent.value;
  if (static_cast<uint64_t>(extent.handle) <= extents.size())
    return extents[extent.handle - 1];
  refuse("an extent from another callback was used");
  return 0;
}

nn::Shape Scope::unwrap(const TenonExtent *list, size_t count) {
  nn::Shape shape;
  for (TenonExtent extent : ArrayRef(list, count))
    shape.push_back(unwrap(extent));
  return shape;
}

TenonExtent Scope::wrap(const nn::Extent &extent) {
  if (!extent.isValid())
    refuse("an extent or size is too large to represent");
  if (failed || extent.isStatic())
    return {extent.getConstantTerm(), 0};
  auto [entry, isNew] =
      extentHandles.try_emplace(extent.str(), extents.size() + 1);
  if (isNew)
    extents.push_back(extent);
  return {0, entry->second};
}

const TenonExtent *Scope::wrap(ArrayRef<nn::Extent> shape, size_t *count) {
  SmallVector<TenonExtent> list;
  for (const nn::Extent &extent : shape)
    list.push_back(wrap(extent));
  return keep<TenonExtent>(list, count);
}

TenonExtent Scope::combineExtents(int32_t operation, TenonExtent lhs,
                                  TenonExtent rhs) {
  nn::Extent a = unwrap(lhs), b = unwrap(rhs);
  switch (operation) {
  case TENON_EXTENT_ADD:
    return wrap(a + b);
  case TENON_EXTENT_SUBTRACT:
    return wrap(a - b);
  case TENON_EXTENT_MULTIPLY:
    return wrap(a * b);
  case TENON_EXTENT_MIN:
    return wrap(nn::Extent::min(a, b));
  case TENON_EXTENT_MAX:
    return wrap(nn::Extent::max(a, b));
  case TENON_EXTENT_DIVIDE:
    if (!b.isAtMost(0))
      return wrap(nn::Extent::floorDiv(a, b));
    refuse("an extent's divisor must be positive");
    return {};
  }
  refuse("there is no operation on extents with the number " +
         Twine(operation));
  return {};
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

func::FuncOp Scope::getMain() {
  return module.lookupSymbol<func::FuncOp>(nn::mainFunctionName);
}

StringRef Scope::getOpText(int32_t which, TenonOp handle) {
  if (node && !handle && which != TENON_OP_KIND)
    return which == TENON_OP_NAME   ? node->getName()
           : which == TENON_OP_TYPE ? node->getOpType()
                                    : node->getDomain();
  Operation *op = findOp(handle);
  if (!op)
    return "";
  if (auto kernel = dyn_cast<plan::KernelOp>(op);
      kernel && extension.raw.kind == TENON_STREAM_PASS) {
    if (which == TENON_OP_NAME)
      return kernel.getName();
    op = kernel.getAnchor();
  }
  if (which == TENON_OP_KIND) {
    StringRef kind = op->getName().getStringRef();
    kind.consume_front("nn.");
    return isa<func::ReturnOp>(op) ? "output" : kind;
  }
  if (auto custom = dyn_cast<nn::CustomOp>(op);
      custom && which != TENON_OP_NAME)
    return which == TENON_OP_TYPE ? custom.getOpType() : custom.getDomain();
  SmallVector<Origin> origins = getOrigins(op->getLoc());
  if (origins.empty() || which == TENON_OP_DOMAIN)
    return "";
  return which == TENON_OP_NAME ? origins[0].name : origins[0].type;
}

TenonString Scope::getText(int32_t which, int64_t handle) {
  StringRef text;
  if (which >= TENON_OP_KIND && which <= TENON_OP_DOMAIN) {
    text = getOpText(which, handle);
  } else if (which == TENON_VALUE_NAME) {
    if (Value value = findValue(handle))
      text = getValueName(value);
  } else if (which == TENON_EXTENT_TEXT) {
    text = strings.save(unwrap(TenonExtent{0, handle}).str());
  } else if (which == TENON_SUBGRAPH_NAME) {
    text = getSubgraphName(handle);
  } else if (request && which == TENON_MODEL_CONTENT) {
    text = *request->content;
  } else if (request && which == TENON_MODEL_PATH) {
    text = request->path;
  } else if (request && which == TENON_MODEL_WEIGHTS_PATH) {
    text = request->weightsPath;
  } else {
    refuse("this callback has no text with the number " + Twine(which));
  }
  return {text.data(), text.size()};
}

SmallVector<Value> Scope::getPorts(bool areInputs, TenonOp handle) {
  if (node && !handle && areInputs) {
    size_t count = node->getNumInputs();
    while (count > 0 && !node->hasInput(count - 1))
      --count;
    SmallVector<Value> inputs;
    for (size_t i = 0; i < count; ++i)
      if (!check(inputs.emplace_back(node->getInput(i)) != nullptr))
        return {};
    return inputs;
  }
  if (!handle && (module || (question && question->partition))) {
    Block &graph = module ? getMain().front() : *question->partition;
    return areInputs ? ValueRange(graph.getArguments())
                     : ValueRange(graph.getTerminator()->getOperands());
  }
  Operation *op = findOp(handle);
  if (!op)
    return {};
  return areInputs ? ValueRange(op->getOperands())
                   : ValueRange(op->getResults());
}

using OpSet = llvm::SetVector<Operation *, SmallVector<Operation *>>;

// A graph pass sees through the edges of kernels, so that its patterns match in
// a plan too, and its edits are refused where they would otherwise be skipped.

static Value skipKernelEdges(Value value) {
  if (auto kernel = value.getDefiningOp<plan::KernelOp>())
    return skipKernelEdges(kernel.getBody()->getTerminator()->getOperand(
        cast<OpResult>(value).getResultNumber()));
  if (auto argument = dyn_cast<BlockArgument>(value))
    if (auto kernel =
            dyn_cast<plan::KernelOp>(argument.getOwner()->getParentOp()))
      return skipKernelEdges(kernel.getInputs()[argument.getArgNumber()]);
  return value;
}

static void addUsers(Value value, OpSet &found) {
  for (OpOperand &use : value.getUses()) {
    Operation *user = use.getOwner();
    unsigned index = use.getOperandNumber();
    if (auto kernel = dyn_cast<plan::KernelOp>(user);
        kernel && index < kernel.getInputs().size())
      addUsers(kernel.getBody()->getArgument(index), found);
    else if (isa<plan::YieldOp>(user))
      addUsers(user->getParentOp()->getResult(index), found);
    else
      found.insert(user);
  }
}

static void addOps(Region &region, OpSet &found) {
  for (Operation &op : region.getOps()) {
    if (!op.hasTrait<OpTrait::IsTerminator>())
      found.insert(&op);
    if (auto kernel = dyn_cast<plan::KernelOp>(op))
      addOps(kernel.getRegion(), found);
  }
}

SmallVector<Value> Scope::getValues(int32_t which, int64_t handle) {
  SmallVector<Value> found;
  if (which == TENON_INPUTS || which == TENON_OUTPUTS) {
    found = getPorts(which == TENON_INPUTS, handle);
  } else if (which != TENON_OUTER_VALUE) {
    found = getSubgraphPorts(which, handle);
  } else if (Value inner = findValue(handle)) {
    if (Value outer = getOuterValue(inner))
      found.push_back(outer);
  }
  if (extension.raw.kind == TENON_GRAPH_PASS)
    llvm::transform(found, found.begin(), skipKernelEdges);
  return found;
}

SmallVector<Operation *> Scope::getOps(int32_t which, int64_t handle) {
  OpSet found;
  if (question && which == TENON_OPS) {
    found.insert_range(question->ops);
  } else if (module && which == TENON_OPS) {
    for (auto function : module.getOps<func::FuncOp>())
      if (!dropped.contains(function))
        addOps(function.getBody(), found);
  } else if (module && which == TENON_KERNELS) {
    for (auto function : module.getOps<func::FuncOp>())
      found.insert_range(function.getOps<plan::KernelOp>());
  } else if (which == TENON_SUBGRAPH_OPS) {
    if (func::FuncOp subgraph = findSubgraph(handle))
      addOps(subgraph.getBody(), found);
  } else if (which == TENON_PARENT) {
    if (Operation *op = findOp(handle))
      if (Operation *parent =
              parents.lookup(op->getParentOfType<func::FuncOp>()))
        found.insert(parent);
  } else if (which == TENON_PRODUCER) {
    if (Value value = findValue(handle); value && value.getDefiningOp())
      found.insert(value.getDefiningOp());
  } else if (which == TENON_USERS) {
    if (Value value = findValue(handle);
        value && extension.raw.kind == TENON_GRAPH_PASS)
      addUsers(value, found);
    else if (value)
      found.insert_range(value.getUsers());
  } else if (which == TENON_DEPENDENCIES) {
    for (Value input : getPorts(/*areInputs=*/true, handle)) {
      while (auto reshape = input.getDefiningOp<nn::ReshapeOp>())
        input = reshape.getInput();
      if (auto kernel = input.getDefiningOp<plan::KernelOp>())
        found.insert(kernel);
    }
  } else {
    refuse("this callback has no list with the number " + Twine(which));
  }
  return found.takeVector();
}

const int64_t *Scope::getList(int32_t which, int64_t handle, size_t *count) {
  SmallVector<int64_t> handles;
  switch (which) {
  case TENON_INPUTS:
  case TENON_OUTPUTS:
  case TENON_SUBGRAPH_INPUTS:
  case TENON_SUBGRAPH_OUTPUTS:
  case TENON_SUBGRAPH_CAPTURES:
  case TENON_OUTER_VALUE:
    for (Value value : getValues(which, handle))
      handles.push_back(values.add(value));
    break;
  case TENON_SUBGRAPHS:
    if (Operation *op = findOp(handle))
      for (func::FuncOp subgraph : getSubgraphs(op))
        handles.push_back(subgraphs.add(subgraph));
    break;
  default:
    for (Operation *op : getOps(which, handle))
      handles.push_back(ops.add(op));
  }
  return keep<int64_t>(handles, count);
}

int64_t Scope::getNumber(int32_t which, int64_t handle) {
  if (which == TENON_INPUT_COUNT && (node || subject))
    return node ? node->getNumInputs() : subject->getNumOperands();
  if (which == TENON_OUTPUT_COUNT && (node || subject))
    return node ? node->getNumOutputs() : subject->getNumResults();
  if (which == TENON_NODE_VERSION && node)
    return node->getVersion();
  if (which == TENON_BACKEND_TASK && question)
    return question->task;
  if (which == TENON_LAYOUT_PORT && question)
    return question->port;
  if (which == TENON_OP_EXISTS)
    return ops.find(handle) != nullptr;
  if (which == TENON_KERNEL_STREAM)
    if (auto kernel = dyn_cast_or_null<plan::KernelOp>(findOp(handle)))
      return kernel.getStream();
  if (which == TENON_VALUE_IS_CONSTANT)
    if (Value value = findValue(handle))
      return nn::getConstant(value) != nullptr;
  if (which == TENON_VALUE_TYPE)
    if (Value value = findValue(handle)) {
      if (nn::isTensor(value.getType()))
        return findDataType(nn::getDTypeName(getElementTypeOrSelf(value)))
            ->type;
      refuse("a value that is not a tensor has no element type");
    }
  refuse("this callback has no number " + Twine(which) + " for this handle");
  return 0;
}

TenonValue Scope::getInput(size_t index) {
  if (!allow("ask for its subject's inputs", TENON_NODE_PARSER,
             TENON_SHAPE_RULE))
    return 0;
  Value value = node ? node->getOptionalInput(index)
                : index < subject->getNumOperands() ? subject->getOperand(index)
                                                    : Value();
  return value ? values.add(value) : 0;
}

const TenonExtent *Scope::getShape(TenonValue handle, size_t *rank) {
  Value value = findValue(handle);
  if (value && !nn::hasKnownShape(value))
    refuse("the shape of a value is not known; infer shapes first");
  return failed ? nullptr : wrap(nn::getShape(value), rank);
}
