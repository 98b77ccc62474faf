// The standard's ops for transformers.

#include "Attention.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

/// Input `index` as a tensor of heads. It has the rank of the first input: 4,
/// or 3 with as many heads as the attribute `count` says.
static TensorExpr getHeads(Node &node, size_t index, StringRef count,
                           const Extent &batch = anyExtent,
                           const Extent &length = anyExtent) {
  if (getRank(node.getInput(0)) == 3)
    return splitHeads(node,
                      getShapedInput(node, index, {batch, length, anyExtent}),
                      node.getInt(count));
  int64_t heads = node.getInt(count, 0);
  return getShapedInput(
      node, index, {batch, heads > 0 ? heads : anyExtent, length, anyExtent});
}

/// Gives a tensor of heads the layout of the first input. Its rows become zeros
/// where `isEmpty`, which broadcasts to it, is given and true.
static LogicalResult setHeads(Node &node, TensorExpr heads,
                              Value isEmpty = {}) {
  TensorExpr first(node.getGraph(), node.getInput(0));
  bool isPacked = getRank(first) == 3;
  heads = heads.to(first.type());
  if (!isEmpty || !heads)
    return node.setOutput(isPacked ? joinHeads(heads) : heads);
  if (!isPacked)
    return node.setOutput(heads.like(isEmpty).select(0, heads));
  // The transpose comes first, so that it fuses into the attention.
  Shape shape = heads.shape();
  TensorExpr rows = heads.transpose({0, 2, 1, 3});
  return node.setOutput(
      heads.like(isEmpty)
          .transpose({0, 2, 1, 3})
          .select(0, rows)
          .reshape({shape[0], shape[2], shape[1] * shape[3]}));
}

/// What `attn_mask` adds to the scores.
static TensorExpr getMaskBias(Node &node, TensorExpr query,
                              const Extent &keys) {
  TensorExpr mask(node.getGraph(), node.getInput(3));
  mask = mask.type().isInteger(1) ? mask.select(query.like(0), minusInfinity)
                                  : mask.to(query.type());
  if (node.getVersion() < 24 || !mask || getRank(mask) == 0)
    return mask;
  Extent missing = Extent::max(keys - mask.shape().back(), 0);
  return mask.pad(getRank(mask) - 1, 0, missing, minusInfinity);
}

/// How far a query sees to one side, if that is limited.
static std::optional<Extent> getWindowSize(Node &node, StringRef name) {
  int64_t size = node.getInt(name, -1);
  if (size < -1)
    node.error() << "'" << name << "' must be at least -1, but is " << size;
  if (size < 0 || size >= hugeOffset)
    return std::nullopt;
  return Extent(size);
}

/// Hides the keys that `is_causal`, the window and `nonpad_kv_seqlen` leave
/// out. `past` keys come from the cache.
static void hideKeys(Attention &attention, const Extent &past) {
  Node &node = attention.node;
  Shape shape = attention.getScoreShape();
  TensorExpr first = TensorExpr::iota(node.getGraph(), shape[2]),
             positions = first + past;
  if (node.hasInput(6)) {
    TensorExpr valid = getShapedInput(node, 6, {shape[0]}).appendAxes(1);
    attention.hideFrom(valid);
    // With no cache of the op's own, the queries are the last valid tokens.
    if (!node.hasInput(4))
      positions = first + (valid - shape[2]);
  }
  if (node.getInt("is_causal"))
    attention.hideFuture(positions);
  if (std::optional<Extent> right = getWindowSize(node, "right_window_size"))
    attention.hideFuture(positions + *right);
  if (std::optional<Extent> left = getWindowSize(node, "left_window_size"))
    attention.hideBefore(positions - *left);
}

/// Whether all keys are hidden from each query, with the rank of the scores.
/// The scores do not decide that, so a NaN among them still propagates.
static TensorExpr findEmptyRows(const Attention &attention) {
  Extent keys = attention.key.shape()[2];
  const std::optional<KeySpans> &spans = attention.spans;
  // A span is empty unless it has its first key, so that key can stand for all.
  if (spans && !attention.bias) {
    TensorExpr first = spans->first.max(0);
    return ~KeySpans{first.like(0), spans->end.min(keys) - first}.contains(1);
  }
  TensorExpr bias = attention.bias.value_or(attention.query.like(0));
  if (spans)
    bias = spans->contains(keys).select(bias, minusInfinity);
  return bias.broadcast({1, 1, 1, 1})
      .reduce("max", {3}, /*keepDims=*/true)
      .equals(minusInfinity);
}

static LogicalResult parseAttention(Node &node) {
  if (node.hasInput(4) != node.hasInput(5))
    return node.error() << "the past key and value must be given together";
  TensorExpr query = getHeads(node, 0, "q_num_heads");
  if (!query)
    return failure();
  Extent batch = query.shape()[0];
  TensorExpr newKey = getHeads(node, 1, "kv_num_heads", batch);
  if (!newKey)
    return failure();
  Extent length = newKey.shape()[2];
  TensorExpr key = extendCache(node, 4, newKey);
  TensorExpr value =
      extendCache(node, 5, getHeads(node, 2, "kv_num_heads", batch, length));

  if (!key || !value)
    return failure();

  Attention attention{node, query, key, value};
  if (node.hasAttribute("scale"))
    attention.scale = node.getFloat("scale");
  attention.cap = node.getFloat("softcap");
  attention.isWide =
      getDataTypeName(node.getInt("softmax_precision", 0)) == "float64";
  if (node.hasInput(3))
    attention.bias = getMaskBias(node, query, key.shape()[2]);
  hideKeys(attention, key.shape()[2] - length);
  // `is_causal` alone leaves the first key to every query.
  Value isEmpty;
  if (node.hasInput(3) || node.hasInput(6) ||
      node.getInt("left_window_size", -1) >= 0)
    isEmpty = findEmptyRows(attention);

  int64_t stage = node.getInt("qk_matmul_output_mode");
  if (stage < 0 || stage > 3)
    return node.error() << "'qk_matmul_output_mode' must be 0 to 3, but is "
                        << stage;
  if (node.isOutputUsed(3)) {
    TensorExpr scores = attention.getStages()[stage];
    if (failed(node.setOutput(3, stage == 3 && isEmpty
                                     ? scores.like(isEmpty).select(0, scores)
                                     : scores)))
      return failure();
  }
  return success(succeeded(setHeads(node, attention.apply(), isEmpty)) &&
                 succeeded(node.setOutput(1, key)) &&
                 succeeded(node.setOutput(2, value)));
}

static LogicalResult parseRotaryEmbedding(Node &node) {
  TensorExpr heads = getHeads(node, 0, "num_heads");
  if (!heads)
    return failure();
  Shape shape = heads.shape();
  int64_t given = node.getInt("rotary_embedding_dim");
  Extent width = given ? given : shape[3];
  if (given < 0 || width.getStatic().value_or(0) % 2)
    return node.error() << "cannot rotate " << width.str()
                        << " elements in pairs";
  Extent pairs = Extent::floorDiv(width, 2);
  auto getAngles = [&](size_t index) {
    if (!node.hasInput(3))
      return getShapedInput(node, index, {anyExtent, shape[2], pairs});
    return getShapedInput(node, index, {anyExtent, pairs})
        .gather(0, getShapedInput(node, 3, {anyExtent, shape[2]}));
  };
  TensorExpr cos = getAngles(1);
  if (!cos)
    return failure();
  return setHeads(
      node, rotateHeads(heads, cos, getAngles(2), node.getInt("interleaved")));
}

/// ONNX Runtime's SimplifiedLayerNormalization has one more output.
static LogicalResult parseRmsNormalization(Node &node) {
  TensorExpr x(node.getGraph(), node.getInput(0));
  TensorExpr scale(node.getGraph(), node.getInput(1));
  if (!x || !scale)
    return failure();
  FailureOr<int64_t> axis =
      normalizeAxis(node, node.getInt("axis", -1), getRank(x));
  if (failed(axis) || failed(requireBroadcastsTo(node, 1, x.shape())))
    return failure();
  Type stash = getDataTypeName(node.getInt("stash_type", 1)) == "float64"
                   ? node.getGraph().getBuilder().getF64Type()
                   : x.type();
  x = x.to(stash);
  TensorExpr inverse = getInverseRms(x, *axis, node.getFloat("epsilon", 1e-5));
  if (node.isOutputUsed(1) && failed(node.setOutput(1, inverse)))
    return failure();
  return node.setOutput(
      ((x * inverse).to(scale.type()) * scale).reshape(x.shape()));
}

std::vector<OpEntry> onnx_frontend::getAttentionOps() {
  return {
      {"Attention", 23, parseAttention},
      {"RMSNormalization", 23, parseRmsNormalization},
      {"RotaryEmbedding", 23, parseRotaryEmbedding},
      {"SimplifiedLayerNormalization", 1, parseRmsNormalization},
  };
}
