// Math functions as inline code, for vectors and for targets with no libm.

#ifndef TENON_CODEGEN_MATH_H
#define TENON_CODEGEN_MATH_H

#include "tenon/CodeGen/KernelLoops.h"

namespace tenon::codegen {

// These keep NaN, in one instruction.
inline Expr atMost(Expr x, double limit) {
  return (x > limit).select(x.like(limit), x);
}
inline Expr atLeast(Expr x, double limit) {
  return (x < limit).select(x.like(limit), x);
}

/// Reads floats as integers of their width, or integers as floats.
Expr toBits(KernelLoops &b, Expr x);
Expr fromBits(KernelLoops &b, Expr bits);

// Shorter than the ops' own formulas, on f32.
Expr computeSigmoid(KernelLoops &b, Expr x);
Expr computeGelu(KernelLoops &b, Expr x);

/// The result of `op`, computed with floats of the type `element`. Null if it
/// is no elementary function, or is a circular one, pow or fmod on float64.
Value computeMath(KernelLoops &b, Operation *op, Type element);

} // namespace tenon::codegen

#endif // TENON_CODEGEN_MATH_H
