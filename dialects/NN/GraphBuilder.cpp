// Creates, verifies, infers and folds ops.

#include "tenon/Dialect/NN/GraphBuilder.h"

#include "mlir/IR/Verifier.h"
#include "tenon/Dialect/NN/ControlFlow.h"
#include "tenon/Dialect/NN/NN.h"
#include "tenon/Support/Origin.h"
#include "llvm/Support/FormatVariadic.h"

using namespace tenon;
using namespace tenon::nn;

ExtentsAttr GraphBuilder::getExtentsAttr(ArrayRef<Extent> values) const {
  return ExtentsAttr::get(builder.getContext(), values);
}

Type GraphBuilder::getUnknownType() const {
  return UnrankedTensorType::get(builder.getF32Type());
}

Operation *GraphBuilder::build(StringRef name,
                               function_ref<void(OperationState &)> fill,
                               function_ref<void(Operation *)> change) {
  MLIRContext *context = loc.getContext();
  context->getOrLoadDialect<NNDialect>();
  std::optional<RegisteredOperationName> kind = RegisteredOperationName::lookup(
      name.contains('.') ? name.str() : "nn." + name.str(), context);
  if (!kind) {
    emitNodeError(loc) << "there is no op named '" << name.str() << "'";
    return nullptr;
  }
  OperationState state(loc, *kind);
  fill(state);
  if (llvm::is_contained(state.operands, Value()))
    return nullptr;

  std::optional<std::string> problem;
  Operation *op = nullptr;
  {
    ScopedDiagnosticHandler capture(
        context, [&](Diagnostic &diagnostic) { problem = diagnostic.str(); });
    if (succeeded(kind->verifyInherentAttrs(state.attributes,
                                            [&] { return emitError(loc); }))) {
      op = Operation::create(state);
      if (change)
        change(op);
      (void)verify(op, /*verifyRecursively=*/false);
    }
  }
  if (problem) {
    StringRef cause = *problem;
    cause.consume_front(("'" + kind->getStringRef() + "' op ").str());
    emitNodeError(loc) << cause.str();
  } else if (succeeded(inferResultTypes(op))) {
    return op;
  }
  if (op)
    op->erase();
  return nullptr;
}

Operation *GraphBuilder::copy(Operation *op, ArrayRef<Value> operands,
                              function_ref<void(Operation *)> change) {
  if (llvm::is_contained(operands, Value()))
    return nullptr;
  auto fill = [&](OperationState &state) {
    state.addOperands(operands);
    state.addAttributes(op->getAttrDictionary().getValue());
    state.addTypes(getUnknownType());
  };
  return build(op->getName().getStringRef(), fill, change);
}

Operation *GraphBuilder::insert(Operation *op) {
  return op ? builder.insert(op) : nullptr;
}

Value GraphBuilder::insertFolded(Operation *op) {
  if (!op)
    return {};
  SmallVector<Value, 1> folded;
  if (succeeded(builder.tryFold(op, folded)) && !folded.empty()) {
    op->erase();
    return folded.front();
  }
  return builder.insert(op)->getResult(0);
}

Value GraphBuilder::rebuild(Operation *op, ArrayRef<Value> operands) {
  return insertFolded(copy(op, operands, /*change=*/{}));
}

Operation *GraphBuilder::buildByName(StringRef name, ArrayRef<Value> operands,
                                     ArrayRef<NamedAttribute> attributes,
                                     unsigned numResults) {
  if (llvm::is_contained(operands, Value()))
    return nullptr;
  return build(name, [&](OperationState &state) {
    state.addOperands(operands);
    for (NamedAttribute attribute : attributes)
      if (attribute.getValue() != builder.getBoolAttr(false) ||
          !llvm::is_contained(state.name.getAttributeNames(),
                              attribute.getName()))
        state.addAttribute(attribute.getName(), attribute.getValue());
    state.types.assign(numResults, getUnknownType());
    // A constant is valid only with the type of its value.
    if (auto elements =
            dyn_cast_or_null<ElementsAttr>(state.attributes.get("value")))
      state.types.assign(numResults, elements.getType());
  });
}

Operation *GraphBuilder::createOp(StringRef name, ArrayRef<Value> operands,
                                  ArrayRef<NamedAttribute> attributes,
                                  unsigned numResults) {
  return insert(buildByName(name, operands, attributes, numResults));
}

Value GraphBuilder::create(StringRef name, ArrayRef<Value> operands,
                           ArrayRef<NamedAttribute> attributes) {
  return insertFolded(buildByName(name, operands, attributes, 1));
}

Value GraphBuilder::constant(ElementsAttr elements) {
  if (!elements)
    return {};
  auto fill = [&](OperationState &state) {
    ConstantOp::build(builder, state, elements.getType(), elements);
  };
  return insertFolded(build(ConstantOp::getOperationName(), fill));
}

Value GraphBuilder::scalar(double value, Type elementType) {
  Attribute number;
  if (isa<FloatType>(elementType)) {
    number = builder.getFloatAttr(elementType, value);
  } else if (value >= -0x1p63 && value < 0x1p63) {
    number = builder.getIntegerAttr(
        elementType, APInt(64, static_cast<int64_t>(value))
                         .trunc(elementType.getIntOrFloatBitWidth()));
  } else {
    emitNodeError(loc) << "the number " << llvm::formatv("{0:e}", value).str()
                       << " does not fit " << getDTypeName(elementType);
    return {};
  }
  return constant(
      DenseElementsAttr::get(RankedTensorType::get({}, elementType), number));
}

Value GraphBuilder::extents(ArrayRef<Extent> values) {
  auto type = RankedTensorType::get({static_cast<int64_t>(values.size())},
                                    builder.getI64Type());
  if (std::optional<SmallVector<int64_t>> numbers = getStatic(values))
    return constant(DenseElementsAttr::get(type, ArrayRef(*numbers)));
  if (!llvm::all_of(values, std::mem_fn(&Extent::isValid))) {
    emitNodeError(loc) << "an extent or size is too large to represent";
    return {};
  }
  return builder.create<ExtentsOp>(loc, type, getExtentsAttr(values));
}

Value GraphBuilder::reshape(Value input, ArrayRef<Extent> shape) {
  return create<ReshapeOp>(input, shape);
}

Value GraphBuilder::transpose(Value input, ArrayRef<int64_t> permutation) {
  return create<TransposeOp>(input, permutation);
}

Value GraphBuilder::cast(Value input, Type elementType) {
  if (input && getElementTypeOrSelf(input) == elementType)
    return input;
  return create<CastOp>(input, elementType);
}

/// The lowest number above all N for which `module` has a name that ends in
/// "nN".
static int64_t findFirstFreeNumber(ModuleOp module) {
  int64_t free = 0;
  auto note = [&](StringRef name) {
    uint32_t number = 0;
    if (!name.rsplit('n').second.getAsInteger(10, number))
      free = std::max<int64_t>(free, int64_t(number) + 1);
  };
  for (auto function : module.getOps<func::FuncOp>()) {
    note(function.getName());
    for (Operation &op : function.getOps())
      llvm::for_each(getBoundSymbols(&op), note);
    if (function.isExternal())
      continue;
    for (Type type : function.front().getArgumentTypes())
      if (hasKnownShape(type))
        for (const Extent &extent : getShape(type))
          extent.walkSymbols(note);
  }
  return free;
}

std::string GraphBuilder::makeName() {
  // Keeping the count saves searching a large model for each name.
  NNDialect::NextNameAttrHelper counter(loc.getContext());
  auto module =
      builder.getInsertionBlock()->getParentOp()->getParentOfType<ModuleOp>();
  IntegerAttr next = counter.getAttr(module);
  int64_t number = next ? next.getInt() : findFirstFreeNumber(module);
  counter.setAttr(module, builder.getI64IntegerAttr(number + 1));
  return "n" + std::to_string(number);
}

LogicalResult GraphBuilder::require(Value condition, const Twine &message) {
  if (!condition)
    return failure();
  std::optional<Shape> known = getSymbolicValues(condition);
  if (known && !llvm::is_contained(*known, Extent(0)))
    return success();
  if (product(getShape(condition)) != 1) {
    Value bytes = cast(reshape(condition, {-1}), builder.getI8Type());
    condition = cast(create<ReduceOp>(bytes, Combiner::Min, /*axes=*/0),
                     builder.getI1Type());
  }
  return success(createOp<RequireOp>(condition, message.str()) != nullptr);
}

Value GraphBuilder::drawSeed() {
  std::string name = makeName();
  builder.create<DrawOp>(loc, builder.getStrArrayAttr({name}));
  return reshape(extents({Extent::symbol(name)}), {});
}

FailureOr<Shape> GraphBuilder::toExtents(Value values) {
  if (!values)
    return failure();
  if (std::optional<Shape> known = getSymbolicValues(values))
    return *known;
  auto type = mlir::cast<ShapedType>(values.getType());
  constexpr int64_t maxCount = 64;
  if (!type.hasStaticShape() || !type.getElementType().isInteger() ||
      type.getNumElements() > maxCount)
    return emitNodeError(loc)
           << "expected a short integer tensor whose length is known at "
              "compile time, but found "
           << describeType(type);

  SmallVector<Attribute> names;
  Shape symbols;
  for (int64_t i = 0; i < type.getNumElements(); ++i) {
    std::string name = makeName();
    names.push_back(builder.getStringAttr(name));
    symbols.push_back(Extent::symbol(name));
  }
  if (!createOp<BindOp>(cast(values, builder.getI64Type()),
                        builder.getArrayAttr(names)))
    return failure();
  return symbols;
}

NamedAttribute GraphBuilder::intAttr(StringRef name, int64_t value) {
  return builder.getNamedAttr(name, builder.getI64IntegerAttr(value));
}

NamedAttribute GraphBuilder::intsAttr(StringRef name,
                                      ArrayRef<int64_t> values) {
  return builder.getNamedAttr(name, builder.getDenseI64ArrayAttr(values));
}

NamedAttribute GraphBuilder::floatAttr(StringRef name, double value) {
  return builder.getNamedAttr(name, builder.getF64FloatAttr(value));
}

NamedAttribute GraphBuilder::stringAttr(StringRef name, StringRef value) {
  return builder.getNamedAttr(name, builder.getStringAttr(value));
}

NamedAttribute GraphBuilder::flagAttr(StringRef name, bool value) {
  return builder.getNamedAttr(name, value ? Attribute(builder.getUnitAttr())
                                          : builder.getBoolAttr(false));
}

NamedAttribute GraphBuilder::extentsAttr(StringRef name,
                                         ArrayRef<Extent> values) {
  return builder.getNamedAttr(name, getExtentsAttr(values));
}
