// Builds nn graphs by op name.

#ifndef TENON_DIALECT_NN_GRAPHBUILDER_H
#define TENON_DIALECT_NN_GRAPHBUILDER_H

#include "mlir/IR/Builders.h"
#include "tenon/Dialect/NN/Constants.h"

namespace tenon::nn {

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

  /// Creates an op with one result, as in `create("mul", {a, b})`. A name with
  /// no dialect is one of nn's. A flag that is off is left out.
  Value create(StringRef name, ArrayRef<Value> operands,
               ArrayRef<NamedAttribute> attributes = {});

  /// Creates an op with any number of results, and does not fold it.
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

  // The kinds of attribute that nn ops take.
  NamedAttribute intAttr(StringRef name, int64_t value);
  NamedAttribute intsAttr(StringRef name, ArrayRef<int64_t> values);
  NamedAttribute floatAttr(StringRef name, double value);
  NamedAttribute stringAttr(StringRef name, StringRef value);
  NamedAttribute flagAttr(StringRef name, bool value);
  NamedAttribute extentsAttr(StringRef name, ArrayRef<Extent> values);

private:
  OpBuilder &builder;
  Location loc;
};

} // namespace tenon::nn

#endif // TENON_DIALECT_NN_GRAPHBUILDER_H
