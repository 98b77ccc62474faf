// The layers of linear-attention and state-space models, which take the state
// that the last run left and give the next.

#include "Arguments.h"
#include "Attention.h"
#include "Delegate.h"
#include "tenon/Dialect/NN/ControlFlow.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

/// Input `index`, which must have `shape`, or else zeros like the first input.
static TensorExpr readPastState(Node &node, size_t index, const Shape &shape) {
  return node.hasInput(index) ? getShapedInput(node, index, shape)
                              : readInput(node, 0).like(0).broadcast(shape);
}

static LogicalResult parseCausalConv(Node &node) {
  TensorExpr weights = getShapedInput(node, 1, {anyExtent, 1, anyExtent});
  FailureOr<size_t> isActivated =
      getChoice(node, "activation", {"none", "silu", "swish"});
  if (!weights || failed(isActivated))
    return failure();
  std::optional<SmallVector<int64_t>> filter = nn::getStatic(weights.shape());
  if (!filter || !(*filter)[2])
    return node.error() << "the weights need a fixed shape and at least one "
                        << "tap, but are " << nn::formatShape(weights.shape());
  int64_t channels = (*filter)[0], dilation = node.getInt("dilation", 1);
  if (dilation < 1 || dilation > hugeOffset / (*filter)[2])
    return node.error() << "'dilation' is out of range: " << dilation;
  TensorExpr x = getShapedInput(node, 0, {anyExtent, channels, anyExtent});
  if (!x)
    return failure();
  Extent length = x.shape()[2], history = ((*filter)[2] - 1) * dilation;
  TensorExpr whole =
      readPastState(node, 3, {x.shape()[0], channels, history}).concat(2, {x});
  if (!whole)
    return failure();

  // A convolution needs room for one window, even if the input is empty.
  int64_t spare = !Extent(1).isAtMost(length);
  TensorExpr y =
      OnnxOp(node, "Conv")
          .setInt("group", channels)
          .setInts("dilations", dilation)
          .setInts("pads", {0, spare})
          .apply({whole, weights, nn::ifPresent(node.getOptionalInput(2))})
          .slice(2, 0, length);
  if (failed(node.setOutput(*isActivated ? y * y.apply("sigmoid") : y)))
    return failure();
  return node.setOutput(1, whole.slice(2, length, history));
}

namespace {
/// How the heads of LinearAttention share. One of the two ratios is 1.
struct HeadCounts {
  static FailureOr<HeadCounts> read(Node &node);

  int64_t keys, queriesPerKey, valuesPerKey;
};
} // namespace

FailureOr<HeadCounts> HeadCounts::read(Node &node) {
  int64_t queries = node.getInt("q_num_heads");
  int64_t keys = node.getInt("kv_num_heads");
  int64_t values = node.getInt("v_num_heads", 0);
  if (keys < 1 || queries < 1 || queries % keys)
    return node.error() << "'q_num_heads' must be a positive multiple of "
                        << "'kv_num_heads', but they are " << queries << " and "
                        << keys;
  if (values && (values < 0 || values % keys || queries != keys))
    return node.error() << "'v_num_heads' must be a multiple of equal "
                        << "'q_num_heads' and 'kv_num_heads', but they are "
                        << values << ", " << queries << " and " << keys;
  return HeadCounts{keys, queries / keys, values ? values / keys : 1};
}

/// A loop over the tokens. In it, each tensor is [batch, key heads, value heads
/// of each, rows, columns], and broadcasts where it is shared.
static LogicalResult parseLinearAttention(Node &node) {
  GraphBuilder &graph = node.getGraph();
  node.ignoreAttribute("chunk_size");
  FailureOr<HeadCounts> heads = HeadCounts::read(node);
  TensorExpr query = getShapedInput(node, 0, {anyExtent, anyExtent, anyExtent});
  if (failed(heads) || !query ||
      failed(getChoice(node, "update_rule",
                       {"gated_delta", "linear", "gated", "delta"})))
    return failure();
  StringRef rule = node.getString("update_rule");
  bool isGated = rule.starts_with("gated"), isDelta = rule.ends_with("delta");
  if (node.hasInput(4) != isGated || node.hasInput(5) != isDelta)
    return node.error() << "the update rule '" << rule << "' takes "
                        << (isGated ? "a" : "no") << " decay and "
                        << (isDelta ? "a" : "no") << " beta";

  Extent batch = query.shape()[0], steps = query.shape()[1];
  Extent keyHeads = heads->keys, ratio = heads->valuesPerKey;
  // Splits the features of an input into `parts`, and a last axis for the rest.
  auto read = [&](size_t index, const Shape &parts) {
    TensorExpr x = getShapedInput(node, index, {batch, steps, anyExtent});
    if (!x)
      return x;
    Extent rest = Extent::floorDiv(x.shape()[2], nn::product(parts));
    return x.reshape(join({{batch, steps}, parts, rest}));
  };
  query = read(0, {keyHeads, 1, heads->queriesPerKey});
  TensorExpr value = read(2, {keyHeads, ratio, 1});
  if (!query || !value)
    return failure();
  Extent keySize = query.shape().back(), valueSize = value.shape().back();
  TensorExpr key = getShapedInput(node, 1, {batch, steps, keyHeads * keySize})
                       .reshape({batch, steps, keyHeads, 1, 1, keySize});
  TensorExpr decay = query, beta = query;
  if (isGated)
    decay = read(4, {keyHeads, ratio}).appendAxes(1).apply("exp");
  if (isDelta) {
    Shape given = getShape(node.getInput(5));
    beta = !given.empty() && given.back() == 1 ? read(5, {1, 1, 1})
                                               : read(5, {keyHeads, ratio, 1});
    if (beta && failed(nn::requireEqual(graph, beta.shape().back(), 1,
                                        "beta has {0} values for each head")))
      return failure();
  }
  Shape stored{batch, keyHeads * ratio, keySize, valueSize};
  Shape grouped{batch, keyHeads, ratio, keySize, valueSize};
  Value initial = readPastState(node, 3, stored).reshape(grouped);
  if (!key || !decay || !beta || !initial)
    return failure();

  auto step = [&](GraphBuilder &body, Value iteration,
                  ArrayRef<Value> carried) -> FailureOr<nn::LoopStep> {
    auto now = [&](Value x) {
      return TensorExpr(body, x).gather(1, iteration);
    };
    TensorExpr state(body, carried[0]), k = now(key), update = now(value);
    if (isGated)
      state = (state * now(decay)).reshape(grouped);
    if (isDelta)
      update = (update - k.apply("matmul", {state})) * now(beta);
    state = state + k.reshape({batch, keyHeads, 1, keySize, 1}) * update;
    nn::LoopStep next{{}, {state}, {now(query).apply("matmul", {state})}};
    if (!next.stacked[0])
      return failure();
    if (node.isOutputUsed(2))
      next.stacked.push_back(state);
    return next;
  };
  FailureOr<SmallVector<Value>> results =
      nn::buildLoop(graph, graph.extents(steps), {}, initial, step);
  if (failed(results))
    return failure();

  auto unstack = [&](size_t index, const Shape &each) {
    return moveAxis(
        query.like((*results)[index]).reshape(join({{steps, batch}, each})), 0,
        1);
  };
  TensorExpr y =
      unstack(1, {keyHeads * ratio * heads->queriesPerKey * valueSize});
  double scale = node.getFloat("scale");
  y = scale ? y * scale : y / y.like(keySize).apply("sqrt");
  if (node.isOutputUsed(2) &&
      failed(node.setOutput(2, unstack(2, {stored[1], keySize, valueSize}))))
    return failure();
  return node.setOutputs(
      SmallVector<Value>{y, graph.reshape(results->front(), stored)});
}

std::vector<OpEntry> onnx_frontend::getStateOps() {
  return {
      {"CausalConvWithState", 27, requireFloats(parseCausalConv),
       "The weights have a fixed shape"},
      {"LinearAttention", 27, requireFloats(parseLinearAttention)},
  };
}
