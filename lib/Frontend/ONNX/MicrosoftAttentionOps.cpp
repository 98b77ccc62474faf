// The attention ops of com.microsoft that take a padding mask.

#include "Microsoft.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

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

namespace {
/// Where an op has its optional inputs.
struct Ports {
  size_t mask, past;
  std::optional<size_t> scoreBias;
};
} // namespace

/// Sets the first output. The last keys are those of the queries.
static LogicalResult attend(Node &node, TensorExpr query, TensorExpr key,
                            TensorExpr value, const Ports &ports) {
  if (!query || !key || !value)
    return failure();
  Attention attention{node, query, key, value, getScoreScale(node)};
  if (ports.scoreBias && failed(attention.readBias(*ports.scoreBias)))
    return failure();
  Shape shape = attention.getScoreShape();
  // The penalty is finite, so a row with no key left is no NaN.
  double padding = node.getFloat("mask_filter_value", -10000);
  if (node.hasInput(ports.mask)) {
    TensorExpr penalty =
        getPaddingMask(node, ports.mask, shape).select(query.like(0), padding);
    attention.bias = attention.bias ? *attention.bias + penalty : penalty;
  }
  if (node.getInt("unidirectional", 0))
    attention.hideFuture(TensorExpr::iota(node.getGraph(), shape[2]) +
                         (shape[3] - shape[2]));
  return node.setOutput(joinHeads(attention.apply()));
}

/// The rest of Attention and QAttention. `all` is the product of the input and
/// the weights, and holds the query, the key and the value side by side.
static LogicalResult attendToProjection(Node &node, TensorExpr all,
                                        const Ports &ports) {
  requireOff(node, {"do_rotary", "past_present_share_buffer"});
  node.ignoreAttribute("rotary_embedding_dim");
  all = addBiasList(node, all, 2);
  if (!all)
    return failure();
  Extent width = all.shape()[2];
  Shape sizes(3, Extent::floorDiv(width, 3));
  if (node.hasAttribute("qkv_hidden_sizes"))
    sizes = llvm::to_vector_of<Extent>(node.getInts("qkv_hidden_sizes"));
  if (sizes.size() != 3)
    return node.error() << "'qkv_hidden_sizes' must have 3 entries, but has "
                        << sizes.size();
  if (!getShapedInput(node, 1, {anyExtent, sizes[0] + sizes[1] + sizes[2]}))
    return failure();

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
  if (node.hasInput(ports.past)) {
    TensorExpr past = getShapedInput(node, ports.past,
                                     {2, shape[0], heads, anyExtent, shape[3]});
    key = past.at(0, 0).concat(2, {key});
    value = past.at(0, 1).concat(2, {value});
  }
  if (failed(attend(node, parts[0], key, value, ports)))
    return failure();
  if (!node.isOutputUsed(1))
    return success();
  Shape present = key.shape();
  present.insert(present.begin(), 2);
  return node.setOutput(1, key.concat(0, {value}).reshape(present));
}

static LogicalResult parseAttention(Node &node) {
  TensorExpr input = getShapedInput(node, 0, {anyExtent, anyExtent, anyExtent});
  TensorExpr weights = getShapedInput(node, 1, {anyExtent, anyExtent});
  return attendToProjection(node, input.apply("matmul", {weights}),
                            {.mask = 3, .past = 4, .scoreBias = 5});
}

static LogicalResult parseQAttention(Node &node) {
  TensorExpr input = getShapedInput(node, 0, {anyExtent, anyExtent, anyExtent});
  QuantizedProduct product(node, input,
                           getShapedInput(node, 1, {anyExtent, anyExtent}));
  TensorExpr sums = toFloat32(product.multiply(6, 7));
  if (!sums)
    return failure();
  TensorExpr scale =
      getScale(node, 3) * getScale(node, 4, product.getColumns());
  return attendToProjection(node, sums * scale, {.mask = 5, .past = 8});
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
  Ports ports{.mask = 4, .past = 6, .scoreBias = 5};
  TensorExpr key = extendCache(node, ports.past, getHeads(1));
  TensorExpr value = extendCache(node, ports.past + 1, getHeads(2));
  return success(succeeded(attend(node, query, key, value, ports)) &&
                 succeeded(node.setOutput(1, key)) &&
                 succeeded(node.setOutput(2, value)));
}

std::vector<OpEntry> onnx_frontend::getMicrosoftAttentionOps() {
  StringRef limits = "No `do_rotary`, shared cache buffer or mask of rank 4";
  return inDomain(
      microsoftDomain,
      {
          {"Attention", 1, parseAttention, limits},
          {"MultiHeadAttention", 1, parseMultiHeadAttention,
           "A separate query, key and value. No shared cache buffer, "
           "`cache_indirection` or `qk` output."},
          {"QAttention", 1, parseQAttention, limits},
      });
}
