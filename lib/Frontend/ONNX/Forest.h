// An ensemble of decision trees, and the graph that evaluates it.

#ifndef TENON_FRONTEND_ONNX_FOREST_H
#define TENON_FRONTEND_ONNX_FOREST_H

#include "Features.h"
#include "llvm/ADT/BitVector.h"

namespace tenon::onnx_frontend {

/// In the order of TreeEnsemble's codes.
enum class Comparison : uint8_t { Leq, Lt, Gte, Gt, Eq, Neq, Member };

/// Builds the tables of `ml.walk_trees` and `ml.tally`. A vertex names its
/// successor for each way in which a feature can compare with its threshold, so
/// one step serves every kind of branch. A leaf is its own successor.
class Forest {
public:
  struct Branch {
    int64_t feature;
    int64_t onTrue, onFalse;
    bool missingIsTrue;
  };

  /// Starts with `size` leaves, which are the vertices that callers may name.
  explicit Forest(int64_t size);

  void setBranch(int64_t vertex, const Branch &branch, Comparison comparison,
                 double threshold);
  /// Makes `vertex` test whether the feature is one of `members`.
  void setMembership(int64_t vertex, const Branch &branch,
                     SmallVector<double> members);
  void addVote(int64_t leaf, int64_t target, double weight) {
    votes.push_back({leaf, target, weight});
  }
  void addRoot(int64_t vertex) { roots.push_back(vertex); }

  /// The float64 scores of the node's input, as [samples, targets]. `kind` is
  /// that of the reduction over the trees. A target with no vote scores 0.
  TensorExpr score(Node &node, int64_t targets, StringRef kind) const;

private:
  struct Vertex {
    int64_t feature = 0;
    double threshold = 0;
    /// For a feature that is less, equal, greater and NaN.
    std::array<int64_t, 4> next;
  };
  struct Vote {
    int64_t leaf, target;
    double weight;
  };

  /// Adds a search tree, and returns its root.
  int64_t addSearch(const Branch &branch, ArrayRef<double> sorted);
  bool isLeaf(int64_t vertex) const { return leaves.test(vertex); }
  /// The length of the longest path, or nothing if there is a cycle.
  std::optional<int64_t> getDepth() const;
  /// The leaf that each sample reaches in each tree, as [trees, samples].
  TensorExpr walk(Node &node) const;

  std::vector<Vertex> vertices;
  llvm::BitVector leaves;
  std::vector<Vote> votes;
  std::vector<int64_t> roots;
};

} // namespace tenon::onnx_frontend

#endif // TENON_FRONTEND_ONNX_FOREST_H
