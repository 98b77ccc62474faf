// Ops on strings. A tensor of them is its bytes, with one more axis along which
// each string is padded with zeros, so all of this is arithmetic on tensors.

#include "Features.h"
#include "Flow.h"
#include "Regex.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

/// The bytes of input `index`. Null after an error.
static TensorExpr getText(Node &node, size_t index) {
  Bundle bundle = Bundle::of(node.getInput(index));
  if (bundle.kind.isText && !bundle.kind.isOptional)
    return {node.getGraph(), bundle.tensors.front()};
  node.error() << "'" << node.getInputName(index)
               << "' must be a tensor of strings, but is "
               << bundle.kind.describe();
  return {node.getGraph(), Value()};
}

static Value toText(const TensorExpr &bytes) {
  return Bundle::ofText(bytes).toValue(bytes.getGraph());
}

static TensorExpr makeList(GraphBuilder &graph, ArrayRef<StringRef> strings) {
  return {graph, makeTextBytes(graph, std::ssize(strings), strings)};
}

static int64_t getByteAxis(const TensorExpr &bytes) {
  return std::ssize(bytes.shape()) - 1;
}

static Extent getWidth(const TensorExpr &bytes) {
  return bytes ? bytes.shape().back() : Extent();
}

/// The shape of the tensor of strings, followed by `more`.
static Shape getOuterShape(const TensorExpr &bytes,
                           ArrayRef<Extent> more = {}) {
  Shape shape = bytes.shape();
  if (bytes)
    shape.pop_back();
  llvm::append_range(shape, more);
  return shape;
}

/// A matrix with a row for each string.
static TensorExpr toRows(const TensorExpr &bytes) {
  return bytes.reshape({nn::product(getOuterShape(bytes)), getWidth(bytes)});
}

static TensorExpr widen(const TensorExpr &bytes, const Extent &width) {
  return bytes.pad(getByteAxis(bytes), 0, width - getWidth(bytes));
}

/// How many of `flags` are set up to and at each position of the last axis.
static TensorExpr countAlong(const TensorExpr &flags) {
  GraphBuilder &graph = flags.getGraph();
  return flags.toInt64().apply("cumulate", {},
                               {graph.stringAttr("kind", "sum"),
                                graph.intAttr("axis", getByteAxis(flags))});
}

static TensorExpr countAll(const TensorExpr &flags) {
  return flags.toInt64().reduce("sum", {getByteAxis(flags)});
}

/// Compares with broadcasting.
static TensorExpr areEqual(const TensorExpr &a, const TensorExpr &b) {
  Extent width = Extent::max(getWidth(a), getWidth(b));
  return countAll(~widen(a, width).equals(widen(b, width))).equals(0);
}

/// For each string, its last position in the list `keys` plus 1, or else 0.
static TensorExpr findStrings(const TensorExpr &bytes, const TensorExpr &keys) {
  if (!keys)
    return keys;
  TensorExpr matches =
      areEqual(bytes.reshape(getOuterShape(bytes, {1, getWidth(bytes)})), keys);
  return matches
      .select(TensorExpr::iota(keys.getGraph(), keys.shape()[0]) + 1, 0)
      .reduce("max", {getByteAxis(matches)})
      .max(0);
}

/// A list of `size` times `fill`, combined with each of `values` at its place.
static TensorExpr scatter(const Extent &size, const TensorExpr::Operand &fill,
                          const TensorExpr &places, const TensorExpr &values,
                          StringRef combine) {
  Extent count = nn::product(places.shape());
  return values.like(fill).broadcast(size).apply(
      "scatter",
      {places.reshape(count), values.broadcast(places.shape()).reshape(count)},
      values.getGraph().stringAttr("combine", combine));
}

static LogicalResult parseStringConcat(Node &node) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr a = getText(node, 0), b = getText(node, 1);
  if (!a || !b)
    return failure();
  TensorExpr both = a.broadcast(getOuterShape(b, {1}))
                        .concat(std::max(getByteAxis(a), getByteAxis(b)),
                                {b.broadcast(getOuterShape(a, {1}))});
  TensorExpr rows = toRows(both);
  if (!rows)
    return failure();
  // A zero lands on the byte before it, and loses against that.
  TensorExpr places =
      (countAlong(rows > 0) - 1).max(0) +
      TensorExpr::iota(graph, rows.shape()[0]).appendAxes(1) * getWidth(rows);
  return node.setOutput(
      toText(scatter(nn::product(rows.shape()), 0, places, rows, "max")
                 .reshape(both.shape())));
}

//===----------------------------------------------------------------------===//
// StringSplit
//===----------------------------------------------------------------------===//

namespace {
struct Tokens {
  /// For each byte, the number of its token, and whether it is part of one.
  TensorExpr number, isKept;
  /// For each string, how many tokens it has.
  TensorExpr count;
};
} // namespace

/// Moves each row `amount` bytes towards its end, or its start if negative.
static TensorExpr shift(const TensorExpr &rows, int64_t amount) {
  return rows
      .pad(1, std::max<int64_t>(amount, 0), std::max<int64_t>(-amount, 0))
      .slice(1, std::max<int64_t>(-amount, 0), getWidth(rows));
}

static Tokens splitAtSpaces(const TensorExpr &rows, const Extent &maxSplits) {
  TensorExpr isWord =
      (rows > 0) & ~rows.equals(' ') & ~((rows >= '\t') & (rows <= '\r'));
  TensorExpr starts = isWord & ~shift(isWord, 1);
  TensorExpr number = countAlong(starts) - 1;
  // The last token keeps its inner spaces, but not those at its end.
  TensorExpr isInner = (number >= maxSplits) &
                       (countAlong(isWord) < countAll(isWord).appendAxes(1));
  return {number.clamp(0, maxSplits), isWord | isInner,
          countAll(starts).min(maxSplits + 1)};
}

/// Keeps those of `matches` that overlap no earlier one that is kept.
static TensorExpr dropOverlaps(const TensorExpr &matches, int64_t length) {
  GraphBuilder &graph = matches.getGraph();
  auto step = [&](GraphBuilder &within, Value column,
                  ArrayRef<Value> carried) -> FailureOr<nn::LoopStep> {
    TensorExpr at(within, column), firstFree(within, carried[0]);
    TensorExpr starts = matches.gather(1, at) & (firstFree <= at);
    return nn::LoopStep{
        {}, {starts.select(at + Extent(length), firstFree)}, {starts}};
  };
  if (!matches)
    return matches;
  Value zeros = TensorExpr::of(graph, 0, graph.getBuilder().getI64Type())
                    .broadcast(matches.shape()[0]);
  FailureOr<SmallVector<Value>> results =
      nn::buildLoop(graph, graph.extents(getWidth(matches)), {}, zeros, step);
  return TensorExpr(graph, failed(results) ? Value() : results->back())
      .transpose({1, 0});
}

static Tokens splitAt(const TensorExpr &rows, StringRef delimiter,
                      const Extent &maxSplits) {
  int64_t length = std::ssize(delimiter);
  TensorExpr starts = rows.equals(delimiter.bytes_begin()[0]);
  for (int64_t i = 1; i < length; ++i)
    starts = starts & shift(rows, -i).equals(delimiter.bytes_begin()[i]);
  if (length > 1)
    starts = dropOverlaps(starts, length);
  TensorExpr number = countAlong(starts).min(maxSplits);
  return {number, (rows > 0) & number.equals(shift(number, length)),
          countAll(starts).min(maxSplits) + 1};
}

static LogicalResult parseStringSplit(Node &node) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr bytes = getText(node, 0), rows = toRows(bytes);
  StringRef delimiter = node.getString("delimiter", "");
  int64_t limit = node.getInt("maxsplit", -1);
  if (!rows)
    return failure();
  if (delimiter.contains('\0'))
    return node.error() << "a string with a zero byte is not supported";
  Extent maxSplits = limit < 0 ? hugeOffset : std::min(limit, hugeOffset);
  auto [number, isKept, count] = delimiter.empty()
                                     ? splitAtSpaces(rows, maxSplits)
                                     : splitAt(rows, delimiter, maxSplits);
  FailureOr<Shape> most = graph.toExtents(count.reduce("max", {0}).max(0));
  if (failed(most))
    return failure();

  // What is not kept goes to one more token, at the very end.
  Extent strings = rows.shape()[0], width = getWidth(rows);
  Extent spare = strings * most->front();
  TensorExpr token = isKept.select(
      TensorExpr::iota(graph, strings).appendAxes(1) * most->front() + number,
      spare);
  TensorExpr column = TensorExpr::iota(graph, width);
  TensorExpr start =
      scatter(spare + 1, width, token, column, "min").gather(0, token);
  TensorExpr tokens = scatter((spare + 1) * width, 0,
                              token * width + column - start, rows, "max")
                          .slice(0, 0, spare * width);
  return node.setOutputs(SmallVector<Value>{
      toText(tokens.reshape(getOuterShape(bytes, {most->front(), width}))),
      count.reshape(getOuterShape(bytes))});
}

//===----------------------------------------------------------------------===//
// StringNormalizer
//===----------------------------------------------------------------------===//

/// Turns the 26 letters from `from` on into those from `to` on.
static TensorExpr changeCase(const TensorExpr &bytes, char from, char to) {
  return ((bytes >= from) & (bytes < from + 26))
      .select(bytes - from + to, bytes);
}

static LogicalResult parseStringNormalizer(Node &node) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr bytes = getText(node, 0), rows = toRows(bytes);
  StringRef action = node.getString("case_change_action");
  SmallVector<StringRef> stopwords =
      node.getStrings("stopwords", ArrayRef<StringRef>());
  bool foldsCase = !node.getInt("is_case_sensitive") && !stopwords.empty();
  StringRef locale = node.getString("locale", "");
  if (!rows)
    return failure();
  Shape shape = getOuterShape(bytes);
  if (shape.size() != 1 && (shape.size() != 2 || shape[0] != 1))
    return node.error() << "the input must be a list or one row, but is "
                        << nn::formatShape(shape);
  if (action != "NONE" && action != "LOWER" && action != "UPPER")
    return node.error() << "the case change '" << action << "' is not known";
  if (foldsCase || action != "NONE") {
    // These two languages pair even the ASCII letter i differently.
    if (locale.starts_with("tr") || locale.starts_with("az"))
      return node.error() << "the locale '" << locale << "' is not supported";
    if (failed(graph.require(rows < 128,
                             "only the case of ASCII text can be changed")))
      return failure();
  }

  if (!stopwords.empty()) {
    auto fold = [&](const TensorExpr &text) {
      return foldsCase ? changeCase(text, 'A', 'a') : text;
    };
    TensorExpr isKept =
        findStrings(fold(rows), fold(makeList(graph, stopwords))).equals(0);
    FailureOr<Shape> kept = graph.toExtents(countAll(isKept));
    if (failed(kept))
      return failure();
    TensorExpr order =
        (~isKept).toInt64().apply("argsort", {}, graph.intAttr("axis", 0));
    rows = rows.gather(0, order.slice(0, 0, kept->front()));
    shape.back() = kept->front();
  }
  // If no string is left, one empty one stands for them.
  Extent atLeastOne = Extent::max(shape.back(), 1);
  rows = rows.pad(0, 0, atLeastOne - shape.back());
  shape.back() = atLeastOne;
  shape.push_back(getWidth(bytes));
  if (action != "NONE")
    rows = action == "LOWER" ? changeCase(rows, 'A', 'a')
                             : changeCase(rows, 'a', 'A');
  return node.setOutput(toText(rows.reshape(shape)));
}

//===----------------------------------------------------------------------===//
// RegexFullMatch
//===----------------------------------------------------------------------===//

/// At the first byte of each UTF-8 sequence, its code point.
static TensorExpr decode(const TensorExpr &rows) {
  TensorExpr lead = rows.toInt64();
  auto more = [&](const TensorExpr &high, int64_t offset) {
    return high * 64 + (shift(lead, -offset) - 0x80);
  };
  TensorExpr ofTwo = more(lead - 0xC0, 1);
  TensorExpr ofThree = more(more(lead - 0xE0, 1), 2);
  TensorExpr ofFour = more(more(more(lead - 0xF0, 1), 2), 3);
  return (lead < 0xC0)
      .select(
          lead,
          (lead < 0xE0).select(ofTwo, (lead < 0xF0).select(ofThree, ofFour)));
}

static LogicalResult parseRegexFullMatch(Node &node) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr bytes = getText(node, 0), rows = toRows(bytes);
  Result<Automaton> automaton = compileRegex(node.getString("pattern"));
  if (!automaton)
    return node.error() << "the pattern cannot be used: "
                        << automaton.message();
  if (!rows)
    return failure();
  TensorExpr classes = (countAll(makeTable(graph, automaton->classStarts) <=
                                 decode(rows).appendAxes(1)) -
                        1)
                           .max(0);
  TensorExpr isLead = (rows > 0) & ((rows < 0x80) | (rows >= 0xC0));
  TensorExpr transitions = makeTable(graph, automaton->transitions);
  Extent numClasses = std::ssize(automaton->classStarts);
  auto step = [&](GraphBuilder &within, Value column,
                  ArrayRef<Value> carried) -> FailureOr<nn::LoopStep> {
    TensorExpr state(within, carried[0]);
    TensorExpr next =
        transitions.gather(0, state * numClasses + classes.gather(1, column));
    return nn::LoopStep{{}, {isLead.gather(1, column).select(next, state)}};
  };
  Value start = transitions.like(0).broadcast(rows.shape()[0]);
  FailureOr<SmallVector<Value>> last =
      nn::buildLoop(graph, graph.extents(getWidth(rows)), {}, start, step);
  if (failed(last))
    return failure();
  return node.setOutput(
      (makeTable(graph, automaton->accepts).gather(0, last->front()) > 0)
          .reshape(getOuterShape(bytes)));
}

std::vector<OpEntry> onnx_frontend::getStringOps() {
  return {
      {"RegexFullMatch", 20, parseRegexFullMatch,
       "No flags, named groups or classes, Unicode properties or numeric "
       "escapes"},
      {"StringConcat", 20, parseStringConcat},
      {"StringNormalizer", 10, parseStringNormalizer,
       "Case is changed and ignored in ASCII text only"},
      {"StringSplit", 20, parseStringSplit,
       "With no delimiter, only ASCII white space splits"},
  };
}

//===----------------------------------------------------------------------===//
// Ops that take strings among other types
//===----------------------------------------------------------------------===//

static LogicalResult parseEqual(Node &node) {
  TensorExpr a = getText(node, 0), b = getText(node, 1);
  return node.setOutput(a && b ? areEqual(a, b) : Value());
}

/// Runs the parser of an op that only moves elements on the numbers of the
/// strings, and then looks up those that it gives.
static LogicalResult moveStrings(Node &node, const OpEntry &op) {
  GraphBuilder &graph = node.getGraph();
  SmallVector<TensorExpr> texts;
  SmallVector<Value> numbers(node.getNumInputs());
  Extent count, width;
  for (size_t index = 0; index < node.getNumInputs(); ++index) {
    bool isData = op.opType == "Concat" ||
                  (op.opType == "Where" ? index > 0 : index == 0);
    if (!isData) {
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
  if (op.opType == "Shape" || op.opType == "Size")
    return success();

  SmallVector<Value> tables;
  for (const TensorExpr &bytes : texts)
    tables.push_back(widen(toRows(bytes), width));
  TensorExpr table(graph,
                   graph.create("concat", tables, graph.intAttr("axis", 0)));
  for (auto [index, output] : llvm::enumerate(node.getOutputs()))
    if (output.value &&
        failed(node.setOutput(index, toText(table.gather(0, output.value)))))
      return failure();
  return success();
}

Value onnx_frontend::pickStrings(ArrayRef<StringRef> strings,
                                 const TensorExpr &positions) {
  return toText(makeList(positions.getGraph(), strings).gather(0, positions));
}

static LogicalResult parseLabelEncoder(Node &node) {
  TensorExpr bytes = getText(node, 0);
  SmallVector<StringRef> keys = node.getStrings(
      node.hasAttribute("keys_tensor") ? "keys_tensor" : "keys_strings");
  if (!bytes)
    return failure();
  return encodeLabels(node,
                      findStrings(bytes, makeList(node.getGraph(), keys)) - 1,
                      keys.size());
}

std::vector<OpEntry> onnx_frontend::getStringVariants() {
  static constexpr StringLiteral movers[] = {
      "Compress",       "Concat",   "Expand",  "Flatten", "Gather",
      "GatherElements", "GatherND", "Reshape", "Shape",   "Size",
      "Slice",          "Split",    "Squeeze", "Tile",    "Transpose",
      "Unsqueeze",      "Where"};
  std::vector<OpEntry> ops = {
      {"Equal", 19, parseEqual},
      {"LabelEncoder", 2, parseLabelEncoder, "", "ai.onnx.ml"}};
  for (const OpEntry &op : getAllOps())
    if (op.domain.empty() && llvm::is_contained(movers, op.opType))
      ops.push_back({op.opType, op.sinceOpset,
                     [op](Node &node) { return moveStrings(node, op); }});
  return ops;
}
