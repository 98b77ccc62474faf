// Lays out decision trees as tables, and builds the walk through them.

#include "Forest.h"

#include "tenon/Dialect/NN/Algorithms.h"

#include <numeric>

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

/// Numbers of vertices, features and votes, none of which passes int32.
static TensorExpr makeIndices(GraphBuilder &graph, ArrayRef<int64_t> indices) {
  return makeTable<int32_t>(graph, llvm::to_vector_of<int32_t>(indices),
                            graph.getBuilder().getI32Type());
}

TensorExpr Forest::walk(Node &node) const {
  GraphBuilder &graph = node.getGraph();
  TensorExpr x = getSamples(node).toFloat64(), null(graph, {});
  std::optional<int64_t> depth = getDepth();
  if (!depth || roots.empty())
    node.error() << (depth ? "there are no trees" : "a tree has a cycle");
  if (!x || !depth || roots.empty())
    return null;

  std::vector<int64_t> rows;
  std::vector<double> thresholds;
  int64_t last = 0;
  for (const Vertex &vertex : vertices) {
    if (vertex.feature < 0 || vertex.feature >= INT32_MAX) {
      node.error() << "there is no feature " << vertex.feature;
      return null;
    }
    last = std::max(last, vertex.feature);
    rows.push_back(vertex.feature);
    llvm::append_range(rows, vertex.next);
    thresholds.push_back(vertex.threshold);
  }
  if (failed(nn::requireAtMost(graph, last + 1, x.shape()[1],
                               "the trees read features 0 to " + Twine(last) +
                                   ", but the input has only {1}")))
    return null;
  return x.apply("ml.walk_trees",
                 {makeIndices(graph, rows).reshape({std::ssize(vertices), -1}),
                  makeTable(graph, thresholds), makeIndices(graph, roots)},
                 graph.intAttr("depth", *depth));
}

TensorExpr Forest::score(Node &node, int64_t targets, StringRef kind) const {
  GraphBuilder &graph = node.getGraph();
  if (targets < 1 || targets > INT32_MAX) {
    node.error() << targets << " targets are not supported";
    return {graph, {}};
  }
  std::vector<Vote> sorted = votes;
  llvm::stable_sort(
      sorted, [](const Vote &a, const Vote &b) { return a.leaf < b.leaf; });
  bool isSum = kind == "sum" || kind == "mean";
  std::vector<int64_t> starts(vertices.size() + 1), columns;
  std::vector<double> weights;
  for (const Vote &vote : sorted) {
    if (vote.target < 0 || vote.target >= targets) {
      node.error() << "a leaf votes for target " << vote.target << " of "
                   << targets;
      return {graph, {}};
    }
    // Most of a classifier's votes are 0.
    if (isSum && vote.weight == 0)
      continue;
    ++starts[vote.leaf + 1];
    columns.push_back(vote.target);
    weights.push_back(vote.weight);
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  TensorExpr scores =
      walk(node).apply("ml.tally",
                       {makeIndices(graph, starts), makeIndices(graph, columns),
                        makeTable(graph, weights)},
                       {graph.intAttr("num_targets", targets),
                        graph.stringAttr("combine", isSum ? "sum" : kind)});
  if (!isSum)
    return scores.equals(kind == "min" ? HUGE_VAL : -HUGE_VAL)
        .select(0, scores);
  return kind == "mean" ? scores / Extent(std::ssize(roots)) : scores;
}
