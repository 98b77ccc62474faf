// What lowerings are written with.

#ifndef TENON_DIALECT_NN_LOOPBUILDER_H
#define TENON_DIALECT_NN_LOOPBUILDER_H

#include "mlir/IR/ImplicitLocOpBuilder.h"
#include "tenon/Dialect/NN/Extent.h"

#include <concepts>

namespace tenon::nn {
class ScalarBuilder;

/// A scalar or vector value whose operators emit `arith` ops. Integers count as
/// signed, and a C++ number takes the type of the other side.
class Expr {
public:
  /// The right side of an operator.
  struct Operand {
    Operand(Value value) : value(value) {}
    Operand(Expr expr) : value(expr) {}
    template <std::integral T>
    Operand(T number) : integer(static_cast<int64_t>(number)) {}
    Operand(double number) : real(number) {}

    Value value;
    std::optional<int64_t> integer;
    double real = 0;
  };

  Expr() = default;
  Expr(ScalarBuilder &builder, Value value) : builder(&builder), value(value) {}
  operator Value() const { return value; }
  Type getType() const { return value.getType(); }

  /// `other` as a value of this one's type.
  Expr like(const Operand &other) const;

  Expr operator+(const Operand &rhs) const;
  Expr operator-(const Operand &rhs) const;
  Expr operator*(const Operand &rhs) const;
  Expr operator/(const Operand &rhs) const;
  Expr operator%(const Operand &rhs) const;
  Expr operator&(const Operand &rhs) const;
  Expr operator|(const Operand &rhs) const;
  Expr operator-() const;
  Expr operator!() const;

  // A comparison with NaN is false.
  Expr operator<(const Operand &rhs) const;
  Expr operator<=(const Operand &rhs) const;
  Expr operator>(const Operand &rhs) const { return like(rhs) < *this; }
  Expr operator>=(const Operand &rhs) const { return like(rhs) <= *this; }
  Expr equals(const Operand &rhs) const;
  /// Whether this integer lies in [0, limit), for a limit that is not negative.
  Expr isBelow(const Operand &limit) const;

  // These give NaN if either side is.
  Expr min(const Operand &rhs) const;
  Expr max(const Operand &rhs) const;

  /// For a condition: `onTrue` where it holds, else `onFalse`.
  Expr select(Expr onTrue, const Operand &onFalse) const;

  /// Converts a float to another float type, or an integer or index to any
  /// type.
  Expr to(Type elementType) const;

  /// Applies an op whose operands and result all have this type.
  template <typename Op, typename... Rest>
  Expr apply(const Rest &...rest) const;

private:
  bool isFloat() const;

  ScalarBuilder *builder = nullptr;
  Value value;
};

using Indices = SmallVector<Expr, 4>;

/// Emits the code that computes single elements.
class ScalarBuilder : public ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  virtual ~ScalarBuilder() = default;

  Expr wrap(Value value) { return {*this, value}; }
  /// A scalar, or a vector of one repeated value.
  Expr constant(Type type, const Expr::Operand &number);
  Expr index(int64_t value) { return constant(getIndexType(), value); }

  /// The larger or smaller of two numbers of the tensor element type `type`.
  Expr extreme(bool isMax, Type type, Expr lhs, Expr rhs);

  /// Gives `onTrue()` if `condition` holds and `onFalse()` if not, and runs
  /// only that one.
  Expr branch(Expr condition, Type type, function_ref<Expr()> onTrue,
              function_ref<Expr()> onFalse);

  /// Ends the run with an error unless `condition` holds.
  virtual void check(Expr condition, StringRef message) = 0;
};

/// Emits one op as scalar loops. A back end supplies memory and threads.
class LoopBuilder : public ScalarBuilder {
public:
  using ScalarBuilder::ScalarBuilder;
  using Body = function_ref<void(ArrayRef<Expr>)>;

  /// An extent's value, as an index.
  virtual Expr extent(const Extent &extent) = 0;
  /// Reads an operand of the op, or what this iteration of `forEach` stored.
  virtual Expr load(Value tensor, ArrayRef<Expr> indices) = 0;
  /// Writes a result of the op.
  virtual void store(Value tensor, ArrayRef<Expr> indices, Expr value) = 0;
  /// The outermost loops, whose iterations may run in any order or at once.
  virtual void forEach(ArrayRef<Extent> shape, Body body) = 0;

  /// Inner loops, in row-major order.
  void loop(ArrayRef<Extent> shape, Body body);
  /// Inner loops that carry one value.
  Expr accumulate(ArrayRef<Extent> shape, Expr initial,
                  function_ref<Expr(ArrayRef<Expr>, Expr)> body);

  /// The position in a tensor of shape `from` that broadcasts to `indices` in
  /// `to`.
  Indices broadcastIndices(ArrayRef<Extent> from, ArrayRef<Extent> to,
                           ArrayRef<Expr> indices);
  Expr loadBroadcast(Value tensor, ArrayRef<Extent> to, ArrayRef<Expr> indices);

  Expr linearize(ArrayRef<Extent> shape, ArrayRef<Expr> indices);
  Indices delinearize(ArrayRef<Extent> shape, Expr position);
};

/// The type that code computes with for a tensor's elements.
Type getSignlessType(Type elementType);

template <typename Op, typename... Rest>
Expr Expr::apply(const Rest &...rest) const {
  return builder->wrap(builder->createOrFold<Op>(value, Value(like(rest))...));
}

} // namespace tenon::nn

#endif // TENON_DIALECT_NN_LOOPBUILDER_H
