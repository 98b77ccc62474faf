// The linear models of the domain ai.onnx.ml, and its ops that prepare
// features.

#include "Casts.h"
#include "Features.h"
#include "tenon/Dialect/NN/Algorithms.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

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
  return node.setOutput(x.gather(getRank(x) - 1, nn::flatten(indices)));
}

static LogicalResult parseFeatureVectorizer(Node &node) {
  GraphBuilder &graph = node.getGraph();
  SmallVector<int64_t> widths = node.getInts("inputdimensions");
  if (widths.size() != node.getNumInputs() ||
      llvm::any_of(widths, [](int64_t width) { return width < 0; }))
    return node.error() << "'inputdimensions' must have a size for each of the "
                        << node.getNumInputs() << " inputs";
  SmallVector<Value> parts;
  for (auto [index, width] : llvm::enumerate(widths)) {
    TensorExpr x(graph, node.getInput(index));
    Shape shape = x.shape();
    if (shape.size() < 2)
      shape.insert(shape.begin(), 1);
    Extent features = nn::product(ArrayRef(shape).drop_front());
    parts.push_back(
        toFloat32(x).reshape({shape[0], features}).pad(1, 0, width - features));
  }
  return node.setOutput(
      graph.create("concat", parts, graph.intAttr("axis", 1)));
}

std::vector<OpEntry> onnx_frontend::getFeatureOps() {
  return inDomain(mlDomain,
                  {
                      {"ArrayFeatureExtractor", 1, parseArrayFeatureExtractor},
                      {"Binarizer", 1, parseBinarizer},
                      {"FeatureVectorizer", 1, parseFeatureVectorizer},
                      {"Imputer", 1, parseImputer},
                      {"LinearClassifier", 1, parseLinearClassifier},
                      {"LinearRegressor", 1, parseLinearRegressor},
                      {"Normalizer", 1, parseNormalizer},
                      {"Scaler", 1, parseScaler},
                  });
}
