// Finds each op's rule, and keeps track of values and sizes.

#include "Rules.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"
#include "tenon/Dialect/NN/NarrowFloats.h"
#include "tenon/Support/Origin.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace tenon;
using namespace tenon::raising;

Type tenon::getGraphElementType(Type type) {
  if (type.isIndex())
    return IntegerType::get(type.getContext(), 64);
  if (type.isSignedInteger())
    type = IntegerType::get(type.getContext(), type.getIntOrFloatBitWidth());
  return nn::isElementType(type) ? type : Type();
}

static bool isSupported(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return !(vector && vector.isScalable()) &&
         getGraphElementType(getElementTypeOrSelf(type));
}

static Rule findRule(Operation *op) {
  if (llvm::any_of(op->getOperandTypes(), llvm::IsaPred<BaseMemRefType>))
    return {};
  for (auto *find : {findScalarRule, findStructuredRule, findTensorRule,
                     findControlRule, findVectorRule, findTosaRule})
    if (Rule rule = find(op))
      return rule;
  return {};
}

Translator::Translator(nn::GraphBuilder &graph, Settings &settings)
    : graph(&graph), settings(settings),
      blame(graph.getLoc().getContext(), [this](Diagnostic &diagnostic) {
        nameCulprit(diagnostic);
        return failure();
      }) {}

bool Translator::supports(Operation *op) { return findRule(op) != nullptr; }

SmallVector<Value> Translator::getInputs(Operation *op) {
  SetVector<Value> inputs(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), inputs);
  return llvm::to_vector(inputs);
}

//===----------------------------------------------------------------------===//
// Errors
//===----------------------------------------------------------------------===//

void Translator::nameCulprit(Diagnostic &diagnostic) const {
  if (!current)
    return;
  std::string text =
      joinText(" (in '", current->getName().getStringRef().str(), "'");
  if (auto place = current->getLoc()->findInstanceOf<FileLineColLoc>())
    text += joinText(" at ", place.getFilename().str(), ":", place.getLine(),
                     ":", place.getColumn());
  diagnostic << text + ")";
}

Value Translator::fail(const Twine &message) const {
  emitNodeError(graph->getLoc()) << message.str();
  return {};
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

LogicalResult Translator::applyRule(Operation *op) {
  if (Result<> added = settings.expansion.addNodes(depth > 0); !added)
    return emitNodeError(graph->getLoc()) << added.message();
  Rule rule = findRule(op);
  if (!rule && !isa<nn::ShapeRule, nn::PlainLowering>(op))
    return emitNodeError(graph->getLoc()) << "this op is not supported";
  for (Type type : op->getResultTypes())
    if (isa<ShapedType>(type) ? !isSupported(type)
                              : type.isIntOrFloat() && !isSupported(type))
      return emitNodeError(graph->getLoc())
             << "the type " << type << " is not supported";
  // The body of a nest may use a constant of any width.
  for (Value input : getInputs(op))
    if (!(op->getNumRegions() != 0 && !isa<ShapedType>(input.getType()) &&
          input.getDefiningOp<arith::ConstantOp>()) &&
        !get(input))
      return failure();

  if (!rule) {
    IRMapping mapping;
    for (Value input : getInputs(op))
      mapping.map(input, Value(get(input)));
    Operation *copy = graph->getBuilder().clone(*op, mapping);
    copy->setLoc(graph->getLoc());
    for (auto [source, tensor] :
         llvm::zip(op->getResults(), copy->getResults()))
      set(source, tensor);
    return nn::inferResultTypes(copy);
  }
  Results results = rule(*this);
  if (failed(results) || llvm::is_contained(*results, Value()))
    return failure();
  if (results->size() != op->getNumResults())
    return emitNodeError(graph->getLoc())
           << "its body gives " << countOf(results->size(), "value")
           << ", but it has " << countOf(op->getNumResults(), "result");
  for (auto [source, tensor] : llvm::zip_equal(op->getResults(), *results)) {
    set(source, conform(tensor, source.getType()));
    if (!lookup(source))
      return failure();
  }
  return success();
}

LogicalResult Translator::translate(Operation *op) {
  bool inherits =
      getOrigins(op->getLoc()).empty() && !getOrigins(graph->getLoc()).empty();
  nn::GraphBuilder own(graph->getBuilder(),
                       inherits ? graph->getLoc() : op->getLoc());
  llvm::SaveAndRestore useGraph(graph, &own);
  llvm::SaveAndRestore useOp(current, op);
  return applyRule(op);
}

Results Translator::translateBody(Block &block, ArrayRef<Value> arguments,
                                  function_ref<Results()> finish) {
  if (depth >= limits::nesting)
    return emitNodeError(graph->getLoc())
           << "regions and calls nest more than " << limits::nesting << " deep";
  if (!block.getParent()->hasOneBlock())
    return emitNodeError(graph->getLoc())
           << "a region of several blocks is not supported; use scf, not cf";
  if (block.empty() || !block.back().isRegistered())
    return emitNodeError(graph->getLoc()) << "a block has no known terminator";
  llvm::SaveAndRestore deeper(depth, depth + 1);
  llvm::SaveAndRestore scope(bound);
  for (auto [source, tensor] :
       llvm::zip_equal(block.getArguments(), arguments)) {
    set(source, conform(tensor, source.getType()));
    if (!lookup(source))
      return failure();
  }
  for (Operation &op : block.without_terminator())
    if (failed(translate(&op)))
      return failure();
  if (finish)
    return finish();
  SmallVector<Value> results = get(block.back().getOperands());
  if (llvm::is_contained(results, Value()))
    return failure();
  return results;
}

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

TensorExpr Translator::get(Value source) {
  if (Value known = lookup(source))
    return wrap(known);
  if (auto constant = source.getDefiningOp<arith::ConstantOp>())
    return wrap(makeConstant(*this, constant.getValue()));
  if (nn::isTensor(source.getType()))
    return wrap(nn::hasKnownShape(source)
                    ? source
                    : fail("the shape of an input is not known"));
  Operation *op = source.getDefiningOp();
  return wrap(fail(op ? "it reads a value of '" + op->getName().getStringRef() +
                            "', which is not supported"
                      : Twine("it reads an argument of an unsupported type")));
}

SmallVector<Value> Translator::get(ValueRange sources) {
  return llvm::map_to_vector(
      sources, [&](Value source) -> Value { return get(source); });
}

Value Translator::conform(Value tensor, Type declared) {
  auto type = dyn_cast<ShapedType>(declared);
  if (!tensor || !type || !type.hasRank())
    return tensor;
  Shape shape = nn::getShape(tensor);
  if (std::ssize(shape) != type.getRank())
    return fail(joinText("a tensor has rank ", shape.size(),
                         ", but its type says ", type.getRank()));
  for (auto [extent, size] : llvm::zip(shape, type.getShape())) {
    if (ShapedType::isDynamic(size))
      continue;
    if (failed(requireEqual(extent, size,
                            "an axis has {0} elements, but its type says {1}")))
      return {};
    extent = size;
  }
  return reshape(tensor, shape);
}

TensorExpr Translator::widen(Value tensor) const {
  if (!tensor || !nn::isNarrowFloat(getElementTypeOrSelf(tensor)))
    return wrap(tensor);
  return narrow(tensor, graph->getBuilder().getF32Type());
}

TensorExpr Translator::narrow(Value tensor, Type element) const {
  if (!tensor || getElementTypeOrSelf(tensor) == element)
    return wrap(tensor);
  return wrap(settings.castStorage
                  ? settings.castStorage(*graph, tensor, element)
                  : graph->cast(tensor, element));
}

//===----------------------------------------------------------------------===//
// Sizes
//===----------------------------------------------------------------------===//

TensorExpr Translator::getIndex(const Extent &value) const {
  return TensorExpr::of(*graph, value, graph->getBuilder().getI64Type());
}

FailureOr<Shape> Translator::getExtents(ArrayRef<OpFoldResult> indices) {
  Shape extents;
  for (OpFoldResult index : indices) {
    auto source = dyn_cast<Value>(index);
    if (!source) {
      extents.push_back(cast<IntegerAttr>(cast<Attribute>(index)).getInt());
      continue;
    }
    Value tensor = get(source);
    if (std::optional<Extent> known = getSymbolic(tensor)) {
      extents.push_back(*known);
      continue;
    }
    if (!bound.contains(source)) {
      FailureOr<Shape> found = graph->toExtents(tensor);
      if (failed(found))
        return failure();
      bound[source] = found->front();
    }
    extents.push_back(bound[source]);
  }
  return extents;
}

LogicalResult Translator::requireEqual(const Extent &lhs, const Extent &rhs,
                                       StringRef message) {
  nn::ShapeContext shapes;
  if (failed(shapes.requireEqual(lhs, rhs, message)))
    return emitNodeError(graph->getLoc()) << shapes.getStatus().message();
  if (shapes.getConditions().empty())
    return success();
  return graph->require(getIndex(lhs).equals(rhs), message);
}

//===----------------------------------------------------------------------===//
// Movement
//===----------------------------------------------------------------------===//

Value Translator::broadcast(Value tensor, ArrayRef<Extent> shape) const {
  if (!tensor || ArrayRef(nn::getShape(tensor)) == shape)
    return tensor;
  // Folded, a small one would no longer show what it repeats.
  Operation *op = graph->createOp<nn::BroadcastOp>(tensor, shape);
  return op ? op->getResult(0) : Value();
}

Value Translator::reshape(Value tensor, ArrayRef<Extent> shape) const {
  if (!tensor || ArrayRef(nn::getShape(tensor)) == shape)
    return tensor;
  auto fits = [&](Value value) {
    return nn::product(nn::getShape(value)) == nn::product(shape) &&
           !llvm::is_contained(shape, Extent(-1));
  };
  if (fits(tensor)) {
    if (auto inner = tensor.getDefiningOp<nn::ReshapeOp>();
        inner && fits(inner.getInput()))
      tensor = inner.getInput();
    if (Value scalar = getFillValue(tensor); scalar && scalar != tensor)
      return broadcast(scalar, shape);
  }
  return graph->reshape(tensor, shape);
}

Value Translator::transpose(Value tensor, ArrayRef<int64_t> permutation) const {
  if (!tensor || isIdentityPermutation(permutation))
    return tensor;
  if (settings.transposesWeights && nn::getConstant(tensor))
    return transposeConstant(*graph, tensor, permutation);
  return graph->transpose(tensor, permutation);
}

Value Translator::concat(ArrayRef<Value> parts, uint64_t axis) {
  if (parts.empty())
    return fail("it joins no tensors");
  if (llvm::is_contained(parts, nullptr))
    return {};
  return graph->create<nn::ConcatOp>(parts.front(), parts.drop_front(), axis);
}
