// MoE and QMoE of com.microsoft: a loop over the experts that some token has
// chosen. Tuned kernels need constant weights, so a tree of branches leads to
// each expert's own. The branches differ in nothing else, and share their code.

#include "Microsoft.h"

#include "tenon/Dialect/NN/ControlFlow.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

using Values = SmallVector<Value>;
/// Applies the expert with this number to rows, in the graph of those rows.
using Expert = std::function<TensorExpr(TensorExpr, int64_t)>;

/// Bounds the branches that one node becomes.
constexpr int64_t maxExperts = 4096;

static FailureOr<Values> listIfBuilt(Value value) {
  if (!value)
    return failure();
  return Values{value};
}

/// Applies expert `which`, a scalar from `first` on and below `end`.
static TensorExpr dispatch(const Expert &expert, TensorExpr rows, Value which,
                           int64_t first, int64_t end) {
  if (end - first == 1)
    return expert(rows, first);
  int64_t middle = (first + end) / 2;
  auto branch = [&](int64_t from, int64_t to) {
    return [&, from, to](GraphBuilder &graph) {
      return listIfBuilt(dispatch(expert, {graph, rows}, which, from, to));
    };
  };
  FailureOr<Values> results =
      nn::buildIf(rows.getGraph(), rows.like(which) < Extent(middle),
                  branch(first, middle), branch(middle, end));
  return rows.like(failed(results) ? Value() : results->front());
}

/// For each row of `x`, the weighted sum of the `k` experts with the largest
/// `logits`, which have a fixed number of columns.
static TensorExpr mix(TensorExpr x, TensorExpr logits, int64_t k,
                      bool normalizes, const Expert &expert) {
  GraphBuilder &graph = x.getGraph();
  int64_t count = logits.shape()[1].getConstantTerm();
  auto softmax = [&](TensorExpr scores) {
    return scores.apply("softmax", {}, graph.intAttr("axis", 1));
  };
  // Of equal logits the last wins.
  TensorExpr chosen = nn::argsort(logits, 1).slice(1, count - k, k);
  TensorExpr weights =
      nn::flatten(normalizes ? softmax(nn::gatherElements(logits, chosen, 1))
                             : nn::gatherElements(softmax(logits), chosen, 1));
  chosen = nn::flatten(chosen);
  TensorExpr active =
      nn::findNonZero(nn::scatter(chosen.like(0).broadcast({count}), chosen,
                                  chosen.like(1).broadcast(chosen.shape())));
  if (!weights || !active)
    return x.like(Value());

  auto step = [&](GraphBuilder &body, Value iteration,
                  ArrayRef<Value> sums) -> FailureOr<nn::LoopStep> {
    TensorExpr which = TensorExpr(body, active).gather(0, iteration);
    TensorExpr choices =
        nn::findNonZero(which.like(Value(chosen)).equals(which));
    TensorExpr tokens = choices / Extent(k);
    TensorExpr rows = TensorExpr(body, x).gather(0, tokens);
    if (!rows)
      return failure();
    rows = dispatch(expert, rows, which, 0, count) *
           TensorExpr(body, weights).gather(0, choices).appendAxes(1);
    FailureOr<Values> next =
        listIfBuilt(nn::scatter({body, sums[0]}, tokens, rows, "sum"));
    if (failed(next))
      return failure();
    return nn::LoopStep{{}, *next, {}};
  };
  FailureOr<Values> results =
      nn::buildLoop(graph, graph.extents(active.shape()[0]), {},
                    Value(x.like(0).broadcast(x.shape())), step);
  return x.like(failed(results) ? Value() : results->front());
}

/// One expert's part of `all`, in the graph of `rows`.
static TensorExpr take(TensorExpr rows, Value all, int64_t expert) {
  return takeWeights({rows.getGraph(), all}, expert);
}

/// For SwiGLU, the columns of `x` take turns as gate and as linear part.
static TensorExpr activate(Node &node, TensorExpr x, StringRef name) {
  double alpha = node.getFloat("activation_alpha", 1);
  double beta = node.getFloat("activation_beta", 0);
  double limit = node.getFloat("swiglu_limit", HUGE_VAL);
  if (name == "swiglu")
    requireDefault(node, "swiglu_fusion", 1);
  node.ignoreAttribute("swiglu_fusion");
  if (!x || name == "identity")
    return x;
  if (name == "silu")
    return x * x.apply("sigmoid");
  if (name != "swiglu")
    return x.apply(name == "gelu" ? "gelu_tanh" : "relu");
  Extent width = Extent::floorDiv(x.shape()[1], 2);
  TensorExpr gate = x.slice(1, 0, width, 2).min(limit);
  TensorExpr linear = x.slice(1, 1, width, 2).clamp(-limit, limit);
  return gate * (gate * alpha).apply("sigmoid") * (linear + beta);
}

/// The product with layer 0 or 1 of QMoE, whose weights are `[experts, columns,
/// bytes]`. Null after an error.
static Expert readQuantizedLayer(Node &node, size_t layer, TensorExpr codes,
                                 int64_t depth) {
  int64_t experts = codes.shape()[0].getConstantTerm();
  BlockWeights layout{
      codes.shape()[1].getConstantTerm(), depth,
      node.getInt(layer ? "fc2_expert_weight_bits" : "fc1_expert_weight_bits",
                  node.getInt("expert_weight_bits", 4)),
      node.getInt("block_size", 0)};
  Value given = node.getInput(3 + 3 * layer);
  if (!given)
    return {};
  bool hasBlocks = getRank(given) == 3 && layout.block > 0;
  if (!hasBlocks)
    layout.block = depth;
  if (failed(layout.check(node)))
    return {};
  TensorExpr scales = codes.like(given).reshape(
      {experts, layout.columns, layout.countBlocks()});
  std::optional<TensorExpr> zeroPoints;
  if (node.hasInput(11 + layer))
    zeroPoints =
        hasBlocks
            ? getShapedInput(node, 11 + layer, {experts, anyExtent, anyExtent})
            : getShapedInput(node, 11 + layer, {experts, anyExtent});
  return [=](TensorExpr rows, int64_t expert) {
    TensorExpr zeros = layout.getZeroPoints(rows.getGraph(), std::nullopt);
    if (zeroPoints && hasBlocks)
      zeros = layout.getZeroPoints(rows.getGraph(),
                                   take(rows, *zeroPoints, expert));
    else if (zeroPoints)
      zeros = unpackFields(take(rows, *zeroPoints, expert), layout.bits,
                           layout.columns)
                  .appendAxes(1);
    return layout.multiply(rows, take(rows, codes, expert),
                           take(rows, scales, expert), zeros);
  };
}

/// Layer 0 or 1 of the experts. Its inputs are the weights, their scales if it
/// is quantized, and a bias. Null after an error.
static Expert readLayer(Node &node, bool isQuantized, size_t layer,
                        const Extent &experts, const Extent &depth,
                        const Extent &columns) {
  size_t inputs = isQuantized ? 3 : 2, first = 2 + layer * inputs;
  TensorExpr weights = getShapedInput(
      node, first, {experts, columns, isQuantized ? anyExtent : depth});
  if (!weights)
    return {};
  Expert product = [=](TensorExpr rows, int64_t expert) {
    return rows.apply("matmul",
                      {take(rows, weights, expert).transpose({1, 0})});
  };
  if (isQuantized)
    product = readQuantizedLayer(node, layer, weights, depth.getConstantTerm());
  if (!product || !node.hasInput(first + inputs - 1))
    return product;
  Value bias = getShapedInput(node, first + inputs - 1, {experts, columns});
  return [=](TensorExpr rows, int64_t expert) {
    return product(rows, expert) + take(rows, bias, expert);
  };
}

static LogicalResult parseExperts(Node &node, bool isQuantized) {
  requireOff(node, {"use_sparse_mixer", "swiglu_limit_after_activation"});
  if (isQuantized) {
    requireDefault(node, "quant_type", "int");
    // On the CPU, the default is the plain layout too.
    if (node.getInt("weights_prepacked", -1) != 0)
      requireDefault(node, "weights_prepacked", -1);
    // It allows less precision, and does not demand it.
    node.ignoreAttribute("accuracy_level");
  }
  static constexpr std::array<StringRef, 5> activations{"relu", "gelu", "silu",
                                                        "swiglu", "identity"};
  FailureOr<size_t> activation =
      getChoice(node, "activation_type", activations);
  TensorExpr x = readInput(node, 0);
  TensorExpr first = getShapedInput(node, 2, {anyExtent, anyExtent, anyExtent});
  if (failed(activation) || !x || !first)
    return failure();
  Shape shape = x.shape();
  Extent experts = first.shape()[0];
  if (shape.empty() || !shape.back().isStatic() ||
      !nn::getStatic(first.shape()) || experts == 0 ||
      !experts.isAtMost(maxExperts))
    return node.error() << "it needs features and weights of fixed sizes, and "
                           "1 to "
                        << maxExperts << " experts";
  int64_t k = node.getInt("k", 1);
  if (k < 1 || k > experts.getConstantTerm())
    return node.error() << "'k' must be between 1 and the " << experts.str()
                        << " experts, but is " << k;
  StringRef name = activations[*activation];
  Extent width = shape.back(), columns = first.shape()[1];
  Expert up = readLayer(node, isQuantized, 0, experts, width, columns);
  if (!up)
    return failure();
  Expert down =
      readLayer(node, isQuantized, 1, experts,
                Extent::floorDiv(columns, name == "swiglu" ? 2 : 1), width);
  Extent tokens = nn::product(ArrayRef(shape).drop_back());
  TensorExpr logits = getShapedInput(node, 1, {tokens, experts});
  if (!down || !logits)
    return failure();
  bool normalizes = node.getInt("normalize_routing_weights", 0) || isQuantized;
  TensorExpr y =
      mix(x.reshape({tokens, width}), logits, k, normalizes,
          [&](TensorExpr rows, int64_t expert) {
            return down(activate(node, up(rows, expert), name), expert);
          });
  return node.setOutput(y.reshape(shape));
}

std::vector<OpEntry> onnx_frontend::getMicrosoftExpertOps() {
  auto experts = [](bool isQuantized) {
    return [=](Node &node) { return parseExperts(node, isQuantized); };
  };
  return inDomain(
      microsoftDomain,
      {
          {"MoE", 1, experts(false),
           "No `fc3` or sparse mixer. SwiGLU is interleaved."},
          {"QMoE", 1, experts(true),
           "As `MoE`, with integers of 2, 4 or 8 bits. No `router_weights`."},
      });
}
