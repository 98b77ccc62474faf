// The quantized forms of the ops that TFLite approximates.

#ifndef TENON_FRONTEND_TFLITE_KERNELS_H
#define TENON_FRONTEND_TFLITE_KERNELS_H

#include "FixedPoint.h"

#include <cmath>

namespace tenon::tflite_frontend {

/// An input or output of 8 or 16 bits with one scale.
struct Port {
  bool is16Bit() const { return type.isInteger(16); }
  int64_t getLowest() const {
    return static_cast<int64_t>(getRange(type).first);
  }
  int64_t getHighest() const {
    return static_cast<int64_t>(getRange(type).second);
  }
  /// Whether it has that zero point, and that scale within TFLite's tolerance.
  bool has(double otherScale, int64_t otherZero) const {
    return zero == otherZero && std::abs(scale / otherScale - 1) < 1e-3;
  }

  Type type;
  float scale;
  int64_t zero;
};

/// A node's first input, and how that and its output are stored.
struct Call {
  /// The input less its zero point, as int64.
  TensorExpr getSteps() const {
    return x.toInt64() - static_cast<double>(from.zero);
  }

  Node &node;
  TensorExpr x;
  Port from, to;
};

/// Gives the output's integers, zero point included and not yet saturated, or
/// nothing if TFLite has no kernel for these types and scales.
using KernelResult = std::optional<TensorExpr>;
using Kernel = std::function<KernelResult(const Call &)>;

/// Runs `kernel` where it applies, and else `inFloat(real)`.
Parser withKernel(Kernel kernel, Parser real);

/// TFLite's table for a function between 16-bit numbers: 512 straight pieces.
/// Its entries depend on the type `Real` in which they are computed.
class Polyline {
public:
  template <typename Real>
  Polyline(Real fromScale, int64_t fromZero, Real toScale, int64_t toZero,
           const std::function<Real(Real)> &function);

  int64_t operator()(int64_t x) const;

private:
  SmallVector<int64_t, 0> corners;
};

// FunctionKernels.cpp, for the ops that compute each element by itself.
KernelResult quantizedElu(const Call &call);
KernelResult quantizedExp(const Call &call);
KernelResult quantizedGelu(const Call &call);
KernelResult quantizedHardSwish(const Call &call);
KernelResult quantizedLog(const Call &call);
KernelResult quantizedLogistic(const Call &call);
KernelResult quantizedRsqrt(const Call &call);
KernelResult quantizedSqrt(const Call &call);
KernelResult quantizedTanh(const Call &call);

// AxisKernels.cpp, for those that work along axes.
KernelResult quantizedL2Normalization(const Call &call);
KernelResult quantizedLogSoftmax(const Call &call);
KernelResult quantizedSoftmax(const Call &call);
/// `axes` must rise.
KernelResult quantizedProduct(const Call &call, ArrayRef<int64_t> axes);
KernelResult quantizedResizeBilinear(const Call &call);

} // namespace tenon::tflite_frontend

#endif // TENON_FRONTEND_TFLITE_KERNELS_H
