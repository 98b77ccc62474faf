// What a shape rule works with, and how one is run.

#ifndef TENON_DIALECT_NN_SHAPEINFERENCE_H
#define TENON_DIALECT_NN_SHAPEINFERENCE_H

#include "mlir/IR/Operation.h"
#include "tenon/Dialect/NN/Types.h"
#include "tenon/Support/Result.h"

namespace tenon::nn {

/// A requirement on extents that only a run can decide.
struct Condition {
  enum class Kind : uint8_t { Equal, AtMost, Broadcastable };
  Kind kind;
  Extent lhs, rhs;
  /// What to say if it fails; "{0}" and "{1}" stand for the two values.
  std::string message;
};

/// `Bits` is integers and bools.
enum class ElementClass : uint8_t { Any, Number, Float, Integer, Bool, Bits };

/// Collects what one shape rule finds. The first failure is kept, and the rule
/// counts as failed whatever it returns, so a rule needs to look at a result
/// only where going on would be unsafe.
class ShapeContext {
public:
  /// Adds a result.
  LogicalResult addResult(ArrayRef<Extent> shape, Type elementType);
  /// Adds a result whose type the op declares, with no check.
  void keepResult(Type type) { results.push_back(type); }
  LogicalResult fail(const Twine &message);

  /// A requirement fails now if it never holds, and otherwise becomes a
  /// Condition unless it always holds.
  LogicalResult requireEqual(const Extent &lhs, const Extent &rhs,
                             const Twine &message);
  LogicalResult requireAtMost(const Extent &lhs, const Extent &rhs,
                              const Twine &message);
  /// Requires one element type, of the given class, for all of `values`.
  LogicalResult requireElements(ValueRange values, ElementClass accepted);
  LogicalResult requireAxis(int64_t axis, size_t rank);
  /// Requires `value`, which messages call `role`, to be a list of `length`.
  LogicalResult requireList(Value value, const Extent &length, StringRef role);

  /// Broadcasts two shapes against each other.
  Shape broadcast(ArrayRef<Extent> lhs, ArrayRef<Extent> rhs);

  ArrayRef<Type> getResults() const { return results; }
  ArrayRef<Condition> getConditions() const { return conditions; }
  /// Whether the rule has succeeded so far.
  const Result<> &getStatus() const { return status; }

private:
  LogicalResult require(Condition condition, bool always, bool never);

  SmallVector<Type, 1> results;
  SmallVector<Condition, 0> conditions;
  Result<> status;
};

/// Runs the rule of a verified op, with no diagnostic and no change to the op.
/// An op with no rule keeps its types. If an operand's shape is not known, the
/// results are unranked.
ShapeContext runShapeRule(Operation *op);

/// If `op` is an `nn.require` that only compares two extents, adds that to
/// `shapes` and returns true.
bool takeRequirement(Operation *op, ShapeContext &shapes);

/// Runs the rule and sets the result types. On failure it emits an error that
/// names the node, with a note on its operands.
LogicalResult inferResultTypes(Operation *op);

/// Adds that note to `diagnostic`.
void noteOperands(InFlightDiagnostic &diagnostic, Operation *op);

} // namespace tenon::nn

#endif // TENON_DIALECT_NN_SHAPEINFERENCE_H
