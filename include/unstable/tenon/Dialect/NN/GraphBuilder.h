// Builds nn graphs.

#ifndef TENON_DIALECT_NN_GRAPHBUILDER_H
#define TENON_DIALECT_NN_GRAPHBUILDER_H

#include "mlir/IR/Builders.h"
#include "tenon/Dialect/NN/Constants.h"

namespace tenon::nn {
class ExtentsAttr;

/// Passes on an op's optional operand, for which null means absent, to a
/// GraphBuilder, for which null means an earlier error.
inline std::optional<Value> ifPresent(Value operand) {
  return operand ? std::optional(operand) : std::nullopt;
}

/// Creates ops with their types inferred and their folders applied.
///
/// What cannot be built is an error that names the node at `getLoc()`, and
/// gives a null value. Building on a null value gives null with no further
/// error, so only the end of a chain needs checking.
class GraphBuilder {
public:
  GraphBuilder(OpBuilder &builder, Location loc) : builder(builder), loc(loc) {}

  OpBuilder &getBuilder() const { return builder; }
  Location getLoc() const { return loc; }

  /// Creates an op with one result from the arguments of one of its ODS
  /// builders, without the result type: `create<MulOp>(a, b)`. A `Shape` or an
  /// `Extent` stands for an `ExtentsAttr`, and a `double` for an `APFloat`. An
  /// optional operand is a `std::optional<Value>` or `std::nullopt`.
  template <typename Op, typename... Arguments>
  Value create(Arguments &&...arguments) {
    static_assert(Op::template hasTrait<OpTrait::OneResult>());
    return insertFolded(build<Op>(arguments...));
  }

  /// The same for an op with one result or none, which is not folded.
  template <typename Op, typename... Arguments>
  Op createOp(Arguments &&...arguments) {
    return cast_or_null<Op>(insert(build<Op>(arguments...)));
  }

  /// Builds an op with one result again, with its attributes, on `operands`.
  Value rebuild(Operation *op, ArrayRef<Value> operands);

  /// The same, where `change` sets attributes of the copy before it is checked.
  template <typename Op, typename Change>
  Value rebuild(Op op, ArrayRef<Value> operands, Change change) {
    return insertFolded(copy(op, operands, [&](Operation *made) {
      if constexpr (std::is_pointer_v<Op>)
        change(made);
      else
        change(mlir::cast<Op>(made));
    }));
  }

  /// Creates an op with one result by name, for a plugin or a frontend's
  /// formula: `create("mul", {a, b})`. A name with no dialect is one of nn's. A
  /// flag that is off is left out.
  Value create(StringRef name, ArrayRef<Value> operands,
               ArrayRef<NamedAttribute> attributes = {});

  /// The same with any number of results, and with no folding.
  Operation *createOp(StringRef name, ArrayRef<Value> operands,
                      ArrayRef<NamedAttribute> attributes, unsigned numResults);

  Value constant(ElementsAttr elements);
  /// A constant of rank 0.
  Value scalar(double value, Type elementType);
  /// A list of int64.
  Value extents(ArrayRef<Extent> values);
  Value reshape(Value input, ArrayRef<Extent> shape);
  Value transpose(Value input, ArrayRef<int64_t> permutation);
  Value cast(Value input, Type elementType);

  /// The elements of an integer tensor of static shape, as extents. Those that
  /// only a run knows become new symbols, and must not be negative.
  FailureOr<Shape> toExtents(Value values);

  /// Ends a run with `message` unless every element of `condition` is true.
  LogicalResult require(Value condition, const Twine &message);

  /// A random int64 scalar that is new each time that a run comes here.
  Value drawSeed();

  /// A name for a symbol or a function that is new in the module.
  std::string makeName();

  // The kinds of attribute that nn ops take, for creating one by name.
  NamedAttribute intAttr(StringRef name, int64_t value);
  NamedAttribute intsAttr(StringRef name, ArrayRef<int64_t> values);
  NamedAttribute floatAttr(StringRef name, double value);
  NamedAttribute stringAttr(StringRef name, StringRef value);
  NamedAttribute flagAttr(StringRef name, bool value);
  NamedAttribute extentsAttr(StringRef name, ArrayRef<Extent> values);

private:
  // These give an op that is in no block, or null.
  template <typename Op, typename... Arguments>
  Operation *build(Arguments &...arguments) {
    if ((isNull(arguments) || ...))
      return nullptr;
    return build(Op::getOperationName(), [&](OperationState &state) {
      if constexpr (Op::template hasTrait<OpTrait::ZeroResults>())
        Op::build(builder, state, adapt(arguments)...);
      else
        Op::build(builder, state, getUnknownType(), adapt(arguments)...);
    });
  }
  Operation *build(StringRef name, function_ref<void(OperationState &)> fill,
                   function_ref<void(Operation *)> change = {});
  Operation *buildByName(StringRef name, ArrayRef<Value> operands,
                         ArrayRef<NamedAttribute> attributes,
                         unsigned numResults);
  Operation *copy(Operation *op, ArrayRef<Value> operands,
                  function_ref<void(Operation *)> change);

  Operation *insert(Operation *op);
  Value insertFolded(Operation *op);

  /// An ODS builder would take a null operand for an absent one.
  template <typename T>
  static bool isNull(T &argument) {
    if constexpr (std::is_convertible_v<T &, Value>)
      return !static_cast<Value>(argument);
    else if constexpr (std::is_same_v<const T, const std::optional<Value>>)
      return argument && !*argument;
    else
      return false;
  }

  template <typename T>
  decltype(auto) adapt(T &argument) {
    if constexpr (std::is_convertible_v<T &, Value>)
      return static_cast<Value>(argument);
    else if constexpr (std::is_convertible_v<T &, std::optional<Value>>)
      return std::optional<Value>(argument).value_or(Value());
    else if constexpr (std::is_convertible_v<T &, ArrayRef<Extent>>)
      return getExtentsAttr(argument);
    else if constexpr (std::is_floating_point_v<T>)
      return APFloat(static_cast<double>(argument));
    else
      return argument;
  }

  ExtentsAttr getExtentsAttr(ArrayRef<Extent> values) const;
  /// The type of a result until its shape rule has run.
  Type getUnknownType() const;

  OpBuilder &builder;
  Location loc;
};

} // namespace tenon::nn

#endif // TENON_DIALECT_NN_GRAPHBUILDER_H
