// The ops of the domain ai.onnx.ml that make and read maps. A map is a list of
// keys and a list of values, and the maps of a sequence share their keys.

#include "Features.h"
#include "Flow.h"
#include "tenon/Dialect/NN/Algorithms.h"

#include <map>

using namespace tenon;
using namespace tenon::onnx_frontend;

/// Calls `use` with the node's list of integers or its list of strings.
static LogicalResult withKeys(Node &node, StringRef integersName,
                              StringRef stringsName, auto use) {
  auto integers = node.getInts(integersName, ArrayRef<int64_t>());
  auto strings = node.getStrings(stringsName, ArrayRef<StringRef>());
  if (integers.empty() == strings.empty())
    return node.error() << "exactly one of '" << integersName << "' and '"
                        << stringsName << "' must have keys";
  return strings.empty() ? use(ArrayRef(integers)) : use(ArrayRef(strings));
}

/// Each distinct key in rising order, with its last position.
template <typename Key>
static std::map<Key, int64_t> indexKeys(ArrayRef<Key> keys) {
  std::map<Key, int64_t> positions;
  for (auto [position, key] : llvm::enumerate(keys))
    positions[key] = position;
  return positions;
}

static Value makeKeys(GraphBuilder &graph, ArrayRef<int64_t> keys) {
  return makeTable(graph, keys);
}

static Value makeKeys(GraphBuilder &graph, ArrayRef<StringRef> keys) {
  return makeTextBytes(graph, std::ssize(keys), keys);
}

template <typename Key>
static LogicalResult zipWithKeys(Node &node, ArrayRef<Key> labels) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr values = getSamples(node);
  if (!values ||
      failed(nn::requireEqual(graph, values.shape()[1], std::ssize(labels),
                              "the input has {0} columns, but there are {1} "
                              "keys")))
    return failure();
  if (!values.type().isF32())
    return node.error() << "the input must be float32, but is "
                        << nn::getDTypeName(values.type());
  // ONNX Runtime sorts the keys, and a dict shows their order.
  std::map<Key, int64_t> columns = indexKeys(labels);
  auto keys = llvm::to_vector_of<Key>(llvm::make_first_range(columns));
  auto order = llvm::to_vector(llvm::make_second_range(columns));
  values = values.reshape({values.shape()[0], std::ssize(labels)});
  if (ArrayRef(keys) != labels)
    values = values.gather(1, makeTable(graph, order));
  Bundle maps = Bundle::of(values);
  maps.kind.isMap = true;
  maps.tensors.insert(maps.tensors.begin(), makeKeys(graph, keys));
  return node.setOutput(maps.toValue(graph));
}

static LogicalResult parseZipMap(Node &node) {
  return withKeys(node, "classlabels_int64s", "classlabels_strings",
                  [&](auto labels) { return zipWithKeys(node, labels); });
}

std::vector<OpEntry> onnx_frontend::getMapOps() {
  return inDomain(mlDomain, {
                                {"ZipMap", 1, parseZipMap},
                            });
}
