// Lays out decision trees as tables, and builds the walk through them.

#include "Forest.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

Forest::Forest(int64_t size) : vertices(size), leaves(size, true) {
  for (auto [index, vertex] : llvm::enumerate(vertices))
    vertex.next.fill(index);
}

void Forest::setBranch(int64_t vertex, const Branch &branch,
                       Comparison comparison, double threshold) {
  auto holds = [comparison](double x, double y) {
    std::array results = {x <= y, (x < y), x >= y, (x > y), x == y, x != y};
    return results[llvm::to_underlying(comparison)];
  };
  auto follow = [&](bool result) {
    return result ? branch.onTrue : branch.onFalse;
  };
  // No feature is less or greater than NaN, whatever 0 stands in for it.
  double pivot = std::isnan(threshold) ? threshold : 0;
  leaves.reset(vertex);
  vertices[vertex] = {
      branch.feature,
      std::isnan(threshold) ? 0 : threshold,
      {follow(holds(-1, pivot)), follow(holds(0, pivot)),
       follow(holds(1, pivot)),
       follow(branch.missingIsTrue || comparison == Comparison::Neq)}};
}

int64_t Forest::addSearch(const Branch &branch, ArrayRef<double> sorted) {
  if (sorted.empty())
    return branch.onFalse;
  size_t middle = sorted.size() / 2;
  int64_t less = addSearch(branch, sorted.take_front(middle));
  int64_t greater = addSearch(branch, sorted.drop_front(middle + 1));
  vertices.push_back({branch.feature,
                      sorted[middle],
                      {less, branch.onTrue, greater, branch.onFalse}});
  leaves.push_back(false);
  return std::ssize(vertices) - 1;
}

void Forest::setMembership(int64_t vertex, const Branch &branch,
                           SmallVector<double> members) {
  llvm::sort(members);
  int64_t search = addSearch(branch, members);
  int64_t missing = branch.missingIsTrue ? branch.onTrue : branch.onFalse;
  leaves.reset(vertex);
  vertices[vertex] = {branch.feature, 0, {search, search, search, missing}};
}

std::optional<int64_t> Forest::getDepth() const {
  // Peels off, a level at a time, the vertices that nothing leads to any more.
  std::vector<int64_t> parents(vertices.size()), level, next;
  for (auto [index, vertex] : llvm::enumerate(vertices))
    if (!isLeaf(index))
      for (int64_t child : vertex.next)
        ++parents[child];
  for (auto [index, count] : llvm::enumerate(parents))
    if (count == 0)
      level.push_back(index);
  int64_t depth = -1;
  size_t peeled = 0;
  for (; !level.empty(); level = std::exchange(next, {}), ++depth) {
    peeled += level.size();
    for (int64_t index : level)
      if (!isLeaf(index))
        for (int64_t child : vertices[index].next)
          if (--parents[child] == 0)
            next.push_back(child);
  }
  return peeled == vertices.size() ? std::optional(depth) : std::nullopt;
}

TensorExpr Forest::walk(Node &node) const {
  GraphBuilder &graph = node.getGraph();
  TensorExpr x = getSamples(node).toFloat64(), null(graph, {});
  std::optional<int64_t> depth = getDepth();
  if (!depth || roots.empty())
    node.error() << (depth ? "there are no trees" : "a tree has a cycle");
  if (!x || !depth || roots.empty())
    return null;

  std::vector<int64_t> features, successors;
  std::vector<double> thresholds;
  for (const Vertex &vertex : vertices) {
    features.push_back(vertex.feature);
    thresholds.push_back(vertex.threshold);
    llvm::append_range(successors, vertex.next);
  }
  Extent samples = x.shape()[0], width = x.shape()[1];
  int64_t last = *llvm::max_element(features);
  std::string rule = "the trees read features 0 to " + std::to_string(last) +
                     ", which the input must have";
  if (*llvm::min_element(features) < 0 || width.isAtMost(last)) {
    node.error() << rule << ", and no others";
    return null;
  }
  if (failed(graph.require(TensorExpr(graph, graph.extents({last})) < width,
                           rule)))
    return null;

  TensorExpr flat = x.reshape({samples * width});
  TensorExpr rowStarts = TensorExpr::iota(graph, samples).appendAxes(1) * width;
  TensorExpr featureTable = makeTable(graph, features);
  TensorExpr thresholdTable = makeTable(graph, thresholds);
  TensorExpr successorTable = makeTable(graph, successors);
  TensorExpr at =
      makeTable(graph, roots).broadcast({samples, std::ssize(roots)});
  for (int64_t level = 0; level < *depth; ++level) {
    TensorExpr value = flat.gather(0, rowStarts + featureTable.gather(0, at));
    TensorExpr threshold = thresholdTable.gather(0, at);
    TensorExpr ordered =
        (value >= threshold).toInt64() + (value > threshold).toInt64();
    at = successorTable.gather(0,
                               at * 4 + value.equals(value).select(ordered, 3));
  }
  return at;
}

TensorExpr Forest::score(Node &node, int64_t targets, StringRef kind) const {
  GraphBuilder &graph = node.getGraph();
  // The table has a row of weights for each leaf, and 2 GiB at most.
  constexpr int64_t maxWeights = 1 << 28;
  int64_t numLeaves = std::max<int64_t>(leaves.count(), 1);
  if (targets < 1 || targets > maxWeights / numLeaves) {
    node.error() << numLeaves << " leaves with " << targets
                 << " targets are not supported";
    return {graph, {}};
  }
  std::vector<int64_t> rows(vertices.size());
  for (auto [row, leaf] : llvm::enumerate(leaves.set_bits()))
    rows[leaf] = row;

  constexpr double infinity = std::numeric_limits<double>::infinity();
  bool isMin = kind == "min", isMax = kind == "max";
  double none = isMin ? infinity : (isMax ? -infinity : 0);
  std::vector<double> weights(numLeaves * targets, none);
  for (const Vote &vote : votes) {
    if (vote.target < 0 || vote.target >= targets) {
      node.error() << "a leaf votes for target " << vote.target << " of "
                   << targets;
      return {graph, {}};
    }
    // No walk ends at a branch, but old converters gave them votes.
    if (!isLeaf(vote.leaf))
      continue;
    double &weight = weights[rows[vote.leaf] * targets + vote.target];
    if (isMin || isMax)
      weight = isMin == (vote.weight < weight) ? vote.weight : weight;
    else
      weight += vote.weight;
  }
  TensorExpr scores =
      makeTable(graph, weights)
          .reshape({numLeaves, targets})
          .gather(0, makeTable(graph, rows).gather(0, walk(node)))
          .reduce(kind, {1});
  return none == 0 ? scores : scores.equals(none).select(0, scores);
}
