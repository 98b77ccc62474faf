// The linear models of the domain ai.onnx.ml, and its ops that prepare
// features.

#include "Features.h"
#include "Flow.h"

#include <map>

using namespace tenon;
using namespace tenon::onnx_frontend;

static TensorExpr toFloat32(TensorExpr x) {
  return x.to(x.getGraph().getBuilder().getF32Type());
}

/// Integers are computed on as float32.
static TensorExpr toFloat(TensorExpr x) {
  return x && isa<FloatType>(x.type()) ? x : toFloat32(x);
}

/// The float32 scores of a linear model, as [samples, targets].
static TensorExpr computeLinear(Node &node, int64_t targets) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr x = toFloat(getSamples(node));
  SmallVector<double> weights = node.getFloats("coefficients");
  SmallVector<double> offsets =
      node.getFloats("intercepts", ArrayRef<double>());
  if (targets < 1 || weights.size() % targets ||
      (!offsets.empty() && std::ssize(offsets) != targets)) {
    node.error() << weights.size() << " coefficients and " << offsets.size()
                 << " intercepts do not fit " << targets << " scores";
    return {graph, {}};
  }
  TensorExpr matrix = makeTable(graph, weights)
                          .reshape({targets, std::ssize(weights) / targets})
                          .transpose({1, 0});
  TensorExpr scores = x.apply("matmul", {matrix.to(x.type())});
  if (!offsets.empty())
    scores = scores + makeTable(graph, offsets).to(x.type());
  return toFloat32(scores);
}

static LogicalResult parseLinearRegressor(Node &node) {
  return node.setOutput(
      transformScores(node, computeLinear(node, node.getInt("targets")),
                      node.getString("post_transform")));
}

static LogicalResult parseLinearClassifier(Node &node) {
  // It tells how the model was trained.
  node.ignoreAttribute("multi_class");
  FailureOr<SmallVector<int64_t>> labels = getLabels(node, "classlabels_ints");
  if (failed(labels))
    return failure();
  // One score can decide between two labels.
  size_t intercepts = node.getFloats("intercepts", ArrayRef<double>()).size();
  Shape shape = getShape(node.getInput(0));
  bool isBinary =
      labels->size() == 2 &&
      (intercepts == 1 ||
       (!shape.empty() &&
        shape.back() == std::ssize(node.getFloats("coefficients"))));
  TensorExpr scores = computeLinear(node, isBinary ? 1 : std::ssize(*labels));
  return classify(node, isBinary ? (-scores).concat(1, {scores}) : scores,
                  *labels);
}

/// A list with one value for each feature of `x`, or one for all, in its type.
static TensorExpr matchFeatures(Node &node, TensorExpr list, TensorExpr x,
                                StringRef name) {
  if (!x)
    return x;
  Extent count = list.shape()[0], features = getRank(x) ? x.shape().back() : 1;
  if (count == 1)
    return list.reshape({}).to(x.type());
  if (features.isStatic() && count != features) {
    node.error() << "'" << name << "' has " << count.str()
                 << " values, but the input has " << features.str()
                 << " features";
    return {node.getGraph(), {}};
  }
  return list.to(x.type());
}

static LogicalResult parseScaler(Node &node) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr x = toFloat({graph, node.getInput(0)});
  auto getList = [&](StringRef name, double neutral) {
    SmallVector<double> values = node.getFloats(name, ArrayRef(neutral));
    return matchFeatures(node, makeTable(graph, values), x, name);
  };
  TensorExpr centered = x - getList("offset", 0);
  return node.setOutput(
      toFloat32(centered * getList("scale", 1)).reshape(x.shape()));
}

static LogicalResult parseImputer(Node &node) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr x(graph, node.getInput(0));
  double missingFloat = node.getFloat("replaced_value_float");
  int64_t missingInt = node.getInt("replaced_value_int64");
  auto impute = [&](TensorExpr isMissing, TensorExpr list, StringRef name) {
    return node.setOutput(
        isMissing.select(matchFeatures(node, list, x, name), x)
            .reshape(x.shape()));
  };
  if (isa<FloatType>(x.type())) {
    StringRef name = "imputed_value_floats";
    return impute(std::isnan(missingFloat) ? ~x.equals(x)
                                           : x.equals(missingFloat),
                  makeTable(graph, node.getFloats(name)), name);
  }
  StringRef name = "imputed_value_int64s";
  return impute(x.toInt64().equals(Extent(missingInt)),
                makeTable(graph, node.getInts(name)), name);
}

static LogicalResult parseNormalizer(Node &node) {
  TensorExpr x = toFloat(getSamples(node));
  StringRef norm = node.getString("norm");
  auto reduceRows = [](TensorExpr values, StringRef kind) {
    return values.reduce(kind, {1}, /*keepDims=*/true);
  };
  TensorExpr divisor = x;
  if (norm == "MAX")
    divisor = reduceRows(x, "max");
  else if (norm == "L1")
    divisor = reduceRows(x.apply("abs"), "sum");
  else if (norm == "L2")
    // The square of a float32 may not fit one.
    divisor = reduceRows(x.toFloat64() * x.toFloat64(), "sum").apply("sqrt");
  else
    return node.error() << "'norm' must be 'MAX', 'L1' or 'L2', but is '"
                        << norm << "'";
  TensorExpr y = x.to(divisor.type()) / divisor.equals(0).select(1, divisor);
  return node.setOutput(toFloat32(y).reshape(getShape(node.getInput(0))));
}

static LogicalResult parseBinarizer(Node &node) {
  TensorExpr x(node.getGraph(), node.getInput(0));
  return node.setOutput(
      (x.toFloat64() > node.getFloat("threshold")).to(x.type()));
}

static LogicalResult parseArrayFeatureExtractor(Node &node) {
  TensorExpr x(node.getGraph(), node.getInput(0));
  TensorExpr indices(node.getGraph(), node.getInput(1));
  if (getRank(x) < 2)
    x = getSamples(node);
  if (!x)
    return failure();
  return node.setOutput(x.gather(
      getRank(x) - 1, indices.reshape({nn::product(indices.shape())})));
}

static LogicalResult parseOneHotEncoder(Node &node) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr x(graph, node.getInput(0));
  TensorExpr hot = toFloat32(x.toInt64().appendAxes(1).equals(
      makeTable(graph, node.getInts("cats_int64s"))));
  if (!node.getInt("zeros") &&
      failed(graph.require(hot.reduce("sum", {getRank(x)}) > 0,
                           "a value is in none of the categories")))
    return failure();
  return node.setOutput(hot);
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

/// For each element of `x`, the last position of its key, or else the number of
/// keys.
template <typename T>
static TensorExpr findLabels(TensorExpr x, ArrayRef<T> keys) {
  GraphBuilder &graph = x.getGraph();
  int64_t missing = std::ssize(keys), positionOfNaN = missing;
  std::map<T, int64_t> sorted;
  for (auto [position, key] : llvm::enumerate(keys))
    (std::isnan(key) ? positionOfNaN : sorted[key]) = position;
  auto positions = llvm::to_vector(llvm::make_second_range(sorted));
  positions.push_back(missing);
  TensorExpr table =
      makeTable(graph, llvm::to_vector_of<T>(llvm::make_first_range(sorted)));
  TensorExpr found = makeTable(graph, positions)
                         .gather(0, findKeys(table, x.to(table.type())));
  return x.equals(x).select(found, Extent(positionOfNaN));
}

LogicalResult onnx_frontend::encodeLabels(Node &node, TensorExpr positions,
                                          size_t numKeys) {
  StringRef uneven = "there must be as many values as keys";
  StringRef name =
      node.hasAttribute("values_tensor") ? "values_tensor" : "values_strings";
  // The reader gives a tensor of strings as a list.
  if (!node.getAttributes().getAs<ArrayAttr>(name)) {
    TensorExpr values = getEncodedValues(node);
    if (values && values.shape()[0] != static_cast<int64_t>(numKeys) + 1)
      return node.error() << uneven;
    return node.setOutput(values.gather(0, positions));
  }
  SmallVector<StringRef> values = node.getStrings(name);
  values.append(node.getStrings(
      "default_tensor", ArrayRef<StringRef>(node.getString("default_string"))));
  if (values.size() != numKeys + 1)
    return node.error() << uneven;
  return node.setOutput(pickStrings(values, positions));
}

static LogicalResult parseLabelEncoder(Node &node) {
  TensorExpr x(node.getGraph(), node.getInput(0));
  auto encode = [&]<typename T>(const SmallVector<T> &keys) {
    return encodeLabels(node, findLabels<T>(x, keys), keys.size());
  };
  bool isTensor = node.hasAttribute("keys_tensor");
  if (isa<FloatType>(x.type()))
    return encode(isTensor ? getFloatTensor(node, "keys_tensor")
                           : node.getFloats("keys_floats"));
  return encode(isTensor ? getIntTensor(node, "keys_tensor")
                         : node.getInts("keys_int64s"));
}

std::vector<OpEntry> onnx_frontend::getFeatureOps() {
  return inDomain(
      mlDomain,
      {
          {"ArrayFeatureExtractor", 1, parseArrayFeatureExtractor},
          {"Binarizer", 1, parseBinarizer},
          {"Imputer", 1, parseImputer},
          {"LabelEncoder", 2, parseLabelEncoder},
          {"LinearClassifier", 1, parseLinearClassifier, "No `PROBIT`"},
          {"LinearRegressor", 1, parseLinearRegressor, "No `PROBIT`"},
          {"Normalizer", 1, parseNormalizer},
          {"OneHotEncoder", 1, parseOneHotEncoder},
          {"Scaler", 1, parseScaler},
      });
}
