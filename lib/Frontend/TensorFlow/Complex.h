// The complex numbers of TensorFlow and TFLite. A complex tensor is a real one
// with one more axis, of extent 2, and only a node's types tell the two apart.

#ifndef TENON_FRONTEND_TENSORFLOW_COMPLEX_H
#define TENON_FRONTEND_TENSORFLOW_COMPLEX_H

#include "Ops.h"

namespace tenon::tf_frontend {

inline bool isComplex(StringRef dtype) { return dtype.starts_with("complex"); }
/// The type of each part of a complex type. Any other type is its own.
inline StringRef getPartType(StringRef dtype) {
  if (!isComplex(dtype))
    return dtype;
  return dtype == "complex64" ? "float32" : "float64";
}

/// Why the complex tensor `name` cannot be an output of a model.
std::string explainComplexOutput(StringRef name);

struct Complex {
  /// The parts are null after an error.
  static Complex read(Node &node, size_t index);
  TensorExpr pack() const;
  TensorExpr getMagnitude() const;

  TensorExpr real, imaginary;
};

/// Casts input 0 between two types of which one or both are complex.
TensorExpr castComplex(Node &node, StringRef from, StringRef to);

/// Runs `parse`, or `parseComplex` if the node's attributes say that its data
/// is complex.
Parser onRealsOrComplex(Parser parse);

/// Builds TensorFlow's op `opType` on complex inputs. `parseReal` is that op's
/// parser for real ones.
LogicalResult parseComplex(Node &node, StringRef opType,
                           function_ref<LogicalResult(Node &)> parseReal);

} // namespace tenon::tf_frontend

#endif // TENON_FRONTEND_TENSORFLOW_COMPLEX_H
