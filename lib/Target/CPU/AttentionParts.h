// What the attention kernels for many queries and for a few share.
//
// Both take a block of keys at a time, so that the scores never exist whole.
// Each query keeps its largest score so far, the sum of its weights and its
// weighted values, and rescales the last two when the first grows.

#ifndef TENON_LIB_TARGET_CPU_ATTENTIONPARTS_H
#define TENON_LIB_TARGET_CPU_ATTENTIONPARTS_H

#include "tenon/Target/CPU/RegisterTile.h"

namespace tenon::cpu {

/// With 48 queries, the weights of a block take 24 KiB: most of the L1 cache.
constexpr int64_t keyBlock = 128;

/// The rows of one tensor that belong to one head of the keys.
struct HeadRows {
  Value start;
  Extent positionStride, columnStride;
  /// From one head of the query to the next, among those that share the keys.
  Extent memberStride;
  /// To the rows of the keys' next head.
  Extent headStride;
};

/// One head of the keys and values, and the group of the query's heads that
/// reads it. A row of the group is a position and a member, in that order.
struct AttentionHead {
  Expr batch, number;
  HeadRows query, key, value, mask, result;
};

class AttentionParts {
public:
  using Values = KernelBuilder::Values;

  AttentionParts(KernelBuilder &b, nn::AttentionOp op);

  AttentionHead locate(Expr batch, Expr head);
  /// For the key and the value.
  Value getKeyRow(const HeadRows &rows, Expr key, Expr column);
  /// For the query, the mask and the result.
  Value getQueryRow(const HeadRows &rows, Expr row, Expr column);
  /// The score that a row's softmax starts with.
  Expr loadSink(const AttentionHead &head, Expr row);

  /// May skip a NaN, which reaches the result through the total.
  static Expr larger(Expr score, Expr largest) {
    return (score > largest).select(score, largest);
  }
  Expr weigh(Expr score, Expr largest);
  Expr dropNaN(Expr weight);
  /// Each block is summed from zero, so that many keys do not stall a sum.
  Expr addBlock(Expr sum, Expr decay, Expr block);
  /// What turns the weighted values into the result.
  Expr getFactor(Expr total);

  KernelBuilder &b;
  nn::AttentionOp op;
  /// As [batch, heads, positions, features].
  Shape query, value;
  int64_t depth, features, group, lanes;
  /// The features, filled up to whole vectors.
  int64_t pitch;
  double scale;
  /// The type of the sums that go from one block of keys to the next.
  Type sumType;
};

/// The tasks for a few queries, as in a decoder's step. The lanes go to keys
/// and to features. It has no tasks in a run where `isStep` is 0.
void emitAttentionSteps(AttentionParts &parts, const Extent &isStep);

/// Computes one row in that way, from the keys of its own span alone.
void emitAttentionRow(AttentionParts &parts, const AttentionHead &head,
                      Expr row);

} // namespace tenon::cpu

#endif // TENON_LIB_TARGET_CPU_ATTENTIONPARTS_H
