// The ops of the domain ai.onnx.ml that look up numbers or strings among keys.

#include "Casts.h"
#include "Lookup.h"
#include "Text.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

namespace {
/// Where each element of the input is among `count` keys, or else `count`.
struct Found {
  TensorExpr positions;
  int64_t count;
};
} // namespace

template <typename T>
static Found findInput(Node &node, const SmallVector<T> &keys) {
  TensorExpr items = std::is_same_v<T, StringRef>
                         ? getText(node, 0)
                         : TensorExpr(node.getGraph(), node.getInput(0));
  return {findKeys(items, keys), std::ssize(keys)};
}

static bool takesStrings(Node &node) { return isBundle(node.getInput(0)); }

static LogicalResult requireValues(Node &node, const Found &found,
                                   const Extent &withDefault) {
  if (withDefault == found.count + 1)
    return success();
  return node.error()
         << "there must be as many values as keys, and one default";
}

/// Gives the value of each key that was found. The last is the default.
static LogicalResult encode(Node &node, const Found &found,
                            const TensorExpr &values) {
  if (!values || failed(requireValues(node, found, values.shape()[0])))
    return failure();
  return node.setOutput(values.gather(0, found.positions));
}

static LogicalResult encode(Node &node, const Found &found,
                            ArrayRef<StringRef> values) {
  if (failed(requireValues(node, found, std::ssize(values))))
    return failure();
  return node.setOutput(pickStrings(values, found.positions));
}

/// Maps strings to the integers in their places, or the reverse.
static LogicalResult mapBothWays(Node &node, SmallVector<StringRef> strings,
                                 SmallVector<int64_t> integers) {
  StringRef defaultString = node.getString("default_string");
  int64_t defaultInteger = node.getInt("default_int64");
  if (takesStrings(node)) {
    integers.push_back(defaultInteger);
    return encode(node, findInput(node, strings),
                  makeTable(node.getGraph(), integers));
  }
  if (!getElementTypeOrSelf(node.getInput(0)).isInteger())
    return node.error() << "the input must be strings or integers";
  strings.push_back(defaultString);
  return encode(node, findInput(node, integers), strings);
}

static LogicalResult parseCategoryMapper(Node &node) {
  return mapBothWays(node, node.getStrings("cats_strings"),
                     node.getInts("cats_int64s"));
}

static LogicalResult parseFirstLabelEncoder(Node &node) {
  SmallVector<StringRef> classes = node.getStrings("classes_strings");
  return mapBothWays(node, classes,
                     llvm::to_vector(llvm::seq<int64_t>(std::ssize(classes))));
}

/// The values of a LabelEncoder, followed by its default.
static TensorExpr getEncodedValues(Node &node) {
  GraphBuilder &graph = node.getGraph();
  double defaultFloat = node.getFloat("default_float");
  int64_t defaultInt = node.getInt("default_int64");
  node.ignoreAttribute("default_string");
  auto getTensor = [&](StringRef name) {
    TensorExpr tensor(graph, graph.constant(node.getTensor(name)));
    return tensor.reshape({nn::product(tensor.shape())});
  };
  TensorExpr values(graph, {});
  if (node.hasAttribute("values_tensor") && node.getTensor("values_tensor"))
    values = getTensor("values_tensor");
  else if (node.hasAttribute("values_floats"))
    values = toFloat32(makeTable(graph, node.getFloats("values_floats")));
  else
    values = makeTable(graph, node.getInts("values_int64s"));
  if (!values)
    return values;
  TensorExpr fallback = isa<FloatType>(values.type())
                            ? values.like(defaultFloat)
                            : values.like(Extent(defaultInt));
  if (node.hasAttribute("default_tensor") && node.getTensor("default_tensor"))
    fallback = getTensor("default_tensor");
  return values.concat(0, {fallback.reshape({1})});
}

static Found findLabels(Node &node) {
  bool isTensor = node.hasAttribute("keys_tensor");
  if (takesStrings(node))
    return findInput(
        node, node.getStrings(isTensor ? "keys_tensor" : "keys_strings"));
  if (isa<FloatType>(getElementTypeOrSelf(node.getInput(0))))
    return findInput(node, isTensor ? getFloatTensor(node, "keys_tensor")
                                    : node.getFloats("keys_floats"));
  return findInput(node, isTensor ? getIntTensor(node, "keys_tensor")
                                  : node.getInts("keys_int64s"));
}

static LogicalResult parseLabelEncoder(Node &node) {
  Found found = findLabels(node);
  StringRef name =
      node.hasAttribute("values_tensor") ? "values_tensor" : "values_strings";
  // The reader gives a tensor of strings as a list.
  if (!node.getAttributes().getAs<ArrayAttr>(name))
    return encode(node, found, getEncodedValues(node));
  node.ignoreAttribute("default_float");
  node.ignoreAttribute("default_int64");
  SmallVector<StringRef> values = node.getStrings(name);
  values.append(node.getStrings(
      "default_tensor", ArrayRef<StringRef>(node.getString("default_string"))));
  return encode(node, found, values);
}

static LogicalResult parseOneHotEncoder(Node &node) {
  GraphBuilder &graph = node.getGraph();
  auto [positions, count] =
      takesStrings(node) ? findInput(node, node.getStrings("cats_strings"))
                         : findInput(node, node.getInts("cats_int64s"));
  if (!node.getInt("zeros") &&
      failed(graph.require(positions < Extent(count),
                           "a value is in none of the categories")))
    return failure();
  return node.setOutput(toFloat32(
      positions.appendAxes(1).equals(TensorExpr::iota(graph, count))));
}

std::vector<OpEntry> onnx_frontend::getEncoderOps() {
  return inDomain(mlDomain, {
                                {"CategoryMapper", 1, parseCategoryMapper},
                                {"LabelEncoder", 1, parseFirstLabelEncoder},
                                {"LabelEncoder", 2, parseLabelEncoder},
                                {"OneHotEncoder", 1, parseOneHotEncoder},
                            });
}
