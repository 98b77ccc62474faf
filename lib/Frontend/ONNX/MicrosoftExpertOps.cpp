// MoE and QMoE of com.microsoft. A route is a token together with one expert
// that it has chosen. The routes are sorted by expert, so that each expert
// multiplies one run of rows by constant weights, and an idle one reads none.

#include "Microsoft.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

/// Bounds the kernels that one node becomes.
constexpr int64_t maxExperts = 4096;

namespace {
/// Multiplies the rows of the expert with this number.
using ExpertProduct = std::function<TensorExpr(TensorExpr, int64_t)>;

class Routes {
public:
  /// `logits` is `[tokens, experts]`, with a fixed number of experts.
  static FailureOr<Routes> choose(Node &node, TensorExpr logits,
                                  bool normalizes);

  /// A row of `x` for each route.
  TensorExpr spread(TensorExpr x) const {
    return x.gather(0, order / weights.shape()[1]);
  }
  /// Applies each expert to its rows, and adds its row of input `biasIndex`.
  TensorExpr multiply(Node &node, TensorExpr rows, const ExpertProduct &product,
                      size_t biasIndex) const;
  /// The weighted sum of each token's rows.
  TensorExpr mix(TensorExpr rows) const;

private:
  Routes(TensorExpr weights, TensorExpr order, TensorExpr experts)
      : weights(weights), order(order), experts(experts) {}

  /// `[tokens, k]`.
  TensorExpr weights;
  /// For each sorted route, its offset in `weights` and its expert.
  TensorExpr order, experts;
  /// Where each expert's routes lie.
  Shape starts, counts;
};
} // namespace

FailureOr<Routes> Routes::choose(Node &node, TensorExpr logits,
                                 bool normalizes) {
  GraphBuilder &graph = node.getGraph();
  int64_t count = logits.shape()[1].getConstantTerm(), k = node.getInt("k", 1);
  if (k < 1 || k > count)
    return node.error() << "'k' must be between 1 and the " << count
                        << " experts, but is " << k;
  auto softmax = [&](TensorExpr x) {
    return x.apply("softmax", {}, graph.intAttr("axis", 1));
  };
  // Of equal logits the last wins.
  TensorExpr chosen = nn::argsort(logits, 1).slice(1, count - k, k);
  TensorExpr weights = normalizes
                           ? softmax(nn::gatherElements(logits, chosen, 1))
                           : nn::gatherElements(softmax(logits), chosen, 1);
  if (!weights)
    return failure();
  chosen = nn::flatten(chosen);
  TensorExpr order = nn::argsort(chosen, 0);
  Routes routes(weights, order, chosen.gather(0, order));
  TensorExpr counts =
      nn::scatter(chosen.like(0).broadcast({count}), chosen,
                  chosen.like(1).broadcast(chosen.shape()), "sum");
  TensorExpr starts = nn::cumulate(counts, 0) - counts;
  // One bind takes only so many values.
  constexpr int64_t batch = 32;
  for (int64_t first = 0; first < count; first += batch) {
    int64_t size = std::min(batch, count - first);
    FailureOr<Shape> bound = graph.toExtents(
        starts.slice(0, first, size).concat(0, {counts.slice(0, first, size)}));
    if (failed(bound))
      return failure();
    llvm::append_range(routes.starts, ArrayRef(*bound).take_front(size));
    llvm::append_range(routes.counts, ArrayRef(*bound).drop_front(size));
  }
  return routes;
}

TensorExpr Routes::multiply(Node &node, TensorExpr rows,
                            const ExpertProduct &product,
                            size_t biasIndex) const {
  SmallVector<Value> parts;
  for (auto [expert, start, count] : llvm::enumerate(starts, counts))
    if (!parts.emplace_back(
            product(rows.slice(0, start, count), static_cast<int64_t>(expert))))
      return rows.like(Value());
  GraphBuilder &graph = node.getGraph();
  Extent width = getShape(parts[0])[1];
  TensorExpr y =
      rows.like(graph.create("concat", parts, graph.intAttr("axis", 0)))
          .reshape({rows.shape()[0], width});
  if (!node.hasInput(biasIndex))
    return y;
  return y + getShapedInput(node, biasIndex, {std::ssize(counts), width})
                 .gather(0, experts);
}

TensorExpr Routes::mix(TensorExpr rows) const {
  if (!rows)
    return rows;
  TensorExpr places = nn::scatter(
      order, order, TensorExpr::iota(rows.getGraph(), order.shape()[0]));
  return (rows.gather(0, places.reshape(weights.shape())) *
          weights.appendAxes(1))
      .reduce("sum", {1});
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
static ExpertProduct readQuantizedLayer(Node &node, size_t layer,
                                        TensorExpr codes, int64_t depth) {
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
                                   takeWeights(*zeroPoints, expert));
    else if (zeroPoints)
      zeros = unpackFields(takeWeights(*zeroPoints, expert), layout.bits,
                           layout.columns)
                  .appendAxes(1);
    return layout.multiply(rows, takeWeights(codes, expert),
                           takeWeights(scales, expert), zeros);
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
  Extent tokens = nn::product(ArrayRef(shape).drop_back());
  TensorExpr logits = getShapedInput(node, 1, {tokens, experts});
  bool normalizes = node.getInt("normalize_routing_weights", 0);
  if (!logits)
    return failure();
  FailureOr<Routes> routes =
      Routes::choose(node, logits, normalizes || isQuantized);
  if (failed(routes))
    return failure();

  // Each layer has weights, then scales if it is quantized, and then a bias.
  size_t inputs = isQuantized ? 3 : 2;
  auto applyLayer = [&](TensorExpr rows, size_t layer, const Extent &columns) {
    if (!rows)
      return rows;
    size_t index = 2 + layer * inputs;
    Extent depth = rows.shape()[1];
    TensorExpr weights = getShapedInput(
        node, index, {experts, columns, isQuantized ? anyExtent : depth});
    ExpertProduct product = [&](TensorExpr part, int64_t expert) {
      return part.apply("matmul",
                        {takeWeights(weights, expert).transpose({1, 0})});
    };
    if (weights && isQuantized)
      product =
          readQuantizedLayer(node, layer, weights, depth.getConstantTerm());
    return weights && product
               ? routes->multiply(node, rows, product, index + inputs - 1)
               : rows.like(Value());
  };
  TensorExpr rows = routes->spread(x.reshape({tokens, shape.back()}));
  rows = activate(node, applyLayer(rows, 0, first.shape()[1]),
                  activations[*activation]);
  return node.setOutput(
      routes->mix(applyLayer(rows, 1, shape.back())).reshape(shape));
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
