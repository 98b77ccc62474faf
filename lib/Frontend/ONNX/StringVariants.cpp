// What the ops that take strings among other types do with them.

#include "RankChoice.h"
#include "Sorting.h"
#include "Text.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

static LogicalResult parseEqual(Node &node) {
  TensorExpr a = getText(node, 0), b = getText(node, 1);
  if (!a || !b)
    return failure();
  Extent width = Extent::max(getWidth(a), getWidth(b));
  return node.setOutput(
      countAll(~widen(a, width).equals(widen(b, width))).equals(0));
}

namespace {
/// An op that only moves elements.
struct Mover {
  enum class Kind : uint8_t { Moves, KeepsOrder, Measures };

  bool isData(size_t input) const {
    return !dataInputs || (input < 8 && (dataInputs >> input & 1));
  }

  StringRef opType;
  Kind kind = Kind::Moves;
  /// A bit for each input that may be strings, or 0 for all.
  uint8_t dataInputs = 0b1;
  StringRef domain = "";
};
} // namespace

/// Runs the op's parser on the numbers of the strings, and then looks up those
/// that it gives.
static LogicalResult moveStrings(Node &node, const OpEntry &op,
                                 const Mover &mover) {
  GraphBuilder &graph = node.getGraph();
  if (StringRef reduction = node.getString("reduction", "none");
      reduction != "none")
    return node.error() << "strings have no reduction '" << reduction << "'";
  SmallVector<TensorExpr> texts;
  SmallVector<Value> numbers(node.getNumInputs());
  Extent count, width;
  for (size_t index = 0; index < node.getNumInputs(); ++index) {
    if (!mover.isData(index)) {
      if (failed(requireTensors(node, node.getOptionalInput(index),
                                "input " + Twine(index))))
        return failure();
      continue;
    }
    TensorExpr bytes = texts.emplace_back(getText(node, index));
    Shape shape = getOuterShape(bytes);
    numbers[index] =
        (TensorExpr::iota(graph, nn::product(shape)) + count).reshape(shape);
    if (!bytes || !numbers[index])
      return failure();
    count = count + nn::product(shape);
    width = Extent::max(width, getWidth(bytes));
  }
  node.convertInputs([&](size_t index, Value input) {
    return numbers[index] ? numbers[index] : input;
  });
  if (failed(op.parse(node)))
    return failure();
  if (mover.kind == Mover::Kind::Measures)
    return success();
  if (isRankChoice(node.getOutputs().front().value))
    return node.error() << "strings whose rank a run decides are not "
                           "supported; --input-shape can fix the rank";

  SmallVector<Value> tables;
  for (const TensorExpr &bytes : texts)
    tables.push_back(widen(toRows(bytes), width));
  TensorExpr table(graph,
                   graph.create("concat", tables, graph.intAttr("axis", 0)));
  for (auto [index, output] : llvm::enumerate(node.getOutputs())) {
    if (!output.value)
      continue;
    Shape shape = getShape(output.value);
    shape.push_back(width);
    if (failed(
            node.setOutput(index, toText(mover.kind == Mover::Kind::KeepsOrder
                                             ? table.reshape(shape)
                                             : table.gather(0, output.value)))))
      return failure();
  }
  return success();
}

/// Runs the parser of Unique on the strings' ranks in byte order.
static LogicalResult findUniqueStrings(Node &node, const OpEntry &op) {
  TensorExpr bytes = getText(node, 0), rows = toRows(bytes);
  if (!rows)
    return failure();
  TensorExpr order = sortRows(rows), sorted = rows.gather(0, order);
  TensorExpr ranks =
      countAlong(countAll(~sorted.equals(sorted.pad(0, 1, -1))) > 0);
  TensorExpr numbers =
      scatter(order, order, ranks).reshape(getOuterShape(bytes));
  if (!numbers)
    return failure();
  node.convertInputs([&](size_t, Value) { return numbers; });
  if (failed(op.parse(node)))
    return failure();
  // Rank 0 is that of the empty string, which may be missing.
  TensorExpr table = scatter(sorted.pad(0, 0, 1), ranks, sorted);
  return node.setOutput(toText(table.gather(0, node.getOutputs()[0].value)));
}

std::vector<OpEntry> onnx_frontend::getStringVariants() {
  using enum Mover::Kind;
  static constexpr Mover movers[] = {
      {"ArrayFeatureExtractor", Moves, 0b1, mlDomain},
      {"Compress"},
      {"Concat", Moves, 0},
      {"DepthToSpace"},
      {"Expand"},
      {"Flatten", KeepsOrder},
      {"Gather"},
      {"GatherElements"},
      {"GatherND"},
      {"OneHot", Moves, 0b100},
      {"Reshape", KeepsOrder},
      {"ReverseSequence"},
      {"Scatter", Moves, 0b101},
      {"ScatterElements", Moves, 0b101},
      {"ScatterND", Moves, 0b101},
      {"Shape", Measures},
      {"Size", Measures},
      {"Slice"},
      {"SpaceToDepth"},
      {"Split"},
      {"Squeeze", KeepsOrder},
      {"Tile"},
      {"Transpose"},
      {"Unsqueeze", KeepsOrder},
      {"Where", Moves, 0b110}};
  // The parsers of these tell strings from numbers themselves.
  static constexpr StringLiteral takers[] = {
      "Cast",        "CastLike",      "CategoryMapper",  "LabelEncoder",
      "MurmurHash3", "OneHotEncoder", "TfIdfVectorizer", "Tokenizer"};

  std::vector<OpEntry> ops = {{"Equal", 19, parseEqual}};
  for (const OpEntry &op : getAllOps()) {
    const Mover *mover = llvm::find_if(movers, [&](const Mover &one) {
      return one.opType == op.opType && one.domain == op.domain;
    });
    OpEntry variant = op;
    if (mover != std::end(movers))
      variant.parse = [op, mover](Node &node) {
        return moveStrings(node, op, *mover);
      };
    else if (op.opType == "Unique" && op.domain.empty())
      variant.parse = [op](Node &node) { return findUniqueStrings(node, op); };
    else if (!llvm::is_contained(takers, op.opType))
      continue;
    ops.push_back(std::move(variant));
  }
  return ops;
}
