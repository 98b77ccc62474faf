// Protobuf text, read with no schema. Most Caffe networks come from a fork that
// added fields, and those must reach plugins, or be refused layer by layer.

#ifndef TENON_FRONTEND_CAFFE_PROTOTXT_H
#define TENON_FRONTEND_CAFFE_PROTOTXT_H

#include "mlir/IR/Builders.h"
#include "tenon/Support/LLVM.h"
#include "tenon/Support/Result.h"

namespace tenon::caffe_frontend {

/// What the top level of a prototxt may hold.
constexpr StringLiteral netFields[] = {
    "name",   "input", "input_dim",      "input_shape", "layer",
    "layers", "state", "force_backward", "debug_info"};

/// A scalar or a message. Each element of a list is a field of its own.
struct Field {
  StringRef name;
  /// An IntegerAttr (also for a bool), a FloatAttr or a StringAttr (also for an
  /// enumerator). Null for a message.
  Attribute value;
  std::vector<Field> fields;
  int line = 0;

  SmallVector<const Field *> findAll(StringRef wanted) const;
  /// Null if there is none.
  const Field *find(StringRef wanted) const;
};

/// The builder's context owns the strings.
Result<Field> parsePrototxt(StringRef text, Builder builder);

/// Whether `text` opens with a field of a network.
bool isPrototxt(StringRef text);

} // namespace tenon::caffe_frontend

#endif // TENON_FRONTEND_CAFFE_PROTOTXT_H
