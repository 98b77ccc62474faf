// The source node behind an op, kept in its location.

#ifndef TENON_SUPPORT_ORIGIN_H
#define TENON_SUPPORT_ORIGIN_H

#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Location.h"
#include "mlir/IR/Value.h"
#include "tenon/Support/LLVM.h"

#include <string>

namespace tenon {

/// A node of the user's model.
struct Origin {
  /// The node's name. A frontend gives an unnamed node that of its first
  /// output.
  StringRef name;
  /// The op type in the source format, such as "Conv".
  StringRef type;
  /// The tensors that the node writes.
  SmallVector<StringRef, 1> outputs;
};

/// Returns the location of every op that stands for `origin`.
Location getNodeLoc(MLIRContext *context, const Origin &origin);

/// Returns the location of a model's input or weight.
Location getTensorLoc(MLIRContext *context, StringRef name);

/// Returns the nodes in `loc`: several after a fusion, none for handwritten IR.
SmallVector<Origin> getOrigins(Location loc);

/// Returns "node 'conv1' (Conv)" for the first node in `loc`, or "".
std::string describeNode(Location loc);

/// As above, but "op 'nn.conv'" for an op with no source node.
std::string describeNode(Operation *op);

/// Returns the source model's name for `value`, or "" if it has none.
StringRef getTensorName(Value value);

/// Starts an error that reads "node 'conv1' (Conv): ".
InFlightDiagnostic emitNodeError(Location loc);
InFlightDiagnostic emitNodeError(Operation *op);

} // namespace tenon

#endif // TENON_SUPPORT_ORIGIN_H
