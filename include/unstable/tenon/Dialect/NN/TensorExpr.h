// Lets a frontend write a graph of nn ops as a formula.

#ifndef TENON_DIALECT_NN_TENSOREXPR_H
#define TENON_DIALECT_NN_TENSOREXPR_H

#include "tenon/Dialect/NN/GraphBuilder.h"

#include <variant>

namespace tenon::nn {
// Most frontends need no op's class, and NN.h is slow to compile.
class AddOp;
class AndOp;
class DivOp;
class LessEqualOp;
class LessOp;
class MulOp;
class OrOp;
class SubOp;
enum class Combiner : uint32_t;

/// A tensor together with the builder that computes on it:
///
///     TensorExpr x(graph, node.getInput(0));
///     node.setOutput((x < 0).select(0.1 * (x.apply("exp") - 1), x));
///
/// As with the builder, an error gives a null value, and so does everything
/// that is built on one.
class TensorExpr {
public:
  /// A tensor, or a number or extent that takes the element type of the tensor
  /// beside it.
  class Operand {
  public:
    Operand(const TensorExpr &expr) : graph(expr.graph), content(expr.value) {}
    Operand(Value value) : content(value) {}
    Operand(double number) : content(number) {}
    Operand(const Extent &extent) : content(extent) {}

  private:
    friend TensorExpr;
    GraphBuilder *graph = nullptr;
    std::variant<Value, double, Extent> content;
  };

  TensorExpr(GraphBuilder &graph, Value value) : graph(&graph), value(value) {}
  /// The int64 list 0, 1, ..., length - 1.
  static TensorExpr iota(GraphBuilder &graph, const Extent &length);
  /// A tensor of rank 0, or the operand's own, with elements of `type`.
  static TensorExpr of(GraphBuilder &graph, const Operand &operand, Type type);

  operator Value() const { return value; }
  explicit operator bool() const { return static_cast<bool>(value); }
  GraphBuilder &getGraph() const { return *graph; }
  /// Empty for a null value.
  Shape shape() const { return value ? getShape(value) : Shape(); }
  /// The element type, or null.
  Type type() const;
  /// `operand` as a tensor. A number takes this one's element type.
  TensorExpr like(const Operand &operand) const;

  /// An op that has this as its first operand, and then `arguments` as
  /// `GraphBuilder::create` takes them: `x.apply<PowOp>(x.like(2))`.
  template <typename Op, typename... Arguments>
  TensorExpr apply(Arguments &&...arguments) const {
    return {*graph, graph->create<Op>(value, arguments...)};
  }
  /// The same by name, for a frontend: `x.apply("pow", {2})`.
  TensorExpr apply(StringRef op, ArrayRef<Operand> others = {},
                   ArrayRef<NamedAttribute> attributes = {}) const;
  TensorExpr to(Type elementType) const;
  TensorExpr toInt64() const { return to(graph->getBuilder().getI64Type()); }
  TensorExpr toFloat64() const { return to(graph->getBuilder().getF64Type()); }
  TensorExpr min(const Operand &other) const;
  TensorExpr max(const Operand &other) const;
  /// `high` wins if the bounds cross.
  TensorExpr clamp(const Operand &low, const Operand &high) const {
    return max(low).min(high);
  }
  TensorExpr equals(const Operand &other) const;
  /// Picks by this condition. One of the two must be a tensor.
  TensorExpr select(const Operand &onTrue, const Operand &onFalse) const;

  TensorExpr reshape(ArrayRef<Extent> shape) const;
  TensorExpr transpose(ArrayRef<int64_t> permutation) const;
  TensorExpr broadcast(ArrayRef<Extent> shape) const;
  /// Adds axes of extent 1 at the end, which moves the others when they
  /// broadcast.
  TensorExpr appendAxes(size_t count) const;
  /// Takes `size` elements of one axis, and all of the others.
  TensorExpr slice(size_t axis, const Extent &start, const Extent &size,
                   int64_t step = 1) const;
  /// Takes one element of `axis`, which leaves the shape.
  TensorExpr at(size_t axis, const Extent &index) const;
  /// Pads one axis. A negative amount removes elements.
  TensorExpr pad(size_t axis, const Extent &before, const Extent &after,
                 const Operand &fill = 0) const;
  TensorExpr concat(size_t axis, ArrayRef<Operand> others) const;
  TensorExpr gather(size_t axis, Value indices) const;
  /// `axes` must rise.
  TensorExpr reduce(Combiner kind, ArrayRef<int64_t> axes,
                    bool keepDims = false) const;
  /// The same by the kind's name, for a frontend.
  TensorExpr reduce(StringRef kind, ArrayRef<int64_t> axes,
                    bool keepDims = false) const;

#define TENON_BINARY(symbol, op, first, second)                                \
  friend TensorExpr operator symbol(const Operand &a, const Operand &b) {      \
    return binary<op>(first, second);                                          \
  }
  TENON_BINARY(+, AddOp, a, b)
  TENON_BINARY(-, SubOp, a, b)
  TENON_BINARY(*, MulOp, a, b)
  TENON_BINARY(/, DivOp, a, b)
  TENON_BINARY(&, AndOp, a, b)
  TENON_BINARY(|, OrOp, a, b)
  TENON_BINARY(<, LessOp, a, b)
  TENON_BINARY(>, LessOp, b, a)
  TENON_BINARY(<=, LessEqualOp, a, b)
  TENON_BINARY(>=, LessEqualOp, b, a)
#undef TENON_BINARY
  TensorExpr operator-() const;
  TensorExpr operator~() const;

private:
  template <typename Op>
  static TensorExpr binary(const Operand &a, const Operand &b);
  /// Whichever of the two is a tensor.
  static TensorExpr findTensor(GraphBuilder &graph, const Operand &a,
                               const Operand &b);

  GraphBuilder *graph;
  Value value;
};

} // namespace tenon::nn

#endif // TENON_DIALECT_NN_TENSOREXPR_H
