// Support vector machines, whose attributes are LIBSVM's model, and CDist.

#include "Casts.h"
#include "Features.h"
#include "tenon/Dialect/NN/Algorithms.h"
#include "tenon/Dialect/NN/ControlFlow.h"

#include <numeric>

using namespace tenon;
using namespace tenon::onnx_frontend;

/// The attribute `name` as a float32 matrix of `rows`. Null after an error.
static TensorExpr getMatrix(Node &node, StringRef name, int64_t rows) {
  SmallVector<double> values = node.getFloats(name);
  if (rows > 0 && !values.empty() && std::ssize(values) % rows == 0)
    return toFloat32(makeTable(node.getGraph(), values)).reshape({rows, -1});
  node.error() << "the " << values.size() << " values of '" << name
               << "' do not make " << rows << " rows";
  return {node.getGraph(), {}};
}

/// The first `count` values of the attribute `name`. Null after an error.
static TensorExpr getList(Node &node, StringRef name, int64_t count) {
  SmallVector<double> values = node.getFloats(name);
  if (std::ssize(values) >= count)
    return toFloat32(
        makeTable(node.getGraph(), ArrayRef(values).take_front(count)));
  node.error() << "'" << name << "' needs " << count << " values, but has "
               << values.size();
  return {node.getGraph(), {}};
}

/// The dot product of each row of `x` with each of `rows`.
static TensorExpr multiplyRows(const TensorExpr &x, const TensorExpr &rows) {
  return x.apply("matmul", {rows.transpose({1, 0})});
}

/// The kernel of each sample and support vector, as [samples, vectors].
static TensorExpr computeKernels(Node &node, int64_t numVectors) {
  TensorExpr x = toFloat32(getSamples(node));
  TensorExpr vectors = getMatrix(node, "support_vectors", numVectors);
  StringRef kind = node.getString("kernel_type");
  SmallVector<double> parameters =
      node.getFloats("kernel_params", ArrayRef<double>());
  parameters.resize(3);
  double gamma = parameters[0], offset = parameters[1], degree = parameters[2];
  if (kind == "RBF")
    return (x.apply("ml.squared_distance", {vectors}) * -gamma).apply("exp");
  TensorExpr products = multiplyRows(x, vectors);
  if (kind == "LINEAR")
    return products;
  TensorExpr scaled = products * gamma + offset;
  if (kind == "SIGMOID")
    return scaled.apply("tanh");
  if (kind != "POLY")
    node.error() << "there is no kernel type '" << kind << "'";
  return degree == 2   ? scaled * scaled
         : degree == 3 ? scaled * scaled * scaled
                       : scaled.apply("pow", {degree});
}

/// The scores of a model with no support vectors, whose coefficients are
/// weights of the features.
static TensorExpr computeLinear(Node &node, int64_t targets) {
  for (StringRef unused : {"kernel_type", "kernel_params", "support_vectors"})
    node.ignoreAttribute(unused);
  return multiplyRows(toFloat32(getSamples(node)),
                      getMatrix(node, "coefficients", targets)) +
         getList(node, "rho", 1);
}

static LogicalResult parseSVMRegressor(Node &node) {
  int64_t numVectors = node.getInt("n_supports");
  TensorExpr scores =
      numVectors <= 0 ? computeLinear(node, 1)
                      : multiplyRows(computeKernels(node, numVectors),
                                     getList(node, "coefficients", numVectors)
                                         .reshape({1, numVectors})) +
                            getList(node, "rho", 1);
  if (node.getInt("one_class"))
    scores = (scores > 0).select(scores.like(1), -1);
  return node.setOutput(
      transformScores(node, scores, node.getString("post_transform")));
}

namespace {
/// The pairs of classes of one-vs-one classification, in the order (0, 1),
/// (0, 2), ..., (1, 2), ...
class Pairs {
public:
  Pairs(GraphBuilder &graph, int64_t classes)
      : graph(graph), classes(classes) {}

  int64_t size() const { return classes * (classes - 1) / 2; }
  /// The decision values, as [samples, pairs]. A positive one is a vote for the
  /// pair's first class. `counts` are those of each class's support vectors.
  TensorExpr decide(Node &node, ArrayRef<int64_t> counts) const;
  /// From [samples, pairs] to [samples, classes, classes], where (i, j) is the
  /// value of that pair for i < j, 1 minus it for i > j, and 0 for i = j.
  TensorExpr toMatrix(const TensorExpr &shares) const;

private:
  GraphBuilder &graph;
  int64_t classes;
};
} // namespace

TensorExpr Pairs::decide(Node &node, ArrayRef<int64_t> counts) const {
  int64_t numVectors = std::reduce(counts.begin(), counts.end());
  TensorExpr kernels = computeKernels(node, numVectors);
  TensorExpr offsets = getList(node, "rho", size());
  // A vector has a coefficient against each class but its own.
  TensorExpr coefficients =
      getList(node, "coefficients", (classes - 1) * numVectors)
          .reshape({classes - 1, numVectors});
  if (!kernels || !offsets || !coefficients)
    return {graph, {}};
  SmallVector<Value> parts;
  SmallVector<int64_t> firsts, seconds;
  for (int64_t i = 0, start = 0; i < classes; start += counts[i++]) {
    parts.push_back(multiplyRows(kernels.slice(1, start, counts[i]),
                                 coefficients.slice(1, start, counts[i])));
    for (int64_t j = i + 1; j < classes; ++j) {
      firsts.push_back(i * (classes - 1) + j - 1);
      seconds.push_back(j * (classes - 1) + i);
    }
  }
  TensorExpr sums(graph,
                  graph.create("concat", parts, graph.intAttr("axis", 1)));
  return sums.gather(1, makeTable(graph, firsts)) +
         sums.gather(1, makeTable(graph, seconds)) + offsets;
}

TensorExpr Pairs::toMatrix(const TensorExpr &shares) const {
  SmallVector<int64_t> places(classes * classes, 2 * size());
  for (int64_t i = 0, pair = 0; i < classes; ++i)
    for (int64_t j = i + 1; j < classes; ++j, ++pair) {
      places[i * classes + j] = pair;
      places[j * classes + i] = size() + pair;
    }
  return shares.concat(1, {1 - shares})
      .pad(1, 0, 1)
      .gather(1, makeTable(graph, places).reshape({classes, classes}));
}

/// The probabilities of the classes, from those that one beats another, by the
/// pairwise coupling of Wu, Lin and Weng. It minimizes p'Qp by coordinate
/// descent. The results depend on where that stops, so the rule is LIBSVM's.
static TensorExpr couple(const TensorExpr &wins, int64_t classes) {
  constexpr int64_t maxSweeps = 100;
  const double tolerance = 0.005 / static_cast<double>(classes);
  GraphBuilder &graph = wins.getGraph();
  TensorExpr losses = wins.transpose({0, 2, 1});
  TensorExpr diagonal = (losses * losses).reduce("sum", {2});
  TensorExpr index = TensorExpr::iota(graph, classes);
  TensorExpr q = index.appendAxes(1).equals(index).select(
      diagonal.appendAxes(1), -(wins * losses));
  if (!q)
    return q;
  auto sumRows = [](const TensorExpr &x) {
    return x.reduce("sum", {1}, /*keepDims=*/true);
  };
  auto sweep = [&](GraphBuilder &within, Value,
                   ArrayRef<Value> estimate) -> FailureOr<nn::LoopStep> {
    TensorExpr start(within, estimate[0]);
    TensorExpr gradient = (q * start.appendAxes(1)).reduce("sum", {1});
    TensorExpr isActive =
        (gradient - sumRows(start * gradient))
            .apply("abs")
            .reduce("max", {1}, /*keepDims=*/true) >= tolerance;
    auto update = [&](GraphBuilder &inner, Value i,
                      ArrayRef<Value> carried) -> FailureOr<nn::LoopStep> {
      TensorExpr p(inner, carried[0]), qp(inner, carried[1]);
      auto pick = [&](const TensorExpr &x) {
        return x.gather(1, i).appendAxes(1);
      };
      TensorExpr step =
          isActive.select((sumRows(p * qp) - pick(qp)) / pick(diagonal), 0);
      return nn::LoopStep{{},
                          {index.equals(i).select(p + step, p) / (1 + step),
                           (qp + step * q.gather(1, i)) / (1 + step)}};
    };
    FailureOr<SmallVector<Value>> next = nn::buildLoop(
        within, within.extents({classes}), {}, {start, gradient}, update);
    if (failed(next))
      return failure();
    return nn::LoopStep{isActive.toInt64().reduce("sum", {0, 1}) > 0,
                        {next->front()}};
  };
  Value uniform =
      q.like(1 / static_cast<double>(classes)).broadcast(diagonal.shape());
  FailureOr<SmallVector<Value>> last =
      nn::buildLoop(graph, graph.extents({maxSweeps}), {}, uniform, sweep);
  return {graph, failed(last) ? Value() : last->front()};
}

static LogicalResult parseSVMClassifier(Node &node) {
  FailureOr<SmallVector<int64_t>> labels = getLabels(node, "classlabels_ints");
  if (failed(labels))
    return failure();
  int64_t classes = std::ssize(*labels);
  SmallVector<int64_t> counts =
      node.getInts("vectors_per_class", ArrayRef<int64_t>());
  bool hasProbabilities = !node.getFloats("prob_a", ArrayRef<double>()).empty();
  node.ignoreAttribute("prob_b");
  if (llvm::all_of(counts, [](int64_t count) { return count == 0; }))
    return classify(node, computeLinear(node, classes), *labels);
  if (classes < 2 || std::ssize(counts) != classes ||
      llvm::any_of(
          counts,
          [](int64_t count) { return count < 0 || count > INT32_MAX; }) ||
      classes > UINT16_MAX)
    return node.error() << "'vectors_per_class' must have a count for each "
                           "label, and there must be 2 to 65535 labels";

  Pairs pairs(node.getGraph(), classes);
  TensorExpr scores = pairs.decide(node, counts);
  if (!scores ||
      failed(pickLabels(
          node, pairs.toMatrix(toFloat32(scores > 0)).reduce("sum", {2}),
          *labels)))
    return failure();
  if (hasProbabilities) {
    // Platt scaling, kept off 0 and 1 as in LIBSVM.
    constexpr double margin = 1e-7;
    TensorExpr logits = scores * getList(node, "prob_a", pairs.size()) +
                        getList(node, "prob_b", pairs.size());
    scores = couple(
        pairs.toMatrix((-logits).apply("sigmoid").clamp(margin, 1 - margin)),
        classes);
  } else if (classes == 2) {
    scores = (-scores).concat(1, {scores});
  }
  return node.setOutput(
      1, transformScores(node, scores, node.getString("post_transform")));
}

static LogicalResult parseCDist(Node &node) {
  StringRef metric = node.getString("metric", "sqeuclidean");
  if (metric != "sqeuclidean" && metric != "euclidean")
    return node.error() << "'metric' must be 'euclidean' or 'sqeuclidean', but "
                        << "is '" << metric << "'";
  TensorExpr squares = TensorExpr(node.getGraph(), node.getInput(0))
                           .apply("ml.squared_distance", {node.getInput(1)});
  return node.setOutput(metric == "euclidean" ? squares.apply("sqrt")
                                              : squares);
}

std::vector<OpEntry> onnx_frontend::getSvmOps() {
  return {
      {"CDist", 1, parseCDist, "", "com.microsoft"},
      {"SVMClassifier", 1, parseSVMClassifier, "", mlDomain},
      {"SVMRegressor", 1, parseSVMRegressor, "", mlDomain},
  };
}
