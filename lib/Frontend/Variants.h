// Compiles the nodes after a tensor whose rank a run decides for each rank.
//
// A node that reads such a tensor splits the graph in two variants, on one of
// the conditions that tell its cases apart. A variant may split again. Each
// later node is built in the variants that it depends on, and otherwise once.
// Two variants become an nn.if as soon as the tensors that later nodes read
// have one rank in both. A variant in which a node is not valid becomes an
// nn.require, and the other then needs no branch.

#ifndef TENON_FRONTEND_VARIANTS_H
#define TENON_FRONTEND_VARIANTS_H

#include "Branch.h"
#include "GraphIndex.h"
#include "llvm/ADT/MapVector.h"

namespace tenon {

class Variants {
public:
  /// Builds a node at the builder's insertion point, on the values of its
  /// inputs and then its captures. Gives a value for each output that is used,
  /// and null for the others.
  using NodeBuilder =
      function_ref<FailureOr<SmallVector<Value>>(ArrayRef<Value> operands)>;

  /// `nodes` are those that will be added, in their order. `outer` is building
  /// the node that holds this graph, if any does.
  Variants(OpBuilder &builder, GraphIndex &index,
           ArrayRef<const SourceNode *> nodes, const Variants *outer);

  /// All that the node reads must have values. If it fails, its outputs get
  /// none, and other tensors may lose theirs.
  LogicalResult add(const SourceNode &node, NodeBuilder build);
  bool hasValue(GraphIndex::Tensor *tensor) const;
  /// Joins all variants, and leaves the values of `outputs` in the index.
  LogicalResult finish(ArrayRef<StringRef> outputs);

private:
  using Tensor = GraphIndex::Tensor;

  struct Variant {
    bool isSplit() const { return sides[0] != nullptr; }
    size_t countLeaves() const;
    /// Whether `test` holds for this variant or one inside it.
    bool any(function_ref<bool(const Variant &)> test) const;

    Variant *parent = nullptr;
    /// Absent in the root, whose values are in the index.
    std::optional<OpenBranch> branch;
    llvm::MapVector<Tensor *, Value> values;
    /// What holds here, besides what does in the parent.
    SmallVector<Fact> facts;

    /// If it is split: the condition, the variants in which that is true and
    /// false, and how many nodes they have.
    Value condition;
    std::array<std::unique_ptr<Variant>, 2> sides;
    size_t length = 0;
  };

  /// A node that is being added.
  struct Step {
    const SourceNode &node;
    NodeBuilder build;
    /// Its inputs and then its captures. Null for one that is left out.
    SmallVector<Tensor *> operands;
    size_t splitsLeft = 0;
    bool hasAssumed = false;
  };

  void moveTo(Variant &variant);
  /// Null if only variants inside this one have the tensor.
  Value getValue(const Variant &variant, Tensor *tensor) const;
  void setValue(Variant &variant, Tensor *tensor, Value value);
  std::optional<bool> evaluate(const Variant &variant, Value condition) const;
  /// `value`, without the cases that cannot occur in `variant`.
  RankChoice getCases(const Variant &variant, Value value) const;
  Value narrow(Variant &variant, Value value);
  /// The conditions on which the ranks of the node's inputs still depend.
  SmallVector<Value> findOpenConditions(const Variant &variant,
                                        const Step &step) const;

  LogicalResult addTo(Variant &variant, Step &step);
  LogicalResult addToSides(Variant &variant, Step &step);
  LogicalResult buildIn(Variant &variant, Step &step);
  void split(Variant &variant, Value condition);
  LogicalResult assume(Variant &variant, Value condition, Step &step);
  void keepSide(Variant &variant, size_t side);

  bool holdsKnownValues(const Variant &variant) const;
  bool isReadyToJoin(const Variant &variant) const;
  LogicalResult joinReady(Variant &variant);
  LogicalResult join(Variant &variant);

  OpBuilder &builder;
  OpBuilder::InsertPoint start;
  GraphIndex &index;
  const Variants *outer;
  Variant root;
  /// The variant in which a node is being built.
  const Variant *current = &root;
};

} // namespace tenon

#endif // TENON_FRONTEND_VARIANTS_H
