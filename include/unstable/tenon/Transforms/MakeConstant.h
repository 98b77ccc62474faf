// Builds a constant from the elements that a pass has computed.

#ifndef TENON_TRANSFORMS_MAKECONSTANT_H
#define TENON_TRANSFORMS_MAKECONSTANT_H

#include "tenon/Dialect/NN/Constants.h"
#include "tenon/Dialect/NN/GraphBuilder.h"

namespace tenon {

template <typename T>
Value makeConstant(nn::GraphBuilder &graph, ArrayRef<int64_t> shape,
                   Type element, ArrayRef<T> values) {
  return graph.constant(
      nn::makeElements(RankedTensorType::get(shape, element),
                       ArrayRef(reinterpret_cast<const char *>(values.data()),
                                values.size() * sizeof(T))));
}

} // namespace tenon

#endif // TENON_TRANSFORMS_MAKECONSTANT_H
