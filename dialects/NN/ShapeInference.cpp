// Runs shape rules, and decides or defers what they require.

#include "tenon/Dialect/NN/NN.h"
#include "tenon/Dialect/NN/NarrowFloats.h"
#include "tenon/Support/Origin.h"

using namespace tenon;
using namespace tenon::nn;

LogicalResult ShapeContext::fail(const Twine &message) {
  if (status)
    status = Failure(message.str());
  return failure();
}

static LogicalResult failTooLarge(ShapeContext &context) {
  return context.fail("an extent or size is too large to represent");
}

LogicalResult ShapeContext::require(Condition condition, bool always,
                                    bool never) {
  if (!condition.lhs.isValid() || !condition.rhs.isValid())
    return failTooLarge(*this);
  if (never) {
    std::string &text = condition.message;
    for (auto [mark, value] :
         {std::pair("{0}", &condition.lhs), std::pair("{1}", &condition.rhs)})
      if (size_t at = text.find(mark); at != std::string::npos)
        text.replace(at, 3, value->describe());
    return fail(text);
  }
  if (!always)
    conditions.push_back(std::move(condition));
  return success();
}

static bool isBelow(const Extent &lhs, const Extent &rhs) {
  if (lhs.isStatic() && rhs.isStatic())
    return lhs.getConstantTerm() < rhs.getConstantTerm();
  return (lhs + 1).isAtMost(rhs);
}

static bool alwaysDiffer(const Extent &lhs, const Extent &rhs) {
  return isBelow(lhs, rhs) || isBelow(rhs, lhs);
}

LogicalResult ShapeContext::requireEqual(const Extent &lhs, const Extent &rhs,
                                         const Twine &message) {
  if (lhs == rhs && lhs.isValid())
    return success();
  return require({Condition::Kind::Equal, lhs, rhs, message.str()},
                 /*always=*/false, alwaysDiffer(lhs, rhs));
}

LogicalResult ShapeContext::requireAtMost(const Extent &lhs, const Extent &rhs,
                                          const Twine &message) {
  if (lhs.isAtMost(rhs))
    return success();
  return require({Condition::Kind::AtMost, lhs, rhs, message.str()},
                 /*always=*/false, isBelow(rhs, lhs));
}

LogicalResult ShapeContext::addResult(ArrayRef<Extent> shape,
                                      Type elementType) {
  // Strides must be representable even when an extent of 0 empties the tensor.
  Extent bytes = getElementBytes(elementType);
  for (const Extent &extent : shape) {
    if (failed(
            requireAtMost(0, extent, "the result would have an extent of {1}")))
      return failure();
    bytes = bytes * (extent == 0 ? 1 : extent);
  }
  if (!bytes.isValid() || bytes.getConstantTerm() > Extent::symbolLimit)
    return failTooLarge(*this);
  results.push_back(getTensorType(shape, elementType));
  return success();
}

LogicalResult ShapeContext::requireElements(ValueRange values,
                                            ElementClass accepted) {
  Type type = getElementTypeOrSelf(values.front());
  for (Value value : values)
    if (Type other = getElementTypeOrSelf(value); other != type)
      return fail("the inputs must have one element type, but are " +
                  getDTypeName(type) + " and " + getDTypeName(other));
  if (accepted != ElementClass::Any && isNarrowFloat(type))
    return fail(getDTypeName(type) + " must be cast to a wider type first");
  bool isBool = type.isInteger(1), isFloat = isa<FloatType>(type);
  auto expect = [&](bool holds, StringRef expected) {
    return holds ? success()
                 : fail("expected " + expected + ", but the element type is " +
                        getDTypeName(type));
  };
  switch (accepted) {
  case ElementClass::Number:
    return expect(!isBool, "numbers");
  case ElementClass::Float:
    return expect(isFloat, "floats");
  case ElementClass::Integer:
    return expect(!isBool && !isFloat, "integers");
  case ElementClass::Bool:
    return expect(isBool, "bools");
  case ElementClass::Bits:
    return expect(!isFloat, "integers or bools");
  case ElementClass::Any:
    break;
  }
  return success();
}

LogicalResult ShapeContext::requireAxis(int64_t axis, size_t rank) {
  if (static_cast<uint64_t>(axis) < rank)
    return success();
  return fail("axis " + Twine(axis) + " is out of range for rank " +
              Twine(rank));
}

LogicalResult ShapeContext::requireList(Value value, const Extent &length,
                                        StringRef role) {
  Shape shape = getShape(value);
  if (shape.size() != 1)
    return fail("the " + role + " must have rank 1, but has rank " +
                Twine(shape.size()));
  return requireEqual(shape[0], length,
                      "the " + role + " has {0} values, but needs {1}");
}

Shape ShapeContext::broadcast(ArrayRef<Extent> lhs, ArrayRef<Extent> rhs) {
  Shape result(lhs.size() > rhs.size() ? lhs : rhs);
  for (auto [a, b, extent] : llvm::zip(llvm::reverse(lhs), llvm::reverse(rhs),
                                       llvm::reverse(result))) {
    (void)require({Condition::Kind::Broadcastable, a, b,
                   "extents {0} and {1} do not broadcast"},
                  a == b || a == 1 || b == 1,
                  alwaysDiffer(a, b) && alwaysDiffer(a, 1) &&
                      alwaysDiffer(b, 1));
    extent = Extent::broadcast(a, b);
  }
  return result;
}

ShapeContext nn::runShapeRule(Operation *op) {
  ShapeContext context;
  auto rule = dyn_cast<ShapeRule>(op);
  if (!rule) {
    for (Type type : op->getResultTypes())
      context.keepResult(type);
  } else if (!llvm::all_of(op->getOperandTypes(),
                           [](Type type) { return hasKnownShape(type); })) {
    for (size_t i = 0; i < op->getNumResults(); ++i)
      context.keepResult(UnrankedTensorType::get(rule.inferElementType()));
  } else if (failed(rule.inferShapes(context))) {
    (void)context.fail("its shape rule failed");
  } else if (context.getResults().size() != op->getNumResults()) {
    (void)context.fail("it has " + Twine(op->getNumResults()) +
                       " results, but its shape rule gives " +
                       Twine(context.getResults().size()));
  }
  return context;
}

bool nn::takeRequirement(Operation *op, ShapeContext &shapes) {
  auto require = dyn_cast<RequireOp>(op);
  Operation *test = require ? require.getCondition().getDefiningOp() : nullptr;
  if (!isa_and_nonnull<EqualOp, LessEqualOp>(test))
    return false;
  std::optional<Shape> lhs = getSymbolicValues(test->getOperand(0));
  std::optional<Shape> rhs = getSymbolicValues(test->getOperand(1));
  if (!lhs || !rhs || lhs->size() != 1 || rhs->size() != 1)
    return false;
  StringRef message = require.getMessage();
  (void)(isa<EqualOp>(test)
             ? shapes.requireEqual(lhs->front(), rhs->front(), message)
             : shapes.requireAtMost(lhs->front(), rhs->front(), message));
  return true;
}

void nn::noteOperands(InFlightDiagnostic &diagnostic, Operation *op) {
  SmallVector<std::string> parts;
  for (auto [index, operand] : llvm::enumerate(op->getOperands())) {
    StringRef name = getTensorName(operand);
    parts.push_back(
        "input " +
        (name.empty() ? std::to_string(index) : "'" + name.str() + "'") +
        " is " + describeType(operand.getType()));
  }
  if (!parts.empty())
    diagnostic.attachNote() << llvm::join(parts, "; ");
}

LogicalResult nn::inferResultTypes(Operation *op) {
  ShapeContext context = runShapeRule(op);
  if (!context.getStatus()) {
    InFlightDiagnostic diagnostic = emitNodeError(op)
                                    << context.getStatus().message();
    noteOperands(diagnostic, op);
    return diagnostic;
  }
  for (auto [result, type] : llvm::zip(op->getResults(), context.getResults()))
    result.setType(type);
  return success();
}
