// The attention ops of the domain com.microsoft. Their meaning is that of ONNX
// Runtime's CPU kernels, and no schema has checked their nodes.

#include "Attention.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

static std::optional<double> getScale(Node &node) {
  double scale = node.getFloat("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

static LogicalResult requireOff(Node &node, StringRef attribute) {
  if (node.getInt(attribute, 0))
    return node.error() << "'" << attribute << "' is not supported";
  return success();
}

/// Which keys the padding mask in input `index` keeps, in a shape that
/// broadcasts to `scores`.
static TensorExpr getPaddingMask(Node &node, size_t index,
                                 ArrayRef<Extent> scores) {
  GraphBuilder &graph = node.getGraph();
  const Extent &batch = scores[0], &queries = scores[2], &keys = scores[3];
  TensorExpr mask(graph, node.getInput(index));
  Shape shape = mask.shape();
  if (shape.size() == 2)
    return mask.reshape({shape[0], 1, 1, shape[1]}) > 0;
  if (shape.size() != 1)
    return getShapedInput(node, index, {batch, queries, keys})
               .reshape({batch, 1, queries, keys}) > 0;

  // A list has the end of each sequence, and then perhaps the start of each.
  TensorExpr count(graph, graph.extents(shape[0]));
  if (failed(graph.require(count.equals(batch) | count.equals(2 * batch),
                           "a mask of rank 1 must have one or two entries for "
                           "each sequence")))
    return {graph, {}};
  TensorExpr bounds = mask.toInt64()
                          .pad(0, 0, 2 * batch - shape[0])
                          .reshape({2, batch, 1, 1, 1});
  TensorExpr position = TensorExpr::iota(graph, keys);
  return (position < bounds.at(0, 0)) & (position >= bounds.at(0, 1));
}

/// Sets the first output of Attention or MultiHeadAttention. The last keys are
/// those of the queries, and input 5 is the bias of the scores.
static LogicalResult attend(Node &node, TensorExpr query, TensorExpr key,
                            TensorExpr value, size_t maskIndex) {
  TensorExpr scores =
      addScoreBias(node, scoreKeys(node, query, key, getScale(node)), 5);
  if (!scores)
    return failure();
  Shape shape = scores.shape();
  // Both penalties are finite, so a row with no key left is no NaN.
  double padding = node.getFloat("mask_filter_value", -10000);
  double future = std::numeric_limits<float>::lowest();
  TensorExpr penalty = scores.like(0);
  if (node.hasInput(maskIndex))
    penalty = getPaddingMask(node, maskIndex, shape).select(penalty, padding);
  bool isCausal = node.getInt("unidirectional", 0);
  if (isCausal)
    penalty =
        getCausalMask(scores, shape[3] - shape[2]).select(penalty, future);
  if (isCausal || node.hasInput(maskIndex))
    scores = (scores + penalty).reshape(shape);
  return node.setOutput(
      joinHeads(weighValues(node, softmaxOverKeys(scores), value)));
}

static LogicalResult parseAttention(Node &node) {
  if (failed(requireOff(node, "do_rotary")) ||
      failed(requireOff(node, "past_present_share_buffer")))
    return failure();
  node.ignoreAttribute("rotary_embedding_dim");
  TensorExpr input = getShapedInput(node, 0, {anyExtent, anyExtent, anyExtent});
  TensorExpr weights = getShapedInput(node, 1, {anyExtent, anyExtent});
  if (!input || !weights)
    return failure();
  Extent width = weights.shape()[1];
  Shape sizes(3, Extent::floorDiv(width, 3));
  if (node.hasAttribute("qkv_hidden_sizes"))
    sizes = llvm::to_vector_of<Extent>(node.getInts("qkv_hidden_sizes"));
  if (sizes.size() != 3)
    return node.error() << "'qkv_hidden_sizes' must have 3 entries, but has "
                        << sizes.size();
  weights =
      getShapedInput(node, 1, {anyExtent, sizes[0] + sizes[1] + sizes[2]});
  TensorExpr all = input.apply("matmul", {weights});
  if (node.hasInput(2))
    all = all + getShapedInput(node, 2, {width});

  int64_t heads = node.getInt("num_heads");
  SmallVector<TensorExpr, 3> parts;
  Extent start = 0;
  for (const Extent &size : sizes) {
    if (!parts.emplace_back(splitHeads(node, all.slice(2, start, size), heads)))
      return failure();
    start = start + size;
  }
  TensorExpr key = parts[1], value = parts[2];
  Shape shape = key.shape();
  if (node.hasInput(4)) {
    TensorExpr past =
        getShapedInput(node, 4, {2, shape[0], heads, anyExtent, shape[3]});
    key = past.at(0, 0).concat(2, {key});
    value = past.at(0, 1).concat(2, {value});
  }
  if (failed(attend(node, parts[0], key, value, /*maskIndex=*/3)))
    return failure();
  if (!node.isOutputUsed(1))
    return success();
  Shape present = key.shape();
  present.insert(present.begin(), 2);
  return node.setOutput(1, key.concat(0, {value}).reshape(present));
}

static LogicalResult parseMultiHeadAttention(Node &node) {
  if (node.hasInput(6) != node.hasInput(7))
    return node.error() << "the past key and value must be given together";
  TensorExpr query = getShapedInput(node, 0, {anyExtent, anyExtent, anyExtent});
  if (!query || !node.getInput(1))
    return failure();
  Shape shape = query.shape();
  int64_t heads = node.getInt("num_heads");
  Extent length = node.getInt("unidirectional", 0) ? shape[1] : anyExtent;

  // The bias has a part for each of the three inputs.
  Extent start = 0;
  auto project = [&](TensorExpr packed) {
    if (packed && node.hasInput(3)) {
      Extent size = packed.shape()[2];
      packed =
          packed + getShapedInput(node, 3, {anyExtent}).slice(0, start, size);
      start = start + size;
    }
    return splitHeads(node, packed, heads);
  };
  // A key and value that come as heads have had their bias.
  auto getHeads = [&](size_t index) {
    if (getRank(node.getInput(1)) == 4)
      return getShapedInput(node, index, {shape[0], heads, length, anyExtent});
    return project(getShapedInput(node, index, {shape[0], length, anyExtent}));
  };
  query = project(query);
  if (!query)
    return failure();
  TensorExpr key = extendCache(node, 6, getHeads(1));
  TensorExpr value = extendCache(node, 7, getHeads(2));
  return success(succeeded(attend(node, query, key, value, /*maskIndex=*/4)) &&
                 succeeded(node.setOutput(1, key)) &&
                 succeeded(node.setOutput(2, value)));
}

/// Rotates by the rows `positions` of the tables in input `cosIndex` and the
/// next, of which `pairs` columns count.
static TensorExpr rotateAt(Node &node, TensorExpr heads, TensorExpr positions,
                           size_t cosIndex, const Extent &pairs,
                           bool interleaved) {
  auto lookUp = [&](size_t index) {
    return getShapedInput(node, index, {anyExtent, anyExtent})
        .slice(1, 0, pairs)
        .gather(0, positions);
  };
  return rotateHeads(heads, lookUp(cosIndex), lookUp(cosIndex + 1),
                     interleaved);
}

static LogicalResult parseRotaryEmbedding(Node &node) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr cos = getShapedInput(node, 2, {anyExtent, anyExtent});
  if (!cos || !node.getInput(0) || !node.getInput(1) ||
      failed(requireOff(node, "is_packed_batching")))
    return failure();
  if (node.getFloat("scale", 1) != 1)
    return node.error() << "a 'scale' other than 1 is not supported";
  int64_t width = node.getInt("rotary_embedding_dim", 0);
  if (width < 0 || width % 2)
    return node.error() << "cannot rotate " << width << " elements in pairs";
  Extent pairs = width ? width / 2 : cos.shape()[1];
  Extent count = node.getInt("num_heads", 0);

  bool isPacked = getRank(node.getInput(0)) == 3;
  TensorExpr heads =
      getShapedInput(node, 0, Shape(isPacked ? 3 : 4, anyExtent));
  if (isPacked && count == 0 && !width)
    count = Extent::floorDiv(heads.shape()[2], 2 * pairs);
  if (isPacked)
    heads = splitHeads(node, heads, count);
  if (!heads)
    return failure();

  // One number is the position of the first token of every sequence.
  Extent length = heads.shape()[2];
  TensorExpr positions =
      getRank(node.getInput(1)) < 2
          ? (TensorExpr::iota(graph, length) + getScalarInput(node, 1))
                .reshape({1, length})
          : getShapedInput(node, 1, {anyExtent, length});
  heads =
      rotateAt(node, heads, positions, 2, pairs, node.getInt("interleaved", 0));
  return node.setOutput(isPacked ? joinHeads(heads) : heads);
}

/// A cache with `capacity` places for each head. Sequence `b` has the first
/// `kept[b]` tokens of input `index`, then those of `recent`, then zeros.
static TensorExpr updateCache(Node &node, size_t index, TensorExpr recent,
                              TensorExpr kept, const Extent &capacity) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr joined = extendCache(node, index, recent).pad(2, 0, 1);
  if (!joined)
    return joined;
  Shape shape = joined.shape();
  Extent zeros = shape[2] - 1, past = zeros - recent.shape()[2];
  TensorExpr place = TensorExpr::iota(graph, capacity);
  kept = kept.appendAxes(2);
  TensorExpr source =
      (place < kept).select(place, (place - kept + past).min(zeros));
  TensorExpr head = TensorExpr::iota(graph, shape[0] * shape[1])
                        .reshape({shape[0], shape[1], 1});
  return joined.reshape({shape[0] * shape[1] * shape[2], shape[3]})
      .gather(0, head * shape[2] + source);
}

/// The softmax, with one more key that has no value if the node asks for it.
static TensorExpr softmaxWithSink(Node &node, TensorExpr scores) {
  bool isSmooth = node.getInt("smooth_softmax", 0) == 1;
  if (!scores || (!isSmooth && !node.hasInput(11)))
    return softmaxOverKeys(scores);
  Shape shape = scores.shape();
  TensorExpr sink = node.hasInput(11)
                        ? getShapedInput(node, 11, {shape[1]}).appendAxes(2)
                        : scores.like(0);
  sink = sink.broadcast({shape[0], shape[1], shape[2], 1});
  return softmaxOverKeys(scores.concat(3, {sink})).slice(3, 0, shape[3]);
}

static LogicalResult parseGroupQueryAttention(Node &node) {
  GraphBuilder &graph = node.getGraph();
  if (node.hasInput(3) != node.hasInput(4))
    return node.error() << "the past key and value must be given together";
  TensorExpr query = getShapedInput(node, 0, {anyExtent, anyExtent, anyExtent});
  if (!query || !node.getInput(5) || !node.getInput(6) ||
      failed(requireOff(node, "qk_output")))
    return failure();
  Extent batch = query.shape()[0], length = query.shape()[1];
  Extent heads = node.getInt("num_heads"), shared = node.getInt("kv_num_heads");

  // With no key, the first input holds the heads of all three.
  TensorExpr key = query, value = query;
  if (node.hasInput(1)) {
    query = splitHeads(node, query, heads);
    Shape shape{batch, length, anyExtent};
    key = splitHeads(node, getShapedInput(node, 1, shape), shared);
    value = splitHeads(node, getShapedInput(node, 2, shape), shared);
  } else {
    TensorExpr all = splitHeads(node, query, heads + 2 * shared);
    query = all.slice(1, 0, heads);
    key = all.slice(1, heads, shared);
    value = all.slice(1, heads + shared, shared);
  }
  TensorExpr longest = TensorExpr(graph, getScalarInput(node, 6)).toInt64();
  FailureOr<Shape> total = graph.toExtents(longest);
  TensorExpr cache = extendCache(node, 3, key);
  if (failed(total) || !cache)
    return failure();
  Extent past = cache.shape()[2] - length;
  Extent capacity = Extent::max(total->front(), past);

  // A first prompt may be padded on the right, and later tokens may not.
  TensorExpr end =
      TensorExpr(graph, node.getInput(5)).toInt64().reshape({batch}) + 1;
  TensorExpr kept = longest.equals(length).select(0, end - length);
  if (failed(graph.require(
          (end > 0) & (end <= longest) & (kept >= 0) & (kept <= past),
          "'" + node.getInputName(5) +
              "' does not fit the tokens, the cache or the total length")))
    return failure();
  TensorExpr position = kept.appendAxes(1) + TensorExpr::iota(graph, length);

  bool interleaved = node.getInt("rotary_interleaved", 0);
  if (node.getInt("do_rotary", 0)) {
    TensorExpr cos = getShapedInput(node, 7, {anyExtent, anyExtent});
    if (!cos)
      return failure();
    TensorExpr rows =
        node.hasInput(9) ? getShapedInput(node, 9, {batch, length}) : position;
    query = rotateAt(node, query, rows, 7, cos.shape()[1], interleaved);
    key = rotateAt(node, key, rows, 7, cos.shape()[1], interleaved);
  }
  key = updateCache(node, 3, key, kept, capacity);
  value = updateCache(node, 4, value, kept, capacity);

  TensorExpr scores =
      scoreKeys(node, query, key.slice(2, 0, total->front()), getScale(node));
  scores =
      addScoreBias(node, capScores(scores, node.getFloat("softcap", 0)), 10);
  TensorExpr place = TensorExpr::iota(graph, total->front());
  position = position.min(end.appendAxes(1) - 1).reshape({batch, 1, length, 1});
  TensorExpr visible = place <= position;
  int64_t window = node.getInt("local_window_size", -1);
  if (window >= 0)
    visible = visible & (position - place < Extent(window));
  TensorExpr weights =
      softmaxWithSink(node, visible.select(scores, minusInfinity));
  TensorExpr heard = weighValues(node, weights, value.slice(2, 0, (*total)[0]));
  // Such a window holds no key, not even the query's own.
  if (window == 0 && heard)
    heard = heard.like(0).broadcast(heard.shape());
  return success(succeeded(node.setOutput(joinHeads(heard))) &&
                 succeeded(node.setOutput(1, key)) &&
                 succeeded(node.setOutput(2, value)));
}

std::vector<OpEntry> onnx_frontend::getMicrosoftAttentionOps() {
  return inDomain(
      "com.microsoft",
      {
          {"Attention", 1, parseAttention,
           "No `do_rotary`, shared cache buffer or mask of rank 4"},
          {"GroupQueryAttention", 1, parseGroupQueryAttention,
           "No quantised cache or `output_qk`"},
          {"MultiHeadAttention", 1, parseMultiHeadAttention,
           "A separate query, key and value. No shared cache buffer, "
           "`cache_indirection` or `qk` output."},
          {"RotaryEmbedding", 1, parseRotaryEmbedding,
           "No `scale` or `is_packed_batching`"},
      });
}
