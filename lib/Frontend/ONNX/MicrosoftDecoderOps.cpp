// The ops of com.microsoft that language models' decoders are built from.

#include "Microsoft.h"

#include "tenon/Dialect/NN/NN.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

//===----------------------------------------------------------------------===//
// Rotary embeddings
//===----------------------------------------------------------------------===//

/// Gives `[batch, length, pairs]` of a table of cosines or sines.
using AngleLookup =
    function_ref<TensorExpr(TensorExpr table, const Extent &length)>;

/// Rotates by the tables in input `cosIndex` and the next, of which `pairs`
/// columns count.
static TensorExpr rotateAt(Node &node, TensorExpr heads, size_t cosIndex,
                           const Extent &pairs, bool interleaved,
                           AngleLookup findAngles) {
  auto read = [&](size_t index) {
    TensorExpr table =
        getShapedInput(node, index, {anyExtent, anyExtent}).slice(1, 0, pairs);
    return table && heads ? findAngles(table, heads.shape()[2]) : table;
  };
  return rotateHeads(heads, read(cosIndex), read(cosIndex + 1), interleaved);
}

static LogicalResult rotateInput(Node &node, AngleLookup findAngles) {
  requireOff(node, {"is_packed_batching"});
  TensorExpr cos = getShapedInput(node, 2, {anyExtent, anyExtent});
  if (!cos || !node.getInput(0) || !node.getInput(1))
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
  heads = rotateAt(node, heads, 2, pairs, node.getInt("interleaved", 0),
                   findAngles);
  return node.setOutput(isPacked ? joinHeads(heads) : heads);
}

static LogicalResult parseRotaryEmbedding(Node &node) {
  return rotateInput(node, [&](TensorExpr table, const Extent &length) {
    if (getRank(node.getInput(1)) >= 2)
      return lookUp(table, 0, getShapedInput(node, 1, {anyExtent, length}));
    // One number is the position of the first token of every sequence.
    TensorExpr positions =
        TensorExpr::iota(node.getGraph(), length) + getScalarInput(node, 1);
    return lookUp(table, 0, positions.reshape({1, length}));
  });
}

/// A token has a position in time, height and width, and each pair of a head
/// turns by one of the three.
static LogicalResult parseMultimodalRotaryEmbedding(Node &node) {
  FailureOr<SmallVector<int64_t>> sections =
      getWindowList(node, "mrope_section", 3, 0);
  int64_t layout = node.getInt("mrope_layout", 0);
  if (failed(sections))
    return failure();
  if (layout != 0 && layout != 1)
    return node.error() << "'mrope_layout' must be 0 or 1, but is " << layout;
  Extent time = (*sections)[0], height = (*sections)[1], width = (*sections)[2];
  return rotateInput(node, [&](TensorExpr table, const Extent &length) {
    Extent pairs = table.shape()[1];
    if (failed(nn::requireEqual(
            node.getGraph(), time + height + width, pairs,
            "'mrope_section' adds up to {0}, but {1} pairs are rotated")))
      return table.like(Value());
    TensorExpr pair = TensorExpr::iota(node.getGraph(), pairs);
    TensorExpr turn = pair.apply("rem", {3});
    TensorExpr isHeight =
        layout ? turn.equals(1) & (pair < 3 * height) : pair >= time;
    TensorExpr isWidth =
        layout ? turn.equals(2) & (pair < 3 * width) : pair >= time + height;
    TensorExpr all =
        lookUp(table, 0, getShapedInput(node, 1, {3, anyExtent, length}));
    return isWidth.select(all.at(0, 2),
                          isHeight.select(all.at(0, 1), all.at(0, 0)));
  });
}

//===----------------------------------------------------------------------===//
// GroupQueryAttention
//===----------------------------------------------------------------------===//

/// A cache with `capacity` places for each head. Sequence `b` has the tokens
/// from `first[b]` on of: the first `kept[b]` of input `index`, then those of
/// `recent`, then zeros. The first `common` places stay as they are in all
/// sequences, so a session that keeps the cache does not copy them.
static TensorExpr updateCache(Node &node, size_t index, TensorExpr recent,
                              TensorExpr kept, TensorExpr first,
                              const Extent &common, const Extent &capacity) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr joined = recent.pad(2, 0, 1), old = joined;
  if (joined && node.hasInput(index)) {
    old = getCache(node, index, recent);
    joined =
        old ? old.slice(2, common, old.shape()[2] - common).concat(2, {joined})
            : old;
  }
  if (!joined)
    return joined;
  Shape shape = joined.shape();
  Extent zeros = shape[2] - 1, past = zeros - recent.shape()[2];
  TensorExpr place =
      first.appendAxes(2) + TensorExpr::iota(graph, capacity - common);
  kept = kept.appendAxes(2) - common;
  TensorExpr source =
      (place < kept).select(place, (place - kept + past).min(zeros));
  TensorExpr head = TensorExpr::iota(graph, shape[0] * shape[1])
                        .reshape({shape[0], shape[1], 1});
  TensorExpr rest = joined.reshape({shape[0] * shape[1] * shape[2], shape[3]})
                        .gather(0, head * shape[2] + source);
  return common == 0 ? rest : old.slice(2, 0, common).concat(2, {rest});
}

/// How many of the first `count` tokens have left a sliding window's cache.
/// Once full, it drops all that the next token's window does not need.
static TensorExpr countEvicted(TensorExpr count, const Extent &capacity,
                               int64_t window) {
  Extent step = Extent::max(capacity - window, 0) + 1;
  return ((count - capacity).max(0) + Extent(step - 1)) / step * step;
}

/// Input 6, as int64. Builders narrow an extent of the attention mask to int32
/// for it. With that extent itself, all layers share their index arithmetic.
static TensorExpr readTotalLength(Node &node) {
  GraphBuilder &graph = node.getGraph();
  auto narrowing = node.getInput(6).getDefiningOp<nn::CastOp>();
  if (narrowing &&
      getElementTypeOrSelf(narrowing.getType()).isSignlessInteger(32))
    if (std::optional<Extent> known = getKnownScalar(narrowing->getOperand(0));
        known && Extent(0).isAtMost(*known))
      return TensorExpr::of(graph, *known, graph.getBuilder().getI64Type());
  return TensorExpr(graph, getScalarInput(node, 6)).toInt64();
}

static LogicalResult parseGroupQueryAttention(Node &node) {
  GraphBuilder &graph = node.getGraph();
  if (node.hasInput(3) != node.hasInput(4))
    return node.error() << "the past key and value must be given together";
  TensorExpr query = getShapedInput(node, 0, {anyExtent, anyExtent, anyExtent});
  if (!query || !node.getInput(5) || !node.getInput(6))
    return failure();
  requireOff(node, {"qk_output", "kv_cache_bit_width"});
  requireDefault(node, "k_quant_type", "NONE");
  requireDefault(node, "v_quant_type", "NONE");
  // Only the weights of that norm give it a meaning.
  node.ignoreAttribute("qk_norm_epsilon");
  int64_t window = std::min(node.getInt("local_window_size", -1), hugeOffset);
  bool slides = node.getInt("sliding_window_cache", 0);
  if (slides && (window < 1 || node.hasInput(10)))
    return node.error() << "'sliding_window_cache' needs a positive "
                           "'local_window_size', and no 'attention_bias'";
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
  TensorExpr longest = readTotalLength(node);
  FailureOr<Shape> total = graph.toExtents(longest);
  TensorExpr cache = extendCache(node, 3, key);
  if (failed(total) || !cache)
    return failure();
  Extent past = cache.shape()[2] - length;
  if (slides && failed(nn::requireAtMost(
                    graph, window, past,
                    "the window has {0} tokens, but the cache only {1}")))
    return failure();

  // A first prompt may be padded on the right, and later tokens may not.
  TensorExpr end =
      TensorExpr(graph, node.getInput(5)).toInt64().reshape({batch}) + 1;
  TensorExpr start = longest.equals(length).select(0, end - length);
  // Place 0 of the past cache has the token at this position.
  TensorExpr evicted = slides ? countEvicted(start, past, window) : end.like(0);
  TensorExpr kept = start - evicted;
  if (failed(graph.require(
          (end > 0) & (end <= longest) & (kept >= 0) & (kept <= past),
          "'" + node.getInputName(5) +
              "' does not fit the tokens, the cache or the total length")))
    return failure();
  TensorExpr position = start.appendAxes(1) + TensorExpr::iota(graph, length);

  bool interleaved = node.getInt("rotary_interleaved", 0);
  if (node.getInt("do_rotary", 0)) {
    TensorExpr cos = getShapedInput(node, 7, {anyExtent, anyExtent});
    if (!cos)
      return failure();
    TensorExpr rows =
        node.hasInput(9) ? getShapedInput(node, 9, {batch, length}) : position;
    auto findAngles = [&](TensorExpr table, const Extent &) {
      return lookUp(table, 0, rows);
    };
    query = rotateAt(node, query, 7, cos.shape()[1], interleaved, findAngles);
    key = rotateAt(node, key, 7, cos.shape()[1], interleaved, findAngles);
  }

  // A prompt may push keys out of a sliding window's cache that it still reads.
  Extent keys = slides ? past + length : total->front();
  Extent capacity = slides ? keys : Extent::max(keys, past);
  FailureOr<Shape> common = Shape{0};
  if (!slides && past != 0)
    common = graph.toExtents(kept.reduce("min", {0}).min(longest));
  if (failed(common))
    return failure();
  for (auto [index, recent] : {std::pair(3, &key), std::pair(4, &value)}) {
    TensorExpr all = updateCache(node, index, *recent, kept, end.like(0),
                                 common->front(), capacity);
    TensorExpr present =
        slides ? updateCache(node, index, *recent, kept,
                             countEvicted(end, past, window) - evicted, 0, past)
               : all;
    if (failed(node.setOutput(index - 2, present)))
      return failure();
    *recent = all.slice(2, 0, keys);
  }

  if (!query || !key || !value)
    return failure();
  Attention attention{node,
                      query,
                      key,
                      value,
                      getScoreScale(node),
                      node.getFloat("softcap", 0)};
  if (failed(attention.readBias(10)))
    return failure();
  TensorExpr last = end.appendAxes(1) - 1;
  if (node.getInt("causal", 1))
    last = last.min(position);
  last = last - evicted.appendAxes(1);
  attention.hideFuture(last);
  if (window >= 0)
    attention.hideBefore(last - Extent(window - 1));
  if (node.getInt("smooth_softmax", 0) == 1)
    attention.sinks = query.like(0);
  if (node.hasInput(11))
    attention.sinks = getShapedInput(node, 11, {heads});
  TensorExpr heard = attention.apply();
  // Such a window holds no key, not even the query's own.
  if (window == 0 && heard)
    heard = heard.like(0).broadcast(heard.shape());
  return node.setOutput(joinHeads(heard));
}

//===----------------------------------------------------------------------===//
// Layers with a state of fixed size
//===----------------------------------------------------------------------===//

/// The `count` first inputs, of which those from `required` on are optional.
static SmallVector<std::optional<Value>> readInputs(Node &node, size_t required,
                                                    size_t count) {
  SmallVector<std::optional<Value>> inputs;
  for (size_t index = 0; index < count; ++index)
    inputs.push_back(index < required
                         ? node.getInput(index)
                         : nn::ifPresent(node.getOptionalInput(index)));
  return inputs;
}

static LogicalResult parseCausalConv(Node &node) {
  requireDefault(node, "ndim", 1);
  requireDefault(node, "state_channels_last", -1);
  requireOff(node, {"channels_last", "input_channel_offset", "input_channels",
                    "state_length", "state_update_capacity", "state_window"});
  return node.setOutputs(
      OnnxOp(node, "CausalConvWithState", 29)
          .setString("activation", node.getString("activation", "none"))
          .setInt("dilation", node.getInt("dilation", 1))
          .apply(readInputs(node, 2, 4), 2));
}

/// Here `kv_num_heads` counts the heads of the state, which may be more than
/// those of the query, and the key has as many as its width says.
static LogicalResult parseLinearAttention(Node &node) {
  requireOff(node, {"state_window"});
  int64_t queries = node.getInt("q_num_heads");
  int64_t states = node.getInt("kv_num_heads");
  OnnxOp standard = asStandardOp(node, "LinearAttention", 29, {"state_window"});
  SmallVector<std::optional<Value>> inputs = readInputs(node, 3, 6);
  TensorExpr query = getShapedInput(node, 0, {anyExtent, anyExtent, anyExtent});
  TensorExpr key = getShapedInput(node, 1, {anyExtent, anyExtent, anyExtent});
  if (!query || !key)
    return failure();
  if (queries > 0 && queries < states && states % queries == 0) {
    Shape shape = query.shape();
    Extent size = Extent::floorDiv(shape[2], queries);
    if (key.shape()[2] == shape[2]) {
      standard.setInt("kv_num_heads", queries).setInt("v_num_heads", states);
    } else {
      standard.setInt("q_num_heads", states);
      inputs[0] =
          query.reshape({shape[0], shape[1], queries, 1, size})
              .broadcast({shape[0], shape[1], queries, states / queries, size})
              .reshape({shape[0], shape[1], size * states});
    }
  }
  return node.setOutputs(standard.apply(inputs, 2));
}

static LogicalResult parseLinearAttentionGate(Node &node) {
  TensorExpr x = getShapedInput(node, 0, {anyExtent, anyExtent, anyExtent});
  if (!x || !node.getInput(1))
    return failure();
  if (node.hasInput(3) &&
      failed(node.setOutput(
          1, getShapedInput(node, 3, x.shape()).apply("sigmoid"))))
    return failure();
  return node.setOutput(
      OnnxOp(node, "Softplus").apply({addBiasList(node, x, 1)}) *
      getShapedInput(node, 2, {x.shape()[2]}));
}

std::vector<OpEntry> onnx_frontend::getMicrosoftDecoderOps() {
  StringRef rotary = "No `scale` or `is_packed_batching`";
  return inDomain(
      microsoftDomain,
      {
          {"CausalConvWithState", 1, parseCausalConv,
           "One spatial axis, after the channels. No `state_window`."},
          {"GroupQueryAttention", 1, parseGroupQueryAttention,
           "No quantized cache, `query_seqlens` or `output_qk`. No "
           "`attention_bias` with `sliding_window_cache`."},
          {"LinearAttention", 1, parseLinearAttention, "No `state_window`"},
          {"LinearAttentionGate", 1, parseLinearAttentionGate},
          {"MRotaryEmbedding", 1, parseMultimodalRotaryEmbedding, rotary},
          {"RotaryEmbedding", 1, parseRotaryEmbedding, rotary},
      });
}
