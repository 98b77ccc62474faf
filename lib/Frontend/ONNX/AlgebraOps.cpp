// ONNX's Einsum, which becomes matrix products, and Det.

#include "Geometry.h"
#include "tenon/Dialect/NN/ControlFlow.h"
#include "llvm/ADT/StringExtras.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

namespace {
/// A letter, or for an axis of the ellipsis its place from the end, negated.
using Label = int;
using Labels = SmallVector<Label>;

/// A tensor with a label for each axis.
struct Term {
  bool has(Label label) const { return llvm::is_contained(labels, label); }
  int64_t findAxis(Label label) const {
    return llvm::find(labels, label) - labels.begin();
  }
  Shape getExtents(ArrayRef<Label> wanted) const;
  /// The tensor with its axes in this order.
  TensorExpr arrange(ArrayRef<Label> order) const;
  LogicalResult takeDiagonals(Node &node);
  /// Sums over the labels that are not `needed`.
  void keepOnly(ArrayRef<Label> needed);

  TensorExpr tensor;
  Labels labels;
};
} // namespace

Shape Term::getExtents(ArrayRef<Label> wanted) const {
  Shape shape = tensor.shape();
  return llvm::map_to_vector<4>(
      wanted, [&](Label label) { return shape[findAxis(label)]; });
}

TensorExpr Term::arrange(ArrayRef<Label> order) const {
  return tensor.transpose(
      llvm::map_to_vector(order, [&](Label label) { return findAxis(label); }));
}

LogicalResult Term::takeDiagonals(Node &node) {
  for (size_t axis = labels.size(); axis-- > 0;) {
    size_t first = findAxis(labels[axis]);
    if (first == axis)
      continue;
    Shape shape = tensor.shape();
    Extent size = shape[first], gap = size - shape[axis];
    if (failed(requireAtMost(node, Extent::max(gap, 0 - gap), 0,
                             "a label comes twice in one term, for extents "
                             "that differ")))
      return failure();
    shape.erase(shape.begin() + axis);
    labels.erase(labels.begin() + axis);
    shape[first] = size * size;
    tensor = moveAxis(tensor, axis, first + 1)
                 .reshape(shape)
                 .gather(first,
                         TensorExpr::iota(node.getGraph(), size) * (size + 1));
    if (!tensor)
      return failure();
  }
  return success();
}

void Term::keepOnly(ArrayRef<Label> needed) {
  auto isSummed = [&](Label label) {
    return !llvm::is_contained(needed, label);
  };
  SmallVector<int64_t> axes;
  for (Label label : llvm::make_filter_range(labels, isSummed))
    axes.push_back(findAxis(label));
  tensor = tensor.reduce("sum", axes);
  llvm::erase_if(labels, isSummed);
}

/// The product of two terms, summed over the labels that are not `needed`.
static Term contract(Term lhs, Term rhs, ArrayRef<Label> needed) {
  lhs.keepOnly(llvm::to_vector(
      llvm::concat<const Label>(ArrayRef(needed), ArrayRef(rhs.labels))));
  rhs.keepOnly(llvm::to_vector(
      llvm::concat<const Label>(ArrayRef(needed), ArrayRef(lhs.labels))));
  if (!lhs.tensor || !rhs.tensor)
    return {lhs.tensor.like(Value())};
  Labels batch, rows, depth, columns;
  for (Label label : lhs.labels)
    (!rhs.has(label)                     ? rows
     : llvm::is_contained(needed, label) ? batch
                                         : depth)
        .push_back(label);
  for (Label label : rhs.labels)
    if (!lhs.has(label))
      columns.push_back(label);

  // An extent of 1 broadcasts on any label, but a product's depth does not.
  Shape sizes = lhs.getExtents(depth);
  for (auto [size, other] : llvm::zip_equal(sizes, rhs.getExtents(depth)))
    size = Extent::broadcast(size, other);
  auto chain = [&](const Labels &second, const Labels &third) {
    return llvm::to_vector(
        llvm::concat<const Label>(std::as_const(batch), second, third));
  };
  Shape height = lhs.getExtents(rows), width = rhs.getExtents(columns);
  TensorExpr a =
      lhs.arrange(chain(rows, depth))
          .broadcast(sizes)
          .reshape(join({lhs.getExtents(batch),
                         {nn::product(height), nn::product(sizes)}}));
  TensorExpr b = rhs.arrange(chain(depth, columns))
                     .broadcast(join({sizes, width}))
                     .reshape(join({rhs.getExtents(batch),
                                    {nn::product(sizes), nn::product(width)}}));
  TensorExpr product = a.apply(depth.empty() ? "mul" : "matmul", {b});
  Shape shape = product.shape();
  return {product.reshape(
              join({ArrayRef(shape).take_front(batch.size()), height, width})),
          chain(rows, columns)};
}

/// The labels of one term of the equation, whose ellipsis has `extra` axes.
static FailureOr<Labels> readLabels(Node &node, StringRef text, int64_t extra) {
  auto [before, after] = text.split("...");
  if (!llvm::all_of(before, llvm::isAlpha) ||
      !llvm::all_of(after, llvm::isAlpha))
    return node.error() << "a term must be letters and at most one '...', but "
                           "one is '"
                        << text.str() << "'";
  Labels labels(before.begin(), before.end());
  if (text.contains("..."))
    llvm::append_range(labels, llvm::seq<Label>(-extra, 0));
  llvm::append_range(labels, after);
  return labels;
}

/// The labels of the output, which `equation` states or implies.
static FailureOr<Labels> readOutput(Node &node, StringRef equation,
                                    Labels all) {
  llvm::sort(all);
  int64_t extra = all.empty() ? 0 : std::max(0, -all.front());
  if (!equation.contains("->")) {
    Labels output = llvm::filter_to_vector(all, [&](Label label) {
      return label < 0 || llvm::count(all, label) == 1;
    });
    output.erase(llvm::unique(output), output.end());
    return output;
  }
  FailureOr<Labels> output =
      readLabels(node, equation.split("->").second, extra);
  for (Label label : output.value_or(Labels()))
    if (!llvm::is_contained(all, label) || llvm::count(*output, label) > 1)
      return node.error() << "the output's label '" << static_cast<char>(label)
                          << "' must come once there, and in an input";
  return output;
}

static LogicalResult parseEinsum(Node &node) {
  std::string equation = node.getString("equation").str();
  std::erase(equation, ' ');
  SmallVector<StringRef> texts;
  StringRef(equation).split("->").first.split(texts, ',');
  SmallVector<Value> inputs = node.getInputs();
  if (texts.size() != inputs.size())
    return node.error() << "the equation has " << texts.size()
                        << " terms, but the node has " << inputs.size()
                        << " inputs";
  std::vector<Term> terms;
  Labels all;
  for (auto [text, input] : llvm::zip_equal(texts, inputs)) {
    int64_t extra = getRank(input) - (std::ssize(text) - 3);
    FailureOr<Labels> labels =
        readLabels(node, text, std::max<int64_t>(extra, 0));
    if (failed(labels))
      return failure();
    if (std::ssize(*labels) != getRank(input))
      return node.error() << "the term '" << text.str()
                          << "' does not fit an input of rank "
                          << getRank(input);
    llvm::append_range(all, *labels);
    terms.push_back({{node.getGraph(), input}, *labels});
    if (failed(terms.back().takeDiagonals(node)))
      return failure();
  }
  FailureOr<Labels> output = readOutput(node, equation, all);
  if (failed(output))
    return failure();

  Term result = terms.front();
  for (size_t next = 1; next < terms.size() && result.tensor; ++next) {
    Labels needed = *output;
    for (const Term &later : llvm::drop_begin(terms, next + 1))
      llvm::append_range(needed, later.labels);
    result = contract(result, terms[next], needed);
  }
  result.keepOnly(*output);
  return node.setOutput(result.arrange(*output));
}

/// Gaussian elimination with partial pivoting, in float64, of all matrices at
/// once. A pivot's row is marked as used where it is, in place of a swap.
static LogicalResult parseDet(Node &node) {
  GraphBuilder &outer = node.getGraph();
  Shape shape = getShape(node.getInput(0));
  if (shape.size() < 2)
    return node.error() << "the input must hold matrices, but is "
                        << nn::formatShape(shape);
  Extent size = shape.back();
  ArrayRef<Extent> batch = ArrayRef(shape).drop_back(2);
  Extent count = nn::product(batch);
  TensorExpr x = getShapedInput(node, 0, join({batch, {size, size}}));
  TensorExpr one = asFloat64(outer, 1);

  auto eliminate = [&](GraphBuilder &graph, Value column,
                       ArrayRef<Value> carried) -> FailureOr<nn::LoopStep> {
    TensorExpr matrices(graph, carried[0]), isFree(graph, carried[1]);
    TensorExpr entries = matrices.gather(2, column);
    TensorExpr sizes = isFree.select(entries.apply("abs"), -1);
    TensorExpr largest = sizes.reduce("max", {1}, /*keepDims=*/true);
    TensorExpr rows = TensorExpr::iota(graph, size);
    TensorExpr chosen = (sizes < largest)
                            .select(size, rows)
                            .reduce("min", {1}, /*keepDims=*/true);
    TensorExpr pivotRow =
        matrices.reshape({count * size, size})
            .gather(0, TensorExpr::iota(graph, count).appendAxes(1) * size +
                           chosen);
    // Made from `largest`, the pivot is NaN if any candidate is.
    TensorExpr pivot =
        (pivotRow.gather(2, column) < 0).select(-largest, largest);
    // Moving the row to the front would pass this many free ones.
    TensorExpr passed = (isFree & (rows < chosen))
                            .toInt64()
                            .reduce("sum", {1}, /*keepDims=*/true);
    TensorExpr factors = entries / pivot.equals(0).select(1, pivot);
    SmallVector<Value> next{matrices - factors.appendAxes(1) * pivotRow,
                            isFree & ~rows.equals(chosen),
                            (passed & 1).equals(0).select(pivot, -pivot) *
                                carried[2]};
    if (llvm::is_contained(next, Value()))
      return failure();
    return nn::LoopStep{{}, next};
  };
  if (!x)
    return failure();
  FailureOr<SmallVector<Value>> results = nn::buildLoop(
      outer, TensorExpr::of(outer, size, outer.getBuilder().getI64Type()), {},
      {x.toFloat64().reshape({count, size, size}),
       (one > 0).broadcast({count, size}), one.broadcast({count, 1})},
      eliminate);
  if (failed(results))
    return failure();
  return node.setOutput(x.like((*results)[2]).reshape(batch).to(x.type()));
}

std::vector<OpEntry> onnx_frontend::getAlgebraOps() {
  return {{"Det", 11, parseDet}, {"Einsum", 12, parseEinsum}};
}
