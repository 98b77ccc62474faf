// What linalg's structured ops and `tensor.generate` have in common.

#ifndef TENON_LIB_TRANSFORMS_LINALG_STRUCTURED_H
#define TENON_LIB_TRANSFORMS_LINALG_STRUCTURED_H

#include "Rules.h"

namespace tenon::raising {

/// A scalar body that runs at each point of a box.
struct Structured {
  struct Operand {
    Value tensor;
    AffineMap map;
    /// Its element in the body. Null if the body has none.
    Value argument;
  };

  Block &body;
  Shape sizes;
  SmallVector<Operand> inputs;
  /// One for each result.
  SmallVector<Operand> initial;
  /// The arguments of the body that are the loops' indices, if it has such.
  SmallVector<Value> indices;
};

/// Tries to express each result with nn ops, and gives null for one that it
/// cannot. It reports nothing, and may leave unused ops.
SmallVector<Value> raiseBody(Translator &t, const Structured &op);

/// Makes a `loops.nest`, which can express any body.
Results buildNest(Translator &t, const Structured &op);

} // namespace tenon::raising

#endif // TENON_LIB_TRANSFORMS_LINALG_STRUCTURED_H
