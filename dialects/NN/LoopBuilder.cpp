// Expression operators and loop helpers for lowerings.

#include "tenon/Dialect/NN/LoopBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "tenon/Dialect/NN/NarrowFloats.h"
#include "tenon/Dialect/NN/Types.h"

using namespace tenon;
using namespace tenon::nn;
using arith::CmpFPredicate;
using arith::CmpIPredicate;

Type nn::getSignlessType(Type elementType) {
  if (isa<IntegerType>(elementType) || isNarrowFloat(elementType))
    return IntegerType::get(elementType.getContext(),
                            elementType.getIntOrFloatBitWidth());
  return elementType;
}

bool Expr::isFloat() const {
  return isa<FloatType>(getElementTypeOrSelf(value));
}

Expr Expr::like(const Operand &other) const {
  return other.value ? builder->wrap(other.value)
                     : builder->constant(getType(), other);
}

Expr Expr::operator+(const Operand &rhs) const {
  return isFloat() ? apply<arith::AddFOp>(rhs) : apply<arith::AddIOp>(rhs);
}
Expr Expr::operator-(const Operand &rhs) const {
  return isFloat() ? apply<arith::SubFOp>(rhs) : apply<arith::SubIOp>(rhs);
}
Expr Expr::operator*(const Operand &rhs) const {
  return isFloat() ? apply<arith::MulFOp>(rhs) : apply<arith::MulIOp>(rhs);
}
Expr Expr::operator/(const Operand &rhs) const {
  return isFloat() ? apply<arith::DivFOp>(rhs) : apply<arith::DivSIOp>(rhs);
}
Expr Expr::operator%(const Operand &rhs) const {
  return apply<arith::RemSIOp>(rhs);
}
Expr Expr::operator&(const Operand &rhs) const {
  return apply<arith::AndIOp>(rhs);
}
Expr Expr::operator|(const Operand &rhs) const {
  return apply<arith::OrIOp>(rhs);
}
Expr Expr::operator-() const {
  return isFloat() ? apply<arith::NegFOp>() : like(0) - *this;
}
Expr Expr::operator!() const { return apply<arith::XOrIOp>(1); }

static Expr compare(ScalarBuilder &builder, CmpFPredicate forFloats,
                    CmpIPredicate forIntegers, Value lhs, Value rhs) {
  if (isa<FloatType>(getElementTypeOrSelf(lhs)))
    return builder.wrap(builder.create<arith::CmpFOp>(forFloats, lhs, rhs));
  return builder.wrap(
      builder.createOrFold<arith::CmpIOp>(forIntegers, lhs, rhs));
}

Expr Expr::operator<(const Operand &rhs) const {
  return compare(*builder, CmpFPredicate::OLT, CmpIPredicate::slt, value,
                 like(rhs));
}
Expr Expr::operator<=(const Operand &rhs) const {
  return compare(*builder, CmpFPredicate::OLE, CmpIPredicate::sle, value,
                 like(rhs));
}
Expr Expr::equals(const Operand &rhs) const {
  return compare(*builder, CmpFPredicate::OEQ, CmpIPredicate::eq, value,
                 like(rhs));
}
Expr Expr::isBelow(const Operand &limit) const {
  return builder->wrap(builder->createOrFold<arith::CmpIOp>(
      CmpIPredicate::ult, value, Value(like(limit))));
}

Expr Expr::min(const Operand &rhs) const {
  return isFloat() ? apply<arith::MinimumFOp>(rhs) : apply<arith::MinSIOp>(rhs);
}
Expr Expr::max(const Operand &rhs) const {
  return isFloat() ? apply<arith::MaximumFOp>(rhs) : apply<arith::MaxSIOp>(rhs);
}

Expr Expr::select(Expr onTrue, const Operand &onFalse) const {
  return builder->wrap(builder->createOrFold<arith::SelectOp>(
      value, Value(onTrue), Value(onTrue.like(onFalse))));
}

Expr Expr::to(Type elementType) const {
  Type from = getElementTypeOrSelf(value), type = elementType;
  if (auto vector = dyn_cast<VectorType>(getType()))
    type = vector.clone(elementType);
  ScalarBuilder &b = *builder;
  if (from == elementType)
    return *this;
  if (isa<FloatType>(elementType) && !isFloat())
    return from.isIndex() ? to(b.getI64Type()).to(elementType)
                          : b.wrap(b.create<arith::SIToFPOp>(type, value));
  if (from.isIndex() || elementType.isIndex())
    return b.wrap(b.createOrFold<arith::IndexCastOp>(type, value));
  if (from.getIntOrFloatBitWidth() < elementType.getIntOrFloatBitWidth())
    return b.wrap(isFloat() ? b.createOrFold<arith::ExtFOp>(type, value)
                            : b.createOrFold<arith::ExtSIOp>(type, value));
  return b.wrap(isFloat() ? b.createOrFold<arith::TruncFOp>(type, value)
                          : b.createOrFold<arith::TruncIOp>(type, value));
}

Expr ScalarBuilder::constant(Type type, const Expr::Operand &number) {
  Type element = getElementTypeOrSelf(type);
  TypedAttr attr;
  if (isa<FloatType>(element))
    attr = getFloatAttr(element, number.integer
                                     ? static_cast<double>(*number.integer)
                                     : number.real);
  else
    attr = getIntegerAttr(
        element, number.integer.value_or(static_cast<int64_t>(number.real)));
  if (auto vector = dyn_cast<VectorType>(type))
    attr = SplatElementsAttr::get(vector, Attribute(attr));
  return wrap(create<arith::ConstantOp>(attr));
}

Expr ScalarBuilder::extreme(bool isMax, Type type, Expr lhs, Expr rhs) {
  if (type.isUnsignedInteger())
    return isMax ? lhs.apply<arith::MaxUIOp>(rhs)
                 : lhs.apply<arith::MinUIOp>(rhs);
  // A clamp at 0 takes a comparison and a mask. IEEE's maximum takes a blend
  // more on x86, to order the two zeros and keep NaN.
  if (isMax && matchPattern(Value(rhs), m_PosZeroFloat()))
    return (lhs <= rhs).select(rhs, lhs);
  return isMax ? lhs.max(rhs) : lhs.min(rhs);
}

Expr ScalarBuilder::branch(Expr condition, Type type,
                           function_ref<Expr()> onTrue,
                           function_ref<Expr()> onFalse) {
  auto op = create<scf::IfOp>(TypeRange{type}, condition,
                              /*withElseRegion=*/true);
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.thenBlock());
  create<scf::YieldOp>(Value(onTrue()));
  setInsertionPointToStart(op.elseBlock());
  create<scf::YieldOp>(Value(onFalse()));
  return wrap(op.getResult(0));
}

void LoopBuilder::loop(ArrayRef<Extent> shape, Body body) {
  InsertionGuard guard(*this);
  Indices indices;
  for (const Extent &size : shape) {
    Value lower = index(0), upper = extent(size), step = index(1);
    auto op = create<scf::ForOp>(lower, upper, step);
    setInsertionPointToStart(op.getBody());
    indices.push_back(wrap(op.getInductionVar()));
  }
  body(indices);
}

Expr LoopBuilder::accumulate(ArrayRef<Extent> shape, Expr initial,
                             function_ref<Expr(ArrayRef<Expr>, Expr)> body) {
  Indices indices;
  SmallVector<scf::ForOp> loops;
  Expr value = initial;
  for (const Extent &size : shape) {
    Value lower = index(0), upper = extent(size), step = index(1);
    auto op = create<scf::ForOp>(lower, upper, step, ValueRange{Value(value)});
    setInsertionPointToStart(op.getBody());
    indices.push_back(wrap(op.getInductionVar()));
    value = wrap(op.getRegionIterArg(0));
    loops.push_back(op);
  }
  value = body(indices, value);
  for (scf::ForOp op : llvm::reverse(loops)) {
    create<scf::YieldOp>(Value(value));
    setInsertionPointAfter(op);
    value = wrap(op.getResult(0));
  }
  return value;
}

Indices LoopBuilder::broadcastIndices(ArrayRef<Extent> from,
                                      ArrayRef<Extent> to,
                                      ArrayRef<Expr> indices) {
  Indices result;
  for (auto [size, target, position] : llvm::zip_equal(
           from, to.take_back(from.size()), indices.take_back(from.size())))
    result.push_back(size == target
                         ? position
                         : extent(size).equals(1).select(index(0), position));
  return result;
}

Expr LoopBuilder::loadBroadcast(Value tensor, ArrayRef<Extent> to,
                                ArrayRef<Expr> indices) {
  return load(tensor, broadcastIndices(getShape(tensor), to, indices));
}

Expr LoopBuilder::linearize(ArrayRef<Extent> shape, ArrayRef<Expr> indices) {
  Expr position = index(0);
  for (auto [size, at] : llvm::zip_equal(shape, indices))
    position = position * extent(size) + at;
  return position;
}

Indices LoopBuilder::delinearize(ArrayRef<Extent> shape, Expr position) {
  Indices indices(shape.size());
  for (size_t axis = shape.size(); axis-- > 1;) {
    // Unsigned division by a constant is the cheaper kind.
    Expr size = extent(shape[axis]).max(1);
    indices[axis] = position.apply<arith::RemUIOp>(size);
    position = position.apply<arith::DivUIOp>(size);
  }
  if (!shape.empty())
    indices[0] = position;
  return indices;
}
