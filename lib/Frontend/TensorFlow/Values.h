// Turns a graph's types, tensors and attributes into Tenon's.

#ifndef TENON_FRONTEND_TENSORFLOW_VALUES_H
#define TENON_FRONTEND_TENSORFLOW_VALUES_H

#include "GraphDef.pb.h"
#include "SourceGraph.h"
#include "tenon/Support/Limits.h"

namespace tenon::tf_frontend {

/// An empty value if the node has no such attribute.
const graphdef::Value &getAttribute(const graphdef::Node &node, StringRef name);

/// The type of an output, as far as the node's attributes tell.
std::string findOutputType(const graphdef::Node &node, size_t index);

/// NumPy's name where it has one.
std::string getTypeName(int code);

Result<ElementsAttr> readTensor(MLIRContext &context,
                                const graphdef::Tensor &tensor,
                                limits::Expansion &expansion);

/// A bool becomes an integer, a type its name, and a shape a list of integers.
/// Functions, and TensorFlow's own notes such as `_class`, are left out.
Result<> readAttributes(MLIRContext &context, const graphdef::Node &node,
                        NamedAttrList &attributes,
                        limits::Expansion &expansion);

} // namespace tenon::tf_frontend

#endif // TENON_FRONTEND_TENSORFLOW_VALUES_H
