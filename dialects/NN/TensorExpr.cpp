// Turns the operators and methods of a formula into nn ops.

#include "tenon/Dialect/NN/TensorExpr.h"

#include "mlir/IR/TypeUtilities.h"
#include "tenon/Dialect/NN/NN.h"
#include "tenon/Support/Origin.h"

using namespace tenon;
using namespace tenon::nn;

TensorExpr TensorExpr::iota(GraphBuilder &graph, const Extent &length) {
  return {graph, graph.create<IotaOp>(length)};
}

TensorExpr TensorExpr::of(GraphBuilder &graph, const Operand &operand,
                          Type type) {
  if (!type)
    return {graph, Value()};
  if (const auto *number = std::get_if<double>(&operand.content))
    return {graph, graph.scalar(*number, type)};
  const auto *extent = std::get_if<Extent>(&operand.content);
  if (!extent)
    return TensorExpr(graph, std::get<Value>(operand.content)).to(type);
  if (extent->isStatic() && isa<FloatType>(type))
    return of(graph, static_cast<double>(extent->getConstantTerm()), type);
  return TensorExpr(graph, graph.extents(*extent)).reshape({}).to(type);
}

Type TensorExpr::type() const {
  return value ? getElementTypeOrSelf(value) : Type();
}

TensorExpr TensorExpr::like(const Operand &operand) const {
  if (const auto *tensor = std::get_if<Value>(&operand.content))
    return {*graph, *tensor};
  return of(*graph, operand, type());
}

TensorExpr TensorExpr::findTensor(GraphBuilder &graph, const Operand &a,
                                  const Operand &b) {
  const auto *tensor = std::get_if<Value>(&a.content);
  return {graph, tensor ? *tensor : std::get<Value>(b.content)};
}

template <typename Op>
TensorExpr TensorExpr::binary(const Operand &a, const Operand &b) {
  TensorExpr lhs = findTensor(a.graph ? *a.graph : *b.graph, a, b).like(a);
  return lhs.apply<Op>(lhs.like(b));
}

template TensorExpr TensorExpr::binary<AddOp>(const Operand &, const Operand &);
template TensorExpr TensorExpr::binary<SubOp>(const Operand &, const Operand &);
template TensorExpr TensorExpr::binary<MulOp>(const Operand &, const Operand &);
template TensorExpr TensorExpr::binary<DivOp>(const Operand &, const Operand &);
template TensorExpr TensorExpr::binary<AndOp>(const Operand &, const Operand &);
template TensorExpr TensorExpr::binary<OrOp>(const Operand &, const Operand &);
template TensorExpr TensorExpr::binary<LessOp>(const Operand &,
                                               const Operand &);
template TensorExpr TensorExpr::binary<LessEqualOp>(const Operand &,
                                                    const Operand &);

TensorExpr TensorExpr::operator-() const { return apply<NegOp>(); }

TensorExpr TensorExpr::operator~() const { return apply<NotOp>(); }

TensorExpr TensorExpr::min(const Operand &other) const {
  return apply<MinOp>(like(other));
}

TensorExpr TensorExpr::max(const Operand &other) const {
  return apply<MaxOp>(like(other));
}

TensorExpr TensorExpr::equals(const Operand &other) const {
  return apply<EqualOp>(like(other));
}

TensorExpr TensorExpr::apply(StringRef op, ArrayRef<Operand> others,
                             ArrayRef<NamedAttribute> attributes) const {
  SmallVector<Value> operands{value};
  for (const Operand &other : others)
    operands.push_back(like(other));
  return {*graph, graph->create(op, operands, attributes)};
}

TensorExpr TensorExpr::to(Type elementType) const {
  return {*graph, elementType ? graph->cast(value, elementType) : Value()};
}

TensorExpr TensorExpr::select(const Operand &onTrue,
                              const Operand &onFalse) const {
  TensorExpr model = findTensor(*graph, onTrue, onFalse);
  return apply<SelectOp>(model.like(onTrue), model.like(onFalse));
}

TensorExpr TensorExpr::reshape(ArrayRef<Extent> shape) const {
  return {*graph, graph->reshape(value, shape)};
}

TensorExpr TensorExpr::transpose(ArrayRef<int64_t> permutation) const {
  return {*graph, graph->transpose(value, permutation)};
}

TensorExpr TensorExpr::broadcast(ArrayRef<Extent> shape) const {
  return apply<BroadcastOp>(shape);
}

TensorExpr TensorExpr::appendAxes(size_t count) const {
  Shape longer = shape();
  longer.append(count, Extent(1));
  return reshape(longer);
}

/// False for a null value, and after an error.
static bool hasAxis(const TensorExpr &x, size_t axis) {
  size_t rank = x.shape().size();
  if (x && axis >= rank)
    emitNodeError(x.getGraph().getLoc())
        << "axis " << static_cast<int64_t>(axis) << " is out of range for rank "
        << rank;
  return axis < rank;
}

TensorExpr TensorExpr::slice(size_t axis, const Extent &start,
                             const Extent &size, int64_t step) const {
  if (!hasAxis(*this, axis))
    return like(Value());
  Shape sizes = shape(), starts(sizes.size(), Extent(0));
  SmallVector<int64_t> steps(sizes.size(), 1);
  starts[axis] = start;
  sizes[axis] = size;
  steps[axis] = step;
  return apply<SliceOp>(starts, sizes, steps);
}

TensorExpr TensorExpr::at(size_t axis, const Extent &index) const {
  if (!hasAxis(*this, axis))
    return like(Value());
  Shape rest = shape();
  rest.erase(rest.begin() + axis);
  return slice(axis, index, 1).reshape(rest);
}

TensorExpr TensorExpr::pad(size_t axis, const Extent &before,
                           const Extent &after, const Operand &fill) const {
  if (!hasAxis(*this, axis))
    return like(Value());
  size_t rank = shape().size();
  Shape pads(2 * rank, Extent(0));
  pads[axis] = before;
  pads[rank + axis] = after;
  return apply<PadOp>(like(fill), pads);
}

TensorExpr TensorExpr::concat(size_t axis, ArrayRef<Operand> others) const {
  SmallVector<Value> rest;
  for (const Operand &other : others)
    rest.push_back(like(other));
  return apply<ConcatOp>(rest, axis);
}

TensorExpr TensorExpr::gather(size_t axis, Value indices) const {
  return apply<GatherOp>(indices, axis);
}

TensorExpr TensorExpr::reduce(Combiner kind, ArrayRef<int64_t> axes,
                              bool keepDims) const {
  return axes.empty() ? *this : apply<ReduceOp>(kind, axes, keepDims);
}

TensorExpr TensorExpr::reduce(StringRef kind, ArrayRef<int64_t> axes,
                              bool keepDims) const {
  if (axes.empty())
    return *this;
  OpBuilder &builder = graph->getBuilder();
  return apply<ReduceOp>(builder.getStringAttr(kind),
                         builder.getDenseI64ArrayAttr(axes),
                         keepDims ? builder.getUnitAttr() : UnitAttr());
}
