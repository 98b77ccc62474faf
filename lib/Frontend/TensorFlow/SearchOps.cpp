// The ops that find, bin or count values.

#include "Ops.h"

using namespace tenon;
using namespace tenon::tf_frontend;

/// For each of `[rows, values]`, how many in its row of `sorted` are below it,
/// or with `countsEqual` not above it. This is a binary search.
static TensorExpr countBelow(TensorExpr sorted, TensorExpr values,
                             bool countsEqual) {
  if (!sorted || !values)
    return values.like(Value());
  Extent length = sorted.shape()[1];
  TensorExpr count = TensorExpr::of(values.getGraph(), 0,
                                    values.getGraph().getBuilder().getI64Type())
                         .broadcast(values.shape());
  // A row is padded, so that an empty one has an element to read.
  sorted = sorted.pad(1, 1, 0);
  auto most = static_cast<uint64_t>(length.getStatic().value_or(INT32_MAX));
  for (auto step = static_cast<int64_t>(llvm::bit_floor(most)); step;
       step /= 2) {
    TensorExpr next = count + Extent(step);
    TensorExpr last = gatherElements(sorted, next.min(length), 1);
    count =
        ((next <= length) & (countsEqual ? ~(values < last) : last < values))
            .select(next, count);
  }
  return count;
}

static TensorExpr parseBound(Node &node) {
  TensorExpr sorted = readRanked(node, 0, 2), values = readRanked(node, 1, 2);
  if (!sorted || !values ||
      failed(requireEqual(node.getGraph(), sorted.shape()[0], values.shape()[0],
                          "the inputs have {0} and {1} rows")))
    return nothing(node);
  return countBelow(sorted, values, node.getOpType() == "UpperBound")
      .to(readType(node, "out_type", "int32"));
}

static TensorExpr parseBucketize(Node &node) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr x = readInput(node, 0).toFloat64();
  // An empty list has no type of element.
  auto bounds =
      dyn_cast_or_null<DenseArrayAttr>(node.getOptionalAttribute("boundaries"));
  SmallVector<double> numbers;
  if (!bounds || !bounds.empty())
    numbers = node.getFloats("boundaries");
  Value sorted = graph.constant(DenseElementsAttr::get(
      RankedTensorType::get({1, std::ssize(numbers)}, x.type()),
      ArrayRef(numbers)));
  return countBelow(x.like(sorted), insertAxis(flatten(x), 0), true)
      .reshape(x.shape())
      .to(graph.getBuilder().getI32Type());
}

static TensorExpr parseBincount(Node &node) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr values = readIndices(node, 0), weights = readInput(node, 2);
  FailureOr<Extent> size = readSize(node, 1, "size");
  if (!values || failed(size))
    return nothing(node);
  bool hasRows = node.getOpType() == "DenseBincount" && getRank(values) == 2;
  Extent rows = hasRows ? values.shape()[0] : 1;
  // Each row has one more bin, for the values that are too large.
  values = values.min(*size);
  if (hasRows)
    values = values + TensorExpr::iota(graph, rows).appendAxes(1) * (*size + 1);
  values = flatten(values);
  bool isBinary = node.getInt("binary_output", 0);
  weights = isBinary || product(weights.shape()) == 0
                ? weights.like(1).broadcast(values.shape())
                : flatten(weights);
  TensorExpr bins = scatter(weights.like(0).broadcast({rows * (*size + 1)}),
                            values, weights, isBinary ? "replace" : "sum")
                        .reshape({rows, *size + 1})
                        .slice(1, 0, *size);
  return hasRows ? bins : flatten(bins);
}

FailureOr<SmallVector<Value>> tf_frontend::findUnique(Node &node,
                                                      Type placeType) {
  FailureOr<SmallVector<Value>> results =
      OnnxOp(node, "Unique")
          .setInt("sorted", 0)
          .apply({readRanked(node, 0, 1)}, 3);
  if (failed(results))
    return failure();
  return SmallVector<Value>{
      results->front(),
      TensorExpr(node.getGraph(), results->back()).to(placeType)};
}

std::vector<OpEntry> tf_frontend::getSearchOps() {
  return {{"Bincount", 3, parseBincount},
          {"Bucketize", 1, parseBucketize},
          {"DenseBincount", 3, parseBincount},
          {"LowerBound", 2, parseBound},
          {"Unique", 1,
           [](Node &node) {
             return node.setOutputs(
                 findUnique(node, readType(node, "out_idx", "int32")));
           }},
          {"UpperBound", 2, parseBound}};
}
