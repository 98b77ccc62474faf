// The tree ensembles of the domain ai.onnx.ml.

#include "Forest.h"

#include <map>
#include <set>

using namespace tenon;
using namespace tenon::onnx_frontend;

template <typename... Lists>
static LogicalResult requireParallel(Node &node, StringRef prefix,
                                     const Lists &...lists) {
  if (llvm::all_equal({lists.size()...}))
    return success();
  return node.error() << "the attributes '" << prefix
                      << "_*' must have one length";
}

static SmallVector<int64_t> getMissingIsTrue(Node &node, size_t count) {
  SmallVector<int64_t> flags =
      node.getInts("nodes_missing_value_tracks_true", ArrayRef<int64_t>());
  return flags.empty() ? SmallVector<int64_t>(count) : flags;
}

static void ignoreHitRates(Node &node) {
  node.ignoreAttribute("nodes_hitrates");
  node.ignoreAttribute("nodes_hitrates_as_tensor");
}

/// In the order of TreeEnsemble's codes.
static constexpr std::array<StringRef, 4> aggregates = {"AVERAGE", "SUM", "MIN",
                                                        "MAX"};
static constexpr std::array<StringRef, 5> transforms = {
    "NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"};

static TensorExpr aggregate(Node &node, const Forest &forest, StringRef name) {
  if (!llvm::is_contained(aggregates, name)) {
    node.error() << "there is no aggregate function '" << name << "'";
    return {node.getGraph(), {}};
  }
  return forest.score(node, node.getInt("n_targets"),
                      name == "AVERAGE" ? "mean" : name.lower());
}

//===----------------------------------------------------------------------===//
// TreeEnsemble
//===----------------------------------------------------------------------===//

/// The vertices are the node's branches, and then its leaves.
static FailureOr<Forest> readForest(Node &node) {
  SmallVector<int64_t> modes = getIntTensor(node, "nodes_modes");
  SmallVector<double> splits = getFloatTensor(node, "nodes_splits");
  SmallVector<int64_t> features = node.getInts("nodes_featureids");
  SmallVector<int64_t> onTrue = node.getInts("nodes_truenodeids");
  SmallVector<int64_t> onFalse = node.getInts("nodes_falsenodeids");
  SmallVector<int64_t> trueIsLeaf = node.getInts("nodes_trueleafs");
  SmallVector<int64_t> falseIsLeaf = node.getInts("nodes_falseleafs");
  SmallVector<int64_t> missing = getMissingIsTrue(node, modes.size());
  SmallVector<int64_t> targets = node.getInts("leaf_targetids");
  SmallVector<double> weights = getFloatTensor(node, "leaf_weights");
  SmallVector<double> allMembers;
  if (node.hasAttribute("membership_values"))
    allMembers = getFloatTensor(node, "membership_values");
  ignoreHitRates(node);
  if (failed(requireParallel(node, "nodes", modes, splits, features, onTrue,
                             onFalse, trueIsLeaf, falseIsLeaf, missing)) ||
      failed(requireParallel(node, "leaf", targets, weights)))
    return failure();

  int64_t numBranches = std::ssize(modes), numLeaves = std::ssize(targets);
  auto findVertex = [&](int64_t id, bool isLeaf) -> FailureOr<int64_t> {
    if (id < 0 || id >= (isLeaf ? numLeaves : numBranches))
      return node.error() << "there is no " << (isLeaf ? "leaf " : "node ")
                          << id;
    return isLeaf ? numBranches + id : id;
  };
  Forest forest(numBranches + numLeaves);
  ArrayRef<double> members = allMembers;
  for (auto [i, mode] : llvm::enumerate(modes)) {
    FailureOr<int64_t> yes = findVertex(onTrue[i], trueIsLeaf[i]);
    FailureOr<int64_t> no = findVertex(onFalse[i], falseIsLeaf[i]);
    if (failed(yes) || failed(no))
      return failure();
    if (mode < 0 || mode > llvm::to_underlying(Comparison::Member))
      return node.error() << "there is no mode " << mode;
    Forest::Branch branch{features[i], *yes, *no, missing[i] != 0};
    if (Comparison(mode) != Comparison::Member) {
      forest.setBranch(i, branch, Comparison(mode), splits[i]);
      continue;
    }
    if (members.empty())
      return node.error() << "'membership_values' has too few sets";
    ArrayRef set = members.take_until([](double x) { return std::isnan(x); });
    members = members.drop_front(std::min(set.size() + 1, members.size()));
    forest.setMembership(i, branch, llvm::to_vector(set));
  }
  for (int64_t leaf : llvm::seq(numLeaves))
    forest.addVote(numBranches + leaf, targets[leaf], weights[leaf]);
  for (int64_t root : node.getInts("tree_roots")) {
    if (failed(findVertex(root, /*isLeaf=*/false)))
      return failure();
    forest.addRoot(root);
  }
  return forest;
}

static LogicalResult parseTreeEnsemble(Node &node) {
  size_t function = node.getInt("aggregate_function");
  size_t transform = node.getInt("post_transform");
  if (function >= aggregates.size() || transform >= transforms.size())
    return node.error()
           << "'aggregate_function' or 'post_transform' is out of range";
  FailureOr<Forest> forest = readForest(node);
  if (failed(forest))
    return failure();
  TensorExpr scores = aggregate(node, *forest, aggregates[function]);
  return node.setOutput(transformScores(node, scores, transforms[transform])
                            .to(getElementTypeOrSelf(node.getInput(0))));
}

//===----------------------------------------------------------------------===//
// TreeEnsembleRegressor and TreeEnsembleClassifier
//===----------------------------------------------------------------------===//

/// A list that may also come as a tensor, for more precision.
static SmallVector<double> getNumbers(Node &node, const Twine &list) {
  std::string name = list.str(), tensor = name + "_as_tensor";
  return node.hasAttribute(tensor) ? getFloatTensor(node, tensor)
                                   : node.getFloats(name, ArrayRef<double>());
}

/// Here branches and leaves are in one list, known by their tree and number.
/// The attributes of the votes start with `votes`.
static FailureOr<Forest> readNumberedForest(Node &node, StringRef votes) {
  static constexpr std::array<StringRef, 6> comparisons = {
      "BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
      "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  SmallVector<StringRef> modes = node.getStrings("nodes_modes");
  SmallVector<int64_t> trees = node.getInts("nodes_treeids");
  SmallVector<int64_t> ids = node.getInts("nodes_nodeids");
  SmallVector<int64_t> features = node.getInts("nodes_featureids");
  SmallVector<double> splits = getNumbers(node, "nodes_values");
  SmallVector<int64_t> onTrue = node.getInts("nodes_truenodeids");
  SmallVector<int64_t> onFalse = node.getInts("nodes_falsenodeids");
  SmallVector<int64_t> missing = getMissingIsTrue(node, modes.size());
  SmallVector<int64_t> voteTrees = node.getInts((votes + "_treeids").str());
  SmallVector<int64_t> voteIds = node.getInts((votes + "_nodeids").str());
  SmallVector<int64_t> targets = node.getInts((votes + "_ids").str());
  SmallVector<double> weights = getNumbers(node, votes + "_weights");
  ignoreHitRates(node);
  if (failed(requireParallel(node, "nodes", modes, trees, ids, features, splits,
                             onTrue, onFalse, missing)) ||
      failed(
          requireParallel(node, votes, voteTrees, voteIds, targets, weights)))
    return failure();

  std::map<std::pair<int64_t, int64_t>, int64_t> vertices;
  for (auto [i, tree, id] : llvm::enumerate(trees, ids))
    if (!vertices.try_emplace({tree, id}, i).second)
      return node.error() << "tree " << tree << " has node " << id << " twice";
  auto findVertex = [&](int64_t tree, int64_t id) -> FailureOr<int64_t> {
    auto found = vertices.find({tree, id});
    if (found == vertices.end())
      return node.error() << "tree " << tree << " has no node " << id;
    return found->second;
  };

  Forest forest(std::ssize(modes));
  llvm::BitVector isChild(modes.size());
  for (auto [i, mode] : llvm::enumerate(modes)) {
    if (mode == "LEAF")
      continue;
    const StringRef *comparison = llvm::find(comparisons, mode);
    if (comparison == comparisons.end())
      return node.error() << "there is no mode '" << mode << "'";
    FailureOr<int64_t> yes = findVertex(trees[i], onTrue[i]);
    FailureOr<int64_t> no = findVertex(trees[i], onFalse[i]);
    if (failed(yes) || failed(no))
      return failure();
    isChild.set(*yes).set(*no);
    forest.setBranch(i, {features[i], *yes, *no, missing[i] != 0},
                     Comparison(comparison - comparisons.begin()), splits[i]);
  }
  // Pruning can leave orphans, which come after their tree's root.
  std::set<int64_t> rooted;
  for (auto [i, tree] : llvm::enumerate(trees))
    if (!isChild[i] && rooted.insert(tree).second)
      forest.addRoot(i);
  for (auto [tree, id, target, weight] :
       llvm::zip_equal(voteTrees, voteIds, targets, weights)) {
    FailureOr<int64_t> leaf = findVertex(tree, id);
    if (failed(leaf))
      return failure();
    forest.addVote(*leaf, target, weight);
  }
  return forest;
}

/// Adds the base values, and rounds to float32.
static TensorExpr finishScores(Node &node, TensorExpr scores) {
  GraphBuilder &graph = node.getGraph();
  SmallVector<double> base = getNumbers(node, "base_values");
  if (!base.empty())
    scores = (scores + makeTable(graph, base)).reshape(scores.shape());
  return scores.to(graph.getBuilder().getF32Type());
}

static LogicalResult parseTreeEnsembleRegressor(Node &node) {
  FailureOr<Forest> forest = readNumberedForest(node, "target");
  if (failed(forest))
    return failure();
  TensorExpr scores = finishScores(
      node, aggregate(node, *forest, node.getString("aggregate_function")));
  return node.setOutput(
      transformScores(node, scores, node.getString("post_transform")));
}

static LogicalResult parseTreeEnsembleClassifier(Node &node) {
  FailureOr<SmallVector<int64_t>> labels =
      getLabels(node, "classlabels_int64s");
  if (failed(labels))
    return failure();
  FailureOr<Forest> forest = readNumberedForest(node, "class");
  if (failed(forest))
    return failure();
  TensorExpr scores =
      finishScores(node, forest->score(node, std::ssize(*labels), "sum"));

  // With two labels, converters put all votes in one column, which then speaks
  // for the second label: as its probability if it can be one, or as a margin.
  SmallVector<int64_t> columns = node.getInts("class_ids");
  if (labels->size() == 2 && !columns.empty() && llvm::all_equal(columns)) {
    TensorExpr second = scores.slice(1, columns.front(), 1);
    bool isProbability =
        node.getString("post_transform") == "NONE" &&
        llvm::none_of(getNumbers(node, "class_weights"),
                      [](double weight) { return weight < 0; });
    scores = (isProbability ? 1 - second : -second).concat(1, {second});
  }
  return classify(node, scores, *labels);
}

std::vector<OpEntry> onnx_frontend::getTreeOps() {
  return inDomain(
      mlDomain, {
                    {"TreeEnsemble", 5, parseTreeEnsemble},
                    {"TreeEnsembleClassifier", 1, parseTreeEnsembleClassifier},
                    {"TreeEnsembleRegressor", 1, parseTreeEnsembleRegressor},
                });
}
