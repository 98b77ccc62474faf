// The tensors that stand for a declared value in a model's signature.

#ifndef TENON_LIB_FRONTEND_PORTS_H
#define TENON_LIB_FRONTEND_PORTS_H

#include "Bundle.h"
#include "SourceGraph.h"
#include "tenon/Format/CompiledModel.h"

namespace tenon {

/// The last part of a value has its name, and the others add their role.
std::string getPartName(StringRef name, StringRef role);

/// All but `tensor`, which is left null.
ValueKind getDeclaredKind(const DeclaredTensor &value);

/// One for each role of the value's kind.
std::vector<TensorSignature> getPorts(const DeclaredTensor &value);

/// A plain tensor of the port's type. It refers to the port's name.
DeclaredTensor declarePort(const TensorSignature &port);

} // namespace tenon

#endif // TENON_LIB_FRONTEND_PORTS_H
