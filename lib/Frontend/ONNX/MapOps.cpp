// The ops of the domain ai.onnx.ml that make and read maps. A map is a list of
// keys and a list of values, and the maps of a sequence share their keys.

#include "Decimal.h"
#include "Lookup.h"
#include "Text.h"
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

namespace {
/// Strings are their bytes.
struct Map {
  TensorExpr keys, values;
};
} // namespace

static bool isText(const TensorExpr &list) {
  return list && list.type().isUnsignedInteger(8);
}

static FailureOr<Map> getMap(Node &node) {
  Bundle bundle = Bundle::of(node.getInput(0));
  if (bundle.kind.isMap && !bundle.kind.isOptional && !bundle.kind.isSequence) {
    Map map{{node.getGraph(), bundle.tensors[0]},
            {node.getGraph(), bundle.tensors[1]}};
    if (getRank(map.values) == 1 + isText(map.values))
      return map;
  }
  return node.error() << "'" << node.getInputName(0) << "' must be one map";
}

/// A list of `size` that has each of `values` at its place, and else 0 or the
/// string `fill`. A value whose place is `size` is dropped.
static TensorExpr spread(TensorExpr values, const TensorExpr &places,
                         const Extent &size, StringRef fill = "") {
  if (!values)
    return values;
  GraphBuilder &graph = values.getGraph();
  Extent count = values.shape()[0];
  TensorExpr sources = scatterInto(size + 1, count, places,
                                   TensorExpr::iota(graph, count), "min")
                           .slice(0, 0, size);
  if (!isText(values))
    return values.pad(0, 0, 1).gather(0, sources);
  Extent width = Extent::max(getWidth(values), std::ssize(fill));
  return widen(values, width)
      .concat(0, {widen(makeTextList(graph, fill), width)})
      .gather(0, sources);
}

/// Both ops give a matrix of one row.
static LogicalResult setRow(Node &node, const TensorExpr &list) {
  Shape shape = list.shape();
  shape.insert(shape.begin(), 1);
  TensorExpr row = list.reshape(shape);
  return node.setOutput(isText(row) ? toText(row) : Value(row));
}

template <typename Key>
static LogicalResult vectorize(Node &node, const Map &map,
                               ArrayRef<Key> vocabulary) {
  if (isText(map.keys) != std::is_same_v<Key, StringRef>)
    return node.error() << "the map's keys and the vocabulary must both be "
                           "strings, or both be integers";
  TensorExpr list = spread(map.values, findKeys(map.keys, vocabulary),
                           std::ssize(vocabulary));
  // A word that comes several times has its value in the last place so far.
  std::map<Key, int64_t> last = indexKeys(vocabulary);
  if (last.size() < vocabulary.size()) {
    auto places =
        llvm::map_to_vector(vocabulary, [&](Key key) { return last[key]; });
    list = list.gather(0, makeTable(node.getGraph(), places));
  }
  return setRow(node, list);
}

static LogicalResult parseDictVectorizer(Node &node) {
  FailureOr<Map> map = getMap(node);
  if (failed(map))
    return failure();
  return withKeys(node, "int64_vocabulary", "string_vocabulary",
                  [&](auto words) { return vectorize(node, *map, words); });
}

static TensorExpr castValues(Node &node, const TensorExpr &values) {
  StringRef to = node.getString("cast_to");
  if (to == "TO_FLOAT")
    return (isText(values) ? parseFloats(values) : values)
        .to(node.getGraph().getBuilder().getF32Type());
  if (to == "TO_INT64")
    return (isText(values) ? parseIntegers(values, /*isSigned=*/true) : values)
        .toInt64();
  if (to == "TO_STRING" && isText(values))
    return values;
  if (to == "TO_STRING")
    node.error() << "numbers cannot be cast to strings here; use 'TO_FLOAT', "
                    "and then a Cast";
  else
    node.error() << "'cast_to' must be 'TO_FLOAT', 'TO_INT64' or 'TO_STRING', "
                 << "but is '" << to << "'";
  return {node.getGraph(), {}};
}

static LogicalResult parseCastMap(Node &node) {
  FailureOr<Map> map = getMap(node);
  if (failed(map))
    return failure();
  if (isText(map->keys))
    return node.error() << "the map's keys must be integers, but are strings";
  TensorExpr values = castValues(node, map->values);
  StringRef form = node.getString("map_form");
  int64_t size = node.getInt("max_map");
  if (form == "DENSE")
    return setRow(node, values.gather(0, nn::argsort(map->keys, 0)));
  if (form != "SPARSE")
    return node.error() << "'map_form' must be 'DENSE' or 'SPARSE', but is '"
                        << form << "'";
  if (size < 1 || size >= hugeOffset)
    return node.error() << "'max_map' is out of range: " << size;
  if (failed(node.getGraph().require(map->keys >= 0, "a key is negative")))
    return failure();
  // The specification leaves the filler open, and this is ONNX Runtime's.
  return setRow(node, spread(values, map->keys.min(Extent(size)), size, "0.f"));
}

std::vector<OpEntry> onnx_frontend::getMapOps() {
  return inDomain(mlDomain,
                  {
                      {"CastMap", 1, parseCastMap, "No numbers to strings"},
                      {"DictVectorizer", 1, parseDictVectorizer},
                      {"ZipMap", 1, parseZipMap},
                  });
}
