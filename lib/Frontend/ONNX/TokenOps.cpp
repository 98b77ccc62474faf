// The ops of the domain com.microsoft that split text into tokens and hash
// them.

#include "Casts.h"
#include "Text.h"
#include "tenon/Dialect/NN/Algorithms.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

/// Marks the tokens in each row, as `ml.match` does.
static TensorExpr markTokens(Node &node, TensorExpr rows) {
  auto mark = [&](StringRef pattern, int64_t minCharacters) {
    FailureOr<Automaton> automaton = compilePattern(node, pattern);
    return failed(automaton) ? rows.like(Value())
                             : markMatches(rows, *automaton, minCharacters);
  };
  int64_t minCharacters = node.getInt("mincharnum");
  SmallVector<StringRef> separators =
      node.getStrings("separators", ArrayRef<StringRef>());
  StringRef token = node.getString("tokenexp", "");
  if (minCharacters < 1 || (separators.empty() && token.empty())) {
    node.error() << (minCharacters < 1 ? "'mincharnum' must be at least 1"
                                       : "it needs 'separators' or 'tokenexp'");
    return rows.like(Value());
  }
  // Both of these stand for single characters, line breaks included.
  if (separators.empty() ? token == "."
                         : separators.size() == 1 && separators[0].empty())
    return mark("(?s).", minCharacters);
  if (separators.empty())
    return mark(token, minCharacters);
  // Each separator splits the pieces that those before it have left.
  for (StringRef separator : separators)
    rows = (mark(separator, 0) > 0).select(0, rows);
  return mark("(?s).+", minCharacters);
}

static LogicalResult parseTokenizer(Node &node) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr bytes = getText(node, 0), rows = toRows(bytes);
  TensorExpr padding = makeTextList(graph, node.getString("pad_value"));
  bool hasMarkers = node.getInt("mark");
  TensorExpr marks = markTokens(node, rows);
  TensorExpr sizes = marks.apply("ml.measure_matches");
  FailureOr<Shape> most = graph.toExtents(sizes.reduce("max", {0}).max(0));
  if (failed(most) || !padding)
    return failure();
  Extent count = (*most)[0];
  Extent width = Extent::max((*most)[1], Extent::max(getWidth(padding), 1));
  TensorExpr tokens = rows.apply("ml.extract_matches", {marks},
                                 graph.extentsAttr("shape", {count, width}));
  TensorExpr ends = sizes.slice(1, 0, 1).appendAxes(1);
  auto getPlaces = [&] { return TensorExpr::iota(graph, count).appendAxes(1); };
  if (hasMarkers) {
    // If no string has a token, there are no markers either.
    Extent each = Extent::min(count, 1);
    count = count + 2 * each;
    ends = ends + 2;
    auto marker = [&](StringRef text) {
      return widen(makeTextList(graph, text), width);
    };
    TensorExpr places = getPlaces();
    tokens = places.equals(0).select(
        marker("\x02"), places.equals(ends - 1).select(
                            marker("\x03"), tokens.pad(1, each, each)));
  }
  tokens = (getPlaces() < ends).select(tokens, widen(padding, width));
  return node.setOutput(
      toText(tokens.reshape(getOuterShape(bytes, {count, width}))));
}

/// The bytes of each number of 32 or 64 bits, from the lowest, on a new axis.
static TensorExpr splitIntoBytes(Node &node) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr x(graph, node.getInput(0));
  unsigned bits = x ? x.type().getIntOrFloatBitWidth() : 0;
  if (bits < 32) {
    node.error() << "the input must be strings, or numbers of 32 or 64 bits";
    return {graph, {}};
  }
  TensorExpr words = bitcast(x, graph.getBuilder().getIntegerType(bits));
  TensorExpr shifts = TensorExpr::iota(graph, bits / 8) * 8;
  return words.appendAxes(1)
      .apply("shift_right", {shifts.to(words.type())})
      .to(getByteType(graph));
}

static LogicalResult parseMurmurHash3(Node &node) {
  GraphBuilder &graph = node.getGraph();
  bool isText = isBundle(node.getInput(0));
  TensorExpr bytes = isText ? getText(node, 0) : splitIntoBytes(node);
  TensorExpr hashes = toRows(bytes)
                          .apply("ml.murmur_hash", {},
                                 {graph.intAttr("seed", node.getInt("seed", 0)),
                                  graph.flagAttr("padded", isText)})
                          .reshape(getOuterShape(bytes));
  return node.setOutput(node.getInt("positive", 1) == 1
                            ? hashes
                            : hashes.to(graph.getBuilder().getI32Type()));
}

std::vector<OpEntry> onnx_frontend::getTokenOps() {
  return inDomain("com.microsoft",
                  {
                      {"MurmurHash3", 1, parseMurmurHash3},
                      {"Tokenizer", 1, parseTokenizer, patternLimits},
                  });
}
